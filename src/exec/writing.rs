//! Writing files so that no error goes unseen. NFS reports a full quota only when a file is closed,
//! and dropping a [`File`] ignores that.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Use this in place of [`std::fs::write`].
pub fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    close(file)
}

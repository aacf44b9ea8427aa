//! Writing files so that no error goes unseen. NFS reports a full quota only when a file is closed,
//! and dropping a [`File`] ignores that.

use super::interrupt::{self, Doomed, Temporary};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Use this in place of [`std::fs::write`].
pub fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    close(file)
}

/// A file that gets its name only once it is whole. Until then, an error or a signal removes it.
pub struct PartialFile {
    pub file: File,
    path: PathBuf,
    destination: PathBuf,
    removal: Temporary,
}

impl PartialFile {
    /// The umask applies to `mode`.
    pub fn beside(destination: &Path, prefix: &str, mode: u32) -> io::Result<PartialFile> {
        let _until_listed = interrupt::postpone();
        let (file, path) = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(PermissionsExt::from_mode(mode))
            .tempfile_in(destination.with_file_name("."))?
            .keep()?;
        let removal = Temporary::new(Doomed::Output(path.clone()));
        Ok(PartialFile { file, path, destination: destination.into(), removal })
    }

    pub fn finish(self) -> io::Result<()> {
        close(self.file)?;
        std::fs::rename(&self.path, &self.destination).map(|()| self.removal.keep())
    }
}

//! Files that a link leaves for its user, as they are kept in the cache and put back.

use crate::exec::{self, PartialFile};
use crate::input::files;
use anyhow::{Context, Result, ensure};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Where a file goes, and how. It names a path, so it must never come from the remote tier.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    path: OsString,
    is_executable: bool,
    /// Whether it keeps the links and permissions of an older file, as a linker's side files do.
    in_place: bool,
}

impl Destination {
    pub fn like(path: &Path, existing: &Metadata) -> Destination {
        let is_executable = existing.permissions().mode() & 0o100 != 0;
        Destination { path: path.into(), is_executable, in_place: false }
    }

    pub fn in_place(path: &Path) -> Destination {
        Destination { path: path.into(), is_executable: false, in_place: true }
    }

    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Unless in place, the file appears whole or not at all, under the user's umask.
    pub fn write_with(&self, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let path = self.path();
        let write = || -> Result<()> {
            if self.in_place || files::is_special(path) {
                let mut file = File::create(path)?;
                fill(&mut file)?;
                return Ok(exec::close(file)?);
            }
            let mode = if self.is_executable { 0o777 } else { 0o666 };
            let mut partial = PartialFile::beside(path, ".offlink-", mode)?;
            fill(&mut partial.file)?;
            // ext4 starts writing a file to disk, and makes us wait, if a rename replaces another.
            let _ = fs::remove_file(path);
            Ok(partial.finish()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A file that is small enough to be held in memory.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutputFile {
    destination: Destination,
    /// Whether the tool that wrote it also made its directory.
    pub needs_dir: bool,
    pub bytes: BString,
}

impl OutputFile {
    pub fn new(path: &Path, bytes: impl Into<BString>) -> OutputFile {
        let destination = Destination { path: path.into(), is_executable: false, in_place: false };
        OutputFile { destination, needs_dir: false, bytes: bytes.into() }
    }

    pub fn in_place(path: &Path, bytes: impl Into<BString>) -> OutputFile {
        OutputFile { destination: Destination::in_place(path), ..OutputFile::new(path, bytes) }
    }

    pub fn read(path: &Path) -> Result<OutputFile> {
        let found = path.metadata()?;
        ensure!(found.is_file(), "{} is not a regular file", path.display());
        let destination = Destination::like(path, &found);
        Ok(OutputFile { destination, needs_dir: false, bytes: fs::read(path)?.into() })
    }

    pub fn write(&self) -> Result<()> {
        if self.needs_dir {
            let dir = self.destination.path().with_file_name("");
            fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        }
        self.destination.write_with(|file| Ok(file.write_all(&self.bytes)?))
    }
}

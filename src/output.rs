//! Files that a link leaves for its user, as they are kept in the cache and put back.

use crate::exec::{self, interrupt};
use crate::input::files;
use anyhow::{Context, Result, ensure};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// It names a path, so no entry that holds one may come from the remote tier.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutputFile {
    path: OsString,
    is_executable: bool,
    /// Whether the tool that wrote it also made its directory.
    pub needs_dir: bool,
    /// Whether it keeps the links and permissions of an older file, as a linker's side files do.
    in_place: bool,
    pub bytes: BString,
}

impl OutputFile {
    pub fn new(path: &Path, bytes: impl Into<BString>) -> OutputFile {
        OutputFile {
            path: path.into(),
            is_executable: false,
            needs_dir: false,
            in_place: false,
            bytes: bytes.into(),
        }
    }

    pub fn in_place(path: &Path, bytes: impl Into<BString>) -> OutputFile {
        OutputFile { in_place: true, ..OutputFile::new(path, bytes) }
    }

    pub fn read(path: &Path) -> Result<OutputFile> {
        let found = path.metadata()?;
        ensure!(found.is_file(), "{} is not a regular file", path.display());
        let is_executable = found.permissions().mode() & 0o100 != 0;
        Ok(OutputFile { is_executable, ..OutputFile::new(path, std::fs::read(path)?) })
    }

    /// Unless in place, it appears whole or not at all, under the user's umask.
    pub fn write(&self) -> Result<()> {
        let path = Path::new(&self.path);
        let write = || {
            if self.in_place || files::is_special(path) {
                return exec::write_file(path, &self.bytes);
            }
            if self.needs_dir {
                std::fs::create_dir_all(path.with_file_name(""))?;
            }
            let _finish_first = interrupt::postpone();
            let mode = PermissionsExt::from_mode(if self.is_executable { 0o777 } else { 0o666 });
            let mut partial = tempfile::Builder::new()
                .prefix(".offlink-")
                .permissions(mode)
                .tempfile_in(path.with_file_name("."))?;
            partial.write_all(&self.bytes)?;
            let (file, partial) = partial.into_parts();
            exec::close(file)?;
            Ok(partial.persist(path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

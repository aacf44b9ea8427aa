//! Directories for the files that tools read and write.

use super::interrupt::{self, Doomed, Temporary};
use anyhow::{Context, Result};
use bstr::io::BufReadExt;
use bstr::{BString, ByteSlice};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Stands for a scratch directory in anything that is kept or shown.
const PLACEHOLDER: &str = "<offlink>";

/// Where temporary files may go, best first. `TMPDIR` is often empty or stale in a batch job.
pub fn temporary_dirs() -> impl Iterator<Item = PathBuf> {
    let chosen = std::env::var_os("TMPDIR").and_then(|dir| std::path::absolute(dir).ok());
    chosen.into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from))
}

/// The directory's name is random, but the names in it are fixed: some linkers write their inputs'
/// base names into the output.
pub struct Scratch {
    dir: PathBuf,
    _removal: Option<Temporary>,
}

impl Scratch {
    pub fn temporary() -> Result<Scratch> {
        let made = temporary_dirs().find_map(|parent| Scratch::temporary_in(&parent).ok());
        made.context("no temporary directory can be written to; set TMPDIR")
    }

    pub fn temporary_in(parent: &Path) -> Result<Scratch> {
        let _until_listed = interrupt::postpone();
        let dir = tempfile::Builder::new()
            .prefix("offlink-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)
            .with_context(|| format!("cannot make a directory in {}", parent.display()))?
            .keep();
        Ok(Scratch { _removal: Some(Temporary::new(Doomed::OwnDirectory(dir.clone()))), dir })
    }

    /// A directory that stays after the link, for `--save-temps`.
    pub fn kept(dir: &Path) -> Result<Scratch> {
        fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        Ok(Scratch { dir: std::path::absolute(dir)?, _removal: None })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<PathBuf> {
        let _before_any_removal = interrupt::postpone();
        let path = self.path(name);
        super::write_file(&path, bytes)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn read(&self, name: &str) -> Result<BString> {
        Ok(fs::read(self.path(name)).with_context(|| format!("no {name} was written"))?.into())
    }

    /// Takes the random part out of a tool's messages.
    pub fn anonymise(&self, text: &[u8]) -> BString {
        text.replace(self.dir.as_os_str().as_encoded_bytes(), PLACEHOLDER).into()
    }

    /// Does the same to a text file of any size. The file keeps its links and permissions.
    pub fn anonymise_file(&self, path: &Path) -> io::Result<()> {
        if self.dir.as_os_str().len() < PLACEHOLDER.len() {
            return Ok(());
        }
        let original = File::open(path)?;
        let mut rewritten = BufWriter::new(File::options().write(true).open(path)?);
        let mut length = 0;
        // Lines only get shorter, so the writing never overtakes the reading.
        BufReader::new(original).for_byte_line_with_terminator(|line| {
            let line = self.anonymise(line);
            length += line.len() as u64;
            rewritten.write_all(&line).map(|()| true)
        })?;
        let rewritten = rewritten.into_inner()?;
        rewritten.set_len(length)?;
        super::close(rewritten)
    }

    /// Undoes [`Scratch::anonymise`] for one argument.
    pub fn reveal(&self, word: &[u8]) -> OsString {
        let word = Path::new(OsStr::from_bytes(word));
        word.strip_prefix(PLACEHOLDER).map_or(word.to_owned(), |name| self.dir.join(name)).into()
    }
}

//! The blob files of a cache directory. They appear whole, by rename, and need no index or lock.

use super::blob;
use crate::exec::PartialFile;
use anyhow::{Context, Result};
use blake3::Hash;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use walkdir::WalkDir;

const TEMP_PREFIX: &str = ".offlink-partial-";
/// A use refreshes a blob's mtime at most this often, so that a rebuilt index knows what is old.
/// A partial file of this age has no writer any more.
const HOUR: Duration = Duration::from_secs(3600);

pub struct Store {
    root: PathBuf,
    /// The cache directory's own permissions, which everything in it copies whatever the umask:
    /// a directory that a group shares stays shared.
    mode: u32,
}

/// A blob file, as the index knows it.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Hash,
    pub stage: String,
    pub size: u64,
    pub last_used: SystemTime,
    /// How long it took to compute.
    pub cost: Duration,
}

/// A blob's place below a cache directory or a remote's root.
pub fn relative_path(key: &Hash) -> String {
    let hex = key.to_hex();
    format!("blobs/{}/{hex}.zst", &hex[..2])
}

/// The key that `path` is named for, if it ends as [`relative_path`] would end it.
pub fn key_of(path: &Path) -> Option<Hash> {
    let key = Hash::from_hex(path.file_stem()?.as_encoded_bytes()).ok()?;
    path.ends_with(relative_path(&key)).then_some(key)
}

impl Store {
    pub fn new(root: &Path) -> Store {
        let mode = root.metadata().map_or(0o700, |found| found.mode() & 0o2777);
        Store { root: root.to_owned(), mode }
    }

    pub fn path(&self, key: &Hash) -> PathBuf {
        self.root.join(relative_path(key))
    }

    pub fn has_blobs(&self) -> bool {
        self.root.join("blobs").exists()
    }

    pub fn file_permissions(&self) -> Permissions {
        Permissions::from_mode(self.mode & 0o666 | 0o600)
    }

    pub fn create_dir(&self, dir: &Path) -> io::Result<()> {
        match fs::create_dir(dir) {
            Ok(()) => fs::set_permissions(dir, Permissions::from_mode(self.mode | 0o700)),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns the blob's file and its size.
    pub fn open(&self, key: &Hash) -> io::Result<(File, u64)> {
        let file = File::open(self.path(key))?;
        let found = file.metadata()?;
        if found.modified()?.elapsed().is_ok_and(|age| age > HOUR) {
            let _ = file.set_modified(SystemTime::now());
        }
        Ok((file, found.len()))
    }

    /// Makes the blob from what `fill` writes and returns its size, unless that is over `limit`.
    pub fn write(
        &self,
        key: &Hash,
        limit: u64,
        fill: impl FnOnce(&File) -> Result<()>,
    ) -> Result<Option<u64>> {
        let path = self.path(key);
        let dir = path.parent().context("a blob has a directory")?;
        if !dir.exists() {
            self.create_dir(&self.root.join("blobs"))?;
            self.create_dir(dir)?;
        }
        let partial = PartialFile::beside(&path, TEMP_PREFIX, 0o600)?;
        partial.file.set_permissions(self.file_permissions())?;
        fill(&partial.file)?;
        let size = partial.file.metadata()?.len();
        Ok((size <= limit).then(|| partial.finish().map(|()| size)).transpose()?)
    }

    pub fn remove(&self, key: &Hash) -> io::Result<()> {
        match fs::remove_file(self.path(key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let walk = WalkDir::new(self.root.join("blobs")).min_depth(2).max_depth(2);
        walk.into_iter().flatten().filter(|f| f.file_type().is_file()).map(|f| f.into_path())
    }

    pub fn keys(&self) -> impl Iterator<Item = Hash> {
        self.files().filter_map(|path| key_of(&path))
    }

    /// Describes a blob by its header. `None` if it is gone, or was not written by offlink.
    pub fn entry(&self, key: &Hash) -> Option<Entry> {
        let file = File::open(self.path(key)).ok()?;
        let found = file.metadata().ok()?;
        let header = blob::Header::read(&file).ok()?;
        let (stage, cost) = (header.stage()?.to_owned(), header.cost());
        Some(Entry { key: *key, stage, size: found.len(), last_used: found.modified().ok()?, cost })
    }

    /// Removes what killed links left half written.
    pub fn remove_abandoned(&self) {
        let partial = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes())
        };
        for path in self.files().filter(partial) {
            let modified = path.metadata().and_then(|found| found.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > HOUR)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

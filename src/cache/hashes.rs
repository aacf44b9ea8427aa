//! Content hashes of the user's and the toolchain's files, without reading unchanged ones again.

use super::index::FileHash;
use super::stamp::{COARSE_TICK, Stamp, Volume};
use super::{Cache, digest, hash_contents};
use crate::exec::{file_threads, in_parallel};
use crate::lock;
use blake3::Hash;
use hashbrown::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

#[derive(Default)]
pub struct KnownHashes {
    /// Each has its own lock, so that a large file is read once.
    by_stamp: Mutex<HashMap<Stamp, Arc<Mutex<Option<Hash>>>>>,
    by_device: Mutex<HashMap<u64, Volume>>,
}

impl KnownHashes {
    /// The index's row for a file, unless its stamp cannot be trusted beyond this process.
    fn row(&self, path: &Path, stamp: &Stamp, hash: [u8; 32]) -> Option<FileHash> {
        let mut volumes = lock(&self.by_device);
        let volume = volumes.entry(stamp.device).or_insert_with(|| Volume::of(path, stamp));
        let checksum = *digest(&(volume.lasting_name(stamp)?, hash)).as_bytes();
        Some(FileHash { file: stamp.file_id(), hash, checksum })
    }
}

impl Cache {
    /// Loads the hashes that the index has for these files, in one query.
    pub(super) fn recall_hashes<'a>(&self, files: impl IntoIterator<Item = (&'a Path, Stamp)>) {
        let unknown: Vec<_> = {
            let known = lock(&self.hashes.by_stamp);
            files.into_iter().filter(|(_, stamp)| !known.contains_key(stamp)).collect()
        };
        if unknown.is_empty() {
            return;
        }
        let rows = self.with_index(|index| {
            index.read(|index| unknown.iter().map(|(_, s)| index.file_hash(s.file_id())).collect())
        });
        let rows: Vec<Option<FileHash>> = rows.unwrap_or_default();
        let mut known = lock(&self.hashes.by_stamp);
        for ((path, stamp), row) in unknown.into_iter().zip(rows) {
            let row = row.filter(|row| self.hashes.row(path, &stamp, row.hash) == Some(*row));
            let hash = row.map(|row| Hash::from_bytes(row.hash));
            known.entry(stamp).or_insert_with(|| Arc::new(Mutex::new(hash)));
        }
    }

    /// Has the hashes of these files at hand, and reads several at once of those that are new.
    pub(super) fn learn_hashes(&self, files: &[(PathBuf, Stamp)]) {
        self.recall_hashes(files.iter().map(|(path, stamp)| (path.as_path(), *stamp)));
        let now = SystemTime::now();
        let is_new = |(_, stamp): &&(_, Stamp)| {
            stamp.settled_before(now) && lock(&self.slot_for(*stamp)).is_none()
        };
        let new = Vec::from_iter(files.iter().filter(is_new));
        let threads = if new.len() > 1 { file_threads() } else { 1 };
        let _ = in_parallel(threads, &new, |(path, stamp)| Ok(self.hash_file(path, *stamp).ok()));
    }

    fn slot_for(&self, stamp: Stamp) -> Arc<Mutex<Option<Hash>>> {
        lock(&self.hashes.by_stamp).entry(stamp).or_default().clone()
    }

    /// The hash of the regular file at `path`, which was just seen with `stamp`.
    pub fn hash_file(&self, path: &Path, stamp: Stamp) -> io::Result<Hash> {
        self.recall_hashes([(path, stamp)]);
        let slot = self.slot_for(stamp);
        let mut slot = lock(&slot);
        if let Some(hash) = *slot {
            return Ok(hash);
        }
        let began = SystemTime::now();
        let file = File::open(path)?;
        let hash = hash_contents(&file, file.metadata()?.len())?;
        if Stamp::of(&file.metadata()?) == stamp && stamp.settled_before(began) {
            *slot = Some(hash);
            if stamp.changed_at() + COARSE_TICK < began {
                let row = self.hashes.row(path, &stamp, *hash.as_bytes());
                lock(&self.journal).file_hashes.extend(row);
            }
        }
        Ok(hash)
    }
}

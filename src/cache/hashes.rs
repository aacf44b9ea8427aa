//! Content hashes of the user's and the toolchain's files, without reading unchanged ones again.

use super::index::FileHash;
use super::{Cache, place};
use crate::lock;
use blake3::Hash;
use serde::Serialize;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Two writes within one tick of the filesystem's clock leave the same timestamps. Kernels tick
/// every 10 ms at worst; a filesystem without fractions, every 2 s.
const KERNEL_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What changes when a file does. Its ctime cannot be set back, unlike its mtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    fn changed_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32)
    }

    /// Whether any write at or after `time` is sure to have given another stamp.
    pub fn settled_before(&self, time: SystemTime) -> bool {
        let tick = if self.changed.1 == 0 { COARSE_TICK } else { KERNEL_TICK };
        self.changed_at() + tick < time
    }

    fn file_id(&self) -> [u8; 16] {
        (u128::from(self.device) << 64 | u128::from(self.inode)).to_le_bytes()
    }

    fn seal(&self, hash: &[u8; 32]) -> [u8; 32] {
        *super::digest(&(self, hash)).as_bytes()
    }
}

/// The hashes known to this process. Each has its own lock, so that a large file is read once.
#[derive(Default)]
pub struct KnownHashes(Mutex<HashMap<Stamp, Arc<Mutex<Option<Hash>>>>>);

impl KnownHashes {
    fn slot(&self, stamp: Stamp) -> Arc<Mutex<Option<Hash>>> {
        lock(&self.0).entry(stamp).or_default().clone()
    }
}

impl Cache {
    /// Loads the hashes that the index has for these files, in one query.
    pub fn recall_hashes(&self, stamps: &[Stamp]) {
        let unknown: Vec<_> = {
            let known = lock(&self.hashes.0);
            stamps.iter().filter(|stamp| !known.contains_key(stamp)).collect()
        };
        if unknown.is_empty() {
            return;
        }
        let rows = self.with_index(|index| {
            index.read(|index| unknown.iter().map(|s| index.file_hash(s.file_id())).collect())
        });
        let rows: Vec<Option<FileHash>> = rows.unwrap_or_default();
        let mut known = lock(&self.hashes.0);
        for (stamp, row) in unknown.into_iter().zip(rows) {
            let row = row.filter(|row| row.seal == stamp.seal(&row.hash));
            let hash = row.map(|row| Hash::from_bytes(row.hash));
            known.entry(*stamp).or_insert_with(|| Arc::new(Mutex::new(hash)));
        }
    }

    /// The hash of the regular file at `path`, which was just seen with `stamp`.
    pub fn hash_file(&self, path: &Path, stamp: Stamp) -> io::Result<Hash> {
        self.recall_hashes(&[stamp]);
        let slot = self.hashes.slot(stamp);
        let mut slot = lock(&slot);
        if let Some(hash) = *slot {
            return Ok(hash);
        }
        let began = SystemTime::now();
        let file = File::open(path)?;
        let hash = blake3::Hasher::new().update_reader(&file)?.finalize();
        if Stamp::of(&file.metadata()?) == stamp && stamp.settled_before(began) {
            *slot = Some(hash);
            let is_old = stamp.changed_at() + COARSE_TICK < began;
            if is_old && place::is_local(rustix::fs::fstatfs(&file)) {
                let hash = *hash.as_bytes();
                let row = FileHash { file: stamp.file_id(), hash, seal: stamp.seal(&hash) };
                lock(&self.journal).file_hashes.push(row);
            }
        }
        Ok(hash)
    }
}

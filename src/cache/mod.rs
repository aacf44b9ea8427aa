//! A content-addressed cache of serialisable values. It knows nothing of linking.
//!
//! No fault of the cache reaches the caller as an error: a look-up misses, a write is dropped, and
//! [`Cache::finish`] hands over the first complaint.

pub mod blob;
mod footprint;
mod hashes;
mod index;
mod key;
mod key_lock;
pub mod place;
mod remote;
mod sought;
mod stamp;
mod stats;
pub mod store;
mod upkeep;
mod watch;

pub use footprint::{Footprint, Snapshot, Traced};
pub use key::{Key, KeyBuilder, Kind, digest};
pub use remote::{Remote, RemoteSettings};
pub use sought::Sought;
pub use stamp::Stamp;
pub use stats::{StageStats, Stats};
pub use upkeep::{Findings, Limits, Pruned};
pub use watch::Watch;

use crate::lock;
use anyhow::{Context, Result};
use blake3::Hash;
use blob::Blob;
use index::{Counters, FileHash, Index};
use key_lock::KeyLock;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};
use store::{Entry, Store};

const INDEX_FILE: &str = "offlink-index.sqlite";

#[derive(Clone)]
pub struct CacheSettings {
    pub dir: PathBuf,
    pub max_size: u64,
    /// Recompute every hit, and compare.
    pub verify: bool,
    pub remote: Option<RemoteSettings>,
}

pub struct Cache {
    settings: CacheSettings,
    store: Store,
    /// Holds the index and the locks: the cache directory itself if that is on a local filesystem.
    node_dir: PathBuf,
    /// `None` where the index cannot be used. Nothing is stored then, as nothing could evict it.
    index: Mutex<Option<Index>>,
    remote: Option<Remote>,
    hashes: hashes::KnownHashes,
    journal: Mutex<Journal>,
}

/// What this process has to tell the index, in one transaction at its end.
#[derive(Default)]
struct Journal {
    used: Vec<Entry>,
    wrote: bool,
    counters: Counters,
    file_hashes: Vec<FileHash>,
    complaint: Option<String>,
}

/// A result, and whether it may be stored.
pub struct Computed<T> {
    pub value: T,
    pub keep: bool,
}

impl Cache {
    pub fn open(settings: &CacheSettings) -> Cache {
        let created = place::create_private(&settings.dir);
        let mut cache = Cache {
            settings: settings.clone(),
            store: Store::new(&settings.dir),
            node_dir: settings.dir.clone(),
            index: Mutex::new(None),
            remote: settings.remote.clone().map(Remote::new),
            hashes: Default::default(),
            journal: Default::default(),
        };
        match created.map_err(Into::into).and_then(|()| cache.place_index()) {
            Ok(()) => cache.connect(),
            Err(error) => cache.complain(&error),
        }
        cache
    }

    /// Two hosts that write one SQLite file over a network filesystem corrupt it.
    fn place_index(&mut self) -> Result<()> {
        if !place::is_local(rustix::fs::statfs(&self.settings.dir)) {
            let name = digest(self.settings.dir.canonicalize()?.as_os_str()).to_hex();
            self.node_dir = place::node_dir()?.join(&name[..16]);
            place::create_private(&self.node_dir)?;
        }
        Ok(())
    }

    fn connect(&self) {
        let opened = self.open_index().or_else(|error| self.replace_if_damaged(error));
        *lock(&self.index) = opened.inspect_err(|error| self.complain(error)).ok();
    }

    pub fn index_path(&self) -> PathBuf {
        self.node_dir.join(INDEX_FILE)
    }

    fn open_index(&self) -> Result<Index> {
        let path = self.index_path();
        // SQLite would create it under the umask, and gives its journal the same permissions.
        let created = !path.exists()
            && File::create_new(&path)
                .and_then(|file| file.set_permissions(self.store.file_permissions()))
                .is_ok();
        let index = index::patiently(&path, || Index::open(&path))?;
        // On a network filesystem, each new node would stall here; it catches up in the background.
        if created && self.node_dir == self.settings.dir {
            upkeep::rescan(&index, &self.store)?;
        }
        Ok(index)
    }

    fn replace_if_damaged(&self, error: anyhow::Error) -> Result<Index> {
        if !index::is_damage(&error) {
            return Err(error);
        }
        self.complain(&error.context("its index was damaged, and has been rebuilt"));
        self.replace_index()
    }

    fn replace_index(&self) -> Result<Index> {
        let _ = fs::remove_file(self.node_dir.join(format!("{INDEX_FILE}-journal")));
        let _ = fs::remove_file(self.index_path());
        self.open_index()
    }

    /// Runs `query` on the index; once more on a new one if this one proves damaged.
    fn try_index<T>(&self, query: impl Fn(&Index) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.index);
        let Some(index) = slot.as_ref() else {
            anyhow::bail!(self.complaint().unwrap_or_default());
        };
        match index::patiently(&self.index_path(), || query(index)) {
            // Waiting again at each query would add up.
            Err(error) if index::is_busy(&error) => {
                *slot = None;
                Err(error)
            }
            Err(error) => query(slot.insert(self.replace_if_damaged(error)?)),
            done => done,
        }
    }

    fn with_index<T>(&self, query: impl Fn(&Index) -> Result<T>) -> Option<T> {
        self.try_index(query).inspect_err(|error| self.complain(error)).ok()
    }

    fn complain(&self, error: &anyhow::Error) {
        let reason = format!("{error:#}");
        let complaint = format!(
            "cache {}: {}",
            self.settings.dir.display(),
            reason.split(char::is_control).next().unwrap_or_default()
        );
        lock(&self.journal).complaint.get_or_insert(complaint);
    }

    /// The first fault of the cache in this process.
    pub fn complaint(&self) -> Option<String> {
        lock(&self.journal).complaint.clone()
    }

    pub fn dir(&self) -> &Path {
        &self.settings.dir
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.remote.as_ref()
    }

    pub fn is_verifying(&self) -> bool {
        self.settings.verify
    }

    pub fn count(&self, subject: &str, name: &str, amount: u64) {
        *lock(&self.journal).counters.entry((subject.into(), name.into())).or_default() += amount;
    }

    fn note_use(&self, key: &Key, size: u64) {
        let stage = key.kind.stage.to_owned();
        let entry = Entry { key: key.hash, stage, size, last_used: SystemTime::now() };
        lock(&self.journal).used.push(entry);
    }

    fn read_local(&self, key: &Key) -> Option<Blob> {
        let bytes = match self.store.read(&key.hash) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => {
                self.complain(&error.into());
                return None;
            }
        };
        let blob = blob::decode(&bytes, &key.hash, u64::MAX).inspect_err(|error| {
            self.complain(&anyhow::anyhow!("dropped a damaged entry ({error})"));
            let _ = self.store.remove(&key.hash);
        });
        blob.ok().inspect(|_| self.note_use(key, bytes.len() as u64))
    }

    fn read(&self, key: &Key) -> Option<Blob> {
        self.read_local(key).or_else(|| {
            let remote = self.remote.as_ref().filter(|_| key.kind.remote)?;
            let (bytes, blob) = remote.take(&key.hash)?;
            self.write(key, |mut file| Ok(file.write_all(&bytes)?));
            Some(blob)
        })
    }

    /// Returns whether the blob is now in the store.
    fn write(&self, key: &Key, fill: impl FnOnce(&File) -> Result<()>) -> bool {
        if lock(&self.index).is_none() {
            return false;
        }
        let size = self.store.write(&key.hash, fill).context("cannot store results");
        let Ok(size) = size.inspect_err(|error| self.complain(error)) else { return false };
        self.note_use(key, size);
        lock(&self.journal).wrote = true;
        true
    }

    /// Starts fetching from the remote tier, all at once, whichever of `keys` are not here.
    pub fn prefetch<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) {
        let Some(remote) = &self.remote else { return };
        for key in keys.into_iter().filter(|key| key.kind.remote) {
            if !self.store.path(&key.hash).exists() {
                remote.request(&key.hash);
            }
        }
    }

    /// Looks without counting, even when verifying.
    pub fn peek<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        postcard::from_bytes(&self.read(key)?.payload).ok()
    }

    /// Looks, and counts a hit. When verifying, nothing hits.
    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        if self.settings.verify {
            return None;
        }
        let blob = self.read(key)?;
        let value = postcard::from_bytes(&blob.payload).ok()?;
        if key.kind.counted {
            self.count(key.kind.stage, stats::HITS, 1);
            self.count(key.kind.stage, stats::SAVED_MS, blob.cost.as_millis() as u64);
        }
        Some(value)
    }

    pub fn count_miss(&self, kind: &Kind, cost: Duration) {
        if kind.counted {
            self.count(kind.stage, stats::MISSES, 1);
            self.count(kind.stage, stats::SPENT_MS, cost.as_millis() as u64);
        }
    }

    /// Stores a result that took `cost` to compute.
    pub fn put<T: Serialize>(&self, key: &Key, value: &T, cost: Duration) {
        if self.settings.verify && key.kind.counted {
            self.compare(key, value);
        }
        let stored =
            self.write(key, |file| blob::write(file, &key.hash, key.kind.stage, cost, value));
        if let Some(remote) = self.remote.as_ref().filter(|_| stored && key.kind.remote) {
            remote.upload(&key.hash, self.store.path(&key.hash));
        }
    }

    fn compare<T: Serialize>(&self, key: &Key, value: &T) {
        if let Some(old) = self.read(key) {
            let differs = blake3::hash(&old.payload) != digest(value);
            self.count(key.kind.stage, stats::VERIFIED, 1);
            self.count(key.kind.stage, stats::DIFFERED, differs.into());
        }
    }

    /// Waits until no other link is computing `key`, and keeps the others waiting.
    pub fn lock_key(&self, key: &Hash) -> Option<KeyLock> {
        let dir = self.lock_dir();
        self.store.create_dir(&dir).ok()?;
        KeyLock::acquire(&dir, key)
    }

    pub fn is_being_computed(&self, key: &Key) -> bool {
        KeyLock::is_held(&self.lock_dir(), &key.hash)
    }

    fn lock_dir(&self) -> PathBuf {
        self.node_dir.join("locks")
    }

    pub fn get_or_compute<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        compute: impl FnOnce() -> Result<Computed<T>>,
    ) -> Result<T> {
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let _computing = self.lock_key(&key.hash);
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let began = Instant::now();
        let Computed { value, keep } = compute()?;
        self.count_miss(key.kind, began.elapsed());
        if keep {
            self.put(key, &value, began.elapsed());
        }
        Ok(value)
    }

    /// The report saved under `name`, or the latest of all.
    pub fn report(&self, name: Option<&[u8]>) -> Result<Option<String>> {
        self.try_index(|index| index.report(name))
    }

    /// Waits for uploads. Call it before [`Cache::session_stats`] to have them counted.
    pub fn settle_remote(&self) {
        let Some(remote) = &self.remote else { return };
        let (counts, complaint) = remote.settle();
        for (name, amount) in counts {
            self.count(stats::REMOTE, name, amount);
        }
        let mut journal = lock(&self.journal);
        journal.complaint = journal.complaint.take().or(complaint);
    }

    /// Records this process's work with its named `report`, enforces the size limit, and returns
    /// the one warning that the user should see, if any.
    pub fn finish(self, report: Option<(&[u8], &str)>) -> Option<String> {
        let journal = {
            let mut journal = lock(&self.journal);
            let complaint = journal.complaint.clone();
            std::mem::replace(&mut *journal, Journal { complaint, ..Journal::default() })
        };
        self.with_index(|index| {
            index.write(|index| {
                journal.used.iter().try_for_each(|entry| index.record(entry))?;
                journal.file_hashes.iter().try_for_each(|row| index.remember_file_hash(row))?;
                index.add_counters(&journal.counters)?;
                report.map_or(Ok(()), |(name, report)| index.save_report(name, report))
            })
        });
        if journal.wrote {
            self.enforce_limit();
        }
        self.complaint()
    }
}

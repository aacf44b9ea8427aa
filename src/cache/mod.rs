//! A content-addressed cache of serialisable values. It knows nothing of linking.
//!
//! No fault of the cache reaches the caller as an error: a look-up misses, a write is dropped, and
//! [`Cache::finish`] hands over the first complaint.

pub mod blob;
mod contents;
mod eviction;
mod files;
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
mod values;
mod watch;

pub use contents::hash_contents;
pub use eviction::{Limits, Pruned};
pub use files::Finished;
pub use footprint::{Footprint, Snapshot, Traced};
pub use key::{Key, KeyBuilder, Kind, digest};
pub use remote::{Remote, RemoteSettings};
pub use sought::Sought;
pub use stamp::Stamp;
pub use stats::{StageStats, Stats};
pub use upkeep::Findings;
pub use values::Computed;
pub use watch::Watch;

use crate::lock;
use anyhow::Result;
use blake3::Hash;
use index::{Counters, FileHash, Index};
use key_lock::KeyLock;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;
use store::{Entry, Store};

const INDEX_FILE: &str = "offlink-index.sqlite";

#[derive(Clone)]
pub struct CacheSettings {
    pub dir: PathBuf,
    /// `u64::MAX` if there is no limit.
    pub max_size: u64,
    /// The stages whose results are made from other entries, which a hit on them keeps alive.
    pub composite_stages: &'static [&'static str],
    /// Recompute every hit, and compare.
    pub verify: bool,
    pub remote: Option<RemoteSettings>,
}

pub struct Cache {
    settings: CacheSettings,
    /// The time of use of every entry that this process touches.
    opened: SystemTime,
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
    bytes_written: u64,
    /// Each new composite entry, and how many of `used` came before it, and so count as its parts.
    composites: Vec<(Hash, usize)>,
    /// The place of each file that was stored or restored, and its entry.
    latest: Vec<(Hash, Hash)>,
    counters: Counters,
    file_hashes: Vec<FileHash>,
    complaint: Option<String>,
}

impl Journal {
    fn apply(&self, index: &Index) -> Result<()> {
        self.used.iter().try_for_each(|entry| index.record(entry))?;
        for (whole, used_before) in &self.composites {
            index.set_parts(whole, self.used[..*used_before].iter().map(|entry| &entry.key))?;
        }
        self.latest.iter().try_for_each(|(place, key)| index.supersede(place, key))?;
        self.file_hashes.iter().try_for_each(|row| index.remember_file_hash(row))?;
        if self.bytes_written > 0 {
            index.add_written(self.bytes_written)?;
        }
        index.add_counters(&self.counters)
    }
}

impl Cache {
    pub fn open(settings: &CacheSettings) -> Cache {
        let created = place::create_private(&settings.dir);
        let mut cache = Cache {
            settings: settings.clone(),
            opened: SystemTime::now(),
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
        if created && !self.is_on_network() {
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

    /// Whether other nodes may write here too, unknown to this node's index.
    fn is_on_network(&self) -> bool {
        self.node_dir != self.settings.dir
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
                journal.apply(index)?;
                report.map_or(Ok(()), |(name, report)| index.save_report(name, report))
            })
        });
        if journal.bytes_written > 0 {
            self.enforce_limit();
        }
        self.complaint()
    }
}

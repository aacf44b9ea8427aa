//! Eviction, checking and repair. Everything here works in short transactions, so that links
//! running beside it are not held up.

use super::index::Index;
use super::key_lock::KeyLock;
use super::store::{Entry, Store};
use super::{Cache, blob};
use crate::lock;
use anyhow::Result;
use blake3::Hash;
use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

const BATCH: usize = 128;
const DAY: Duration = Duration::from_secs(86_400);
/// The most that a link spends on eviction before it leaves the rest to a background process.
const EVICTION_BUDGET: Duration = Duration::from_millis(50);
/// How long file hashes and reports are kept.
const NOTES_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub max_size: Option<u64>,
    pub older_than: Option<Duration>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    pub entries: usize,
    pub bytes: u64,
    pub bytes_left: u64,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub checked: usize,
    pub damaged: Vec<std::path::PathBuf>,
    pub index_damaged: bool,
    /// Blobs without a row, and rows without a blob. Killed links leave both, harmlessly.
    pub out_of_step: usize,
}

impl Limits {
    /// The entries to evict from `oldest_first`, which are among `total` bytes of entries.
    pub(super) fn victims<'a>(
        &self,
        oldest_first: &'a [Entry],
        total: u64,
    ) -> (&'a [Entry], Pruned) {
        let mut pruned = Pruned { bytes_left: total, ..Pruned::default() };
        for entry in oldest_first {
            let age = entry.last_used.elapsed().unwrap_or_default();
            let too_big = self.max_size.is_some_and(|max| pruned.bytes_left > max);
            if !too_big && self.older_than.is_none_or(|max| age < max) {
                break;
            }
            pruned.entries += 1;
            pruned.bytes += entry.size;
            pruned.bytes_left = pruned.bytes_left.saturating_sub(entry.size);
        }
        (&oldest_first[..pruned.entries], pruned)
    }
}

/// Applies `change` to each item, pausing between transactions for whoever waits for the index.
fn in_batches<T>(index: &Index, items: &[T], change: impl Fn(&T) -> Result<()>) -> Result<()> {
    for (number, batch) in items.chunks(BATCH).enumerate() {
        if number > 0 {
            std::thread::sleep(Duration::from_millis(2));
        }
        index.write(|_| batch.iter().try_for_each(&change))?;
    }
    Ok(())
}

/// The blobs that the index lacks, and the rows whose blob is gone.
fn differences(index: &Index, store: &Store) -> Result<(Vec<Entry>, Vec<Hash>)> {
    let mut rows: HashSet<_> = index.oldest(u32::MAX)?.into_iter().map(|row| row.key).collect();
    let unindexed = store.keys().filter(|key| !rows.remove(key));
    let unindexed = unindexed.filter_map(|key| store.entry(&key)).collect();
    Ok((unindexed, rows.into_iter().collect()))
}

/// Brings the index into step with the files, which other nodes and killed links also write.
pub(super) fn rescan(index: &Index, store: &Store) -> Result<()> {
    if store.has_blobs() {
        let (unindexed, gone) = differences(index, store)?;
        in_batches(index, &unindexed, |entry| index.record(entry))?;
        in_batches(index, &gone, |key| index.forget(key))?;
    }
    index.mark_scanned()
}

fn evict(index: &Index, store: &Store, victims: &[Entry]) -> Result<()> {
    for batch in victims.chunks(BATCH) {
        batch.iter().try_for_each(|entry| store.remove(&entry.key))?;
        in_batches(index, batch, |entry| index.forget(&entry.key))?;
    }
    Ok(())
}

fn total_size(index: &Index) -> Result<u64> {
    Ok(index.totals()?.values().map(|(_, size)| size).sum())
}

impl Cache {
    pub fn prune(&self, limits: Limits, dry_run: bool) -> Result<Pruned> {
        self.try_index(|index| {
            rescan(index, &self.store)?;
            let entries = index.oldest(u32::MAX)?;
            let (victims, pruned) = limits.victims(&entries, entries.iter().map(|e| e.size).sum());
            if !dry_run {
                evict(index, &self.store, victims)?;
                index.forget_notes(SystemTime::now() - NOTES_LIFETIME)?;
                self.store.remove_abandoned();
                KeyLock::remove_abandoned(&self.lock_dir());
            }
            Ok(pruned)
        })
    }

    pub fn clear(&self) -> Result<Pruned> {
        let pruned = self.prune(Limits { max_size: Some(0), older_than: None }, false)?;
        self.try_index(|index| index.forget_notes(SystemTime::now()))?;
        Ok(pruned)
    }

    /// Evicts about as much as this link stored. Larger jobs go to `offlink cache prune`.
    pub(super) fn enforce_limit(&self) {
        let limits = Limits { max_size: Some(self.settings.max_size), older_than: None };
        let began = Instant::now();
        let needs_pruning = self.with_index(|index| {
            while let total = total_size(index)?
                && total > self.settings.max_size
                && began.elapsed() < EVICTION_BUDGET
            {
                evict(index, &self.store, limits.victims(&index.oldest(BATCH as u32)?, total).0)?;
            }
            let scan_due = index.last_scan()?.elapsed().is_ok_and(|age| age > DAY);
            if scan_due {
                index.mark_scanned()?;
            }
            Ok(scan_due || total_size(index)? > self.settings.max_size)
        });
        if needs_pruning == Some(true) {
            let mut prune = crate::exec::own_command(["cache", "prune"]);
            prune.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            drop(prune.spawn());
        }
    }

    /// Checks every blob and row; with `repair`, drops or rebuilds what is wrong.
    pub fn verify(&self, repair: bool) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut sizes = HashMap::new();
        for key in self.store.keys() {
            let Ok(bytes) = std::fs::read(self.store.path(&key)) else { continue };
            findings.checked += 1;
            sizes.insert(key, bytes.len() as u64);
            if blob::decode(&bytes, &key, u64::MAX).is_err() {
                findings.damaged.push(self.store.path(&key));
                if repair {
                    self.store.remove(&key)?;
                }
            }
        }
        findings.index_damaged = !self.try_index(|index| {
            let right_size = |row: &Entry| sizes.get(&row.key).is_none_or(|size| *size == row.size);
            let sizes_agree = index.oldest(u32::MAX)?.iter().all(right_size);
            Ok(index.is_intact()? && (sizes_agree || !findings.damaged.is_empty()))
        })?;
        if findings.index_damaged && repair {
            *lock(&self.index) = Some(self.replace_index()?);
        }
        let (unindexed, gone) = self.try_index(|index| differences(index, &self.store))?;
        findings.out_of_step = unindexed.len() + gone.len();
        if repair {
            self.try_index(|index| rescan(index, &self.store))?;
        }
        Ok(findings)
    }
}

//! Keeping the cache within its limits.
//!
//! Entries go oldest first, but one that saves little time for its size counts as older than it is.

use super::Cache;
use super::index::Index;
use super::key_lock::KeyLock;
use super::store::{Entry, Store};
use super::upkeep::{BATCH, in_batches, rescan};
use anyhow::Result;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const DAY: Duration = Duration::from_secs(86_400);
/// An entry has no handicap if it saves a second for each so many bytes. Units do; programs do not.
const BYTES_FOR_A_SECOND: f64 = 640e3;
/// Shorter times are mostly noise, so all small entries are alike.
const LEAST_COST: Duration = Duration::from_millis(100);
/// For a program that a later link has replaced, until it is asked for again.
pub(super) const SUPERSEDED_HANDICAP: Duration = DAY.saturating_mul(90);
/// The most that a link spends on eviction before it leaves the rest to a background process.
const EVICTION_BUDGET: Duration = Duration::from_millis(50);
/// On a network filesystem, a node counts the others' entries each time that it has filled one
/// such share of the cache itself.
const SHARES: u64 = 16;
/// Up to this many entries, a link does that counting itself.
const QUICK_SCAN: u64 = 1000;
/// How long file hashes and reports are kept.
const NOTES_LIFETIME: Duration = DAY.saturating_mul(30);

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

/// A day for each halving of the time that an entry saves for each byte.
pub(super) fn handicap(entry: &Entry) -> Duration {
    let earned = entry.cost.max(LEAST_COST).as_secs_f64() * BYTES_FOR_A_SECOND;
    DAY.mul_f64((entry.size as f64 / earned).log2().max(0.0))
}

impl Limits {
    /// The entries to evict from `worst_first`, which are among `total` bytes of entries.
    pub(super) fn victims<'a>(
        &self,
        worst_first: &'a [Entry],
        total: u64,
    ) -> (Vec<&'a Entry>, Pruned) {
        let is_too_old = |entry: &&Entry| {
            self.older_than.is_some_and(|max| entry.last_used.elapsed().unwrap_or_default() >= max)
        };
        let (mut victims, others): (Vec<_>, Vec<_>) = worst_first.iter().partition(is_too_old);
        let mut bytes: u64 = victims.iter().map(|entry| entry.size).sum();
        for entry in others {
            if self.max_size.is_none_or(|max| total.saturating_sub(bytes) <= max) {
                break;
            }
            bytes += entry.size;
            victims.push(entry);
        }
        let pruned =
            Pruned { entries: victims.len(), bytes, bytes_left: total.saturating_sub(bytes) };
        (victims, pruned)
    }
}

fn evict(index: &Index, store: &Store, victims: &[&Entry]) -> Result<()> {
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
            while index.write(Index::refresh_some_parts)? {}
            let entries = index.entries()?;
            let (victims, pruned) = limits.victims(&entries, entries.iter().map(|e| e.size).sum());
            if !dry_run {
                evict(index, &self.store, &victims)?;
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
        let is_done = self.with_index(|index| Ok(self.scan_if_quick(index)? && self.trim(index)?));
        if is_done == Some(false) {
            let mut prune = crate::exec::own_command(["cache", "prune"]);
            prune.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            drop(prune.spawn());
        }
    }

    /// Returns whether the index now knows enough of the files to evict by.
    fn scan_if_quick(&self, index: &Index) -> Result<bool> {
        let last_scan = index.last_scan()?;
        let has_had_share =
            self.is_on_network() && index.written_since_scan()? > self.settings.max_size / SHARES;
        if !has_had_share && !last_scan.elapsed().is_ok_and(|age| age > DAY) {
            return Ok(true);
        }
        let entries: u64 = index.totals()?.values().map(|(entries, _)| entries).sum();
        if has_had_share && last_scan != UNIX_EPOCH && entries < QUICK_SCAN {
            return rescan(index, &self.store).map(|()| true);
        }
        // So that the links that follow start no scans of their own.
        index.mark_scanned().map(|()| false)
    }

    /// Returns whether the cache is within its limit.
    fn trim(&self, index: &Index) -> Result<bool> {
        let (began, max_size) = (Instant::now(), self.settings.max_size);
        let limits = Limits { max_size: Some(max_size), older_than: None };
        // A repeat of this link should hit, unless that takes much of the cache.
        let mut spared_size = max_size / 4;
        while let total = total_size(index)?
            && total > max_size
        {
            if began.elapsed() > EVICTION_BUDGET {
                return Ok(false);
            }
            if !index.write(Index::refresh_some_parts)? {
                let worst = index.least_worth_keeping(BATCH as u32, (self.opened, spared_size))?;
                spared_size = if worst.is_empty() { 0 } else { spared_size };
                evict(index, &self.store, &limits.victims(&worst, total).0)?;
            }
        }
        Ok(true)
    }
}

//! Looking entries up and storing them, here and in the remote tier.

use super::blob::{self, Blob, Damaged};
use super::files::Rewritten;
use super::store::Entry;
use super::{Cache, Key, Kind, digest, stats};
use crate::lock;
use anyhow::{Result, anyhow};
use blake3::Hash;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

/// A result, and whether it may be stored.
pub struct Computed<T> {
    pub value: T,
    pub keep: bool,
}

impl Cache {
    fn note_use(&self, key: &Hash, stage: &str, size: u64, cost: Duration) {
        let entry = Entry { key: *key, stage: stage.into(), size, cost, last_used: self.opened };
        lock(&self.journal).used.push(entry);
    }

    /// Opens the local blob for `read`, which returns its result and the cost in the header.
    pub(super) fn read_with<T>(
        &self,
        key: &Key,
        read: impl FnOnce(File) -> Result<(T, Duration)>,
    ) -> Option<T> {
        let result = match self.store.open(&key.hash) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => Err(error.into()),
            Ok((file, size)) => read(file).map(|(value, cost)| {
                self.note_use(&key.hash, key.kind.stage, size, cost);
                value
            }),
        };
        let complain = |error: &anyhow::Error| {
            if error.is::<Damaged>() {
                self.complain(&anyhow!("dropped a damaged entry ({error})"));
                let _ = self.store.remove(&key.hash);
            } else {
                self.complain(&anyhow!("cannot restore an entry ({error})"));
            }
        };
        result.inspect_err(complain).ok()
    }

    fn read(&self, key: &Key) -> Option<Blob> {
        let local = self.read_with(key, |mut file| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            let blob = blob::decode(&bytes, &key.hash, u64::MAX)?;
            let cost = blob.cost;
            Ok((blob, cost))
        });
        local.or_else(|| {
            let remote = self.remote.as_ref().filter(|_| key.kind.remote)?;
            let (bytes, blob) = remote.take(&key.hash)?;
            self.write(
                &key.hash,
                key.kind.stage,
                blob.cost,
                |mut file| Ok(file.write_all(&bytes)?),
            );
            Some(blob)
        })
    }

    /// Returns whether the blob is now in the store. One larger than the whole cache is not.
    pub(super) fn write(
        &self,
        key: &Hash,
        stage: &str,
        cost: Duration,
        fill: impl FnOnce(&File) -> Result<()>,
    ) -> bool {
        if lock(&self.index).is_none() {
            return false;
        }
        match self.store.write(key, self.settings.max_size, fill) {
            Ok(Some(size)) => {
                self.note_use(key, stage, size, cost);
                lock(&self.journal).bytes_written += size;
                return true;
            }
            Err(error) if !error.is::<Rewritten>() => {
                self.complain(&error.context("cannot store results"));
            }
            _ => {}
        }
        false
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
        self.get_if(key, |_| true)
    }

    /// As [`Cache::get`], but it is a hit only if `is_usable` says so.
    pub fn get_if<T: DeserializeOwned>(
        &self,
        key: &Key,
        is_usable: impl FnOnce(&T) -> bool,
    ) -> Option<T> {
        if self.settings.verify {
            return None;
        }
        let blob = self.read(key)?;
        let value = postcard::from_bytes(&blob.payload).ok().filter(is_usable)?;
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
        let Key { kind, hash } = key;
        if let Some(old) = (self.settings.verify && kind.counted).then(|| self.read(key)).flatten()
        {
            self.count_comparison(key, blake3::hash(&old.payload) != digest(value));
        }
        let fill = |file: &File| blob::write(file, hash, kind.stage, cost, value);
        if !self.write(hash, kind.stage, cost, fill) {
            return;
        }
        if kind.counted && self.settings.composite_stages.contains(&kind.stage) {
            let mut journal = lock(&self.journal);
            let used_before = journal.used.len();
            journal.composites.push((*hash, used_before));
        }
        if let Some(remote) = self.remote.as_ref().filter(|_| kind.remote) {
            remote.upload(hash, self.store.path(hash));
        }
    }

    pub(super) fn count_comparison(&self, key: &Key, differs: bool) {
        self.count(key.kind.stage, stats::VERIFIED, 1);
        self.count(key.kind.stage, stats::DIFFERED, differs.into());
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
}

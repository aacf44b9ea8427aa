//! Checking and repair. Everything here works in short transactions, so that links running beside
//! it are not held up.

use super::index::Index;
use super::store::{Entry, Store};
use super::{Cache, blob};
use crate::lock;
use anyhow::Result;
use blake3::Hash;
use hashbrown::{HashMap, HashSet};
use std::time::Duration;

pub(super) const BATCH: usize = 128;

#[derive(Debug, Default)]
pub struct Findings {
    pub checked: usize,
    pub damaged: Vec<std::path::PathBuf>,
    pub index_damaged: bool,
    /// Blobs without a row, and rows without a blob. Killed links leave both, harmlessly.
    pub out_of_step: usize,
}

/// Applies `change` to each item, pausing between transactions for whoever waits for the index.
pub(super) fn in_batches<T>(
    index: &Index,
    items: &[T],
    change: impl Fn(&T) -> Result<()>,
) -> Result<()> {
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
    let mut rows: HashSet<_> = index.entries()?.into_iter().map(|row| row.key).collect();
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

impl Cache {
    /// Checks every blob and row; with `repair`, drops or rebuilds what is wrong.
    pub fn verify(&self, repair: bool) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut sizes = HashMap::new();
        for key in self.store.keys() {
            let Ok(file) = std::fs::File::open(self.store.path(&key)) else { continue };
            findings.checked += 1;
            sizes.insert(key, file.metadata()?.len());
            if let Err(error) = blob::copy_payload(file, &key, &mut std::io::sink()) {
                error.downcast::<blob::Damaged>()?;
                findings.damaged.push(self.store.path(&key));
                if repair {
                    self.store.remove(&key)?;
                }
            }
        }
        findings.index_damaged = !self.try_index(|index| {
            let right_size = |row: &Entry| sizes.get(&row.key).is_none_or(|size| *size == row.size);
            let sizes_agree = index.entries()?.iter().all(right_size);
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

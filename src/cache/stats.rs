//! Counters, arranged for people and for `--json`.

use super::Cache;
use super::index::Counters;
use crate::lock;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub(super) const HITS: &str = "hits";
pub(super) const MISSES: &str = "misses";
pub(super) const SAVED_MS: &str = "saved_ms";
pub(super) const SPENT_MS: &str = "spent_ms";
pub(super) const VERIFIED: &str = "verified";
pub(super) const DIFFERED: &str = "differed";
pub(super) const REMOTE: &str = "remote";
const BYPASS: &str = "bypass";

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct StageStats {
    pub hits: u64,
    pub misses: u64,
    /// What the hits took to compute, when they were misses.
    pub saved_ms: u64,
    /// What the misses took, summed over parallel jobs.
    pub spent_ms: u64,
    pub verified: u64,
    pub differed: u64,
    pub entries: u64,
    pub size_bytes: u64,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    pub size_bytes: u64,
    pub stages: BTreeMap<String, StageStats>,
    pub bypasses: BTreeMap<String, u64>,
    pub remote: BTreeMap<String, u64>,
}

impl Stats {
    fn from_counters(counters: Counters) -> Stats {
        let mut stats = Stats::default();
        for ((subject, name), value) in counters {
            if subject == BYPASS {
                stats.bypasses.insert(name, value);
            } else if subject == REMOTE {
                stats.remote.insert(name, value);
            } else {
                let stage = stats.stages.entry(subject).or_default();
                match name.as_str() {
                    HITS => stage.hits = value,
                    MISSES => stage.misses = value,
                    SAVED_MS => stage.saved_ms = value,
                    SPENT_MS => stage.spent_ms = value,
                    VERIFIED => stage.verified = value,
                    DIFFERED => stage.differed = value,
                    _ => {}
                }
            }
        }
        stats
    }
}

impl Cache {
    pub fn count_bypass(&self, reason: &str) {
        self.count(BYPASS, reason, 1);
    }

    /// The counters of this process alone.
    pub fn session_stats(&self) -> Stats {
        Stats::from_counters(lock(&self.journal).counters.clone())
    }

    pub fn stats(&self) -> Result<Stats> {
        let (counters, totals) = self.try_index(|index| {
            if self.is_on_network() || index.last_scan()? == std::time::UNIX_EPOCH {
                super::upkeep::rescan(index, &self.store)?;
            }
            Ok((index.counters()?, index.totals()?))
        })?;
        let mut stats = Stats::from_counters(counters);
        for (name, (entries, size)) in totals {
            let stage = stats.stages.entry(name).or_default();
            (stage.entries, stage.size_bytes) = (entries, size);
            stats.size_bytes += size;
        }
        Ok(stats)
    }

    pub fn zero_stats(&self) -> Result<()> {
        self.try_index(|index| index.zero_counters())
    }
}

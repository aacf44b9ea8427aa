//! The record of one link: for `offlink explain`, the time trace and the progress line.

pub mod advice;
mod facts;
mod recorder;
mod savings;

pub use facts::{Evidence, Facts};
pub use recorder::{Recorder, Span};
pub use savings::WHOLE_LINKS;

use crate::cache::Stats;
use crate::ui;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub output: String,
    /// When it ended, in RFC 3339 form.
    pub time: String,
    pub total_ms: u64,
    /// How much longer it would have taken on an empty cache, at least.
    pub saved_ms: u64,
    pub outcome: Outcome,
    /// What a failed link printed.
    pub error: Option<String>,
    #[serde(flatten)]
    pub stats: Stats,
    pub images: Vec<ImageReport>,
    /// The kernels that each stage compiled, by stage and then image.
    pub compiled: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    pub missed_units: Vec<MissedUnit>,
    /// Why the driver never called offlink.
    pub absence: Option<NotSplit>,
    pub host_linker: Option<String>,
    /// How this link's inputs differ from those of the last link of the same output.
    /// `None` if there was none, or it is forgotten.
    pub changes: Option<Vec<Change>>,
    pub notes: Vec<String>,
    /// Names the cache entry that lists those inputs.
    pub facts: Option<String>,
    /// For a link that is done in several runs of offlink: the driver that starts them, and the
    /// `facts` of the link before.
    pub driver: Option<(String, Option<String>)>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The whole result came from the cache.
    Hit,
    Linked,
    /// It was handed to the real tool.
    Stock,
    /// The driver linked device code, and never called offlink.
    Absent,
    #[default]
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImageReport {
    pub target: String,
    pub units: usize,
    /// The cause, if it was not split.
    pub not_split: Option<String>,
    /// The file that has that cause.
    pub file: Option<String>,
    pub remedy: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NotSplit {
    pub cause: String,
    pub file: Option<String>,
    pub remedy: String,
}

impl ImageReport {
    pub fn new(target: String, units: usize, not_split: Option<NotSplit>) -> Self {
        match not_split {
            Some(NotSplit { cause, file, remedy }) => {
                ImageReport { target, units, not_split: Some(cause), file, remedy: Some(remedy) }
            }
            None => ImageReport { target, units, not_split: None, file: None, remedy: None },
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MissedUnit {
    pub target: String,
    pub reason: String,
    pub kernels: Vec<String>,
    /// Those of `kernels` whose own code changed.
    pub edited: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// Such as `file main.o`, `option -O3` or `tool /usr/bin/ld`.
    pub what: String,
    /// `changed`, `added` or `removed`.
    pub how: String,
}

/// The name that an output's report is saved under.
pub fn report_name(output: &Path) -> PathBuf {
    let absolute = std::path::absolute(output).unwrap_or_default();
    let dir = absolute.parent().and_then(|dir| dir.canonicalize().ok());
    dir.zip(absolute.file_name()).map_or(absolute.clone(), |(dir, name)| dir.join(name))
}

impl Report {
    fn is_part_of_same_link(&self, later: &Report) -> bool {
        self.driver.as_ref().zip(later.driver.as_ref()).is_some_and(|(a, b)| a.0 == b.0)
    }

    /// Names the facts that `later`, the next report of this output, is to be compared with.
    fn facts_before(&self, later: &Report) -> &Option<String> {
        match &self.driver {
            Some((_, before)) if self.is_part_of_same_link(later) => before,
            _ => &self.facts,
        }
    }

    /// Adds an earlier run of the same link.
    fn add(&mut self, earlier: Report) {
        self.total_ms += earlier.total_ms;
        self.images.extend(earlier.images);
        self.missed_units.extend(earlier.missed_units);
        self.notes.extend(earlier.notes);
        for (stage, by_image) in earlier.compiled {
            self.compiled.entry(stage).or_default().extend(by_image);
        }
        for (reason, count) in earlier.stats.bypasses {
            *self.stats.bypasses.entry(reason).or_default() += count;
        }
        for (name, theirs) in earlier.stats.stages {
            let ours = self.stats.stages.entry(name).or_default();
            ours.hits += theirs.hits;
            ours.misses += theirs.misses;
            ours.saved_ms += theirs.saved_ms;
            ours.spent_ms += theirs.spent_ms;
        }
    }

    /// What a stage's misses took.
    pub fn spent_ms(&self, stage: &str) -> u64 {
        self.stats.stages.get(stage).map_or(0, |stage| stage.spent_ms)
    }

    /// Speaks up if `OFFLINK_VERIFY` found a cached result to be wrong.
    pub fn warn_of_differences(&self) {
        for (stage, stats) in self.stats.stages.iter().filter(|(_, stats)| stats.differed > 0) {
            ui::warning(&format!(
                "verify: {} of {} cached results of stage {stage} differed from new ones, which replace them",
                stats.differed, stats.verified
            ));
        }
    }
}

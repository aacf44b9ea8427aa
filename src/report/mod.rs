//! The record of one link: for `offlink explain`, the time trace and the progress line.

use crate::cache::{Cache, Key, Stats, digest};
use crate::format::names;
use crate::kinds;
use crate::stage::Uncacheable;
use crate::{lock, ui};
use blake3::Hash;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread::ThreadId;
use std::time::{Duration, Instant, SystemTime};

const PROGRESS_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub output: String,
    /// When it ended, in RFC 3339 form.
    pub time: String,
    pub total_ms: u64,
    pub outcome: Outcome,
    /// What a failed link printed.
    pub error: Option<String>,
    #[serde(flatten)]
    pub stats: Stats,
    pub images: Vec<ImageReport>,
    /// The kernels that each stage compiled, by stage and then image.
    pub compiled: BTreeMap<String, BTreeMap<String, Vec<String>>>,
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// Such as `file main.o`, `option -O3` or `tool /usr/bin/ld`.
    pub what: String,
    /// `changed`, `added` or `removed`.
    pub how: String,
}

/// What a link depended on, by name, as hashes: values may be private.
type Facts = BTreeMap<String, Hash>;

pub struct Recorder<'a> {
    cache: &'a Cache,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    report: Report,
    facts: Facts,
    events: Vec<serde_json::Value>,
    threads: Vec<ThreadId>,
    activity: String,
    jobs: (usize, usize),
    trouble: Option<String>,
}

/// Times a piece of work, until it is dropped.
pub struct Span<'a> {
    recorder: &'a Recorder<'a>,
    stage: &'static str,
    subject: String,
    began: Instant,
}

/// The name that an output's report is saved under.
pub fn report_name(output: &Path) -> PathBuf {
    let absolute = std::path::absolute(output).unwrap_or_default();
    let dir = absolute.parent().and_then(|dir| dir.canonicalize().ok());
    dir.zip(absolute.file_name()).map_or(absolute.clone(), |(dir, name)| dir.join(name))
}

impl Report {
    /// Adds an earlier run of the same link.
    fn add(&mut self, earlier: Report) {
        self.total_ms += earlier.total_ms;
        self.images.extend(earlier.images);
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

fn facts_key(id: &str) -> Key {
    kinds::FACTS.key().field("link", id).finish()
}

impl<'a> Recorder<'a> {
    pub fn new(cache: &'a Cache, began: Instant) -> Self {
        Recorder { cache, began, state: Mutex::default() }
    }

    pub fn span(&self, stage: &'static str, subject: &str) -> Span<'_> {
        lock(&self.state).activity = stage.to_owned();
        Span { recorder: self, stage, subject: subject.to_owned(), began: Instant::now() }
    }

    pub fn fact<T: Serialize + ?Sized>(&self, name: String, value: &T) {
        lock(&self.state).facts.insert(name, digest(value));
    }

    /// Counts, and keeps for `explain`, a reason why something was not split or cached.
    pub fn bypass(&self, reason: &str, detail: Option<String>) {
        self.cache.count_bypass(reason);
        detail.inspect(|detail| self.note(format!("{reason}: {detail}")));
    }

    /// Counts, once each, the reasons why this link was not stored.
    pub fn not_cached(&self, doubts: &[Uncacheable]) {
        let mut seen = BTreeSet::new();
        for doubt in doubts.iter().filter(|doubt| seen.insert(&doubt.reason)) {
            self.bypass(&format!("not cached: {}", doubt.reason), doubt.detail.clone());
        }
    }

    /// Makes this run's report a part of that of all the runs that `driver` starts.
    pub fn is_part_of(&self, driver: String) {
        lock(&self.state).report.driver = Some((driver, None));
    }

    pub fn failed_with(&self, error: &anyhow::Error) {
        lock(&self.state).report.error = Some(format!("{error:#}"));
    }

    /// The time since the link began.
    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn note(&self, text: String) {
        lock(&self.state).report.notes.push(text);
    }

    /// A fault outside the program, which costs time but not correctness. One is shown per link.
    pub fn trouble(&self, text: String) {
        lock(&self.state).trouble.get_or_insert(text);
    }

    pub fn image(&self, image: ImageReport) {
        lock(&self.state).report.images.push(image);
    }

    pub fn compiled(&self, stage: &str, target: &str, kernels: &[BString]) {
        let kernels: Vec<_> = kernels.iter().map(|kernel| names::for_people(kernel)).collect();
        let compiled = &mut lock(&self.state).report.compiled;
        compiled
            .entry(stage.to_owned())
            .or_default()
            .entry(target.to_owned())
            .or_default()
            .extend(kernels);
    }

    pub fn expect_jobs(&self, count: usize) {
        lock(&self.state).jobs.1 += count;
    }

    pub fn job_done(&self) {
        lock(&self.state).jobs.0 += 1;
    }

    /// Ties this link's facts to its cached result, so that a later hit knows them too.
    pub fn result_is(&self, key: &Key) {
        lock(&self.state).report.facts = Some(key.hash.to_string());
    }

    /// Runs `work`, showing a progress line on a terminal if it takes long.
    pub fn with_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        if !ui::can_show_progress() {
            return work();
        }
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut pause = PROGRESS_AFTER;
                while done.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let (activity, (done, all)) = {
                        let state = lock(&self.state);
                        (state.activity.clone(), state.jobs)
                    };
                    ui::progress(&format!(
                        "{activity}, {done} of {all} jobs done, {} s",
                        self.began.elapsed().as_secs()
                    ));
                    pause = Duration::from_millis(200);
                }
                ui::relay(b"");
            });
            let _ends_the_line = working;
            work()
        })
    }

    /// The spans, in the Chrome trace format that Perfetto opens.
    pub fn trace(&self) -> String {
        serde_json::json!({ "traceEvents": lock(&self.state).events }).to_string()
    }

    /// Returns the report, and the trouble to warn of.
    pub fn finish(self, name: &Path, outcome: Outcome) -> (Report, Option<String>) {
        let State { mut report, mut facts, trouble, .. } = std::mem::take(&mut *lock(&self.state));
        report.outcome = outcome;
        report.total_ms = self.began.elapsed().as_millis() as u64;
        report.stats = self.cache.session_stats();
        if outcome != Outcome::Hit {
            let previous = self.previous(name).unwrap_or_default();
            let mut facts_before = previous.facts.clone();
            match (&mut report.driver, &previous.driver) {
                (Some((ours, before)), Some((theirs, their_before))) if ours == theirs => {
                    facts.extend(self.facts(facts_before.as_deref()).unwrap_or_default());
                    facts_before.clone_from(their_before);
                    before.clone_from(their_before);
                    report.add(previous);
                }
                (Some((_, before)), _) => before.clone_from(&facts_before),
                (None, _) => {}
            }
            if outcome == Outcome::Linked {
                report.changes =
                    self.facts(facts_before.as_deref()).map(|old| changes(&old, &facts));
                let id = report.facts.get_or_insert_with(|| digest(&facts).to_string());
                self.cache.put(&facts_key(id), &facts, Duration::ZERO);
            } else {
                report.facts = facts_before;
            }
            // The host link is the driver's own, so the images are all that there is to hit.
            let images = report.stats.stages.get("device_link");
            if report.driver.is_some()
                && outcome == Outcome::Linked
                && images.is_some_and(|stage| stage.misses == 0)
            {
                report.outcome = Outcome::Hit;
            }
        }
        report.images.sort_by(|a, b| a.target.cmp(&b.target));
        report
            .compiled
            .values_mut()
            .flat_map(|images| images.values_mut())
            .for_each(|kernels| kernels.sort());
        report.output = name.display().to_string();
        report.time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        (report, trouble)
    }

    /// The report of the last link of `output`.
    pub fn previous(&self, output: &Path) -> Option<Report> {
        let json = self.cache.report(Some(output.as_os_str().as_encoded_bytes())).ok()??;
        serde_json::from_str(&json).ok()
    }

    fn facts(&self, id: Option<&str>) -> Option<Facts> {
        self.cache.peek(&facts_key(id?))
    }
}

fn changes(old: &Facts, new: &Facts) -> Vec<Change> {
    let how = |name: &String| match (old.get(name), new.get(name)) {
        (None, _) => Some("added"),
        (_, None) => Some("removed"),
        (old, new) => (old != new).then_some("changed"),
    };
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    names
        .into_iter()
        .filter_map(|name| Some(Change { how: how(name)?.to_owned(), what: name.clone() }))
        .collect()
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let (mut state, thread) = (lock(&self.recorder.state), std::thread::current().id());
        let row = state.threads.iter().position(|known| *known == thread).unwrap_or_else(|| {
            state.threads.push(thread);
            state.threads.len() - 1
        });
        state.events.push(serde_json::json!({
            "name": self.stage, "ph": "X", "pid": 1, "tid": row, "args": { "detail": self.subject },
            "ts": (self.began - self.recorder.began).as_micros() as u64, "dur": self.began.elapsed().as_micros() as u64,
        }));
    }
}

//! Gathers a link's report while the link runs.

use super::facts::{Evidence, FILE, Facts};
use super::{ImageReport, MissedUnit, NotSplit, Outcome, Report, savings};
use crate::cache::{Cache, Key, digest};
use crate::format::names;
use crate::stage::Uncacheable;
use crate::{lock, ui};
use blake3::Hash;
use bstr::BString;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::ThreadId;
use std::time::{Duration, Instant, SystemTime};

const PROGRESS_AFTER: Duration = Duration::from_secs(2);

pub struct Recorder<'a> {
    cache: &'a Cache,
    /// What the report is saved under.
    name: PathBuf,
    began: Instant,
    state: Mutex<State>,
    facts_before: OnceLock<Option<Facts>>,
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

impl<'a> Recorder<'a> {
    pub fn new(cache: &'a Cache, name: &Path, began: Instant) -> Self {
        Recorder {
            cache,
            name: name.into(),
            began,
            state: Mutex::default(),
            facts_before: OnceLock::new(),
        }
    }

    pub fn span(&self, stage: &'static str, subject: &str) -> Span<'_> {
        lock(&self.state).activity = stage.to_owned();
        Span { recorder: self, stage, subject: subject.to_owned(), began: Instant::now() }
    }

    pub fn fact<T: Serialize + ?Sized>(&self, name: String, value: &T) {
        let hash = Facts::hash_of(&name, value);
        lock(&self.state).facts.values.insert(name, hash);
    }

    /// The files that a linker read, each with what shows whether it has changed.
    pub fn files<'f, T: Serialize>(
        &self,
        by: Evidence,
        files: impl Iterator<Item = (&'f Path, T)>,
    ) {
        let facts = &mut lock(&self.state).facts;
        if facts.of_files != by {
            facts.values.retain(|name, _| !name.starts_with(FILE));
            facts.of_files = by;
        }
        let fact =
            |(file, value): (&Path, T)| (format!("{FILE}{}", file.display()), digest(&value));
        facts.values.extend(files.map(fact));
    }

    /// What the last link of this output depended on, if that is known.
    pub fn facts_before(&self) -> Option<&Facts> {
        let load = || {
            let previous = self.previous()?;
            let id = previous.facts_before(&lock(&self.state).report).clone();
            Facts::load(self.cache, &id?)
        };
        self.facts_before.get_or_init(load).as_ref()
    }

    /// `options` stands for all that a target's units depend on, besides their own code.
    pub fn units(&self, target: &str, options: Hash, missed: Vec<MissedUnit>) {
        let mut state = lock(&self.state);
        state.facts.unit_options.insert(target.to_owned(), options);
        state.report.missed_units.extend(missed);
    }

    /// The driver linked device code without offlink.
    pub fn absent(&self, why: NotSplit) {
        self.bypass(&format!("no part: {}", why.cause), None);
        lock(&self.state).report.absence = Some(why);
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
        let images = &mut lock(&self.state).report.images;
        images.retain(|earlier| earlier.target != image.target);
        images.push(image);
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

    /// Returns the report, and the trouble to warn of. `jobs` gives the most that could run at once.
    pub fn finish(
        self,
        outcome: Outcome,
        jobs: impl FnOnce() -> usize,
    ) -> (Report, Option<String>) {
        let State { mut report, facts, trouble, .. } = std::mem::take(&mut *lock(&self.state));
        report.outcome = outcome;
        report.total_ms = self.began.elapsed().as_millis() as u64;
        report.stats = self.cache.session_stats();
        let counted_ms = match outcome {
            Outcome::Hit => {
                report.saved_ms = savings::of_hit(&report);
                0
            }
            _ => self.relate_to_last_link(&mut report, facts, jobs()),
        };
        savings::count(self.cache, report.saved_ms.saturating_sub(counted_ms));
        report.missed_units.sort();
        report.images.sort_by(|a, b| a.target.cmp(&b.target));
        report
            .compiled
            .values_mut()
            .flat_map(|images| images.values_mut())
            .for_each(|kernels| kernels.sort());
        report.output = self.name.display().to_string();
        report.time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        (report, trouble)
    }

    /// Returns the saving that earlier runs of the same link have counted already.
    fn relate_to_last_link(&self, report: &mut Report, mut facts: Facts, jobs: usize) -> u64 {
        let load = |id: &Option<String>| Facts::load(self.cache, id.as_ref()?);
        let previous = self.previous().unwrap_or_default();
        let id_before = previous.facts_before(report).clone();
        let mut counted_ms = 0;
        if previous.is_part_of_same_link(report) {
            facts.add(load(&previous.facts).filter(|_| previous.facts != id_before));
            counted_ms = previous.saved_ms;
            report.add(previous);
        }
        if let Some((_, before)) = &mut report.driver {
            before.clone_from(&id_before);
        }
        if report.outcome != Outcome::Linked {
            report.facts = id_before;
            return counted_ms;
        }
        let before = self.facts_before.get_or_init(|| load(&id_before)).as_ref();
        report.changes = before.map(|before| facts.changes_since(before));
        report.host_linker = facts.host_linker();
        report.saved_ms = savings::of_link(report, before.map(|facts| facts.slowest_ms), jobs);
        facts.follow(before, report.total_ms);
        let id = report
            .facts
            .get_or_insert_with(|| digest(&(&self.name.as_os_str(), &facts.values)).to_string());
        facts.store(self.cache, id);
        // The host link is the driver's own, so the images are all that there is to hit.
        let images = report.stats.stages.get("device_link");
        if report.driver.is_some() && images.is_some_and(|stage| stage.misses == 0) {
            report.outcome = Outcome::Hit;
        }
        counted_ms
    }

    /// The last report of this output.
    fn previous(&self) -> Option<Report> {
        let json = self.cache.report(Some(self.name.as_os_str().as_encoded_bytes())).ok()??;
        serde_json::from_str(&json).ok()
    }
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

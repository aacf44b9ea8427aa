//! How much longer a link would have taken on an empty cache.
//!
//! The costs of its hits cannot simply be added up: an image's cost includes that of its units, and
//! units are compiled in parallel. So these estimates err on the low side.

use super::Report;
use crate::cache::Cache;

/// Stands among the stages in the cache's counters, for links as a whole.
pub const WHOLE_LINKS: &str = "whole links";

fn reused_ms(report: &Report, stage: &str) -> u64 {
    report.stats.stages.get(stage).map_or(0, |stage| stage.saved_ms)
}

/// A cached program's cost is the time, by the clock, of the link that stored it.
pub fn of_hit(report: &Report) -> u64 {
    reused_ms(report, "host_link").saturating_sub(report.total_ms)
}

/// `slowest_ms` is the longest that an earlier link of this output took.
pub fn of_link(report: &Report, slowest_ms: Option<u64>, jobs: usize) -> u64 {
    let all_reused = report.stats.stages.values().map(|stage| stage.saved_ms).sum();
    let by_the_clock = slowest_ms.unwrap_or(0).saturating_sub(report.total_ms).min(all_reused);
    // These jobs might have run beside this link's own, on cores that it left idle.
    let units_ms = reused_ms(report, "lto") + reused_ms(report, "assemble");
    let by_the_work = (units_ms / jobs as u64).saturating_sub(report.total_ms);
    by_the_clock.max(by_the_work)
}

pub fn count(cache: &Cache, saved_ms: u64) {
    if saved_ms > 0 {
        cache.count(WHOLE_LINKS, "saved_ms", saved_ms);
    }
}

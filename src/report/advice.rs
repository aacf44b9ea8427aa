//! What a user can change to make a link faster.

use super::{Outcome, Report};
use serde::Serialize;
use std::path::Path;

pub const FASTER_LINKER: &str = "link with -fuse-ld=lld or -fuse-ld=mold";
pub const USE_LTO: &str = "compile and link with -foffload-lto";
/// How the reasons begin for which a link is counted as a bypass.
const NOT_CACHED: &str = "not cached: ";

#[derive(Debug, Serialize)]
pub struct Cost {
    /// The time of the stages that it slows down.
    pub spent_ms: u64,
    pub cause: String,
    pub remedy: String,
}

/// What to change so that results are stored, given the reason why they are not.
pub fn for_caching(reason: &str) -> &'static str {
    match reason {
        _ if reason.contains("behind a wrapper") => {
            "name the real tool, such as the linker with --ld-path, and pass the wrapper's options yourself"
        }
        _ if reason.contains("does not list its inputs") => FASTER_LINKER,
        _ if reason.contains("option ") || reason.starts_with("--") => {
            "leave it out of the links that you wait for"
        }
        _ if reason.contains("no room") => "raise OFFLINK_MAX_SIZE",
        _ if reason.contains("as fast as it copies") => "none is needed",
        _ => "avoid that, if you can",
    }
}

/// Distributions install it as `ld.bfd` or `TRIPLE-ld`, and make `ld` a link to that.
fn is_gnu_ld(linker: &str) -> bool {
    let real = Path::new(linker).canonicalize().unwrap_or_default();
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    matches!(name.rsplit('-').next(), Some("ld" | "ld.bfd"))
}

/// The one that took the most time, of all that the user could avoid.
pub fn largest_cost(report: &Report) -> Option<Cost> {
    if report.outcome != Outcome::Linked {
        return None;
    }
    let (device_ms, host_ms) = (report.spent_ms("device_link"), report.spent_ms("host_link"));
    let mut costs = Vec::new();
    let mut add = |spent_ms, cause, remedy: &str| {
        costs.push(Cost { spent_ms, cause, remedy: remedy.to_owned() })
    };
    if report.host_linker.as_deref().is_some_and(is_gnu_ld) {
        add(host_ms, "the host linker is GNU ld".into(), FASTER_LINKER);
    }
    for reason in report.stats.bypasses.keys().filter_map(|key| key.strip_prefix(NOT_CACHED)) {
        let spent_ms = if reason.contains("device") { device_ms } else { host_ms };
        add(spent_ms, format!("not cached, because of {reason}"), for_caching(reason));
    }
    let was_linked = report.stats.stages.get("device_link").is_some_and(|stage| stage.misses > 0);
    for image in report.images.iter().filter(|_| was_linked) {
        match &image.remedy {
            Some(remedy) => add(device_ms, format!("{} is not split", image.target), remedy),
            None if image.units == 0 => {
                add(device_ms, format!("{} has no bitcode to split", image.target), USE_LTO)
            }
            None => {}
        }
    }
    costs.retain(|cost| cost.remedy != "none is needed");
    costs.into_iter().max_by_key(|cost| cost.spent_ms)
}

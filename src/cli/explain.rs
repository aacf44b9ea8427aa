//! `offlink explain`: finds the report that the user means.

mod text;

use super::{in_stage_order, print, print_json};
use crate::cache::Cache;
use crate::report::{Report, advice, report_name};
use crate::settings::Settings;
use crate::ui;
use anyhow::{Result, bail};
use std::path::Path;

const MOST_LISTED: usize = 20;

#[derive(Clone, Copy)]
pub struct Options {
    pub all: bool,
    pub list: bool,
    pub json: bool,
}

pub fn run(output: Option<&Path>, options: Options, settings: &Settings) -> Result<()> {
    let cache = Cache::open(&settings.cache);
    let name = output.map(report_name);
    let exact = cache.report(name.as_ref().map(|name| name.as_os_str().as_encoded_bytes()))?;
    let mut reports = match exact.filter(|_| !options.list) {
        Some(json) => vec![serde_json::from_str(&json)?],
        None => ending_with(output, &cache)?,
    };
    if reports.is_empty() {
        let of_what = output.map_or(String::new(), |name| format!(" of {}", name.display()));
        bail!(
            "no link{of_what} is on record in {}\n\
             `offlink explain --list` shows those that are, and `offlink doctor LINK-COMMAND` \
             says whether a link would reach offlink",
            cache.dir().display()
        );
    }
    match options {
        Options { list: true, json: true, .. } => {
            print_json(&reports.iter_mut().map(to_json).collect::<Result<Vec<_>>>()?)
        }
        Options { list: true, .. } => print(list(&reports, options.all)),
        Options { json: true, .. } => print_json(&to_json(&mut reports[0])?),
        Options { all: true, .. } => print(text::page(&mut reports[0], true).whole()),
        Options { .. } => print(text::page(&mut reports[0], false).screenful()),
    }
}

/// The reports of the outputs whose paths end with `name`, the latest first.
fn ending_with(name: Option<&Path>, cache: &Cache) -> Result<Vec<Report>> {
    // A file that is here does not stand for its namesakes elsewhere.
    let name = name.map(|name| if name.is_file() { report_name(name) } else { name.into() });
    let is_meant = |report: &Report| {
        name.as_ref().is_none_or(|name| Path::new(&report.output).ends_with(name))
    };
    let saved = cache.reports()?;
    Ok(saved.iter().filter_map(|json| serde_json::from_str(json).ok()).filter(is_meant).collect())
}

fn to_json(report: &mut Report) -> Result<serde_json::Value> {
    // Every stage is listed, even one that never ran.
    in_stage_order(&mut report.stats);
    let mut value = serde_json::to_value(&report)?;
    value["largest_cost"] = serde_json::to_value(advice::largest_cost(report))?;
    Ok(value)
}

fn list(reports: &[Report], all: bool) -> String {
    let (most, width) = if all { (usize::MAX, usize::MAX) } else { (MOST_LISTED, 64) };
    let heading = ["when", "outcome", "output", "time", "units redone"].map(String::from).to_vec();
    let row = |report: &Report| {
        vec![
            report.time.clone(),
            format!("{:?}", report.outcome).to_lowercase(),
            ui::fitted(&report.output, width),
            ui::duration(report.total_ms),
            report.stats.stages.get("lto").map_or(0, |stage| stage.misses).to_string(),
        ]
    };
    let rows: Vec<_> = [heading].into_iter().chain(reports.iter().take(most).map(row)).collect();
    match reports.len().saturating_sub(most) {
        0 => ui::table(&rows, 3),
        more => format!("{}... {more} more; --all shows them\n", ui::table(&rows, 3)),
    }
}

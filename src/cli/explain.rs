//! `offlink explain`.

use super::{in_stage_order, print, print_json};
use crate::cache::Cache;
use crate::report::{Outcome, Report, report_name};
use crate::settings::Settings;
use crate::ui;
use anyhow::{Context, Result};
use std::path::Path;

/// Longer lists are cut; `--json` has them whole.
const MOST_LINES: usize = 20;

pub fn run(output: Option<&Path>, json: bool, settings: &Settings) -> Result<()> {
    let name = output.map(report_name);
    let saved = Cache::open(&settings.cache)
        .report(name.as_ref().map(|name| name.as_os_str().as_encoded_bytes()))?;
    let of_what = name.map_or(String::new(), |name| format!(" of {}", name.display()));
    let unknown = || {
        format!(
            "no link{of_what} is on record; CUDA and HIP links reach offlink only with --offload-new-driver"
        )
    };
    let mut report: Report = serde_json::from_str(&saved.with_context(unknown)?)?;
    let stages = in_stage_order(&mut report.stats);
    if json {
        return print_json(&report);
    }

    let outcome = match report.outcome {
        Outcome::Hit => "came whole from the cache in",
        Outcome::Linked => "was linked in",
        Outcome::Stock => "was handed to stock after",
        Outcome::Absent => "was linked without offlink, which noticed that in",
        Outcome::Failed => "failed to link after",
    };
    let mut text = format!(
        "{} {outcome} {} ({})\n\n",
        report.output,
        ui::duration(report.total_ms),
        report.time
    );
    let mut rows =
        vec![["stage", "hits", "misses", "time", "time saved"].map(String::from).to_vec()];
    for (name, stage) in stages.iter().filter(|(_, stage)| stage.hits + stage.misses > 0) {
        let times = [stage.spent_ms, stage.saved_ms].map(ui::duration);
        rows.push(
            [(*name).to_owned(), stage.hits.to_string(), stage.misses.to_string()]
                .into_iter()
                .chain(times)
                .collect(),
        );
    }
    text += &ui::table(&rows, 1);

    let images = report.images.iter().map(|image| match &image.not_split {
        Some(reason) => format!("{}: not split, because of {reason}", image.target),
        None if image.units == 0 => format!("{}: no bitcode, so no LTO", image.target),
        None => format!("{}: {}", image.target, ui::counted(image.units, "unit")),
    });
    text += &section("Images", images.collect());
    let verified: u64 = stages.iter().map(|(_, stage)| stage.verified).sum();
    let changes = match &report.changes {
        _ if report.outcome != Outcome::Linked => Vec::new(),
        None => vec!["no earlier link of this output is on record".into()],
        Some(changes) if changes.is_empty() && verified > 0 => {
            vec![format!("nothing; OFFLINK_VERIFY had {verified} results computed again")]
        }
        Some(changes) if changes.is_empty() => {
            vec!["nothing; the result was evicted, or could not be cached".into()]
        }
        Some(changes) => {
            changes.iter().map(|change| format!("{}: {}", change.how, change.what)).collect()
        }
    };
    text += &section("Since the last link", changes);
    for (stage, verb) in [("lto", "optimised"), ("assemble", "assembled")] {
        for (target, kernels) in report.compiled.get(stage).into_iter().flatten() {
            text += &section(&format!("Kernels {verb} for {target}"), kernels.clone());
        }
    }
    text += &section("Bypasses", report.stats.bypasses.keys().cloned().collect());
    let remote = report
        .stats
        .remote
        .iter()
        .map(|(name, count)| format!("{}: {count}", name.replace('_', " ")));
    text += &section("Remote", remote.collect());
    text += &section("Notes", report.notes);
    print(text)
}

fn section(title: &str, mut lines: Vec<String>) -> String {
    if lines.len() > MOST_LINES {
        let rest = lines.split_off(MOST_LINES);
        lines.push(format!("and {} more", rest.len()));
    }
    if lines.is_empty() { String::new() } else { format!("\n{title}\n  {}\n", lines.join("\n  ")) }
}

//! A link's report, in words.

use crate::cli::in_stage_order;
use crate::cli::page::{self, Page};
use crate::format::names;
use crate::report::{ImageReport, MissedUnit, NotSplit, Outcome, Report, advice};
use crate::ui;

/// With `all`, no name or list is shortened.
pub fn page(report: &mut Report, all: bool) -> Page {
    let mut page = Page::default();
    page.top.push(headline(report, all));
    page.top.extend(stage_table(report));
    page.add("Error", 12, report.error.clone());
    page.add("Cause", 3, report.absence.iter().flat_map(absence));
    page.add("Images", 3, report.images.iter().flat_map(image));
    page.add("Changes", 2, changes(report));
    page.add("Redone", 4, redone(report, all));
    page.add(
        "Bypasses",
        2,
        report.stats.bypasses.keys().filter(|key| !is_shown_above(key)).cloned(),
    );
    let remote = report.stats.remote.iter();
    let remote = remote.map(|(name, count)| format!("{}: {count}", name.replace('_', " ")));
    page.add("Remote", 1, [Vec::from_iter(remote).join(", ")]);
    page.add("Notes", 2, report.notes.clone());
    let advice = advice::largest_cost(report).map(|cost| {
        let time = ui::duration(cost.spent_ms);
        format!(
            "the largest avoidable cost, up to {time}: {}\n  remedy: {}",
            cost.cause, cost.remedy
        )
    });
    page.add("Advice", 2, advice);
    page
}

fn is_shown_above(bypass: &str) -> bool {
    bypass.starts_with("not split: ") || bypass.starts_with("no part: ")
}

fn headline(report: &Report, all: bool) -> String {
    let outcome = match report.outcome {
        Outcome::Hit => "came whole from the cache in",
        Outcome::Linked => "was linked in",
        Outcome::Stock => "was handed to stock after",
        Outcome::Absent => "was linked without offlink, which noticed that in",
        Outcome::Failed => "failed to link after",
    };
    let saving = match report.saved_ms {
        0 => String::new(),
        saved => format!(", which saved about {}", ui::duration(saved)),
    };
    let rest = format!(" {outcome} {}{saving} ({})", ui::duration(report.total_ms), report.time);
    let room = if all { usize::MAX } else { ui::WIDTH.saturating_sub(rest.len()) };
    ui::fitted(&report.output, room) + &rest
}

fn stage_table(report: &mut Report) -> Vec<String> {
    let mut stages = in_stage_order(&mut report.stats);
    stages.retain(|(_, stage)| stage.hits + stage.misses > 0);
    if stages.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![["stage", "hits", "misses", "time"].map(String::from).to_vec()];
    let mut remarks = vec![""];
    for (name, stage) in stages {
        let [hits, misses] = [stage.hits, stage.misses].map(|count| count.to_string());
        rows.push(vec![name.to_owned(), hits, misses, ui::duration(stage.spent_ms)]);
        remarks.push(match (name, stage.misses) {
            (_, 0) => "",
            ("device_link", 1) => "overlaps summary, lto and assemble, which are parts of it",
            ("device_link", _) => {
                "overlaps summary, lto and assemble; summed over images linked at once"
            }
            ("wrap", _) => "may overlap device_link",
            (_, 1) => "",
            _ => "summed over jobs that may have run at once",
        });
    }
    let line = |(row, remark)| format!("  {row}  {remark}").trim_end().to_owned();
    ui::table(&rows, 1).lines().zip(remarks).map(line).collect()
}

fn absence(NotSplit { cause, file, remedy }: &NotSplit) -> Vec<String> {
    [cause.clone()].into_iter().chain(file_and_remedy(file.as_ref(), Some(remedy))).collect()
}

fn file_and_remedy(file: Option<&String>, remedy: Option<&String>) -> Vec<String> {
    let file = file.map(|file| format!("  file: {file}"));
    file.into_iter().chain(remedy.map(|remedy| format!("  remedy: {remedy}"))).collect()
}

fn image(image: &ImageReport) -> Vec<String> {
    let treatment = match &image.not_split {
        Some(cause) => format!("not split, because of {cause}"),
        None if image.units == 0 => "no bitcode, so no LTO".into(),
        None => ui::counted(image.units, "unit"),
    };
    let details = file_and_remedy(image.file.as_ref(), image.remedy.as_ref());
    [format!("{}: {treatment}", image.target)].into_iter().chain(details).collect()
}

fn changes(report: &Report) -> Vec<String> {
    let verified: u64 = report.stats.stages.values().map(|stage| stage.verified).sum();
    match report.changes.as_deref() {
        _ if report.outcome != Outcome::Linked => Vec::new(),
        None => vec!["no earlier link of this output is on record".into()],
        Some([]) if verified > 0 => {
            vec![format!("nothing; OFFLINK_VERIFY had {verified} results computed again")]
        }
        Some([]) => vec!["nothing; the result was evicted, or could not be cached".into()],
        Some(changes) => {
            changes.iter().map(|change| format!("{}: {}", change.how, change.what)).collect()
        }
    }
}

/// The units that missed, those with one reason together, and those with an edit first.
fn redone(report: &Report, all: bool) -> Vec<String> {
    let same_reason =
        |a: &MissedUnit, b: &MissedUnit| (&a.target, &a.reason) == (&b.target, &b.reason);
    let mut groups: Vec<_> = report.missed_units.chunk_by(same_reason).collect();
    groups.sort_by_key(|units| units.iter().all(|unit| unit.edited.is_empty()));
    let mut lines = Vec::new();
    for units in groups {
        let MissedUnit { target, reason, .. } = &units[0];
        lines.push(format!("{} for {target}: {reason}", ui::counted(units.len(), "unit")));
        let (mut edited, mut others) = (Vec::new(), Vec::new());
        for unit in units {
            edited.extend(unit.edited.iter().cloned());
            others.extend(unit.kernels.iter().filter(|name| !unit.edited.contains(name)).cloned());
        }
        lines.extend(kernels("edited", &edited, all));
        lines.extend(kernels(
            if edited.is_empty() { "kernels" } else { "beside it" },
            &others,
            all,
        ));
    }
    // Units that were optimised are assembled too, so their kernels are not named twice.
    for (stage, verb) in [("lto", "optimised"), ("assemble", "assembled")] {
        for (target, compiled) in report.compiled.get(stage).into_iter().flatten() {
            let is_named = report.missed_units.iter().any(|unit| unit.target == *target);
            if !is_named && !compiled.is_empty() {
                lines.push(format!("{verb} for {target}"));
                lines.extend(kernels("kernels", compiled, all));
            }
        }
    }
    lines
}

fn kernels(label: &str, list: &[String], all: bool) -> Vec<String> {
    const BESIDE_THE_NAMES: usize = "  beside it:  and 1000 more".len();
    match list {
        [_, ..] if !all => {
            vec![format!("  {label}: {}", names::listed(list, page::WIDTH - BESIDE_THE_NAMES))]
        }
        _ => list.iter().map(|name| format!("  {label}: {name}")).collect(),
    }
}

//! `offlink cache`.

use super::{in_stage_order, print, print_json};
use crate::cache::{Cache, Limits, Pruned};
use crate::settings::{Settings, parse_age, parse_size};
use crate::ui;
use anyhow::{Context, Result, ensure};
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show hits, misses, time saved and size for each stage
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Reset the counters
    Zero,
    /// Evict the entries that are least worth keeping
    Prune {
        /// Shrink to this size, such as 2G [default: OFFLINK_MAX_SIZE]
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        max_size: Option<u64>,
        /// Evict what has not been used for this long, such as 30d
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Option<Duration>,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        /// Trim OFFLINK_REMOTE instead, by time of upload
        #[arg(long)]
        remote: bool,
    },
    /// Check every blob and index row
    Verify {
        /// Drop what is damaged, and rebuild the index from the files
        #[arg(long)]
        repair: bool,
    },
    /// Remove every entry
    Clear,
    /// Store a large file for a link that has ended
    #[command(hide = true)]
    Store { order: String },
}

pub fn run(command: Command, settings: &Settings) -> Result<ExitCode> {
    let cache = Cache::open(&settings.cache);
    let mut is_sound = true;
    match command {
        Command::Stats { json } => stats(&cache, settings, json)?,
        Command::Zero => cache.zero_stats()?,
        Command::Prune { max_size, older_than, dry_run, remote: true } => {
            ensure!(
                max_size.is_some() || older_than.is_some(),
                "--remote needs --max-size or --older-than"
            );
            let remote = cache.remote().context("OFFLINK_REMOTE is not set")?;
            report(&remote.prune(Limits { max_size, older_than }, dry_run)?, dry_run)?;
        }
        Command::Prune { max_size, older_than, dry_run, remote: false } => {
            let max_size = max_size.or(Some(settings.cache.max_size));
            report(&cache.prune(Limits { max_size, older_than }, dry_run)?, dry_run)?;
        }
        Command::Verify { repair } => is_sound = verify(&cache, repair)?,
        Command::Store { order } => return cache.serve_order(&order).map(|()| ExitCode::SUCCESS),
        Command::Clear => report(&cache.clear()?, false)?,
    }
    cache.complaint().inspect(|warning| ui::warning(warning));
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report(pruned: &Pruned, dry_run: bool) -> Result<()> {
    let (verb, entries) =
        (if dry_run { "Would remove" } else { "Removed" }, ui::counted(pruned.entries, "entry"));
    print(format!(
        "{verb} {entries} ({}), leaving {}.\n",
        ui::size(pruned.bytes),
        ui::size(pruned.bytes_left)
    ))
}

fn stats(cache: &Cache, settings: &Settings, json: bool) -> Result<()> {
    let mut stats = cache.stats()?;
    let saved_ms = stats.stages.remove(crate::report::WHOLE_LINKS).map_or(0, |all| all.saved_ms);
    let stages = in_stage_order(&mut stats);
    let remote = settings.cache.remote.as_ref();
    if json {
        let mut value = serde_json::to_value(&stats)?;
        value["saved_ms"] = saved_ms.into();
        value["dir"] = cache.dir().to_string_lossy().into();
        value["max_size_bytes"] =
            Some(settings.cache.max_size).filter(|size| *size != ui::NO_LIMIT).unwrap_or(0).into();
        value["remote_url"] = remote.map(|remote| remote.url.as_str()).into();
        return print_json(&value);
    }
    let (size, limit) = (ui::size(stats.size_bytes), ui::size(settings.cache.max_size));
    let mut text = format!("Cache {}: {size} of {limit}\n\n", cache.dir().display());
    let mut rows = vec![
        ["stage", "hits", "misses", "work reused", "entries", "size"].map(String::from).to_vec(),
    ];
    for (name, stage) in stages {
        let [hits, misses, entries] =
            [stage.hits, stage.misses, stage.entries].map(|count| count.to_string());
        rows.push(vec![
            name.into(),
            hits,
            misses,
            ui::duration(stage.saved_ms),
            entries,
            ui::size(stage.size_bytes),
        ]);
    }
    text += &ui::table(&rows, 1);
    text += &format!(
        "\nThe time saved is at least {}. The work of stages and of parallel jobs overlaps.\n",
        ui::duration(saved_ms)
    );
    if let Some(remote) = remote {
        let counts = ["hits", "misses", "uploads", "errors"]
            .map(|name| format!("{} {name}", stats.remote.get(name).unwrap_or(&0)));
        text += &format!(
            "\nRemote {}{}: {}\n",
            remote.url,
            if remote.read_only { " (read-only)" } else { "" },
            counts.join(", ")
        );
    }
    if let Some(jobs) = stats.remote.get("slurm_jobs") {
        text += &format!("\nSlurm: {}\n", ui::counted(*jobs as usize, "job"));
    }
    if !stats.bypasses.is_empty() {
        let rows: Vec<_> = stats
            .bypasses
            .iter()
            .map(|(reason, count)| vec![format!("  {reason}"), count.to_string()])
            .collect();
        text += &format!("\nBypasses\n{}", ui::table(&rows, 1));
    }
    print(text)
}

/// Returns whether the cache is sound now.
fn verify(cache: &Cache, repair: bool) -> Result<bool> {
    let findings = cache.verify(repair)?;
    let mut text: String =
        findings.damaged.iter().map(|file| format!("damaged: {}\n", file.display())).collect();
    if findings.index_damaged {
        text += &format!("damaged: {}\n", cache.index_path().display());
    }
    text += &format!(
        "Checked {}; {} damaged.\n",
        ui::counted(findings.checked, "blob"),
        findings.damaged.len()
    );
    if findings.out_of_step > 0 {
        text += &format!(
            "The index and the files disagreed on {}.\n",
            ui::counted(findings.out_of_step, "entry")
        );
    }
    let is_sound = findings.damaged.is_empty() && !findings.index_damaged;
    if !is_sound || findings.out_of_step > 0 {
        text += if repair {
            "Repaired.\n"
        } else {
            "Run `offlink cache verify --repair` to mend this.\n"
        };
    }
    print(text).map(|()| is_sound || repair)
}

//! What people see on standard error, and the small formats that reports share.

use crate::lock;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

/// The size of a cache that may grow for ever.
pub const NO_LIMIT: u64 = u64::MAX;

/// The longest line of a report.
pub const WIDTH: usize = 120;

/// Whether a progress line is on the screen.
static PROGRESS_SHOWN: Mutex<bool> = Mutex::new(false);
const ERASE_LINE: &str = "\r\x1b[K";

/// Writes a tool's output as it is, in place of any progress line.
pub fn relay(text: &[u8]) {
    let mut shown = lock(&PROGRESS_SHOWN);
    let erase = if std::mem::take(&mut *shown) && is_in_foreground() { ERASE_LINE } else { "" };
    let _ = std::io::stderr().write_all(&[erase.as_bytes(), text].concat());
}

fn message(label: &str, colour: u8, text: &str) {
    // anstream honours NO_COLOR, and knows a terminal from a log.
    let coloured = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let label =
        if coloured { format!("\x1b[1;{colour}m{label}:\x1b[0m") } else { format!("{label}:") };
    relay(format!("offlink: {label} {}\n", text.trim_end()).as_bytes());
}

pub fn error(text: &str) {
    message("error", 31, text);
}

pub fn warning(text: &str) {
    message("warning", 35, text);
}

pub fn can_show_progress() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// A background job that writes to its terminal spoils the prompt, and is stopped under
/// `stty tostop`. It may be moved there at any time.
fn is_in_foreground() -> bool {
    let owner = rustix::termios::tcgetpgrp(std::io::stderr());
    owner.is_ok_and(|group| group == rustix::process::getpgrp())
}

pub fn progress(text: &str) {
    if !is_in_foreground() {
        return;
    }
    let mut shown = lock(&PROGRESS_SHOWN);
    *shown = true;
    let _ = write!(std::io::stderr(), "{ERASE_LINE}offlink: {text}");
}

pub fn size(bytes: u64) -> String {
    if bytes == NO_LIMIT {
        return "unlimited".into();
    }
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

pub fn duration(millis: u64) -> String {
    match millis {
        0..1000 => format!("{millis} ms"),
        1000..120_000 => format!("{:.1} s", millis as f64 / 1e3),
        _ => humantime::format_duration(Duration::from_secs(millis / 1000)).to_string(),
    }
}

/// `1 unit`, `2 units`.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        _ => format!("{count} {noun}s"),
    }
}

/// The first `most` items, and how many are left out.
pub fn abridged(items: &[String], most: usize) -> String {
    match items.split_at_checked(most) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// `text`, with its middle left out if it is wider than `width`.
pub fn fitted(text: &str, width: usize) -> String {
    let letters: Vec<_> = text.chars().collect();
    if letters.len() <= width {
        return text.to_owned();
    }
    let kept = width.saturating_sub("...".len());
    let (start, end) = (&letters[..kept / 2], &letters[letters.len() - kept.div_ceil(2)..]);
    format!("{}...{}", String::from_iter(start), String::from_iter(end))
}

/// Aligns rows in columns: the first `text_columns` to the left, the rest to the right.
pub fn table(rows: &[Vec<String>], text_columns: usize) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let width = width(column).unwrap_or(0);
            if column < text_columns {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        text += cells.collect::<Vec<_>>().join("  ").trim_end();
        text.push('\n');
    }
    text
}

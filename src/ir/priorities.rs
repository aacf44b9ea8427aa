//! Keeps constructors in order while a unit is optimised.
//!
//! LLVM runs a constructor at link time if it can, even when it could not run an earlier one of the
//! same priority. What it can run depends on what else the unit has. So until code is generated, each
//! constructor has a priority of its own.

use super::lexer::number;
use crate::format::target::Family;
use bstr::ByteSlice;

pub const CONSTRUCTORS: &str = "llvm.global_ctors";
/// A real priority has 16 bits, which leaves room for this many places.
const PLACES: u32 = 1 << 15;
const LAST: u32 = u16::MAX as u32;
/// OpenMP's runtime for NVIDIA sorts constructors by priority. With more, it mixes up equal ones.
const MOST_SORTED_IN_ORDER: usize = 16;
const OPENING: &str = "{ i32 ";

/// Gives each entry of a list the priority that `change` makes of its own and its place.
fn with_each(list: &[u8], mut change: impl FnMut(u32, u32) -> u32) -> Vec<u8> {
    let mut parts = list.split_str(OPENING);
    let mut changed = parts.next().unwrap_or_default().to_vec();
    for (place, entry) in (0..).zip(parts) {
        let (digits, rest) = entry.split_at(entry.find_byte(b',').unwrap_or(0));
        let priority = number(digits).map(|priority| change(priority, place).to_string());
        changed.extend(
            [OPENING.as_bytes(), priority.as_ref().map_or(digits, String::as_bytes), rest].concat(),
        );
    }
    changed
}

pub(super) fn spread(list: &[u8]) -> Vec<u8> {
    with_each(list, |priority, place| priority.min(LAST) * PLACES + place.min(PLACES - 1))
}

/// Undoes [`spread`] in a unit's optimised text.
pub fn restore(text: &mut Vec<u8>, family: Family) {
    let Some(line) = super::optimised::line_of(text, CONSTRUCTORS) else { return };
    let mut all = Vec::new();
    let mut list = with_each(&text[line.clone()], |priority, _| {
        all.push(priority);
        priority / PLACES
    });
    if family == Family::Nvptx && all.len() > MOST_SORTED_IN_ORDER {
        let later = |priority| all.iter().filter(|other| **other > priority).count() as u32;
        list = with_each(&text[line.clone()], |priority, _| LAST.saturating_sub(later(priority)));
    }
    text.splice(line, list);
}

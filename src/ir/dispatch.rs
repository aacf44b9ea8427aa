//! Trims the OpenMP runtime's dispatch to the argument counts that a unit uses.
//!
//! The runtime calls a parallel region through a `switch` with a case for each count up to 64. That
//! is nine tenths of a unit's text. The optimiser would drop the same cases, but only after it had
//! spent a third of the unit's time on them.

use super::lexer::{self, references};
use bstr::{ByteSlice, Finder};
use hashbrown::{HashMap, HashSet};

/// Before LLVM 22, and from then on.
const DISPATCHERS: [&str; 2] = ["__kmpc_parallel_51", "__kmpc_parallel_60"];
/// The place of the count among their parameters.
const COUNT: usize = 8;

pub(super) fn trim(text: &mut Vec<u8>) {
    for name in DISPATCHERS {
        if let Some((start, counts)) = survey(text, name) {
            let end = text[start..].find("\n}").map_or(text.len(), |length| start + length);
            let trimmed = without_other_cases(&text[start..end], &counts);
            text.splice(start..end, trimmed);
        }
    }
}

/// The count among the arguments or parameters that follow a function's name.
fn count_in(after_name: &[u8]) -> Option<&[u8]> {
    let arguments = Some(after_name).filter(|text| text.starts_with(b"("))?;
    lexer::items(arguments).0.get(COUNT)?.fields().last()
}

/// The offset at which `name` is defined, and the counts that it is called with. `None` unless it
/// is private, and every use of it is a call with a literal count.
fn survey(text: &[u8], name: &str) -> Option<(usize, HashSet<Vec<u8>>)> {
    let (quoted, mut definition, mut counts) = (format!("@\"{name}\""), None, HashSet::new());
    for at in text.find_iter(&quoted) {
        let start = text[..at].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        let count = count_in(&text[at + quoted.len()..])?;
        if text[start..].starts_with(b"define internal ") {
            definition = Some(start);
        } else {
            counts.insert(count.iter().all(u8::is_ascii_digit).then(|| count.to_vec())?);
        }
    }
    definition.map(|start| (start, counts))
}

/// A case line's value and label.
fn case(line: &[u8]) -> Option<(&[u8], &[u8])> {
    line.strip_prefix(b"    i64 ")?.split_once_str(", label %")
}

fn without_other_cases(function: &[u8], counts: &HashSet<Vec<u8>>) -> Vec<u8> {
    let name = references(function).find(|found| found.sigil == b'@');
    let parameter = name.and_then(|name| count_in(&function[name.span.end..])).unwrap_or_default();
    let switch = [b"  switch i64 ", parameter, b", "].concat();
    let lines: Vec<_> = function.lines().filter(|line| !line.is_empty()).collect();
    let blocks: Vec<_> = lines.chunk_by(|_, next| !next.ends_with(b":")).collect();
    let label_of = |block: &[&'_ [u8]]| block[0].trim_end_with(|c| c == ':').to_vec();

    // Only terminators and phis name blocks.
    let mut mentions = HashMap::<&[u8], usize>::new();
    let marks = ["label %", " phi "].map(Finder::new);
    for line in lines.iter().filter(|line| marks.iter().any(|mark| mark.find(line).is_some())) {
        references(line).for_each(|found| *mentions.entry(found.name).or_default() += 1);
    }
    let switches = blocks.iter().filter(|block| block.iter().any(|line| line.starts_with(&switch)));
    let unused: HashSet<_> = switches
        .flat_map(|block| block.iter().filter_map(|line| case(line)))
        .filter(|(count, label)| !counts.contains(*count) && mentions[label] == 1)
        .map(|(_, label)| label)
        .collect();
    // Nothing else can use the values of a block that ends in a jump to where others also lead.
    let is_dead = |block: &&&[&[u8]]| {
        let next = block[block.len() - 1].strip_prefix(b"  br label %");
        unused.contains(&*label_of(block)) && next.is_some_and(|next| mentions.get(next) > Some(&1))
    };
    let dead: HashSet<_> = blocks.iter().filter(is_dead).map(|block| label_of(block)).collect();
    let live = blocks.iter().filter(|block| !dead.contains(&label_of(block))).copied().flatten();
    bstr::join("\n", live.filter(|line| case(line).is_none_or(|(_, label)| !dead.contains(label))))
}

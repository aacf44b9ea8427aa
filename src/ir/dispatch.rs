//! Trims the OpenMP runtime's dispatch to the argument counts that a unit uses.
//!
//! The runtime calls a parallel region through a `switch` with a case for each count up to 64. That
//! is nine tenths of a unit's text. The optimiser would drop the same cases, but only after it had
//! spent a third of the unit's time on them.

use super::lexer::{self, references};
use crate::llvm::Input;
use crate::resolve::Fate;
use bstr::{ByteSlice, Finder};
use std::collections::{HashMap, HashSet};

/// Before LLVM 22, and from then on.
const DISPATCHERS: [&str; 2] = ["__kmpc_parallel_51", "__kmpc_parallel_60"];
/// The place of the count among their parameters.
const COUNT: usize = 8;

pub(super) fn trim(inputs: &mut [Input]) {
    for name in DISPATCHERS {
        if let Some((input, start, counts)) = survey(inputs, name) {
            let code = &mut inputs[input].code;
            let end = code[start..].find("\n}").map_or(code.len(), |length| start + length);
            let trimmed = without_other_cases(&code[start..end], &counts);
            code.splice(start..end, trimmed);
        }
    }
}

/// The count among the arguments or parameters that follow a function's name.
fn count_in(after_name: &[u8]) -> Option<&[u8]> {
    lexer::arguments(after_name).get(COUNT)?.fields().last()
}

/// The input and offset at which `name` is defined, and the counts that it is called with. `None`
/// unless every use of it is a call with a literal count.
fn survey(inputs: &[Input], name: &str) -> Option<(usize, usize, HashSet<Vec<u8>>)> {
    let (quoted, mut definition, mut counts) =
        (lexer::quote(name.as_bytes()), None, HashSet::new());
    for (number, Input { code, fates }) in inputs.iter().enumerate() {
        for at in code.find_iter(&quoted) {
            let start = code[..at].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            let count = count_in(&code[at + quoted.len()..]);
            if code[start..].starts_with(b"define ") && count.is_some() {
                let is_private =
                    |(of, fate): &_| of == name && matches!(fate, Fate::Private { .. });
                definition = fates.iter().any(is_private).then_some((number, start));
            } else if !code[start..].starts_with(b"declare ") {
                counts.insert(count.filter(|count| count.iter().all(u8::is_ascii_digit))?.to_vec());
            }
        }
    }
    definition.map(|(input, start)| (input, start, counts))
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

//! Reads a unit that has been optimised, and is text again.

use super::lexer::{self, find_unquoted, references};
use bstr::{BString, ByteSlice};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

pub(super) struct Definition {
    pub name: BString,
    /// From `define` to the end of the last line.
    pub span: Range<usize>,
}

pub(super) fn definitions(text: &[u8]) -> impl Iterator<Item = Definition> {
    text.find_iter("\ndefine ").filter_map(|before| {
        let rest = &text[before + 1..];
        let name = references(rest.lines().next()?).find(|found| found.sigil == b'@')?.name;
        let end = before + 1 + rest.find("\n}\n")? + "\n}\n".len();
        Some(Definition { name: lexer::unquote(name), span: before + 1..end })
    })
}

/// The line that defines a variable, without its end.
pub(super) fn line_of(text: &[u8], variable: &str) -> Option<Range<usize>> {
    let start = text.find(format!("\n@{variable} = "))? + 1;
    Some(start..start + text[start..].find_byte(b'\n')?)
}

/// The globals that anything refers to.
pub fn mentioned(text: &[u8]) -> HashSet<BString> {
    let lines = text.lines().filter(|line| !line.starts_with(b"declare "));
    let globals = lines.flat_map(references).filter(|found| found.sigil == b'@');
    globals.map(|found| lexer::unquote(found.name)).collect()
}

/// Whether a name is that of a call's callee, by what follows it. One that the optimiser has found
/// in an AMD vtable is still within a cast.
fn is_called(after: &[u8]) -> bool {
    let cast = after.strip_prefix(b" to ").and_then(|rest| rest.split_str(",").next());
    after.starts_with(b"(") || cast.is_some_and(|cast| cast.contains_str(")("))
}

/// Who calls whom. `None` stands for a call through a pointer.
pub struct Calls(HashMap<BString, HashSet<Option<BString>>>);

impl Calls {
    pub fn in_text(text: &[u8]) -> Calls {
        let callee = |line: &[u8]| {
            let has = |word| find_unquoted(line, word).is_some();
            ((has(" call ") || has(" invoke ")) && !has(" asm ")).then(|| {
                let mut named = references(line).filter(|found| found.sigil == b'@');
                let callee = named.find(|found| is_called(&line[found.span.end..]));
                callee.map(|callee| lexer::unquote(callee.name))
            })
        };
        let calls = |Definition { name, span }| {
            (name, text[span].lines().skip(1).filter_map(callee).collect())
        };
        Calls(definitions(text).map(calls).collect())
    }

    /// The functions that something calls by name.
    pub fn named(&self) -> HashSet<&BString> {
        self.0.values().flatten().flatten().collect()
    }

    /// The functions that call through a pointer, or lead to one that does.
    pub fn reaching_pointers(&self) -> HashSet<&BString> {
        let mut callers = HashMap::<_, Vec<_>>::new();
        for (caller, callees) in &self.0 {
            callees
                .iter()
                .for_each(|callee| callers.entry(callee.as_ref()).or_default().push(caller));
        }
        let (mut found, mut waiting) = (HashSet::new(), vec![None]);
        while let Some(callee) = waiting.pop() {
            let callers = callers.remove(&callee).into_iter().flatten();
            waiting.extend(callers.filter(|caller| found.insert(*caller)).map(Some));
        }
        found
    }
}

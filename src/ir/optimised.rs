//! Reads a unit that has been optimised, and is text again.

use super::lexer::{self, find_unquoted, references};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};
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

/// The texts of the functions `roots`, and of all the functions that they name.
pub(super) fn reached_from<'a, 'n>(
    text: &'a [u8],
    roots: impl Iterator<Item = &'n BString>,
) -> Vec<&'a [u8]> {
    let mut unseen: HashMap<_, _> =
        definitions(text).map(|found| (found.name, &text[found.span])).collect();
    let mut reached: Vec<_> = roots.filter_map(|root| unseen.remove(root)).collect();
    let mut next = 0;
    while let Some(function) = reached.get(next).copied() {
        next += 1;
        let names = function.find_iter("@").filter_map(|at| references(&function[at..]).next());
        reached.extend(names.filter_map(|found| unseen.remove(&lexer::unquote(found.name))));
    }
    reached
}

/// Whether a name is that of a call's callee, by what follows it. One that the optimiser has found
/// in an AMD vtable is still within a cast.
fn is_called(after: &[u8]) -> bool {
    let cast = after.strip_prefix(b" to ").and_then(|rest| rest.split_str(",").next());
    after.starts_with(b"(") || cast.is_some_and(|cast| cast.contains_str(")("))
}

/// Who calls whom.
#[derive(Default)]
pub struct Calls {
    /// `None` stands for a call through a pointer.
    callees: HashMap<BString, HashSet<Option<BString>>>,
    kernels: Vec<BString>,
    tail_called: HashSet<BString>,
}

impl Calls {
    pub fn in_text(text: &[u8]) -> Calls {
        let mut calls = Calls::default();
        for Definition { name, span } in definitions(text) {
            let (mut lines, mut callees) = (text[span].lines(), HashSet::new());
            let is_kernel = lines.next().is_some_and(|line| line.contains_str(" amdgpu_kernel "));
            calls.kernels.extend(is_kernel.then(|| name.clone()));
            for line in lines {
                let has = |word| find_unquoted(line, word).is_some();
                if (has(" call ") || has(" invoke ")) && !has(" asm ") {
                    let mut named = references(line).filter(|found| found.sigil == b'@');
                    let callee = named.find(|found| is_called(&line[found.span.end..]));
                    let callee = callee.map(|callee| lexer::unquote(callee.name));
                    calls.tail_called.extend(callee.clone().filter(|_| has(" tail call ")));
                    callees.insert(callee);
                }
            }
            calls.callees.insert(name, callees);
        }
        calls
    }

    /// Only AMD's are told from functions.
    pub fn kernels(&self) -> impl Iterator<Item = &BString> {
        self.kernels.iter()
    }

    /// What `caller` calls by name.
    pub fn by(&self, caller: &BString) -> impl Iterator<Item = &BString> + use<'_> {
        self.callees.get(caller).into_iter().flatten().flatten()
    }

    pub fn has_tail_call(&self, callee: &BString) -> bool {
        self.tail_called.contains(callee)
    }

    /// The functions that something calls by name.
    pub fn named(&self) -> HashSet<&BString> {
        self.callees.values().flatten().flatten().collect()
    }

    /// The functions that call through a pointer, or lead to one that does.
    pub fn reaching_pointers(&self) -> HashSet<&BString> {
        let mut callers = HashMap::<_, Vec<_>>::new();
        for (caller, callees) in &self.callees {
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

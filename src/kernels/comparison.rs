//! Pairs the kernels of two programs, and judges each pair.

use super::{Figures, Kernel};
use crate::format::names;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// From the gravest to the most harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Missing,
    /// It is worse in something, though it may be better in something else.
    Worse,
    Better,
    /// Its figures differ, in nothing that costs anything.
    Different,
    Added,
    Same,
}

impl Verdict {
    pub fn is_loss(self) -> bool {
        self <= Verdict::Worse
    }

    pub fn name(self) -> &'static str {
        ["missing", "worse", "better", "different", "added", "same"][self as usize]
    }
}

#[derive(Debug, Serialize)]
pub struct Compared {
    /// As its author would know it.
    pub name: String,
    pub verdict: Verdict,
    /// The figures in which the new kernel is worse.
    pub worse_in: Vec<&'static str>,
    pub old: Option<Kernel>,
    pub new: Option<Kernel>,
}

/// Compares the kernels that two programs have for one architecture. The gravest come first.
pub fn compare(old: &[Kernel], new: &[Kernel]) -> Vec<Compared> {
    // The rest of a symbol differs between checkouts, and when lines move.
    let mut by_function = BTreeMap::<_, [Vec<&Kernel>; 2]>::new();
    for (side, kernels) in [old, new].into_iter().enumerate() {
        for kernel in kernels {
            let function = names::stable_part(kernel.symbol.as_bytes());
            by_function.entry(function).or_default()[side].push(kernel);
        }
    }
    let pairs = by_function.into_values().flat_map(|[old, new]| pair(old, new));
    let mut compared: Vec<_> = pairs.map(|(old, new)| Compared::new(old, new)).collect();
    compared.sort_by_key(|kernel| kernel.verdict);
    compared
}

type Pair<'a> = (Option<&'a Kernel>, Option<&'a Kernel>);

/// Pairs kernels that have one name in the source: a function's regions, or several files' statics.
fn pair<'a>(mut old: Vec<&'a Kernel>, mut new: Vec<&'a Kernel>) -> Vec<Pair<'a>> {
    let place = |kernel: &'a Kernel| names::place_in_file(kernel.symbol.as_bytes());
    let mut pairs = Vec::new();
    let has_same_symbols = old.iter().map(|k| &k.symbol).eq(new.iter().map(|k| &k.symbol));
    if !has_same_symbols {
        // Where only their files tell kernels apart, the most alike are taken for the same.
        for kernels in [&mut old, &mut new] {
            kernels.sort_by_key(|kernel| (place(kernel), kernel.figures));
        }
    }
    // Once a kernel has come or gone, their order says less than their lines do.
    if old.len() != new.len() {
        old.retain(|kernel| {
            let twin = new.iter().position(|other| place(other) == place(kernel));
            pairs.extend(twin.map(|at| (Some(*kernel), Some(new.remove(at)))));
            twin.is_none()
        });
    }
    let in_order =
        (0..old.len().max(new.len())).map(|n| (old.get(n).copied(), new.get(n).copied()));
    pairs.into_iter().chain(in_order).collect()
}

fn worse_in(old: &Figures, new: &Figures) -> Vec<&'static str> {
    let stack = |figures: &Figures| (figures.has_dynamic_stack, figures.stack_bytes);
    let judged = [
        ("mode", old.mode.zip(new.mode).is_some_and(|(old, new)| new < old)),
        ("registers", new.allocated_registers > old.allocated_registers),
        ("scalar", new.scalar_occupancy.is_some_and(|waves| waves < old.occupancy)),
        ("shared", new.shared_bytes > old.shared_bytes),
        ("stack", stack(new) > stack(old)),
        ("spills", new.spills > old.spills),
    ];
    judged.into_iter().filter_map(|(name, is_worse)| is_worse.then_some(name)).collect()
}

impl Compared {
    fn new(old: Option<&Kernel>, new: Option<&Kernel>) -> Compared {
        let figures = old.and_then(|old| old.figures).zip(new.and_then(|new| new.figures));
        let worse = figures.map(|(old, new)| worse_in(&old, &new)).unwrap_or_default();
        let verdict = match figures {
            _ if new.is_none() => Verdict::Missing,
            _ if old.is_none() => Verdict::Added,
            _ if !worse.is_empty() => Verdict::Worse,
            Some((old, new)) if !worse_in(&new, &old).is_empty() => Verdict::Better,
            _ if old.map(|old| old.figures) == new.map(|new| new.figures) => Verdict::Same,
            _ => Verdict::Different,
        };
        let name = new.or(old).map(|kernel| names::for_people(kernel.symbol.as_bytes()));
        let (old, new) = (old.cloned(), new.cloned());
        Compared { name: name.unwrap_or_default(), verdict, worse_in: worse, old, new }
    }

    /// Such as `registers 24 -> 40 (worse)`.
    pub fn differences(&self) -> Vec<String> {
        let described = |kernel: &Option<Kernel>| Some(kernel.as_ref()?.figures?.described());
        let Some((old, new)) = described(&self.old).zip(described(&self.new)) else {
            return Vec::new();
        };
        let changed = old.into_iter().zip(new).filter(|(old, new)| old != new);
        let describe = changed.map(|((name, old), (_, new))| {
            let [old, new] = [old, new].map(|value| value.unwrap_or("none".into()));
            let mark = if self.worse_in.contains(&name) { " (worse)" } else { "" };
            format!("{name} {old} -> {new}{mark}")
        });
        describe.collect()
    }
}

impl fmt::Display for Compared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is {}: {}", self.name, self.verdict.name(), self.differences().join(", "))
    }
}

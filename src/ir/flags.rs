//! Module flags. A whole-program link merges those of all modules, so each unit needs that result.

use super::{Summary, lexer};
use crate::obstacle::{Obstacle, Refusal};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// These describe only their own module's code, so a unit takes them from the modules whose code it has.
const OF_OWN_CODE: [&str; 6] = [
    "Dwarf Version",
    "DWARF64",
    "Debug Info Version",
    "debug-info-assignment-tracking",
    "frame-pointer",
    "uwtable",
];
/// These say how a module was written or with which SDK, or only guide the order of functions.
const WITHOUT_EFFECT: [&str; 5] =
    ["ThinLTO", "EnableSplitLTOUnit", "UnifiedLTO", "SDK Version", "CG Profile"];

// How LLVM merges two values of a flag.
const ERROR: u32 = 1;
const WARNING: u32 = 2;
const OVERRIDE: u32 = 4;
const MAX: u32 = 7;
const MIN: u32 = 8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    name: BString,
    behaviour: u32,
    /// With its type, as in `i32 4`.
    value: BString,
}

/// Merged flags, in one order.
#[derive(Debug, Default, Clone, Serialize)]
pub struct Flags(BTreeMap<BString, Flag>);

impl Flag {
    /// `None` for a flag that no unit needs.
    pub(super) fn parse(node: &[u8]) -> Result<Option<Flag>, Obstacle> {
        let [behaviour, name, value] = lexer::items(node.get(1..).unwrap_or_default()).0[..] else {
            return Err(Obstacle::UnknownIr);
        };
        let name = lexer::unquote(name.strip_prefix(b"!").unwrap_or_default());
        if WITHOUT_EFFECT.iter().any(|known| name == *known) {
            return Ok(None);
        }
        match behaviour.strip_prefix(b"i32 ").and_then(lexer::number) {
            _ if name == "Code Model" => Err(Obstacle::CodeModel),
            _ if name == "Virtual Function Elim" && value != b"i32 0" => Err(Obstacle::TypeTests),
            _ if name == "ProfileSummary" => Err(Obstacle::Profiling),
            Some(behaviour @ (ERROR | WARNING | OVERRIDE | MAX | MIN))
                if lexer::references(value).next().is_none() =>
            {
                Ok(Some(Flag { name, behaviour, value: value.into() }))
            }
            _ => Err(Obstacle::UnknownIr),
        }
    }

    fn is_of_own_code(&self) -> bool {
        OF_OWN_CODE.iter().any(|known| self.name == *known)
    }

    fn number(&self) -> Option<u32> {
        lexer::number(self.value.fields().last()?)
    }

    /// Whether `new` replaces this flag. `None` if LLVM would refuse them.
    fn yields_to(&self, new: &Flag) -> Option<bool> {
        match (self.behaviour, new.behaviour) {
            _ if self.value == new.value => Some(false),
            (OVERRIDE, OVERRIDE) => None,
            (OVERRIDE, _) | (WARNING, WARNING) => Some(false),
            (_, OVERRIDE) => Some(true),
            (MAX, MAX | WARNING) | (WARNING, MAX) => Some(new.number()? > self.number()?),
            (MIN, MIN | WARNING) | (WARNING, MIN) => Some(new.number()? < self.number()?),
            _ => None,
        }
    }
}

impl Flags {
    /// The flags that bear on all code, whichever module has them.
    pub fn of_program(summaries: &[&Summary]) -> Result<Flags, Refusal> {
        let (mut merged, mut counts) = (Flags::default(), BTreeMap::<_, usize>::new());
        for (module, summary) in summaries.iter().enumerate() {
            for flag in summary.flags.iter().filter(|flag| !flag.is_of_own_code()) {
                merged.add(flag).ok_or(Obstacle::ClashingFlags.in_module(module))?;
                *counts.entry(&flag.name).or_default() += 1;
            }
        }
        // To a minimum, a module without the flag counts as zero. Code in a shared object must be
        // position-independent whatever that flag says, so it stays.
        let is_zero = |flag: &&mut Flag| {
            flag.behaviour == MIN
                && counts[&flag.name] < summaries.len()
                && flag.name != "PIC Level"
        };
        merged.0.values_mut().filter(is_zero).for_each(|flag| flag.value = "i32 0".into());
        Ok(merged)
    }

    /// Adds the flags that go with `summary`'s code.
    pub(super) fn add_own(&mut self, summary: &Summary) {
        for flag in summary.flags.iter().filter(|flag| flag.is_of_own_code()) {
            // Where two of these clash, the first will do.
            let _ = self.add(flag);
        }
    }

    fn add(&mut self, new: &Flag) -> Option<()> {
        let old = self.0.entry(new.name.clone()).or_insert_with(|| new.clone());
        if old.yields_to(new)? {
            *old = new.clone();
        }
        Some(())
    }

    /// Each flag as a metadata node.
    pub(super) fn nodes(&self) -> impl Iterator<Item = Vec<u8>> {
        self.0.values().map(|Flag { name, behaviour, value }| {
            let opening = format!("!{{i32 {behaviour}, !");
            [opening.as_bytes(), &lexer::quote(name), b", ", value, b"}"].concat()
        })
    }
}

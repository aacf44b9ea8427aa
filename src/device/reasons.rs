//! Why each unit missed, for `offlink explain`.
//!
//! The last link's facts have the hashes of its modules, and those lead to their summaries in the
//! cache. Nothing is read unless a unit missed.

use super::image_link::ImageLink;
use super::summaries::Summaries;
use crate::cache::{Key, digest};
use crate::format::names;
use crate::ir::{Global, Role, Shape, Summary, Unit};
use crate::report::{Facts, MissedUnit};
use crate::{kinds, ui};
use blake3::Hash;
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;
use std::cell::OnceCell;
use std::collections::BTreeSet;

/// What a line of `explain` has room for.
const NAMES_WIDTH: usize = 48;

/// How a module differs from the last link's.
enum Edit {
    None,
    NewFile,
    /// Its earlier summary has been evicted.
    Unknown,
    /// The numbers of the globals that are new or changed.
    Definitions(HashSet<usize>),
}

struct Comparison<'a> {
    link: &'a ImageLink<'a>,
    source: &'a Summaries<'a>,
    summaries: &'a [Summary],
    target: &'a str,
    options: Hash,
    edits: Vec<OnceCell<Edit>>,
}

/// `options` is the key that all these units' keys start from.
pub fn record<'a>(
    link: &'a ImageLink<'a>,
    source: &'a Summaries<'a>,
    summaries: &'a [Summary],
    options: Key,
    missed: &[&Unit],
) {
    let (target, options) = (&link.target.to_string(), options.hash);
    let edits = summaries.iter().map(|_| OnceCell::new()).collect();
    let comparison = Comparison { link, source, summaries, target, options, edits };
    link.session.recorder.units(
        target,
        options,
        missed.iter().map(|unit| comparison.explain(unit)).collect(),
    );
}

impl Comparison<'_> {
    fn explain(&self, unit: &Unit) -> MissedUnit {
        let (reason, changed) = match self.link.session.recorder.facts_before() {
            _ if self.link.session.cache.is_verifying() => {
                ("OFFLINK_VERIFY is set".into(), Vec::new())
            }
            None => ("never seen before".into(), Vec::new()),
            Some(before) => {
                let changed = self.changed_in(unit, before);
                (self.reason(unit, &changed, before), changed)
            }
        };
        let is_edited = |kernel: &&BString| {
            changed.iter().any(|(_, global)| global.is_code() && is_part_of(&global.name, kernel))
        };
        MissedUnit {
            target: self.target.to_owned(),
            reason,
            kernels: unit.kernels.iter().map(|name| names::for_people(name)).collect(),
            edited: unit
                .kernels
                .iter()
                .filter(is_edited)
                .map(|name| names::for_people(name))
                .collect(),
        }
    }

    /// The unit's definitions that were edited, each with the number of its module.
    fn changed_in(&self, unit: &Unit, before: &Facts) -> Vec<(usize, &Global)> {
        let is_changed = |module, global| matches!(self.edit(module, before), Edit::Definitions(changed) if changed.contains(&global));
        let changed = code_of(unit).filter(|(module, global)| is_changed(*module, *global));
        changed.map(|(module, global)| (module, &self.summaries[module].globals[global])).collect()
    }

    fn reason(&self, unit: &Unit, changed: &[(usize, &Global)], before: &Facts) -> String {
        if !changed.is_empty() {
            let files = self.files(changed.iter().map(|(module, _)| *module));
            return format!("{} changed in {files}", describe(changed));
        }
        let modules: BTreeSet<_> = code_of(unit).map(|(module, _)| module).collect();
        let files_with = |is_wanted: fn(&Edit) -> bool| {
            let wanted =
                modules.iter().copied().filter(|module| is_wanted(self.edit(*module, before)));
            Some(self.files(wanted)).filter(|files| !files.is_empty())
        };
        if before.unit_options.get(self.target).is_some_and(|options| *options != self.options) {
            "an option or a tool changed".into()
        } else if let Some(files) = files_with(|edit| matches!(edit, Edit::NewFile)) {
            format!("never seen before: the last link had no {files}")
        } else if let Some(files) = files_with(|edit| matches!(edit, Edit::Unknown)) {
            format!("{files} changed")
        } else if let Some(files) = files_with(|edit| matches!(edit, Edit::Definitions(_))) {
            format!("its debug information or its neighbours changed in {files}")
        } else {
            "its code is unchanged; it was evicted, or is grouped differently".into()
        }
    }

    fn origin(&self, module: usize) -> String {
        self.link.origin(self.source.modules[module].module)
    }

    fn files(&self, modules: impl Iterator<Item = usize>) -> String {
        let origins = BTreeSet::from_iter(modules).into_iter().map(|module| self.origin(module));
        ui::abridged(&Vec::from_iter(origins), 2)
    }

    fn edit(&self, module: usize, before: &Facts) -> &Edit {
        self.edits[module].get_or_init(|| {
            let Some(hash) = before.module(self.target, &self.origin(module)) else {
                return Edit::NewFile;
            };
            if *hash == self.source.modules[module].module.scanned().hash {
                return Edit::None;
            }
            let old = self.link.session.cache.peek(&self.source.key(&kinds::SUMMARY, hash));
            old.map_or(Edit::Unknown, |old| {
                Edit::Definitions(changed(&old, &self.summaries[module]))
            })
        })
    }
}

/// The module and number of each definition whose text is in the unit.
fn code_of(unit: &Unit) -> impl Iterator<Item = (usize, usize)> {
    let members = unit.members.iter();
    let written = members.filter(|m| !matches!(m.role, Role::Imported { is_known: false, .. }));
    written.map(|member| (member.module, member.global))
}

fn changed(old: &Summary, new: &Summary) -> HashSet<usize> {
    let known: HashSet<_> = old.globals.iter().map(|global| identity(global, old)).collect();
    let is_changed = |(_, global): &(usize, &Global)| {
        let is_location = global.is_ident || global.shape == Shape::Location;
        !is_location && !known.contains(&identity(global, new))
    };
    new.globals.iter().enumerate().filter(is_changed).map(|(number, _)| number).collect()
}

/// Equal for a definition that was not edited, even if its file was saved anew or its lines moved.
fn identity(global: &Global, module: &Summary) -> Hash {
    let used = global.uses.iter().map(|(used, _)| lasting_name(&module.globals[*used as usize]));
    digest(&(lasting_name(global), global.content, Vec::from_iter(used)))
}

/// The compiler numbers what it makes up, such as `.str.3`, so any edit may rename those.
fn lasting_name(global: &Global) -> &[u8] {
    let is_made_up = global.is_local() && !global.is_code()
        || global.is_literal
        || names::is_unnamed(&global.name);
    let name = names::stable_part(&global.name);
    if is_made_up { b"" } else { name.split_str(".").next().unwrap_or(name) }
}

/// OpenMP moves a kernel's parallel regions into functions that are named after it.
fn is_part_of(function: &[u8], kernel: &[u8]) -> bool {
    let is_outlined =
        |rest: &[u8]| [".", "_omp_", "_debug_"].iter().any(|mark| rest.starts_with_str(mark));
    function.strip_prefix(kernel).is_some_and(|rest| rest.is_empty() || is_outlined(rest))
}

/// Names the functions, or the variables if no function changed.
fn describe(changed: &[(usize, &Global)]) -> String {
    let has_code = changed.iter().any(|(_, global)| global.is_code());
    let name = |global: &Global| match lasting_name(global) {
        b"" if !global.name.starts_with(b"_Z") => "a constant".into(),
        _ => names::for_people(&global.name),
    };
    let shown = changed.iter().filter(|(_, global)| global.is_code() == has_code);
    let distinct: BTreeSet<_> = shown.map(|(_, global)| name(global)).collect();
    names::listed(&Vec::from_iter(distinct), NAMES_WIDTH)
}

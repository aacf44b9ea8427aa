//! Decides which images a program gets, and which modules may go into each.

use crate::args::Request;
use crate::format::entries::Layout;
use crate::format::target::{Family, OffloadKind, Target};
use crate::input::extract::Module;
use crate::session::ForStock;
use crate::toolchain::Profile;
use anyhow::{Result, ensure};
use bstr::BString;
use hashbrown::HashSet;
use std::collections::BTreeSet;

pub struct Group {
    pub target: Target,
    pub family: Family,
    /// Plain files first, then archive members, each in the order of the command line.
    pub modules: Vec<Module>,
    /// Whether stock would make no such image, as all its code is in archives.
    pub is_optional: bool,
}

/// The result does not depend on the order of the inputs. Later architectures come first, as with
/// stock, since runtimes take the first image that fits.
pub fn group(modules: &[Module], request: &Request) -> Result<Vec<Group>> {
    let wanted = &request.wanted_targets;
    let is_wanted = |target: &Target| {
        wanted.contains(if target.arch.is_empty() { &target.triple } else { &target.arch })
    };
    // Archives often hold code for many targets, so they bring in only those that were asked for.
    let starts_image = |module: &&Module| {
        !module.is_lazy || is_wanted(&module.label().target) && module.registered().next().is_some()
    };
    let started = modules.iter().filter(starts_image).map(|module| module.label().target.clone());
    let started: BTreeSet<_> = started.collect();
    let targets = narrowed(&started, started.iter().collect());
    // Whether stock's image is narrowed too depends on what its optimiser keeps of them.
    let with_members = narrowed(&started, modules.iter().map(|m| &m.label().target).collect());
    ensure!(with_members == targets, ForStock("archive members for a narrower target ID".into()));

    let group = |target: &Target| {
        let mut modules: Vec<_> = modules
            .iter()
            .filter(|module| module.label().target.runs_on(target))
            .cloned()
            .collect();
        modules.sort_by_key(|module| module.is_lazy);
        if modules.iter().any(|module| module.label().kind == OffloadKind::Sycl) {
            return Err(ForStock("SYCL".into()).into());
        }
        let family = target
            .family()
            .ok_or_else(|| ForStock(format!("device target {}", target.machine())))?;
        let is_optional = modules.iter().all(|module| module.is_lazy)
            && !request.should_extract.contains(&target.arch);
        Ok(Group { target: target.clone(), family, modules, is_optional })
    };
    let groups: Vec<_> = targets.iter().rev().map(group).collect::<Result<_>>()?;
    let is_sure = groups.iter().any(|group| !group.is_optional);
    Ok(without_incomplete(groups, |_| is_sure))
}

/// Drops the optional groups that lack a name which the program `may_register`, unless none would be
/// left. A runtime that picked such an image would fail to find that kernel.
pub fn without_incomplete(
    mut groups: Vec<Group>,
    may_register: impl Fn(&BString) -> bool,
) -> Vec<Group> {
    if !groups.iter().any(|group| group.is_optional) {
        return groups;
    }
    let mut needed = registered(&groups);
    needed.retain(|(_, name)| may_register(name));
    let is_complete = |group: &Group| {
        let own = registered([group]);
        let models: HashSet<_> = own.iter().map(|(model, _)| model).collect();
        needed.iter().all(|name| own.contains(name) || !models.contains(&name.0))
    };
    let is_kept = |group: &Group| !group.is_optional || is_complete(group);
    if groups.iter().any(is_kept) {
        groups.retain(is_kept);
    }
    groups
}

fn registered<'a>(groups: impl IntoIterator<Item = &'a Group>) -> HashSet<(OffloadKind, BString)> {
    let modules = groups.into_iter().flat_map(|group| &group.modules);
    modules
        .flat_map(|module| module.registered().map(|name| (module.label().kind, name.clone())))
        .collect()
}

pub fn are_all_optional(groups: &[Group]) -> bool {
    !groups.is_empty() && groups.iter().all(|group| group.is_optional)
}

/// `started`, each with as many features of `others` as it can have. Beside code for
/// `gfx90a:xnack+`, a plain `gfx90a` image would lack kernels that the program registers.
fn narrowed(started: &BTreeSet<Target>, others: BTreeSet<&Target>) -> BTreeSet<Target> {
    let mut all = started.clone();
    for other in others {
        all.extend(Vec::from_iter(all.iter().filter_map(|target| target.narrowed_to(other))));
    }
    let is_narrowest =
        |target: &&Target| !all.iter().any(|other| other != *target && target.runs_on(other));
    all.iter().filter(is_narrowest).cloned().collect()
}

/// The layout of the entries that the program is to register, and a module that has it. Archives
/// may hold members of other versions, which may never be linked.
pub fn usual_layout<'a>(
    modules: impl IntoIterator<Item = &'a Module>,
    profile: Profile,
) -> Option<(&'a Module, Layout)> {
    let layouts = |module: &'a Module| module.layouts().map(move |its| (module, its));
    let rank = |(module, layout): &(&Module, Layout)| {
        (module.is_lazy, module.is_lazy && *layout != profile.usual_entries)
    };
    modules.into_iter().flat_map(layouts).min_by_key(rank)
}

/// A warning for each architecture that was asked for, but that gets no image.
pub fn unmet_wishes(groups: &[Group], wanted: &[String]) -> Vec<String> {
    let is_arch = |name: &&String| name.starts_with("gfx") || name.starts_with("sm_");
    let is_missing = |arch: &&String| {
        !groups.iter().any(|group| arch.split(':').next() == Some(group.target.processor()))
    };
    let present: Vec<_> = groups.iter().map(|group| group.target.to_string()).collect();
    let warn = |arch| {
        format!("the program has no device code for {arch}; it runs on {} only", present.join(", "))
    };
    wanted
        .iter()
        .filter(|_| !groups.is_empty())
        .filter(is_arch)
        .filter(is_missing)
        .map(warn)
        .collect()
}

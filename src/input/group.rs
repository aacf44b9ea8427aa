//! Decides which images a program gets, and which modules may go into each.

use crate::args::Request;
use crate::format::entries::Layout;
use crate::format::target::{Family, OffloadKind, Target};
use crate::input::extract::Module;
use crate::input::files::Taking;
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
pub fn group(modules: &[Module], request: &Request, profile: Profile) -> Result<Vec<Group>> {
    let wanted = &request.wanted_targets;
    let is_wanted = |target: &Target| {
        wanted.contains(if target.arch.is_empty() { &target.triple } else { &target.arch })
    };
    // Archives often hold code for many targets, so they bring in only those that were asked for.
    let starts_image = |module: &&Module| {
        let (target, has_entries) = (&module.label().target, module.registered().next().is_some());
        match module.taking {
            _ if request.should_extract.contains(&target.arch) => true,
            Taking::IfNeeded => has_entries && is_wanted(target),
            // The OpenMP runtime of LLVM 19 is such an archive, and has code for every GPU.
            Taking::Presumed if module.object.member.is_some() => has_entries || is_wanted(target),
            Taking::Presumed | Taking::Always => true,
        }
    };
    let started = modules.iter().filter(starts_image).map(|module| module.label().target.clone());
    let started: BTreeSet<_> = started.collect();
    let targets = narrowed(&started, started.iter().collect());
    // Whether stock's image is narrowed too depends on what its optimiser keeps of them.
    let with_members = narrowed(&started, modules.iter().map(|m| &m.label().target).collect());
    let lacks_gpu_code = |target: &Target| {
        let is_narrower = |module: &Module| is_for_one_kind_of(&module.label().target, target);
        target.family() != Some(Family::Cpu) && modules.iter().any(is_narrower)
    };
    ensure!(
        with_members == targets && !targets.iter().any(lacks_gpu_code),
        ForStock("archive members for a narrower target ID".into())
    );

    let group = |target: &Target| {
        let fits = |own: &Target| own.runs_on(target) || is_for_one_kind_of(own, target);
        let mut modules =
            Vec::from_iter(modules.iter().filter(|module| fits(&module.label().target)).cloned());
        modules.sort_by_key(Module::is_member);
        if modules.iter().any(|module| module.label().kind == OffloadKind::Sycl) {
            return Err(ForStock("SYCL".into()).into());
        }
        let family = target
            .family()
            .ok_or_else(|| ForStock(format!("device target {}", target.machine())))?;
        let is_optional =
            modules.iter().all(Module::is_member) && !request.should_extract.contains(&target.arch);
        for module in &mut modules {
            let is_unlike = family == Family::Cpu && module.label().target != *target;
            module.is_missed_by_stock |= is_unlike && !profile.mixes_cpus;
            module.is_admitted = is_optional;
        }
        Ok(Group { target: target.clone(), family, modules, is_optional })
    };
    let mut groups: Vec<_> = targets.iter().rev().map(group).collect::<Result<_>>()?;
    // A runtime might prefer a further image to stock's, though it lacks the code of the plain files.
    let sure = groups.iter().filter(|group| !group.is_optional).flat_map(|group| &group.modules);
    let served: HashSet<_> = sure.map(|module| module.label().kind).collect();
    for group in groups.iter_mut().filter(|group| group.is_optional) {
        group.modules.retain(|module| !served.contains(&module.label().kind));
    }
    groups.retain(|group| !group.is_optional || group.registered().next().is_some());
    Ok(groups)
}

/// Whether `code` is for one processor, as with `-march`, and `image` for any. Stock takes such members.
fn is_for_one_kind_of(code: &Target, image: &Target) -> bool {
    code != image && image.arch.is_empty() && image.runs_on(code)
}

impl Group {
    pub fn registered(&self) -> impl Iterator<Item = (OffloadKind, &BString)> {
        let modules = self.modules.iter();
        modules.flat_map(|module| module.registered().map(|name| (module.label().kind, name)))
    }
}

/// Lets in the members that stock would miss, if they register a name that `is_in_program`. Returns
/// whether there were any.
pub fn admit_members(groups: &mut [Group], is_in_program: impl Fn(&BString) -> bool) -> bool {
    let modules = groups.iter_mut().flat_map(|group| &mut group.modules);
    let taken = modules.filter(|it| it.awaits_host() && it.registered().any(&is_in_program));
    taken.map(|module| module.is_admitted = true).count() > 0
}

/// Drops the groups that have none of the names `in_program`, and then those that lack one, unless
/// none would be left. A runtime that picked such an image would fail to find that kernel.
pub fn keep_complete(groups: &mut Vec<Group>, in_program: &HashSet<BString>) {
    let needed_of = |group: &Group| {
        let needed = group.registered().filter(|(_, name)| in_program.contains(*name));
        HashSet::<_>::from_iter(needed.map(|(model, name)| (model, name.clone())))
    };
    groups.retain(|group| !needed_of(group).is_empty());
    let needed: HashSet<_> = groups.iter().flat_map(needed_of).collect();
    let is_complete = |group: &Group| {
        let own = needed_of(group);
        let models: HashSet<_> = group.registered().map(|(model, _)| model).collect();
        needed.iter().all(|name| own.contains(name) || !models.contains(&name.0))
    };
    if groups.iter().any(is_complete) {
        groups.retain(is_complete);
    }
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
        (module.is_lazy(), module.is_lazy() && *layout != profile.usual_entries)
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

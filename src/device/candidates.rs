//! How readily an image takes each module: as stock does, but for archive members that fail to link.

use super::image_link::ImageLink;
use super::selection::defined_names;
use crate::format::symbols::Symbol;
use crate::format::target::{Family, OffloadKind};
use crate::input::extract::Module;
use crate::resolve::{Candidate, Need, Repeats};
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::cell::LazyCell;
use std::collections::BTreeSet;

/// The archive members that have failed a link, by their numbers.
#[derive(Default)]
pub struct Unwanted {
    /// These are still taken if the host may use them.
    once: BTreeSet<usize>,
    /// These only if device code refers to them.
    twice: BTreeSet<usize>,
}

impl Unwanted {
    /// Returns whether another try might take fewer members.
    pub fn add(
        &mut self,
        link: &ImageLink,
        symbols: &[Vec<Symbol>],
        mut culprits: BTreeSet<usize>,
    ) -> bool {
        let is_repeat = culprits.is_subset(&self.once);
        if is_repeat {
            // If the host takes such a member after all, only a name of its own would show that.
            // An archive may be listed under two names.
            let hash = |number: &usize| link.modules[*number].scanned().hash;
            let theirs: HashSet<_> = culprits.iter().map(hash).collect();
            let others = symbols.iter().enumerate().filter(|(n, _)| !theirs.contains(&hash(n)));
            let elsewhere = defined_names(others.flat_map(|(_, symbols)| symbols));
            culprits.retain(|number| {
                link.modules[*number].registered().any(|name| !elsewhere.contains(name))
            });
        }
        let list = if is_repeat { &mut self.twice } else { &mut self.once };
        let is_news = !culprits.is_subset(list);
        list.extend(culprits);
        is_news
    }

    /// Whether members are left out although they register something.
    pub fn has_kernels(&self) -> bool {
        !self.twice.is_empty()
    }
}

/// Where stock takes the first of two definitions in silence, its users may rely on that.
pub fn allows_duplicates(link: &ImageLink) -> bool {
    link.command.lto.is_the_wrappers || link.family == Family::Nvptx
}

/// The numbers of the modules, in the order in which a host linker prefers their definitions.
pub fn hosts_order(link: &ImageLink) -> Vec<usize> {
    let mut order = Vec::from_iter(0..link.modules.len());
    order.sort_by_key(|it| {
        (link.modules[*it].is_lazy(), *it >= link.extracted, link.modules[*it].input)
    });
    order
}

/// For each strong definition, the module whose own a host linker would take.
fn hosts_choices<'a>(link: &ImageLink, symbols: &'a [Vec<Symbol>]) -> HashMap<&'a BString, usize> {
    let definitions = |number: usize| {
        let exclusive = symbols[number].iter().filter(|symbol| symbol.is_exclusive());
        exclusive.map(move |symbol| (&symbol.name, number))
    };
    hosts_order(link).into_iter().rev().flat_map(definitions).collect()
}

/// One for each of the link's modules.
pub fn candidates<'a>(
    link: &'a ImageLink,
    symbols: &'a [Vec<Symbol>],
    unwanted: &Unwanted,
) -> Vec<Candidate<'a>> {
    let hosts_choices = LazyCell::new(|| hosts_choices(link, symbols));
    let is_overridden = |number: usize| {
        let mut exclusive = symbols[number].iter().filter(|symbol| symbol.is_exclusive());
        !allows_duplicates(link) && exclusive.any(|symbol| hosts_choices[&symbol.name] != number)
    };
    let candidate = |(number, module): (usize, &'a Module)| {
        let is_unwanted = unwanted.once.contains(&number);
        let stock_takes_it = number < link.extracted
            && (link.session.toolchain.profile.takes_all_members || !module.is_member());
        let is_plain = module.label().kind == OffloadKind::None;
        let is_nvidias_bitcode = link.family == Family::Nvptx && module.scanned().is_bitcode;
        let need = match (stock_takes_it, is_unwanted) {
            _ if !module.is_lazy() => Need::Always,
            _ if unwanted.twice.contains(&number) => Need::IfReferenced,
            _ if link.is_beyond_stock(number) && !is_plain => {
                if module.is_admitted {
                    Need::IfStillOfUse
                } else {
                    Need::IfStillReferenced
                }
            }
            (true, false) if link.command.allows_duplicates() => Need::Always,
            (true, _) if !module.is_member() && is_overridden(number) => Need::IfStillReferenced,
            (false, _) if is_plain && is_nvidias_bitcode => Need::IfReferencedOrStronger,
            (false, _) if is_plain => Need::IfReferenced,
            (true, false) => Need::UnlessRepeated,
            (true, true) => Need::IfOfUseOrStronger,
            (false, false) => Need::IfItSeemsWanted,
            // Stock would leave it out, and so would link.
            (false, true) => Need::IfOfUse,
        };
        let may_repeat =
            match allows_duplicates(link) && module.scanned().is_bitcode && !is_unwanted {
                false => Repeats::None,
                true if link.command.lto.is_the_wrappers => Repeats::OfBitcode,
                true => Repeats::All,
            };
        Candidate {
            symbols: &symbols[number],
            registered: module.registered().collect(),
            is_bitcode: module.scanned().is_bitcode,
            may_repeat,
            need,
        }
    };
    link.modules.iter().enumerate().map(candidate).collect()
}

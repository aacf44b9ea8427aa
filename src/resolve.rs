//! Symbol resolution for one image: which archive members it takes, which definitions prevail, and
//! which of them must stay visible. Pure functions over symbol tables.

use crate::format::symbols::{Symbol, Visibility};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// What becomes of a definition in link-time optimisation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// Another module's definition prevails.
    Dropped,
    /// Nothing outside this compilation needs it.
    Private { unnamed_addr: bool },
    /// It stays a global symbol.
    Kept { visibility: Visibility, unnamed_addr: bool },
    /// A variable that another unit defines. If its value `is_known`, loads of it may fold.
    Imported { visibility: Visibility, is_known: bool },
}

pub struct Candidate<'a> {
    pub symbols: &'a [Symbol],
    /// What its host object registers.
    pub registered: Vec<&'a BString>,
    pub is_bitcode: bool,
    pub is_lazy: bool,
    /// Code of an offload model, which the host may use, rather than a plain device library.
    pub is_offload_code: bool,
}

impl Candidate<'_> {
    fn definitions(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols.iter().filter(|symbol| symbol.defined && !symbol.local)
    }

    pub fn needs(&self) -> impl Iterator<Item = &BString> {
        self.symbols
            .iter()
            .filter(|symbol| !symbol.defined && !symbol.weak && !symbol.local)
            .map(|symbol| &symbol.name)
    }
}

/// The candidates to link, in order. `roots` are wanted whatever refers to them.
///
/// The order of libraries does not matter. A member that only repeats definitions which the image
/// has, as when an archive is listed twice or an object overrides it, is left out as on the host.
pub fn select(candidates: &[Candidate], roots: &[BString], take_all: bool) -> Vec<usize> {
    let mut needed: HashSet<_> = roots.iter().collect();
    // Whether each symbol's definition is strong.
    let mut defined = HashMap::<&BString, bool>::new();
    let (mut waiting, mut taken): (Vec<_>, _) = ((0..candidates.len()).collect(), Vec::new());
    loop {
        let is_taken = |number: &usize| {
            let candidate = &candidates[*number];
            let mut new =
                candidate.definitions().filter(|symbol| !defined.contains_key(&symbol.name));
            let clashes = || {
                candidate
                    .definitions()
                    .any(|s| s.is_strong_definition() && defined.get(&s.name) == Some(&true))
            };
            let mut is_of_use =
                take_all || candidate.registered.iter().any(|name| !defined.contains_key(name));
            !candidate.is_lazy
                || new.any(|symbol| {
                    is_of_use |= symbol.is_visible();
                    needed.contains(&symbol.name)
                })
                || candidate.is_offload_code && is_of_use && !clashes()
        };
        let Some(next) = waiting.iter().position(is_taken) else { return taken };
        let candidate = &candidates[waiting[next]];
        taken.push(waiting.remove(next));
        needed.extend(candidate.needs());
        for symbol in candidate.definitions() {
            *defined.entry(&symbol.name).or_default() |= symbol.is_strong_definition();
        }
    }
}

/// The prevailing bitcode definition of each symbol, and what becomes of it.
#[derive(Debug, Default)]
pub struct Resolution {
    definitions: HashMap<BString, (usize, Fate)>,
    /// Symbols with two strong definitions, and the modules that hold them.
    pub duplicates: Vec<(BString, usize, usize)>,
    /// Common symbols whose sizes differ. They have no fate: LLVM merges them into the largest.
    pub uneven_commons: HashSet<BString>,
}

impl Resolution {
    /// Modules are numbered by their place among the bitcode ones of `modules`.
    pub fn new(modules: &[&Candidate], roots: &[BString]) -> Resolution {
        let bitcode: Vec<_> = modules.iter().filter(|module| module.is_bitcode).collect();
        let native =
            modules.iter().filter(|module| !module.is_bitcode).flat_map(|module| module.symbols);
        let mut pinned: HashSet<_> = native.map(|symbol| &symbol.name).chain(roots).collect();
        let registered: HashSet<_> =
            modules.iter().flat_map(|module| module.registered.iter().copied()).collect();

        let mut resolution = Resolution::default();
        let mut has_address = HashSet::new();
        let mut prevailing = HashMap::<&BString, (usize, &Symbol)>::new();
        for (module, symbol) in bitcode
            .iter()
            .enumerate()
            .flat_map(|(n, module)| module.symbols.iter().map(move |s| (n, s)))
        {
            pinned.extend(symbol.pinned.then_some(&symbol.name));
            has_address.extend((!symbol.unnamed_addr).then_some(&symbol.name));
            let rank = |symbol: &Symbol| (symbol.is_strong_definition(), symbol.common.is_some());
            match prevailing.get(&symbol.name) {
                _ if !symbol.defined => {}
                Some((first, old))
                    if old.is_strong_definition() && symbol.is_strong_definition() =>
                {
                    resolution.duplicates.push((symbol.name.clone(), *first, module));
                }
                Some((_, old)) if old.common.zip(symbol.common).is_some_and(|(a, b)| a != b) => {
                    resolution.uneven_commons.insert(symbol.name.clone());
                }
                Some((_, old)) if rank(old) >= rank(symbol) => {}
                _ => drop(prevailing.insert(&symbol.name, (module, symbol))),
            }
        }
        resolution.uneven_commons.retain(|name| prevailing[name].1.common.is_some());
        for (name, (module, symbol)) in prevailing {
            let unnamed_addr = !has_address.contains(name);
            let fate = match symbol.visibility {
                // The runtime looks these up by name. Stock drops hidden ones, and their launch fails.
                Visibility::Hidden if registered.contains(name) => {
                    Fate::Kept { visibility: Visibility::Protected, unnamed_addr }
                }
                visibility
                    if symbol.is_visible()
                        || pinned.contains(name)
                        || registered.contains(name) =>
                {
                    Fate::Kept { visibility, unnamed_addr }
                }
                _ => Fate::Private { unnamed_addr },
            };
            resolution.definitions.insert(name.clone(), (module, fate));
        }
        resolution
    }

    /// What becomes of `module`'s definition of `name`; `None` if no module really defines it.
    pub fn fate(&self, module: usize, name: &BString) -> Option<Fate> {
        self.definitions
            .get(name)
            .map(|(owner, fate)| if *owner == module { *fate } else { Fate::Dropped })
    }

    /// The fates of a whole module's definitions, in its own order.
    pub fn fates(&self, module: usize, symbols: &[Symbol]) -> Vec<(BString, Fate)> {
        let defined = symbols
            .iter()
            .filter(|symbol| symbol.defined && !self.uneven_commons.contains(&symbol.name));
        defined
            .filter_map(|symbol| Some((symbol.name.clone(), self.fate(module, &symbol.name)?)))
            .collect()
    }

    pub fn defines(&self, name: &BString) -> bool {
        self.definitions.contains_key(name)
    }
}

//! Symbol resolution for one image: which archive members it takes, which definitions prevail, and
//! which of them must stay visible. Pure functions over symbol tables.

use crate::format::symbols::{Symbol, Visibility};
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What becomes of a definition in link-time optimisation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// Another module's definition prevails.
    Dropped,
    /// Nothing outside the bitcode needs it.
    Private { unnamed_addr: bool },
    /// It stays a global symbol.
    Kept { visibility: Visibility, unnamed_addr: bool },
}

pub struct Candidate<'a> {
    pub symbols: &'a [Symbol],
    /// What its host object registers.
    pub registered: Vec<&'a BString>,
    pub is_bitcode: bool,
    pub need: Need,
    pub may_repeat: Repeats,
}

/// Whose strong definitions LTO would let a module repeat. Its own then give way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    None,
    OfBitcode,
    All,
}

/// When a candidate is linked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Always,
    /// A member of a plain device library: if it defines a symbol that is still undefined.
    IfReferenced,
    /// Also if it replaces a weak definition, as NVIDIA's wrapper has it for bitcode.
    IfReferencedOrStronger,
    /// If it is referenced, once all others have had their turn.
    IfStillReferenced,
    /// A member with offload code, which the host link may take: also if it has something that the
    /// host could use.
    IfOfUse,
    /// The same, once all others have had their turn.
    IfStillOfUse,
    /// As `IfOfUse`, and also if it replaces a weak definition.
    IfOfUseOrStronger,
    /// Also if LLVM 19's wrapper would take it.
    IfItSeemsWanted,
    /// Where stock takes every member: unless it repeats a strong definition.
    UnlessRepeated,
}

impl Candidate<'_> {
    fn definitions(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols.iter().filter(|symbol| symbol.defined && !symbol.local)
    }

    fn needs(&self) -> impl Iterator<Item = &BString> {
        let undefined = self.symbols.iter().filter(|symbol| !symbol.defined && !symbol.local);
        undefined.filter(|symbol| !symbol.weak).map(|symbol| &symbol.name)
    }
}

/// The symbols of the candidates that have been taken so far.
#[derive(Default)]
struct Taken<'a> {
    needed: HashSet<&'a BString>,
    /// Whether each symbol's definition is strong.
    defined: HashMap<&'a BString, bool>,
    /// The strong definitions of native code, which nothing may repeat.
    native: HashSet<&'a BString>,
    common: HashSet<&'a BString>,
    first_mentions: HashMap<&'a BString, &'a Symbol>,
}

impl Taken<'_> {
    fn wants(&self, candidate: &Candidate) -> bool {
        let new =
            || candidate.definitions().filter(|symbol| !self.defined.contains_key(&symbol.name));
        let meets = |is_strong: bool| {
            let mut strong = candidate.definitions().filter(|symbol| symbol.is_exclusive());
            strong.any(|symbol| self.defined.get(&symbol.name) == Some(&is_strong))
        };
        let registers_new =
            || candidate.registered.iter().any(|name| !self.defined.contains_key(name));
        let is_of_use = || new().any(Symbol::is_visible) || registers_new();
        let meets_native =
            || candidate.definitions().any(|s| s.is_exclusive() && self.native.contains(&s.name));
        let may_repeat = || match candidate.may_repeat {
            Repeats::None => false,
            Repeats::OfBitcode => !meets_native(),
            Repeats::All => true,
        };
        match candidate.need {
            Need::Always => true,
            _ if new().any(|symbol| self.needed.contains(&symbol.name)) => true,
            Need::IfReferenced | Need::IfStillReferenced => false,
            Need::IfReferencedOrStronger => candidate.definitions().any(|symbol| {
                let is_weak = self.defined.get(&symbol.name) == Some(&false);
                symbol.is_exclusive() && is_weak && !self.common.contains(&symbol.name)
            }),
            Need::UnlessRepeated => may_repeat() || !meets(true),
            _ if meets(true) => may_repeat() && (registers_new() || self.seems_wanted(candidate)),
            Need::IfOfUse | Need::IfStillOfUse => is_of_use(),
            Need::IfOfUseOrStronger => is_of_use() || meets(false),
            Need::IfItSeemsWanted => is_of_use() || meets(false) || self.seems_wanted(candidate),
        }
    }

    /// Whether LLVM 19's wrapper would take it. That remembers only a name's first mention that is
    /// not a strong definition, and so takes members for what it has already.
    fn seems_wanted(&self, candidate: &Candidate) -> bool {
        candidate.definitions().any(|symbol| match self.first_mentions.get(&symbol.name) {
            Some(first) if first.defined => false,
            Some(first) if !first.weak => true,
            _ => symbol.is_visible(),
        })
    }
}

/// The candidates to link, in order. `roots` are wanted whatever refers to them.
///
/// The order of libraries does not matter. A member that repeats a strong definition which the
/// image has, as when an object overrides it, is left out as on the host, unless it may repeat.
pub fn select(candidates: &[Candidate], roots: &[BString]) -> Vec<usize> {
    let mut definers = HashMap::<_, Vec<_>>::new();
    for (number, candidate) in candidates.iter().enumerate().filter(|(_, c)| c.need != Need::Always)
    {
        candidate.definitions().for_each(|s| definers.entry(&s.name).or_default().push(number));
    }
    let mut taken = Taken { needed: roots.iter().collect(), ..Taken::default() };
    let (mut order, mut is_taken) = (Vec::new(), vec![false; candidates.len()]);
    // A candidate is looked at again whenever one of its symbols comes to be needed or defined.
    let is_last = |need| matches!(need, Need::IfStillReferenced | Need::IfStillOfUse);
    let turn = |number: usize| (is_last(candidates[number].need), number);
    let mut to_look_at: BTreeSet<_> = (0..candidates.len()).map(turn).collect();
    while let Some((_, number)) = to_look_at.pop_first() {
        let candidate = &candidates[number];
        if is_taken[number] || !taken.wants(candidate) {
            continue;
        }
        is_taken[number] = true;
        order.push(number);
        let mut changed: Vec<_> =
            candidate.needs().filter(|name| taken.needed.insert(name)).collect();
        for symbol in candidate.symbols.iter().filter(|symbol| !symbol.defined || symbol.weak) {
            taken.first_mentions.entry(&symbol.name).or_insert(symbol);
        }
        for symbol in candidate.definitions() {
            changed.extend((!taken.defined.contains_key(&symbol.name)).then_some(&symbol.name));
            taken
                .native
                .extend((symbol.is_exclusive() && !candidate.is_bitcode).then_some(&symbol.name));
            taken.common.extend(symbol.common.map(|_| &symbol.name));
            *taken.defined.entry(&symbol.name).or_default() |= symbol.is_strong_definition();
        }
        let affected = changed.into_iter().filter_map(|name| definers.get(name)).flatten();
        to_look_at.extend(affected.copied().map(turn));
    }
    order
}

/// Whether another search than [`select`]'s might end with other members or definitions. Linkers agree
/// until they must go back for a member of a plain library. From then on, no name may have two sources.
pub fn depends_on_linker(candidates: &[Candidate], order: &[usize]) -> bool {
    let is_plain = |number: &usize| {
        matches!(candidates[*number].need, Need::IfReferenced | Need::IfReferencedOrStronger)
    };
    let mut furthest = 0;
    let goes_back = |number: &usize| {
        furthest = furthest.max(*number);
        *number < furthest && is_plain(number)
    };
    let Some(turn) = order.iter().position(goes_back) else { return false };
    let (agreed, rest) = order.split_at(turn);
    let definitions = |number: &usize| candidates[*number].definitions();
    let mut is_strong = HashMap::<_, bool>::new();
    for symbol in agreed.iter().flat_map(definitions) {
        *is_strong.entry(&symbol.name).or_default() |= symbol.is_strong_definition();
    }
    let (agreed, mut sources) = (HashSet::<_>::from_iter(agreed), HashMap::<_, usize>::new());
    for number in (0..candidates.len()).filter(|number| !agreed.contains(number)) {
        definitions(&number).for_each(|symbol| *sources.entry(&symbol.name).or_default() += 1);
    }
    let needed: HashSet<_> = order.iter().flat_map(|number| candidates[*number].needs()).collect();
    let matters = |symbol: &Symbol| match is_strong.get(&symbol.name) {
        Some(is_strong) => !is_strong && symbol.is_strong_definition(),
        // All copies of an inline function are equal, but their members are not.
        None => !symbol.omittable && !symbol.grouped || needed.contains(&symbol.name),
    };
    let mut later = rest.iter().filter(|number| is_plain(number)).flat_map(definitions);
    later.any(|symbol| sources[&symbol.name] > 1 && matters(symbol))
}

/// The prevailing bitcode definition of each symbol, and what becomes of it.
#[derive(Debug, Default)]
pub struct Resolution {
    definitions: HashMap<BString, (usize, Fate)>,
    /// The definitions that must survive for the sake of code that the optimiser cannot see.
    pinned: HashSet<BString>,
    /// Symbols with two strong definitions, and the modules that hold them.
    pub duplicates: Vec<(BString, usize, usize)>,
    /// Common symbols whose sizes or alignments differ. They have no fate: LLVM merges them into the largest.
    pub uneven_commons: HashSet<BString>,
}

/// All that the bitcode modules say of one symbol.
#[derive(Default)]
struct Mentions<'a> {
    prevailing: Option<(usize, &'a Symbol)>,
    has_address: bool,
    is_pinned: bool,
    /// One hidden mention, even a declaration, hides the definition.
    is_hidden: bool,
    /// Whether some definition is more than an inline function or the like.
    must_be_exported: bool,
}

impl Resolution {
    /// Modules are numbered by their place among the bitcode ones of `modules`.
    pub fn new(modules: &[&Candidate], roots: &[BString]) -> Resolution {
        let mut resolution = Resolution::default();
        let mut all = HashMap::<&BString, Mentions>::new();
        for (module, candidate) in modules.iter().filter(|module| module.is_bitcode).enumerate() {
            for symbol in candidate.symbols {
                resolution.mention(all.entry(&symbol.name).or_default(), module, symbol);
            }
        }
        let native = modules.iter().filter(|module| !module.is_bitcode).flat_map(|m| m.symbols);
        let outside: HashSet<_> = native.map(|symbol| &symbol.name).chain(roots).collect();
        let registered: HashSet<_> =
            modules.iter().flat_map(|module| module.registered.iter().copied()).collect();
        resolution
            .uneven_commons
            .retain(|name| all[name].prevailing.is_some_and(|(_, s)| s.common.is_some()));

        for (name, mentions) in all {
            let Some((module, symbol)) = mentions.prevailing else { continue };
            let is_pinned =
                mentions.is_pinned || outside.contains(name) || registered.contains(name);
            let unnamed_addr = !mentions.has_address;
            let visibility =
                if mentions.is_hidden { Visibility::Hidden } else { symbol.visibility };
            let fate = match visibility {
                // The runtime looks these up by name. Stock drops hidden ones, and their launch fails.
                Visibility::Hidden if registered.contains(name) => {
                    Fate::Kept { visibility: Visibility::Protected, unnamed_addr }
                }
                visibility
                    if is_pinned
                        || visibility != Visibility::Hidden && mentions.must_be_exported =>
                {
                    Fate::Kept { visibility, unnamed_addr }
                }
                _ => Fate::Private { unnamed_addr },
            };
            resolution.pinned.extend(is_pinned.then(|| name.clone()));
            resolution.definitions.insert(name.clone(), (module, fate));
        }
        resolution
    }

    fn mention<'a>(&mut self, mentions: &mut Mentions<'a>, module: usize, symbol: &'a Symbol) {
        mentions.is_pinned |= symbol.pinned;
        mentions.is_hidden |= symbol.visibility == Visibility::Hidden;
        mentions.has_address |= !symbol.unnamed_addr;
        if !symbol.defined {
            return;
        }
        mentions.must_be_exported |= !symbol.omittable;
        let rank = |symbol: &Symbol| (symbol.is_strong_definition(), symbol.common.is_some());
        match mentions.prevailing {
            Some((first, old)) if old.is_exclusive() && symbol.is_exclusive() => {
                self.duplicates.push((symbol.name.clone(), first, module));
            }
            Some((_, old)) if old.common.zip(symbol.common).is_some_and(|(a, b)| a != b) => {
                self.uneven_commons.insert(symbol.name.clone());
            }
            Some((_, old)) if rank(old) >= rank(symbol) => {}
            _ => mentions.prevailing = Some((module, symbol)),
        }
    }

    /// The module whose definition of `name` prevails, and what becomes of that definition.
    pub fn prevailing(&self, name: &BString) -> Option<(usize, Fate)> {
        self.definitions.get(name).copied()
    }

    /// The fates of a whole module's definitions, in its own order.
    pub fn fates(&self, module: usize, symbols: &[Symbol]) -> Vec<(BString, Fate)> {
        let fate = |symbol: &Symbol| {
            let (owner, fate) = self.prevailing(&symbol.name)?;
            Some((symbol.name.clone(), if owner == module { fate } else { Fate::Dropped }))
        };
        let has_fate =
            |symbol: &&Symbol| symbol.defined && !self.uneven_commons.contains(&symbol.name);
        symbols.iter().filter(has_fate).filter_map(fate).collect()
    }

    pub fn is_pinned(&self, name: &BString) -> bool {
        self.pinned.contains(name)
    }
}

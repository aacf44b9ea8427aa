//! The modules that go into one image, and the checks that speak of them by the user's file names.

use super::candidates::{Unwanted, allows_duplicates, candidates};
use super::held_back::is_refusal;
use super::image_link::ImageLink;
use super::{Image, LeftOut};
use crate::exec::ToolFailed;
use crate::format::names;
use crate::format::symbols::{Symbol, Visibility};
use crate::format::target::OffloadKind;
use crate::input::extract::Module;
use crate::input::group;
use crate::llvm::Rejected;
use crate::resolve::{self, Fate, Resolution};
use crate::session::ForStock;
use crate::ui;
use anyhow::{Result, bail, ensure};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};

/// A module that the image takes.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    /// Its place among the link's modules.
    pub number: usize,
    pub module: &'a Module,
    pub symbols: &'a [Symbol],
}

pub struct Selection<'a> {
    link: &'a ImageLink<'a>,
    /// Those of all the link's modules, taken or not.
    symbols: &'a [Vec<Symbol>],
    pub modules: Vec<Taken<'a>>,
    pub resolution: Resolution,
    /// See [`resolve::depends_on_linker`].
    depends_on_linker: bool,
}

/// A link failed for symbols that no input defines.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undefined(String);

#[derive(Debug, thiserror::Error)]
#[error("device symbol {0} is defined in both {1} and {2}")]
struct Duplicate(String, String, String);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct MixedLayouts {
    message: String,
    /// The archive members whose layout is not the program's, and who writes theirs.
    members: BTreeSet<usize>,
    versions: &'static str,
}

pub fn defined_names<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> HashSet<&'a BString> {
    symbols.filter(|symbol| symbol.defined && !symbol.local).map(|symbol| &symbol.name).collect()
}

/// The words of the lines in which a linker says that a symbol is undefined.
pub fn complained_of(error: &anyhow::Error) -> impl Iterator<Item = &[u8]> {
    let lines =
        error.downcast_ref::<ToolFailed>().into_iter().flat_map(|failed| failed.output.lines());
    const SPELLINGS: [&str; 5] = [
        "error: undefined",
        "undefined reference",
        "Undefined reference",
        "Unresolved extern",
        "against undefined",
    ];
    let complaints =
        lines.filter(|line| SPELLINGS.iter().any(|spelling| line.contains_str(spelling)));
    complaints.flat_map(|line| line.fields_with(|c| " `'\"".contains(c)))
}

/// Whether the modules cannot be in one image. Unlike a fault of a tool, that would happen again.
fn is_clash(error: &anyhow::Error) -> bool {
    let is_of_flags = |failed: &ToolFailed| failed.output.contains_str("linking module flags");
    error.is::<Duplicate>()
        || error.is::<Rejected>()
        || error.downcast_ref().is_some_and(is_of_flags)
        || is_refusal(error)
}

impl<'a> Selection<'a> {
    pub fn new(
        link: &'a ImageLink<'a>,
        symbols: &'a [Vec<Symbol>],
        roots: &[BString],
        unwanted: &Unwanted,
    ) -> Self {
        let candidates = candidates(link, symbols, unwanted);
        let order = resolve::select(&candidates, roots);
        let taken = |&number: &usize| Taken {
            number,
            module: &link.modules[number],
            symbols: &symbols[number],
        };
        let modules: Vec<_> = order.iter().map(taken).collect();
        // The CUDA driver can launch any kernel by name, registered or not, hidden or not. The symbol
        // table does not say which are kernels, but a template's are weak and may not be omitted.
        let of_cuda = modules.iter().filter(|taken| taken.module.label().kind == OffloadKind::Cuda);
        let kernels =
            of_cuda.flat_map(|taken| taken.symbols).filter(|s| s.defined && s.weak && !s.omittable);
        let roots: Vec<_> =
            roots.iter().chain(kernels.map(|symbol| &symbol.name)).cloned().collect();
        let chosen: Vec<_> = order.iter().map(|number| &candidates[*number]).collect();
        let (resolution, depends_on_linker) =
            (Resolution::new(&chosen, &roots), resolve::depends_on_linker(&candidates, &order));
        Selection { link, symbols, modules, resolution, depends_on_linker }
    }

    /// In the order in which the resolution numbers them.
    pub fn bitcode(&self) -> impl Iterator<Item = Taken<'a>> {
        self.modules.iter().copied().filter(|taken| taken.module.scanned().is_bitcode)
    }

    pub fn native(&self) -> impl Iterator<Item = Taken<'a>> {
        self.modules.iter().copied().filter(|taken| !taken.module.scanned().is_bitcode)
    }

    /// For each bitcode module, what becomes of its definitions. Unless the wrapper optimises, they
    /// give way to earlier native ones that are as strong.
    pub fn fates(&self) -> Vec<Vec<(BString, Fate)>> {
        let (mut fates, mut is_native_strong) = (Vec::new(), HashMap::<_, bool>::new());
        for Taken { module, symbols, .. } in &self.modules {
            let definitions = symbols.iter().filter(|symbol| symbol.defined && !symbol.local);
            if module.scanned().is_bitcode {
                let is_beaten = |it: &&Symbol| {
                    is_native_strong.get(&it.name).is_some_and(|is_strong| *is_strong || it.weak)
                };
                let beaten = defined_names(definitions.filter(is_beaten));
                let mut own = self.resolution.fates(fates.len(), symbols);
                own.iter_mut()
                    .filter(|it| beaten.contains(&it.0))
                    .for_each(|it| it.1 = Fate::Dropped);
                fates.push(own);
            } else if !self.link.command.lto.is_the_wrappers {
                definitions
                    .for_each(|it| *is_native_strong.entry(&it.name).or_default() |= !it.weak);
            }
        }
        fates
    }

    /// What the bitcode needs and no module defines.
    pub fn left_to_libraries(&self) -> impl Iterator<Item = &'a BString> {
        let defined = defined_names(self.modules.iter().flat_map(|taken| taken.symbols));
        let symbols = self.bitcode().flat_map(|taken| taken.symbols);
        let needed = symbols.filter(|s| !s.defined && !s.weak && !defined.contains(&s.name));
        BTreeSet::from_iter(needed.map(|symbol| &symbol.name)).into_iter()
    }

    fn kinds(&self) -> Vec<OffloadKind> {
        let kinds = self.modules.iter().map(|taken| taken.module.label().kind);
        BTreeSet::from_iter(kinds.filter(|kind| *kind != OffloadKind::None)).into_iter().collect()
    }

    /// Whether the wrapper found that no offload code is needed after all.
    pub fn is_empty(&self) -> bool {
        self.link.extracted > 0 && self.kinds().is_empty()
    }

    /// Whether a linker's own LTO would drop a symbol that the image must keep.
    pub fn keeps_hidden_symbols(&self) -> bool {
        let mut hidden = self.bitcode().flat_map(|taken| taken.symbols).filter(|symbol| {
            symbol.defined && !symbol.pinned && symbol.visibility == Visibility::Hidden
        });
        hidden.any(|symbol| {
            matches!(self.resolution.prevailing(&symbol.name), Some((_, Fate::Kept { .. })))
        })
    }

    /// The image, as yet without its bytes.
    pub fn image(&self) -> Image {
        let defined = defined_names(self.modules.iter().flat_map(|taken| taken.symbols));
        let taken: HashSet<_> = self.modules.iter().map(|taken| taken.number).collect();
        let skipped =
            self.link.modules.iter().enumerate().filter(|(number, _)| !taken.contains(number));
        let left_out = skipped
            .flat_map(|(_, module)| module.registered())
            .filter(|name| !defined.contains(name));
        Image {
            left_out: LeftOut { names: left_out.cloned().collect(), ..LeftOut::default() },
            ..Image::new(self.link.target.clone(), self.kinds(), BString::default())
        }
    }

    pub fn check(&self) -> Result<()> {
        let link = self.link;
        ensure!(!self.depends_on_linker, ForStock("device archives that repeat a symbol".into()));
        // The linker would optimise that apart, once the wrapper has hidden or dropped much.
        let is_linkers = |taken: Taken| taken.number >= link.extracted;
        ensure!(
            !(link.command.lto.is_the_wrappers && self.bitcode().any(is_linkers)),
            ForStock("bitcode for LLVM 19's device linker".into())
        );
        self.check_layouts()?;
        match self.resolution.duplicates.first() {
            Some((name, a, b)) if !allows_duplicates(link) && link.route.obstacle.is_none() => {
                let origin =
                    |number| self.bitcode().nth(number).map(|taken| link.origin(taken.module));
                let [a, b] = [*a, *b].map(|number| origin(number).unwrap_or_default());
                bail!(Duplicate(names::demangle(name), a, b))
            }
            _ => Ok(()),
        }
    }

    /// A program that mixes layouts would link, and then find the kernels of only some objects.
    fn check_layouts(&self) -> Result<()> {
        let profile = self.link.session.toolchain.profile;
        let Some((first, usual)) = group::usual_layout(&self.link.modules, profile) else {
            return Ok(());
        };
        let odd = self.modules.iter().flat_map(|taken| {
            let others = taken.module.layouts().filter(|layout| *layout != usual);
            others.map(|layout| (*taken, layout))
        });
        let odd = Vec::from_iter(odd);
        let Some((Taken { module, .. }, other)) = odd.first() else { return Ok(()) };
        let members = odd.iter().filter(|(taken, _)| taken.module.is_lazy());
        bail!(MixedLayouts {
            message: format!(
                "{} was compiled by {}, and {} by {}; one program cannot register the kernels of both",
                module.origin(),
                other.versions(),
                first.origin(),
                usual.versions()
            ),
            members: members.map(|(taken, _)| taken.number).collect(),
            versions: other.versions(),
        })
    }

    /// The symbols that a linker found undefined and that no module defines, with those that need them.
    pub fn undefined_in(
        &self,
        error: &anyhow::Error,
    ) -> impl Iterator<Item = (&'a BString, Vec<Taken<'a>>)> {
        let words: HashSet<_> = complained_of(error).collect();
        let mut users = BTreeMap::<_, Vec<_>>::new();
        if !words.is_empty() {
            // Code generation may call what only an archive member that was left out defines.
            let defined = defined_names(self.symbols.iter().flatten());
            for taken in &self.modules {
                let missing =
                    taken.symbols.iter().filter(|s| !s.defined && !defined.contains(&s.name));
                for symbol in missing.filter(|symbol| words.contains(symbol.name.as_bytes())) {
                    users.entry(&symbol.name).or_default().push(*taken);
                }
            }
        }
        users.into_iter()
    }

    /// The archive members that caused `error`, by their undefined symbols or their layout. If
    /// modules clash, those that stock would do without.
    pub fn optional_members_behind(&self, error: &anyhow::Error) -> BTreeSet<usize> {
        if let Some(MixedLayouts { members, .. }) = error.downcast_ref() {
            return members.clone();
        }
        let mut culprits: BTreeSet<_> = self
            .undefined_in(error)
            .flat_map(|(_, users)| users)
            .filter(|taken| taken.module.is_lazy())
            .map(|taken| taken.number)
            .collect();
        if culprits.is_empty() && is_clash(error) {
            return self.beyond_stock().collect();
        }
        // Other members that need those would only bring them back.
        let mut last_found: Vec<_> = culprits.iter().copied().collect();
        while !last_found.is_empty() {
            let sound = self.modules.iter().filter(|taken| !culprits.contains(&taken.number));
            let elsewhere = defined_names(sound.flat_map(|taken| taken.symbols));
            let mut theirs = defined_names(last_found.iter().flat_map(|n| &self.symbols[*n]));
            theirs.retain(|name| !elsewhere.contains(name));
            let needs_them = |taken: &&Taken| {
                taken.module.is_lazy()
                    && taken.symbols.iter().any(|s| !s.defined && theirs.contains(&s.name))
            };
            let found = self.modules.iter().filter(needs_them).map(|taken| taken.number);
            last_found = found.filter(|number| culprits.insert(*number)).collect();
        }
        culprits
    }

    fn beyond_stock(&self) -> impl Iterator<Item = usize> {
        let numbers = self.modules.iter().map(|taken| taken.number);
        numbers.filter(|number| self.link.is_beyond_stock(*number))
    }

    /// Linkers know only our temporary files, so say which of the user's are at fault.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let describe = |(name, users): (&BString, Vec<Taken>)| {
            let users: Vec<_> = users.iter().map(|taken| self.link.origin(taken.module)).collect();
            format!(
                "undefined device symbol {}, needed by {}\n",
                names::demangle(name),
                ui::abridged(&users, 5)
            )
        };
        let undefined: String = self.undefined_in(&error).map(describe).collect();
        if undefined.is_empty() { error } else { Undefined(format!("{undefined}{error:#}")).into() }
    }

    /// What `error` says of the members that caused it. It is kept with the image, so they go by number.
    pub fn faults(&self, error: &anyhow::Error) -> Vec<(String, usize)> {
        if let Some(MixedLayouts { members, versions, .. }) = error.downcast_ref() {
            let fault = |member: &usize| (format!("code of {versions} in"), *member);
            return members.iter().map(fault).collect();
        }
        let faults = |(name, users): (&BString, Vec<Taken<'a>>)| {
            let fault = format!("undefined device symbol {}, needed by", names::demangle(name));
            users.into_iter().map(move |taken| (fault.clone(), taken.number))
        };
        let mut faults = Vec::from_iter(self.undefined_in(error).flat_map(faults));
        if faults.is_empty() {
            let cause = error.root_cause().to_string();
            let line = cause.lines().take(2).last().unwrap_or_default();
            faults.extend(self.beyond_stock().map(|member| (format!("{line}, with"), member)));
        }
        faults
    }
}

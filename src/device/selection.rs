//! The modules that go into one image, and the checks that speak of them by the user's file names.

use crate::format::names;
use crate::format::symbols::{self, Symbol};
use crate::format::target::OffloadKind;
use crate::input::extract::Module;
use crate::resolve::{self, Candidate, Resolution};
use crate::ui;
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use std::collections::{BTreeMap, BTreeSet, HashSet};

pub struct Selection<'a> {
    pub modules: Vec<(&'a Module, &'a [Symbol])>,
    pub resolution: Resolution,
    /// What the members that were not taken register, and the image will not have.
    pub left_out: Vec<BString>,
}

fn defined_names<'a>(modules: &[(&Module, &'a [Symbol])]) -> HashSet<&'a BString> {
    let symbols = modules.iter().flat_map(|(_, symbols)| symbols.iter());
    symbols.filter(|symbol| symbol.defined && !symbol.local).map(|symbol| &symbol.name).collect()
}

impl<'a> Selection<'a> {
    pub fn new(all: Vec<(&'a Module, &'a Vec<Symbol>)>, roots: &[BString], take_all: bool) -> Self {
        let candidate = |(module, symbols): &(&'a Module, &'a Vec<Symbol>)| Candidate {
            symbols,
            registered: module.registered().collect(),
            is_bitcode: module.scanned().is_bitcode,
            is_lazy: module.is_lazy,
            is_offload_code: module.label().kind != OffloadKind::None,
        };
        let candidates: Vec<_> = all.iter().map(candidate).collect();
        let taken = resolve::select(&candidates, roots, take_all);
        let modules: Vec<_> =
            taken.iter().map(|number| (all[*number].0, all[*number].1.as_slice())).collect();
        // A cubin has no hidden symbols: the driver can launch any kernel by name, registered or
        // not. Template kernels are what is weak and yet not omittable.
        let of_cuda = modules.iter().filter(|(module, _)| module.label().kind == OffloadKind::Cuda);
        let kernels = of_cuda
            .flat_map(|(_, symbols)| symbols.iter())
            .filter(|s| s.defined && s.weak && !s.omittable);
        let roots: Vec<_> =
            roots.iter().chain(kernels.map(|symbol| &symbol.name)).cloned().collect();
        let resolution = Resolution::new(
            &taken.iter().map(|number| &candidates[*number]).collect::<Vec<_>>(),
            &roots,
        );
        let (defined, taken) = (defined_names(&modules), BTreeSet::from_iter(taken));
        let skipped = all.iter().enumerate().filter(|(number, _)| !taken.contains(number));
        let left_out = skipped
            .flat_map(|(_, (module, _))| module.registered())
            .filter(|name| !defined.contains(name));
        Selection { left_out: left_out.cloned().collect(), modules, resolution }
    }

    pub fn bitcode(&self) -> impl Iterator<Item = (&'a Module, &'a [Symbol])> {
        self.modules.iter().copied().filter(|(module, _)| module.scanned().is_bitcode)
    }

    pub fn kinds(&self) -> Vec<OffloadKind> {
        let kinds = self
            .modules
            .iter()
            .map(|(module, _)| module.label().kind)
            .filter(|kind| *kind != OffloadKind::None);
        BTreeSet::from_iter(kinds).into_iter().collect()
    }

    /// A program that mixes layouts would link, and then find the kernels of only some objects.
    pub fn check_versions(&self) -> Result<()> {
        let mut layouts = self.modules.iter().flat_map(|(module, _)| {
            module.object.entries.layouts.iter().map(move |layout| (module, layout))
        });
        let Some((first, usual)) = layouts.next() else { return Ok(()) };
        let Some((module, other)) = layouts.find(|(_, layout)| *layout != usual) else {
            return Ok(());
        };
        bail!(
            "{} was compiled by {}, and {} by {}; one program cannot register the kernels of both",
            module.origin(),
            other.versions(),
            first.origin(),
            usual.versions()
        )
    }

    pub fn check_duplicates(&self) -> Result<()> {
        let origin = |number: usize| {
            self.bitcode().nth(number).map(|(module, _)| module.origin()).unwrap_or_default()
        };
        match self.resolution.duplicates.first() {
            Some((name, a, b)) => bail!(
                "device symbol {} is defined in both {} and {}",
                names::demangle(name),
                origin(*a),
                origin(*b)
            ),
            None => Ok(()),
        }
    }

    /// A kernel that is missing would otherwise show only when it is launched.
    pub fn check_registered(&self, image: &[u8]) -> Result<()> {
        let present: HashSet<_> = symbols::loadable_names(image)
            .context("the linker wrote a damaged image")?
            .into_iter()
            .collect();
        for (module, symbols) in &self.modules {
            // An object made by `ld -r` also registers the kernels of parts built for other targets.
            let is_its_own = |name: &&BString| {
                !module.object.is_merged || symbols.iter().any(|s| s.defined && s.name == **name)
            };
            if let Some(name) = module
                .registered()
                .filter(|name| !present.contains(name.as_slice()))
                .find(is_its_own)
            {
                bail!(
                    "{} registers {name} ({}), which is not in the device image",
                    module.origin(),
                    names::for_people(name)
                );
            }
        }
        Ok(())
    }

    /// The symbols that `error` speaks of and that no module defines, with the files that need them.
    pub fn undefined_in(
        &self,
        error: &anyhow::Error,
    ) -> impl Iterator<Item = (&'a BString, Vec<String>)> {
        let message = format!("{error:#}");
        let complaints = message.lines().filter(|line| {
            line.to_lowercase().contains("undefined") || line.contains("Unresolved")
        });
        let words: HashSet<_> = complaints
            .flat_map(|line| line.split([' ', '`', '\'', '"']))
            .map(str::as_bytes)
            .collect();
        let defined = defined_names(&self.modules);
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (module, symbols) in &self.modules {
            let missing =
                symbols.iter().filter(|symbol| !symbol.defined && !defined.contains(&symbol.name));
            for symbol in missing.filter(|symbol| words.contains(symbol.name.as_bytes())) {
                users.entry(&symbol.name).or_default().push(module.origin());
            }
        }
        users.into_iter()
    }

    /// Linkers know only our temporary files, so say which of the user's are at fault.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let describe = |(name, users): (&BString, Vec<String>)| {
            format!(
                "undefined device symbol {}, needed by {}\n",
                names::demangle(name),
                ui::abridged(&users, 5)
            )
        };
        let undefined: String = self.undefined_in(&error).map(describe).collect();
        if undefined.is_empty() { error } else { anyhow::anyhow!("{undefined}{error:#}") }
    }
}

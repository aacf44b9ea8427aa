//! The link of one image: its inputs, its route, and where the cache comes in.

use super::command::Command;
use super::own_inputs::OwnInputs;
use super::route::{self, Caching, Circumstances, Route};
use super::{Image, llvm_options};
use crate::cache::{Computed, KeyBuilder};
use crate::elf_linker::{self, Linked};
use crate::format::target::{Family, Target};
use crate::input::extract::Module;
use crate::kinds;
use crate::obstacle::Refusal;
use crate::output::OutputFile;
use crate::plan::Grain;
use crate::report::{ImageReport, NotSplit};
use crate::session::{ForStock, Session};
use crate::stage::{Basis, Staged, Uncacheable};
use crate::toolchain::environment;
use anyhow::{Context, Result, ensure};
use std::time::Instant;

const ASKS_FOR_LIBRARY: &str = "device code that asks for a library";
const MOST_FAULTS_SHOWN: usize = 10;

pub struct ImageLink<'a> {
    pub session: &'a Session<'a>,
    pub target: Target,
    pub family: Family,
    /// Those that the wrapper has extracted, and then those that the command names.
    pub modules: Vec<Module>,
    /// How many are the wrapper's.
    pub extracted: usize,
    /// See [`OwnInputs::repeats`].
    pub repeats: Vec<[usize; 2]>,
    pub command: Command,
    pub route: Route,
}

/// An image that has just been made.
pub struct Built {
    pub image: Image,
    /// What the linker said, if its footprint is wanted.
    pub linked: Option<Linked>,
    pub doubts: Vec<Uncacheable>,
}

impl<'a> ImageLink<'a> {
    pub fn new(
        session: &'a Session<'a>,
        target: &Target,
        family: Family,
        mut modules: Vec<Module>,
        mut command: Command,
    ) -> Result<Self> {
        let extracted = modules.len();
        let mut given = Circumstances {
            family,
            profile: session.toolchain.profile,
            has_library: session.has_lib_llvm(),
            has_lld: session.toolchain.find("ld.lld", session.watch).is_ok(),
            has_unknown_llvm_option: false,
            has_other_input: false,
            has_fat_library: false,
            lacks_library: false,
        };
        if let Some(option) = llvm_options::unknown_option(session, &command.lto.llvm)? {
            // Stock's wrapper has options of its own, which its linkers lack.
            let name = option.to_string();
            ensure!(
                !command.lto.is_the_wrappers,
                ForStock(format!("device option {}", name.split('=').next().unwrap_or_default()))
            );
            given.has_unknown_llvm_option = true;
        }
        let OwnInputs { modules: own, repeats } =
            OwnInputs::read(session, target, &mut command.line, &mut given)?;
        modules.extend(own);
        if family == Family::Amdgpu && modules.iter().any(|module| module.scanned().has_requests) {
            // Its linker would compile that library, with none of the wrapper's options.
            ensure!(!command.lto.is_the_wrappers, ForStock(ASKS_FOR_LIBRARY.into()));
            given.has_other_input = true;
        }
        let route = route::route(&command, &given);
        Ok(ImageLink {
            session,
            target: target.clone(),
            family,
            modules,
            extracted,
            repeats,
            command,
            route,
        })
    }

    /// Takes the image from the cache, or else makes it.
    pub fn link(&self, mut basis: Basis) -> Result<Staged<Image>> {
        let session = self.session;
        for module in &self.modules {
            let name = format!("device code for {} in {}", self.target, self.origin(module));
            session.recorder.fact(name, &module.scanned().hash);
        }
        basis.doubts.extend(self.doubts()?);
        let grain = session.settings.split;
        let image = match self.route.caching {
            _ if !basis.is_cacheable() => self.cached_as_made(&mut basis, None, grain),
            Caching::ByFootprint => self.cached_by_footprint(&mut basis),
            _ => self.cached_as_made(&mut basis, Some(self.key(grain)?), grain),
        };
        let mut image = image.with_context(|| format!("device link for {}", self.target))?;
        ensure!(
            image.side_files.is_empty() || self.command.side_files.is_some(),
            "a cached image names files that this link does not write"
        );
        image.side_files.iter().try_for_each(OutputFile::write)?;
        let describe = |(fault, module): &(String, usize)| {
            Some(format!("{fault} {}", self.origin(self.modules.get(*module)?)))
        };
        let faults = image.left_out.faults.iter().take(MOST_FAULTS_SHOWN);
        image.left_out.described = faults.filter_map(describe).collect();
        session.recorder.image(self.report(image.units, image.refusal.as_ref()));
        Ok(basis.with(image))
    }

    /// What [`ImageLink::link`] would report.
    pub fn foresee(&self, mut basis: Basis) -> Result<Staged<ImageReport>> {
        basis.doubts.extend(self.doubts()?);
        Ok(basis.with(match self.count_units()? {
            Ok(units) => self.report(units, None),
            Err(refusal) => self.report(1, Some(&refusal)),
        }))
    }

    /// Why the image may not be cached, as far as that is known before it is made.
    pub fn doubts(&self) -> Result<Vec<Uncacheable>> {
        let mut doubts: Vec<_> = self.tools()?.iter().filter_map(|tool| tool.doubt()).collect();
        doubts.extend(self.session.keeps_files().then(|| Uncacheable::because("--save-temps")));
        let asking = self
            .modules
            .iter()
            .find(|module| module.scanned().has_requests && self.family != Family::Nvptx);
        doubts
            .extend(asking.map(|module| Uncacheable::about(ASKS_FOR_LIBRARY, self.origin(module))));
        if let Caching::No(doubt) = &self.route.caching {
            doubts.push(doubt.clone());
        }
        Ok(doubts)
    }

    fn report(&self, units: usize, refusal: Option<&Refusal>) -> ImageReport {
        let not_split = refusal.map(|Refusal { obstacle, module }| NotSplit {
            cause: obstacle.to_string(),
            file: module
                .and_then(|number| self.modules.get(number))
                .map(|module| self.origin(module)),
            remedy: obstacle.remedy().to_owned(),
        });
        ImageReport::new(self.target.to_string(), units, not_split)
    }

    /// Builds the image unless `key` has it, and stores it unless a doubt comes up.
    pub fn cached_as_made(
        &self,
        basis: &mut Basis,
        key: Option<KeyBuilder>,
        grain: Option<Grain>,
    ) -> Result<Image> {
        let mut build = || {
            let Built { image, doubts, .. } = self.build(grain)?;
            let keep = doubts.is_empty() && self.session.tools_are_unchanged();
            basis.doubts.extend(doubts);
            Ok(Computed { value: image, keep })
        };
        match key {
            Some(key) => self.session.cache.get_or_compute(&key.finish(), build),
            None => {
                let began = Instant::now();
                let image = build()?.value;
                self.session.cache.count_miss(&kinds::IMAGE, began.elapsed());
                Ok(image)
            }
        }
    }

    /// An image whose linker finds files by itself, as a host program's does, is cached likewise.
    fn cached_by_footprint(&self, basis: &mut Basis) -> Result<Image> {
        let (session, traced, grain) =
            (self.session, &kinds::CPU_IMAGE, self.session.settings.split);
        let base = self
            .add_to_key(traced.key(), grain)?
            .field("line", &self.line_for_key())
            .field("linker environment", &environment::variables(&[environment::OF_LINKERS]))
            .finish();
        let _computing = session.cache.lock_key(&base.hash);
        if let Some((image, _, footprint)) = traced.get(session.cache, &base) {
            basis.read.merge(footprint);
            return Ok(image);
        }
        let began = Instant::now();
        let Built { image, linked, doubts } = self.build(grain)?;
        session.cache.count_miss(traced.result, began.elapsed());
        basis.doubts.extend(doubts);
        let Some(linked) = linked else { return Ok(image) };
        match self
            .footprint(&linked)?
            .and_then(|read| Ok((elf_linker::snapshot(session, &read)?, read)))
        {
            Ok((snapshot, read)) => {
                if basis.is_cacheable() && session.tools_are_unchanged() {
                    traced.put(session.cache, &base, (&read, &snapshot), &image, began.elapsed());
                }
                basis.read.merge(read);
            }
            Err(doubt) => basis.doubts.push(doubt),
        }
        Ok(image)
    }

    /// Whether a module is a member of an archive that stock's wrapper would not open.
    pub fn is_beyond_stock(&self, number: usize) -> bool {
        let module = &self.modules[number];
        number < self.extracted && module.is_member() && module.is_missed_by_stock
    }

    pub fn has_bitcode(&self) -> bool {
        self.modules.iter().any(|module| module.scanned().is_bitcode)
    }

    /// A name in the scratch directory.
    pub fn file(&self, name: &str) -> String {
        format!("{}.{name}", self.target.file_stem())
    }

    /// The user's name for a module. HIP's default driver copies `a.o` to `/tmp/a-gfx90a-1da507.o`.
    pub fn origin(&self, module: &Module) -> String {
        let name = module.path.file_name().unwrap_or_default().to_string_lossy();
        let copied = name
            .rsplit_once(&format!("-{}", self.target.processor()))
            .filter(|_| self.extracted == 0);
        match (copied, &module.object.member) {
            (Some((stem, _)), None) => format!("{stem}.o"),
            (Some((stem, _)), Some(member)) => {
                let library = stem.trim_start_matches("libbc-").trim_end_matches("-amdgcn");
                format!("{library}({member})")
            }
            (None, _) => module.origin(),
        }
    }
}

//! The link of one image: its inputs, its route, its key, and where the cache comes in.

use super::command::Command;
use super::route::{self, Caching, Circumstances, Compiler, Route};
use super::{Image, llvm_options};
use crate::args::linker::{Arg, Role};
use crate::args::split_option;
use crate::cache::{Computed, KeyBuilder};
use crate::elf_linker::{self, Linked};
use crate::format::target::{Family, Target};
use crate::input::extract::{self, Module};
use crate::input::files;
use crate::kinds;
use crate::llvm::{Codegen, Output, Product};
use crate::obstacle::Refusal;
use crate::output::OutputFile;
use crate::plan::Grain;
use crate::report::{ImageReport, NotSplit};
use crate::sched::backend::Backend;
use crate::sched::work::{self, Task, Work};
use crate::session::{ForStock, Session};
use crate::stage::{Basis, Staged, Uncacheable};
use crate::toolchain::{Tool, environment, find_cuda_tool};
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub struct ImageLink<'a> {
    pub session: &'a Session<'a>,
    pub target: Target,
    pub family: Family,
    /// Those that the wrapper has extracted, and then those that the command names.
    pub modules: Vec<Module>,
    /// How many are the wrapper's.
    pub extracted: usize,
    pub command: Command,
    pub route: Route,
}

/// How much of the way from IR to code a back end goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Both,
    Optimise,
    Generate,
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
        // A CPU image's libraries are the host's, with no device code of their own.
        if family != Family::Cpu {
            let found = files::find(&command.line, &[], session.watch)?;
            let with_modules: HashSet<_> = found.files.iter().filter_map(|file| file.arg).collect();
            for (number, arg) in command.line.args.iter_mut().enumerate() {
                // The bundler leaves an empty file for an object without device code.
                let is_empty = || arg.path().metadata().is_ok_and(|file| file.len() == 0);
                match arg.role {
                    Role::MaybeInput if with_modules.contains(&number) => arg.role = Role::Input,
                    Role::Input | Role::Library if !with_modules.contains(&number) => {
                        given.has_other_input |= arg.role == Role::Library || !is_empty()
                    }
                    _ => {}
                }
            }
            given.lacks_library = !found.missing_libraries.is_empty();
            modules.extend(extract::extract(session, &found.files, Some(target))?.value);
            // NVIDIA's libraries are host objects, which only nvlink can look into.
            given.has_fat_library =
                modules[extracted..].iter().any(|module| module.label().target != *target);
        }
        let route = route::route(&command, &given);
        Ok(ImageLink {
            session,
            target: target.clone(),
            family,
            modules,
            extracted,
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
            _ if !basis.is_cacheable() => self.cached_as_made(&mut basis, None, grain)?,
            Caching::ByFootprint => self.cached_by_footprint(&mut basis)?,
            _ => self.cached_as_made(&mut basis, Some(self.key(grain)?), grain)?,
        };
        ensure!(
            image.side_files.is_empty() || self.command.side_files.is_some(),
            "a cached image names files that this link does not write"
        );
        image.side_files.iter().try_for_each(OutputFile::write)?;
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

    /// Whether a file counts by its modules alone. HIP's default driver gives these a new name
    /// in each link, and leaves an empty one for an object without device code.
    pub fn is_only_modules(&self, path: &Path) -> bool {
        self.extracted == 0
            && (self.modules.iter().any(|module| *module.path == *path)
                || path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
                    && path.extension().is_some_and(|extension| extension == "o"))
    }

    /// The linker's arguments, with a blank for each file that counts by its modules.
    fn line_for_key(&self) -> Vec<&[OsString]> {
        let is_blank = |arg: &Arg| arg.role == Role::Input && self.is_only_modules(arg.path());
        let args = self.command.line.args.iter();
        args.map(|arg| if is_blank(arg) { &[] } else { &arg.words[..] }).collect()
    }

    pub fn key(&self, grain: Option<Grain>) -> Result<KeyBuilder> {
        // With no units to share between machines, the image itself is worth sharing.
        let is_whole = grain.is_none() || self.route.obstacle.is_some();
        let is_shared = is_whole && self.command.side_files.is_none();
        self.add_to_key(if is_shared { &kinds::WHOLE_IMAGE } else { &kinds::IMAGE }.key(), grain)
    }

    /// Adds all that the image depends on, but for the files that its linker finds by itself.
    fn add_to_key(&self, key: KeyBuilder, grain: Option<Grain>) -> Result<KeyBuilder> {
        let command = &self.command;
        let modules: Vec<_> = self
            .modules
            .iter()
            .map(|module| (module.identity(), module.object.member.is_some()))
            .collect();
        let tools: Vec<_> = self.tools()?.iter().map(|tool| tool.identity()).collect();
        // Paths are left out where they only lead to modules, which count by content. Newer cubins
        // record the directories, though.
        let is_path = |role| {
            matches!(role, Role::Input | Role::Library)
                || role == Role::SearchDir && self.family != Family::Nvptx
        };
        let options =
            command.line.args.iter().filter(|arg| !is_path(arg.role)).map(|arg| &arg.words);
        // A linker's own LTO gets these as they are spelled, and has defaults of its own.
        let spelled = command.words.iter().filter(|word| {
            let (name, _) = split_option(word);
            name.starts_with('-') && (name.contains("lto") || name.contains("plugin-opt"))
        });
        let side_files = command.side_files.as_ref().map(std::path::absolute).transpose()?;
        Ok(key
            .field("target", &self.target)
            .field("version", &self.session.toolchain.major)
            .field("modules", &(modules, self.extracted))
            .field("tools", &tools)
            .field("link options", &Vec::from_iter(options))
            .field(
                "LTO",
                &(command.lto.as_arguments(self.family), command.lto.exports_only_kernels),
            )
            .field(
                "whole LTO",
                &(Vec::from_iter(spelled), command.lto.is_the_wrappers, command.embeds_bitcode),
            )
            .field("ptxas", &(&command.ptxas.options, command.ptxas.is_debug))
            .field("split", &grain)
            .field("side files", &side_files.as_ref().map(|path| path.as_os_str()))
            .field(
                "environment",
                &environment::variables(&[environment::OF_CLANG, environment::OF_CUDA_TOOLS]),
            ))
    }

    pub fn has_bitcode(&self) -> bool {
        self.modules.iter().any(|module| module.scanned().is_bitcode)
    }

    /// Every tool that may take part in making the image.
    fn tools(&self) -> Result<Vec<Arc<Tool>>> {
        let (session, route) = (self.session, &self.route);
        let mut tools = Vec::new();
        if self.has_bitcode() {
            tools.extend(session.has_lib_llvm().then(|| session.lib_llvm()));
            if route.compiler == Compiler::Programs && route.obstacle.is_none() {
                tools.extend([session.clang(), self.optimising_linker()]);
            }
        }
        if !(self.command.embeds_bitcode && route.compiles_whole) {
            let is_nvptx = self.family == Family::Nvptx;
            let only_nvlink =
                is_nvptx && route.is_plain_link && (route.compiles_whole || !self.has_bitcode());
            tools.extend((!only_nvlink).then(|| self.linker()));
            tools.extend(
                ["ptxas", "nvlink"].iter().filter(|_| is_nvptx).map(|name| self.cuda_tool(name)),
            );
        }
        tools.into_iter().collect()
    }

    /// The program that the command runs.
    pub fn linker(&self) -> Result<Arc<Tool>> {
        match self.command.linker.to_str().filter(|name| !name.contains('/')) {
            Some(name) => self.session.llvm_tool(name),
            None => self.session.tool(self.command.linker.as_ref()),
        }
    }

    /// The linker that can compile a unit. The system's cannot stop after that, so lld stands in.
    fn optimising_linker(&self) -> Result<Arc<Tool>> {
        if self.family == Family::Cpu { self.session.llvm_tool("ld.lld") } else { self.linker() }
    }

    pub fn cuda_tool(&self, name: &str) -> Result<Arc<Tool>> {
        self.session.tool(&find_cuda_tool(
            name,
            self.command.cuda_path.as_deref(),
            self.session.watch,
        )?)
    }

    pub fn backend(&self, step: Step) -> Result<Backend> {
        let (command, mut lto) = (&self.command, self.command.lto.clone());
        if step == Step::Generate {
            lto.pipeline = Some("verify".to_owned());
        }
        let codegen = Codegen {
            triple: self.target.triple.clone(),
            cpu: if self.family == Family::Nvptx {
                self.target.arch.clone()
            } else {
                lto.cpu.clone()
            },
            features: lto.features.join(","),
            pipeline: lto.pipeline.clone().unwrap_or(format!("lto<O{}>", lto.opt_level)),
            vectorises: lto.opt_level > 1 && (lto.is_the_wrappers || self.family != Family::Nvptx),
            level: lto.codegen_level(self.family),
            product: match self.family {
                _ if step == Step::Optimise => Product::Text,
                _ if command.embeds_bitcode => Product::Bitcode,
                Family::Nvptx => Product::Ptx,
                _ => Product::Object,
            },
        };
        if self.route.compiler == Compiler::Library {
            return Ok(Backend::Library {
                library: self.session.lib_llvm()?,
                options: lto.llvm.clone(),
                codegen,
            });
        }
        // What offlink does not know may bear on LTO, so the linker that optimises gets it too.
        let is_unknown = |role| {
            matches!(role, Role::Unknown | Role::MaybeInput) && self.family == Family::Amdgpu
        };
        let unknown = command
            .line
            .args
            .iter()
            .filter(|arg| is_unknown(arg.role))
            .flat_map(|arg| arg.words.clone());
        let options =
            [command.opening.clone(), lto.as_arguments(self.family), unknown.collect()].concat();
        Backend::programs(self.session, self.optimising_linker()?, options, &codegen)
    }

    /// Runs the tasks that miss, and returns the outputs of all.
    pub fn run(
        &self,
        tasks: &[Task],
        prepare: impl Fn(usize) -> Result<Work> + Sync,
    ) -> Result<Vec<Output>> {
        work::run(
            self.session,
            &self.target.to_string(),
            tasks,
            !self.route.has_unseen_file,
            prepare,
        )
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

//! The tools that make an image, and the back end that compiles its units.

use super::image_link::ImageLink;
use super::route::Compiler;
use crate::args::linker::Role;
use crate::cache::{KeyBuilder, Kind};
use crate::format::target::Family;
use crate::ir::Precautions;
use crate::llvm::{Codegen, Output, Product};
use crate::sched::backend::Backend;
use crate::sched::work::{self, Task, Work};
use crate::toolchain::{Tool, find_cuda_tool};
use anyhow::Result;
use hashbrown::hash_map::{Entry, HashMap};
use std::sync::Arc;

/// How much of the way from IR to code a back end goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    Both,
    Optimise,
    Generate,
    /// The same, once LLVM has worked out what kernels need for the stubs that they call.
    GenerateWithStubs,
}

impl ImageLink<'_> {
    /// Every tool that may take part in making the image.
    pub(super) fn tools(&self) -> Result<Vec<Arc<Tool>>> {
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

    /// For each unit's step and precautions: its back end, and the start of its key.
    pub fn backends(
        &self,
        kind: &'static Kind,
        units: impl Iterator<Item = (Step, Precautions)>,
    ) -> Result<Vec<Arc<(Backend, KeyBuilder)>>> {
        let (mut known, mut backends) = (HashMap::new(), Vec::new());
        for choice @ (step, precautions) in units {
            if let Entry::Vacant(place) = known.entry(choice) {
                let backend = self.backend_with(step, precautions)?;
                let key = backend.add_to_key(kind.key());
                place.insert(Arc::new((backend, key)));
            }
            backends.push(known[&choice].clone());
        }
        Ok(backends)
    }

    pub fn backend(&self, step: Step) -> Result<Backend> {
        self.backend_with(step, Precautions::default())
    }

    fn backend_with(&self, step: Step, precautions: Precautions) -> Result<Backend> {
        let (command, mut lto) = (&self.command, self.command.lto.clone());
        lto.llvm.extend(precautions.llvm_options());
        match step {
            Step::Generate => lto.pipeline = Some("verify".to_owned()),
            Step::GenerateWithStubs => lto.pipeline = Some("amdgpu-attributor".to_owned()),
            Step::Both | Step::Optimise => {}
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
}

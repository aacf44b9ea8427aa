//! The `summary`, `lto` and `assemble` stages: an image's bitcode to device objects.

use super::{ImageLink, Selection};
use crate::cache::{Key, KeyBuilder};
use crate::device::diagnostics::Diagnostics;
use crate::exec::in_parallel;
use crate::format::target::Family;
use crate::format::{amdgpu_note, elf_edit, ptx, symbols};
use crate::input::extract::Module;
use crate::ir::{self, Listing, Obstacle, StandIns, Summary, Unit};
use crate::kinds;
use crate::llvm::{Codegen, Compile, Input, Job, Output, Product};
use crate::plan::Plan;
use crate::sched::work::{self, Action, Task, Work};
use crate::session::Session;
use crate::toolchain::environment;
use anyhow::{Context, Result, ensure};
use blake3::Hash;
use bstr::BString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Larger modules are mostly data, whose text would take far more memory than it saves time.
const MAX_SPLIT_MODULE: u64 = 256 << 20;

pub struct Objects {
    pub files: Vec<Vec<u8>>,
    pub diagnostics: Diagnostics,
}

pub struct Lto<'a> {
    session: &'a Session<'a>,
    link: &'a ImageLink<'a>,
    selection: &'a Selection<'a>,
    /// The selection's bitcode modules, numbered as its resolution numbers them.
    modules: Vec<&'a Module>,
    codegen: Codegen,
    listings: Vec<Mutex<Option<Arc<Listing>>>>,
}

impl<'a> Lto<'a> {
    pub fn new(link: &'a ImageLink<'a>, selection: &'a Selection<'a>) -> Self {
        let modules: Vec<_> = selection.bitcode().map(|(module, _)| module).collect();
        let given = modules.iter().flat_map(|module| module.label().features.split(','));
        let mut features: Vec<_> = given
            .map(String::from)
            .chain(link.features())
            .filter(|f| f.starts_with(['+', '-']))
            .collect();
        // The last mention of a feature wins.
        let mut seen = std::collections::HashSet::new();
        features.reverse();
        features.retain(|feature| seen.insert(feature[1..].to_owned()));
        features.sort();
        let product = match link.group.family {
            _ if link.request.device.embed_bitcode => Product::Bitcode,
            Family::Nvptx => Product::Ptx,
            _ => Product::Object,
        };
        let target = &link.group.target;
        let codegen = Codegen {
            triple: target.triple.clone(),
            cpu: target.processor().to_owned(),
            features: features.join(","),
            opt_level: link.options.opt_level,
            product,
        };
        let listings = modules.iter().map(|_| Mutex::default()).collect();
        Lto { session: link.session, link, selection, modules, codegen, listings }
    }

    fn with_settings(&self, key: KeyBuilder) -> Result<KeyBuilder> {
        let llvm = self.session.lib_llvm()?.identity();
        Ok(key
            .field("LLVM", &llvm)
            .field("options", &self.link.options.llvm)
            .field("codegen", &self.codegen))
    }

    fn compile(&self, modules: Vec<Input>, is_unit: bool) -> Result<Work> {
        let job = Job::Compile(Compile { modules, is_unit, codegen: self.codegen.clone() });
        Ok(Work {
            tool: self.session.lib_llvm()?,
            action: Action::Llvm { options: self.link.options.llvm.clone(), job },
        })
    }

    /// Compiles all the bitcode as one module, as stock does.
    pub fn whole(&self) -> Result<Objects> {
        let resolution = &self.selection.resolution;
        let fates: Vec<_> = self
            .selection
            .bitcode()
            .enumerate()
            .map(|(n, (_, symbols))| resolution.fates(n, symbols))
            .collect();
        let hashes: Vec<_> = self.modules.iter().map(|module| module.scanned().hash).collect();
        let key = self
            .with_settings(kinds::LTO.key())?
            .field("modules", &hashes)
            .field("fates", &fates)
            .finish();
        let kernels: Vec<_> =
            self.modules.iter().flat_map(|module| module.registered()).cloned().collect();
        let tasks = [Task { key, cost: 0, kernels: &kernels }];
        let outputs = work::run(self.session, &self.link.name(), &tasks, |_| {
            let input = |(module, fates): (&&Module, &Vec<_>)| {
                Ok(Input {
                    code: module.bytes(self.session, &self.session.jobs.acquire(0))?,
                    fates: fates.clone(),
                })
            };
            self.compile(self.modules.iter().zip(&fates).map(input).collect::<Result<_>>()?, false)
        })?;
        self.finish(&tasks, outputs, &[StandIns::default()])
    }

    fn module_key(&self, kind: &'static crate::cache::Kind, module: usize) -> Result<Key> {
        let llvm = self.session.lib_llvm()?.identity();
        Ok(kind
            .key()
            .field("LLVM", &llvm)
            .field("module", &self.modules[module].scanned().hash)
            .finish())
    }

    /// Has LLVM print a module, and parses that. The caller holds a job slot.
    fn read(&self, slot: &crate::exec::Slot, module: usize) -> Result<(Summary, Listing)> {
        let _span = self.session.recorder.span("summary", &self.modules[module].origin());
        let bitcode = self.modules[module].bytes(self.session, slot)?;
        let text =
            self.session.run_llvm(slot, &Job::Disassemble(bitcode)).context("in its device code");
        Ok(ir::parse(&text.with_context(|| self.modules[module].origin())?.bytes))
    }

    fn summary(&self, module: usize) -> Result<Summary> {
        let key = self.module_key(&kinds::SUMMARY, module)?;
        if let Some(summary) = self.session.cache.get(&key) {
            return Ok(summary);
        }
        let slot = self.session.jobs.acquire(self.modules[module].scanned().size * 40);
        self.session.cached(&key, || {
            let (summary, listing) = self.read(&slot, module)?;
            self.session.cache.put(
                &self.module_key(&kinds::LISTING, module)?,
                &listing,
                Duration::ZERO,
            );
            *crate::lock(&self.listings[module]) = Some(Arc::new(listing));
            Ok(summary)
        })
    }

    fn listing(&self, module: usize) -> Result<Arc<Listing>> {
        let mut slot = crate::lock(&self.listings[module]);
        if let Some(listing) = &*slot {
            return Ok(listing.clone());
        }
        let listing = self.session.cached(&self.module_key(&kinds::LISTING, module)?, || {
            Ok(self.read(&self.session.jobs.acquire(0), module)?.1)
        })?;
        Ok(slot.insert(Arc::new(listing)).clone())
    }

    pub fn summaries(&self) -> Result<Result<Vec<Summary>, Obstacle>> {
        if self.modules.iter().any(|module| module.scanned().size > MAX_SPLIT_MODULE) {
            return Ok(Err("a module of over 256 MiB".into()));
        }
        let mut order: Vec<_> = (0..self.modules.len()).collect();
        order.sort_by_key(|module| std::cmp::Reverse(self.modules[*module].scanned().size));
        let mut summaries = in_parallel(self.session.jobs.limit(), &order, |module| {
            Ok((*module, self.summary(*module)?))
        })?;
        summaries.sort_by_key(|(module, _)| *module);
        Ok(Ok(summaries.into_iter().map(|(_, summary)| summary).collect()))
    }

    fn render(
        &self,
        plan: &Plan,
        unit: &Unit,
        summaries: &[&Summary],
    ) -> Result<(Vec<Input>, StandIns)> {
        let mut listings = vec![None; self.modules.len()];
        for members in unit.members.chunk_by(|a, b| a.module == b.module) {
            listings[members[0].module] = Some(self.listing(members[0].module)?);
        }
        let (slices, stand_ins) =
            ir::render(unit, summaries, |module| listings[module].as_ref().expect("loaded above"));
        let flags = plan.flags.iter().map(|code| Input { code: code.clone(), fates: Vec::new() });
        Ok((flags.chain(slices).collect(), stand_ins))
    }

    /// A unit is cached under its exact text. Its plan, which fixes that text, leads there faster.
    fn unit_key(
        &self,
        plan: &Plan,
        unit: &Unit,
        summaries: &[&Summary],
    ) -> Result<(Hash, StandIns)> {
        let slices = unit.members.chunk_by(|a, b| a.module == b.module);
        let slices: Vec<_> = slices
            .map(|members| (self.modules[members[0].module].scanned().hash, members))
            .collect();
        let key = kinds::UNIT_KEY.key().field("LLVM", &self.session.lib_llvm()?.identity());
        self.session.cached(
            &key.field("flags", &plan.flags).field("members", &slices).finish(),
            || {
                let (inputs, stand_ins) = self.render(plan, unit, summaries)?;
                Ok((crate::cache::digest(&inputs), stand_ins))
            },
        )
    }

    pub fn split(&self, plan: &Plan, summaries: &[&Summary]) -> Result<Objects> {
        let keys = {
            let _span = self.session.recorder.span("plan", "unit keys");
            in_parallel(self.session.jobs.limit(), &plan.units, |unit| {
                self.unit_key(plan, unit, summaries)
            })?
        };
        let (texts, stand_ins): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let settings = self.with_settings(kinds::LTO.key())?;
        let task = |(unit, text): (&'_ Unit, &Hash)| {
            (settings.clone().field("unit", text).finish(), unit.cost)
        };
        let tasks = plan.units.iter().zip(&texts).map(task).zip(&plan.units);
        let tasks: Vec<_> =
            tasks.map(|((key, cost), unit)| Task { key, cost, kernels: &unit.kernels }).collect();
        let outputs = work::run(self.session, &self.link.name(), &tasks, |number| {
            let (inputs, _) = self.render(plan, &plan.units[number], summaries)?;
            ensure!(
                crate::cache::digest(&inputs) == texts[number],
                "a unit's text does not match its key"
            );
            for (slice, input) in inputs.iter().enumerate().filter(|_| self.link.request.save_temps)
            {
                self.session
                    .scratch
                    .write(&self.link.file(&format!("unit-{number}.{slice}.ll")), &input.code)?;
            }
            self.compile(inputs, true)
        })?;
        let mut objects = self.finish(&tasks, outputs, &stand_ins)?;
        if self.link.group.family == Family::Amdgpu {
            amdgpu_note::merge(&mut objects.files, |unit, name| stand_ins[unit].restore(name))?;
        }
        plan.units
            .iter()
            .zip(&objects.files)
            .try_for_each(|(unit, object)| self.check_imports(unit, object))?;
        Ok(objects)
    }

    /// Code generation can add calls, and assembly can hide them. None may reach another unit.
    fn check_imports(&self, unit: &Unit, object: &[u8]) -> Result<()> {
        for symbol in symbols::read_elf(object)?.iter().filter(|symbol| !symbol.defined) {
            let is_planned = unit.imports.contains(&symbol.name)
                || !self.selection.resolution.defines(&symbol.name);
            ensure!(is_planned, "a unit needs {}, which was not planned", symbol.name);
        }
        Ok(())
    }

    /// Assembles PTX, and puts the real names back.
    fn finish(
        &self,
        tasks: &[Task],
        outputs: Vec<Output>,
        stand_ins: &[StandIns],
    ) -> Result<Objects> {
        let mut objects = Objects { files: Vec::new(), diagnostics: Diagnostics::default() };
        let is_ptx = self.codegen.product == Product::Ptx;
        let names_go_in_ptx =
            is_ptx && self.link.options.cubins_spell_names(&self.link.group.target);
        for ((output, task), stand_ins) in outputs.into_iter().zip(tasks).zip(stand_ins) {
            objects.diagnostics.add(&stand_ins.restored(output.diagnostics.into()), task.kernels);
            let code = Vec::from(output.bytes);
            objects.files.push(if names_go_in_ptx { stand_ins.restored(code) } else { code });
        }
        if is_ptx {
            self.assemble(tasks, stand_ins, &mut objects)?;
        }
        for (object, stand_ins) in objects.files.iter_mut().zip(stand_ins) {
            if !stand_ins.is_empty() && !names_go_in_ptx {
                elf_edit::rename(object, |name| stand_ins.restore(name))?;
            }
        }
        Ok(objects)
    }

    fn assemble(
        &self,
        units: &[Task],
        stand_ins: &[StandIns],
        objects: &mut Objects,
    ) -> Result<()> {
        let (ptxas, args) = (self.link.cuda_tool("ptxas")?, &self.link.options.ptxas);
        let settings =
            kinds::ASSEMBLE.key().field("ptxas", &ptxas.identity()).field("options", args);
        let settings =
            settings.field("environment", &environment::variables(&[environment::OF_CUDA_TOOLS]));
        let key = |ptx: &[u8]| {
            settings
                .clone()
                .field("PTX", &blake3::hash(ptx))
                .field("sources", &source_stamps(ptx))
                .finish()
        };
        let tasks = objects.files.iter().zip(units);
        let tasks: Vec<_> = tasks
            .map(|(ptx, unit)| Task {
                key: key(ptx),
                cost: ptx.len() as u64,
                kernels: unit.kernels,
            })
            .collect();
        let cubins = work::run(self.session, &self.link.name(), &tasks, |number| {
            let ptx = BString::from(objects.files[number].clone());
            if self.link.request.save_temps {
                self.session.scratch.write(&self.link.file(&format!("unit-{number}.s")), &ptx)?;
            }
            Ok(Work { tool: ptxas.clone(), action: Action::Ptxas { args: args.clone(), ptx } })
        })?;
        for (number, cubin) in cubins.into_iter().enumerate() {
            let printed = stand_ins[number].restored(cubin.diagnostics.into());
            objects.diagnostics.add(&printed, units[number].kernels);
            objects.files[number] = cubin.bytes.into();
        }
        Ok(())
    }
}

/// With line information, ptxas writes the size and time of each source file into the cubin.
fn source_stamps(ptx: &[u8]) -> Vec<Option<(u64, i64)>> {
    let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.mtime()));
    ptx::source_files(ptx).map(stamp).collect()
}

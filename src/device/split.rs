//! The `lto` stage of a split image: plans its units, and compiles those that are not in the cache.

use super::Unplanned;
use super::assemble::{Compiled, Objects};
use super::callees::Optimised;
use super::image_link::ImageLink;
use super::misplaced::Review;
use super::route::Compiler;
use super::selection::Selection;
use super::summaries::Summaries;
use super::tools::Step;
use super::unit_texts::{UnitKey, UnitTexts};
use crate::cache::Kind;
use crate::exec::in_parallel;
use crate::format::target::Family;
use crate::format::{amdgpu_note, symbols};
use crate::ir::{self, Entry, Member, Part, Role, Summary, Unit, scaffold};
use crate::llvm::{Output, Source};
use crate::obstacle::Refusal;
use crate::plan::{self, Cutting, Grain, Plan, Program};
use crate::sched::work::Task;
use crate::{kernels, kinds, lock};
use anyhow::{Result, ensure};
use bstr::BString;
use hashbrown::HashSet;
use std::collections::BTreeSet;
use std::sync::Mutex;

/// An object with OpenMP's source locations. Nothing in it is optimised, and it holds paths.
static LAST_UNIT: Kind = kinds::helper("lto", "last unit");
/// Giving the callers a function can show them more that they call by name, and so on.
const MOST_PLANS: usize = 4;

pub struct Split<'a> {
    link: &'a ImageLink<'a>,
    selection: &'a Selection<'a>,
    source: Summaries<'a>,
    summaries: Vec<Summary>,
    grain: Grain,
    cutting: Cutting,
    /// The kernels that a finished image has shown to have no bound on their stacks.
    unbounded: HashSet<Entry>,
    pub plan: Plan,
}

impl<'a> Split<'a> {
    pub fn plan(
        link: &'a ImageLink<'a>,
        selection: &'a Selection<'a>,
        grain: Grain,
    ) -> Result<Result<Self, Refusal>> {
        let source = Summaries::new(link, selection.bitcode().collect())?;
        let summaries = source.all()?;
        // Older versions lay out work-group memory too late for units to agree on it. Cuts also rely on the optimiser.
        let can_cut = link.session.toolchain.major >= 19 && link.command.lto.opt_level > 0;
        let cutting = if can_cut { Cutting::AllBut(HashSet::new()) } else { Cutting::Nothing };
        let (unbounded, plan) = Default::default();
        let mut split =
            Split { link, selection, source, summaries, grain, cutting, unbounded, plan };
        Ok(split.make_plan().map(|()| split))
    }

    fn make_plan(&mut self) -> Result<(), Refusal> {
        let (link, modules) = (self.link, &self.source.modules);
        let _span = link.session.recorder.span("plan", &link.target.to_string());
        let is_in_archive: Vec<_> =
            modules.iter().map(|taken| taken.module.object.member.is_some()).collect();
        let program = Program {
            summaries: &Vec::from_iter(&self.summaries),
            is_in_archive: &is_in_archive,
            resolution: &self.selection.resolution,
            family: link.family,
            unbounded: &self.unbounded,
            overlooks_memory: link.session.toolchain.profile.overlooks_memory,
            is_optimised: link.command.lto.opt_level > 0,
            exports_only_kernels: link.command.lto.exports_only_kernels,
            is_compiled_by_programs: link.route.compiler == Compiler::Programs,
        };
        self.plan = plan::plan(&program, self.grain, &self.cutting).map_err(|refusal| Refusal {
            module: refusal.module.map(|module| modules[module].number),
            ..refusal
        })?;
        Ok(())
    }

    pub fn has_callees(&self) -> bool {
        self.plan.units.iter().any(|unit| unit.part == Part::Callees)
    }

    /// Plans again, so that no call crosses units.
    pub fn stop_cutting(&mut self) -> Result<(), Refusal> {
        self.cutting = Cutting::Nothing;
        self.make_plan()
    }

    /// Plans again if `image` has a kernel without a bound on its stack, from which this plan may have
    /// hidden a value. Returns whether that has changed any unit.
    pub fn reconsider(&mut self, image: &[u8]) -> Result<Result<bool, Refusal>> {
        if self.link.family == Family::Cpu {
            return Ok(Ok(false));
        }
        let names = kernels::without_stack_bound(image)?;
        let members = self.plan.units.iter().flat_map(|unit| &unit.members);
        let unbounded =
            members.filter(|member| !names.is_empty() && names.contains(&self.symbol(member)));
        let unforeseen =
            unbounded.map(Member::entry).filter(|entry| !self.plan.fragile.contains(entry));
        let known = self.unbounded.len();
        self.unbounded.extend(Vec::from_iter(unforeseen));
        if self.unbounded.len() == known {
            return Ok(Ok(false));
        }
        let before = std::mem::take(&mut self.plan.units);
        Ok(self.make_plan().map(|()| self.plan.units != before))
    }

    pub fn compile(&mut self) -> Result<Objects> {
        let (mut outputs, mut keys) = self.optimise(&self.plan.units, &kinds::LTO, "unit")?;
        for round in 1.. {
            let review = Review {
                units: &self.paired(&keys, &mut outputs),
                is_amd: self.link.family == Family::Amdgpu,
                behind_pointers: &self.plan.behind_pointers,
                symbol: &|member| self.symbol(member),
            };
            let found = review.misplaced();
            match &mut self.cutting {
                _ if found.is_empty() => break,
                Cutting::AllBut(excepted) if round < MOST_PLANS => excepted.extend(found),
                cutting => *cutting = Cutting::Nothing,
            }
            self.make_plan().map_err(|refusal| Unplanned(refusal.obstacle.to_string()))?;
            (outputs, keys) = self.optimise(&self.plan.units, &kinds::LTO, "unit")?;
        }
        self.link.generate_code(self.paired(&keys, &mut outputs))?;
        let mut objects = self.finish(&self.plan.units, outputs, &keys, "unit")?;
        let finished = Vec::from_iter(self.plan.units.iter().zip(&objects.files));
        let jobs = self.link.session.jobs.limit();
        let imports = in_parallel(jobs, &finished, |(unit, object)| self.check(unit, object))?;
        let last = self.plan.last_units(BTreeSet::from_iter(imports.iter().flatten()).into_iter());
        if !last.is_empty() {
            let (outputs, their_keys) = self.optimise(&last, &LAST_UNIT, "data")?;
            objects.files.extend(self.finish(&last, outputs, &their_keys, "data")?.files);
            keys.extend(their_keys);
        }
        if self.link.family == Family::Amdgpu {
            let rename = |unit: usize, name: &[u8]| keys[unit].stand_ins.restore(name);
            amdgpu_note::merge(&mut objects.files, scaffold::PROBE, rename)?;
        }
        Ok(objects)
    }

    fn paired<'o>(&'o self, keys: &'o [UnitKey], outputs: &'o mut [Output]) -> Vec<Optimised<'o>> {
        let units = self.plan.units.iter().zip(keys).zip(outputs);
        units.map(|((unit, key), output)| Optimised { unit, key, output }).collect()
    }

    /// Makes code of the units that stand alone, and optimised text of the others.
    fn optimise(
        &self,
        units: &[Unit],
        kind: &'static Kind,
        name: &str,
    ) -> Result<(Vec<Output>, Vec<UnitKey>)> {
        let (link, session) = (self.link, self.link.session);
        let (source, summaries, flags) = (&self.source, &self.summaries, &self.plan.flags);
        let texts = UnitTexts { link, source, summaries, flags, waiting: Mutex::default() };
        let span = session.recorder.span("plan", "unit keys");
        let keys = in_parallel(session.jobs.limit(), units, |unit| texts.key(unit))?;
        drop(span);
        let step = |unit: &Unit| if unit.part == Part::Alone { Step::Both } else { Step::Optimise };
        let backends = link.backends(kind, units.iter().map(|it| (step(it), it.precautions)))?;
        let tasks = units.iter().zip(&keys).zip(&backends).map(|((unit, key), backend)| Task {
            key: backend.1.clone().field("unit", &key.text).finish(),
            cost: unit.cost,
            kernels: &unit.kernels,
        });
        let missed = Mutex::new(BTreeSet::new());
        let outputs = link.run(&Vec::from_iter(tasks), |number| {
            lock(&missed).insert(number);
            let source = texts.take(&units[number], &keys[number])?;
            if let (Source::Unit { text, .. }, true) = (&source, session.keeps_files()) {
                session.scratch.write(link.file(&format!("{name}-{number}.ll")), text)?;
            }
            Ok(backends[number].0.work(source))
        })?;
        if *kind == kinds::LTO {
            let missed: Vec<_> = lock(&missed).iter().map(|number| &units[*number]).collect();
            let settings = link.backend(Step::Both)?.add_to_key(kind.key()).finish();
            super::reasons::record(link, source, summaries, settings, &missed);
        }
        Ok((outputs, keys))
    }

    fn finish(
        &self,
        units: &[Unit],
        outputs: Vec<Output>,
        keys: &[UnitKey],
        name: &str,
    ) -> Result<Objects> {
        let compiled = outputs.into_iter().zip(units).zip(keys);
        let compiled = compiled.map(|((output, unit), key)| Compiled {
            output,
            stand_ins: &key.stand_ins,
            kernels: &unit.kernels,
        });
        self.link.finish(self.link.backend(Step::Both)?.product(), compiled.collect(), name)
    }

    /// The name that a member has in the image, if it is not private.
    fn symbol(&self, member: &Member) -> BString {
        let global = &self.summaries[member.module].globals[member.global];
        member.promoted.clone().unwrap_or_else(|| global.name.clone())
    }

    /// Checks that an object defines what its unit exposes, and needs no other definition than was
    /// planned: code generation can add calls, and assembly can hide them. Returns what it needs.
    fn check(&self, unit: &Unit, object: &[u8]) -> Result<Vec<BString>> {
        let with_role = |wanted: fn(&Role) -> bool| {
            unit.members.iter().filter(move |m| wanted(&m.role)).map(|member| self.symbol(member))
        };
        let imports: HashSet<_> = with_role(|role| matches!(role, Role::Imported { .. })).collect();
        let mut exposed: HashSet<_> =
            with_role(|role| matches!(role, Role::Exposed { .. })).collect();
        // AMD objects define no work-group memory, though their debug information may name it.
        let is_in_workgroup = |name: &BString| {
            let mut globals =
                unit.members.iter().map(|m| &self.summaries[m.module].globals[m.global]);
            globals
                .any(|global| global.name == *name && global.address_space == ir::WORKGROUP_MEMORY)
        };
        let mut needed = Vec::new();
        for symbol in symbols::read_elf(object)?.into_iter().filter(|symbol| !symbol.local) {
            // A cubin lists a texture as undefined, though it defines it.
            let is_exposed = exposed.contains(&symbol.name);
            if symbol.defined || is_exposed && self.link.family == Family::Nvptx {
                exposed.remove(&symbol.name);
                continue;
            }
            // On a CPU, any code may call the one real definition.
            let is_planned = imports.contains(&symbol.name)
                || self.selection.resolution.prevailing(&symbol.name).is_none()
                || self.link.family == Family::Amdgpu && is_in_workgroup(&symbol.name)
                || self.link.family == Family::Cpu && self.plan.exposed.contains(&symbol.name);
            ensure!(
                is_planned,
                Unplanned(format!("a unit needs {}, which was not planned", symbol.name))
            );
            needed.push(symbol.name);
        }
        match exposed.iter().min() {
            Some(name) => Err(Unplanned(format!("a unit does not define {name}")).into()),
            None => Ok(needed),
        }
    }
}

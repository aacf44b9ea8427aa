//! Generates code for the units that were only optimised: those with calls between them, or constructors.
//!
//! This second step is cached by the optimised text, which many edits to a header leave as it is.
//! Callees come first, since on AMD GPUs their callers' kernels must know what they need.

use super::Unplanned;
use super::coverage::{self, Needs};
use super::image_link::ImageLink;
use super::stubs::{Callee, Stubs};
use super::tools::Step;
use super::unit_texts::UnitKey;
use crate::cache::{Kind, digest};
use crate::exec::in_parallel;
use crate::format::elf_edit;
use crate::format::target::Family;
use crate::ir::scaffold::{self, PROBE};
use crate::ir::{Calls, Entry, Member, Part, Unit, accesses, by_name, priorities};
use crate::llvm::{Output, Source};
use crate::sched::work::Task;
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use hashbrown::HashMap;

static CODE: Kind = Kind { stage: "lto", name: "code", counted: false, remote: true };

/// LLVM takes a variable apart if code names up to 16 fixed parts of it. They have at most this size in all.
const MOST_IN_PARTS: u32 = 256;

pub struct Optimised<'a> {
    pub unit: &'a Unit,
    pub key: &'a UnitKey,
    /// Text, which becomes code.
    pub output: &'a mut Output,
}

impl Optimised<'_> {
    /// The functions that it calls or defines for calls by name across AMD units, as it spells them.
    pub fn by_name(&self) -> impl Iterator<Item = (Entry, &BString)> {
        let members = self.unit.members.iter().filter(|member| member.is_called_by_name());
        members.map(Member::entry).zip(&self.key.by_name)
    }

    /// `more` is a symbol that `text` defines besides those that were planned.
    fn source(&self, text: BString, more: Option<BString>) -> Source {
        Source::Unit { text, exposed: self.key.exposed.iter().cloned().chain(more).collect() }
    }

    fn replace_text(&mut self, code: Output) {
        self.output.bytes = code.bytes;
        self.output.diagnostics.extend(code.diagnostics.iter());
    }
}

/// What the callees of an AMD image need.
#[derive(Default)]
struct AllNeeds {
    of_units: Vec<Needs>,
    by_name: HashMap<Entry, Callee>,
}

impl ImageLink<'_> {
    /// Passes over the units that stand alone, which are code already.
    pub(super) fn generate_code(&self, mut units: Vec<Optimised>) -> Result<()> {
        units.retain(|optimised| optimised.unit.part != Part::Alone);
        if units.is_empty() {
            return Ok(());
        }
        let (mut callees, mut callers): (Vec<_>, Vec<_>) =
            units.into_iter().partition(|optimised| optimised.unit.part == Part::Callees);
        callers
            .iter_mut()
            .for_each(|unit| priorities::restore(&mut unit.output.bytes, self.family));
        match &mut callers[..] {
            [callers] if self.family == Family::Amdgpu && !callees.is_empty() => {
                let needs = self.generate_amd_callees(&mut callees, callers)?;
                self.generate_amd_callers(callers, &needs)?;
            }
            _ => {
                callers.append(&mut callees);
                let source = |unit: &Optimised| unit.source(unit.output.bytes.clone(), None);
                let outputs = self.generate(Step::Generate, &callers, source)?;
                callers.iter_mut().zip(outputs).for_each(|(unit, code)| unit.replace_text(code));
                return Ok(());
            }
        }
        // Tools take any symbol that ends like this for a kernel.
        let hide = |name: &[u8]| {
            name.strip_suffix(b".kd").filter(|name| name.starts_with_str(PROBE)).map(Vec::from)
        };
        let mut units = callees.iter_mut().chain(&mut callers);
        units.try_for_each(|unit| elf_edit::rename(&mut unit.output.bytes, hide))
    }

    fn generate_amd_callees(
        &self,
        units: &mut [Optimised],
        callers: &Optimised,
    ) -> Result<AllNeeds> {
        let survey = |Optimised { output, key, .. }: &Optimised| {
            ensure!(
                !scaffold::has_memory_of_its_own(&output.bytes),
                Unplanned("a callee has shared memory that no kernel knows of".into())
            );
            Ok(scaffold::finished_attributes(&output.bytes, &key.by_name))
        };
        let attributes = in_parallel(self.session.jobs.limit(), units, survey)?;
        let outputs = self.generate(Step::Generate, units, |unit| {
            unit.source(scaffold::finish_callees(&unit.output.bytes, &unit.key.by_name), None)
        })?;
        let first = Needs::of(&outputs[0].bytes, 0).map_err(uncovered)?;
        for (variable, _) in first.sizes().enumerate().filter(|(_, size)| *size > MOST_IN_PARTS) {
            let texts = units.iter().chain([callers]).map(|unit| unit.output.bytes.as_slice());
            ensure!(
                accesses::is_needed_whole(texts, variable),
                Unplanned("stock may keep only a part of a shared variable".into())
            );
        }
        let mut all = AllNeeds::default();
        for ((unit, code), attributes) in units.iter_mut().zip(outputs).zip(attributes) {
            let mut needs = Needs::of(&code.bytes, attributes.len()).map_err(uncovered)?;
            let callees = attributes.into_iter().zip(std::mem::take(&mut needs.by_name));
            let callees = callees.map(|(attributes, needs)| Callee { attributes, needs });
            all.by_name.extend(unit.by_name().map(|(entry, _)| entry).zip(callees));
            all.of_units.push(needs);
            unit.replace_text(code);
        }
        Ok(all)
    }

    fn generate_amd_callers(&self, unit: &mut Optimised, needs: &AllNeeds) -> Result<()> {
        let calls = Calls::in_text(&unit.output.bytes);
        let stubs = Stubs::new(unit, &calls, &needs.by_name).map_err(uncovered)?;
        let registers = coverage::most_registers(&needs.of_units);
        let step = if stubs.filling.is_empty() { Step::Generate } else { Step::GenerateWithStubs };
        let generate = |is_exact| {
            let source = |unit: &Optimised| {
                let text = by_name::fill_stubs(&unit.output.bytes, &stubs.filling, is_exact);
                let (text, table) = scaffold::finish_callers(&text, registers, &stubs.with_frames);
                unit.source(text, table)
            };
            anyhow::Ok(self.generate(step, std::slice::from_ref(unit), source)?.remove(0))
        };
        let (code, reaching) = (generate(false)?, calls.reaching_pointers());
        coverage::check(&code.bytes, |kernel| reaching.contains(kernel), &needs.of_units)
            .and_then(|()| stubs.check(&code.bytes))
            .map_err(uncovered)?;
        if stubs.may_cost_registers(&code.bytes, None)? {
            ensure!(
                !stubs.may_cost_registers(&code.bytes, Some(&generate(true)?.bytes))?,
                Unplanned("a kernel may need more registers if it is cut from its callees".into())
            );
        }
        unit.replace_text(code);
        Ok(())
    }

    /// `source` makes the last changes to a unit's text. It is called again for one that misses, so
    /// that no second copy of all texts is kept.
    fn generate(
        &self,
        step: Step,
        units: &[Optimised],
        source: impl Fn(&Optimised) -> Source + Sync,
    ) -> Result<Vec<Output>> {
        let session = self.session;
        let backends = self.backends(&CODE, units.iter().map(|it| (step, it.unit.precautions)))?;
        let hashes = in_parallel(session.jobs.limit(), units, |unit| Ok(digest(&source(unit))))?;
        let tasks =
            units.iter().zip(&hashes).zip(&backends).map(|((optimised, text), backend)| Task {
                key: backend.1.clone().field("unit", text).finish(),
                cost: optimised.output.bytes.len() as u64,
                kernels: &optimised.unit.kernels,
            });
        self.run(&Vec::from_iter(tasks), |number| {
            Ok(backends[number].0.work(source(&units[number])))
        })
    }
}

fn uncovered(error: anyhow::Error) -> Unplanned {
    Unplanned(format!("{error:#}"))
}

//! Generates code for the units that were only optimised: those with calls between them, or constructors.
//!
//! This second step is cached by the optimised text, which many edits to a header leave as it is.
//! Callees come first, since on AMD GPUs their callers' kernels must know what they need.

use super::coverage::{self, Needs};
use super::image_link::ImageLink;
use super::tools::Step;
use crate::cache::{Kind, digest};
use crate::exec::in_parallel;
use crate::format::elf_edit;
use crate::format::target::Family;
use crate::ir::scaffold::{self, PROBE};
use crate::ir::{Calls, Part, Unit, priorities};
use crate::llvm::{Output, Source};
use crate::sched::work::Task;
use anyhow::{Result, anyhow};
use bstr::BString;

static CODE: Kind = Kind { stage: "lto", name: "code", counted: false, remote: true };

/// The finished units do not fit together.
#[derive(Debug)]
pub struct Uncovered(anyhow::Error);

impl std::error::Error for Uncovered {}

impl std::fmt::Display for Uncovered {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Optimised<'a> {
    pub unit: &'a Unit,
    /// The symbols that its object must define.
    pub exposed: &'a [BString],
    /// Text, which becomes code.
    pub output: &'a mut Output,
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
        if self.family != Family::Amdgpu || callees.is_empty() {
            callers.append(&mut callees);
            return self.generate(&mut callers, |text| (text.into(), None));
        }
        if callees.iter().any(|unit| scaffold::has_memory_of_its_own(&unit.output.bytes)) {
            return Err(
                Uncovered(anyhow!("a callee has shared memory that no kernel knows of")).into()
            );
        }
        self.generate(&mut callees, |text| (scaffold::finish_callees(text), None))?;
        let needs = callees.iter().map(|unit| Needs::of(&unit.output.bytes));
        let needs: Vec<_> = needs.collect::<Result<_>>().map_err(Uncovered)?;
        // Tools take any symbol that ends like this for a kernel.
        let hide = |name: &[u8]| {
            (name.strip_suffix(b".kd") == Some(PROBE.as_bytes())).then(|| PROBE.into())
        };
        callees.iter_mut().try_for_each(|unit| elf_edit::rename(&mut unit.output.bytes, hide))?;
        let registers = coverage::most_registers(&needs);
        let calls = Calls::in_text(callers.first().map_or(&[], |unit| &unit.output.bytes));
        self.generate(&mut callers, |text| scaffold::finish_callers(text, registers))?;
        let reaching = calls.reaching_pointers();
        let check = |unit: &Optimised| {
            coverage::check(&unit.output.bytes, |kernel| reaching.contains(kernel), &needs)
        };
        Ok(callers.iter().try_for_each(check).map_err(Uncovered)?)
    }

    /// `finish` makes the last changes to a text, and may name a symbol that it then defines too.
    fn generate(
        &self,
        units: &mut [Optimised],
        finish: impl Fn(&[u8]) -> (BString, Option<BString>) + Sync,
    ) -> Result<()> {
        let (session, backend) = (self.session, self.backend(Step::Generate)?);
        let source = |unit: &Optimised| {
            let (text, more) = finish(&unit.output.bytes);
            Source::Unit { text, exposed: unit.exposed.iter().cloned().chain(more).collect() }
        };
        let hashes = in_parallel(session.jobs.limit(), units, |unit| Ok(digest(&source(unit))))?;
        let settings = backend.add_to_key(CODE.key());
        let tasks = units.iter().zip(&hashes).map(|(optimised, text)| Task {
            key: settings.clone().field("unit", text).finish(),
            cost: optimised.output.bytes.len() as u64,
            kernels: &optimised.unit.kernels,
        });
        let outputs =
            self.run(&Vec::from_iter(tasks), |number| Ok(backend.work(source(&units[number]))))?;
        for (unit, output) in units.iter_mut().zip(outputs) {
            unit.output.bytes = output.bytes;
            unit.output.diagnostics.extend(output.diagnostics.iter());
        }
        Ok(())
    }
}

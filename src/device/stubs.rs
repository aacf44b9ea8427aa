//! The stubs for AMD functions that kernels call by name across units: what they must seem to use,
//! and whether the finished kernels have it.

use super::callees::Optimised;
use super::coverage::{self, Allowance};
use crate::ir::by_name::{self, Stub, Usage};
use crate::ir::{Calls, Entry};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use hashbrown::HashMap;
use std::collections::{BTreeMap, BTreeSet};

/// What compiling a function has shown.
pub struct Callee {
    pub attributes: BString,
    pub needs: Allowance,
}

pub struct Stubs<'a> {
    pub filling: HashMap<BString, Stub>,
    /// Those that must seem to use a stack.
    pub with_frames: Vec<BString>,
    /// The callees of each kernel that has any.
    callees: BTreeMap<&'a BString, Vec<&'a Allowance>>,
}

const AMOUNTS: [fn(&mut Usage) -> &mut u64; 4] = [
    |usage| &mut usage.registers.vector,
    |usage| &mut usage.registers.accumulator,
    |usage| &mut usage.registers.scalar,
    |usage| &mut usage.stack,
];

impl<'a> Stubs<'a> {
    /// A stub uses only what its function needs the most of among some kernel's callees. So most
    /// edits leave the kernels' text as it is.
    pub fn new(
        callers: &Optimised,
        calls: &'a Calls,
        compiled: &'a HashMap<Entry, Callee>,
    ) -> Result<Self> {
        let (mut filling, mut needs) = (HashMap::new(), HashMap::new());
        for (entry, name) in callers.by_name() {
            let callee = compiled.get(&entry).context("a stub has no function")?;
            ensure!(!callee.needs.figures.has_dynamic_stack, "a callee's stack has no bound");
            let attributes = callee.attributes.clone();
            filling.insert(name.clone(), Stub { attributes, usage: Usage::default() });
            needs.insert(name, &callee.needs);
        }
        let mut callees = BTreeMap::new();
        for kernel in calls.kernels() {
            let called: BTreeSet<_> = calls.by(kernel).filter(|f| needs.contains_key(f)).collect();
            for amount in AMOUNTS {
                let with_amount = |name| (*amount(&mut { needs[name].usage }), name);
                if let Some((most, name)) = called.iter().map(with_amount).max() {
                    filling
                        .entry((*name).clone())
                        .and_modify(|stub| *amount(&mut stub.usage) = most);
                }
            }
            let called: Vec<_> = called.iter().map(|name| needs[name]).collect();
            callees.extend((!called.is_empty()).then_some((kernel, called)));
        }
        let framed = filling.iter().filter(|(_, stub)| stub.usage.stack > 0);
        let with_frames = framed.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>();
        Ok(Stubs { filling, with_frames: with_frames.into_iter().collect(), callees })
    }

    /// Checks the callers' finished object.
    pub fn check(&self, object: &[u8]) -> Result<()> {
        let (kernels, layout) = (coverage::allowances(object)?, coverage::layout(object)?);
        let find = |name: &[u8]| kernels.get(name).context("a kernel is missing");
        // A kernel's own frame could hide that a stub's is too small.
        for (number, name) in self.with_frames.iter().enumerate() {
            let probe = find(by_name::probe_name(number).as_bytes())?;
            let wanted = self.filling[name].usage.stack;
            let is_enough = probe.usage.stack >= wanted && !probe.figures.has_dynamic_stack;
            ensure!(is_enough, "a stub lacks the frame of its function");
        }
        for (name, callees) in &self.callees {
            let kernel = find(name)?;
            kernel.hold(name, &layout)?;
            callees.iter().try_for_each(|callee| kernel.cover_by_name(name, callee))?;
        }
        Ok(())
    }

    /// Whether some kernel might do with less in a whole program. There, it may keep values in any
    /// register that its callees leave alone; here, only in those that all functions preserve.
    /// It is sure to need what its callees need, and what it needs in the object `at_least`.
    pub fn may_cost_registers(&self, object: &[u8], at_least: Option<&[u8]>) -> Result<bool> {
        let kernels = coverage::allowances(object)?;
        let bounds = at_least.map(coverage::allowances).transpose()?.unwrap_or_default();
        Ok(self.callees.iter().any(|(name, callees)| {
            let Some(Allowance { figures, .. }) = kernels.get(*name) else { return true };
            let own = bounds.get(*name).filter(|own| figures.spills <= own.figures.spills);
            let least = || callees.iter().copied().chain(own).map(|bound| bound.figures);
            least().all(|bound| figures.allocated_registers > bound.allocated_registers)
                || least().all(|bound| figures.scalar_occupancy < Some(bound.occupancy))
        }))
    }
}

//! Decides what each unit holds. `docs/splitting.md` gives the rules and their reasons.
//!
//! Each unit has private copies of the functions that it reaches. A variable whose identity matters
//! is defined by one unit and imported by the rest. The shared unit has all code that involves
//! function pointers, but for the callees that are cut from it. Data units have the variables that
//! several units use.

mod callers;
mod checks;
mod cuts;
mod facts;
mod fragile;
mod graph;
mod grouping;
mod layout;
mod neighbours;
mod overlooked;
mod precautions;
mod reductions;
mod risks;
mod sequential;
mod stack;
mod unused;

pub use cuts::Cutting;
pub use grouping::Grain;

use crate::format::target::Family;
use crate::ir::{Entry, Flags, Member, Summary, Unit};
use crate::obstacle::{Obstacle, Refusal};
use crate::resolve::Resolution;
use bstr::BString;
use facts::Facts;
use graph::Graph;
use hashbrown::HashSet;
use std::collections::BTreeMap;

pub struct Program<'a> {
    /// In the order in which `resolution` numbers them.
    pub summaries: &'a [&'a Summary],
    pub is_in_archive: &'a [bool],
    pub resolution: &'a Resolution,
    pub family: Family,
    /// Whether the link hides functions that are not kernels, and unused vtables, as HIP's default driver asks.
    pub exports_only_kernels: bool,
    pub is_compiled_by_programs: bool,
    /// See [`crate::toolchain::Profile`].
    pub overlooks_memory: bool,
    /// Not at `-O0`, where a function's code is the same whatever else its module holds.
    pub is_optimised: bool,
    /// The kernels that an earlier plan's image has shown to have no bound on their stacks.
    pub unbounded: &'a HashSet<Entry>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub units: Vec<Unit>,
    pub flags: Flags,
    /// Whether the whole program might drop a reference that a unit keeps: it could work out the value
    /// of an import, or find that a variable has lost its last user.
    pub hides_values: bool,
    /// The symbols that some unit defines for others.
    pub exposed: HashSet<BString>,
    /// The callees that other units are meant to reach only through pointers.
    pub behind_pointers: HashSet<Entry>,
    /// The definitions from whose units no value is hidden.
    pub fragile: HashSet<Entry>,
    /// By the names under which units import them.
    on_demand: BTreeMap<BString, OnDemand>,
}

/// A variable that the image has only if compiled code still refers to it.
#[derive(Debug)]
struct OnDemand {
    /// Which of the last units would define it.
    unit: usize,
    /// The variable, and what it points to.
    members: Vec<Member>,
}

pub fn plan(program: &Program, grain: Grain, cutting: &Cutting) -> Result<Plan, Refusal> {
    for (module, summary) in program.summaries.iter().enumerate() {
        if let Some(obstacle) = &summary.obstacle {
            return Err(obstacle.clone().in_module(module));
        }
    }
    let flags = Flags::of_program(program.summaries)?;
    let graph = Graph::new(program)?;
    let facts = Facts::gather(&graph, program)?;
    let cuts = cuts::Cuts::choose(&facts, grain, cutting);
    let layout = layout::Layout::new(program, &facts, &cuts, grain);
    neighbours::check(&facts, layout.shared_roots(), &cuts)?;
    let units = layout.units();
    if units.is_empty() {
        return Err(Obstacle::NoKernels.into());
    }
    Ok(Plan {
        units,
        flags,
        hides_values: layout.hides_values() || program.exports_only_kernels,
        exposed: layout.exposed_names(),
        behind_pointers: cuts
            .callees
            .iter()
            .filter(|node| !cuts.called_by_name.contains(*node))
            .map(|node| graph.nodes[*node].entry())
            .collect(),
        fragile: facts.fragile.nodes.iter().map(|node| graph.nodes[*node].entry()).collect(),
        on_demand: layout.on_demand(),
    })
}

impl Plan {
    /// The units that define what is `needed` on demand. Most of that is source locations, whose
    /// paths and lines are kept out of the units that are optimised.
    pub fn last_units<'a>(&self, needed: impl Iterator<Item = &'a BString>) -> Vec<Unit> {
        let (mut units, mut seen) = (BTreeMap::<_, Unit>::new(), HashSet::new());
        for OnDemand { unit, members } in needed.filter_map(|name| self.on_demand.get(name)) {
            let new = members.iter().filter(|member| seen.insert((unit, member.entry())));
            units.entry(unit).or_default().members.extend(new.cloned());
        }
        units.into_values().collect()
    }
}

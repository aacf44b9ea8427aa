//! Decides what each unit holds. `docs/splitting.md` gives the rules and their reasons.
//!
//! No call crosses units: each has private copies of the functions that it reaches. A variable
//! whose identity matters is defined by one unit and imported by the rest. One unit, the shared
//! one, has the variables that several use and all code that involves function pointers.

mod graph;
mod grouping;

pub use grouping::Grain;

use crate::format::symbols::Visibility;
use crate::format::target::Family;
use crate::ir::{Member, Obstacle, Shape, Summary, Unit, Use, stand_ins};
use crate::resolve::{Fate, Resolution};
use bstr::BString;
use graph::{Graph, Node};
use std::collections::HashMap;

const SHARED_UNIT: usize = 0;
/// On both kinds of GPU: memory that lives for one launch of one work-group.
const WORKGROUP_MEMORY: u32 = 3;
/// 64 KiB for the whole image.
const NVPTX_CONSTANT_BANK: u32 = 4;
/// In bytes of IR text. The value of a larger constant is not repeated in each unit.
const SMALL_CONSTANT: u32 = 16 << 10;

/// OpenMPOpt adds calls to these when it rewrites a kernel, so no input need refer to them.
const LATE_RUNTIME_CALLS: [&str; 7] = [
    "__kmpc_barrier_simple_generic",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
    "__kmpc_get_warp_size",
    "__kmpc_kernel_end_parallel",
    "__kmpc_kernel_parallel",
];

#[derive(Debug)]
pub struct Plan {
    pub units: Vec<Unit>,
    /// The distinct sets of module flags. Every unit gets them all, as the whole program would.
    pub flags: Vec<BString>,
    /// Whether a unit imports a variable whose value the whole program might have worked out.
    pub hides_values: bool,
}

pub fn plan(
    summaries: &[&Summary],
    resolution: &Resolution,
    family: Family,
    grain: Grain,
) -> Result<Plan, Obstacle> {
    let graph = Graph::new(summaries, resolution)?;
    let facts = Facts::gather(&graph, family)?;
    let roots = facts.roots_of_units(grain);
    let owners = facts.owners(&roots);
    let promoted = facts.promoted_names(&owners);
    let units =
        roots.iter().enumerate().map(|(unit, roots)| facts.unit(unit, roots, &owners, &promoted));
    let mut flags = Vec::new();
    for summary in summaries {
        if !flags.contains(&summary.flags) {
            flags.push(summary.flags.clone());
        }
    }
    let is_shared_secret = |(node, owner): (usize, &Option<Owner>)| {
        let global = graph.nodes[node].global;
        let is_hidden = !facts.is_root[node] || global.is_constant && global.size > SMALL_CONSTANT;
        is_hidden && owner.is_some_and(|owner| owner.is_needed_outside)
    };
    let hides_values = owners
        .iter()
        .enumerate()
        .filter(|(node, _)| !graph.is_runtime(*node))
        .any(is_shared_secret);
    Ok(Plan { units: units.filter(|unit| !unit.members.is_empty()).collect(), flags, hides_values })
}

/// The unit that holds a node's one real definition.
#[derive(Clone, Copy)]
struct Owner {
    unit: usize,
    /// Whether the definition must be a global symbol of that unit's object.
    is_needed_outside: bool,
}

struct Facts<'a> {
    graph: &'a Graph<'a>,
    family: Family,
    /// What must be in the image, in the order of the inputs.
    roots: Vec<Node>,
    is_root: Vec<bool>,
    is_only_loaded: Vec<bool>,
    /// Whether the program, rather than the runtime, can get hold of its address.
    is_addressed: Vec<bool>,
    involves_pointers: Vec<bool>,
}

impl<'a> Facts<'a> {
    fn gather(graph: &'a Graph<'a>, family: Family) -> Result<Self, Obstacle> {
        let count = graph.nodes.len();
        let mut facts = Facts {
            graph,
            family,
            roots: Vec::new(),
            is_root: vec![false; count],
            is_only_loaded: vec![true; count],
            is_addressed: vec![false; count],
            involves_pointers: vec![false; count],
        };
        for (node, definition) in graph.nodes.iter().enumerate() {
            match definition.global.shape {
                Shape::UsedList => {
                    definition.uses.iter().for_each(|(used, _)| facts.is_root[*used] = true)
                }
                Shape::Structors => facts.is_root[node] = true,
                _ => facts.is_root[node] |= definition.is_exported(),
            }
        }
        let is_real = |node: &Node| {
            graph.nodes[*node].global.shape != Shape::OffloadEntry && !facts.is_per_launch(*node)
        };
        facts.roots = (0..count).filter(|node| facts.is_root[*node]).filter(is_real).collect();
        let live = graph.reach(facts.roots.iter().copied(), |_| true);
        live.iter().try_for_each(|node| facts.check(*node))?;
        facts.trace_uses(&live);
        Ok(facts)
    }

    fn is_per_launch(&self, node: Node) -> bool {
        self.family != Family::Cpu
            && self.graph.nodes[node].global.address_space == WORKGROUP_MEMORY
    }

    fn check(&self, node: Node) -> Result<(), Obstacle> {
        let definition = &self.graph.nodes[node];
        let is_own_function = |used: Node| {
            let target = &self.graph.nodes[used];
            target.module == definition.module && target.global.shape == Shape::Function
        };
        if definition.global.shape == Shape::Alias
            && !matches!(definition.uses[..], [(used, _)] if is_own_function(used))
        {
            return Err("an alias of something other than a function".into());
        }
        if !definition.is_code()
            && definition.uses.iter().any(|(used, _)| self.is_per_launch(*used))
        {
            return Err("a variable that points to shared memory".into());
        }
        if self.family == Family::Amdgpu && definition.undefined.contains(&&b"printf"[..]) {
            return Err("OpenCL-style printf".into());
        }
        Ok(())
    }

    fn trace_uses(&mut self, live: &[Node]) {
        let nodes = &self.graph.nodes;
        let mut users = vec![Vec::new(); nodes.len()];
        let mut tainted = Vec::new();
        for &node in live {
            // The runtime calls only what its own kernel handed to it.
            if nodes[node].global.calls_indirectly && !self.graph.is_runtime(node) {
                tainted.push(node);
            }
            for &(used, how) in &nodes[node].uses {
                self.is_only_loaded[used] &= how == Use::Load;
                let target = &nodes[used];
                let is_runtimes = self.graph.is_runtime(node)
                    || nodes[node].global.is_location
                    || target.global.is_location;
                self.is_addressed[used] |= how != Use::Load && !is_runtimes;
                let stays_put = how == Use::Call || how == Use::Callback && target.global.is_local;
                if target.is_code() && (!stays_put || target.global.shape == Shape::Kernel) {
                    tainted.push(node);
                    // Its address must be that of its one real definition.
                    self.involves_pointers[used] = true;
                    if target.global.shape == Shape::Alias {
                        self.involves_pointers[target.uses[0].0] = true;
                    }
                }
                users[used].push(node);
            }
        }
        let mut is_tainted = vec![false; nodes.len()];
        while let Some(node) = tainted.pop() {
            if !std::mem::replace(&mut is_tainted[node], true) {
                self.involves_pointers[node] = true;
                tainted.extend(&users[node]);
            }
        }
    }

    /// Whether no program could tell a private copy of `node` from the original.
    fn is_copyable(&self, node: Node) -> bool {
        let definition = &self.graph.nodes[node];
        let global = definition.global;
        if definition.is_code() || self.is_per_launch(node) {
            return true;
        }
        let is_scarce = self.family == Family::Nvptx && global.address_space == NVPTX_CONSTANT_BANK;
        // `unnamed_addr` lets equal constants merge, but a pointer into one may outlive its kernel.
        let has_no_identity = self.is_only_loaded[node]
            || global.is_constant
                && global.has_unnamed_addr
                && !is_scarce
                && !self.is_addressed[node];
        // An `available_externally` variable is defined outside the image.
        let is_foreign =
            !global.is_local && definition.fate.is_none() && global.shape == Shape::Variable;
        is_foreign
            || has_no_identity
                && !self.is_root[node]
                && !global.is_placed
                && global.size <= SMALL_CONSTANT
    }

    /// The shared unit's roots come first.
    fn roots_of_units(&self, grain: Grain) -> Vec<Vec<Node>> {
        let nodes = &self.graph.nodes;
        let is_independent = |node: &&Node| {
            nodes[**node].is_code()
                && nodes[**node].is_exported()
                && !self.involves_pointers[**node]
        };
        let (independent, shared): (Vec<Node>, Vec<Node>) =
            self.roots.iter().partition(is_independent);
        let mut units = vec![shared];
        units.extend(grouping::group(self.graph, &independent, grain));

        // The optimiser rewrites a kernel's environment, constant though it is, as it compiles the kernel.
        let mut has_moved = vec![false; nodes.len()];
        for roots in &mut units[1..] {
            let names = roots.iter().flat_map(|root| {
                ["_kernel_environment", "_dynamic_environment"]
                    .map(|suffix| [&nodes[*root].global.name, suffix.as_bytes()].concat())
            });
            let environments: Vec<_> = names
                .filter_map(|name| self.graph.find(&name))
                .filter(|node| !nodes[*node].is_code())
                .collect();
            environments.iter().for_each(|node| has_moved[*node] = true);
            roots.extend(environments);
        }
        units[SHARED_UNIT].retain(|node| !has_moved[*node]);
        units
    }

    /// What a unit with these roots reaches, if it looks into what `look_into` allows.
    fn reach(&self, roots: &[Node], look_into: impl Fn(Node) -> bool) -> Vec<Node> {
        let calls_runtime = |root: &Node| {
            let kernel = &self.graph.nodes[*root];
            kernel.global.shape == Shape::Kernel
                && self
                    .graph
                    .find(b"__kmpc_target_init")
                    .is_some_and(|init| kernel.uses.iter().any(|(used, _)| *used == init))
        };
        let late = LATE_RUNTIME_CALLS.iter().filter(|_| roots.iter().any(calls_runtime));
        let late = late.filter_map(|name| self.graph.find(name.as_bytes()));
        self.graph.reach(roots.iter().copied().chain(late), look_into)
    }

    fn owners(&self, roots: &[Vec<Node>]) -> Vec<Option<Owner>> {
        let mut owners = vec![None; self.graph.nodes.len()];
        for (unit, roots) in roots.iter().enumerate() {
            roots
                .iter()
                .for_each(|root| owners[*root] = Some(Owner { unit, is_needed_outside: true }));
        }
        let is_root: Vec<_> = owners.iter().map(Option::is_some).collect();
        for (unit, roots) in roots.iter().enumerate() {
            for node in self
                .reach(roots, |_| true)
                .into_iter()
                .filter(|node| !is_root[*node] && !self.is_copyable(*node))
            {
                owners[node] = Some(match owners[node] {
                    None => Owner { unit, is_needed_outside: false },
                    Some(_) => Owner { unit: SHARED_UNIT, is_needed_outside: true },
                });
            }
        }
        owners
    }

    fn promoted_names(&self, owners: &[Option<Owner>]) -> HashMap<Node, BString> {
        let mut namesakes = HashMap::<BString, usize>::new();
        let needs_name = |node: &Node| {
            self.graph.nodes[*node].global.is_local
                && owners[*node].is_some_and(|o| o.is_needed_outside)
        };
        let name = |node: Node| {
            let base = stand_ins::plain(&self.graph.nodes[node].global.name);
            let ordinal =
                namesakes.entry(base.clone()).and_modify(|count| *count += 1).or_default();
            (node, format!("{}static{ordinal}_{base}", stand_ins::RESERVED_PREFIX).into())
        };
        (0..owners.len()).filter(needs_name).map(name).collect()
    }

    /// Whether units that import `node` may rely on its initial value.
    fn has_known_value(&self, node: Node) -> bool {
        let definition = &self.graph.nodes[node];
        let may_be_replaced = definition.global.is_interposable && definition.is_exported();
        let is_rewritten = definition.global.name.ends_with(b"_kernel_environment");
        definition.global.is_constant
            && definition.global.size <= SMALL_CONSTANT
            && !may_be_replaced
            && !is_rewritten
    }

    fn unit(
        &self,
        unit: usize,
        roots: &[Node],
        owners: &[Option<Owner>],
        promoted: &HashMap<Node, BString>,
    ) -> Unit {
        let nodes = &self.graph.nodes;
        let mut roots = roots.to_vec();
        if unit == SHARED_UNIT {
            roots.extend(
                (0..nodes.len())
                    .filter(|node| owners[*node].is_some_and(|owner| owner.unit == unit)),
            );
        }
        let is_import = |node: Node| {
            !nodes[node].is_code() && owners[node].is_some_and(|owner| owner.unit != unit)
        };
        let mut reached = self.reach(&roots, |node| !is_import(node) || self.has_known_value(node));
        reached.sort_by_key(|node| nodes[*node].module);

        let code = reached
            .iter()
            .copied()
            .filter(|node| nodes[*node].is_code() && !self.graph.is_runtime(*node));
        let mut result = Unit { cost: grouping::cost(self.graph, code), ..Unit::default() };
        for node in reached {
            let definition = &nodes[node];
            let is_exposed =
                owners[node].is_some_and(|owner| owner.unit == unit && owner.is_needed_outside);
            let visibility = match definition.fate {
                Some(Fate::Kept { visibility, .. }) => visibility,
                _ => Visibility::Hidden,
            };
            let fate = match definition.fate {
                _ if definition.global.shape == Shape::Structors => None,
                _ if is_import(node) => {
                    Some(Fate::Imported { visibility, is_known: self.has_known_value(node) })
                }
                Some(kept @ Fate::Kept { .. }) if is_exposed => Some(kept),
                _ if is_exposed => Some(Fate::Kept { visibility, unnamed_addr: false }),
                Some(Fate::Kept { unnamed_addr, .. }) => Some(Fate::Private { unnamed_addr }),
                other => other,
            };
            let promoted = promoted.get(&node).filter(|_| is_exposed || is_import(node)).cloned();
            if is_import(node) {
                result.imports.push(promoted.as_ref().unwrap_or(&definition.global.name).clone());
            } else if is_exposed && definition.global.shape == Shape::Kernel {
                result.kernels.push(definition.global.name.clone());
            }
            result.members.push(Member {
                module: definition.module,
                global: definition.index,
                fate,
                promoted,
            });
        }
        result
    }
}

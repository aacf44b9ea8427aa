//! Deals the roots out to units, and gives each variable an owner.

mod members;

use super::cuts::Cuts;
use super::facts::{Facts, SMALL_CONSTANT};
use super::graph::{Definition, Node};
use super::grouping::{self, Grain, Grouper};
use super::{OnDemand, Program, neighbours};
use crate::format::target::Family;
use crate::ir::{self, Shape};
use crate::resolve::Fate;
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// All code that involves function pointers, and the variables that point to code.
const SHARED_UNIT: usize = 0;
/// The units from here on have the other variables that the host, or more than one unit, uses.
const FIRST_DATA_UNIT: usize = 1;
/// The owner of what is defined on demand, which is compiled after the others and is not among them.
const LAST_UNIT: usize = usize::MAX;

/// In bytes of IR text. An edit to its sole user should not compile a table of this size again.
const LARGE_VARIABLE: u32 = 1 << 20;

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

/// The unit that holds a node's one real definition.
#[derive(Clone, Copy)]
struct Owner {
    unit: usize,
    /// Whether the definition must be a global symbol of that unit's object.
    is_exposed: bool,
}

pub struct Layout<'a> {
    program: &'a Program<'a>,
    facts: &'a Facts<'a>,
    cuts: &'a Cuts,
    /// What may be copied as a rule, but is one thing to callers and callees.
    in_common: HashSet<Node>,
    /// What each unit must hold, whether or not anything in it refers to that.
    roots: Vec<Vec<Node>>,
    owners: Vec<Option<Owner>>,
    /// Global names for the local symbols that are exposed.
    promoted: HashMap<Node, BString>,
}

impl<'a> Layout<'a> {
    pub fn new(
        program: &'a Program<'a>,
        facts: &'a Facts<'a>,
        cuts: &'a Cuts,
        grain: Grain,
    ) -> Self {
        let owners = vec![None; facts.graph.nodes.len()];
        // nvlink places imported work-group memory. For AMD, each unit has it at the same offset.
        let memory = cuts.memory.iter().filter(|_| facts.family == Family::Nvptx);
        let mut layout = Layout {
            program,
            facts,
            cuts,
            in_common: memory.chain(&cuts.called_by_name).copied().collect(),
            roots: Vec::new(),
            owners,
            promoted: HashMap::new(),
        };
        layout.deal_roots(grain);
        layout.choose_owners();
        layout.name_exposed_locals();
        layout
    }

    fn deal_roots(&mut self, grain: Grain) {
        let (facts, graph) = (self.facts, self.facts.graph);
        let is_independent =
            |node: &&Node| graph.nodes[**node].is_code() && !self.cuts.is_shared(facts, **node);
        let (independent, others): (Vec<Node>, Vec<Node>) =
            facts.roots.iter().filter(|root| !self.cuts.has(**root)).partition(is_independent);
        let grouper =
            Grouper { graph, program: self.program, is_copied: &|node| self.is_copyable(node) };
        let alike = neighbours::alike(facts, &independent).into_iter();
        let mut groups: Vec<_> = alike.flat_map(|roots| grouper.group(&roots, grain)).collect();
        groups.extend(grouper.group(&self.cuts.callees, grain));

        // The optimiser rewrites a kernel's environment, constant though it is, as it compiles the kernel.
        let environments = |kernel: &Node| {
            let name = &graph.nodes[*kernel].global.name;
            let names = ["_kernel_environment", "_dynamic_environment"]
                .map(|end| [name, end.as_bytes()].concat());
            names
                .into_iter()
                .filter_map(|name| graph.find(&name))
                .filter(|node| !graph.nodes[*node].is_code())
        };
        let (code, variables): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|node| graph.nodes[*node].is_code());
        let data_units = vec![Vec::new(); grouping::data_units(graph.summaries.len())];
        groups.splice(0..0, [code].into_iter().chain(data_units));
        let mut is_dealt = HashSet::new();
        for roots in &mut groups {
            let own: Vec<_> = roots.iter().flat_map(environments).collect();
            is_dealt.extend(own.iter().copied());
            roots.extend(own);
        }
        self.roots = groups;
        for variable in variables.into_iter().filter(|node| !is_dealt.contains(node)) {
            self.add_to_data(variable);
        }
    }

    fn is_copyable(&self, node: Node) -> bool {
        self.facts.is_copyable(node) && !self.in_common.contains(&node)
    }

    /// Whether `unit` has no copy of `node`, although others may.
    fn is_cut_from(&self, unit: usize, node: Node) -> bool {
        self.cuts.has(node)
            && (unit == SHARED_UNIT
                || self.in_common.contains(&node) && !self.roots[unit].contains(&node))
    }

    /// Makes `variable` a root of a unit that is not any kernel's own, and returns that unit.
    fn add_to_data(&mut self, variable: Node) -> usize {
        let Definition { global, module, .. } = self.facts.graph.nodes[variable];
        let unit = match global {
            _ if self.facts.is_entangled[variable] => SHARED_UNIT,
            // The optimiser can run a constructor for good, if it has the variables.
            _ if self.facts.used_by_structors.contains(&variable) => SHARED_UNIT,
            // It would be compiled again whenever a file came or went.
            global if global.size > SMALL_CONSTANT => {
                self.roots.push(Vec::new());
                self.roots.len() - 1
            }
            _ => FIRST_DATA_UNIT + grouping::data_unit_of(self.program.summaries, module),
        };
        self.roots[unit].push(variable);
        unit
    }

    fn choose_owners(&mut self) {
        let (facts, nodes) = (self.facts, &self.facts.graph.nodes);
        for (unit, roots) in self.roots.iter().enumerate() {
            roots
                .iter()
                .for_each(|root| self.owners[*root] = Some(Owner { unit, is_exposed: true }));
        }
        let mut shared = Vec::new();
        for (unit, roots) in self.roots.iter().enumerate() {
            let look_into = |node| !facts.is_on_demand(node) && !self.is_cut_from(unit, node);
            for node in self.reach(roots, look_into) {
                let is_copyable = self.is_copyable(node);
                let is_large = nodes[node].global.size > LARGE_VARIABLE
                    && nodes[node].uses.is_empty()
                    && !facts.fragile.steering.contains(&node);
                let owner = &mut self.owners[node];
                match *owner {
                    Some(Owner { is_exposed: true, .. }) => {}
                    _ if facts.is_on_demand(node) => {
                        *owner = Some(Owner { unit: LAST_UNIT, is_exposed: true })
                    }
                    _ if is_copyable => {}
                    None if !is_large && !self.in_common.contains(&node) => {
                        *owner = Some(Owner { unit, is_exposed: false })
                    }
                    _ => {
                        *owner = Some(Owner { unit, is_exposed: true });
                        shared.push(node);
                    }
                }
            }
        }
        shared.sort_unstable();
        for node in shared {
            self.owners[node] = Some(Owner { unit: self.add_to_data(node), is_exposed: true });
        }
        self.put_in_steady_order();
    }

    /// The order of the command line matters only to constructors, which keep the order of LTO, and
    /// to the first reduction.
    fn put_in_steady_order(&mut self) {
        let (nodes, summaries) = (&self.facts.graph.nodes, self.program.summaries);
        let reduces_first =
            self.facts.leads_to(|node| self.facts.reductions.first() == Some(&node));
        for roots in &mut self.roots[..FIRST_DATA_UNIT + grouping::data_units(summaries.len())] {
            roots.sort_by_key(|root| {
                let (definition, summary) = (&nodes[*root], summaries[nodes[*root].module]);
                match definition.global.shape {
                    Shape::Structor { .. } => (1 + u8::from(summary.is_linked_last), None, *root),
                    _ if reduces_first[*root] => (0, None, *root),
                    _ => (0, Some(&summary.source), *root),
                }
            });
        }
    }

    fn name_exposed_locals(&mut self) {
        let nodes = &self.facts.graph.nodes;
        let mut namesakes = HashMap::<BString, usize>::new();
        // A CPU image's libraries may have a symbol of the same name.
        let is_local = |node: &Node| {
            let Definition { global, fate, .. } = &nodes[*node];
            let is_private = matches!(fate, Some(Fate::Private { .. })) && !global.is_literal;
            global.is_local() || is_private && self.facts.family == Family::Cpu
        };
        for node in (0..nodes.len()).filter(is_local) {
            if self.owners[node].is_some_and(|owner| owner.is_exposed) {
                let base = ir::plain(&nodes[node].global.name);
                let ordinal =
                    namesakes.entry(base.clone()).and_modify(|count| *count += 1).or_default();
                self.promoted
                    .insert(node, format!("{}static{ordinal}_{base}", ir::RESERVED_PREFIX).into());
            }
        }
    }

    /// What a unit with these roots reaches, if it looks into what `look_into` allows.
    fn reach(&self, roots: &[Node], look_into: impl Fn(Node) -> bool) -> Vec<Node> {
        let graph = self.facts.graph;
        let init = graph.find(b"__kmpc_target_init");
        let calls_runtime =
            |root: &Node| graph.nodes[*root].uses.iter().any(|(used, _)| Some(*used) == init);
        let late = LATE_RUNTIME_CALLS.iter().filter(|_| roots.iter().any(calls_runtime));
        let late = late.filter_map(|name| graph.find(name.as_bytes()));
        graph.reach(roots.iter().copied().chain(late), look_into)
    }

    pub fn shared_roots(&self) -> &[Node] {
        &self.roots[SHARED_UNIT]
    }

    fn exposed(&self) -> impl Iterator<Item = (Node, &BString)> {
        let nodes = &self.facts.graph.nodes;
        let exposed =
            (0..nodes.len()).filter(|node| self.owners[*node].is_some_and(|o| o.is_exposed));
        exposed.map(|node| (node, self.promoted.get(&node).unwrap_or(&nodes[node].global.name)))
    }

    pub fn exposed_names(&self) -> HashSet<BString> {
        self.exposed().map(|(_, name)| name.clone()).collect()
    }

    pub fn hides_values(&self) -> bool {
        let facts = self.facts;
        self.exposed().any(|(node, _)| {
            let global = facts.graph.nodes[node].global;
            let is_unknown =
                !facts.is_root[node] || global.is_constant && global.size > SMALL_CONSTANT;
            is_unknown && !facts.is_on_demand(node) && !facts.graph.is_runtime(node)
        })
    }

    pub fn on_demand(&self) -> BTreeMap<BString, OnDemand> {
        let graph = self.facts.graph;
        let is_on_demand = |node: &Node| self.facts.is_on_demand(*node);
        let variables = Vec::from_iter(self.exposed().filter(|(node, _)| is_on_demand(node)));
        let reached = Vec::from_iter(variables.iter().map(|it| graph.reach([it.0], |_| true)));
        // Two units would both define a variable that another points to.
        let are_apart = reached.iter().all(|nodes| !nodes[1..].iter().any(is_on_demand));
        let describe = |((node, name), reached): ((Node, &BString), Vec<Node>)| {
            let own_unit = grouping::data_unit_of(graph.summaries, graph.nodes[node].module);
            let members = reached.into_iter().map(|node| self.member(LAST_UNIT, node)).collect();
            (name.clone(), OnDemand { unit: if are_apart { own_unit } else { 0 }, members })
        };
        variables.into_iter().zip(reached).map(describe).collect()
    }
}

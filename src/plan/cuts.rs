//! Which functions are compiled apart from the code that calls them.
//!
//! Such a *callee* has one definition, in a unit of its own. It never takes the address of code, so
//! only the shared unit, and kernels that call it by name, have to import it.

use super::facts::Facts;
use super::graph::{Graph, Node};
use super::grouping::{self, Grain};
use super::neighbours;
use crate::format::target::Family;
use crate::ir::{Entry, Shape, Use};
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;
use std::collections::BTreeSet;

/// In instructions. Less code than this behind pointers is quicker to compile in one piece.
const WORTH_CUTTING: u64 = 5000;
/// A smaller function gains more from being compiled with the kernel that calls it by name.
const LARGE_FUNCTION: u64 = 300;

/// What may be cut from its callers.
#[derive(Debug, Clone)]
pub enum Cutting {
    Nothing,
    /// Nor may what leads to a variable among these.
    AllBut(HashSet<Entry>),
}

#[derive(Default)]
pub struct Cuts {
    /// In the order of their modules.
    pub callees: Vec<Node>,
    /// The callees that kernels call by name.
    pub called_by_name: HashSet<Node>,
    /// Those kernels, if they are AMD's. They must be in the shared unit, which numbers kernels.
    callers: HashSet<Node>,
    /// The work-group memory that callees use, in an order that does not follow the command line.
    pub memory: Vec<Node>,
    /// A declaration of each array of theirs that gets its size at launch.
    pub dynamic_memory: Vec<Entry>,
}

impl Cuts {
    pub fn choose(facts: &Facts, grain: Grain, cutting: &Cutting) -> Cuts {
        let Cutting::AllBut(excepted) = cutting else { return Cuts::default() };
        let (graph, nodes) = (facts.graph, &facts.graph.nodes);
        let is_excepted = |node: Node| excepted.contains(&nodes[node].entry());
        let is_tied = facts
            .leads_to(|node| is_tied(facts, node) || !nodes[node].is_code() && is_excepted(node));
        let uses = |node: Node| facts.users[node].iter().map(|(user, how)| (&nodes[*user], *how));
        let may_be_cut = |node: &Node| {
            let definition = &nodes[*node];
            let is_held = |shape| matches!(shape, Shape::Alias | Shape::Structor { .. });
            definition.global.shape == Shape::Function
                && !is_tied[*node]
                && facts.is_copyable(*node)
                && !facts.is_defined_elsewhere(*node)
                && !graph.has_twins(*node)
                && !is_excepted(*node)
                && !uses(*node)
                    .any(|(user, how)| is_held(user.global.shape) || how == Use::Callback)
        };
        // A stub can stand only for a function that LLVM knows all about, and OpenMP's optimiser
        // must see all that a kernel calls.
        let suits_a_stub = |node: Node| {
            !(graph.has_runtime() || facts.is_root[node] || facts.has_no_bound[node])
                && uses(node).all(|(_, how)| how == Use::Call)
        };
        // With arguments, a function is better for being optimised with its callers. Between two
        // functions, so are the registers.
        let is_good_by_name = |node: Node| {
            (facts.family != Family::Amdgpu || suits_a_stub(node))
                && nodes[node].global.stands_alone
                && uses(node).any(|(_, how)| how == Use::Call)
                && uses(node)
                    .all(|(user, how)| how != Use::Call || user.global.shape == Shape::Kernel)
                && (grain == Grain::Kernel || size(graph, [node]) >= LARGE_FUNCTION)
        };
        let mut cuts = Cuts::default();
        let candidates: Vec<_> = facts.live.iter().copied().filter(may_be_cut).collect();
        cuts.called_by_name.extend(candidates.iter().filter(|node| is_good_by_name(**node)));
        cuts.gather_callers(facts);
        let mut is_cut = vec![false; nodes.len()];
        for node in candidates {
            is_cut[node] =
                cuts.called_by_name.contains(&node) || uses(node).any(|(_, how)| how != Use::Call);
        }
        cuts.mend_what_the_shared_unit_calls(facts, &mut is_cut);
        cuts.callees = (0..nodes.len()).filter(|node| is_cut[*node]).collect();
        // The skeleton of a cut shows LLVM the memory that it would overlook.
        let is_needed =
            grain == Grain::Kernel || facts.overlooked.all().any(|node| !graph.is_runtime(*node));
        if !is_needed && size(graph, cuts.callees.iter().copied()) < WORTH_CUTTING {
            return Cuts::default();
        }
        cuts.find_memory(facts);
        cuts
    }

    /// Gives up the cuts by name if they would gather more code in one unit than they are worth, or
    /// kernels that differ in their work-group memory.
    fn gather_callers(&mut self, facts: &Facts) {
        if facts.family != Family::Amdgpu {
            return;
        }
        let (graph, named) = (facts.graph, &self.called_by_name);
        let callers = named.iter().flat_map(|node| &facts.users[*node]).map(|(user, _)| *user);
        let callers: HashSet<_> = callers.collect();
        let mut kept = graph.reach(callers.iter().copied(), |node| !named.contains(&node));
        kept.retain(|node| graph.nodes[*node].is_code() && !named.contains(node));
        let cut = size(graph, named.iter().copied());
        let are_alike =
            neighbours::by_memory(facts, &Vec::from_iter(callers.iter().copied())).len() <= 1;
        if grouping::cost(graph, kept) > WORTH_CUTTING.max(cut / 2) || !are_alike {
            self.called_by_name.clear();
        } else {
            self.callers = callers;
        }
    }

    /// Whether a root belongs in the shared unit, unless it is a callee.
    pub fn is_shared(&self, facts: &Facts, root: Node) -> bool {
        facts.is_entangled[root] || self.callers.contains(&root)
    }

    /// If AMD kernels call `node` by name across units: their distinct launch attributes.
    pub fn launches(&self, facts: &Facts, node: Node) -> Vec<BString> {
        if facts.family != Family::Amdgpu || !self.called_by_name.contains(&node) {
            return Vec::new();
        }
        let of =
            |(user, _): &(Node, Use)| facts.graph.nodes[*user].global.launch_attributes.clone();
        facts.users[node].iter().map(of).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// One unit cannot both import a function, for its address, and have a copy of it to call.
    fn mend_what_the_shared_unit_calls(&self, facts: &Facts, is_cut: &mut [bool]) {
        let roots = facts.roots.iter().copied();
        let mut waiting: Vec<_> =
            roots.filter(|root| self.is_shared(facts, *root) && !is_cut[*root]).collect();
        let mut seen: HashSet<_> = waiting.iter().copied().collect();
        while let Some(node) = waiting.pop() {
            for &(used, how) in &facts.graph.nodes[node].uses {
                is_cut[used] &= how != Use::Call || self.called_by_name.contains(&used);
                waiting.extend((!is_cut[used] && seen.insert(used)).then_some(used));
            }
        }
    }

    fn find_memory(&mut self, facts: &Facts) {
        let (graph, nodes) = (facts.graph, &facts.graph.nodes);
        let reached = graph.live(self.callees.iter().copied());
        self.memory.extend(reached.iter().filter(|node| facts.is_per_launch(**node)));
        self.memory.sort_by_key(|node| {
            (&nodes[*node].global.name, &graph.summaries[nodes[*node].module].source, *node)
        });
        self.dynamic_memory = facts.dynamic_memory_of(&reached).into_values().collect();
    }

    pub fn has(&self, node: Node) -> bool {
        self.callees.binary_search(&node).is_ok()
    }
}

/// The instructions of `roots` and of all that they reach.
fn size(graph: &Graph, roots: impl IntoIterator<Item = Node>) -> u64 {
    let reached = graph.reach(roots, |_| true).into_iter();
    grouping::cost(graph, reached.filter(|node| graph.nodes[*node].is_code()))
}

/// Whether `node`, and all that leads to it, must stay with its callers.
fn is_tied(facts: &Facts, node: Node) -> bool {
    let definition = &facts.graph.nodes[node];
    // The optimiser fits the OpenMP runtime to the kernels that reach it.
    let is_runtimes =
        |name: &BString| name.starts_with_str("__kmpc_") || name.starts_with_str("omp_");
    let mut names = definition.undefined.iter().copied().chain([&definition.global.name]);
    facts.binds_its_users(node)
        || facts.family != Family::Cpu && (facts.graph.is_runtime(node) || names.any(is_runtimes))
}

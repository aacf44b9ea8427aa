//! Work-group memory behind pointers, which LLVM 19 and earlier may not give an AMD kernel.
//!
//! It counts what a function behind a pointer names itself, and only if the kernel or a function
//! that the kernel calls makes that call. For all other such memory the whole program needs luck:
//! other kernels, and the variables' names, must put it into the common block.

use super::facts::Facts;
use super::graph::Node;
use crate::ir::{Shape, Use};
use hashbrown::HashSet;

/// Variables; or for memory of an open size, the function behind the pointer.
#[derive(Default)]
pub struct Overlooked {
    /// What such a function leaves to others.
    pub without_skeleton: Vec<Node>,
    /// What lies behind a call that is too far from its kernel.
    pub even_with_skeleton: Vec<Node>,
}

impl Overlooked {
    pub fn find(facts: &Facts, is_optimised: bool) -> Overlooked {
        let has_any = facts.leads_to(|node| facts.is_per_launch(node));
        let tasks = tasks(facts);
        // If one of these calls through a pointer, the optimiser may find that it calls any other by name.
        let calls_pointer = facts.leads_to(|node| facts.calls_indirectly(node));
        let may_nest = facts.behind_pointers.iter().chain(&tasks).any(|it| calls_pointer[*it]);
        let mut too_far = tasks;
        if has_deep_pointer_call(facts) {
            too_far.extend(&facts.behind_pointers);
        }
        // Until the optimiser removes an alias, a call to it counts as one through a pointer.
        let aliasees = facts.live.iter().filter_map(|node| facts.graph.aliasee(*node));
        too_far.extend(aliasees.filter(|_| !is_optimised));

        let left_to_others = |it: &Node| memory_of(facts, &has_any, *it, may_nest);
        let all = |it: &Node| memory_of(facts, &has_any, *it, true);
        Overlooked {
            without_skeleton: facts.behind_pointers.iter().flat_map(left_to_others).collect(),
            even_with_skeleton: too_far.iter().flat_map(all).collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.without_skeleton.iter().chain(&self.even_with_skeleton)
    }
}

/// The runtime calls these through a pointer.
fn tasks(facts: &Facts) -> Vec<Node> {
    let graph = facts.graph;
    let makers = graph.find(b"__kmpc_omp_task_alloc").into_iter().flat_map(|it| &facts.users[it]);
    let given = makers.flat_map(|(maker, _)| &graph.nodes[*maker].uses);
    let tasks = given.filter(|(used, how)| *how == Use::Callback && graph.nodes[*used].is_code());
    tasks.map(|(task, _)| *task).collect()
}

/// Whether a function two or more calls below a kernel calls through a pointer.
fn has_deep_pointer_call(facts: &Facts) -> bool {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let is_kernel = |node: &Node| nodes[*node].global.shape == Shape::Kernel;
    let kernels = facts.roots.iter().copied().filter(is_kernel);
    let below = graph.reach(kernels, |node| nodes[node].is_code()).into_iter();
    let callers = below.filter(|node| nodes[*node].is_code() && !is_kernel(node));
    let mut uses = callers.flat_map(|node| &nodes[node].uses);
    uses.any(|(used, how)| *how != Use::Address && facts.calls_indirectly(*used))
}

/// What `function` may use through others; `with_own`, also what it names itself. `has_any` tells
/// which nodes lead to work-group memory.
fn memory_of(facts: &Facts, has_any: &[bool], function: Node, with_own: bool) -> Vec<Node> {
    let definition = &facts.graph.nodes[function];
    // A callee with no other caller comes to name what it is passed.
    let with_own = with_own || definition.global.passes_pointers;
    let reached = facts.graph.reach([function], |node| has_any[node]);
    let others: HashSet<_> = reached.iter().filter(|node| **node != function).collect();
    let counts = |node: &Node| {
        facts.is_per_launch(*node)
            && (with_own || facts.users[*node].iter().any(|(user, _)| others.contains(user)))
    };
    let has_open_memory = facts.has_open_memory[function]
        && (with_own || definition.uses.iter().any(|(used, _)| facts.has_open_memory[*used]));
    reached.iter().copied().filter(counts).chain(has_open_memory.then_some(function)).collect()
}

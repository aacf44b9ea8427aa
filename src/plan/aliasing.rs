//! Where LLVM may overlook a store to work-group memory, if it knows more than in the whole program.

use super::facts::Facts;
use super::graph::{Definition, Node};
use crate::ir::{Shape, Use};
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;

/// Intrinsics across which LLVM assumes that other threads may write to anything.
const BARRIERS: [&str; 3] = ["llvm.amdgcn.s.barrier", "llvm.amdgcn.s.sendmsg", "llvm.nvvm.bar"];

/// The roots that must stay with all the code that is connected to them.
pub fn roots_at_risk(facts: &Facts) -> Vec<Node> {
    [with_two_names(facts), with_own_locks(facts)].concat()
}

/// All arrays of an open size begin at one address. Within a function, LLVM takes them to be apart.
fn with_two_names(facts: &Facts) -> Vec<Node> {
    let names_in = |node: Node| {
        let declared = facts.graph.declarations_used_by(node).map(|(_, global)| global);
        declared.filter(|global| facts.is_workgroup_memory(global)).map(|global| &global.name)
    };
    let has_two = |root: &Node| {
        let reached = facts.graph.reach([*root], |node| facts.has_open_memory[node]);
        HashSet::<_>::from_iter(reached.into_iter().flat_map(names_in)).len() > 1
    };
    facts.roots.iter().copied().filter(has_two).collect()
}

/// If a variable's address goes nowhere, LLVM takes a function that does not name it to leave it
/// alone. That is wrong if the function waits for another thread by atomics.
fn with_own_locks(facts: &Facts) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let has_memory = facts.leads_to(|node| facts.is_per_launch(node) && !graph.is_runtime(node));
    let orders = facts.leads_to(|node| nodes[node].global.orders_memory);
    let is_opaque = facts.leads_to(|node| {
        let Definition { global, undefined, .. } = &nodes[node];
        let is_barrier = |name: &&BString| BARRIERS.iter().any(|it| name.starts_with_str(it));
        global.is_never_optimised || undefined.iter().any(is_barrier)
    });
    // The runtime's own functions are inlined.
    let is_lock = |node: Node| {
        let is_called = |(user, how): &(Node, Use)| {
            *how == Use::Call && !graph.is_runtime(*user) && !nodes[*user].global.is_never_optimised
        };
        nodes[node].global.shape == Shape::Function
            && orders[node]
            && !is_opaque[node]
            && !graph.is_runtime(node)
            && facts.users[node].iter().any(is_called)
    };
    let has_lock = facts.leads_to(is_lock);
    facts.roots.iter().copied().filter(|root| has_memory[*root] && has_lock[*root]).collect()
}

//! What decides whether an AMD kernel gets an exact stack.
//!
//! Where LLVM cannot bound a kernel's stack, the runtime guesses a size, which may be too small. So
//! a unit must hide nothing from the optimiser that could give it a bound in the whole program.

use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::{Shape, Use};
use std::collections::HashSet;

/// For each node, whether it leads to a call through a pointer, an array of variable length, or
/// recursion.
pub fn has_no_bound(facts: &Facts) -> Vec<bool> {
    let nodes = &facts.graph.nodes;
    let calls = |node: Node| nodes[node].uses.iter().filter(|(_, how)| *how == Use::Call).count();
    let mut unfinished: Vec<_> = (0..nodes.len()).map(calls).collect();
    let mut finished: Vec<_> =
        facts.live.iter().copied().filter(|node| unfinished[*node] == 0).collect();
    while let Some(callee) = finished.pop() {
        for (caller, _) in facts.users[callee].iter().filter(|(_, how)| *how == Use::Call) {
            unfinished[*caller] -= 1;
            finished.extend((unfinished[*caller] == 0).then_some(*caller));
        }
    }
    facts.leads_to(|node| {
        let is_open = unfinished[node] > 0 || nodes[node].global.has_variable_frame;
        facts.calls_indirectly(node) || is_open && !facts.graph.is_runtime(node)
    })
}

/// Whether it is a `const` with a constructor, which LLVM may run at link time.
fn becomes_constant(facts: &Facts, variable: Node) -> bool {
    let seals = |(user, _): &(Node, Use)| {
        let mut intrinsics = facts.graph.nodes[*user].undefined.iter();
        intrinsics.any(|name| name.starts_with(b"llvm.invariant.start"))
    };
    facts.used_by_structors.contains(&variable) && facts.users[variable].iter().any(seals)
}

/// The variables that such kernels reach, and that must be in their unit with all their users. By
/// their values the optimiser may find a callee or a length, or that recursion is never entered.
pub fn steering_variables(facts: &Facts) -> HashSet<Node> {
    if facts.family != Family::Amdgpu {
        return HashSet::new();
    }
    // Either the unit knows all about it anyway, or the whole program knows no more.
    let hides_nothing = |node: Node| {
        facts.is_root[node] && !becomes_constant(facts, node)
            || facts.is_copyable(node)
            || facts.has_fixed_value(node)
            || facts.is_on_demand(node)
            || facts.graph.is_runtime(node)
    };
    let is_variable = |node: &Node| facts.graph.nodes[*node].global.shape == Shape::Variable;
    let unbounded = facts.roots.iter().copied().filter(|root| facts.has_no_bound[*root]);
    let reached = facts.graph.live(unbounded).into_iter().filter(is_variable);
    reached.filter(|node| !hides_nothing(*node)).collect()
}

//! Kernels that could fail to run if their unit knew less than the whole program does.
//!
//! Where a kernel's stack has no bound, the runtime guesses a size, which may be too small. Where its
//! work-group memory is sized at launch, any that it keeps needlessly may leave no room. OpenMP's
//! locals exhaust the heap unless they go on the stack, and between parallel regions a store that
//! might be to other memory reaches only one thread's local. By knowing a variable's value, the
//! optimiser may find a callee, a length or an address, or that some code never runs.
//! So such a kernel's unit gets every value that the whole program's optimiser could work out.

use super::facts::Facts;
use super::graph::Node;
use super::{risks, sequential};
use crate::format::target::Family;
use crate::ir::{Entry, Shape, Use};
use hashbrown::HashSet;

#[derive(Default)]
pub struct Fragile {
    /// Such kernels, those that store to `steering`, and all that they reach.
    pub nodes: HashSet<Node>,
    /// The variables that they reach, and that must be in one unit with all their users.
    pub steering: HashSet<Node>,
}

impl Fragile {
    /// `unbounded` are kernels that an earlier plan's image has shown to have no bound.
    pub fn find(facts: &Facts, unbounded: &HashSet<Entry>) -> Fragile {
        let mut fragile = Fragile::default();
        if facts.family == Family::Cpu {
            return fragile;
        }
        let (graph, nodes) = (facts.graph, &facts.graph.nodes);
        let has_fixed_memory =
            facts.leads_to(|node| facts.is_per_launch(node) && !graph.is_runtime(node));
        let is_cause = |node: &Node| {
            facts.has_no_bound[*node]
                || has_fixed_memory[*node] && facts.has_open_memory[*node] && facts.is_root[*node]
                || facts.moves_locals_off_the_stack(*node)
                || graph.has_runtime() && risks::allocates(facts, *node)
                || sequential::has_part_between_regions(graph, *node)
                || unbounded.contains(&nodes[*node].entry())
        };
        let mut causes: HashSet<_> = facts.live.iter().copied().filter(is_cause).collect();
        // A call through a pointer makes a kernel fragile, and may lead to any of these.
        let behind_pointers = &facts.behind_pointers;
        let mut followed = 0;
        while followed < causes.len() {
            followed = causes.len();
            let leads = facts.leads_to(|node| causes.contains(&node));
            let roots = facts.roots.iter().copied().filter(|root| leads[*root]);
            let reached = graph.live(roots.chain(behind_pointers.iter().copied()));
            fragile.steering.extend(reached.iter().filter(|node| may_hide_a_value(facts, **node)));
            fragile.nodes.extend(reached);
            let uses = fragile.steering.iter().flat_map(|variable| &facts.users[*variable]);
            causes.extend(uses.filter(|(_, how)| *how != Use::Load).map(|(writer, _)| writer));
        }
        fragile
    }
}

/// Whether it is a `const` with a constructor, which LLVM may run at link time.
fn becomes_constant(facts: &Facts, variable: Node) -> bool {
    let seals = |(user, _): &(Node, Use)| {
        let mut intrinsics = facts.graph.nodes[*user].undefined.iter();
        intrinsics.any(|name| name.starts_with(b"llvm.invariant.start"))
    };
    facts.used_by_structors.contains(&variable) && facts.users[variable].iter().any(seals)
}

/// Not if a unit knows all about it anyway, nor if the host may change it.
fn may_hide_a_value(facts: &Facts, node: Node) -> bool {
    facts.graph.nodes[node].global.shape == Shape::Variable
        && !(facts.is_copyable(node) || facts.has_fixed_value(node) || facts.is_on_demand(node))
        && !facts.graph.is_runtime(node)
        && (!facts.is_root[node] || becomes_constant(facts, node))
}

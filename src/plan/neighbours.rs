//! Work-group memory that LLVM gives a kernel on account of the other kernels in its module.
//!
//! For AMD GPUs, it puts the variables that functions use into one block where it can, and each
//! kernel that needs one of them gets all. Which go into the block depends on the module's kernels.

use super::facts::Facts;
use super::fragile;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::Shape;
use crate::obstacle::{Obstacle, Refusal};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Divides `roots` so that those of one part reach the same work-group memory through functions.
/// Each part keeps their order.
pub fn by_memory(facts: &Facts, roots: &[Node]) -> BTreeMap<BTreeSet<Node>, Vec<Node>> {
    let graph = facts.graph;
    let is_in_function = |node: Node| {
        let mut users = facts.users[node].iter().map(|(user, _)| graph.nodes[*user].global.shape);
        facts.family == Family::Amdgpu
            && facts.is_per_launch(node)
            && !graph.is_runtime(node)
            && users.any(|shape| shape != Shape::Kernel)
    };
    let (has_any, mut parts) = (facts.leads_to(is_in_function), BTreeMap::<_, Vec<_>>::new());
    for &root in roots {
        let reached = graph.reach([root], |node| has_any[node]);
        let memory = reached.into_iter().filter(|node| is_in_function(*node)).collect();
        parts.entry(memory).or_default().push(root);
    }
    parts
}

/// As [`by_memory`], but a kernel whose launch adds memory takes no chances. The optimiser may yet
/// find that it needs less than its like.
pub fn alike(facts: &Facts, roots: &[Node]) -> Vec<Vec<Node>> {
    let (has_open, mut groups) = (fragile::has_open_memory(facts), Vec::new());
    for (memory, mut roots) in by_memory(facts, roots) {
        let alone = roots.extract_if(.., |root| memory.len() > 1 && has_open[*root]);
        groups.extend(alone.map(|root| vec![root]));
        groups.push(roots);
    }
    groups
}

/// Refuses where a kernel whose launch adds memory could get more of its own than with stock.
pub fn check(facts: &Facts, shared_unit: &[Node]) -> Result<(), Refusal> {
    let (graph, has_open) = (facts.graph, fragile::has_open_memory(facts));
    let is_kernel = |node: &&Node| graph.nodes[**node].global.shape == Shape::Kernel;
    let shared: HashSet<_> = shared_unit.iter().collect();
    let (inside, outside): (Vec<_>, Vec<_>) =
        facts.roots.iter().filter(is_kernel).partition(|root| shared.contains(root));
    // With all the kernels that have a say, the shared unit gets the whole program's block.
    let has_all = by_memory(facts, &outside).keys().all(BTreeSet::is_empty);
    let parts = by_memory(facts, &inside);
    let is_exposed = |(own, kernels): &(&BTreeSet<Node>, &Vec<Node>)| {
        let meets = |other: &BTreeSet<Node>| {
            !other.is_disjoint(own) && (other != *own || kernels.len() > 1)
        };
        !has_all && parts.keys().any(|other| other.len() > 1 && meets(other))
    };
    let exposed = parts.iter().filter(is_exposed).flat_map(|(_, kernels)| kernels);

    // OpenMP's optimiser moves a local into that memory, if its function has only certain callers.
    let allocator = graph.find(b"__kmpc_alloc_shared");
    let allocates = facts.leads_to(|node| {
        !graph.is_runtime(node)
            && graph.nodes[node].uses.iter().any(|(to, _)| Some(*to) == allocator)
    });
    let mut doubtful = exposed.chain(facts.roots.iter().filter(|root| allocates[**root]));
    match doubtful.find(|kernel| has_open[**kernel]) {
        Some(kernel) => Err(Obstacle::CrowdedLaunch.in_module(graph.nodes[*kernel].module)),
        None => Ok(()),
    }
}

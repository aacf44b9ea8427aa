//! Work-group memory that LLVM gives a kernel on account of the other kernels in its module.
//!
//! For AMD GPUs, it puts the variables that functions use into one block where it can, and each
//! kernel that needs one of them gets all. Which go into the block depends on the module's kernels.

use super::cuts::Cuts;
use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::Shape;
use crate::obstacle::{Obstacle, Refusal};
use hashbrown::HashSet;
use std::collections::{BTreeMap, BTreeSet};

fn is_kernel(facts: &Facts, node: Node) -> bool {
    facts.graph.nodes[node].global.shape == Shape::Kernel
}

/// Not if just one kernel names it. A function may yet come to use one that several do.
fn may_join_block(facts: &Facts, node: Node) -> bool {
    let users = &facts.users[node];
    facts.family == Family::Amdgpu
        && facts.is_per_launch(node)
        && !facts.graph.is_runtime(node)
        && users.iter().any(|(user, _)| *user != users[0].0 || !is_kernel(facts, *user))
}

/// The OpenMP runtime's memory is overlooked in ordinary programs, such as those with a local array
/// in a virtual method. They get stock's luck, if the kernels that use any of this stay together.
pub fn deciding_the_block(facts: &Facts) -> HashSet<Node> {
    let is_at_risk = facts.overlooked.all().any(|node| facts.graph.is_runtime(*node));
    let has_a_say = |node: &Node| {
        may_join_block(facts, *node) || facts.is_per_launch(*node) && facts.graph.is_runtime(*node)
    };
    facts.live.iter().copied().filter(|node| is_at_risk && has_a_say(node)).collect()
}

/// Divides `roots` so that those of one part reach the same such variables. Each keeps their order.
pub fn by_memory(facts: &Facts, roots: &[Node]) -> BTreeMap<BTreeSet<Node>, Vec<Node>> {
    let has_any = facts.leads_to(|node| may_join_block(facts, node));
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for &root in roots {
        let reached = facts.graph.reach([root], |node| has_any[node]);
        let memory = reached.into_iter().filter(|node| may_join_block(facts, *node)).collect();
        parts.entry(memory).or_default().push(root);
    }
    parts
}

/// As [`by_memory`], but a kernel whose launch adds memory takes no chances. The optimiser may yet
/// find that it needs less than its like.
pub fn alike(facts: &Facts, roots: &[Node]) -> Vec<Vec<Node>> {
    let mut groups = Vec::new();
    for (memory, mut roots) in by_memory(facts, roots) {
        // OpenMP's optimiser may add to that memory.
        let may_get_more = memory.len() > 1 || facts.graph.has_runtime();
        let alone = roots.extract_if(.., |root| may_get_more && facts.has_open_memory[*root]);
        groups.extend(alone.map(|root| vec![root]));
        groups.push(roots);
    }
    groups
}

/// Refuses where a kernel could lack memory, or one whose launch adds memory could get more of its own
/// than with stock. For the callees' memory, the optimised units are checked.
pub fn check(facts: &Facts, shared_unit: &[Node], cuts: &Cuts) -> Result<(), Refusal> {
    let (graph, laid_out) = (facts.graph, &cuts.memory);
    let is_lost =
        |node: &&Node| !laid_out.contains(node) && !cuts.has(**node) && !graph.is_runtime(**node);
    let never_shown =
        facts.overlooked.even_with_skeleton.iter().find(|node| !graph.is_runtime(**node));
    if let Some(node) = never_shown.or(facts.overlooked.all().find(is_lost)) {
        return Err(Obstacle::OverlookedMemory.in_module(graph.nodes[*node].module));
    }
    // Through pointers, the shared unit's kernels may reach all that it holds.
    let mut memory = graph.live(shared_unit.iter().copied());
    memory.retain(|node| may_join_block(facts, *node));
    let shared: HashSet<_> = shared_unit.iter().collect();
    let kernels = facts.roots.iter().filter(|root| is_kernel(facts, **root));
    let (inside, outside): (Vec<Node>, Vec<Node>) = kernels.partition(|root| shared.contains(root));
    // With all the kernels that have a say, it gets the whole program's block.
    let is_exposed = inside.len() > 1
        && memory.len() > 1
        && memory.iter().any(|node| !laid_out.contains(node))
        && by_memory(facts, &outside).keys().any(|theirs| !theirs.is_empty());
    // Without those outside, OpenMP's optimiser may move other locals there, or into the block.
    let has_locals = facts.leads_to(|node| facts.moves_locals_off_the_stack(node));
    let may_gain_locals = outside.iter().any(|kernel| has_locals[*kernel])
        && shared_unit.iter().any(|root| has_locals[*root]);
    match shared_unit
        .iter()
        .find(|root| (is_exposed || may_gain_locals) && facts.has_open_memory[**root])
    {
        Some(root) => Err(Obstacle::CrowdedLaunch.in_module(graph.nodes[*root].module)),
        None => Ok(()),
    }
}

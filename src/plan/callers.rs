//! Functions that must be in one unit with all their callers.
//!
//! A unit's copy of a function has fewer callers than the whole program's, so LLVM does more to it.
//! That is harmless, except in the three cases here.

use super::facts::Facts;
use super::graph::Node;
use super::stack;
use crate::format::target::Family;
use crate::ir::{Entry, Shape, Use};
use hashbrown::{HashMap, HashSet};

/// In instructions. LLVM inlines this little however many callers there are.
const ALWAYS_INLINED: u32 = 60;

/// Twins are given by their originals. `unbounded` is as for [`stack::without_bound`].
pub fn inseparable(facts: &Facts, unbounded: &HashSet<Entry>) -> HashSet<Node> {
    if facts.family == Family::Cpu {
        return HashSet::new();
    }
    let (graph, in_recursion) = (facts.graph, stack::in_recursion(facts));
    let mut found = shaping_a_stack(facts, unbounded, &in_recursion);
    found.extend(writing_between_regions(facts));
    let shared = with_several_users(facts);
    found.retain(|node| shared.contains(&graph.original(*node)));
    // If only a team's first thread runs it, OpenMP's optimiser gives its locals one place each,
    // which all levels of a recursion then share.
    found.extend(in_recursion.iter().filter(|node| facts.moves_locals_off_the_stack(**node)));
    found.into_iter().map(|node| graph.original(node)).collect()
}

fn with_several_users(facts: &Facts) -> HashSet<Node> {
    let (graph, mut first_users, mut shared) = (facts.graph, HashMap::new(), HashSet::new());
    for &node in facts.live.iter().filter(|node| is_programs_function(facts, **node)) {
        let function = graph.original(node);
        for user in facts.users[node].iter().map(|(user, _)| graph.original(*user)) {
            if *first_users.entry(function).or_insert(user) != user || facts.is_root[function] {
                shared.insert(function);
            }
        }
    }
    shared
}

fn is_programs_function(facts: &Facts, node: Node) -> bool {
    facts.graph.nodes[node].global.shape == Shape::Function && !facts.graph.is_runtime(node)
}

/// LLVM inlines a function with one caller whatever its size, and the caller's frame grows. Where a
/// stack has no bound, the runtime's guess at its size may then be too small.
fn shaping_a_stack(
    facts: &Facts,
    unbounded: &HashSet<Entry>,
    in_recursion: &HashSet<Node>,
) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let may_be_inlined =
        |node: Node| is_programs_function(facts, node) && !nodes[node].global.is_never_inlined;
    let matters = |node: &Node| {
        if !may_be_inlined(*node) || facts.users[*node].iter().all(|(_, how)| *how != Use::Call) {
            return false;
        }
        let parts = graph.reach([*node], may_be_inlined);
        let parts = parts.iter().filter(|part| may_be_inlined(**part));
        let parts = parts.map(|part| nodes[*part].global);
        // Each level of a recursion also saves the registers that inlined code needs.
        parts.clone().map(|part| part.size).sum::<u32>() > ALWAYS_INLINED
            && (in_recursion.contains(node) || parts.clone().any(|part| part.has_frame))
    };
    stack::without_bound(facts, unbounded).into_iter().filter(matters).collect()
}

/// If one kernel alone calls such a function, OpenMP's optimiser has all its threads run it, and the
/// first one do its stores. That one does not wait for the others' earlier loads.
fn writing_between_regions(facts: &Facts) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    if !graph.has_runtime() {
        return Vec::new();
    }
    let writes = facts.leads_to(|node| nodes[node].global.has_stores && !graph.is_runtime(node));
    let forks = |node: &Node| {
        let mut uses = nodes[*node].uses.iter();
        uses.any(|(used, how)| *how == Use::Callback && nodes[*used].is_code())
    };
    let kernels = facts.roots.iter().filter(|root| nodes[**root].global.shape == Shape::Kernel);
    let sequential = kernels.map(|kernel| graph.called_by(*kernel));
    let with_regions = sequential.filter(|code| code.iter().any(forks));
    with_regions.flatten().filter(|node| writes[*node]).collect()
}

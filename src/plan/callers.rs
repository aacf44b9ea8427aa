//! Functions that must be in one unit with all their callers.
//!
//! A unit's copy of a function has fewer callers than the whole program's, so LLVM does more to it.
//! That is harmless, except in the cases here.

use super::facts::Facts;
use super::graph::{Graph, Node};
use super::stack;
use crate::format::target::Family;
use crate::ir::{Entry, Shape, Use};
use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};

/// In instructions. LLVM inlines this little however many callers there are, even at `-Oz`.
const ALWAYS_INLINED: u32 = 10;
/// OpenMP's optimiser goes by these functions' names, and does not look into them.
const KNOWN_BY_NAME: [&str; 2] = ["__kmpc_", "omp_get_"];

/// Twins are given by their originals. `unbounded` is as for [`stack::without_bound`].
pub fn inseparable(facts: &Facts, unbounded: &HashSet<Entry>) -> HashSet<Node> {
    if facts.family == Family::Cpu {
        return HashSet::new();
    }
    let (graph, in_recursion) = (facts.graph, stack::in_recursion(facts));
    let shared = called_from_several(facts);
    let is_shared = |node: &Node| shared.contains(&graph.original(*node));
    let on_open_stacks = stack::without_bound(facts, unbounded).into_iter().filter(is_shared);
    let mut found = Vec::from_iter(
        on_open_stacks.filter(|node| may_grow_a_frame(graph, *node, in_recursion.contains(node))),
    );
    // If one kernel alone calls such a function, OpenMP's optimiser has all the team's threads run
    // the code between regions, and one do its writes. LLVM gets that wrong in more than one way.
    let writes = |node: &Node| {
        sequential_part(graph, *node).iter().any(|part| graph.nodes[*part].global.writes_memory)
    };
    found.extend(between_regions(facts).into_iter().filter(is_shared).filter(writes));
    // If only a team's first thread runs it, OpenMP's optimiser gives its locals one place each,
    // which all levels of a recursion then share.
    found.extend(in_recursion.iter().filter(|node| facts.moves_locals_off_the_stack(**node)));
    found.into_iter().map(|node| graph.original(node)).collect()
}

/// The functions that something calls by name, and that have another user, or are exported.
fn called_from_several(facts: &Facts) -> HashSet<Node> {
    let (graph, mut first_users) = (facts.graph, HashMap::new());
    let (mut shared, mut called) = (HashSet::new(), HashSet::new());
    for &node in facts.live.iter().filter(|n| graph.nodes[**n].global.shape == Shape::Function) {
        let function = graph.original(node);
        for (user, how) in facts.users[node].iter().map(|(user, how)| (graph.original(*user), *how))
        {
            let is_first = *first_users.entry(function).or_insert(user) == user;
            shared.extend((!is_first || facts.is_root[function]).then_some(function));
            called.extend((how == Use::Call).then_some(function));
        }
    }
    &shared & &called
}

/// Where a stack has no bound, the runtime guesses its size, so no frame may be larger than stock's.
/// LLVM inlines a function with one caller whatever its size, and its arrays join that caller's.
/// In a recursion, even the registers that inlined or specialised code saves add up.
fn may_grow_a_frame(graph: &Graph, function: Node, is_in_recursion: bool) -> bool {
    let may_be_inlined = |node: Node| {
        let global = graph.nodes[node].global;
        global.shape == Shape::Function && !global.is_never_inlined && !graph.is_runtime(node)
    };
    if !may_be_inlined(function) {
        return is_in_recursion && !graph.is_runtime(function);
    }
    let parts = graph.reach([function], may_be_inlined).into_iter().filter(|n| may_be_inlined(*n));
    let parts = Vec::from_iter(parts.map(|part| graph.nodes[part].global));
    parts.iter().any(|part| part.has_frame)
        || is_in_recursion && parts.iter().map(|part| part.size).sum::<u32>() > ALWAYS_INLINED
}

/// All that OpenMP kernels with parallel regions run outside those.
fn between_regions(facts: &Facts) -> HashSet<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let forks = |node: &Node| {
        let mut uses = nodes[*node].uses.iter();
        uses.any(|(used, how)| *how == Use::Callback && nodes[*used].is_code())
    };
    let is_kernel =
        |root: &&Node| graph.has_runtime() && nodes[**root].global.shape == Shape::Kernel;
    let parts = facts.roots.iter().filter(is_kernel).map(|kernel| sequential_part(graph, *kernel));
    parts.filter(|part| part.iter().any(forks)).flatten().collect()
}

/// `function`, and what the same thread goes on to run, such as the runtime's `malloc`.
fn sequential_part(graph: &Graph, function: Node) -> Vec<Node> {
    graph.called_by(function, |node| {
        !KNOWN_BY_NAME.iter().any(|known| graph.nodes[node].global.name.starts_with_str(known))
    })
}

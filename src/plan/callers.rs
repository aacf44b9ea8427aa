//! Functions that must be in one unit with all their callers.
//!
//! A unit's copy of a function has fewer callers than the whole program's, so LLVM does more to it.
//! That is harmless, except in the cases here.

use super::facts::Facts;
use super::graph::{Definition, Graph, Node};
use super::stack;
use crate::format::target::Family;
use crate::ir::{Entry, Global, Shape, Use};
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
    let unrollable = unrollable(facts);
    let may_grow = |node: &Node| {
        unrollable.contains(&graph.original(*node))
            || may_grow_a_frame(graph, *node, in_recursion.contains(node))
    };
    let on_open_stacks = stack::without_bound(facts, unbounded).into_iter();
    let mut found = Vec::from_iter(on_open_stacks.filter(is_shared).filter(may_grow));
    found.extend(between_regions(facts).into_iter().filter(is_shared));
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

/// The functions with loops that may be given a constant. Unrolled for it, they may spill registers.
fn unrollable(facts: &Facts) -> HashSet<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let given = facts.live.iter().flat_map(|caller| {
        let Definition { module, global, uses, .. } = &nodes[*caller];
        let globals = &graph.summaries[*module].globals;
        let is_given = |used: &Node| {
            let mut names = global.gives_numbers_to.iter().map(|it| &globals[*it as usize].name);
            names.any(|name| *name == nodes[*used].global.name)
        };
        uses.iter().map(|(used, _)| *used).filter(is_given)
    });
    let is_programs = |node: Node| nodes[node].is_code() && !graph.is_runtime(node);
    let has_loop = facts.leads_to(|node| nodes[node].global.has_loop && is_programs(node));
    let mut reached = graph.reach(given, is_programs);
    reached.retain(|node| has_loop[*node] && is_programs(*node));
    reached.into_iter().map(|node| graph.original(node)).collect()
}

/// What OpenMP kernels run outside their parallel regions. With fewer callers of any of it, the
/// optimiser may find that all the team's threads can run it, and LLVM gets that wrong in several ways.
fn between_regions(facts: &Facts) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let uses = |part: &[Node], is_sought: &dyn Fn(&Global, Use) -> bool| {
        let mut uses = part.iter().flat_map(|node| &nodes[*node].uses);
        uses.any(|(used, how)| is_sought(nodes[*used].global, *how))
    };
    let (mut found, mut has_pointer_call) = (HashSet::new(), false);
    let is_kernel = |root: &&Node| nodes[**root].global.shape == Shape::Kernel;
    for kernel in facts.roots.iter().filter(|_| graph.has_runtime()).filter(is_kernel) {
        let part = sequential_part(graph, *kernel);
        let calls_pointer = part.iter().any(|node| facts.calls_indirectly(*node));
        let forks = uses(&part, &|used, how| how == Use::Callback && used.is_code());
        if (forks || calls_pointer) && !uses(&part, &|used, _| used.says_all_threads_run) {
            has_pointer_call |= calls_pointer;
            found.extend(part);
        }
    }
    let pointed_to = stack::behind_pointers(facts).into_iter().filter(|_| has_pointer_call);
    found.extend(pointed_to.flat_map(|function| sequential_part(graph, function)));
    // Every kernel calls the runtime's functions that only read.
    let writes = |node: Node| {
        sequential_part(graph, node).iter().any(|part| nodes[*part].global.writes_memory)
    };
    found.into_iter().filter(|node| !graph.is_runtime(*node) || writes(*node)).collect()
}

/// `function`, and what the same thread goes on to run, such as the runtime's `malloc`.
fn sequential_part(graph: &Graph, function: Node) -> Vec<Node> {
    graph.called_by(function, |node| {
        !KNOWN_BY_NAME.iter().any(|known| graph.nodes[node].global.name.starts_with_str(known))
    })
}

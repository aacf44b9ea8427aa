//! What OpenMP kernels run outside their parallel regions. The optimiser may find that all the team's
//! threads can run it, and LLVM gets that wrong in several ways. With fewer callers, it finds so more often.

use super::facts::Facts;
use super::graph::{Definition, Graph, Node};
use super::risks::may_tell;
use crate::format::target::Family;
use crate::ir::{Global, OPENMP_LOCAL, Shape, Use};
use bstr::ByteSlice;
use hashbrown::HashSet;

/// OpenMP's optimiser goes by these functions' names, and does not look into them.
const KNOWN_BY_NAME: [&str; 2] = ["__kmpc_", "omp_get_"];
/// Some of them, which it lets all threads of a kernel call.
const FOR_ALL_THREADS: [&str; 9] = [
    "__kmpc_target_",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_global_thread_num",
    "__kmpc_parallel_",
    "__kmpc_distribute_static_",
    OPENMP_LOCAL,
    "__kmpc_free_shared",
    "__kmpc_get_hardware_",
    "omp_get_",
];

/// Whether `root` is a generic kernel that only some of its code keeps so, or whose locals may come
/// to be each thread's own. With nothing to keep it generic, stock changes its mode too.
pub fn may_change_mode(facts: &Facts, root: Node) -> bool {
    let graph = facts.graph;
    of_one_thread(graph, root).is_some_and(|part| {
        let may_differ = part.iter().any(|node| may_keep_generic(graph, *node))
            || facts.moves_locals_off_the_stack(root) && may_learn(facts, &part);
        calls_pointer(facts, &part) || forks(graph, &part) && may_differ
    })
}

/// Whether `node` is a generic kernel with parallel regions.
pub fn has_part_between_regions(graph: &Graph, node: Node) -> bool {
    of_one_thread(graph, node).is_some_and(|part| forks(graph, &part))
}

/// What the first threads of `roots` run or ask about, as far as its other users matter.
pub fn with_a_say(facts: &Facts, roots: &[Node]) -> Vec<Node> {
    let mut found = Vec::from_iter(between_regions(facts, roots, |_| true));
    let state = state_asked_about(facts, &found);
    found.retain(|node| has_a_say(facts.graph, *node));
    [found, state].concat()
}

/// Whether a unit may know more than the whole program of what `part` does with its locals.
fn may_learn(facts: &Facts, part: &[Node]) -> bool {
    let graph = facts.graph;
    let is_copied = |(used, how): (Node, Use)| {
        !graph.is_runtime(used) && (how == Use::Call || facts.is_per_launch(used))
    };
    used_by(graph, part).any(|used| is_copied(used) && may_tell(graph, used.0))
        || !state_asked_about(facts, part).is_empty()
}

/// The runtime's variables that answer `part`'s questions. Every parallel region writes to them.
fn state_asked_about(facts: &Facts, part: &[Node]) -> Vec<Node> {
    let graph = facts.graph;
    let used = used_by(graph, part).map(|(used, _)| used);
    let mut found = graph.live(used.filter(|it| graph.is_runtime(*it) && may_tell(graph, *it)));
    found.retain(|node| facts.is_per_launch(*node));
    found
}

/// The optimiser may have these ask for their thread's number before they write. It leaves an AMD
/// function marked as not needing that, so its callers would not pass it.
pub fn may_need_thread_number(facts: &Facts, roots: &[Node]) -> HashSet<Node> {
    if facts.family != Family::Amdgpu {
        return HashSet::new();
    }
    let mut found = between_regions(facts, roots, |part| forks(facts.graph, part));
    found.retain(|node| writes(facts.graph, *node));
    found
}

/// Of the kernels that call through a pointer, and those whose part `counts`.
fn between_regions(
    facts: &Facts,
    roots: &[Node],
    counts: impl Fn(&[Node]) -> bool,
) -> HashSet<Node> {
    let (graph, mut found, mut has_pointer_call) = (facts.graph, HashSet::new(), false);
    for part in roots.iter().filter_map(|root| of_one_thread(graph, *root)) {
        if calls_pointer(facts, &part) || counts(&part) {
            has_pointer_call |= calls_pointer(facts, &part);
            found.extend(part);
        }
    }
    let pointed_to = facts.behind_pointers.iter().filter(|_| has_pointer_call);
    found.extend(pointed_to.flat_map(|function| same_thread(graph, *function)));
    found
}

fn calls_pointer(facts: &Facts, part: &[Node]) -> bool {
    part.iter().any(|node| facts.calls_indirectly(*node))
}

fn forks(graph: &Graph, part: &[Node]) -> bool {
    uses(graph, part, |used, how| how == Use::Callback && used.is_code())
}

/// What the first thread runs, if `root` is a generic kernel.
fn of_one_thread(graph: &Graph, root: Node) -> Option<Vec<Node>> {
    let is_kernel = graph.has_runtime() && graph.nodes[root].global.shape == Shape::Kernel;
    let part = is_kernel.then(|| same_thread(graph, root));
    part.filter(|part| !uses(graph, part, |used, _| used.says_all_threads_run))
}

/// Whether its other users matter. Every kernel calls the runtime's functions that only read.
pub fn has_a_say(graph: &Graph, node: Node) -> bool {
    let global = graph.nodes[node].global;
    !graph.is_runtime(node) || !is_among(global, &KNOWN_BY_NAME) && writes(graph, node)
}

/// Whether the optimiser may refuse to let all threads run `function`, or put that off. Of a kernel's
/// helpers, only those that just compute are known to have no say.
fn may_keep_generic(graph: &Graph, function: Node) -> bool {
    let Definition { global, undefined, .. } = &graph.nodes[function];
    let is_kernel = global.shape == Shape::Kernel;
    let is_for_one_thread = |used: &Global, how| {
        let is_harmless = is_kernel && is_among(used, &FOR_ALL_THREADS);
        how == Use::Call && is_among(used, &KNOWN_BY_NAME) && !is_harmless
    };
    global.has_assembly
        || global.is_never_optimised
        || global.writes_memory && !is_kernel
        || undefined.iter().any(|name| !name.starts_with(b"llvm."))
        || uses(graph, &[function], is_for_one_thread)
}

fn uses(graph: &Graph, part: &[Node], is_sought: impl Fn(&Global, Use) -> bool) -> bool {
    used_by(graph, part).any(|(used, how)| is_sought(graph.nodes[used].global, how))
}

fn used_by(graph: &Graph, part: &[Node]) -> impl Iterator<Item = (Node, Use)> {
    part.iter().flat_map(|node| graph.nodes[*node].uses.iter().copied())
}

fn is_among(function: &Global, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| function.name.starts_with_str(beginning))
}

fn writes(graph: &Graph, function: Node) -> bool {
    same_thread(graph, function).iter().any(|part| graph.nodes[*part].global.writes_memory)
}

/// `function`, and what the same thread goes on to run, such as the runtime's `malloc`.
fn same_thread(graph: &Graph, function: Node) -> Vec<Node> {
    graph.called_by(function, |node| !is_among(graph.nodes[node].global, &KNOWN_BY_NAME))
}

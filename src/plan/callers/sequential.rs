//! What OpenMP kernels run outside their parallel regions. With fewer callers of any of it, the
//! optimiser may find that all the team's threads can run it, and LLVM gets that wrong in several ways.

use super::spread;
use crate::ir::{Global, Shape, Use};
use crate::plan::facts::Facts;
use crate::plan::graph::{Definition, Graph, Node};
use bstr::ByteSlice;
use hashbrown::HashSet;

/// OpenMP's optimiser goes by these functions' names, and does not look into them.
const KNOWN_BY_NAME: [&str; 2] = ["__kmpc_", "omp_get_"];
/// Some of them, which it lets all threads call.
const FOR_ALL_THREADS: [&str; 8] = [
    "__kmpc_target_",
    "__kmpc_global_thread_num",
    "__kmpc_parallel_",
    "__kmpc_distribute_static_",
    "__kmpc_alloc_shared",
    "__kmpc_free_shared",
    "__kmpc_get_hardware_",
    "omp_get_",
];

pub fn between_regions(facts: &Facts, is_shared: &impl Fn(&Node) -> bool) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let uses = |part: &[Node], is_sought: &dyn Fn(&Global, Use) -> bool| {
        let mut uses = part.iter().flat_map(|node| &nodes[*node].uses);
        uses.any(|(used, how)| is_sought(nodes[*used].global, *how))
    };
    let part_of_one_thread = |root: &Node| {
        let is_kernel = graph.has_runtime() && nodes[*root].global.shape == Shape::Kernel;
        let part = is_kernel.then(|| sequential_part(graph, *root));
        part.filter(|part| !uses(part, &|used, _| used.says_all_threads_run))
    };
    let (mut found, mut has_pointer_call) = (HashSet::new(), false);
    for part in facts.roots.iter().filter_map(part_of_one_thread) {
        let calls_pointer = part.iter().any(|node| facts.calls_indirectly(*node));
        let forks = uses(&part, &|used, how| how == Use::Callback && used.is_code());
        // With nothing to keep it generic, stock changes its mode too.
        let may_stay_generic =
            || part.iter().any(|node| may_keep_generic(graph, *node, is_shared(node)));
        if calls_pointer || forks && may_stay_generic() {
            has_pointer_call |= calls_pointer;
            found.extend(part);
        }
    }
    let pointed_to = facts.behind_pointers.iter().filter(|_| has_pointer_call);
    found.extend(pointed_to.flat_map(|function| sequential_part(graph, *function)));
    // Every kernel calls the runtime's functions that only read.
    let counted = |found: HashSet<Node>| {
        Vec::from_iter(found.into_iter().filter(|it| !graph.is_runtime(*it) || writes(graph, *it)))
    };
    let of_roots =
        |roots: &[Node]| counted(roots.iter().filter_map(part_of_one_thread).flatten().collect());
    spread(facts, counted(found), is_shared, of_roots)
}

/// Whether the optimiser may refuse to let all threads run `function`.
fn may_keep_generic(graph: &Graph, function: Node, is_shared: bool) -> bool {
    let Definition { global, uses, undefined, .. } = &graph.nodes[function];
    let is_for_one_thread = |(used, how): &(Node, Use)| {
        let used = graph.nodes[*used].global;
        *how == Use::Call && is_among(used, &KNOWN_BY_NAME) && !is_among(used, &FOR_ALL_THREADS)
    };
    global.has_assembly
        || undefined.iter().any(|name| !name.starts_with(b"llvm."))
        || uses.iter().any(is_for_one_thread)
        || (is_shared || graph.is_runtime(function)) && writes(graph, function)
}

fn is_among(function: &Global, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| function.name.starts_with_str(beginning))
}

fn writes(graph: &Graph, function: Node) -> bool {
    sequential_part(graph, function).iter().any(|part| graph.nodes[*part].global.writes_memory)
}

/// `function`, and what the same thread goes on to run, such as the runtime's `malloc`.
fn sequential_part(graph: &Graph, function: Node) -> Vec<Node> {
    graph.called_by(function, |node| !is_among(graph.nodes[node].global, &KNOWN_BY_NAME))
}

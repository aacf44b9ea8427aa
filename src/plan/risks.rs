//! Where the optimiser, mostly OpenMP's, gets a program wrong, if it knows more than it would in the whole one.
//!
//! It may learn from any function that such a kernel reaches, through that function's arguments and
//! variables. So no single case is judged: all code that is connected to the kernel stays together.

use super::facts::Facts;
use super::graph::{Definition, Graph, Node};
use super::sequential;
use crate::format::target::Family;
use crate::ir::{Global, Shape, Use};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};

/// The first letters of the names that LLVM knows, with those of C++'s `new`, and of OpenMP's own.
const ALLOCATORS: [&str; 12] = [
    "malloc",
    "calloc",
    "realloc",
    "valloc",
    "aligned_alloc",
    "memalign",
    "_Znw",
    "_Zna",
    "omp_alloc",
    "omp_calloc",
    "omp_aligned_",
    "omp_realloc",
];
/// The runtime's functions whose answers a program's branches may depend on.
const QUESTIONS: [&str; 5] = ["omp_", "ompx_", "__kmpc_single", "__kmpc_master", "__kmpc_masked"];
/// All of clang's reductions pass values through this. They do so as `volatile`, which tells nothing.
const BETWEEN_WARPS: &str = "__openmp_nvptx_data_transfer_temporary_storage";

/// The roots that lead to any of these:
///
/// - a sequential part, which it may let all threads run;
/// - heap memory, which it may put on the stack, even in a loop;
/// - a local that other threads might see, in a function that `has_no_room` for it on the stack;
/// - such a local in a helper, if launches add work-group memory. It may move the local there.
pub fn roots_at_risk(facts: &Facts, has_no_room: impl Fn(Node) -> bool) -> Vec<Node> {
    let is_openmp = facts.graph.has_runtime() || facts.family == Family::Cpu;
    // Which threads run a kernel or a parallel region does not depend on callers.
    let is_helper = |node: Node| {
        facts.graph.nodes[node].global.shape != Shape::Kernel
            && facts.users[node].iter().any(|(_, how)| *how != Use::Callback)
    };
    let leads_there = facts.leads_to(|node| {
        is_openmp && allocates(facts, node)
            || facts.moves_locals_off_the_stack(node)
                && (has_no_room(node) || facts.is_crowded && is_helper(node))
    });
    let is_at_risk = |root: &Node| leads_there[*root] || sequential::may_change_mode(facts, *root);
    facts.roots.iter().copied().filter(is_at_risk).collect()
}

/// The roots that reach work-group memory of an open size under two names. All such arrays begin at
/// one address, but within a function LLVM takes them to be apart.
pub fn with_two_names(facts: &Facts) -> Vec<Node> {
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

pub fn allocates(facts: &Facts, node: Node) -> bool {
    let is_allocator = |name: &BString| ALLOCATORS.iter().any(|known| name.starts_with_str(known));
    let Definition { undefined, global, .. } = &facts.graph.nodes[node];
    // Every kernel leads to the runtime's `malloc`.
    if facts.graph.is_runtime(node) {
        return global.name.starts_with(b"omp_") && is_allocator(&global.name);
    }
    undefined.iter().copied().chain([&global.name]).any(is_allocator)
}

/// All that `roots` reach and that `is_shared` with others, then the same for those others, and so on.
pub fn connected(facts: &Facts, roots: &[Node], is_shared: impl Fn(&Node) -> bool) -> Vec<Node> {
    if roots.is_empty() {
        return Vec::new();
    }
    let (graph, calls_pointer) = (facts.graph, facts.leads_to(|node| facts.calls_indirectly(node)));
    let (mut shared, mut seen) =
        (HashSet::new(), HashSet::<Node>::from_iter(roots.iter().copied()));
    let (mut new, may_be_copied) = (roots.to_vec(), in_several_units(facts));
    let is_shared = |node: &Node| is_shared(node) && may_be_copied.contains(&graph.original(*node));
    while !new.is_empty() {
        let has_pointer_call = new.iter().any(|root| calls_pointer[*root]);
        let pointed_to = facts.behind_pointers.iter().filter(|_| has_pointer_call);
        let mut reached = graph.live(new.iter().chain(pointed_to).copied());
        reached.retain(|node| may_tell(graph, *node));
        reached.extend(sequential::with_a_say(facts, &new));
        shared.extend(reached.into_iter().filter(&is_shared).map(|node| graph.original(node)));
        let shares = facts.leads_to(|node| shared.contains(&graph.original(node)));
        new = facts
            .roots
            .iter()
            .copied()
            .filter(|root| shares[*root] && seen.insert(*root))
            .collect();
    }
    Vec::from_iter(shared)
}

/// Whether the optimiser may learn more of it from fewer users, and pass that on to the program.
pub fn may_tell(graph: &Graph, node: Node) -> bool {
    let Global { name, is_ident, is_literal, .. } = graph.nodes[node].global;
    if graph.is_runtime(node) {
        return QUESTIONS.iter().any(|known| name.starts_with_str(known));
    }
    !is_ident && !is_literal && name != BETWEEN_WARPS
}

/// What is reached from two or more of the roots and functions that could each start a unit.
fn in_several_units(facts: &Facts) -> HashSet<Node> {
    let (graph, mut first_starts, mut found) = (facts.graph, HashMap::new(), HashSet::new());
    let alone = facts.live.iter().filter(|node| graph.nodes[**node].global.stands_alone);
    for &start in facts.roots.iter().chain(&facts.behind_pointers).chain(alone) {
        // Behind what two starts have reached, there is nothing new.
        graph.reach([start], |node| {
            let original = graph.original(node);
            *first_starts.entry(original).or_insert(start) == start || found.insert(original)
        });
    }
    found
}

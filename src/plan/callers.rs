//! Functions that must be in one unit with all their callers.
//!
//! A unit's copy of a function has fewer callers than the whole program's, so LLVM does more to it.
//! That is harmless, except in the cases here.

use super::facts::Facts;
use super::graph::{Definition, Graph, Node};
use super::{sequential, stack};
use crate::format::target::Family;
use crate::ir::{Entry, Global, Shape, Use};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};

/// In instructions. LLVM inlines this little however many callers there are, even at `-Oz`.
const ALWAYS_INLINED: u32 = 10;
/// Less code than this LLVM mostly inlines anyway, and it cannot spill a kilobyte of registers.
const MAY_SPILL: u32 = 300;
/// The first letters of their names, with those of C++'s `new`.
const ALLOCATORS: [&str; 6] = ["malloc", "calloc", "aligned_alloc", "memalign", "_Znw", "_Zna"];

/// Twins are given by their originals.
pub struct Callers {
    /// The functions that must be in one unit with all their callers.
    pub inseparable: HashSet<Node>,
    /// The kernels and functions that OpenMP's optimiser may get wrong, if it knows more than stock's.
    pub at_risk_from_openmp: HashSet<Node>,
}

/// `unbounded` is as for [`stack::without_bound`].
pub fn find(facts: &Facts, unbounded: &HashSet<Entry>) -> Callers {
    let (graph, in_recursion) = (facts.graph, stack::in_recursion(facts));
    let shared = called_from_several(facts);
    let is_shared = |node: &Node| shared.contains(&graph.original(*node));
    let (deciding_a_mode, allocating) = (sequential::deciding_a_mode(facts), allocating(facts));
    // If only a team's first thread runs it, OpenMP's optimiser gives its locals one place each,
    // which all levels of a recursion then share.
    let mut with_locals = in_recursion.clone();
    with_locals.retain(|node| facts.moves_locals_off_the_stack(*node));

    let is_kernel = |node: &&Node| graph.nodes[**node].global.shape == Shape::Kernel;
    let at_risk = deciding_a_mode.iter().filter(is_kernel).chain(&allocating).chain(&with_locals);
    let at_risk_from_openmp = at_risk.map(|node| graph.original(*node)).collect();

    let mut found = shaping_a_stack(facts, unbounded, &in_recursion, &is_shared);
    let of_kernels = |roots: &[Node]| sequential::of_kernels(graph, roots);
    found.extend(spread(facts, deciding_a_mode, &is_shared, of_kernels));
    found.extend(around_heap_allocations(facts, &allocating, &is_shared));
    found.retain(is_shared);
    found.extend(with_locals);
    // LLVM does nothing to the functions of a debug build, whoever calls them.
    found.retain(|node| !graph.nodes[*node].global.is_never_optimised);
    let inseparable = found.into_iter().map(|node| graph.original(node)).collect();
    Callers { inseparable, at_risk_from_openmp }
}

/// The functions that something calls by name, and that have another user, or are exported.
fn called_from_several(facts: &Facts) -> HashSet<Node> {
    let (graph, mut first_users) = (facts.graph, HashMap::new());
    let (mut shared, mut called) = (HashSet::new(), HashSet::new());
    for &node in facts.live.iter().filter(|n| graph.nodes[**n].global.shape == Shape::Function) {
        let function = graph.original(node);
        for (user, how) in facts.users[node].iter().map(|(user, how)| (graph.original(*user), *how))
        {
            if graph.aliasee(user).is_some() {
                shared.extend(facts.is_root[user].then_some(function));
                continue;
            }
            let is_first = *first_users.entry(function).or_insert(user) == user;
            shared.extend((!is_first || facts.is_root[function]).then_some(function));
            called.extend((how == Use::Call).then_some(function));
        }
    }
    &shared & &called
}

/// Where a stack has no bound, the runtime guesses its size, so no frame may be much larger than
/// stock's. LLVM inlines a function with one caller whatever its size, and passes it constants.
fn shaping_a_stack(
    facts: &Facts,
    unbounded: &HashSet<Entry>,
    in_recursion: &HashSet<Node>,
    is_shared: &impl Fn(&Node) -> bool,
) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let size = |parts: &[&Global]| parts.iter().map(|part| part.size).sum::<u32>();
    let has_arrays = |parts: &[&Global]| parts.iter().any(|part| part.has_frame);
    // In a recursion, even the few registers that each level saves add up.
    let is_tiny = |node: &Node| {
        let parts = inlined_with(graph, *node);
        !nodes[*node].global.is_never_inlined
            && size(&parts) <= ALWAYS_INLINED
            && !has_arrays(&parts)
    };
    let mut found = Vec::from_iter(
        in_recursion.iter().copied().filter(is_shared).filter(|node| !is_tiny(node)),
    );
    // A CPU's stack is large enough for all else.
    let at_risk = if facts.family == Family::Cpu {
        Vec::new()
    } else {
        stack::without_bound(facts, unbounded)
    };
    // If OpenMP's optimiser finds that these keep no address, it moves their callers' locals there.
    let with_locals =
        at_risk.iter().copied().filter(|node| facts.moves_locals_off_the_stack(*node));
    found.extend(graph.live(with_locals));
    let unrolls =
        facts.leads_to(|node| nodes[node].global.demands_unrolling && !graph.is_runtime(node));
    let may_return_constant = given_constants(graph, &at_risk);
    let may_grow_a_frame = |node: &Node| {
        let (global, parts) = (nodes[*node].global, inlined_with(graph, *node));
        let limit = if global.is_optimised_for_size { ALWAYS_INLINED } else { MAY_SPILL };
        match global.is_never_inlined {
            _ if global.stands_alone => false,
            _ if has_arrays(&parts) || unrolls[*node] => true,
            // That may be another function's count of iterations.
            true => may_return_constant.contains(&graph.original(*node)),
            false => size(&parts) > limit,
        }
    };
    found.extend(at_risk.iter().copied().filter(is_shared).filter(may_grow_a_frame));
    found.retain(|node| !graph.is_runtime(*node));
    found
}

/// The functions of which one of `callers` asks an integer, for a constant one.
fn given_constants(graph: &Graph, callers: &[Node]) -> HashSet<Node> {
    let of = |caller: &Node| {
        let Definition { module, global, uses, .. } = &graph.nodes[*caller];
        let globals = &graph.summaries[*module].globals;
        let is_given = move |used: &Node| {
            let mut names = global.gives_constants_to.iter().map(|it| &globals[*it as usize].name);
            names.any(|name| *name == graph.nodes[*used].global.name)
        };
        uses.iter().map(|(used, _)| *used).filter(is_given)
    };
    let function = |node: Node| graph.original(graph.aliasee(node).unwrap_or(node));
    callers.iter().flat_map(of).map(function).collect()
}

/// `function`, and what may be inlined into it.
fn inlined_with<'a>(graph: &Graph<'a>, function: Node) -> Vec<&'a Global> {
    let may_be_inlined = |node: Node| {
        let global = graph.nodes[node].global;
        let is_kept_apart = global.is_never_inlined && node != function;
        global.shape == Shape::Function && !is_kept_apart && !graph.is_runtime(node)
    };
    let parts = graph.reach([function], may_be_inlined).into_iter();
    parts.filter(|part| may_be_inlined(*part)).map(|part| graph.nodes[part].global).collect()
}

/// Once OpenMP's optimiser knows a small size and all uses of such memory, it puts that on the stack.
/// In a loop, the stack then grows without end.
fn around_heap_allocations(
    facts: &Facts,
    allocating: &[Node],
    is_shared: &impl Fn(&Node) -> bool,
) -> Vec<Node> {
    let graph = facts.graph;
    // Anything that such a kernel calls may work the size out, or be given the memory.
    let called = |roots: &[Node]| {
        let mut found = graph.live(roots.iter().copied());
        found.retain(|node| !graph.is_runtime(*node));
        found
    };
    spread(facts, called(allocating), is_shared, called)
}

/// The roots of an OpenMP program that allocate from the heap.
fn allocating(facts: &Facts) -> Vec<Node> {
    let graph = facts.graph;
    let is_openmp = graph.has_runtime() || facts.family == Family::Cpu;
    let is_allocator = |name: &BString| ALLOCATORS.iter().any(|known| name.starts_with_str(known));
    let allocates = |node: Node| {
        let Definition { undefined, global, .. } = &graph.nodes[node];
        let mut names = undefined.iter().copied().chain([&global.name]);
        is_openmp && !graph.is_runtime(node) && names.any(is_allocator)
    };
    let leads_there = facts.leads_to(allocates);
    Vec::from_iter(facts.roots.iter().copied().filter(|root| leads_there[*root]))
}

/// What the optimiser learns from a function's other callers depends on their own functions in turn.
/// So this adds to `found` the `parts` of the roots that share any of it, until there are no more.
fn spread(
    facts: &Facts,
    mut found: Vec<Node>,
    is_shared: &impl Fn(&Node) -> bool,
    parts: impl Fn(&[Node]) -> Vec<Node>,
) -> Vec<Node> {
    let (mut shared, mut seen) = (HashSet::new(), HashSet::new());
    loop {
        let known = shared.len();
        shared.extend(found.iter().filter(|it| is_shared(it)).map(|it| facts.graph.original(*it)));
        if shared.len() == known {
            return Vec::from_iter(shared);
        }
        let shares = facts.leads_to(|node| shared.contains(&facts.graph.original(node)));
        let new = facts.roots.iter().copied().filter(|root| shares[*root] && seen.insert(*root));
        found = parts(&Vec::from_iter(new));
    }
}

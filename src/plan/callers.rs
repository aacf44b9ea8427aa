//! Functions that must be in one unit with all their callers.
//!
//! A unit's copy of a function has fewer callers than the whole program's, so LLVM does more to it.
//! That is harmless, except in the cases here.

use super::facts::Facts;
use super::graph::{Definition, Graph, Node};
use super::{risks, stack};
use crate::format::target::Family;
use crate::ir::{Entry, Global, LARGE_FRAME, Shape, Use};
use hashbrown::{HashMap, HashSet};

/// In instructions. LLVM inlines this little however many callers there are, even at `-Oz`.
const ALWAYS_INLINED: u32 = 10;
/// Less code than this LLVM mostly inlines anyway, and it cannot spill a kilobyte of registers.
const MAY_SPILL: u32 = 300;

/// Twins are given by their originals.
pub struct Callers {
    /// The functions that must be in one unit with all their callers.
    pub inseparable: HashSet<Node>,
    /// See [`risks::roots_at_risk`].
    pub at_risk: Vec<Node>,
    /// See [`used_by_several`].
    pub shared: HashSet<Node>,
}

/// `unbounded` is as for [`stack::without_bound`].
pub fn find(facts: &Facts, unbounded: &HashSet<Entry>) -> Callers {
    let (graph, in_recursion) = (facts.graph, stack::in_recursion(facts));
    // A CPU's stack is large enough, unless a recursion multiplies the frames, or they are huge.
    let mut on_guessed_stack = HashSet::new();
    if facts.family != Family::Cpu {
        on_guessed_stack.extend(stack::without_bound(facts, unbounded));
    }
    let has_no_room = |node| on_guessed_stack.contains(&node) || in_recursion.contains(&node);
    let at_risk = risks::roots_at_risk(facts, has_no_room);

    let shared = used_by_several(facts);
    let is_shared = |node: &Node| shared.contains(&graph.original(*node));
    let mut found = shaping_a_stack(facts, &on_guessed_stack, &in_recursion, &is_shared);
    if facts.family == Family::Cpu {
        found.extend(with_large_frames(facts).into_iter().filter(is_shared));
    }
    let misjudged = [&at_risk[..], &risks::with_two_names(facts)].concat();
    found.extend(risks::connected(facts, &misjudged, is_shared));
    // If only a team's first thread runs it, OpenMP's optimiser gives its locals one place each,
    // which all levels of a recursion then share.
    found.extend(in_recursion.iter().filter(|node| facts.moves_locals_off_the_stack(**node)));
    // LLVM does nothing to the functions of a debug build, whoever calls them.
    found.retain(|node| !graph.nodes[*node].global.is_never_optimised);
    let inseparable = found.into_iter().map(|node| graph.original(node)).collect();
    Callers { inseparable, at_risk, shared }
}

/// What units would copy, and has several users or is exported: work-group memory, and the functions
/// that something calls by name.
fn used_by_several(facts: &Facts) -> HashSet<Node> {
    let (graph, mut first_users) = (facts.graph, HashMap::new());
    let (mut shared, mut copied) = (HashSet::new(), HashSet::new());
    let is_function = |node: Node| graph.nodes[node].global.shape == Shape::Function;
    for &node in facts.live.iter().filter(|node| is_function(**node) || facts.is_per_launch(**node))
    {
        let used = graph.original(node);
        for (user, how) in facts.users[node].iter().map(|(user, how)| (graph.original(*user), *how))
        {
            if graph.aliasee(user).is_some() {
                shared.extend(facts.is_root[user].then_some(used));
                continue;
            }
            let is_first = *first_users.entry(used).or_insert(user) == user;
            shared.extend((!is_first || facts.is_root[used]).then_some(used));
            let is_called = matches!(how, Use::Call | Use::Callback);
            copied.extend((is_called || !is_function(used)).then_some(used));
        }
    }
    &shared & &copied
}

/// Where a stack has no bound, the runtime guesses its size, so no frame may be much larger than
/// stock's. LLVM inlines a function with one caller whatever its size, and passes it constants.
fn shaping_a_stack(
    facts: &Facts,
    on_guessed_stack: &HashSet<Node>,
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
    let unrolls =
        facts.leads_to(|node| nodes[node].global.demands_unrolling && !graph.is_runtime(node));
    let may_return_constant = given_constants(graph, on_guessed_stack);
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
    found.extend(on_guessed_stack.iter().copied().filter(is_shared).filter(may_grow_a_frame));
    found.retain(|node| nodes[*node].is_code() && !graph.is_runtime(*node));
    found
}

/// What leads to a function that may have a huge frame. Once it is inlined, or its array's length is
/// known, that stack stays in use during later calls.
fn with_large_frames(facts: &Facts) -> Vec<Node> {
    let has_one = facts.leads_to(|node| {
        let global = facts.graph.nodes[node].global;
        global.local_values >= LARGE_FRAME && !global.is_never_inlined || global.has_variable_frame
    });
    facts.live.iter().copied().filter(|node| has_one[*node]).collect()
}

/// The functions of which one of `callers` asks an integer, for a constant one.
fn given_constants(graph: &Graph, callers: &HashSet<Node>) -> HashSet<Node> {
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

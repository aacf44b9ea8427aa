//! What in the live code of a program rules out splitting it.

use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::{CONSTANT_MEMORY, Shape, Use};
use crate::obstacle::{Obstacle, Refusal};
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;

/// Symbols that show a need for the whole program, by their first letters.
const WHOLE_PROGRAM_SYMBOLS: [(&[&str], Obstacle); 3] = [
    (
        &["__asan_", "__hwasan_", "__msan_", "__tsan_", "__ubsan_", "__sanitizer_"],
        Obstacle::Sanitiser,
    ),
    (
        &["__llvm_prof", "__llvm_prf", "__llvm_gcov", "__profc_", "__profd_", "llvm.instrprof"],
        Obstacle::Profiling,
    ),
    (&["llvm.type.", "llvm.public.type."], Obstacle::TypeTests),
];

pub fn check(facts: &Facts, is_optimised: bool) -> Result<(), Refusal> {
    let (nodes, live) = (&facts.graph.nodes, &facts.live);
    let in_assembly: HashSet<_> =
        live.iter().flat_map(|node| &nodes[*node].global.assembly_words).collect();
    // Assembly follows no symbol into a unit. On a CPU, it can still reach one that the image keeps.
    let is_out_of_reach = |node: &&super::graph::Definition| {
        in_assembly.contains(&node.global.name)
            && !(facts.family == Family::Cpu && node.is_exported())
    };
    if let Some(named) = nodes.iter().filter(|_| !in_assembly.is_empty()).find(is_out_of_reach) {
        return Err(Obstacle::AssemblyNamesSymbol.in_module(named.module));
    }
    if let Some(variable) = constructed_in_constant_memory(facts) {
        return Err(Obstacle::ConstructedConstant.in_module(nodes[variable].module));
    }
    if let Some(variable) = steering_and_constructed(facts) {
        return Err(Obstacle::ConstructedBound.in_module(nodes[variable].module));
    }
    if let Some(structor) = reading_unset_state(facts).filter(|_| is_optimised) {
        return Err(Obstacle::RuntimeInConstructor.in_module(nodes[structor].module));
    }
    let refusal = |node: &Node| Some(obstacle_in(facts, *node)?.in_module(nodes[*node].module));
    live.iter().find_map(refusal).map_or(Ok(()), Err)
}

/// Such a variable gets its value only if LLVM runs its constructor at link time, as it may in the
/// whole program and not in a unit.
fn constructed_in_constant_memory(facts: &Facts) -> Option<Node> {
    let nodes = &facts.graph.nodes;
    let constructors = facts.constructors(&facts.roots);
    let uses = facts.graph.live(constructors).into_iter().flat_map(|node| &nodes[node].uses);
    let mut written = uses.filter(|(_, how)| *how != Use::Load).map(|(used, _)| *used);
    written.find(|node| {
        let global = nodes[*node].global;
        facts.family != Family::Cpu
            && global.address_space == CONSTANT_MEMORY
            && !global.is_constant
    })
}

/// A unit runs no constructor at link time after one that it cannot run, though stock may.
fn steering_and_constructed(facts: &Facts) -> Option<Node> {
    let has_several = facts.constructors(&facts.roots).count() > 1;
    facts
        .fragile
        .steering
        .intersection(&facts.used_by_structors)
        .copied()
        .min()
        .filter(|_| has_several)
}

/// A constructor or destructor that reads the OpenMP runtime's state, which only kernels set. What
/// the optimiser makes of that depends on all other code, and in a unit it may be `unreachable`.
fn reading_unset_state(facts: &Facts) -> Option<Node> {
    let graph = facts.graph;
    let is_structor =
        |root: &Node| matches!(graph.nodes[*root].global.shape, Shape::Structor { .. });
    let structors = Vec::from_iter(facts.roots.iter().copied().filter(is_structor));
    if structors.is_empty() {
        return None;
    }
    let has_state = facts.leads_to(|node| graph.is_runtime(node) && facts.is_per_launch(node));
    let is_behind_pointer = facts.behind_pointers.iter().any(|function| has_state[*function]);
    let may_call_it = facts.leads_to(|node| is_behind_pointer && facts.calls_indirectly(node));
    structors.into_iter().find(|structor| has_state[*structor] || may_call_it[*structor])
}

fn obstacle_in(facts: &Facts, node: Node) -> Option<Obstacle> {
    let (nodes, definition) = (&facts.graph.nodes, &facts.graph.nodes[node]);
    let names = || definition.undefined.iter().copied().chain([&definition.global.name]);
    let is_of =
        |prefixes: &[&str], name: &BString| prefixes.iter().any(|p| name.starts_with_str(p));
    let whole = WHOLE_PROGRAM_SYMBOLS
        .iter()
        .find(|(prefixes, _)| names().any(|name| is_of(prefixes, name)));
    if let Some((_, obstacle)) = whole {
        return Some(obstacle.clone());
    }
    let is_own_function = |used: Node| {
        nodes[used].module == definition.module && nodes[used].global.shape == Shape::Function
    };
    let is_odd_alias = definition.global.shape == Shape::Alias
        && !matches!(definition.uses[..], [(used, _)] if is_own_function(used));
    let is_replaceable_alias = facts.family == Family::Cpu
        && definition.global.shape == Shape::Alias
        && facts.may_be_replaced(node);
    let points_to_shared_memory =
        !definition.is_code() && definition.uses.iter().any(|(used, _)| facts.is_per_launch(*used));
    let uses_printf = || definition.undefined.iter().any(|name| *name == "printf");
    [
        (definition.global.has_own_section, Obstacle::NamedSection),
        (is_odd_alias, Obstacle::VariableAlias),
        (is_replaceable_alias, Obstacle::WeakAlias),
        (points_to_shared_memory, Obstacle::PointerToSharedMemory),
        (facts.family == Family::Amdgpu && uses_printf(), Obstacle::OpenClPrintf),
    ]
    .into_iter()
    .find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

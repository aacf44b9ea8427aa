//! Which independent kernels share a unit. This decides speed alone: any grouping is correct.
//!
//! Every unit pays for its private copies, so units should not be tiny; an edit recompiles a whole
//! unit, so they should not be large. Cuts follow hashes of names, which edits leave in place.

use super::graph::{Graph, Node};
use crate::format::names;
use crate::ir::Shape;
use std::collections::{BTreeMap, HashMap};

/// In instructions. A module's kernels are halved until each part is this small.
const UNIT_SIZE: u64 = 1500;
/// The same with the OpenMP runtime, whose copy makes each unit dearer.
const UNIT_SIZE_WITH_RUNTIME: u64 = 6000;
/// What an OpenMP kernel costs beyond its own instructions, by inlining the runtime.
const RUNTIME_PER_KERNEL: u64 = 600;
/// Copying this much is never worth avoiding.
const FREE_COPIES: u64 = 5000;

/// A kernel or exported function, and the hash that places it.
type Root = (Node, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Grain {
    Balanced,
    /// A unit for each kernel: the quickest edits, and the slowest first link.
    Kernel,
}

pub fn group(graph: &Graph, roots: &[Node], grain: Grain) -> Vec<Vec<Node>> {
    if grain == Grain::Kernel {
        return roots.iter().map(|root| vec![*root]).collect();
    }
    let mut groups = Vec::new();
    for module in roots.chunk_by(|a, b| graph.nodes[*a].module == graph.nodes[*b].module) {
        let mut namesakes = HashMap::<_, u64>::new();
        let place = |root: &Node| {
            let name = names::stable_part(&graph.nodes[*root].global.name);
            let ordinal = namesakes.entry(name).and_modify(|count| *count += 1).or_default();
            let hash = blake3::Hasher::new().update(name).update(&ordinal.to_le_bytes()).finalize();
            (*root, hash.as_bytes().iter().take(8).fold(0, |all, byte| all << 8 | u64::from(*byte)))
        };
        halve(graph, module.iter().map(place).collect(), 0, &mut groups);
    }
    let groups = pool_sharers(graph, groups);
    groups.into_iter().map(|group| group.into_iter().map(|(node, _)| node).collect()).collect()
}

/// The functions that a group would compile, apart from the runtime's.
fn own_code(graph: &Graph, group: &[Root]) -> Vec<Node> {
    let mut code = graph.reach(group.iter().map(|(node, _)| *node), |node| !graph.is_runtime(node));
    code.retain(|node| graph.nodes[*node].is_code() && !graph.is_runtime(*node));
    code
}

pub fn cost(graph: &Graph, code: impl IntoIterator<Item = Node>) -> u64 {
    let of = |node: Node| {
        let definition = &graph.nodes[node];
        let uses_runtime = definition.uses.iter().any(|(used, _)| graph.is_runtime(*used));
        let is_region = definition.global.shape == Shape::Kernel && uses_runtime;
        u64::from(definition.global.size) + if is_region { RUNTIME_PER_KERNEL } else { 0 }
    };
    code.into_iter().map(of).sum()
}

fn halve(graph: &Graph, group: Vec<Root>, bit: u32, groups: &mut Vec<Vec<Root>>) {
    let limit = if graph.has_runtime() { UNIT_SIZE_WITH_RUNTIME } else { UNIT_SIZE };
    if group.len() > 1 && bit < u64::BITS && cost(graph, own_code(graph, &group)) > limit {
        let (zeros, ones) = group.into_iter().partition(|(_, hash)| hash >> bit & 1 == 0);
        halve(graph, zeros, bit + 1, groups);
        halve(graph, ones, bit + 1, groups);
    } else if !group.is_empty() {
        groups.push(group);
    }
}

/// Where copies would add more than half to the work, joins the groups that mostly hold copies.
fn pool_sharers(graph: &Graph, groups: Vec<Vec<Root>>) -> Vec<Vec<Root>> {
    let total = |groups: &[Vec<Root>]| {
        groups.iter().map(|group| cost(graph, own_code(graph, group))).sum::<u64>()
    };
    let budget = |groups: &[Vec<Root>]| total(&[groups.concat()]) * 3 / 2 + FREE_COPIES;
    if total(&groups) <= budget(&groups) {
        return groups;
    }
    let mut users = vec![0; graph.nodes.len()];
    groups.iter().flat_map(|group| own_code(graph, group)).for_each(|node| users[node] += 1);
    let (sharers, mut result): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| {
        let (copied, own): (Vec<_>, Vec<_>) =
            own_code(graph, group).into_iter().partition(|node| users[*node] > 1);
        cost(graph, copied) * 2 > cost(graph, own)
    });
    let pooled = |pools: u64| {
        let mut pooled = BTreeMap::<_, Vec<_>>::new();
        for group in &sharers {
            pooled.entry(group[0].1 % pools).or_default().extend(group);
        }
        pooled.into_values().collect::<Vec<_>>()
    };
    let budget = budget(&sharers);
    let mut pools = 1;
    while pools < sharers.len() as u64 && total(&pooled(pools * 2)) <= budget {
        pools *= 2;
    }
    result.extend(pooled(pools));
    result
}

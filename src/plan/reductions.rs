//! OpenMP's reductions on GPUs, whose code depends on the other reductions in their module.
//!
//! The runtime is handed a function that exchanges values between threads, and calls it in several
//! places. LLVM inlines it into all of them for the module's first reduction, which it comes to last.
//! For an array on NVIDIA GPUs, that can take half as many registers again. In a nested parallel
//! region, LLVM 19 has been seen to get a module's only reduction wrong.

use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::Use;
use bstr::ByteSlice;

const EXCHANGE: &str = "_omp_reduction_shuffle_and_reduce_func";
const FORK: &str = "__kmpc_parallel_";
/// In instructions: an exchange of some thirty values.
const UNROLLED_ARRAY: u32 = 300;

/// The exchanges that get stock's code only if they are in one unit, after the program's first.
pub fn kept_together(facts: &Facts) -> Vec<Node> {
    let nodes = &facts.graph.nodes;
    let is_exchange = |node: &Node| nodes[*node].global.name.starts_with_str(EXCHANGE);
    let mut exchanges = Vec::from_iter(facts.live.iter().copied().filter(is_exchange));
    exchanges.sort_unstable();
    if exchanges.is_empty()
        || in_regions(facts, &in_regions(facts, &facts.live)).iter().any(is_exchange)
    {
        return exchanges;
    }
    let is_of_array = |node: &Node| {
        facts.family == Family::Nvptx
            && (nodes[*node].global.has_frame || nodes[*node].global.size > UNROLLED_ARRAY)
    };
    let of_arrays = Vec::from_iter(exchanges.iter().copied().filter(is_of_array));
    let first = exchanges.first().filter(|_| !of_arrays.is_empty());
    first.copied().into_iter().chain(of_arrays).collect()
}

/// All that may run in the parallel regions that `code` starts.
fn in_regions(facts: &Facts, code: &[Node]) -> Vec<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let name = |node: Node| &nodes[node].global.name;
    let forks = |node: &&Node| {
        let mut uses = nodes[**node].uses.iter();
        !graph.is_runtime(**node) && uses.any(|(used, _)| name(*used).starts_with_str(FORK))
    };
    let given = code.iter().filter(forks).flat_map(|node| &nodes[*node].uses);
    // A reduction of teams hands its exchange to the runtime too.
    let regions =
        given.filter(|(used, how)| *how == Use::Callback && !name(*used).starts_with_str(EXCHANGE));
    graph.live(regions.map(|(region, _)| *region))
}

//! OpenMP's reductions over arrays, on NVIDIA GPUs.
//!
//! The runtime is handed a function that exchanges values between threads, and calls it in several
//! places. LLVM inlines it into all of them for the module's first reduction, which it comes to last.
//! For an array, that can take half as many registers again.

use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use bstr::ByteSlice;

const EXCHANGE: &str = "_omp_reduction_shuffle_and_reduce_func";
/// In instructions: an exchange of some thirty values.
const UNROLLED_ARRAY: u32 = 300;

/// The exchanges that get stock's code only if they are in one unit: the program's first, and then
/// those of arrays.
pub fn kept_together(facts: &Facts) -> Vec<Node> {
    let nodes = &facts.graph.nodes;
    let is_exchange = |node: &Node| {
        facts.family == Family::Nvptx && nodes[*node].global.name.starts_with_str(EXCHANGE)
    };
    let exchanges = facts.live.iter().copied().filter(is_exchange);
    let is_of_array =
        |node: &Node| nodes[*node].global.has_frame || nodes[*node].global.size > UNROLLED_ARRAY;
    let of_arrays = Vec::from_iter(exchanges.clone().filter(is_of_array));
    let first = exchanges.min().filter(|_| !of_arrays.is_empty());
    first.into_iter().chain(of_arrays).collect()
}

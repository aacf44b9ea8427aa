//! Parts of LLVM that a unit does without, where they could go wrong by knowing more than stock's.

use super::facts::Facts;
use super::graph::{Definition, Node};
use crate::format::target::Family;
use crate::ir::{Precautions, Shape};
use bstr::{BString, ByteSlice};

const BARRIERS: [&str; 2] = ["llvm.amdgcn.s.barrier", "llvm.nvvm.bar"];
const OPENMP_LOCKS: [&str; 4] =
    ["omp_set_lock", "omp_test_lock", "__kmpc_critical", "__kmpc_flush"];
/// AMD's library. Its atomics guard only its own data, as for `printf`.
const KERNEL_LIBRARY: &str = "__ockl_";

/// For a unit with these `roots`.
pub fn of_unit(facts: &Facts, roots: &[Node], has_body: impl Fn(Node) -> bool) -> Precautions {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let is_own = |node: Node| {
        has_body(node)
            && !graph.is_runtime(node)
            && !nodes[node].global.name.starts_with_str(KERNEL_LIBRARY)
    };
    let mut reached = graph.reach(roots.iter().copied(), is_own);
    reached.retain(|node| has_body(*node));
    let may_be_crowded =
        |root: &Node| nodes[*root].global.shape == Shape::Kernel && !facts.has_open_memory[*root];
    let has_array = |node: &Node| nodes[*node].global.has_frame;
    Precautions {
        has_locks: reached.iter().any(|node| is_lock(facts, *node)),
        keeps_locals_private: facts.family == Family::Amdgpu
            && facts.is_crowded
            && roots.iter().any(may_be_crowded)
            && reached.iter().any(has_array)
            && reached.iter().any(|node| facts.has_several_users(*node)),
    }
}

/// Whether a call to it may wait for another thread's writes, by other means than a barrier.
fn is_lock(facts: &Facts, node: Node) -> bool {
    let Definition { global, undefined, .. } = &facts.graph.nodes[node];
    let is_among = |name: &BString, known: &[&str]| known.iter().any(|it| name.starts_with_str(it));
    if facts.graph.is_runtime(node) {
        return is_among(&global.name, &OPENMP_LOCKS);
    }
    global.shape == Shape::Function
        && global.orders_memory
        && !global.name.starts_with_str(KERNEL_LIBRARY)
        && (global.has_atomics || !undefined.iter().any(|name| is_among(name, &BARRIERS)))
}

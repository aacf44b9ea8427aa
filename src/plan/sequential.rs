//! What OpenMP kernels run outside their parallel regions.
//!
//! The optimiser may let all of a team's threads run that, and has each function ask for its thread's
//! number before it writes. It leaves an AMD function marked as not needing the number, which callers
//! then do not pass. With fewer callers, it does this to more functions than in the whole program.

use super::facts::Facts;
use super::graph::Node;
use crate::format::target::Family;
use crate::ir::{Global, Shape, Use};
use bstr::ByteSlice;
use hashbrown::HashSet;

/// The optimiser goes by these functions' names, and does not look into them.
const KNOWN_BY_NAME: [&str; 2] = ["__kmpc_", "omp_get_"];

/// The functions that must lose that mark, in a unit with these roots.
pub fn may_need_thread_number(facts: &Facts, roots: &[Node]) -> HashSet<Node> {
    let (graph, nodes) = (facts.graph, &facts.graph.nodes);
    let is_looked_into = |node: Node| {
        !KNOWN_BY_NAME.iter().any(|known| nodes[node].global.name.starts_with_str(known))
    };
    let uses = |part: &[Node], is_sought: &dyn Fn(&Global, Use) -> bool| {
        let mut uses = part.iter().flat_map(|node| &nodes[*node].uses);
        uses.any(|(used, how)| is_sought(nodes[*used].global, *how))
    };
    let applies = facts.family == Family::Amdgpu && graph.has_runtime();
    let kernels =
        roots.iter().filter(|root| applies && nodes[**root].global.shape == Shape::Kernel);
    let (mut found, mut has_pointer_call) = (HashSet::new(), false);
    for part in kernels.map(|kernel| graph.called_by(*kernel, is_looked_into)) {
        let calls_pointer = part.iter().any(|node| facts.calls_indirectly(*node));
        let forks = uses(&part, &|used, how| how == Use::Callback && used.is_code());
        if (calls_pointer || forks) && !uses(&part, &|used, _| used.says_all_threads_run) {
            has_pointer_call |= calls_pointer;
            found.extend(part);
        }
    }
    // The optimiser may find out where a pointer leads.
    let pointed_to = facts.behind_pointers.iter().filter(|_| has_pointer_call);
    found.extend(pointed_to.flat_map(|function| graph.called_by(*function, is_looked_into)));
    found
}

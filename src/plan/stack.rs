//! Where the size of a kernel's stack cannot be known when it is linked.

use super::facts::Facts;
use super::graph::Node;
use crate::ir::{Entry, Shape, Use};
use hashbrown::HashSet;

/// For each node, whether it leads to a call through a pointer, an array of variable length, or
/// recursion. This only saves a second plan: the finished image has the last word.
pub fn has_no_bound(facts: &Facts) -> Vec<bool> {
    let nodes = &facts.graph.nodes;
    let leads_to_cycle = cycles(facts, |node| &nodes[node].uses, |node| &facts.users[node]);
    facts.leads_to(|node| {
        let is_open = leads_to_cycle[node] || nodes[node].global.has_variable_frame;
        facts.calls_indirectly(node) || is_open && !facts.graph.is_runtime(node)
    })
}

/// All that may run on such a stack. `unbounded` are kernels that an earlier plan's image has shown
/// to have no bound.
pub fn without_bound(facts: &Facts, unbounded: &HashSet<Entry>) -> Vec<Node> {
    let has_none = |root: &Node| {
        facts.has_no_bound[*root] || unbounded.contains(&facts.graph.nodes[*root].entry())
    };
    facts.graph.live(
        facts.roots.iter().copied().filter(has_none).chain(facts.behind_pointers.iter().copied()),
    )
}

/// The functions that a recursive one may reach, and those themselves.
pub fn in_recursion(facts: &Facts) -> HashSet<Node> {
    let nodes = &facts.graph.nodes;
    let follows_cycle = cycles(facts, |node| &facts.users[node], |node| &nodes[node].uses);
    let by_name = facts.live.iter().copied().filter(|node| follows_cycle[*node]);
    let has_pointer_call = facts.leads_to(|node| facts.calls_indirectly(node));
    let may_recur = facts.behind_pointers.iter().any(|node| has_pointer_call[*node]);
    let pointed_to = facts.behind_pointers.iter().copied().filter(|_| may_recur);
    by_name.chain(facts.graph.live(pointed_to)).collect()
}

pub fn behind_pointers(facts: &Facts) -> Vec<Node> {
    let nodes = &facts.graph.nodes;
    if !facts.live.iter().any(|node| facts.calls_indirectly(*node)) {
        return Vec::new();
    }
    let points = |(user, how): &(Node, Use)| {
        *how == Use::Address && !matches!(nodes[*user].global.shape, Shape::Structor { .. })
    };
    let is_pointed_to = |node: &Node| {
        nodes[*node].global.shape == Shape::Function && facts.users[*node].iter().any(points)
    };
    facts.live.iter().copied().filter(is_pointed_to).collect()
}

type Edges<'a> = &'a Vec<(Node, Use)>;

/// For each live node, whether its calls, followed `forwards`, lead to a cycle.
fn cycles<'a>(
    facts: &Facts,
    forwards: impl Fn(Node) -> Edges<'a>,
    backwards: impl Fn(Node) -> Edges<'a>,
) -> Vec<bool> {
    let is_call = |(_, how): &&(Node, Use)| matches!(how, Use::Call | Use::Callback);
    let calls = |node: Node| forwards(node).iter().filter(is_call).count();
    let mut unfinished: Vec<_> = (0..facts.graph.nodes.len()).map(calls).collect();
    let mut finished: Vec<_> =
        facts.live.iter().copied().filter(|node| unfinished[*node] == 0).collect();
    while let Some(node) = finished.pop() {
        for (other, _) in backwards(node).iter().filter(is_call) {
            unfinished[*other] -= 1;
            finished.extend((unfinished[*other] == 0).then_some(*other));
        }
    }
    unfinished.into_iter().map(|count| count > 0).collect()
}

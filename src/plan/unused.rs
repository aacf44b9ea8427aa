//! Code that nothing uses, but that OpenMP's optimiser still sees: it runs before such code goes.
//!
//! An unused alias, table or store may be all that keeps it from a change that it gets wrong. So
//! a unit at risk of such a change holds the unused code that leads to its own.

use super::facts::Facts;
use super::graph::Node;
use crate::ir::Shape;
use hashbrown::{HashMap, HashSet};

/// Twins are given by their originals.
#[derive(Default)]
pub struct Unused {
    at_risk: HashSet<Node>,
    /// For a definition, the unused ones that refer to it.
    users: HashMap<Node, Vec<Node>>,
}

impl Unused {
    pub fn find(facts: &Facts, at_risk: HashSet<Node>) -> Unused {
        let (graph, nodes) = (facts.graph, &facts.graph.nodes);
        if at_risk.is_empty() || !graph.has_runtime() {
            return Unused::default();
        }
        let mut unused = Unused { at_risk, users: HashMap::new() };
        // Of a module with a summary, LTO takes only what other code leads to.
        let is_taken_anyway = |node: &Node| {
            !graph.summaries[nodes[*node].module].is_linked_last && graph.original(*node) == *node
        };
        let live: HashSet<_> = facts.live.iter().map(|node| graph.original(*node)).collect();
        for node in graph.reach((0..nodes.len()).filter(is_taken_anyway), |_| true) {
            let is_definition = matches!(
                nodes[node].global.shape,
                Shape::Function | Shape::Alias | Shape::Variable
            );
            if is_definition && !graph.is_runtime(node) && !live.contains(&graph.original(node)) {
                for (used, _) in &nodes[node].uses {
                    unused.users.entry(graph.original(*used)).or_default().push(node);
                }
            }
        }
        unused
    }

    /// What a unit with these `members` must hold as well.
    pub fn beside(&self, facts: &Facts, members: &[Node]) -> Vec<Node> {
        let graph = facts.graph;
        if !members.iter().any(|node| self.at_risk.contains(&graph.original(*node))) {
            return Vec::new();
        }
        let known: HashSet<_> = members.iter().map(|node| graph.original(*node)).collect();
        let has_a_say = |node: &Node| super::sequential::has_a_say(graph, *node);
        let mut waiting = Vec::from_iter(members.iter().copied().filter(has_a_say));
        let (mut leading, mut seen) = (Vec::<Node>::new(), HashSet::new());
        while let Some(node) = waiting.pop() {
            let users = self.users.get(&graph.original(node)).into_iter().flatten();
            let new = Vec::from_iter(users.copied().filter(|user| seen.insert(*user)));
            leading.extend(&new);
            waiting.extend(new);
        }
        // In an order that does not follow the command line.
        leading.sort_by_key(|node| (&graph.summaries[graph.nodes[*node].module].source, *node));
        let is_new = |node: Node| !known.contains(&graph.original(node));
        Vec::from_iter(graph.reach(leading, is_new).into_iter().filter(|node| is_new(*node)))
    }
}

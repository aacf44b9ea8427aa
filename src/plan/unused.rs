//! Code that nothing uses, but that OpenMP's optimiser still sees: it runs before such code goes.
//!
//! An unused alias, table or store may be all that keeps it from a change that it gets wrong. So
//! a unit at risk of such a change holds the unused code that is connected to its own.

use super::facts::Facts;
use super::graph::{Graph, Node};
use super::{risks, sequential};
use crate::ir::Shape;
use hashbrown::{HashMap, HashSet};

/// Twins are given by their originals.
#[derive(Default)]
pub struct Unused {
    at_risk: HashSet<Node>,
    live: HashSet<Node>,
    /// For a definition, the unused ones that refer to it.
    users: HashMap<Node, Vec<Node>>,
    aliased: HashSet<Node>,
}

impl Unused {
    pub fn find(facts: &Facts, at_risk: &[Node]) -> Unused {
        let (graph, nodes) = (facts.graph, &facts.graph.nodes);
        if at_risk.is_empty() || !graph.has_runtime() {
            return Unused::default();
        }
        let originals = |nodes: &[Node]| nodes.iter().map(|node| graph.original(*node)).collect();
        let aliased = Vec::from_iter((0..nodes.len()).filter_map(|node| graph.aliasee(node)));
        let mut unused = Unused {
            at_risk: originals(at_risk),
            live: originals(&facts.live),
            users: HashMap::new(),
            aliased: originals(&aliased),
        };
        // Of a module with a summary, LTO takes only what other code leads to.
        let is_taken_anyway = |node: &Node| {
            !graph.summaries[nodes[*node].module].is_linked_last && graph.original(*node) == *node
        };
        for node in graph.reach((0..nodes.len()).filter(is_taken_anyway), |_| true) {
            let is_definition = matches!(
                nodes[node].global.shape,
                Shape::Function | Shape::Alias | Shape::Variable
            );
            if is_definition && unused.has(graph, node) {
                for (used, _) in &nodes[node].uses {
                    unused.users.entry(graph.original(*used)).or_default().push(node);
                }
            }
        }
        unused
    }

    fn has(&self, graph: &Graph, node: Node) -> bool {
        !graph.is_runtime(node) && !self.live.contains(&graph.original(node))
    }

    /// Whether a unit only declares `node`, if nothing but unused code there refers to it. A copy
    /// would lack its other users.
    pub fn only_declares(&self, graph: &Graph, node: Node) -> bool {
        let global = graph.nodes[node].global;
        let may_vary = match global.shape {
            Shape::Function => !self.aliased.contains(&graph.original(node)),
            Shape::Variable => !global.is_constant,
            _ => false,
        };
        may_vary && !graph.is_runtime(node) && !self.has(graph, node)
    }

    /// What a unit with these `members` must hold as well.
    pub fn beside(&self, graph: &Graph, members: &[Node]) -> Vec<Node> {
        if !members.iter().any(|node| self.at_risk.contains(&graph.original(*node))) {
            return Vec::new();
        }
        let mut connected = self.connected_to(graph, members);
        // In an order that does not follow the command line.
        connected.sort_by_key(|node| (&graph.summaries[graph.nodes[*node].module].source, *node));
        let known: HashSet<_> = members.iter().map(|node| graph.original(*node)).collect();
        let is_new = |node: Node| !known.contains(&graph.original(node));
        let found = graph.reach(connected, |node| is_new(node) && !self.only_declares(graph, node));
        found.into_iter().filter(|node| is_new(*node)).collect()
    }

    /// The unused definitions that refer to `members`, and those that refer to these or are referred to.
    fn connected_to(&self, graph: &Graph, members: &[Node]) -> Vec<Node> {
        let mut waiting = members.to_vec();
        let (mut connected, mut seen) = (Vec::new(), HashSet::new());
        while let Some(node) = waiting.pop() {
            let uses = &graph.nodes[node].uses;
            let tells = risks::may_tell(graph, node)
                || graph.is_runtime(node) && sequential::has_a_say(graph, node);
            let users = self.users.get(&graph.original(node)).filter(|_| tells);
            let neighbours = users.into_iter().flatten().chain(uses.iter().map(|(used, _)| used));
            let is_new =
                |other: &Node| self.has(graph, *other) && seen.insert(graph.original(*other));
            let new = Vec::from_iter(neighbours.copied().filter(is_new));
            connected.extend(&new);
            waiting.extend(new);
        }
        connected
    }
}

//! The definitions of a whole device program and their references, after symbol resolution.

use crate::ir::{Global, Obstacle, Shape, Summary, Use};
use crate::resolve::{Fate, Resolution};
use std::collections::HashMap;

pub type Node = usize;

pub struct Graph<'a> {
    pub nodes: Vec<Definition<'a>>,
    by_name: HashMap<&'a [u8], Node>,
    /// The module of the OpenMP device runtime.
    runtime: Option<usize>,
}

pub struct Definition<'a> {
    pub module: usize,
    pub index: usize,
    pub global: &'a Global,
    /// What a whole-program link would do with it. `None` for local symbols.
    pub fate: Option<Fate>,
    pub uses: Vec<(Node, Use)>,
    /// The symbols that it needs and no module defines.
    pub undefined: Vec<&'a [u8]>,
}

impl Definition<'_> {
    pub fn is_exported(&self) -> bool {
        matches!(self.fate, Some(Fate::Kept { .. }))
    }

    pub fn is_code(&self) -> bool {
        matches!(self.global.shape, Shape::Function | Shape::Kernel | Shape::Alias)
    }
}

impl<'a> Graph<'a> {
    pub fn new(summaries: &[&'a Summary], resolution: &Resolution) -> Result<Graph<'a>, Obstacle> {
        let mut graph = Graph { nodes: Vec::new(), by_name: HashMap::new(), runtime: None };
        if !resolution.uneven_commons.is_empty() {
            return Err("common symbols of different sizes".into());
        }
        let mut own_nodes = Vec::new();
        for (module, summary) in summaries.iter().enumerate() {
            if let Some(obstacle) = &summary.obstacle {
                return Err(obstacle.clone());
            }
            let globals = summary.globals.iter().enumerate();
            own_nodes.push(
                globals
                    .map(|(index, global)| graph.add(module, index, global, resolution))
                    .collect::<Vec<_>>(),
            );
        }
        for node in &mut graph.nodes {
            for (used, how) in &node.global.uses {
                let name = summaries[node.module].globals[*used as usize].name.as_slice();
                match own_nodes[node.module][*used as usize]
                    .or_else(|| graph.by_name.get(name).copied())
                {
                    Some(target) => node.uses.push((target, *how)),
                    None => node.undefined.push(name),
                }
            }
        }
        let has_kernels =
            |module: usize| summaries[module].globals.iter().any(|g| g.shape == Shape::Kernel);
        graph.runtime = graph
            .find(b"__kmpc_target_init")
            .map(|node| graph.nodes[node].module)
            .filter(|m| !has_kernels(*m));
        Ok(graph)
    }

    /// Makes a node of `global`, unless it is a declaration or has lost to another definition.
    fn add(
        &mut self,
        module: usize,
        index: usize,
        global: &'a Global,
        resolution: &Resolution,
    ) -> Option<Node> {
        let fate = match global {
            Global { is_literal: true, .. } if self.find(&global.name).is_some() => {
                Some(Fate::Dropped)
            }
            Global { is_literal: true, .. } => Some(Fate::Private { unnamed_addr: true }),
            Global { is_local: true, .. } => None,
            _ => resolution.fate(module, &global.name),
        };
        if !global.is_defined || fate == Some(Fate::Dropped) {
            return None;
        }
        if fate.is_some() {
            self.by_name.insert(&global.name, self.nodes.len());
        }
        self.nodes.push(Definition {
            module,
            index,
            global,
            fate,
            uses: Vec::new(),
            undefined: Vec::new(),
        });
        Some(self.nodes.len() - 1)
    }

    pub fn find(&self, name: &[u8]) -> Option<Node> {
        self.by_name.get(name).copied()
    }

    pub fn has_runtime(&self) -> bool {
        self.runtime.is_some()
    }

    pub fn is_runtime(&self, node: Node) -> bool {
        Some(self.nodes[node].module) == self.runtime
    }

    /// `roots` and what they refer to, in an order that depends on nothing else. The walk goes on
    /// from a node only if `look_into` says so.
    pub fn reach(
        &self,
        roots: impl IntoIterator<Item = Node>,
        mut look_into: impl FnMut(Node) -> bool,
    ) -> Vec<Node> {
        let mut seen = vec![0u64; self.nodes.len().div_ceil(64)];
        let mut is_new = |node: Node| {
            let (word, bit) = (&mut seen[node / 64], 1 << (node % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        let mut reached: Vec<_> = roots.into_iter().filter(|root| is_new(*root)).collect();
        let mut next = 0;
        while let Some(&node) = reached.get(next) {
            next += 1;
            if look_into(node) {
                reached.extend(
                    self.nodes[node]
                        .uses
                        .iter()
                        .map(|(used, _)| *used)
                        .filter(|used| is_new(*used)),
                );
            }
        }
        reached
    }
}

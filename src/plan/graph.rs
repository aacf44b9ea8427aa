//! The definitions of a whole device program and their references, after symbol resolution.

use super::Program;
use crate::ir::{Entry, Global, Linkage, Shape, Summary, Use};
use crate::obstacle::{Obstacle, Refusal};
use crate::resolve::Fate;
use bstr::BString;
use hashbrown::{HashMap, HashSet};

pub type Node = usize;

const VTABLE_PREFIX: &[u8] = b"_ZTV";

pub struct Graph<'a> {
    pub summaries: &'a [&'a Summary],
    pub nodes: Vec<Definition<'a>>,
    by_name: HashMap<&'a [u8], Node>,
    /// Twins, and what they behave like.
    twinned: HashSet<Node>,
    /// For a chosen variable and another module: that module's own definition of the same value.
    equal_variables: HashMap<(Entry, usize), usize>,
    /// The module of the OpenMP device runtime.
    runtime: Option<usize>,
}

pub struct Definition<'a> {
    pub module: usize,
    pub index: usize,
    pub global: &'a Global,
    /// What a whole-program link would do with it. `None` for what is no symbol of the image.
    pub fate: Option<Fate>,
    /// If this is a twin, the definition that it behaves like. A twin is a file's own copy of an
    /// inline function. Using it keeps other files, which a program may or may not have, out of keys.
    twin_of: Option<Node>,
    pub uses: Vec<(Node, Use)>,
    /// The symbols that it needs and no module defines.
    pub undefined: Vec<&'a BString>,
}

impl Definition<'_> {
    pub fn entry(&self) -> Entry {
        (self.module, self.index)
    }

    pub fn is_exported(&self) -> bool {
        matches!(self.fate, Some(Fate::Kept { .. }))
    }

    pub fn is_code(&self) -> bool {
        self.global.is_code()
    }
}

/// Which definition stands for each symbol.
struct Choices<'a> {
    /// A module and an index into its globals.
    chosen: HashMap<&'a BString, (usize, usize)>,
    /// The functions whose address some module takes.
    addressed: HashSet<&'a BString>,
    /// The variables to which anything refers.
    used: HashSet<&'a BString>,
}

impl<'a> Choices<'a> {
    fn new(program: &Program<'a>) -> Self {
        let (mut chosen, mut addressed, mut used) =
            (HashMap::new(), HashSet::new(), HashSet::new());
        let all = || {
            program.summaries.iter().enumerate().flat_map(|(module, summary)| {
                summary
                    .globals
                    .iter()
                    .enumerate()
                    .map(move |(index, global)| (module, index, global))
            })
        };
        let symbols = || all().filter(|(_, _, global)| global.is_defined && !global.is_local());
        for (module, index, global) in symbols() {
            // Literals, and bodies that are only there to be inlined, are no symbols to the linker.
            if program.resolution.prevailing(&global.name).is_none_or(|(owner, _)| owner == module)
            {
                chosen.entry(&global.name).or_insert((module, index));
            }
        }
        // Among definitions that behave alike, the choice is free. A library's is the steadiest.
        let rank =
            |module: usize| (!program.is_in_archive[module], &program.summaries[module].source);
        for (module, index, global) in symbols().filter(|(_, _, global)| global.behaviour.is_some())
        {
            if let Some(best) = chosen.get_mut(&global.name)
                && program.summaries[best.0].globals[best.1].behaviour == global.behaviour
                && rank(module) < rank(best.0)
            {
                *best = (module, index);
            }
        }
        for (module, _, global) in all() {
            for (index, _) in global.uses.iter().filter(|(_, how)| *how != Use::Call) {
                let target = &program.summaries[module].globals[*index as usize];
                if target.is_code() { &mut addressed } else { &mut used }.insert(&target.name);
            }
        }
        Choices { chosen, addressed, used }
    }
}

impl<'a> Graph<'a> {
    pub fn new(program: &Program<'a>) -> Result<Graph<'a>, Refusal> {
        if !program.resolution.uneven_commons.is_empty() {
            return Err(Obstacle::UnevenCommons.into());
        }
        let summaries = program.summaries;
        let choices = Choices::new(program);
        let (nodes, by_name, twinned, equal_variables) = Default::default();
        let mut graph =
            Graph { summaries, nodes, by_name, twinned, equal_variables, runtime: None };
        let (mut own_nodes, mut twins) = (Vec::new(), Vec::new());
        for (module, summary) in summaries.iter().enumerate() {
            let add = |index| graph.add(program, &choices, module, index, &mut twins);
            own_nodes.push((0..summary.globals.len()).map(add).collect::<Vec<_>>());
        }
        for twin in twins {
            graph.nodes[twin].twin_of = graph.find(&graph.nodes[twin].global.name);
            graph.twinned.extend([twin, graph.original(twin)]);
        }
        for node in &mut graph.nodes {
            for (used, how) in &node.global.uses {
                let name = &summaries[node.module].globals[*used as usize].name;
                let own = own_nodes[node.module][*used as usize];
                match own.or_else(|| graph.by_name.get(name.as_slice()).copied()) {
                    Some(target) => node.uses.push((target, *how)),
                    None => node.undefined.push(name),
                }
            }
        }
        graph.see_through_aliases();
        let has_kernels =
            |module: &usize| summaries[*module].globals.iter().any(|g| g.shape == Shape::Kernel);
        let runtime = graph.find(b"__kmpc_target_init").map(|node| graph.nodes[node].module);
        graph.runtime = runtime.filter(|module| !has_kernels(module));
        Ok(graph)
    }

    /// A use of an alias, such as a C++ constructor's, is the same use of its function too.
    fn see_through_aliases(&mut self) {
        for node in 0..self.nodes.len() {
            if self.nodes[node].global.shape != Shape::UsedList {
                let uses = self.nodes[node].uses.iter();
                let behind = uses.filter_map(|(used, how)| Some((self.aliasee(*used)?, *how)));
                let behind = Vec::from_iter(behind);
                self.nodes[node].uses.extend(behind);
            }
        }
    }

    pub fn aliasee(&self, node: Node) -> Option<Node> {
        let Definition { global, uses, .. } = &self.nodes[node];
        uses.first().filter(|_| global.shape == Shape::Alias).map(|(aliasee, _)| *aliasee)
    }

    /// Makes a node of a global, unless it is a declaration or another definition stands for it.
    fn add(
        &mut self,
        program: &Program<'a>,
        choices: &Choices,
        module: usize,
        index: usize,
        twins: &mut Vec<Node>,
    ) -> Option<Node> {
        let globals = &program.summaries[module].globals;
        let (global, node) = (&globals[index], self.nodes.len());
        let mut fate = None;
        if let Shape::Structor { key: Some(key) } = global.shape {
            let key = &globals[key as usize];
            program
                .resolution
                .prevailing(&key.name)
                .is_none_or(|(owner, _)| owner == module || key.is_local())
                .then_some(())?;
        } else if !global.is_defined {
            return None;
        } else if !global.is_local() && global.keywords.linkage != Linkage::Appending {
            let chosen = choices.chosen.get(&global.name)?;
            fate = fate_of(program, choices, global);
            if *chosen == (module, index) {
                self.by_name.insert(&global.name, node);
            } else {
                let other = &program.summaries[chosen.0].globals[chosen.1];
                let is_plain =
                    |each: &Global| each.shape == Shape::Variable && each.uses.is_empty();
                if is_plain(global) && is_plain(other) && global.content == other.content {
                    self.equal_variables.insert((*chosen, module), index);
                }
                let is_alike = other.behaviour.is_some() && global.behaviour == other.behaviour;
                let is_only_called =
                    global.shape == Shape::Function && !choices.addressed.contains(&global.name);
                (is_alike && is_only_called).then_some(())?;
                fate = fate.map(as_private);
                twins.push(node);
            }
        }
        let (uses, undefined) = Default::default();
        self.nodes.push(Definition { module, index, global, fate, twin_of: None, uses, undefined });
        Some(node)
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

    /// `module`'s own definition of the variable `chosen`, if it has one with the same value.
    pub fn equal_variable(&self, chosen: Entry, module: usize) -> Option<Entry> {
        self.equal_variables.get(&(chosen, module)).map(|index| (module, *index))
    }

    pub fn has_twins(&self, node: Node) -> bool {
        self.twinned.contains(&node)
    }

    /// The declarations of what `node` needs and no module defines.
    pub fn declarations_used_by(&self, node: Node) -> impl Iterator<Item = (Entry, &'a Global)> {
        let Definition { module, global, undefined, .. } = &self.nodes[node];
        let globals = &self.summaries[*module].globals;
        let used = global
            .uses
            .iter()
            .map(|(used, _)| ((*module, *used as usize), &globals[*used as usize]));
        used.filter(|(_, used)| !used.is_defined && undefined.contains(&&used.name))
    }

    /// The one node that stands for `node` and all its twins.
    pub fn original(&self, node: Node) -> Node {
        self.nodes[node].twin_of.unwrap_or(node)
    }

    /// `roots` and what they refer to, in an order that depends on nothing else. The walk goes on
    /// from a node only if `look_into` says so. The first of a function's twins serves for all.
    pub fn reach(
        &self,
        roots: impl IntoIterator<Item = Node>,
        look_into: impl FnMut(Node) -> bool,
    ) -> Vec<Node> {
        let mut seen = HashSet::new();
        self.walk(roots, look_into, |node, _| seen.insert(self.original(node)))
    }

    /// All that any unit with one of `roots` could hold.
    pub fn live(&self, roots: impl IntoIterator<Item = Node>) -> Vec<Node> {
        let mut is_seen = vec![false; self.nodes.len()];
        self.walk(roots, |_| true, |node, _| !std::mem::replace(&mut is_seen[node], true))
    }

    /// `root` and what it calls by name, however deeply, as far as that `counts`.
    pub fn called_by(&self, root: Node, counts: impl Fn(Node) -> bool) -> Vec<Node> {
        let mut seen = HashSet::new();
        self.walk(
            [root],
            |_| true,
            |node, how| how.is_none_or(|how| how == Use::Call && counts(node)) && seen.insert(node),
        )
    }

    /// `is_taken` is told how a node is used, unless that is a root.
    fn walk(
        &self,
        roots: impl IntoIterator<Item = Node>,
        mut look_into: impl FnMut(Node) -> bool,
        mut is_taken: impl FnMut(Node, Option<Use>) -> bool,
    ) -> Vec<Node> {
        let mut reached: Vec<_> = roots.into_iter().filter(|root| is_taken(*root, None)).collect();
        let mut next = 0;
        while let Some(&node) = reached.get(next) {
            next += 1;
            if look_into(node) {
                let uses = self.nodes[node].uses.iter();
                let taken = uses.filter(|(used, how)| is_taken(*used, Some(*how)));
                reached.extend(taken.map(|(used, _)| *used));
            }
        }
        reached
    }
}

fn fate_of(program: &Program, choices: &Choices, global: &Global) -> Option<Fate> {
    if global.is_literal {
        return Some(Fate::Private { unnamed_addr: true });
    }
    let (_, fate) = program.resolution.prevailing(&global.name)?;
    // The host may look any other variable up by name.
    let is_unused = global.name.starts_with(VTABLE_PREFIX) && !choices.used.contains(&global.name);
    let is_internalised = program.exports_only_kernels
        && (global.shape == Shape::Function || is_unused)
        && !program.resolution.is_pinned(&global.name);
    Some(if is_internalised { as_private(fate) } else { fate })
}

fn as_private(fate: Fate) -> Fate {
    match fate {
        Fate::Kept { unnamed_addr, .. } => Fate::Private { unnamed_addr },
        other => other,
    }
}

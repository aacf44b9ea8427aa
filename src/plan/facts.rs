//! What the whole program does with each definition.

use super::fragile::Fragile;
use super::graph::{Definition, Graph, Node};
use super::overlooked::Overlooked;
use super::unused::Unused;
use super::{Program, callers, checks, neighbours, reductions, stack};
use crate::format::target::Family;
use crate::ir::priorities::CONSTRUCTORS;
use crate::ir::{CONSTANT_MEMORY, Entry, Global, OPENMP_LOCAL, Shape, Use, WORKGROUP_MEMORY};
use crate::obstacle::Refusal;
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeMap;

/// In bytes of IR text. The value of a larger constant is not repeated in each unit.
pub const SMALL_CONSTANT: u32 = 16 << 10;

pub struct Facts<'a> {
    pub graph: &'a Graph<'a>,
    pub family: Family,
    /// What must be in the image, in the order of the inputs.
    pub roots: Vec<Node>,
    pub is_root: Vec<bool>,
    /// All that the roots lead to.
    pub live: Vec<Node>,
    /// All that constructors and destructors lead to.
    pub used_by_structors: HashSet<Node>,
    /// What refers to each node, among the live ones.
    pub users: Vec<Vec<(Node, Use)>>,
    /// For each array of work-group memory that gets its size at launch, the declaration to go by.
    dynamic_memory: HashMap<&'a BString, Entry>,
    rpc_client: Option<Node>,
    is_only_loaded: Vec<bool>,
    /// Whether the program, rather than the runtime, can get hold of its address.
    is_addressed: Vec<bool>,
    /// Whether it must be in the shared unit: it has to do with function pointers, it is code that
    /// holds state, or it leads to either.
    pub is_entangled: Vec<bool>,
    /// The functions to which a call through a pointer may lead.
    pub behind_pointers: Vec<Node>,
    pub unused: Unused,
    /// See [`reductions::kept_together`].
    pub reductions: Vec<Node>,
    pub overlooked: Overlooked,
    /// Whether its stack seems to have no bound.
    pub has_no_bound: Vec<bool>,
    /// Whether it leads to work-group memory that gets its size at launch.
    pub has_open_memory: Vec<bool>,
    /// Whether any root does. Launches may then add that memory to other kernels too.
    pub is_crowded: bool,
    pub fragile: Fragile,
    /// See [`callers`].
    inseparable: HashSet<Node>,
    used_by_several: HashSet<Node>,
}

impl<'a> Facts<'a> {
    pub fn gather(graph: &'a Graph<'a>, program: &Program) -> Result<Self, Refusal> {
        let count = graph.nodes.len();
        let mut facts = Facts {
            graph,
            family: program.family,
            roots: Vec::new(),
            is_root: vec![false; count],
            live: Vec::new(),
            used_by_structors: HashSet::new(),
            users: vec![Vec::new(); count],
            dynamic_memory: HashMap::new(),
            rpc_client: None,
            is_only_loaded: vec![true; count],
            is_addressed: vec![false; count],
            is_entangled: vec![false; count],
            behind_pointers: Vec::new(),
            unused: Unused::default(),
            reductions: Vec::new(),
            overlooked: Overlooked::default(),
            has_no_bound: Vec::new(),
            has_open_memory: Vec::new(),
            fragile: Fragile::default(),
            is_crowded: false,
            inseparable: HashSet::new(),
            used_by_several: HashSet::new(),
        };
        let mut is_listed = vec![false; count];
        for (node, definition) in graph.nodes.iter().enumerate() {
            match definition.global.shape {
                Shape::UsedList => {
                    // The texts of annotations are never written to an object.
                    let is_annotations = definition.global.name == "llvm.global.annotations";
                    for (used, _) in &definition.uses {
                        let global = graph.nodes[*used].global;
                        is_listed[*used] |= !(is_annotations
                            && global.is_constant
                            && (global.is_literal || global.is_local()));
                    }
                }
                Shape::Structor { .. } => facts.is_root[node] = true,
                _ => facts.is_root[node] |= definition.is_exported(),
            }
        }
        facts
            .is_root
            .iter_mut()
            .zip(&is_listed)
            .for_each(|(is_root, is_listed)| *is_root |= is_listed);
        // OpenMPOpt deletes it unless optimised code uses it. The host serves every image that has it.
        facts.rpc_client = graph
            .find(b"__llvm_rpc_client")
            .filter(|_| program.is_optimised)
            .filter(|node| !is_listed[*node] && graph.nodes[*node].uses.is_empty());
        let is_real = |node: &Node| {
            !matches!(graph.nodes[*node].global.shape, Shape::Unused | Shape::UsedList)
                && !facts.is_per_launch(*node)
                && !facts.is_on_demand(*node)
        };
        facts.roots = (0..count).filter(|node| facts.is_root[*node]).filter(is_real).collect();
        facts.live = graph.live(facts.roots.iter().copied());
        let is_structor =
            |root: &Node| matches!(graph.nodes[*root].global.shape, Shape::Structor { .. });
        facts.used_by_structors.extend(graph.live(facts.roots.iter().copied().filter(is_structor)));
        facts.trace_uses(program);
        checks::check(&facts, program.is_optimised)?;
        facts.choose_dynamic_memory();
        Ok(facts)
    }

    pub fn is_per_launch(&self, node: Node) -> bool {
        self.is_workgroup_memory(self.graph.nodes[node].global)
    }

    pub fn is_workgroup_memory(&self, global: &Global) -> bool {
        self.family != Family::Cpu && global.address_space == WORKGROUP_MEMORY
    }

    /// Whether the image is to have it only if compiled code still refers to it.
    pub fn is_on_demand(&self, node: Node) -> bool {
        let global = self.graph.nodes[node].global;
        // Always imported, so that a unit's text does not say whether another has the same literal.
        let is_literal = global.is_literal
            && global.size <= SMALL_CONSTANT
            && !self.is_root[node]
            && !self.is_copyable(node);
        global.shape == Shape::Location || Some(node) == self.rpc_client || is_literal
    }

    fn trace_uses(&mut self, program: &Program) {
        let (graph, nodes) = (self.graph, &self.graph.nodes);
        let mut pointed_to = Vec::new();
        for &node in &self.live {
            for &(used, how) in &nodes[node].uses {
                let target = nodes[used].global;
                self.is_only_loaded[used] &= how == Use::Load;
                let is_runtimes =
                    graph.is_runtime(node) || nodes[node].global.is_ident || target.is_ident;
                self.is_addressed[used] |= how != Use::Load && !is_runtimes;
                pointed_to.extend(is_address_of_code(target, how).then_some(used));
                self.users[used].push((node, how));
            }
        }
        self.behind_pointers = stack::behind_pointers(self);
        self.has_no_bound = stack::has_no_bound(self);
        self.has_open_memory = self.leads_to(|node| {
            graph.declarations_used_by(node).any(|(_, used)| self.is_workgroup_memory(used))
        });
        self.is_crowded = self.roots.iter().any(|root| self.has_open_memory[*root]);
        if program.is_optimised {
            self.fragile = Fragile::find(self, program.unbounded);
            let callers = callers::find(self, program.unbounded);
            (self.inseparable, self.used_by_several) = (callers.inseparable, callers.shared);
            self.unused = Unused::find(self, &callers.at_risk);
            self.reductions = reductions::kept_together(self);
            self.inseparable.extend(&self.reductions);
        }
        if program.overlooks_memory && self.family == Family::Amdgpu {
            self.overlooked = Overlooked::find(self, program.is_optimised);
        }
        let common = neighbours::deciding_the_block(self);
        self.is_entangled = self.leads_to(|node| {
            self.calls_indirectly(node) || self.binds_its_users(node) || common.contains(&node)
        });
        // An address must be that of the one real definition.
        pointed_to.into_iter().for_each(|node| self.is_entangled[node] = true);
    }

    /// A linker goes by whichever declaration comes first, so code may rely on any one's alignment.
    fn choose_dynamic_memory(&mut self) {
        let mut chosen = HashMap::<_, (u32, Entry)>::new();
        for (module, summary) in self.graph.summaries.iter().enumerate() {
            for (index, global) in summary.globals.iter().enumerate() {
                if !global.is_defined && self.is_workgroup_memory(global) {
                    let best = chosen.entry(&global.name).or_insert((0, (module, index)));
                    if global.alignment > best.0 {
                        *best = (global.alignment, (module, index));
                    }
                }
            }
        }
        self.dynamic_memory = chosen.into_iter().map(|(name, (_, entry))| (name, entry)).collect();
    }

    /// The dynamic memory that `users` need, by name: their own declarations, or a more aligned one.
    pub fn dynamic_memory_of(&self, users: &[Node]) -> BTreeMap<&'a BString, Entry> {
        let mut found = BTreeMap::new();
        for (own, global) in users.iter().flat_map(|node| self.graph.declarations_used_by(*node)) {
            if let Some(&best @ (module, index)) = self.dynamic_memory.get(&global.name) {
                let is_enough =
                    global.alignment == self.graph.summaries[module].globals[index].alignment;
                found.entry(&global.name).or_insert(if is_enough { own } else { best });
            }
        }
        found
    }

    /// The runtime calls only what its own kernel handed to it, so its calls do not count.
    pub fn calls_indirectly(&self, node: Node) -> bool {
        self.graph.nodes[node].global.calls_indirectly && !self.graph.is_runtime(node)
    }

    /// Whether a unit's copy of it may have fewer users than the whole program's.
    pub fn has_several_users(&self, node: Node) -> bool {
        self.used_by_several.contains(&self.graph.original(node))
    }

    /// Whether all that leads to it must be in one unit.
    pub fn binds_its_users(&self, node: Node) -> bool {
        self.graph.nodes[node].global.holds_state
            || self.takes_address_of_code(node)
            || self.fragile.steering.contains(&node)
            || self.inseparable.contains(&self.graph.original(node))
    }

    /// Whether it has OpenMP locals that other threads might see, and that the optimiser may put
    /// into work-group memory.
    pub fn moves_locals_off_the_stack(&self, node: Node) -> bool {
        let graph = self.graph;
        let is_allocator = |(used, _): &(Node, Use)| graph.nodes[*used].global.name == OPENMP_LOCAL;
        let Definition { global, uses, .. } = &graph.nodes[node];
        !graph.is_runtime(node) && !global.is_never_optimised && uses.iter().any(is_allocator)
    }

    /// The entries of the list of constructors `among` these nodes.
    pub fn constructors(&self, among: &[Node]) -> impl Iterator<Item = Node> {
        among.iter().copied().filter(|node| self.graph.nodes[*node].global.name == CONSTRUCTORS)
    }

    fn takes_address_of_code(&self, node: Node) -> bool {
        let nodes = &self.graph.nodes;
        nodes[node].uses.iter().any(|(used, how)| is_address_of_code(nodes[*used].global, *how))
    }

    /// For each node, whether it is, or leads to, a live one that `is_sought`.
    pub fn leads_to(&self, is_sought: impl Fn(Node) -> bool) -> Vec<bool> {
        let mut leads = vec![false; self.graph.nodes.len()];
        let mut waiting: Vec<_> =
            self.live.iter().copied().filter(|node| is_sought(*node)).collect();
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut leads[node], true) {
                waiting.extend(self.users[node].iter().map(|(user, _)| *user));
            }
        }
        leads
    }

    /// Whether the system's linker may put a library's definition in the place of this one.
    pub fn may_be_replaced(&self, node: Node) -> bool {
        let definition = &self.graph.nodes[node];
        definition.global.is_interposable() && definition.is_exported()
    }

    /// Whether no program could tell a private copy of `node` from the original.
    pub fn is_copyable(&self, node: Node) -> bool {
        let definition = &self.graph.nodes[node];
        let global = definition.global;
        if definition.is_code() {
            let is_function = global.shape == Shape::Function;
            return !(self.family == Family::Cpu && is_function && self.may_be_replaced(node));
        }
        // NVIDIA has 64 KiB of it for the whole image.
        let is_scarce = self.family == Family::Nvptx && global.address_space == CONSTANT_MEMORY;
        // `unnamed_addr` lets equal constants merge, but a pointer into one may outlive its kernel.
        let has_no_identity = self.is_only_loaded[node]
            || global.is_constant
                && global.has_unnamed_addr()
                && !is_scarce
                && !self.is_addressed[node];
        self.is_per_launch(node)
            || self.is_defined_elsewhere(node)
            || has_no_identity
                && !self.is_root[node]
                && !global.is_placed
                && global.size <= SMALL_CONSTANT
    }

    /// An `available_externally` definition: the real one is outside the image.
    pub fn is_defined_elsewhere(&self, node: Node) -> bool {
        let definition = &self.graph.nodes[node];
        !definition.global.is_local() && definition.fate.is_none()
    }

    /// Whether units that import `node` may rely on its initial value.
    pub fn has_fixed_value(&self, node: Node) -> bool {
        let global = self.graph.nodes[node].global;
        let is_rewritten = global.name.ends_with(b"_kernel_environment");
        global.is_constant
            && global.shape == Shape::Variable
            && !self.may_be_replaced(node)
            && !is_rewritten
    }
}

fn is_address_of_code(used: &Global, how: Use) -> bool {
    let stays_put = how == Use::Call || how == Use::Callback && used.is_local();
    used.is_code() && (!stays_put || used.shape == Shape::Kernel)
}

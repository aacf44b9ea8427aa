//! Which independent kernels share a unit. Among those that `neighbours` finds alike, any grouping is correct.
//!
//! Every unit pays for its private copies, so units should not be tiny; an edit recompiles a whole
//! unit, so they should not be large. Cuts follow hashes of names, which edits leave in place, and
//! a file's cuts depend only on what its own kernels reach.

use super::Program;
use super::graph::{Graph, Node};
use crate::format::names;
use crate::format::target::Family;
use crate::ir::{Shape, Summary};
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// In instructions. A module's kernels are halved until each part is this small.
const UNIT_SIZE: u64 = 600;
/// Units are larger by these where each must pay for a copy of the OpenMP runtime, for starting
/// ptxas, or for starting clang and a linker.
const FOR_RUNTIME: u64 = 2200;
const FOR_PTXAS: u64 = 400;
const FOR_PROGRAMS: u64 = 2400;
/// At `-O0`, all of that copy is compiled.
const FOR_WHOLE_RUNTIME: u64 = 12_000;
/// How large tiny units become when they are joined. Each link must look every unit up.
const JOINED_SIZE: u64 = 1500;
/// What an OpenMP kernel costs beyond its own instructions, by inlining the runtime.
const RUNTIME_PER_KERNEL: u64 = 600;
/// Copying this much is never worth avoiding.
const FREE_COPIES: u64 = 5000;
/// With more tiny units than this, starting them would take longer than compiling them.
const MOST_TINY_UNITS: usize = 256;
/// Loading this many modules' IR takes less time than further units of data would.
const FEW_MODULES: usize = 15;

/// A kernel or exported function, and the hash that places it.
type Root = (u64, Node);

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Grain {
    Balanced,
    /// A unit for each kernel: the quickest edits, and the slowest first link.
    Kernel,
}

pub fn cost(graph: &Graph, code: impl IntoIterator<Item = Node>) -> u64 {
    let of = |node: Node| {
        let definition = &graph.nodes[node];
        let uses_runtime = definition.uses.iter().any(|(used, _)| graph.is_runtime(*used));
        let is_region = definition.global.shape == Shape::Kernel && uses_runtime;
        u64::from(definition.global.size) + if is_region { RUNTIME_PER_KERNEL } else { 0 }
    };
    code.into_iter().map(of).sum()
}

pub struct Grouper<'a> {
    pub graph: &'a Graph<'a>,
    pub program: &'a Program<'a>,
    /// Whether a unit has its own copy of a function, rather than importing it.
    pub is_copied: &'a dyn Fn(Node) -> bool,
}

impl Grouper<'_> {
    /// `roots` are in the order of their modules.
    pub fn group(&self, roots: &[Node], grain: Grain) -> Vec<Vec<Node>> {
        if grain == Grain::Kernel {
            return roots.iter().map(|root| vec![*root]).collect();
        }
        let nodes = &self.graph.nodes;
        let mut groups = Vec::new();
        for of_module in roots.chunk_by(|a, b| nodes[*a].module == nodes[*b].module) {
            let mut namesakes = HashMap::<_, u64>::new();
            let place = |root: &Node| {
                let name = names::stable_part(&nodes[*root].global.name);
                let ordinal = namesakes.entry(name).and_modify(|count| *count += 1).or_default();
                (hash(&[name, &ordinal.to_le_bytes()]), *root)
            };
            self.halve(of_module.iter().map(place).collect(), 0, &mut groups);
        }
        let groups = self.join_tiny(self.pool_library_users(groups));
        groups.into_iter().map(|group| group.into_iter().map(|(_, node)| node).collect()).collect()
    }

    fn limit(&self) -> u64 {
        let costs = [
            (self.graph.has_runtime(), FOR_RUNTIME),
            (self.graph.has_runtime() && !self.program.is_optimised, FOR_WHOLE_RUNTIME),
            (self.program.family == Family::Nvptx, FOR_PTXAS),
            (self.program.is_compiled_by_programs, FOR_PROGRAMS),
        ];
        UNIT_SIZE + costs.iter().filter(|(applies, _)| *applies).map(|(_, size)| size).sum::<u64>()
    }

    /// The functions that a group would compile, apart from the runtime's.
    fn code(&self, group: &[Root]) -> Vec<Node> {
        let is_own = |node: Node| {
            !self.graph.is_runtime(node)
                && ((self.is_copied)(node) || group.iter().any(|(_, root)| *root == node))
        };
        let is_own_code = |node: Node| self.graph.nodes[node].is_code() && is_own(node);
        let mut code = self.graph.reach(group.iter().map(|(_, node)| *node), is_own_code);
        code.retain(|node| is_own_code(*node));
        code
    }

    fn cost(&self, group: &[Root]) -> u64 {
        cost(self.graph, self.code(group))
    }

    /// Nothing is inlined into an OpenMP kernel of a debug build. LLVM fits the runtime to it only if
    /// it is the sole caller, and otherwise leaves a call through a pointer, with a guessed stack.
    fn is_best_alone(&self, root: Node) -> bool {
        let global = self.graph.nodes[root].global;
        let is_openmp_kernel = self.graph.has_runtime() && global.shape == Shape::Kernel;
        is_openmp_kernel && global.is_never_optimised && self.program.is_optimised
    }

    fn halve(&self, group: Vec<Root>, bit: u32, groups: &mut Vec<Vec<Root>>) {
        let whole = self.cost(&group);
        let is_too_large =
            whole > self.limit() || group.iter().any(|(_, root)| self.is_best_alone(*root));
        if group.len() > 1 && bit < u64::BITS && is_too_large {
            let (zeros, ones): (Vec<_>, Vec<_>) =
                group.iter().partition(|(hash, _)| hash >> bit & 1 == 0);
            // Halves that mostly hold the same functions would double the work and save nothing.
            let copied = (self.cost(&zeros) + self.cost(&ones)).saturating_sub(whole);
            if copied <= FREE_COPIES || copied * 3 <= whole {
                self.halve(zeros, bit + 1, groups);
                return self.halve(ones, bit + 1, groups);
            }
        }
        groups.extend(Some(group).filter(|group| !group.is_empty()));
    }

    /// Joins the groups that mostly hold copies from one large file. Those of archives stay apart
    /// from a program's own, so that the programs which share a library share its units.
    fn pool_library_users(&self, groups: Vec<Vec<Root>>) -> Vec<Vec<Root>> {
        let (mut pools, mut apart) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for group in groups {
            let own = self.graph.nodes[group[0].1].module;
            let mut by_module = BTreeMap::<_, u64>::new();
            for node in self.code(&group) {
                *by_module.entry(self.graph.nodes[node].module).or_default() +=
                    cost(self.graph, [node]);
            }
            let own_cost = by_module.remove(&own).unwrap_or(0);
            let copied: u64 = by_module.values().sum();
            let largest = by_module
                .into_iter()
                .max_by_key(|(module, cost)| (*cost, &self.program.summaries[*module].source));
            match largest.filter(|_| copied > FREE_COPIES && copied > 2 * own_cost) {
                Some((library, _)) => pools
                    .entry((library, self.program.is_in_archive[own]))
                    .or_default()
                    .extend(group),
                None => apart.push(group),
            }
        }
        apart.extend(pools.into_values().map(|pool| self.in_steady_order(pool)));
        apart
    }

    /// Where there are very many tiny groups, joins those whose hashes end alike.
    fn join_tiny(&self, groups: Vec<Vec<Root>>) -> Vec<Vec<Root>> {
        let limit = self.limit().max(JOINED_SIZE);
        let costed = groups.into_iter().map(|group| (self.cost(&group), group));
        let (tiny, rest): (Vec<_>, Vec<_>) = costed.partition(|(cost, _)| cost * 8 < limit);
        let mut groups: Vec<_> = rest.into_iter().map(|(_, group)| group).collect();
        if tiny.len() <= MOST_TINY_UNITS {
            groups.extend(tiny.into_iter().map(|(_, group)| group));
            return groups;
        }
        let is_in_archive = |(_, group): &(u64, Vec<Root>)| {
            self.program.is_in_archive[self.graph.nodes[group[0].1].module]
        };
        let (of_archives, own) = tiny.into_iter().partition(is_in_archive);
        let mut parts: Vec<(Vec<_>, _)> = vec![(of_archives, 0), (own, 0)];
        while let Some((part, bit)) = parts.pop() {
            // Each root also costs a little beyond its instructions.
            let size: u64 = part.iter().map(|(cost, group)| cost + 20 * group.len() as u64).sum();
            if size > limit && part.len() > 1 && bit < u64::BITS {
                let (zeros, ones) =
                    part.into_iter().partition(|(_, group)| group[0].0 >> bit & 1 == 0);
                parts.extend([(zeros, bit + 1), (ones, bit + 1)]);
            } else if !part.is_empty() {
                groups.push(
                    self.in_steady_order(part.into_iter().flat_map(|(_, group)| group).collect()),
                );
            }
        }
        groups
    }

    /// Roots of several files, in an order that does not follow the command line.
    fn in_steady_order(&self, mut roots: Vec<Root>) -> Vec<Root> {
        roots.sort_by_key(|(hash, node)| {
            (&self.program.summaries[self.graph.nodes[*node].module].source, *hash)
        });
        roots
    }
}

/// How many units share the variables. Writing a unit loads all its files' IR, so with a single
/// one, an edit would load the whole program.
pub fn data_units(modules: usize) -> usize {
    if modules > FEW_MODULES { modules.isqrt().next_power_of_two() } else { 1 }
}

/// Which of those has a module's variables.
pub fn data_unit_of(summaries: &[&Summary], module: usize) -> usize {
    hash(&[&summaries[module].source]) as usize % data_units(summaries.len())
}

fn hash(parts: &[&[u8]]) -> u64 {
    let hash = blake3::hash(&parts.concat());
    hash.as_bytes().iter().take(8).fold(0, |all, byte| all << 8 | u64::from(*byte))
}

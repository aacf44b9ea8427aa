//! Lists what each unit holds, and in which role.

use super::{LATE_RUNTIME_CALLS, Layout, SHARED_UNIT};
use crate::format::symbols::Visibility;
use crate::format::target::Family;
use crate::ir::{self, Entry, Member, Naming, Part, Role, Shape, Unit};
use crate::plan::facts::SMALL_CONSTANT;
use crate::plan::graph::Node;
use crate::plan::{grouping, precautions, sequential};
use crate::resolve::Fate;
use hashbrown::HashSet;

impl Layout<'_> {
    pub fn units(&self) -> Vec<Unit> {
        let with_roots = self.roots.iter().enumerate().filter(|(_, roots)| !roots.is_empty());
        with_roots.map(|(unit, roots)| self.unit(unit, roots)).collect()
    }

    fn is_import(&self, unit: usize, node: Node) -> bool {
        self.owners[node].is_some_and(|owner| owner.unit != unit)
            && (self.facts.is_on_demand(node)
                || !self.is_copyable(node)
                || self.is_cut_from(unit, node))
    }

    /// Whether `unit` has the value of a variable that it imports.
    fn knows_value(&self, unit: usize, node: Node) -> bool {
        let facts = self.facts;
        let is_fragile = || {
            self.roots
                .get(unit)
                .into_iter()
                .flatten()
                .any(|root| facts.fragile.nodes.contains(root))
        };
        facts.has_fixed_value(node)
            && (facts.graph.nodes[node].global.size <= SMALL_CONSTANT || is_fragile())
    }

    fn unit(&self, unit: usize, roots: &[Node]) -> Unit {
        let (graph, nodes) = (self.facts.graph, &self.facts.graph.nodes);
        let has_body = |node| !self.is_import(unit, node) || self.knows_value(unit, node);
        let reached = self.reach(roots, has_body);
        let is_own_code =
            |node: &Node| nodes[*node].is_code() && has_body(*node) && !graph.is_runtime(*node);
        let part = match roots {
            [root, ..] if self.cuts.has(*root) => Part::Callees,
            _ if unit == SHARED_UNIT && !self.cuts.callees.is_empty() => Part::Callers,
            _ if self.facts.constructors(roots).count() > 1 => Part::Constructors,
            _ => Part::Alone,
        };
        let is_named = |root: &&ir::Global| root.shape == Shape::Kernel || part == Part::Callees;
        let kernels = roots.iter().map(|root| nodes[*root].global).filter(is_named);
        let mut members = self.laid_out(part);
        let laid_out: HashSet<_> = members.iter().map(Member::entry).collect();
        let others = reached.iter().filter(|node| !laid_out.contains(&nodes[**node].entry()));
        let sequential = sequential::may_need_thread_number(self.facts, roots);
        members.extend(others.map(|node| Member {
            may_need_thread_number: sequential.contains(node),
            ..self.member(unit, *node)
        }));
        members.extend(self.dynamic_memory(&reached, &members));
        let unused = self.facts.unused.beside(graph, &reached);
        members.extend(
            unused.into_iter().enumerate().map(|(place, node)| self.unused_member(place, node)),
        );
        // Every file defines OpenMP's flags. With the first file's, all units would depend on that file.
        let is_copy =
            |member: &&mut Member| !matches!(member.role, Role::Exposed { .. } | Role::LaidOut);
        for member in members.iter_mut().filter(is_copy) {
            let own = graph.equal_variable(member.entry(), nodes[roots[0]].module);
            (member.module, member.global) = own.unwrap_or(member.entry());
        }
        Unit {
            part,
            members,
            precautions: precautions::of_unit(self.facts, roots, has_body),
            cost: grouping::cost(graph, reached.iter().copied().filter(is_own_code)),
            kernels: kernels.map(|kernel| kernel.name.clone()).collect(),
        }
    }

    /// The declarations of the dynamic memory that is not among `members`.
    fn dynamic_memory(&self, reached: &[Node], members: &[Member]) -> Vec<Member> {
        let (graph, mut declared) = (self.facts.graph, self.facts.dynamic_memory_of(reached));
        let global = |(module, index): Entry| &graph.summaries[module].globals[index];
        for member in members.iter().filter(|member| member.role == Role::LaidOut) {
            declared.remove(&global(member.entry()).name);
        }
        let import = |entry: Entry| {
            let visibility = global(entry).keywords.visibility;
            Member::plain(entry, Role::Imported { visibility, is_known: false })
        };
        declared.into_values().map(import).collect()
    }

    /// These come first, so that they have the same stand-ins everywhere: LLVM sorts them by name.
    fn laid_out(&self, part: Part) -> Vec<Member> {
        let memory = self.cuts.memory.iter().map(|node| self.facts.graph.nodes[*node].entry());
        let applies =
            matches!(part, Part::Callees | Part::Callers) && self.facts.family == Family::Amdgpu;
        memory
            .chain(self.cuts.dynamic_memory.iter().copied())
            .filter(|_| applies)
            .map(|entry| Member::plain(entry, Role::LaidOut))
            .collect()
    }

    pub(super) fn member(&self, unit: usize, node: Node) -> Member {
        let (facts, definition) = (self.facts, &self.facts.graph.nodes[node]);
        let is_exposed = self.owners[node]
            .is_some_and(|owner| owner.unit == unit && owner.is_exposed)
            && !matches!(definition.global.shape, Shape::Structor { .. });
        let (visibility, unnamed_addr) = match definition.fate {
            Some(Fate::Kept { visibility, unnamed_addr }) => (visibility, Some(unnamed_addr)),
            Some(Fate::Private { unnamed_addr }) => (Visibility::Hidden, Some(unnamed_addr)),
            _ => (Visibility::Hidden, None),
        };
        let role = if facts.is_defined_elsewhere(node) {
            Role::Imported { visibility: definition.global.keywords.visibility, is_known: true }
        } else if self.is_import(unit, node) {
            Role::Imported { visibility, is_known: self.knows_value(unit, node) }
        } else if is_exposed {
            let may_be_weak = definition.is_exported();
            Role::Exposed {
                visibility,
                unnamed_addr: may_be_weak && unnamed_addr == Some(true),
                may_be_weak,
            }
        } else {
            Role::Private { unnamed_addr, naming: self.naming(node) }
        };
        let promoted = self.promoted.get(&node).filter(|_| !matches!(role, Role::Private { .. }));
        Member {
            promoted: promoted.cloned(),
            launches: self.cuts.launches(facts, node),
            ..Member::plain(definition.entry(), role)
        }
    }

    /// It goes before code is generated, so no symbol needs to stand behind its name.
    fn unused_member(&self, place: usize, node: Node) -> Member {
        let graph = self.facts.graph;
        if self.facts.unused.only_declares(graph, node) {
            let role = Role::Imported { visibility: Visibility::Hidden, is_known: false };
            let promoted = Some(format!("{}unused{place}", ir::RESERVED_PREFIX).into());
            return Member { promoted, ..Member::plain(graph.nodes[node].entry(), role) };
        }
        let role = Role::Private { unnamed_addr: None, naming: self.naming(node) };
        Member { is_unused: true, ..Member::plain(graph.nodes[node].entry(), role) }
    }

    fn naming(&self, node: Node) -> Naming {
        let (facts, definition) = (self.facts, &self.facts.graph.nodes[node]);
        let is_symbol = !definition.global.is_local() && !definition.global.is_literal;
        // Names break ties, when LLVM chooses what goes into the common block.
        let may_tie = facts.is_per_launch(node) && facts.overlooked.all().next().is_some();
        let keeps_name = facts.graph.is_runtime(node)
            && (is_symbol || may_tie)
            && !self.program.resolution.is_pinned(&definition.global.name);
        match keeps_name {
            true if LATE_RUNTIME_CALLS.iter().any(|late| definition.global.name == *late) => {
                Naming::Awaited
            }
            true => Naming::Real,
            false => Naming::StandIn,
        }
    }
}

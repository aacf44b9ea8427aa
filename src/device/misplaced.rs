//! Finds, in optimised units, the callees and work-group memory that should not have been cut out.

use super::callees::Optimised;
use crate::ir::accesses::{self, Access};
use crate::ir::{self, Calls, Entry, Member, Part, Role, by_name, scaffold};
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::cell::LazyCell;
use std::collections::BTreeSet;

pub struct Review<'a> {
    pub units: &'a [Optimised<'a>],
    pub is_amd: bool,
    /// The callees that are meant to be reached only through pointers.
    pub behind_pointers: &'a HashSet<Entry>,
    /// The name that a member has in the image.
    pub symbol: &'a dyn Fn(&Member) -> BString,
}

/// The common work-group memory.
fn laid_out(callers: &Optimised) -> impl Iterator<Item = Entry> {
    callers.unit.members.iter().filter(|member| member.role == Role::LaidOut).map(Member::entry)
}

/// Some of the callees.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Users {
    by_name: BTreeSet<Entry>,
    /// Whether all those behind pointers are among them.
    has_pointers: bool,
    is_all: bool,
}

impl Review<'_> {
    /// What belongs with the callers. Giving them more is always right, so a mistake here costs only time.
    pub fn misplaced(&self) -> Vec<Entry> {
        let Some(callers) = self.units.iter().find(|found| found.unit.part == Part::Callers) else {
            return Vec::new();
        };
        let calls = Calls::in_text(&callers.output.bytes);
        let mut found = self.pointed_to_in_vain(callers, &calls);
        let by_name: BTreeSet<_> = callers.by_name().map(|(entry, _)| entry).collect();
        let all = Users { by_name, has_pointers: true, is_all: true };
        found.extend(self.unused_memory(callers, &all));
        found.extend(self.called_otherwise(callers, &calls));
        if found.is_empty() && self.burdens_a_kernel(callers, &calls) {
            found.extend(all.by_name);
        }
        if found.is_empty() && self.burdens_a_bystander(callers, &calls) {
            found.extend(laid_out(callers));
        }
        found
    }

    fn callees(&self) -> impl Iterator<Item = &Optimised<'_>> {
        self.units.iter().filter(|found| found.unit.part == Part::Callees)
    }

    /// The callers need the code of a function that they turn out to call by name: to inline it, and
    /// for AMD to count its stack. Nor may AMD kernels pay for one that is no longer pointed to.
    fn pointed_to_in_vain(&self, callers: &Optimised, calls: &Calls) -> Vec<Entry> {
        let real = |name: &BString| {
            callers.key.stand_ins.restore(name).map_or(name.clone(), BString::from)
        };
        let called: HashSet<_> = calls.named().into_iter().map(real).collect();
        let mentioned: Option<HashSet<_>> =
            self.is_amd.then(|| ir::mentioned(&callers.output.bytes).iter().map(real).collect());
        let is_in_vain = |member: &&Member| {
            let name = (self.symbol)(member);
            self.behind_pointers.contains(&member.entry())
                && (called.contains(&name)
                    || mentioned.as_ref().is_some_and(|m| !m.contains(&name)))
        };
        callers.unit.members.iter().filter(is_in_vain).map(Member::entry).collect()
    }

    /// The functions with stubs that the optimiser has dropped or inlined, or for which LLVM would not keep to
    /// the standard convention. It saves fewer registers in one that has no call marked `tail`.
    fn called_otherwise(&self, callers: &Optimised, calls: &Calls) -> Vec<Entry> {
        let copied = by_name::copied_stubs(&callers.output.bytes);
        let stubs = callers.by_name().enumerate();
        let odd = stubs
            .filter(|(number, (_, name))| copied.contains(number) || !calls.has_tail_call(name));
        let has_lost_any = |callees: &&Optimised| {
            by_name::attributes(&callees.output.bytes, &callees.key.by_name).is_none()
        };
        let lost = self.callees().filter(has_lost_any).flat_map(Optimised::by_name);
        odd.map(|(_, stub)| stub).chain(lost).map(|(entry, _)| entry).collect()
    }

    /// The common work-group memory that `users` do without, or that they write and nothing reads.
    fn unused_memory(&self, callers: &Optimised, users: &Users) -> Vec<Entry> {
        let mut most: Vec<_> = laid_out(callers).map(|entry| (entry, Access::None)).collect();
        for callees in self.callees() {
            if most.iter().all(|(_, access)| *access == Access::Loads) {
                break;
            }
            let Optimised { key, output, .. } = callees;
            let named = callees.by_name().filter(|(entry, _)| users.by_name.contains(entry));
            let is_pointed_to = |name: &&BString| users.has_pointers && !key.by_name.contains(name);
            let roots = key.exposed.iter().filter(is_pointed_to).chain(named.map(|(_, name)| name));
            let mut own = accesses::by(&output.bytes, roots).into_iter();
            most.iter_mut()
                .for_each(|(_, most)| *most = own.next().unwrap_or(Access::Loads).max(*most));
        }
        let by_callers = LazyCell::new(|| accesses::by_all(&callers.output.bytes));
        let is_unused = |(place, (_, access)): &(usize, (Entry, Access))| match access {
            Access::None => true,
            Access::Stores => {
                users.is_all && by_callers.get(*place).is_some_and(|own| *own < Access::Loads)
            }
            Access::Loads => false,
        };
        most.into_iter().enumerate().filter(is_unused).map(|(_, (entry, _))| entry).collect()
    }

    /// A kernel that reaches any callee gets all the common memory. Stock may give it only its own.
    fn burdens_a_kernel(&self, callers: &Optimised, calls: &Calls) -> bool {
        let stubs: HashMap<_, _> = callers.by_name().map(|(entry, name)| (name, entry)).collect();
        let with_pointers = calls.reaching_pointers();
        let users_of = |kernel: &BString| Users {
            by_name: calls.by(kernel).filter_map(|name| stubs.get(name)).copied().collect(),
            has_pointers: with_pointers.contains(kernel),
            is_all: false,
        };
        let kernels = calls.kernels().filter(|name| !scaffold::is_skeleton(name));
        let sets: BTreeSet<_> =
            kernels.map(users_of).filter(|set| *set != Users::default()).collect();
        !stubs.is_empty() && sets.iter().any(|set| !self.unused_memory(callers, set).is_empty())
    }

    /// So does one that reaches none, if its own functions use any of that memory.
    fn burdens_a_bystander(&self, callers: &Optimised, calls: &Calls) -> bool {
        let (with_pointers, stubs) = (calls.reaching_pointers(), &callers.key.by_name);
        let stands_by = |kernel: &&BString| {
            !with_pointers.contains(kernel) && !calls.by(kernel).any(|name| stubs.contains(name))
        };
        let lacks_some = |kernel: &BString| {
            let own = accesses::by(&callers.output.bytes, std::iter::once(kernel));
            own.contains(&Access::None) && own.iter().any(|access| *access != Access::None)
        };
        laid_out(callers).count() > 1 && calls.kernels().filter(stands_by).any(lacks_some)
    }
}

//! The names of a unit's globals.
//!
//! Whatever is private gets a stand-in. Nothing that is not in the IR, such as assembly or a call
//! that code generation adds, can then bind to a copy that was specialised for its known callers.

use super::{Global, Member, Naming, RESERVED_PREFIX, Role, StandIns, lexer, plain};
use crate::format::names;
use crate::format::target::Family;
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;

/// Ends a private name that must differ from others, such as any that a library brings into a CPU image.
const PRIVATE_SUFFIX: &str = ".private";

pub(super) struct Names {
    family: Family,
    pub stand_ins: StandIns,
    /// The real names that are in use.
    taken: HashSet<BString>,
}

impl Names {
    /// `symbols` are the names that keep their meaning: those of the module's global symbols.
    pub fn new(family: Family, symbols: impl Iterator<Item = BString>) -> Names {
        Names { family, stand_ins: StandIns::default(), taken: symbols.collect() }
    }

    /// How a member is spelled, without the `@`.
    pub fn of_member(&mut self, member: &Member, global: &Global) -> Vec<u8> {
        match member.role {
            Role::Private { naming: Naming::StandIn, .. } | Role::LaidOut if global.is_defined => {
                let real = self.private(global);
                self.stand_ins.add_name(real).into()
            }
            _ => self.of_symbol(member.promoted.as_ref().unwrap_or(&global.name)),
        }
    }

    /// How a global symbol is spelled. Call it once for each.
    pub fn of_symbol(&mut self, name: &BString) -> Vec<u8> {
        // A promoted static's name counts its namesakes in the whole program.
        if names::is_volatile(name) || name.starts_with_str(RESERVED_PREFIX) {
            self.stand_ins.add_name(name.clone()).into()
        } else {
            lexer::quote(name)
        }
    }

    /// The name that a private definition has in the object.
    fn private(&mut self, global: &Global) -> BString {
        let name: &[u8] = if names::is_unnamed(&global.name) { b"__unnamed" } else { &global.name };
        // C keeps such names for the compiler, and so does C++ with its mangled ones.
        let is_reserved = matches!(name, [b'_', b'_' | b'A'..=b'Z', ..]);
        let base = match self.family {
            Family::Cpu => [name, PRIVATE_SUFFIX.as_bytes()].concat().into(),
            // A C static may have the name of another unit's variable, which the host looks up.
            Family::Nvptx if global.is_local() && !is_reserved => {
                plain(&[name, PRIVATE_SUFFIX.as_bytes()].concat())
            }
            Family::Nvptx => plain(name),
            Family::Amdgpu => BString::from(name),
        };
        let (mut name, mut count) = (base.clone(), self.taken.len());
        while (global.is_local() || name != global.name) && !self.taken.insert(name.clone()) {
            name = [&base, format!("${count}").as_bytes()].concat().into();
            count += 1;
        }
        name
    }
}

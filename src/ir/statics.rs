//! A module's local symbols that mean more than their linkage says.

use super::{Global, Obstacle, Shape, Use, stand_ins};
use blake3::Hash;
use bstr::{BString, ByteSlice};
use std::collections::HashSet;

/// Assembly can name a static that is marked as used, and would not follow it to its unit.
pub(super) fn check_assembly(globals: &[Global], assembly: &[BString]) -> Result<(), Obstacle> {
    let lists = globals.iter().filter(|global| global.shape == Shape::UsedList);
    let used = lists.flat_map(|list| &list.uses).map(|(used, _)| &globals[*used as usize]);
    let mut statics = used.filter(|global| global.is_local && !global.name.is_empty());
    match statics.any(|global| assembly.iter().any(|text| text.contains_str(&global.name))) {
        true => Err("assembly that names a static".into()),
        false => Ok(()),
    }
}

/// Names each literal whose address the program takes after its value. Equal literals of several
/// files then have one address, as they get from a whole-program link.
pub(super) fn name_literals(globals: &mut [Global], literals: &[(usize, Hash)]) {
    let of_program = globals.iter().filter(|global| !global.is_location);
    let uses = of_program.flat_map(|global| &global.uses).filter(|(_, how)| *how != Use::Load);
    let addressed: HashSet<_> = uses.map(|(used, _)| *used as usize).collect();
    let mut named = HashSet::new();
    for (index, value) in literals {
        if addressed.contains(index) && named.insert(value) {
            let literal = &mut globals[*index];
            let name = format!("{}literal_{}", stand_ins::RESERVED_PREFIX, &value.to_hex()[..32]);
            (literal.name, literal.is_local, literal.is_literal) = (name.into(), false, true);
        }
    }
}

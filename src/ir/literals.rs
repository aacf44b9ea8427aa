//! String literals and the like, which a whole-program link merges.

use super::{Global, Listing, Use, stand_ins};
use blake3::Hash;
use hashbrown::HashSet;

/// Names each literal whose address the program takes after its value. Equal literals of several
/// files then have one address, as they get from a whole-program link.
pub(super) fn name_by_value(
    globals: &mut [Global],
    listing: &mut Listing,
    literals: &[(usize, Hash)],
) {
    let of_program = globals.iter().filter(|global| !global.is_ident);
    let uses = of_program.flat_map(|global| &global.uses).filter(|(_, how)| *how != Use::Load);
    let addressed: HashSet<_> = uses.map(|(used, _)| *used as usize).collect();
    let mut named = HashSet::new();
    for (index, value) in literals {
        if addressed.contains(index) && named.insert(value) {
            let literal = &mut globals[*index];
            let name = format!("{}literal_{}", stand_ins::RESERVED_PREFIX, &value.to_hex()[..32]);
            (literal.name, literal.is_literal) = (name.into(), true);
            // It no longer belongs to one line of one file.
            listing.globals[*index].debug.clear();
        }
    }
}

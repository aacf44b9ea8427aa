//! A module's text, cut into pieces that can be put together again in any selection and order.

use bstr::BString;
use serde::{Deserialize, Serialize};

/// Marks a hole in a piece. LLVM escapes control characters, so its text has none.
const HOLE: u8 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// The `target` lines.
    pub(super) header: BString,
    pub(super) globals: Vec<ListedGlobal>,
    pub(super) types: Vec<Piece>,
    /// Whole lines. `%0` may be a type or a value, so these keep their numbers and are always written.
    pub(super) numbered_types: Vec<Piece>,
    pub(super) attributes: Vec<Piece>,
    pub(super) metadata: Vec<Piece>,
    pub(super) named_metadata: Vec<(String, Vec<u32>)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ListedGlobal {
    pub text: Piece,
    /// A declaration that leaves out everything that its user does not need.
    pub stub: Piece,
    /// For a variable, a definition without its value.
    pub blank: Piece,
}

/// What a hole stands for: an index into one of the listing's tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Table {
    Globals,
    Types,
    Attributes,
    Metadata,
}

/// Text with holes in the place of every name and number that belongs to the whole module.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct Piece(BString);

impl Piece {
    pub fn push_text(&mut self, text: &[u8]) {
        self.0.extend_from_slice(text);
    }

    pub fn push_hole(&mut self, table: Table, index: u32) {
        self.0.extend([HOLE, table as u8]);
        self.0.extend(index.to_le_bytes());
    }

    /// Each stretch of text, with the hole that follows it.
    pub fn parts(&self) -> impl Iterator<Item = (&[u8], Option<(Table, usize)>)> {
        const TABLES: [Table; 4] =
            [Table::Globals, Table::Types, Table::Attributes, Table::Metadata];
        let mut rest = Some(self.0.as_slice());
        std::iter::from_fn(move || {
            let all = rest.take()?;
            let (text, hole) = all.split_at(memchr::memchr(HOLE, all).unwrap_or(all.len()));
            let [_, table, a, b, c, d, after @ ..] = hole else { return Some((text, None)) };
            rest = Some(after);
            Some((
                text,
                Some((TABLES[*table as usize], u32::from_le_bytes([*a, *b, *c, *d]) as usize)),
            ))
        })
    }

    pub fn first_global(&self) -> Option<usize> {
        self.parts()
            .find_map(|(_, hole)| hole.filter(|(table, _)| *table == Table::Globals))
            .map(|hole| hole.1)
    }
}

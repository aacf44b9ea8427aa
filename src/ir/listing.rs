//! A module's text, cut into pieces that can be put together again in any selection and order.

use super::summary::Fingerprint;
use bstr::BString;
use serde::{Deserialize, Serialize};

/// Marks a hole in a piece. LLVM escapes control characters, so its text has none.
pub(super) const HOLE: u8 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// The `target` lines.
    pub(super) header: BString,
    pub(super) globals: Vec<ListedGlobal>,
    /// Each with a hash of its structure, by which equal types of several modules become one.
    pub(super) types: Vec<(Piece, Fingerprint)>,
    pub(super) attributes: Vec<Piece>,
    pub(super) metadata: Vec<Piece>,
    pub(super) named_metadata: Vec<(String, Vec<u32>)>,
    pub(super) debug: DebugTables,
}

/// A definition is written as its keywords, `head`, its address keyword and `tail`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ListedGlobal {
    /// A function's signature; a variable's `thread_local`.
    pub head: Piece,
    pub tail: Piece,
    /// For a variable, a `tail` without its value.
    pub bare_tail: Piece,
    /// The metadata that describes a variable to a debugger.
    pub debug: Vec<u32>,
}

/// The parts of debug information that change when a file is moved or its lines shift.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct DebugTables {
    /// Each is a file's metadata node and a line in that file.
    pub lines: Vec<(u32, u32)>,
    pub strings: Vec<BString>,
    pub files: Vec<SourceFile>,
    /// The lists of a compile unit. An entry is written only if the node beside it is, or is `None`.
    pub lists: Vec<Vec<(u32, Option<u32>)>>,
    /// Whether compiled code will spell these out where they cannot be changed afterwards.
    pub must_stay_real: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SourceFile {
    pub name: BString,
    pub directory: BString,
    pub md5: Option<[u8; 16]>,
}

/// What a hole stands for: an index into one of the listing's tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Globals,
    Types,
    Attributes,
    Metadata,
    Lines,
    Strings,
    Files,
    Lists,
}

/// Text with holes in the place of every name and number that belongs to the whole module.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct Piece(BString);

impl Listing {
    /// About as many bytes as it takes in memory.
    pub fn size(&self) -> usize {
        let globals = self.globals.iter().flat_map(|global| [&global.head, &global.tail]);
        globals.chain(&self.metadata).map(|piece| piece.0.len() + 64).sum()
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = u32> {
        let lists = self.named_metadata.iter().filter(move |(listed, _)| listed == name);
        lists.flat_map(|(_, nodes)| nodes.iter().copied())
    }
}

impl Piece {
    pub fn push_text(&mut self, text: &[u8]) {
        self.0.extend_from_slice(text);
    }

    pub fn push_hole(&mut self, table: Table, index: u32) {
        self.0.extend_from_slice(&[HOLE, table as u8]);
        self.0.extend_from_slice(&index.to_le_bytes());
    }

    /// Each stretch of text, with the hole that follows it.
    pub fn parts(&self) -> impl Iterator<Item = (&[u8], Option<(Table, usize)>)> {
        use Table::*;
        const TABLES: [Table; 8] =
            [Globals, Types, Attributes, Metadata, Lines, Strings, Files, Lists];
        let mut rest = Some(self.0.as_slice());
        std::iter::from_fn(move || {
            let all = rest.take()?;
            let (text, hole) = all.split_at(memchr::memchr(HOLE, all).unwrap_or(all.len()));
            let [_, table, a, b, c, d, after @ ..] = hole else { return Some((text, None)) };
            rest = Some(after);
            let index = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
            Some((text, Some((TABLES[*table as usize], index))))
        })
    }

    pub fn holes(&self, table: Table) -> impl Iterator<Item = usize> {
        self.parts().filter_map(move |(_, hole)| hole.filter(|hole| hole.0 == table)).map(|h| h.1)
    }
}

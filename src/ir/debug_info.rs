//! Parses debug information, and makes holes of its lines, paths and other volatile parts.

use super::lexer::{self, number};
use super::listing::{Piece, SourceFile, Table};
use super::parse::Parser;
use crate::format::names;
use crate::obstacle::Obstacle::{self, UnknownIr};
use bstr::{BString, ByteSlice};

/// A scope that lies deeper than this has a loop in it.
const MAX_SCOPE_DEPTH: usize = 1000;

/// A node's kind, such as `distinct !DISubprogram`, and its fields, such as `line: 7`.
fn split(node: &[u8]) -> (&[u8], Vec<&[u8]>) {
    let (kind, fields) = node.split_at(node.find_byte(b'(').unwrap_or(node.len()));
    (kind, lexer::items(fields).0)
}

fn field<'a>(fields: &[&'a [u8]], name: &str) -> Option<&'a [u8]> {
    fields.iter().find_map(|field| field.strip_prefix(name.as_bytes())?.strip_prefix(b": "))
}

/// Whether a name holds a kernel's name or a place, as `(lambda at a.cpp:3:7)` does.
fn is_volatile(text: &[u8]) -> bool {
    names::is_volatile(text) || text.contains_str(" at ") || text.contains(&b'/')
}

impl Parser<'_> {
    pub(super) fn debug_node(&mut self, index: u32, node: &[u8]) -> Result<Piece, Obstacle> {
        let (kind, fields) = split(node);
        let is_compile_unit = kind.ends_with(b"!DICompileUnit");
        let mut piece = Piece::default();
        piece.push_text(&[kind, b"("].concat());
        if kind.ends_with(b"!DIFile") {
            return self.source_file(&fields, piece);
        }
        if is_compile_unit {
            // NVPTX writes anything beyond line directives as plain bytes; macros have lines of
            // varying width.
            let is_nvptx = self.listing.header.contains_str("\"nvptx");
            self.listing.debug.must_stay_real |= field(&fields, "macros").is_some()
                || is_nvptx
                    && !matches!(
                        field(&fields, "emissionKind"),
                        Some(b"DebugDirectivesOnly" | b"NoDebug")
                    );
            // An index of names would hold their hashes. Debuggers do without it.
            piece.push_text(b"nameTableKind: None");
        }
        for (place, whole) in fields.iter().enumerate() {
            let (name, value) = whole.split_once_str(": ").unwrap_or_default();
            if name == b"nameTableKind" {
                continue;
            }
            piece.push_text(if place > 0 || is_compile_unit { b", " } else { b"" });
            let hole = match name {
                b"line" | b"scopeLine" if value != b"0" => {
                    let line = (self.file_of(index), number(value).ok_or(UnknownIr)?);
                    let lines = &mut self.listing.debug.lines;
                    let add = || {
                        lines.push(line);
                        lines.len() as u32 - 1
                    };
                    (Table::Lines, *self.line_indices.entry(line).or_insert_with(add))
                }
                b"enums" | b"retainedTypes" | b"globals" | b"imports" if is_compile_unit => {
                    let list = self.compile_unit_list(value).ok_or(UnknownIr)?;
                    self.listing.debug.lists.push(list);
                    (Table::Lists, self.listing.debug.lists.len() as u32 - 1)
                }
                _ if value.starts_with(b"\"") && is_volatile(value) => {
                    (Table::Strings, self.string(value))
                }
                _ => {
                    self.append(&mut piece, whole, |_, _| ())?;
                    continue;
                }
            };
            piece.push_text(&[name, b": "].concat());
            piece.push_hole(hole.0, hole.1);
        }
        piece.push_text(b")");
        Ok(piece)
    }

    fn string(&mut self, quoted: &[u8]) -> u32 {
        self.listing.debug.strings.push(lexer::unquote(quoted));
        self.listing.debug.strings.len() as u32 - 1
    }

    fn source_file(&mut self, fields: &[&[u8]], mut piece: Piece) -> Result<Piece, Obstacle> {
        let text = |name| field(fields, name).map(lexer::unquote).unwrap_or_default();
        // DWARF has no place for another kind of checksum.
        let md5 = Some(text("checksum"))
            .filter(|_| field(fields, "checksumkind") == Some(b"CSK_MD5"))
            .and_then(|hex: BString| u128::from_str_radix(hex.to_str().ok()?, 16).ok());
        let (name, directory) = (text("filename"), text("directory"));
        piece.push_hole(Table::Files, self.listing.debug.files.len() as u32);
        self.listing.debug.files.push(SourceFile {
            name,
            directory,
            md5: md5.map(u128::to_be_bytes),
        });
        if let Some(source) = field(fields, "source") {
            piece.push_text(b", source: ");
            piece.push_hole(Table::Strings, self.string(source));
        }
        piece.push_text(b")");
        Ok(piece)
    }

    /// The node that a field of `node` refers to.
    fn follow(&self, node: u32, name: &str) -> Option<u32> {
        let text = self.nodes[node as usize];
        let value = &text[lexer::find_unquoted(text, name)? + name.len()..];
        self.node_index(&value[..value.find_byteset(",)")?])
    }

    /// The file that a node's lines are in. A location has that of its scope.
    fn file_of(&self, node: u32) -> u32 {
        let scopes = std::iter::successors(Some(node), |node| self.follow(*node, "scope: "));
        scopes
            .take(MAX_SCOPE_DEPTH)
            .find_map(|node| self.follow(node, "file: "))
            .unwrap_or(u32::MAX)
    }

    /// The scope of `node`, if that is within a function.
    fn local_scope(&self, node: u32) -> Option<u32> {
        let is_local = |scope: &u32| {
            let kind = split(self.nodes[*scope as usize]).0;
            kind.ends_with(b"!DISubprogram") || kind.contains_str("!DILexicalBlock")
        };
        self.follow(node, "scope: ").filter(is_local)
    }

    /// A compile unit lists all that its file has, and an edit anywhere in the file may change that.
    /// So a unit takes only what it refers to anyway, constants, and whole imported namespaces.
    fn compile_unit_list(&self, list: &[u8]) -> Option<Vec<(u32, Option<u32>)>> {
        let list = self.nodes[self.node_index(list)? as usize];
        let entry = |item: &&[u8]| {
            let node = self.node_index(item)?;
            let text = self.nodes[node as usize];
            Some(match self.follow(node, "(var: ") {
                Some(constant)
                    if text.contains_str("DW_OP_const")
                        && text.contains_str("DW_OP_stack_value") =>
                {
                    (node, self.local_scope(constant))
                }
                _ if text.contains_str("(tag: DW_TAG_imported_module") => {
                    (node, self.local_scope(node))
                }
                _ => (node, Some(node)),
            })
        };
        lexer::items(list.strip_prefix(b"!")?).0.iter().map(entry).collect()
    }
}

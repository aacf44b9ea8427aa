//! Parses a module as LLVM prints it. Whatever is not understood becomes an obstacle.

use super::lexer::{self, find_unquoted, number, references};
use super::listing::{HOLE, ListedGlobal, Listing, Piece, Table};
use super::metadata::KERNEL_ANNOTATION;
use super::{Global, Summary, fingerprint, function, literals, stand_ins};
use crate::obstacle::Obstacle::{self, UnknownIr};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeSet;

pub fn parse(text: &[u8]) -> (Summary, Listing) {
    let mut parser = Parser::default();
    match parser.module(text) {
        Ok(()) => (parser.summary, parser.listing),
        Err(obstacle) => (Summary::refused(obstacle), Listing::default()),
    }
}

/// The kernels that a module defines, whether or not it could be split.
pub fn kernels(text: &[u8]) -> Vec<BString> {
    let kernel = |line: &[u8]| {
        let name = lexer::unquote(references(line).find(|found| found.sigil == b'@')?.name);
        let is_annotation = line.starts_with(b"!") && line.contains_str(KERNEL_ANNOTATION);
        let header = line.strip_prefix(b"define ");
        (is_annotation || header.is_some_and(|header| function::is_kernel(header, &name)))
            .then_some(name)
    };
    let found = text.lines().filter(|line| !line.starts_with(b" ")).filter_map(kernel);
    BTreeSet::from_iter(found).into_iter().collect()
}

#[derive(Default)]
pub(super) struct Parser<'a> {
    /// Indices by sigil and printed name, for globals and types. Attributes and metadata are
    /// printed with dense numbers, which serve as they are.
    indices: HashMap<(u8, &'a [u8]), u32>,
    /// The names of types that are also those of values or labels.
    also_values: HashSet<&'a [u8]>,
    /// How many globals and types there are.
    counts: [u32; 2],
    /// What follows `type` in each named type's line.
    pub type_texts: HashMap<&'a [u8], &'a [u8]>,
    pub attributes: Vec<&'a [u8]>,
    pub nodes: Vec<&'a [u8]>,
    pub summary: Summary,
    pub listing: Listing,
    /// The entries of constructor lists, which become globals of their own after all the others.
    pub structors: Vec<(Global, ListedGlobal)>,
    /// The local arrays of plain numbers whose address means nothing, and the hashes of their values.
    pub literals: Vec<(usize, blake3::Hash)>,
    /// The strings that say an OpenMP source location is unknown.
    pub unknown_locations: HashSet<u32>,
    /// Metadata that was taken off the instructions that had it.
    pub dropped_nodes: HashSet<u32>,
    /// The places of the pairs in the listing's table of lines.
    pub line_indices: HashMap<(u32, u32), u32>,
}

fn is_function(line: &[u8]) -> bool {
    line.starts_with(b"define ") || line.starts_with(b"declare ")
}

fn is_node(line: &[u8]) -> bool {
    matches!(line, [b'!', b'0'..=b'9', ..])
}

/// What stands after the `=` of a line that defines something.
fn definition(line: &[u8]) -> Result<&[u8], Obstacle> {
    find_unquoted(line, " = ").map(|at| &line[at + 3..]).ok_or(UnknownIr)
}

impl<'a> Parser<'a> {
    fn module(&mut self, text: &'a [u8]) -> Result<(), Obstacle> {
        if memchr::memchr(HOLE, text).is_some() {
            return Err(UnknownIr);
        }
        text.lines().try_for_each(|line| self.declare(line))?;
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            match line.first() {
                None | Some(b';') => {}
                Some(b'@') => self.variable_or_alias(line)?,
                Some(b'%') => {
                    self.listing.types.push((self.piece(definition(line)?)?, Default::default()))
                }
                // Exactly one unit defines each symbol, so comdats have nothing left to decide.
                Some(b'$') if line.ends_with(b"comdat any") => {}
                _ if line.starts_with(b"$__prof") => return Err(Obstacle::Profiling),
                Some(b'!') if is_node(line) => self.metadata_node(definition(line)?)?,
                Some(b'!') => self.named_metadata(line)?,
                _ if is_function(line) => self.function(line, &mut lines)?,
                _ if line.starts_with(b"attributes #") => {
                    self.listing.attributes.push(self.piece(definition(line)?)?)
                }
                _ if line.starts_with(b"target ") => {
                    self.listing.header.extend([line, b"\n"].concat())
                }
                _ if line.starts_with(b"source_filename") => {
                    let path = lexer::unquote(definition(line)?);
                    self.summary.source = path.rsplit_str("/").next().unwrap_or_default().into();
                }
                _ if line.starts_with(b"module asm") => return Err(Obstacle::ModuleAssembly),
                _ => return Err(UnknownIr),
            }
        }
        let listing = &self.listing;
        let parsed = [listing.globals.len(), listing.types.len()];
        if parsed != self.counts.map(|count| count as usize)
            || listing.attributes.len() != self.attributes.len()
            || listing.metadata.len() != self.nodes.len()
        {
            return Err(UnknownIr);
        }
        for (global, listed) in std::mem::take(&mut self.structors) {
            self.add(global, listed);
        }
        literals::name_by_value(&mut self.summary.globals, &mut self.listing, &self.literals);
        fingerprint::add(&mut self.summary.globals, &mut self.listing)
    }

    /// Gives an index to whatever `line` defines, as uses may come first.
    fn declare(&mut self, line: &'a [u8]) -> Result<(), Obstacle> {
        let sigil = match line.first() {
            Some(sigil @ (b'@' | b'%')) => *sigil,
            _ if is_node(line) => b'!',
            _ if is_function(line) => b'@',
            _ if line.starts_with(b"attributes #") => b'#',
            _ => {
                self.declare_value(line);
                return Ok(());
            }
        };
        let name = references(line).find(|found| found.sigil == sigil).ok_or(UnknownIr)?.name;
        if sigil == b'%' {
            self.type_texts.extend(definition(line)?.strip_prefix(b"type ").map(|it| (name, it)));
        }
        let is_in_order = match sigil {
            b'@' | b'%' => {
                let count = &mut self.counts[usize::from(sigil == b'%')];
                *count += 1;
                self.indices.insert((sigil, name), *count - 1).is_none()
            }
            _ => {
                let numbered = if sigil == b'!' { &mut self.nodes } else { &mut self.attributes };
                numbered.push(definition(line)?);
                number(name) == Some(numbered.len() as u32 - 1)
            }
        };
        is_in_order.then_some(()).ok_or(UnknownIr)
    }

    fn declare_value(&mut self, line: &'a [u8]) {
        let name = match line.strip_prefix(b"  %") {
            Some(rest) => Some(&rest[..lexer::term_length(rest)]),
            None => line[..lexer::term_length(line)].strip_suffix(b":"),
        };
        let is_named = |name: &&[u8]| !name.first().is_some_and(u8::is_ascii_digit);
        let is_type = |name: &&[u8]| self.indices.contains_key(&(b'%', *name));
        self.also_values.extend(name.filter(is_named).filter(is_type));
    }

    /// The index of the node that a `!12` names.
    pub(super) fn node_index(&self, reference: &[u8]) -> Option<u32> {
        number(reference.strip_prefix(b"!")?).filter(|index| (*index as usize) < self.nodes.len())
    }

    /// Appends `text` to `piece`, and tells `on_global` of each global and the text after it.
    pub(super) fn append(
        &self,
        piece: &mut Piece,
        text: &[u8],
        mut on_global: impl FnMut(u32, &[u8]),
    ) -> Result<(), Obstacle> {
        let mut copied = 0;
        for found in references(text) {
            let named = || self.indices.get(&(found.sigil, found.name)).copied();
            let below = |count: usize| number(found.name).filter(|index| (*index as usize) < count);
            let (table, index) = match found.sigil {
                b'%' if found.name[0].is_ascii_digit() => {
                    // Numbered types come first, so most values are ruled out without a look-up.
                    let index = below(self.counts[1] as usize).and_then(|_| named());
                    match index.filter(|_| lexer::is_type_at(text, &found.span)) {
                        None => continue,
                        index => (Table::Types, index),
                    }
                }
                b'%' if named().is_none() => continue,
                b'%' if self.also_values.contains(found.name)
                    && !lexer::is_type_at(text, &found.span) =>
                {
                    continue;
                }
                b'%' => (Table::Types, named()),
                b'@' => (Table::Globals, named()),
                b'#' => (Table::Attributes, below(self.attributes.len())),
                _ => (Table::Metadata, below(self.nodes.len())),
            };
            let index = index.ok_or(UnknownIr)?;
            piece.push_text(&text[copied..found.span.start]);
            piece.push_hole(table, index);
            copied = found.span.end;
            if table == Table::Globals {
                on_global(index, &text[copied..]);
            }
        }
        piece.push_text(&text[copied..]);
        Ok(())
    }

    pub(super) fn piece(&self, text: &[u8]) -> Result<Piece, Obstacle> {
        let mut piece = Piece::default();
        self.append(&mut piece, text, |_, _| ()).map(|()| piece)
    }

    /// A global's name as the linker knows it, unless that is one that offlink cannot work with.
    pub(super) fn symbol_name(&self, printed: &[u8]) -> Result<BString, Obstacle> {
        let name = lexer::unquote(printed);
        let is_reserved =
            name.starts_with(b"\x01") || name.contains_str(stand_ins::RESERVED_PREFIX);
        if is_reserved { Err(Obstacle::ReservedName) } else { Ok(name) }
    }

    pub(super) fn add(&mut self, mut global: Global, listed: ListedGlobal) {
        let mut seen = HashSet::new();
        global.uses.retain(|used| seen.insert(*used));
        global.gives_constants_to.sort_unstable();
        global.gives_constants_to.dedup();
        self.summary.globals.push(global);
        self.listing.globals.push(listed);
    }
}

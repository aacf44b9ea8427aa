//! Fills the holes of pieces, and writes the types, attributes and metadata that they lead to.
//!
//! Everything is numbered in order of first use, so the text does not depend on what else the
//! source modules hold.

use super::listing::{Listing, Piece, SourceFile, Table};
use super::names::Names;
use super::summary::Fingerprint;
use super::{Entry, Sources, lexer};
use crate::format::target::Family;
use bstr::{BString, ByteSlice};
use hashbrown::HashMap;
use std::collections::VecDeque;
use std::io::Write;

const NO_THREAD_NUMBER: &str = "\"amdgpu-no-workitem-id-x\"";

/// New numbers for the entries of one table, of all modules.
struct Numbering<K> {
    numbers: HashMap<K, usize>,
    unwritten: VecDeque<(usize, Entry)>,
}

impl<K: Eq + std::hash::Hash> Numbering<K> {
    fn new() -> Self {
        Numbering { numbers: HashMap::new(), unwritten: VecDeque::new() }
    }

    fn number(&mut self, key: K, entry: Entry) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(key).or_insert_with(|| {
            self.unwritten.push_back((next, entry));
            next
        })
    }
}

pub(super) struct Writer<'a> {
    sources: &'a Sources<'a>,
    pub names: Names,
    /// How each global is referred to. One that is not here is written as `null`: only debug
    /// information can name it, and that must not keep it alive.
    pub globals: HashMap<Entry, Vec<u8>>,
    /// Whether debug information gets stand-ins.
    hides_places: bool,
    types: Numbering<Fingerprint>,
    /// Whether the attributes that are being referred to lose [`NO_THREAD_NUMBER`].
    pub passes_thread_number: bool,
    attributes: Numbering<(Entry, bool)>,
    metadata: Numbering<Entry>,
    lines: HashMap<Entry, u32>,
    strings: HashMap<BString, Vec<u8>>,
    checksums: HashMap<[u8; 16], [u8; 16]>,
    pub text: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(sources: &'a Sources<'a>, names: Names, hides_places: bool) -> Self {
        let (globals, lines, strings, checksums, text) = Default::default();
        let (types, attributes, metadata) = (Numbering::new(), Numbering::new(), Numbering::new());
        Writer {
            sources,
            names,
            globals,
            hides_places,
            types,
            passes_thread_number: false,
            attributes,
            metadata,
            lines,
            strings,
            checksums,
            text,
        }
    }

    fn listing(&self, module: usize) -> &'a Listing {
        self.sources.listing(module)
    }

    pub fn put(&mut self, text: impl AsRef<[u8]>) {
        self.text.extend_from_slice(text.as_ref());
    }

    fn put_number(&mut self, prefix: &str, number: usize) {
        write!(self.text, "{prefix}{number}").expect("a vector takes all");
    }

    pub fn piece(&mut self, module: usize, piece: &Piece) {
        for (text, hole) in piece.parts() {
            self.put(text);
            if let Some((table, index)) = hole {
                self.hole(table, (module, index));
            }
        }
    }

    pub fn hole(&mut self, table: Table, entry @ (module, index): Entry) {
        let listing = self.listing(module);
        match table {
            Table::Globals => {
                self.text.extend_from_slice(self.globals.get(&entry).map_or(b"null", Vec::as_slice))
            }
            Table::Types => {
                let number = self.types.number(listing.types[index].1, entry);
                self.put_number("%t", number);
            }
            Table::Attributes => {
                let number = self.attributes.number((entry, self.passes_thread_number), entry);
                self.put_number("#", number);
            }
            Table::Metadata => {
                let number = self.metadata.number(entry, entry);
                self.put_number("!", number);
            }
            Table::Lines => {
                let mut line = listing.debug.lines[index].1;
                if self.hides_places {
                    let stand_ins = &mut self.names.stand_ins;
                    line = *self.lines.entry(entry).or_insert_with(|| stand_ins.add_line(line));
                }
                self.put_number("", line as usize);
            }
            Table::Strings => self.string(&listing.debug.strings[index]),
            Table::Files => self.file(&listing.debug.files[index]),
            Table::Lists => {
                let is_wanted = |(_, with): &&(u32, Option<u32>)| {
                    with.is_none_or(|node| self.has_node((module, node as usize)))
                };
                let nodes = listing.debug.lists[index].iter().filter(is_wanted);
                self.tuple(&nodes.map(|(node, _)| (module, *node as usize)).collect::<Vec<_>>());
            }
        }
    }

    fn string(&mut self, real: &BString) {
        if !self.hides_places || real.is_empty() {
            return self.put(lexer::quote(real));
        }
        let stand_ins = &mut self.names.stand_ins;
        stand_ins.has_debug_info = true;
        let add = || lexer::quote(&stand_ins.add_name(real.clone()));
        self.text.extend_from_slice(self.strings.entry(real.clone()).or_insert_with(add));
    }

    fn file(&mut self, SourceFile { name, directory, md5 }: &SourceFile) {
        // PTX joins the two unless the name is absolute, which a stand-in does not show.
        let is_joined = self.sources.family == Family::Nvptx && name.starts_with(b"/");
        self.put("filename: ");
        self.string(name);
        self.put(", directory: ");
        self.string(&if is_joined { BString::default() } else { directory.clone() });
        if let Some(mut md5) = *md5 {
            if self.hides_places {
                let stand_ins = &mut self.names.stand_ins;
                md5 = *self.checksums.entry(md5).or_insert_with(|| stand_ins.add_checksum(md5));
            }
            let md5 = u128::from_be_bytes(md5);
            self.put(format!(", checksumkind: CSK_MD5, checksum: \"{md5:032x}\""));
        }
    }

    pub fn has_node(&self, node: Entry) -> bool {
        self.metadata.numbers.contains_key(&node)
    }

    /// Has `compile_unit` written if something that it lists has been referred to.
    pub fn add_if_it_lists_any(&mut self, compile_unit @ (module, index): Entry) {
        let listing = self.listing(module);
        let mut listed =
            listing.metadata[index].holes(Table::Lists).flat_map(|list| &listing.debug.lists[list]);
        if listed.any(|(node, _)| self.has_node((module, *node as usize))) {
            self.metadata.number(compile_unit, compile_unit);
        }
    }

    pub fn tuple(&mut self, nodes: &[Entry]) {
        self.put("!{");
        for (place, node) in nodes.iter().enumerate() {
            self.put(if place > 0 { ", " } else { "" });
            self.hole(Table::Metadata, *node);
        }
        self.put("}");
    }

    /// Writes the metadata that has been referred to. Returns the compile units among it.
    pub fn flush_metadata(&mut self) -> Vec<Entry> {
        let (mut compile_units, mut waiting) = (Vec::new(), VecDeque::new());
        loop {
            // A compile unit lists what else has been written, so it waits until all of that has.
            let (_, entry @ (module, index)) = match self.metadata.unwritten.pop_front() {
                Some(next @ (_, entry)) if self.is_compile_unit(entry) => {
                    waiting.push_back(next);
                    compile_units.push(entry);
                    continue;
                }
                Some(next) => next,
                None if let Some(next) = waiting.pop_front() => next,
                None => return compile_units,
            };
            self.hole(Table::Metadata, entry);
            self.put(" = ");
            self.piece(module, &self.listing(module).metadata[index]);
            self.put("\n");
        }
    }

    fn is_compile_unit(&self, (module, index): Entry) -> bool {
        let first = self.listing(module).metadata[index].parts().next();
        first.is_some_and(|(text, _)| text.starts_with(b"distinct !DICompileUnit("))
    }

    /// Writes `nodes`, which refer to nothing, as the named metadata `name`.
    pub fn finish_with_named(&mut self, name: &str, nodes: impl Iterator<Item = Vec<u8>>) {
        let mut numbers = Vec::new();
        for (number, node) in (self.metadata.numbers.len()..).zip(nodes) {
            self.put([format!("!{number} = ").as_bytes(), &node, b"\n"].concat());
            numbers.push(format!("!{number}"));
        }
        self.put(format!("!{name} = !{{{}}}\n", numbers.join(", ")));
    }

    pub fn flush_attributes(&mut self) {
        while let Some((number, entry @ (module, index))) = self.attributes.unwritten.pop_front() {
            self.put_number("attributes #", number);
            self.put(" = ");
            let start = self.text.len();
            self.piece(module, &self.listing(module).attributes[index]);
            if self.attributes.numbers.get(&(entry, true)) == Some(&number) {
                let listed = self.text.split_off(start);
                self.put(listed.replace(NO_THREAD_NUMBER, ""));
            }
            self.put("\n");
        }
    }

    pub fn flush_types(&mut self) {
        while let Some((number, (module, index))) = self.types.unwritten.pop_front() {
            self.put_number("%t", number);
            self.put(" = ");
            self.piece(module, &self.listing(module).types[index].0);
            self.put("\n");
        }
    }
}

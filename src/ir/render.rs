//! Writes a unit out as IR text: one small module for each module that it draws on.
//!
//! Everything is numbered in order of first use within the unit, so the text does not depend on
//! what else the source modules hold. This very text is what gets compiled, and is the cache key.

use super::listing::{Listing, Piece, Table};
use super::{Member, StandIns, Summary, Unit, dispatch, lexer, parse, stand_ins};
use crate::format::names;
use crate::llvm::Input;
use crate::resolve::Fate;
use bstr::{BString, ByteSlice};
use std::collections::{HashMap, HashSet};

/// `listing` gives the text of a module that the unit draws on.
pub fn render<'a>(
    unit: &Unit,
    summaries: &[&Summary],
    listing: impl Fn(usize) -> &'a Listing,
) -> (Vec<Input>, StandIns) {
    let has_debug_info = |member: &Member| {
        let is_code =
            summaries[member.module].globals[member.global].shape != super::Shape::Variable;
        is_code
            && listing(member.module).named_metadata.iter().any(|(name, _)| name == "llvm.dbg.cu")
    };
    // Debug information spells names out in its data, where they could not be put back.
    let mut names =
        Names { use_stand_ins: !unit.members.iter().any(has_debug_info), ..Names::default() };
    for member in &unit.members {
        let global = &summaries[member.module].globals[member.global];
        if let Some(name) = member.promoted.as_ref().or((!global.is_local).then_some(&global.name))
        {
            names.global(name);
            names.defined.insert(name.clone());
        }
    }
    let slices = unit.members.chunk_by(|a, b| a.module == b.module);
    let slice = |members: &[Member]| {
        slice(members, summaries[members[0].module], listing(members[0].module), &mut names)
    };
    let mut inputs: Vec<_> = slices.map(slice).collect();
    dispatch::trim(&mut inputs);
    (inputs, names.stand_ins)
}

/// A module that holds only the target and flags of `listing`.
pub(super) fn flags(listing: &Listing) -> BString {
    let mut writer = Writer::new(listing);
    writer.named_metadata("llvm.module.flags", |_, _| true);
    writer.finish()
}

#[derive(Default)]
struct Names {
    use_stand_ins: bool,
    stand_ins: StandIns,
    /// The global symbols that the unit defines or imports, by their real names.
    defined: HashSet<BString>,
    globals: HashMap<BString, BString>,
    locals: HashMap<BString, usize>,
}

impl Names {
    fn stand_in_for(&mut self, name: BString) -> BString {
        // A promoted static's name counts its namesakes in the whole program.
        let is_volatile =
            names::is_volatile(&name) || name.starts_with_str(stand_ins::RESERVED_PREFIX);
        if self.use_stand_ins && is_volatile { self.stand_ins.add(name) } else { name }
    }

    fn global(&mut self, name: &BString) -> BString {
        if !self.globals.contains_key(name) {
            let written = self.stand_in_for(name.clone());
            self.globals.insert(name.clone(), written);
        }
        self.globals[name].clone()
    }

    /// Clang and LLVM tell equal names apart by a number that counts the whole module's, so
    /// count again within the unit. `$` suits every assembler.
    fn local(&mut self, name: &[u8], taken: &HashSet<&BString>) -> BString {
        let mut base = name;
        while let Some((stem, _)) =
            base.rsplit_once_str(".").filter(|(_, n)| n.iter().all(u8::is_ascii_digit))
        {
            base = stem;
        }
        let base = match base {
            _ if names::is_unnamed(base) => "__unnamed".into(),
            // It is put back after code generation, which would have made it fit for PTX.
            _ if names::is_volatile(base) => stand_ins::plain(base),
            _ => BString::from(base),
        };
        let count = self.locals.entry(base.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { base.clone() } else { format!("{base}${count}").into() };
            if !self.defined.contains(&name) && !taken.contains(&name) {
                return self.stand_in_for(name);
            }
        }
    }
}

fn slice(members: &[Member], summary: &Summary, listing: &Listing, names: &mut Names) -> Input {
    let is_blank =
        |member: &Member| matches!(member.fate, Some(Fate::Imported { is_known: false, .. }));
    let indices: HashSet<_> = members.iter().map(|member| member.global).collect();
    let used = members
        .iter()
        .filter(|member| !is_blank(member))
        .flat_map(|m| &summary.globals[m.global].uses);
    let mut seen = HashSet::new();
    let others: Vec<_> = used
        .map(|(used, _)| *used as usize)
        .filter(|i| !indices.contains(i) && seen.insert(*i))
        .collect();
    let taken = others.iter().map(|index| &summary.globals[*index].name).collect();

    let mut writer = Writer::new(listing);
    let mut fates = Vec::new();
    for member in members {
        let global = &summary.globals[member.global];
        let name = match &member.promoted {
            Some(name) => names.global(name),
            None if global.is_local => names.local(&global.name, &taken),
            None => names.global(&global.name),
        };
        writer.globals.insert(member.global, lexer::quote(&name));
        fates.extend(member.fate.map(|fate| (name, fate)));
    }
    for index in &others {
        writer.globals.insert(*index, lexer::quote(&names.global(&summary.globals[*index].name)));
    }

    // Variables first: a table of labels cannot follow its function.
    let is_variable =
        |member: &&Member| summary.globals[member.global].shape == super::Shape::Variable;
    for member in
        members.iter().filter(is_variable).chain(members.iter().filter(|m| !is_variable(m)))
    {
        let listed = &listing.globals[member.global];
        writer.line(if is_blank(member) { &listed.blank } else { &listed.text });
    }
    for index in &others {
        let (listed, is_in_unit) =
            (&listing.globals[*index], names.defined.contains(&summary.globals[*index].name));
        writer.line(if is_in_unit { &listed.stub } else { &listed.text });
    }
    // From here on, what is not defined here is null: debug information must not keep it alive.
    others.iter().for_each(|index| drop(writer.globals.remove(index)));
    writer.flush();

    let has_code =
        members.iter().any(|member| summary.globals[member.global].shape != super::Shape::Variable);
    for (name, _) in
        listing.named_metadata.iter().filter(|(name, _)| !parse::is_ignored_metadata(name))
    {
        writer.named_metadata(name, |writer, node| match name.as_str() {
            "llvm.module.flags" => true,
            "llvm.dbg.cu" => writer.numbering[Table::Metadata as usize].has(node),
            "nvvm.annotations" => listing.metadata[node]
                .first_global()
                .is_some_and(|global| indices.contains(&global)),
            _ => has_code,
        });
    }
    Input { code: writer.finish(), fates }
}

/// New numbers for the entries of one table, in order of first use.
#[derive(Default)]
struct Numbering {
    numbers: HashMap<usize, usize>,
    order: Vec<usize>,
    written: usize,
}

impl Numbering {
    fn has(&self, index: usize) -> bool {
        self.numbers.contains_key(&index)
    }

    fn number(&mut self, index: usize) -> usize {
        *self.numbers.entry(index).or_insert_with(|| {
            self.order.push(index);
            self.order.len() - 1
        })
    }
}

struct Writer<'a> {
    listing: &'a Listing,
    globals: HashMap<usize, Vec<u8>>,
    numbering: [Numbering; 4],
    text: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(listing: &'a Listing) -> Self {
        let (globals, numbering) = Default::default();
        Writer { listing, globals, numbering, text: Vec::new() }
    }

    fn reference(&mut self, table: Table, index: usize) {
        if table == Table::Globals {
            self.text.extend_from_slice(self.globals.get(&index).map_or(b"null", Vec::as_slice));
        } else {
            self.text.extend_from_slice([&b""[..], b"%t", b"#", b"!"][table as usize]);
            let number = self.numbering[table as usize].number(index);
            self.text.extend_from_slice(number.to_string().as_bytes());
        }
    }

    fn line(&mut self, piece: &Piece) {
        for (text, hole) in piece.parts() {
            self.text.extend_from_slice(text);
            hole.inspect(|(table, index)| self.reference(*table, *index));
        }
        self.text.push(b'\n');
    }

    /// Writes the entries of a table that have been referred to, and those that they refer to.
    fn flush_table(&mut self, table: Table, pieces: &[Piece], prefix: &[u8]) {
        while let numbering = &mut self.numbering[table as usize]
            && let Some(&index) = numbering.order.get(numbering.written)
        {
            numbering.written += 1;
            self.text.extend_from_slice(prefix);
            self.reference(table, index);
            self.text.extend_from_slice(b" = ");
            self.line(&pieces[index]);
        }
    }

    fn flush(&mut self) {
        self.flush_table(Table::Attributes, &self.listing.attributes, b"attributes ");
        self.flush_table(Table::Metadata, &self.listing.metadata, b"");
    }

    fn named_metadata(&mut self, name: &str, wanted: impl Fn(&Self, usize) -> bool) {
        let named = self.listing.named_metadata.iter().filter(|(listed, _)| listed == name);
        let nodes = named.flat_map(|(_, nodes)| nodes).map(|node| *node as usize);
        let nodes: Vec<_> = nodes.filter(|node| wanted(self, *node)).collect();
        let numbering = &mut self.numbering[Table::Metadata as usize];
        let numbers: Vec<_> =
            nodes.into_iter().map(|node| format!("!{}", numbering.number(node))).collect();
        if !numbers.is_empty() {
            self.text.extend(format!("!{name} = !{{{}}}\n", numbers.join(", ")).bytes());
        }
    }

    fn finish(mut self) -> BString {
        self.flush();
        // Types must be defined before the code that uses them.
        let body = std::mem::take(&mut self.text);
        self.listing.numbered_types.iter().for_each(|line| self.line(line));
        self.flush_table(Table::Types, &self.listing.types, b"");
        [self.listing.header.as_slice(), &self.text, &body].concat().into()
    }
}

//! Hashes that tell whether types, and definitions, of two modules are alike.

use super::listing::{Listing, Piece, Table};
use super::summary::Fingerprint;
use super::{Global, Linkage, lexer};
use crate::obstacle::Obstacle;
use bstr::ByteSlice;
use hashbrown::HashMap;

/// Types or local functions that nest deeper than this are taken to contain themselves.
const MAX_DEPTH: usize = 200;
/// Metadata that comes and goes with `-g`. Other kinds, such as `fpmath`, can change results.
const HINTS: [&str; 4] = ["dbg ", "DIAssignID ", "llvm.loop ", "heapallocsite "];

fn hash(bytes: &[u8]) -> Fingerprint {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

fn hex(fingerprint: Fingerprint) -> String {
    format!("{:032x}", u128::from_le_bytes(fingerprint))
}

pub(super) fn add(globals: &mut [Global], listing: &mut Listing) -> Result<(), Obstacle> {
    let mut types = vec![None; listing.types.len()];
    for index in 0..types.len() {
        listing.types[index].1 =
            of_type(listing, index, 0, &mut types).ok_or(Obstacle::UnknownIr)?;
    }
    let flat =
        |piece: &Piece| piece.parts().flat_map(|(text, _)| text).copied().collect::<Vec<_>>();
    let context = Context {
        metadata: &listing.metadata,
        types: listing.types.iter().map(|(_, structure)| hex(*structure)).collect(),
        attributes: listing.attributes.iter().map(|piece| hex(hash(&flat(piece)))).collect(),
    };
    let mut is_comparable = vec![false; globals.len()];
    for (index, global) in globals.iter_mut().enumerate().filter(|(_, global)| global.is_defined) {
        let listed = &listing.globals[index];
        let text = context.without_metadata([&listed.head, &listed.tail]);
        global.content = hash(&text);
        // A label belongs to one copy, and metadata that is an operand has been left out.
        is_comparable[index] = !text.contains_str("blockaddress(")
            && !text
                .lines()
                .any(|line| line.contains_str("metadata !?") && !line.contains_str("noalias"));
    }
    let mut behaviours = Behaviours { globals, is_comparable, known: HashMap::new() };
    let found: Vec<_> = (0..globals.len())
        .map(|index| {
            let global = &globals[index];
            let is_odr = matches!(global.keywords.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr);
            (is_odr && global.is_code()).then(|| behaviours.of(index, 0))?
        })
        .collect();
    globals.iter_mut().zip(found).for_each(|(global, behaviour)| global.behaviour = behaviour);
    Ok(())
}

fn of_type(
    listing: &Listing,
    index: usize,
    depth: usize,
    known: &mut [Option<Fingerprint>],
) -> Option<Fingerprint> {
    if known[index].is_none() && depth < MAX_DEPTH {
        let mut structure = Vec::new();
        for (text, hole) in listing.types[index].0.parts() {
            structure.extend_from_slice(text);
            if let Some((table, inner)) = hole {
                let inner = (table == Table::Types).then_some(inner)?;
                structure.extend(hex(of_type(listing, inner, depth + 1, known)?).bytes());
            }
        }
        known[index] = Some(hash(&structure));
    }
    known[index]
}

/// What a module's holes stand for, in words that mean the same in any module.
struct Context<'a> {
    metadata: &'a [Piece],
    types: Vec<String>,
    attributes: Vec<String>,
}

impl Context<'_> {
    /// A definition's text, less debug information and hints. Globals are numbered by first use.
    fn without_metadata(&self, pieces: [&Piece; 2]) -> Vec<u8> {
        let (mut text, mut globals) = (Vec::new(), HashMap::new());
        for (part, hole) in pieces.into_iter().flat_map(Piece::parts) {
            text.extend_from_slice(part);
            match hole {
                Some((Table::Types, index)) => text.extend_from_slice(self.types[index].as_bytes()),
                Some((Table::Attributes, index)) => {
                    text.extend_from_slice(self.attributes[index].as_bytes())
                }
                Some((Table::Globals, index)) => {
                    let next = globals.len();
                    text.extend(format!("@{}", globals.entry(index).or_insert(next)).bytes());
                }
                Some((Table::Metadata, index)) if part.ends_with(b"!fpmath ") => {
                    self.metadata[index].parts().for_each(|(accuracy, _)| text.extend(accuracy))
                }
                Some(_) => text.extend_from_slice(b"!?"),
                None => {}
            }
        }
        let mut kept = Vec::with_capacity(text.len());
        for line in text.lines().filter(|line| !line.starts_with(b"    #dbg_")) {
            let is_header = line.ends_with(b" {");
            let mark = if is_header { " !" } else { ", !" };
            let end = line.contains(&b'!').then(|| lexer::find_unquoted(line, mark)).flatten();
            kept.extend_from_slice(&line[..end.unwrap_or(line.len() - 2 * usize::from(is_header))]);
            let attachments = line[end.unwrap_or(line.len())..].split_str(", !").skip(1);
            let is_hint = |text: &&[u8]| HINTS.iter().any(|hint| text.starts_with(hint.as_bytes()));
            attachments.filter(|text| !is_hint(text)).for_each(|text| kept.extend(text));
            kept.push(b'\n');
        }
        kept
    }
}

struct Behaviours<'a> {
    globals: &'a [Global],
    is_comparable: Vec<bool>,
    known: HashMap<usize, Option<Fingerprint>>,
}

impl Behaviours<'_> {
    /// A hash of a definition's content, of the names of the symbols that it uses, and of the
    /// behaviour of the locals that it uses. `None` if it depends on something that is its file's own.
    fn of(&mut self, index: usize, depth: usize) -> Option<Fingerprint> {
        if let Some(known) = self.known.get(&index) {
            return *known;
        }
        self.known.insert(index, None);
        let global = &self.globals[index];
        let has_state = global.holds_state || !global.is_code() && !global.is_constant;
        if has_state || !self.is_comparable[index] || depth > MAX_DEPTH {
            return None;
        }
        let mut parts = global.content.to_vec();
        for (used, how) in &global.uses {
            let target = &self.globals[*used as usize];
            parts.extend(match target.is_local() {
                // Two files' statics have two addresses.
                true if *how == super::Use::Address && !target.is_ident && !global.is_ident => {
                    return None;
                }
                true => self.of(*used as usize, depth + 1)?,
                false => hash(&target.name),
            });
        }
        self.known.insert(index, Some(hash(&parts)));
        Some(hash(&parts))
    }
}

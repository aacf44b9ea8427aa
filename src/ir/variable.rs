//! Parses a variable or an alias.

use super::keywords::{self, Address, Keywords, Linkage};
use super::lexer::{self, find_unquoted, references, term_after, term_length, without};
use super::listing::{ListedGlobal, Table};
use super::parse::Parser;
use super::{Global, Shape, Use};
use crate::format::{entries, names};
use crate::obstacle::Obstacle::{self, UnknownIr};
use bstr::ByteSlice;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Mutable,
    Constant,
    Alias,
    Ifunc,
}

const CLASSES: [(&str, Class); 4] = [
    ("global", Class::Mutable),
    ("constant", Class::Constant),
    ("alias", Class::Alias),
    ("ifunc", Class::Ifunc),
];
/// What is put here is not written to the object.
const METADATA_SECTION: &str = "llvm.metadata";
const UNKNOWN_LOCATION: &str = "c\";unknown;unknown;0;0;;\\00\"";

/// Takes the first word off `text`, if it begins with `prefix`.
fn take_word<'a>(text: &mut &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (word, rest) = text.split_once_str(" ").filter(|_| text.starts_with_str(prefix))?;
    *text = rest;
    Some(word)
}

impl Parser<'_> {
    pub(super) fn variable_or_alias(&mut self, line: &[u8]) -> Result<(), Obstacle> {
        let name = references(line).next().ok_or(UnknownIr)?;
        let mut rest = line[name.span.end..].strip_prefix(b" = ").ok_or(UnknownIr)?;
        let is_declared = rest.starts_with(b"external ") || rest.starts_with(b"extern_weak ");
        let mut global = Global {
            name: self.symbol_name(name.name)?,
            keywords: Keywords::take(&mut rest),
            is_defined: !is_declared,
            size: line.len().try_into().map_err(|_| Obstacle::HugeModule)?,
            ..Global::default()
        };
        let thread_local = take_word(&mut rest, "thread_local");
        global.keywords.take_address(&mut rest);
        let tail = rest;
        if let Some(word) = take_word(&mut rest, "addrspace(") {
            let digits = word["addrspace(".len()..].strip_suffix(b")");
            global.address_space = digits.and_then(lexer::number).ok_or(UnknownIr)?;
        }
        let is_set_by_host = take_word(&mut rest, "externally_initialized").is_some();
        let class = keywords::take(&mut rest, &CLASSES).ok_or(UnknownIr)?;
        global.is_constant = class == Class::Constant && !is_set_by_host;
        global.is_placed = is_set_by_host || thread_local.is_some();

        let (typed, value) = tail.split_at(tail.len() - rest.len() + term_length(rest));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let align = term_after(value, ", align ");
        global.alignment = align.and_then(lexer::number).unwrap_or(0);
        let align = align.map(|bytes| [b", align ", bytes].concat());
        let mut listed = ListedGlobal {
            head: self.piece(thread_local.unwrap_or_default())?,
            bare_tail: self.piece(&[typed, &align.unwrap_or_default()].concat())?,
            ..ListedGlobal::default()
        };
        let mut tail = without(tail.into(), " comdat");
        while let Some(node) = term_after(&tail, " !dbg ") {
            listed.debug.push(self.node_index(node).ok_or(UnknownIr)?);
            tail = without(tail, " !dbg ");
        }
        let how = if class == Class::Alias { Use::Call } else { Use::Address };
        self.append(&mut listed.tail, &tail, |used, _| global.uses.push((used, how)))?;

        global.shape = match class {
            Class::Ifunc => return Err(Obstacle::Ifunc),
            Class::Alias => Shape::Alias,
            _ => self.shape_of_variable(&mut global, rest, value)?,
        };
        if global.is_local() && global.is_constant && global.keywords.address == Address::Unnamed {
            let index = self.summary.globals.len();
            self.unknown_locations
                .extend(value.starts_with_str(UNKNOWN_LOCATION).then_some(index as u32));
            let is_plain = !global.is_placed && !global.has_own_section && rest.starts_with(b"[");
            if is_plain && references(&tail).next().is_none() {
                self.literals.push((index, blake3::hash(&tail)));
            }
        }
        self.add(global, listed);
        Ok(())
    }

    /// `typed` begins with its type, and `value` with its value.
    fn shape_of_variable(
        &mut self,
        global: &mut Global,
        typed: &[u8],
        value: &[u8],
    ) -> Result<Shape, Obstacle> {
        let section = term_after(value, ", section ").map(lexer::unquote).unwrap_or_default();
        let is_list = global.keywords.linkage == Linkage::Appending;
        // `#pragma clang section` names sections in a variable's attributes.
        global.has_own_section = find_unquoted(value, " #").is_some()
            || !section.is_empty()
                && section != METADATA_SECTION
                && !section.starts_with(b".llvm.");
        global.is_ident = names::is_unnamed(&global.name) && typed.starts_with(b"%struct.ident_t");
        // The third field is the kernel's mode, and 2 is SPMD. One that the compiler made so has 3,
        // and the optimiser still takes it to have a sequential part.
        global.says_all_threads_run = global.name.ends_with(b"_kernel_environment")
            && value.split_str("i8 ").nth(3).is_some_and(|mode| mode.starts_with(b"2,"));
        let has_known_place =
            global.uses.iter().all(|(text, _)| !self.unknown_locations.contains(text));
        Ok(match global.name.as_slice() {
            b"llvm.global_ctors" | b"llvm.global_dtors" => {
                lexer::items(value).0.iter().try_for_each(|entry| self.structor(global, entry))?;
                Shape::Unused
            }
            _ if is_list && section == METADATA_SECTION => Shape::UsedList,
            // Clang's list of the kernels and variables that the host uses from other files.
            name if name.starts_with(b"__clang_gpu_used_external") => Shape::UsedList,
            name if is_list || name.starts_with(b"llvm.") && global.is_defined => {
                return Err(UnknownIr);
            }
            _ if section == METADATA_SECTION && !global.is_local() => return Err(UnknownIr),
            _ if entries::section_kind(&section.to_str_lossy()).is_some() => Shape::Unused,
            _ if global.is_ident && global.is_constant && has_known_place => Shape::Location,
            _ => Shape::Variable,
        })
    }

    fn structor(&mut self, list: &Global, entry: &[u8]) -> Result<(), Obstacle> {
        let (entry_type, fields) = entry.split_at(term_length(entry));
        let [priority, function, key] = lexer::items(fields.trim_start()).0[..] else {
            return Err(UnknownIr);
        };
        let key = self.piece(key)?.holes(Table::Globals).next().map(|index| index as u32);
        let mut global = Global {
            name: list.name.clone(),
            shape: Shape::Structor { key },
            keywords: Keywords { linkage: Linkage::Private, ..Keywords::default() },
            is_defined: true,
            address_space: list.address_space,
            ..Global::default()
        };
        let mut listed = ListedGlobal { head: self.piece(entry_type)?, ..ListedGlobal::default() };
        let fields = [b"{ ", priority, b", ", function, b", ptr null }"].concat();
        self.append(&mut listed.tail, &fields, |used, _| global.uses.push((used, Use::Address)))?;
        self.structors.push((global, listed));
        Ok(())
    }
}

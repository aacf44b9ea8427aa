//! Offload entries: the table of kernels and variables that a host object registers.

use super::Fields;
use super::target::OffloadKind;
use anyhow::{Context, Result};
use bstr::BString;
use hashbrown::HashMap;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, ReadRef, RelocationTarget, Section};
use serde::{Deserialize, Serialize};

/// CUDA and HIP mark with this a variable that another file defines.
const EXTERN_FLAG: u32 = 8;
/// OpenMP passes `requires` clauses as an entry, which names nothing on the device.
const REQUIRES_FLAG: u32 = 16;

/// The shape and place of entries, which a program and its runtime must agree on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Up to LLVM 19: 32 bytes, in a section for each offload kind.
    Short,
    /// LLVM 20: 56 bytes, in a section for each offload kind.
    Long,
    /// From LLVM 21: 56 bytes, in one section.
    Unified,
}

/// Those of all layouts and models.
pub const SECTIONS: [&str; 4] = [
    "llvm_offload_entries",
    "omp_offloading_entries",
    "cuda_offloading_entries",
    "hip_offloading_entries",
];

impl Layout {
    pub fn section(self, kind: OffloadKind) -> &'static str {
        let [unified, openmp, cuda, hip] = SECTIONS;
        match (self, kind) {
            (Layout::Unified, _) => unified,
            (_, OffloadKind::Cuda) => cuda,
            (_, OffloadKind::Hip) => hip,
            _ => openmp,
        }
    }

    pub fn versions(self) -> &'static str {
        ["LLVM 19 or earlier", "LLVM 20", "LLVM 21 or later"][self as usize]
    }
}

/// The kind that an entry section's name implies: `None` within for the unified section.
pub fn section_kind(name: &str) -> Option<OffloadKind> {
    use OffloadKind::*;
    if name == Layout::Unified.section(None) {
        return Some(None);
    }
    [OpenMp, Cuda, Hip].into_iter().find(|kind| Layout::Short.section(*kind) == name)
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entries {
    pub layouts: Vec<Layout>,
    pub names: Vec<(OffloadKind, BString)>,
}

impl Entries {
    /// Adds one entry. `kind_field` is the kind that a long entry holds.
    pub fn add(&mut self, section: OffloadKind, kind_field: Option<u16>, flags: u32, name: &[u8]) {
        let layout = match (section, kind_field) {
            (OffloadKind::None, _) => Layout::Unified,
            (_, Some(_)) => Layout::Long,
            (_, None) => Layout::Short,
        };
        if !self.layouts.contains(&layout) {
            self.layouts.push(layout);
        }
        let kind = kind_field.and_then(OffloadKind::from_code).unwrap_or(section);
        let not_ours = if kind == OffloadKind::OpenMp { REQUIRES_FLAG } else { EXTERN_FLAG };
        if flags & not_ours == 0 && !name.is_empty() {
            self.names.push((kind, name.into()));
        }
    }

    /// Reads those of an object, or of a linked program.
    pub fn read<'data, R: ReadRef<'data>>(file: &object::File<'data, R>) -> Result<Entries> {
        let mut entries = Entries::default();
        for section in file.sections() {
            let Some(kind) = section.name().ok().and_then(section_kind) else { continue };
            let table = section.data()?;
            // A long entry has a version where a short one has a pointer, zero until it is linked.
            let is_long = match file.kind() {
                ObjectKind::Relocatable => table.u16(8).is_ok_and(|version| version != 0),
                _ => table.u16(8).is_ok_and(|version| version == 1) && table.u64(0)? == 0,
            };
            let (size, name_at, flags_at) = if is_long { (56, 24, 12) } else { (32, 8, 24) };
            let is_name = |offset: u64| offset % size == name_at;
            let names = match file.kind() {
                ObjectKind::Relocatable => strings_by_symbol(file, &section, is_name)?,
                _ => strings_by_address(file, &section, is_name)?,
            };
            for (offset, name) in names {
                let entry = table.range(offset - name_at, size)?;
                entries.add(kind, is_long.then_some(entry.u16(10)?), entry.u32(flags_at)?, name);
            }
        }
        Ok(entries)
    }
}

/// Offsets in a section, each with the string that the pointer there leads to.
type Strings<'data> = Vec<(u64, &'data [u8])>;

fn strings_by_symbol<'data, R: ReadRef<'data>>(
    file: &object::File<'data, R>,
    table: &Section<'data, '_, R>,
    is_pointer: impl Fn(u64) -> bool,
) -> Result<Strings<'data>> {
    let mut found = Vec::new();
    for (offset, relocation) in table.relocations().filter(|(offset, _)| is_pointer(*offset)) {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(symbol)?;
        let strings = symbol.section_index().context("an offload entry has no name")?;
        let strings = file.section_by_index(strings)?.data()?;
        let place = symbol.address().wrapping_add_signed(relocation.addend());
        found.push((offset, strings.c_string(place)?));
    }
    Ok(found)
}

fn strings_by_address<'data, R: ReadRef<'data>>(
    file: &object::File<'data, R>,
    table: &Section<'data, '_, R>,
    is_pointer: impl Fn(u64) -> bool,
) -> Result<Strings<'data>> {
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let addends = relocations.filter(|(_, relocation)| !relocation.has_implicit_addend());
    let addends: HashMap<_, _> = addends.map(|(at, to)| (at, to.addend() as u64)).collect();
    let mut found = Vec::new();
    for offset in (0..table.size()).filter(|offset| is_pointer(*offset)) {
        let in_place = table.data()?.u64(offset)?;
        let address = addends.get(&(table.address() + offset)).copied().unwrap_or(in_place);
        let holds_it = |section: &Section<'data, '_, R>| {
            // Thread-local zeros take no room, so their addresses are other sections' too.
            section.address() != 0
                && section.file_range().is_some()
                && (section.address()..section.address() + section.size()).contains(&address)
        };
        if let Some(strings) = file.sections().find(holds_it) {
            found.push((offset, strings.data()?.c_string(address - strings.address())?));
        }
    }
    Ok(found)
}

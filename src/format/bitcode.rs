//! The symbol table that LLVM stores beside a bitcode module. Reading it takes no LLVM, and gives
//! the very flags that LLVM's own linkers go by.

use super::Fields;
use super::bitstream::{Block, top_level};
use super::symbols::{Symbol, Visibility};
use anyhow::{Context, Result, ensure};
use bstr::BString;

const MODULE_BLOCK: u64 = 8;
const CONSTANTS_BLOCK: u64 = 11;
const THIN_SUMMARY_BLOCK: u64 = 20;
const FULL_SUMMARY_BLOCK: u64 = 24;
const STRTAB_BLOCK: u64 = 23;
const SYMTAB_BLOCK: u64 = 25;
/// The kind of COMDAT group of which a linker keeps every copy.
const NO_DEDUPLICATE: u32 = 3;

/// Flag bits of `llvm::irsymtab::storage::Symbol`.
mod flag {
    pub const VISIBILITY: u32 = 3;
    pub const HAS_UNCOMMON: u32 = 1 << 2;
    pub const UNDEFINED: u32 = 1 << 3;
    pub const WEAK: u32 = 1 << 4;
    pub const COMMON: u32 = 1 << 5;
    pub const USED: u32 = 1 << 7;
    pub const MAY_OMIT: u32 = 1 << 9;
    pub const GLOBAL: u32 = 1 << 10;
    pub const FORMAT_SPECIFIC: u32 = 1 << 11;
    pub const UNNAMED_ADDR: u32 = 1 << 12;
}

/// The symbol table and its string table.
fn tables(file: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
    let blocks = top_level(file)?;
    let blob = |id| -> Result<Option<&[u8]>> {
        let Some(block) = blocks.iter().rfind(|block| block.id == id) else { return Ok(None) };
        Ok(block.contents()?.blob)
    };
    Ok(blob(SYMTAB_BLOCK)?.zip(blob(STRTAB_BLOCK)?))
}

/// Whether the module was written with a summary, as `-flto` does.
pub fn has_summary(file: &[u8]) -> Result<bool> {
    module_has_block(file, &[THIN_SUMMARY_BLOCK, FULL_SUMMARY_BLOCK])
}

pub fn is_thin(file: &[u8]) -> Result<bool> {
    module_has_block(file, &[THIN_SUMMARY_BLOCK])
}

/// The version and revision of the LLVM that wrote the symbol table.
pub fn producer(file: &[u8]) -> Result<&[u8]> {
    let (table, strings) = tables(file)?.context("it has no symbol table")?;
    strings.range(table.u32(4)?.into(), table.u32(8)?.into())
}

/// How many bytes hold the values of variables.
pub fn data_size(file: &[u8]) -> Result<u64> {
    let constants = module_blocks(file)?.into_iter().filter(|block| block.id == CONSTANTS_BLOCK);
    Ok(constants.map(|block| block.bytes.len() as u64).sum())
}

fn module_has_block(file: &[u8], ids: &[u64]) -> Result<bool> {
    Ok(module_blocks(file)?.iter().any(|block| ids.contains(&block.id)))
}

fn module_blocks(file: &[u8]) -> Result<Vec<Block<'_>>> {
    let module = top_level(file)?.into_iter().find(|block| block.id == MODULE_BLOCK);
    Ok(module.context("it has no module")?.contents()?.blocks)
}

/// Whether a section name may contain `text`. Only a file with a symbol table can say no.
pub fn may_name_section(file: &[u8], text: &str) -> Result<bool> {
    let tables = tables(file).context("damaged bitcode")?;
    Ok(tables.is_none_or(|(_, strings)| memchr::memmem::find(strings, text.as_bytes()).is_some()))
}

/// The libraries that it asks the linker for.
pub fn requests(file: &[u8]) -> Result<Vec<BString>> {
    let (table, strings) = tables(file)?.context("it has no symbol table")?;
    let names = table.range(table.u32(68)?.into(), u64::from(table.u32(72)?) * 8)?;
    let text = |name: &[u8]| Ok(strings.range(name.u32(0)?.into(), name.u32(4)?.into())?.into());
    names.chunks(8).map(text).collect()
}

pub fn symbols(file: &[u8]) -> Result<Option<Vec<Symbol>>> {
    let read = || match tables(file)? {
        // Whole-program devirtualisation puts two modules in a file.
        Some((table, strings)) if matches!(table.u32(0)?, 3..=4) && table.u32(16)? == 1 => {
            read_table(table, strings).map(Some)
        }
        _ => Ok(None),
    };
    read().context("damaged bitcode")
}

fn read_table(table: &[u8], strings: &[u8]) -> Result<Vec<Symbol>> {
    const RECORD: u64 = 24;
    let records = |at| {
        let bytes = table.range(table.u32(at)?.into(), u64::from(table.u32(at + 4)?) * RECORD)?;
        anyhow::Ok(bytes.chunks(RECORD as usize))
    };
    let text =
        |record: &[u8], at| strings.range(record.u32(at)?.into(), record.u32(at + 4)?.into());
    // Each group has a name, and then a kind.
    let is_merged = |group: u32| {
        let at = u64::from(table.u32(20)?) + u64::from(group) * 12 + 8;
        anyhow::Ok(group != u32::MAX && table.u32(at as _)? != NO_DEDUPLICATE)
    };
    let mut uncommon = records(36)?;
    let (mut symbols, mut name_bytes) = (Vec::new(), 0);
    for record in records(28)? {
        let flags = record.u32(20)?;
        let has = |flag| flags & flag != 0;
        let details = match has(flag::HAS_UNCOMMON) {
            true => uncommon.next().context("a symbol's details are missing")?,
            false => &[0; RECORD as usize],
        };
        let section = text(details, 16)?;
        if !has(flag::GLOBAL) || has(flag::FORMAT_SPECIFIC) {
            continue;
        }
        let name = text(record, 0)?;
        name_bytes += name.len();
        ensure!(name_bytes <= 4 * strings.len(), "symbol names overlap");
        let has_bounds = section.first().is_some_and(|first| !first.is_ascii_digit())
            && section.iter().all(|c| c.is_ascii_alphanumeric() || *c == b'_');
        symbols.push(Symbol {
            name: name.into(),
            visibility: match flags & flag::VISIBILITY {
                0 => Visibility::Default,
                1 => Visibility::Hidden,
                _ => Visibility::Protected,
            },
            defined: !has(flag::UNDEFINED),
            local: false,
            weak: has(flag::WEAK),
            grouped: is_merged(record.u32(16)?)?,
            common: has(flag::COMMON).then_some((details.u32(0)?.into(), details.u32(4)?.into())),
            pinned: has(flag::USED) || has_bounds,
            omittable: has(flag::MAY_OMIT),
            unnamed_addr: has(flag::UNNAMED_ADDR),
        });
    }
    Ok(symbols)
}

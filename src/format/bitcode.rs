//! The symbol table that LLVM stores beside a bitcode module. Reading it takes no LLVM, and gives
//! the very flags that LLVM's own linkers go by.

use super::Fields;
use super::symbols::{Symbol, Visibility};
use anyhow::{Context, Result, bail, ensure};

const WRAPPER_MAGIC: u32 = 0x0b17_c0de;
const STRTAB_BLOCK: u64 = 23;
const SYMTAB_BLOCK: u64 = 25;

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
    pub const UNNAMED_ADDR: u32 = 1 << 13;
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl<'a> Bits<'a> {
    fn fixed(&mut self, width: u64) -> Result<u64> {
        ensure!(width <= 32, "a field is too wide");
        let mut value = 0;
        for bit in 0..width {
            let byte = self.bytes.get((self.position / 8) as usize).context("it is truncated")?;
            value |= u64::from(byte >> (self.position % 8) & 1) << bit;
            self.position += 1;
        }
        Ok(value)
    }

    fn variable(&mut self, width: u64) -> Result<u64> {
        let (mut value, more) = (0, 1 << (width - 1));
        for shift in (0..48).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        bail!("a number is too long")
    }

    /// `length` bytes from the next 32-bit boundary.
    fn aligned(&mut self, length: u64) -> Result<&'a [u8]> {
        let start = self.position.next_multiple_of(32) / 8;
        let bytes = self.bytes.range(start, length).ok().context("it is truncated")?;
        self.position = (start + length) * 8;
        Ok(bytes)
    }
}

/// The blob of a block that defines one abbreviation (a literal code, a blob) and uses it once.
fn sole_blob(block: &[u8], id_width: u64) -> Result<&[u8]> {
    let mut bits = Bits { bytes: block, position: 0 };
    let defines_two_operands = bits.fixed(id_width)? == 2 && bits.variable(5)? == 2;
    let literal = bits.fixed(1)? == 1 && bits.variable(8)? == 1;
    let blob = bits.fixed(1)? == 0 && bits.fixed(3)? == 5;
    ensure!(defines_two_operands && literal && blob && bits.fixed(id_width)? == 4, "odd table");
    let length = bits.variable(6)?;
    bits.aligned(length)
}

/// The symbol table and its string table.
fn tables(mut file: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
    if file.u32(0)? == WRAPPER_MAGIC {
        file = file.range(file.u32(8)?.into(), file.u32(12)?.into())?;
    }
    let mut bits = Bits { bytes: file, position: 32 };
    let (mut symtab, mut strtab) = (None, None);
    // What is left after the last block is padding.
    while bits.position / 8 + 8 < file.len() as u64 && bits.fixed(2)? == 1 {
        let (id, id_width) = (bits.variable(8)?, bits.variable(4)?);
        let words = bits.aligned(4)?.u32(0)?;
        let block = bits.aligned(u64::from(words) * 4)?;
        match id {
            SYMTAB_BLOCK => symtab = Some(sole_blob(block, id_width)?),
            STRTAB_BLOCK => strtab = Some(sole_blob(block, id_width)?),
            _ => {}
        }
    }
    Ok(symtab.zip(strtab))
}

/// Whether a section name may contain `text`. Only a file with a symbol table can say no.
pub fn may_name_section(file: &[u8], text: &str) -> Result<bool> {
    let tables = tables(file).context("damaged bitcode")?;
    Ok(tables.is_none_or(|(_, strings)| memchr::memmem::find(strings, text.as_bytes()).is_some()))
}

pub fn symbols(file: &[u8]) -> Result<Option<Vec<Symbol>>> {
    let read = || match tables(file)? {
        Some((table, strings)) if matches!(table.u32(0)?, 2..=4) => {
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
    let mut uncommon = records(36)?;
    let (mut symbols, mut name_bytes) = (Vec::new(), 0);
    for record in records(28)? {
        let flags = record.u32(20)?;
        let has = |flag| flags & flag != 0;
        let section = match has(flag::HAS_UNCOMMON) {
            true => text(uncommon.next().context("a symbol's section is missing")?, 16)?,
            false => &[],
        };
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
            common: has(flag::COMMON),
            pinned: has(flag::USED) || has_bounds,
            omittable: has(flag::MAY_OMIT),
            unnamed_addr: has(flag::UNNAMED_ADDR),
        });
    }
    Ok(symbols)
}

//! Puts real paths, names and lines into the debug information of an object that was compiled with
//! stand-ins. Entries keep their places; only the strings and the line tables are written anew.

use super::elf_edit::{self, Rewritten};
use super::{Elf, line_table};
use anyhow::{Context, Result};
use gimli::{AttributeValue, DebugAbbrev, DebugInfo, LittleEndian, constants};
use object::{Object, ObjectSection};

/// What each stand-in stands for. `None` for anything that is not one.
pub trait Restore {
    fn text(&self, text: &[u8]) -> Option<Vec<u8>>;
    fn line(&self, stand_in: u64) -> Option<u32>;
    fn checksum(&self, bytes: &[u8; 16]) -> Option<[u8; 16]>;
}

pub fn restore(object: &mut Vec<u8>, real: &impl Restore) -> Result<()> {
    restore_entries(object, real).context("in .debug_info")?;
    for name in [".debug_str", ".debug_line_str", ".debug_line"] {
        let file = Elf::parse(object.as_slice())?;
        let Some(section) = file.section_by_name(name) else { continue };
        let rewritten = match name {
            ".debug_line" => {
                line_table::restore(section.data()?, real).context("in .debug_line")?
            }
            _ => restore_strings(section.data()?, real),
        };
        let index = section.index().0;
        elf_edit::rewrite_section(object, index, &rewritten)?;
    }
    Ok(())
}

fn restore_strings(section: &[u8], real: &impl Restore) -> Rewritten {
    let (mut rewritten, mut offset) = (Rewritten::default(), 0);
    for string in section.split_inclusive(|byte| *byte == 0) {
        rewritten.push_from(offset, real.text(string).as_deref().unwrap_or(string));
        offset += string.len();
    }
    rewritten
}

/// A stand-in line is large enough to have been given four bytes, so the real one fits in its place.
fn restore_entries(object: &mut [u8], real: &impl Restore) -> Result<()> {
    let file = Elf::parse(&*object)?;
    let [Some(info), Some(abbreviations)] =
        [".debug_info", ".debug_abbrev"].map(|name| file.section_by_name(name))
    else {
        return Ok(());
    };
    let start = info.file_range().context("it has no contents")?.0 as usize;
    let abbreviations = DebugAbbrev::new(abbreviations.data()?, LittleEndian);
    let (mut units, mut lines) = (DebugInfo::new(info.data()?, LittleEndian).units(), Vec::new());
    let describe = |error: gimli::Error| anyhow::anyhow!("{error}");
    while let Some(unit) = units.next().map_err(describe)? {
        let abbreviations = unit.abbreviations(&abbreviations).map_err(describe)?;
        let mut entries = unit.entries_raw(&abbreviations, None).map_err(describe)?;
        while !entries.is_empty() {
            let Some(entry) = entries.read_abbreviation().map_err(describe)? else { continue };
            for form in entry.attributes() {
                let at = start + unit.offset().0 + entries.next_offset().0;
                let value = entries.read_attribute(*form).map_err(describe)?.raw_value();
                if let constants::DW_AT_decl_line | constants::DW_AT_call_line = form.name()
                    && let AttributeValue::Data4(line) = value
                {
                    lines.extend(real.line(line.into()).map(|line| (at, line)));
                }
            }
        }
    }
    lines.iter().for_each(|(at, line)| object[*at..][..4].copy_from_slice(&line.to_le_bytes()));
    Ok(())
}

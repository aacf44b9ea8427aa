//! Small edits to a relocatable ELF object. New contents go at the end of the file and headers are
//! pointed at them, so nothing else moves, and names that share a suffix stay apart.

use super::{Elf, Fields};
use anyhow::{Context, Result, ensure};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf, pod};

type Header = elf::SectionHeader64<LE>;

fn headers(object: &[u8]) -> Result<Vec<Header>> {
    Ok(Elf::parse(object)?.elf_section_table().iter().copied().collect())
}

fn edit_header(object: &mut [u8], index: usize, edit: impl FnOnce(&mut Header)) -> Result<()> {
    let at = elf::FileHeader64::<LE>::parse(&*object)?.e_shoff(LE) as usize
        + index * size_of::<Header>();
    let header = object.get_mut(at..).and_then(|rest| pod::from_bytes_mut(rest).ok());
    edit(header.context("no such section")?.0);
    Ok(())
}

pub fn replace_contents(object: &mut Vec<u8>, index: usize, contents: &[u8]) -> Result<()> {
    object.resize(object.len().next_multiple_of(8), 0);
    let offset = object.len() as u64;
    object.extend_from_slice(contents);
    edit_header(object, index, |header| {
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, contents.len() as u64);
    })
}

/// A section's new contents, and where the parts of the old ones went.
#[derive(Default)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// Pairs of an old and a new offset, in order.
    moves: Vec<(u64, u64)>,
}

impl Rewritten {
    /// Appends what stood at `old_offset`.
    pub fn push_from(&mut self, old_offset: usize, bytes: &[u8]) {
        self.moves.push((old_offset as u64, self.bytes.len() as u64));
        self.bytes.extend_from_slice(bytes);
    }

    fn moved(&self, offset: u64) -> u64 {
        let before = &self.moves[..self.moves.partition_point(|(old, _)| *old <= offset)];
        before.last().map_or(offset, |(old, new)| new + (offset - old))
    }
}

/// Replaces a section of debug information, and moves the symbols and relocations that point into it.
pub fn rewrite_section(object: &mut Vec<u8>, index: usize, new: &Rewritten) -> Result<()> {
    let headers = headers(object)?;
    let records = |header: &Header, size: usize| {
        let start = header.sh_offset(LE);
        let count = header.data(LE, &**object).map_or(0, <[u8]>::len) / size;
        (start..).step_by(size).take(count)
    };
    // Offsets within the file, and the bytes to put there.
    let mut changes = Vec::<(u64, Vec<u8>)>::new();
    let symtab = headers.iter().find(|header| header.sh_type(LE) == elf::SHT_SYMTAB);
    // Those that stand for the section's start, to which a relocation adds the offset.
    let mut bases = Vec::new();
    for (number, at) in
        records(symtab.context("no symbols")?, size_of::<elf::Sym64<LE>>()).enumerate()
    {
        match (usize::from(object.u16(at + 6)?) == index, object.u64(at + 8)?) {
            (false, _) => {}
            (true, 0) => bases.push(number as u32),
            (true, value) => changes.push((at + 8, new.moved(value).to_le_bytes().into())),
        }
    }
    for header in &headers {
        let has_addends = header.sh_type(LE) == elf::SHT_RELA;
        if !has_addends && header.sh_type(LE) != elf::SHT_REL {
            continue;
        }
        let target = header.sh_info(LE) as usize;
        for at in records(header, if has_addends { 24 } else { 16 }) {
            let offset = object.u64(at)?;
            if target == index {
                changes.push((at, new.moved(offset).to_le_bytes().into()));
            }
            if bases.contains(&object.u32(at + 12)?) {
                let in_place = || {
                    anyhow::Ok(
                        headers.get(target).context("no such section")?.sh_offset(LE) + offset,
                    )
                };
                let addend = if has_addends { at + 16 } else { in_place()? };
                let moved = u32::try_from(new.moved(object.u32(addend)?.into()))?;
                changes.push((addend, moved.to_le_bytes().into()));
            }
        }
    }
    for (at, bytes) in changes {
        object[at as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    replace_contents(object, index, &new.bytes)
}

/// Gives each symbol and section the name that `rename` returns for it, if any.
pub fn rename(object: &mut Vec<u8>, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
    let before = headers(object)?;
    let section_names =
        elf::FileHeader64::<LE>::parse(&**object)?.shstrndx(LE, &**object)? as usize;
    let table = elf::FileHeader64::<LE>::parse(&**object)?.e_shoff(LE);
    // Symbols and section headers both begin with the offset of their name.
    let mut records = vec![(section_names, table, before.len(), size_of::<Header>())];
    for symtab in before.iter().filter(|header| header.sh_type(LE) == elf::SHT_SYMTAB) {
        let size = size_of::<elf::Sym64<LE>>();
        let count = symtab.data(LE, &**object)?.len() / size;
        records.push((symtab.sh_link(LE) as usize, symtab.sh_offset(LE), count, size));
    }
    for (strtab, first, count, size) in records {
        let header = *headers(object)?.get(strtab).context("no string table")?;
        let mut strings = header.data(LE, &**object)?.to_vec();
        let old_length = strings.len();
        for at in (first as usize..).step_by(size).take(count) {
            if let Some(name) = rename(strings.c_string(object.u32(at as u64)?.into())?) {
                ensure!(strings.len() < u32::MAX as usize, "the string table is too large");
                object[at..at + 4].copy_from_slice(&(strings.len() as u32).to_le_bytes());
                strings.extend(name.into_iter().chain([0]));
            }
        }
        if strings.len() > old_length {
            replace_contents(object, strtab, &strings)?;
        }
    }
    Ok(())
}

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

//! The names in ELF symbol tables, and copies of shared libraries that have only some of them.

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use hashbrown::HashSet;
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, ReadRef, SectionIndex, StringTable, U32, elf};

type Header = elf::FileHeader64<LE>;

/// The symbols of an object, or the dynamic ones of a shared library.
pub struct Table<'data, R: ReadRef<'data>> {
    data: R,
    header: &'data Header,
    sections: SectionTable<'data, Header, R>,
    symbols: &'data [elf::Sym64<LE>],
    strings: &'data [u8],
    strings_section: SectionIndex,
}

impl<'data, R: ReadRef<'data>> Table<'data, R> {
    pub fn parse(data: R) -> Result<Self> {
        let header = Header::parse(data)?;
        let sections = header.sections(LE, data)?;
        let is_object = header.e_type(LE) == elf::ET_REL;
        let wanted = if is_object { elf::SHT_SYMTAB } else { elf::SHT_DYNSYM };
        let (mut symbols, mut strings, mut strings_section) = (&[][..], &[][..], SectionIndex(0));
        match sections.iter().find(|section| section.sh_type(LE) == wanted) {
            Some(table) => {
                (symbols, strings_section) = (table.data_as_array(LE, data)?, table.link(LE));
                strings = sections.section(strings_section)?.data(LE, data)?;
            }
            None => ensure!(is_object, "it has no section of dynamic symbols"),
        }
        Ok(Table { data, header, sections, symbols, strings, strings_section })
    }

    fn string(&self, offset: u32) -> &'data [u8] {
        StringTable::<R>::new(self.strings).get(offset).unwrap_or_default()
    }

    /// Each global symbol's name, without any version, and whether it is defined.
    pub fn globals(&self) -> impl Iterator<Item = (&'data [u8], bool)> {
        self.symbols.iter().filter(|symbol| !symbol.is_local()).map(|symbol| {
            let name = self.string(symbol.st_name(LE));
            (&name[..name.find_byte(b'@').unwrap_or(name.len())], !symbol.is_undefined(LE))
        })
    }

    /// A library that a linker takes for this one, less the definitions that are `unwanted`. It has
    /// no code or data. `origin` is the directory that `$ORIGIN` in its run path goes on to mean.
    pub fn copy_without(&self, unwanted: impl Fn(&[u8]) -> bool, origin: &[u8]) -> Result<Vec<u8>> {
        let is_wanted = |symbol: &&elf::Sym64<LE>| {
            symbol.is_local()
                || symbol.is_undefined(LE)
                || !unwanted(self.string(symbol.st_name(LE)))
        };
        // A linker that copies a variable into the program exports its other names too.
        let variables =
            self.symbols.iter().filter(|it| it.st_type() != elf::STT_FUNC).filter(is_wanted);
        let addresses: HashSet<_> = variables.map(|symbol| symbol.st_value(LE)).collect();
        let is_kept = |at: &usize| {
            let symbol = &self.symbols[*at];
            is_wanted(&symbol) || addresses.contains(&symbol.st_value(LE))
        };
        let kept = Vec::from_iter((0..self.symbols.len()).filter(is_kept));
        let mut strings = Strings(vec![0]);
        let contents =
            self.sections.iter().map(|it| self.contents(it, &kept, origin, &mut strings));
        let mut contents: Vec<_> = contents.collect::<Result<_>>()?;
        contents[self.strings_section.0] = strings.0;

        let mut copy = vec![0; size_of::<Header>()];
        let mut sections = Vec::from_iter(self.sections.iter().copied());
        for (section, bytes) in sections.iter_mut().zip(contents) {
            if section.sh_type(LE) != elf::SHT_NULL {
                section.sh_offset.set(LE, copy.len() as u64);
                section.sh_size.set(LE, bytes.len() as u64);
            }
            copy.extend(bytes);
            copy.resize(copy.len().next_multiple_of(8), 0);
        }
        let mut header = *self.header;
        header.e_phoff.set(LE, 0);
        header.e_phnum.set(LE, 0);
        header.e_shoff.set(LE, copy.len() as u64);
        copy[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
        copy.extend(bytes_of_slice(&sections));
        Ok(copy)
    }

    /// What the copy has of a section. `kept` are the numbers of its symbols.
    fn contents(
        &self,
        section: &'data elf::SectionHeader64<LE>,
        kept: &[usize],
        origin: &[u8],
        strings: &mut Strings,
    ) -> Result<Vec<u8>> {
        let name = self.sections.section_name(LE, section)?;
        Ok(match section.sh_type(LE) {
            elf::SHT_DYNSYM => {
                let mut symbols = Vec::from_iter(kept.iter().map(|at| self.symbols[*at]));
                for symbol in &mut symbols {
                    symbol.st_name.set(LE, strings.add(self.string(symbol.st_name(LE))));
                }
                bytes_of_slice(&symbols).to_vec()
            }
            elf::SHT_GNU_VERSYM => {
                let all: &[elf::Versym<LE>] = section.data_as_array(LE, self.data)?;
                ensure!(all.len() == self.symbols.len(), "not every symbol has a version");
                bytes_of_slice(&Vec::from_iter(kept.iter().map(|at| all[*at]))).to_vec()
            }
            elf::SHT_DYNAMIC => {
                let mut entries: Vec<elf::Dyn64<LE>> =
                    section.data_as_array(LE, self.data)?.to_vec();
                for entry in entries.iter_mut().filter(|entry| entry.is_string(LE)) {
                    let text = self.string(entry.d_val(LE) as u32);
                    let is_path = matches!(entry.d_tag(LE), elf::DT_RPATH | elf::DT_RUNPATH);
                    let text = if is_path { &with_origin(text, origin) } else { text };
                    entry.d_val.set(LE, strings.add(text).into());
                }
                bytes_of_slice(&entries).to_vec()
            }
            elf::SHT_GNU_VERDEF | elf::SHT_GNU_VERNEED => {
                let original = section.data(LE, self.data)?;
                let mut bytes = original.to_vec();
                for field in version_names(section, self.data)? {
                    let at =
                        original.element_offset(&bytes_of(field)[0]).context("a stray name")?;
                    let moved = strings.add(self.string(field.get(LE)));
                    bytes[at..at + 4].copy_from_slice(&moved.to_le_bytes());
                }
                bytes
            }
            elf::SHT_NOTE => section.data(LE, self.data)?.to_vec(),
            _ if name == b".shstrtab" || name.starts_with(b".gnu.warning") => {
                section.data(LE, self.data)?.to_vec()
            }
            _ => Vec::new(),
        })
    }
}

struct Strings(Vec<u8>);

impl Strings {
    fn add(&mut self, text: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend(text.iter().chain(&[0]));
        offset
    }
}

/// The fields of a section of versions that refer to strings.
fn version_names<'data>(
    section: &elf::SectionHeader64<LE>,
    data: impl ReadRef<'data>,
) -> Result<Vec<&'data U32<LE>>> {
    let mut fields = Vec::new();
    for definition in section.gnu_verdef(LE, data)?.into_iter().flat_map(|(all, _)| all) {
        for name in definition?.1 {
            fields.push(&name?.vda_name);
        }
    }
    for library in section.gnu_verneed(LE, data)?.into_iter().flat_map(|(all, _)| all) {
        let (library, versions) = library?;
        fields.push(&library.vn_file);
        for version in versions {
            fields.push(&version?.vna_name);
        }
    }
    Ok(fields)
}

pub fn with_origin(run_path: &[u8], origin: &[u8]) -> Vec<u8> {
    run_path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
}

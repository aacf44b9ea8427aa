//! The host object that holds a program's device images, and the record by which they are registered.

use super::host_object::SHT_LLVM_OFFLOADING;
use super::target::{OffloadKind, Target};
use super::{container, entries};
use anyhow::{Result, bail};
use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationEncoding, RelocationFlags, RelocationKind,
    SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};

/// Begins the hidden symbol that leads the registration code to the record.
pub const RECORD_PREFIX: &str = "__offlink_images_";
pub const ANCHOR: &str = "__offlink_images_none";
pub const CUDA_SECTION: &str = ".nv_fatbin";
pub const HIP_SECTION: &str = ".hip_fatbin";

pub struct ImageObject<'a> {
    object: Object<'a>,
    kind: OffloadKind,
    entries: &'static str,
}

enum Word {
    Number(u64),
    Address(SymbolId, usize),
}

impl<'a> ImageObject<'a> {
    pub fn new(host_triple: &str, kind: OffloadKind, entries: &'static str) -> Result<Self> {
        let machine = match host_triple.split('-').next() {
            Some("x86_64") => Architecture::X86_64,
            Some("aarch64") => Architecture::Aarch64,
            _ => bail!("cannot write objects for {host_triple}"),
        };
        let mut this = Self {
            object: Object::new(BinaryFormat::Elf, machine, Endianness::Little),
            kind,
            entries,
        };
        this.object.add_file_symbol(b"offload.wrapper.module".to_vec());
        this.section(".note.GNU-stack", SectionKind::Other);
        this.add_empty(entries);
        Ok(this)
    }

    /// An object that only refers to every section of entries, so that a linker discards none. Its
    /// symbol is [`ANCHOR`].
    pub fn anchor(host_triple: &str) -> Result<Vec<u8>> {
        let [first, others @ ..] = entries::SECTIONS;
        let mut this = Self::new(host_triple, OffloadKind::None, first)?;
        others.iter().for_each(|name| this.add_empty(name));
        let starts = entries::SECTIONS.map(|name| {
            let start = this.hidden_symbol(format!("__start_{name}"), SymbolSection::Undefined, 0);
            Word::Address(start, 0)
        });
        // It has no code, so it must not cost a program its marks for branch and stack protection.
        let (property, all) = match this.object.architecture() {
            Architecture::Aarch64 => (elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, 0b111),
            _ => (elf::GNU_PROPERTY_X86_FEATURE_1_AND, 0b11),
        };
        this.object.add_elf_gnu_property_u32(property, all);
        let section = this.section(".data.rel.ro", SectionKind::ReadOnlyDataWithRel);
        this.finish(section, &starts)
    }

    /// So that the bounds of these entries exist in a program that has none.
    fn add_empty(&mut self, entries: &str) {
        let section = self.section(entries, SectionKind::ReadOnlyData);
        self.object.append_section_data(section, &[], 8);
    }

    fn section(&mut self, name: &str, kind: SectionKind) -> SectionId {
        self.object.add_section(Vec::new(), name.into(), kind)
    }

    fn hidden_symbol(&mut self, name: String, section: SymbolSection, value: u64) -> SymbolId {
        let kind =
            if section == SymbolSection::Undefined { elf::STT_NOTYPE } else { elf::STT_OBJECT };
        self.object.add_symbol(Symbol {
            name: name.into(),
            value,
            size: 0,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section,
            flags: SymbolFlags::Elf {
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, kind),
                st_other: elf::SymbolOther(elf::STV_HIDDEN.0),
            },
        })
    }

    /// Writes `words` as the only contents of a new section, and names the record at their start.
    fn finish(mut self, section: SectionId, words: &[Word]) -> Result<Vec<u8>> {
        for word in words {
            let number = if let Word::Number(number) = word { *number } else { 0 };
            let offset = self.object.append_section_data(section, &number.to_le_bytes(), 8);
            if let Word::Address(symbol, addend) = *word {
                let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
                let flags = RelocationFlags::Generic { kind, encoding, size: 64 };
                self.object.add_relocation(
                    section,
                    Relocation { offset, symbol, addend: addend as i64, flags },
                )?;
            }
        }
        self.hidden_symbol(
            format!("{RECORD_PREFIX}{}", self.kind.name()),
            SymbolSection::Section(section),
            0,
        );
        Ok(self.object.write()?)
    }

    /// Each image in a container that names its target, and libomptarget's descriptor of them all.
    pub fn with_openmp(
        mut self,
        images: &[(&Target, &[u8])],
        relocatable: bool,
    ) -> Result<Vec<u8>> {
        use Word::*;
        let name = if relocatable { container::RELOCATABLE_SECTION } else { container::SECTION };
        let section = self.section(name, SectionKind::ReadOnlyData);
        // Stock's wrapper would link a section of the offloading type all over again.
        let sh_type = if relocatable { elf::SHT_PROGBITS } else { SHT_LLVM_OFFLOADING };
        self.object.section_mut(section).flags =
            SectionFlags::Elf { sh_type, sh_flags: elf::SHF_ALLOC };
        let containers = self.object.section_symbol(section);
        let [first, last] = ["start", "stop"].map(|end| {
            self.hidden_symbol(format!("__{end}_{}", self.entries), SymbolSection::Undefined, 0)
        });

        let records = self.section(".data.rel.ro", SectionKind::ReadOnlyDataWithRel);
        let after_descriptor = Address(self.object.section_symbol(records), 32);
        let mut words = vec![
            Number(images.len() as u64),
            after_descriptor,
            Address(first, 0),
            Address(last, 0),
        ];
        for (target, image) in images {
            let (bytes, range) = container::write_openmp(target, image);
            let at = self.object.append_section_data(section, &bytes, 8) as usize;
            words.extend([
                Address(containers, at + range.start),
                Address(containers, at + range.end),
            ]);
            words.extend([Address(first, 0), Address(last, 0)]);
        }
        self.finish(records, &words)
    }

    /// A CUDA fat binary or HIP bundle, and the record that its runtime takes.
    pub fn with_fat_binary(mut self, fat_binary: &'a [u8]) -> Result<Vec<u8>> {
        let (data, alignment, record, magic) = match self.kind {
            OffloadKind::Hip => {
                (HIP_SECTION, super::bundle::ALIGNMENT, ".hipFatBinSegment", 0x4849_5046)
            }
            _ => (CUDA_SECTION, 16, ".nvFatBinSegment", 0x4662_43b1),
        };
        let section = self.section(data, SectionKind::ReadOnlyData);
        self.object.set_section_data(section, fat_binary, alignment as u64);
        let start = Word::Address(self.object.section_symbol(section), 0);
        let record = self.section(record, SectionKind::Data);
        let version = 1 << 32;
        self.finish(record, &[Word::Number(magic | version), start, Word::Number(0)])
    }
}

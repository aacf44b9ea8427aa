//! File formats, as functions over bytes. Callers add the file and archive member to errors.

pub mod amdgpu_note;
pub mod archive;
pub mod assembly;
pub mod bitcode;
mod bitstream;
pub mod bundle;
pub mod container;
pub mod depfile;
pub mod dwarf;
pub mod elf_edit;
pub mod entries;
pub mod fatbin;
pub mod host_object;
pub mod image_object;
pub mod library_copy;
mod line_table;
pub mod names;
pub mod ptx;
pub mod script;
pub mod symbols;
pub mod target;

use anyhow::{Context, Result};

pub type Elf<'data, R = &'data [u8]> = object::read::elf::ElfFile64<'data, object::LittleEndian, R>;

/// What a file is, by its first bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileType {
    /// A relocatable ELF, COFF or Mach-O object.
    Object,
    /// An ELF program or shared library.
    Linked,
    Archive,
    Bitcode,
    Container,
    Other,
}

impl FileType {
    /// How much of a file [`FileType::of`] wants.
    pub const HEAD: usize = 20;

    pub fn of(head: &[u8]) -> FileType {
        match head {
            [0x7f, b'E', b'L', b'F', ..] if matches!(head.get(16), Some(2 | 3)) => FileType::Linked,
            [0x7f, b'E', b'L', b'F', ..] | [0xcf, 0xfa, 0xed, 0xfe, ..] => FileType::Object,
            [0x64, 0x86 | 0xaa, ..] => FileType::Object,
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => FileType::Bitcode,
            _ if head.starts_with(b"!<arch>\n") || head.starts_with(b"!<thin>\n") => {
                FileType::Archive
            }
            _ if head.starts_with(&container::MAGIC) => FileType::Container,
            _ => FileType::Other,
        }
    }
}

/// Little-endian fields at offsets that the file itself gives, and so cannot be trusted.
trait Fields {
    fn range(&self, offset: u64, length: u64) -> Result<&[u8]>;

    fn array<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        Ok(self.range(offset, N as u64)?.try_into()?)
    }

    fn u16(&self, offset: u64) -> Result<u16> {
        self.array(offset).map(u16::from_le_bytes)
    }

    fn u32(&self, offset: u64) -> Result<u32> {
        self.array(offset).map(u32::from_le_bytes)
    }

    fn u64(&self, offset: u64) -> Result<u64> {
        self.array(offset).map(u64::from_le_bytes)
    }

    fn c_string(&self, offset: u64) -> Result<&[u8]>;
}

impl Fields for [u8] {
    fn range(&self, offset: u64, length: u64) -> Result<&[u8]> {
        let range = self.get(offset as usize..).and_then(|rest| rest.get(..length as usize));
        range.with_context(|| format!("{length} bytes at offset {offset} lie past its end"))
    }

    fn c_string(&self, offset: u64) -> Result<&[u8]> {
        let rest = self.get(offset as usize..).unwrap_or_default();
        Ok(&rest[..memchr::memchr(0, rest).context("a string runs past its end")?])
    }
}

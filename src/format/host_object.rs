//! The device code and offload entries of a host object, read without touching its other parts.

use super::container::{self, Label};
use super::entries::Entries;
use anyhow::{Result, ensure};
use bstr::BString;
use object::{
    BinaryFormat, Object, ObjectSection, ObjectSymbol, ReadRef, SectionFlags, SymbolKind,
};

pub const SHT_LLVM_OFFLOADING: object::elf::SectionType = object::elf::SectionType(0x6fff_4c0b);

pub const REQUESTS_SECTION: &str = ".deplibs";

pub struct DeviceCode<'data> {
    pub label: Label,
    /// From the start of the object.
    pub offset: u64,
    pub bytes: &'data [u8],
}

#[derive(Default)]
pub struct HostObject<'data> {
    pub device_code: Vec<DeviceCode<'data>>,
    pub entries: Entries,
    /// Whether its device sections would reach the program unless they were stripped.
    pub has_legacy_sections: bool,
    /// Whether `ld -r` made it from several files, whose entries can no longer be told apart.
    pub is_merged: bool,
    /// The libraries that it asks the linker for.
    pub requests: Vec<BString>,
}

/// With `finished`, reads the images that an earlier link wrapped, too.
pub fn parse<'data, R: ReadRef<'data>>(data: R, finished: bool) -> Result<HostObject<'data>> {
    let file = object::File::parse(data)?;
    let mut host = HostObject::default();
    let length = data.len().unwrap_or(0);
    for section in file.sections() {
        let (offset, size) = section.file_range().unwrap_or_default();
        let name = String::from_utf8_lossy(section.name_bytes()?);
        ensure!(
            offset.saturating_add(size) <= length,
            "section {name} lies past the end of the file"
        );
        if name == REQUESTS_SECTION {
            let names = section.data()?.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            host.requests.extend(names.map(BString::from));
        }
        let has_type = matches!(section.flags(), SectionFlags::Elf { sh_type, .. } if sh_type == SHT_LLVM_OFFLOADING);
        let is_device = has_type || name.starts_with(container::SECTION);
        if !is_device || name == container::RELOCATABLE_SECTION && !finished {
            continue;
        }
        let bytes = section.data()?;
        host.has_legacy_sections |= !has_type && !bytes.starts_with(&container::MAGIC);
        for found in container::parse_section(&name, bytes)? {
            let offset = offset + found.range.start as u64;
            host.device_code.push(DeviceCode {
                label: found.label,
                offset,
                bytes: &bytes[found.range],
            });
        }
    }
    if file.format() == BinaryFormat::Elf && file.kind() == object::ObjectKind::Relocatable {
        host.entries = Entries::read(&file)?;
        let sources = || file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File);
        host.is_merged = host.device_code.len() > 1 && sources().count() > 1;
    }
    Ok(host)
}

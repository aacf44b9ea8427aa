//! The linker's view of a device module: its global symbols, whether it is bitcode or ELF.

use super::{Elf, FileType, bitcode};
use anyhow::{Result, bail};
use bstr::BString;
use hashbrown::HashSet;
use object::read::elf::Sym;
use object::{Object, ObjectComdat, ObjectSymbol, elf};
use serde::{Deserialize, Serialize};

/// In LLVM's numbering.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub name: BString,
    pub visibility: Visibility,
    pub defined: bool,
    /// An ELF object's own symbol. It resolves nothing, yet LTO keeps a definition of that name.
    pub local: bool,
    pub weak: bool,
    /// In a COMDAT group, of which a linker keeps the first copy.
    pub grouped: bool,
    /// The size and alignment of a common symbol.
    pub common: Option<(u64, u64)>,
    /// Must survive optimisation: `llvm.used`, a run-time library call, a `__start_` section.
    pub pinned: bool,
    /// An inline function or the like, of which every user has a copy.
    pub omittable: bool,
    /// Its address means nothing.
    pub unnamed_addr: bool,
}

impl Symbol {
    pub fn is_strong_definition(&self) -> bool {
        self.defined && !self.local && !self.weak && self.common.is_none()
    }

    /// Whether a second such definition is an error.
    pub fn is_exclusive(&self) -> bool {
        self.is_strong_definition() && !self.grouped
    }

    /// Whether a definition must be there for the world outside the image.
    pub fn is_visible(&self) -> bool {
        self.visibility != Visibility::Hidden && !self.omittable
    }
}

/// GNU ld adds the version to a name, as in `rand@GLIBC_2.2.5`.
pub fn unversioned(name: &[u8]) -> &[u8] {
    name.split(|byte| *byte == b'@').next().unwrap_or(name)
}

/// `None` for bitcode that is not one module with a symbol table.
pub fn read(module: &[u8]) -> Result<Option<Vec<Symbol>>> {
    match FileType::of(module) {
        FileType::Bitcode => bitcode::symbols(module),
        FileType::Object | FileType::Linked => read_elf(module).map(Some),
        _ => bail!("device code is neither ELF nor bitcode"),
    }
}

pub fn read_elf(module: &[u8]) -> Result<Vec<Symbol>> {
    let file = Elf::parse(module)?;
    let table = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
    let grouped: HashSet<_> = file.comdats().flat_map(|group| group.sections()).collect();
    let mut symbols = Vec::new();
    for symbol in table {
        symbols.push(Symbol {
            name: symbol.name_bytes()?.into(),
            visibility: match symbol.elf_symbol().st_visibility() {
                elf::STV_DEFAULT => Visibility::Default,
                elf::STV_PROTECTED => Visibility::Protected,
                _ => Visibility::Hidden,
            },
            defined: !symbol.is_undefined(),
            local: symbol.is_local(),
            weak: symbol.is_weak(),
            grouped: symbol.section_index().is_some_and(|section| grouped.contains(&section)),
            common: symbol.is_common().then(|| (symbol.size(), symbol.address())),
            ..Symbol::default()
        });
    }
    Ok(symbols)
}

/// An object for NVIDIA GPUs that holds nothing but references to `names`.
pub fn cubin_that_needs(names: Vec<&BString>) -> Result<Vec<u8>> {
    use object::write::{Object, Symbol, SymbolSection};
    use object::{Architecture, BinaryFormat, Endianness, SymbolFlags, SymbolKind, SymbolScope};
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    for name in names {
        object.add_symbol(Symbol {
            name: name.to_vec(),
            value: 0,
            size: 0,
            kind: SymbolKind::Unknown,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::None,
        });
    }
    // The library cannot write this machine's objects, but this one has nothing that is its own.
    let mut bytes = object.write()?;
    let (header, _) =
        object::pod::from_bytes_mut::<elf::FileHeader64<object::LittleEndian>>(&mut bytes)
            .map_err(|()| anyhow::anyhow!("no ELF header was written"))?;
    header.e_machine.set(object::LittleEndian, elf::EM_CUDA);
    Ok(bytes)
}

/// The kernels of a device object or image.
pub fn elf_kernels(image: &[u8]) -> Result<Vec<BString>> {
    const CUDA_ENTRY: u8 = 0x10;
    let file = Elf::parse(image)?;
    let machine = file.elf_header().e_machine.get(file.endian());
    let mut kernels = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|s| !s.is_undefined()) {
        let name = symbol.name_bytes()?;
        let is_function = symbol.elf_symbol().st_type() == elf::STT_FUNC;
        let kernel = match machine {
            elf::EM_AMDGPU => name.strip_suffix(b".kd"),
            elf::EM_CUDA => (symbol.elf_symbol().st_other().0 & CUDA_ENTRY != 0).then_some(name),
            _ => {
                (is_function && !symbol.is_local() && name.starts_with(super::names::OPENMP_PREFIX))
                    .then_some(name)
            }
        };
        kernels.extend(kernel.map(BString::from));
    }
    kernels.sort();
    kernels.dedup();
    Ok(kernels)
}

//! Tells a real tool from a wrapper that stands in its place, be that a script or a program.
//!
//! A file counts as a wrapper unless it shows that it handles object files itself.

use crate::cache::{Computed, Watch};
use crate::format::Elf;
use crate::kinds;
use crate::toolchain::libraries::Needs;
use aho_corasick::AhoCorasick;
use anyhow::Result;
use bstr::ByteSlice;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Names from within object files, archives and bundles. A program that only passes its arguments
/// on has no use for them.
const MARKS: [&str; 5] =
    ["_GLOBAL_OFFSET_TABLE_", ".shstrtab", "__.SYMDEF", ".nv_fatbin", "__CLANG_OFFLOAD_BUNDLE__"];
/// The libraries to which some tools leave all such work.
const OBJECT_LIBRARIES: [&str; 2] = ["libLLVM", "libbfd"];
/// What a wrapper ends with. GNU ld and LLVM's tools never become another program.
const EXEC: &str = "exec";
/// GNU ld, which may start a script to report an error, is known by this instead.
const MARK_OF_GNU_LD: &str = "bfd_link_hash_lookup";

pub fn is_genuine(path: &Path, watch: &Watch) -> Result<bool> {
    let key = kinds::IS_GENUINE.key().field("tool", &watch.hash(path)?).finish();
    watch.cache().get_or_compute(&key, || {
        Ok(Computed { value: examine(path)?, keep: watch.is_unchanged(path) })
    })
}

fn examine(path: &Path) -> Result<bool> {
    let mut file = File::open(path)?;
    let reader = ReadCache::new(File::open(path)?);
    let Ok(program) = Elf::parse(&reader) else { return Ok(false) };
    // A shared library is loaded, not run.
    let is_library = path.file_name().is_some_and(|name| name.as_bytes().contains_str(".so"));
    if is_library || leaves_it_to_a_library(path, &program) {
        return Ok(true);
    }
    let constants = program.section_by_name(".rodata").and_then(|section| section.file_range());
    let (start, length) = constants.unwrap_or_default();
    file.seek(SeekFrom::Start(start))?;
    Ok(AhoCorasick::new(MARKS)?.stream_find_iter(file.take(length)).next().transpose()?.is_some())
}

fn leaves_it_to_a_library<'a>(path: &Path, program: &Elf<'a, &'a ReadCache<File>>) -> bool {
    let is_for_objects = |library: &std::ffi::OsString| {
        OBJECT_LIBRARIES.iter().any(|name| library.as_bytes().starts_with_str(name))
    };
    let imports = |prefix: &str| {
        let mut undefined = program.dynamic_symbols().filter(|symbol| symbol.is_undefined());
        undefined.any(|symbol| symbol.name().is_ok_and(|name| name.starts_with(prefix)))
    };
    Needs::of(path).libraries.iter().any(is_for_objects)
        && (imports(MARK_OF_GNU_LD) || !imports(EXEC))
}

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
use object::{Object, ObjectSection, ReadCache};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Take};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Names from within object files, archives and bundles. A program that only passes its arguments
/// on has no use for them.
const MARKS: [&str; 5] =
    ["_GLOBAL_OFFSET_TABLE_", ".shstrtab", "__.SYMDEF", ".nv_fatbin", "__CLANG_OFFLOAD_BUNDLE__"];
/// The libraries to which some tools leave all such work.
const OBJECT_LIBRARIES: [&str; 2] = ["libLLVM", "libbfd"];
/// What a wrapper ends with. LLVM's tools never become another program.
const EXEC_CALLS: [&str; 2] = ["execl", "execv"];
/// GNU ld, which may start a script to report an error, is known by this call instead.
const CALL_OF_GNU_LD: &str = "bfd_link_hash_lookup";

pub fn is_genuine(path: &Path, watch: &Watch) -> Result<bool> {
    let file = File::open(path)?;
    let Some(mut names) = section(&file, ".dynstr") else { return Ok(false) };
    // A shared library is loaded, not run.
    if path.file_name().is_some_and(|name| name.as_bytes().contains_str(".so")) {
        return Ok(true);
    }
    let is_for_objects = |library: &OsString| {
        OBJECT_LIBRARIES.iter().any(|name| library.as_bytes().starts_with_str(name))
    };
    if Needs::of(path).libraries.iter().any(is_for_objects) {
        let mut calls = Vec::new();
        names.read_to_end(&mut calls)?;
        let execs = EXEC_CALLS.iter().any(|call| calls.contains_str(call));
        if !execs || calls.contains_str(CALL_OF_GNU_LD) {
            return Ok(true);
        }
    }
    let key = kinds::IS_GENUINE.key().field("tool", &watch.hash(path)?).finish();
    watch.cache().get_or_compute(&key, || {
        let (marks, constants) = (AhoCorasick::new(MARKS)?, section(&file, ".rodata"));
        let found = constants.and_then(|bytes| marks.stream_find_iter(bytes).next()).transpose()?;
        Ok(Computed { value: found.is_some(), keep: watch.is_unchanged(path) })
    })
}

/// Reads a section, which is empty if the file lacks it. `None` if the file is not ELF.
fn section<'a>(mut file: &'a File, name: &str) -> Option<Take<&'a File>> {
    let reader = ReadCache::new(file);
    let found = Elf::parse(&reader).ok()?.section_by_name(name).and_then(|it| it.file_range());
    let (start, length) = found.unwrap_or_default();
    file.seek(SeekFrom::Start(start)).ok()?;
    Some(file.take(length))
}

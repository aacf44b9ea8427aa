//! Tells a real tool from a wrapper that stands in its place, be that a script or a program.
//!
//! A file counts as a wrapper unless it shows that it handles object files itself.

use crate::cache::{Computed, Watch};
use crate::format::Elf;
use crate::kinds;
use aho_corasick::AhoCorasick;
use anyhow::Result;
use bstr::ByteSlice;
use object::{Object, ObjectSection, ReadCache};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Take};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Names from within object files, archives and bundles. A program that only passes its arguments
/// on has no use for them.
const MARKS: [&str; 5] =
    ["_GLOBAL_OFFSET_TABLE_", ".shstrtab", "__.SYMDEF", ".nv_fatbin", "__CLANG_OFFLOAD_BUNDLE__"];
/// Libraries that are known to have them, and would take long to search.
const OBJECT_LIBRARIES: [&str; 2] = ["libLLVM", "libbfd"];
/// How a wrapper starts the real tool. LLVM's programs make none of these calls themselves.
const STARTING_CALLS: [&str; 5] = ["execl", "execv", "posix_spawn", "popen\0", "system\0"];
/// GNU ld, which may start a script to report an error, is known by this call instead.
const CALL_OF_GNU_LD: &str = "bfd_link_hash_lookup";

/// `libraries` are the program's own, to which it may leave all its work.
pub fn is_genuine(program: &Path, libraries: &[&Path], watch: &Watch) -> Result<bool> {
    let file = File::open(program)?;
    let Some(mut names) = section(&file, ".dynstr") else { return Ok(false) };
    // A shared library is loaded, not run.
    if name(program).contains_str(".so") {
        return Ok(true);
    }
    let mut calls = Vec::new();
    names.read_to_end(&mut calls)?;
    let starts_programs = STARTING_CALLS.iter().any(|call| calls.contains_str(call))
        && !calls.contains_str(CALL_OF_GNU_LD);
    let libraries = if starts_programs { &[] } else { libraries };
    let is_known = |path: &&Path| OBJECT_LIBRARIES.iter().any(|it| name(path).starts_with_str(it));
    if libraries.iter().any(is_known) {
        return Ok(true);
    }
    for path in [program].iter().chain(libraries) {
        if has_mark(path, watch)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

fn has_mark(path: &Path, watch: &Watch) -> Result<bool> {
    let key = kinds::HAS_MARK.key().field("file", &watch.hash(path)?).finish();
    watch.cache().get_or_compute(&key, || {
        let (marks, file) = (AhoCorasick::new(MARKS)?, File::open(path)?);
        let found = section(&file, ".rodata").and_then(|text| marks.stream_find_iter(text).next());
        Ok(Computed { value: found.transpose()?.is_some(), keep: watch.is_unchanged(path) })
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

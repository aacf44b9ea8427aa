//! Finding a program, and naming it by its content.

use super::libraries::{Needs, dirs_in};
use crate::cache::{Watch, digest};
use crate::stage::Uncacheable;
use anyhow::{Context, Result};
use blake3::Hash;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// General-purpose libraries, left out of a tool's identity: they make no decisions about code, and
/// machines that differ only in them should share results.
const SYSTEM_LIBRARIES: [&str; 21] = [
    "ld-linux",
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libstdc++.",
    "libc++",
    "libgcc_s.",
    "libatomic.",
    "libz.",
    "libzstd.",
    "libxml2.",
    "libedit.",
    "libffi.",
    "libtinfo.",
    "libz3.",
    "libcrypto.",
    "libjansson.",
    "libmimalloc.",
    "libtbb",
];
const MAX_SCRIPT: u64 = 1 << 20;

/// A program or shared library, with the libraries or programs that do its work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tool {
    pub path: OsString,
    pub files: Vec<(OsString, Hash)>,
}

/// The first executable `name` in `dirs`, or else on `PATH`.
pub fn find_program(name: &OsStr, dirs: &[PathBuf], watch: &Watch) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        watch.is_file(path) && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_program);
    }
    dirs.iter().chain(&dirs_in("PATH")).map(|dir| dir.join(name)).find(is_program)
}

impl Tool {
    pub fn at(path: &Path, watch: &Watch) -> Result<Tool> {
        let mut tool = Tool { path: std::path::absolute(path)?.into(), files: Vec::new() };
        tool.add(path, watch).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(tool)
    }

    fn add(&mut self, path: &Path, watch: &Watch) -> Result<()> {
        let hash = watch.hash(path)?;
        if self.files.iter().any(|(_, known)| *known == hash) {
            return Ok(());
        }
        self.files.push((path.into(), hash));
        let needs = Needs::of(path);
        let is_own = |name: &&OsString| {
            !SYSTEM_LIBRARIES.iter().any(|system| name.as_bytes().starts_with_str(system))
        };
        let mut parts: Vec<_> = needs
            .libraries
            .iter()
            .filter(is_own)
            .filter_map(|name| needs.locate(name, watch))
            .collect();
        if needs.libraries.is_empty() && self.files.len() == 1 {
            parts.extend(programs_in_script(path, watch)?);
        }
        parts.iter().try_for_each(|part| self.add(part, watch))
    }

    /// The same wherever the tool is installed.
    pub fn identity(&self) -> Hash {
        digest(&self.files.iter().map(|(_, hash)| hash).collect::<Vec<_>>())
    }

    /// Why no result of this tool may be stored, if none may.
    pub fn doubt(&self) -> Option<Uncacheable> {
        None
    }

    pub fn is_unchanged(&self, watch: &Watch) -> bool {
        self.files.iter().all(|(path, _)| watch.is_unchanged(path.as_ref()))
    }

    pub fn command(&self) -> Command {
        Command::new(&self.path)
    }
}

/// Sites often put a shell script in a tool's place. Any of its words may be the real tool.
fn programs_in_script(path: &Path, watch: &Watch) -> Result<Vec<PathBuf>> {
    let mut file = std::fs::File::open(path)?;
    let mut text = Vec::new();
    (&mut file).take(2).read_to_end(&mut text)?;
    if text != b"#!" {
        return Ok(Vec::new());
    }
    file.take(MAX_SCRIPT).read_to_end(&mut text)?;
    let code = text.lines().filter(|line| !line.trim_start().starts_with(b"#"));
    let words =
        code.flat_map(|line| line.fields_with(|c| c.is_whitespace() || "\"'=;()".contains(c)));
    // Looked at without the watch first, as the script may well write to the other files it names.
    let is_executable = |path: &Path| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    let may_be_program =
        |word: &&OsStr| dirs_in("PATH").iter().any(|dir| is_executable(&dir.join(word)));
    Ok(words
        .map(OsStr::from_bytes)
        .filter(may_be_program)
        .filter_map(|word| find_program(word, &[], watch))
        .collect())
}

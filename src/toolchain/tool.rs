//! Finding a program, and naming it by its content.

mod genuine;

use super::libraries::{Needs, dirs_in, preloaded};
use crate::cache::{Watch, digest};
use crate::stage::Uncacheable;
use anyhow::{Context, Result};
use blake3::Hash;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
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

/// A program or shared library, with the libraries that do its work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tool {
    pub path: OsString,
    pub files: Vec<(OsString, Hash)>,
    /// Whether it may be a wrapper, which runs programs and reads files that we know nothing of.
    is_opaque: bool,
    is_untranslated: bool,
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
        let unreadable = || format!("cannot read {}", path.display());
        let mut tool = Tool {
            path: std::path::absolute(path)?.into(),
            files: Vec::new(),
            is_opaque: false,
            is_untranslated: false,
        };
        tool.add(path, watch).with_context(unreadable)?;
        let libraries = Vec::from_iter(tool.files[1..].iter().map(|(file, _)| Path::new(file)));
        tool.is_opaque = !genuine::is_genuine(path, &libraries, watch).with_context(unreadable)?;
        for name in preloaded(watch) {
            // Only the loader knows what `$LIB` and `$PLATFORM` stand for.
            tool.is_opaque |= name.as_bytes().contains(&b'$');
            // The loader passes over a library that it cannot find.
            if let Some(library) = Needs::of(path).locate(&name, watch) {
                tool.is_opaque |= tool.add(&library, watch).is_err();
            }
        }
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
        let libraries = needs.libraries.iter().filter(is_own);
        libraries
            .filter_map(|name| needs.locate(name, watch))
            .try_for_each(|library| self.add(&library, watch))
    }

    /// The same wherever the tool is installed.
    pub fn identity(&self) -> Hash {
        digest(&self.files.iter().map(|(_, hash)| hash).collect::<Vec<_>>())
    }

    /// Why no result of this tool may be stored, if none may.
    pub fn doubt(&self) -> Option<Uncacheable> {
        self.is_opaque.then(|| Uncacheable::about("a tool behind a wrapper", self.path.display()))
    }

    /// Whether it is lld itself, under whatever name.
    pub fn is_lld(&self) -> bool {
        !self.is_opaque && Path::new(&self.path).canonicalize().is_ok_and(|to| to.ends_with("lld"))
    }

    /// The same tool, with options that make it read or write what we cannot see.
    pub fn as_opaque(&self) -> Tool {
        Tool { is_opaque: true, ..self.clone() }
    }

    /// The same tool, speaking English whatever the user's language.
    pub fn untranslated(&self) -> Tool {
        Tool { is_untranslated: true, ..self.clone() }
    }

    pub fn is_unchanged(&self, watch: &Watch) -> bool {
        self.files.iter().all(|(path, _)| watch.is_unchanged(path.as_ref()))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.envs(self.is_untranslated.then_some(("LANGUAGE", "C")));
        command
    }
}

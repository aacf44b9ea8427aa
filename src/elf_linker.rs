//! Runs GNU ld, gold, lld or mold, and finds out what it read.

mod footprint;
mod needed;
mod slim;
mod traits;

pub use footprint::{changed, snapshot};
pub use slim::Slim;
pub use traits::Flavour;

use crate::cache::{Stamp, Watch};
use crate::exec::{Printed, joined};
use crate::format::{FileType, depfile};
use crate::input::files::{self, InputFile, Taking};
use crate::session::Session;
use crate::toolchain::{Tool, find_program};
use anyhow::{Context, Result};
use hashbrown::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use traits::Traits;

pub struct Linker {
    pub tool: Arc<Tool>,
    traits: Traits,
}

pub struct Linked {
    pub printed: Printed,
    /// The lasting files that the linker read, if it can say.
    pub read: Option<Vec<PathBuf>>,
}

impl Linker {
    pub fn at(session: &Session, path: &Path) -> Result<Linker> {
        let found = find_program(path.as_os_str(), &[], session.watch);
        let tool = session
            .tool(&found.with_context(|| format!("cannot find the linker {}", path.display()))?)?;
        Ok(Linker { traits: Traits::of(&tool, session)?, tool })
    }

    pub fn flavour(&self) -> Flavour {
        self.traits.flavour
    }

    pub fn builtin_dirs(&self) -> Vec<PathBuf> {
        self.traits.builtin_dirs.iter().map(PathBuf::from).collect()
    }

    /// `name` tells this link's scratch files from those of others.
    pub fn run(&self, session: &Session, mut args: Vec<OsString>, name: &str) -> Result<Linked> {
        let list = format!("{name}.d");
        args.extend(
            self.traits
                .lists_its_inputs
                .then(|| joined("--dependency-file=", session.scratch.path(&list))),
        );
        let printed = {
            let _slot = session.jobs.acquire(0);
            session.run_linker(&self.tool, &args, name)?
        };
        let read = session
            .scratch
            .read(&list)
            .and_then(|text| depfile::parse(&text, self.flavour() == Flavour::Lld));
        let mut seen = HashSet::new();
        let is_lasting =
            |file: &PathBuf| !file.starts_with(session.scratch.dir()) && seen.insert(file.clone());
        Ok(Linked {
            printed,
            read: read.ok().map(|files| files.into_iter().filter(is_lasting).collect()),
        })
    }
}

impl Linked {
    pub fn has_read(&self, path: &Path) -> bool {
        self.read.iter().flatten().any(|read| without_dots(read) == without_dots(path))
    }

    /// The objects and archives that the linker found by rules of its own.
    pub fn unforeseen(&self, foreseen: &[InputFile], watch: &Watch) -> Vec<InputFile> {
        let names: HashSet<_> = foreseen.iter().map(|file| without_dots(&file.path)).collect();
        let may_hold_device_code = |path: &&PathBuf| {
            matches!(
                files::watched_type(path, watch),
                Ok(FileType::Object | FileType::Archive | FileType::Bitcode)
            )
        };
        let read = self.read.iter().flatten();
        let new = read.filter(|path| !names.contains(&without_dots(path)));
        // The linker may have reached a foreseen file by another name.
        let stamps = std::cell::LazyCell::new(|| {
            HashSet::<_>::from_iter(foreseen.iter().map(|file| Stamp::at(&file.path)))
        });
        new.filter(may_hold_device_code)
            .filter(|path| !stamps.contains(&Stamp::at(path)))
            .map(|path| InputFile::apart(path.clone(), Taking::IfNeeded))
            .collect()
    }
}

/// A path as lld lists it. If `..` follows a symbolic link, that names another file or none.
fn without_dots(path: &Path) -> PathBuf {
    use std::path::Component::*;
    let mut short = PathBuf::new();
    for part in path.components() {
        match (part, short.components().next_back()) {
            (CurDir, _) | (ParentDir, Some(RootDir)) => {}
            (ParentDir, Some(Normal(_))) => drop(short.pop()),
            _ => short.push(part),
        }
    }
    short
}

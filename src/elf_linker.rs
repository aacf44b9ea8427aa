//! Runs GNU ld, gold, lld or mold, and works out every file that its result depends on.
//!
//! The linker's `--dependency-file` lists most of what it read, but nothing that it looked for in
//! vain. So each name that it may have searched for is recorded against each directory that it may
//! have searched: a library that appears earlier on the path is then a miss.

use crate::args::linker::{LinkerLine, Role};
use crate::cache::{Footprint, Snapshot};
use crate::exec::{self, Printed, ToolFailed, joined};
use crate::format::script::{self, Command};
use crate::format::{FileType, depfile};
use crate::input::extract;
use crate::input::files::{self, InputFile};
use crate::kinds;
use crate::session::{ForStock, Session};
use crate::stage::Uncacheable;
use crate::toolchain::libraries::{Needs, dirs_in, system_dirs};
use crate::toolchain::{Tool, find_program};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flavour {
    Gnu,
    Gold,
    Lld,
    Mold,
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Traits {
    flavour: Flavour,
    lists_its_inputs: bool,
    builtin_dirs: Vec<OsString>,
}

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
        let traits = if tool.doubt().is_some() {
            Traits::ask(&tool, session).0
        } else if Path::new(&tool.path).canonicalize()?.ends_with("lld") {
            // Asking would cost as much as a small link.
            Traits { flavour: Flavour::Lld, lists_its_inputs: true, builtin_dirs: Vec::new() }
        } else {
            let key = kinds::LINKER_TRAITS.key().field("linker", &tool.identity()).finish();
            session.cached(&key, || match Traits::ask(&tool, session) {
                (traits, None) => Ok(traits),
                (_, Some(fault)) => {
                    Err(fault.context(ForStock("a linker that does not say what it is".into())))
                }
            })?
        };
        Ok(Linker { tool, traits })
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
            session.run_long(&self.tool, &args, name)?
        };
        let read = session
            .scratch
            .read(&list)
            .and_then(|text| depfile::parse(&text, self.flavour() == Flavour::Lld));
        let mut seen = std::collections::HashSet::new();
        let is_lasting =
            |file: &PathBuf| !file.starts_with(session.scratch.dir()) && seen.insert(file.clone());
        Ok(Linked {
            printed,
            read: read.ok().map(|files| files.into_iter().filter(is_lasting).collect()),
        })
    }

    pub fn footprint(
        &self,
        session: &Session,
        line: &LinkerLine,
        linked: &Linked,
    ) -> Result<Footprint, Uncacheable> {
        if let Some(arg) = line.args.iter().find(|arg| !arg.is_understood()) {
            return Err(Uncacheable::because(format!("linker option {}", arg.name())));
        }
        let read = linked
            .read
            .as_ref()
            .ok_or(Uncacheable::because("a linker that does not list its inputs"))?;
        let unreadable = |file: &Path| {
            Uncacheable::about("a linker input that cannot be read again", file.display())
        };
        let mut footprint = Footprint::default();
        let mut dirs = files::find(line, &self.builtin_dirs(), session.watch)
            .map_err(|_| unreadable(line.output()))?
            .search_dirs;
        dirs.push(".".into());

        for arg in &line.args {
            match arg.role {
                Role::ReadsFile | Role::Script | Role::Input if files::is_special(arg.path()) => {
                    return Err(unreadable(arg.path()));
                }
                Role::ReadsFile | Role::Script => drop(footprint.files.insert(arg.value.clone())),
                Role::Plugin => {
                    let plugin = session.tool(arg.path()).map_err(|_| unreadable(arg.path()))?;
                    footprint.files.extend(plugin.files.iter().map(|(file, _)| file.clone()));
                }
                Role::Library => footprint.names.extend(files::library_names(&arg.value, false)),
                _ => {}
            }
        }
        for file in read {
            let file_type = files::file_type(file).map_err(|_| unreadable(file))?;
            footprint.files.insert(file.into());
            if !line.all(Role::Input).any(|arg| arg.path() == file) {
                footprint.names.extend(file.file_name().map(OsString::from));
                // An object or a script may have asked for it as a library.
                if let Some(stem) =
                    file.file_stem().and_then(|stem| stem.as_bytes().strip_prefix(b"lib"))
                {
                    let stem = OsStr::from_bytes(stem);
                    footprint
                        .names
                        .extend(files::library_names(stem, false).into_iter().chain([stem.into()]));
                }
                dirs.push(file.with_file_name("."));
            }
            match file_type {
                // The members of a thin archive are not listed.
                FileType::Archive => {
                    let members = extract::thin_members(file).map_err(|_| unreadable(file))?;
                    footprint.files.extend(members.into_iter().map(OsString::from));
                }
                // GNU ld alone opens the libraries that libraries need.
                FileType::Linked if self.flavour() == Flavour::Gnu => {
                    let needs = Needs::of(file);
                    footprint.names.extend(needs.libraries);
                    dirs.extend(needs.rpath.into_iter().chain(needs.runpath));
                }
                _ => {}
            }
        }
        if self.flavour() == Flavour::Gnu {
            let given = line
                .all(Role::Rpath)
                .chain(line.all(Role::RpathLink))
                .flat_map(|arg| std::env::split_paths(&arg.value));
            dirs.extend(given.flat_map(|dir| [line.under_sysroot(&dir), dir]));
            dirs.extend(dirs_in("LD_LIBRARY_PATH").into_iter().chain(dirs_in("LD_RUN_PATH")));
            dirs.extend(system_dirs(&line.under_sysroot("/".as_ref()), &mut footprint));
        }
        footprint.dirs.extend(
            dirs.into_iter()
                .map(|dir| if dir.as_os_str().is_empty() { ".".into() } else { dir.into() }),
        );
        Ok(footprint)
    }
}

/// The state in which a linker found the files of `footprint`, unless that is in doubt.
pub fn snapshot(session: &Session, footprint: &Footprint) -> Result<Snapshot, Uncacheable> {
    let changed =
        |file: PathBuf| Uncacheable::about("a file that changed during the link", file.display());
    let snapshot = session.watch.seal(footprint).map_err(changed)?;
    for (file, _, hash) in snapshot.files.iter().filter(|(file, ..)| !session.is_tool(file)) {
        session.recorder.fact(format!("file {}", file.display()), hash);
    }
    Ok(snapshot)
}

impl Linked {
    /// The objects and archives that the linker found by rules of its own.
    pub fn unforeseen(&self, foreseen: &[InputFile]) -> Vec<InputFile> {
        let id = |path: &Path| path.metadata().ok().map(|found| crate::cache::Stamp::of(&found));
        let known: std::collections::HashSet<_> =
            foreseen.iter().map(|file| id(&file.path)).collect();
        let may_hold_device_code = |path: &&PathBuf| {
            matches!(
                files::file_type(path),
                Ok(FileType::Object | FileType::Archive | FileType::Bitcode)
            )
        };
        let new = self
            .read
            .iter()
            .flatten()
            .filter(|path| !known.contains(&id(path)))
            .filter(may_hold_device_code);
        new.map(|path| InputFile { path: path.clone(), is_lazy: true, arg: None }).collect()
    }
}

impl Traits {
    /// What the linker says of itself, and the first fault in asking, which leaves that incomplete.
    fn ask(linker: &Tool, session: &Session) -> (Traits, Option<anyhow::Error>) {
        let mut fault = None;
        let mut ask = |option| {
            let mut command = linker.command();
            command.arg(option).env("LC_ALL", "C").current_dir(session.scratch.dir());
            let mut attempt = || -> Result<_> {
                let answer = exec::run(&mut command)?.stdout;
                ensure!(!answer.is_empty(), "it printed nothing for {option}");
                Ok(answer)
            };
            attempt().or_else(|_| attempt()).unwrap_or_else(|error| {
                // A wrapper that adds inputs gets its answer, and then fails to link them.
                let printed = error.downcast_ref::<ToolFailed>().map(|tool| tool.output.clone());
                fault.get_or_insert(error);
                printed.unwrap_or_default()
            })
        };
        let version = ask("--version");
        let names = [
            ("mold ", Flavour::Mold),
            ("LLD ", Flavour::Lld),
            ("GNU gold", Flavour::Gold),
            ("GNU ld", Flavour::Gnu),
        ];
        let flavour = names
            .iter()
            .find(|(name, _)| version.contains_str(name))
            .map_or(Flavour::Unknown, |row| row.1);
        let search_dir =
            |command| if let Command::SearchDir(dir) = command { Some(dir) } else { None };
        let multiarch = format!("{}-linux-gnu", std::env::consts::ARCH);
        let traits = Traits {
            flavour,
            lists_its_inputs: flavour != Flavour::Unknown
                && ask("--help").contains_str("--dependency-file"),
            builtin_dirs: match flavour {
                Flavour::Gnu => {
                    script::parse(&ask("--verbose")).into_iter().filter_map(search_dir).collect()
                }
                Flavour::Gold => ["=/lib", "=/usr/lib"]
                    .iter()
                    .flat_map(|dir| [format!("{dir}/{multiarch}").into(), dir.into()])
                    .collect(),
                _ => Vec::new(),
            },
        };
        (traits, fault)
    }
}

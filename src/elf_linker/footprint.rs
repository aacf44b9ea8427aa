//! Every file that a linker's result depends on.
//!
//! The linker's `--dependency-file` lists most of what it read, but nothing that it looked for in
//! vain. So each name that it may have searched for is recorded against each directory that it may
//! have searched: a library that appears earlier on the path is then a miss.

use super::{Flavour, Linked, Linker, needed, without_dots};
use crate::args::linker::{LinkerLine, Role};
use crate::cache::{Footprint, Snapshot};
use crate::format::FileType;
use crate::input::extract;
use crate::input::files::{self, Inputs};
use crate::report::Evidence;
use crate::session::Session;
use crate::stage::Uncacheable;
use crate::toolchain::libraries::{Needs, system_dirs};
use hashbrown::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn changed(file: &Path) -> Uncacheable {
    Uncacheable::about("a file that changed during the link", file.display())
}

fn unreadable(file: &Path) -> Uncacheable {
    Uncacheable::about("a linker input that cannot be read again", file.display())
}

/// A footprint in the making.
struct Tracer<'a> {
    session: &'a Session<'a>,
    line: &'a LinkerLine,
    flavour: Flavour,
    footprint: Footprint,
    /// The shared libraries that GNU ld read.
    libraries: Vec<PathBuf>,
}

impl Linker {
    pub fn footprint(
        &self,
        session: &Session,
        line: &LinkerLine,
        linked: &Linked,
    ) -> Result<Footprint, Uncacheable> {
        if let Some(arg) = line.args.iter().find(|arg| !arg.is_understood()) {
            return Err(Uncacheable::because(format!("linker option {}", arg.name())));
        }
        let listed = linked
            .read
            .as_ref()
            .ok_or(Uncacheable::because("a linker that does not list its inputs"))?;
        let inputs = files::find(line, &self.builtin_dirs(), session.watch)
            .map_err(|_| unreadable(line.output()))?;

        let flavour = self.flavour();
        let (footprint, libraries) = Default::default();
        let mut tracer = Tracer { session, line, flavour, footprint, libraries };
        tracer.add_dirs(inputs.search_dirs.iter().cloned().chain([".".into()]));
        tracer.footprint.names.extend(inputs.names_in_scripts.iter().cloned());
        tracer.add_options()?;
        let named: HashSet<_> = line.all(Role::Input).map(|arg| arg.path()).collect();
        let libraries: HashSet<_> = line.all(Role::Library).map(|arg| &*arg.value).collect();
        let read = if flavour == Flavour::Lld { &as_opened(listed, &inputs) } else { listed };
        let foreseen = inputs.files.iter().map(|file| &file.path).chain(&inputs.other_files);
        let foreseen: HashSet<_> = foreseen.collect();
        let of_options: HashSet<_> =
            line.all(Role::ReadsFile).map(|arg| arg.path().file_name()).collect();
        for file in read {
            tracer.add_file(file)?;
            if !named.contains(file.as_path()) {
                tracer.add_search_for(file, &libraries);
            }
            if !foreseen.contains(file) {
                tracer.add_spellings_of(file);
                // It has not been parsed, so what it had the linker seek is not known.
                if !of_options.contains(&file.file_name())
                    && files::watched_type(file, session.watch)
                        .is_ok_and(|found| found == FileType::Other)
                {
                    return Err(Uncacheable::about(
                        "a script that an object asks for",
                        file.display(),
                    ));
                }
            }
        }
        if flavour == Flavour::Gnu {
            tracer.add_dirs_of_needed_libraries();
        }
        Ok(tracer.footprint)
    }
}

/// The files that lld listed, by the names that it opened them under.
fn as_opened(listed: &[PathBuf], inputs: &Inputs) -> Vec<PathBuf> {
    fn by_short_name<'a>(
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> HashMap<PathBuf, Vec<&'a PathBuf>> {
        let mut names = HashMap::<_, Vec<_>>::new();
        paths.for_each(|path| names.entry(without_dots(path)).or_default().push(path));
        names
    }
    let files = inputs.files.iter().map(|file| &file.path).chain(&inputs.other_files);
    let (files, dirs) = (by_short_name(files), by_short_name(inputs.search_dirs.iter()));
    let spellings = |file: &PathBuf| -> Vec<PathBuf> {
        if let Some(found) = files.get(file) {
            return found.iter().copied().cloned().collect();
        }
        let dirs = file.parent().and_then(|dir| dirs.get(dir)).into_iter().flatten();
        let in_dirs = dirs.filter_map(|dir| Some(dir.join(file.file_name()?)));
        let present: Vec<_> = in_dirs.chain([file.clone()]).filter(|path| path.is_file()).collect();
        if present.is_empty() { vec![file.clone()] } else { present }
    };
    listed.iter().flat_map(spellings).collect()
}

impl Tracer<'_> {
    fn add_dirs(&mut self, dirs: impl IntoIterator<Item = PathBuf>) {
        let named = |dir: PathBuf| if dir.as_os_str().is_empty() { ".".into() } else { dir.into() };
        self.footprint.dirs.extend(dirs.into_iter().map(named));
    }

    fn add_options(&mut self) -> Result<(), Uncacheable> {
        let Footprint { files, names, .. } = &mut self.footprint;
        for arg in &self.line.args {
            let is_special =
                || !self.session.watch.is_file(arg.path()) && files::is_special(arg.path());
            match arg.role {
                Role::ReadsFile | Role::Script | Role::Input if is_special() => {
                    return Err(unreadable(arg.path()));
                }
                Role::ReadsFile | Role::Script => {
                    files.insert(arg.value.clone());
                    names.extend(arg.path().is_relative().then(|| arg.value.clone()));
                }
                Role::Plugin => {
                    let plugin =
                        self.session.tool(arg.path()).map_err(|_| unreadable(arg.path()))?;
                    files.extend(plugin.files.iter().map(|(file, _)| file.clone()));
                }
                Role::Library => names.extend(files::library_names(&arg.value, false)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds a file that the linker read, and what that led it to read without saying so.
    fn add_file(&mut self, file: &Path) -> Result<(), Uncacheable> {
        self.footprint.files.insert(file.into());
        let file_type =
            files::watched_type(file, self.session.watch).map_err(|_| unreadable(file))?;
        match file_type {
            FileType::Archive | FileType::Bitcode => {
                let hidden =
                    extract::hidden_reads(self.session, file).map_err(|_| unreadable(file))?;
                if hidden.includes_files {
                    return Err(extract::includes_a_file(file));
                }
                hidden.requests.doubt(file).map_or(Ok(()), Err)?;
                self.footprint.names.extend(hidden.requests.file_names());
                self.footprint.files.extend(hidden.thin_members.into_iter().map(OsString::from));
            }
            // GNU ld alone opens the libraries that libraries need.
            FileType::Linked if self.flavour == Flavour::Gnu => {
                self.libraries.push(file.into());
                let needs = Needs::of(file);
                self.footprint.names.extend(needs.libraries);
                self.add_dirs(needs.rpath.into_iter().chain(needs.runpath));
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds the names under which the linker may have been asked for `file`.
    fn add_search_for(&mut self, file: &Path, libraries: &HashSet<&OsStr>) {
        self.add_dirs([file.with_file_name(".")]);
        let names = &mut self.footprint.names;
        names.extend(file.file_name().map(OsString::from));
        let stem = file.file_stem().and_then(|stem| stem.as_bytes().strip_prefix(b"lib"));
        let Some(stem) = stem.map(OsStr::from_bytes).filter(|stem| !libraries.contains(stem))
        else {
            return;
        };
        // A script or an object asked for it. For an object, lld also tries the bare name.
        names.extend(files::library_names(stem, false));
        if self.flavour == Flavour::Lld && self.line.output().file_name() != Some(stem) {
            names.insert(stem.into());
        }
    }

    /// Whoever asked for `file` may have named directories too, as in `sub/x.o`.
    fn add_spellings_of(&mut self, file: &Path) {
        let endings = file.ancestors().filter_map(|dir| file.strip_prefix(dir).ok());
        let endings = endings.filter(|name| name.is_relative() && name.file_name().is_some());
        self.footprint.names.extend(endings.map(OsString::from));
    }

    fn add_dirs_of_needed_libraries(&mut self) {
        let given = needed::given_dirs(self.line);
        let expanded = self.libraries.iter().flat_map(|library| needed::dirs_for(library, &given));
        self.add_dirs([Vec::from_iter(expanded), given].concat());
        let of_system = system_dirs(&self.line.under_sysroot("/".as_ref()), &mut self.footprint);
        self.add_dirs(of_system);
    }
}

/// The state in which a linker found the files of `footprint`, unless that is in doubt.
pub fn snapshot(session: &Session, footprint: &Footprint) -> Result<Snapshot, Uncacheable> {
    let snapshot = session.watch.snapshot(footprint).map_err(|file| changed(&file))?;
    let files = snapshot.files.iter().filter(|(file, ..)| !session.is_tool(file));
    session.recorder.files(Evidence::Contents, files.map(|(file, _, hash)| (&**file, hash)));
    Ok(snapshot)
}

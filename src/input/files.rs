//! Finds the files of a link as the linker will: through `-l`, `-L`, sysroots and scripts.

use crate::args::linker::{Arg, LinkerLine, Role};
use crate::cache::{Footprint, Sought, Watch};
use crate::exec::{joined, over_files};
use crate::format::FileType;
use crate::format::script::{self, Command};
use anyhow::{Context, Result, bail, ensure};
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_SCRIPT_DEPTH: usize = 16;
const MAX_SCRIPTS: usize = 10_000;
/// A larger file of no known type is not taken for a script.
const MAX_SCRIPT_SIZE: u64 = 16 << 20;
/// With more libraries than this, the search directories are listed rather than tried.
const MANY_LIBRARIES: usize = 32;

/// When the host linker takes a file's objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Taking {
    Always,
    /// If it needs them, but stock links their device code anyway. It heeds neither `--start-lib`
    /// nor `--pop-state`.
    Presumed,
    IfNeeded,
}

/// A file that may hold device code.
#[derive(Debug, Clone)]
pub struct InputFile {
    pub path: PathBuf,
    pub taking: Taking,
    /// The argument that names it, unless a script does.
    pub arg: Option<usize>,
    /// The argument that leads to that script.
    pub script_arg: Option<usize>,
    /// Whether stock misses it: it reads no scripts, searches only `-L`, and ignores `-Bstatic`.
    pub is_missed_by_stock: bool,
}

impl InputFile {
    /// One that no argument of the link leads to.
    pub fn apart(path: PathBuf, taking: Taking) -> InputFile {
        InputFile { path, taking, arg: None, script_arg: None, is_missed_by_stock: false }
    }

    pub fn is_lazy(&self) -> bool {
        self.taking != Taking::Always
    }
}

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<InputFile>,
    /// The shared libraries and scripts, which hold none.
    pub other_files: Vec<PathBuf>,
    /// Every directory in which a library or a script's file may be sought.
    pub search_dirs: Vec<PathBuf>,
    /// The relative names of the files that scripts ask for. Linkers differ in where they look first.
    pub names_in_scripts: Vec<OsString>,
    /// The linker may know of more places, so these are no error here.
    pub missing_libraries: Vec<OsString>,
}

#[derive(Clone, Copy, Default)]
struct Mode {
    is_static: bool,
    whole_archive: bool,
    in_lib: bool,
}

struct Finder<'a> {
    line: &'a LinkerLine,
    watch: &'a Watch<'a>,
    found: Inputs,
    mode: Mode,
    /// What the last option about that said.
    stocks_whole_archive: bool,
    scripts_read: usize,
    real_sysroot: Option<PathBuf>,
    /// How many of the search directories come from `-L`.
    given_dirs: usize,
    /// How many of the search directories were listed, and which of those may hold each name.
    listed_dirs: usize,
    places: HashMap<OsString, Vec<usize>>,
}

/// A pipe or the like. Opening it would wait for a writer, or take what the linker is to read.
pub fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}

pub fn file_type(path: &Path) -> Result<FileType> {
    ensure!(!is_special(path), "{} is not a regular file", path.display());
    let mut head = Vec::new();
    let file = std::fs::File::open(path)
        .and_then(|file| file.take(FileType::HEAD as u64).read_to_end(&mut head));
    file.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(FileType::of(&head))
}

/// As [`file_type`], but each file is read once.
pub fn watched_type(path: &Path, watch: &Watch) -> Result<FileType> {
    let head = watch.head(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(FileType::of(&head))
}

/// The files that `-l<name>` stands for, in order of preference.
pub fn library_names(name: &OsStr, is_static: bool) -> Vec<OsString> {
    let with = |extension| [joined("lib", name), OsString::from(extension)].into_iter().collect();
    match name.as_bytes().strip_prefix(b":") {
        Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
        None if is_static => vec![with(".a")],
        None => vec![with(".so"), with(".a")],
    }
}

/// `default_dirs` are searched after the `-L` directories.
pub fn find(line: &LinkerLine, default_dirs: &[PathBuf], watch: &Watch) -> Result<Inputs> {
    let mut finder = Finder {
        line,
        watch,
        found: Inputs::default(),
        mode: Mode::default(),
        stocks_whole_archive: false,
        scripts_read: 0,
        real_sysroot: line.last(Role::Sysroot).and_then(|root| root.canonicalize().ok()),
        given_dirs: line.all(Role::SearchDir).count(),
        listed_dirs: 0,
        places: HashMap::new(),
    };
    let given = line.all(Role::SearchDir).map(|dir| line.rooted(&dir.value));
    finder.found.search_dirs =
        given.chain(default_dirs.iter().map(|dir| line.rooted(dir.as_os_str()))).collect();
    if line.all(Role::Library).count() > MANY_LIBRARIES {
        finder.list_search_dirs();
    }
    // The watch keeps what it has read, for the loop below.
    let named = Vec::from_iter(line.all(Role::Input));
    over_files(&named, |arg| watch.head(&line.rooted(&arg.value)).is_ok());
    finder.mode.is_static = line.is_relocatable();
    let mut saved_modes = Vec::new();
    for (number, arg) in line.args.iter().enumerate() {
        let known = finder.found.files.len();
        match arg.role {
            Role::Static(on) => finder.mode.is_static = on,
            Role::WholeArchive(on) => {
                (finder.mode.whole_archive, finder.stocks_whole_archive) = (on, on)
            }
            Role::Lazy(on) => finder.mode.in_lib = on,
            Role::PushState => saved_modes.push(finder.mode),
            Role::PopState => finder.mode = saved_modes.pop().unwrap_or(finder.mode),
            Role::Library => finder.library(&arg.value, Some(number), 0)?,
            Role::Script => finder.named(&arg.value, None, 0)?,
            Role::Input | Role::MaybeInput => finder.argument(arg, number)?,
            // Hashed now, so that a change during the link shows.
            Role::ReadsFile => drop(watch.hash(arg.path())),
            _ => {}
        }
        let from_script = finder.found.files[known..].iter_mut().filter(|file| file.arg.is_none());
        from_script.for_each(|file| file.script_arg = Some(number));
    }
    let files = &mut finder.found.files;
    let archives = files.iter().filter(|file| file.is_lazy() && !file.is_missed_by_stock);
    let found_by_stock: HashSet<_> = archives.map(|file| file.path.clone()).collect();
    for file in files.iter_mut().filter(|file| file.is_missed_by_stock) {
        file.is_missed_by_stock = !found_by_stock.contains(&file.path);
    }
    Ok(finder.found)
}

impl Finder<'_> {
    fn argument(&mut self, arg: &Arg, number: usize) -> Result<()> {
        let path = self.line.rooted(&arg.value);
        if self.watch.is_file(&path) {
            // The value of an unknown option is often an old output, such as a map file.
            if arg.role == Role::Input || watched_type(&path, self.watch)? != FileType::Other {
                self.file(path, Some(number), 0)?;
            }
        } else if let (Role::Input, Err(error)) = (arg.role, path.metadata()) {
            bail!("cannot open {}: {error}", path.display());
        }
        Ok(())
    }

    fn list_search_dirs(&mut self) {
        let libraries = self.line.all(Role::Library);
        let names: BTreeSet<_> =
            libraries.flat_map(|arg| library_names(&arg.value, false)).collect();
        let (sought, dirs) = (Sought::new(&names), &self.found.search_dirs);
        self.places = names.iter().map(|name| (name.clone(), Vec::new())).collect();
        for (number, dir) in dirs.iter().enumerate() {
            for name in sought.perhaps_in(dir) {
                self.places.entry(name.to_owned()).or_default().push(number);
            }
        }
        self.listed_dirs = dirs.len();
        let dirs = dirs.iter().map(OsString::from).collect();
        self.watch.include(Footprint { dirs, names: names.clone(), ..Footprint::default() });
    }

    /// Returns the number of the directory too.
    fn search(&self, names: &[OsString]) -> Option<(usize, PathBuf)> {
        let dirs = &self.found.search_dirs;
        let places: Option<Vec<_>> = names.iter().map(|name| self.places.get(name)).collect();
        let unlisted = if places.is_some() { self.listed_dirs } else { 0 }..dirs.len();
        let listed: BTreeSet<_> = places.into_iter().flatten().flatten().copied().collect();
        let in_dir =
            |number: usize| names.iter().map(move |name| (number, dirs[number].join(name)));
        let mut paths = listed.into_iter().chain(unlisted).flat_map(in_dir);
        paths.find(|(_, path)| self.watch.is_file(path))
    }

    fn library(&mut self, name: &OsStr, arg: Option<usize>, depth: usize) -> Result<()> {
        let search = |is_static| self.search(&library_names(name, is_static));
        let Some((dir, path)) = search(self.mode.is_static) else {
            self.found.missing_libraries.push(name.to_owned());
            return Ok(());
        };
        let is_missed = dir >= self.given_dirs
            || self.mode.is_static && search(false).is_some_and(|(_, stocks)| stocks != path);
        let known = self.found.files.len();
        self.file(path, arg, depth)?;
        self.found.files[known..].iter_mut().for_each(|file| file.is_missed_by_stock |= is_missed);
        Ok(())
    }

    /// A file that a script, or `-T`, names.
    fn named(&mut self, name: &OsStr, script: Option<&Path>, depth: usize) -> Result<()> {
        let path = self.line.rooted(name);
        self.found.names_in_scripts.extend(path.is_relative().then(|| name.to_owned()));
        let is_in_sysroot = |script: &&Path| {
            self.real_sysroot
                .as_ref()
                .is_some_and(|root| script.canonicalize().is_ok_and(|real| real.starts_with(root)))
        };
        let near = match script {
            Some(script) if Path::new(name).is_absolute() && is_in_sysroot(&script) => {
                self.line.under_sysroot(&path)
            }
            Some(script) => script.with_file_name(&path),
            None => path.clone(),
        };
        let found = [near, path].into_iter().find(|path| self.watch.is_file(path));
        found
            .or_else(|| Some(self.search(&[name.to_owned()])?.1))
            .map_or(Ok(()), |path| self.file(path, None, depth))
    }

    fn file(&mut self, path: PathBuf, arg: Option<usize>, depth: usize) -> Result<()> {
        let file_type = watched_type(&path, self.watch)?;
        if matches!(file_type, FileType::Linked | FileType::Other) {
            self.found.other_files.push(path.clone());
        }
        let taking = match file_type {
            FileType::Linked => return Ok(()),
            FileType::Other => return self.script(&path, depth + 1),
            FileType::Archive if self.mode.whole_archive => Taking::Always,
            FileType::Archive if self.stocks_whole_archive && arg.is_some() => Taking::Presumed,
            FileType::Archive => Taking::IfNeeded,
            _ if self.mode.in_lib => Taking::Presumed,
            _ => Taking::Always,
        };
        let file = InputFile::apart(path, taking);
        self.found.files.push(InputFile { arg, is_missed_by_stock: arg.is_none(), ..file });
        Ok(())
    }

    fn script(&mut self, path: &Path, depth: usize) -> Result<()> {
        self.scripts_read += 1;
        let is_within_limits = depth <= MAX_SCRIPT_DEPTH && self.scripts_read <= MAX_SCRIPTS;
        ensure!(
            is_within_limits,
            "{}: linker scripts are nested more than {MAX_SCRIPT_DEPTH} deep, or number over {MAX_SCRIPTS}",
            path.display()
        );
        if path.metadata()?.len() > MAX_SCRIPT_SIZE {
            return Ok(());
        }
        self.watch.hash(path)?;
        for command in script::parse(&std::fs::read(path)?) {
            match command {
                Command::SearchDir(dir) => self.found.search_dirs.push(self.line.rooted(&dir)),
                Command::Input(name) if name.as_bytes().starts_with(b"-l") => {
                    self.library(OsStr::from_bytes(&name.as_bytes()[2..]), None, depth)?;
                }
                Command::Input(name) | Command::Include(name) => {
                    self.named(&name, Some(path), depth)?
                }
            }
        }
        Ok(())
    }
}

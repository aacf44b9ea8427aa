//! The libraries that shared libraries need. Of the linkers, only GNU ld opens them.

use crate::args::linker::{LinkerLine, Role};
use crate::cache::{Footprint, Stamp};
use crate::toolchain::libraries::{Needs, dirs_in, expansions, system_dirs};
use hashbrown::HashSet;
use object::{FileKind, ReadCache};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The directories that the user gives for that, by options and variables.
pub fn given_dirs(line: &LinkerLine) -> Vec<PathBuf> {
    let options = line.all(Role::RpathLink).chain(line.all(Role::Rpath));
    let dirs = options.flat_map(|arg| std::env::split_paths(&arg.value));
    let dirs = dirs.flat_map(|dir| [line.under_sysroot(&dir), dir]);
    dirs.chain(of_run_path_variable(line)).chain(dirs_in("LD_LIBRARY_PATH")).collect()
}

/// Any option that gives directories makes ld pass over that variable.
pub fn of_run_path_variable(line: &LinkerLine) -> Vec<PathBuf> {
    let has_option = line.last(Role::Rpath).or(line.last(Role::RpathLink)).is_some();
    if has_option { Vec::new() } else { dirs_in("LD_RUN_PATH") }
}

fn has_variable(dir: &Path) -> bool {
    dir.as_os_str().as_bytes().contains(&b'$')
}

/// GNU ld takes `$ORIGIN` in those for the directory of the library that needs another.
pub fn dirs_for(library: &Path, given: &[PathBuf]) -> Vec<PathBuf> {
    let origin = library.with_file_name(".");
    let variable = given.iter().filter(|dir| has_variable(dir));
    variable.flat_map(|dir| expansions(dir.as_os_str().as_bytes(), &origin)).collect()
}

/// What a link's libraries need, however indirectly.
pub struct Needed {
    /// For each name, every file that ld may take for it.
    candidates: BTreeMap<OsString, Vec<PathBuf>>,
    /// For each name, a file that ld is sure to come upon.
    in_reach: BTreeMap<OsString, PathBuf>,
    /// The link's own libraries.
    direct: HashSet<Stamp>,
    /// Whether a directory that the user gives depends on where a library is.
    has_origin: bool,
}

impl Needed {
    pub fn by(libraries: &[&Path], line: &LinkerLine, builtin_dirs: &[PathBuf]) -> Needed {
        let given = given_dirs(line);
        let mut of_system =
            system_dirs(&line.under_sysroot("/".as_ref()), &mut Footprint::default());
        of_system.extend(builtin_dirs.iter().map(|dir| line.rooted(dir.as_os_str())));
        let mut dirs = BTreeSet::from_iter(given.iter().chain(&of_system).cloned());
        let (mut candidates, mut in_reach) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let (mut tried, mut seen) = (HashSet::new(), HashSet::new());
        let mut new = Vec::from_iter(libraries.iter().map(PathBuf::from));
        while !new.is_empty() {
            for library in std::mem::take(&mut new) {
                let Needs { libraries, rpath, runpath } = Needs::as_opened(&library);
                let own = [dirs_for(&library, &given), rpath, runpath].concat();
                for name in libraries {
                    let mut paths =
                        given.iter().chain(&own).chain(&of_system).map(|dir| dir.join(&name));
                    if !in_reach.contains_key(&name)
                        && let Some(path) =
                            paths.find(|path| path.is_file() && !is_passed_over(path))
                    {
                        in_reach.insert(name.clone(), path);
                    }
                    candidates.entry(name).or_default();
                }
                dirs.extend(own);
            }
            dirs.retain(|dir| dir.as_os_str().is_empty() || dir.is_dir());
            for (name, files) in &mut candidates {
                for path in dirs.iter().map(|dir| dir.join(name)) {
                    let stamp = tried.insert(path.clone()).then(|| Stamp::at(&path)).flatten();
                    if stamp.is_some_and(|stamp| seen.insert((name.clone(), stamp)))
                        && !is_passed_over(&path)
                    {
                        files.push(path.clone());
                        new.push(path);
                    }
                }
            }
        }
        let direct = libraries.iter().filter_map(|path| Stamp::at(path)).collect();
        Needed {
            candidates,
            in_reach,
            direct,
            has_origin: given.iter().any(|dir| has_variable(dir)),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.candidates.values().flatten().map(PathBuf::as_path)
    }

    /// The names and files for which a copy may stand, in a directory that ld searches first.
    pub fn replaceable(&self) -> impl Iterator<Item = (&OsString, &Path)> {
        let is_direct =
            |path: &PathBuf| Stamp::at(path).is_some_and(|it| self.direct.contains(&it));
        let is_certain = move |name: &OsString| {
            let files = self.candidates.get(name).map_or(&[][..], Vec::as_slice);
            files.len() == 1 || files.iter().any(is_direct)
        };
        self.in_reach.iter().filter_map(move |(name, path)| {
            let is_sole = self.candidates[name].len() == 1;
            let is_sought = is_sole && !is_direct(path) && !name.as_bytes().contains(&b'/');
            let may_move = || !self.has_origin || Needs::of(path).libraries.iter().all(is_certain);
            (is_sought && may_move()).then_some((name, path.as_path()))
        })
    }
}

/// Systems have 32-bit libraries under the same names.
pub fn is_passed_over(path: &Path) -> bool {
    let kind = File::open(path).map(|file| FileKind::parse(&ReadCache::new(file)));
    matches!(kind, Ok(Ok(FileKind::Elf32)))
}

//! Shared libraries: what a file needs, and where the dynamic loader would look for it.

use crate::cache::{Footprint, Watch};
use crate::format::library_copy::with_origin;
use bstr::ByteSlice;
use object::read::ReadCache;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// This machine's, and the files that list them.
static LOADERS_DIRS: LazyLock<(Vec<PathBuf>, Footprint)> = LazyLock::new(|| {
    let mut footprint = Footprint::default();
    (system_dirs(Path::new("/"), &mut footprint), footprint)
});

#[derive(Default)]
pub struct Needs {
    pub libraries: Vec<OsString>,
    /// `DT_RPATH`, which the loader searches before `LD_LIBRARY_PATH`.
    pub rpath: Vec<PathBuf>,
    pub runpath: Vec<PathBuf>,
}

impl Needs {
    /// Nothing, for a file that is not dynamic ELF.
    pub fn of(path: &Path) -> Needs {
        let real = path.canonicalize();
        real.ok().and_then(|real| Needs::read(path, &[&real, path])).unwrap_or_default()
    }

    /// As GNU ld sees it, which follows no symbolic link to find `$ORIGIN`.
    pub fn as_opened(path: &Path) -> Needs {
        Needs::read(path, &[path]).unwrap_or_default()
    }

    fn read(path: &Path, places: &[&Path]) -> Option<Needs> {
        let data = &ReadCache::new(std::fs::File::open(path).ok()?);
        let sections = elf::FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, strings) = sections.dynamic(LE, data).ok()??;
        let strings = sections.strings(LE, data, strings).ok()?;
        let origins = Vec::from_iter(places.iter().map(|file| file.with_file_name(".")));
        let mut needs = Needs::default();
        for entry in entries {
            let text = || strings.get(entry.d_val.get(LE) as u32).unwrap_or_default();
            let dirs = || {
                text()
                    .split_str(":")
                    .flat_map(|dir| origins.iter().flat_map(|origin| expansions(dir, origin)))
            };
            match entry.d_tag.get(LE) {
                elf::DT_NEEDED => needs.libraries.push(OsStr::from_bytes(text()).into()),
                elf::DT_RPATH => needs.rpath.extend(dirs()),
                elf::DT_RUNPATH => needs.runpath.extend(dirs()),
                _ => {}
            }
        }
        Some(needs)
    }

    /// Where the loader finds `library` for this file.
    pub fn locate(&self, library: &OsStr, watch: &Watch) -> Option<PathBuf> {
        if library.as_bytes().contains(&b'/') {
            return Some(PathBuf::from(library)).filter(|path| watch.is_file(path));
        }
        let find = |dirs: &[PathBuf]| {
            dirs.iter().map(|dir| dir.join(library)).find(|path| watch.is_file(path))
        };
        find(&self.rpath)
            .or_else(|| find(&dirs_in("LD_LIBRARY_PATH")))
            .or_else(|| find(&self.runpath))
            .or_else(|| {
                let (dirs, footprint) = &*LOADERS_DIRS;
                watch.include(footprint.clone());
                find(dirs)
            })
    }
}

/// What a directory of a run path may stand for, for a file in `origin`.
pub fn expansions(dir: &[u8], origin: &Path) -> Vec<PathBuf> {
    let dir = with_origin(dir, origin.as_os_str().as_bytes());
    let with = |lib| OsStr::from_bytes(&dir.replace("${LIB}", lib).replace("$LIB", lib)).into();
    let mut dirs: Vec<_> = ["lib64", "lib"].map(with).into();
    dirs.dedup();
    dirs
}

/// The libraries that the loader adds to every program.
pub fn preloaded(watch: &Watch) -> Vec<OsString> {
    let of_system = Some(Path::new("/etc/ld.so.preload")).filter(|file| watch.is_file(file));
    let of_user = ["LD_PRELOAD", "LD_AUDIT"].into_iter().filter_map(std::env::var_os);
    let lists = of_user
        .map(OsString::into_encoded_bytes)
        .chain(of_system.and_then(|file| std::fs::read(file).ok()));
    let names = |list: Vec<u8>| {
        let names = list.fields_with(|c| c == ':' || c.is_ascii_whitespace());
        Vec::from_iter(names.map(|name| OsStr::from_bytes(name).to_owned()))
    };
    lists.flat_map(names).collect()
}

/// The directories in a variable such as `PATH`.
pub fn dirs_in(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable)
        .map(|list| std::env::split_paths(&list).collect())
        .unwrap_or_default()
}

/// The directories of `ld.so.conf` under `root`, then the loader's own.
pub fn system_dirs(root: &Path, footprint: &mut Footprint) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    read_conf(root, "/etc/ld.so.conf".as_ref(), 0, footprint, &mut dirs);
    dirs.extend(["lib64", "usr/lib64", "lib", "usr/lib"].map(|dir| root.join(dir)));
    dirs
}

fn read_conf(
    root: &Path,
    file: &Path,
    depth: usize,
    footprint: &mut Footprint,
    dirs: &mut Vec<PathBuf>,
) {
    let under_root = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    footprint.files.insert(under_root(file).into());
    for line in std::fs::read(under_root(file)).unwrap_or_default().lines() {
        let line = line.split_str("#").next().unwrap_or_default().trim();
        let Some(pattern) = line.strip_prefix(b"include ") else {
            dirs.extend((!line.is_empty()).then(|| under_root(OsStr::from_bytes(line).as_ref())));
            continue;
        };
        // In practice the pattern is always a directory and `*.conf`.
        let dir = file.with_file_name(OsStr::from_bytes(pattern.trim())).with_file_name("");
        footprint.listings.insert(under_root(&dir).into());
        let mut names: Vec<_> = under_root(&dir)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|e| e.file_name())
            .collect();
        names.sort();
        for name in names.iter().filter(|name| depth < 2 && name.as_bytes().ends_with(b".conf")) {
            read_conf(root, &dir.join(name), depth + 1, footprint, dirs);
        }
    }
}

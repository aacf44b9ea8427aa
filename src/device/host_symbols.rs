//! The host code that a CPU image may take from its libraries, and what that code has in common with
//! the device code. Neither the linker's messages nor the image would show all of it.

use super::image_link::ImageLink;
use super::selection::{Selection, defined_names};
use crate::cache::Computed;
use crate::elf_linker::Linker;
use crate::format::FileType;
use crate::format::symbols::{self, Symbol};
use crate::format::target::Family;
use crate::input::files::{self, InputFile, Taking};
use crate::input::{extract, scan};
use crate::kinds;
use crate::resolve::Fate;
use anyhow::Result;
use bstr::BString;
use hashbrown::{HashMap, HashSet};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

/// A host object, by itself or in an archive.
struct Object {
    symbols: Vec<Symbol>,
    is_lazy: bool,
}

impl ImageLink<'_> {
    /// The device code's private definitions that host code may use or replace. A linker's own LTO
    /// keeps these, so offlink's must too.
    pub(super) fn named_by_host_code(&self, selection: &Selection) -> Result<Vec<BString>> {
        if self.family != Family::Cpu || selection.bitcode().next().is_none() {
            return Ok(Vec::new());
        }
        let of_host = self.host_symbols(selection)?;
        let is_private = |name: &&BString| {
            matches!(selection.resolution.prevailing(name), Some((_, Fate::Private { .. })))
        };
        let mut names = BTreeSet::from_iter(of_host.iter().map(|it| &it.name).filter(is_private));
        // A wrapper that optimises hides its definition first, and so lets the host's copy in too.
        if self.command.lto.is_the_wrappers {
            let of_device = exclusive_names(selection.bitcode().flat_map(|taken| taken.symbols));
            let repeated = &of_device & &exclusive_names(&of_host);
            names.retain(|name| !repeated.contains(name));
        }
        Ok(names.into_iter().cloned().collect())
    }

    pub(super) fn may_host_code_replace_weak(&self, selection: &Selection) -> Result<bool> {
        let of_host = self.host_symbols(selection)?;
        let strong = exclusive_names(&of_host);
        let mut of_device = selection.bitcode().flat_map(|taken| taken.symbols);
        Ok(of_device.any(|it| it.weak && !it.omittable && strong.contains(&it.name)))
    }

    /// Those of all the objects that the linker may take, whichever definition of a name it finds first.
    fn host_symbols(&self, selection: &Selection) -> Result<Vec<Symbol>> {
        let objects = self.host_objects()?;
        let mut definers = HashMap::<_, Vec<_>>::new();
        for (number, object) in objects.iter().enumerate() {
            for name in defined_names(object.symbols.iter()) {
                definers.entry(name).or_default().push(number);
            }
        }
        let of_device = || selection.modules.iter().flat_map(|taken| taken.symbols);
        for symbol in of_device().filter(|symbol| symbol.defined && !may_take_member(symbol)) {
            definers.remove(&symbol.name);
        }
        let always = objects.iter().enumerate().filter(|(_, object)| !object.is_lazy);
        let mut taken = BTreeSet::from_iter(always.map(|(number, _)| number));
        let (roots, of_host) = (self.roots(), taken.iter().flat_map(|it| &objects[*it].symbols));
        let needs = of_device().chain(of_host).filter(|symbol| may_take_member(symbol));
        let mut needed = Vec::from_iter(needs.map(|symbol| &symbol.name).chain(&roots));
        while let Some(name) = needed.pop() {
            for number in definers.remove(name).into_iter().flatten().filter(|it| taken.insert(*it))
            {
                let needs = objects[number].symbols.iter().filter(|symbol| may_take_member(symbol));
                needed.extend(needs.map(|symbol| &symbol.name));
            }
        }
        Ok(taken.into_iter().flat_map(|number| objects[number].symbols.clone()).collect())
    }

    fn host_objects(&self) -> Result<Vec<Object>> {
        let (session, watch, mut objects) = (self.session, self.session.watch, Vec::new());
        let builtin_dirs = Linker::at(session, self.linker()?.path.as_ref())?.builtin_dirs();
        let mut files = files::find(&self.command.line, &builtin_dirs, watch)?.files;
        let behind_twins = self.command.held_back.iter().filter(|held| held.twin.is_some());
        files.extend(behind_twins.map(|it| InputFile::apart(it.archive.clone(), Taking::IfNeeded)));
        for file in files {
            let mut paths = vec![file.path.clone()];
            if files::watched_type(&file.path, watch)? == FileType::Archive {
                paths.extend(extract::thin_members(&file.path)?);
            }
            // A thin archive may have lost a member that nothing needs.
            for path in paths.iter().filter(|path| watch.is_file(path)) {
                let key = kinds::HOST_SYMBOLS.key().field("file", &watch.hash(path)?).finish();
                let tables: Vec<_> = session.cache.get_or_compute(&key, || {
                    let value = read(path, files::watched_type(path, watch)?)?;
                    Ok(Computed { value, keep: watch.is_unchanged(path) })
                })?;
                let is_lazy = file.is_lazy();
                objects.extend(tables.into_iter().map(|symbols| Object { symbols, is_lazy }));
            }
        }
        Ok(objects)
    }
}

/// GNU ld also takes one that has a real definition of a common symbol.
fn may_take_member(symbol: &Symbol) -> bool {
    !symbol.defined && !symbol.weak || symbol.common.is_some()
}

fn exclusive_names<'a>(symbols: impl IntoIterator<Item = &'a Symbol>) -> HashSet<&'a BString> {
    symbols.into_iter().filter(|symbol| symbol.is_exclusive()).map(|symbol| &symbol.name).collect()
}

/// The global symbols of each object in a file.
fn read(path: &Path, file_type: FileType) -> Result<Vec<Vec<Symbol>>> {
    let (file, mut tables) = (File::open(path)?, Vec::new());
    for part in scan::parts(&file, file_type)? {
        // An archive may hold files of any kind.
        if let Ok(Some(mut symbols)) = symbols::read(&scan::read_range(&file, part)?) {
            symbols.retain(|symbol| !symbol.local);
            tables.push(symbols);
        }
    }
    Ok(tables)
}

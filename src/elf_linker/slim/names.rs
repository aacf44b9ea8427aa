//! The symbols that a link's files name, as hashes. Names that share one are kept or left out together.

use crate::format::FileType;
use crate::format::library_copy::Table;
use crate::input::{extract, files, scan};
use crate::kinds;
use crate::session::Session;
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use object::ReadCache;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The names that GNU ld itself may define, apart from those that begin with an underscore.
const LINKERS_OWN: [&[u8]; 3] = [b"end", b"edata", b"etext"];

pub type Name = u32;

#[derive(Default, Serialize, Deserialize)]
pub struct Names {
    /// The definitions of a shared library that mean nothing to a link unless another input names them.
    pub removable: Vec<Name>,
    pub others: Vec<Name>,
}

pub fn name(text: &[u8]) -> Name {
    object::elf::gnu_hash(text)
}

fn is_part_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Those that a script or an option may hold.
pub fn in_text(text: &[u8]) -> impl Iterator<Item = Name> {
    text.fields_with(|c| !is_part_of_name(c)).map(name)
}

pub fn is_removable(text: &[u8]) -> bool {
    let may_be_linkers =
        text.starts_with(b"_") && !text.starts_with(b"_Z") || LINKERS_OWN.contains(&text);
    !may_be_linkers && text.iter().all(|byte| is_part_of_name(char::from(*byte)))
}

/// Those of an object, an archive or a shared library; and the members, if it is a thin archive.
pub fn in_file(session: &Session, path: &Path) -> Result<(Names, Vec<PathBuf>)> {
    let file_type = files::watched_type(path, session.watch)?;
    let read = || read(path, file_type).with_context(|| path.display().to_string());
    if file_type == FileType::Object {
        return Ok((read()?, Vec::new()));
    }
    let key = kinds::NAMES.key().field("file", &session.watch.hash(path)?).finish();
    let names = session.cached(&key, || {
        let names = read()?;
        ensure!(session.watch.is_unchanged(path), "{} has changed", path.display());
        Ok(names)
    })?;
    Ok((names, extract::thin_members(path)?))
}

fn read(path: &Path, file_type: FileType) -> Result<Names> {
    let (file, mut names) = (File::open(path)?, Names::default());
    for part in scan::parts(&file, file_type)? {
        let reader = ReadCache::new(&file);
        for (text, is_defined) in
            Table::parse(reader.range(part.start, part.end - part.start))?.globals()
        {
            let may_go = file_type == FileType::Linked && is_defined && is_removable(text);
            if may_go { &mut names.removable } else { &mut names.others }.push(name(text));
        }
    }
    for list in [&mut names.removable, &mut names.others] {
        list.sort_unstable();
        list.dedup();
    }
    Ok(names)
}

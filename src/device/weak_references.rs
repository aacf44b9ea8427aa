//! Weak, hidden references from a CPU image's archives. Where one finds no definition, the linker
//! says nothing and the image shows nothing, so they are read from the archives.

use super::image_link::ImageLink;
use crate::format::FileType;
use crate::format::symbols::{self, Symbol, Visibility};
use crate::input::{extract, files, scan};
use crate::kinds;
use anyhow::{Result, ensure};
use bstr::BString;
use std::fs::File;
use std::path::Path;

impl ImageLink<'_> {
    pub(super) fn weak_references(&self) -> Result<Vec<BString>> {
        let mut names = Vec::new();
        for file in files::find(&self.command.line, &[], self.session.watch)?.files {
            if files::watched_type(&file.path, self.session.watch)? == FileType::Archive {
                for path in [extract::thin_members(&file.path)?, vec![file.path]].concat() {
                    names.extend(self.weak_references_of(&path)?);
                }
            }
        }
        Ok(names)
    }

    fn weak_references_of(&self, path: &Path) -> Result<Vec<BString>> {
        let watch = self.session.watch;
        // A thin archive may have lost a member that nothing needs.
        let Ok(hash) = watch.hash(path) else { return Ok(Vec::new()) };
        self.session.cached(&kinds::WEAK_REFERENCES.key().field("file", &hash).finish(), || {
            let names = read(path, files::watched_type(path, watch)?)?;
            ensure!(watch.is_unchanged(path), "{} has changed", path.display());
            Ok(names)
        })
    }
}

fn read(path: &Path, file_type: FileType) -> Result<Vec<BString>> {
    let (file, mut names) = (File::open(path)?, Vec::new());
    let is_sought = |it: &Symbol| it.weak && !it.defined && it.visibility != Visibility::Default;
    for part in scan::parts(&file, file_type)? {
        // An archive may hold files of any kind.
        let symbols = symbols::read(&scan::read_range(&file, part)?).ok().flatten();
        names.extend(symbols.into_iter().flatten().filter(is_sought).map(|symbol| symbol.name));
    }
    Ok(names)
}

//! What the host's objects and archives on a CPU image's line may do to weak symbols. Neither the
//! linker's messages nor the image would show it.

use super::image_link::ImageLink;
use crate::cache::Computed;
use crate::format::{FileType, symbols};
use crate::input::{extract, files, scan};
use crate::kinds;
use anyhow::Result;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

#[derive(Default, Serialize, Deserialize)]
pub struct HostSymbols {
    pub weak_references: BTreeSet<BString>,
    pub strong_definitions: BTreeSet<BString>,
}

impl ImageLink<'_> {
    /// For each file.
    pub(super) fn host_symbols(&self) -> Result<Vec<HostSymbols>> {
        let (watch, mut found) = (self.session.watch, Vec::new());
        for file in files::find(&self.command.line, &[], watch)?.files {
            let mut paths = vec![file.path.clone()];
            if files::watched_type(&file.path, watch)? == FileType::Archive {
                paths.extend(extract::thin_members(&file.path)?);
            }
            // A thin archive may have lost a member that nothing needs.
            for path in paths.iter().filter(|path| watch.is_file(path)) {
                let key = kinds::HOST_SYMBOLS.key().field("file", &watch.hash(path)?).finish();
                found.push(self.session.cache.get_or_compute(&key, || {
                    let value = read(path, files::watched_type(path, watch)?)?;
                    Ok(Computed { value, keep: watch.is_unchanged(path) })
                })?);
            }
        }
        Ok(found)
    }
}

fn read(path: &Path, file_type: FileType) -> Result<HostSymbols> {
    let (file, mut found) = (File::open(path)?, HostSymbols::default());
    for part in scan::parts(&file, file_type)? {
        // An archive may hold files of any kind.
        let symbols = symbols::read(&scan::read_range(&file, part)?).ok().flatten();
        for symbol in symbols.into_iter().flatten() {
            if symbol.is_exclusive() {
                found.strong_definitions.insert(symbol.name);
            } else if symbol.weak && !symbol.defined {
                found.weak_references.insert(symbol.name);
            }
        }
    }
    Ok(found)
}

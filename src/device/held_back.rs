//! Archives with device code, among the libraries of a CPU image.
//!
//! Stock's line takes such an archive whole, with the host's copy of every device function, or takes
//! a shared library of the same name, which the program may run without. So offlink links with the
//! plain archive instead, and goes back to stock's line only if the image uses host code from it.

use super::image_link::ImageLink;
use super::selection::{Selection, complained_of, defined_names};
use crate::elf_linker::Linked;
use crate::exec::ToolFailed;
use crate::format::symbols;
use anyhow::Result;
use bstr::{BString, ByteSlice};
use hashbrown::HashSet;
use object::ReadCache;
use object::read::archive::ArchiveFile;
use std::ffi::OsString;
use std::path::PathBuf;

/// How linkers refuse host code that has no place in an image, apart from its undefined symbols.
const REFUSALS: [&str; 3] = ["multiple definition", "duplicate symbol", "relocation"];

#[derive(Debug)]
pub struct HeldBack {
    pub archive: PathBuf,
    /// What stands for it in the linker's command.
    pub stocks_words: Vec<OsString>,
}

impl HeldBack {
    fn replace_in(&self, words: &mut Vec<OsString>) {
        let length = self.stocks_words.len();
        if let Some(at) = words.windows(length).position(|found| found == self.stocks_words) {
            words.splice(at..at + length, [self.archive.clone().into()]);
        }
    }

    /// Whether its host code defines any of `names`, which its own device code does not.
    fn supplies(&self, names: &HashSet<&[u8]>, selection: &Selection) -> Result<bool> {
        let reader = ReadCache::new(std::fs::File::open(&self.archive)?);
        let of_device = defined_names(selection.symbols_in(&self.archive));
        for symbol in ArchiveFile::parse(&reader)?.symbols()?.into_iter().flatten() {
            let name = symbol?.name();
            if names.contains(name) && !of_device.contains(&BString::from(name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ImageLink<'_> {
    /// Has `link` make the image from `stocks_words`, or from those with the plain archives.
    pub(super) fn link_with_archives(
        &self,
        selection: &Selection,
        stocks_words: &[OsString],
        link: impl Fn(&[OsString]) -> Result<Linked>,
    ) -> Result<Linked> {
        let mut words = stocks_words.to_vec();
        self.command.held_back.iter().for_each(|held| held.replace_in(&mut words));
        let plain = link(&words);
        let wants_host_code = match &plain {
            _ if self.command.held_back.is_empty() => false,
            Ok(_) => self.uses_host_code(selection)?,
            Err(error) => is_refusal(error),
        };
        if !wants_host_code {
            return plain;
        }
        link(stocks_words)
            .or_else(|error| if is_refusal(&error) { link(&words) } else { Err(error) })
    }

    fn uses_host_code(&self, selection: &Selection) -> Result<bool> {
        let of_image = symbols::read(&self.linked_image()?)?.unwrap_or_default();
        let of_modules = selection.modules.iter().flat_map(|taken| taken.symbols);
        // GNU ld adds the version, as in `rand@GLIBC_2.2.5`.
        let names =
            of_image.iter().chain(of_modules).filter_map(|it| it.name.split_str("@").next());
        let names = names.collect();
        let supplied = self.command.held_back.iter().map(|held| held.supplies(&names, selection));
        Ok(supplied.collect::<Result<Vec<_>>>()?.contains(&true))
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    let is_known = |failed: &ToolFailed| REFUSALS.iter().any(|it| failed.output.contains_str(it));
    complained_of(error).next().is_some() || error.downcast_ref().is_some_and(is_known)
}

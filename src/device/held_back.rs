//! Archives with device code, among the libraries of a CPU image.
//!
//! Stock's line may take such an archive whole, with the host's copy of every device function, which
//! fails. Or it takes a shared library of the same name, which the program may have to run without.
//! Stock's line is tried first, and only in those cases does the plain archive take its place.

use super::image_link::ImageLink;
use super::selection::{complained_of, defined_names};
use crate::elf_linker::Linked;
use crate::exec::ToolFailed;
use crate::format::symbols::{self, Symbol};
use anyhow::Result;
use bstr::ByteSlice;
use hashbrown::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

/// How linkers refuse host code that has no place in an image, apart from its undefined symbols.
const REFUSALS: [&str; 3] = ["multiple definition", "duplicate symbol", "relocation"];

#[derive(Debug)]
pub struct HeldBack {
    pub archive: PathBuf,
    /// What stands for it in the linker's command.
    pub stocks_words: Vec<OsString>,
    /// The shared library that those words lead to.
    pub twin: Option<PathBuf>,
}

impl HeldBack {
    fn replace_in(&self, words: &mut Vec<OsString>) {
        let length = self.stocks_words.len();
        if let Some(at) = words.windows(length).position(|found| found == self.stocks_words) {
            words.splice(at..at + length, [self.archive.clone().into()]);
        }
    }

    /// Whether an image with these symbols would load the twin, and use nothing of it.
    fn is_loaded_in_vain(&self, of_image: &[Symbol]) -> bool {
        let read = |twin| symbols::read_elf(&std::fs::read(twin).ok()?).ok();
        let Some(of_twin) = self.twin.as_ref().and_then(read) else { return false };
        let defined: HashSet<_> = defined_names(of_twin.iter())
            .into_iter()
            .map(|name| symbols::unversioned(name))
            .collect();
        !of_image.iter().any(|it| !it.defined && defined.contains(symbols::unversioned(&it.name)))
    }
}

impl ImageLink<'_> {
    /// Has `link` make the image from `stocks_words`, or from those with some plain archives.
    pub(super) fn link_with_archives(
        &self,
        stocks_words: &[OsString],
        link: impl Fn(&[OsString]) -> Result<Linked>,
    ) -> Result<Linked> {
        let (linked, mut held_back) = (link(stocks_words), Vec::from_iter(&self.command.held_back));
        match &linked {
            Ok(_) if !held_back.is_empty() => {
                let of_image = symbols::read(&self.linked_image()?)?.unwrap_or_default();
                held_back.retain(|held| held.is_loaded_in_vain(&of_image));
            }
            Err(error) if is_refusal(error) => {}
            _ => return linked,
        }
        let mut words = stocks_words.to_vec();
        held_back.iter().for_each(|held| held.replace_in(&mut words));
        if words == stocks_words { linked } else { link(&words) }
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    let is_known = |failed: &ToolFailed| REFUSALS.iter().any(|it| failed.output.contains_str(it));
    complained_of(error).next().is_some() || error.downcast_ref().is_some_and(is_known)
}

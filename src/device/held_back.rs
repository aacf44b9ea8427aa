//! Archives with device code, among the libraries of a CPU image.
//!
//! Stock's line may take such an archive whole, with the host's copy of every device function, which
//! fails. Or it takes a shared library of the same name, which the program may have to run without.
//! Stock's line is tried first. If it fails, the plain archive stands in; an unused library is left out.

use super::image_link::ImageLink;
use super::selection::{Selection, complained_of, defined_names};
use crate::elf_linker::Linked;
use crate::exec::ToolFailed;
use crate::format::symbols::{self, Symbol};
use crate::format::target::Family;
use crate::session::ForStock;
use anyhow::{Result, ensure};
use bstr::ByteSlice;
use hashbrown::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// How linkers refuse host code that has no place in an image, apart from its undefined symbols.
const REFUSALS: [&str; 3] = ["multiple definition", "duplicate symbol", "relocation"];
const OBJECT_IN_SCRIPT: &str = "a library whose linker script names an object with device code";
const UNLIKE_MEMBER: &str = "an archive member for another CPU that fails to link";

#[derive(Debug)]
pub struct HeldBack {
    pub archive: PathBuf,
    /// What stands for it in the linker's command.
    pub stocks_words: Vec<OsString>,
    /// The shared library that those words lead to.
    pub twin: Option<PathBuf>,
}

impl HeldBack {
    /// An object that a library's linker script names. Only stock's image gets its host code.
    pub fn object(path: &Path) -> HeldBack {
        HeldBack { archive: path.into(), stocks_words: Vec::new(), twin: None }
    }

    fn replace_in(&self, words: &mut Vec<OsString>, others: Option<OsString>) {
        let length = self.stocks_words.len();
        if let Some(at) = words.windows(length).position(|found| found == self.stocks_words) {
            words.splice(at..at + length, others);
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
    /// Has `link` make the image from `stocks_words`, or from those without some archives' own.
    pub(super) fn link_with_archives(
        &self,
        selection: &Selection,
        stocks_words: &[OsString],
        link: impl Fn(&[OsString]) -> Result<Linked>,
    ) -> Result<Linked> {
        let (mut words, held_back) = (stocks_words.to_vec(), &self.command.held_back);
        let linked = link(stocks_words);
        match &linked {
            Err(error) if self.is_stocks_refusal(selection, error) => {
                ensure!(!self.has_unlike_member(selection), ForStock(UNLIKE_MEMBER.into()));
                for held in held_back {
                    ensure!(!held.stocks_words.is_empty(), ForStock(OBJECT_IN_SCRIPT.into()));
                    held.replace_in(&mut words, Some(held.archive.clone().into()));
                }
            }
            Ok(_) if !held_back.is_empty() => {
                let of_image = symbols::read(&self.linked_image()?)?.unwrap_or_default();
                let in_vain = held_back.iter().filter(|held| held.is_loaded_in_vain(&of_image));
                in_vain.for_each(|held| held.replace_in(&mut words, None));
            }
            _ => {}
        }
        if words == stocks_words {
            return linked;
        }
        match link(&words) {
            Err(error) if linked.is_ok() && is_refusal(&error) => link(stocks_words),
            result => result,
        }
    }

    /// Up to LLVM 20, stock takes the host's copy of such a member, and not its device code.
    fn has_unlike_member(&self, selection: &Selection) -> bool {
        let mut members = selection.modules.iter().filter(|taken| taken.module.is_member());
        self.family == Family::Cpu && members.any(|it| it.module.label().target != self.target)
    }

    /// Not if units have hidden a definition that a linker's own LTO would keep.
    fn is_stocks_refusal(&self, selection: &Selection, error: &anyhow::Error) -> bool {
        let is_defined = |name: &[u8]| selection.resolution.prevailing(&name.into()).is_some();
        is_refusal(error)
            && (self.command.lto.is_the_wrappers || !complained_of(error).any(is_defined))
    }
}

pub(super) fn is_refusal(error: &anyhow::Error) -> bool {
    let is_known = |failed: &ToolFailed| REFUSALS.iter().any(|it| failed.output.contains_str(it));
    complained_of(error).next().is_some() || error.downcast_ref().is_some_and(is_known)
}

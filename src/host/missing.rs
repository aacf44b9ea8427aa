//! The host linker may take an object whose device code is in no image. Such a program would fail
//! only when it ran, so the link fails instead.

use crate::device::Image;
use crate::format::names;
use crate::input::extract::Module;
use aho_corasick::AhoCorasick;
use anyhow::{Result, bail};
use bstr::BString;
use std::collections::HashSet;
use std::path::Path;

/// `unforeseen` are the modules of the files that the linker found by rules of its own.
pub fn check(
    program: &Path,
    modules: &[Module],
    unforeseen: &[Module],
    images: &[Image],
) -> Result<()> {
    let left_out: HashSet<_> = images.iter().flat_map(|image| &image.left_out).collect();
    let skipped = registered(modules).filter(|(_, name)| left_out.contains(name));
    let suspects: Vec<_> = skipped.chain(registered(unforeseen)).collect();
    if suspects.is_empty() || !program.is_file() {
        return Ok(());
    }
    let names = AhoCorasick::new(suspects.iter().map(|(_, name)| name))?;
    let found = images.iter().flat_map(|image| names.find_overlapping_iter(image.bytes.as_slice()));
    let in_image: HashSet<_> = found.map(|found| suspects[found.pattern().as_usize()].1).collect();
    let absent: Vec<_> = suspects.iter().filter(|(_, name)| !in_image.contains(name)).collect();
    if absent.is_empty() {
        return Ok(());
    }

    let strings =
        AhoCorasick::new(absent.iter().map(|(_, name)| [name.as_slice(), b"\0"].concat()))?;
    if let Some(found) = strings.stream_find_iter(std::fs::File::open(program)?).next() {
        let (module, name) = absent[found?.pattern().as_usize()];
        bail!(
            "the host linker took {}, which registers {}, but its device code could not be linked; \
             name it on the command line, and check that no other file defines its device symbols",
            module.origin(),
            names::for_people(name)
        );
    }
    Ok(())
}

fn registered(modules: &[Module]) -> impl Iterator<Item = (&Module, &BString)> {
    modules.iter().flat_map(|module| module.registered().map(move |name| (module, name)))
}

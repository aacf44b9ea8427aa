//! The host linker may take an object whose device code is in no image. Such a program would fail
//! only when it ran, so the link fails instead.

use crate::device::Image;
use crate::format::entries::Entries;
use crate::format::{names, symbols};
use crate::input::extract::Module;
use anyhow::{Context, Result, bail};
use bstr::BString;
use hashbrown::HashSet;
use object::ReadCache;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Lacking {
    pub message: String,
    /// All that the program registers.
    pub in_program: HashSet<BString>,
}

/// `unforeseen` are the modules of the files that the linker found by rules of its own.
pub fn check(
    program: &Path,
    modules: &[Module],
    unforeseen: &[Module],
    images: &[Image],
) -> Result<()> {
    let left_out: HashSet<_> = images.iter().flat_map(|image| &image.left_out.names).collect();
    let skipped = registered(modules).filter(|(_, name)| left_out.contains(name));
    let mut suspects: Vec<_> = skipped.chain(registered(unforeseen)).collect();
    if suspects.is_empty() || !program.is_file() {
        return Ok(());
    }
    let mut in_image = HashSet::new();
    for image in images.iter().filter(|image| !image.bytes.is_empty()) {
        let symbols = symbols::read(&image.bytes)?.into_iter().flatten();
        in_image.extend(symbols.filter(|symbol| symbol.defined).map(|symbol| symbol.name));
    }
    let losses = images.iter().map(|image| &image.left_out).filter(|members| members.is_loss);
    let lost: HashSet<_> = losses.flat_map(|members| &members.names).collect();
    suspects.retain(|(_, name)| !in_image.contains(*name) || lost.contains(name));
    if suspects.is_empty() {
        return Ok(());
    }

    let unreadable = || format!("cannot read the offload entries of {}", program.display());
    let in_program = registered_by(program).with_context(unreadable)?;
    let Some((module, name)) = suspects.iter().find(|(_, name)| in_program.contains(*name)) else {
        return Ok(());
    };
    let advice =
        "name it on the command line, and check that no other file defines its device symbols";
    let message = format!(
        "the host linker took {}, which registers {}, but its device code could not be linked:\n{}",
        module.origin(),
        names::for_people(name),
        faults(images).as_deref().unwrap_or(advice)
    );
    bail!(Lacking { message, in_program })
}

/// What kept archive members out of the images, a line each.
pub fn faults(images: &[Image]) -> Option<String> {
    let lines = images.iter().flat_map(|image| &image.left_out.described);
    let lines = Vec::from_iter(BTreeSet::from_iter(lines.map(String::as_str)));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn registered(modules: &[Module]) -> impl Iterator<Item = (&Module, &BString)> {
    modules.iter().flat_map(|module| module.registered().map(move |name| (module, name)))
}

fn registered_by(program: &Path) -> Result<HashSet<BString>> {
    let reader = ReadCache::new(File::open(program)?);
    let entries = Entries::read(&object::File::parse(&reader)?)?;
    Ok(entries.names.into_iter().map(|(_, name)| name).collect())
}

//! `offlink compare`.

use super::{images, print, print_json, show_error};
use crate::format::{FileType, names};
use crate::input::files;
use crate::kernels::{self, Compared, Kernel, Verdict};
use crate::settings::Settings;
use crate::ui;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// As with `diff`, 1 is an answer and 2 is an error.
const ERROR: u8 = 2;

#[derive(Serialize)]
struct Architecture {
    arch: String,
    kernels: Vec<Compared>,
}

pub fn run(old: PathBuf, new: PathBuf, json: bool) -> ExitCode {
    match has_losses(&old, &new, json).inspect_err(show_error) {
        Ok(has_losses) => u8::from(has_losses).into(),
        Err(_) => ERROR.into(),
    }
}

fn has_losses(old: &Path, new: &Path, json: bool) -> Result<bool> {
    let settings = Settings::load()?;
    let (before, after) = (kernels_of(old, &settings)?, kernels_of(new, &settings)?);
    ensure!(before.values().any(|found| !found.is_empty()), "{} has no kernels", old.display());
    let compare = |arch: &String| {
        let [old, new] = [&before, &after].map(|all| all.get(arch).map_or(&[][..], Vec::as_slice));
        Architecture { arch: arch.clone(), kernels: kernels::compare(old, new) }
    };
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let architectures: Vec<_> =
        names.into_iter().map(compare).filter(|arch| !arch.kernels.is_empty()).collect();
    if json {
        print_json(&architectures)?;
    } else {
        print(architectures.iter().map(describe).collect::<String>())?;
    }
    Ok(architectures.iter().flat_map(|arch| &arch.kernels).any(|kernel| kernel.verdict.is_loss()))
}

/// By architecture. A program that was built without `-fgpu-rdc` has an image for each source file.
fn kernels_of(program: &Path, settings: &Settings) -> Result<BTreeMap<String, Vec<Kernel>>> {
    let is_linked = files::file_type(program)? == FileType::Linked;
    ensure!(is_linked, "{} is not a linked program or shared library", program.display());
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for image in images::list(&[program.into()], None, settings)? {
        found.entry(image.target.to_string()).or_default().extend(image.kernels);
    }
    Ok(found)
}

fn describe(Architecture { arch, kernels }: &Architecture) -> String {
    let by_verdict = kernels.chunk_by(|a, b| a.verdict == b.verdict);
    let counts = by_verdict.map(|alike| format!("{} {}", alike.len(), alike[0].verdict.name()));
    let all = ui::counted(kernels.len(), "kernel");
    let mut text = format!("{arch}: {all}: {}\n", Vec::from_iter(counts).join(", "));
    let mut sides = kernels.iter().flat_map(|kernel| kernel.old.iter().chain(&kernel.new));
    if sides.any(|kernel| kernel.figures.is_none()) {
        text += "  Only linked GPU code has figures, so kernels were compared by name alone.\n";
    }
    for kernel in kernels.iter().filter(|kernel| kernel.verdict != Verdict::Same) {
        let name = names::shortened(&kernel.name, ui::WIDTH - 13);
        text += &format!("  {:9}  {name}\n", kernel.verdict.name());
        for differences in kernel.differences().chunks(3) {
            text += &format!("  {:9}    {}\n", "", differences.join(", "));
        }
    }
    text
}

//! `offlink inspect`.

use super::images::{self, Listed};
use super::{print, print_json};
use crate::format::names;
use crate::kernels::Kernel;
use crate::settings::Settings;
use crate::ui;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// What the figures leave of a line.
const NAME_WIDTH: usize = 52;

pub fn run(
    files: &[PathBuf],
    json: bool,
    extract_to: Option<&Path>,
    settings: &Settings,
) -> Result<()> {
    let images = images::list(files, extract_to, settings)?;
    if json {
        return print_json(&images);
    }
    if images.is_empty() {
        let line = |file: &PathBuf| format!("{} has no device code.\n", file.display());
        return print(files.iter().map(line).collect::<String>());
    }
    images.iter().try_for_each(|image| print(describe(image)))
}

fn describe(image: &Listed) -> String {
    let target = [image.kind.name(), &image.target.triple, &image.target.arch].join(" ");
    let (size, count) = (ui::size(image.size as u64), ui::counted(image.kernels.len(), "kernel"));
    let mut text =
        format!("{}: {}, {}, {size}, {count}\n", image.source, target.trim_end(), image.format);
    text.extend(image.extracted_to.iter().map(|path| format!("  written to {path}\n")));
    text + &kernel_table(&image.kernels)
}

fn kernel_table(kernels: &[Kernel]) -> String {
    let figures: Vec<_> = kernels.iter().map(|kernel| Some(kernel.figures?.described())).collect();
    let known = figures.iter().flatten().flatten().filter(|(_, value)| value.is_some());
    let mut columns = Vec::new();
    for (name, _) in known {
        if !columns.contains(name) {
            columns.push(*name);
        }
    }
    let width = if columns.is_empty() { ui::WIDTH - 2 } else { NAME_WIDTH };
    let heading = ["  kernel"].iter().chain(&columns).map(|name| (*name).to_owned());
    let mut rows = Vec::from_iter((!columns.is_empty()).then(|| heading.collect()));
    for (kernel, figures) in kernels.iter().zip(&figures) {
        let name = names::shortened(&names::for_people(kernel.symbol.as_bytes()), width);
        let value = |column| figures.iter().flatten().find(|(name, _)| name == column)?.1.clone();
        let values = columns.iter().map(|column| value(column).unwrap_or_default());
        rows.push([format!("  {name}")].into_iter().chain(values).collect());
    }
    ui::table(&rows, 1)
}

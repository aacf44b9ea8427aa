//! Compares GPU images, without running them, by what their kernels declare.

use super::Project;
use object::{Object, ObjectSection, ObjectSymbol};
use offlink::kernels::{self, Kernel};
use std::collections::{BTreeMap, BTreeSet};

pub struct Image {
    pub arch: String,
    pub bytes: Vec<u8>,
    pub path: String,
}

impl Project {
    pub fn images(&self, program: &str) -> Vec<Image> {
        let listed = self.json(&format!("inspect {program} --extract ../images-of-{program}"));
        let image = |item: &serde_json::Value| {
            let path = item["extracted_to"].as_str().unwrap().to_owned();
            Image { arch: item["arch"].as_str().unwrap().into(), bytes: self.read(&path), path }
        };
        listed.as_array().unwrap().iter().map(image).collect()
    }

    pub fn resources(&self, image: &Image) -> Vec<Kernel> {
        kernels::read(&image.bytes).unwrap()
    }

    /// The images of `ours` have stock's symbols and execution modes.
    #[track_caller]
    pub fn assert_kernels_match(&self, ours: &str, stock: &str) {
        let (ours, stock) = (self.images(ours), self.images(stock));
        assert_eq!(
            Vec::from_iter(ours.iter().map(|i| &i.arch)),
            Vec::from_iter(stock.iter().map(|i| &i.arch))
        );
        for (ours, stock) in ours.iter().zip(&stock) {
            assert_eq!(exported(ours), exported(stock));
            assert_eq!(constructors(ours), constructors(stock));
            let (our_modes, stock_modes) = (execution_modes(ours), execution_modes(stock));
            for (name, mode) in &stock_modes {
                // With fewer callers to consider, the optimiser can turn more generic kernels SPMD.
                let is_improved =
                    (mode[2], our_modes[name][2]) == (1, 3) && mode[3..] == our_modes[name][3..];
                assert!(
                    our_modes[name] == *mode || is_improved,
                    "{name}: {:?}, not {mode:?}",
                    our_modes[name]
                );
            }
            // Runtimes read one note. Stock 22 writes several, and so does a link that is not split.
            if ours.arch.starts_with("gfx") && ours.bytes != stock.bytes {
                let notes = offlink::format::amdgpu_note::read(&ours.bytes).unwrap();
                assert_eq!(notes.len(), 1, "metadata notes");
            }
        }
    }

    /// Describes each kernel of `ours` that needs more than in `stock`.
    #[track_caller]
    pub fn kernels_that_need_more(&self, ours: &str, stock: &str) -> Vec<String> {
        let mut found = Vec::new();
        let (ours, stock) = (self.images(ours), self.images(stock));
        assert_eq!(ours.len(), stock.len(), "images");
        for (ours, stock) in ours.iter().zip(&stock) {
            let compared = kernels::compare(&self.resources(stock), &self.resources(ours));
            let has_figures = |side: &Option<Kernel>| side.iter().any(|k| k.figures.is_some());
            assert!(!compared.is_empty(), "no kernels for {}", ours.arch);
            for kernel in compared {
                assert!(has_figures(&kernel.old) && has_figures(&kernel.new), "{kernel:?}");
                found.extend(kernel.verdict.is_loss().then(|| kernel.to_string()));
            }
        }
        found
    }
}

/// Cubins have no hidden symbols, so they also show what units or ThinLTO's modules share, and ptxas's own helpers.
pub fn exported(image: &Image) -> BTreeSet<String> {
    let file = object::File::parse(&*image.bytes).unwrap();
    let symbols =
        if image.arch.starts_with("sm_") { file.symbols() } else { file.dynamic_symbols() };
    let kernels = offlink::format::symbols::elf_kernels(&image.bytes).unwrap();
    // Of a cubin's functions, the host can only look up kernels.
    let is_unreachable = |symbol: &object::Symbol| {
        image.arch.starts_with("sm_")
            && symbol.kind() == object::SymbolKind::Text
            && !kernels.iter().any(|kernel| kernel == symbol.name().unwrap())
    };
    let names = symbols
        .filter(|symbol| symbol.is_global() && !symbol.is_undefined() && !is_unreachable(symbol))
        .map(|symbol| symbol.name().unwrap().to_owned());
    let hidden = ["__offlink_unit_", "__cuda_sm", "__omp_rtl_assume_", "__omp_rtl_debug_kind"];
    names.filter(|name| !hidden.iter().any(|prefix| name.starts_with(prefix))).collect()
}

/// The order in which the runtime would call a cubin's constructors and destructors.
fn constructors(image: &Image) -> Vec<String> {
    let file = object::File::parse(&*image.bytes).unwrap();
    let names = file.symbols().map(|symbol| symbol.name().unwrap().to_owned());
    names.filter(|name| name.contains("_array_object_")).collect()
}

/// The configuration that the OpenMP runtime reads before it launches each kernel.
fn execution_modes(image: &Image) -> BTreeMap<String, Vec<u8>> {
    let file = object::File::parse(&*image.bytes).unwrap();
    let environments =
        file.symbols().filter(|symbol| symbol.name().unwrap().ends_with("_kernel_environment"));
    let read = |symbol: object::Symbol| {
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let start = (symbol.address() - section.address()) as usize;
        (symbol.name().unwrap().to_owned(), section.data().unwrap()[start..start + 28].to_vec())
    };
    environments.map(read).collect()
}

//! Finds the device images in a file, and their kernels, for `inspect` and `compare`.

use crate::cache::{Cache, Watch};
use crate::format::image_object::{CUDA_SECTION, HIP_SECTION};
use crate::format::target::{OffloadKind, Target};
use crate::format::{FileType, bundle, fatbin, symbols};
use crate::input::scan::{self, Scanner};
use crate::kernels::{self, Kernel};
use crate::llvm::worker::Setup;
use crate::llvm::{Job, Output, Pools};
use crate::settings::Settings;
use crate::toolchain::{Toolchain, caller};
use crate::{input::files, ir};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use object::{Object, ObjectSection, ReadCache};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Serialize)]
pub struct Listed {
    /// The file, and the archive member if any.
    pub source: String,
    pub kind: OffloadKind,
    #[serde(flatten)]
    pub target: Target,
    pub format: &'static str,
    pub size: usize,
    #[serde(rename = "kernels")]
    symbols: Vec<String>,
    #[serde(rename = "resources")]
    pub kernels: Vec<Kernel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extracted_to: Option<String>,
}

struct Inspector<'a> {
    settings: &'a Settings,
    extract_to: Option<&'a Path>,
    workers: Pools,
    setup: OnceLock<Setup>,
}

/// The images of all `files`, each of which is also written into `extract_to`.
pub fn list(
    files: &[PathBuf],
    extract_to: Option<&Path>,
    settings: &Settings,
) -> Result<Vec<Listed>> {
    let inspector =
        Inspector { settings, extract_to, workers: Pools::default(), setup: OnceLock::new() };
    let mut images = Vec::new();
    for file in files {
        ensure!(
            files::file_type(file)? != FileType::Other,
            "{} is not an object, archive, bitcode file or program",
            file.display()
        );
        inspector.file(file, true, &mut images)?;
    }
    Ok(images)
}

impl Inspector<'_> {
    /// The newest LLVM reads the bitcode of all earlier ones.
    fn run_llvm(&self, job: &Job) -> Result<Output> {
        if self.setup.get().is_none() {
            let cache = Cache::open(&self.settings.cache);
            let toolchain = Toolchain::at(
                &caller::chosen_or_newest(self.settings.clang.as_deref())?,
                &Watch::new(&cache),
            )?;
            let library = toolchain.lib_llvm.context(
                "reading bitcode takes a clang with a shared libLLVM; set OFFLINK_CLANG",
            )?;
            let _ = self.setup.set(Setup { library: library.path().into(), options: Vec::new() });
        }
        self.workers.run(self.setup.wait(), job)
    }

    fn file(&self, path: &Path, follow_thin: bool, images: &mut Vec<Listed>) -> Result<()> {
        let scanner =
            Scanner { run_llvm: &|job| self.run_llvm(job), device_code_for: None, finished: true };
        let scan = scanner.scan(path)?;
        for object in &scan.objects {
            let source = scan::origin(path, object.member.as_ref());
            for module in &object.modules {
                let bytes =
                    scanner.read_module(path, object, module).with_context(|| source.clone())?;
                self.list(&source, module.label.kind, &module.label.target, &bytes, images)?;
            }
        }
        let file = std::fs::File::open(path)?;
        let whole = 0..file.metadata()?.len();
        let is_archive = files::file_type(path)? == FileType::Archive;
        for (member, range) in if is_archive {
            scan::members(&file, whole)?
        } else {
            vec![(BString::default(), Some(whole))]
        } {
            match range {
                Some(range) => self.fat_binaries(
                    &scan::origin(path, is_archive.then_some(&member)),
                    &file,
                    range,
                    images,
                )?,
                None if follow_thin => {
                    self.file(&scan::thin_member_path(path, &member), false, images)?
                }
                None => {}
            }
        }
        Ok(())
    }

    /// CUDA and HIP code that no linker wrapper takes up: it is linked already, or is the old driver's.
    fn fat_binaries(
        &self,
        source: &str,
        file: &std::fs::File,
        range: std::ops::Range<u64>,
        images: &mut Vec<Listed>,
    ) -> Result<()> {
        let reader = ReadCache::new(file);
        let Ok(object) = object::File::parse(reader.range(range.start, range.end - range.start))
        else {
            return Ok(());
        };
        for section in object.sections() {
            let (kind, found) = match section.name() {
                Ok(CUDA_SECTION) => (OffloadKind::Cuda, fatbin::parse(section.data()?)),
                Ok(HIP_SECTION) => (OffloadKind::Hip, bundle::parse(section.data()?)),
                Ok(name) if let Some(target) = bundle::section_target(name) => {
                    (OffloadKind::Hip, Ok(vec![(target, section.data()?.to_vec())]))
                }
                _ => continue,
            };
            for (target, bytes) in found.with_context(|| source.to_owned())? {
                self.list(source, kind, &target, &bytes, images)?;
            }
        }
        Ok(())
    }

    fn list(
        &self,
        source: &str,
        kind: OffloadKind,
        target: &Target,
        bytes: &[u8],
        images: &mut Vec<Listed>,
    ) -> Result<()> {
        let by_name = |symbols: Vec<BString>| {
            let kernel = |symbol: &BString| Kernel { symbol: symbol.to_string(), figures: None };
            symbols.iter().map(kernel).collect()
        };
        let (format, extension, kernels) = match FileType::of(bytes) {
            FileType::Bitcode => {
                let text = self.run_llvm(&Job::Disassemble(bytes.into()));
                ("bitcode", "bc", text.map(|text| by_name(ir::kernels(&text.bytes))))
            }
            FileType::Object => ("object", "o", symbols::elf_kernels(bytes).map(by_name)),
            FileType::Linked => ("image", "img", kernels::read(bytes)),
            _ => ("other", "bin", Ok(Vec::new())),
        };
        let kernels = kernels.with_context(|| format!("{source}: its code for {target}"))?;
        let extract = |dir: &Path| {
            let path = dir.join(format!(
                "{}-{}-{}.{extension}",
                images.len(),
                kind.name(),
                target.file_stem()
            ));
            let written =
                std::fs::create_dir_all(dir).and_then(|()| crate::exec::write_file(&path, bytes));
            written
                .map(|()| path.display().to_string())
                .with_context(|| format!("cannot write {}", path.display()))
        };
        images.push(Listed {
            source: source.to_owned(),
            kind,
            target: target.clone(),
            format,
            size: bytes.len(),
            symbols: kernels.iter().map(|kernel| kernel.symbol.clone()).collect(),
            kernels,
            extracted_to: self.extract_to.map(extract).transpose()?,
        });
        Ok(())
    }
}

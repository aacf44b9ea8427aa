//! Stock's command line, in any version, as one typed request.

pub mod linker;
pub mod response;

use crate::format::target::{OffloadKind, Target};
use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use linker::LinkerLine;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// An argument for one triple's device link, or for all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scoped {
    pub triple: Option<String>,
    pub value: OsString,
}

#[derive(Debug, Default)]
pub struct Request {
    /// Everything that can affect the result, with response files expanded.
    pub words: Vec<OsString>,
    pub linker: Option<PathBuf>,
    pub host_triple: Option<String>,
    /// What goes to the host linker.
    pub host: LinkerLine,
    pub device: DeviceArgs,
    /// Architectures and triples that the user asked for.
    pub wanted_targets: Vec<String>,
    /// Those for which stock makes an image even from archives alone.
    pub should_extract: Vec<String>,
    pub override_images: Vec<(OffloadKind, PathBuf)>,
    pub compress: bool,
    pub compression_level: Option<String>,
    pub keep_legacy_sections: bool,
    pub fatbin_only: bool,
    pub dry_run: bool,
    pub verbose: bool,
    pub save_temps: bool,
    pub time_trace: Option<PathBuf>,
    /// An option that only stock can honour.
    pub for_stock: Option<String>,
}

#[derive(Debug, Default)]
pub struct DeviceArgs {
    pub cuda_path: Option<PathBuf>,
    /// `O2` and so on.
    pub opt_level: Option<String>,
    pub debug: bool,
    pub embed_bitcode: bool,
    pub llvm: Vec<BString>,
    pub ptxas: Vec<OsString>,
    pub compiler: Vec<Scoped>,
    pub linker: Vec<Scoped>,
    pub features: Vec<Scoped>,
    /// Bitcode to be linked into a target's image, such as its OpenMP runtime.
    pub libraries: Vec<(Target, PathBuf)>,
}

/// The original wrapper's options, which stand before `--`, and their later names.
const ORIGINAL_WITH_VALUE: [(&str, &str); 8] = [
    ("linker-path", "linker-path"),
    ("host-triple", "host-triple"),
    ("cuda-path", "cuda-path"),
    ("opt-level", "opt-level"),
    ("target-feature", "target-feature"),
    ("target-library", "target-library"),
    ("ptxas-option", "ptxas-arg"),
    ("ptxas-args", "ptxas-arg"),
];
const ORIGINAL_SWITCHES: [(&str, &str); 8] = [
    ("target-embed-bc", "embed-bitcode"),
    ("strip-sections", "strip-sections"),
    ("save-temps", "save-temps"),
    ("v", "wrapper-verbose"),
    ("g", "device-debug"),
    ("gline-directives-only", "device-debug"),
    ("g0", "no-device-debug"),
    ("dry-run", "dry-run"),
];

impl Request {
    pub fn parse(args: Vec<OsString>) -> Result<Request> {
        let mut request = Request::default();
        let mut words = response::expand(args)?;
        if let Some(separator) = words.iter().position(|word| word == "--") {
            let after = words.split_off(separator);
            words = modernise(words)?.into_iter().chain(after.into_iter().skip(1)).collect();
        }
        let mut host = Vec::new();
        let mut words = words.into_iter();
        while let Some(mut word) = words.next() {
            if word == "-mllvm" {
                word = crate::exec::joined(
                    "--offload-opt=",
                    words.next().context("-mllvm needs a value")?,
                );
            }
            let (name, value) = split_option(&word);
            let name = name
                .strip_prefix("--")
                .or(name.strip_prefix('-').filter(|name| *name == "offload-opt"));
            match name {
                Some("wrapper-time-trace") => request.time_trace = value.map(PathBuf::from),
                // offlink always links in parallel, within its own limits.
                Some("wrapper-time-trace-granularity" | "wrapper-jobs") => {}
                _ => {
                    let is_ours = request
                        .take(name.unwrap_or_default(), value)
                        .with_context(|| word.display().to_string())?;
                    host.extend((!is_ours).then(|| word.clone()));
                    request.words.push(word);
                }
            }
        }
        request.host = LinkerLine::parse(host);
        Ok(request)
    }

    /// Returns whether `name` is an option of the wrapper's.
    fn take(&mut self, name: &str, value: Option<&OsStr>) -> Result<bool> {
        let text = || value.unwrap_or_default().to_string_lossy().into_owned();
        let is_on = || !matches!(text().to_lowercase().as_str(), "0" | "false");
        let device = &mut self.device;
        match (name, value) {
            ("linker-path", Some(path)) => self.linker = Some(path.into()),
            ("host-triple", Some(_)) => self.host_triple = Some(text()),
            ("cuda-path", Some(path)) => device.cuda_path = Some(path.into()),
            ("opt-level", Some(_)) => device.opt_level = Some(text()),
            ("device-debug", _) => device.debug = true,
            ("no-device-debug", _) => device.debug = false,
            ("embed-bitcode", _) => device.embed_bitcode = is_on(),
            ("ptxas-arg", Some(arg)) => device.ptxas.push(arg.into()),
            ("device-compiler", Some(arg)) => device.compiler.push(Scoped::parse(arg)),
            ("device-linker", Some(arg)) => device.linker.push(Scoped::parse(arg)),
            ("target-feature", Some(arg)) => device.features.push(Scoped::parse(arg)),
            ("offload-opt", Some(option)) => {
                device
                    .llvm
                    .push([b"-", option.as_bytes().trim_start_with(|c| c == '-')].concat().into());
            }
            ("pass-remarks" | "pass-remarks-missed" | "pass-remarks-analysis", Some(_)) => {
                device.llvm.push(format!("-{name}={}", text()).into());
            }
            ("bitcode-library" | "target-library", Some(library)) => {
                let (target, path) = split_option(library);
                let with_kind = target
                    .split_once('-')
                    .filter(|(kind, _)| OffloadKind::from_name(kind).is_some());
                let target = with_kind.map_or(&*target, |(_, rest)| rest);
                let (Some((triple, arch)), Some(path)) = (target.rsplit_once('-'), path) else {
                    bail!("expected <triple>-<arch>=<file>");
                };
                device.libraries.push((Target::new(triple, arch), path.into()));
            }
            ("override-image", Some(image)) => {
                let (kind, path) = split_option(image);
                let image = OffloadKind::from_name(&kind).zip(path.map(PathBuf::from));
                self.override_images
                    .push(image.context("expected openmp, cuda or hip, then =<file>")?);
            }
            ("should-extract", Some(_)) => {
                self.wanted_targets.extend(text().split(',').map(String::from));
                self.should_extract.extend(text().split(',').map(String::from))
            }
            ("compress", None) => self.compress = true,
            ("compression-level", Some(_)) => self.compression_level = Some(text()),
            ("strip-sections", _) => self.keep_legacy_sections = !is_on(),
            ("emit-fatbin-only", None) => self.fatbin_only = true,
            ("dry-run", _) => self.dry_run = is_on(),
            ("wrapper-verbose", _) => self.verbose = is_on(),
            ("save-temps", _) => self.save_temps = is_on(),
            ("no-canonical-prefixes", None) => {}
            (
                "print-wrapped-module"
                | "builtin-bitcode"
                | "clang-backend"
                | "emit-device-images-only"
                | "device-image-output",
                _,
            ) => {
                self.for_stock = Some(format!("option --{name}"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Notes the targets on the command line of the driver that called us. Before LLVM 21 they
    /// reach the wrapper in no other way, and after it only for some kinds of link.
    pub fn add_driver_args(&mut self, args: &[OsString]) {
        for arg in args {
            if let (
                "--offload-arch" | "--cuda-gpu-arch" | "-fopenmp-targets" | "--offload-targets",
                Some(list),
            ) = (&*split_option(arg).0, split_option(arg).1)
            {
                self.wanted_targets.extend(list.to_string_lossy().split(',').map(String::from));
            }
        }
        self.wanted_targets.sort();
        self.wanted_targets.dedup();
    }

    /// LLVM 22 may name the CUDA installation only to the device's clang.
    pub fn cuda_path(&self) -> Option<&std::path::Path> {
        let of_compiler = self.device.compiler.iter().rev().map(|arg| split_option(&arg.value));
        let of_compiler =
            of_compiler.filter(|(name, _)| name == "--cuda-path").find_map(|(_, path)| path);
        self.device.cuda_path.as_deref().or(of_compiler.map(AsRef::as_ref))
    }

    pub fn host_linker(&self) -> Result<&std::path::Path> {
        self.linker.as_deref().context("no host linker was given with --linker-path")
    }

    pub fn host_triple(&self) -> String {
        self.host_triple
            .clone()
            .unwrap_or_else(|| format!("{}-unknown-linux-gnu", std::env::consts::ARCH))
    }
}

impl Scoped {
    fn parse(arg: &OsStr) -> Scoped {
        let is_triple =
            |text: &str| !text.starts_with('-') && text.contains('-') && !text.contains('/');
        match split_option(arg) {
            (triple, Some(value)) if is_triple(&triple) => {
                Scoped { triple: Some(triple), value: value.into() }
            }
            _ => Scoped { triple: None, value: arg.into() },
        }
    }

    pub fn select<'a>(args: &'a [Scoped], target: &Target) -> impl Iterator<Item = &'a OsString> {
        let applies =
            |arg: &&Scoped| arg.triple.as_ref().is_none_or(|triple| *triple == target.triple);
        args.iter().filter(applies).map(|arg| &arg.value).filter(|value| !value.is_empty())
    }
}

/// The parts before and after the first `=`.
pub fn split_option(word: &OsStr) -> (String, Option<&OsStr>) {
    let (name, value) =
        word.as_bytes().split_once_str("=").map_or((word.as_bytes(), None), |(n, v)| (n, Some(v)));
    (name.to_str_lossy().into(), value.map(OsStr::from_bytes))
}

/// Respells the original options, which take one dash or two, and a value after `=` or a space.
fn modernise(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut modern = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (spelling, value) = split_option(&word);
        let name = spelling.strip_prefix('-').map_or("", |name| name.trim_start_matches('-'));
        let renamed = |table: &[(&str, &'static str)]| {
            table.iter().find(|row| row.0 == name).map(|row| row.1)
        };
        let option = |name: &str, value: &OsStr| crate::exec::joined(&format!("--{name}="), value);
        modern.push(if let Some(name) = renamed(&ORIGINAL_WITH_VALUE) {
            let value = value.map(OsString::from).or_else(|| words.next());
            option(name, &value.with_context(|| format!("{spelling} needs a value"))?)
        } else if let Some(name) = renamed(&ORIGINAL_SWITCHES) {
            option(name, value.unwrap_or("1".as_ref()))
        } else if name.starts_with("pass-remarks") {
            option("offload-opt", &word)
        } else {
            word.clone()
        });
    }
    Ok(modern)
}

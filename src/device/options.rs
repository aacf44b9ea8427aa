//! The options of one image's link, and who can honour them: offlink, or only the toolchain.

use crate::args::linker::{LinkerLine, Role};
use crate::args::{Request, Scoped, split_option};
use crate::exec::joined;
use crate::format::target::{Family, Target};
use crate::toolchain::Profile;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// LLVM options that tune one function's code, and so mean the same in a unit as in the whole.
const LOCAL_LLVM_OPTIONS: [&str; 12] = [
    "-amdgpu-early-inline-all",
    "-amdgpu-function-calls",
    "-amdgpu-kernarg-preload-count",
    "-enable-misched",
    "-enable-post-misched",
    "-inline-threshold",
    "-nvptx-fma-level",
    "-nvptx-prec-",
    "-nvptx-lower-global-ctor-dtor",
    "-openmp-opt-disable",
    "-pragma-unroll-threshold",
    "-unroll-",
];
/// Words that show an LLVM option to name a file.
const FILE_WORDS: [&str; 9] =
    ["file", "path", "dir", "output", "plugin", "load", "replay", "summary", "list"];
/// Driver options that only the toolchain's own LTO honours, and that read no file.
const DRIVER_ONLY: [&str; 3] = ["-R", "-mcode-object-version=", "-fno-"];
const WITH_SIDE_FILES: [&str; 3] =
    ["-fsave-optimization-record", "-foptimization-record-passes=", "-gsplit-dwarf"];
/// Driver options that make no difference to a link of finished device code.
const WITHOUT_EFFECT: [&str; 5] =
    ["-flto-partitions=", "--rocm-path=", "--rocm-device-lib-path=", "-flto=", "-W"];

#[derive(Debug, Default)]
pub struct Options {
    pub opt_level: u8,
    pub llvm: Vec<BString>,
    pub ptxas: Vec<OsString>,
    pub nvlink: Vec<OsString>,
    pub cuda_path: Option<PathBuf>,
    /// What the user passes to the device linker.
    pub linker: LinkerLine,
    /// All of the above as stock passes it to the device's clang.
    pub driver: Vec<OsString>,
    /// An option that only the toolchain's driver understands.
    pub needs_driver: Option<String>,
    /// An option that may read or write files that we know nothing of.
    pub uncacheable: Option<String>,
    /// Whether the driver leaves files beside the output.
    pub has_side_files: bool,
}

fn starts_with_any(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with_str(prefix))
}

/// Whether an option's value is a path, or could be taken for one.
fn may_name_file(option: &OsStr) -> bool {
    let (name, value) = split_option(option);
    let value = value.or((!name.starts_with('-')).then_some(option)).unwrap_or_default();
    let is_pattern =
        matches!(&*name, "-pass-remarks" | "-pass-remarks-missed" | "-pass-remarks-analysis");
    let says_so = name.split('-').any(|word| FILE_WORDS.iter().any(|file| word.ends_with(file)));
    !is_pattern
        && (says_so || value.as_bytes().contains(&b'/') || std::path::Path::new(value).exists())
}

impl Options {
    pub fn new(
        request: &Request,
        profile: &Profile,
        target: &Target,
        family: Family,
    ) -> Result<Options> {
        let driver = driver_args(request, profile, target);
        let mut options = Options {
            opt_level: 2,
            cuda_path: request.device.cuda_path.clone(),
            ..Options::default()
        };
        let (mut linker, mut debug) = (Vec::new(), false);
        let mut args = driver.iter();
        while let Some(arg) = args.next() {
            let mut value =
                || args.next().cloned().with_context(|| format!("{} needs a value", arg.display()));
            match arg.as_bytes() {
                b"-Xlinker" => linker.push(value()?),
                b"-mllvm" | b"-u" => linker.extend([arg.clone(), value()?]),
                b"-Xcuda-ptxas" => options.ptxas.push(value()?),
                [b'-', b'W', b'l', b',', list @ ..] => {
                    linker.extend(list.split_str(",").map(|word| OsStr::from_bytes(word).into()))
                }
                [b'-', b'l' | b'L', _, ..] => linker.push(arg.clone()),
                [b'-', b'O', level @ ..] => {
                    options.opt_level = match level {
                        b"0" => 0,
                        b"" | b"1" | b"g" => 1,
                        b"2" | b"s" | b"z" => 2,
                        _ => 3,
                    }
                }
                b"-flto" | b"-v" | b"-save-temps" => {}
                text if text.starts_with(b"--cuda-path=") => {
                    options.cuda_path = split_option(arg).1.map(PathBuf::from)
                }
                text if starts_with_any(text, &WITHOUT_EFFECT)
                    || text.starts_with(b"-save-temps=") => {}
                text if starts_with_any(text, &WITH_SIDE_FILES) => {
                    options.has_side_files = true;
                    options.leave_to_driver(arg, true);
                }
                [b'-', b'g', level @ ..] => debug = level != b"0",
                [first, ..] if *first != b'-' => linker.push(arg.clone()),
                text => options.leave_to_driver(arg, starts_with_any(text, &DRIVER_ONLY)),
            }
        }
        options.read_linker_args(LinkerLine::parse(linker), family);
        let named_files = options
            .llvm
            .iter()
            .map(|option| OsStr::from_bytes(option))
            .chain(options.ptxas.iter().map(|arg| &**arg));
        if let Some(option) =
            named_files.into_iter().find(|option| may_name_file(option)).map(OsString::from)
        {
            options.leave_to_driver(&option, false);
        }
        if family == Family::Nvptx {
            options.set_up_ptxas(profile, target, debug);
        }
        Ok(Options { driver, ..options })
    }

    pub fn leave_to_driver(&mut self, option: &OsStr, is_cacheable: bool) {
        let reason = format!("device option {}", split_option(option).0);
        if !is_cacheable {
            self.uncacheable.get_or_insert(reason.clone());
        }
        self.needs_driver.get_or_insert(reason);
    }

    fn read_linker_args(&mut self, line: LinkerLine, family: Family) {
        for arg in &line.args {
            match arg.role {
                Role::LlvmOption if arg.value.as_bytes().starts_with(b"-") => {
                    // The driver passes some twice, which LLVM refuses.
                    let option = BString::from(arg.value.as_bytes());
                    self.llvm.retain(|earlier| *earlier != option);
                    self.llvm.push(option);
                }
                Role::Undefined => {}
                Role::Input | Role::Library | Role::SearchDir | Role::WholeArchive(_)
                    if family != Family::Cpu => {}
                Role::Harmless | Role::GcSections(_) => self.leave_to_driver(&arg.words[0], true),
                _ => self.leave_to_driver(&arg.words[0], false),
            }
        }
        self.linker = line;
    }

    fn set_up_ptxas(&mut self, profile: &Profile, target: &Target, debug: bool) {
        let mut args = vec!["-m64".to_owned()];
        if !profile.lto_in_wrapper {
            // clang-nvlink-wrapper is told neither the optimisation level nor -g.
            self.opt_level = 2;
            args.push("-O3".into());
        } else if debug && self.opt_level == 0 {
            args.extend(["-g", "--dont-merge-basicblocks", "--return-at-end"].map(String::from));
            self.nvlink.push("-g".into());
        } else {
            args.push(format!("-O{}", self.opt_level));
            args.extend(debug.then(|| "-lineinfo".into()));
        }
        args.extend(["--gpu-name".into(), target.arch.clone()]);
        self.ptxas.splice(0..0, args.into_iter().map(OsString::from));
        self.ptxas.push("-c".into());
    }

    /// Whether a cubin may hold names outside its symbol and section tables, where they could not
    /// be changed: with debug information, with the user's options, or from sm_100 on.
    pub fn cubins_spell_names(&self, target: &Target) -> bool {
        let is_plain = |arg: &OsString| {
            starts_with_any(arg.as_bytes(), &["-m64", "-O", "--gpu-name", "sm_"]) || arg == "-c"
        };
        let generation = target.arch.trim_matches(|c: char| !c.is_ascii_digit()).parse();
        !self.ptxas.iter().all(is_plain)
            || !generation.is_ok_and(|generation: u32| generation < 100)
    }

    /// An LLVM option that might act differently on a part of the program than on the whole.
    pub fn whole_program_option(&self) -> Option<String> {
        let option =
            self.llvm.iter().find(|option| !starts_with_any(option, &LOCAL_LLVM_OPTIONS))?;
        Some(format!("LLVM option {}", split_option(OsStr::from_bytes(option)).0))
    }
}

fn driver_args(request: &Request, profile: &Profile, target: &Target) -> Vec<OsString> {
    let device = &request.device;
    let mut args = Vec::<OsString>::new();
    let default_level =
        (profile.usual_entries != crate::format::entries::Layout::Unified).then_some("O2");
    args.extend(
        device.opt_level.as_deref().or(default_level).map(|level| format!("-{level}").into()),
    );
    args.extend(device.debug.then(|| "-g".into()));
    let is_nvptx = target.family() == Some(Family::Nvptx);
    args.extend(
        device.cuda_path.iter().filter(|_| is_nvptx).map(|path| joined("--cuda-path=", path)),
    );
    args.extend(
        device
            .ptxas
            .iter()
            .filter(|_| is_nvptx)
            .flat_map(|arg| ["-Xcuda-ptxas".into(), arg.clone()]),
    );
    let to_linker = |arg: OsString| ["-Xlinker".into(), arg];
    args.extend(
        device
            .llvm
            .iter()
            .flat_map(|option| to_linker(joined("--plugin-opt=", OsStr::from_bytes(option)))),
    );
    for arg in Scoped::select(&device.linker, target).cloned() {
        // LLVM 19 hands these to clang as they are, so its users write clang's options there.
        let is_for_clang = profile.lto_in_wrapper && !arg.as_bytes().starts_with(b"--");
        if is_for_clang { args.push(arg) } else { args.extend(to_linker(arg)) }
    }
    args.extend(Scoped::select(&device.compiler, target).cloned());
    args
}

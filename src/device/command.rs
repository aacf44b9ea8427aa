//! A device linker's command line, sorted into what bears on optimisation and what on linking.

use super::held_back::HeldBack;
use crate::args::linker::{Arg, LinkerLine, Role};
use crate::args::split_option;
use crate::format::target::{Family, Target};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Holds the place, in a command, of the modules that the wrapper has extracted.
pub const MODULES: &str = "--<modules>";
/// HIP's default driver passes it. In a unit it would delete what other units need.
const INTERNALISE: &str = "-amdgpu-internalize-symbols";

#[derive(Debug, Default)]
pub struct Command {
    /// A path, or the name of one of the toolchain's programs.
    pub linker: OsString,
    /// All its arguments but the output.
    pub words: Vec<OsString>,
    /// Those that must stand first, and those that name the target.
    pub opening: Vec<OsString>,
    pub lto: Lto,
    /// The inputs, and the options of the link proper.
    pub line: LinkerLine,
    pub cuda_path: Option<PathBuf>,
    pub ptxas: Ptxas,
    /// How the names of the files that the link leaves beside the program begin, if it leaves any.
    pub side_files: Option<PathBuf>,
    /// Whether the image is to be optimised bitcode.
    pub embeds_bitcode: bool,
    pub(super) held_back: Vec<HeldBack>,
}

#[derive(Debug, Default, Clone)]
pub struct Lto {
    pub opt_level: u8,
    pub codegen_level: Option<u8>,
    pub cpu: String,
    pub features: Vec<String>,
    pub pipeline: Option<String>,
    pub llvm: Vec<BString>,
    /// Options of the linker's own LTO, which libLLVM knows nothing of.
    pub linkers_own: Vec<OsString>,
    pub exports_only_kernels: bool,
    /// Whether stock's wrapper would optimise by these options, rather than the linker.
    pub is_the_wrappers: bool,
}

/// What ptxas is told, besides its files and architecture.
#[derive(Debug, Default)]
pub struct Ptxas {
    pub options: Vec<OsString>,
    /// Whether any of them is the user's own.
    pub has_own_options: bool,
    /// Whether nvlink is to keep debug information.
    pub is_debug: bool,
}

impl Ptxas {
    /// Up to LLVM 19, clang runs it on what the wrapper has optimised.
    pub fn as_clang_runs_it(opt_level: u8, debug: bool, own: &[OsString]) -> Ptxas {
        let (level, is_debug) = (format!("-O{opt_level}"), debug && opt_level == 0);
        let usual: &[&str] = match debug {
            _ if is_debug => &["-g", "--dont-merge-basicblocks", "--return-at-end"],
            true => &[&level, "-lineinfo"],
            false => &[&level],
        };
        let options = usual.iter().map(Into::into).chain(own.iter().cloned()).collect();
        Ptxas { options, has_own_options: !own.is_empty(), is_debug }
    }
}

impl Command {
    /// `words` begin with the linker.
    pub fn parse(words: Vec<OsString>, family: Family) -> Result<Command> {
        let mut words = words.into_iter();
        let linker = words.next().context("the device linker's command is empty")?;
        let mut command = Command { linker, ..Command::default() };
        let (mut rest, mut level, mut own_ptxas) = (Vec::new(), None, Vec::new());
        while let Some(word) = words.next() {
            let (name, value) = split_option(&word);
            let name = name.strip_prefix('-').map_or("", |name| name.trim_start_matches('-'));
            let takes_next = value.is_none()
                && matches!(
                    name,
                    "o" | "flavor" | "arch" | "plugin" | "plugin-opt" | "mllvm" | "Xptxas"
                );
            let next = takes_next.then(|| words.next()).flatten();
            let value = value.or(next.as_deref()).unwrap_or_default();
            let spelled = || [word.clone()].into_iter().chain(next.clone());
            let text = || value.to_string_lossy().into_owned();
            let lto = &mut command.lto;
            match (name, family) {
                ("o", _) => continue,
                ("flavor", _) | ("arch", Family::Nvptx) => command.opening.extend(spelled()),
                // The work that it shares out is one unit's or one image's already.
                ("plugin" | "lto-partitions", _) => {}
                ("mllvm", _) => lto.add_llvm_option(value.as_bytes()),
                ("plugin-opt", _) => level = lto.add_plugin_option(value, &word).or(level),
                ("lto-newpm-passes", _) => lto.pipeline = Some(text()),
                _ if let Some(found) = number_after("lto-O", name) => level = Some(found),
                _ if let Some(found) = number_after("lto-CGO", name) => {
                    lto.codegen_level = Some(found)
                }
                _ if name.starts_with("lto-") || name.starts_with("thinlto-") => {
                    lto.linkers_own.push(word.clone())
                }
                ("cuda-path", Family::Nvptx) => command.cuda_path = Some(value.into()),
                ("Xptxas", Family::Nvptx) => own_ptxas.push(value.to_owned()),
                ("g" | "debug", Family::Nvptx) => command.ptxas.is_debug = true,
                _ => rest.extend(spelled()),
            }
            command.words.extend(spelled());
        }
        command.lto.opt_level = level.unwrap_or(2);
        // As clang-nvlink-wrapper runs it.
        let ptxas_level = if command.ptxas.is_debug { 0 } else { level.unwrap_or(3) };
        command.ptxas.has_own_options = !own_ptxas.is_empty();
        command.ptxas.options = [vec![format!("-O{ptxas_level}").into()], own_ptxas].concat();
        command.line = LinkerLine::parse(rest);
        // An input that follows the placeholder is not its value.
        let args = &mut command.line.args;
        if let Some(at) = args.iter().position(|arg| arg.words[0] == MODULES) {
            args[at].role = Role::Harmless;
            args.get_mut(at + 1)
                .into_iter()
                .filter(|arg| arg.role == Role::MaybeInput)
                .for_each(|arg| arg.role = Role::Input);
        }
        Ok(command)
    }

    pub fn allows_duplicates(&self) -> bool {
        let says_so = |arg: &Arg| {
            arg.value == "muldefs"
                || arg.name().trim_start_matches('-') == "allow-multiple-definition"
        };
        self.line.all(Role::Harmless).any(says_so)
    }

    /// An option by which lld leaves files that are named after its output.
    pub fn writes_beside_output(&self) -> Option<String> {
        let mut names = self.words.iter().map(|word| word.to_string_lossy());
        let word = names.find(|word| {
            word.starts_with('-') && (word.contains("save-temps") || word.contains("emit-"))
        })?;
        Some(word.into_owned())
    }

    /// The target of a command for lld.
    pub fn amd_target(&self) -> Target {
        let id_feature = |feature: &String| {
            let (sign, name) = feature.split_at_checked(1)?;
            matches!(name, "xnack" | "sramecc").then(|| format!(":{name}{sign}"))
        };
        let features: String = self.lto.features.iter().filter_map(id_feature).collect();
        Target::new("amdgcn-amd-amdhsa", &format!("{}{features}", self.lto.cpu))
    }
}

fn number_after(prefix: &str, text: &str) -> Option<u8> {
    text.strip_prefix(prefix)?.parse().ok().filter(|level| *level <= 3)
}

impl Lto {
    /// Takes the value of `word`, a `--plugin-opt`. Returns the optimisation level, if it gives that.
    fn add_plugin_option(&mut self, value: &OsStr, word: &OsStr) -> Option<u8> {
        let text = value.to_string_lossy();
        match text.strip_prefix("mcpu=") {
            Some(cpu) => self.cpu = cpu.to_owned(),
            None if let Some(level) = number_after("O", &text) => return Some(level),
            None if text.starts_with('-') => self.add_llvm_option(value.as_bytes()),
            // Units are always optimised as full LTO, one thread each.
            None if text == "thinlto"
                || text.starts_with("jobs=")
                || text.starts_with("lto-partitions=") => {}
            None if word.as_bytes().contains(&b'=') => self.linkers_own.push(word.into()),
            None => self.linkers_own.push(crate::exec::joined("--plugin-opt=", value)),
        }
        None
    }

    fn add_llvm_option(&mut self, option: &[u8]) {
        let option = BString::from([b"-", option.trim_start_with(|c| c == '-')].concat());
        if let Some(list) = option.strip_prefix(b"-mattr=") {
            self.features.extend(
                list.split_str(",").filter(|f| !f.is_empty()).map(|f| f.to_str_lossy().into()),
            );
        } else if option == INTERNALISE {
            self.exports_only_kernels = true;
        } else {
            // The driver passes some twice, which LLVM refuses.
            self.llvm.retain(|earlier| *earlier != option);
            self.llvm.push(option);
        }
    }

    /// The level at which code is generated. lld alone has an option, and a default, of its own.
    pub fn codegen_level(&self, family: Family) -> u8 {
        let is_llds = family == Family::Amdgpu && !self.is_the_wrappers;
        self.codegen_level.unwrap_or(if is_llds { self.opt_level.max(2) } else { self.opt_level })
    }

    /// These options, for a linker that is to compile one unit.
    pub fn as_arguments(&self, family: Family) -> Vec<OsString> {
        let plugin = [
            Some(format!("O{}", self.opt_level)),
            Some(format!("mcpu={}", self.cpu)).filter(|_| !self.cpu.is_empty()),
            Some(format!("-mattr={}", self.features.join(",")))
                .filter(|_| !self.features.is_empty()),
        ];
        let llvm = self.llvm.iter().map(|option| OsStr::from_bytes(option).into());
        let plugin = plugin.into_iter().flatten().map(OsString::from).chain(llvm);
        let mut args: Vec<_> =
            plugin.map(|option| crate::exec::joined("--plugin-opt=", option)).collect();
        // Older versions lack this option, and so is it left out where the default will do.
        let level = self.codegen_level(family);
        let is_default = family == Family::Nvptx || level == self.opt_level.max(2);
        args.extend((!is_default).then(|| format!("--lto-CGO{level}").into()));
        args.extend(
            self.pipeline.iter().map(|passes| format!("--lto-newpm-passes={passes}").into()),
        );
        args.extend(self.linkers_own.iter().cloned());
        args
    }
}

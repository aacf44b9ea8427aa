//! Asks the toolchain for the device linker's command.
//!
//! Stock has clang link each image. So offlink builds the same clang command, and has clang print
//! what it would run. Optimisation levels, features, libraries and vendors' options follow from that.

mod host_libraries;

use super::command::{Command, MODULES, Ptxas};
use crate::args::{Request, Scoped, response};
use crate::cache::{Footprint, Traced};
use crate::exec::{self, joined};
use crate::format::target::Family;
use crate::input::files::InputFile;
use crate::input::group::Group;
use crate::kinds;
use crate::session::Session;
use crate::stage::{Basis, Staged, Uncacheable};
use crate::toolchain::libraries::dirs_in;
use crate::toolchain::{environment, find_cuda_tool};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use host_libraries::HostLibraries;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

static ANSWER: Traced = Traced {
    footprint: &kinds::helper("host_link", "device command footprint"),
    result: &kinds::helper("host_link", "device command"),
};
/// Holds the place of the output's name in the names of remarks and split debug information, so
/// that clang's answer serves every output.
const SIDE_FILES: &str = "<side-files>";
const READS_OPTIONS: &str = "a file of device options";
/// clang picks default linker options by what these say.
const DISTRIBUTION_FILES: [&str; 3] =
    ["/etc/os-release", "/etc/lsb-release", "/etc/debian_version"];

pub struct Driver<'a> {
    pub session: &'a Session<'a>,
    pub request: &'a Request,
    pub group: &'a Group,
    /// Those of the host link.
    pub inputs: &'a [InputFile],
}

impl Driver<'_> {
    pub fn command(&self) -> Result<Staged<Command>> {
        let (device, family) = (&self.request.device, self.group.family);
        let lto_in_wrapper = self.session.toolchain.profile.lto_in_wrapper;
        let has_own_args = Scoped::select(&device.linker, &self.group.target).next().is_some();
        let mut basis = Basis::default();
        let mut words = if lto_in_wrapper && family != Family::Cpu && !has_own_args {
            self.plain_command()
        } else {
            basis.take(self.ask()?)
        };
        if let Some(file) = words.iter().find(|word| word.as_bytes().starts_with(b"@")) {
            basis.doubts.push(Uncacheable::about(READS_OPTIONS, file.display()));
            words = response::expand(words)?;
        }
        if lto_in_wrapper {
            words.extend(self.wrappers_lto_options());
        }
        let prefix = self.side_file_prefix();
        let has_side_files = words.iter().any(|word| word.as_bytes().contains_str(SIDE_FILES));
        let fill = |word: &OsString| {
            OsStr::from_bytes(&word.as_bytes().replace(SIDE_FILES, prefix.as_bytes())).into()
        };
        let mut command = Command::parse(words.iter().map(fill).collect(), family)?;
        command.side_files = has_side_files.then(|| prefix.into());
        command.embeds_bitcode = device.embed_bitcode;
        if family == Family::Cpu {
            command.held_back = HostLibraries::of(self).held_back;
        }
        if lto_in_wrapper {
            command.lto.is_the_wrappers = true;
            command.ptxas =
                Ptxas::as_clang_runs_it(command.lto.opt_level, device.debug, &device.ptxas);
        }
        Ok(basis.with(command))
    }

    /// What clang runs when it is given no option of the user's. That saves asking, which LLVM 14's
    /// clang could not answer.
    fn plain_command(&self) -> Vec<OsString> {
        let words: &[&str] = match self.group.family {
            Family::Nvptx => &["clang-nvlink-wrapper", "-arch", &self.group.target.arch, MODULES],
            _ => &["ld.lld", "--no-undefined", "-shared", MODULES],
        };
        let cuda = self.request.cuda_path().filter(|_| self.group.family == Family::Nvptx);
        words.iter().map(Into::into).chain(cuda.map(|path| joined("--cuda-path=", path))).collect()
    }

    /// Up to LLVM 19 the wrapper optimises, so its options say how. These say the same to a linker.
    fn wrappers_lto_options(&self) -> Vec<OsString> {
        let (device, target) = (&self.request.device, &self.group.target);
        let labelled = self.group.modules.iter().map(|module| module.label().features.as_str());
        let given = Scoped::select(&device.features, target).filter_map(|list| list.to_str());
        // The last mention of a feature wins.
        let features = labelled.chain(given).flat_map(|list| list.split(','));
        let features: std::collections::BTreeMap<_, _> = features
            .filter_map(|feature| Some((feature.strip_prefix(['+', '-'])?, feature)))
            .collect();
        let settings = [
            device.opt_level.clone().unwrap_or("O2".into()),
            format!("mcpu={}", target.processor()),
            format!("-mattr={}", Vec::from_iter(features.into_values()).join(",")),
        ];
        let llvm = device.llvm.iter().map(|option| OsStr::from_bytes(option).into());
        settings
            .map(OsString::from)
            .into_iter()
            .chain(llvm)
            .map(|option| joined("--plugin-opt=", option))
            .collect()
    }

    /// Where stock has clang put remarks and split debug information.
    fn side_file_prefix(&self) -> OsString {
        let target = &self.group.target;
        let mut prefix = self.request.host.output().as_os_str().to_owned();
        prefix.push(format!(".{}.{}.img.", target.machine(), target.arch));
        prefix
    }

    /// The arguments with which stock runs clang on `modules`, but for the output.
    pub fn args(&self, modules: Vec<OsString>) -> Vec<OsString> {
        let (toolchain, device) = (&self.session.toolchain, &self.request.device);
        let (target, family) = (&self.group.target, self.group.family);
        let mut args: Vec<OsString> = vec![format!("--target={}", target.triple).into()];
        if !toolchain.profile.is_llvm_14 {
            args.extend(["--no-default-config", "-dumpdir", SIDE_FILES].map(Into::into));
        }
        let arch_option = if family == Family::Amdgpu { "-mcpu=" } else { "-march=" };
        args.extend((!target.arch.is_empty()).then(|| joined(arch_option, &target.arch)));
        let has_bitcode = self.group.modules.iter().any(|module| module.scanned().is_bitcode);
        let is_lto = family == Family::Amdgpu
            || toolchain.major == 20
            || family == Family::Cpu && has_bitcode;
        args.extend(is_lto.then(|| "-flto".into()));
        args.extend((family != Family::Nvptx).then(|| "-Wl,--no-undefined".into()));
        args.extend(modules);
        if family == Family::Cpu {
            args.extend(["-Wl,-Bsymbolic", "-shared"].map(Into::into));
            // A linker searches the libraries again after its own LTO, which units do not have.
            let searches_again = has_bitcode && !toolchain.profile.lto_in_wrapper;
            args.extend(searches_again.then(|| "-Wl,--start-group".into()));
            args.extend(HostLibraries::of(self).args);
            args.extend(searches_again.then(|| "-Wl,--end-group".into()));
        }
        let level = device.opt_level.as_deref().or((toolchain.major <= 20).then_some("O2"));
        args.extend(level.map(|level| format!("-{level}").into()));
        args.extend(device.debug.then(|| "-g".into()));
        if family == Family::Nvptx {
            // Stock 22 does not pass it on, and then fails unless ptxas is on PATH.
            args.extend(device.cuda_path.iter().map(|path| joined("--cuda-path=", path)));
            args.extend(device.ptxas.iter().flat_map(|arg| ["-Xcuda-ptxas".into(), arg.clone()]));
        }
        let to_linker = |arg: OsString| ["-Xlinker".into(), arg];
        let lto_in_wrapper = toolchain.profile.lto_in_wrapper;
        let llvm = device.llvm.iter().filter(|_| !lto_in_wrapper);
        args.extend(
            llvm.flat_map(|option| to_linker(joined("--plugin-opt=", OsStr::from_bytes(option)))),
        );
        for arg in Scoped::select(&device.linker, target).cloned() {
            // LLVM 19 hands these to clang as they are, so its users write clang's options there.
            let is_for_clang = lto_in_wrapper && !arg.as_bytes().starts_with(b"--");
            if is_for_clang { args.push(arg) } else { args.extend(to_linker(arg)) }
        }
        // offlink prints commands and keeps files in its own way.
        let is_ours = |arg: &&OsString| *arg == "-v" || arg.as_bytes().starts_with(b"-save-temps");
        args.extend(Scoped::select(&device.compiler, target).filter(|arg| !is_ours(arg)).cloned());
        args.push("-Qunused-arguments".into());
        args
    }

    /// clang's answer stands until the system, or the GCC, CUDA or linker that it would pick, changes.
    fn ask(&self) -> Result<Staged<Vec<OsString>>> {
        let (session, clang) = (self.session, self.session.clang()?);
        let args = self.args(vec!["-Xlinker".into(), MODULES.into()]);
        let base = ANSWER
            .key()
            .field("clang", &(&clang.path, clang.identity()))
            .field("arguments", &args)
            .field("environment", &environment::variables(&environment::ALL))
            .finish();
        let names_file = |arg: &&OsString| {
            ["@", "--config"].iter().any(|mark| arg.as_bytes().starts_with_str(mark))
        };
        let doubt = args
            .iter()
            .find(names_file)
            .map(|arg| Uncacheable::about(READS_OPTIONS, arg.display()));
        // What that means depends on the machine, and machines may share a cache.
        let is_native = |arg: &OsString| arg.as_bytes().ends_with(b"=native");
        let doubt = doubt
            .or(args.iter().any(is_native).then(|| Uncacheable::because("a native CPU device")));
        let (words, read) = match ANSWER.get::<Vec<OsString>>(session.cache, &base) {
            Some((words, _, footprint)) => (words, footprint),
            None => {
                let _span = session.recorder.span("device_link", "asking clang");
                let words = last_job(&exec::run(clang.command().arg("-###").args(&args))?.stderr)?;
                let footprint = self.grounds_for(&words);
                if let Ok(snapshot) = session.watch.snapshot(&footprint)
                    && clang.doubt().is_none()
                    && doubt.is_none()
                    && !words.iter().any(is_missing_start_file)
                {
                    ANSWER.put(
                        session.cache,
                        &base,
                        (&footprint, &snapshot),
                        &words,
                        Duration::ZERO,
                    );
                }
                (words, footprint)
            }
        };
        Ok(Basis { read, doubts: Vec::from_iter(doubt) }.with(words))
    }

    /// Where clang looked to arrive at this command.
    fn grounds_for(&self, command: &[OsString]) -> Footprint {
        let (toolchain, triple) = (&self.session.toolchain, &self.group.target.triple);
        let paths = || command.iter().map(Path::new);
        let linker = paths().next().and_then(Path::file_name).unwrap_or_default();
        let dirs =
            [dirs_in("COMPILER_PATH"), vec![toolchain.clang.with_file_name("")], dirs_in("PATH")];
        let dirs = dirs.concat().into_iter().chain(toolchain.device_library_dirs(triple));
        let mut footprint = Footprint::default();
        footprint.files.extend(DISTRIBUTION_FILES.map(Into::into));
        footprint.dirs.extend(dirs.map(Into::into));
        footprint.names.extend([joined(&format!("{triple}-"), linker), linker.into()]);
        let gcc = paths().find(|path| path.ends_with("crtbeginS.o"));
        footprint.listings.extend(gcc.and_then(|file| Some(file.parent()?.parent()?.into())));
        if self.group.family == Family::Nvptx
            && let Ok(ptxas) = find_cuda_tool("ptxas", self.request.cuda_path(), self.session.watch)
        {
            // clang takes the PTX version from the CUDA installation that has ptxas.
            let header = ptxas.with_file_name("../include/cuda.h");
            footprint.files.extend([ptxas.into(), header.into()]);
            footprint.names.insert("ptxas".into());
        }
        footprint
    }
}

/// clang names one without a directory if it has found no GCC or C library. That may change.
fn is_missing_start_file(word: &OsString) -> bool {
    word.as_bytes().starts_with(b"crt") && word.as_bytes().ends_with(b".o")
}

/// The words of the last command that a driver printed for `-###`.
fn last_job(answer: &BString) -> Result<Vec<OsString>> {
    let job = answer.lines().rfind(|line| line.starts_with(b" \""));
    let job = job.filter(|_| !answer.contains_str("error: "));
    Ok(response::split(job.with_context(|| format!("clang gave no link command:\n{answer}"))?))
}

//! Who optimises an image and who links it, whether it may be split and cached, and why.
//!
//! Keys, commands, `explain` and `doctor` all read this one decision.

use super::command::{Command, MODULES};
use crate::args::linker::{Arg, Role};
use crate::args::split_option;
use crate::format::target::Family;
use crate::obstacle::Obstacle;
use crate::stage::Uncacheable;
use crate::toolchain::Profile;
use bstr::ByteSlice;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Words that show an LLVM or LTO option to act on the whole program, or to report on it.
/// See [`has_word`].
const WHOLE_PROGRAM_WORDS: [&str; 23] = [
    "internalize",
    "closed-world",
    "whole-program",
    "wholeprogram",
    "devirt",
    "hipstdpar",
    "module-splitting",
    "remarks",
    "print",
    "stats",
    "time-",
    "bisect",
    "debug-",
    "dump",
    "view",
    "emit-",
    "save-temps",
    "type-units",
    "accel-tables",
    "dwo",
    "dwarf-inlined",
    "profile",
    "thinlto-",
];
/// Words that show a linker option to change which definitions are used or kept.
const RESOLUTION_WORDS: [&str; 18] = [
    "wrap",
    "noinhibit",
    "fortran-common",
    "defsym",
    "undefined-glob",
    "export",
    "entry",
    "multiple",
    "muldefs",
    "exclude",
    "init",
    "fini",
    "remap",
    "Bsymbolic-functions",
    "Bsymbolic-non-weak",
    "save-temps",
    "why-",
    "strip-all",
];
/// Endings of words that show an option to name a file.
const FILE_WORDS: [&str; 13] = [
    "script",
    "trace",
    "reproduce",
    "directory",
    "file",
    "filename",
    "path",
    "dir",
    "output",
    "plugin",
    "replay",
    "summary",
    "list",
];

/// What the route depends on, besides the command.
pub struct Circumstances {
    pub family: Family,
    pub profile: Profile,
    pub has_library: bool,
    pub has_lld: bool,
    /// An LLVM option that libLLVM does not have.
    pub has_unknown_llvm_option: bool,
    /// An input of the device linker's that is neither a module nor an archive of them.
    pub has_other_input: bool,
    pub has_fat_library: bool,
    pub lacks_library: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    /// The toolchain's libLLVM, in a worker.
    Library,
    /// clang and the device linker.
    Programs,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Caching {
    ByKey,
    /// By the key, and by the files that the linker says it read.
    ByFootprint,
    No(Uncacheable),
}

#[derive(Debug)]
pub struct Route {
    /// Who compiles what offlink does not leave to the linker's own LTO.
    pub compiler: Compiler,
    /// What rules out splitting, whatever the modules hold.
    pub obstacle: Option<Obstacle>,
    /// Whether `compiler` must optimise an image that is not split, since the linker's own LTO would
    /// not give stock's result.
    pub compiles_whole: bool,
    /// Whether the link takes no option that only the real linker command could pass on.
    pub is_plain_link: bool,
    /// Whether an option may name a file that no key holds.
    pub has_unseen_file: bool,
    pub caching: Caching,
}

pub fn route(command: &Command, given: &Circumstances) -> Route {
    let lto = &command.lto;
    let own_options = || command.line.args.iter().filter(|arg| !is_input(arg) && !is_usual(arg));
    // The system's linker does not optimise, and its command is full of clang's own options.
    let is_gpu = given.family != Family::Cpu;
    let linker_may_optimise =
        given.family == Family::Amdgpu && own_options().any(|arg| arg.role == Role::Unknown);
    let needs_programs = given.has_unknown_llvm_option
        || !lto.linkers_own.is_empty()
        || linker_may_optimise && !lto.is_the_wrappers;
    let compiler =
        if given.has_library && !needs_programs { Compiler::Library } else { Compiler::Programs };

    let llvm = || lto.llvm.iter().map(|option| OsStr::from_bytes(option));
    let lto_options = || llvm().chain(lto.linkers_own.iter().map(|option| plugin_value(option)));
    let name = |option: &OsStr| split_option(option).0;
    let whole_program = lto_options().find(|option| has_word(&name(option), &WHOLE_PROGRAM_WORDS));
    let linker_reads = |arg: &&Arg| matches!(arg.role, Role::Script | Role::ReadsFile);
    let resolving = own_options().find(|arg| linker_reads(arg) || changes_resolution(arg));
    let is_side_file = |option: &&OsStr| {
        command
            .side_files
            .as_ref()
            .is_some_and(|prefix| option.as_bytes().contains_str(prefix.as_os_str().as_bytes()))
    };
    let unknown = own_options().filter(|arg| matches!(arg.role, Role::Unknown | Role::MaybeInput));
    let names_file = lto_options()
        .chain(command.ptxas.options.iter().map(|option| &**option))
        .chain(unknown.map(|arg| &*arg.words[0]))
        .find(|option| !is_side_file(option) && may_name_file(option));
    let writes_file = own_options()
        .find(|arg| matches!(arg.role, Role::MapFile | Role::DependencyFile | Role::Plugin));
    let unseen_file = names_file.map(name).or(writes_file.map(Arg::name));

    let obstacles = [
        given.profile.is_llvm_14.then_some(Obstacle::Llvm14),
        command.embeds_bitcode.then_some(Obstacle::EmbeddedBitcode),
        given.has_fat_library.then_some(Obstacle::FatLibrary),
        (given.has_other_input || given.lacks_library).then_some(Obstacle::LinkerInput),
        whole_program.map(|option| Obstacle::LlvmOption(name(option))),
        resolving.map(|arg| Obstacle::LinkerOption(arg.name())),
        names_file.map(|option| Obstacle::LinkerOption(name(option))),
        (compiler == Compiler::Programs && given.family != Family::Nvptx && !given.has_lld)
            .then_some(Obstacle::NoLld),
    ];
    let reads_more = given.has_other_input || own_options().any(|arg| linker_reads(&arg));
    let caching = match unseen_file {
        Some(option) => Caching::No(Uncacheable::because(format!("device option {option}"))),
        None if given.lacks_library || reads_more && given.family == Family::Nvptx => {
            Caching::No(Uncacheable::because(Obstacle::LinkerInput.to_string()))
        }
        None if reads_more || !is_gpu && !command.embeds_bitcode => Caching::ByFootprint,
        None => Caching::ByKey,
    };
    Route {
        compiler,
        obstacle: obstacles.into_iter().flatten().next(),
        compiles_whole: compiler == Compiler::Library
            && (lto.is_the_wrappers || command.embeds_bitcode),
        is_plain_link: own_options().next().is_none()
            && !given.has_fat_library
            && !given.has_other_input
            && !given.lacks_library,
        has_unseen_file: names_file.is_some(),
        caching,
    }
}

/// Whether an argument names inputs, or says how to find them.
pub fn is_input(arg: &Arg) -> bool {
    use Role::*;
    matches!(
        arg.role,
        Input
            | Library
            | SearchDir
            | Static(_)
            | WholeArchive(_)
            | Lazy(_)
            | PushState
            | PopState
            | Undefined
    )
}

/// What every device link has.
fn is_usual(arg: &Arg) -> bool {
    [MODULES, "--no-undefined", "-shared", "-m"].iter().any(|usual| arg.words[0] == *usual)
}

fn changes_resolution(arg: &Arg) -> bool {
    let name = arg.name();
    let keyword = Some(arg.value.to_string_lossy()).filter(|_| name.starts_with("-z"));
    matches!(&*name, "-e" | "-E" | "-s" | "-x")
        || arg.role == Role::Relocatable
        || has_word(keyword.as_deref().unwrap_or(&name), &RESOLUTION_WORDS)
}

/// Whether a word of `name` begins with one of `words`. One that ends in `-` must be all of it:
/// `time-` is in `-time-passes`, but not in `-timeout` or `-unroll-runtime`.
fn has_word(name: &str, words: &[&str]) -> bool {
    let name = format!("-{}-", name.replace('_', "-"));
    words.iter().any(|word| name.contains(&format!("-{word}")))
}

/// `x` of `--plugin-opt=x`; any other option as it is.
fn plugin_value(option: &OsStr) -> &OsStr {
    match split_option(option) {
        (name, Some(value)) if name.ends_with("-plugin-opt") => value,
        _ => option,
    }
}

/// Whether an option's value is a path, or could be taken for one.
fn may_name_file(option: &OsStr) -> bool {
    let (name, value) = split_option(option);
    let value = value.or((!name.starts_with('-')).then_some(option)).unwrap_or_default();
    let is_pattern = name.starts_with("-pass-remarks") && !name.ends_with("output");
    let is_file_word = |word: &str| FILE_WORDS.iter().any(|file| word.ends_with(file));
    let says_so = match value.to_str() {
        Some("true" | "false") => false,
        // In `-dfa-max-path-length=20` it is a length, and in `-stats-file=20` a file.
        Some(text) if text.parse::<f64>().is_ok() => is_file_word(&name),
        _ => name.trim_start_matches('-') == "load" || name.split(['-', '_']).any(is_file_word),
    };
    let path = std::path::Path::new(value);
    let has_extension = path
        .extension()
        .and_then(|end| end.as_bytes().first())
        .is_some_and(u8::is_ascii_alphabetic);
    !is_pattern && (says_so || has_extension || value.as_bytes().contains(&b'/') || path.exists())
}

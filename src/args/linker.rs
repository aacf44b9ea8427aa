//! The command line of an ELF linker: GNU ld, gold, lld or mold.
//!
//! The tables double as the allow-list of the host link's cache. An option is listed only if its
//! effect depends on nothing but its text and the files that it is known to name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Input,
    /// A bare word after an unknown option, of which it may be the value.
    MaybeInput,
    Library,
    SearchDir,
    Sysroot,
    Script,
    Output,
    Rpath,
    RpathLink,
    /// Whether only archives satisfy `-l`.
    Static(bool),
    WholeArchive(bool),
    /// Whether objects count as archive members.
    Lazy(bool),
    PushState,
    PopState,
    Relocatable,
    GcSections(bool),
    Undefined,
    DependencyFile,
    MapFile,
    Plugin,
    /// Its value is an option for LLVM.
    LlvmOption,
    /// Its value is a file that the linker reads.
    ReadsFile,
    Harmless,
    Unknown,
}

use Role::*;

const WITH_VALUE: &[(Role, &str)] = &[
    (Library, "l library"),
    (SearchDir, "L library-path"),
    (Sysroot, "sysroot"),
    (Script, "T script"),
    (Output, "o output"),
    (Rpath, "rpath"),
    (RpathLink, "rpath-link"),
    (Undefined, "u undefined require-defined"),
    (DependencyFile, "dependency-file"),
    (MapFile, "Map"),
    (Plugin, "plugin"),
    (LlvmOption, "mllvm plugin-opt"),
    (
        ReadsFile,
        "version-script dynamic-list retain-symbols-file export-dynamic-symbol-list symbol-ordering-file",
    ),
    (
        Harmless,
        "m z e h O entry soname dynamic-linker hash-style wrap defsym exclude-libs init fini \
         export-dynamic-symbol undefined-glob unresolved-symbols compress-debug-sections icf \
         pack-dyn-relocs image-base Ttext Tdata Tbss Ttext-segment Trodata-segment Tldata-segment \
         section-start sort-section orphan-handling error-limit thread-count spare-dynamic-tags",
    ),
];

const WITHOUT_VALUE: &[(Role, &str)] = &[
    (Static(true), "static Bstatic dn non_shared"),
    (Static(false), "Bdynamic dy call_shared"),
    (WholeArchive(true), "whole-archive"),
    (WholeArchive(false), "no-whole-archive"),
    (Lazy(true), "start-lib"),
    (Lazy(false), "end-lib"),
    (PushState, "push-state"),
    (PopState, "pop-state"),
    (Relocatable, "r i relocatable"),
    (GcSections(true), "gc-sections"),
    (GcSections(false), "no-gc-sections"),
    (
        Harmless,
        "s S x X E q n N g ( ) EL shared Bshareable pie no-pie pic-executable no-dynamic-linker \
         eh-frame-hdr no-eh-frame-hdr start-group end-group as-needed no-as-needed no-undefined \
         allow-shlib-undefined no-allow-shlib-undefined allow-multiple-definition export-dynamic \
         no-export-dynamic Bsymbolic Bsymbolic-functions Bsymbolic-non-weak-functions Bno-symbolic \
         enable-new-dtags disable-new-dtags strip-all strip-debug discard-all discard-locals \
         discard-none emit-relocs relax no-relax fatal-warnings no-fatal-warnings warn-common \
         warn-once warn-unresolved-symbols error-unresolved-symbols no-warn-mismatch \
         no-warn-execstack warn-execstack no-warn-rwx-segments undefined-version \
         no-undefined-version copy-dt-needed-entries no-copy-dt-needed-entries no-add-needed \
         gdb-index rosegment no-rosegment omagic nmagic nostdlib no-keep-memory demangle \
         no-demangle no-threads no-fork fix-cortex-a53-843419 no-color-diagnostics \
         lto-O0 lto-O1 lto-O2 lto-O3",
    ),
];

/// Their value, if any, follows an `=`.
const WITH_OPTIONAL_VALUE: &str = "build-id sort-common threads color-diagnostics";
/// What clang passes to the LTO plugin as a matter of course.
const PLAIN_PLUGIN_OPTIONS: [&str; 9] = [
    "mcpu=",
    "O",
    "thinlto=",
    "jobs=",
    "-function-sections",
    "-data-sections",
    "-debugger-tune=",
    "-generate-arange-section",
    "-emulated-tls",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arg {
    pub role: Role,
    pub value: OsString,
    /// As the user wrote it.
    pub words: Vec<OsString>,
}

#[derive(Debug, Default, Clone)]
pub struct LinkerLine {
    pub args: Vec<Arg>,
}

fn lookup(table: &[(Role, &str)], name: &[u8]) -> Option<Role> {
    table
        .iter()
        .find(|(_, names)| names.split(' ').any(|known| known.as_bytes() == name))
        .map(|row| row.0)
}

impl Arg {
    fn parse(word: &OsStr, rest: &mut impl Iterator<Item = OsString>) -> Arg {
        let arg = |role, value: &[u8]| Arg {
            role,
            value: OsStr::from_bytes(value).into(),
            words: vec![word.into()],
        };
        let Some(body) = word.as_bytes().strip_prefix(b"-") else {
            return arg(Input, word.as_bytes());
        };
        let long = body.strip_prefix(b"-").unwrap_or(body);
        let mut halves = long.splitn(2, |byte| *byte == b'=');
        let (name, value) = (halves.next().unwrap_or_default(), halves.next());
        // With one dash, -output is -o utput, and -L=dir is a directory under the sysroot.
        let is_joined = long == body && (name.len() == 1 && value.is_some() || name == b"output");
        if let Some(role) = lookup(WITHOUT_VALUE, long) {
            return arg(role, b"");
        }
        if lookup(&[(Harmless, WITH_OPTIONAL_VALUE)], name).is_some() {
            // A random ID does not repeat, and lld may take the next word for the number of threads.
            let is_known = value != Some(b"uuid") && long != b"threads";
            return arg(if is_known { Harmless } else { Unknown }, b"");
        }
        match (lookup(WITH_VALUE, name).filter(|_| !is_joined), value) {
            (Some(role), Some(value)) => return arg(role, value),
            (Some(role), None) => {
                let Some(value) = rest.next() else { return arg(Unknown, b"") };
                return Arg { role, words: vec![word.into(), value.clone()], value };
            }
            (None, _) => {}
        }
        // A letter with its value attached, unless it is more likely an unknown long option.
        let is_word = |value: &[u8]| !value.contains(&b'-') && !value.contains(&b'=');
        match (body, body.get(..1).and_then(|letter| lookup(WITH_VALUE, letter))) {
            ([b'l', b't', b'o', b'-', ..], _) => arg(Unknown, b""),
            ([b'l' | b'L' | b'z' | b'T', value @ ..], Some(role)) => arg(role, value),
            ([b'o', value @ ..], Some(role)) if !value.contains(&b'=') => arg(role, value),
            ([_, value @ ..], Some(role)) if is_word(value) => arg(role, value),
            _ => arg(Unknown, b""),
        }
    }

    pub fn path(&self) -> &Path {
        self.value.as_ref()
    }

    /// Whether a link with this argument can be cached.
    pub fn is_understood(&self) -> bool {
        match self.role {
            Unknown => false,
            // Other plugins run compilers of their own.
            Plugin => self.path().ends_with("LLVMgold.so"),
            LlvmOption => {
                let value = self.value.as_bytes();
                value == b"thinlto"
                    || PLAIN_PLUGIN_OPTIONS.iter().any(|known| value.starts_with(known.as_bytes()))
            }
            // These are standard output, or name a file after the output.
            MapFile => {
                self.value != "-" && !self.value.as_bytes().contains(&b'%') && !self.path().is_dir()
            }
            Output => self.value != "-",
            _ => true,
        }
    }

    /// The option without its value, which may be private and would make every reason unique.
    pub fn name(&self) -> String {
        self.words[0].to_string_lossy().split('=').next().unwrap_or_default().to_owned()
    }
}

impl LinkerLine {
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> LinkerLine {
        let mut words = words.into_iter();
        let mut args = Vec::<Arg>::new();
        while let Some(word) = words.next() {
            if word.is_empty() {
                continue;
            }
            let mut arg = Arg::parse(&word, &mut words);
            // Stock respells this, which GNU ld would take for a library.
            if arg.words[0].as_bytes().starts_with(b"-library-path") && arg.role == SearchDir {
                arg.words = vec!["-L".into(), arg.value.clone()];
            }
            if arg.role == Input && args.last().is_some_and(|last| last.role == Unknown) {
                arg.role = MaybeInput;
            }
            args.push(arg);
        }
        LinkerLine { args }
    }

    pub fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = &Arg> {
        self.args.iter().filter(move |arg| arg.role == role)
    }

    pub fn last(&self, role: Role) -> Option<&Path> {
        self.all(role).next_back().map(Arg::path)
    }

    pub fn output(&self) -> &Path {
        self.last(Output).unwrap_or("a.out".as_ref())
    }

    pub fn is_relocatable(&self) -> bool {
        self.last(Relocatable).is_some()
    }

    pub fn collects_garbage(&self) -> bool {
        let last = self.args.iter().rfind(|arg| matches!(arg.role, GcSections(_)));
        last.is_some_and(|arg| arg.role == GcSections(true))
    }

    /// `path` with a leading `=` or `$SYSROOT` replaced by the sysroot.
    pub fn rooted(&self, path: &OsStr) -> PathBuf {
        let bytes = path.as_bytes();
        match bytes.strip_prefix(b"=").or_else(|| bytes.strip_prefix(b"$SYSROOT")) {
            Some(rest) => self.under_sysroot(OsStr::from_bytes(rest).as_ref()),
            None => path.into(),
        }
    }

    pub fn under_sysroot(&self, path: &Path) -> PathBuf {
        match self.last(Sysroot) {
            Some(root) if !root.as_os_str().is_empty() => {
                root.join(path.strip_prefix("/").unwrap_or(path))
            }
            _ => path.to_owned(),
        }
    }

    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.args.iter().flat_map(|arg| arg.words.iter().cloned())
    }
}

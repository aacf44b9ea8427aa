//! The toolchain that called us: where its tools are, which version it is, and what names them.

pub mod caller;
pub mod environment;
pub mod libraries;
mod profile;
mod tool;

pub use profile::Profile;
pub use tool::{Tool, find_program};

use crate::cache::Watch;
use anyhow::{Context, Result};
use bstr::ByteSlice;
use libraries::Needs;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const WRAPPER: &str = "clang-linker-wrapper";

pub struct Toolchain {
    pub clang: PathBuf,
    pub major: u32,
    pub profile: Profile,
    pub lib_llvm: Option<LibLlvm>,
}

pub enum LibLlvm {
    /// The one that clang itself loads.
    Needed(PathBuf),
    /// One that lies beside a static clang, and may be of another build.
    Beside(PathBuf),
}

impl LibLlvm {
    pub fn path(&self) -> &Path {
        let (LibLlvm::Needed(path) | LibLlvm::Beside(path)) = self;
        path
    }
}

/// The version that names the directory of clang's own headers, if there is only one. That saves
/// starting clang to ask.
fn version_of_headers(lib: &Path) -> Option<u32> {
    let names = lib.join("clang").read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let mut versions = names.map(|name| first_number(name.as_bytes()));
    versions.next()?.filter(|first| versions.all(|other| other == Some(*first)))
}

/// The first number in a text such as `libLLVM.so.19.1` or `22.1.8`.
fn first_number(text: &[u8]) -> Option<u32> {
    text.fields_with(|c| !c.is_ascii_digit()).next()?.to_str().ok()?.parse().ok()
}

impl Toolchain {
    pub fn at(clang: &Path, watch: &Watch) -> Result<Toolchain> {
        let (needs, lib) = (Needs::of(clang), clang.with_file_name("../lib"));
        // The library that holds all of LLVM, not one of a build that has a library for each part.
        let is_whole = |name: &&std::ffi::OsString| {
            ["libLLVM.so", "libLLVM-"].iter().any(|p| name.as_bytes().starts_with_str(p))
        };
        let needed = needs.libraries.iter().find(is_whole);
        let named = needed.and_then(|name| first_number(name.as_bytes()));
        let major = match named.or_else(|| version_of_headers(&lib)) {
            Some(major) => major,
            None => {
                let version =
                    crate::exec::run(std::process::Command::new(clang).arg("-dumpversion"))?.stdout;
                first_number(&version)
                    .with_context(|| format!("{} gave no version", clang.display()))?
            }
        };
        watch.is_file(clang);
        let beside = || {
            let names = [format!("libLLVM-{major}.so"), "libLLVM.so".into()];
            names.map(|name| lib.join(name)).into_iter().find(|path| watch.is_file(path))
        };
        let lib_llvm = match needed {
            Some(name) => needs.locate(name, watch).map(LibLlvm::Needed),
            None => beside().map(LibLlvm::Beside),
        };
        Ok(Toolchain { clang: clang.to_owned(), major, profile: Profile::of(major), lib_llvm })
    }

    /// A tool beside clang, or else on `PATH`.
    pub fn find(&self, name: &str, watch: &Watch) -> Result<PathBuf> {
        let dirs = [self.clang.with_file_name("")];
        let versioned = || find_program(format!("{name}-{}", self.major).as_ref(), &dirs, watch);
        let beside = Some(dirs[0].join(name)).filter(|path| watch.is_file(path));
        let found = beside.or_else(versioned).or_else(|| find_program(name.as_ref(), &[], watch));
        found.with_context(|| {
            format!("cannot find {name} beside {} or on PATH", self.clang.display())
        })
    }

    /// Where the device linker looks for `-l` libraries, after the user's directories.
    pub fn device_library_dirs(&self, triple: &str) -> [PathBuf; 3] {
        let lib = self.clang.with_file_name("../lib");
        [lib.join(triple), lib.join(format!("clang/{}/lib/{triple}", self.major)), lib]
    }
}

/// Stock's wrapper for `clang`. Never one of offlink's own shims.
pub fn stock_wrapper(clang: &Path) -> Option<PathBuf> {
    let is_stock = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| {
            real.file_name().is_some_and(|name| name.as_bytes().contains_str(WRAPPER))
        })
    };
    [clang.with_file_name("")]
        .into_iter()
        .chain(libraries::dirs_in("PATH"))
        .map(|dir| dir.join(WRAPPER))
        .find(is_stock)
}

/// A CUDA tool, looked for where clang looks.
pub fn find_cuda_tool(name: &str, cuda_path: Option<&Path>, watch: &Watch) -> Result<PathBuf> {
    let given = Vec::from_iter(cuda_path.map(|root| root.join("bin")));
    let usual = || {
        ["/usr/local/cuda/bin", "/usr/lib/cuda/bin"]
            .map(|dir| Path::new(dir).join(name))
            .into_iter()
            .find(|path| watch.is_file(path))
    };
    let found = find_program(OsStr::new(name), &given, watch).or_else(usual);
    found.with_context(|| format!("cannot find {name}; pass --cuda-path, or put it on PATH"))
}

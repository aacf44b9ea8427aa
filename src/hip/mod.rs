//! HIP's default driver, which calls no wrapper: it unbundles each object, and runs lld itself.
//! The shim directory has both programs, and they hand what they do not handle to the real ones.

pub mod bundler;
pub mod lld;

use crate::invocation::become_tool;
use crate::toolchain::caller;
use crate::toolchain::libraries::dirs_in;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;

/// The program `name` that the driver would have run, had it not found offlink first.
fn real_tool(name: &str) -> Result<PathBuf> {
    let (clang, args) = caller::parent_driver().unzip();
    let args = args.unwrap_or_default();
    let prefixes = caller::option_values(&args, "-B", "--prefix").map(PathBuf::from);
    let dirs =
        prefixes.chain(dirs_in("COMPILER_PATH")).chain(clang.map(|clang| clang.with_file_name("")));
    let by_hand = || caller::chosen_or_newest(None).ok().map(|clang| clang.with_file_name(""));
    let dirs = dirs.chain(dirs_in("PATH")).chain(std::iter::once_with(by_hand).flatten());
    // Any shim, of this offlink or another, leads to a file of that name.
    let is_real = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|real| {
            real.is_file()
                && Some(&real) != std::env::current_exe().ok().as_ref()
                && !real.ends_with("offlink")
        })
    };
    dirs.map(|dir| dir.join(name))
        .find(is_real)
        .with_context(|| format!("cannot find the real {name}"))
}

/// Returns only if the real tool cannot be run.
fn run_real_tool(name: &str, args: &[OsString]) -> Result<()> {
    become_tool(&real_tool(name)?, args)
}

//! The environment variables that tools are known to read.

use crate::toolchain::{WRAPPER, libraries::dirs_in};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// A name that ends in `_` stands for all that begin so.
pub const OF_CUDA_TOOLS: &[&str] = &["PTXAS_", "NVLINK_"];
pub const OF_LINKERS: &[&str] = &[
    "LD_LIBRARY_PATH",
    "LD_RUN_PATH",
    "LD_PRELOAD",
    "LD_AUDIT",
    "LIBRARY_PATH",
    "LDEMULATION",
    "GNUTARGET",
    "LLD_",
    "MOLD_",
    "SOURCE_DATE_EPOCH",
    "ELF_PACKAGE_METADATA",
    "COLLECT_NO_DEMANGLE",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_MESSAGES",
];
pub const OF_CLANG: &[&str] = &[
    "CCC_OVERRIDE_OPTIONS",
    "LLD_",
    "ELF_PACKAGE_METADATA",
    "ROCM_PATH",
    "HIP_PATH",
    "HIP_DEVICE_LIB_PATH",
    "OFFLOAD_BUNDLER_",
    "COMPRESSED_BUNDLE_FORMAT_VERSION",
];
/// These only choose among tools, which keys otherwise name by content.
const SEARCH_PATHS: &[&str] = &["PATH", "COMPILER_PATH"];
pub const ALL: [&[&str]; 4] = [OF_LINKERS, OF_CLANG, OF_CUDA_TOOLS, SEARCH_PATHS];

pub fn variables(lists: &[&[&str]]) -> BTreeMap<OsString, OsString> {
    let is_listed = |name: &[u8]| {
        let mut known = lists.iter().flat_map(|list| list.iter()).map(|known| known.as_bytes());
        known.any(|known| name == known || known.ends_with(b"_") && name.starts_with(known))
    };
    let mut found: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| is_listed(name.as_encoded_bytes())).collect();
    // The launcher adds our shim to it, which is no difference from a link through -B.
    if let Some((name, _)) = found.remove_entry(&OsString::from("COMPILER_PATH")) {
        let dirs: Vec<_> = dirs_in("COMPILER_PATH")
            .into_iter()
            .filter(|dir| dir.join(WRAPPER).read_link().ok() != std::env::current_exe().ok())
            .collect();
        found.extend(
            std::env::join_paths(&dirs).ok().filter(|_| !dirs.is_empty()).map(|list| (name, list)),
        );
    }
    found
}

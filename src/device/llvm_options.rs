//! Which `-mllvm` options libLLVM itself knows.

use crate::kinds;
use crate::session::Session;
use anyhow::Result;
use bstr::{BString, ByteSlice};

/// Stock's tools add options of their own to LLVM's. The C API would ignore those in silence, and
/// those for LLVM's own LTO driver, which offlink does not use.
pub fn unknown_option(session: &Session, options: &[BString]) -> Result<Option<BString>> {
    if options.is_empty() || !session.has_lib_llvm() {
        return Ok(None);
    }
    let library = session.lib_llvm()?;
    let key = kinds::LLVM_OPTIONS.key().field("LLVM", &library.identity()).finish();
    let help = session.cached(&key, || {
        Ok(crate::exec::run(crate::exec::own_command(["llvm-options"]).arg(&library.path))?.stdout)
    })?;
    fn name(option: &[u8]) -> &[u8] {
        option
            .trim_start_with(|c| c == ' ' || c == '-')
            .fields_with(|c| " =[".contains(c))
            .next()
            .unwrap_or_default()
    }
    let is_known = |option: &&BString| {
        !name(option).contains_str("lto")
            && help.lines().any(|line| line.starts_with(b"  -") && name(line) == name(option))
    };
    Ok(options.iter().find(|option| !is_known(option)).cloned())
}

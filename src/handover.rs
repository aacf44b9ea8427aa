//! Which of the wrapper's links offlink leaves to stock, before it has looked at any input.

use crate::args::Request;
use crate::args::linker::Role;
use crate::cache::Kind;
use crate::invocation::become_tool;
use crate::session::{ForStock, Session};
use crate::toolchain;
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::ffi::OsString;
use std::path::Path;

/// Stock's help text.
static WRAPPER_HELP: Kind = crate::kinds::helper("host_link", "wrapper options");

/// Fails with [`ForStock`] if offlink does not handle this link.
pub fn check(session: &Session, request: &Request) -> Result<()> {
    let (toolchain, host) = (&session.toolchain, request.host_triple());
    let is_known_host = host.contains("-linux")
        && (host.starts_with("x86_64-") || host.starts_with("aarch64-"))
        && !host.ends_with("x32");
    let reason = (!toolchain.profile.is_handled)
        .then(|| format!("LLVM {}", toolchain.major))
        .or(request.for_stock.clone())
        .or((!is_known_host && !request.fatbin_only).then(|| format!("host {host}")))
        .or_else(|| Some(format!("option {}", option_of_stocks(session, request)?)));
    reason.map_or(Ok(()), |reason| Err(ForStock(reason).into()))
}

/// An option that offlink would pass to the host linker, but that this toolchain's wrapper takes.
fn option_of_stocks(session: &Session, request: &Request) -> Option<String> {
    let mut unknown = request.host.all(Role::Unknown).map(|arg| arg.name()).peekable();
    unknown.peek().filter(|_| !session.toolchain.profile.is_llvm_14)?;
    let stock = session.tool(&toolchain::stock_wrapper(&session.toolchain.clang)?).ok()?;
    let key = WRAPPER_HELP.key().field("wrapper", &stock.identity()).finish();
    let help: BString = session
        .cached(&key, || Ok(crate::exec::run(stock.command().arg("--help-hidden"))?.stdout))
        .ok()?;
    let listed: Vec<_> = help
        .lines()
        .filter_map(|line| line.strip_prefix(b"  ")?.fields_with(|c| " =".contains(c)).next())
        .collect();
    unknown.find(|name| name.starts_with("--") && listed.contains(&name.as_bytes()))
}

/// Returns only if stock cannot be run.
pub fn run_stock(clang: &Path, args: &[OsString]) -> Result<()> {
    let stock = toolchain::stock_wrapper(clang).with_context(|| {
        format!("there is no {} beside {} to hand the link to", toolchain::WRAPPER, clang.display())
    })?;
    become_tool(&stock, args)
}

//! Whether a libLLVM that lies beside a static clang was built from the same sources.

use super::Session;
use crate::cache::Kind;
use crate::format::bitcode;
use crate::kinds;
use crate::llvm::Job;
use crate::llvm::worker::Setup;
use anyhow::Result;
use std::path::Path;

static VERDICT: Kind = kinds::helper("summary", "same build");

/// Each writes a small module as bitcode, into which LLVM puts its exact version and revision.
pub(super) fn is_clangs_own(session: &Session, library: &Path) -> Result<bool> {
    let (clang, library) = (session.clang()?, session.tool(library)?);
    let key = VERDICT.key().field("tools", &[clang.identity(), library.identity()]).finish();
    session.cached(&key, || {
        let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        // Named without its directory, which would be cut out of the bitcode that clang prints.
        session.scratch.write("probe.c", b"int probe;")?;
        let compile = |action: &str| {
            let args = ["-cc1", "-triple", &triple, action, "-o", "-", "probe.c"];
            let dir = session.scratch.dir();
            anyhow::Ok(session.run(clang.command().args(args).current_dir(dir))?.stdout)
        };
        let (text, clangs) = (compile("-emit-llvm")?, compile("-emit-llvm-bc")?);
        let setup = Setup { library: library.path.clone(), options: Vec::new() };
        match session.workers.run(&setup, &Job::Assemble(text)) {
            Ok(own) => Ok(bitcode::producer(&own.bytes).ok() == Some(bitcode::producer(&clangs)?)),
            Err(error) if error.is::<crate::llvm::Rejected>() => Ok(false),
            Err(error) => Err(error),
        }
    })
}

//! Reads and compiles modules with clang and the device linker, for toolchains without a shared
//! libLLVM and for options that only the linker knows.

use crate::args::response;
use crate::exec::{self, Scratch, joined};
use crate::format::symbols;
use crate::llvm::{self, Output, Product, Source};
use crate::resolve::Fate;
use crate::toolchain::Tool;
use crate::ui;
use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::Arc;

const RESULT: &str = "unit.out";

#[derive(Clone, Serialize, Deserialize)]
pub struct Programs {
    pub clang: Arc<Tool>,
    pub triple: String,
    /// For the linker.
    pub options: Vec<OsString>,
    pub product: Product,
}

/// clang, set to read IR and write it out again untouched.
fn converter(clang: &Tool, triple: &str, action: &str, dir: &Scratch) -> Command {
    let mut command = clang.command();
    command.args(["-cc1", "-triple", triple, "-x", "ir", "-disable-llvm-passes", "-w", action]);
    command.current_dir(dir.dir());
    command
}

pub(super) fn disassemble(
    clang: &Tool,
    triple: &str,
    modules: &[BString],
    scratch: &Scratch,
) -> Result<Vec<BString>> {
    let dir = Scratch::temporary_in(scratch.dir())?;
    // The text begins with the file's name, which is to be the same every time.
    let files: Vec<_> = (0..modules.len()).map(|number| format!("{number}.bc")).collect();
    files.iter().zip(modules).try_for_each(|(file, bitcode)| dir.write(file, bitcode).map(drop))?;
    exec::run(converter(clang, triple, "-emit-llvm", &dir).args(files))?;
    (0..modules.len()).map(|number| dir.read(&format!("{number}.ll"))).collect()
}

impl Programs {
    pub(super) fn compile(
        &self,
        linker: &Tool,
        source: &Source,
        scratch: &Scratch,
        verbose: bool,
    ) -> Result<Output> {
        let dir = Scratch::temporary_in(scratch.dir())?;
        let run = |command: &mut Command| {
            if verbose {
                ui::relay(exec::describe(command).as_bytes());
            }
            exec::run(command.current_dir(dir.dir()).env("TMPDIR", dir.dir()))
        };
        let (mut args, mut kept) = (Vec::<OsString>::new(), Vec::new());
        match source {
            Source::Unit { text, exposed } => {
                dir.write("unit.ll", text)?;
                run(converter(&self.clang, &self.triple, "-emit-llvm-bc", &dir).arg("unit.ll"))?;
                args.push("unit.bc".into());
                kept.extend(exposed);
            }
            Source::Modules(modules) => {
                for (number, module) in modules.iter().enumerate() {
                    args.push(format!("{number}.bc").into());
                    dir.write(format!("{number}.bc"), &module.code)?;
                    let fates =
                        module.fates.iter().filter(|(_, fate)| matches!(fate, Fate::Kept { .. }));
                    kept.extend(fates.map(|(name, _)| name));
                }
            }
        }
        // The linker would drop what is hidden, since it sees no other unit that needs it.
        if self.triple.starts_with("nvptx") {
            // The nvlink wrapper forgets a `-u`, but not what an object refers to.
            dir.write("kept.o", &symbols::cubin_that_needs(kept)?)?;
            args.push("kept.o".into());
        } else {
            args.extend(
                kept.into_iter().flat_map(|name| ["-u".into(), OsStr::from_bytes(name).into()]),
            );
        }
        args.extend(match self.product {
            Product::Ptx => ["--lto-emit-asm".into(), "-o".into(), RESULT.into()],
            Product::Bitcode | Product::Text => {
                ["--lto-emit-llvm".into(), "-o".into(), RESULT.into()]
            }
            // It then stops before linking, and so does not mind what is undefined.
            Product::Object => {
                [joined("--lto-obj-path=", RESULT), "--thinlto-index-only".into(), "-shared".into()]
            }
        });
        dir.write("arguments", &response::join(&args))?;
        // Not every nvlink wrapper reads a response file, and few units need one.
        let args = if args.len() > 1000 { vec!["@arguments".into()] } else { args };
        let diagnostics = run(linker.command().args(&self.options).args(args))?.all();
        let mut bytes = dir.read(RESULT)?;
        if self.product == Product::Text {
            bytes = disassemble(&self.clang, &self.triple, &[bytes], scratch)?.swap_remove(0);
        }
        Ok(Output { diagnostics, bytes: self.checked(bytes, source)? })
    }

    fn checked(&self, bytes: BString, source: &Source) -> Result<BString> {
        match (self.product, source) {
            (Product::Object, _) => {
                symbols::read_elf(&bytes).context("the linker wrote a damaged object")?;
                Ok(bytes)
            }
            (Product::Ptx, Source::Unit { .. }) => Ok(llvm::finish_unit_ptx(&bytes)),
            _ => Ok(bytes),
        }
    }
}

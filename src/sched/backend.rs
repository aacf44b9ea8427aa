//! The two ways to have LLVM read and compile a module: in a worker process that has loaded the
//! toolchain's libLLVM, or by the toolchain's own programs.

use super::programs::{self, Programs};
use super::work::{Action, Work};
use crate::cache::KeyBuilder;
use crate::exec::Slot;
use crate::llvm::{Codegen, Compile, Job, Product, Source};
use crate::session::Session;
use crate::toolchain::Tool;
use anyhow::Result;
use bstr::BString;
use std::ffi::OsString;
use std::sync::Arc;

/// Optimises modules, and generates their code.
pub enum Backend {
    Library { library: Arc<Tool>, options: Vec<BString>, codegen: Codegen },
    Programs { linker: Arc<Tool>, programs: Programs },
}

impl Backend {
    /// `options` are for `linker`, and say how to optimise.
    pub fn programs(
        session: &Session,
        linker: Arc<Tool>,
        options: Vec<OsString>,
        codegen: &Codegen,
    ) -> Result<Backend> {
        let (triple, product) = (codegen.triple.clone(), codegen.product);
        let programs = Programs { clang: session.clang()?, triple, options, product };
        Ok(Backend::Programs { linker, programs })
    }

    pub fn product(&self) -> Product {
        match self {
            Backend::Library { codegen, .. } => codegen.product,
            Backend::Programs { programs, .. } => programs.product,
        }
    }

    /// Adds all that a result depends on, but for its source.
    pub fn add_to_key(&self, key: KeyBuilder) -> KeyBuilder {
        match self {
            Backend::Library { library, options, codegen } => key
                .field("LLVM", &library.identity())
                .field("options", options)
                .field("codegen", codegen),
            Backend::Programs { linker, programs } => key
                .field("programs", &[linker.identity(), programs.clang.identity()])
                .field("options", &programs.options)
                .field("codegen", &(&programs.triple, programs.product)),
        }
    }

    pub fn work(&self, source: Source) -> Work {
        match self {
            Backend::Library { library, options, codegen } => {
                let job = Job::Compile(Compile { source, codegen: codegen.clone() });
                Work {
                    tool: library.clone(),
                    action: Action::Llvm { options: options.clone(), job },
                }
            }
            Backend::Programs { linker, programs } => {
                // Another node checks the files of the work's tool, so these must include clang's.
                let mut tool = Tool::clone(linker);
                tool.files.extend(programs.clang.files.iter().cloned());
                Work {
                    tool: Arc::new(tool),
                    action: Action::Programs { programs: programs.clone(), source },
                }
            }
        }
    }
}

/// Prints bitcode as text. No option bears on that, so libLLVM does it wherever there is one.
pub struct Reader {
    pub tool: Arc<Tool>,
    is_library: bool,
}

impl Reader {
    pub fn of(session: &Session) -> Result<Reader> {
        let is_library = session.has_lib_llvm();
        Ok(Reader {
            tool: if is_library { session.lib_llvm() } else { session.clang() }?,
            is_library,
        })
    }

    /// How many modules are worth reading in one go. Starting clang takes as long as reading ten.
    pub fn batch_size(&self) -> usize {
        if self.is_library { 1 } else { 32 }
    }

    pub fn read(
        &self,
        session: &Session,
        slot: &Slot,
        triple: &str,
        modules: Vec<BString>,
    ) -> Result<Vec<BString>> {
        if !self.is_library {
            return programs::disassemble(&self.tool, triple, &modules, &session.scratch);
        }
        let read = |bitcode| Ok(session.run_llvm(slot, &Job::Disassemble(bitcode))?.bytes);
        modules.into_iter().map(read).collect()
    }
}

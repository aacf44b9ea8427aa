//! Work that needs LLVM. It runs in worker processes on the toolchain's own libLLVM, which keeps
//! LLVM's global options, memory and crashes away from the link. A job is bytes in, bytes out.

mod compile;
mod host_bitcode;
mod merge;
mod pool;
pub mod worker;

pub use host_bitcode::HostBitcode;
pub use pool::{Pools, WorkerFailed};

use crate::resolve::Fate;
use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Bitcode to text, with local values numbered.
    Disassemble(BString),
    Compile(Compile),
    /// Host bitcode to an encoded [`HostBitcode`].
    ReadHost(BString),
    /// Host bitcode to the same without its device code.
    StripHost(BString),
}

/// A job's result, and what LLVM or a tool printed meanwhile.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Output {
    pub bytes: BString,
    pub diagnostics: BString,
}

/// Link-time optimisation and code generation.
#[derive(Serialize, Deserialize)]
pub struct Compile {
    pub modules: Vec<Input>,
    /// A unit need not have the bytes that stock would give it.
    pub is_unit: bool,
    pub codegen: Codegen,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Codegen {
    pub triple: String,
    pub cpu: String,
    pub features: String,
    pub opt_level: u8,
    pub product: Product,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Product {
    Object,
    Ptx,
    /// Optimised bitcode, for the runtime to compile.
    Bitcode,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// Bitcode or text.
    pub code: BString,
    /// What becomes of each of its global definitions.
    pub fates: Vec<(BString, Fate)>,
}

impl Job {
    /// A generous guess at the memory that the job needs.
    pub fn memory(&self) -> u64 {
        let expanded =
            |code: &BString| code.len() as u64 * if code.starts_with(b"BC") { 60 } else { 15 };
        (64 << 20)
            + match self {
                Job::Compile(compile) => {
                    compile.modules.iter().map(|input| expanded(&input.code)).sum()
                }
                Job::Disassemble(code) | Job::ReadHost(code) | Job::StripHost(code) => {
                    expanded(code)
                }
            }
    }
}

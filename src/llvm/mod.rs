//! Work that needs LLVM. It runs in worker processes on the toolchain's own libLLVM, which keeps
//! LLVM's global options, memory and crashes away from the link. A job is bytes in, bytes out.

mod compile;
mod host_bitcode;
mod machines;
mod merge;
mod pool;
pub mod worker;

pub use compile::finish_unit_ptx;
pub use host_bitcode::HostBitcode;
pub use pool::{Pools, Rejected, WorkerFailed};

use crate::resolve::Fate;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Bitcode to text, with local values numbered.
    Disassemble(BString),
    /// Text for this machine to bitcode, with a symbol table.
    Assemble(BString),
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
    pub source: Source,
    pub codegen: Codegen,
}

#[derive(Serialize, Deserialize)]
pub enum Source {
    /// One module of text, and the symbols that its object must keep.
    Unit { text: BString, exposed: Vec<BString> },
    /// All the bitcode of an image, which is to get stock's very bytes.
    Modules(Vec<Input>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Codegen {
    pub triple: String,
    pub cpu: String,
    pub features: String,
    /// Such as `lto<O3>`.
    pub pipeline: String,
    /// Whether straight-line code is vectorised, as loops always are.
    pub vectorises: bool,
    /// The optimisation level of code generation.
    pub level: u8,
    pub product: Product,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Product {
    Object,
    Ptx,
    /// Optimised bitcode, for the runtime to compile.
    Bitcode,
    /// Optimised IR, for code to be generated from later.
    Text,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub code: BString,
    /// What becomes of each of its global definitions.
    pub fates: Vec<(BString, Fate)>,
}

impl Source {
    pub fn size(&self) -> usize {
        match self {
            Source::Unit { text, .. } => text.len(),
            Source::Modules(modules) => modules.iter().map(|module| module.code.len()).sum(),
        }
    }

    /// A generous guess at the memory that compiling it needs.
    pub fn memory(&self) -> u64 {
        let expansion = if matches!(self, Source::Unit { .. }) { 15 } else { BITCODE_EXPANSION };
        BASE_MEMORY + self.size() as u64 * expansion
    }
}

const BASE_MEMORY: u64 = 64 << 20;
const BITCODE_EXPANSION: u64 = 60;

impl Job {
    /// Whether it needs a worker to itself. LLVM schedules this intrinsic by counters that it never
    /// resets, so one module would change the next one's code.
    fn leaves_traces(&self) -> bool {
        let has_it = |code: &BString| code.contains_str("llvm.amdgcn.iglp.opt");
        match self {
            Job::Compile(Compile { source: Source::Unit { text, .. }, .. }) => has_it(text),
            Job::Compile(Compile { source: Source::Modules(modules), .. }) => {
                modules.iter().any(|module| has_it(&module.code))
            }
            _ => false,
        }
    }

    /// A generous guess at the memory that the job needs.
    pub fn memory(&self) -> u64 {
        match self {
            Job::Compile(compile) => compile.source.memory(),
            Job::Disassemble(code)
            | Job::Assemble(code)
            | Job::ReadHost(code)
            | Job::StripHost(code) => BASE_MEMORY + code.len() as u64 * BITCODE_EXPANSION,
        }
    }
}

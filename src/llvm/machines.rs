//! LLVM's target machines. One for AMD takes a tenth of a small unit's time to fill its tables, so
//! a worker keeps that for its next unit.

use super::{Compile, Source};
use crate::ffi::{Llvm, Machine, Module};
use crate::format::target::{Family, Target};
use anyhow::Result;
use bstr::ByteSlice;
use llvm_sys::target_machine::{LLVMCodeGenOptLevel::*, LLVMCodeModel::*};

/// LLVM copies such attributes of a function into the machine, where the next module would see them.
const FAST_MATH: &str = "-fp-math\"=\"true\"";

#[derive(PartialEq)]
struct Choice {
    target: Target,
    features: String,
    level: u8,
    code_model: Option<u64>,
}

/// One that a job has to itself, until it gives it back.
pub struct Lent {
    pub machine: Machine,
    choice: Choice,
    is_reusable: bool,
}

#[derive(Default)]
pub struct Machines {
    kept: Option<Lent>,
}

impl Machines {
    /// A machine that compiles `module` just as a new one would.
    pub fn lend(&mut self, llvm: &'static Llvm, job: &Compile, module: &Module) -> Result<Lent> {
        let choice = Choice {
            target: Target { triple: job.codegen.triple.clone(), arch: job.codegen.cpu.clone() },
            features: job.codegen.features.clone(),
            level: job.codegen.level,
            code_model: module.numeric_flag("Code Model"),
        };
        let is_reusable = choice.target.family() == Some(Family::Amdgpu)
            && matches!(&job.source, Source::Unit { text, .. } if !text.contains_str(FAST_MATH));
        match self.kept.take_if(|kept| is_reusable && kept.choice == choice) {
            Some(kept) => Ok(kept),
            None => Ok(Lent { machine: choice.make(llvm)?, choice, is_reusable }),
        }
    }

    /// `module` is what it has compiled.
    pub fn give_back(&mut self, lent: Lent, module: &Module) {
        // A machine never forgets the addresses of that list's members, which others may get.
        if lent.is_reusable && module.global(b"llvm.used").is_none() {
            self.kept = Some(lent);
        }
    }
}

impl Choice {
    fn make(&self, llvm: &'static Llvm) -> Result<Machine> {
        let Choice { target, features, .. } = self;
        let backend = match target.family() {
            Some(Family::Amdgpu) => "AMDGPU",
            Some(Family::Nvptx) => "NVPTX",
            _ if target.machine() == "aarch64" => "AArch64",
            _ => "X86",
        };
        let level = match self.level {
            0 => LLVMCodeGenLevelNone,
            1 => LLVMCodeGenLevelLess,
            2 => LLVMCodeGenLevelDefault,
            _ => LLVMCodeGenLevelAggressive,
        };
        let code_model = match self.code_model {
            Some(0) => LLVMCodeModelTiny,
            Some(1) => LLVMCodeModelSmall,
            Some(3) => LLVMCodeModelMedium,
            Some(4) => LLVMCodeModelLarge,
            _ => LLVMCodeModelDefault,
        };
        llvm.machine(backend, [&target.triple, &target.arch, features], level, code_model)
    }
}

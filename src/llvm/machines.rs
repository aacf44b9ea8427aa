//! LLVM's target machines. One for AMD takes a tenth of a small unit's time to fill its tables, so
//! a worker keeps that for its next unit.

use super::{Compile, Source};
use crate::ffi::{Llvm, Machine, Module};
use crate::format::target::{Family, Target};
use anyhow::Result;
use bstr::ByteSlice;
use llvm_sys::target_machine::{LLVMCodeGenOptLevel::*, LLVMCodeModel::*};
use std::rc::Rc;

/// LLVM copies such attributes of a function into the machine, where the next module would see them.
const FAST_MATH: &str = "-fp-math\"=\"true\"";

#[derive(PartialEq)]
struct Choice {
    target: Target,
    features: String,
    level: u8,
    code_model: Option<u64>,
}

#[derive(Default)]
pub struct Machines {
    kept: Option<(Choice, Rc<Machine>)>,
}

impl Machines {
    /// A machine that compiles `module` just as a new one would.
    pub fn get(
        &mut self,
        llvm: &'static Llvm,
        job: &Compile,
        module: &Module,
    ) -> Result<Rc<Machine>> {
        let choice = Choice {
            target: Target { triple: job.codegen.triple.clone(), arch: job.codegen.cpu.clone() },
            features: job.codegen.features.clone(),
            level: job.codegen.level,
            code_model: module.numeric_flag("Code Model"),
        };
        let may_share = choice.target.family() == Some(Family::Amdgpu)
            && matches!(&job.source, Source::Unit { text, .. } if !text.contains_str(FAST_MATH));
        if let Some((_, machine)) = self.kept.as_ref().filter(|kept| may_share && kept.0 == choice)
        {
            return Ok(machine.clone());
        }
        let machine = Rc::new(choice.make(llvm)?);
        if may_share {
            self.kept = Some((choice, machine.clone()));
        }
        Ok(machine)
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

//! Optimises merged modules and generates their code.

use super::machines::Machines;
use super::{Compile, Product, Source, merge};
use crate::ffi::{Constant, Llvm, Machine, Module};
use crate::format::ptx;
use crate::format::target::{Family, Target};
use crate::ir::RESERVED_PREFIX;
use anyhow::Result;
use bstr::BString;
use llvm_sys::LLVMLinkage::LLVMPrivateLinkage;
use llvm_sys::target_machine::LLVMCodeGenFileType::*;
use std::collections::BTreeMap;

const DEFAULT_PRIORITY: u64 = 65535;
const STRUCTOR_LISTS: [(&[u8], &str); 2] =
    [(b"llvm.global_ctors", ".init_array"), (b"llvm.global_dtors", ".fini_array")];

pub fn compile(llvm: &'static Llvm, machines: &mut Machines, job: &Compile) -> Result<BString> {
    let context = llvm.context();
    context.merge_debug_types();
    let mut module = match &job.source {
        Source::Unit { text, .. } => context.parse(text)?,
        Source::Modules(modules) => merge::merge(&context, modules)?,
    };
    context.discard_value_names(true);
    module.verify()?;
    let lent = machines.lend(llvm, job, &module)?;
    let product = optimise_and_generate(&mut module, &lent.machine, job)?;
    machines.give_back(lent, &module);
    Ok(product)
}

fn optimise_and_generate(module: &mut Module, machine: &Machine, job: &Compile) -> Result<BString> {
    let target = Target::new(&job.codegen.triple, "");
    module.run_passes(&job.codegen.pipeline, job.codegen.vectorises, machine)?;
    match job.codegen.product {
        Product::Bitcode => Ok(module.to_bitcode()),
        Product::Text => Ok(module.to_text()),
        Product::Ptx => {
            let ptx = ptx::renumber_calls(&module.emit(machine, LLVMAssemblyFile)?);
            let is_unit = matches!(job.source, Source::Unit { .. });
            Ok(if is_unit { finish_unit_ptx(&ptx) } else { ptx.into() })
        }
        Product::Object => {
            let has_structors =
                STRUCTOR_LISTS.iter().any(|(list, _)| module.global(list).is_some());
            if has_structors && target.family() == Some(Family::Amdgpu) {
                // It makes the kernels that walk the arrays, and must still find the lists.
                module.run_passes("amdgpu-lower-ctor-dtor", false, machine)?;
            }
            STRUCTOR_LISTS
                .iter()
                .for_each(|(list, section)| lower_structors(module, list, section));
            module.emit(machine, LLVMObjectFile)
        }
    }
}

/// What either back end does to a unit's PTX.
pub fn finish_unit_ptx(ptx: &[u8]) -> BString {
    ptx::sort_variables(&ptx::pack_shared_elements(ptx, RESERVED_PREFIX)).into()
}

/// Writes a list of constructors or destructors out as arrays. The C API's target machines would
/// put them in `.ctors`, which the AMDGPU runtime and lld never run.
fn lower_structors(module: &mut Module, list_name: &[u8], section: &str) {
    let Some(list) = module.global(list_name) else { return };
    let mut by_priority = BTreeMap::<_, Vec<_>>::new();
    for entry in list.initializer().iter().flat_map(|entries| entries.operands()) {
        if let [priority, function, key] = entry.operands()[..]
            && function.as_global().is_some()
            && key.as_global().is_none_or(|key| !key.is_declaration())
        {
            by_priority
                .entry(priority.as_number().unwrap_or(DEFAULT_PRIORITY))
                .or_default()
                .push(function);
        }
    }
    for (priority, functions) in by_priority {
        if let Some(functions) = Constant::array(&functions) {
            let array = module.add_variable(b"", functions, list.address_space());
            array.set_linkage(LLVMPrivateLinkage);
            let suffix =
                if priority == DEFAULT_PRIORITY { String::new() } else { format!(".{priority}") };
            array.place(&format!("{section}{suffix}"));
        }
    }
    module.delete_variable(list_name);
}

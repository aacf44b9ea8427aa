//! Checks, from finished AMD objects, that each kernel has all that the callees behind its pointers
//! may use. Hardware checks none of this.

use crate::format::{Elf, amdgpu_note};
use crate::ir::scaffold::{LAYOUT, PROBE, Registers};
use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};
use object::{Object, ObjectSection, ObjectSymbol};
use rmpv::Value;
use std::collections::BTreeSet;

/// What a kernel is launched with, by its descriptor and its entry in the note.
#[derive(Debug)]
struct Allowance {
    registers: Registers,
    /// Each must be at least as large in a caller as in a probe.
    amounts: [(&'static str, u64); 9],
    workgroup_memory: u64,
    hidden_arguments: BTreeSet<String>,
}

/// What the functions of one unit need.
#[derive(Debug)]
pub struct Needs {
    probe: Allowance,
    layout: Vec<u32>,
}

impl Needs {
    pub fn of(callees: &[u8]) -> Result<Needs> {
        let probe = allowances(callees)?.into_iter().find(|(name, _)| name == PROBE);
        Ok(Needs { probe: probe.context("a unit has no probe")?.1, layout: layout(callees)? })
    }
}

pub fn most_registers(needs: &[Needs]) -> Registers {
    let most = |count: fn(&Registers) -> u64| {
        needs.iter().map(|needs| count(&needs.probe.registers)).max().unwrap_or(0)
    };
    Registers {
        vector: most(|registers| registers.vector),
        accumulator: most(|registers| registers.accumulator),
        scalar: most(|registers| registers.scalar),
    }
}

/// `reaches_pointer` says, of a kernel of `callers`, whether it can get to a call through a pointer.
pub fn check(
    callers: &[u8],
    reaches_pointer: impl Fn(&BString) -> bool,
    needs: &[Needs],
) -> Result<()> {
    let (mut kernels, own_layout) = (allowances(callers)?, layout(callers)?);
    kernels.retain(|(name, _)| reaches_pointer(name));
    for Needs { probe, layout } in needs {
        ensure!(
            own_layout.get(1..) == layout.get(1..),
            "units disagree on an offset in shared memory"
        );
        for (name, kernel) in &kernels {
            let size = layout.first().copied().unwrap_or(0);
            ensure!(kernel.workgroup_memory >= size.into(), "{name} has too little shared memory");
            for ((what, has), (_, needed)) in kernel.amounts.iter().zip(probe.amounts) {
                ensure!(*has >= needed, "{name} has too small a {what}");
            }
            if let Some(missing) =
                probe.hidden_arguments.difference(&kernel.hidden_arguments).next()
            {
                bail!("{name} lacks the argument {missing}");
            }
        }
    }
    Ok(())
}

fn layout(object: &[u8]) -> Result<Vec<u32>> {
    let bytes = symbol_bytes(&Elf::parse(object)?, LAYOUT.as_bytes()).unwrap_or_default();
    Ok(bytes.as_chunks().0.iter().map(|number| u32::from_le_bytes(*number)).collect())
}

fn symbol_bytes<'a>(file: &Elf<'a>, name: &[u8]) -> Option<&'a [u8]> {
    let symbol = file.symbol_by_name_bytes(name)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    section.data_range(symbol.address(), symbol.size()).ok()?
}

fn allowances(object: &[u8]) -> Result<Vec<(BString, Allowance)>> {
    let (file, target) = (Elf::parse(object)?, amdgpu_note::target_id(object)?);
    let notes = amdgpu_note::read(object)?;
    let kernels = notes.iter().filter_map(|(_, note)| note["amdhsa.kernels"].as_array()).flatten();
    let read = |kernel: &Value| {
        let descriptor = kernel[".symbol"].as_slice().and_then(|name| symbol_bytes(&file, name));
        let descriptor = descriptor.and_then(|bytes| bytes.try_into().ok());
        let allowance =
            allowance(kernel, descriptor.context("a kernel has no descriptor")?, &target);
        Ok((kernel[".name"].as_slice().unwrap_or_default().into(), allowance))
    };
    kernels.map(read).collect()
}

/// LLVM's "AMDGPU usage" gives the descriptor's fields.
fn allowance(kernel: &Value, descriptor: &[u8; 64], target: &str) -> Allowance {
    let word = |offset: usize| u64::from(u32::from_le_bytes(descriptor.as_chunks().0[offset / 4]));
    let count = |field: &str| kernel[field].as_u64().unwrap_or(0);
    let processor =
        target.split("--").nth(1).unwrap_or_default().split(':').next().unwrap_or_default();
    let is_gfx9 = processor.starts_with("gfx9");
    // From gfx90a on, accumulators follow the vector registers in one file, and count among them.
    let has_one_file = is_gfx9 && processor >= "gfx90a" && !processor.starts_with("gfx90c");
    let accumulator = count(".agpr_count");
    // The scalar count includes registers for special uses. `check` shows if this takes off too many.
    let special = if processor.starts_with("gfx1") { 2 } else { 6 };
    let kinds = kernel[".args"].as_array().into_iter().flatten();
    let kinds = kinds.filter_map(|argument| argument[".value_kind"].as_str());
    Allowance {
        registers: Registers {
            vector: count(".vgpr_count") - if has_one_file { accumulator } else { 0 },
            accumulator,
            scalar: count(".sgpr_count").saturating_sub(special),
        },
        amounts: [
            ("count of vector registers", count(".vgpr_count")),
            ("count of accumulators", accumulator),
            ("count of scalar registers", count(".sgpr_count")),
            ("block of vector registers", word(48) & 0x3f),
            ("block of scalar registers", word(48) >> 6 & 0xf),
            ("offset of accumulators", if is_gfx9 { word(44) & 0x3f } else { 0 }),
            ("fixed stack", word(4).min(count(".private_segment_fixed_size"))),
            ("dynamic stack", word(56) >> 11 & 1),
            ("dynamic stack", (kernel[".uses_dynamic_stack"].as_bool() == Some(true)).into()),
        ],
        workgroup_memory: word(0).min(count(".group_segment_fixed_size")),
        hidden_arguments: kinds
            .filter(|kind| kind.as_bytes().starts_with_str("hidden_") && *kind != "hidden_none")
            .map(str::to_owned)
            .collect(),
    }
}

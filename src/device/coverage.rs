//! Checks, from finished AMD objects, that each kernel has all that its callees in other units
//! may use. Hardware checks none of this.

use crate::format::target::Target;
use crate::format::{Elf, amdgpu_note};
use crate::ir::by_name::{self, Usage};
use crate::ir::scaffold::{LAYOUT, PROBE, Registers};
use crate::kernels::{Figures, amdgpu};
use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};
use object::{Object, ObjectSection, ObjectSymbol};
use rmpv::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What a kernel is launched with, by its descriptor and its entry in the note.
#[derive(Debug)]
pub struct Allowance {
    pub(super) usage: Usage,
    pub(super) figures: Figures,
    /// Each must be at least as large in a caller as in a probe.
    amounts: [(&'static str, u64); 9],
    /// A bit for each value that the hardware is to put in a register at launch.
    inputs: u64,
    work_item_axes: u64,
    workgroup_memory: u64,
    hidden_arguments: BTreeSet<String>,
}

/// What the functions of one unit need.
#[derive(Debug)]
pub struct Needs {
    probe: Allowance,
    layout: Vec<u32>,
    /// For each function that kernels call by name.
    pub by_name: Vec<Allowance>,
}

impl Needs {
    /// `named` is how many of its functions kernels call by name.
    pub fn of(callees: &[u8], named: usize) -> Result<Needs> {
        let mut probes = allowances(callees)?;
        let mut take = |name: &str| probes.remove(name.as_bytes()).context("a probe is missing");
        Ok(Needs {
            probe: take(PROBE)?,
            layout: layout(callees)?,
            by_name: (0..named).map(|n| take(&by_name::probe_name(n))).collect::<Result<_>>()?,
        })
    }

    /// For each variable of the common memory, its size with any padding. Dynamic memory has none.
    pub fn sizes(&self) -> impl Iterator<Item = u32> {
        let size = |offset: &u32| {
            self.layout
                .iter()
                .filter(|end| **end > *offset && **end != u32::MAX)
                .min()
                .map_or(0, |end| end - offset)
        };
        self.layout.iter().skip(1).map(size)
    }
}

impl Allowance {
    /// Fails unless this, which is the kernel `name`'s, has all that `probe` has.
    pub(super) fn cover(&self, name: &BString, probe: &Allowance) -> Result<()> {
        for ((what, has), (_, needed)) in self.amounts.iter().zip(probe.amounts) {
            ensure!(*has >= needed, "{name} has too small a {what}");
        }
        if let Some(missing) = probe.hidden_arguments.difference(&self.hidden_arguments).next() {
            bail!("{name} lacks the argument {missing}");
        }
        Ok(())
    }

    /// The same for a function that it calls by name, whose probe has only the inputs that it needs.
    pub fn cover_by_name(&self, name: &BString, probe: &Allowance) -> Result<()> {
        ensure!(probe.inputs & !self.inputs == 0, "{name} lacks a value that a callee reads");
        ensure!(self.work_item_axes >= probe.work_item_axes, "{name} lacks a work-item number");
        self.cover(name, probe)
    }

    /// Fails unless there is room for the common work-group memory of `layout`.
    pub(super) fn hold(&self, name: &BString, layout: &[u32]) -> Result<()> {
        let size = layout.first().copied().unwrap_or(0);
        ensure!(self.workgroup_memory >= size.into(), "{name} has too little shared memory");
        Ok(())
    }
}

pub fn most_registers(needs: &[Needs]) -> Registers {
    let most = |count: fn(&Registers) -> u64| {
        needs.iter().map(|needs| count(&needs.probe.usage.registers)).max().unwrap_or(0)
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
    kernels.retain(|name, _| reaches_pointer(name));
    for Needs { probe, layout, .. } in needs {
        ensure!(own_layout == *layout, "units disagree on an offset in shared memory");
        for (name, kernel) in &kernels {
            kernel.hold(name, layout)?;
            kernel.cover(name, probe)?;
        }
    }
    Ok(())
}

pub(super) fn layout(object: &[u8]) -> Result<Vec<u32>> {
    let bytes = symbol_bytes(&Elf::parse(object)?, LAYOUT.as_bytes()).unwrap_or_default();
    Ok(bytes.as_chunks().0.iter().map(|number| u32::from_le_bytes(*number)).collect())
}

fn symbol_bytes<'a>(file: &Elf<'a>, name: &[u8]) -> Option<&'a [u8]> {
    let symbol = file.symbol_by_name_bytes(name)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    section.data_range(symbol.address(), symbol.size()).ok()?
}

pub fn allowances(object: &[u8]) -> Result<BTreeMap<BString, Allowance>> {
    let (file, target) = (Elf::parse(object)?, amdgpu_note::target_id(object)?);
    let read = |kernel: &Value| {
        let descriptor = kernel[".symbol"].as_slice().and_then(|name| symbol_bytes(&file, name));
        let descriptor = descriptor.and_then(|bytes| bytes.try_into().ok());
        let allowance =
            allowance(kernel, descriptor.context("a kernel has no descriptor")?, &target);
        Ok((kernel[".name"].as_slice().unwrap_or_default().into(), allowance))
    };
    amdgpu_note::kernels(object)?.iter().map(read).collect()
}

/// LLVM's "AMDGPU usage" gives the descriptor's fields.
fn allowance(kernel: &Value, descriptor: &[u8; 64], target: &str) -> Allowance {
    let word = |offset: usize| u64::from(u32::from_le_bytes(descriptor.as_chunks().0[offset / 4]));
    let count = |field: &str| kernel[field].as_u64().unwrap_or(0);
    let target = Target::new("", target.split("--").nth(1).unwrap_or_default());
    let processor = target.processor();
    let is_gfx9 = processor.starts_with("gfx9");
    // From gfx90a on, accumulators follow the vector registers in one file, and count among them.
    let has_one_file = is_gfx9 && processor >= "gfx90a" && !processor.starts_with("gfx90c");
    let accumulator = count(".agpr_count");
    // The scalar count includes registers for special uses. `check` shows if this takes off too many.
    let has_flat_scratch = word(56) >> 5 & 1 == 1 || is_gfx9 && processor >= "gfx940";
    let special = match processor {
        _ if processor.starts_with("gfx1") => 2,
        _ if has_flat_scratch => 6,
        _ if target.arch.contains("xnack-") => 2,
        _ => 4,
    };
    let stack = word(4).min(count(".private_segment_fixed_size"));
    let figures = amdgpu::of_kernel(kernel, processor);
    let kinds = kernel[".args"].as_array().into_iter().flatten();
    let kinds = kinds.filter_map(|argument| argument[".value_kind"].as_str());
    Allowance {
        usage: Usage {
            registers: Registers {
                vector: count(".vgpr_count") - if has_one_file { accumulator } else { 0 },
                accumulator,
                scalar: count(".sgpr_count").saturating_sub(special),
            },
            stack,
        },
        figures,
        // Pointers to the dispatch, the queue and the arguments, the dispatch's number; work-groups'.
        inputs: word(56) & 0b1_1110 | word(52) & 0b111 << 7,
        work_item_axes: word(52) >> 11 & 3,
        amounts: [
            ("count of vector registers", count(".vgpr_count")),
            ("count of accumulators", accumulator),
            ("count of scalar registers", count(".sgpr_count")),
            ("block of vector registers", word(48) & 0x3f),
            ("block of scalar registers", word(48) >> 6 & 0xf),
            ("offset of accumulators", if is_gfx9 { word(44) & 0x3f } else { 0 }),
            ("fixed stack", stack),
            ("dynamic stack", word(56) >> 11 & 1),
            ("dynamic stack", figures.has_dynamic_stack.into()),
        ],
        workgroup_memory: word(0).min(count(".group_segment_fixed_size")),
        hidden_arguments: kinds
            .filter(|kind| kind.as_bytes().starts_with_str("hidden_") && *kind != "hidden_none")
            .map(str::to_owned)
            .collect(),
    }
}

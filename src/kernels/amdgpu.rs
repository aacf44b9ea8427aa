//! A kernel's figures, from the metadata note of an AMD image.

use super::Figures;
use super::hardware::AmdGpu;
use crate::format::amdgpu_note;
use anyhow::{Context, Result};
use hashbrown::HashMap;
use rmpv::Value;

pub fn figures(image: &[u8], processor: &str) -> Result<HashMap<String, Figures>> {
    let read = |kernel: &Value| {
        let symbol = kernel[".symbol"].as_str().context("a kernel in its note has no symbol")?;
        Ok((symbol.trim_end_matches(".kd").to_owned(), of_kernel(kernel, processor)))
    };
    amdgpu_note::kernels(image)?.iter().map(read).collect()
}

/// `kernel` is its entry in the note.
pub fn of_kernel(kernel: &Value, processor: &str) -> Figures {
    let number = |field: &str| kernel[field].as_u64().unwrap_or(0).min(u32::MAX.into());
    let gpu = AmdGpu::new(processor, number(".wavefront_size"));
    let registers = number(".vgpr_count").max(number(".agpr_count"));
    let (scalar, shared_bytes) = (number(".sgpr_count"), number(".group_segment_fixed_size"));
    let waves = gpu.waves(registers, shared_bytes, number(".max_flat_workgroup_size"));
    Figures {
        mode: None,
        registers,
        allocated_registers: gpu.allocated(registers),
        scalar_registers: Some(scalar),
        shared_bytes,
        stack_bytes: number(".private_segment_fixed_size"),
        has_dynamic_stack: kernel[".uses_dynamic_stack"].as_bool().unwrap_or(false),
        spills: number(".vgpr_spill_count") + number(".sgpr_spill_count"),
        occupancy: waves.min(gpu.waves_by_scalar_registers(scalar)),
        scalar_occupancy: Some(gpu.waves_by_scalar_registers(scalar)),
    }
}

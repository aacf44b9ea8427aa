//! Reads NVIDIA's fat binary, in which CUDA carries its images.

use super::Fields;
use super::target::Target;
use anyhow::{Context, Result, ensure};

const MAGIC: u32 = 0xba55_ed50;
const ENTRY_HEADER: u32 = 48;
/// The flag that tells `sm_90a` from `sm_90`.
const ARCH_SPECIFIC: u64 = 1 << 20;

/// The images of the fat binaries that stand, with padding between them, in a `.nv_fatbin` section.
/// Compressed images are returned as they are.
pub fn parse(mut section: &[u8]) -> Result<Vec<(Target, Vec<u8>)>> {
    let mut images = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        section = &section[start..];
        section = &section[parse_one(section, &mut images).context("damaged fat binary")?..];
    }
    Ok(images)
}

/// Returns the fat binary's length.
fn parse_one(fatbin: &[u8], images: &mut Vec<(Target, Vec<u8>)>) -> Result<usize> {
    let header = fatbin.u16(6)?;
    ensure!(fatbin.u32(0)? == MAGIC && header >= 16, "it has no header");
    let mut entries = fatbin.range(header.into(), fatbin.u64(8)?)?;
    let length = usize::from(header) + entries.len();
    while !entries.is_empty() {
        let header = entries.u32(4)?;
        ensure!(header >= ENTRY_HEADER, "an image has no header");
        let image = entries.range(header.into(), entries.u64(8)?)?;
        let family = if entries.u16(0)? == 1 { "compute" } else { "sm" };
        let suffix = if entries.u64(40)? & ARCH_SPECIFIC != 0 { "a" } else { "" };
        let arch = format!("{family}_{}{suffix}", entries.u32(28)?);
        images.push((Target::new("nvptx64-nvidia-cuda", &arch), image.to_vec()));
        entries = &entries[header as usize + image.len()..];
    }
    Ok(length)
}

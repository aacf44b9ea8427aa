//! Reads NVIDIA's fat binary, in which CUDA carries its images.

use super::Fields;
use super::target::Target;
use anyhow::{Context, Result, ensure};
use std::io::Read;

const MAGIC: u32 = 0xba55_ed50;
const ENTRY_HEADER: u32 = 48;
/// The flag that tells `sm_90a` from `sm_90`.
const ARCH_SPECIFIC: u64 = 1 << 20;
/// `fatbinary` compresses PTX, and cubins that are large or have debug information.
const LZ4: u64 = 1 << 13;
const ZSTD: u64 = 1 << 15;
const MAX_DECOMPRESSED: u64 = 4 << 30;

/// The images of the fat binaries that stand, with padding between them, in a `.nv_fatbin` section.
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
        images.push((Target::new("nvptx64-nvidia-cuda", &arch), unpacked(entries, image)?));
        entries = &entries[header as usize + image.len()..];
    }
    Ok(length)
}

fn unpacked(header: &[u8], image: &[u8]) -> Result<Vec<u8>> {
    let flags = header.u64(40)?;
    if flags & (LZ4 | ZSTD) == 0 {
        return Ok(image.to_vec());
    }
    let (packed, length) = (image.range(0, header.u32(16)?.into())?, header.u64(56)?);
    ensure!(length <= MAX_DECOMPRESSED, "an image is over the limit of 4 GiB");
    if flags & LZ4 != 0 {
        ensure!(length <= 255 * packed.len() as u64, "an image is shorter than LZ4 could make it");
        return Ok(lz4_flex::block::decompress(packed, length as usize)?);
    }
    let mut plain = Vec::new();
    zstd::Decoder::new(packed)?.take(length).read_to_end(&mut plain)?;
    Ok(plain)
}

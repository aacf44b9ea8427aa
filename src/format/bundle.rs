//! Clang's offload bundle, in which HIP carries its images.

use super::Fields;
use super::target::Target;
use anyhow::{Context, Result, ensure};
use std::io::Read;

/// In an object of HIP's default driver, each part is a section named by this and its ID.
pub const SECTION_PREFIX: &str = "__CLANG_OFFLOAD_BUNDLE__";
const MAGIC: &[u8] = SECTION_PREFIX.as_bytes();
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
/// The runtime maps images straight from the bundle.
pub const ALIGNMENT: usize = 4096;
const MAX_DECOMPRESSED: u64 = 16 << 30;
const MAX_IMAGES: u64 = 1024;

/// An image's name in a bundle. Every triple is written with four parts.
pub fn id(target: &Target) -> String {
    let environment = if target.triple.matches('-').count() < 3 { "-" } else { "" };
    format!("hip-{}{environment}-{}", target.triple, target.arch)
}

fn device_target(id: &str) -> Option<Target> {
    let [kind, machine, vendor, system, _, arch] = id.splitn(6, '-').collect::<Vec<_>>()[..] else {
        return None;
    };
    (kind != "host").then(|| Target::new(&format!("{machine}-{vendor}-{system}"), arch))
}

/// The target of a section in which HIP's old driver keeps an object's device code.
pub fn section_target(name: &str) -> Option<Target> {
    device_target(name.strip_prefix(SECTION_PREFIX)?)
}

/// Bundles the images behind an empty host entry, as `clang-offload-bundler` does.
pub fn write(host_id: &str, images: &[(&Target, &[u8])]) -> Vec<u8> {
    write_items(host_id, images.iter().map(|(target, image)| (id(target), *image)))
}

/// The architecture in the ID of HIP code for an AMD GPU, however a version spells its triple.
pub fn hip_arch(id: &str) -> Option<&str> {
    let after =
        id.strip_prefix("hip-amdgcn-amd-amdhsa-").or(id.strip_prefix("hipv4-amdgcn-amd-amdhsa-"))?;
    Some(after.trim_start_matches("unknown").trim_start_matches('-'))
        .filter(|arch| arch.starts_with("gfx"))
}

/// A host's ID with all its six parts, as the bundler writes it.
pub fn full_host_id(id: &str) -> String {
    id.to_owned() + &"-".repeat(5usize.saturating_sub(id.matches('-').count()))
}

/// As [`write`], for images that have their IDs.
pub fn write_items<'a>(host_id: &str, device: impl Iterator<Item = (String, &'a [u8])>) -> Vec<u8> {
    let items: Vec<_> = [(host_id.to_owned(), &[][..])].into_iter().chain(device).collect();
    let mut bundle = [MAGIC, &(items.len() as u64).to_le_bytes()].concat();
    let mut end = bundle.len() + items.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, image) in &items {
        let offset = end.next_multiple_of(ALIGNMENT);
        bundle.extend([offset, image.len(), id.len()].map(|n| (n as u64).to_le_bytes()).concat());
        bundle.extend(id.bytes());
        end = offset + image.len();
    }
    for (_, image) in &items {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        bundle.extend_from_slice(image);
    }
    bundle
}

/// The images of the bundles that stand, with padding between them, in a `.hip_fatbin` section.
pub fn parse(mut section: &[u8]) -> Result<Vec<(Target, Vec<u8>)>> {
    let mut images = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        section = &section[start..];
        let length = if section.starts_with(COMPRESSED_MAGIC) {
            let (length, plain) = decompress(section).context("damaged compressed bundle")?;
            parse_plain(&plain, &mut images).map(|_| length)
        } else {
            parse_plain(section, &mut images)
        };
        section = &section[length.context("damaged offload bundle")?..];
    }
    Ok(images)
}

/// Returns the bundle's length.
fn parse_plain(bundle: &[u8], images: &mut Vec<(Target, Vec<u8>)>) -> Result<usize> {
    ensure!(bundle.starts_with(MAGIC), "it has no magic number");
    let count = bundle.u64(MAGIC.len() as u64)?;
    ensure!(count <= MAX_IMAGES, "{count} images are over the limit of {MAX_IMAGES}");
    let (mut at, mut end) = (MAGIC.len() as u64 + 8, 0);
    for _ in 0..count {
        let (offset, size) = (bundle.u64(at)?, bundle.u64(at + 8)?);
        let id = std::str::from_utf8(bundle.range(at + 24, bundle.u64(at + 16)?)?)?;
        let image = bundle.range(offset, size)?;
        images.extend(device_target(id).map(|target| (target, image.to_vec())));
        at += 24 + id.len() as u64;
        end = end.max(offset + size);
    }
    Ok(end.max(at) as usize)
}

/// Returns the compressed length and the plain bundle.
fn decompress(bundle: &[u8]) -> Result<(usize, Vec<u8>)> {
    const ZSTD: u16 = 1;
    let (length, plain_length, data_at) = match bundle.u16(4)? {
        2 => (bundle.u32(8)?.into(), bundle.u32(12)?.into(), 24),
        3 => (bundle.u64(8)?, bundle.u64(16)?, 32),
        version => anyhow::bail!("version {version} is not 2 or 3"),
    };
    ensure!(bundle.u16(6)? == ZSTD, "it is not compressed with zstd");
    ensure!(plain_length <= MAX_DECOMPRESSED, "it is over the limit of 16 GiB");
    let data = bundle.range(data_at, length.checked_sub(data_at).context("it is too short")?)?;
    let mut plain = Vec::new();
    zstd::Decoder::new(data)?.take(plain_length).read_to_end(&mut plain)?;
    Ok((length as usize, plain))
}

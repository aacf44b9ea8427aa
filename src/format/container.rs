//! How device code is labelled in a host file: by LLVM's offload container (versions 1 and 2), or,
//! in the original design, by the name of its section.

use super::Fields;
use super::target::{OffloadKind, Target};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
pub const SECTION: &str = ".llvm.offloading";
/// Holds the finished images of a relocatable link, which are not to be linked again.
pub const RELOCATABLE_SECTION: &str = ".llvm.offloading.relocatable";

const HEADER_SIZE: u64 = 32;
const ENTRY_SIZE: u64 = 40;
const MAX_STRINGS: u64 = 256;
const MAX_NAME: u64 = 4096;
const NO_IMAGE_FLAG: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub kind: OffloadKind,
    pub target: Target,
    /// LLVM target features, such as `+ptx88`, separated by commas.
    pub features: String,
}

/// One piece of device code, and where it lies in the bytes that were parsed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Embedded {
    pub label: Label,
    pub range: Range<usize>,
}

/// The device code in a section whose name begins with [`SECTION`].
pub fn parse_section(name: &str, bytes: &[u8]) -> Result<Vec<Embedded>> {
    match name.strip_prefix(SECTION).and_then(|rest| rest.strip_prefix('.')) {
        Some(label) if name != RELOCATABLE_SECTION && !bytes.starts_with(&MAGIC) => {
            Ok(vec![Embedded { label: legacy_label(label)?, range: 0..bytes.len() }])
        }
        _ => parse(bytes).context("damaged offload container"),
    }
}

/// `<triple>.<arch>[.<stem>]`, or `<kind>.<triple>.<arch>`.
fn legacy_label(text: &str) -> Result<Label> {
    let mut fields = text.split('.').peekable();
    let kind = fields.peek().and_then(|first| OffloadKind::from_name(first));
    let triple = fields.nth(kind.is_some().into()).filter(|triple| !triple.is_empty());
    let triple = triple.with_context(|| format!("section {SECTION}.{text} names no triple"))?;
    Ok(Label {
        kind: kind.unwrap_or(OffloadKind::OpenMp),
        target: Target::new(triple, fields.next().unwrap_or_default()),
        features: String::new(),
    })
}

/// Parses containers that stand back to back, as `ld -r` leaves them.
pub fn parse(bytes: &[u8]) -> Result<Vec<Embedded>> {
    let (mut found, mut start) = (Vec::new(), 0);
    while let Some(padding) = bytes[start..].iter().position(|byte| *byte != 0) {
        start += padding;
        let rest = &bytes[start..];
        ensure!(rest.starts_with(&MAGIC), "no container begins at offset {start}");
        let (version, size) = (rest.u32(4)?, rest.u64(8)?);
        ensure!(matches!(version, 1 | 2), "version {version} is not 1 or 2");
        let container = rest.range(0, size)?;
        let count = if version == 1 { 1 } else { container.u64(24)? };
        let entries = container.range(container.u64(16)?, count.saturating_mul(ENTRY_SIZE))?;
        for entry in entries.chunks(ENTRY_SIZE as usize) {
            if version == 1 || entry.u32(4)? & NO_IMAGE_FLAG == 0 {
                let (offset, length) = (entry.u64(24)?, entry.u64(32)?);
                container.range(offset, length)?;
                let first = start + offset as usize;
                let label = parse_label(container, entry, version)?;
                found.push(Embedded { label, range: first..first + length as usize });
            }
        }
        start += container.len();
    }
    Ok(found)
}

fn parse_label(container: &[u8], entry: &[u8], version: u32) -> Result<Label> {
    let code = entry.u16(2)?;
    let kind =
        OffloadKind::from_code(code).with_context(|| format!("unknown offload kind {code}"))?;
    let (count, item_size) = (entry.u64(16)?, if version == 1 { 16 } else { 24 });
    ensure!(count <= MAX_STRINGS, "{count} strings are over the limit of {MAX_STRINGS}");
    let text = |offset: u64| {
        let window = (container.len() as u64).saturating_sub(offset).min(MAX_NAME);
        anyhow::Ok(std::str::from_utf8(container.range(offset, window)?.c_string(0)?)?)
    };
    let (mut triple, mut arch, mut features) = ("", "", "");
    for item in container.range(entry.u64(8)?, count * item_size)?.chunks(item_size as usize) {
        let field = match text(item.u64(0)?)? {
            "triple" => &mut triple,
            "arch" => &mut arch,
            "feature" => &mut features,
            _ => continue,
        };
        *field = text(item.u64(8)?)?;
    }
    ensure!(!triple.is_empty(), "it names no triple");
    Ok(Label { kind, target: Target::new(triple, arch), features: features.to_owned() })
}

/// Wraps a linked OpenMP image in a version 1 container, which every runtime reads.
/// Returns it with the image's place in it.
pub fn write_openmp(target: &Target, image: &[u8]) -> (Vec<u8>, Range<usize>) {
    const STRINGS_AT: u64 = HEADER_SIZE + ENTRY_SIZE + 2 * 16;
    let mut strings = vec![0];
    let offsets = ["triple", &target.triple, "arch", &target.arch].map(|text| {
        let offset = STRINGS_AT + strings.len() as u64;
        strings.extend(text.bytes().chain([0]));
        offset
    });
    let image_at = (STRINGS_AT + strings.len() as u64).next_multiple_of(8);
    let size = (image_at + image.len() as u64).next_multiple_of(8);
    let image_kind: u16 =
        if super::FileType::of(image) == super::FileType::Bitcode { 2 } else { 1 };

    let mut bytes = MAGIC.to_vec();
    bytes.extend(1u32.to_le_bytes());
    bytes.extend([size, HEADER_SIZE, ENTRY_SIZE].map(u64::to_le_bytes).concat());
    bytes.extend([image_kind, OffloadKind::OpenMp as u16, 0, 0].map(u16::to_le_bytes).concat());
    let places = [HEADER_SIZE + ENTRY_SIZE, 2, image_at, image.len() as u64];
    bytes.extend(places.into_iter().chain(offsets).flat_map(u64::to_le_bytes));
    bytes.extend(strings);
    bytes.resize(image_at as usize, 0);
    bytes.extend_from_slice(image);
    let range = image_at as usize..bytes.len();
    bytes.resize(size as usize, 0);
    (bytes, range)
}

//! The format of one blob: a header in a zstd skippable frame, then the compressed payload.
//!
//! The checksum covers the key as well, so a blob under the wrong name is a damaged blob.

use anyhow::{Context, Result, ensure};
use blake3::{Hash, Hasher};
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

pub const HEADER_LEN: usize = 80;
/// The skippable-frame magic, the frame's length, and our own mark with the format version.
const MAGIC: &[u8; 16] = b"\x50\x2a\x4d\x18\x48\0\0\0offlink\x01";
const STAGE: std::ops::Range<usize> = 16..36;
const COST: std::ops::Range<usize> = 36..40;
const LENGTH: std::ops::Range<usize> = 40..48;
const CHECKSUM: std::ops::Range<usize> = 48..80;
/// Compression is on the path of every miss; higher levels save little on compiled code.
const ZSTD_LEVEL: i32 = 1;

pub struct Blob {
    pub payload: Vec<u8>,
    /// How long the payload took to compute.
    pub cost: Duration,
}

/// The stage that a header names, if it is one of our headers.
pub fn stage(header: &[u8]) -> Option<&str> {
    let name = header.starts_with(MAGIC).then(|| header.get(STAGE))??;
    Some(std::str::from_utf8(name).ok()?.trim_end_matches('\0'))
}

pub fn payload_len(header: &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(header.get(LENGTH)?.try_into().ok()?))
}

pub fn write<T: Serialize>(
    mut file: &File,
    key: &Hash,
    stage: &str,
    cost: Duration,
    value: &T,
) -> Result<()> {
    let mut header = [0; HEADER_LEN];
    file.write_all(&header)?;
    let compressor = zstd::Encoder::new(file, ZSTD_LEVEL)?;
    let mut sink = Checksummed { inner: compressor, hasher: Hasher::new() };
    postcard::to_io(value, BufWriter::new(&mut sink))?.flush()?;
    sink.inner.finish()?;

    let cost_ms = u32::try_from(cost.as_millis()).unwrap_or(u32::MAX);
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header[STAGE][..stage.len()].copy_from_slice(stage.as_bytes());
    header[COST].copy_from_slice(&cost_ms.to_le_bytes());
    header[LENGTH].copy_from_slice(&sink.hasher.count().to_le_bytes());
    let sum = checksum(&mut sink.hasher, key, &header);
    header[CHECKSUM].copy_from_slice(sum.as_bytes());
    Ok(file.write_all_at(&header, 0)?)
}

/// Checks and decompresses a blob whose payload may be at most `limit` bytes long.
pub fn decode(bytes: &[u8], key: &Hash, limit: u64) -> Result<Blob> {
    let (header, compressed) = bytes.split_at_checked(HEADER_LEN).context("truncated")?;
    ensure!(header.starts_with(MAGIC), "not an offlink blob");
    let length = payload_len(header).context("truncated")?;
    ensure!(length <= limit, "claims {length} bytes, over the limit of {limit}");
    let mut payload = Vec::new();
    payload.try_reserve_exact(usize::try_from(length)?)?;
    zstd::bulk::Decompressor::new()?.decompress_to_buffer(compressed, &mut payload)?;
    let sum = checksum(Hasher::new().update(&payload), key, header);
    ensure!(sum == header[CHECKSUM], "wrong checksum");
    let cost = Duration::from_millis(u32::from_le_bytes(header[COST].try_into()?).into());
    Ok(Blob { payload, cost })
}

pub fn read_header(mut file: &File) -> io::Result<[u8; HEADER_LEN]> {
    let mut header = [0; HEADER_LEN];
    file.read_exact(&mut header).map(|()| header)
}

fn checksum(payload: &mut Hasher, key: &Hash, header: &[u8]) -> Hash {
    payload.update(key.as_bytes()).update(&header[..CHECKSUM.start]).finalize()
}

struct Checksummed<W> {
    inner: W,
    hasher: Hasher,
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

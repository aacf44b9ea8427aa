//! The format of one blob: a header in a zstd skippable frame, then the compressed payload.
//!
//! The checksum covers the key as well, so a blob under the wrong name is a damaged blob.

use anyhow::{Result, ensure};
use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use zstd::bulk::Decompressor;

const HEADER_LEN: usize = 80;
/// The skippable-frame magic, the frame's length, and our own mark with the format version.
const MAGIC: &[u8; 16] = b"\x50\x2a\x4d\x18\x48\0\0\0offlink\x01";
const STAGE: Range<usize> = 16..36;
const COST: Range<usize> = 36..40;
const LENGTH: Range<usize> = 40..48;
const CHECKSUM: Range<usize> = 48..80;
/// Frames that ask for more memory than this are not ours.
const MAX_WINDOW_LOG: u32 = 23;
/// How much of a large payload is in memory at a time.
pub const CHUNK: usize = 256 << 10;

thread_local! {
    /// A new one asks the processor for its features, which in a virtual machine outlasts a small blob.
    static DECOMPRESSOR: Cell<Option<Decompressor<'static>>> = const { Cell::new(None) };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    Compressed,
    /// Still zstd, but hardly smaller, and about as fast as a copy.
    Plain,
}

/// The blob's bytes are wrong. Any other error, such as a lack of memory, says nothing about them.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(String);

pub struct Blob {
    pub payload: Vec<u8>,
    /// How long the payload took to compute.
    pub cost: Duration,
}

pub struct Header([u8; HEADER_LEN]);

impl Header {
    pub fn read(mut blob: impl Read) -> Result<Header> {
        let mut bytes = [0; HEADER_LEN];
        blob.read_exact(&mut bytes).map_err(damage_or_fault)?;
        ensure!(bytes.starts_with(MAGIC), Damaged("not an offlink blob".into()));
        Ok(Header(bytes))
    }

    pub fn stage(&self) -> Option<&str> {
        Some(std::str::from_utf8(&self.0[STAGE]).ok()?.trim_end_matches('\0'))
    }

    fn number(&self, field: Range<usize>) -> u64 {
        self.0[field].iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    pub fn cost(&self) -> Duration {
        Duration::from_millis(self.number(COST))
    }

    pub fn payload_len(&self) -> u64 {
        self.number(LENGTH)
    }

    fn check(&self, payload: &mut Hasher, key: &Hash) -> Result<()> {
        let is_right = checksum(payload, key, &self.0) == self.0[CHECKSUM];
        ensure!(is_right, Damaged("wrong checksum".into()));
        Ok(())
    }
}

/// Sorts an error from reading or decompressing. zstd's errors come with nothing but their text.
fn damage_or_fault(error: io::Error) -> anyhow::Error {
    let is_fault = error.raw_os_error().is_some() || error.to_string().contains("Allocation");
    if is_fault { error.into() } else { Damaged(error.to_string()).into() }
}

pub fn write<T: Serialize>(
    file: &File,
    key: &Hash,
    stage: &str,
    cost: Duration,
    value: &T,
) -> Result<()> {
    write_with(file, key, stage, cost, Packing::Compressed, |payload| {
        Ok(postcard::to_io(value, BufWriter::new(payload))?.flush()?)
    })
}

/// Makes a blob of whatever `fill` writes.
pub fn write_with(
    mut file: &File,
    key: &Hash,
    stage: &str,
    cost: Duration,
    packing: Packing,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut header = [0; HEADER_LEN];
    file.write_all(&header)?;
    let level = match packing {
        // Compression is on the path of every miss; higher levels save little on compiled code.
        Packing::Compressed => 1,
        Packing::Plain => -1000,
    };
    let mut sink = Checksummed { inner: zstd::Encoder::new(file, level)?, hasher: Hasher::new() };
    fill(&mut sink)?;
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
    let header = Header::read(bytes)?;
    let length = header.payload_len();
    ensure!(length <= limit, Damaged(format!("claims {length} bytes, over the limit of {limit}")));
    let mut payload = Vec::new();
    if let Err(no_memory) = payload.try_reserve_exact(usize::try_from(length)?) {
        // The length itself may be what is wrong.
        copy_payload(bytes, key, &mut io::sink())?;
        return Err(no_memory.into());
    }
    let mut decompressor = DECOMPRESSOR.take().map_or_else(Decompressor::new, Ok)?;
    decompressor
        .decompress_to_buffer(&bytes[HEADER_LEN..], &mut payload)
        .map_err(damage_or_fault)?;
    DECOMPRESSOR.set(Some(decompressor));
    header.check(Hasher::new().update(&payload), key)?;
    Ok(Blob { payload, cost: header.cost() })
}

/// Streams a blob's payload into `sink`. Only at the end is it known to be sound.
pub fn copy_payload(mut blob: impl Read, key: &Hash, sink: &mut dyn Write) -> Result<Header> {
    let header = Header::read(&mut blob)?;
    let mut decoder = zstd::Decoder::new(blob)?;
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    let mut chunk = vec![0; header.payload_len().clamp(1, CHUNK as u64) as usize];
    let mut hasher = Hasher::new();
    while let length @ 1.. = decoder.read(&mut chunk).map_err(damage_or_fault)? {
        hasher.update(&chunk[..length]);
        ensure!(hasher.count() <= header.payload_len(), Damaged("too long".into()));
        sink.write_all(&chunk[..length])?;
    }
    header.check(&mut hasher, key).map(|()| header)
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

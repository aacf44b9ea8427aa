//! Hashes a file, a large one on several threads. A new toolchain is hundreds of megabytes.
//!
//! The file is read rather than mapped, so it takes no memory, and may shrink without a crash.

use crate::exec::{file_threads, in_parallel};
use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use blake3::{Hash, Hasher};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// A power of two, as BLAKE3's subtrees must be.
const PIECE: u64 = 4 << 20;
const BUFFER: u64 = 128 << 10;

/// The plain BLAKE3 hash of a file that is `length` bytes long.
pub fn hash_contents(file: &File, length: u64) -> io::Result<Hash> {
    let hash_piece = |start: u64| {
        let end = length.min(start + PIECE);
        let (mut hasher, mut buffer) = (Hasher::new(), vec![0; BUFFER.min(end - start) as usize]);
        hasher.set_input_offset(start);
        for offset in (start..end).step_by(BUFFER as usize) {
            let part = &mut buffer[..BUFFER.min(end - offset) as usize];
            file.read_exact_at(part, offset)?;
            hasher.update(part);
        }
        io::Result::Ok(hasher)
    };
    if length <= PIECE {
        return Ok(hash_piece(0)?.finalize());
    }
    let starts = Vec::from_iter((0..length).step_by(PIECE as usize));
    let pieces =
        in_parallel(file_threads(), &starts, |start| Ok(hash_piece(*start)?.finalize_non_root()));
    let (left, right) = halves(&pieces.map_err(io::Error::other)?);
    Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
}

/// Joins two or more pieces into the two sides of BLAKE3's tree.
fn halves(pieces: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let join = |pieces: &[ChainingValue]| match pieces {
        [only] => *only,
        _ => {
            let (left, right) = halves(pieces);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    };
    let (left, right) = pieces.split_at(pieces.len().next_power_of_two() / 2);
    (join(left), join(right))
}

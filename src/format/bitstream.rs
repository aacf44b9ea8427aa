//! LLVM's bitstream, read only as far as finding its blocks and blobs.

use super::Fields;
use anyhow::{Context, Result, bail, ensure};

const WRAPPER_MAGIC: u32 = 0x0b17_c0de;
const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const MAX_OPERANDS: u64 = 64;

pub struct Block<'a> {
    pub id: u64,
    code_width: u64,
    pub bytes: &'a [u8],
}

#[derive(Default)]
pub struct Contents<'a> {
    pub blocks: Vec<Block<'a>>,
    /// That of the last record with one.
    pub blob: Option<&'a [u8]>,
}

/// How an abbreviated record encodes one operand.
#[derive(Clone, Copy)]
enum Operand {
    Fixed(u64),
    Variable(u64),
    /// Of the operand that follows.
    Array,
    Blob,
}

pub fn top_level(mut file: &[u8]) -> Result<Vec<Block<'_>>> {
    if file.u32(0)? == WRAPPER_MAGIC {
        file = file.range(file.u32(8)?.into(), file.u32(12)?.into())?;
    }
    let (mut bits, mut blocks) = (Bits { bytes: file, position: 32 }, Vec::new());
    // What is left after the last block is padding.
    while bits.position / 8 + 8 < file.len() as u64 && bits.fixed(2)? == ENTER_BLOCK {
        blocks.push(bits.block()?);
    }
    Ok(blocks)
}

impl<'a> Block<'a> {
    /// Works for blocks that define their own abbreviations, as all at the top level do.
    pub fn contents(&self) -> Result<Contents<'a>> {
        let mut bits = Bits { bytes: self.bytes, position: 0 };
        let (mut contents, mut abbreviations) = (Contents::default(), Vec::new());
        loop {
            match bits.fixed(self.code_width)? {
                END_BLOCK => return Ok(contents),
                ENTER_BLOCK => contents.blocks.push(bits.block()?),
                DEFINE_ABBREVIATION => abbreviations.push(bits.abbreviation()?),
                PLAIN_RECORD => {
                    bits.variable(6)?;
                    bits.skip_record(&[Operand::Array, Operand::Variable(6)])?;
                }
                code => {
                    let operands = abbreviations
                        .get(code as usize - 4)
                        .context("a record is of no known form")?;
                    contents.blob = bits.skip_record(operands)?.or(contents.blob);
                }
            }
        }
    }
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl<'a> Bits<'a> {
    fn fixed(&mut self, width: u64) -> Result<u64> {
        ensure!(width <= 32, "a field is too wide");
        let mut value = 0;
        for bit in 0..width {
            let byte = self.bytes.get((self.position / 8) as usize).context("it is truncated")?;
            value |= u64::from(byte >> (self.position % 8) & 1) << bit;
            self.position += 1;
        }
        Ok(value)
    }

    fn variable(&mut self, width: u64) -> Result<u64> {
        ensure!((2..=32).contains(&width), "a field has no usable width");
        let (mut value, more) = (0, 1 << (width - 1));
        for shift in (0..64).step_by(width as usize - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        bail!("a number is too long")
    }

    /// `length` bytes from the next 32-bit boundary.
    fn aligned(&mut self, length: u64) -> Result<&'a [u8]> {
        let start = self.position.next_multiple_of(32) / 8;
        let bytes = self.bytes.range(start, length).ok().context("it is truncated")?;
        self.position = (start + length) * 8;
        Ok(bytes)
    }

    fn block(&mut self) -> Result<Block<'a>> {
        let (id, code_width) = (self.variable(8)?, self.variable(4)?);
        let words = self.aligned(4)?.u32(0)?;
        Ok(Block { id, code_width, bytes: self.aligned(u64::from(words) * 4)? })
    }

    fn abbreviation(&mut self) -> Result<Vec<Operand>> {
        let count = self.variable(5)?;
        ensure!(count <= MAX_OPERANDS, "a record has too many operands");
        let operand = |_| {
            if self.fixed(1)? == 1 {
                // A literal takes no room in the record.
                return self.variable(8).map(|_| Operand::Fixed(0));
            }
            Ok(match self.fixed(3)? {
                1 => Operand::Fixed(self.variable(5)?),
                2 => Operand::Variable(self.variable(5)?),
                3 => Operand::Array,
                4 => Operand::Fixed(6),
                _ => Operand::Blob,
            })
        };
        (0..count).map(operand).collect()
    }

    /// Returns the record's blob, if it has one.
    fn skip_record(&mut self, mut operands: &[Operand]) -> Result<Option<&'a [u8]>> {
        loop {
            let (count, operand, rest) = match operands {
                [] => return Ok(None),
                [Operand::Array, item, rest @ ..] => (self.variable(6)?, item, rest),
                [operand, rest @ ..] => (1, operand, rest),
            };
            match *operand {
                Operand::Fixed(width) => {
                    self.position =
                        self.position.saturating_add(count.saturating_mul(width)).min(1 << 60)
                }
                Operand::Variable(width) => {
                    (0..count).try_for_each(|_| self.variable(width).map(drop))?
                }
                Operand::Array => bail!("an array has no items"),
                Operand::Blob => {
                    let length = self.variable(6)?;
                    let blob = self.aligned(length)?;
                    self.position = self.position.next_multiple_of(32);
                    return Ok(Some(blob));
                }
            }
            operands = rest;
        }
    }
}

//! Writes DWARF line tables again, with real files and lines for their stand-ins.

use super::Fields;
use super::dwarf::Restore;
use super::elf_edit::Rewritten;
use anyhow::{Context, Result, ensure};
use gimli::leb128::write::Leb128;
use gimli::{EndianSlice, LittleEndian, Reader};

const EXTENDED: u8 = 0;
const COPY: u8 = gimli::DW_LNS_copy.0;
const ADVANCE_PC: u8 = gimli::DW_LNS_advance_pc.0;
const ADVANCE_LINE: u8 = gimli::DW_LNS_advance_line.0;
const FIXED_ADVANCE_PC: u8 = gimli::DW_LNS_fixed_advance_pc.0;
const END_SEQUENCE: u8 = gimli::DW_LNE_end_sequence.0;

/// How a table packs a step in address and a step in line into one special opcode.
struct Encoding<'a> {
    line_base: i64,
    line_range: i64,
    /// The first special opcode.
    opcode_base: i64,
    operand_counts: &'a [u8],
}

pub(super) fn restore(section: &[u8], real: &impl Restore) -> Result<Rewritten> {
    let (mut out, mut start) = (Rewritten::default(), 0);
    while start < section.len() {
        // 64-bit DWARF gives a length that lies past the end, and so is refused here.
        let table = section.range(start as u64, u64::from(section.u32(start as u64)?) + 4)?;
        restore_table(table, start, real, &mut out)?;
        start += table.len();
    }
    Ok(out)
}

/// `origin` is the table's offset in its section.
fn restore_table(
    table: &[u8],
    origin: usize,
    real: &impl Restore,
    out: &mut Rewritten,
) -> Result<()> {
    let version = table.u16(4)?;
    let length_at = if version >= 5 { 8 } else { 6 };
    let encoding_at = length_at + if version >= 4 { 7 } else { 6 };
    let program_at = length_at + 4 + u64::from(table.u32(length_at)?);
    let [line_base, line_range, opcode_base] = table.array(encoding_at)?;
    ensure!(line_range > 0 && opcode_base > ADVANCE_LINE, "its header is damaged");
    let encoding = Encoding {
        line_base: (line_base as i8).into(),
        line_range: line_range.into(),
        opcode_base: opcode_base.into(),
        operand_counts: table.range(encoding_at + 3, u64::from(opcode_base) - 1)?,
    };

    // Before DWARF 5, the header spells its files out. From then on it has their checksums.
    let mut header = table.range(0, program_at)?.to_vec();
    for at in 0..header.len() {
        if let Some(bytes) = header[at..].first_chunk_mut() {
            *bytes = real.checksum(bytes).unwrap_or(*bytes);
        }
    }
    let header = real.text(&header).unwrap_or(header);
    let start = out.bytes.len();
    out.push_from(origin, &header);
    let program_at = program_at as usize;
    restore_program(&table[program_at..], origin + program_at, &encoding, real, out)?;

    let length_at = length_at as usize;
    for (at, end) in [(0, out.bytes.len() - start), (length_at, header.len())] {
        let length = u32::try_from(end - at - 4)?;
        out.bytes[start + at..][..4].copy_from_slice(&length.to_le_bytes());
    }
    Ok(())
}

fn restore_program(
    program: &[u8],
    origin: usize,
    encoding: &Encoding,
    real: &impl Restore,
    out: &mut Rewritten,
) -> Result<()> {
    let mut rest = EndianSlice::new(program, LittleEndian);
    // The line that the old program has reached, and the one that the new program has.
    let (mut old_line, mut new_line) = (1i64, 1i64);
    while !rest.is_empty() {
        let at = program.len() - rest.len();
        let step = read_step(&mut rest, encoding).ok().flatten().context("it is damaged")?;
        let bytes = &program[at..program.len() - rest.len()];
        match step {
            Step::Line(delta) => old_line = old_line.wrapping_add(delta),
            Step::Row { address, line } => {
                old_line = old_line.wrapping_add(line);
                let line = real.line(old_line as u64).map_or(old_line, i64::from);
                out.bytes.extend(row(encoding, address, line.wrapping_sub(new_line)));
                new_line = line;
            }
            Step::EndSequence => {
                out.push_from(origin + at, bytes);
                (old_line, new_line) = (1, 1);
            }
            Step::Other => out.push_from(origin + at, bytes),
        }
    }
    Ok(())
}

enum Step {
    Line(i64),
    /// Moves by so much, and adds a row.
    Row {
        address: i64,
        line: i64,
    },
    EndSequence,
    /// What has nothing to do with lines, and is copied.
    Other,
}

fn read_step(
    rest: &mut EndianSlice<LittleEndian>,
    encoding: &Encoding,
) -> gimli::Result<Option<Step>> {
    let opcode = rest.read_u8()?;
    let special = i64::from(opcode) - encoding.opcode_base;
    Ok(Some(match opcode {
        _ if special >= 0 => Step::Row {
            address: special / encoding.line_range,
            line: encoding.line_base + special % encoding.line_range,
        },
        COPY => Step::Row { address: 0, line: 0 },
        ADVANCE_LINE => Step::Line(rest.read_sleb128()?),
        FIXED_ADVANCE_PC => rest.skip(2).map(|()| Step::Other)?,
        EXTENDED => {
            let length = rest.read_uleb128()?;
            match rest.split(length as usize)?.first() {
                Some(&END_SEQUENCE) => Step::EndSequence,
                Some(_) => Step::Other,
                None => return Ok(None),
            }
        }
        _ => {
            let count = encoding.operand_counts[usize::from(opcode) - 1];
            (0..count).try_for_each(|_| rest.skip_leb128()).map(|()| Step::Other)?
        }
    }))
}

/// The opcodes that move by `address` and `line`, and add a row.
fn row(encoding: &Encoding, address: i64, line: i64) -> Vec<u8> {
    let special = Some(line.wrapping_sub(encoding.line_base))
        .filter(|step| (0..encoding.line_range).contains(step))
        .and_then(|step| {
            u8::try_from(encoding.opcode_base + address * encoding.line_range + step).ok()
        });
    special.map(|opcode| vec![opcode]).unwrap_or_else(|| {
        let (line, address) = (Leb128::signed(line), Leb128::unsigned(address as u64));
        [&[ADVANCE_LINE], line.bytes(), &[ADVANCE_PC], address.bytes(), &[COPY]].concat()
    })
}

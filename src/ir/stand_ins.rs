//! Fixed names and numbers that stand in for real ones while a unit is compiled.

use crate::format::dwarf::Restore;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// Begins every name that offlink makes up in a unit. A program that uses it is not split.
pub const RESERVED_PREFIX: &str = "__offlink_unit_";
const PREFIX: &str = "__offlink_unit_name";
/// Lines count from here, so that each takes four bytes in DWARF, as any real one can.
const FIRST_LINE: u32 = 0x40_0000;
/// A checksum's stand-in is this and its number.
const CHECKSUM_MARK: &[u8; 12] = b"offlink md5 ";

/// The real things, by the number in their stand-ins.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct StandIns {
    names: Vec<BString>,
    lines: Vec<u32>,
    checksums: Vec<[u8; 16]>,
    /// Whether paths or lines are among them.
    pub has_debug_info: bool,
}

impl StandIns {
    pub(super) fn add_name(&mut self, real: BString) -> BString {
        self.names.push(real);
        format!("{PREFIX}{}_", self.names.len() - 1).into()
    }

    pub(super) fn add_line(&mut self, real: u32) -> u32 {
        self.lines.push(real);
        FIRST_LINE + self.lines.len() as u32 - 1
    }

    pub(super) fn add_checksum(&mut self, real: [u8; 16]) -> [u8; 16] {
        self.checksums.push(real);
        let mut stand_in = [0; 16];
        stand_in[..12].copy_from_slice(CHECKSUM_MARK);
        stand_in[12..].copy_from_slice(&(self.checksums.len() as u32 - 1).to_le_bytes());
        stand_in
    }

    /// Puts the real names back into a symbol's name or a string; `None` if it has no stand-in.
    /// They are sought within words too, since LLVM derives names such as `<kernel>.kd`.
    pub fn restore(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.restore_with(text, <[u8]>::to_vec)
    }

    fn restore_with(&self, text: &[u8], spell: impl Fn(&[u8]) -> Vec<u8>) -> Option<Vec<u8>> {
        let mut parts = text.split_str(PREFIX);
        let before = parts.next().filter(|before| before.len() < text.len())?;
        let mut restored = before.to_vec();
        for part in parts {
            let real = part.split_once_str("_").and_then(|(number, after)| {
                Some((
                    self.names.get(number.to_str().ok()?.parse::<usize>().ok()?)?.as_slice(),
                    after,
                ))
            });
            let (name, after) = real.unwrap_or((PREFIX.as_bytes(), part));
            restored.extend(spell(name));
            restored.extend_from_slice(after);
        }
        Some(restored)
    }

    /// Restores the names in a tool's messages, and the lines in their `file:line:column`.
    pub fn restore_message(&self, text: &[u8]) -> Vec<u8> {
        let parts = text.split_str(":").map(|part| self.restore_number(part));
        let text = bstr::join(":", parts);
        self.restore(&text).unwrap_or(text)
    }

    pub fn restore_ptx(&self, ptx: &[u8]) -> Vec<u8> {
        let escape = |path: &[u8]| path.replace("\\", "\\\\").replace("\"", "\\\"");
        let restore = |line: &[u8]| match line.fields().next() {
            Some(b".loc") => {
                bstr::join(" ", line.split_str(" ").map(|word| self.restore_number(word)))
            }
            Some(b".file") => self.restore_with(line, escape).unwrap_or_else(|| line.to_vec()),
            _ => self.restore(line).unwrap_or_else(|| line.to_vec()),
        };
        bstr::join("\n", ptx.split_str("\n").map(restore))
    }

    fn restore_number(&self, word: &[u8]) -> Vec<u8> {
        let line = word.to_str().ok().and_then(|word| self.line(word.parse().ok()?));
        line.map_or(word.to_vec(), |line| line.to_string().into())
    }
}

impl Restore for StandIns {
    fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.restore(text)
    }

    fn line(&self, stand_in: u64) -> Option<u32> {
        self.lines.get(stand_in.checked_sub(FIRST_LINE.into())? as usize).copied()
    }

    fn checksum(&self, bytes: &[u8; 16]) -> Option<[u8; 16]> {
        let number = bytes.strip_prefix(CHECKSUM_MARK)?.try_into().ok()?;
        self.checksums.get(u32::from_le_bytes(number) as usize).copied()
    }
}

/// `name` with only the characters that every assembler takes in a symbol, as NVPTX would have it.
pub fn plain(name: &[u8]) -> BString {
    let is_plain = |c: &u8| c.is_ascii_alphanumeric() || b"_$".contains(c);
    bstr::join("_$_", name.split(|c| !is_plain(c))).into()
}

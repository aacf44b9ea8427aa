//! Estimates how much stack a local takes, from its type.

use super::lexer;
use super::parse::Parser;
use bstr::ByteSlice;

/// In numbers and pointers, so mostly 32 to 64 KiB. Counting stops here.
pub const LARGE_FRAME: u32 = 8192;
/// A type that is nested more deeply counts as large.
const MAX_DEPTH: u32 = 32;

impl Parser<'_> {
    /// How many numbers and pointers there are in the type that `text` begins with.
    pub(super) fn values_in(&self, text: &[u8], depth: u32) -> u32 {
        let text = &text[..lexer::term_length(text)];
        let inner = |text: &[u8]| self.values_in(text, depth + 1);
        let count = match text {
            _ if depth > MAX_DEPTH => LARGE_FRAME,
            [b'%', name @ ..] => self.type_texts.get(name).map_or(1, |text| inner(text)),
            [b'<', b'{', ..] => inner(&text[1..]),
            [b'{', ..] => {
                let mut fields = lexer::items(text).0.into_iter();
                let add = |sum, field| Some(sum + inner(field)).filter(|sum| *sum < LARGE_FRAME);
                fields.try_fold(0, add).unwrap_or(LARGE_FRAME)
            }
            [b'[' | b'<', array @ .., _] => {
                array.split_once_str(" x ").map_or(1, |(length, of)| {
                    lexer::number(length).unwrap_or(LARGE_FRAME).saturating_mul(inner(of))
                })
            }
            _ => 1,
        };
        count.clamp(1, LARGE_FRAME)
    }
}

//! Just enough of the syntax of LLVM's printed IR to find the names in a line.

use bstr::{BString, ByteSlice};
use std::ops::Range;

/// `@name`, `%name`, `!12` or `#3`.
pub struct Reference<'a> {
    pub sigil: u8,
    /// As printed, quotes included.
    pub name: &'a [u8],
    pub span: Range<usize>,
}

/// Strings hold no quotes: LLVM prints them as `\22`.
fn after_string(line: &[u8], opening: usize) -> usize {
    memchr::memchr(b'"', &line[opening + 1..]).map_or(line.len(), |length| opening + length + 2)
}

pub fn references(line: &[u8]) -> impl Iterator<Item = Reference<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while let Some(&sigil) = line.get(at) {
            let start = at;
            let run = |belongs: fn(&u8) -> bool| {
                start + 1 + line[start + 1..].iter().take_while(|c| belongs(c)).count()
            };
            at = match sigil {
                b'"' => after_string(line, at),
                b'@' | b'%' if line.get(at + 1) == Some(&b'"') => after_string(line, at + 1),
                b'@' | b'%' => run(|c| c.is_ascii_alphanumeric() || b"-$._".contains(c)),
                b'!' | b'#' => run(u8::is_ascii_digit),
                _ => at + 1,
            };
            if sigil != b'"' && at > start + 1 {
                return Some(Reference { sigil, name: &line[start + 1..at], span: start..at });
            }
        }
        None
    })
}

/// Where `pattern` first begins outside any string.
pub fn find_unquoted(line: &[u8], pattern: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let found = from + line[from..].find(pattern)?;
        while let Some(quote) =
            line.get(from..found).and_then(|before| memchr::memchr(b'"', before))
        {
            from = after_string(line, from + quote);
        }
        if from <= found {
            return Some(found);
        }
    }
}

/// The length of the type or other bracketed term that `text` begins with.
pub fn term_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at = after_string(text, at) - 1,
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            b' ' if text[at..].starts_with(b" addrspace(") => {}
            b' ' | b',' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The arguments in the parentheses that `text` begins with.
pub fn arguments(text: &[u8]) -> Vec<&[u8]> {
    let (mut found, mut start, mut at, mut depth) = (Vec::new(), 1, 1, 0);
    while let Some(byte) = text.get(at).filter(|_| text[0] == b'(') {
        match byte {
            b'"' => at = after_string(text, at) - 1,
            b',' | b')' if depth == 0 => {
                found.push(&text[start..at]);
                if *byte == b')' {
                    break;
                }
                start = at + 1;
            }
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    found
}

/// A global's name as the linker knows it. Numbered globals have none.
pub fn unquote(name: &[u8]) -> BString {
    let Some(mut rest) = name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")) else {
        return if name.iter().all(u8::is_ascii_digit) { BString::default() } else { name.into() };
    };
    let mut plain = Vec::new();
    while let [first, after @ ..] = rest {
        let escaped =
            after.get(..2).and_then(|hex| u8::from_str_radix(hex.to_str().ok()?, 16).ok());
        let (byte, length) = match (first, escaped) {
            (b'\\', _) if after.starts_with(b"\\") => (b'\\', 2),
            (b'\\', Some(byte)) => (byte, 3),
            _ => (*first, 1),
        };
        plain.push(byte);
        rest = &rest[length..];
    }
    plain.into()
}

/// `@"name"`.
pub fn quote(name: &[u8]) -> Vec<u8> {
    let mut text = b"@\"".to_vec();
    for byte in name {
        if byte.is_ascii_graphic() && !b"\"\\".contains(byte) {
            text.push(*byte);
        } else {
            text.extend(format!("\\{byte:02X}").bytes());
        }
    }
    text.push(b'"');
    text
}

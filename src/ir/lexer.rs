//! Just enough of the syntax of LLVM's printed IR to find the names in a line.

use bstr::{BString, ByteSlice};
use std::borrow::Cow;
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

/// The items within the brackets that `text` begins with, and what follows the closing one.
pub fn items(text: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let (mut found, mut start, mut at, mut depth) = (Vec::new(), 1, 1, 0);
    while let Some(byte) = text.get(at).filter(|_| b"([{".contains(&text[0])) {
        match byte {
            b'"' => at = after_string(text, at) - 1,
            b',' | b')' | b']' | b'}' if depth == 0 => {
                found.extend(Some(text[start..at].trim_ascii()).filter(|item| !item.is_empty()));
                if *byte != b',' {
                    return (found, &text[at + 1..]);
                }
                start = at + 1;
            }
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    (found, b"")
}

/// The term that `prefix` introduces in `line`.
pub fn term_after<'a>(line: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let rest = &line[find_unquoted(line, prefix)? + prefix.len()..];
    Some(&rest[..term_length(rest)])
}

/// `line` without `prefix` and the term that it introduces.
pub fn without<'a>(line: Cow<'a, [u8]>, prefix: &str) -> Cow<'a, [u8]> {
    let Some(start) = find_unquoted(&line, prefix) else { return line };
    let rest = &line[start + prefix.len()..];
    let before = line[..start].strip_suffix(b",").unwrap_or(&line[..start]);
    [before, &rest[term_length(rest)..]].concat().into()
}

pub fn number(digits: &[u8]) -> Option<u32> {
    digits.to_str().ok()?.parse().ok()
}

/// Whether the `%0` at `span` is a type rather than a value, which are numbered alike.
///
/// A mistake here cannot go unnoticed: types are renamed, so LLVM would find one or the other
/// undefined.
pub fn is_type_at(line: &[u8], span: &Range<usize>) -> bool {
    const AFTER_VALUES: [&str; 11] = [
        "=",
        "to",
        "]",
        "unwind",
        "syncscope",
        "unordered",
        "monotonic",
        "acquire",
        "release",
        "acq_rel",
        "seq_cst",
    ];
    const BEFORE_LONE_TYPES: [&str; 14] = [
        "{",
        "<{",
        "alloca",
        "inalloca",
        "load",
        "volatile",
        "atomic",
        "getelementptr",
        "inbounds",
        "nuw",
        "nusw",
        "global",
        "constant",
        "landingpad",
    ];
    let (before, after) = (&line[..span.start], &line[span.end..]);
    let previous = before.fields().last().unwrap_or_default();
    match after {
        _ if previous == b"label" => false,
        [b'(', ..] => false,
        [b']' | b'>', ..] => true,
        [b' ', rest @ ..] => {
            let next = rest.split(|byte| b" ,(".contains(byte)).next().unwrap_or_default();
            !AFTER_VALUES.iter().any(|word| word.as_bytes() == next)
        }
        _ if before.ends_with(b", ") => match open_bracket(before) {
            Some(at) => line[at] != b'[' && !line[..at].ends_with(b"blockaddress"),
            None => before.contains_str(" va_arg "),
        },
        _ => {
            let word = previous.rsplit(|byte| b"([".contains(byte)).next().unwrap_or_default();
            word.is_empty() && previous.ends_with(b"(")
                || BEFORE_LONE_TYPES.iter().any(|known| known.as_bytes() == word)
        }
    }
}

/// The innermost bracket that is still open at the end of `text`.
fn open_bracket(text: &[u8]) -> Option<usize> {
    let (mut open, mut at) = (Vec::new(), 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at = after_string(text, at) - 1,
            b'(' | b'[' | b'{' => open.push(at),
            b')' | b']' | b'}' => drop(open.pop()),
            _ => {}
        }
        at += 1;
    }
    open.pop()
}

/// A string's contents, or a global's name as the linker knows it. Numbered globals have none.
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

/// `"text"`, as LLVM reads it.
pub fn quote(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for byte in text {
        if (byte.is_ascii_graphic() || *byte == b' ') && !b"\"\\".contains(byte) {
            quoted.push(*byte);
        } else {
            quoted.extend(format!("\\{byte:02X}").bytes());
        }
    }
    quoted.push(b'"');
    quoted
}

//! Response files: `@file` stands for the arguments in that file.

use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const MAX_DEPTH: usize = 16;
/// Over all files together, each counting as at least a page.
const MAX_BYTES: u64 = 64 << 20;

/// A name that is no file stays as it is, as with clang and the linkers.
pub fn expand(args: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let (mut expanded, mut allowance) = (Vec::new(), MAX_BYTES);
    args.into_iter().try_for_each(|arg| expand_into(&mut expanded, arg, 0, &mut allowance))?;
    Ok(expanded)
}

fn expand_into(
    expanded: &mut Vec<OsString>,
    arg: OsString,
    depth: usize,
    allowance: &mut u64,
) -> Result<()> {
    let path = arg.as_bytes().strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)));
    let Some(path) = path.filter(|path| path.exists()) else {
        expanded.push(arg);
        return Ok(());
    };
    let name = path.display();
    ensure!(depth < MAX_DEPTH, "{name}: response files are nested more than {MAX_DEPTH} deep");
    // A pipe has no size to ask for.
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(*allowance + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read response file {name}"))?;
    let left = allowance.checked_sub(bytes.len().max(4096) as u64);
    *allowance =
        left.with_context(|| format!("{name}: response files are over the limit of 64 MiB"))?;
    let text = decoded(bytes).filter(|text| !text.contains(&0));
    let text =
        text.with_context(|| format!("{name}: a response file must be plain text, such as UTF-8"))?;
    split(&text).into_iter().try_for_each(|arg| expand_into(expanded, arg, depth + 1, allowance))
}

/// LLVM reads UTF-16 too, if it begins with a byte order mark.
fn decoded(bytes: Vec<u8>) -> Option<Vec<u8>> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return Some(bytes),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok().map(Into::into)
}

/// Splits as LLVM and GNU tools do: at white space, minding quotes and backslashes.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let (mut args, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => args.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    args.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// The inverse of [`split`].
pub fn join(args: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for arg in args {
        text.push(b'"');
        for byte in arg.as_bytes() {
            text.extend(b"\"\\".contains(byte).then_some(b'\\'));
            text.push(*byte);
        }
        text.extend(b"\"\n");
    }
    text
}

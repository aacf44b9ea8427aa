//! The make rule that a linker writes for `--dependency-file`.

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The files that the linker read. They are taken from the empty rules that follow the main one:
/// most linkers escape nothing, and only there does each name have a line to itself.
pub fn parse(text: &[u8], is_escaped: bool) -> Result<Vec<PathBuf>> {
    let rules = text.split_str("\n\n").skip(1);
    let mut files = Vec::new();
    for rule in rules.map(|rule| rule.trim_with(|c| c == '\n')).filter(|rule| !rule.is_empty()) {
        ensure!(rule.ends_with(b":"), "the linker's list of its inputs is not understood");
        let name = &rule[..rule.len() - 1];
        let plain = || name.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$");
        files.push(OsStr::from_bytes(&if is_escaped { plain() } else { name.to_vec() }).into());
    }
    ensure!(!files.is_empty(), "the linker listed no inputs");
    Ok(files)
}

/// Writes the rule as lld does, which make and ninja both read.
pub fn write(output: &Path, inputs: &[PathBuf]) -> Vec<u8> {
    let escape = |path: &Path| {
        path.as_os_str().as_bytes().replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")
    };
    let mut text = [&escape(output)[..], b":"].concat();
    text.extend(inputs.iter().flat_map(|input| [b" \\\n ", &escape(input)[..]].concat()));
    text.push(b'\n');
    text.extend(inputs.iter().flat_map(|input| [b"\n", &escape(input)[..], b":\n"].concat()));
    text
}

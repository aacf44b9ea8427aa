//! The little that offlink reads of PTX.

use bstr::{BString, ByteSlice};
use hashbrown::HashMap;
use std::borrow::Cow;
use std::path::Path;

/// The source files that its line information names.
pub fn source_files(ptx: &[u8]) -> impl Iterator<Item = &Path> {
    let path = |at: usize| ptx[at..].lines().next()?.split_str("\"").nth(1)?.to_path().ok();
    ptx.find_iter("\t.file\t").filter_map(path)
}

/// The lines that open a module, and are one by themselves.
pub fn header(ptx: &[u8]) -> BString {
    let opening = ptx.lines_with_terminator().filter(|line| line.starts_with(b".")).take(3);
    opening.collect::<Vec<_>>().concat().replace(", debug", "").into()
}

/// Whether it has debug information beyond line directives, which it spells as plain bytes.
pub fn has_debug_data(ptx: &[u8]) -> bool {
    ptx.contains_str(", debug\n") || ptx.contains_str("\t.section\t.debug_str")
}

/// Numbers the calls from zero. Up to LLVM 19, a process counts on from the last module's.
pub fn renumber_calls(ptx: &[u8]) -> Vec<u8> {
    let number_in = |line: &[u8]| {
        let (_, after) = line.rsplit_once_str("// callseq ")?;
        after.split_str(",").next()?.to_str().ok()?.parse::<u64>().ok()
    };
    let Some(first) = ptx.lines().filter_map(number_in).min().filter(|first| *first > 0) else {
        return ptx.to_vec();
    };
    let mut call = first;
    let renumber = |line: &[u8]| {
        call = number_in(line).unwrap_or(call);
        ["// callseq {}", "\tprototype_{} :", ", prototype_{};"].iter().fold(
            line.to_vec(),
            |line, form| {
                let spell = |number: u64| form.replace("{}", &number.to_string());
                line.replace(spell(call), spell(call - first))
            },
        )
    };
    bstr::join("\n", ptx.split_str("\n").map(renumber))
}

/// The optimiser splits a shared array into one variable for each element, and may give each the
/// array's alignment. Those are only loaded and stored, so they need no more than their own.
/// `prefix` begins the names in which only such a split puts a number after `_$_`.
pub fn pack_shared_elements(ptx: &[u8], prefix: &str) -> Vec<u8> {
    let packed = |line: &[u8]| {
        let (indent, rest) = line.split_once_str(".shared .align ")?;
        let [_, kind, name] = rest.fields().collect::<Vec<_>>()[..] else { return None };
        let bits: u32 = kind.get(2..)?.to_str().ok()?.parse().ok()?;
        let is_element =
            name.starts_with_str(prefix) && name.contains_str("_$_") && !name.contains(&b'[');
        let opening = format!(".shared .align {} ", bits / 8);
        is_element.then(|| [indent, opening.as_bytes(), kind, b" ", name, b"\n"].concat())
    };
    let lines = ptx.lines_with_terminator();
    bstr::concat(lines.map(|line| packed(line).map_or(Cow::Borrowed(line), Cow::Owned)))
}

fn names(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let words = text.split(|c| !c.is_ascii_alphanumeric() && !b"_$.".contains(c));
    words.filter(|word| word.first().is_some_and(|first| *first != b'.' && !first.is_ascii_digit()))
}

fn declares_variable(line: &[u8]) -> bool {
    let is_space = |word: &[u8]| matches!(word, b".global" | b".const" | b".shared");
    line.starts_with(b".") && line.fields().take(2).any(is_space)
        || line.starts_with(b"// ") && line.ends_with(b" has been demoted")
}

/// Puts the variables into one fixed order, each after those that it refers to. LLVM writes what an
/// initialiser refers to in the order of addresses in its own memory, which differs from run to run.
pub fn sort_variables(ptx: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> = ptx.split_str("\n").collect();
    let mut is_users = false;
    let is_movable = |place: &usize| {
        match lines[*place].trim() {
            b"// begin inline asm" => is_users = true,
            b"// end inline asm" => is_users = false,
            _ => {}
        }
        // The runtime calls constructors and destructors in the order of these.
        let is_ordered = || lines[*place].contains_str("_array_object_");
        !is_users && declares_variable(lines[*place]) && !is_ordered()
    };
    let places: Vec<_> = (0..lines.len()).filter(is_movable).collect();
    let (mut depths, mut variables) = (HashMap::new(), Vec::new());
    for line in places.iter().map(|place| lines[*place]) {
        let (declaration, value) = line.split_once_str(" = ").unwrap_or((line, b""));
        let depth = names(value).filter_map(|name| depths.get(name)).max().map_or(0, |d| d + 1);
        depths.extend(names(declaration).next_back().map(|name| (name, depth)));
        variables.push((depth, line));
    }
    variables.sort_unstable();
    places.iter().zip(variables).for_each(|(place, (_, line))| lines[*place] = line);
    bstr::join("\n", lines)
}

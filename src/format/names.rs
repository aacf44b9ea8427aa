//! What clang puts into device symbol names, besides the names that users wrote.

use bstr::ByteSlice;

/// Followed by `<device>_<inode>_<function>_l<line>`, the first two being those of the source file.
pub const OPENMP_PREFIX: &[u8] = b"__omp_offloading_";
/// Each is followed by a hash of the compile command, to tell one file's statics from another's.
const UNIT_ID_MARKS: [&str; 5] =
    ["__intern__", "__static__", ".intern.", ".static.", "__hip_cuid_"];

/// The enclosing function and the line of an OpenMP kernel.
fn openmp_region(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let place = name.strip_prefix(OPENMP_PREFIX)?.splitn_str(3, "_").nth(2)?;
    let is_line = |at: &usize| place.get(at + 2).is_some_and(u8::is_ascii_digit);
    let at = place.rfind_iter("_l").find(is_line)?;
    Some((&place[..at], &place[at + 2..]))
}

fn before_unit_id(name: &[u8]) -> Option<&[u8]> {
    UNIT_ID_MARKS.iter().find_map(|mark| Some(&name[..name.find(mark)?]))
}

/// Whether the name changes when its file is moved, saved anew or shifted by a line.
pub fn is_volatile(name: &[u8]) -> bool {
    name.contains_str(OPENMP_PREFIX)
        || before_unit_id(name).is_some()
        || name.ends_with(b"_decl_tgt_ref_ptr")
}

/// With `-flto`, clang names unnamed globals after a hash of the whole module.
pub fn is_unnamed(name: &[u8]) -> bool {
    name.is_empty() || name.starts_with(b"anon.")
}

/// The part of a name that is not volatile. Several kernels of one function share it.
pub fn stable_part(name: &[u8]) -> &[u8] {
    openmp_region(name)
        .map(|(function, _)| function)
        .or_else(|| before_unit_id(name))
        .unwrap_or(name)
}

pub fn demangle(name: &[u8]) -> String {
    let symbol = name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_str_lossy().into())
}

/// A symbol as its author would know it: `solve(int) at line 40`.
pub fn for_people(name: &[u8]) -> String {
    let readable = demangle(stable_part(name));
    match place_in_file(name) {
        Some((line, 0)) => format!("{readable} at line {line}"),
        Some((line, number)) => format!("{readable} at line {line}_{number}"),
        None => readable,
    }
}

/// An OpenMP kernel's line, and its number among the kernels on that line.
pub fn place_in_file(name: &[u8]) -> Option<(u32, u32)> {
    // The functions that are cut out of a kernel add `.omp_outlined` or the like to its name.
    let place = openmp_region(name)?.1.split_str(".").next()?;
    let mut numbers = place.split_str("_").map(|n| n.to_str().ok()?.parse().ok());
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// A name for people, cut to `width`: first its template arguments go, then its parameters.
pub fn shortened(name: &str, width: usize) -> String {
    let mut name = name.to_owned();
    for brackets in [('<', '>'), ('(', ')')] {
        if name.chars().count() > width {
            name = without_contents_of(brackets, &name).unwrap_or(name);
        }
    }
    crate::ui::fitted(&name, width)
}

/// `None` if the brackets do not pair up, as in `operator<`.
fn without_contents_of((open, close): (char, char), name: &str) -> Option<String> {
    let (mut short, mut depth) = (String::new(), 0usize);
    for c in name.chars() {
        if c == close {
            depth = depth.checked_sub(1)?;
        }
        if depth == 0 {
            short.push(c);
        } else if short.ends_with(open) {
            short += "...";
        }
        depth += usize::from(c == open);
    }
    (depth == 0).then_some(short)
}

/// As many of these names for people as fit in about `width`, and how many are left out.
pub fn listed(names: &[String], width: usize) -> String {
    let short: Vec<_> = names.iter().map(|name| shortened(name, width)).collect();
    // Instances of a template can look alike once shortened, and one of them says it all.
    let (mut length, mut seen) = (0, hashbrown::HashSet::new());
    let fitting = short.iter().take_while(|name| {
        length += name.chars().count() + ", ".len();
        length <= width && seen.insert(*name)
    });
    crate::ui::abridged(&short, fitting.count().max(1))
}

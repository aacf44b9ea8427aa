//! IR for AMD functions that kernels of another unit call by name. None of it ever runs.
//!
//! - A *launcher* is a kernel that calls such a function while it is optimised. From it, LLVM learns
//!   the work-group sizes that the real kernels allow.
//! - The function's own *probe* is a kernel whose descriptor says what the function needs.
//! - A *stub* stands for the function in its callers' unit, and needs as much. It is weak, so LLVM
//!   calls it by the standard convention, and the linker puts the real function in its place.

use super::keywords::Keywords;
use super::lexer::{self, references};
use super::optimised::{Definition, definitions};
use super::scaffold::{PROBE, Registers, SKELETON};
use bstr::{BString, ByteSlice};
use hashbrown::{HashMap, HashSet};

/// The attributes by which LLVM records what a function does without. They pass from callees to callers.
const OF_NEEDS: [&str; 2] = ["\"amdgpu-no-", "\"amdgpu-agpr-alloc\""];
const STUB_MARK: &str = "; __offlink_unit_stub ";
/// LLVM gives every frame this much, for a register that it may have to put aside.
const SPARE_SLOT: u64 = 4;

/// What a stub must seem to use.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    pub registers: Registers,
    pub stack: u64,
}

pub struct Stub {
    /// From [`attributes`].
    pub attributes: BString,
    pub usage: Usage,
}

/// The attributes of a group that say where a function runs, and what it needs there.
fn of_target(group: &[u8]) -> impl Iterator<Item = &[u8]> {
    let prefixes = ["\"amdgpu-", "\"target-", "\"uniform-work-group-size\""];
    group.fields().filter(move |word| prefixes.iter().any(|prefix| word.starts_with_str(prefix)))
}

/// The attributes of a kernel that pass to the functions that it calls.
pub(super) fn launch_attributes(group: &[u8]) -> BString {
    let is_of_needs = |word: &&[u8]| OF_NEEDS.iter().any(|prefix| word.starts_with_str(prefix));
    bstr::join(" ", of_target(group).filter(|word| !is_of_needs(word))).into()
}

/// Through this call, LLVM finds that a function uses all the common work-group memory.
fn skeleton_call(has_skeleton: bool) -> String {
    if has_skeleton { format!("  call void @{SKELETON}()\n") } else { String::new() }
}

/// A launcher's name and text. `callee` is what a call spells, such as `fastcc void @f()`.
pub(super) fn launcher(
    number: usize,
    attributes: &[u8],
    callee: &[u8],
    has_skeleton: bool,
) -> (BString, Vec<u8>) {
    let name = format!("{SKELETON}_launcher{number}");
    let opening = format!("define protected amdgpu_kernel void @{name}() norecurse ");
    let body = format!(" {{\n{}  tail call ", skeleton_call(has_skeleton));
    let parts = [opening.as_bytes(), attributes, body.as_bytes(), callee, b"\n  ret void\n}\n"];
    (name.into(), parts.concat())
}

/// What follows the signature of the stub with this number, while its callers are optimised.
pub(super) fn empty_stub(number: usize, has_skeleton: bool) -> String {
    let mark = format!("  call void asm sideeffect \"{STUB_MARK}{number}\", \"\"()\n");
    format!("convergent noinline {{\n{mark}{}  ret void\n}}", skeleton_call(has_skeleton))
}

/// The numbers of the stubs whose bodies the optimiser has copied, as a call may demand inlining.
pub fn copied_stubs(optimised: &[u8]) -> HashSet<usize> {
    let number =
        |at: usize| lexer::number(optimised[at + STUB_MARK.len()..].split_str("\"").next()?);
    let mut seen = HashSet::new();
    let numbers = optimised.find_iter(STUB_MARK).filter_map(number).map(|number| number as usize);
    numbers.filter(|number| !seen.insert(*number)).collect()
}

/// The first line of each function, without its line break.
fn headers(optimised: &[u8]) -> HashMap<BString, &[u8]> {
    let first_line = |Definition { name, span }| Some((name, optimised[span].lines().next()?));
    definitions(optimised).filter_map(first_line).collect()
}

/// What a call of the function with this header spells.
fn callee_in(header: &[u8]) -> &[u8] {
    let mut rest = header.strip_prefix(b"define ").unwrap_or(header);
    Keywords::take(&mut rest);
    let name = references(rest).find(|found| found.sigil == b'@');
    &rest[..name.map_or(0, |name| name.span.end + "()".len())]
}

/// What LLVM has found out about each of `names`, or `None` if a function is gone.
pub fn attributes(optimised: &[u8], names: &[BString]) -> Option<Vec<BString>> {
    if names.is_empty() {
        return Some(Vec::new());
    }
    let headers = headers(optimised);
    let of = |name: &BString| {
        let header = *headers.get(name)?;
        let group = match references(header).find(|found| found.sigil == b'#') {
            Some(number) => {
                let start = optimised.rfind([b"\nattributes #", number.name, b" = "].concat())?;
                optimised[start + 1..].lines().next()?
            }
            None => header,
        };
        Some(bstr::join(" ", of_target(group)).into())
    };
    names.iter().map(of).collect()
}

pub fn probe_name(number: usize) -> String {
    format!("{PROBE}{number}")
}

/// Gives each of the functions `names` a probe, and a global symbol if it has none. Returns the probes.
pub(super) fn add_probes(text: &mut Vec<u8>, names: &[BString]) -> Vec<String> {
    if names.is_empty() {
        return Vec::new();
    }
    let (all, found) = (text.clone(), attributes(text, names).unwrap_or_default());
    let headers = headers(&all);
    let add = |(number, (name, attributes)): (usize, (&BString, BString))| {
        let (header, probe) = (headers[name], probe_name(number));
        *text = text.replacen(header, header.replacen("define internal ", "define hidden ", 1), 1);
        let opening = format!("define internal amdgpu_kernel void @{probe}() {attributes} {{\n");
        text.extend(
            [opening.as_bytes(), b"  call ", callee_in(header), b"\n  ret void\n}\n"].concat(),
        );
        format!("ptr @{probe}")
    };
    names.iter().zip(found).enumerate().map(add).collect()
}

/// Gives each stub the needs of its function. With `is_exact`, LLVM takes the stubs for the real
/// functions, which then seem to change no register: no program, but a bound on what kernels need.
pub fn fill_stubs(optimised: &[u8], stubs: &HashMap<BString, Stub>, is_exact: bool) -> Vec<u8> {
    let (mut text, mut from) = (Vec::new(), 0);
    for Definition { name, span } in definitions(optimised) {
        let Some(Stub { attributes, usage }) = stubs.get(&name) else { continue };
        text.extend(&optimised[from..span.start]);
        text.extend(if is_exact { &b"define hidden "[..] } else { b"define weak hidden " });
        text.extend(callee_in(&optimised[span.clone()]));
        text.extend(format!(" convergent noinline norecurse nounwind {attributes} {{\n").bytes());
        let mut operands: Vec<_> =
            usage.registers.highest().map(|register| (register, "i32 poison")).collect();
        if usage.stack > 0 {
            let size = usage.stack.saturating_sub(SPARE_SLOT).max(1);
            text.extend(
                format!("  %frame = alloca [{size} x i8], align 4, addrspace(5)\n").bytes(),
            );
            operands.push(("v".to_owned(), "ptr addrspace(5) %frame"));
        }
        let (mut constraints, values): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        constraints.push("~{vcc}".to_owned());
        let (constraints, values) = (constraints.join(","), values.join(", "));
        let body = format!(
            "  call void asm sideeffect \"\", \"{constraints}\"({values})\n  ret void\n}}\n"
        );
        text.extend(body.bytes());
        from = span.end;
    }
    text.extend(&optimised[from..]);
    text
}

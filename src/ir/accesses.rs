//! What the code of an optimised AMD unit does with each variable of its skeleton.

use super::optimised::{definitions, reached_from};
use super::scaffold::{COMMON_MEMORY, MEMORY_POINTER, is_skeleton, pointers};
use bstr::{BString, ByteSlice};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Stores,
    /// Or anything else.
    Loads,
}

/// By the functions `users`, and all that they call.
pub fn by<'a>(optimised: &[u8], users: impl Iterator<Item = &'a BString>) -> Vec<Access> {
    of_code(optimised, &reached_from(optimised, users))
}

/// Whether these units show that a whole program would keep all of the variable with this number:
/// something writes it, and something indexes it by a value that is not a constant.
pub fn is_needed_whole<'a>(units: impl Iterator<Item = &'a [u8]>, variable: usize) -> bool {
    let (mut is_written, mut is_indexed) = (false, false);
    for text in units {
        let Some(pointer) = variables(text).nth(variable).flatten() else { return false };
        for (before, after) in real_code(text).flat_map(|function| uses(function, pointer)) {
            let is_offset = before.contains_str(" = getelementptr ");
            // LLVM neither follows an address that is handed on, nor touches what is volatile.
            if before.contains_str(" volatile ")
                || before.contains_str("call ") && !before.contains_str("@llvm.")
                || before.contains_str(" = phi ")
                || before.contains_str(" = addrspacecast ")
                || before.contains_str(" = ptrtoint ")
            {
                return true;
            }
            is_indexed |= is_offset && after.contains(&b'%');
            is_written |= before.starts_with(b"store ")
                || before.contains_str(" = atomicrmw ")
                || is_copied_to(before);
        }
        if is_written && is_indexed {
            return true;
        }
    }
    false
}

pub fn by_all(optimised: &[u8]) -> Vec<Access> {
    of_code(optimised, &Vec::from_iter(real_code(optimised)))
}

fn real_code(optimised: &[u8]) -> impl Iterator<Item = &[u8]> {
    let real = definitions(optimised).filter(|found| !is_skeleton(&found.name));
    real.map(|found| &optimised[found.span])
}

/// How code spells a pointer to each of them, if that is known.
fn variables(optimised: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let skeleton = definitions(optimised).filter(|found| is_skeleton(&found.name));
    skeleton.flat_map(|found| pointers(&optimised[found.span]))
}

fn of_code(optimised: &[u8], code: &[&[u8]]) -> Vec<Access> {
    let of = |pointer: Option<&[u8]>| {
        let Some(pointer) = pointer else { return Access::Loads };
        code.iter().map(|function| in_function(function, pointer)).max().unwrap_or(Access::None)
    };
    variables(optimised).map(of).collect()
}

fn in_function(function: &[u8], variable: &[u8]) -> Access {
    let access = |(before, _): (&[u8], _)| match before {
        _ if before.contains_str(" = getelementptr ") => Access::None,
        _ if is_plain_store(before) || is_copied_to(before) => Access::Stores,
        _ => Access::Loads,
    };
    uses(function, variable).into_iter().map(access).max().unwrap_or(Access::None)
}

/// The lines that use `variable` or a pointer into it, each as what comes before and after that.
fn uses<'a>(function: &'a [u8], variable: &'a [u8]) -> Vec<(&'a [u8], &'a [u8])> {
    let within_another = format!("(%{COMMON_MEMORY}.t, {MEMORY_POINTER}");
    let (mut uses, mut pointers, mut next) = (Vec::new(), vec![variable], 0);
    while let Some(&pointer) = pointers.get(next) {
        next += 1;
        // The first variable's pointer is a part of the others' too, as %1 is of %12.
        let is_whole = |at: &usize| {
            !function[..*at].ends_with(within_another.as_bytes())
                && !function.get(at + pointer.len()).is_some_and(u8::is_ascii_alphanumeric)
        };
        for at in function.find_iter(pointer).filter(is_whole) {
            let before = function[..at].rsplit_str("\n").next().unwrap_or_default().trim_start();
            let derived = before.split_once_str(" = getelementptr ").map(|(name, _)| name);
            pointers.extend(derived.filter(|name| !pointers.contains(name)));
            // With that call, LLVM marks the kernels that must allocate the memory.
            if !before.is_empty() && !before.contains_str("@llvm.donothing()") {
                uses.push((
                    before,
                    function[at + pointer.len()..].lines().next().unwrap_or_default(),
                ));
            }
        }
    }
    uses
}

/// Whether a pointer that follows this much of a line is the destination of `memcpy` or the like.
fn is_copied_to(before: &[u8]) -> bool {
    before.split_once_str("@llvm.mem").is_some_and(|(_, arguments)| !arguments.contains(&b','))
}

/// Whether a pointer that follows this much of a line is where a number is stored.
fn is_plain_store(before: &[u8]) -> bool {
    before.starts_with(b"store ")
        && before.contains_str(", ptr ")
        && before.find_iter("ptr").count() == 1
        && !["volatile", "atomic"].iter().any(|word| before.contains_str(word))
}

#[cfg(test)]
mod tests {
    use super::{Access::*, in_function};

    #[test]
    fn only_stores_of_numbers_count_as_no_more_than_stores() {
        let element = "  %1 = getelementptr i32, ptr addrspace(3) @v, i32 %0\n";
        for (line, expected) in [
            ("ret void", None),
            ("%2 = load i32, ptr addrspace(3) %12", None),
            ("store <2 x i32> <i32 1, i32 2>, ptr addrspace(3) %1, align 4", Stores),
            ("store volatile i32 1, ptr addrspace(3) %1", Loads),
            ("store ptr addrspace(3) %1, ptr %0", Loads),
            ("store { i32, ptr addrspace(3) } { i32 1, ptr addrspace(3) @v }, ptr %0", Loads),
            (
                "%2 = getelementptr i8, ptr addrspace(3) %1, i32 4\n  call void @f(ptr addrspace(3) %2)",
                Loads,
            ),
        ] {
            assert_eq!(
                in_function(format!("{element}  {line}\n").as_bytes(), b"@v"),
                expected,
                "{line}"
            );
        }
    }
}

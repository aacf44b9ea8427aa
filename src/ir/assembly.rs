//! What inline assembly may do that the IR around it does not show.

use super::Global;
use bstr::{BString, ByteSlice};

/// Directives that only shape the instructions around them. Any other may define data or symbols.
const PLAIN_DIRECTIVES: [&str; 20] = [
    ".reg",
    ".param",
    ".local",
    ".pragma",
    ".loc",
    ".align",
    ".balign",
    ".p2align",
    ".byte",
    ".short",
    ".word",
    ".long",
    ".inst",
    ".rept",
    ".endr",
    ".if",
    ".else",
    ".endif",
    ".intel_syntax",
    ".att_syntax",
];

/// Notes in `function` what `code`, one of its statements of assembly, may name and define.
pub(super) fn examine(code: &[u8], function: &mut Global) {
    let is_in_name = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let mut own = Vec::new();
    // A directive begins a statement, perhaps after a label or a comment.
    for statement in code.split(|byte| b"\n;{}:/".contains(byte)) {
        let first =
            statement.trim_start().fields_with(|c| !is_in_name(c)).next().unwrap_or_default();
        let is_directive = statement.trim_start().starts_with(b".") && !first.starts_with(b".L");
        function.holds_state |=
            is_directive && !PLAIN_DIRECTIVES.iter().any(|plain| plain.as_bytes() == first);
        if matches!(first, b".reg" | b".param" | b".local") {
            own.extend(statement.fields_with(|c| !is_in_name(c)));
        }
    }
    // x86 writes an address as `$$name`.
    let words = code.fields_with(|c| !is_in_name(c)).map(|word| word.trim_start_with(|c| c == '$'));
    let words = words.filter(|word| !own.contains(word));
    for word in words.filter(|word| word.first().is_some_and(|first| !first.is_ascii_digit())) {
        if !function.assembly_words.iter().any(|known| known == word) {
            function.assembly_words.push(BString::from(word));
        }
    }
}

//! Finds assembly in bitcode that reads other files when it is compiled.
//!
//! LLVM writes assembly, alone among long texts, at twelve bits a letter. Seeking that at every bit
//! offset saves decoding each function.

use aho_corasick::AhoCorasick;
use std::sync::LazyLock;

const DIRECTIVES: [&str; 2] = [".incbin", ".include"];
/// The bit of an encoded letter that makes it a small one.
const SMALL: u128 = 1 << 6;

fn encoded(word: &str) -> u128 {
    let letter = |c: u8| u128::from(c & 31 | 32) | u128::from(c >> 5) << 6;
    word.bytes().rev().fold(0, |bits, c| bits << 12 | letter(c))
}

/// Pattern `n` is the whole bytes of `.inc`, in some mix of cases, less its first `n % 8` bits.
static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let pattern = |n: u128| {
        let capitals = (0..3).map(|letter| (n >> (3 + letter) & 1) * (SMALL << (12 * letter + 12)));
        ((encoded(".inc") ^ capitals.sum::<u128>()) >> (n % 8)).to_le_bytes()[..5].to_vec()
    };
    AhoCorasick::new((0..64).map(pattern)).expect("a few short patterns")
});

/// Whether there is an `.incbin` or `.include`, whose file no key would know of.
pub fn includes_files(bitcode: &[u8]) -> bool {
    let cases: u128 = (1..8).map(|letter| SMALL << (12 * letter)).sum();
    PREFIXES.find_iter(bitcode).any(|found| {
        let Some(window) = bitcode[found.start()..].first_chunk() else { return false };
        let lost = found.pattern().as_usize() % 8;
        let bits = u128::from_le_bytes(*window) << lost | cases;
        DIRECTIVES
            .iter()
            .any(|word| ((bits ^ encoded(word)) % (1 << (12 * word.len()))) >> lost == 0)
    })
}

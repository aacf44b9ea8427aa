//! Fixed names that stand in for volatile ones while a unit is compiled.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// Begins every name that offlink makes up in a unit. A program that uses it is not split.
pub const RESERVED_PREFIX: &str = "__offlink_unit_";
const PREFIX: &str = "__offlink_unit_name";

/// The real names, by the number in their stand-ins.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct StandIns(Vec<BString>);

impl StandIns {
    pub(super) fn add(&mut self, real: BString) -> BString {
        self.0.push(real);
        format!("{PREFIX}{}_", self.0.len() - 1).into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn restored(&self, text: Vec<u8>) -> Vec<u8> {
        self.restore(&text).unwrap_or(text)
    }

    /// Puts the real names back into a symbol's name, PTX or a message; `None` if it has no
    /// stand-in. They are sought within words too, since LLVM derives names such as `<kernel>.kd`.
    pub fn restore(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut parts = text.split_str(PREFIX);
        let before = parts.next().filter(|before| before.len() < text.len())?;
        let mut restored = before.to_vec();
        for part in parts {
            let real = part.split_once_str("_").and_then(|(number, after)| {
                Some((self.0.get(number.to_str().ok()?.parse::<usize>().ok()?)?.as_slice(), after))
            });
            let (name, after) = real.unwrap_or((PREFIX.as_bytes(), part));
            restored.extend_from_slice(name);
            restored.extend_from_slice(after);
        }
        Some(restored)
    }
}

/// `name` with only the characters that every assembler takes in a global symbol.
pub fn plain(name: &[u8]) -> BString {
    name.iter().map(|c| if c.is_ascii_alphanumeric() { *c } else { b'_' }).collect()
}

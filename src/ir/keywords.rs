//! The keywords that open a definition or declaration. They are read by position, since the same
//! words can stand later in the line, within a type's or a section's name.

use crate::format::symbols::Visibility;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linkage {
    #[default]
    External,
    Private,
    Internal,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
    Appending,
    ExternWeak,
}

const LINKAGES: [(&str, Linkage); 11] = [
    ("external", Linkage::External),
    ("private", Linkage::Private),
    ("internal", Linkage::Internal),
    ("available_externally", Linkage::AvailableExternally),
    ("linkonce", Linkage::LinkOnce),
    ("linkonce_odr", Linkage::LinkOnceOdr),
    ("weak", Linkage::Weak),
    ("weak_odr", Linkage::WeakOdr),
    ("common", Linkage::Common),
    ("appending", Linkage::Appending),
    ("extern_weak", Linkage::ExternWeak),
];
const VISIBILITIES: [(&str, Visibility); 2] =
    [("hidden", Visibility::Hidden), ("protected", Visibility::Protected)];

/// Whether a global's address means anything.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    #[default]
    Significant,
    /// Not within its own module.
    LocallyUnnamed,
    Unnamed,
}

const ADDRESSES: [(&str, Address); 2] =
    [("local_unnamed_addr", Address::LocallyUnnamed), ("unnamed_addr", Address::Unnamed)];

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keywords {
    pub linkage: Linkage,
    pub is_dso_local: bool,
    pub visibility: Visibility,
    pub address: Address,
}

/// Takes the first word off `text`, if it is one of `choices`.
pub(super) fn take<T: Copy>(text: &mut &[u8], choices: &[(&str, T)]) -> Option<T> {
    let length = text.iter().position(|byte| *byte == b' ').unwrap_or(text.len());
    let (_, meaning) = choices.iter().find(|(word, _)| word.as_bytes() == &text[..length])?;
    *text = text.get(length + 1..).unwrap_or_default();
    Some(*meaning)
}

fn spelling<T: PartialEq>(value: T, choices: &[(&'static str, T)]) -> Option<&'static str> {
    choices.iter().find(|(_, meaning)| *meaning == value).map(|(word, _)| *word)
}

impl Keywords {
    /// Takes the linkage and visibility off `text`. The address comes later in the line.
    pub(super) fn take(text: &mut &[u8]) -> Keywords {
        Keywords {
            linkage: take(text, &LINKAGES).unwrap_or_default(),
            is_dso_local: take(text, &[("dso_local", ())]).is_some(),
            visibility: take(text, &VISIBILITIES).unwrap_or_default(),
            address: Address::default(),
        }
    }

    pub(super) fn take_address(&mut self, text: &mut &[u8]) {
        self.address = take(text, &ADDRESSES).unwrap_or_default();
    }

    /// The linkage and visibility, each followed by a space. Only a variable's declaration spells
    /// out `external`.
    pub(super) fn opening(&self, spells_external: bool) -> String {
        let linkage = spelling(self.linkage, &LINKAGES)
            .filter(|_| self.linkage != Linkage::External || spells_external);
        let words = [
            linkage,
            self.is_dso_local.then_some("dso_local"),
            spelling(self.visibility, &VISIBILITIES),
        ];
        words.into_iter().flatten().flat_map(|word| [word, " "]).collect()
    }

    pub(super) fn address_word(&self) -> &'static str {
        spelling(self.address, &ADDRESSES).unwrap_or_default()
    }
}

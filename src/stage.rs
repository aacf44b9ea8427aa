//! What a stage hands on besides its result, so that later stages know whether they may be cached.

use crate::cache::Footprint;

/// A stage's result, and what it rests on.
pub struct Staged<T> {
    pub value: T,
    pub basis: Basis,
}

/// What a result depends on, beyond the fields of its key.
#[derive(Debug, Default, Clone)]
pub struct Basis {
    /// The files that a tool read or looked for by itself.
    pub read: Footprint,
    /// While there is any of these, nothing that holds the result may be stored.
    pub doubts: Vec<Uncacheable>,
}

/// Why a result may not be stored.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uncacheable {
    /// It is counted, so it names no file.
    pub reason: String,
    /// The file or message behind it, for `explain`.
    pub detail: Option<String>,
}

impl Uncacheable {
    pub fn because(reason: impl Into<String>) -> Self {
        Uncacheable { reason: reason.into(), detail: None }
    }

    pub fn about(reason: impl Into<String>, detail: impl std::fmt::Display) -> Self {
        Uncacheable { reason: reason.into(), detail: Some(detail.to_string()) }
    }
}

impl Basis {
    pub fn is_cacheable(&self) -> bool {
        self.doubts.is_empty()
    }

    /// Returns the result of an earlier stage, which from now on this one rests on too.
    pub fn take<T>(&mut self, staged: Staged<T>) -> T {
        self.read.merge(staged.basis.read);
        self.doubts.extend(staged.basis.doubts);
        staged.value
    }

    pub fn with<T>(self, value: T) -> Staged<T> {
        Staged { value, basis: self }
    }
}

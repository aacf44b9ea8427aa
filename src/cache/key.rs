//! Cache keys: BLAKE3 over tagged fields.

use blake3::{Hash, Hasher};
use serde::Serialize;

/// One kind of cache entry.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The name that its size and counters go under. Several kinds may share one.
    pub stage: &'static str,
    /// Tells the kinds of one stage apart.
    pub name: &'static str,
    /// Whether look-ups count as the stage's hits and misses.
    pub counted: bool,
    /// Whether entries go to and come from the remote tier.
    pub remote: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: &'static Kind,
    pub hash: Hash,
}

#[derive(Clone)]
pub struct KeyBuilder {
    kind: &'static Kind,
    hasher: Hasher,
}

impl Kind {
    pub fn key(&'static self) -> KeyBuilder {
        KeyBuilder { kind: self, hasher: Hasher::new() }
            .field("offlink", env!("OFFLINK_BUILD"))
            .field(self.stage, self.name)
    }
}

impl KeyBuilder {
    #[must_use]
    pub fn field<T: Serialize + ?Sized>(mut self, tag: &str, value: &T) -> Self {
        // Both parts are hashes, so neighbouring fields cannot run together.
        self.hasher.update(blake3::hash(tag.as_bytes()).as_bytes());
        self.hasher.update(digest(value).as_bytes());
        self
    }

    pub fn finish(&self) -> Key {
        Key { kind: self.kind, hash: self.hasher.finalize() }
    }
}

/// The hash of any value. Paths must come as `OsStr`: serde refuses a `Path` that is not UTF-8.
pub fn digest<T: Serialize + ?Sized>(value: &T) -> Hash {
    blake3::hash(&postcard::to_stdvec(value).expect("key fields are plain data"))
}

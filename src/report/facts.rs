//! What a link depended on, kept for the next link of the same output to be compared with.

use super::Change;
use crate::cache::{Cache, Key, digest};
use crate::kinds;
use blake3::Hash;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How the name of a fact about a device module begins.
const MODULE: &str = "device code for ";
const HOST_LINKER: &str = "argument --linker-path=";
pub(super) const FILE: &str = "file ";

/// What a fact about a file is made from.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub enum Evidence {
    #[default]
    Contents,
    Stamps,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    /// By name, as hashes: values may be private.
    pub(super) values: BTreeMap<String, Hash>,
    pub(super) of_files: Evidence,
    /// For each target, a hash of the options and tools that last compiled its units.
    pub unit_options: BTreeMap<String, Hash>,
    /// The longest that any link of this output has taken.
    pub(super) slowest_ms: u64,
}

fn key(id: &str) -> Key {
    kinds::FACTS.key().field("link", id).finish()
}

impl Facts {
    pub(super) fn load(cache: &Cache, id: &str) -> Option<Facts> {
        cache.peek(&key(id))
    }

    pub(super) fn store(&self, cache: &Cache, id: &str) {
        cache.put(&key(id), self, Duration::ZERO);
    }

    /// A module's hash is kept as it is, since it leads to that module's summary.
    pub(super) fn hash_of<T: Serialize + ?Sized>(name: &str, value: &T) -> Hash {
        let as_hash = || postcard::from_bytes(&postcard::to_stdvec(value).ok()?).ok();
        name.starts_with(MODULE).then(as_hash).flatten().unwrap_or_else(|| digest(value))
    }

    /// The hash of the device code that the file `origin` had for `target`.
    pub fn module(&self, target: &str, origin: &str) -> Option<&Hash> {
        self.values.get(&format!("{MODULE}{target} in {origin}"))
    }

    pub(super) fn host_linker(&self) -> Option<String> {
        self.values.keys().find_map(|name| name.strip_prefix(HOST_LINKER)).map(String::from)
    }

    /// Adds those of an earlier run of the same link.
    pub(super) fn add(&mut self, earlier: Option<Facts>) {
        let Some(mut earlier) = earlier else { return };
        earlier.values.append(&mut self.values);
        earlier.unit_options.append(&mut self.unit_options);
        *self = earlier;
    }

    /// Keeps what this link did not find out anew: an image that hits has no units to look at.
    pub(super) fn follow(&mut self, before: Option<&Facts>, total_ms: u64) {
        self.slowest_ms = total_ms.max(before.map_or(0, |before| before.slowest_ms));
        for (target, options) in before.iter().flat_map(|before| &before.unit_options) {
            self.unit_options.entry(target.clone()).or_insert(*options);
        }
    }

    pub(super) fn changes_since(&self, before: &Facts) -> Vec<Change> {
        let (old, new) = (&before.values, &self.values);
        let how = |name: &String| match (old.get(name), new.get(name)) {
            (None, _) => Some("added"),
            (_, None) => Some("removed"),
            (old, new) => (old != new).then_some("changed"),
        };
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        names
            .into_iter()
            .filter(|name| self.of_files == before.of_files || !name.starts_with(FILE))
            .filter_map(|name| Some(Change { how: how(name)?.to_owned(), what: name.clone() }))
            .collect()
    }
}

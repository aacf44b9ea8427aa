//! Caching for work whose inputs are known only once it is done.
//!
//! The work's footprint (the files that it read or looked for) is stored under its base key. Its
//! result is stored under the base key plus the state of that footprint. So a look-up takes the last
//! footprint, examines those files as they are now, and hits only if they were once just so.

use super::{Cache, Key, KeyBuilder, Kind, Sought, Stamp, digest};
use crate::exec::over_files;
use blake3::Hash;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Footprint {
    /// Each counts by its content, or by its absence.
    pub files: BTreeSet<OsString>,
    /// Each of `names` may have been sought in each of `dirs`.
    pub dirs: BTreeSet<OsString>,
    pub names: BTreeSet<OsString>,
    /// Directories that count by the names in them.
    pub listings: BTreeSet<OsString>,
}

/// The state of a footprint at one time.
pub struct Snapshot {
    /// The regular files that were there, with their hashes.
    pub files: Vec<(PathBuf, Stamp, Hash)>,
    digest: Hash,
}

impl Footprint {
    pub fn merge(&mut self, mut other: Footprint) {
        self.files.append(&mut other.files);
        self.dirs.append(&mut other.dirs);
        self.names.append(&mut other.names);
        self.listings.append(&mut other.listings);
    }

    pub(super) fn snapshot(&self, cache: &Cache) -> Snapshot {
        let mut paths: Vec<_> = self.files.iter().map(PathBuf::from).collect();
        let sought = Sought::new(&self.names);
        // Most search directories do not exist, or are one directory under several names.
        let mut distinct = HashMap::new();
        let mut aliases = Vec::new();
        for dir in self.dirs.iter().map(Path::new) {
            let next = distinct.len();
            aliases.push(dir.metadata().ok().map(|found| {
                *distinct.entry((found.dev(), found.ino())).or_insert_with(|| {
                    paths.extend(sought.perhaps_in(dir).into_iter().map(|name| dir.join(name)));
                    next
                })
            }));
        }
        let stamps = over_files(&paths, |path| Stamp::at(path));
        let present: Vec<_> =
            paths.into_iter().zip(stamps).filter_map(|(path, at)| Some((path, at?))).collect();
        cache.learn_hashes(&present);
        // A linker passes over a file that it may not read, as if it were not there.
        let hashed = |(path, stamp): (PathBuf, Stamp)| {
            cache.hash_file(&path, stamp).ok().map(|hash| (path, stamp, hash))
        };
        let files: Vec<_> = present.into_iter().filter_map(hashed).collect();

        let names_in = |dir| {
            fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
                .collect()
        };
        let listings: Vec<BTreeSet<_>> = self.listings.iter().map(names_in).collect();
        // A search for a program passes over what cannot be run.
        let contents =
            files.iter().map(|(path, stamp, hash)| (path.as_os_str(), hash, stamp.is_executable));
        let contents: Vec<_> = contents.collect();
        Snapshot { digest: digest(&(self, aliases, contents, listings)), files }
    }
}

/// The two kinds of entry that one kind of traced work needs.
pub struct Traced {
    pub footprint: &'static Kind,
    pub result: &'static Kind,
}

impl Traced {
    pub fn key(&self) -> KeyBuilder {
        self.footprint.key()
    }

    pub fn result_key(&self, base: &Key, snapshot: &Snapshot) -> Key {
        self.result.key().field("base", &base.hash).field("state", &snapshot.digest).finish()
    }

    /// The key that the result would have as things are now, and the footprint behind that key.
    pub fn current_key(&self, cache: &Cache, base: &Key) -> Option<(Key, Footprint)> {
        let footprint: Footprint = cache.get(base)?;
        Some((self.result_key(base, &footprint.snapshot(cache)), footprint))
    }

    /// Returns the result with its own key and its footprint.
    pub fn get<T: DeserializeOwned>(
        &self,
        cache: &Cache,
        base: &Key,
    ) -> Option<(T, Key, Footprint)> {
        let (key, footprint) = self.current_key(cache, base)?;
        Some((cache.get(&key)?, key, footprint))
    }

    /// `snapshot` comes from [`super::Watch::snapshot`]. Returns the result's own key.
    pub fn put<T: Serialize>(
        &self,
        cache: &Cache,
        base: &Key,
        (footprint, snapshot): (&Footprint, &Snapshot),
        value: &T,
        cost: Duration,
    ) -> Key {
        let key = self.result_key(base, snapshot);
        cache.put(&key, value, cost);
        cache.put(base, footprint, cost);
        key
    }
}

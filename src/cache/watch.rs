//! Caching for work whose inputs are known only once it is done.
//!
//! The work's footprint (the files that it read or looked for) is stored under its base key. Its
//! result is stored under the base key plus the state of that footprint. So a look-up takes the last
//! footprint, examines those files as they are now, and hits only if they were once just so.

use super::{Cache, Key, KeyBuilder, Kind, Stamp, digest};
use crate::lock;
use blake3::Hash;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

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
    pub fn merge(&mut self, other: Footprint) {
        self.files.extend(other.files);
        self.dirs.extend(other.dirs);
        self.names.extend(other.names);
        self.listings.extend(other.listings);
    }

    fn snapshot(&self, cache: &Cache) -> Snapshot {
        let mut paths: Vec<_> = self.files.iter().map(PathBuf::from).collect();
        // Most search directories do not exist, or are one directory under several names.
        let mut distinct = Vec::new();
        let mut aliases = Vec::new();
        for dir in self.dirs.iter().map(Path::new) {
            let id = dir.metadata().ok().map(|found| (found.dev(), found.ino()));
            if id.is_some() && !distinct.contains(&id) {
                distinct.push(id);
                paths.extend(self.names.iter().map(|name| dir.join(name)));
            }
            aliases.push(distinct.iter().position(|known| *known == id));
        }
        let stamp = |path: PathBuf| Some((path.metadata().ok().filter(Metadata::is_file)?, path));
        let (stamps, paths): (Vec<_>, Vec<_>) = paths
            .into_iter()
            .filter_map(stamp)
            .map(|(found, path)| (Stamp::of(&found), path))
            .unzip();
        cache.recall_hashes(paths.iter().map(PathBuf::as_path).zip(stamps.iter().copied()));
        // A linker passes over a file that it may not read, as if it were not there.
        let hashed = |(path, stamp): (PathBuf, Stamp)| {
            cache.hash_file(&path, stamp).ok().map(|hash| (path, stamp, hash))
        };
        let files: Vec<_> = paths.into_iter().zip(stamps).filter_map(hashed).collect();

        let names_in = |dir| {
            fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
                .collect()
        };
        let listings: Vec<BTreeSet<_>> = self.listings.iter().map(names_in).collect();
        let contents: Vec<_> =
            files.iter().map(|(path, _, hash)| (path.as_os_str(), hash)).collect();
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

    fn result_key(&self, base: &Key, snapshot: &Snapshot) -> Key {
        self.result.key().field("base", &base.hash).field("state", &snapshot.digest).finish()
    }

    /// Returns the result with its own key and its footprint.
    pub fn get<T: DeserializeOwned>(
        &self,
        cache: &Cache,
        base: &Key,
    ) -> Option<(T, Key, Footprint)> {
        let footprint: Footprint = cache.get(base)?;
        let key = self.result_key(base, &footprint.snapshot(cache));
        Some((cache.get(&key)?, key, footprint))
    }

    /// `snapshot` comes from [`Watch::seal`]. Returns the result's own key.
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
        cache.put(base, footprint, Duration::ZERO);
        key
    }
}

/// Looks at files on behalf of one piece of work, and can tell at its end whether any changed.
pub struct Watch<'a> {
    cache: &'a Cache,
    began: SystemTime,
    seen: Mutex<HashMap<PathBuf, Seen>>,
    included: Mutex<Footprint>,
}

#[derive(Clone, Copy)]
struct Seen {
    stamp: Option<Stamp>,
    hash: Option<Hash>,
}

impl<'a> Watch<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        Watch {
            cache,
            began: SystemTime::now(),
            seen: Mutex::default(),
            included: Mutex::default(),
        }
    }

    pub fn cache(&self) -> &'a Cache {
        self.cache
    }

    fn look(&self, path: &Path) -> Seen {
        *lock(&self.seen)
            .entry(path.to_owned())
            .or_insert_with(|| Seen { stamp: Stamp::at(path), hash: None })
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.look(path).stamp.is_some()
    }

    /// The hash of the file as it first was.
    pub fn hash(&self, path: &Path) -> io::Result<Hash> {
        let seen = self.look(path);
        let Some(stamp) = seen.stamp else {
            return Err(path
                .metadata()
                .err()
                .unwrap_or_else(|| io::Error::other("not a regular file")));
        };
        let hash = seen.hash.map_or_else(|| self.cache.hash_file(path, stamp), Ok)?;
        Ok(*lock(&self.seen).entry(path.to_owned()).or_insert(seen).hash.get_or_insert(hash))
    }

    pub fn is_unchanged(&self, path: &Path) -> bool {
        let seen = self.look(path);
        let same_content = |stamp| {
            seen.hash
                .is_none_or(|hash| self.cache.hash_file(path, stamp).is_ok_and(|now| now == hash))
        };
        Stamp::at(path) == seen.stamp && seen.stamp.is_none_or(same_content)
    }

    /// Adds the footprint of a part of the work.
    pub fn include(&self, footprint: Footprint) {
        lock(&self.included).merge(footprint);
    }

    pub fn footprint(&self) -> Footprint {
        let mut footprint = lock(&self.included).clone();
        footprint.files.extend(lock(&self.seen).keys().map(|path| path.into()));
        footprint
    }

    /// The state of `footprint`, if that is the state in which the work found it. Otherwise, a file
    /// that may have changed meanwhile.
    pub fn seal(&self, footprint: &Footprint) -> Result<Snapshot, PathBuf> {
        let snapshot = footprint.snapshot(self.cache);
        let seen = lock(&self.seen);
        let mut present = BTreeMap::new();
        for (path, stamp, hash) in &snapshot.files {
            let is_as_found = match seen.get(path) {
                Some(Seen { stamp: first, hash: Some(first_hash) }) => {
                    *first == Some(*stamp) && first_hash == hash
                }
                Some(Seen { stamp: first, .. }) if *first != Some(*stamp) => false,
                // It may have been hashed under another name.
                _ => {
                    stamp.settled_before(self.began)
                        || seen.values().any(|s| (s.stamp, s.hash) == (Some(*stamp), Some(*hash)))
                }
            };
            present.insert(path, is_as_found);
        }
        let was_there = |path: &&PathBuf| {
            seen[*path].stamp.is_some() && footprint.files.contains(path.as_os_str())
        };
        let vanished = seen.keys().filter(was_there).find(|path| !present.contains_key(path));
        let changed = present.iter().find(|(_, is_as_found)| !**is_as_found).map(|(path, _)| *path);
        match changed.or(vanished).cloned() {
            Some(path) => Err(path),
            None => Ok(snapshot),
        }
    }
}

//! Notes the files that one piece of work looks at, and whether any changes while it runs.

use super::{Cache, Footprint, Snapshot, Stamp};
use crate::lock;
use blake3::Hash;
use hashbrown::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

/// The start of a file, which is enough to tell its type. A shorter file is filled up with zeros.
pub type Head = [u8; 32];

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
    head: Option<Head>,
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
        self.update(path, |seen| *seen)
    }

    fn update<T>(&self, path: &Path, change: impl FnOnce(&mut Seen) -> T) -> T {
        if let Some(seen) = lock(&self.seen).get_mut(path) {
            return change(seen);
        }
        let first = Seen { stamp: Stamp::at(path), hash: None, head: None };
        change(lock(&self.seen).entry(path.to_owned()).or_insert(first))
    }

    /// As the file first was. `None` unless that is a regular file.
    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.look(path).stamp
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.stamp(path).is_some()
    }

    /// Whether the file was last written before the work began.
    pub fn is_older_than_work(&self, path: &Path) -> bool {
        self.look(path).stamp.is_some_and(|stamp| stamp.settled_before(self.began))
    }

    /// Whether a change to the file since the work began would show at its end.
    pub fn is_vouched_for(&self, path: &Path) -> bool {
        self.look(path).hash.is_some() || self.is_older_than_work(path)
    }

    /// The hash of the file as it first was.
    pub fn hash(&self, path: &Path) -> io::Result<Hash> {
        let seen = self.look(path);
        if let Some(hash) = seen.hash {
            return Ok(hash);
        }
        let hash = self.cache.hash_file(path, seen.stamp.ok_or_else(|| why_no_file(path))?)?;
        Ok(self.update(path, |seen| *seen.hash.get_or_insert(hash)))
    }

    /// Loads in one go the remembered hashes of files that are about to be hashed.
    pub fn expect_to_hash<'p>(&self, paths: impl Iterator<Item = &'p Path>) {
        let files = paths.filter_map(|path| Some((path, self.look(path).stamp?)));
        self.cache.recall_hashes(Vec::from_iter(files));
    }

    pub fn head(&self, path: &Path) -> io::Result<Head> {
        let seen = self.look(path);
        if let Some(head) = seen.head {
            return Ok(head);
        }
        let stamp = seen.stamp.ok_or_else(|| why_no_file(path))?;
        let mut head = Head::default();
        let length = head.len().min(stamp.size as usize);
        File::open(path)?.read_exact(&mut head[..length])?;
        Ok(self.update(path, |seen| *seen.head.get_or_insert(head)))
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
        footprint.files.append(&mut lock(&self.seen).keys().map(|path| path.into()).collect());
        footprint
    }

    /// The state of `footprint`, if that is the state in which the work found it. Otherwise, a file
    /// that may have changed meanwhile.
    pub fn snapshot(&self, footprint: &Footprint) -> Result<Snapshot, PathBuf> {
        let snapshot = footprint.snapshot(self.cache);
        let seen = lock(&self.seen);
        let hashed = std::cell::LazyCell::new(|| {
            HashSet::<_>::from_iter(seen.values().filter_map(|seen| seen.stamp.zip(seen.hash)))
        });
        let is_as_found = |(path, stamp, hash): &(PathBuf, Stamp, Hash)| match seen.get(path) {
            Some(first) if first.stamp != Some(*stamp) => false,
            Some(Seen { hash: Some(first), .. }) => first == hash,
            // It may have been hashed under another name.
            _ => stamp.settled_before(self.began) || hashed.contains(&(*stamp, *hash)),
        };
        let changed = snapshot.files.iter().find(|file| !is_as_found(file)).map(|file| &file.0);
        let present: HashSet<_> = snapshot.files.iter().map(|(path, ..)| path).collect();
        let has_vanished = |(path, seen): &(&PathBuf, &Seen)| {
            seen.stamp.is_some()
                && !present.contains(path)
                && footprint.files.contains(path.as_os_str())
        };
        let culprit = changed.or_else(|| Some(seen.iter().find(has_vanished)?.0)).cloned();
        drop(present);
        culprit.map_or(Ok(snapshot), Err)
    }
}

fn why_no_file(path: &Path) -> io::Error {
    path.metadata().err().unwrap_or_else(|| io::Error::other("not a regular file"))
}

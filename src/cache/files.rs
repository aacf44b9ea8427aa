//! Entries that are the bytes of a file, such as a program. They are streamed, never held whole.
//!
//! A large file is stored by a process that outlives the link. It holds the key's lock from the
//! start, so a repeat of the link waits for it and hits.

use super::blob::{self, Packing};
use super::key_lock::KeyLock;
use super::{Cache, Key, Stamp, digest, place};
use crate::{exec, lock};
use anyhow::{Context, Result, ensure};
use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

/// Anything smaller is always stored, and at once.
const LARGE: u64 = 16 << 20;
/// In bytes a second, the fastest that a file can be made for a restore to be sure to beat that.
const BEATEN_IF_COMPRESSED: f64 = 150e6;
const BEATEN_IF_PLAIN: f64 = 900e6;

/// A file to be stored, as it was when it was made.
pub struct Finished {
    file: File,
    stamp: Stamp,
    place: Hash,
}

/// What to store, apart from the open file. It goes to the background process as JSON.
#[derive(Serialize, Deserialize)]
struct Order {
    key: Hash,
    stage: String,
    cost: Duration,
    packing: Packing,
    stamp: Stamp,
    place: Hash,
}

/// The file was rewritten before it could be stored, which is no fault of the cache.
#[derive(Debug, thiserror::Error)]
#[error("it changed while it was being stored")]
pub(super) struct Rewritten;

impl Finished {
    pub fn open(path: &Path) -> Result<Finished> {
        // Opening a pipe would wait for a writer.
        Stamp::at(path).context("not a regular file")?;
        let file = File::open(path)?;
        Ok(Finished { stamp: Stamp::of(&file.metadata()?), file, place: place_of(path) })
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }
}

/// Entries with one place are versions of one file, of which the latest supersedes the others.
fn place_of(path: &Path) -> Hash {
    digest(std::path::absolute(path).unwrap_or_default().as_os_str())
}

/// Copies all of `file`, unless it stops being what `stamp` describes.
fn copy_unchanged(file: &File, stamp: &Stamp, sink: &mut dyn Write) -> Result<()> {
    let mut buffer = vec![0; blob::CHUNK.min(stamp.size as usize)];
    for offset in (0..stamp.size).step_by(blob::CHUNK) {
        let chunk = &mut buffer[..blob::CHUNK.min((stamp.size - offset) as usize)];
        let read = file.read_exact_at(chunk, offset);
        let now = file.metadata()?;
        // Deleting a file changes its ctime, but not what we read.
        let was_deleted = now.nlink() == 0 && Stamp::of(&now).has_size_and_mtime_of(stamp);
        ensure!(Stamp::of(&now) == *stamp || was_deleted, Rewritten);
        read?;
        sink.write_all(chunk)?;
    }
    Ok(())
}

impl Cache {
    /// How to store `size` bytes that took `cost` to make. `None` if making them again is as fast.
    pub fn packing_for(&self, size: u64, cost: Duration) -> Option<Packing> {
        let speed = size as f64 / cost.as_secs_f64();
        if size < LARGE || speed < BEATEN_IF_COMPRESSED {
            return Some(Packing::Compressed);
        }
        (speed < BEATEN_IF_PLAIN && size < self.settings.max_size / 4).then_some(Packing::Plain)
    }

    /// Returns whether the file is stored, or is being stored.
    pub fn put_file(&self, key: &Key, made: Finished, cost: Duration, packing: Packing) -> bool {
        let Finished { file, stamp, place } = made;
        let order =
            Order { key: key.hash, stage: key.kind.stage.into(), cost, packing, stamp, place };
        if self.settings.verify {
            self.compare_file(key, &file, &stamp);
        } else if stamp.size >= LARGE && self.start_storing(&order, &file).is_some() {
            return true;
        }
        self.store_file(&order, &file)
    }

    fn compare_file(&self, key: &Key, file: &File, stamp: &Stamp) {
        let (mut old, mut new) = (Hasher::new(), Hasher::new());
        if self.copy_out(key, &mut old).is_some() && copy_unchanged(file, stamp, &mut new).is_ok() {
            self.count_comparison(key, old.finalize() != new.finalize());
        }
    }

    fn start_storing(&self, order: &Order, file: &File) -> Option<()> {
        lock(&self.index).as_ref()?;
        // From the moment that the link ends, any write to the file must show in its stamp.
        place::is_local(rustix::fs::fstatfs(file)).then(|| order.stamp.wait_until_settled())??;
        let key_lock = self.lock_key(&order.key)?.hand_over().ok()?;
        let mut storer = exec::own_command(["cache", "store", &serde_json::to_string(order).ok()?]);
        storer.stdin(file.try_clone().ok()?).stdout(key_lock).stderr(Stdio::null());
        storer.spawn().ok().map(drop)
    }

    /// The background process. Its standard input is the file, and its standard output the lock.
    pub fn serve_order(self, order: &str) -> Result<()> {
        let order: Order = serde_json::from_str(order)?;
        let file = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let lock_file = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        let _storing = KeyLock::holding(&self.lock_dir(), &order.key, lock_file);
        self.store_file(&order, &file);
        self.finish(None);
        Ok(())
    }

    fn store_file(&self, order: &Order, file: &File) -> bool {
        let Order { key, stage, cost, packing, stamp, place } = order;
        let copy = |payload: &mut dyn Write| copy_unchanged(file, stamp, payload);
        let fill = |blob: &File| blob::write_with(blob, key, stage, *cost, *packing, copy);
        let is_stored = self.write(key, stage, *cost, fill);
        lock(&self.journal).latest.extend(is_stored.then_some((*place, *key)));
        is_stored
    }

    /// Whether the entry is there, once any process that is storing it has ended.
    pub fn has_file(&self, key: &Key) -> bool {
        let _stored = self.is_being_computed(key).then(|| self.lock_key(&key.hash));
        self.store.path(&key.hash).exists()
    }

    /// Streams the entry into `sink`, which is to become `path`. After an error, what was written
    /// must not be used.
    pub fn get_file(&self, key: &Key, path: &Path, sink: &mut File) -> Result<()> {
        self.copy_out(key, sink).context("it is not in the cache")?;
        lock(&self.journal).latest.push((place_of(path), key.hash));
        Ok(())
    }

    fn copy_out(&self, key: &Key, sink: &mut dyn Write) -> Option<()> {
        self.read_with(key, |blob| Ok(((), blob::copy_payload(blob, &key.hash, sink)?.cost())))
    }
}

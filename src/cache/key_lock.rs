//! A lock per key, so that links running side by side compute a shared result once.
//!
//! The lock only saves work. Whenever it cannot be had, the caller goes on without it.

use crate::lock;
use blake3::Hash;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

/// A suspended link keeps its locks for as long as its user likes, and from another container we
/// cannot see its state. So a holder that is running writes to its locks this often.
const HEARTBEAT: Duration = Duration::from_millis(250);
const SUSPENDED_AFTER: Duration = Duration::from_secs(2);

static HELD: Mutex<Vec<Weak<File>>> = Mutex::new(Vec::new());

pub struct KeyLock {
    /// `None` once another process is to remove it.
    path: Option<PathBuf>,
    /// The kernel releases the lock with the file, also when its holder is killed.
    file: Arc<File>,
}

fn path(dir: &Path, key: &Hash) -> PathBuf {
    dir.join(format!("{key}.lock"))
}

impl KeyLock {
    pub fn acquire(dir: &Path, key: &Hash) -> Option<KeyLock> {
        let mut pause = Duration::from_millis(1);
        loop {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).open(path(dir, key)).ok()?;
            match file.try_lock() {
                Ok(()) if file.metadata().ok()?.nlink() > 0 => {
                    return Some(KeyLock::holding(dir, key, file));
                }
                // Its holder removed it after we opened it.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) if holder_is_running(&file) => {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(20));
                }
                Err(_) => return None,
            }
        }
    }

    /// `file` is the key's lock file, and is locked already.
    pub(super) fn holding(dir: &Path, key: &Hash, file: File) -> KeyLock {
        static BEATING: Once = Once::new();
        BEATING.call_once(|| drop(std::thread::Builder::new().spawn(keep_beating)));
        let file = Arc::new(file);
        beat(&file);
        lock(&HELD).push(Arc::downgrade(&file));
        KeyLock { path: Some(path(dir, key)), file }
    }

    /// The locked file, for a child process that takes over through [`KeyLock::holding`].
    pub(super) fn hand_over(mut self) -> std::io::Result<File> {
        self.file.try_clone().inspect(|_| self.path = None)
    }

    pub fn is_held(dir: &Path, key: &Hash) -> bool {
        File::open(path(dir, key)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Removes the files of holders that were killed.
    pub fn remove_abandoned(dir: &Path) {
        for file in fs::read_dir(dir).into_iter().flatten().flatten() {
            let name = file.file_name();
            let key =
                name.to_str().and_then(|name| Hash::from_hex(name.strip_suffix(".lock")?).ok());
            if key.is_some_and(|key| !KeyLock::is_held(dir, &key)) {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}

impl Drop for KeyLock {
    fn drop(&mut self) {
        self.path.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn beat(file: &File) {
    let _ = file.write_all_at(b".", 0);
}

fn keep_beating() {
    loop {
        std::thread::sleep(HEARTBEAT);
        lock(&HELD).retain(|held| held.upgrade().inspect(|file| beat(file)).is_some());
    }
}

fn holder_is_running(lock: &File) -> bool {
    let last_beat = lock.metadata().and_then(|found| found.modified());
    // The clock may have been set back.
    last_beat.is_ok_and(|time| time.elapsed().unwrap_or_else(|e| e.duration()) < SUSPENDED_AFTER)
}

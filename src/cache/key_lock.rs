//! A lock per key, so that links running side by side compute a shared result once.
//!
//! The lock only saves work. Whenever it cannot be had, the caller goes on without it.

use blake3::Hash;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct KeyLock {
    path: PathBuf,
    /// The kernel releases the lock with the file, also when its holder is killed.
    _file: File,
}

fn path(dir: &Path, key: &Hash) -> PathBuf {
    dir.join(format!("{key}.lock"))
}

impl KeyLock {
    pub fn acquire(dir: &Path, key: &Hash) -> Option<KeyLock> {
        let path = path(dir, key);
        let mut pause = Duration::from_millis(1);
        loop {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).open(&path).ok()?;
            match file.try_lock() {
                Ok(()) if file.metadata().ok()?.nlink() > 0 => {
                    let _ = file.write_all_at(&std::process::id().to_le_bytes(), 0);
                    return Some(KeyLock { path, _file: file });
                }
                // Its holder removed it after we opened it.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) if !holder_is_stopped(&file) => {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(20));
                }
                Err(_) => return None,
            }
        }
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
        let _ = fs::remove_file(&self.path);
    }
}

/// A link suspended with Ctrl-Z keeps its locks for as long as its user likes.
fn holder_is_stopped(lock: &File) -> bool {
    let mut pid = [0; 4];
    lock.read_exact_at(&mut pid, 0).is_ok()
        && fs::read_to_string(format!("/proc/{}/status", u32::from_le_bytes(pid)))
            .is_ok_and(|status| status.contains("\nState:\tT"))
}

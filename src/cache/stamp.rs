//! Telling whether a file has changed without reading it.

use super::{digest, place};
use blake3::Hash;
use rustix::fs::{AtFlags, CWD, StatxFlags};
use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Two writes within one tick of the filesystem's clock leave the same timestamps. Kernels tick
/// every 10 ms at worst; a filesystem without fractions, every 2 s.
const KERNEL_TICK: Duration = Duration::from_millis(20);
pub(super) const COARSE_TICK: Duration = Duration::from_secs(2);
/// `STATX_MNT_ID_UNIQUE`, from Linux 6.8. The older kind of mount ID is used again after an unmount.
const UNIQUE_MOUNT_ID: u32 = 0x4000;

/// What changes when a file does. Its ctime cannot be set back, unlike its mtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub(super) device: u64,
    inode: u64,
    pub(super) size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
    has_birth_time: bool,
    pub(super) is_executable: bool,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
            has_birth_time: file.created().is_ok(),
            is_executable: file.mode() & 0o111 != 0,
        }
    }

    /// `None` unless `path` is a regular file.
    pub fn at(path: &Path) -> Option<Stamp> {
        path.metadata().ok().filter(Metadata::is_file).map(|found| Stamp::of(&found))
    }

    pub(super) fn changed_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32)
    }

    /// Whether any write at or after `time` is sure to have given another stamp.
    pub fn settled_before(&self, time: SystemTime) -> bool {
        let tick = if self.changed.1 == 0 { COARSE_TICK } else { KERNEL_TICK };
        self.changed_at() + tick < time
    }

    /// `None` if that would take long.
    pub(super) fn wait_until_settled(&self) -> Option<()> {
        let age = self.changed_at().elapsed().ok().filter(|_| self.changed.1 != 0)?;
        std::thread::sleep(KERNEL_TICK.saturating_sub(age));
        Some(())
    }

    pub(super) fn has_size_and_mtime_of(&self, other: &Stamp) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }

    pub(super) fn file_id(&self) -> [u8; 16] {
        (u128::from(self.device) << 64 | u128::from(self.inode)).to_le_bytes()
    }
}

/// The filesystem that a file is on, as far as it decides whether its stamps can be trusted.
#[derive(Clone, Copy)]
pub(super) struct Volume {
    is_local: bool,
    is_overlay: bool,
    /// Differs each time that anything is mounted. `None` if the kernel cannot tell.
    mount: Option<Hash>,
}

impl Volume {
    pub fn of(path: &Path, stamp: &Stamp) -> Volume {
        let filesystem = rustix::fs::statfs(path);
        let is_overlay = filesystem.is_ok_and(|found| found.f_type as u32 == place::OVERLAYFS);
        let wanted = StatxFlags::from_bits_retain(UNIQUE_MOUNT_ID);
        let found = rustix::fs::statx(CWD, path, AtFlags::empty(), wanted).ok();
        let unique = found.filter(|found| found.stx_mask & UNIQUE_MOUNT_ID != 0);
        // The machine's own root stays as long as it is up. A container's root is an overlay.
        let is_root = || {
            !is_overlay && Path::new("/").metadata().is_ok_and(|root| root.dev() == stamp.device)
        };
        let id = unique.map(|found| found.stx_mnt_id).or_else(|| is_root().then_some(0));
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
        let mount = id.zip(boot).map(|both| digest(&both));
        Volume { is_local: place::is_local(filesystem), is_overlay, mount }
    }

    /// Names the content of the file with `stamp` for later processes, if that can be done.
    ///
    /// In a filesystem image, such as a container's, the builder chose the inode numbers and times,
    /// and the next image may repeat them. Those stamps hold for one mount only.
    pub fn lasting_name(&self, stamp: &Stamp) -> Option<(Stamp, Option<Hash>)> {
        // Neither squashfs nor EROFS has birth times.
        let is_from_image = stamp.changed.1 == 0 || self.is_overlay && !stamp.has_birth_time;
        let mount = if is_from_image { Some(self.mount?) } else { None };
        self.is_local.then_some((*stamp, mount))
    }
}

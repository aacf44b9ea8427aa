//! Where things may be kept: which filesystems can be trusted, and a directory on this node.

use crate::exec::temporary_dirs;
use rustix::fs::StatFs;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Filesystems whose locks and timestamps are known to work. NFS, Lustre, GPFS, FUSE and whatever
/// else is not listed get the careful treatment.
const LOCAL_FILESYSTEMS: [u32; 8] = [
    0xef53,      // ext2, ext3, ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0xca45_1a4e, // bcachefs
    0x0102_1994, // tmpfs
    OVERLAYFS,
];
pub(super) const OVERLAYFS: u32 = 0x794c_7630;

pub fn is_local(filesystem: rustix::io::Result<StatFs>) -> bool {
    filesystem.is_ok_and(|filesystem| LOCAL_FILESYSTEMS.contains(&(filesystem.f_type as u32)))
}

pub fn create_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// A directory on a local filesystem that only this user can write to.
pub fn node_dir() -> io::Result<PathBuf> {
    let mut parents = temporary_dirs().filter(|dir| is_local(rustix::fs::statfs(dir)));
    parents.find_map(|parent| private_dir_in(&parent)).ok_or_else(|| {
        io::Error::other("no temporary directory is local, writable and private to this user")
    })
}

fn private_dir_in(parent: &Path) -> Option<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let dir = parent.join(format!("offlink-{user}"));
    create_private(&dir).ok()?;
    // The name is predictable, so someone else may have made it first.
    let found = dir.symlink_metadata().ok()?;
    (found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0).then_some(dir)
}

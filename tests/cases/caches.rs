//! Hands caches on from trial to trial. What they know of the toolchain and its GPU runtime would
//! otherwise be half of each first link. Other programs' entries must then do no harm, too.

use crate::case::Case;
use crate::support::{Project, Run};
use std::path::PathBuf;
use std::sync::Mutex;
use tempfile::TempDir;

#[derive(Default)]
pub struct Caches {
    used: Mutex<Vec<TempDir>>,
    /// For the cases that count misses. These caches keep only the hashes of files.
    emptied: Mutex<Vec<TempDir>>,
}

impl Caches {
    /// The cache of a trial that fails is not used again.
    pub fn lend(&self, case: &Case, trial: impl FnOnce(Project)) {
        let counts_misses = case.has("then misses");
        let spares = if counts_misses { &self.emptied } else { &self.used };
        let spare = spares.lock().unwrap().pop();
        let cache = spare.unwrap_or_else(|| tempfile::tempdir().unwrap());
        let project = Project::new(&case.config).with_cache(cache.path());
        if counts_misses {
            project.offlink("cache prune --max-size 0").passes();
            assert_eq!(project.blobs(), Vec::<PathBuf>::new());
        }
        trial(project);
        spares.lock().unwrap().push(cache);
    }
}

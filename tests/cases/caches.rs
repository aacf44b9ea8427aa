//! Hands caches on from trial to trial. An emptied cache still knows the hashes of the toolchain's
//! files, which would otherwise be half of each first link.

use crate::support::{Project, Run};
use std::path::PathBuf;
use std::sync::Mutex;
use tempfile::TempDir;

#[derive(Default)]
pub struct Caches(Mutex<Vec<TempDir>>);

impl Caches {
    /// The cache of a trial that fails is not used again.
    pub fn with_empty_cache(&self, config: &str, trial: impl FnOnce(Project)) {
        let spare = self.0.lock().unwrap().pop();
        let cache = spare.unwrap_or_else(|| tempfile::tempdir().unwrap());
        let project = Project::new(config).with_cache(cache.path());
        project.offlink("cache prune --max-size 0").passes();
        assert_eq!(project.blobs(), Vec::<PathBuf>::new());
        trial(project);
        self.0.lock().unwrap().push(cache);
    }
}

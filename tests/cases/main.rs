//! Links each program in `programs/` in each of its configurations, and compares with stock.
//! [`case`] lists the directives.
//!
//! | variable | meaning |
//! |---|---|
//! | `OFFLINK_CASES` | a directory of cases, in place of `programs/` |
//! | `OFFLINK_GPU_ARCH`, `OFFLINK_GPU_PROGRAMS` | for `scripts/test-gpu`: build for this GPU, into this directory |

mod build;
mod caches;
mod case;
mod checks;
mod configs;
mod export;
mod hit;
mod leftovers;
#[path = "../support/mod.rs"]
mod support;

use caches::Caches;
use case::Case;
use export::Export;
use leftovers::Leftovers;
use libtest_mimic::{Arguments, Trial};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

fn case_files() -> Vec<PathBuf> {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/programs");
    let dir = std::env::var_os("OFFLINK_CASES").unwrap_or(own.into());
    let entries = walkdir::WalkDir::new(dir).min_depth(1).max_depth(1).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

fn main() -> ExitCode {
    let (caches, export) = (Arc::new(Caches::default()), Export::from_environment());
    let leftovers = Arc::new(Leftovers::default());
    let mut cases = Vec::from_iter(case_files().iter().flat_map(|path| Case::read(path)));
    // After the trials whose leftovers they use.
    cases.sort_by_key(|case| case.config.ends_with("-static"));
    let wanted =
        cases.into_iter().filter(|case| export.as_ref().is_none_or(|export| export.can_run(case)));
    let trial = |case: Case| {
        let (caches, export, leftovers) = (caches.clone(), export.clone(), leftovers.clone());
        Trial::test(format!("{}::{}", case.name, case.config), move || {
            caches.lend(&case, |project| match &export {
                Some(export) => export.write(&case, project),
                None => checks::run(&case, project, &leftovers),
            });
            Ok(())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), wanted.map(trial).collect()).exit_code()
}

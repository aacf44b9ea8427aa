//! Hands a case's objects and stock's program on to its `-static` configuration. That has the same
//! compiler, and differs only in what offlink finds beside it.

use crate::case::Case;
use crate::support::{Project, Run};
use std::collections::HashMap;
use std::sync::Mutex;
use tempfile::TempDir;

#[derive(Default)]
pub struct Leftovers(Mutex<HashMap<String, TempDir>>);

fn key(case: &Case) -> String {
    let directives = ["flags", "libraries", "compile", "run", "link", "stock is wrong"];
    let config = case.config.trim_end_matches("-static");
    format!("{} {config} {:?}", case.name, directives.map(|name| case.all(name)))
}

impl Leftovers {
    pub fn keep(&self, case: &Case, project: &Project) {
        let twin = format!("{}-static", case.config);
        if case.language.configs().any(|config| config == twin) {
            let dir = tempfile::tempdir().unwrap();
            project.command("cp").words("-a .").arg(dir.path()).passes();
            self.0.lock().unwrap().insert(key(case), dir);
        }
    }

    /// False if no earlier trial has left any.
    pub fn copy_to(&self, case: &Case, project: &Project) -> bool {
        let Some(dir) = self.0.lock().unwrap().remove(&key(case)) else { return false };
        project.command("cp").arg("-a").arg(dir.path().join(".")).arg(".").passes();
        true
    }
}

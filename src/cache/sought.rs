//! Looking for many names in many directories, without trying each name in each.

use hashbrown::HashMap;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Listing this much of a directory takes about as long as trying one name in it.
const BYTES_PER_TRY: u64 = 128;

pub struct Sought<'a> {
    names: &'a BTreeSet<OsString>,
    /// Some filesystems ignore case.
    by_lower_case: HashMap<OsString, Vec<&'a OsStr>>,
    /// No listing shows a name with a `/`, and it may spell an accent differently.
    always_tried: Vec<&'a OsStr>,
}

impl<'a> Sought<'a> {
    pub fn new(names: &'a BTreeSet<OsString>) -> Self {
        let mut sought = Sought { names, by_lower_case: HashMap::new(), always_tried: Vec::new() };
        for name in names {
            if name.is_ascii() && !name.as_encoded_bytes().contains(&b'/') {
                sought.by_lower_case.entry(name.to_ascii_lowercase()).or_default().push(name);
            } else {
                sought.always_tried.push(name);
            }
        }
        sought
    }

    /// In order, all of the names that are in `dir`, and perhaps others.
    pub fn perhaps_in(&self, dir: &Path) -> Vec<&'a OsStr> {
        let Ok(found) = dir.metadata() else { return Vec::new() };
        let is_worth_listing = found.len().max(4096) / BYTES_PER_TRY < self.names.len() as u64;
        let listed = is_worth_listing.then(|| self.listed_in(dir)).flatten();
        listed.unwrap_or_else(|| self.names.iter().map(OsString::as_os_str).collect())
    }

    /// `None` for a directory that may be searched but not read.
    fn listed_in(&self, dir: &Path) -> Option<Vec<&'a OsStr>> {
        let mut names = BTreeSet::from_iter(self.always_tried.iter().copied());
        for entry in dir.read_dir().ok()? {
            let mut name = entry.ok()?.file_name();
            name.make_ascii_lowercase();
            names.extend(self.by_lower_case.get(&name).into_iter().flatten());
        }
        Some(names.into_iter().collect())
    }
}

//! The list of all recorded links.

use crate::cache::Cache;
use anyhow::Result;

impl Cache {
    /// The latest report of each output, the newest first.
    pub fn reports(&self) -> Result<Vec<String>> {
        self.try_index(|index| {
            let mut select = index.db.prepare("SELECT report FROM reports ORDER BY rowid DESC")?;
            Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}

//! The index's list of entries, and the order in which they are evicted.

use super::{Index, millis, time, unsigned};
use crate::cache::eviction::{SUPERSEDED_HANDICAP, handicap};
use crate::cache::store::Entry;
use anyhow::Result;
use blake3::Hash;
use rusqlite::{OptionalExtension, params};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

/// Enough of a key to find a part by. A wrong match would only keep an entry for longer.
const PREFIX: usize = 8;

impl Index {
    pub fn record(&self, entry: &Entry) -> Result<()> {
        let mut upsert = self.db.prepare_cached(
            "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL) ON CONFLICT (key)
             DO UPDATE SET size = ?3, last_used = max(last_used, ?4), cost = ?5, handicap = ?6",
        )?;
        let [cost, handicap] = [entry.cost, handicap(entry)].map(|time| time.as_millis() as i64);
        let (size, used) = (entry.size as i64, millis(entry.last_used));
        upsert.execute(params![entry.key.as_bytes(), entry.stage, size, used, cost, handicap])?;
        Ok(())
    }

    pub fn forget(&self, key: &Hash) -> Result<()> {
        self.db.prepare_cached("DELETE FROM entries WHERE key = ?")?.execute([key.as_bytes()])?;
        Ok(())
    }

    /// Makes `key` the latest version of the file at `place`.
    pub fn supersede(&self, place: &Hash, key: &Hash) -> Result<()> {
        let (place, key) = (place.as_bytes(), key.as_bytes());
        self.db.execute(
            "UPDATE entries SET place = NULL, handicap = handicap + ? WHERE place = ? AND key != ?",
            params![SUPERSEDED_HANDICAP.as_millis() as i64, place, key],
        )?;
        self.db.execute("UPDATE entries SET place = ? WHERE key = ?", [place, key])?;
        Ok(())
    }

    pub fn set_parts<'a>(&self, whole: &Hash, parts: impl Iterator<Item = &'a Hash>) -> Result<()> {
        let prefixes: BTreeSet<_> = parts.map(|key| &key.as_bytes()[..PREFIX]).collect();
        self.db.execute(
            "INSERT OR REPLACE INTO parts SELECT key, last_used, ? FROM entries WHERE key = ?",
            params![Vec::from_iter(prefixes).concat(), whole.as_bytes()],
        )?;
        Ok(())
    }

    /// Passes one whole's latest use on to its parts. Returns whether there was any to pass on.
    pub fn refresh_some_parts(&self) -> Result<bool> {
        let stale = "SELECT whole, last_used, prefixes FROM parts CROSS JOIN entries ON key = whole
                     WHERE passed_on < last_used LIMIT 1";
        let row = self.db.query_row(stale, [], |row| <(Vec<u8>, i64, Vec<u8>)>::try_from(row));
        let Some((whole, used, prefixes)) = row.optional()? else { return Ok(false) };
        // Just behind the whole, which is of use without them.
        let mut refresh = self.db.prepare_cached(
            "UPDATE entries SET last_used = ?1 - 1 WHERE key BETWEEN ?2 AND ?3 AND last_used < ?1",
        )?;
        for prefix in prefixes.chunks(PREFIX) {
            refresh.execute(params![used, prefix, [prefix, &[0xff; 32]].concat()])?;
        }
        self.db.execute("UPDATE parts SET passed_on = ? WHERE whole = ?", params![used, whole])?;
        Ok(true)
    }

    /// All entries, the first to be evicted first.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.least_worth_keeping(u32::MAX, (SystemTime::now(), 0))
    }

    /// Leaves out those that were used since the time in `spared` and are under its size.
    pub fn least_worth_keeping(&self, most: u32, spared: (SystemTime, u64)) -> Result<Vec<Entry>> {
        let mut select = self.db.prepare(
            "SELECT key, stage, size, last_used, cost FROM entries
             WHERE last_used < ? OR size >= ? ORDER BY last_used - handicap LIMIT ?",
        )?;
        let rows = select.query_map(params![millis(spared.0), spared.1 as i64, most], |row| {
            Ok(Entry {
                key: Hash::from_bytes(row.get(0)?),
                stage: row.get(1)?,
                size: unsigned(row, 2)?,
                last_used: time(row.get(3)?),
                cost: Duration::from_millis(unsigned(row, 4)?),
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// The number of entries and their size, by stage.
    pub fn totals(&self) -> Result<BTreeMap<String, (u64, u64)>> {
        let mut select = self.db.prepare("SELECT * FROM totals")?;
        let rows = select.query_map([], |r| Ok((r.get(0)?, (unsigned(r, 1)?, unsigned(r, 2)?))))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

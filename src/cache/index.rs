//! The SQLite index: sizes, use times, counters, remembered file hashes and reports.

mod entries;
mod reports;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Applied in order; `user_version` says how many an index has had.
const MIGRATIONS: [&str; 2] =
    [include_str!("../../schema/001-index.sql"), include_str!("../../schema/002-eviction.sql")];

/// A link that holds the index and writes nothing for this long is taken to be suspended.
const SUSPENDED_AFTER: Duration = Duration::from_secs(1);
/// How often that wait is repeated while other links are getting their turns.
const MOST_WAITS: usize = 10;

/// Counter values by subject and name.
pub type Counters = BTreeMap<(String, String), u64>;

#[derive(Debug, thiserror::Error)]
#[error("its index belongs to a newer offlink, so nothing new is stored")]
pub struct NewerSchema;

/// Whether `error` says that the index is damaged, rather than busy, full or read-only.
pub fn is_damage(error: &anyhow::Error) -> bool {
    use ErrorCode::*;
    error.downcast_ref::<rusqlite::Error>().is_some_and(|error| {
        !matches!(
            error.sqlite_error_code(),
            Some(
                DatabaseBusy
                    | DatabaseLocked
                    | DiskFull
                    | ReadOnly
                    | CannotOpen
                    | PermissionDenied
                    | SystemIoFailure
                    | OutOfMemory
            )
        )
    })
}

pub fn is_busy(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    code == Some(ErrorCode::DatabaseBusy)
}

/// Repeats `attempt` on the index at `path` for as long as that is busy, but changing.
pub fn patiently<T>(path: &Path, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let is_changing = || {
        let written = path.metadata().and_then(|found| found.modified());
        written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SUSPENDED_AFTER))
    };
    for _ in 1..MOST_WAITS {
        match attempt() {
            Err(error) if is_busy(&error) && is_changing() => {}
            result => return result,
        }
    }
    attempt()
}

pub struct Index {
    db: Connection,
}

/// A remembered content hash; see [`super::hashes`].
#[derive(Clone, Copy, PartialEq)]
pub struct FileHash {
    pub file: [u8; 16],
    pub hash: [u8; 32],
    /// Ties `hash` to the file's stamp, and shows up damage.
    pub checksum: [u8; 32],
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

fn time(millis: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.max(0).unsigned_abs())
}

fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(column)?.max(0).unsigned_abs())
}

impl Index {
    pub fn open(path: &Path) -> Result<Index> {
        let db = Connection::open(path)?;
        db.busy_timeout(SUSPENDED_AFTER)?;
        // A write-ahead log costs a short-lived process more than it saves, and nothing here is
        // worth an fsync: an index that a power cut damages is rebuilt.
        db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = PERSIST")?;
        let index = Index { db };
        if index.version()? != MIGRATIONS.len() {
            index.write(Index::migrate)?;
        }
        Ok(index)
    }

    fn version(&self) -> Result<usize> {
        let version: i32 = self.db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        Ok(version as usize)
    }

    fn migrate(&self) -> Result<()> {
        for migration in MIGRATIONS.get(self.version()?..).ok_or(NewerSchema)? {
            self.db.execute_batch(migration)?;
        }
        Ok(self.db.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        body: impl FnOnce(&Index) -> Result<T>,
    ) -> Result<T> {
        let transaction = rusqlite::Transaction::new_unchecked(&self.db, behavior)?;
        let result = body(self)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Runs `body` under one read lock.
    pub fn read<T>(&self, body: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, body)
    }

    /// Runs `body` as one transaction. Keep it short: other links wait for it.
    pub fn write<T>(&self, body: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, body)
    }

    pub fn is_intact(&self) -> Result<bool> {
        let verdict: String = self.db.query_row("PRAGMA integrity_check(1)", [], |r| r.get(0))?;
        let sums: bool = self.db.query_row(
            "SELECT (SELECT total(size) FROM entries) = (SELECT total(size) FROM totals)",
            [],
            |row| row.get(0),
        )?;
        Ok(verdict == "ok" && sums)
    }

    pub fn add_counters(&self, counters: &Counters) -> Result<()> {
        let mut upsert = self.db.prepare(
            "INSERT INTO counters VALUES (?1, ?2, ?3)
             ON CONFLICT (subject, name) DO UPDATE SET value = value + ?3",
        )?;
        for ((subject, name), value) in counters {
            upsert.execute(params![subject, name, *value as i64])?;
        }
        Ok(())
    }

    pub fn counters(&self) -> Result<Counters> {
        let mut select = self.db.prepare("SELECT * FROM counters")?;
        let rows = select.query_map([], |r| Ok(((r.get(0)?, r.get(1)?), unsigned(r, 2)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn zero_counters(&self) -> Result<()> {
        Ok(self.db.execute_batch("DELETE FROM counters")?)
    }

    pub fn file_hash(&self, file: [u8; 16]) -> Result<Option<FileHash>> {
        let mut select =
            self.db.prepare_cached("SELECT hash, seal FROM file_hashes WHERE file = ?")?;
        let read = |row: &Row| Ok(FileHash { file, hash: row.get(0)?, checksum: row.get(1)? });
        Ok(select.query_row([file], read).optional()?)
    }

    pub fn remember_file_hash(&self, known: &FileHash) -> Result<()> {
        self.db
            .prepare_cached("INSERT OR REPLACE INTO file_hashes VALUES (?, ?, ?, ?)")?
            .execute(params![known.file, known.hash, known.checksum, millis(SystemTime::now())])?;
        Ok(())
    }

    pub fn save_report(&self, name: &[u8], report: &str) -> Result<()> {
        let row = params![name, report, millis(SystemTime::now())];
        self.db.execute("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)", row)?;
        Ok(())
    }

    /// The report saved under `name`, or the latest of all.
    pub fn report(&self, name: Option<&[u8]>) -> Result<Option<String>> {
        let read = |row: &Row| row.get(0);
        let found = match name {
            Some(name) => {
                self.db.query_row("SELECT report FROM reports WHERE name = ?", [name], read)
            }
            None => self.db.query_row("SELECT report FROM reports ORDER BY rowid DESC", [], read),
        };
        Ok(found.optional()?)
    }

    /// Drops the file hashes and reports written before `cutoff`.
    pub fn forget_notes(&self, cutoff: SystemTime) -> Result<()> {
        self.db.execute("DELETE FROM file_hashes WHERE written <= ?", [millis(cutoff)])?;
        self.db.execute("DELETE FROM reports WHERE written <= ?", [millis(cutoff)])?;
        Ok(())
    }

    pub fn last_scan(&self) -> Result<SystemTime> {
        Ok(time(self.db.query_row("SELECT last_scan FROM upkeep", [], |row| row.get(0))?))
    }

    pub fn written_since_scan(&self) -> Result<u64> {
        Ok(self.db.query_row("SELECT written FROM upkeep", [], |row| unsigned(row, 0))?)
    }

    pub fn add_written(&self, bytes: u64) -> Result<()> {
        self.db.execute("UPDATE upkeep SET written = written + ?", [bytes as i64])?;
        Ok(())
    }

    pub fn mark_scanned(&self) -> Result<()> {
        self.db
            .execute("UPDATE upkeep SET last_scan = ?, written = 0", [millis(SystemTime::now())])?;
        Ok(())
    }
}

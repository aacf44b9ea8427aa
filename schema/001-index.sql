-- The index of a cache directory. Losing it loses no result: `entries` is rebuilt from the blob
-- files, and the other tables fill again as links run.

CREATE TABLE entries (
    key       BLOB PRIMARY KEY, -- also the blob's file name
    stage     TEXT NOT NULL,
    size      INTEGER NOT NULL, -- bytes of the compressed file
    last_used INTEGER NOT NULL  -- milliseconds since 1970
) WITHOUT ROWID;
CREATE INDEX entries_by_use ON entries (last_used);

-- Sums over `entries`, so that checking the size limit costs the same in any cache.
CREATE TABLE totals (
    stage   TEXT PRIMARY KEY,
    entries INTEGER NOT NULL,
    size    INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO totals VALUES (new.stage, 1, new.size)
    ON CONFLICT (stage) DO UPDATE SET entries = entries + 1, size = size + new.size;
END;
CREATE TRIGGER entry_resized AFTER UPDATE OF size ON entries WHEN old.size != new.size BEGIN
    UPDATE totals SET size = size - old.size + new.size WHERE stage = old.stage;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE totals SET entries = entries - 1, size = size - old.size WHERE stage = old.stage;
END;

CREATE TABLE counters (
    subject TEXT NOT NULL, -- a stage, 'bypass' or 'remote'
    name    TEXT NOT NULL,
    value   INTEGER NOT NULL,
    PRIMARY KEY (subject, name)
) WITHOUT ROWID;

-- Content hashes of files outside the cache.
CREATE TABLE file_hashes (
    file    BLOB PRIMARY KEY, -- device and inode
    hash    BLOB NOT NULL,
    seal    BLOB NOT NULL,    -- ties `hash` to the file's size and times, and shows up damage
    written INTEGER NOT NULL
) WITHOUT ROWID;

-- The latest report for each output, as JSON.
CREATE TABLE reports (
    name    BLOB PRIMARY KEY,
    report  TEXT NOT NULL,
    written INTEGER NOT NULL
);

-- When `entries` was last compared with the blob files. One row.
CREATE TABLE upkeep (last_scan INTEGER NOT NULL);
INSERT INTO upkeep VALUES (0);

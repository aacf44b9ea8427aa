-- Eviction by worth as well as by age.

ALTER TABLE entries ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;     -- milliseconds to compute
ALTER TABLE entries ADD COLUMN handicap INTEGER NOT NULL DEFAULT 0; -- milliseconds added to its age
ALTER TABLE entries ADD COLUMN place BLOB; -- for the latest version of a file, a hash of its path
DROP INDEX entries_by_use;
CREATE INDEX entries_by_worth ON entries (last_used - handicap);
CREATE INDEX entries_by_place ON entries (place) WHERE place IS NOT NULL;

-- The entries that an image or a link was made from. A hit on the whole reads none of them, so
-- they are given its time of use before anything is evicted.
CREATE TABLE parts (
    whole     BLOB PRIMARY KEY,
    passed_on INTEGER NOT NULL, -- the whole's `last_used` when that was last done
    prefixes  BLOB NOT NULL     -- the first 8 bytes of each part's key
);
CREATE TRIGGER whole_removed AFTER DELETE ON entries BEGIN
    DELETE FROM parts WHERE whole = old.key;
END;

-- Bytes that this node has stored since `last_scan`.
ALTER TABLE upkeep ADD COLUMN written INTEGER NOT NULL DEFAULT 0;

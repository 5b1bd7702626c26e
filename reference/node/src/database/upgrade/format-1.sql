-- Format version 1. IDs and keys are 32 big-endian bytes, so they sort as numbers.

CREATE TABLE node (
    identity TEXT NOT NULL,
    last_arrival INTEGER NOT NULL
) STRICT;

-- shelf: 0 held for the relay ring, 1 held for the storage ring, 2 own, 3 inbox.
-- ring: 0 relay, 1 storage.
CREATE TABLE records (
    shelf INTEGER NOT NULL,
    id BLOB NOT NULL,
    key BLOB NOT NULL,
    version INTEGER NOT NULL,
    ring INTEGER NOT NULL,
    arrival INTEGER NOT NULL,
    size INTEGER NOT NULL,
    uri_hash BLOB,
    body TEXT NOT NULL,
    PRIMARY KEY (shelf, id)
) STRICT;
CREATE INDEX records_by_place ON records (shelf, key, id, version) WHERE shelf < 2;
CREATE INDEX records_by_mark ON records (key, version, id) WHERE shelf = 1;
CREATE INDEX records_by_arrival ON records (key, arrival, version) WHERE shelf = 1;
CREATE INDEX records_by_uri ON records (uri_hash) WHERE shelf = 2;
CREATE INDEX records_by_age ON records (ring, version);

-- The digest of all that is held in one shard of the highest level, kept up to date with each change.
-- last: the highest record ID that the shard can have.
CREATE TABLE digests (
    ring INTEGER NOT NULL,
    key BLOB NOT NULL,
    last BLOB NOT NULL,
    count INTEGER NOT NULL,
    sum BLOB NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (ring, key, last)
) STRICT, WITHOUT ROWID;

-- The size of each era on the shelves 0 to 2, kept up to date in the same way.
CREATE TABLE usage (
    shelf INTEGER NOT NULL,
    era INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (shelf, era)
) STRICT, WITHOUT ROWID;

CREATE TABLE splits (
    ring INTEGER NOT NULL,
    key BLOB NOT NULL,
    split TEXT NOT NULL,
    heard INTEGER NOT NULL,
    PRIMARY KEY (ring, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE indices (
    ring INTEGER PRIMARY KEY,
    indices BLOB NOT NULL
) STRICT;

CREATE TABLE outbox (
    id BLOB PRIMARY KEY,
    due INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    key BLOB
) STRICT, WITHOUT ROWID;
CREATE INDEX outbox_by_due ON outbox (due, id, key);

CREATE TABLE follows (
    tag TEXT PRIMARY KEY,
    since INTEGER NOT NULL,
    acknowledged INTEGER,
    cursors TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    body TEXT NOT NULL,
    uri TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_time ON events (time);

CREATE TABLE contacts (
    ring INTEGER PRIMARY KEY,
    hosts TEXT NOT NULL
) STRICT;

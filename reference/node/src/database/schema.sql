-- The current format. IDs and keys are 32 big-endian bytes, so they sort as numbers.
-- An upgrade runs this too, for the tables that it has moved aside.

-- unsummed: how many of the last rows of `records`, by rowid, are yet to be added to `digests`.
CREATE TABLE IF NOT EXISTS node (
    identity TEXT NOT NULL,
    last_arrival INTEGER NOT NULL,
    unsummed INTEGER NOT NULL DEFAULT 0,
    last_event INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The columns up to `uri_hash` are the record itself.
-- kind: 0 post, 1 retraction, 2 subscription, 3 unsubscription.
-- signer: the record's `key`. The column `key` has the tag's.
-- uri_hash: of a retraction, and of an own post.
-- shelf: 0 held for the relay ring, 1 held for the storage ring, 2 own, 3 inbox.
-- ring: 0 relay, 1 storage.
-- payer: the registered domain of the origin; '' for a held record that is not known; null for an own one.
CREATE TABLE IF NOT EXISTS records (
    kind INTEGER NOT NULL,
    tag TEXT NOT NULL,
    version INTEGER NOT NULL,
    domain TEXT NOT NULL,
    url TEXT NOT NULL,
    signer BLOB NOT NULL,
    signature BLOB NOT NULL,
    uri TEXT,
    uri_hash BLOB,
    shelf INTEGER NOT NULL,
    id BLOB NOT NULL,
    key BLOB NOT NULL,
    ring INTEGER NOT NULL,
    arrival INTEGER NOT NULL,
    size INTEGER NOT NULL,
    payer TEXT,
    PRIMARY KEY (shelf, id)
) STRICT;
CREATE INDEX IF NOT EXISTS records_by_place ON records (shelf, key, id, version) WHERE shelf < 2;
CREATE INDEX IF NOT EXISTS records_by_mark ON records (key, version, id) WHERE shelf = 1;
CREATE INDEX IF NOT EXISTS records_by_arrival ON records (key, arrival, version) WHERE shelf = 1;
CREATE INDEX IF NOT EXISTS records_by_uri ON records (uri_hash) WHERE shelf = 2;
CREATE INDEX IF NOT EXISTS records_by_age ON records (ring, version);
CREATE INDEX IF NOT EXISTS records_unknown ON records (id) WHERE shelf = 1 AND payer = '';
CREATE INDEX IF NOT EXISTS records_received ON records (key, version, id) WHERE shelf = 3;

-- It starts like `records`. With a retraction, `uri` is that of the post, if the node had it.
CREATE TABLE IF NOT EXISTS events (
    kind INTEGER NOT NULL,
    tag TEXT NOT NULL,
    version INTEGER NOT NULL,
    domain TEXT NOT NULL,
    url TEXT NOT NULL,
    signer BLOB NOT NULL,
    signature BLOB NOT NULL,
    uri TEXT,
    uri_hash BLOB,
    number INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    size INTEGER NOT NULL,
    payer TEXT NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS events_by_time ON events (time);

-- The digest of all that is held in one shard of the highest level.
-- last: the highest record ID that the shard can have.
CREATE TABLE IF NOT EXISTS digests (
    ring INTEGER NOT NULL,
    key BLOB NOT NULL,
    last BLOB NOT NULL,
    count INTEGER NOT NULL,
    sum BLOB NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (ring, key, last)
) STRICT, WITHOUT ROWID;

-- The size of each era on the shelves 0 to 2.
CREATE TABLE IF NOT EXISTS usage (
    shelf INTEGER NOT NULL,
    era INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (shelf, era)
) STRICT, WITHOUT ROWID;

-- The size that each payer has on a shelf. Events count as the inbox's, whose sum is under '*'.
CREATE TABLE IF NOT EXISTS shares (
    shelf INTEGER NOT NULL,
    payer TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (shelf, payer)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS splits (
    ring INTEGER NOT NULL,
    key BLOB NOT NULL,
    split TEXT NOT NULL,
    heard INTEGER NOT NULL,
    PRIMARY KEY (ring, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS indices (
    ring INTEGER PRIMARY KEY,
    indices BLOB NOT NULL
) STRICT;

CREATE TABLE IF NOT EXISTS outbox (
    id BLOB PRIMARY KEY,
    due INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    key BLOB,
    copies INTEGER NOT NULL DEFAULT 0,
    relayed INTEGER NOT NULL DEFAULT 0,
    doubted INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS outbox_by_due ON outbox (due, id, key);

CREATE TABLE IF NOT EXISTS follows (
    tag TEXT PRIMARY KEY,
    since INTEGER NOT NULL,
    acknowledged INTEGER,
    cursors TEXT NOT NULL,
    returns TEXT NOT NULL DEFAULT '[]'
) STRICT;

CREATE TABLE IF NOT EXISTS contacts (
    ring INTEGER PRIMARY KEY,
    hosts TEXT NOT NULL
) STRICT;

-- kind: 0 steady time, 1 known key or delegation, 2 refusal for room, 3 unsubscription,
-- 4 cursor at a partner, 5 partner read to the end.
CREATE TABLE IF NOT EXISTS notes (
    kind INTEGER NOT NULL,
    id BLOB NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS notes_by_time ON notes (kind, time);

-- The entries of the roster, as JSON.
CREATE TABLE IF NOT EXISTS roster (
    domain TEXT PRIMARY KEY,
    arrival INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;

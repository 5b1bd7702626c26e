-- From format 1 to format 2. `upgrade` fills in who pays for the rows that were there.

-- payer: the registered domain of the origin; '' for a held record that is not known; null for an own one.
ALTER TABLE records ADD COLUMN payer TEXT;
CREATE INDEX records_unknown ON records (id) WHERE shelf = 1 AND payer = '';
CREATE INDEX records_received ON records (key, version, id) WHERE shelf = 3;

ALTER TABLE events ADD COLUMN payer TEXT;
ALTER TABLE events ADD COLUMN size INTEGER NOT NULL DEFAULT 0;

ALTER TABLE outbox ADD COLUMN copies INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN relayed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN doubted INTEGER NOT NULL DEFAULT 0;

ALTER TABLE follows ADD COLUMN returns TEXT NOT NULL DEFAULT '[]';

-- The size that each payer has on a shelf. Events count as the inbox's, whose sum is under '*'.
CREATE TABLE shares (
    shelf INTEGER NOT NULL,
    payer TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (shelf, payer)
) STRICT, WITHOUT ROWID;

-- kind: 0 steady time, 1 known key or delegation, 2 refusal for room, 3 unsubscription,
-- 4 cursor at a partner, 5 partner read to the end.
CREATE TABLE notes (
    kind INTEGER NOT NULL,
    id BLOB NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX notes_by_time ON notes (kind, time);

-- The entries of the roster, as JSON.
CREATE TABLE roster (
    domain TEXT PRIMARY KEY,
    arrival INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;

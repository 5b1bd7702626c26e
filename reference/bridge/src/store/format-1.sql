-- Format 1. Times are in milliseconds, and sets of tags are JSON lists.

CREATE TABLE bridge (url TEXT NOT NULL, events_cursor TEXT) STRICT;

-- Other servers' actors, as last read.
CREATE TABLE actors (
    id TEXT PRIMARY KEY, page TEXT, inbox TEXT, shared_inbox TEXT, objection TEXT, fetched INTEGER NOT NULL
) STRICT;
CREATE TABLE keys (
    id TEXT NOT NULL, owner TEXT NOT NULL REFERENCES actors ON DELETE CASCADE, pem TEXT NOT NULL,
    PRIMARY KEY (id, owner)
) STRICT;
CREATE INDEX keys_by_owner ON keys (owner);

-- In: the posts of the operator's servers.
CREATE TABLE posts (
    uri TEXT PRIMARY KEY,
    author TEXT NOT NULL,
    written INTEGER NOT NULL,             -- of the newest version seen
    revision INTEGER NOT NULL DEFAULT 0,  -- counts changes, so that a slow fetch undoes none
    tags TEXT NOT NULL DEFAULT '[]',      -- what the post asks for
    wanted TEXT NOT NULL DEFAULT '[]',    -- of those, what its author has consented to
    sent TEXT NOT NULL DEFAULT '[]',      -- what the node may have listed it under
    first_seen INTEGER NOT NULL,
    changed INTEGER NOT NULL
) STRICT;
CREATE INDEX posts_by_author ON posts (author);

-- Out: who follows which of our actors. `tag` is null for the relay.
CREATE TABLE follows (
    actor TEXT NOT NULL, local TEXT NOT NULL, tag TEXT, server TEXT NOT NULL,
    id TEXT NOT NULL, object TEXT NOT NULL,  -- of the Follow, as they came
    state TEXT NOT NULL CHECK (state IN ('subscribing', 'accepting', 'accepted')),
    back TEXT CHECK (back IN ('asked', 'accepted', 'rejected')),  -- our Follow in return
    since INTEGER NOT NULL,
    PRIMARY KEY (actor, local)
) STRICT;
CREATE INDEX follows_by_tag ON follows (tag);
CREATE INDEX follows_by_server ON follows (server);

-- The node's subscriptions that are the bridge's to end.
CREATE TABLE subscribed (tag TEXT PRIMARY KEY) STRICT;

-- What a post's origin last said of it.
CREATE TABLE findings (
    hash TEXT PRIMARY KEY, uri TEXT NOT NULL, author TEXT NOT NULL, page TEXT,
    tags TEXT NOT NULL, refusal TEXT, checked INTEGER NOT NULL
) STRICT;

-- The ring's live records under tags that are followed. `owed` says whom to tell once it is checked.
CREATE TABLE listings (
    hash TEXT NOT NULL, tag TEXT NOT NULL, origin TEXT NOT NULL, version INTEGER NOT NULL,
    owed TEXT CHECK (owed IN ('all', 'relay')), arrived INTEGER NOT NULL,
    PRIMARY KEY (hash, tag, origin)
) STRICT;

-- Recent retractions, since a page of history that was read before one may be taken after it.
CREATE TABLE retractions (
    hash TEXT NOT NULL, tag TEXT NOT NULL, origin TEXT NOT NULL, version INTEGER NOT NULL, arrived INTEGER NOT NULL,
    PRIMARY KEY (hash, tag, origin)
) STRICT;

-- The Announces that stand, so that each is sent once and can be undone.
CREATE TABLE announces (
    hash TEXT NOT NULL, local TEXT NOT NULL, inbox TEXT NOT NULL, uri TEXT NOT NULL, version INTEGER NOT NULL,
    PRIMARY KEY (hash, local, inbox)
) STRICT;

CREATE TABLE backfills (
    tag TEXT NOT NULL, server TEXT NOT NULL, posts INTEGER NOT NULL, PRIMARY KEY (tag, server)
) STRICT;

-- The last decision on each post or actor, for `doctor`.
CREATE TABLE journal (
    subject TEXT NOT NULL, verified INTEGER NOT NULL, time INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (subject, verified)
) STRICT;

-- The queue. A lane's jobs go to one place, one at a time.
CREATE TABLE jobs (
    key TEXT PRIMARY KEY, lane TEXT NOT NULL, job TEXT NOT NULL, background INTEGER NOT NULL,
    due INTEGER NOT NULL, expires INTEGER,
    generation INTEGER NOT NULL DEFAULT (random()),  -- changes when a job is asked for again while it runs
    doubts INTEGER NOT NULL DEFAULT 0,               -- answers that may have been a proxy's
    failures INTEGER NOT NULL DEFAULT 0, fault TEXT
) STRICT;
CREATE INDEX jobs_in_order ON jobs (lane, background, due);
CREATE TABLE lanes (
    name TEXT PRIMARY KEY, size INTEGER NOT NULL,
    due INTEGER NOT NULL,  -- none of its jobs is due earlier
    resume INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0, fault TEXT
) STRICT;
CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
    INSERT INTO lanes (name, size, due) VALUES (new.lane, 1, new.due)
    ON CONFLICT DO UPDATE SET size = size + 1, due = min(due, excluded.due);
END;
CREATE TRIGGER job_moved AFTER UPDATE OF due ON jobs BEGIN
    UPDATE lanes SET due = min(due, new.due) WHERE name = new.lane;
END;
CREATE TRIGGER job_removed AFTER DELETE ON jobs BEGIN
    UPDATE lanes SET size = size - 1 WHERE name = old.lane;
    DELETE FROM lanes WHERE name = old.lane AND size = 0;
END;

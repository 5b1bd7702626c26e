-- What format 2 adds to format 1. IDs now have their hosts in one spelling.

-- The follower's ID as it came, if it is not `actor`.
ALTER TABLE follows ADD COLUMN spelt TEXT;

-- When the post says that it was published, or 0. An Announce is not dated before that.
ALTER TABLE findings ADD COLUMN published INTEGER NOT NULL DEFAULT 0;
ALTER TABLE announces ADD COLUMN published INTEGER NOT NULL DEFAULT 0;

-- Our actors whose username is a digest.
CREATE TABLE usernames (name TEXT PRIMARY KEY, local TEXT NOT NULL) STRICT;

PRAGMA user_version = 2;

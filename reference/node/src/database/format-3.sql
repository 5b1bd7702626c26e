-- From format 2 to format 3.

-- unsummed: how many of the last rows of `records`, by rowid, are yet to be added to `digests`.
ALTER TABLE node ADD COLUMN unsummed INTEGER NOT NULL DEFAULT 0;

-- From format 2 to format 3.

ALTER TABLE node ADD COLUMN unsummed INTEGER NOT NULL DEFAULT 0;

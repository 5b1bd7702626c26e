-- From format 3 to format 4. The tables that have records as JSON make way for new ones.

ALTER TABLE node ADD COLUMN last_event INTEGER NOT NULL DEFAULT 0;
UPDATE node SET last_event = coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0);

-- No index has a URI. Overwriting one would keep a copy of it in memory until the statement ends.
PRAGMA secure_delete = OFF;
DROP INDEX records_by_place;
DROP INDEX records_by_mark;
DROP INDEX records_by_arrival;
DROP INDEX records_by_uri;
DROP INDEX records_by_age;
DROP INDEX IF EXISTS records_unknown;
DROP INDEX IF EXISTS records_received;
DROP INDEX events_by_time;
PRAGMA secure_delete = ON;

ALTER TABLE records RENAME TO old_records;
ALTER TABLE events RENAME TO old_events;

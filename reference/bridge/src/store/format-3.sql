-- What format 3 adds to format 2. It spares the queue from reading whole tables for each job.

CREATE INDEX follows_waiting ON follows (state) WHERE state = 'subscribing';
CREATE INDEX lanes_by_start ON lanes (max(due, resume));

-- One row: how many lanes fetch, how many deliver, and the size of all lanes together.
CREATE TABLE totals (
    fetching INTEGER NOT NULL, delivering INTEGER NOT NULL, size INTEGER NOT NULL
) STRICT;
INSERT INTO totals
SELECT total(name GLOB 'fetch *'), total(name GLOB 'deliver *'), total(size) FROM lanes;

CREATE TRIGGER lane_added AFTER INSERT ON lanes BEGIN
    UPDATE totals SET size = size + new.size,
        fetching = fetching + (new.name GLOB 'fetch *'),
        delivering = delivering + (new.name GLOB 'deliver *');
END;
CREATE TRIGGER lane_resized AFTER UPDATE OF size ON lanes BEGIN
    UPDATE totals SET size = size + new.size - old.size;
END;
CREATE TRIGGER lane_removed AFTER DELETE ON lanes BEGIN
    UPDATE totals SET size = size - old.size,
        fetching = fetching - (old.name GLOB 'fetch *'),
        delivering = delivering - (old.name GLOB 'deliver *');
END;

PRAGMA user_version = 3;

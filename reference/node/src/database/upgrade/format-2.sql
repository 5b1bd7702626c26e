-- From format 1 to format 2, less what the schema adds. A row with no payer gets one as it is moved.

ALTER TABLE records ADD COLUMN payer TEXT;
ALTER TABLE events ADD COLUMN payer TEXT;
ALTER TABLE outbox ADD COLUMN copies INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN relayed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN doubted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE follows ADD COLUMN returns TEXT NOT NULL DEFAULT '[]';

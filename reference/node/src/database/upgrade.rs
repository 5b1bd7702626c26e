//! Bringing a database of an earlier format up to date.

use rusqlite::params;
use tagring_machine::disk::{UNKNOWN, registered};
use tagring_spec::Record;

use super::disk::{INBOX, int, json};
use super::{Database, FORMAT_VERSION};

/// Rows are read this many at a time, so that memory does not grow with the file.
const ROWS: i64 = 1024;

impl Database {
    /// To be run in one transaction.
    pub(super) fn upgrade(&mut self, format: u64) {
        if format == 1 {
            self.upgrade_to_2();
        }
        self.attempt(|| self.connection.execute_batch(include_str!("format-3.sql")));
        self.attempt(|| self.connection.pragma_update(None, "user_version", FORMAT_VERSION));
    }

    fn upgrade_to_2(&mut self) {
        self.attempt(|| self.connection.execute_batch(include_str!("format-2.sql")));
        // Format 1 does not say which posts were confirmed, so the node checks each again (REC-11).
        self.execute("UPDATE records SET payer = ? WHERE shelf = 1", [UNKNOWN]);
        self.execute(
            "INSERT INTO shares SELECT shelf, payer, sum(size) FROM records WHERE shelf = 1 GROUP BY shelf",
            [],
        );
        self.fill_in(
            "SELECT rowid, body, shelf FROM records NOT INDEXED WHERE shelf IN (0, 3) AND",
            "records",
        );
        self.fill_in(&format!("SELECT rowid, body, {INBOX} FROM events WHERE"), "events");
    }

    fn fill_in(&self, select: &str, table: &str) {
        let select = format!("{select} rowid > ? ORDER BY rowid LIMIT {ROWS}");
        let update = format!("UPDATE {table} SET payer = ?, size = ? WHERE rowid = ?");
        let mut last = 0;
        loop {
            let rows: Vec<(i64, Record, u8)> =
                self.query(&select, [last], |row| Ok((row.get(0)?, json(row, 1)?, row.get(2)?)));
            if rows.is_empty() {
                return;
            }
            for (row, record, shelf) in rows {
                let (payer, size) = (registered(&record.origin.domain), int(record.size()));
                self.execute(&update, params![payer, size, row]);
                self.change_share(shelf, payer, size);
                last = row;
            }
        }
    }
}

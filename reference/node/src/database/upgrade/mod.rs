//! Bringing a database of an earlier format up to date.

#[cfg(test)]
mod tests;

use rusqlite::Row;
use tagring_machine::disk::{Event, UNKNOWN, registered};
use tagring_spec::Record;

use super::disk::{INBOX, OWN, STORED, int, json, unsigned};
use super::{Database, FORMAT_VERSION, SCHEMA};

/// The first leads from format 1 to format 2.
const STEPS: [&str; 3] =
    [include_str!("format-2.sql"), include_str!("format-3.sql"), include_str!("format-4.sql")];
/// Rows are moved this many at a time, so that memory does not grow, and new rows take the room of old ones.
const ROWS: i64 = 1024;

impl Database {
    /// To be run in one transaction.
    pub(super) fn upgrade(&mut self, format: i32) {
        for step in STEPS[format as usize - 1..].iter().chain([&SCHEMA]) {
            self.attempt(|| self.connection.execute_batch(step));
        }
        self.move_records();
        self.move_events();
        self.attempt(|| self.connection.pragma_update(None, "user_version", FORMAT_VERSION));
    }

    fn move_records(&self) {
        let read = |row: &Row| Ok((json(row, 0)?, row.get(1)?, row.get(2)?, unsigned(row, 3)?));
        let write = |(record, mut payer, shelf, arrival): (Record, Option<String>, u8, u64)| {
            if payer.is_none() && shelf != OWN {
                // Format 1 does not say which posts were confirmed, so the node checks each again (REC-11).
                let name =
                    if shelf == STORED { UNKNOWN } else { registered(&record.origin.domain) };
                self.change_share(shelf, name, int(record.size()));
                payer = Some(name.to_owned());
            }
            self.insert_record(shelf, &record, arrival, payer.as_deref());
        };
        self.drain("old_records", "body, payer, shelf, arrival", read, write);
    }

    fn move_events(&self) {
        let read = |row: &Row| {
            let event =
                Event { record: json(row, 0)?, uri: json(row, 1)?, time: unsigned(row, 2)? };
            Ok((unsigned(row, 3)?, event, row.get(4)?))
        };
        let write = |(number, event, payer): (u64, Event, Option<String>)| {
            let record = &event.record;
            let name = payer.as_deref().unwrap_or(registered(&record.origin.domain));
            if payer.is_none() {
                self.change_share(INBOX, name, int(record.size()));
            }
            self.insert_event(number, &event, name);
        };
        self.drain("old_events", "body, uri, time, number, payer", read, write);
    }

    /// Hands over all rows of a table in their order, and drops it.
    fn drain<T>(
        &self,
        table: &str,
        columns: &str,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
        write: impl Fn(T),
    ) {
        let first = format!("FROM {table} ORDER BY rowid LIMIT {ROWS}");
        loop {
            let rows = self.query(&format!("SELECT {columns} {first}"), [], &read);
            if rows.is_empty() {
                return self.execute(&format!("DROP TABLE {table}"), []);
            }
            self.execute(&format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid {first})"), []);
            rows.into_iter().for_each(&write);
        }
    }
}

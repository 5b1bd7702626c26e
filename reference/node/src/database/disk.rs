//! The machine's [`Disk`] in SQL.

use std::net::IpAddr;

use rusqlite::types::Type;
use rusqlite::{Result, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tagring_machine::Disk;
use tagring_machine::disk::{
    Event, Follow, Kept, Listed, Note, Retry, Return, Roster, Shelf, Span, UNKNOWN, registered,
};
use tagring_spec::digest::{Digest, Place, Range};
use tagring_spec::message::Mark;
use tagring_spec::{BaseUrl, Domain, Endpoint, Id, Millis, Record, Ring, Tag};

use super::digests::ends;
use super::totals::ALL;
use super::{Database, rows};

/// The numbers of three shelves.
pub(super) const STORED: u8 = 1;
pub(super) const OWN: u8 = 2;
pub(super) const INBOX: u8 = 3;

/// A query of held records by place: ?1 ring, ?2 to ?5 the range, ?6 since, ?7 limit, ?8 offset.
macro_rules! by_place {
    ($columns:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM records INDEXED BY records_by_place WHERE shelf < 2 AND shelf = ?1
             AND (key, id) >= (?2, ?3) AND (key, id) <= (?4, ?5) AND version >= ?6
             ORDER BY key, id LIMIT ?7 OFFSET ?8"
        )
    };
}

impl Disk for Database {
    fn get(&self, shelf: Shelf, id: Id) -> Option<Record> {
        if let Some(record) = self.recent.borrow().peek(&(number(shelf), id)) {
            return Some(record.clone());
        }
        let sql = "SELECT * FROM records WHERE shelf = ? AND id = ?";
        self.query(sql, params![number(shelf), id.to_bytes()], rows::record).pop()
    }

    fn put(&mut self, shelf: Shelf, record: Record, arrival: u64) {
        self.last_arrival = self.last_arrival.max(arrival);
        let payer =
            if shelf == Shelf::Own { None } else { Some(registered(&record.origin.domain)) };
        if let Some(payer) = payer {
            self.change_share(number(shelf), payer, int(record.size()));
        }
        // Most records are new, so nothing is looked for first.
        if !self.insert_record(number(shelf), &record, arrival, payer) {
            self.remove(shelf, record.id());
            self.has_remains |= record.ring() == Ring::Storage;
            self.insert_record(number(shelf), &record, arrival, payer);
        }
        self.on_new_row();
        self.change_usage(number(shelf), record.ring(), record.version, int(record.size()));
        if shelf == Shelf::Own {
            self.recent.get_mut().put((OWN, record.id()), record.clone());
        }
    }

    fn remove(&mut self, shelf: Shelf, id: Id) {
        self.delete("shelf = ? AND id = ?", params![number(shelf), id.to_bytes()]);
    }

    fn count(&self, ring: Ring) -> u64 {
        self.sums(ring, Range::ALL).digest.count
    }

    fn last_arrival(&self) -> u64 {
        self.last_arrival
    }

    fn expire(&mut self, ring: Ring, since: Millis) {
        self.is_round = true;
        let old = params![ring as u8, int(since)];
        self.execute(
            "DELETE FROM outbox WHERE id IN (SELECT id FROM records INDEXED BY records_by_age
             WHERE ring = ? AND version < ? AND shelf = 2)",
            old,
        );
        self.delete("ring = ? AND version < ?", old);
    }

    fn set_known(&mut self, id: Id, is_known: bool) {
        let held = self.get(Shelf::Held(Ring::Storage), id);
        let Some(record) = held.filter(|_| self.is_known(id) != is_known) else { return };
        let (domain, size) = (registered(&record.origin.domain), int(record.size()));
        let (from, to) = if is_known { (UNKNOWN, domain) } else { (domain, UNKNOWN) };
        self.execute(
            "UPDATE records SET payer = ? WHERE shelf = 1 AND id = ?",
            params![to, id.to_bytes()],
        );
        self.change_share(1, from, -size);
        self.change_share(1, to, size);
    }

    fn unknown(&self, first: Id, limit: usize) -> Vec<Id> {
        self.query(
            "SELECT id FROM records INDEXED BY records_unknown
             WHERE shelf = 1 AND payer = '' AND id >= ? ORDER BY id LIMIT ?",
            params![first.to_bytes(), int(limit)],
            |row| id(row, 0),
        )
    }

    fn in_range(&self, ring: Ring, range: Range, since: Millis, limit: usize) -> Vec<Record> {
        let records: Vec<Record> =
            self.scan(by_place!("*"), ring, range, since, (limit, 0), rows::record);
        for record in records.iter().filter(|_| ring == Ring::Storage) {
            self.recent.borrow_mut().put((ring as u8, record.id()), record.clone());
        }
        records
    }

    fn nth_place(&self, ring: Ring, range: Range, since: Millis, skip: u64) -> Option<Place> {
        let place = |row: &Row| Ok(Place { key: id(row, 0)?, id: id(row, 1)? });
        self.scan(by_place!("key, id"), ring, range, since, (1, skip), place).pop()
    }

    fn digest(&self, ring: Ring, range: Range, since: Millis) -> Digest {
        self.digest_from_totals(ring, range, since)
    }

    fn newest(&self, key: Id, since: Millis, before: Option<Mark>, limit: usize) -> Vec<Record> {
        let Mark { version, id } = before.unwrap_or(Mark { version: u64::MAX, id: Id::MAX });
        self.query(
            "SELECT * FROM records INDEXED BY records_by_mark
             WHERE shelf = 1 AND key = ?1 AND version BETWEEN ?2 AND ?3 AND (version, id) < (?3, ?4)
             ORDER BY version DESC, id DESC LIMIT ?5",
            params![key.to_bytes(), int(since), int(version), id.to_bytes(), int(limit)],
            rows::record,
        )
    }

    fn arrivals(&self, key: Id, since: Millis, after: u64, limit: usize) -> Vec<(u64, Record)> {
        self.query(
            "SELECT * FROM records INDEXED BY records_by_arrival
             WHERE shelf = 1 AND key = ? AND arrival > ? AND version >= ? ORDER BY arrival LIMIT ?",
            params![key.to_bytes(), int(after), int(since), int(limit)],
            rows::arrival,
        )
    }

    fn versions(&self, shelf: Shelf, key: Id, span: Span, limit: usize) -> Vec<(Id, Millis)> {
        // A partial index is used only if the shelf is in the text.
        let sql = format!(
            "SELECT id, version FROM records WHERE shelf = {} AND key = ? AND version >= ? AND version < ?
             ORDER BY version, id LIMIT ?",
            number(shelf)
        );
        self.query(&sql, params![key.to_bytes(), int(span.0), int(span.1), int(limit)], |row| {
            Ok((Id::from_bytes(row.get(0)?), unsigned(row, 1)?))
        })
    }

    fn size(&self, ring: Ring, range: Range) -> u64 {
        self.sums(ring, range).size
    }

    fn size_before(&self, ring: Ring, since: Millis) -> u64 {
        let sql = "SELECT coalesce(sum(size), 0) FROM records INDEXED BY records_by_age
                   WHERE ring = ?1 AND version < ?2 AND shelf = ?1";
        self.integer(sql, params![ring as u8, int(since)])
    }

    fn largest(&self, ring: Ring, range: Range) -> Option<(u64, Id)> {
        self.sums(ring, range).largest
    }

    fn usage(&self, shelf: Shelf) -> Vec<(Millis, u64)> {
        self.usage_of(number(shelf))
    }

    fn share(&self, ring: Ring, payer: &str) -> u64 {
        self.share_of(ring as u8, payer)
    }

    fn received(&self, payer: &str) -> (u64, u64) {
        (self.share_of(INBOX, payer), self.share_of(INBOX, ALL))
    }

    fn roster(&self) -> &Roster {
        &self.roster
    }

    fn set_entry(&mut self, domain: &Domain, listed: Option<Listed>) {
        self.write_entry(domain, listed);
    }

    fn note(&self, kind: Note, id: Id) -> Option<Millis> {
        let sql = "SELECT time FROM notes WHERE kind = ? AND id = ?";
        let read =
            || self.query(sql, params![kind as u8, id.to_bytes()], |row| unsigned(row, 0)).pop();
        if (kind, id) == (Note::Steady, Id::ZERO) { *self.steady.get_or_init(read) } else { read() }
    }

    fn set_note(&mut self, kind: Note, id: Id, time: Option<Millis>) {
        self.steady.take();
        let (kind, id) = (kind as u8, id.to_bytes());
        match time {
            Some(time) => self.execute(
                "INSERT OR REPLACE INTO notes VALUES (?, ?, ?)",
                params![kind, id, int(time)],
            ),
            None => self.execute("DELETE FROM notes WHERE kind = ? AND id = ?", params![kind, id]),
        }
    }

    fn expire_notes(&mut self, kind: Note, time: Millis, keep: usize) -> Vec<Id> {
        self.steady.take();
        let mut ids = self.query(
            "DELETE FROM notes WHERE kind = ?1 AND id IN (
                 SELECT id FROM notes WHERE kind = ?1 AND time < ?2 UNION ALL SELECT id FROM (
                     SELECT id FROM notes WHERE kind = ?1 ORDER BY time DESC, id DESC LIMIT -1 OFFSET ?3
                 )
             ) RETURNING id",
            params![kind as u8, int(time), int(keep)],
            |row| id(row, 0),
        );
        ids.sort_unstable();
        ids
    }

    fn next_split(&self, ring: Ring, first: Id) -> Option<(Id, Kept)> {
        let sql = "SELECT * FROM splits WHERE ring = ? AND key >= ? ORDER BY key LIMIT 1";
        let read =
            |row: &Row| Ok((id(row, 1)?, Kept { split: json(row, 2)?, heard: unsigned(row, 3)? }));
        self.query(sql, params![ring as u8, first.to_bytes()], read).pop()
    }

    fn kept(&self, ring: Ring, tag: Id) -> Option<Kept> {
        let read =
            || self.next_split(ring, tag).filter(|(found, _)| *found == tag).map(|(_, kept)| kept);
        *self.splits.borrow_mut().get_or_insert((ring, tag), read)
    }

    fn splits_len(&self, ring: Ring) -> u64 {
        self.integer("SELECT count(*) FROM splits WHERE ring = ?", [ring as u8])
    }

    fn set_split(&mut self, ring: Ring, tag: Id, kept: Option<Kept>) {
        self.splits.get_mut().pop(&(ring, tag));
        match kept {
            Some(Kept { split, heard }) => self.execute(
                "INSERT OR REPLACE INTO splits VALUES (?, ?, ?, ?)",
                params![ring as u8, tag.to_bytes(), text(&split), int(heard)],
            ),
            None => self.execute(
                "DELETE FROM splits WHERE ring = ? AND key = ?",
                params![ring as u8, tag.to_bytes()],
            ),
        }
    }

    fn indices(&self, ring: Ring) -> Vec<u8> {
        let sql = "SELECT indices FROM indices WHERE ring = ?";
        self.query(sql, [ring as u8], |row| row.get(0)).pop().unwrap_or_default()
    }

    fn set_indices(&mut self, ring: Ring, indices: Vec<u8>) {
        self.execute("INSERT OR REPLACE INTO indices VALUES (?, ?)", params![ring as u8, indices]);
    }

    fn own_about(&self, uri_hash: Id) -> Vec<Record> {
        let sql =
            "SELECT id FROM records INDEXED BY records_by_uri WHERE shelf = 2 AND uri_hash = ?";
        let mut records = self.own(self.query(sql, [uri_hash.to_bytes()], |row| id(row, 0)));
        records.sort_by_key(|record| record.tag.clone());
        records
    }

    fn own_after(&self, time: Millis) -> Vec<Record> {
        let sql = "SELECT * FROM records INDEXED BY records_by_age
                   WHERE ring IN (0, 1) AND version > ? AND shelf = 2 ORDER BY id";
        self.query(sql, [int(time)], rows::record)
    }

    fn schedule(&mut self, id: Id, retry: Option<Retry>) {
        match retry {
            Some(Retry { due, failures, copies, is_relayed, is_doubted }) => self.execute(
                "INSERT OR REPLACE INTO outbox
                 VALUES (?1, ?2, ?3, (SELECT key FROM records WHERE shelf = 2 AND id = ?1), ?4, ?5, ?6)",
                params![id.to_bytes(), int(due), failures, copies, is_relayed, is_doubted],
            ),
            None => self.execute("DELETE FROM outbox WHERE id = ?", [id.to_bytes()]),
        }
    }

    fn retry(&self, id: Id) -> Option<Retry> {
        let retry = |row: &Row| {
            let (due, failures, copies) = (unsigned(row, 1)?, row.get(2)?, row.get(4)?);
            Ok(Retry { due, failures, copies, is_relayed: row.get(5)?, is_doubted: row.get(6)? })
        };
        self.query("SELECT * FROM outbox WHERE id = ?", [id.to_bytes()], retry).pop()
    }

    fn due(&self, now: Millis, except: &[Id], limit: usize) -> Vec<Record> {
        self.own(self.query(
            "SELECT id FROM outbox WHERE due <= ? AND key NOT IN (SELECT unhex(value) FROM json_each(?))
             ORDER BY due, id LIMIT ?",
            params![int(now), text(&except), int(limit)],
            |row| id(row, 0),
        ))
    }

    fn outbox_len(&self) -> u64 {
        self.integer("SELECT count(*) FROM outbox", [])
    }

    fn hasten(&mut self, time: Millis) {
        self.execute("UPDATE outbox SET due = 0 WHERE due > ?", [int(time)]);
    }

    fn fewest_copies(&self) -> Option<u8> {
        let sql = "SELECT min(copies) FROM outbox CROSS JOIN records ON shelf = 2 AND records.id = outbox.id
                   WHERE failures > 0 AND ring = 1";
        self.query(sql, [], |row| row.get(0)).pop().flatten()
    }

    fn follow(&self, tag: &Tag) -> Option<Follow> {
        self.query("SELECT * FROM follows WHERE tag = ?", [tag.as_str()], follow).pop()
    }

    fn follows(&self, after: Option<&Tag>, limit: usize) -> Vec<Follow> {
        let sql = "SELECT * FROM follows WHERE tag > ? ORDER BY tag LIMIT ?";
        self.query(sql, params![after.map_or("", Tag::as_str), int(limit)], follow)
    }

    fn set_follow(&mut self, tag: &Tag, follow: Option<Follow>) {
        match follow {
            Some(Follow { since, acknowledged, cursors, returns, .. }) => {
                let returns: Vec<_> =
                    returns.iter().map(|(url, r)| (url, &r.cursor, r.due, r.wait)).collect();
                self.execute(
                    "INSERT OR REPLACE INTO follows VALUES (?, ?, ?, ?, ?)",
                    params![
                        tag.as_str(),
                        int(since),
                        acknowledged.map(int),
                        text(&cursors),
                        text(&returns)
                    ],
                );
            }
            None => self.execute("DELETE FROM follows WHERE tag = ?", [tag.as_str()]),
        }
    }

    fn forget(&mut self, keys: &[Id]) {
        self.delete("shelf = 3 AND key IN (SELECT unhex(value) FROM json_each(?))", [text(&keys)]);
    }

    fn add_event(&mut self, number: u64, event: Event) {
        let payer = registered(&event.record.origin.domain);
        self.insert_event(number, &event, payer);
        self.change_share(INBOX, payer, int(event.record.size()));
        self.last_event = self.last_event.max(number);
    }

    fn events(&self, after: u64, limit: usize) -> Vec<(u64, Event)> {
        let sql = "SELECT * FROM events WHERE number > ? ORDER BY number LIMIT ?";
        self.query(sql, [int(after), int(limit)], rows::event)
    }

    fn last_event(&self) -> u64 {
        self.last_event
    }

    fn expire_events(&mut self, time: Millis) {
        let sql = "DELETE FROM events WHERE time < ? RETURNING payer, size";
        for (payer, size) in self.query::<(String, i64)>(sql, [int(time)], |row| row.try_into()) {
            self.change_share(INBOX, &payer, -size);
        }
    }

    fn contacts(&self, ring: Ring) -> Vec<Endpoint> {
        let sql = "SELECT hosts FROM contacts WHERE ring = ?";
        let hosts: Vec<Vec<(BaseUrl, Option<IpAddr>)>> =
            self.query(sql, [ring as u8], |row| json(row, 0));
        hosts.into_iter().flatten().map(|(url, address)| Endpoint { url, address }).collect()
    }

    fn set_contacts(&mut self, ring: Ring, contacts: Vec<Endpoint>) {
        let hosts: Vec<_> = contacts.into_iter().map(|host| (host.url, host.address)).collect();
        self.execute(
            "INSERT OR REPLACE INTO contacts VALUES (?, ?)",
            params![ring as u8, text(&hosts)],
        );
    }
}

impl Database {
    /// Most were signed a moment ago, and need not be parsed.
    fn own(&self, ids: Vec<Id>) -> Vec<Record> {
        ids.into_iter().filter_map(|id| self.get(Shelf::Own, id)).collect()
    }

    fn scan<T>(
        &self,
        sql: &str,
        ring: Ring,
        range: Range,
        since: Millis,
        (limit, skip): (usize, u64),
        read: impl Fn(&Row) -> Result<T>,
    ) -> Vec<T> {
        let [a, b, c, d] = ends(range);
        self.query(sql, params![ring as u8, a, b, c, d, int(since), int(limit), int(skip)], read)
    }

    pub(super) fn integer(&self, sql: &str, params: impl rusqlite::Params) -> u64 {
        self.query(sql, params, |row| unsigned(row, 0)).pop().unwrap_or(0)
    }

    /// The digest of a range, from its records one by one.
    pub(super) fn digest_from_records(&self, ring: Ring, range: Range, since: Millis) -> Digest {
        let sql = by_place!("id, version");
        self.scan(sql, ring, range, since, (usize::MAX, 0), digest_of).into_iter().sum()
    }
}

/// SQLite's integers are signed. Only "no limit" is ever too large for one.
pub(super) fn int(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn number(shelf: Shelf) -> u8 {
    match shelf {
        Shelf::Held(Ring::Relay) => 0,
        Shelf::Held(Ring::Storage) => STORED,
        Shelf::Own => OWN,
        Shelf::Inbox => INBOX,
    }
}

pub(super) fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have string keys only")
}

pub(super) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| damaged(column, error))
}

pub(super) fn damaged(
    column: usize,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}

pub(super) fn unsigned(row: &Row, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

pub(super) fn id(row: &Row, column: usize) -> Result<Id> {
    row.get(column).map(Id::from_bytes)
}

/// From a row that starts with an ID and a version.
pub(super) fn digest_of(row: &Row) -> Result<Digest> {
    Ok(Digest::of(id(row, 0)?, unsigned(row, 1)?))
}

fn follow(row: &Row) -> Result<Follow> {
    let returns = json::<Vec<_>>(row, 4)?.into_iter();
    Ok(Follow {
        tag: rows::parsed(row, 0)?,
        since: unsigned(row, 1)?,
        acknowledged: row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned),
        cursors: json(row, 3)?,
        returns: returns
            .map(|(url, cursor, due, wait)| (url, Return { cursor, due, wait }))
            .collect(),
    })
}

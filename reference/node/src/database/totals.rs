//! The sums that are kept up to date with each change, so that no round has to read every record.

use rusqlite::{Params, Row, params};
use tagring_machine::disk::era;
use tagring_spec::digest::{Digest, Entry, Place, Range};
use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::{Id, Millis, Record, Ring, Shard};

use super::Database;
use super::disk::{INBOX, digest_of, id, int, unsigned};

/// The shelves with a number below these are held records, and held or own ones.
const HELD: u8 = 2;
const HELD_OR_OWN: u8 = 3;
/// The payer under which the inbox has its sum.
pub(super) const ALL: &str = "*";

impl Database {
    pub(super) fn add_to_totals(&self, shelf: u8, record: &Record) {
        self.change_totals(shelf, record.ring(), record.entry(), int(record.size()));
    }

    /// Deletes the records that meet an SQL condition, and takes them off the totals.
    pub(super) fn delete(&self, condition: &str, params: impl Params) {
        let sql = format!(
            "DELETE FROM records WHERE {condition} RETURNING key, id, version, shelf, ring, size, payer"
        );
        let read = |row: &Row| {
            let entry = Entry { key: id(row, 0)?, id: id(row, 1)?, version: unsigned(row, 2)? };
            let ring = if row.get(4)? { Ring::Storage } else { Ring::Relay };
            Ok((row.get(3)?, ring, entry, row.get::<_, i64>(5)?, row.get::<_, Option<String>>(6)?))
        };
        for (shelf, ring, entry, size, payer) in self.query(&sql, params, read) {
            self.signed.borrow_mut().pop(&entry.id);
            if let Some(payer) = payer {
                self.change_share(shelf, &payer, -size);
            }
            self.change_totals(shelf, ring, entry, -size);
        }
    }

    /// `size` is below zero for what has gone.
    pub(super) fn change_share(&self, shelf: u8, payer: &str, size: i64) {
        let payers = if shelf == INBOX { &[payer, ALL][..] } else { &[payer] };
        for payer in payers {
            self.execute(
                "INSERT INTO shares VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3",
                params![shelf, payer, size],
            );
            if size < 0 {
                let sql = "DELETE FROM shares WHERE shelf = ? AND payer = ? AND size = 0";
                self.execute(sql, params![shelf, payer]);
            }
        }
    }

    pub(super) fn share_of(&self, shelf: u8, payer: &str) -> u64 {
        self.integer("SELECT size FROM shares WHERE shelf = ? AND payer = ?", params![shelf, payer])
    }

    /// Takes whole shards from their kept digests, and reads only the records of one that is cut.
    pub(super) fn digest_from_totals(&self, ring: Ring, range: Range, since: Millis) -> Digest {
        let (head, tail) = (shard(range.first), shard(range.last));
        if head == tail && range != head {
            return self.digest_from_records(ring, range, since);
        }
        let whole = Range { first: head.first, last: tail.last };
        let [a, b, c, d] = ends(whole);
        let too_old = self.query(
            "SELECT id, version FROM records INDEXED BY records_by_age WHERE ring = ?1
             AND version < ?6 AND shelf = ?1 AND (key, id) >= (?2, ?3) AND (key, id) <= (?4, ?5)",
            params![ring as u8, a, b, c, d, int(since)],
            digest_of,
        );
        let before = (range.first != head.first).then(|| {
            let last = Place { id: range.first.id - Id::ONE, ..range.first };
            Range { last, ..head }
        });
        let outside = before.into_iter().chain(tail.after(range.last));
        let outside = outside.map(|range| self.digest_from_records(ring, range, since));
        self.sums(ring, whole).digest - too_old.into_iter().chain(outside).sum()
    }

    /// `size` is below zero for a record that has gone.
    fn change_totals(&self, shelf: u8, ring: Ring, entry: Entry, size: i64) {
        if shelf < HELD_OR_OWN {
            let era = int(era(ring, entry.version));
            self.execute(
                "INSERT INTO usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3",
                params![shelf, era, size],
            );
            if size < 0 {
                let sql = "DELETE FROM usage WHERE shelf = ? AND era = ? AND size = 0";
                self.execute(sql, params![shelf, era]);
            }
        }
        if shelf < HELD {
            self.sums.forget(ring, entry.key);
            let [.., key, last] = ends(shard(entry.place()));
            let sql = "SELECT count, sum FROM digests WHERE ring = ? AND key = ? AND last = ?";
            let kept = self.query(sql, params![shelf, key, last], kept_digest).pop();
            let (kept, one) = (kept.unwrap_or_default(), Digest::of(entry.id, entry.version));
            match if size < 0 { kept - one } else { kept + one } {
                Digest { count: 0, .. } => self.execute(
                    "DELETE FROM digests WHERE ring = ? AND key = ? AND last = ?",
                    params![shelf, key, last],
                ),
                Digest { count, sum } => self.execute(
                    "INSERT INTO digests VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                     ON CONFLICT DO UPDATE SET count = ?4, sum = ?5, size = size + ?6",
                    params![shelf, key, last, int(count), sum.to_bytes(), size],
                ),
            }
        }
    }
}

/// The places of the shard of the highest level that has this one.
pub(super) fn shard(place: Place) -> Range {
    Shard::of(place.key, MAX_LEVEL, place.id).range()
}

/// From a row that starts with a count and a sum.
pub(super) fn kept_digest(row: &Row) -> rusqlite::Result<Digest> {
    Ok(Digest { count: unsigned(row, 0)?, sum: id(row, 1)? })
}

pub(super) fn ends(Range { first, last }: Range) -> [[u8; 32]; 4] {
    [first.key, first.id, last.key, last.id].map(Id::to_bytes)
}

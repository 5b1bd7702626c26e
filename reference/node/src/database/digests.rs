//! The kept digest of each shard of the highest level, so that no round has to read every record.
//!
//! A record's shard is a random one, so adding it at once would dirty one more page. New rows are
//! therefore added together, at the latest before a digest is read or a row is deleted.

use std::collections::BTreeMap;

use rusqlite::{Row, params};
use tagring_spec::digest::{Digest, Entry, Place, Range};
use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::{Id, Millis, Ring, Shard};

use super::Database;
use super::disk::{digest_of, id, int, unsigned};

/// So that adding them holds up no step for long.
const MAX_UNSUMMED: u64 = 2048;

/// What goes into a digest of one held record: its ring, its entry and its size.
pub(super) type Summand = (Ring, Entry, i64);

impl Database {
    pub(super) fn on_new_row(&self) {
        self.unsummed.update(|rows| rows + 1);
        if self.unsummed.get() >= MAX_UNSUMMED {
            self.sum_new_rows();
        }
    }

    pub(super) fn sum_new_rows(&self) {
        let rows = self.unsummed.take();
        if rows > 0 {
            let sql = "SELECT key, id, version, ring, size FROM
                       (SELECT key, id, version, ring, size, shelf FROM records ORDER BY rowid DESC LIMIT ?)
                       WHERE shelf < 2";
            self.change_digests(self.query(sql, [int(rows)], summand));
        }
    }

    /// A size is below zero for a record that has gone.
    pub(super) fn change_digests(&self, records: Vec<Summand>) {
        let mut shards = BTreeMap::<(Ring, Place), Vec<(Entry, i64)>>::new();
        for (ring, entry, size) in records {
            shards.entry((ring, shard(entry.place()).last)).or_default().push((entry, size));
        }
        for ((ring, place), changes) in shards {
            self.sums.forget(ring, place.key);
            let (ring, key, last) = (ring as u8, place.key.to_bytes(), place.id.to_bytes());
            let sql = "SELECT count, sum FROM digests WHERE ring = ? AND key = ? AND last = ?";
            let kept = self.query(sql, params![ring, key, last], kept_digest).pop();
            let (mut digest, mut growth) = (kept.unwrap_or_default(), 0);
            for (entry, size) in changes {
                let one = Digest::of(entry.id, entry.version);
                digest = if size < 0 { digest - one } else { digest + one };
                growth += size;
            }
            match digest {
                Digest { count: 0, .. } => self.execute(
                    "DELETE FROM digests WHERE ring = ? AND key = ? AND last = ?",
                    params![ring, key, last],
                ),
                Digest { count, sum } => self.execute(
                    "INSERT INTO digests VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                     ON CONFLICT DO UPDATE SET count = ?4, sum = ?5, size = size + ?6",
                    params![ring, key, last, int(count), sum.to_bytes(), growth],
                ),
            }
        }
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
}

/// From a row that starts with a key, an ID, a version, a ring and a size.
pub(super) fn summand(row: &Row) -> rusqlite::Result<Summand> {
    let entry = Entry { key: id(row, 0)?, id: id(row, 1)?, version: unsigned(row, 2)? };
    Ok((if row.get(3)? { Ring::Storage } else { Ring::Relay }, entry, row.get(4)?))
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

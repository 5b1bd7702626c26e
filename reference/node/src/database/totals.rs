//! The sizes by payer and by era. They change with each record, and are written once in a transaction.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rusqlite::{Params, Row, params};
use tagring_machine::disk::era;
use tagring_spec::{Millis, Ring};

use super::Database;
use super::digests::summand;
use super::disk::{INBOX, int, unsigned};

/// The shelves with a number below these are held records, and held or own ones.
const HELD: u8 = 2;
const HELD_OR_OWN: u8 = 3;
/// The payer under which the inbox has its sum.
pub(super) const ALL: &str = "*";

/// What the open transaction has yet to write.
#[derive(Default)]
pub(super) struct Changes {
    /// By shelf, each share that has been read or changed.
    shares: RefCell<[BTreeMap<String, Share>; 4]>,
    /// The growth by shelf and era.
    usage: RefCell<BTreeMap<(u8, Millis), i64>>,
}

#[derive(Clone, Copy)]
struct Share {
    written: i64,
    size: i64,
}

impl Database {
    /// Deletes the records that meet an SQL condition, and takes them off the totals.
    pub(super) fn delete(&self, condition: &str, params: impl Params) {
        self.sum_new_rows();
        let sql = format!(
            "DELETE FROM records WHERE {condition} RETURNING key, id, version, ring, size, shelf, payer"
        );
        let read = |row: &Row| Ok((summand(row)?, row.get(5)?, row.get::<_, Option<String>>(6)?));
        let mut held = Vec::new();
        for ((ring, entry, size), shelf, payer) in self.query(&sql, params, read) {
            self.recent.borrow_mut().pop(&(shelf, entry.id));
            if let Some(payer) = payer {
                self.change_share(shelf, &payer, -size);
            }
            self.change_usage(shelf, ring, entry.version, -size);
            if shelf < HELD {
                held.push((ring, entry, -size));
            }
        }
        self.change_digests(held);
    }

    /// `size` is below zero for what has gone.
    pub(super) fn change_share(&self, shelf: u8, payer: &str, size: i64) {
        self.add_to_share(shelf, payer, size);
        if shelf == INBOX {
            self.add_to_share(shelf, ALL, size);
        }
    }

    pub(super) fn share_of(&self, shelf: u8, payer: &str) -> u64 {
        self.add_to_share(shelf, payer, 0).cast_unsigned()
    }

    pub(super) fn change_usage(&self, shelf: u8, ring: Ring, version: Millis, size: i64) {
        if shelf < HELD_OR_OWN {
            *self.totals.usage.borrow_mut().entry((shelf, era(ring, version))).or_default() += size;
        }
    }

    /// The size of each era on a shelf, in order.
    pub(super) fn usage_of(&self, shelf: u8) -> Vec<(Millis, u64)> {
        self.write_usage();
        let sql = "SELECT era, size FROM usage WHERE shelf = ? ORDER BY era";
        self.query(sql, [shelf], |row| Ok((unsigned(row, 0)?, unsigned(row, 1)?)))
    }

    pub(super) fn write_totals(&self) {
        self.write_usage();
        for (shelf, shares) in (0u8..).zip(self.totals.shares.take()) {
            for (payer, Share { size, .. }) in shares.iter().filter(|(_, it)| it.size != it.written)
            {
                if *size == 0 {
                    self.execute(
                        "DELETE FROM shares WHERE shelf = ? AND payer = ?",
                        params![shelf, payer],
                    );
                } else {
                    self.execute(
                        "REPLACE INTO shares VALUES (?, ?, ?)",
                        params![shelf, payer, size],
                    );
                }
            }
        }
    }

    /// Returns the share.
    fn add_to_share(&self, shelf: u8, payer: &str, size: i64) -> i64 {
        let shares = &mut self.totals.shares.borrow_mut()[usize::from(shelf)];
        if let Some(share) = shares.get_mut(payer) {
            share.size += size;
            return share.size;
        }
        let sql = "SELECT size FROM shares WHERE shelf = ? AND payer = ?";
        let written = int(self.integer(sql, params![shelf, payer]));
        shares.insert(payer.to_owned(), Share { written, size: written + size });
        written + size
    }

    fn write_usage(&self) {
        for ((shelf, era), growth) in self.totals.usage.take() {
            self.execute(
                "INSERT INTO usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3",
                params![shelf, int(era), growth],
            );
            if growth <= 0 {
                let sql = "DELETE FROM usage WHERE shelf = ? AND era = ? AND size = 0";
                self.execute(sql, params![shelf, int(era)]);
            }
        }
    }
}

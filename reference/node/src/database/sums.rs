//! Adds up the kept digests of a range of keys, at a cost that hardly grows with the number of tags.
//!
//! The keys are cut into 16 branches by their first hex digit, and a crowded branch is cut again.
//! A branch's sums stay in memory until one of its records changes.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use rusqlite::{Row, params};
use tagring_spec::digest::{Digest, Range};
use tagring_spec::{Id, Ring};

use super::Database;
use super::digests::{ends, kept_digest, shard};
use super::disk::{id, unsigned};

/// So at most some 70,000 branches of a ring are in memory.
const MAX_DIGITS: u8 = 4;
/// A branch with more kept digests is crowded. One tag has at most this many.
const FEW: u8 = 64;
const MAX_RANGES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub(super) digest: Digest,
    pub(super) size: u64,
    /// The greatest size of a tag, and the last key that has it.
    pub(super) largest: Option<(u64, Id)>,
}

#[derive(Default)]
pub(super) struct Cache {
    branches: RefCell<HashMap<(Ring, Branch), Sums>>,
    /// Repair asks about each of its ranges several times in every round.
    ranges: RefCell<VecDeque<(Ring, Range, Sums)>>,
}

/// The keys whose first hex digits make this prefix.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Branch {
    digits: u8,
    prefix: u64,
}

impl Database {
    /// Of the held records in a range, widened to whole shards of the highest level.
    pub(super) fn sums(&self, ring: Ring, Range { first, last }: Range) -> Sums {
        self.sum_new_rows();
        let range = Range { first: shard(first).first, last: shard(last).last };
        let mut ranges = self.sums.ranges.borrow_mut();
        let known = ranges.iter().find(|known| (known.0, known.1) == (ring, range));
        known.map(|known| known.2).unwrap_or_else(|| {
            let sums = self.sums_within(Branch { digits: 0, prefix: 0 }, ring, range);
            ranges.push_front((ring, range, sums));
            ranges.truncate(MAX_RANGES);
            sums
        })
    }

    fn sums_within(&self, branch: Branch, ring: Ring, range: Range) -> Sums {
        let whole = branch.range();
        let part = Range { first: whole.first.max(range.first), last: whole.last.min(range.last) };
        if part.first > part.last {
            return Sums::default();
        } else if let Some(&known) = self.sums.branches.borrow().get(&(ring, branch))
            && part == whole
        {
            return known;
        }
        let [a, b, c, d] = ends(part);
        let sql = "SELECT 1 FROM digests WHERE ring = ? AND (key, last) >= (?, ?)
                   AND (key, last) <= (?, ?) LIMIT 1 OFFSET ?";
        let is_few = self.query(sql, params![ring as u8, a, b, c, d, FEW], |_| Ok(())).is_empty();
        let sums = if is_few || branch.digits == MAX_DIGITS {
            self.read_sums(ring, part)
        } else {
            branch.children().map(|child| self.sums_within(child, ring, range)).sum()
        };
        if part == whole {
            self.sums.branches.borrow_mut().insert((ring, branch), sums);
        }
        sums
    }

    fn read_sums(&self, ring: Ring, range: Range) -> Sums {
        let [a, b, c, d] = ends(range);
        let shards = self.query(
            "SELECT count, sum, size, key FROM digests WHERE ring = ?
             AND (key, last) >= (?, ?) AND (key, last) <= (?, ?) ORDER BY key, last",
            params![ring as u8, a, b, c, d],
            |row: &Row| Ok((kept_digest(row)?, unsigned(row, 2)?, id(row, 3)?)),
        );
        let tags = shards.chunk_by(|a, b| a.2 == b.2).map(|tag| {
            let size = tag.iter().map(|shard| shard.1).sum();
            let digest = tag.iter().map(|shard| shard.0).sum();
            Sums { digest, size, largest: Some((size, tag[0].2)) }
        });
        tags.sum()
    }
}

impl Cache {
    /// A record with this key has come or gone.
    pub(super) fn forget(&self, ring: Ring, key: Id) {
        let has_key = |range: &Range| (range.first.key..=range.last.key).contains(&key);
        self.ranges.borrow_mut().retain(|(on, range, _)| *on != ring || !has_key(range));
        for digits in 0..=MAX_DIGITS {
            let prefix = key.slot().unbounded_shr(64 - 4 * u32::from(digits));
            self.branches.borrow_mut().remove(&(ring, Branch { digits, prefix }));
        }
    }
}

impl Branch {
    fn children(self) -> impl Iterator<Item = Self> {
        (0..16).map(move |digit| Self { digits: self.digits + 1, prefix: 16 * self.prefix + digit })
    }

    fn range(self) -> Range {
        if self.digits == 0 {
            return Range::ALL;
        }
        let start = |prefix| Id::shifted(prefix, 0u8.wrapping_sub(4 * self.digits));
        Range::of_keys(start(self.prefix), start(self.prefix + 1) - Id::ONE)
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            digest: a.digest + b.digest,
            size: a.size + b.size,
            largest: a.largest.max(b.largest),
        })
    }
}

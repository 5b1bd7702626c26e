//! Which records a limited disk takes: OpenDHT's admission test, and fair shares (FAIR-1 to FAIR-8).
//!
//! A refused record waits in its origin's outbox, so there is no queue here to sort. Instead, the
//! more a domain has, the more room it must leave free, and so the one with the least gets in first.

use std::collections::BTreeMap;

use tagring_spec::limits::DAY;
use tagring_spec::record::lifetime;
use tagring_spec::{Id, Millis, Record, Ring, Statement};

use crate::context::Context;
use crate::disk::{Note, Shelf, UNKNOWN, era, registered};
use crate::records::Admitted;

/// For how many rounds a holder says that it has refused a tag's posts: two of the longest back-offs.
const FULL_ROUNDS: u64 = 129;

/// One ring's part of the disk, while a batch is taken.
pub(crate) struct Room {
    ring: Ring,
    bytes: u64,
    /// The size held of each era, by the era's end.
    usage: BTreeMap<Millis, u64>,
}

impl Room {
    pub(super) fn new(ring: Ring, limit: u64, cx: &Context) -> Self {
        let (part, other) = match ring {
            Ring::Relay => (limit / 8, Ring::Storage),
            Ring::Storage => (limit - limit / 8, Ring::Relay),
        };
        // After the limit was lowered, the other ring may have more than its part.
        let taken: u64 = cx.disk.usage(Shelf::Held(other)).iter().map(|(_, size)| size).sum();
        let bytes = part.min(limit.saturating_sub(taken));
        Self { ring, bytes, usage: cx.disk.usage(Shelf::Held(ring)).into_iter().collect() }
    }

    /// Books room for a record that is to replace `held`, or says how long to wait.
    pub(crate) fn book(
        &mut self,
        Admitted { record, is_known, .. }: &Admitted,
        held: Option<&Record>,
        cx: &mut Context,
    ) -> Result<(), Millis> {
        let end = era(self.ring, record.version);
        if !withdraws(record, held) {
            // An unknown record may turn out to be its domain's, which must not gain room that way.
            let unknown = if *is_known { 0 } else { cx.disk.share(self.ring, UNKNOWN) };
            let share = cx.disk.share(self.ring, registered(&record.origin.domain)).max(unknown);
            // With this, a lone domain fills four fifths of the burst: half of the disk limit.
            let to_leave_free = share / 4;
            let ready = self.ready_at(end, record.size() + to_leave_free, cx.now);
            if ready > cx.now {
                if self.ring == Ring::Storage {
                    cx.disk.set_note(Note::Full, bucket(record.place().key), Some(cx.stamp()));
                }
                return Err(ready - cx.now);
            }
        }
        if let Some(held) = held {
            let size = self.usage.entry(era(self.ring, held.version)).or_default();
            *size = size.saturating_sub(held.size());
        }
        *self.usage.entry(end).or_default() += record.size();
        Ok(())
    }

    /// From when on `size` more fits in the era that ends at `end`.
    ///
    /// Just before an era expires, the disk has that era and all later ones, and what has been
    /// reserved until then. So those eras may fill the burst, plus the reserved rate times the age.
    fn ready_at(&self, end: Millis, size: u64, now: Millis) -> Millis {
        let (burst, life) = (self.bytes / 7 * 5, lifetime(self.ring));
        let ready = |end: Millis, total: u64| match total.checked_sub(burst) {
            None | Some(0) => 0,
            Some(over) => {
                let reserved = u128::from((self.bytes - burst).max(1));
                let age = (u128::from(over) * u128::from(life)).div_ceil(reserved);
                // Records that have expired may still be on the disk until the next round.
                let soonest = if total > self.bytes { now + 1 } else { 0 };
                soonest.max(end + age.min(life.into()) as Millis)
            }
        };
        let mut total = size + self.usage.range(end..).map(|(_, size)| size).sum::<u64>();
        let mut latest = ready(end, total);
        for (&earlier, size) in self.usage.range(..end).rev() {
            total += size;
            latest = latest.max(ready(earlier, total));
        }
        latest
    }
}

/// Whether a subscriber with this allowance takes a record that is to replace `held` (FAIR-8).
pub(crate) fn may_receive(
    record: &Record,
    held: Option<&Record>,
    limit: u64,
    cx: &Context,
) -> bool {
    if limit == u64::MAX {
        return true;
    }
    let (own, all) = cx.disk.received(registered(&record.origin.domain));
    // The record and its event are each counted whole, and each take half of that.
    withdraws(record, held) || (own + all) / 2 + record.size() <= limit
}

/// Whether posts of the tag with this key may be waiting for room here (FAIR-6).
pub(crate) fn is_full(key: Id, cx: &Context) -> bool {
    let lately = (FULL_ROUNDS * cx.config.parameters.round_ms).max(DAY / 24);
    cx.disk.note(Note::Full, bucket(key)).is_some_and(|time| time.abs_diff(cx.stamp()) < lately)
}

/// Tags share 65,536 notes, so that a flood of them cannot grow the list.
fn bucket(key: Id) -> Id {
    Id::shifted(key.slot() >> 48, 240)
}

/// Neither is larger than what it replaces, so neither is refused (FAIR-2).
fn withdraws(record: &Record, held: Option<&Record>) -> bool {
    matches!(
        (&record.statement, held.map(|held| &held.statement)),
        (Statement::Retraction { .. }, Some(Statement::Post { .. }))
            | (Statement::Unsubscription, Some(Statement::Subscription))
    )
}

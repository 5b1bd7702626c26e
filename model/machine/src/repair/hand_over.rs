//! Giving one batch of records to their holders, and dropping them (REPAIR-4 to REPAIR-6).

use std::collections::BTreeSet;

use tagring_spec::digest::{Entry, Place, Range};
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Fetch, Request};
use tagring_spec::{Id, Ring};

use super::offers::{Offers, Target};
use crate::context::Context;
use crate::disk::Shelf;
use crate::lanes::Ended;
use crate::placement::{Acknowledgements, View};
use crate::records::{self, Merged};
use crate::ring::Positions;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HandOver {
    /// The records that may be dropped once their holders acknowledge them.
    offered: BTreeSet<Entry>,
    acknowledgements: Acknowledgements,
    /// The pass goes on after this place.
    last: Place,
    /// A holder has failed or has another level, so readers may find these records nowhere else yet.
    is_stuck: bool,
    /// The node owns one of their keys, and another holder has its zone.
    is_passed_over: bool,
}

impl HandOver {
    pub(super) fn start(
        to: &[Target],
        range: Range,
        is_passed_over: bool,
        offers: &Offers,
        cx: &mut Context,
    ) -> Self {
        let mut records = cx.disk.in_range(offers.ring, range, offers.since, MAX_BATCH);
        let last = records.last().map_or(range.last, |record| record.place());
        records.retain(|record| !cx.blocks(record));
        // No holder takes those, and nobody sends a node that is none their mended versions. Once
        // their dates came, they would supersede even a retraction (CLOCK-3).
        let misdated =
            records.iter().filter(|r| r.ring() == Ring::Storage && cx.is_misdated(r.version));
        let misdated: Vec<Id> = misdated.map(|record| record.id()).collect();
        for holder in to.iter().filter(|_| !records.is_empty()) {
            offers.offer(holder, &records, cx);
            if !misdated.is_empty() {
                cx.lanes.put(&holder.job, holder.holder.clone(), Fetch { ids: misdated.clone() });
            }
        }
        let offered = records.iter().map(|record| record.entry()).collect();
        Self {
            offered,
            acknowledgements: Acknowledgements::default(),
            last,
            is_stuck: false,
            is_passed_over,
        }
    }

    /// Calls the drop of these records off. A newer version is acknowledged, and so kept, too.
    pub(super) fn keep(&mut self, ring: Ring, ids: &BTreeSet<Id>, cx: &mut Context) {
        for entry in self.offered.extract_if(.., |entry| ids.contains(&entry.id)) {
            cx.repair_tag(ring, entry.key);
        }
    }

    pub(super) fn on_ended(&mut self, ended: &Ended, offers: &mut Offers, cx: &mut Context) {
        if let (Request::Fetch(_), Some(reply)) = (&ended.request, &ended.reply) {
            for mended in records::admitted(reply, cx) {
                let merged = records::merge(Shelf::STORED, &mended, cx, |_, _| Ok(()));
                if let Ok(Merged::Taken(_)) = merged {
                    cx.repair_tag(Ring::Storage, mended.record.place().key);
                }
            }
            return;
        }
        let (results, _) = offers.on_ended(ended, cx);
        self.acknowledgements.add(ended, &results, cx);
        // A holder that fails, or has another level, would do so for each further batch too.
        if results.failed {
            (self.last, self.is_stuck) = (Place::LAST, true);
        } else if results.levels.contains_key(&self.last.key) {
            (self.last.id, self.is_stuck) = (Id::MAX, true);
        }
    }

    pub(super) fn rest(&self, range: Range) -> Option<Range> {
        range.after(self.last)
    }

    /// Drops what `copies` holders have acknowledged. Returns whether the hand-over is stuck.
    pub(super) fn finish(self, ring: Ring, positions: &Positions, cx: &mut Context) -> bool {
        let (view, shelf) = (View { ring, without: &[], positions }, Shelf::Held(ring));
        for entry in self.offered {
            // Meanwhile a predecessor may have failed and made the node a holder again, or the node
            // may have signed a misdated record of its own anew.
            if self.acknowledgements.count(entry.id) >= cx.copies()
                && view
                    .owned(cx.shard(ring, entry.place()), cx)
                    .is_none_or(|(q, _)| q > 0 && self.is_passed_over)
                && view.shelter(entry.key, cx).is_none()
                && cx.disk.get(shelf, entry.id).is_some_and(|held| held.version == entry.version)
            {
                cx.disk.remove(shelf, entry.id);
            }
        }
        self.is_stuck
    }
}

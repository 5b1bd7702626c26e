//! Finding what one other holder lacks in one range, and sending it (REPAIR-2, REPAIR-3).

use tagring_spec::Id;
use tagring_spec::digest::{Digest, Place, Range};
use tagring_spec::limits::{MAX_BATCH, MAX_RANGES};
use tagring_spec::message::{Compare, Reply, Request};

use super::offers::{Offers, Target};
use crate::context::Context;
use crate::lanes::Ended;

/// A differing range with no more records than this is offered, not split.
const SMALL: u64 = 64;

/// It has one request in flight. After a failure the next round starts afresh.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Comparison {
    to: Target,
    to_compare: Vec<Range>,
    to_offer: Vec<Range>,
}

impl Comparison {
    pub(super) fn start(to: Target, range: Range, offers: &Offers, cx: &mut Context) -> Self {
        let mut comparison = Self { to, to_compare: vec![range], to_offer: Vec::new() };
        comparison.send_next(offers, cx);
        comparison
    }

    /// Returns whether the comparison goes on.
    pub(super) fn on_ended(
        &mut self,
        ended: &Ended,
        offers: &mut Offers,
        cx: &mut Context,
    ) -> bool {
        match (&ended.request, ended.message()) {
            (Request::Compare(compare), Some(Reply::Digests(theirs))) => {
                for (&range, &digest) in compare.ranges.iter().zip(&theirs.digests) {
                    self.narrow(range, digest, offers, cx);
                }
            }
            _ => {
                let (results, is_storing) = offers.on_ended(ended, cx);
                // Each further batch of those tags would be at the wrong level too.
                results.levels.into_keys().for_each(|tag| self.skip(tag));
                if results.failed {
                    (self.to_compare, self.to_offer) = (Vec::new(), Vec::new());
                }
                if is_storing {
                    return true;
                }
            }
        }
        self.send_next(offers, cx)
    }

    fn skip(&mut self, key: Id) {
        let rest = |range: &Range| match range.first.key == key {
            true => range.after(Place { key, id: Id::MAX }),
            false => Some(*range),
        };
        for ranges in [&mut self.to_compare, &mut self.to_offer] {
            *ranges = ranges.iter().filter_map(rest).collect();
        }
    }

    fn narrow(&mut self, range: Range, theirs: Digest, offers: &Offers, cx: &Context) {
        let Offers { ring, since, .. } = *offers;
        let ours = cx.disk.digest(ring, range, since);
        if ours == theirs {
            return;
        }
        if ours.count <= SMALL || theirs.count == 0 {
            return self.to_offer.push(range);
        }
        let share = ours.count.div_ceil(MAX_RANGES as u64);
        let mut rest = Some(range);
        while let Some(range) = rest {
            let last = cx.disk.nth_place(ring, range, since, share - 1).unwrap_or(range.last);
            self.to_compare.push(Range { last, ..range });
            rest = range.after(last);
        }
    }

    /// Offers the next batch, or else compares the next ranges. Returns false if nothing is left.
    fn send_next(&mut self, offers: &Offers, cx: &mut Context) -> bool {
        let (&Offers { ring, since, .. }, mut records) = (offers, Vec::new());
        while records.len() < MAX_BATCH
            && let Some(range) = self.to_offer.pop()
        {
            let room = MAX_BATCH - records.len();
            let read = cx.disk.in_range(ring, range, since, room);
            self.to_offer.extend(read.get(room - 1).and_then(|last| range.after(last.place())));
            records.extend(read.into_iter().filter(|record| !cx.blocks(record)));
        }
        if !records.is_empty() {
            offers.offer(&self.to, &records, cx);
        } else if !self.to_compare.is_empty() {
            let ranges =
                self.to_compare.split_off(self.to_compare.len().saturating_sub(MAX_RANGES));
            cx.lanes.put(&self.to.job, self.to.holder.clone(), Compare { ring, since, ranges });
        } else {
            return false;
        }
        true
    }
}

/// Whether this is a holder's digest of the whole of `range`, and shows nine in ten of the node's
/// records there.
pub(super) fn has_most(ended: &Ended, range: Range, cx: &Context) -> bool {
    match (&ended.request, ended.message()) {
        (Request::Compare(compare), Some(Reply::Digests(theirs))) if compare.ranges == [range] => {
            let ours = cx.disk.digest(compare.ring, range, compare.since).count;
            theirs.digests.iter().all(|digest| digest.count >= ours - ours / 10)
        }
        _ => false,
    }
}

//! What a node need not do in this round, and what it should do before the next.
//!
//! A node is quiet while nothing happens. So the agenda notes what is done, and a change takes that
//! back. An empty agenda has everything due, as at the start. Forgetting it is always safe.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::digest::Range;
use tagring_spec::{Endpoint, Id, Millis, NodeRef, Record, Ring, Tag};

/// Rounds between two sweeps. The specification allows 64.
pub(crate) const SWEEP: u64 = 60;
/// The successor lists that lookups find may lag behind a change, so repair runs again after this
/// many rounds.
const LAG: u8 = 4;
/// With more ranges due than this, all records are.
const MAX_RANGES: usize = 1024;
/// The first wait after a change. Each further one is four times as long.
const FIRST_WAIT: Millis = 1000;
/// How often in one round a change may start those waits again. Anyone can send an `alert`.
const MAX_HURRIES: u8 = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Agenda {
    rings: [OnRing; 2],
    /// The tags to catch up on, each with the rounds until then. `None` for all tags.
    pub(crate) gaps: Option<BTreeMap<Tag, u8>>,
    /// Records whose delivery has failed, each with how often it has been sent again.
    pub(crate) undelivered: BTreeMap<(NodeRef, Id), (Record, u8)>,
    /// When the node wants [`Timer::Early`](crate::Timer::Early).
    wakes: BTreeSet<Millis>,
    /// While the rings heal: the next such time, and the wait before it.
    hurry: Option<(Millis, Millis)>,
    hurries: u8,
    has_repaired_early: bool,
    /// Whether another node has answered in this round, if any request has ended.
    is_answered: Option<bool>,
    is_cut_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct OnRing {
    /// Rounds since the last change, up to 255.
    pub(crate) calm: u8,
    /// The first and last keys of the ranges that are due for repair. `None` for all.
    unrepaired: Option<BTreeSet<(Id, Id)>>,
    /// The keys of the split tags that are not due.
    pub(crate) shared: BTreeSet<Id>,
    /// The indices of the positions that their predecessors have notified since the last check,
    /// and of those that a farther position has.
    pub(crate) notified: BTreeSet<u8>,
    pub(crate) contested: BTreeSet<u8>,
    /// By index: the predecessor with which the position last alerted the others.
    pub(crate) alerted: BTreeMap<u8, Id>,
    /// The predecessors whose lists are out of date.
    pub(crate) behind: BTreeSet<Endpoint>,
}

impl Agenda {
    pub(crate) fn on(&mut self, ring: Ring) -> &mut OnRing {
        &mut self.rings[ring as usize]
    }

    pub(crate) fn calm(&self, ring: Ring) -> u8 {
        self.rings[ring as usize].calm
    }

    pub(crate) fn begin_round(&mut self, now: Millis, round: Millis) {
        for on_ring in &mut self.rings {
            on_ring.calm = on_ring.calm.saturating_add(1);
            if on_ring.calm == LAG {
                on_ring.sweep();
            }
        }
        self.is_cut_off |= self.is_answered.take() == Some(false);
        (self.hurries, self.has_repaired_early) = (0, false);
        // The clock may have been ahead when these were set.
        self.wakes.retain(|&time| time <= now + round);
        self.hurry.take_if(|(time, _)| *time > now + round);
    }

    /// Of the time, keeps only whether repair has yet to run again after a change.
    pub(crate) fn forget_waits(&mut self) {
        let rings = std::mem::take(&mut self.rings).map(|on_ring| OnRing {
            calm: if on_ring.calm < LAG { 0 } else { LAG },
            notified: BTreeSet::new(),
            contested: BTreeSet::new(),
            ..on_ring
        });
        *self = Self { rings, ..Self::default() };
    }

    /// Keeps only the gaps and the deliveries that have failed, and not how often those have.
    pub(crate) fn forget_all_but_losses(&mut self) {
        let Self { gaps, mut undelivered, .. } = std::mem::take(self);
        undelivered.values_mut().for_each(|(_, retries)| *retries = 0);
        *self = Self { gaps, undelivered, ..Self::default() };
    }

    /// The holders of any of the node's records may have changed.
    pub(crate) fn on_change(&mut self, ring: Ring, now: Millis) {
        self.on(ring).stir();
        self.hurry(now);
    }

    /// A request to another node has ended. Returns whether the node was cut off until now.
    pub(crate) fn on_ended(&mut self, is_answered: bool, now: Millis) -> bool {
        self.is_answered = self.is_answered.max(Some(is_answered));
        let is_back = is_answered && std::mem::take(&mut self.is_cut_off);
        if is_back {
            self.gaps = None;
            Ring::ALL.into_iter().for_each(|ring| self.on_change(ring, now));
        }
        is_back
    }

    /// Has the node catch up on a tag within this many rounds.
    pub(crate) fn on_gap(&mut self, tag: &Tag, rounds: u8) {
        if let Some(gaps) = &mut self.gaps {
            let left = gaps.entry(tag.clone()).or_insert(rounds);
            *left = rounds.min(*left);
        }
    }

    pub(crate) fn hurry(&mut self, now: Millis) {
        if self.hurries < MAX_HURRIES && self.hurry.is_none_or(|(_, wait)| wait > FIRST_WAIT) {
            self.hurries += 1;
            self.hurry = Some((now + FIRST_WAIT, FIRST_WAIT));
        }
    }

    /// Whole seconds, so that many retries share one time.
    pub(crate) fn wake(&mut self, time: Millis) {
        self.wakes.insert(time.next_multiple_of(1000));
    }

    pub(crate) fn next_wake(&self) -> Option<Millis> {
        self.wakes.first().copied().into_iter().chain(self.hurry.map(|(time, _)| time)).min()
    }

    /// Takes the times that have come. If the rings are to be tended, returns the wait since the last time.
    pub(crate) fn on_early(&mut self, now: Millis, round: Millis) -> Option<Millis> {
        self.wakes = self.wakes.split_off(&(now + 1));
        let (_, wait) = self.hurry.take_if(|(time, _)| *time <= now)?;
        if 8 * wait < round {
            self.hurry = Some((now + 4 * wait, 4 * wait));
        }
        Some(wait)
    }

    /// Once in a round, and only when the rings have had some seconds to settle.
    pub(crate) fn may_repair_early(&mut self, waited: Millis) -> bool {
        waited >= 16 * FIRST_WAIT && !std::mem::replace(&mut self.has_repaired_early, true)
    }
}

impl OnRing {
    /// Makes all records and splits due.
    pub(crate) fn sweep(&mut self) {
        self.unrepaired = None;
        self.shared.clear();
    }

    pub(crate) fn stir(&mut self) {
        self.calm = 0;
        self.sweep();
    }

    /// Makes the records due whose tags' keys lie from `first` to `last`.
    pub(crate) fn repair(&mut self, first: Id, last: Id) {
        match &mut self.unrepaired {
            Some(ranges) if ranges.len() < MAX_RANGES => drop(ranges.insert((first, last))),
            Some(_) => self.sweep(),
            None => {}
        }
    }

    /// Takes the ranges that are due, joined where they overlap.
    pub(crate) fn take_unrepaired(&mut self) -> Vec<Range> {
        let Some(due) = self.unrepaired.replace(BTreeSet::new()) else { return vec![Range::ALL] };
        let mut ranges: Vec<Range> = Vec::new();
        for (first, last) in due {
            match ranges.last_mut().filter(|earlier| first <= earlier.last.key) {
                Some(earlier) => earlier.last.key = earlier.last.key.max(last),
                None => ranges.push(Range::of_keys(first, last)),
            }
        }
        ranges
    }
}

//! Which subscriber serves which, in a relay's feed (FEED-2 to FEED-4, FEED-6).
//!
//! Subscribers have seats in a row. The relay serves the first few, and each seat the next group that
//! has no source yet. So a change of one seat concerns at most three groups.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tagring_spec::limits::{LEASE, MAX_DEPTH};
use tagring_spec::message::Outcome;
use tagring_spec::{NodeRef, Record};

use crate::config::FanOut;
use crate::context::Context;

/// A group is sent again this many rounds before one of its subscriptions expires.
const RENEWAL_ROUNDS: u64 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Tree {
    /// The subscribers to which the relay has sent a batch itself, each with whether it may be a follower.
    greeted: BTreeMap<NodeRef, bool>,
    seats: Vec<NodeRef>,
    /// By forwarder: what it was last asked to serve.
    groups: BTreeMap<NodeRef, Group>,
    /// By subscriber: the forwarder that has accepted its subscription.
    sources: BTreeMap<NodeRef, NodeRef>,
    /// Those that have failed today, and those on whose word a forwarder was replaced today.
    barred: BTreeSet<NodeRef>,
    accusers: BTreeSet<NodeRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Group {
    pub(super) depth: u8,
    pub(super) leases: Vec<Record>,
    /// The last batch that was sent before these subscribers were its group.
    since: u64,
}

impl Tree {
    pub(super) fn is_handed_over(&self, subscriber: &NodeRef) -> bool {
        self.sources.contains_key(subscriber)
    }

    pub(super) fn unseated(&self) -> usize {
        self.greeted.len() - self.seats.len()
    }

    /// A delivery has ended. `forwards` is what its reply said, unless it failed.
    pub(super) fn greet(&mut self, subscriber: &NodeRef, forwards: Option<bool>) {
        let may_forward = self.greeted.entry(subscriber.clone()).or_insert(true);
        *may_forward = forwards.unwrap_or(*may_forward);
    }

    /// Takes a subscriber for unfit to forward. Returns those that it served, if it had a group.
    pub(super) fn bar(&mut self, subscriber: &NodeRef) -> Option<Vec<NodeRef>> {
        self.barred.insert(subscriber.clone());
        self.dissolve(subscriber)
    }

    /// The forwarder that failed to send this follower the batch after `after`, if its word counts.
    pub(super) fn accuse(&mut self, follower: &NodeRef, after: u64) -> Option<NodeRef> {
        let source = self.sources.get(follower)?;
        let counts =
            self.groups.get(source)?.since <= after && self.accusers.insert(follower.clone());
        counts.then(|| source.clone())
    }

    pub(super) fn begin_day(&mut self) {
        (self.barred, self.accusers) = Default::default();
    }

    /// A forwarder has answered for these subscriptions.
    pub(super) fn on_accepted(
        &mut self,
        forwarder: &NodeRef,
        leases: &[Record],
        results: &[Outcome],
    ) {
        if self.groups.get(forwarder).is_some_and(|group| group.leases == leases) {
            for (lease, _) in leases.iter().zip(results).filter(|(_, it)| **it == Outcome::Ok) {
                self.sources.insert(lease.origin.clone(), forwarder.clone());
            }
        }
    }

    /// Seats the subscribers that there are now. Returns the groups that have to be sent, with an
    /// empty one for each forwarder that is no longer needed. `sent` is the last batch that has gone out.
    pub(super) fn arrange(
        &mut self,
        leases: &[Record],
        shape: FanOut,
        sent: u64,
        cx: &Context,
    ) -> Vec<(NodeRef, Group)> {
        let live: BTreeMap<&NodeRef, &Record> = leases.iter().map(|it| (&it.origin, it)).collect();
        self.greeted.retain(|subscriber, _| live.contains_key(subscriber));
        self.reseat(cx);
        let inner = self.seats.len().saturating_sub(shape.relay).div_ceil(shape.group);
        self.recruit(inner);

        let (mut changed, mut spare) =
            (Vec::new(), BTreeSet::from_iter(self.groups.keys().cloned()));
        for (seat, forwarder) in self.seats[..inner].iter().enumerate() {
            if !self.is_fit(forwarder) {
                continue;
            }
            spare.remove(forwarder);
            let members = &self.seats[group_of(seat, shape, self.seats.len())];
            let leases = members.iter().map(|member| live[member].clone()).collect();
            let new = Group { depth: depth_of(seat, shape), leases, since: sent };
            match self.groups.get(forwarder).filter(|old| old.is_like(&new)) {
                Some(old) if !old.needs_renewing(&new, cx) => {}
                Some(old) => changed.push((forwarder.clone(), Group { since: old.since, ..new })),
                None => changed.push((forwarder.clone(), new)),
            }
        }
        changed.extend(spare.into_iter().map(|forwarder| (forwarder, Group::default())));
        for (forwarder, group) in &changed {
            self.dissolve(forwarder);
            if !group.leases.is_empty() {
                self.groups.insert(forwarder.clone(), group.clone());
            }
        }
        changed
    }

    /// The last seat fills each one that has fallen empty. A newcomer takes a seat that only the
    /// relay can foresee, so coming first wins nothing.
    fn reseat(&mut self, cx: &Context) {
        for seat in (0..self.seats.len()).rev() {
            if !self.greeted.contains_key(&self.seats[seat]) {
                self.seats.swap_remove(seat);
            }
        }
        let seated = BTreeSet::from_iter(&self.seats);
        let new: Vec<NodeRef> =
            self.greeted.keys().filter(|it| !seated.contains(it)).cloned().collect();
        for newcomer in new {
            let draw =
                cx.config.secret.hash(&[b"seat", newcomer.domain.as_str().as_bytes()]).slot();
            let last = self.seats.len();
            self.seats.push(newcomer);
            self.seats.swap((((draw >> 32) * (last as u64 + 1)) >> 32) as usize, last);
        }
    }

    /// Gives each seat that has a group to a follower, from the first on, as far as there are any.
    fn recruit(&mut self, inner: usize) {
        let mut last = self.seats.len();
        for seat in 0..inner {
            if !self.is_fit(&self.seats[seat]) {
                let Some(found) = (seat..last).rfind(|&it| self.is_fit(&self.seats[it])) else {
                    return;
                };
                self.seats.swap(seat, found);
                last = found;
            }
        }
    }

    fn is_fit(&self, subscriber: &NodeRef) -> bool {
        self.greeted[subscriber] && !self.barred.contains(subscriber)
    }

    fn dissolve(&mut self, forwarder: &NodeRef) -> Option<Vec<NodeRef>> {
        let members = self.groups.remove(forwarder)?.leases.into_iter().map(|it| it.origin.clone());
        let served: Vec<NodeRef> =
            members.filter(|it| self.sources.get(it) == Some(forwarder)).collect();
        served.iter().for_each(|member| drop(self.sources.remove(member)));
        Some(served)
    }
}

impl Group {
    fn is_like(&self, other: &Self) -> bool {
        let origins = self.leases.iter().map(|lease| &lease.origin);
        self.depth == other.depth && origins.eq(other.leases.iter().map(|lease| &lease.origin))
    }

    fn needs_renewing(&self, new: &Self, cx: &Context) -> bool {
        let soon = cx.now + RENEWAL_ROUNDS * cx.config.parameters.round_ms;
        let mut pairs = self.leases.iter().zip(&new.leases);
        pairs.any(|(old, new)| old.version + LEASE <= soon && new.version > old.version)
    }
}

/// The seats that this one serves.
fn group_of(seat: usize, shape: FanOut, seats: usize) -> Range<usize> {
    let first = shape.relay + seat * shape.group;
    first..seats.min(first + shape.group)
}

fn depth_of(seat: usize, shape: FanOut) -> u8 {
    let source = |seat: &usize| Some(seat.checked_sub(shape.relay)? / shape.group);
    std::iter::successors(Some(seat), source).take(MAX_DEPTH.into()).count() as u8
}

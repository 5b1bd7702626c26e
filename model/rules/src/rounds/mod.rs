//! The rules that count rounds, or remember more than a model with every interleaving has room for.
//!
//! They hold for a driver that gives a node whole rounds, in which a request ends at once unless
//! it is held up. A round in which the node still waits for a reply does not count.

mod balance;
mod copies;
mod deadlines;
mod events;
mod feeds;
mod gaps;
mod leaving;
mod lookup;
mod origin;
mod relay;
mod repair;
mod ring;
mod roster;
mod splitting;

use std::collections::BTreeSet;

use tagring_spec::message::Request;
use tagring_spec::{BaseUrl, Id, Millis, Ring};

use crate::feeds::Feeds;
use crate::follower::Follower;
use crate::step::Seen;
use crate::walks::{Awaits, Walks};
use crate::{Node, Position};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rounds {
    has_started: bool,
    leaving: leaving::Leaving,
    ring: ring::Upkeep,
    lookup: lookup::Contacts,
    origin: origin::Outbox,
    copies: copies::Copies,
    relay: relay::Taken,
    gaps: gaps::Gaps,
    feeds: feeds::Batches,
    repair: repair::Changes,
    splitting: splitting::Sharing,
    balance: balance::Standing,
    roster: roster::Exchange,
    events: events::Cursors,
}

/// A step, with what the other rules have made of it.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub(crate) seen: &'a Seen<'a>,
    pub(crate) walks: &'a Walks,
    pub(crate) feeds: &'a Feeds,
    pub(crate) follower: &'a Follower,
    pub(crate) awaits: Awaits<'a>,
    pub(crate) begins_round: bool,
    /// Whether all of the node's requests have ended, and it has answered all that it got.
    pub(crate) is_idle: bool,
}

impl Rounds {
    pub(crate) fn judge(&mut self, now: Moment) {
        let starts = !std::mem::replace(&mut self.has_started, true);
        if self.leaving.judge(now) {
            return;
        }
        self.ring.judge(now, starts);
        self.lookup.judge(now);
        self.origin.judge(now);
        self.copies.judge(now);
        self.relay.judge(now);
        self.gaps.judge(now, starts);
        self.feeds.judge(now);
        self.repair.judge(now, starts);
        self.splitting.judge(now, starts);
        self.balance.judge(now, starts);
        self.roster.judge(now, starts);
        self.events.judge(now.seen);
    }

    /// The highest version of this record of the node's own that a holder has shown it (API-12).
    pub(crate) fn shown(&self, id: Id) -> Option<Millis> {
        self.origin.shown(id)
    }
}

impl Moment<'_> {
    fn counts_round(&self) -> bool {
        self.begins_round && self.is_idle
    }

    fn lookup_failed(&self) -> bool {
        matches!(&self.seen.heard, Some((asked, None)) if asked.in_lookup)
    }

    /// Whether the step is a change that concerns all records of a ring (chapter "Repair").
    fn changes(&self, ring: Ring) -> bool {
        fn joined(node: &Node, ring: Ring) -> Vec<&Position> {
            node.joined(ring).collect()
        }
        let seen = self.seen;
        let is_alerted = seen.served.iter().any(|served| {
            matches!(&served.got.request, Request::Alert(alert) if alert.ring == ring)
                && served.reply.is_ok()
        });
        is_alerted || seen.moved() && joined(seen.before, ring) != joined(seen.after, ring)
    }

    /// Whether these, with the node itself, are all the holders of a `key(0)` by its lookups.
    fn are_all_holders(&self, asked: &BTreeSet<BaseUrl>, ring: Ring, first: Id) -> bool {
        let mut unasked = self.walks.unasked(self.seen, ring, first);
        for url in asked.iter().chain([&self.seen.setup.node.url]) {
            unasked.remove(url);
        }
        unasked.first().is_none()
    }

    /// Whether all of the node's positions on a ring have joined, and one has another host's after it.
    fn is_among_others(&self, ring: Ring) -> bool {
        let (node, own) = (self.seen.after, &self.seen.setup.node.url);
        node.positions.iter().all(|position| position.joined || position.ring != ring)
            && node.joined(ring).flat_map(|p| &p.successors).any(|peer| peer.url != *own)
    }
}

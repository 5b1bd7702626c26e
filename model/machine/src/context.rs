//! What lies under every chapter during one step: the clock, the disk, Owners, Lanes and the agenda.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::digest::Place;
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::local::Answer;
use tagring_spec::message::{Reply, Request};
use tagring_spec::record::lifetime;
use tagring_spec::{Endpoint, Id, Millis, Peer, Problem, Record, Ring, Shard};

use crate::agenda::Agenda;
use crate::clock::Clock;
use crate::config::Config;
use crate::disk::Disk;
use crate::io::Output;
use crate::job::{Caller, Errand, Job, Ticket};
use crate::lanes::{Ended, Lanes};
use crate::listing::{Guesses, Listing};
use crate::owners::{Holders, Owners};

/// What a job waits for: the answer of Owners, or the end of a request.
#[expect(clippy::large_enum_variant, reason = "it is passed on, and never kept")]
pub(crate) enum Progress {
    Found(Holders),
    Ended(Ended),
}

/// What the node knows of levels, besides the splits on its disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Levels {
    /// What holders gave with `wrong_level`, by the tag's key. It only aims the node's own requests.
    pub(crate) learned: BTreeMap<(Ring, Id), u8>,
    /// The tags whose level the node has changed, and whose holders it has yet to tell.
    pub(crate) changed: BTreeSet<(Ring, Id)>,
    /// The split tags to which the node does not attend in this round (SPLIT-12).
    pub(crate) resting: BTreeSet<(Ring, Id)>,
}

pub(crate) struct Context<'a> {
    pub(crate) config: &'a Config,
    pub(crate) now: Millis,
    pub(crate) clock: &'a mut Clock,
    pub(crate) disk: &'a mut dyn Disk,
    pub(crate) owners: &'a mut Owners,
    pub(crate) guesses: &'a mut Guesses,
    pub(crate) agenda: &'a mut Agenda,
    pub(crate) lanes: &'a mut Lanes,
    pub(crate) levels: &'a mut Levels,
    /// The keys of the tags under which this step has signed a record.
    pub(crate) signed: Vec<Id>,
    pub(crate) outputs: Vec<Output>,
}

impl Context<'_> {
    /// Sends a request past the lanes. Ring maintenance and lookups pace themselves.
    pub(crate) fn send(&mut self, errand: Errand, to: Endpoint, request: impl Into<Request>) {
        let ticket = Ticket { errand, to: to.url.clone() };
        self.outputs.push(Output::Send { ticket, to, request: request.into() });
    }

    /// Whether a job has holders or replies still to come.
    pub(crate) fn awaits(&self, job: &Job) -> bool {
        self.owners.awaits(job) || self.lanes.awaits(job)
    }

    pub(crate) fn reply(&mut self, caller: Caller, reply: Result<Reply, Problem>) {
        self.outputs.push(Output::Reply { caller, reply });
    }

    pub(crate) fn answer(&mut self, caller: Caller, answer: Result<Answer, Problem>) {
        self.outputs.push(Output::Answer { caller, answer });
    }

    /// The seeds, and then the peers remembered on `ring`.
    pub(crate) fn contacts(&self, ring: Ring) -> Vec<Endpoint> {
        let mut contacts: Vec<Endpoint> =
            self.config.seeds.iter().cloned().map(Endpoint::from).collect();
        let remembered = self.disk.contacts(ring).into_iter();
        contacts.extend(remembered.filter(|host| !self.config.seeds.contains(&host.url)));
        contacts.retain(|host| host.url != self.config.node.url);
        contacts
    }

    pub(crate) fn listing(&self) -> Listing<'_> {
        let (config, roster) = (self.config, self.disk.roster());
        Listing { config, roster, guesses: self.guesses, now: self.now }
    }

    pub(crate) fn is_own(&self, peer: &Peer) -> bool {
        peer.url == self.config.node.url
    }

    /// Whether the operator keeps this record off the node (SEC-2).
    pub(crate) fn blocks(&self, record: &Record) -> bool {
        self.config.blocks.is_blocked(record, &self.config.node.domain)
    }

    pub(crate) fn copies(&self) -> usize {
        self.config.network.copies.into()
    }

    /// The shard in which a record lies at the level in force. Subscriptions lie at the deciders.
    pub(crate) fn shard(&self, ring: Ring, Place { key, id }: Place) -> Shard {
        Shard::of(key, if ring == Ring::Storage { self.disk.level(ring, key) } else { 0 }, id)
    }

    /// Makes the records of the tag with this key due for repair. A split tag waits for its turn.
    pub(crate) fn repair_tag(&mut self, ring: Ring, tag: Id) {
        if self.disk.split(ring, tag).is_some() {
            self.agenda.on(ring).shared.remove(&tag);
        } else {
            self.agenda.on(ring).repair(tag, tag);
        }
    }

    /// The time to write down. A clock that has fallen behind does not lower it.
    pub(crate) fn stamp(&self) -> Millis {
        let steady = self.clock.steady(self.disk);
        if self.now + CLOCK_SKEW < steady { steady } else { self.now }
    }

    pub(crate) fn started(&self) -> Millis {
        self.clock.started(self.now, self.config.parameters.round_ms)
    }

    /// A time that has surely come.
    pub(crate) fn passed(&self) -> Millis {
        self.clock.passed(self.now, self.disk)
    }

    /// Times above this were written under a wrong clock.
    pub(crate) fn horizon(&self) -> Millis {
        self.clock.horizon(self.now, self.config.parameters.round_ms, self.disk)
    }

    pub(crate) fn is_misdated(&self, time: Millis) -> bool {
        time > self.now && time > self.horizon()
    }

    /// The number after `last`, for an arrival or an event. Numbers follow the time, so a cursor from
    /// before a restore or a lost disk does not lie ahead of what comes afterwards (HIST-3, API-13).
    pub(crate) fn number_after(&self, last: u64) -> u64 {
        (last + 1).max(self.started().max(self.clock.steady(self.disk)) * 1000)
    }

    /// The lowest version on `ring` that has not expired.
    pub(crate) fn live_since(&self, ring: Ring) -> Millis {
        (self.now + 1).saturating_sub(lifetime(ring))
    }
}

//! What a part of the machine can see and do during one step.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::local::Answer;
use tagring_spec::message::{Reply, Request};
use tagring_spec::record::lifetime;
use tagring_spec::{BaseUrl, Endpoint, Id, Millis, Peer, Problem, Record, Ring};

use crate::balance::Scales;
use crate::data::Hearsay;
use crate::job::JobId;
use crate::lookup::{Atlas, Search};
use crate::ring::Positions;
use crate::{Caller, Config, Disk, Output, Ticket};

/// The state that outlives any one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shared {
    pub(crate) positions: Positions,
    pub(crate) atlas: Atlas,
    /// Records that repair may drop once their holders acknowledge them (REPAIR-5).
    pub(crate) handing_over: BTreeSet<Id>,
    /// For each subscriber with a `deliver` in flight, the records that wait behind it.
    pub(crate) deliveries: BTreeMap<BaseUrl, Vec<Record>>,
    /// The keys of the tags that each of the outbox's attempts is about.
    pub(crate) attempts: BTreeMap<JobId, BTreeSet<Id>>,
    pub(crate) hearsay: Hearsay,
    /// Holders that have refused repair this round, each with the registered domain of the origin.
    pub(crate) unwanted: BTreeSet<(BaseUrl, String)>,
    /// When each contact of a node that is no member last failed a lookup.
    pub(crate) silent: BTreeMap<BaseUrl, Millis>,
    /// By ring: the node has changed a level, and has yet to tell the holders.
    pub(crate) resplit: [bool; 2],
    pub(crate) balance: Box<Scales>,
}

pub(crate) struct Context<'a> {
    pub(crate) config: &'a Config,
    pub(crate) now: Millis,
    pub(crate) disk: &'a mut dyn Disk,
    pub(crate) shared: &'a mut Shared,
    /// The job that is running, to which replies will come.
    pub(crate) job: JobId,
    /// Set by a job that wants to be resumed with the result of lookups.
    pub(crate) search: Option<Search>,
    /// The step has signed a record that no running attempt will go on to.
    pub(crate) needs_attempt: bool,
    pub(crate) outputs: Vec<Output>,
}

impl Context<'_> {
    pub(crate) fn send(&mut self, to: Endpoint, request: impl Into<Request>) {
        self.send_as(self.job.clone(), None, to, request.into());
    }

    pub(crate) fn send_as(
        &mut self,
        job: JobId,
        lookup: Option<Id>,
        to: Endpoint,
        request: Request,
    ) {
        let ticket = Ticket { job, lookup, to: to.url.clone() };
        self.outputs.push(Output::Send { ticket, to, request });
    }

    pub(crate) fn reply(&mut self, caller: Caller, reply: Result<Reply, Problem>) {
        self.outputs.push(Output::Reply { caller, reply });
    }

    pub(crate) fn answer(&mut self, caller: Caller, answer: Result<Answer, Problem>) {
        self.outputs.push(Output::Answer { caller, answer });
    }

    /// Resumes the running job with `Event::Surveyed` for these `key(0)`s.
    pub(crate) fn survey(&mut self, ring: Ring, keys: impl IntoIterator<Item = Id>) {
        self.search = Some(Search::survey(ring, keys, self.config.network.copies));
    }

    /// Resumes the running job with `Event::Found`, from new lookups.
    pub(crate) fn look_up(&mut self, ring: Ring, keys: impl IntoIterator<Item = Id>) {
        self.search = Some(Search::owners(ring, keys));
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

    pub(crate) fn is_own(&self, peer: &Peer) -> bool {
        peer.url == self.config.node.url
    }

    /// SEC-2.
    pub(crate) fn blocks(&self, record: &Record) -> bool {
        self.config.blocks.is_blocked(record, &self.config.node.domain)
    }

    pub(crate) fn copies(&self) -> usize {
        self.config.network.copies.into()
    }

    /// The lowest version on `ring` that has not expired.
    pub(crate) fn live_since(&self, ring: Ring) -> Millis {
        (self.now + 1).saturating_sub(lifetime(ring))
    }
}

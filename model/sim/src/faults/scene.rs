//! A calm network with a cast, and what the cast can do on it.

use std::ops::Range;

use tagring_machine::disk::Shelf;
use tagring_machine::{Config, Disk, Trust};
use tagring_spec::local::{
    Answer, Call, HistoryPage, HistoryQuery, PublishCall, RetractCall, TagsCall,
};
use tagring_spec::message::{Deliver, Offer, Outcome, Reply, Request, SplitRequest, Store};
use tagring_spec::{Id, Millis, Record, Ring, Split, Statement, Tag};
use tagring_watch::Breach;

use super::storm::SEEDS;
use crate::network::Network;
use crate::population::{MAX_HOSTS, Population, Truth};

/// No host has used this tag before.
const TAG: &str = "abused";

/// Acts a scene, and says what went wrong.
pub(super) type Play = fn(&mut Scene) -> Result<(), String>;

pub(super) struct Scene<'a> {
    pub(super) network: &'a mut Network,
    pub(super) population: &'a Population,
    /// A client with a domain of its own.
    pub(super) stranger: usize,
    /// Two honest members.
    pub(super) origin: usize,
    pub(super) subscriber: usize,
}

impl<'a> Scene<'a> {
    pub(super) fn new(network: &'a mut Network, population: &'a Population) -> Self {
        let (up, stranger) = (network.up(), population.config(network.hosts.len(), 0, &SEEDS));
        let stranger = network.add(stranger);
        Self { network, population, stranger, origin: up[0], subscriber: up[1] }
    }

    pub(super) fn config(&self, host: usize) -> &Config {
        &self.network.hosts[host].config
    }

    /// A node that never answers, and whose key no host has confirmed.
    pub(super) fn absent(&self, number: usize) -> Config {
        self.population.config(2 * MAX_HOSTS + number, 1, &[])
    }

    pub(super) fn holders(&self, ring: Ring, key: Id) -> Vec<usize> {
        Truth::of(self.network, ring, |position| position.is_joined())
            .holders(key, &self.population.constants)
    }

    /// The holders of the tag's posts.
    pub(super) fn post_holders(&self) -> Vec<usize> {
        self.holders(Ring::Storage, Ring::Storage.key(&tag()))
    }

    pub(super) fn holds(&self, host: usize, record: &Record) -> bool {
        let held = self.network.hosts[host].disk.get(Shelf::Held(Ring::Storage), record.id());
        held.as_ref() == Some(record)
    }

    pub(super) fn posts(&self, host: usize, numbers: Range<usize>, version: Millis) -> Vec<Record> {
        let config = self.config(host);
        numbers.map(|number| post(config, config, number, version)).collect()
    }

    pub(super) fn events(&self) -> Vec<Record> {
        let events = self.network.hosts[self.subscriber].disk.events(0, usize::MAX).into_iter();
        events.map(|(_, event)| event.record).filter(|record| record.tag == tag()).collect()
    }

    /// The URI of one of the origin's posts.
    pub(super) fn uri(&self, number: usize) -> String {
        uri(self.config(self.origin), number)
    }

    pub(super) fn publication(&self, number: usize) -> Call {
        Call::Publish(PublishCall { uri: self.uri(number), tags: vec![TAG.to_owned()] })
    }

    pub(super) fn publish(&mut self, number: usize) {
        self.network.call(self.origin, self.publication(number));
    }

    pub(super) fn retract(&mut self, number: usize) {
        let call = RetractCall { uri: self.uri(number), tags: Some(vec![TAG.to_owned()]) };
        self.network.call(self.origin, Call::Retract(call));
    }

    pub(super) fn subscribe(&mut self, host: usize) {
        self.network.call(host, Call::Subscribe(TagsCall::of(vec![TAG.to_owned()])));
    }

    pub(super) fn unsubscribe(&mut self, host: usize) {
        self.network.call(host, Call::Unsubscribe(TagsCall::of(vec![TAG.to_owned()])));
    }

    /// A page of the tag's history, as the origin reads it.
    pub(super) fn history(&mut self, cursor: Option<String>) -> Result<HistoryPage, String> {
        let query = HistoryQuery { tag: TAG.to_owned(), cursor, ..HistoryQuery::default() };
        match self.network.ask(self.origin, Call::History(query)) {
            Some(Ok(Answer::History(page))) => Ok(page),
            other => Err(format!("a reader gets no page of history: {other:?}")),
        }
    }

    /// The URIs on the first page.
    pub(super) fn listed(&mut self) -> Result<Vec<String>, String> {
        Ok(self.history(None)?.posts.iter().map(|post| post.uri.to_string()).collect())
    }

    /// Returns the results, or none if the request fails.
    pub(super) fn send(
        &mut self,
        from: usize,
        to: usize,
        request: Request,
        trust: Trust,
    ) -> Vec<Outcome> {
        match self.network.inject(from, to, request, trust) {
            Some(Reply::Results(reply)) => reply.results,
            _ => Vec::new(),
        }
    }

    pub(super) fn deliver(&mut self, records: Vec<Record>, trust: Trust) -> Vec<Outcome> {
        self.send(self.stranger, self.subscriber, Deliver::from(records).into(), trust)
    }

    pub(super) fn store(&mut self, to: usize, records: &[Record], trust: Trust) -> Vec<Outcome> {
        let records = records.to_vec();
        let store = Store {
            ring: Ring::Storage,
            level: 0,
            without: Vec::new(),
            records,
            nonces: Vec::new(),
        };
        self.send(self.stranger, to, store.into(), trust)
    }

    pub(super) fn offer(&mut self, to: usize, record: &Record) -> Vec<Outcome> {
        let entries = vec![record.entry()];
        let offer = Offer { ring: Ring::Storage, level: 0, without: Vec::new(), entries };
        self.send(self.stranger, to, offer.into(), Trust::Confirmed)
    }

    /// A member decides the keys just before its own ID, so it can split them. Returns those keys.
    pub(super) fn plant_splits(&mut self, member: usize, count: u64) -> Result<Vec<Id>, String> {
        let machine = self.network.hosts[member].machine.iter();
        let own =
            machine.flat_map(|m| m.positions(Ring::Storage)).next().ok_or("no position")?.own().id;
        let keys: Vec<Id> = (0..count).map(|number| own - Id::shifted(number, 0)).collect();
        let split = Some(Split { level: 1, version: self.network.now(), load: 0, reach: 1 });
        for holder in self.holders(Ring::Storage, own) {
            for &key in &keys {
                let request = SplitRequest { ring: Ring::Storage, key, split, wish: None };
                self.network.inject(member, holder, request.into(), Trust::Confirmed);
            }
        }
        Ok(keys)
    }

    pub(super) fn round(&self) -> Millis {
        self.population.parameters.round_ms
    }

    pub(super) fn run_rounds(&mut self, rounds: u64) {
        self.network.run_for(rounds * self.round());
    }
}

pub(super) fn tag() -> Tag {
    TAG.parse().expect("a valid tag")
}

/// A post in the name of `origin`, under the key of `signer`.
pub(super) fn post(origin: &Config, signer: &Config, number: usize, version: Millis) -> Record {
    let uri = uri(origin, number).parse().expect("a valid URI");
    let (node, network) = (origin.node.clone(), &origin.network.name);
    Record::sign(Statement::Post { uri }, tag(), version, node, network, &signer.secret)
}

pub(super) fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

pub(super) fn broken_rule(network: &Network) -> Option<String> {
    let (host, Breach { rule, how }) = network.breach.as_ref()?;
    Some(format!("host {host} {how}. That breaks the rule: {rule}"))
}

fn uri(origin: &Config, number: usize) -> String {
    format!("https://{}/{TAG}{number}", origin.node.domain)
}

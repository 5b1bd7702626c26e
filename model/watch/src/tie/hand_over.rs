//! Holds what a host does with each record to the steps of `model/proof/hand-over/steps.smt2`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tagring_machine::Ticket;
use tagring_proof::{Definition, HAND_OVER, Situation};
use tagring_rules::{Breach, Effect, Rule, Setup, receipted};
use tagring_spec::digest::Entry;
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::local::State;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{BaseUrl, Id, Millis, Record, Ring};

use super::{Ended, Requests, Step, ended, served};

static FORGET: LazyLock<Definition> = LazyLock::new(|| definition("forget"));
static TAKE: LazyLock<Definition> = LazyLock::new(|| definition("take"));
static SEND: LazyLock<Definition> = LazyLock::new(|| definition("send"));
static ACKNOWLEDGE: LazyLock<Definition> = LazyLock::new(|| definition("acknowledge"));
static HEAR: LazyLock<Definition> = LazyLock::new(|| definition("hear"));
static READ_RECEIPT: LazyLock<Definition> = LazyLock::new(|| definition("read-receipt"));
static DROP: LazyLock<Definition> = LazyLock::new(|| definition("drop"));
static CALL_STORED: LazyLock<Definition> = LazyLock::new(|| definition("call-stored"));

fn definition(name: &'static str) -> Definition {
    Definition::of(&HAND_OVER, name)
}

/// By record, the proof's state besides the disk. It is kept here from what the host sends and
/// gets, so that the machine's own book-keeping is not trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HandOver(BTreeMap<Id, Notes>);

/// The relations of those names. Each is sorted, so that equal notes are equal states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Notes {
    awaits: Vec<Ticket>,
    heard: Vec<(BaseUrl, Millis)>,
    counts: Vec<(BaseUrl, Millis)>,
}

/// A step of the proof, as the host seems to have taken it.
struct Claim<'a> {
    definition: &'static Definition,
    entry: Entry,
    /// The version on the disk, before and after.
    has: [Option<Millis>; 2],
    request: Option<&'a Ticket>,
    peer: Option<&'a BaseUrl>,
}

impl HandOver {
    /// What a machine writes in a step is on its disk before anything of that step goes out. That
    /// gives the order of these parts.
    pub(crate) fn follow(&mut self, step: &Step, requests: &Requests) -> Result<(), Breach> {
        if let Some(ended) = ended(step, requests) {
            self.follow_reply(step, &ended)?;
        }
        if !Arc::ptr_eq(&step.before.disk, &step.after.disk) {
            self.follow_disk(step)?;
        }
        for (request, reply) in served(step, requests) {
            for (entry, _) in results(request, Some(reply)).filter(|(_, is_ok)| *is_ok) {
                self.take(step, Claim::new(&ACKNOWLEDGE, entry, step), |notes| {
                    notes.awaits.clear();
                    notes.counts.clear();
                })?;
            }
        }
        for effect in step.effects {
            let &Effect::Send { exchange, request, .. } = effect else { continue };
            for (entry, _) in results(request, None) {
                let claim = Claim { request: Some(exchange), ..Claim::new(&SEND, entry, step) };
                self.take(step, claim, |notes| insert(&mut notes.awaits, exchange.clone()))?;
            }
        }
        Ok(())
    }

    /// Forgetting is always allowed, and the machine keeps nothing past its last request. Notes
    /// that stayed would only multiply a model's states.
    pub(crate) fn settle(&mut self, setup: &Setup, requests: &Requests) {
        if !self.0.is_empty() && !requests.may_count(setup) {
            self.0.clear();
        }
    }

    fn follow_reply(&mut self, step: &Step, ended: &Ended) -> Result<(), Breach> {
        let (request, peer) = (ended.exchange, &ended.to.url);
        for (entry, receipt) in receipted(ended.request, ended.reply) {
            let (has, peer) = ([version(&step.before.disk.held, entry.id); 2], &receipt.holder.url);
            let claim =
                Claim { definition: &READ_RECEIPT, entry, has, request: None, peer: Some(peer) };
            self.take(step, claim, |notes| {
                insert(&mut notes.heard, (peer.clone(), entry.version))
            })?;
        }
        let all: Vec<_> = results(ended.request, ended.reply).collect();
        for (place, &(entry, is_ok)) in all.iter().enumerate() {
            // A batch may name two versions of one record, for two jobs.
            let is_last = all[place + 1..].iter().all(|(later, _)| later.id != entry.id);
            let definition = if is_ok { &HEAR } else { &FORGET };
            let has = [version(&step.before.disk.held, entry.id); 2];
            let claim = Claim { definition, entry, has, request: Some(request), peer: Some(peer) };
            self.take(step, claim, |notes| {
                if is_ok {
                    insert(&mut notes.heard, (peer.clone(), entry.version));
                }
                if is_ok && notes.awaits.contains(request) {
                    insert(&mut notes.counts, (peer.clone(), entry.version));
                }
                if is_last {
                    notes.awaits.retain(|other| other != request);
                }
            })?;
        }
        Ok(())
    }

    fn follow_disk(&mut self, step: &Step) -> Result<(), Breach> {
        let (before, after) = (&step.before.disk, &step.after.disk);
        for (old, new) in changes(&before.held, &after.held, |record| record.version) {
            let (definition, record) = match (old, new) {
                (Some(old), _) if !is_covered(old, step.now) => continue,
                (_, Some(new)) => (&TAKE, new),
                (Some(old), None) => (&DROP, old),
                (None, None) => continue,
            };
            let has = [old, new].map(|record| record.map(|record| record.version));
            self.take(step, Claim { has, ..Claim::new(definition, record.entry(), step) }, |_| {})?;
        }
        for (_, new) in changes(&before.own, &after.own, |(own, state)| (own.version, *state)) {
            if let Some((record, State::Stored)) = new
                && record.ring() == Ring::Storage
                && is_covered(record, step.now)
            {
                self.take(step, Claim::new(&CALL_STORED, record.entry(), step), |_| {})?;
            }
        }
        Ok(())
    }

    /// Changes a record's notes, and has the definition judge that with the rest of the claim.
    fn take(
        &mut self,
        step: &Step,
        claim: Claim,
        change: impl FnOnce(&mut Notes),
    ) -> Result<(), Breach> {
        let Entry { id, version, .. } = claim.entry;
        let before = self.0.remove(&id).unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        let scene = Scene::new(&claim, [&before, &after], step.setup.network.copies.into());
        let is_allowed = claim.definition.allows(&scene);
        if after != Notes::default() {
            self.0.insert(id, after);
        }
        if is_allowed {
            return Ok(());
        }
        let name = claim.definition.name;
        let how = format!("may not `{name}` version {version} of the record {id:.6}");
        Err(Breach { rule: Rule::HandOverProof, how })
    }
}

impl Claim<'_> {
    /// One that leaves the disk as the machine's step has left it.
    fn new(definition: &'static Definition, entry: Entry, step: &Step) -> Self {
        let has = [version(&step.after.disk.held, entry.id); 2];
        Self { definition, entry, has, request: None, peer: None }
    }
}

/// The proof has no clocks, so it says nothing of a record that has expired or is dated ahead.
fn is_covered(record: &Record, now: Millis) -> bool {
    !record.expired(now) && record.version <= now + CLOCK_SKEW
}

/// What each ID had before and has after, where `gist` tells the two apart. One pass over both
/// maps, since most writes change one record or none.
fn changes<'a, T, G: PartialEq>(
    before: &'a BTreeMap<Id, T>,
    after: &'a BTreeMap<Id, T>,
    gist: impl Fn(&T) -> G,
) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let (mut rest, mut changes) = (after.iter().peekable(), Vec::new());
    for (id, old) in before {
        while let Some((_, new)) = rest.next_if(|(other, _)| *other < id) {
            changes.push((None, Some(new)));
        }
        let new = rest.next_if(|(other, _)| *other == id).map(|(_, new)| new);
        if new.is_none_or(|new| gist(new) != gist(old)) {
            changes.push((Some(old), new));
        }
    }
    changes.extend(rest.map(|(_, new)| (None, Some(new))));
    changes
}

fn version(held: &BTreeMap<Id, Record>, id: Id) -> Option<Millis> {
    held.get(&id).map(|record| record.version)
}

/// Each version in a `store` or an `offer`, and whether the reply acknowledges it.
fn results(request: &Request, reply: Option<&Reply>) -> impl Iterator<Item = (Entry, bool)> {
    let (stored, offered) = match request {
        Request::Store(store) => (&store.records[..], &[][..]),
        Request::Offer(offer) => (&[][..], &offer.entries[..]),
        _ => (&[][..], &[][..]),
    };
    let outcomes = match reply {
        Some(Reply::Results(reply)) => &reply.results[..],
        _ => &[],
    };
    let entries = stored.iter().map(Record::entry).chain(offered.iter().copied());
    entries.enumerate().map(|(place, entry)| (entry, outcomes.get(place) == Some(&Outcome::Ok)))
}

fn insert<T: Ord>(sorted: &mut Vec<T>, item: T) {
    if let Err(place) = sorted.binary_search(&item) {
        sorted.insert(place, item);
    }
}

/// One claim, with its versions, hosts and requests numbered.
struct Scene<'a> {
    claim: &'a Claim<'a>,
    notes: [&'a Notes; 2],
    versions: Vec<Millis>,
    requests: Vec<&'a Ticket>,
    /// The first `copies` are the quorum. Hosts that have said nothing make up the number.
    hosts: Vec<&'a BaseUrl>,
    copies: usize,
}

impl<'a> Scene<'a> {
    fn new(claim: &'a Claim, notes: [&'a Notes; 2], copies: usize) -> Self {
        let (mut versions, mut requests, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        for version in claim.has.into_iter().flatten().chain([claim.entry.version]) {
            insert(&mut versions, version);
        }
        for (host, version) in notes.iter().flat_map(|n| n.heard.iter().chain(&n.counts)) {
            insert(&mut hosts, host);
            insert(&mut versions, *version);
        }
        claim.peer.into_iter().for_each(|peer| insert(&mut hosts, peer));
        for request in notes.iter().flat_map(|notes| &notes.awaits).chain(claim.request) {
            insert(&mut requests, request);
        }
        // If any quorum allows the step, this one does.
        let lacks = |said: &[_], host| !has_said(said, host, claim.entry.version);
        hosts.sort_by_key(|host| (lacks(&notes[0].counts, host), lacks(&notes[0].heard, host)));
        Self { claim, notes, versions, requests, hosts, copies }
    }
}

fn has_said(said: &[(BaseUrl, Millis)], host: &BaseUrl, version: Millis) -> bool {
    said.iter().any(|known| known.1 == version && known.0 == *host)
}

impl Situation for Scene<'_> {
    fn size(&self, sort: &str) -> usize {
        match sort {
            "Version" => self.versions.len(),
            "Request" => self.requests.len(),
            "Host" => self.hosts.len().max(self.copies),
            _ => unreachable!("the hand-over's steps range over no {sort}"),
        }
    }

    fn constant(&self, name: &str) -> usize {
        let Claim { entry, request, peer, .. } = self.claim;
        let number = match name {
            "version" => self.versions.iter().position(|&version| version == entry.version),
            "request" => self.requests.iter().position(|&known| Some(known) == *request),
            "peer" => self.hosts.iter().position(|&known| Some(known) == *peer),
            "quorum" => Some(0),
            _ => None,
        };
        number.unwrap_or_else(|| unreachable!("`{}` has no {name}", self.claim.definition.name))
    }

    fn holds(&self, relation: &str, arguments: &[usize]) -> bool {
        let (relation, time) = relation.strip_suffix('+').map_or((relation, 0), |after| (after, 1));
        let notes = self.notes[time];
        let among = |said, host: usize, version: usize| {
            self.hosts.get(host).is_some_and(|host| has_said(said, host, self.versions[version]))
        };
        match (relation, arguments) {
            ("has", &[version]) => self.claim.has[time] == Some(self.versions[version]),
            ("awaits", &[request]) => notes.awaits.contains(self.requests[request]),
            ("heard", &[host, version]) => among(&notes.heard, host, version),
            ("counts", &[host, version]) => among(&notes.counts, host, version),
            ("in", &[host, _]) => host < self.copies,
            _ => unreachable!("the hand-over's steps have no relation {relation}"),
        }
    }
}

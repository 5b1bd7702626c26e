//! Scripted peers as relays, holders and deciders: they obey splits, run out of room and report loads.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tagring_spec::message::{
    Holding, Load, LoadRequest, Mark, Offer, Outcome, Publish, Results, SplitRequest, Store,
};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, Receipt, Record, Ring, Shard, Split};

use super::{Who, World};

/// How a sender chose the receiver of a request.
struct Choice<'a> {
    who: Who,
    ring: Ring,
    /// Absent for subscriptions, whose level means nothing.
    level: Option<u8>,
    without: &'a [IpAddr],
}

impl<'a> Choice<'a> {
    fn of_holder(who: Who, ring: Ring, level: u8, without: &'a [IpAddr]) -> Self {
        Self { who, ring, level: (ring == Ring::Storage).then_some(level), without }
    }
}

impl World {
    pub fn split(&self, ring: Ring, key: Id) -> Option<Split> {
        self.splits.get(&(ring, key)).copied()
    }

    /// The level in force at the scripted peers.
    pub fn level(&self, ring: Ring, key: Id) -> u8 {
        self.split(ring, key).map_or(0, |split| split.level)
    }

    /// The holders of a post's shard, or the deciders of a subscription's tag.
    pub fn holders_of(&self, record: &Record, without: &[IpAddr]) -> Vec<Who> {
        self.holders(record.ring(), self.shard_of(record).key(), without)
    }

    /// Puts a record on each of its scripted holders that has room.
    pub fn spread(&mut self, record: &Record) {
        for holder in self.holders_of(record, &[]) {
            let party = self.party(holder);
            if holder != Who::Node && !party.down && party.full.is_none() {
                party.store.merge(record);
            }
        }
    }

    /// A scripted holder's receipt for these records of the storage ring.
    pub fn receipt(&self, who: Who, level: u8, nonce: Id, entries: Vec<Mark>) -> Receipt {
        let (party, name) = (&self.parties[&who], &self.network.name);
        let holder = (party.node.clone(), self.peer(who).address);
        Receipt::sign(holder, (Ring::Storage, level), nonce, entries, name, &party.secret)
    }

    pub(super) fn relay(&mut self, who: Who, publish: &Publish) -> Results {
        let choice = Choice { who, ring: Ring::Relay, level: Some(publish.level), without: &[] };
        let (mut reply, mut taken) = (Results::default(), BTreeMap::<_, Vec<Mark>>::new());
        for record in &publish.records {
            let judged = self.judge(&choice, record, &mut reply);
            if judged.is_ok() && self.relays_store {
                self.spread(record);
                for holder in self.holders_of(record, &[]) {
                    if self.parties[&holder].store.has(&record.entry()) {
                        let level = self.shard_of(record).level;
                        taken.entry((holder, level)).or_default().push(record.into());
                    }
                }
            }
            reply.results.push(judged.into());
        }
        if let Some(nonce) = publish.nonce.filter(|_| self.relays_return_receipts) {
            let sign = |((holder, level), entries)| self.receipt(holder, level, nonce, entries);
            reply.receipts = taken.into_iter().map(sign).collect();
        }
        reply
    }

    pub(super) fn keep(&mut self, who: Who, store: &Store) -> Results {
        let choice = Choice::of_holder(who, store.ring, store.level, &store.without);
        let mut reply = Results::default();
        for record in &store.records {
            let mut judged = self.judge(&choice, record, &mut reply);
            let party = self.party(who);
            if judged.is_ok() && party.full.is_some() && !party.store.has(&record.entry()) {
                (judged, reply.retry_ms) = (Err(Code::Full), party.full);
            } else if judged.is_ok() {
                party.store.merge(record);
            }
            reply.results.push(judged.into());
        }
        let mut taken = BTreeMap::<Id, Vec<Mark>>::new();
        for ((record, nonce), result) in store.records.iter().zip(&store.nonces).zip(&reply.results)
        {
            if let (Some(nonce), Outcome::Ok, Ring::Storage) = (nonce, result, store.ring) {
                taken.entry(*nonce).or_default().push(record.into());
            }
        }
        let sign = |(nonce, entries)| self.receipt(who, store.level, nonce, entries);
        reply.receipts = taken.into_iter().map(sign).collect();
        reply
    }

    pub(super) fn acknowledge(&self, who: Who, offer: &Offer) -> Results {
        let choice = Choice::of_holder(who, offer.ring, offer.level, &offer.without);
        let mut reply = Results::default();
        for entry in &offer.entries {
            let outcome = match self.confirm(&choice, entry.key, entry.id, &mut reply) {
                Ok(()) if !self.parties[&who].store.has(entry) => Outcome::Missing,
                judged => judged.into(),
            };
            reply.results.push(outcome);
        }
        reply
    }

    /// What one scripted peer learns from a decider, all of them know at once.
    pub(super) fn share(
        &mut self,
        who: Who,
        &SplitRequest { ring, key, split, .. }: &SplitRequest,
    ) -> Holding {
        let outdated = |new: &Split| self.split(ring, key).is_some_and(|old| old.age() > new.age());
        if let Some(new) = split.filter(|new| !new.is_from_future(self.now()) && !outdated(new))
            && self.holders(ring, key, &[]).contains(&Who::Node)
        {
            self.splits.insert((ring, key), new);
        }
        let (mut held, mut loads) = (0, BTreeMap::new());
        for record in self.parties[&who].store.records() {
            if record.ring() == ring && record.place().key == key {
                held += 1;
                *loads.entry(self.shard_of(record)).or_insert(0) += record.size();
            }
        }
        let load = loads.into_values().max().filter(|_| ring == Ring::Storage);
        Holding { split: self.split(ring, key), held, load: load.or(Some(0)) }
    }

    pub(super) fn load(&self, who: Who, LoadRequest { ring, ids }: &LoadRequest) -> Load {
        let (party, own) = (&self.parties[&who], self.peer(who));
        let from = self.neighbourhood(*ring, &own).predecessor.map_or(own.id, |peer| peer.id);
        let posts = party.store.records().filter(|record| record.ring() == Ring::Storage);
        let by_key = |post: &Record| {
            let q = self.holders_of(post, &[]).iter().position(|&holder| holder == who)?;
            Some((replica_keys(self.shard_of(post).key())[q], post.size()))
        };
        let held: Vec<_> = posts.filter(|_| *ring == Ring::Storage).filter_map(by_key).collect();
        let length = |to: Id| u128::from((from.distance_to(to) - Id::ONE).slot()) + 1;
        let arc = |&id: &Id| {
            if !id.between(from, own.id) {
                return 0;
            }
            let sizes = held.iter().filter(|(key, _)| key.within(from, id)).map(|(_, size)| size);
            sizes.sum::<u64>() + (u128::from(party.ballast) * length(id) / length(own.id)) as u64
        };
        Load {
            capacity: party.capacity,
            load: party.ballast + held.iter().map(|(_, size)| size).sum::<u64>(),
            arcs: ids.iter().map(arc).collect(),
            settled: true,
        }
    }

    fn shard_of(&self, record: &Record) -> Shard {
        let (ring, place) = (record.ring(), record.place());
        let level = if ring == Ring::Storage { self.level(ring, place.key) } else { 0 };
        Shard::of(place.key, level, place.id)
    }

    fn judge(&self, choice: &Choice, record: &Record, reply: &mut Results) -> Result<(), Code> {
        self.confirm(choice, choice.ring.key(&record.tag), record.id(), reply)?;
        record.check(&self.network, self.now()).map_err(|problem| problem.code)
    }

    /// Whether the receiver is the right one for this record ID of the tag with this key.
    fn confirm(&self, choice: &Choice, key: Id, id: Id, reply: &mut Results) -> Result<(), Code> {
        let level = self.level(choice.ring, key);
        if choice.level.is_some_and(|named| named != level) {
            reply.levels.insert(key, level);
            return Err(Code::WrongLevel);
        }
        let holders = self.holders(choice.ring, Shard::of(key, level, id).key(), choice.without);
        let holds = holders.contains(&choice.who) || (choice.level.is_none() && level > 0);
        if holds { Ok(()) } else { Err(Code::NotHolder) }
    }
}

//! Taking records as a holder.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::digest::Entry;
use tagring_spec::message::{Mark, Offer, Outcome, Reply, Results, Store};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, Millis, Peer, Receipt, Record, Ring, Shard, Statement};

use super::shelter;
use crate::balance::{Balancer, Room};
use crate::config::Config;
use crate::context::Context;
use crate::disk::Shelf;
use crate::job::Job;
use crate::owners::Holders;
use crate::records::{self, Admitted, Merged};
use crate::ring::Positions;

/// A `store` or an `offer`. Each item is a version, and in a `store` the record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Write {
    pub(crate) ring: Ring,
    level: u8,
    without: Vec<IpAddr>,
    items: Vec<Result<(Entry, Option<Admitted>), Code>>,
    /// Empty, or one for each item.
    nonces: Vec<Option<Id>>,
}

/// What a node needs to know to count itself a holder, or not.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) ring: Ring,
    pub(crate) without: &'a [IpAddr],
    pub(crate) positions: &'a Positions,
}

impl Write {
    pub(crate) fn store(store: Store, verdicts: Vec<Result<Admitted, Code>>) -> Self {
        let item = |admitted: Admitted| (admitted.record.entry(), Some(admitted));
        let items = verdicts.into_iter().map(|verdict| verdict.map(item)).collect();
        Self {
            ring: store.ring,
            level: store.level,
            without: store.without,
            items,
            nonces: store.nonces,
        }
    }

    pub(crate) fn offer(Offer { ring, level, without, entries }: Offer) -> Self {
        let items = entries.into_iter().map(|entry| Ok((entry, None))).collect();
        Self { ring, level, without, items, nonces: Vec::new() }
    }

    pub(crate) fn start(self, job: &Job, positions: &Positions, cx: &mut Context) -> Self {
        let shards = self.items.iter().flatten().map(|(entry, _)| self.shard(entry));
        View { ring: self.ring, without: &self.without, positions }.find(job, shards, cx);
        self
    }

    /// Gives each item its result. Returns the reply, and the IDs that it acknowledges.
    pub(crate) fn take(
        &self,
        holders: &Holders,
        positions: &Positions,
        balancer: &mut Balancer,
        cx: &mut Context,
    ) -> (Reply, BTreeSet<Id>) {
        let (ring, stores) = (self.ring, self.items.iter().flatten().any(|item| item.1.is_some()));
        let view = View { ring, without: &self.without, positions };
        let mut room = if stores { balancer.room(ring, cx) } else { None };
        let (mut reply, mut acknowledged) = (Results::default(), BTreeSet::new());
        let mut receipted: BTreeMap<Id, Vec<Mark>> = BTreeMap::new();
        for (place, item) in self.items.iter().enumerate() {
            let nonce = self.nonces.get(place).copied().flatten();
            let outcome = item.as_ref().map_err(|&code| code).and_then(|(entry, stored)| {
                // Every node holds the subscriptions of a split tag (SPLIT-8).
                if ring == Ring::Storage || cx.disk.level(ring, entry.key) == 0 {
                    view.count_self_holder(self.shard(entry), holders, &mut reply, cx)?;
                }
                let outcome = match stored {
                    Some(admitted) => {
                        merge(admitted, nonce.is_some(), room.as_mut(), &mut reply, cx)?
                    }
                    None => look_for(ring, entry, cx)?,
                };
                if outcome == Outcome::Ok {
                    acknowledged.insert(entry.id);
                    if let Some(nonce) = nonce {
                        receipted
                            .entry(nonce)
                            .or_default()
                            .push(Mark { version: entry.version, id: entry.id });
                    }
                }
                Ok(outcome)
            });
            reply.results.push(outcome.unwrap_or_else(Outcome::Refused));
        }
        reply.receipts = receipted
            .into_iter()
            .filter_map(|(nonce, entries)| self.receipt(nonce, entries, cx))
            .collect();
        (Reply::Results(reply), acknowledged)
    }

    /// STORE-7.
    fn receipt(&self, nonce: Id, entries: Vec<Mark>, cx: &Context) -> Option<Receipt> {
        let Config { node, positions, network, secret, .. } = cx.config;
        let holder = (node.clone(), positions.first()?.1.address);
        Some(Receipt::sign(holder, (self.ring, self.level), nonce, entries, &network.name, secret))
    }

    fn shard(&self, entry: &Entry) -> Shard {
        Shard::of(entry.key, if self.ring == Ring::Relay { 0 } else { self.level }, entry.id)
    }
}

/// STORE-1. `has_nonce` says that the origin is seeing to the other holders.
fn merge(
    admitted: &Admitted,
    has_nonce: bool,
    room: Option<&mut Room>,
    reply: &mut Results,
    cx: &mut Context,
) -> Result<Outcome, Code> {
    let record = &admitted.record;
    let merged = records::merge(Shelf::Held(record.ring()), admitted, cx, |held, cx| {
        let booked = room.map_or(Ok(()), |room| room.book(admitted, held, cx));
        booked.map_err(|wait| refuse_for(wait, Code::Full, reply))
    })?;
    // A subscriber renews at all of the deciders itself, but knows nothing of other shards.
    let is_lease = |record: &Record| {
        record.statement == Statement::Subscription
            && cx.disk.level(Ring::Relay, record.place().key) == 0
    };
    if let Merged::Taken(replaced) = merged
        && !has_nonce
        && !(is_lease(record) && replaced.as_ref().is_some_and(is_lease))
    {
        cx.repair_tag(record.ring(), record.place().key);
    }
    Ok(Outcome::Ok)
}

/// STORE-2.
fn look_for(ring: Ring, entry: &Entry, cx: &Context) -> Result<Outcome, Code> {
    match records::live(Shelf::Held(ring), entry.id, cx) {
        // It may be a forgery, which is dropped once its origin answers (REC-12).
        Some(_) if !cx.disk.is_known(entry.id) => Ok(Outcome::Missing),
        Some(held) if held.place() == entry.place() && held.version >= entry.version => {
            if cx.blocks(&held) { Err(Code::Blocked) } else { Ok(Outcome::Ok) }
        }
        _ => Ok(Outcome::Missing),
    }
}

impl View<'_> {
    /// Asks for the holders of those shards of which the node cannot tell by itself.
    pub(crate) fn find(self, job: &Job, shards: impl Iterator<Item = Shard>, cx: &mut Context) {
        let is_in_force = |shard: &Shard| shard.level == cx.disk.level(self.ring, shard.tag);
        let doubted = shards.filter(|shard| self.owned(*shard, cx).is_none() && is_in_force(shard));
        let keys: Vec<Id> = doubted.map(Shard::key).collect();
        cx.owners.find_holders_without(job, self.ring, keys.into_iter(), self.without);
    }

    /// The owner of any of a shard's keys may take its records. Only a zone that is taken keeps it
    /// from being a holder.
    pub(crate) fn owned(self, shard: Shard, cx: &Context) -> Option<(usize, Peer)> {
        let net = |address| cx.config.network.net(address);
        let mut keys = replica_keys(shard.key()).into_iter().take(cx.copies()).enumerate();
        keys.find_map(|(q, key)| {
            let own = self.positions.owner(self.ring, key, cx.listing())?.own();
            let is_passed_over = self.without.iter().any(|&other| net(other) == net(own.address));
            if is_passed_over { None } else { Some((q, own.clone())) }
        })
    }

    /// The `q` and the position by which the node shelters the tag with this key, if it does.
    pub(crate) fn shelter(self, tag: Id, cx: &Context) -> Option<(usize, Peer)> {
        if self.ring == Ring::Relay || cx.disk.level(Ring::Storage, tag) == 0 {
            return None;
        }
        self.owned(Shard { tag, level: 0, number: 0 }, cx).filter(|_| shelter::has_room(tag, cx))
    }

    /// The `q` and the position by which the node holds a shard (STORE-4, STORE-5, SPLIT-5).
    pub(crate) fn count_self_holder(
        self,
        shard: Shard,
        holders: &Holders,
        reply: &mut Results,
        cx: &Context,
    ) -> Result<(usize, Peer), Code> {
        let (key, in_force) = (shard.key(), cx.disk.level(self.ring, shard.tag));
        if shard.level != in_force {
            reply.levels.insert(shard.tag, in_force);
            let sheltering = if shard.level == 0 { self.shelter(shard.tag, cx) } else { None };
            return sheltering.ok_or(Code::WrongLevel);
        }
        let is_own = |(_, holder): &(usize, Peer)| cx.is_own(holder);
        let found = || holders.with_listed(key, self.without).into_iter().find(is_own);
        let refusal = || if holders.are_known(key) { Code::NotHolder } else { Code::Unavailable };
        self.owned(shard, cx).or_else(found).ok_or_else(refusal)
    }
}

/// Tells the sender to wait until the first of its refused records would be taken.
pub(crate) fn refuse_for(wait: Millis, code: Code, reply: &mut Results) -> Code {
    reply.retry_ms = Some(reply.retry_ms.map_or(wait, |earlier| earlier.min(wait)));
    code
}

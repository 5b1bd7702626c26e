//! Taking records as a holder.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::confirm::Trust;
use tagring_spec::digest::Entry;
use tagring_spec::message::{Offer, Outcome, Reply, Results, Store};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, Millis, Peer, Ring, Shard};

use crate::balance::{Balancer, Room};
use crate::context::Context;
use crate::disk::Shelf;
use crate::job::{Caller, Job};
use crate::owners::Holders;
use crate::records::{self, Admitted};
use crate::ring::Positions;

/// The writes for which the node is finding out whether it is a holder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holder(BTreeMap<Caller, Write>);

/// A `store` or an `offer`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Write {
    ring: Ring,
    level: u8,
    without: Vec<IpAddr>,
    items: Vec<Result<Item, Code>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Stored(Admitted),
    Offered(Entry),
}

impl Holder {
    pub(crate) fn on_store(
        &mut self,
        caller: Caller,
        store: Store,
        trust: &[Trust],
        positions: &Positions,
        cx: &mut Context,
    ) {
        let Store { ring, level, without, records } = store;
        let admitted = records::admit(&records, trust, cx);
        let items = admitted.into_iter().map(|record| record.map(Item::Stored)).collect();
        self.start(caller, Write { ring, level, without, items }, positions, cx);
    }

    pub(crate) fn on_offer(
        &mut self,
        caller: Caller,
        offer: Offer,
        positions: &Positions,
        cx: &mut Context,
    ) {
        let Offer { ring, level, without, entries } = offer;
        let items = entries.into_iter().map(|entry| Ok(Item::Offered(entry))).collect();
        self.start(caller, Write { ring, level, without, items }, positions, cx);
    }

    /// Gives each item its result. Returns the IDs that the node has acknowledged.
    pub(crate) fn on_holders(
        &mut self,
        caller: Caller,
        holders: &Holders,
        positions: &Positions,
        balancer: &mut Balancer,
        cx: &mut Context,
    ) -> BTreeSet<Id> {
        let Some(write) = self.0.remove(&caller) else { return BTreeSet::new() };
        let stores = write.items.iter().any(|item| matches!(item, Ok(Item::Stored(_))));
        let mut room = if stores { balancer.room(write.ring, cx) } else { None };
        let (mut reply, mut acknowledged) = (Results::default(), BTreeSet::new());
        for item in &write.items {
            let outcome = item.as_ref().map_err(|&code| code).and_then(|item| {
                // Every node holds the subscriptions of a split tag (SPLIT-8).
                if write.ring == Ring::Storage || cx.disk.level(write.ring, item.entry().key) == 0 {
                    let shard = write.shard(item);
                    count_self_holder(
                        write.ring,
                        shard,
                        &write.without,
                        holders,
                        positions,
                        &mut reply,
                        cx,
                    )?;
                }
                take(Shelf::Held(write.ring), item, room.as_mut(), &mut reply, cx)
            });
            if let (Ok(Outcome::Ok), Ok(item)) = (outcome, item) {
                acknowledged.insert(item.entry().id);
            }
            reply.results.push(outcome.unwrap_or_else(Outcome::Refused));
        }
        cx.reply(caller, Ok(Reply::Results(reply)));
        acknowledged
    }

    fn start(&mut self, caller: Caller, write: Write, positions: &Positions, cx: &mut Context) {
        let shards = write.items.iter().flatten().map(|item| write.shard(item));
        let keys = in_doubt(write.ring, shards, &write.without, positions, cx);
        cx.owners.find_holders(&Job::Write(caller), write.ring, keys);
        self.0.insert(caller, write);
    }
}

impl Write {
    fn shard(&self, item: &Item) -> Shard {
        let level = if self.ring == Ring::Relay { 0 } else { self.level };
        Shard::of(item.entry().key, level, item.entry().id)
    }
}

impl Item {
    fn entry(&self) -> Entry {
        match self {
            Self::Stored(admitted) => admitted.record.entry(),
            Self::Offered(entry) => *entry,
        }
    }
}

/// Merges a stored record (STORE-1), or looks for an offered one (STORE-2).
fn take(
    shelf: Shelf,
    item: &Item,
    room: Option<&mut Room>,
    reply: &mut Results,
    cx: &mut Context,
) -> Result<Outcome, Code> {
    match item {
        Item::Stored(admitted) => {
            records::merge(shelf, admitted, cx, |held, now| {
                let booked = room.map_or(Ok(()), |room| room.book(&admitted.record, held, now));
                booked.map_err(|wait| refuse_for(wait, Code::Full, reply))
            })?;
            Ok(Outcome::Ok)
        }
        Item::Offered(entry) => match records::live(shelf, entry.id, cx) {
            Some(held) if held.place() == entry.place() && held.version >= entry.version => {
                if cx.blocks(&held) { Err(Code::Blocked) } else { Ok(Outcome::Ok) }
            }
            _ => Ok(Outcome::Missing),
        },
    }
}

/// The keys of those shards of which the node cannot tell without lookups whether it holds them.
pub(crate) fn in_doubt(
    ring: Ring,
    shards: impl Iterator<Item = Shard>,
    without: &[IpAddr],
    positions: &Positions,
    cx: &Context,
) -> Vec<Id> {
    let doubted = |&shard: &Shard| {
        owned(ring, shard, without, positions, cx).is_none()
            && shard.level == cx.disk.level(ring, shard.tag)
    };
    shards.filter(doubted).map(Shard::key).collect()
}

/// The owner of any of a shard's keys is among its holders, whoever the others are.
pub(crate) fn owned(
    ring: Ring,
    shard: Shard,
    without: &[IpAddr],
    positions: &Positions,
    cx: &Context,
) -> Option<(usize, Peer)> {
    let keys = replica_keys(shard.key()).into_iter().take(cx.copies());
    let mut owners =
        keys.enumerate().filter_map(|(q, key)| Some((q, positions.owner(ring, key)?.own())));
    let net = |address| cx.config.network.net(address);
    let (q, own) =
        owners.find(|(_, own)| without.iter().all(|&other| net(other) != net(own.address)))?;
    Some((q, own.clone()))
}

/// The `q` and the position by which the node holds a shard (STORE-4, STORE-5, SPLIT-5).
pub(crate) fn count_self_holder(
    ring: Ring,
    shard: Shard,
    without: &[IpAddr],
    holders: &Holders,
    positions: &Positions,
    reply: &mut Results,
    cx: &Context,
) -> Result<(usize, Peer), Code> {
    let in_force = cx.disk.level(ring, shard.tag);
    if shard.level != in_force {
        reply.levels.insert(shard.tag, in_force);
        return Err(Code::WrongLevel);
    }
    if let Some(owned) = owned(ring, shard, without, positions, cx) {
        return Ok(owned);
    }
    let refusal = if holders.are_known(shard.key()) { Code::NotHolder } else { Code::Unavailable };
    let mut holders = holders.of(shard.key(), without).into_iter().enumerate();
    holders.find(|(_, holder)| cx.is_own(holder)).ok_or(refusal)
}

/// Tells the sender to wait until the first of its refused records would be taken.
pub(crate) fn refuse_for(wait: Millis, code: Code, reply: &mut Results) -> Code {
    reply.retry_ms = Some(reply.retry_ms.map_or(wait, |earlier| earlier.min(wait)));
    code
}

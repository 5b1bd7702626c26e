//! Taking records as a holder (chapter "Placement").

use std::net::IpAddr;

use tagring_spec::digest::Entry;
use tagring_spec::message::{Offer, Outcome, Reply, Results, Store};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, Millis, Peer, Problem, Ring, Shard};

use super::levels::level_in_force;
use super::records::{self, Admitted};
use crate::balance::Room;
use crate::context::Context;
use crate::disk::Shelf;
use crate::job::Event;
use crate::lookup::Survey;
use crate::{Caller, Trust};

/// A `store` or an `offer`, while the node finds out which of its keys it holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Intake {
    caller: Caller,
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

impl Intake {
    pub(crate) fn store(
        caller: Caller,
        Store { ring, level, without, records }: Store,
        trust: &[Trust],
        cx: &mut Context,
    ) -> Result<Self, Problem> {
        let admitted = records::admit(&records, trust, cx);
        let items = admitted.into_iter().map(|record| record.map(Item::Stored)).collect();
        Self { caller, ring, level, without, items }.start(cx)
    }

    pub(crate) fn offer(caller: Caller, offer: Offer, cx: &mut Context) -> Result<Self, Problem> {
        let Offer { ring, level, without, entries } = offer;
        let items = entries.into_iter().map(|entry| Ok(Item::Offered(entry))).collect();
        Self { caller, ring, level, without, items }.start(cx)
    }

    fn start(self, cx: &mut Context) -> Result<Self, Problem> {
        cx.shared.positions.serve(self.ring)?;
        let shards = self.items.iter().flatten().map(|item| self.shard(item.entry()));
        cx.survey(self.ring, in_doubt(self.ring, shards, &self.without, cx));
        Ok(self)
    }

    pub(crate) fn finish(self, event: Event, cx: &mut Context) {
        let Event::Surveyed(survey) = event else { unreachable!("an intake sends nothing") };
        let stores = self.items.iter().any(|item| matches!(item, Ok(Item::Stored(_))));
        let (mut room, mut reply) =
            (stores.then(|| Room::of(self.ring, cx)).flatten(), Results::default());
        for item in &self.items {
            let outcome = item.as_ref().map_err(|&code| code).and_then(|item| {
                self.check_holder(item.entry(), &survey, &mut reply, cx)?;
                self.take(item, room.as_mut(), &mut reply, cx)
            });
            reply.results.push(outcome.unwrap_or_else(Outcome::Refused));
        }
        cx.reply(self.caller, Ok(Reply::Results(reply)));
    }

    fn shard(&self, entry: Entry) -> Shard {
        Shard::of(entry.key, if self.ring == Ring::Relay { 0 } else { self.level }, entry.id)
    }

    fn check_holder(
        &self,
        entry: Entry,
        survey: &Survey,
        reply: &mut Results,
        cx: &Context,
    ) -> Result<(), Code> {
        // SPLIT-8.
        if self.ring == Ring::Relay && level_in_force(self.ring, entry.key, cx) > 0 {
            return Ok(());
        }
        count_self_holder(self.ring, self.shard(entry), survey, &self.without, reply, cx).map(drop)
    }

    /// STORE-1, STORE-2.
    fn take(
        &self,
        item: &Item,
        room: Option<&mut Room>,
        reply: &mut Results,
        cx: &mut Context,
    ) -> Result<Outcome, Code> {
        let (entry, shelf) = (item.entry(), Shelf::Held(self.ring));
        match item {
            Item::Stored(admitted) => {
                records::merge(shelf, admitted, cx, |held, cx| {
                    let booked = room.map_or(Ok(()), |room| room.book(&admitted.record, held, cx));
                    booked.map_err(|wait| refuse_for(wait, Code::Full, reply))
                })?;
            }
            Item::Offered(_) => match records::live(shelf, entry.id, cx) {
                Some(held) if held.place() != entry.place() || held.version < entry.version => {
                    return Ok(Outcome::Missing);
                }
                Some(held) if cx.blocks(&held) => return Err(Code::Blocked),
                Some(_) => {}
                None => return Ok(Outcome::Missing),
            },
        }
        // REPAIR-5: the sender may drop its copy on our word, so ours must stay.
        cx.shared.handing_over.remove(&entry.id);
        Ok(Outcome::Ok)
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

/// The keys of those shards of which the node cannot tell without lookups whether it holds them.
pub(super) fn in_doubt(
    ring: Ring,
    shards: impl Iterator<Item = Shard>,
    without: &[IpAddr],
    cx: &Context,
) -> Vec<Id> {
    let doubted =
        |&shard: &Shard| is_in_force(ring, shard, cx) && owned(ring, shard, without, cx).is_none();
    shards.filter(doubted).map(Shard::key).collect()
}

/// The owner of any of a shard's keys is among its holders, whoever the others are.
pub(super) fn owned(
    ring: Ring,
    shard: Shard,
    without: &[IpAddr],
    cx: &Context,
) -> Option<(usize, Peer)> {
    let keys = replica_keys(shard.key()).into_iter().take(cx.copies());
    let mut owners = keys
        .enumerate()
        .filter_map(|(q, key)| Some((q, cx.shared.positions.owner(ring, key)?.own())));
    let net = |address| cx.config.network.net(address);
    let (q, own) =
        owners.find(|(_, own)| without.iter().all(|&other| net(other) != net(own.address)))?;
    Some((q, own.clone()))
}

fn is_in_force(ring: Ring, shard: Shard, cx: &Context) -> bool {
    shard.level == level_in_force(ring, shard.tag, cx)
}

/// The `q` and the position by which the node holds a shard (STORE-4, STORE-5, SPLIT-5).
pub(super) fn count_self_holder(
    ring: Ring,
    shard: Shard,
    survey: &Survey,
    without: &[IpAddr],
    reply: &mut Results,
    cx: &Context,
) -> Result<(usize, Peer), Code> {
    if !is_in_force(ring, shard, cx) {
        reply.levels.insert(shard.tag, level_in_force(ring, shard.tag, cx));
        return Err(Code::WrongLevel);
    }
    if let Some(owned) = owned(ring, shard, without, cx) {
        return Ok(owned);
    }
    let refusal = if survey.covers(shard.key()) { Code::NotHolder } else { Code::Unavailable };
    let mut holders = survey.holders(shard.key(), without).into_iter().enumerate();
    holders.find(|(_, holder)| cx.is_own(holder)).ok_or(refusal)
}

/// Tells the sender to wait until the first of its refused records would be taken.
pub(super) fn refuse_for(wait: Millis, code: Code, reply: &mut Results) -> Code {
    reply.retry_ms = Some(reply.retry_ms.map_or(wait, |earlier| earlier.min(wait)));
    code
}

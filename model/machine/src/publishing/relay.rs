//! Passing posts on to holders and subscribers.

use std::collections::BTreeMap;

use tagring_spec::confirm::Trust;
use tagring_spec::digest::Range;
use tagring_spec::message::{Deliver, Outcome, Publish, Reply, Results};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Domain, Endpoint, Id, NodeRef, Record, Ring, Shard, Statement};

use super::storing::{Opening, Storing};
use crate::balance::{Balancer, Flow};
use crate::context::Context;
use crate::disk::Shelf;
use crate::job::{Caller, Job};
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::{count_self_holder, in_doubt, refuse_for};
use crate::records;
use crate::ring::Positions;
use crate::splitting::{Levels, Placed};

/// Each `publish` from its arrival until the holders have answered, with its reply so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Relay(BTreeMap<Caller, (Results, Stage)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FindingRelays(Vec<Result<Placed, Code>>),
    FindingHolders(Vec<Placed>),
    Storing(Box<Storing>),
}

impl Relay {
    pub(crate) fn on_publish(
        &mut self,
        caller: Caller,
        from: &NodeRef,
        publish: Publish,
        trust: &[Trust],
        positions: &Positions,
        cx: &mut Context,
    ) {
        // Only its origin may hand a record to a relay (RELAY-2).
        let own = |record: Record| {
            let shard = Shard::of(Ring::Relay.key(&record.tag), publish.level, record.id());
            if record.origin == *from {
                Ok(Placed { record, shard })
            } else {
                Err(Code::WrongOrigin)
            }
        };
        let admitted = records::admit(&publish.records, trust, cx);
        let verdicts: Vec<_> = admitted.into_iter().map(|admitted| own(admitted?.record)).collect();
        let shards = verdicts.iter().flatten().map(|placed| placed.shard);
        let keys = in_doubt(Ring::Relay, shards, &[], positions, cx);
        cx.owners.find_holders(&Job::Publish(caller), Ring::Relay, keys);
        self.0.insert(caller, (Results::default(), Stage::FindingRelays(verdicts)));
    }

    pub(crate) fn on_holders(
        &mut self,
        caller: Caller,
        holders: Holders,
        positions: &Positions,
        balancer: &mut Balancer,
        levels: &mut Levels,
        cx: &mut Context,
    ) {
        let (job, Some((reply, stage))) = (Job::Publish(caller), self.0.get_mut(&caller)) else {
            return;
        };
        match stage {
            Stage::FindingRelays(verdicts) => {
                let taken =
                    take(std::mem::take(verdicts), &holders, positions, balancer, reply, cx);
                let taken = levels.place(Ring::Storage, &taken, cx);
                cx.owners.find_holders(&job, Ring::Storage, taken.iter().map(|p| p.shard.key()));
                *stage = Stage::FindingHolders(taken);
            }
            Stage::FindingHolders(taken) => {
                let taken = std::mem::take(taken);
                *stage =
                    Stage::Storing(Storing::start(&job, taken, holders, Opening::Store, cx).into());
            }
            Stage::Storing(_) => {}
        }
        self.reply_if_done(caller, levels, cx);
    }

    pub(crate) fn on_ended(
        &mut self,
        caller: Caller,
        ended: &Ended,
        levels: &mut Levels,
        cx: &mut Context,
    ) {
        if let Some((_, Stage::Storing(storing))) = self.0.get_mut(&caller) {
            storing.on_ended(ended, cx);
        }
        self.reply_if_done(caller, levels, cx);
    }

    /// Replying last saves the origin from storing each record a second time.
    fn reply_if_done(&mut self, caller: Caller, levels: &mut Levels, cx: &mut Context) {
        if !cx.awaits(&Job::Publish(caller))
            && let Some((reply, Stage::Storing(storing))) = self.0.remove(&caller)
        {
            storing.learn_levels(levels, cx);
            cx.reply(caller, Ok(Reply::Results(reply)));
        }
    }
}

/// Gives each record its result, and delivers and returns those that are taken (RELAY-1, BAL-8).
fn take(
    verdicts: Vec<Result<Placed, Code>>,
    relays: &Holders,
    positions: &Positions,
    balancer: &mut Balancer,
    reply: &mut Results,
    cx: &mut Context,
) -> Vec<Record> {
    let (mut taken, mut by_tag) = (Vec::new(), BTreeMap::new());
    let mut deliveries: BTreeMap<NodeRef, Vec<Record>> = BTreeMap::new();
    for verdict in verdicts {
        let verdict = verdict.and_then(|Placed { record, shard }| {
            let (q, own) =
                count_self_holder(Ring::Relay, shard, &[], relays, positions, reply, cx)?;
            let subscribers = by_tag.entry(shard.tag).or_insert_with(|| subscribers(shard.tag, cx));
            let bytes = record.size() * (cx.copies() + subscribers.len()) as u64;
            let flow = Flow { key: replica_keys(shard.key())[q], index: own.index, bytes };
            balancer.carry(shard, flow, cx).map_err(|wait| refuse_for(wait, Code::Busy, reply))?;
            for subscriber in subscribers {
                deliveries.entry(subscriber.clone()).or_default().push(record.clone());
            }
            taken.push(record);
            Ok(())
        });
        reply.results.push(Outcome::from(verdict));
    }
    for (NodeRef { domain, url }, records) in deliveries {
        cx.lanes.put(&Job::Delivery(domain), url.into(), Deliver { records });
    }
    taken
}

/// A subscription may have ended while its records waited behind this delivery (RELAY-5).
pub(crate) fn on_delivered(subscriber: &Domain, to: &Endpoint, cx: &mut Context) {
    let (mut follows, mut lanes) = (BTreeMap::new(), std::mem::take(cx.lanes));
    lanes.retain_deliveries(to, |record| {
        *follows.entry(record.place().key).or_insert_with(|| {
            let id = Statement::Subscription.record_id(&record.tag, subscriber);
            let lease = records::live(Shelf::Held(Ring::Relay), id, cx);
            lease.is_some_and(|lease| is_subscription(&lease, cx) && lease.origin.url == to.url)
        })
    });
    *cx.lanes = lanes;
}

/// The origins of the live subscriptions that the node holds for a tag.
fn subscribers(tag: Id, cx: &Context) -> Vec<NodeRef> {
    let since = cx.live_since(Ring::Relay);
    let leases = cx.disk.in_range(Ring::Relay, Range::of_keys(tag, tag), since, usize::MAX);
    let live = leases.iter().filter(|lease| is_subscription(lease, cx));
    live.map(|lease| lease.origin.clone()).collect()
}

fn is_subscription(lease: &Record, cx: &Context) -> bool {
    lease.statement == Statement::Subscription && !cx.blocks(lease)
}

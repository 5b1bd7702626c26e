//! Passing posts on to holders and subscribers (chapter "Publishing").

use std::collections::BTreeMap;

use tagring_spec::digest::Range;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Deliver, Outcome, Publish, Reply, Results};
use tagring_spec::placement::replica_keys;
use tagring_spec::{BaseUrl, Code, Id, NodeRef, Problem, Record, Ring, Shard, Statement};

use super::levels::Placed;
use super::spread::Spread;
use super::transfer::Opening;
use super::{holder, records};
use crate::balance::{self, Flow};
use crate::context::Context;
use crate::job::{Event, JobId};
use crate::lookup::Survey;
use crate::{Caller, Trust};

/// How many records may wait for one subscriber. It catches up on any that do not fit.
const MAX_QUEUED: usize = 16 * MAX_BATCH;

/// One `publish`, from its arrival until the holders have answered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Relaying {
    caller: Caller,
    reply: Results,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FindingRelays(Vec<Result<Placed, Code>>),
    FindingHolders(Vec<Placed>),
    Storing(Spread),
}

impl Relaying {
    pub(crate) fn start(
        caller: Caller,
        from: &NodeRef,
        publish: Publish,
        trust: &[Trust],
        cx: &mut Context,
    ) -> Result<Self, Problem> {
        cx.shared.positions.serve(Ring::Relay)?;
        // RELAY-2.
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
        cx.survey(Ring::Relay, holder::in_doubt(Ring::Relay, shards, &[], cx));
        Ok(Self { caller, reply: Results::default(), stage: Stage::FindingRelays(verdicts) })
    }

    pub(crate) fn resume(self, event: Event, cx: &mut Context) -> Option<Self> {
        let Self { caller, mut reply, stage } = self;
        let stage = match (stage, event) {
            (Stage::FindingRelays(verdicts), Event::Surveyed(relays)) => {
                let taken = relay(verdicts, &relays, &mut reply, cx);
                let taken: Vec<Placed> = taken
                    .iter()
                    .map(|record| Placed::believed(Ring::Storage, record, cx))
                    .collect();
                cx.survey(Ring::Storage, taken.iter().map(|placed| placed.shard.key()));
                Stage::FindingHolders(taken)
            }
            // RELAY-3.
            (Stage::FindingHolders(taken), Event::Surveyed(holders)) => {
                Stage::Storing(Spread::start(taken, holders, Opening::Store, cx))
            }
            (Stage::Storing(mut spread), Event::Reply(from, reply)) => {
                spread.on_reply(&from, reply, cx);
                Stage::Storing(spread)
            }
            _ => unreachable!("each stage waits for one kind of event"),
        };
        match stage {
            Stage::Storing(spread) if spread.is_done() => {
                spread.learn_levels(cx);
                cx.reply(caller, Ok(Reply::Results(reply)));
                None
            }
            stage => Some(Self { caller, reply, stage }),
        }
    }
}

/// Gives each record its result, and delivers and returns those that are taken (RELAY-1, BAL-8).
fn relay(
    verdicts: Vec<Result<Placed, Code>>,
    relays: &Survey,
    reply: &mut Results,
    cx: &mut Context,
) -> Vec<Record> {
    let (mut taken, mut subscribers) = (Vec::new(), BTreeMap::new());
    let mut by_subscriber: BTreeMap<BaseUrl, Vec<Record>> = BTreeMap::new();
    for verdict in verdicts {
        let verdict = verdict.and_then(|Placed { record, shard }| {
            let (q, own) = holder::count_self_holder(Ring::Relay, shard, relays, &[], reply, cx)?;
            let urls = subscribers.entry(shard.tag).or_insert_with(|| subscribed(shard.tag, cx));
            let bytes = record.size() * (cx.copies() + urls.len()) as u64;
            let flow = Flow { key: replica_keys(shard.key())[q], index: own.index, bytes };
            balance::carry(shard, flow, cx)
                .map_err(|wait| holder::refuse_for(wait, Code::Busy, reply))?;
            for url in urls {
                by_subscriber.entry(url.clone()).or_default().push(record.clone());
            }
            taken.push(record);
            Ok(())
        });
        reply.results.push(Outcome::from(verdict));
    }
    // RELAY-4.
    for (subscriber, records) in by_subscriber {
        match cx.shared.deliveries.get_mut(&subscriber) {
            Some(queued) => queued.extend(records.into_iter().take(MAX_QUEUED - queued.len())),
            None => deliver(subscriber, records, cx),
        }
    }
    taken
}

/// A `deliver` has ended. What waits for a subscriber that failed is left to its catching up.
pub(crate) fn on_delivered(subscriber: &BaseUrl, succeeded: bool, cx: &mut Context) {
    let mut queued = cx.shared.deliveries.remove(subscriber).unwrap_or_default();
    // The subscription may have ended while they waited (RELAY-5).
    let lease = |record: &Record| Ring::Relay.key(&record.tag);
    let mut follows = BTreeMap::new();
    queued.retain(|record| {
        *follows
            .entry(lease(record))
            .or_insert_with_key(|&tag| subscribed(tag, cx).contains(subscriber))
    });
    if succeeded && !queued.is_empty() {
        deliver(subscriber.clone(), queued, cx);
    }
}

/// RELAY-5.
fn subscribed(tag: Id, cx: &Context) -> Vec<BaseUrl> {
    let since = cx.live_since(Ring::Relay);
    let leases = cx.disk.in_range(Ring::Relay, Range::of_keys(tag, tag), since, usize::MAX);
    let live = leases.iter().filter(|r| r.statement == Statement::Subscription && !cx.blocks(r));
    live.map(|lease| lease.origin.url.clone()).collect()
}

fn deliver(subscriber: BaseUrl, mut records: Vec<Record>, cx: &mut Context) {
    let queued = records.split_off(records.len().min(MAX_BATCH));
    cx.shared.deliveries.insert(subscriber.clone(), queued);
    cx.send_as(JobId::Delivery, None, subscriber.into(), Deliver { records }.into());
}

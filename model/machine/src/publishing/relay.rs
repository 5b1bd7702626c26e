//! Passing posts on to holders and subscribers.

use std::collections::BTreeMap;

use tagring_spec::digest::Range;
use tagring_spec::message::{Deliver, Operation, Outcome, Reply, Results};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Domain, Endpoint, Id, NodeRef, Record, Ring, Shard, Statement};

use super::storing::Storing;
use crate::balance::{Balancer, Flow};
use crate::context::{Context, Progress};
use crate::disk::Shelf;
use crate::job::Job;
use crate::owners::Holders;
use crate::placement::{View, refuse_for};
use crate::records::{self, Admitted};
use crate::ring::Positions;
use crate::splitting::Placed;

/// One `publish`, from its arrival until the holders have answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Relaying {
    /// Until the node knows whether it is their relay.
    verdicts: Vec<Result<Placed, Code>>,
    reply: Results,
    storing: Option<Storing>,
}

impl Relaying {
    /// Only its origin may hand a record to a relay (RELAY-2).
    pub(crate) fn new(from: &NodeRef, level: u8, verdicts: Vec<Result<Admitted, Code>>) -> Self {
        let own = |Admitted { record, .. }| {
            let shard = Shard::of(Ring::Relay.key(&record.tag), level, record.id());
            if record.origin == *from {
                Ok(Placed { record, shard })
            } else {
                Err(Code::WrongOrigin)
            }
        };
        let verdicts = verdicts.into_iter().map(|verdict| own(verdict?)).collect();
        Self { verdicts, ..Self::default() }
    }

    pub(crate) fn start(self, job: &Job, positions: &Positions, cx: &mut Context) -> Self {
        let shards = self.verdicts.iter().flatten().map(|placed| placed.shard);
        View { ring: Ring::Relay, without: &[], positions }.find(job, shards, cx);
        self
    }

    /// Returns the reply at the end. That saves the origin from storing each record a second time.
    pub(crate) fn on(
        &mut self,
        job: &Job,
        news: Progress,
        positions: &Positions,
        balancer: &mut Balancer,
        cx: &mut Context,
    ) -> Option<Reply> {
        match (&mut self.storing, news) {
            (Some(storing), news) => storing.on(job, news, cx),
            (None, Progress::Found(relays)) => {
                let taken = self.take(&relays, positions, balancer, cx);
                self.storing = Some(Storing::start(job, taken, false, cx));
            }
            (None, Progress::Ended(_)) => {}
        }
        self.storing.take_if(|_| !cx.awaits(job))?.learn_levels(cx);
        Some(Reply::Results(std::mem::take(&mut self.reply)))
    }

    /// Gives each record its result, and delivers and returns those that are new (RELAY-1, BAL-8).
    fn take(
        &mut self,
        relays: &Holders,
        positions: &Positions,
        balancer: &mut Balancer,
        cx: &mut Context,
    ) -> Vec<Record> {
        let (view, reply) = (View { ring: Ring::Relay, without: &[], positions }, &mut self.reply);
        let (mut taken, mut by_tag) = (Vec::new(), BTreeMap::new());
        let mut deliveries: BTreeMap<NodeRef, Vec<Record>> = BTreeMap::new();
        for verdict in self.verdicts.drain(..) {
            let verdict = verdict.and_then(|Placed { record, shard }| {
                let (q, own) = view.count_self_holder(shard, relays, reply, cx)?;
                let to = by_tag.entry(shard.tag).or_insert_with(|| subscribers(shard.tag, cx));
                let bytes = record.size() * (cx.copies() + to.len()) as u64;
                let flow = Flow { key: replica_keys(shard.key())[q], index: own.index, bytes };
                let carried = balancer.carry(&record, shard, flow, cx);
                if !carried.map_err(|wait| refuse_for(wait, Code::Busy, reply))? {
                    return Ok(());
                }
                for subscriber in to {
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
}

/// A subscription may have ended while its records waited behind this delivery (RELAY-5).
pub(crate) fn on_delivered(subscriber: &Domain, to: Endpoint, cx: &mut Context) {
    let mut follows = BTreeMap::new();
    for (job, request) in cx.lanes.withdraw(to.clone(), Operation::Deliver) {
        let mut records = request.records().to_vec();
        records.retain(|record| {
            *follows.entry(record.place().key).or_insert_with(|| {
                let id = Statement::Subscription.record_id(&record.tag, subscriber);
                let lease = records::live(Shelf::Held(Ring::Relay), id, cx);
                lease.is_some_and(|lease| is_subscription(&lease, cx) && lease.origin.url == to.url)
            })
        });
        if !records.is_empty() {
            cx.lanes.put(&job, to.clone(), Deliver { records });
        }
    }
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

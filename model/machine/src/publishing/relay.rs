//! Passing posts on to holders and subscribers.

use std::collections::BTreeMap;

use tagring_spec::limits::{MAX_BATCH, MAX_RECEIPTED};
use tagring_spec::message::{Outcome, Publish, Reply, Results};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, NodeRef, Record, Ring, Shard};

use super::storing::Storing;
use crate::balance::{Balancer, Flow};
use crate::context::{Context, Progress};
use crate::delivery::{Delivery, leases};
use crate::job::Job;
use crate::owners::Holders;
use crate::placement::{View, refuse_for};
use crate::records::Admitted;
use crate::ring::Positions;
use crate::splitting::Placed;

/// One `publish`, from its arrival until the holders have answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Relaying {
    /// Until the node knows whether it is their relay.
    verdicts: Vec<Result<Placed, Code>>,
    nonce: Option<Id>,
    reply: Results,
    storing: Option<Storing>,
}

impl Relaying {
    /// Only its origin may hand a record to a relay (RELAY-2).
    pub(crate) fn new(
        from: &NodeRef,
        &Publish { level, nonce, .. }: &Publish,
        verdicts: Vec<Result<Admitted, Code>>,
    ) -> Self {
        let own = |Admitted { record, .. }| {
            let shard = Shard::of(Ring::Relay.key(&record.tag), level, record.id());
            if record.origin == *from {
                Ok(Placed { record, shard })
            } else {
                Err(Code::WrongOrigin)
            }
        };
        let verdicts = verdicts.into_iter().map(|verdict| own(verdict?)).collect();
        Self { verdicts, nonce, ..Self::default() }
    }

    pub(crate) fn start(self, job: &Job, positions: &Positions, cx: &mut Context) -> Self {
        let shards = self.verdicts.iter().flatten().map(|placed| placed.shard);
        View { ring: Ring::Relay, without: &[], positions }.find(job, shards, cx);
        self
    }

    /// Returns the reply at the end, so that it has the holders' receipts (RELAY-6).
    pub(crate) fn on(
        &mut self,
        job: &Job,
        news: Progress,
        positions: &Positions,
        balancer: &mut Balancer,
        delivery: &mut Delivery,
        cx: &mut Context,
    ) -> Option<Reply> {
        match (&mut self.storing, news) {
            (Some(storing), news) => storing.on(job, news, cx),
            (None, Progress::Found(relays)) => {
                let taken = self.take(&relays, positions, balancer, delivery, cx);
                self.storing = Some(Storing::start(job, taken, self.nonce, Vec::new(), cx));
            }
            (None, Progress::Ended(_)) => {}
        }
        if let Some(storing) = self.storing.as_mut().filter(|_| !cx.awaits(job)) {
            storing.correct_guess(job, cx);
        }
        let storing = self.storing.take_if(|_| !cx.awaits(job))?;
        storing.learn_levels(cx);
        let mut named = 0;
        for receipt in storing.receipts.into_iter().take(MAX_BATCH) {
            named += receipt.entries.len();
            self.reply.receipts.extend((named <= MAX_RECEIPTED).then_some(receipt));
        }
        Some(Reply::Results(std::mem::take(&mut self.reply)))
    }

    /// Gives each record its result, and delivers and returns those that are new (RELAY-1, BAL-8).
    fn take(
        &mut self,
        relays: &Holders,
        positions: &Positions,
        balancer: &mut Balancer,
        delivery: &mut Delivery,
        cx: &mut Context,
    ) -> Vec<Record> {
        let (view, reply) = (View { ring: Ring::Relay, without: &[], positions }, &mut self.reply);
        let (mut taken, mut by_tag) = (Vec::new(), BTreeMap::new());
        for verdict in self.verdicts.drain(..) {
            let verdict = verdict.and_then(|Placed { record, shard }| {
                let (q, own) = view.count_self_holder(shard, relays, reply, cx)?;
                let (served, _, new) = by_tag.entry(shard.tag).or_insert_with(|| {
                    let leases = leases(shard.tag, cx);
                    (delivery.served(shard.tag, &leases), leases, Vec::new())
                });
                let bytes = record.size() * (cx.copies() + *served) as u64;
                let flow = Flow { key: replica_keys(shard.key())[q], index: own.index, bytes };
                let carried = balancer.carry(&record, shard, flow, cx);
                if !carried.map_err(|wait| refuse_for(wait, Code::Busy, reply))? {
                    return Ok(());
                }
                new.push(record.clone());
                taken.push(record);
                Ok(())
            });
            reply.results.push(Outcome::from(verdict));
        }
        for (tag, (_, leases, new)) in by_tag.into_iter().filter(|(_, (.., new))| !new.is_empty()) {
            delivery.deliver(tag, new, &leases, cx);
        }
        taken
    }
}

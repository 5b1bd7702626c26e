//! Delivering to subscribers, and again after a failure (RELAY-4, RELAY-5, RELAY-7).

use std::collections::BTreeMap;

use tagring_spec::digest::Range;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Deliver, Operation};
use tagring_spec::{Domain, Id, Millis, NodeRef, Record, Ring, Statement};

use crate::context::Context;
use crate::disk::Shelf;
use crate::job::Job;
use crate::lanes::Ended;
use crate::records;

/// How often a record is sent again: soon, and then in each round.
const MAX_RETRIES: u8 = 12;
const FIRST_WAIT: Millis = 5000;
const MAX_UNDELIVERED: usize = 65_536;

/// The origins of the live subscriptions that the node holds for a tag.
pub(super) fn subscribers(tag: Id, cx: &Context) -> Vec<NodeRef> {
    let since = cx.live_since(Ring::Relay);
    let leases = cx.disk.in_range(Ring::Relay, Range::of_keys(tag, tag), since, usize::MAX);
    let live = leases.iter().filter(|lease| is_subscription(lease, cx));
    live.map(|lease| lease.origin.clone()).collect()
}

pub(super) fn deliver(to: &NodeRef, records: &[Record], cx: &mut Context) {
    for batch in records.chunks(MAX_BATCH) {
        let job = Job::Delivery(to.domain.clone());
        cx.lanes.put(&job, to.url.clone().into(), Deliver { records: batch.to_vec() });
    }
}

pub(crate) fn on_delivered(subscriber: &Domain, ended: Ended, cx: &mut Context) {
    let to = NodeRef { domain: subscriber.clone(), url: ended.to.url.clone() };
    for record in ended.request.records() {
        let (undelivered, name) = (&mut cx.agenda.undelivered, (to.clone(), record.id()));
        let last = undelivered.get(&name).map(|(last, _)| last.version);
        if ended.reply.is_some() && last.is_some_and(|last| last <= record.version) {
            undelivered.remove(&name);
        } else if ended.reply.is_none()
            && last < Some(record.version)
            && undelivered.len() < MAX_UNDELIVERED
        {
            undelivered.insert(name, (record.clone(), 0));
            cx.agenda.wake(cx.now + FIRST_WAIT);
        }
    }
    // A subscription may have ended while its records waited behind this delivery.
    let waiting = cx.lanes.withdraw(ended.to, Operation::Deliver);
    let records = waiting.iter().flat_map(|(_, request)| request.records()).cloned();
    deliver(&to, &followed(&to, records.collect(), cx), cx);
}

/// Sends again what has failed. Before the next round, that is only what has failed once.
pub(crate) fn redeliver(is_early: bool, cx: &mut Context) {
    let mut due: BTreeMap<NodeRef, Vec<Record>> = BTreeMap::new();
    cx.agenda.undelivered.retain(|(to, _), (record, retries)| {
        if !is_early || *retries == 0 {
            *retries += 1;
            if *retries <= MAX_RETRIES {
                due.entry(to.clone()).or_default().push(record.clone());
            }
        }
        // The last retry may still be under way, and its failure must not count as a first.
        *retries < 2 * MAX_RETRIES
    });
    for (to, mut records) in due {
        records.retain(|record| !record.expired(cx.now));
        deliver(&to, &followed(&to, records, cx), cx);
    }
}

/// Those of the records whose tags a node still follows.
fn followed(by: &NodeRef, mut records: Vec<Record>, cx: &Context) -> Vec<Record> {
    let mut follows = BTreeMap::new();
    records.retain(|record| {
        *follows.entry(record.place().key).or_insert_with(|| {
            let id = Statement::Subscription.record_id(&record.tag, &by.domain);
            let lease = records::live(Shelf::Held(Ring::Relay), id, cx);
            lease.is_some_and(|lease| is_subscription(&lease, cx) && lease.origin.url == by.url)
        })
    });
    records
}

fn is_subscription(lease: &Record, cx: &Context) -> bool {
    lease.statement == Statement::Subscription && !cx.blocks(lease)
}

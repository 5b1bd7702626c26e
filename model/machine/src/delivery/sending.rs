//! Whom a relay has to deliver to, and putting a delivery on its way.

use std::sync::Arc;

use tagring_spec::digest::Range;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::Deliver;
use tagring_spec::{Batch, Id, NodeRef, Record, Ring, Statement, Tag};

use crate::context::Context;
use crate::disk::Shelf;
use crate::job::Job;
use crate::records;

/// The live subscriptions that the node holds for the tag with this key.
pub(crate) fn leases(tag: Id, cx: &Context) -> Vec<Record> {
    let since = cx.live_since(Ring::Relay);
    let mut leases = cx.disk.in_range(Ring::Relay, Range::of_keys(tag, tag), since, usize::MAX);
    leases.retain(|lease| is_subscription(lease, cx));
    leases
}

pub(super) fn holds_lease(of: &NodeRef, tag: &Tag, cx: &Context) -> bool {
    let id = Statement::Subscription.record_id(tag, &of.domain);
    let lease = records::live(Shelf::Held(Ring::Relay), id, cx);
    lease.is_some_and(|lease| is_subscription(&lease, cx) && lease.origin.url == of.url)
}

pub(super) fn send_records(to: &NodeRef, records: &[Record], cx: &mut Context) {
    records.chunks(MAX_BATCH).for_each(|records| send(to, records.to_vec().into(), cx));
}

pub(super) fn send_batch(to: &NodeRef, batch: &Arc<Batch>, records: &[Record], cx: &mut Context) {
    send(to, Deliver { records: records.to_vec(), batches: vec![batch.clone()] }, cx);
}

pub(super) fn send(to: &NodeRef, request: Deliver, cx: &mut Context) {
    cx.lanes.put(&Job::Delivery(to.domain.clone()), to.url.clone().into(), request);
}

fn is_subscription(lease: &Record, cx: &Context) -> bool {
    lease.statement == Statement::Subscription && !cx.blocks(lease)
}

//! Getting a relay's records to the subscribers: directly, or through a feed (RELAY-4, RELAY-5,
//! RELAY-7, and the chapter "Feeds").

mod feed;
mod following;
mod sending;
mod tree;

use std::collections::BTreeMap;

use feed::Feed;
pub(crate) use following::Following;
pub(crate) use sending::leases;
use sending::{holds_lease, send, send_records};
use tagring_spec::message::{Deliver, Missed, Operation, Reply, Request};
use tagring_spec::{Batch, Code, Domain, Id, Millis, NodeRef, Problem, Record, Ring, Tag};

use crate::context::Context;
use crate::lanes::Ended;

/// How often a record is sent again: soon, and then in each round.
const MAX_RETRIES: u8 = 12;
const FIRST_WAIT: Millis = 5000;
const MAX_UNDELIVERED: usize = 65_536;
/// Further tags are delivered directly.
const MAX_FEEDS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Delivery {
    /// The node's own, by their tags' keys.
    feeds: BTreeMap<Id, Feed>,
    pub(crate) following: Following,
}

impl Delivery {
    /// How many of these subscribers the relay serves itself.
    pub(crate) fn served(&self, tag: Id, leases: &[Record]) -> usize {
        self.feeds.get(&tag).map_or(leases.len(), |feed| feed.direct(leases).count())
    }

    /// Sends records that the relay has taken under the tag with this key. There is at least one.
    pub(crate) fn deliver(
        &mut self,
        tag: Id,
        records: Vec<Record>,
        to: &[Record],
        cx: &mut Context,
    ) {
        let is_hot = cx.config.forward.is_some_and(|fan_out| to.len() > fan_out.direct);
        if is_hot && self.feeds.len() < MAX_FEEDS {
            self.feeds.entry(tag).or_insert_with(|| Feed::new(records[0].tag.clone(), cx));
        }
        match self.feeds.get_mut(&tag) {
            Some(feed) => feed.append(records, to, cx),
            None => to.iter().for_each(|lease| send_records(&lease.origin, &records, cx)),
        }
    }

    pub(crate) fn tend_feeds(&mut self, cx: &mut Context) {
        self.feeds.retain(|_, feed| feed.on_round(cx));
    }

    /// A `forward` has ended.
    pub(crate) fn on_forwarded(&mut self, tag: Id, to: &Domain, ended: &Ended, cx: &mut Context) {
        if let Some(feed) = self.feeds.get_mut(&tag) {
            feed.on_forwarded(
                &NodeRef { domain: to.clone(), url: ended.to.url.clone() },
                ended,
                cx,
            );
        }
    }

    /// FEED-5.
    pub(crate) fn on_missed(
        &mut self,
        from: &NodeRef,
        Missed { tag, after }: &Missed,
        cx: &mut Context,
    ) -> Result<(), Problem> {
        let Some(feed) = self.feeds.get_mut(&Ring::Relay.key(tag)) else {
            return Err(Code::NotFound.because("this node runs no feed for the tag"));
        };
        if !holds_lease(from, tag, cx) {
            return Err(Code::NotSubscribed.because("the sender has no live subscription here"));
        }
        feed.on_missed(from, *after, cx)
    }

    pub(crate) fn on_delivered(&mut self, subscriber: &Domain, ended: Ended, cx: &mut Context) {
        let to = NodeRef { domain: subscriber.clone(), url: ended.to.url.clone() };
        let Request::Deliver(Deliver { records, batches }) = &ended.request else { return };
        records.iter().for_each(|record| note_result(&to, record, ended.reply.is_some(), cx));
        let forwards = match ended.message() {
            Some(Reply::Results(reply)) => Some(reply.forwards),
            _ => None,
        };
        for batch in batches.iter().filter(|batch| batch.relay == cx.config.node) {
            if let Some(feed) = self.feeds.get_mut(&Ring::Relay.key(&batch.tag)) {
                feed.on_delivered(&to, batch.number, forwards, cx);
            }
        }
        // A subscription may have ended while its records waited behind this delivery.
        for (_, waiting) in cx.lanes.withdraw(ended.to, Operation::Deliver) {
            let Request::Deliver(mut request) = waiting else { continue };
            self.keep_wanted(&to, &mut request, cx);
            if request != Deliver::default() {
                send(&to, request, cx);
            }
        }
    }

    /// Sends again what has failed. Before the next round, that is only what has failed once.
    pub(crate) fn redeliver(&self, is_early: bool, cx: &mut Context) {
        let mut due: BTreeMap<NodeRef, Deliver> = BTreeMap::new();
        cx.agenda.undelivered.retain(|(to, _), (record, retries)| {
            if !is_early || *retries == 0 {
                *retries += 1;
                if *retries <= MAX_RETRIES {
                    due.entry(to.clone()).or_default().records.push(record.clone());
                }
            }
            // The last retry may still be under way, and its failure must not count as a first.
            *retries < 2 * MAX_RETRIES
        });
        for (to, mut request) in due {
            request.records.retain(|record| !record.expired(cx.now));
            self.keep_wanted(&to, &mut request, cx);
            send_records(&to, &request.records, cx);
        }
    }

    /// Leaves out the tags for which the node no longer has this subscriber's subscription.
    fn keep_wanted(&self, by: &NodeRef, request: &mut Deliver, cx: &Context) {
        // A group ends with its feed, but is still owed the batches that came before (FEED-11).
        let is_owed = |batch: &Batch| {
            batch.relay != cx.config.node
                && self.following.has_ended(batch)
                && cx.disk.follow(&batch.tag).is_some()
        };
        let owed = request.batches.iter().filter(|batch| is_owed(batch));
        let mut known: BTreeMap<_, _> = owed.map(|batch| (batch.tag.clone(), true)).collect();
        let mut is_wanted = |tag: &Tag| {
            let ask = || self.following.serves(by, tag, cx) || holds_lease(by, tag, cx);
            *known.entry(tag.clone()).or_insert_with(ask)
        };
        request.records.retain(|record| is_wanted(&record.tag));
        request.batches.retain(|batch| is_wanted(&batch.tag));
    }
}

fn note_result(to: &NodeRef, record: &Record, is_answered: bool, cx: &mut Context) {
    let (undelivered, name) = (&mut cx.agenda.undelivered, (to.clone(), record.id()));
    let last = undelivered.get(&name).map(|(last, _)| last.version);
    if is_answered && last.is_some_and(|last| last <= record.version) {
        undelivered.remove(&name);
    } else if !is_answered && last < Some(record.version) && undelivered.len() < MAX_UNDELIVERED {
        undelivered.insert(name, (record.clone(), 0));
        cx.agenda.wake(cx.now + FIRST_WAIT);
    }
}

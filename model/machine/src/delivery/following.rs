//! Watching other relays' feeds, and passing their batches on (FEED-7, FEED-8, FEED-10 to FEED-12).

use std::collections::BTreeMap;
use std::sync::Arc;

use tagring_spec::limits::{DAY, MAX_AHEAD, MAX_DEPTH};
use tagring_spec::message::{Deliver, Forward, Missed, Outcome, Results};
use tagring_spec::{BaseUrl, Batch, Code, Id, Millis, NodeRef, Problem, Record, Tag};

use super::sending::send_batch;
use crate::context::Context;
use crate::job::Job;
use crate::records::Admitted;

/// Anyone can sign batches. A further feed of a tag is not watched, and so is like none.
const MAX_WATCHES_OF_A_TAG: usize = 128;
const MAX_GROUPS: usize = 1024;
const HOUR: Millis = DAY / 24;
/// What a batch counts for besides its records, so that heartbeats are not free.
const BATCH_SIZE: u64 = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Following {
    /// By tag and relay. No tag has an empty map.
    watches: BTreeMap<Tag, BTreeMap<BaseUrl, Watch>>,
    /// The hour in which the node last passed something on, and how much it has been asked to in it.
    spent: (u64, u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Watch {
    /// The node has had all batches up to this one, and these later ones, each with its `within_ms`.
    number: u64,
    later: BTreeMap<u64, Millis>,
    /// When the next one is due.
    due: Millis,
    has_asked: bool,
    /// The subscriptions that the node serves, and its depth if there are any.
    group: Vec<Record>,
    depth: u8,
}

impl Following {
    pub(crate) fn watches(&self, tag: &Tag) -> bool {
        self.watches.contains_key(tag)
    }

    pub(crate) fn groups(&self, tag: &Tag) -> impl Iterator<Item = &[Record]> {
        self.watches.get(tag).into_iter().flat_map(BTreeMap::values).map(|watch| &watch.group[..])
    }

    /// Whether the node no longer watches this batch's feed.
    pub(super) fn has_ended(&self, batch: &Batch) -> bool {
        !self.watches.get(&batch.tag).is_some_and(|of_tag| of_tag.contains_key(&batch.relay.url))
    }

    pub(super) fn serves(&self, subscriber: &NodeRef, tag: &Tag, cx: &Context) -> bool {
        self.groups(tag)
            .flatten()
            .any(|lease| lease.origin == *subscriber && !lease.expired(cx.now))
    }

    /// Takes the batches that count. `capacity` is what the node may pass on in a day.
    pub(crate) fn on_deliver(&mut self, request: &Deliver, capacity: u64, cx: &mut Context) {
        if request.batches.is_empty() {
            return;
        }
        let hash = |record| (Batch::hash(record, &cx.config.network.name), record);
        let by_hash: BTreeMap<Id, &Record> = request.records.iter().map(hash).collect();
        for batch in &request.batches {
            let listed = |hash| by_hash.get(hash).copied().filter(|record| record.tag == batch.tag);
            let records = batch.hashes.iter().map(|hash| listed(hash).cloned());
            if let (Some(records), Some(_)) = (records.collect(), cx.disk.follow(&batch.tag)) {
                self.on_batch(batch, records, capacity, cx);
            }
        }
    }

    pub(crate) fn on_forward(
        &mut self,
        relay: &NodeRef,
        Forward { tag, depth, .. }: &Forward,
        verdicts: Vec<Result<Admitted, Code>>,
        capacity: u64,
        cx: &Context,
    ) -> Result<Results, Problem> {
        let all = self.watches.values().flat_map(BTreeMap::values);
        let is_full = all.filter(|watch| !watch.group.is_empty()).count() >= MAX_GROUPS
            || !has_room(&mut self.spent, 0, capacity, cx);
        let of_tag = self.watches.get_mut(tag);
        let Some(of_tag) = of_tag.filter(|watches| watches.contains_key(&relay.url)) else {
            return Err(Code::NotSubscribed.because("this node watches no such feed"));
        };
        let is_taken = of_tag.iter().any(|(url, it)| *url != relay.url && !it.group.is_empty());
        if !verdicts.is_empty() && (is_full || is_taken) {
            return Err(Code::Busy.because("this node forwards as much as it can"));
        }
        let (watch, mut results) = (of_tag.entry(relay.url.clone()).or_default(), Vec::new());
        (watch.group, watch.depth) = (Vec::new(), *depth);
        for verdict in verdicts {
            results.push(Outcome::from(verdict.map(|Admitted { record, .. }| {
                if watch.group.iter().all(|other| other.origin != record.origin) {
                    watch.group.push(record);
                }
            })));
        }
        Ok(results.into())
    }

    /// Asks for the batches that are overdue, and gives up the feeds for which that has not helped.
    pub(crate) fn check(&mut self, cx: &mut Context) {
        self.watches.retain(|tag, of_tag| {
            of_tag.retain(|relay, watch| watch.check(tag, relay, cx));
            !of_tag.is_empty() && cx.disk.follow(tag).is_some()
        });
    }

    /// A `missed` has ended.
    pub(crate) fn on_asked(
        &mut self,
        tag: &Tag,
        relay: &BaseUrl,
        is_answered: bool,
        cx: &mut Context,
    ) {
        let Some(watch) = self.watch(tag, relay).filter(|watch| watch.has_asked) else { return };
        if is_answered {
            watch.due = cx.now;
            cx.agenda.wake(watch.deadline(cx));
        } else {
            self.end(tag, relay);
            on_break(tag, cx);
        }
    }

    /// Makes the next batch of each feed overdue.
    pub(crate) fn run_out(&mut self) {
        self.watches.values_mut().flat_map(BTreeMap::values_mut).for_each(|watch| watch.due = 0);
    }

    fn on_batch(
        &mut self,
        batch: &Arc<Batch>,
        mut records: Vec<Record>,
        capacity: u64,
        cx: &mut Context,
    ) {
        let (tag, relay) = (&batch.tag, &batch.relay.url);
        let Some(watch) = self.watches.get_mut(tag).and_then(|of_tag| of_tag.get_mut(relay)) else {
            return self.start(batch, cx);
        };
        if batch.number > watch.number + MAX_AHEAD {
            self.end(tag, relay);
            on_break(tag, cx);
            return self.start(batch, cx);
        } else if batch.number <= watch.number || watch.later.contains_key(&batch.number) {
            return;
        }
        watch.group.retain(|lease| !lease.expired(cx.now));
        if !watch.group.is_empty() {
            records.retain(|record| !cx.blocks(record));
            let size = BATCH_SIZE + records.iter().map(Record::size).sum::<u64>();
            if !has_room(&mut self.spent, size * watch.group.len() as u64, capacity, cx) {
                watch.group.clear();
            }
            watch.group.iter().for_each(|lease| send_batch(&lease.origin, batch, &records, cx));
        }
        if !watch.take(batch, cx) {
            self.end(tag, relay);
        }
    }

    fn start(&mut self, batch: &Batch, cx: &Context) {
        if batch.within_ms == 0 {
            return;
        }
        let of_tag = self.watches.entry(batch.tag.clone()).or_default();
        if of_tag.len() < MAX_WATCHES_OF_A_TAG {
            let (number, due) = (batch.number, cx.now + batch.within_ms);
            of_tag.insert(batch.relay.url.clone(), Watch { number, due, ..Watch::default() });
        }
    }

    fn watch(&mut self, tag: &Tag, relay: &BaseUrl) -> Option<&mut Watch> {
        self.watches.get_mut(tag)?.get_mut(relay)
    }

    fn end(&mut self, tag: &Tag, relay: &BaseUrl) {
        let of_tag = self.watches.entry(tag.clone()).or_default();
        of_tag.remove(relay);
        if of_tag.is_empty() {
            self.watches.remove(tag);
        }
    }
}

impl Watch {
    /// Notes a batch that is new. Returns whether the feed goes on.
    fn take(&mut self, batch: &Batch, cx: &mut Context) -> bool {
        self.later.insert(batch.number, batch.within_ms);
        while let Some(within_ms) = self.later.remove(&(self.number + 1)) {
            if within_ms == 0 {
                return false;
            }
            (self.number, self.due, self.has_asked) = (self.number + 1, cx.now + within_ms, false);
        }
        if !self.later.is_empty() {
            self.due = self.due.min(cx.now);
            cx.agenda.wake(self.deadline(cx));
        }
        true
    }

    /// Returns false if the feed is broken.
    fn check(&mut self, tag: &Tag, relay: &BaseUrl, cx: &mut Context) -> bool {
        // The clock may have been ahead when it was set.
        self.due = self.due.min(cx.now + DAY);
        let (deadline, job) = (self.deadline(cx), Job::Missed(tag.clone(), relay.clone()));
        if cx.now < deadline {
            if deadline < cx.now + cx.config.parameters.round_ms {
                cx.agenda.wake(deadline);
            }
        } else if !cx.awaits(&job) {
            if std::mem::replace(&mut self.has_asked, true) {
                on_break(tag, cx);
                return false;
            }
            cx.lanes.put(
                &job,
                relay.clone().into(),
                Missed { tag: tag.clone(), after: self.number },
            );
        }
        true
    }

    /// Later the deeper the node is, so that one `missed` mends all that lie behind a forwarder.
    fn deadline(&self, cx: &Context) -> Millis {
        let depth = if self.group.is_empty() { MAX_DEPTH + 1 } else { self.depth };
        self.due + 2 * u64::from(depth) * cx.config.parameters.timeout_ms
    }
}

/// In two rounds, since a post that the relay has just taken may not be stored yet.
fn on_break(tag: &Tag, cx: &mut Context) {
    cx.agenda.on_gap(tag, 2);
}

/// Counts these bytes, and says whether they fit the hour's share. A day touches 25 hours.
fn has_room(spent: &mut (u64, u64), bytes: u64, capacity: u64, cx: &Context) -> bool {
    let hour = cx.now / HOUR;
    *spent = (hour, bytes + if spent.0 == hour { spent.1 } else { 0 });
    spent.1 <= capacity / 25
}

//! Which subscriptions a relay has handed over, and what a forwarder sends (chapter "Feeds").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::Passed;
use tagring_spec::message::{Deliver, Forward, Operation, Outcome, Reply, Request};
use tagring_spec::{BaseUrl, Statement, Tag};

use crate::relay::subscribers;
use crate::step::Seen;
use crate::walks::Awaits;
use crate::{Duty, Rule};

/// The subscribers of each group, by its tag and by the node at the other end of its `forward`.
type Groups = BTreeMap<(Tag, BaseUrl), BTreeSet<BaseUrl>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Feeds {
    handed_over: Groups,
    accepted: Groups,
    passed: Passed,
    /// By tag: the highest number of a batch that the node has sent as a relay.
    sent: BTreeMap<Tag, u64>,
    /// The batches that followers have asked for, each with its tag and receiver.
    owed: BTreeSet<(Tag, u64, BaseUrl)>,
    is_regrouping: bool,
}

impl Feeds {
    pub(crate) fn judge(&mut self, seen: &Seen) {
        if let Some((asked, Some(reply))) = &seen.heard
            && let Request::Forward(group) = &asked.request
        {
            set(&mut self.handed_over, &asked.to.url, group, reply);
        }
        for served in &seen.served {
            if let (Request::Forward(group), Ok(reply)) = (&served.got.request, served.reply) {
                set(&mut self.accepted, &served.got.from.url, group, reply);
                self.passed = Passed::default();
            }
            if let (Request::Missed(missed), Ok(_)) = (&served.got.request, served.reply)
                && self.sent.get(&missed.tag).is_some_and(|&last| missed.after < last)
            {
                self.owed.insert((
                    missed.tag.clone(),
                    missed.after + 1,
                    served.got.from.url.clone(),
                ));
            }
        }
        for (to, request) in &seen.sent {
            match request {
                Request::Forward(group) => {
                    self.handed_over.remove(&(group.tag.clone(), to.url.clone()));
                }
                Request::Deliver(deliver) => {
                    let breach = self.passed.repeated(&seen.setup.node, &to.url, deliver);
                    seen.breaches.borrow_mut().extend(breach);
                    self.note_own_batches(seen, &to.url, deliver);
                }
                _ => {}
            }
        }
        self.owed.retain(|(tag, _, to)| {
            !matches!(&seen.heard, Some((asked, None)) if asked.to.url == *to)
                && subscribers(seen, seen.after, tag).contains(to)
        });
        self.is_regrouping |= seen.duty == Some(Duty::Regrouping);
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        for (.., to) in
            self.owed.extract_if(.., |(.., to)| !awaits(&[Operation::Deliver], Some(to)))
        {
            seen.breach(
                Rule::Resending,
                format!("does not send {to} the batch that it has missed"),
            );
        }
        // Groups that are changing already get their turn when that has ended.
        if !std::mem::take(&mut self.is_regrouping) || awaits(&[Operation::Forward], None) {
            return;
        }
        for ((tag, forwarder), group) in &self.handed_over {
            let gone = seen.after.disk.held.values().find(|record| {
                record.statement == Statement::Unsubscription
                    && record.tag == *tag
                    && group.contains(&record.origin.url)
            });
            if let Some(gone) = gone.filter(|_| {
                self.sent.contains_key(tag)
                    && subscribers(seen, seen.after, tag).contains(forwarder)
            }) {
                let how = format!(
                    "leaves {} in the group of {forwarder}, although it has unsubscribed",
                    gone.origin.url
                );
                seen.breach(Rule::Regrouping, how);
            }
        }
    }

    /// Those that the node has agreed to serve in the feed of this tag and relay.
    pub(crate) fn group(&self, feed: &(Tag, BaseUrl)) -> impl Iterator<Item = &BaseUrl> + use<'_> {
        self.accepted.get(feed).into_iter().flatten()
    }

    fn note_own_batches(&mut self, seen: &Seen, to: &BaseUrl, deliver: &Deliver) {
        for batch in deliver.batches.iter().filter(|batch| batch.relay == seen.setup.node) {
            self.owed.remove(&(batch.tag.clone(), batch.number, to.clone()));
            let last = self.sent.entry(batch.tag.clone()).or_default();
            *last = batch.number.max(*last);
            if batch.within_ms == 0 {
                self.sent.remove(&batch.tag);
                self.handed_over.retain(|(tag, _), _| *tag != batch.tag);
            }
        }
    }

    /// The feeds in which the node has agreed to serve anyone.
    pub(crate) fn accepted(&self) -> impl Iterator<Item = &(Tag, BaseUrl)> {
        self.accepted.keys()
    }

    /// Each forwarder in the node's own feed of a tag, with each subscriber that it has accepted.
    pub(crate) fn handed_over(&self, tag: &Tag) -> impl Iterator<Item = (&BaseUrl, &BaseUrl)> {
        let groups = self.handed_over.iter().filter(move |((its, _), _)| its == tag);
        groups.flat_map(|((_, forwarder), group)| group.iter().map(move |url| (forwarder, url)))
    }

    pub(crate) fn is_handed_over(&self, tag: &Tag, subscriber: &BaseUrl) -> bool {
        has(&self.handed_over, tag, subscriber)
    }

    pub(crate) fn serves(&self, tag: &Tag, subscriber: &BaseUrl) -> bool {
        has(&self.accepted, tag, subscriber)
    }
}

fn set(groups: &mut Groups, other: &BaseUrl, group: &Forward, reply: &Reply) {
    let Reply::Results(reply) = reply else { return };
    let taken =
        group.subscriptions.iter().zip(&reply.results).filter(|(_, it)| **it == Outcome::Ok);
    let subscribers = taken.map(|(lease, _)| lease.origin.url.clone()).collect();
    groups.insert((group.tag.clone(), other.clone()), subscribers);
    groups.retain(|_, subscribers| !subscribers.is_empty());
}

fn has(groups: &Groups, tag: &Tag, subscriber: &BaseUrl) -> bool {
    groups.iter().any(|((its, _), subscribers)| its == tag && subscribers.contains(subscriber))
}

//! Which subscriptions a relay has handed over, and what a forwarder sends (chapter "Feeds").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Deliver, Forward, Outcome, Reply, Request};
use tagring_spec::{BaseUrl, NodeRef, Tag};

use crate::step::Seen;
use crate::{Breach, Rule};

/// The subscribers of each group, by its tag and by the node at the other end of its `forward`.
type Groups = BTreeMap<(Tag, BaseUrl), BTreeSet<BaseUrl>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Feeds {
    handed_over: Groups,
    accepted: Groups,
    passed: Passed,
}

/// The relay, the tag, the number and the receiver of each batch that the node has passed on since
/// it last took a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Passed(BTreeSet<(BaseUrl, Tag, u64, BaseUrl)>);

impl Passed {
    /// Notes a delivery by the node `own`.
    pub(crate) fn repeated(
        &mut self,
        own: &NodeRef,
        to: &BaseUrl,
        deliver: &Deliver,
    ) -> Option<Breach> {
        for batch in deliver.batches.iter().filter(|batch| batch.relay != *own) {
            let name = (batch.relay.url.clone(), batch.tag.clone(), batch.number, to.clone());
            if !self.0.insert(name) {
                let how = format!("sends {to} a batch again");
                return Some(Breach { rule: Rule::ForwardedOnce, how });
            }
        }
        None
    }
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
        }
        for (to, request) in &seen.sent {
            match request {
                Request::Forward(group) => {
                    self.handed_over.remove(&(group.tag.clone(), to.url.clone()));
                }
                Request::Deliver(deliver) => {
                    let breach = self.passed.repeated(&seen.setup.node, &to.url, deliver);
                    seen.breaches.borrow_mut().extend(breach);
                }
                _ => {}
            }
        }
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

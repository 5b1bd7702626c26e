//! Which subscriptions a relay has handed over, and what a forwarder sends (chapter "Feeds").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Forward, Outcome, Reply, Request};
use tagring_spec::{BaseUrl, Tag};

use crate::Rule;
use crate::step::Seen;

/// The subscribers of each group, by its tag and by the node at the other end of its `forward`.
type Groups = BTreeMap<(Tag, BaseUrl), BTreeSet<BaseUrl>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Feeds {
    handed_over: Groups,
    accepted: Groups,
    /// The relay, the number and the receiver of each batch that the node has passed on since it
    /// last took a group.
    passed: BTreeSet<(BaseUrl, u64, BaseUrl)>,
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
                self.passed.clear();
            }
        }
        for (to, request) in &seen.sent {
            match request {
                Request::Forward(group) => {
                    self.handed_over.remove(&(group.tag.clone(), to.url.clone()));
                }
                Request::Deliver(deliver) => {
                    for batch in deliver.batches.iter().filter(|it| it.relay != seen.setup.node) {
                        if !self.passed.insert((
                            batch.relay.url.clone(),
                            batch.number,
                            to.url.clone(),
                        )) {
                            seen.breach(
                                Rule::ForwardedOnce,
                                format!("sends {} a batch again", to.url),
                            );
                        }
                    }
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

//! How a relay numbers its batches and makes its groups, and which groups a follower takes.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Forward, Missed, Reply, Request};
use tagring_spec::{BaseUrl, Batch, Id, Tag};

use super::Moment;
use super::deadlines::Deadlines;
use crate::Rule;
use crate::relay::subscribers;
use crate::step::{Seen, Served};

/// How many batches a relay has to keep.
const KEPT: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Batches {
    /// For each of the node's own feeds: the hashes of its batches, by number.
    sent: BTreeMap<Tag, BTreeMap<u64, Vec<Id>>>,
    /// Those to which the node has itself sent a batch, and those whose last reply lacked `forwards`.
    greeted: BTreeSet<(Tag, BaseUrl)>,
    leaves: BTreeSet<BaseUrl>,
    missed: Deadlines<(Tag, u64, BaseUrl)>,
    /// The feeds whose groups are out of order.
    disordered: Deadlines<Tag>,
}

impl Batches {
    pub(super) fn judge(&mut self, now: Moment) {
        let seen = now.seen;
        if !seen.setup.forwards {
            return;
        }
        for (.., to) in self.missed.overdue(now) {
            seen.breach(Rule::Resending, format!("has not sent {to} all that it has missed"));
        }
        for tag in self.disordered.overdue(now) {
            seen.breach(Rule::Groups, disorder(now, &tag).unwrap_or_default());
        }
        for served in &seen.served {
            match &served.got.request {
                Request::Missed(missed) => self.judge_missed(now, served, missed),
                Request::Forward(group) => judge_taking(now, served, group),
                _ => {}
            }
        }
        match &seen.heard {
            Some((asked, Some(Reply::Results(reply)))) if has_batch(&asked.request) => {
                self.leaves.remove(&asked.to.url);
                self.leaves.extend((!reply.forwards).then(|| asked.to.url.clone()));
            }
            Some((asked, None)) => self.missed.settle(|(.., to)| *to == asked.to.url),
            _ => {}
        }
        for (to, request) in &seen.sent {
            match request {
                Request::Deliver(deliver) => {
                    for batch in deliver.batches.iter().filter(|it| it.relay == seen.setup.node) {
                        self.judge_batch(seen, &to.url, batch);
                    }
                }
                Request::Forward(group) => self.judge_group(seen, &to.url, group),
                _ => {}
            }
        }
        self.missed.settle(|(tag, _, to)| !subscribers(seen, seen.after, tag).contains(to));
        self.sent.keys().for_each(|tag| self.disordered.owe(tag.clone(), 2));
        self.disordered.settle(|tag| disorder(now, tag).is_none());
    }

    fn judge_batch(&mut self, seen: &Seen, to: &BaseUrl, batch: &Batch) {
        let sent = self.sent.entry(batch.tag.clone()).or_default();
        let next = sent.last_key_value().map_or(batch.number, |(last, _)| last + 1);
        if batch.number > next
            || *sent.entry(batch.number).or_insert_with(|| batch.hashes.clone()) != batch.hashes
        {
            seen.breach(Rule::Numbering, "gives a new batch another number than the next");
        }
        if batch.within_ms == 0 {
            self.sent.remove(&batch.tag);
        }
        self.greeted.insert((batch.tag.clone(), to.clone()));
        self.missed.settle(|owed| (&owed.0, owed.1, &owed.2) == (&batch.tag, batch.number, to));
    }

    fn judge_group(&self, seen: &Seen, to: &BaseUrl, group: &Forward) {
        for url in group.subscriptions.iter().map(|lease| &lease.origin.url) {
            if self.leaves.contains(to) {
                seen.breach(Rule::Groups, format!("gives a group to {to}, which is a leaf"));
            } else if !self.greeted.contains(&(group.tag.clone(), url.clone())) {
                seen.breach(Rule::Groups, format!("hands {url} over before it has had a batch"));
            }
        }
    }

    fn judge_missed(&mut self, now: Moment, served: &Served, Missed { tag, after }: &Missed) {
        let (seen, from) = (now.seen, &served.got.from.url);
        let sent = self.sent.get(tag).into_iter().flat_map(BTreeMap::keys).copied();
        let (later, has_sent) =
            (sent.clone().filter(|n| n > after), sent.clone().any(|n| n == *after));
        let follows = subscribers(seen, seen.after, tag).contains(from);
        if served.reply.is_err() {
            if follows && has_sent && later.count() as u64 <= KEPT {
                seen.breach(Rule::Resending, format!("refuses the `missed` of {from}"));
            }
            return;
        }
        // A batch may be waiting behind a request that has not ended.
        let is_unknown = now.is_idle && !has_sent && sent.clone().all(|number| number != after + 1);
        if !follows || is_unknown {
            seen.breach(
                Rule::Resending,
                format!("accepts a `missed` of {from} that it cannot serve"),
            );
        }
        later.for_each(|number| self.missed.owe((tag.clone(), number, from.clone()), 2));
    }
}

fn judge_taking(Moment { seen, feeds, follower, .. }: Moment, served: &Served, group: &Forward) {
    let feed = (group.tag.clone(), served.got.from.url.clone());
    let mut others = feeds.accepted().filter(|other| other.0 == feed.0 && other.1 != feed.1);
    let wants_more = !group.subscriptions.is_empty();
    if served.reply.is_ok() && !follower.may_watch(&feed) {
        seen.breach(Rule::Forwarding, "takes a group in a feed that it does not watch");
    } else if seen.setup.balances {
        // It may drop or refuse any group (FEED-12).
    } else if served.reply.is_ok() {
        if wants_more && others.any(|other| follower.watches(other)) {
            seen.breach(Rule::Forwarding, "takes a group, and has one from another relay");
        }
    } else if follower.watches(&feed) && !(wants_more && others.next().is_some()) {
        seen.breach(Rule::Forwarding, "refuses a group in a feed that it watches");
    }
}

/// Why some subscriber that the node has handed over is served twice, or not at all.
fn disorder(Moment { seen, feeds, .. }: Moment, tag: &Tag) -> Option<String> {
    let mut sources = BTreeMap::new();
    for (forwarder, url) in feeds.handed_over(tag) {
        if sources.insert(url, forwarder).is_some() {
            return Some(format!("leaves {url} in two groups"));
        }
    }
    let live = subscribers(seen, seen.after, tag);
    let is_stranded = |url: &&BaseUrl| {
        let chain = std::iter::successors(sources.get(url), |source| sources.get(*source));
        let chain: Vec<_> = chain.take(sources.len() + 1).collect();
        chain.len() > sources.len() || chain.iter().any(|source| !live.contains(source))
    };
    let stranded = sources.keys().copied().find(is_stranded)?;
    Some(format!("leaves {stranded} to a forwarder that gets no batches"))
}

fn has_batch(request: &Request) -> bool {
    matches!(request, Request::Deliver(deliver) if !deliver.batches.is_empty())
}

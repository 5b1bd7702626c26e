//! What a follower asks for, and what it has to pass on (chapter "Feeds").

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tagring_spec::limits::MAX_AHEAD;
use tagring_spec::message::{Deliver, Operation, Reply, Request};
use tagring_spec::{BaseUrl, Batch, Tag};

use crate::Rule;
use crate::feeds::Feeds;
use crate::step::Seen;
use crate::walks::Awaits;

/// A tag, and the relay whose feed it is.
type Feed = (Tag, BaseUrl);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Follower {
    /// `None` once the watch may have ended: no message shows when that happens, or when the next begins.
    watches: BTreeMap<Feed, Option<Watch>>,
    /// The numbers of the batches that the node has yet to pass on, each with the receiver.
    owed: BTreeSet<(Feed, u64, BaseUrl)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Watch {
    number: u64,
    later: BTreeSet<u64>,
}

impl Follower {
    pub(crate) fn judge(&mut self, seen: &Seen, feeds: &Feeds) {
        if !seen.setup.forwards {
            return;
        }
        for served in &seen.served {
            let (Request::Deliver(deliver), Ok(Reply::Results(reply))) =
                (&served.got.request, served.reply)
            else {
                continue;
            };
            if !deliver.batches.is_empty() && !reply.forwards {
                seen.breach(Rule::Missed, "answers a batch without `forwards`");
            }
            let counts = |batch: &&Arc<Batch>| {
                seen.before.disk.follows.contains_key(&batch.tag)
                    && has_records(seen, batch, deliver)
            };
            for batch in deliver.batches.iter().filter(counts) {
                self.note(seen, batch, feeds);
            }
        }
        for (to, request) in &seen.sent {
            match request {
                Request::Missed(missed) => {
                    let watch = self.watches.insert((missed.tag.clone(), to.url.clone()), None);
                    if watch.flatten().is_some_and(|watch| watch.number != missed.after) {
                        seen.breach(
                            Rule::Missed,
                            "asks for the batches after another than the last of its unbroken run",
                        );
                    }
                }
                Request::Deliver(deliver) if !self.owed.is_empty() => {
                    let is_whole = |batch: &&Arc<Batch>| {
                        !seen.setup.blocks.is_empty() || has_records(seen, batch, deliver)
                    };
                    for batch in deliver.batches.iter().filter(is_whole) {
                        self.owed.remove(&(feed_of(batch), batch.number, to.url.clone()));
                    }
                }
                _ => {}
            }
        }
        for ((tag, _), watch) in &mut self.watches {
            watch.take_if(|_| !seen.after.disk.follows.contains_key(tag));
        }
        // What was waiting behind a request that has failed need not be sent.
        let has_failed =
            |url: &BaseUrl| matches!(&seen.heard, Some((asked, None)) if asked.to.url == *url);
        self.owed.retain(|(feed, _, to)| {
            !has_failed(to)
                && matches!(self.watches.get(feed), Some(Some(_)))
                && feeds.group(feed).any(|url| url == to)
        });
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        for (.., to) in
            self.owed.extract_if(.., |(.., to)| !awaits(&[Operation::Deliver], Some(to)))
        {
            seen.breach(Rule::Forwarded, format!("does not pass a new batch on to {to}"));
        }
    }

    /// Whether a batch of this feed has ever counted.
    pub(crate) fn may_watch(&self, feed: &Feed) -> bool {
        self.watches.contains_key(feed)
    }

    /// Whether the watch that began with it is sure to go on.
    pub(crate) fn watches(&self, feed: &Feed) -> bool {
        matches!(self.watches.get(feed), Some(Some(_)))
    }

    fn note(&mut self, seen: &Seen, batch: &Batch, feeds: &Feeds) {
        let (feed, number) = (feed_of(batch), batch.number);
        let known = self
            .watches
            .entry(feed.clone())
            .or_insert(Some(Watch { number, later: BTreeSet::new() }));
        known.take_if(|watch| batch.within_ms == 0 || number > watch.number + MAX_AHEAD);
        let Some(watch) = known else { return };
        if number <= watch.number || !watch.later.insert(number) {
            return;
        }
        while watch.later.remove(&(watch.number + 1)) {
            watch.number += 1;
        }
        // A node that balances may drop a group (FEED-12).
        if !seen.setup.balances {
            self.owed.extend(feeds.group(&feed).map(|to| (feed.clone(), number, to.clone())));
        }
    }
}

fn feed_of(batch: &Batch) -> Feed {
    (batch.tag.clone(), batch.relay.url.clone())
}

fn has_records(seen: &Seen, batch: &Batch, deliver: &Deliver) -> bool {
    let records = deliver.records.iter().filter(|record| record.tag == batch.tag);
    let hashes: BTreeSet<_> =
        records.map(|record| Batch::hash(record, &seen.setup.network.name)).collect();
    batch.hashes.iter().all(|hash| hashes.contains(hash))
}

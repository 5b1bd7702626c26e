//! What messages alone show, to an onlooker and to a judge of steps alike.

use std::collections::BTreeSet;

use tagring_spec::digest::Entry;
use tagring_spec::message::{Deliver, Mark, Outcome, Reply, Request};
use tagring_spec::{BaseUrl, NodeRef, Receipt, Record, Tag};

use crate::{Breach, Rule};

/// The relay, the tag, the number and the receiver of each batch that the node has passed on since
/// it last took a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Passed(BTreeSet<(BaseUrl, Tag, u64, BaseUrl)>);

impl Passed {
    /// Notes a delivery by the node `own`.
    pub fn repeated(&mut self, own: &NodeRef, to: &BaseUrl, deliver: &Deliver) -> Option<Breach> {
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

/// The hand-over's proof takes each receipt for an `ok` that its signer has given.
pub fn unearned_receipt(request: &Request, reply: &Reply) -> Option<Breach> {
    let (Request::Store(store), Reply::Results(reply)) = (request, reply) else { return None };
    for receipt in &reply.receipts {
        let is_earned = |mark: &&Mark| {
            let mut items = store.records.iter().zip(&store.nonces).zip(&reply.results);
            (receipt.ring, receipt.level) == (store.ring, store.level)
                && items.any(|((record, &nonce), &outcome)| {
                    (Mark::from(record), nonce, outcome)
                        == (**mark, Some(receipt.nonce), Outcome::Ok)
                })
        };
        if let Some(Mark { id, .. }) = receipt.entries.iter().find(|mark| !is_earned(mark)) {
            let how = format!("gives a receipt for the record {id:.6}, and no `ok` to match");
            return Some(Breach { rule: Rule::Receipts, how });
        }
    }
    None
}

/// Each record of a `publish`, with each receipt in the reply that names it and has that request's nonce.
pub fn receipted<'a>(request: &Request, reply: Option<&'a Reply>) -> Vec<(Entry, &'a Receipt)> {
    let (Request::Publish(publish), Some(Reply::Results(reply))) = (request, reply) else {
        return Vec::new();
    };
    let mut named = Vec::new();
    for receipt in reply.receipts.iter().filter(|receipt| Some(receipt.nonce) == publish.nonce) {
        let records = publish.records.iter().filter(|&r| receipt.entries.contains(&r.into()));
        named.extend(records.map(|record| (record.entry(), receipt)));
    }
    named
}

/// The versions that a `store`, an `offer` or a `publish` is about.
pub fn entries(request: &Request) -> Vec<Entry> {
    match request {
        Request::Offer(offer) => offer.entries.clone(),
        other => other.records().iter().map(Record::entry).collect(),
    }
}

/// Each of those versions with its result.
pub fn results(request: &Request, reply: Option<&Reply>) -> Vec<(Entry, Outcome)> {
    match reply {
        Some(Reply::Results(reply)) => {
            entries(request).into_iter().zip(reply.results.iter().copied()).collect()
        }
        _ => Vec::new(),
    }
}

/// A record in a breach.
pub fn named(record: &Record) -> String {
    format!("the {} {:.6} of #{}", record.statement.kind(), record.id(), record.tag)
}

//! The rules that can be judged from outside a node, by one who sees only its messages.
//!
//! An onlooker does not see where a step begins or ends, nor what a node asks of itself. So it keeps
//! what the node must at least hold and may at most know, and a breach is one under any timing.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::digest::Entry;
use tagring_spec::message::{Offer, Outcome, Reply, Request, Store};
use tagring_spec::{
    BaseUrl, Endpoint, Id, Millis, Net, Network, NodeRef, Record, Ring, Statement, Tag,
};

use crate::{Breach, Passed, Rule, named, receipted, results, unearned_receipt};

/// What is remembered of one node, across its restarts.
#[derive(Default)]
pub struct Onlooker {
    /// Whoever a subscription that was sent to the node has named.
    subscribers: BTreeSet<(Tag, BaseUrl)>,
    passed: Passed,
    /// The highest version of each post or retraction that it has acknowledged or shown.
    owed: BTreeMap<Id, Millis>,
    /// What it has been seen to hold, at any time.
    held: BTreeSet<Id>,
    /// The hosts that have acknowledged each version to it.
    acknowledged: BTreeMap<(Id, Millis), BTreeSet<Net>>,
}

impl Onlooker {
    /// A request is on its way to the node.
    pub fn got(&mut self, request: &Request) {
        let subscriptions =
            request.records().iter().filter(|record| record.statement == Statement::Subscription);
        self.subscribers.extend(subscriptions.map(|it| (it.tag.clone(), it.origin.url.clone())));
        if let Request::Forward(_) = request {
            self.passed = Passed::default();
        }
    }

    /// The node has answered a request.
    pub fn served(&mut self, request: &Request, reply: &Reply) -> Result<(), Breach> {
        for (entry, outcome) in stored(request, reply) {
            if outcome == Outcome::Ok {
                self.owe(entry.id, entry.version);
            }
        }
        unearned_receipt(request, reply).map_or(Ok(()), Err)
    }

    /// The node, which is `own`, has sent a request.
    pub fn sent(&mut self, own: &NodeRef, to: &BaseUrl, request: &Request) -> Result<(), Breach> {
        let Request::Deliver(deliver) = request else { return Ok(()) };
        let is_unasked = |record: &&Record| {
            *to != own.url && !self.subscribers.contains(&(record.tag.clone(), to.clone()))
        };
        if let Some(record) = deliver.records.iter().find(is_unasked) {
            let how = format!("delivers {} to {to}, which has never subscribed", named(record));
            return Err(Breach { rule: Rule::OnlySubscribers, how });
        }
        self.passed.repeated(own, to, deliver).map_or(Ok(()), Err)
    }

    /// The reply to such a request is on its way to the node.
    pub fn heard(&mut self, network: &Network, from: &Endpoint, request: &Request, reply: &Reply) {
        let direct = stored(request, reply).into_iter().filter(|(_, it)| *it == Outcome::Ok);
        let direct = direct.filter_map(|(entry, _)| Some((entry, from.address?)));
        let receipts = receipted(request, Some(reply)).into_iter();
        for (entry, address) in direct.chain(receipts.map(|(entry, it)| (entry, it.address))) {
            let hosts = self.acknowledged.entry((entry.id, entry.version)).or_default();
            hosts.insert(network.net(address));
        }
    }

    /// The node is idle, and has these posts and retractions. This is only for a network of honest
    /// hosts with right clocks and room to spare, where nothing but a hand-over removes a record.
    pub fn holds(&mut self, network: &Network, records: &[Record]) -> Result<(), Breach> {
        for (&id, &version) in &self.owed {
            let has = records.iter().find(|record| record.id() == id);
            let mut since = self.acknowledged.range((id, version)..=(id, Millis::MAX));
            if has.is_some_and(|record| record.version >= version)
                || since.any(|(_, hosts)| hosts.len() >= network.copies.into())
            {
                continue;
            }
            let (rule, how) = match has {
                Some(record) => (Rule::Superseding, format!("has {} again", named(record))),
                None if self.held.contains(&id) => {
                    (Rule::Dropping, format!("no longer has the record {id:.6}"))
                }
                None => (Rule::OnDisk, format!("lacks the record {id:.6}")),
            };
            let how = format!("{how}, after it took v{version}, which it has not handed over");
            return Err(Breach { rule, how });
        }
        for record in records {
            self.held.insert(record.id());
            self.owe(record.id(), record.version);
        }
        Ok(())
    }

    /// The node, as an origin, calls this version stored. Call [`Self::holds`] first.
    pub fn calls_stored(&self, network: &Network, id: Id, version: Millis) -> Result<(), Breach> {
        let others = self.acknowledged.get(&(id, version)).map_or(0, BTreeSet::len);
        let count = others + usize::from(self.held.contains(&id));
        if count < network.copies.into() {
            let how = format!("calls the record {id:.6} stored; acknowledgements: {count}");
            return Err(Breach { rule: Rule::Stored, how });
        }
        Ok(())
    }

    fn owe(&mut self, id: Id, version: Millis) {
        let owed = self.owed.entry(id).or_default();
        *owed = version.max(*owed);
    }
}

/// The results of a `store` or an `offer` on the storage ring.
fn stored(request: &Request, reply: &Reply) -> Vec<(Entry, Outcome)> {
    match request {
        Request::Store(Store { ring: Ring::Storage, .. })
        | Request::Offer(Offer { ring: Ring::Storage, .. }) => results(request, Some(reply)),
        _ => Vec::new(),
    }
}

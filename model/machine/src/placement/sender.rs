//! What a holder's results mean to the node that sent it a `store` or an `offer`.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::digest::Entry;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Id, Millis, Net, Record, Ring};

use crate::context::Context;
use crate::lanes::Ended;

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) acknowledged: Vec<Entry>,
    pub(crate) missing: Vec<Entry>,
    /// What it refused as `full`, `blocked` or `wrong_level`.
    pub(crate) refused: Vec<(Entry, Code)>,
    /// The level that it gave with `wrong_level`, by the tag's key.
    pub(crate) levels: BTreeMap<Id, u8>,
    pub(crate) retry_ms: Millis,
    /// The holder failed, or would not act as one. Refusing a single record is no failure.
    pub(crate) failed: bool,
    /// It said `not_holder`.
    pub(crate) is_no_holder: bool,
}

impl Results {
    /// Also reads the reply to a `publish`, whose `ok` is no acknowledgement but has the same form.
    pub(crate) fn of(ended: &Ended) -> Self {
        let (request, Some(Reply::Results(reply))) = (&ended.request, ended.message()) else {
            return Self { failed: true, ..Self::default() };
        };
        let on_relay_ring = |r: &Record| Entry { key: Ring::Relay.key(&r.tag), ..r.entry() };
        let entries = match request {
            Request::Offer(offer) => offer.entries.clone(),
            Request::Publish(publish) => publish.records.iter().map(on_relay_ring).collect(),
            other => other.records().iter().map(Record::entry).collect(),
        };
        let mut results = Self { retry_ms: reply.retry_ms.unwrap_or(0), ..Self::default() };
        for (entry, &outcome) in entries.into_iter().zip(&reply.results) {
            match outcome {
                Outcome::Ok => results.acknowledged.push(entry),
                Outcome::Missing if matches!(request, Request::Offer(_)) => {
                    results.missing.push(entry)
                }
                Outcome::Refused(code @ (Code::NotHolder | Code::Unavailable | Code::Busy)) => {
                    results.failed = true;
                    results.is_no_holder |= code == Code::NotHolder;
                }
                Outcome::Refused(code @ (Code::Full | Code::Blocked | Code::WrongLevel)) => {
                    results.refused.push((entry, code));
                    if let (Code::WrongLevel, Some(&level)) = (code, reply.levels.get(&entry.key)) {
                        results.levels.insert(entry.key, level);
                    }
                }
                Outcome::Missing | Outcome::Refused(_) => {}
            }
        }
        results
    }
}

/// The hosts that have acknowledged each record, by its ID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Acknowledgements(BTreeSet<(Id, Net)>);

impl Acknowledgements {
    pub(crate) fn add(&mut self, ended: &Ended, results: &Results, cx: &Context) {
        if let Some(net) = ended.to.address.map(|address| cx.config.network.net(address)) {
            self.0.extend(results.acknowledged.iter().map(|entry| (entry.id, net)));
        }
    }

    pub(crate) fn insert(&mut self, id: Id, net: Net) {
        self.0.insert((id, net));
    }

    pub(crate) fn has(&self, id: Id, net: Net) -> bool {
        self.0.contains(&(id, net))
    }

    pub(crate) fn count(&self, id: Id) -> usize {
        self.0.range((id, Net::default())..).take_while(|(other, _)| *other == id).count()
    }
}

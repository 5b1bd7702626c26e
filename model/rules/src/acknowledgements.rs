//! What holders have told a node about the records that it sent them.

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::{entries, receipted, results};
use tagring_spec::digest::Entry;
use tagring_spec::message::{Outcome, Request};
use tagring_spec::{Code, Id, Net};

use crate::Rule;
use crate::step::{Asked, Seen};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Acknowledgements {
    /// With each: whether it came from another host, after the node's own last one (REPAIR-5).
    given: BTreeMap<(Entry, Net), bool>,
    /// The hosts whose only complaint about a record was that they are full.
    full: BTreeSet<(Id, Net)>,
    pub(crate) has_receipts: bool,
}

impl Acknowledgements {
    pub(crate) fn note<'a>(&mut self, seen: &Seen, in_flight: impl Iterator<Item = &'a mut Asked>) {
        self.note_reply(seen);
        let served = seen.served.iter().filter(|served| is_write(&served.got.request));
        let own: BTreeSet<Id> = served
            .flat_map(|served| results(&served.got.request, served.reply.as_ref().ok()))
            .filter(|(_, outcome)| *outcome == Outcome::Ok)
            .map(|(entry, _)| entry.id)
            .collect();
        if !own.is_empty() {
            for ((entry, _), is_fresh) in &mut self.given {
                *is_fresh &= !own.contains(&entry.id);
            }
            // What this step sends counts as sent after its replies.
            let is_new = |asked: &Asked| seen.sent.contains(&(&asked.to, &asked.request));
            for asked in in_flight.filter(|asked| is_write(&asked.request) && !is_new(asked)) {
                let ids = entries(&asked.request).into_iter().map(|entry| entry.id);
                asked.overtaken.extend(ids.filter(|id| own.contains(id)));
            }
        }
        self.judge_passing_over(seen);
    }

    /// How many hosts have acknowledged this version.
    pub(crate) fn count(&self, entry: Entry) -> usize {
        self.of(entry).count()
    }

    /// How many of those count for a drop.
    pub(crate) fn count_fresh(&self, entry: Entry) -> usize {
        self.of(entry).filter(|&is_fresh| is_fresh).count()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.given.is_empty() && self.full.is_empty()
    }

    fn of(&self, entry: Entry) -> impl Iterator<Item = bool> {
        let from_first = self.given.range((entry, Net::default())..);
        from_first.take_while(move |((other, _), _)| *other == entry).map(|(_, &fresh)| fresh)
    }

    fn note_reply(&mut self, seen: &Seen) {
        let Some((asked, reply)) = &seen.heard else { return };
        for (entry, receipt) in receipted(&asked.request, reply.as_ref()) {
            self.given.entry((entry, seen.setup.network.net(receipt.address))).or_default();
            self.has_receipts = true;
        }
        let Some(net) = seen.net(&asked.to).filter(|_| is_write(&asked.request)) else { return };
        let mut has_failed = reply.is_none();
        for (entry, outcome) in results(&asked.request, reply.as_ref()) {
            match outcome {
                Outcome::Ok => {
                    let is_fresh =
                        asked.to.url != seen.setup.node.url && !asked.overtaken.contains(&entry.id);
                    *self.given.entry((entry, net)).or_default() |= is_fresh;
                }
                // This may answer repair, while the host has failed for the node's own attempt.
                Outcome::Refused(Code::Full) if seen.before.disk.held.contains_key(&entry.id) => {}
                Outcome::Refused(Code::Full) => drop(self.full.insert((entry.id, net))),
                Outcome::Refused(_) => has_failed = true,
                Outcome::Missing => {}
            }
        }
        if has_failed {
            self.full.retain(|(_, host)| *host != net);
        }
    }

    fn judge_passing_over(&self, seen: &Seen) {
        for (_, request) in &seen.sent {
            let Request::Store(store) = request else { continue };
            for &address in &store.without {
                let net = seen.setup.network.net(address);
                if store.records.iter().any(|record| self.full.contains(&(record.id(), net))) {
                    seen.breach(Rule::FullIsNoFailure, "passes over a holder that said `full`");
                }
            }
        }
    }
}

fn is_write(request: &Request) -> bool {
    matches!(request, Request::Store(_) | Request::Offer(_))
}

//! When a subscriber may stop sending a subscription or an unsubscription (chapter "Subscriptions").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::{entries, named, results};
use tagring_spec::digest::Entry;
use tagring_spec::local::State;
use tagring_spec::message::{Operation, Outcome, Request};
use tagring_spec::{Net, Ring};

use crate::acknowledgements::Acknowledgements;
use crate::step::Seen;
use crate::walks::{Awaits, Walks};
use crate::{Node, Rule};

/// For each of the node's own that is on its way: the hosts that could hold it, and have not failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Leases(BTreeMap<Entry, BTreeSet<Net>>);

impl Leases {
    pub(crate) fn judge(
        &mut self,
        seen: &Seen,
        walks: &Walks,
        acknowledgements: &Acknowledgements,
    ) {
        if let Some((asked, reply)) = seen.heard.as_ref().filter(|_| !self.0.is_empty())
            && let Some(net) = seen.net(&asked.to)
        {
            let is_refusal =
                |(_, outcome): &(Entry, Outcome)| matches!(outcome, Outcome::Refused(_));
            if reply.is_none() || results(&asked.request, reply.as_ref()).iter().any(is_refusal) {
                for hosts in self.0.values_mut() {
                    hosts.remove(&net);
                }
            }
            // A lookup for those that stand in may find fewer hosts than the first did.
            if asked.in_lookup {
                self.0.iter_mut().for_each(|(entry, hosts)| {
                    if walks.looked_up(seen, Ring::Relay, entry.key) > 0 {
                        *hosts = &*hosts & &walks.hosts(seen, Ring::Relay, entry.key);
                    }
                });
            }
        }
        for (_, request) in &seen.sent {
            if matches!(request, Request::Store(store) if store.ring == Ring::Relay && store.without.is_empty())
            {
                for entry in entries(request)
                    .into_iter()
                    .filter(|&entry| is(seen.after, entry, State::Accepted))
                {
                    let hosts = || {
                        if walks.has_failed {
                            BTreeSet::new()
                        } else {
                            walks.hosts(seen, Ring::Relay, entry.key)
                        }
                    };
                    self.0.entry(entry).or_insert_with(hosts);
                }
            }
        }
        for (entry, hosts) in
            self.0.extract_if(.., |&entry, _| !is(seen.after, entry, State::Accepted))
        {
            let count = acknowledgements.count(entry);
            if is(seen.after, entry, State::Stored)
                && count < hosts.len().clamp(1, seen.copies().into())
            {
                let record = named(&seen.after.disk.own[&entry.id].0);
                seen.breach(
                    Rule::InForce,
                    format!("is done with {record}; acknowledgements: {count}"),
                );
            }
        }
    }

    /// The next attempt chooses its relays afresh.
    pub(crate) fn settle(&mut self, awaits: Awaits) {
        if !self.0.is_empty() && !awaits(&[Operation::Store], None) {
            self.0.clear();
        }
    }
}

fn is(node: &Node, entry: Entry, state: State) -> bool {
    node.disk.own.get(&entry.id).is_some_and(|own| own.0.version == entry.version && own.1 == state)
}

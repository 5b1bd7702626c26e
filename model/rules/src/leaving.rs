//! What a node that leaves does about its records (chapter "Repair").

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_onlooker::{entries, results};
use tagring_spec::digest::Place;
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::message::{Outcome, Request};
use tagring_spec::{Record, Ring};

use crate::Rule;
use crate::step::Seen;

/// The records that the node has yet to compare, offer or store anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Leaving(BTreeSet<Place>);

impl Leaving {
    pub(crate) fn judge(&mut self, seen: &Seen) {
        judge_without(seen);
        if seen.leaves {
            let is_other = |url| url != &seen.setup.node.url;
            let has_others = |ring: Ring| {
                seen.before.joined(ring).flat_map(|p| &p.successors).any(|peer| is_other(&peer.url))
            };
            let is_due = |record: &&Record| {
                has_others(record.ring())
                    && seen.may_show(record)
                    && !record.expired(seen.now + CLOCK_SKEW)
            };
            self.0.extend(seen.before.disk.held.values().filter(is_due).map(Record::place));
        }
        if self.0.is_empty() {
            return;
        }
        // It need try only once, and may run out of time.
        if seen.is_timer || matches!(seen.heard, Some((_, None))) {
            self.0.clear();
        }
        for (_, request) in &seen.sent {
            if let Request::Compare(compare) = request {
                self.0.retain(|&place| !compare.ranges.iter().any(|range| range.contains(place)));
            }
            for entry in entries(request) {
                self.0.remove(&entry.place());
            }
        }
    }

    pub(crate) fn settle(&mut self, seen: &Seen, is_idle: bool) {
        if is_idle && let Some(Place { id, .. }) = std::mem::take(&mut self.0).first() {
            seen.breach(Rule::Leaving, format!("leaves, and tells nobody of the record {id:.6}"));
        }
    }
}

/// Only the requests of leaving pass their own sender over, so the `store` after such an offer is one.
fn judge_without(seen: &Seen) {
    let Some((asked, reply)) = &seen.heard else { return };
    let Request::Offer(offer) = &asked.request else { return };
    if offer.without.is_empty() || seen.after.is_member(offer.ring) {
        return;
    }
    let names_it = |without: &[IpAddr]| offer.without.iter().all(|own| without.contains(own));
    for (entry, outcome) in results(&asked.request, reply.as_ref()) {
        let stores = seen.sent.iter().filter_map(|(to, request)| match request {
            Request::Store(store)
                if to.url == asked.to.url && entries(request).contains(&entry) =>
            {
                Some(store)
            }
            _ => None,
        });
        if outcome == Outcome::Missing
            && stores.map(|store| names_it(&store.without)).max() == Some(false)
        {
            let how = format!("stores the record {:.6} without passing itself over", entry.id);
            seen.breach(Rule::Leaving, how);
        }
    }
}

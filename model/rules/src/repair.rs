//! What a digest says, what follows from it, and what a drop needs (chapter "Repair").

use std::collections::BTreeSet;

use tagring_onlooker::named;
use tagring_spec::digest::{Digest, Range};
use tagring_spec::message::{Compare, Operation, Reply, Request};
use tagring_spec::{BaseUrl, Record, Ring, Shard};

use crate::acknowledgements::Acknowledgements;
use crate::step::Seen;
use crate::walks::Awaits;
use crate::{Node, Rule};

pub(crate) fn judge(seen: &Seen, acknowledgements: &Acknowledgements) {
    for served in &seen.served {
        if let (Request::Compare(compare), Ok(Reply::Digests(reply))) =
            (&served.got.request, served.reply)
        {
            let live = |&range| held(seen.after, compare, range).filter(|r| !r.expired(seen.now));
            if compare
                .ranges
                .iter()
                .map(|range| digest(live(range)))
                .ne(reply.digests.iter().copied())
            {
                seen.breach(Rule::Digests, "gives a digest that is not that of its records");
            }
        }
    }
    judge_offers(seen);
    if seen.wrote() {
        let held = seen.before.disk.held.values();
        for record in held.filter(|record| !seen.after.disk.held.contains_key(&record.id())) {
            if !record.expired(seen.now) {
                judge_drop(seen, acknowledgements, record);
            }
        }
    }
}

fn judge_offers(seen: &Seen) {
    let Some((asked, Some(Reply::Digests(reply)))) = &seen.heard else { return };
    let Request::Compare(compare) = &asked.request else { return };
    for (to, request) in &seen.sent {
        let Request::Offer(offer) = request else { continue };
        let is_needless = |(&range, theirs): (&Range, &Digest)| {
            offer.entries.iter().any(|entry| range.contains(entry.place()))
                && digest(held(seen.before, compare, range)) == *theirs
        };
        if to.url == asked.to.url && compare.ranges.iter().zip(&reply.digests).all(is_needless) {
            seen.breach(
                Rule::NoNeedlessOffers,
                format!("offers {} a range whose digest is the same", to.url),
            );
        }
    }
}

fn judge_drop(seen: &Seen, acknowledgements: &Acknowledgements, record: &Record) {
    let (ring, entry, copies) = (record.ring(), record.entry(), usize::from(seen.copies()));
    let level = if ring == Ring::Storage { seen.after.level(ring, entry.key) } else { 0 };
    let (all, fresh) = (acknowledgements.count(entry), acknowledgements.count_fresh(entry));
    // The owner of a later key is passed over if its zone is taken.
    let always_held = if seen.setup.has_zones() { 1 } else { seen.copies() };
    if all < copies {
        seen.breach(Rule::Dropping, format!("drops {}; acknowledgements: {all}", named(record)));
    } else if fresh < copies {
        let how = format!("drops {}; acknowledgements since its own: {fresh}", named(record));
        seen.breach(Rule::FreshAcknowledgements, how);
    } else if level > 0
        && seen.before.shelters(entry.key, seen.setup.capacity.unwrap_or(0), seen.copies())
    {
        seen.breach(Rule::Sheltering, format!("drops {}, whose tag it shelters", named(record)));
    } else if seen
        .after
        .owner(ring, Shard::of(entry.key, level, entry.id).key(), always_held)
        .is_some()
    {
        seen.breach(
            Rule::Dropping,
            format!("drops {}, although it owns one of its keys", named(record)),
        );
    }
}

/// The holders whose digests have differed from the node's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Differences(BTreeSet<BaseUrl>);

impl Differences {
    pub(crate) fn note(&mut self, seen: &Seen) {
        let Some((asked, Some(Reply::Digests(reply)))) = &seen.heard else { return };
        let Request::Compare(compare) = &asked.request else { return };
        let differs = |(&range, theirs): (&Range, &Digest)| {
            let ours = || held(seen.before, compare, range);
            digest(ours()) != *theirs && ours().any(|record| seen.may_show(record))
        };
        if seen.after.is_member(compare.ring)
            && compare.ranges.iter().zip(&reply.digests).any(differs)
        {
            self.0.insert(asked.to.url.clone());
        }
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        while let Some(url) = self.0.pop_first() {
            if !awaits(&[Operation::Compare, Operation::Offer, Operation::Store], Some(&url)) {
                let how = format!("sends nothing more to {url}, whose digest differs from its own");
                seen.breach(Rule::Differences, how);
            }
        }
    }
}

fn held<'a>(
    node: &'a Node,
    compare: &'a Compare,
    range: Range,
) -> impl Iterator<Item = &'a Record> {
    node.disk.held.values().filter(move |record| {
        range.contains(record.place())
            && record.ring() == compare.ring
            && record.version >= compare.since
    })
}

fn digest<'a>(records: impl Iterator<Item = &'a Record>) -> Digest {
    records.map(|record| Digest::of(record.id(), record.version)).sum()
}

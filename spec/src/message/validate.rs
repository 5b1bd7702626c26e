//! What makes a message valid beyond its JSON form. Records in it are judged one by one, later.

use std::net::IpAddr;

use super::{
    Changes, Compare, Forward, History, Mark, Offer, Reply, Request, Results, Selection,
    SplitRequest, Store,
};
use crate::digest::Have;
use crate::limits::{
    DAY, MAX_BATCH, MAX_BATCHES, MAX_CLOSER, MAX_CURSOR, MAX_DEPTH, MAX_GROUP, MAX_INTEGER,
    MAX_KAPPA, MAX_LEVEL, MAX_RANGES, MAX_RECEIPTED, MAX_SUCCESSORS, MAX_WITHOUT,
};
use crate::{Code, Network, NodeRef, Peer, Problem, Receipt, Record, Ring, Split, Statement};

impl Request {
    /// Checks limits, claimed identities, and that records are of the kind the operation takes.
    pub fn validate(&self, from: &NodeRef, network: &Network) -> Result<(), Problem> {
        network.check_node(from)?;
        at_most("records", self.records().len(), MAX_BATCH)?;
        match self {
            Self::Lookup(_) | Self::Neighbours(_) | Self::Alert(_) | Self::Missed(_) => Ok(()),
            Self::Notify(notify) => {
                notify.peer.validate(network)?;
                if notify.peer.node() != *from {
                    return Err(Code::BadIdentity.because("a node notifies only of itself"));
                }
                Ok(())
            }
            Self::Publish(publish) => {
                level(publish.level)?;
                of_ring(&publish.records, Ring::Storage)
            }
            Self::Deliver(deliver) => {
                at_most("batches", deliver.batches.len(), MAX_BATCHES)?;
                at_most("the hashes of all batches", deliver.hashes(), MAX_BATCH)?;
                for batch in &deliver.batches {
                    require(batch.within_ms <= DAY, "within_ms must be at most a day")?;
                    network.check_node(&batch.relay)?;
                }
                of_ring(&deliver.records, Ring::Storage)
            }
            Self::Forward(Forward { tag, depth, subscriptions }) => {
                at_most("subscriptions", subscriptions.len(), MAX_GROUP)?;
                require((1..=MAX_DEPTH).contains(depth), "depth must be 1 to 7")?;
                let fits = |r: &Record| r.statement == Statement::Subscription && r.tag == *tag;
                require(subscriptions.iter().all(fits), "a record is no subscription to the tag")
            }
            Self::Store(Store { ring, level: at, without, records, nonces }) => {
                let fits = nonces.is_empty() || nonces.len() == records.len();
                require(fits, "nonces must have one item for each record")?;
                level(*at)?;
                passed_over(without, network)?;
                of_ring(records, *ring)
            }
            Self::Offer(Offer { level: at, without, entries, .. }) => {
                level(*at)?;
                passed_over(without, network)?;
                at_most("entries", entries.len(), MAX_BATCH)
            }
            Self::Compare(Compare { ranges, .. }) => {
                at_most("ranges", ranges.len(), MAX_RANGES)?;
                require(ranges.iter().all(|r| r.first <= r.last), "a range ends before it starts")
            }
            Self::History(History { selection, .. }) => selection.validate(),
            Self::Changes(Changes { selection, cursor, have }) => {
                let parts = have.as_ref().map_or(1, |have| have.digests.len());
                let fits = parts.is_power_of_two() && parts <= Have::MAX_PARTS;
                require(fits, "digests must have 1, 2, 4, 8, 16, 32 or 64 items")?;
                at_most("cursor", cursor.as_ref().map_or(0, String::len), MAX_CURSOR)?;
                selection.validate()
            }
            Self::Fetch(fetch) => at_most("ids", fetch.ids.len(), MAX_BATCH),
            Self::Split(SplitRequest { split, wish, .. }) => {
                in_range(*split)?;
                let level = split.map_or(0, |split| split.level);
                require(wish.is_none_or(|w| w.shard >> level == 0), "shard must be below 2^level")
            }
            Self::Load(probe) => at_most("ids", probe.ids.len(), MAX_KAPPA),
            Self::Roster(request) => match &request.entry {
                Some(entry) if entry.node() != *from => {
                    Err(Code::BadIdentity.because("a node sends only its own entry"))
                }
                Some(entry) => entry.validate(network),
                None => Ok(()),
            },
        }
    }
}

impl Reply {
    /// Checks limits, claimed identities, and that this answers `request` (MSG-6).
    pub fn validate(&self, request: &Request, network: &Network) -> Result<(), Problem> {
        of_ring(self.records(), Ring::Storage)?;
        in_range(self.split())?;
        if let Self::Results(Results { levels, receipts, .. }) = self {
            well_formed(receipts, network)?;
            at_most("levels", levels.len(), MAX_BATCH)?;
            levels.values().try_for_each(|&given| level(given))?;
        }
        match (self, request) {
            (Self::Referral(referral), Request::Lookup(_)) => {
                at_most("closer", referral.closer.len(), MAX_CLOSER)?;
                at_most("beyond", referral.beyond.len(), MAX_SUCCESSORS)?;
                let named = referral.closer.iter().chain(&referral.beyond);
                genuine(named.chain([&referral.at]), network)
            }
            (Self::Neighbourhood(view), Request::Neighbours(_) | Request::Notify(_)) => {
                at_most("successors", view.successors.len(), MAX_SUCCESSORS)?;
                genuine(view.successors.iter().chain(&view.predecessor), network)
            }
            (Self::Results(reply), Request::Offer(offer)) => {
                require(reply.results.len() == offer.entries.len(), "each entry needs one result")
            }
            (
                Self::Results(reply),
                Request::Publish(_) | Request::Deliver(_) | Request::Store(_) | Request::Forward(_),
            ) => {
                let answered = reply.results.len() == request.records().len();
                require(answered, "each record needs one result")
            }
            (Self::Digests(reply), Request::Compare(compare)) => {
                require(reply.digests.len() == compare.ranges.len(), "each range needs one digest")
            }
            (Self::Page(page), Request::History(History { selection, before })) => {
                let marks = before.iter().copied().chain(page.records.iter().map(Mark::from));
                require(marks.is_sorted_by(|a, b| a > b), "the page is not newest first")?;
                selection.selects(&page.records, page.more)
            }
            (Self::Arrivals(arrivals), Request::Changes(changes)) => {
                at_most("cursor", arrivals.cursor.len(), MAX_CURSOR)?;
                changes.selection.selects(&arrivals.records, arrivals.more)
            }
            (Self::Found(found), Request::Fetch(fetch)) => {
                let asked = found.records.len() <= fetch.ids.len()
                    && found.records.iter().all(|record| fetch.ids.contains(&record.id()));
                require(asked, "a record was not asked for")
            }
            (Self::Holding(_), Request::Split(_))
            | (Self::Alerted(_), Request::Alert(_))
            | (Self::Resending(_), Request::Missed(_)) => Ok(()),
            (Self::RosterPage(page), Request::Roster(asked)) => {
                at_most("entries", page.entries.len(), MAX_BATCH)?;
                require(page.next >= asked.since, "next is before since")?;
                let goes_on = page.next > asked.since && !page.entries.is_empty();
                require(goes_on || !page.more, "a page that makes no progress cannot have more")?;
                page.entries.iter().try_for_each(|entry| entry.validate(network))
            }
            (Self::Load(reply), Request::Load(probe)) => {
                require(reply.capacity > 0, "capacity must be above 0")?;
                require(reply.arcs.iter().all(|&arc| arc <= MAX_INTEGER), "an arc is too great")?;
                require(reply.arcs.len() == probe.ids.len(), "each ID needs one arc")
            }
            _ => require(false, "the reply belongs to another operation"),
        }
    }
}

impl Selection {
    fn validate(&self) -> Result<(), Problem> {
        require((1..=MAX_BATCH).contains(&self.limit), "limit must be 1 to 256")
    }

    fn selects(&self, records: &[Record], more: bool) -> Result<(), Problem> {
        require(records.len() <= self.limit, "there are more records than the limit")?;
        require(!(more && records.is_empty()), "an empty page cannot have more")?;
        let selected = records.iter().all(|r| r.tag == self.tag && r.version >= self.since);
        require(selected, "a record has another tag, or a version before since")
    }
}

fn require(holds: bool, fault: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Code::Malformed.because(fault)) }
}

fn at_most(field: &str, length: usize, limit: usize) -> Result<(), Problem> {
    if length > limit {
        return Err(Code::TooLarge.because(format!("{field} has length {length}; limit {limit}")));
    }
    Ok(())
}

fn level(level: u8) -> Result<(), Problem> {
    require(level <= MAX_LEVEL, "level must be 0 to 6")
}

fn in_range(split: Option<Split>) -> Result<(), Problem> {
    let holds = split.is_none_or(|split| (split.level..=MAX_LEVEL).contains(&split.reach));
    require(holds, "a split's reach must be from its level to 6")
}

fn well_formed(receipts: &[Receipt], network: &Network) -> Result<(), Problem> {
    at_most("receipts", receipts.len(), MAX_BATCH)?;
    let named = receipts.iter().map(|receipt| receipt.entries.len()).sum();
    at_most("the entries of all receipts", named, MAX_RECEIPTED)?;
    receipts.iter().try_for_each(|receipt| {
        at_most("entries", receipt.entries.len(), MAX_BATCH)?;
        level(receipt.level)?;
        network.check_node(&receipt.holder)?;
        network.check_address(receipt.address)
    })
}

fn of_ring(records: &[Record], ring: Ring) -> Result<(), Problem> {
    require(records.iter().all(|r| r.ring() == ring), "a record's kind does not belong here")
}

fn passed_over(without: &[IpAddr], network: &Network) -> Result<(), Problem> {
    at_most("without", without.len(), MAX_WITHOUT)?;
    without.iter().try_for_each(|&address| network.check_address(address))
}

fn genuine<'a>(mut peers: impl Iterator<Item = &'a Peer>, net: &Network) -> Result<(), Problem> {
    peers.try_for_each(|peer| peer.validate(net))
}

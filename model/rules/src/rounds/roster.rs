//! When a node signs its entry, reads its partners and takes their entries (chapter "Roster").

use std::collections::BTreeSet;

use tagring_spec::message::{Reply, Request};
use tagring_spec::{BaseUrl, Millis, Ring, RosterEntry};

use super::Moment;
use super::deadlines::Deadlines;
use crate::step::Seen;
use crate::{Duty, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Exchange {
    owed: Deadlines<Owed>,
    /// Whether this is the node's first start, until its first turn.
    is_new: bool,
    /// The members that it may leave alone.
    failed: BTreeSet<BaseUrl>,
    /// The highest `next` that it has given after an entry.
    next: Millis,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owed {
    Sign,
    ReadSeed(BaseUrl),
    ReadPartner,
    Take(BaseUrl, Millis),
}

impl Exchange {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let seen = now.seen;
        if !seen.setup.has_roster {
            return;
        }
        for owed in self.owed.overdue(now) {
            owed.breach(seen);
        }
        self.is_new |= starts && seen.before.disk.entries.is_empty();
        if seen.duty == Some(Duty::Roster) {
            self.owed.owe(Owed::Sign, 3);
            self.owed.owe(Owed::ReadPartner, 7);
            if std::mem::take(&mut self.is_new) {
                let seeds = seen.setup.seeds.iter().filter(|seed| **seed != seen.setup.node.url);
                seeds.for_each(|seed| self.owed.owe(Owed::ReadSeed(seed.clone()), 3));
            }
        }
        self.judge_arrivals(seen);
        let mut given: Vec<&RosterEntry> = Vec::new();
        match &seen.heard {
            Some((_, Some(Reply::RosterPage(page)))) => given.extend(&page.entries),
            Some((asked, None)) => drop(self.failed.insert(asked.to.url.clone())),
            _ => {}
        }
        for served in seen.served.iter().filter(|served| served.reply.is_ok()) {
            if let Request::Roster(request) = &served.got.request {
                given.extend(request.entry.as_deref());
            }
        }
        for entry in given.into_iter().filter(|entry| entry.domain != seen.setup.node.domain) {
            self.owed.owe(Owed::Take(entry.url.clone(), entry.version), 2);
        }
        self.owed.settle(|owed| owed.is_done(seen, &self.failed));
    }

    /// A partner that goes on from `next` would never be given an entry that arrives below it.
    fn judge_arrivals(&mut self, seen: &Seen) {
        let (before, after) = (&seen.before.disk.entries, &seen.after.disk.entries);
        if after.range(..self.next).any(|(arrival, entry)| before.get(arrival) != Some(entry)) {
            seen.breach(Rule::RosterPages, "has given a `next` that skips its newest entry");
        }
        for served in &seen.served {
            if let Ok(Reply::RosterPage(page)) = served.reply
                && !page.entries.is_empty()
            {
                self.next = self.next.max(page.next);
            }
        }
    }
}

impl Owed {
    fn is_done(&self, seen: &Seen, failed: &BTreeSet<BaseUrl>) -> bool {
        let (own, mut entries) = (&seen.setup.node.url, seen.after.disk.entries.values());
        let mut reads = seen.sent.iter().filter_map(|(to, request)| match request {
            Request::Roster(request) if to.url != *own => Some((&to.url, request.since)),
            _ => None,
        });
        match self {
            Self::Sign => {
                let is_true = |entry: &RosterEntry, ring| {
                    let joined = seen.after.joined(ring).map(|position| position.own.index);
                    joined.eq(entry.indices(ring).iter().copied())
                };
                Ring::ALL.into_iter().all(|ring| !seen.after.is_member(ring))
                    || entries
                        .any(|it| it.url == *own && Ring::ALL.into_iter().all(|on| is_true(it, on)))
            }
            Self::ReadSeed(seed) => reads.any(|read| read == (seed, 0)),
            Self::ReadPartner => {
                reads.next().is_some()
                    || entries.all(|it| it.url == *own || failed.contains(&it.url))
            }
            Self::Take(url, version) => entries.any(|it| it.url == *url && it.version >= *version),
        }
    }

    fn breach(&self, seen: &Seen) {
        match self {
            Self::Sign => seen.breach(Rule::TrueEntry, "has no entry that is true of it"),
            Self::ReadSeed(url) => {
                seen.breach(Rule::Partners, format!("has not read the whole roster of {url}"))
            }
            Self::ReadPartner => seen.breach(Rule::Partners, "has read no roster for 8 rounds"),
            Self::Take(url, _) => {
                seen.breach(Rule::TakesEntries, format!("has not taken the new entry of {url}"))
            }
        }
    }
}

//! Which records a limited disk takes: OpenDHT's admission test and fair queueing (FAIR-1 to FAIR-4).

use std::collections::BTreeMap;

use tagring_spec::record::lifetime;
use tagring_spec::{Domain, Millis, Record, Ring, Statement};

use crate::context::Context;
use crate::disk::{Shelf, era};

/// How many domains' start times are kept. Beyond it the earliest are forgiven.
const MAX_DOMAINS: usize = 65_536;

/// Start-time fair queueing, in bytes times milliseconds.
///
/// A refused record waits in its origin's outbox, so there is no queue here to sort. Instead, the
/// later a domain's start, the more room it must leave free, and so the earliest gets in first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Starts {
    /// The start of a domain that has been idle. It trails the latest start by a fixed lead.
    earliest: u128,
    later: BTreeMap<String, u128>,
}

/// One ring's part of the disk, while a batch is taken.
pub(crate) struct Room<'a> {
    ring: Ring,
    bytes: u64,
    /// The size held of each era, by the era's end.
    usage: BTreeMap<Millis, u64>,
    starts: &'a mut Starts,
}

impl<'a> Room<'a> {
    pub(super) fn new(ring: Ring, limit: u64, starts: &'a mut Starts, cx: &Context) -> Self {
        let bytes = if ring == Ring::Relay { limit / 8 } else { limit - limit / 8 };
        Self { ring, bytes, usage: cx.disk.usage(Shelf::Held(ring)).into_iter().collect(), starts }
    }

    /// Books room for a record that is to replace `held`, or says how long to wait.
    pub(crate) fn book(
        &mut self,
        record: &Record,
        held: Option<&Record>,
        now: Millis,
    ) -> Result<(), Millis> {
        // Neither is larger than what it replaces, so neither is refused (FAIR-2).
        let withdraws = matches!(
            (&record.statement, held.map(|held| &held.statement)),
            (Statement::Retraction { .. }, Some(Statement::Post { .. }))
                | (Statement::Unsubscription, Some(Statement::Subscription))
        );
        let (life, end) = (lifetime(self.ring), era(self.ring, record.version));
        if !withdraws {
            let starts = &*self.starts;
            let domain = registered(&record.origin.domain);
            let start = starts.later.get(domain).copied().unwrap_or(0).max(starts.earliest);
            let to_leave_free = ((start - starts.earliest) / u128::from(life)) as u64;
            match self.ready_at(end, record.size() + to_leave_free, now) {
                ready if ready > now => return Err(ready - now),
                _ => {}
            }
            let left = (record.version + life).saturating_sub(now);
            let lead = u128::from(self.bytes / 8) * u128::from(life);
            self.starts.advance(domain, start, u128::from(record.size()) * u128::from(left), lead);
        }
        if let Some(held) = held {
            let size = self.usage.entry(era(self.ring, held.version)).or_default();
            *size = size.saturating_sub(held.size());
        }
        *self.usage.entry(end).or_default() += record.size();
        Ok(())
    }

    /// From when on `size` more fits in the era that ends at `end`.
    ///
    /// Just before an era expires, the disk has that era and all later ones, and what has been
    /// reserved until then. So those eras may fill the burst, plus the reserved rate times the age.
    fn ready_at(&self, end: Millis, size: u64, now: Millis) -> Millis {
        let (burst, life) = (self.bytes / 2, lifetime(self.ring));
        let ready = |end: Millis, total: u64| match total.checked_sub(burst) {
            None | Some(0) => 0,
            Some(over) => {
                let reserved = u128::from((self.bytes - burst).max(1));
                let age = (u128::from(over) * u128::from(life)).div_ceil(reserved);
                // Records that have expired may still be on the disk until the next round.
                let soonest = if total > self.bytes { now + 1 } else { 0 };
                soonest.max(end + age.min(life.into()) as Millis)
            }
        };
        let mut total = size + self.usage.range(end..).map(|(_, size)| size).sum::<u64>();
        let mut latest = ready(end, total);
        for (&earlier, size) in self.usage.range(..end).rev() {
            total += size;
            latest = latest.max(ready(earlier, total));
        }
        latest
    }
}

impl Starts {
    fn advance(&mut self, domain: &str, start: u128, commitment: u128, lead: u128) {
        self.earliest = self.earliest.max(start.saturating_sub(lead));
        self.later.insert(domain.to_owned(), start + commitment);
        if self.later.len() > MAX_DOMAINS {
            let mut starts: Vec<u128> = self.later.values().copied().collect();
            let (_, &mut median, _) = starts.select_nth_unstable(MAX_DOMAINS / 2);
            self.later.retain(|_, start| *start > median);
        }
    }
}

/// The domain that somebody had to register. Names that a provider gives away under its own, which
/// the Public Suffix List has in its private section, count as that provider's.
pub(crate) fn registered(domain: &Domain) -> &str {
    let is_public = |name: &str| {
        let suffix = psl::suffix(name.as_bytes());
        suffix.is_some_and(|suffix| suffix == name && suffix.typ() != Some(psl::Type::Private))
    };
    let mut name = domain.as_str();
    while let Some((_, parent)) = name.split_once('.').filter(|(_, parent)| !is_public(parent)) {
        name = parent;
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn free_names_count_as_the_domain_that_was_registered() {
        for (domain, registered) in [
            ("a.b.example.org", "example.org"),
            ("tags.example.co.uk", "example.co.uk"),
            ("a.b.duckdns.org", "duckdns.org"),
            ("a.node1.example", "node1.example"),
            ("example", "example"),
        ] {
            assert_eq!(super::registered(&domain.parse().unwrap()), registered);
        }
    }
}

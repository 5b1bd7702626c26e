//! Setting the stage for a node with a roster, and reading that roster.

use tagring_spec::message::{RosterPage, RosterRequest};
use tagring_spec::{Millis, RosterEntry};

use super::Rig;
use crate::error::{Check, Citing, fail};
use crate::world::Who;

/// More pages than this mean that `next` does not move on.
const MAX_PAGES: usize = 400;

impl Rig<'_> {
    /// A member's true entry, signed now.
    pub fn entry(&self, who: Who) -> RosterEntry {
        self.with(|w| w.entry(who, w.now()))
    }

    pub fn entries(&self, members: &[Who]) -> Vec<RosterEntry> {
        members.iter().map(|&who| self.entry(who)).collect()
    }

    /// Adds entries to the rosters of these peers, which run that profile from now on.
    pub fn enter(&self, partners: &[Who], entries: &[RosterEntry]) {
        match entries {
            [entry] => self.note(format!("{partners:?} have an entry of {}", entry.domain)),
            _ => self.note(format!("{partners:?} have {} entries", entries.len())),
        }
        self.with(|w| partners.iter().for_each(|&who| w.enter(who, entries)));
    }

    /// Has a member send the node an entry as its own.
    pub fn introduce(&self, from: Who, entry: &RosterEntry) -> Check {
        let request = RosterRequest { since: self.now(), entry: Some(Box::new(entry.clone())) };
        self.ask::<RosterPage>(from, request).map(drop).citing("ROSTER-4")
    }

    /// The node's entries from `since` on, over all pages, and the last `next`.
    pub fn roster_since(&self, mut since: Millis) -> Check<(Vec<RosterEntry>, Millis)> {
        let mut entries = Vec::new();
        for turn in 0..MAX_PAGES {
            let page: RosterPage =
                self.observe(RosterRequest { since, entry: None }).citing("ROSTER-4")?;
            if turn > 0 && page.entries.is_empty() {
                return fail("entries after a page with `more`", "none").citing("ROSTER-4");
            }
            entries.extend(page.entries);
            since = page.next;
            if !page.more {
                return Ok((entries, since));
            }
        }
        fail("a last page of the roster", format!("{MAX_PAGES} pages")).citing("ROSTER-4")
    }

    /// The entry that the node passes on for a party's domain.
    pub fn entry_at_node(&self, who: Who) -> Check<Option<RosterEntry>> {
        let domain = self.with(|w| w.party(who).node.domain.clone());
        Ok(self.roster_since(0)?.0.into_iter().find(|entry| entry.domain == domain))
    }

    /// The domain and version of each of these entries that the node does not pass on.
    pub fn untaken(&self, entries: &[RosterEntry]) -> Check<Vec<String>> {
        let (roster, _) = self.roster_since(0)?;
        let lacking = entries.iter().filter(|entry| !roster.contains(entry));
        Ok(lacking.map(|entry| format!("{} v{}", entry.domain, entry.version)).collect())
    }

    /// Waits until the node has taken these entries.
    pub fn takes(&self, rounds: u64, entries: &[RosterEntry]) -> Check {
        self.within(rounds, "the entries that its roster lacks", Vec::new(), || {
            self.untaken(entries)
        })
    }
}

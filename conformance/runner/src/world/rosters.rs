//! Scripted peers as partners. A peer has no roster until a case gives it one.

use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{RosterPage, RosterRequest};
use tagring_spec::{Code, Millis, Profile, RosterEntry};

use super::{Who, World};

impl World {
    /// The entry in which a member lists its position on both rings.
    pub fn entry(&self, who: Who, version: Millis) -> RosterEntry {
        let (party, own) = (&self.parties[&who], self.peer(who));
        let indices = [vec![own.index], vec![own.index]];
        let name = &self.network.name;
        RosterEntry::sign(party.node.clone(), own.address, indices, version, name, &party.secret)
    }

    /// Puts entries in a peer's roster unchecked, so that a case can have it lie.
    pub fn enter(&mut self, who: Who, entries: &[RosterEntry]) {
        let (now, party) = (self.now(), self.party(who));
        if party.roster.is_none() {
            party.document.profiles.push(Profile::Roster.as_str().to_owned());
        }
        let roster = party.roster.get_or_insert_default();
        for entry in entries {
            let arrival = now.max(roster.last().map_or(0, |(last, _)| last + 1));
            roster.retain(|(_, held)| held.domain != entry.domain);
            roster.push((arrival, entry.clone()));
        }
    }

    pub(super) fn page(&self, who: Who, asked: &RosterRequest) -> Result<RosterPage, Code> {
        let roster = self.parties[&who].roster.as_ref().ok_or(Code::NotFound)?;
        let later = &roster[roster.partition_point(|(arrival, _)| *arrival < asked.since)..];
        let page = &later[..later.len().min(self.page_size).min(MAX_BATCH)];
        Ok(RosterPage {
            entries: page.iter().map(|(_, entry)| entry.clone()).collect(),
            next: page.last().map_or(asked.since, |(arrival, _)| arrival + 1),
            more: page.len() < later.len(),
        })
    }
}

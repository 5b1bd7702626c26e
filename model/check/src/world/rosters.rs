//! What the hosts' rosters name: at the start, or anew in each step.

use tagring_machine::Timer;
use tagring_machine::disk::{Listed, Roster};
use tagring_spec::message::Operation;
use tagring_spec::{Ring, RosterEntry};

use super::cast::{Cast, NOW};
use super::tables::Stage;
use super::{Action, HostId, HostSet, World, contains, members_of};
use crate::models::Rosters;

impl Cast {
    /// A roster with an entry of each of these hosts, whether or not it is a member. Those of the
    /// `outdated` are from before they had positions.
    pub(super) fn roster(&self, listed: HostSet, outdated: HostSet) -> Roster {
        let mut roster = Roster::default();
        for host in members_of(listed) {
            let (config, peer) = (self.config(host), self.peer(host));
            let (network, secret) = (&config.network, &config.secret);
            let indices = Ring::ALL.map(|ring| {
                if contains(self.on(ring) & !outdated, host) { vec![0] } else { vec![] }
            });
            let entry =
                RosterEntry::sign(peer.node(), peer.address, indices, NOW, &network.name, secret);
            let (arrival, grain) = (NOW + u64::from(host), network.grain());
            roster.set(&peer.domain, Some(Listed { entry: entry.into(), arrival, grain }));
        }
        roster
    }
}

impl World {
    /// For each start, what each host's roster names. Stale rosters take turns to lack each host.
    pub(super) fn first_rosters(&self) -> Vec<Vec<HostSet>> {
        let (model, all) = (&self.tables.model, self.tables.cast.len());
        if model.rosters == Some(Rosters::Exchanged) {
            return vec![vec![(1 << model.hosts()) - 1; all.into()]];
        } else if model.rosters != Some(Rosters::Stale) {
            return vec![vec![0; all.into()]];
        }
        let (count, hosts): (_, HostSet) = (model.hosts(), (1 << model.hosts()) - 1);
        let listed = |turn: u8, host: HostId| hosts & !(1 << ((host + turn) % (count + 1)));
        (0..=count).map(|turn| (0..all).map(|host| listed(turn, host)).collect()).collect()
    }

    /// Offers each action in which a ring model reads a roster once more for each roster.
    pub(super) fn offer_rosters(&self, actions: &mut Vec<Action>) {
        if self.tables.model.rosters != Some(Rosters::Any) {
            return;
        }
        let rosters = || 1..1 << self.tables.model.hosts();
        let is_lookup = |id| {
            let message = self.tables.message(id);
            message.operation == Operation::Lookup && matches!(message.stage, Stage::Request(_))
        };
        for place in 0..actions.len() {
            match actions[place] {
                Action::Fire(host, timer @ (Timer::Stabilise(_) | Timer::SelfLookup { .. })) => {
                    actions.extend(rosters().map(|set| Action::FireListing(host, timer, set)));
                }
                Action::Deliver(id) if is_lookup(id) => {
                    actions.extend(rosters().map(|set| Action::DeliverListing(id, set)));
                }
                _ => {}
            }
        }
    }
}

//! One turn: look up the candidate IDs, ask the hosts concerned for their load, and perhaps move.

use std::collections::BTreeMap;

use tagring_spec::message::{Load, LoadRequest};
use tagring_spec::{BaseUrl, Id, Peer, Ring};

use super::load::Loads;
use super::plan::{Give, Standing, Take};
use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;
use crate::ring::Positions;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Turn {
    /// The candidates whose owners were found, each with its owner.
    candidates: Vec<(Peer, Peer)>,
    pub(super) loads: BTreeMap<BaseUrl, Load>,
}

impl Turn {
    pub(super) fn start(ring: Ring, cx: &mut Context) -> Self {
        let ids: Vec<Id> = unused(ring, cx).iter().map(|candidate| candidate.id).collect();
        cx.owners.find_owners(&Job::Turn(ring), ring, &ids);
        Self::default()
    }

    /// Asks the owners of the candidates, and the hosts that would inherit the node's arcs.
    pub(super) fn ask(&mut self, ring: Ring, owners: &Holders, own: &Positions, cx: &mut Context) {
        let with_owner = |own: Peer| Some((own.clone(), owners.owner(own.id)?.clone()));
        self.candidates = unused(ring, cx).into_iter().filter_map(with_owner).collect();
        let heirs = own.joined(ring).filter_map(|position| position.successors().first());
        let hosts = self.candidates.iter().map(|(_, owner)| owner).chain(heirs);
        let others: BTreeMap<_, _> =
            hosts.filter(|peer| !cx.is_own(peer)).map(|p| (&p.url, p.endpoint())).collect();
        for (url, host) in others {
            let ids = self.owned_by(url).collect();
            cx.lanes.put(&Job::Turn(ring), host, LoadRequest { ring, ids });
        }
    }

    pub(super) fn found_owners(&self) -> bool {
        !self.candidates.is_empty()
    }

    pub(super) fn others(&self) -> Vec<Standing> {
        let standing = |&Load { load, capacity, .. }| Standing { load, capacity };
        self.loads.values().map(standing).collect()
    }

    /// `own_arc` gives the load that a candidate in one of the node's own arcs would get.
    pub(super) fn takes(&self, own_arc: impl Fn(Id) -> u64, cx: &Context) -> Vec<Take> {
        let take = |(candidate, owner): &(Peer, Peer)| {
            let (index, id) = (candidate.index, candidate.id);
            if cx.is_own(owner) {
                return Some(Take { index, id, load: own_arc(id), from: None });
            }
            let asked = self.owned_by(&owner.url).position(|asked| asked == id)?;
            let theirs = self.loads.get(&owner.url)?;
            let load = theirs.arcs[asked].min(theirs.load);
            Some(Take { index, id, load, from: self.place(owner) })
        };
        self.candidates.iter().filter_map(take).collect()
    }

    pub(super) fn gives(&self, ring: Ring, loads: &Loads, positions: &Positions) -> Vec<Give> {
        let gives = positions.joined(ring).filter_map(|position| {
            let (own, heir) = (position.own(), position.successors().first()?);
            Some(Give {
                index: own.index,
                ids: [position.predecessor()?.id, own.id, heir.id],
                load: loads.by_index.get(&own.index).copied().unwrap_or(0),
                to: self.place(heir)?,
            })
        });
        gives.collect()
    }

    fn place(&self, peer: &Peer) -> Option<usize> {
        self.loads.keys().position(|url| *url == peer.url)
    }

    fn owned_by(&self, url: &BaseUrl) -> impl Iterator<Item = Id> {
        let owned = self.candidates.iter().filter(move |(_, owner)| owner.url == *url);
        owned.map(|(candidate, _)| candidate.id)
    }
}

/// The node's IDs that are not among its positions.
fn unused(ring: Ring, cx: &Context) -> Vec<Peer> {
    let used = cx.disk.indices(ring);
    let unused = (0..cx.config.network.kappa).filter(|index| !used.contains(index));
    unused.filter_map(|index| cx.config.position(ring, index)).collect()
}

//! One turn: survey the ring or look up the candidate IDs, ask the hosts concerned for their load, and perhaps move.

use std::collections::BTreeMap;

use tagring_spec::message::{Load, LoadRequest, Neighbours};
use tagring_spec::{BaseUrl, Id, Peer, Ring};

use super::load::Loads;
use super::map::{Map, Shifts};
use super::plan::{Give, Move, Shares, Standing, Take};
use super::survey::Survey;
use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;
use crate::ring::Positions;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Turn {
    /// The candidates whose owners were found, each with its owner.
    candidates: Vec<(Peer, Peer)>,
    pub(super) loads: BTreeMap<BaseUrl, Load>,
    /// While it is under way.
    pub(super) survey: Option<Survey>,
    /// The ring, if the turn plans by it.
    pub(super) map: Option<Map>,
}

impl Turn {
    pub(super) fn start(ring: Ring, cx: &mut Context) -> Self {
        let ids: Vec<Id> = unused(ring, cx).iter().map(|candidate| candidate.id).collect();
        cx.owners.find_owners(&Job::Turn(ring), ring, &ids);
        Self::default()
    }

    /// Asks for the next successor list, unless the survey has ended.
    pub(super) fn survey(ring: Ring, survey: &Survey, cx: &mut Context) -> Option<Self> {
        let next = survey.next()?;
        cx.lanes.put(&Job::Turn(ring), next.endpoint(), Neighbours { ring, to: next.id });
        Some(Self { survey: Some(survey.clone()), ..Self::default() })
    }

    /// Asks every host about every candidate, since a position may take load from any of them.
    pub(super) fn on_map(ring: Ring, map: Map, cx: &mut Context) -> Self {
        let ids: Vec<Id> = unused(ring, cx).iter().map(|candidate| candidate.id).collect();
        for host in map.hosts().into_values() {
            if !cx.is_own(host) {
                let request = LoadRequest { ring, ids: ids.clone() };
                cx.lanes.put(&Job::Turn(ring), host.endpoint(), request);
            }
        }
        Self { map: Some(map), ..Self::default() }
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

    /// Each move that concerns only settled hosts. The simplest come first, and so win a tie.
    pub(super) fn walked(&self, ring: Ring, map: &Map, cx: &Context) -> Vec<(Move, Shares)> {
        let candidates = unused(ring, cx);
        let parts = map.parts(&candidates, cx);
        let own: Vec<&Peer> = map.peers().iter().filter(|peer| cx.is_own(peer)).collect();
        // An owner that has not answered has not said what the position would bring.
        let is_known = |(_, candidate): &(usize, &Peer)| {
            let owner = map.clockwise(candidate.id).next();
            owner.is_some_and(|owner| cx.is_own(owner) || self.loads.contains_key(&owner.url))
        };
        let takes: Vec<_> = candidates.iter().enumerate().filter(is_known).collect();
        let mut moves = Vec::new();
        for give in [None].into_iter().chain(own.iter().copied().map(Some)) {
            for take in [None].into_iter().chain(takes.iter().copied().map(Some)) {
                if take.is_none() && (give.is_none() || own.len() < 2) {
                    continue;
                }
                let after = map.changed(|peer| Some(peer) == give, take.map(|(_, peer)| peer));
                let mut shifts = after.shifts(&parts, cx);
                if let Some((asked, _)) = take {
                    for (url, theirs) in self.loads.iter().filter(|(_, l)| l.arcs[asked] > 0) {
                        let arc = theirs.arcs[asked].min(theirs.load);
                        *shifts.entry(url.clone()).or_default() -= arc as f64;
                    }
                }
                let (take, give) = (take.map(|(_, peer)| peer.index), give.map(|peer| peer.index));
                moves.extend(self.shares(shifts, cx).map(|shares| (Move { take, give }, shares)));
            }
        }
        moves
    }

    /// `None` if a host is concerned that has given no settled figures.
    pub(super) fn shares(&self, mut shifts: Shifts, cx: &Context) -> Option<Shares> {
        shifts.retain(|url, shift| *url != cx.config.node.url && *shift != 0.0);
        shifts.into_iter().map(|(url, shift)| Some((self.place(&url)?, shift))).collect()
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
            Some(Take { index, id, load, from: self.place(&owner.url) })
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
                to: self.place(&heir.url)?,
            })
        });
        gives.collect()
    }

    fn place(&self, host: &BaseUrl) -> Option<usize> {
        self.loads.keys().position(|url| url == host)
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

//! What the roster says of a ring, and where the node knows better.

mod crowd;
mod guesses;

use std::collections::BTreeSet;

pub(crate) use crowd::Run;
pub(crate) use guesses::Guesses;
use tagring_spec::message::Neighbourhood;
use tagring_spec::{Id, Millis, Peer, Ring};

use crate::config::Config;
use crate::disk::Roster;

#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    pub(crate) config: &'a Config,
    pub(crate) roster: &'a Roster,
    pub(crate) guesses: &'a Guesses,
    pub(crate) now: Millis,
}

impl<'a> Listing<'a> {
    /// The positions clockwise from a key, less those that are doubtful.
    pub(crate) fn from(self, ring: Ring, key: Id) -> impl DoubleEndedIterator<Item = Peer> + 'a {
        self.all(ring, key).filter(move |peer| !self.guesses.is_doubtful(&peer.url))
    }

    /// The same, for lookups. No route would correct a broad roster, and liars can make an honest
    /// holder slow. So that leaves out only the silent.
    pub(crate) fn to_ask(self, ring: Ring, key: Id) -> impl DoubleEndedIterator<Item = Peer> + 'a {
        let is_left_out = if self.is_broad() { Guesses::is_silent } else { Guesses::is_doubtful };
        self.all(ring, key).filter(move |peer| {
            self.is_in_crowded_zone(peer) || !is_left_out(self.guesses, &peer.url)
        })
    }

    fn all(self, ring: Ring, key: Id) -> impl DoubleEndedIterator<Item = Peer> + 'a {
        // The node may have had a roster before its last start.
        self.config.roster.then(|| self.roster.clockwise(ring, key, self.now)).into_iter().flatten()
    }

    /// A few of those that precede a key most closely, so that each route of a lookup can have its own.
    pub(crate) fn before(self, ring: Ring, key: Id) -> impl Iterator<Item = Peer> + 'a {
        self.from(ring, key).rev().take(4)
    }

    /// The first of these in each zone, as far as any walk can go.
    pub(crate) fn by_zone(self, peers: impl Iterator<Item = Peer>) -> impl Iterator<Item = Peer> {
        let (grain, mut zones) = (self.config.network.grain(), BTreeSet::new());
        peers.filter(move |peer| zones.insert(grain.zone(peer.address))).take(8)
    }

    /// Whether the roster is worth more than what routes and successor lists say.
    pub(crate) fn is_broad(self) -> bool {
        self.config.roster && self.roster.zones() >= 2 * usize::from(self.config.network.copies)
    }

    pub(crate) fn has_crowd(self) -> bool {
        self.guesses.crowd.zone(self.now).is_some()
    }

    fn is_in_crowded_zone(self, peer: &Peer) -> bool {
        let zone = || self.config.network.grain().zone(peer.address);
        self.guesses.crowd.zone(self.now).is_some_and(|crowded| zone() == crowded)
    }

    pub(crate) fn is_in_crowd(self, ring: Ring, peer: &Peer) -> bool {
        self.is_in_crowded_zone(peer) && !self.roster.lists(ring, peer.id)
    }

    /// A key's listed owner and its neighbours, if it is in the crowd's zone. It is not asked, so it
    /// cannot be a holder to some nodes and not to others.
    pub(crate) fn unasked_owner(self, ring: Ring, key: Id) -> Option<(Peer, Neighbourhood)> {
        let mut listed = self.has_crowd().then(|| self.to_ask(ring, key))?;
        let owner = listed.next().filter(|owner| self.is_in_crowded_zone(owner))?;
        let view = Neighbourhood { predecessor: listed.next_back(), successors: Vec::new() };
        let view = self.past_crowd(ring, owner.id, view);
        Some((owner, view))
    }

    /// The predecessor that the position `of` has named, or the listed one if that is in the crowd.
    pub(crate) fn predecessor(self, ring: Ring, of: Id, named: &Peer) -> Option<Peer> {
        if self.is_in_crowd(ring, named) {
            self.to_ask(ring, of).next_back()
        } else {
            Some(named.clone())
        }
    }

    /// The neighbours that the position `of` would have without the crowd.
    pub(crate) fn past_crowd(self, ring: Ring, of: Id, mut view: Neighbourhood) -> Neighbourhood {
        view.predecessor = view.predecessor.and_then(|named| self.predecessor(ring, of, &named));
        // Lists are then the crowd's, or copied from it.
        if self.has_crowd() {
            view.successors = self.by_zone(self.from(ring, of + Id::ONE)).collect();
        }
        view
    }
}

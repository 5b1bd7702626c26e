//! What one lookup finds, and how several make a longer walk.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use tagring_spec::message::Neighbourhood;
use tagring_spec::{Id, Network, Peer};

/// The positions clockwise from the keys in `(from, owner]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Walk {
    pub(crate) from: Id,
    /// The owner, then its successors.
    pub(crate) positions: Arc<[Peer]>,
    /// The owner's predecessor, if that would own the key, but has not answered.
    pub(crate) silent: Option<IpAddr>,
}

impl Walk {
    /// What follows from `owner` owning `key` and having this view.
    pub(crate) fn new(key: Id, owner: Peer, view: Neighbourhood) -> Self {
        let from = match view.predecessor {
            Some(predecessor) if key.within(predecessor.id, owner.id) => predecessor.id,
            _ => key - Id::ONE,
        };
        let positions = std::iter::once(owner).chain(view.successors).collect();
        Self { from, positions, silent: None }
    }

    pub(crate) fn owner(&self) -> &Peer {
        &self.positions[0]
    }

    pub(super) fn covers(&self, key: Id) -> bool {
        key.within(self.from, self.owner().id)
    }
}

/// How many further lookups one walk may take.
const MAX_STEPS: usize = 32;

/// Why a walk goes no further.
pub(super) enum End {
    /// It has met as many zones as any choice of holders needs.
    Enough,
    Whole,
    /// It needs the lookup of this key, which is at or just past its last position.
    Before(Id),
    TooLong,
}

/// Joins the walks that follow one another from `key`, which has been found (PLACE-3).
/// The hosts in `without` bring no zone.
pub(super) fn follow<'a>(
    key: Id,
    found: &'a BTreeMap<Id, Walk>,
    without: &[IpAddr],
    network: &Network,
) -> (Vec<&'a Peer>, End) {
    let (grain, mut peers) = (network.grain(), Vec::from_iter(found[&key].positions.iter()));
    // A successor list reaches enough hosts, so only zones can make it too short.
    if grain.zone_bits == grain.prefix_bits {
        return (peers, End::Enough);
    }
    let counts = |at: &IpAddr| without.iter().all(|&other| grain.net(other) != grain.net(*at));
    let (mut zones, mut counted) = (BTreeSet::new(), 0);
    let mut is_asked = peers.len() == 1;
    for _ in 0..MAX_STEPS {
        let addresses = peers[counted..].iter().map(|peer| peer.address).filter(counts);
        zones.extend(addresses.map(|address| grain.zone(address)));
        counted = peers.len();
        if zones.len() >= network.copies.into() {
            return (peers, End::Enough);
        }
        // A peer may be waiting, and the last position's own list takes one request.
        let last = peers[peers.len() - 1].id;
        let next = if is_asked { last + Id::ONE } else { last };
        let Some(walk) = found.get(&next) else { return (peers, End::Before(next)) };
        is_asked = walk.positions.len() == 1;
        for peer in walk.positions.iter().skip_while(|peer| peer.id == next && next == last) {
            if key.distance_to(peer.id) <= key.distance_to(peers[peers.len() - 1].id) {
                return (peers, End::Whole);
            }
            peers.push(peer);
        }
    }
    (peers, End::TooLong)
}

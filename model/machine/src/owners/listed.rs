//! The holders by owners and the roster alone, which no lie about another position can change
//! (ROSTER-13).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::placement::replica_keys;
use tagring_spec::{Id, Peer, Ring};

use super::walk::Walk;
use crate::listing::Listing;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ListedHolders {
    /// Each with its `q`.
    pub(super) holders: Vec<(usize, Peer)>,
    /// Whether a position that failed may have answered others, and so be a holder to them.
    pub(super) has_silent: bool,
}

impl ListedHolders {
    pub(super) fn of(ring: Ring, key: Id, found: &BTreeMap<Id, Walk>, listing: Listing) -> Self {
        let (network, mut listed) = (&listing.config.network, Self::default());
        let zone = |address| network.grain().zone(address);
        let mut met = BTreeSet::new();
        for (q, key) in replica_keys(key).into_iter().take(network.copies.into()).enumerate() {
            let Some(walk) = found.get(&key) else { continue };
            met.extend(walk.silent.map(zone));
            listed.has_silent |= walk.silent.is_some();
            let after = listing.by_zone(listing.to_ask(ring, walk.owner().id + Id::ONE));
            for peer in std::iter::once(walk.owner().clone()).chain(after) {
                let its_zone = zone(peer.address);
                // A silent position may be a liar's invention, so it does not take its zone.
                if listed.holders.iter().all(|(_, holder)| zone(holder.address) != its_zone) {
                    listed.holders.push((q, peer));
                }
                if met.insert(its_zone) {
                    break;
                }
            }
        }
        listed
    }
}

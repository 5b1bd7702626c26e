//! The answer to one job's question.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::placement::{choose_holders, replica_keys};
use tagring_spec::{Id, Network, Peer, Shard};

use super::walk::Walk;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holders {
    /// For each key whose lookup succeeded: the positions clockwise from it.
    walks: BTreeMap<Id, Vec<Peer>>,
    copies: u8,
    prefix_bits: u8,
}

impl Holders {
    /// Other nodes' lists take rounds to show a position that has just joined, so the node's `own`
    /// are added. Without them a restarted node would hand over all that it holds, to get it back.
    pub(super) fn new(found: &BTreeMap<Id, Walk>, own: &[Peer], network: &Network) -> Self {
        // A node that has changed its address is listed under both for a while, and has one disk.
        // An owner has just answered to its ID, so its address counts before a listed one.
        let mut addresses = BTreeMap::new();
        let listed = found.values().flat_map(|walk| walk.positions.iter());
        for peer in own.iter().chain(found.values().map(Walk::owner)).chain(listed) {
            addresses.entry(&peer.url).or_insert(peer.address);
        }
        let clockwise = |(&key, walk): (&Id, &Walk)| {
            let mut peers: Vec<Peer> = walk.positions.iter().chain(own).cloned().collect();
            peers.retain(|peer| addresses[&peer.url] == peer.address);
            peers.sort_by_key(|peer| key.distance_to(peer.id));
            peers.dedup_by_key(|peer| peer.id);
            (key, peers)
        };
        let walks = found.iter().map(clockwise).collect();
        Self { walks, copies: network.copies, prefix_bits: network.prefix_bits }
    }

    /// Only the owners, exactly as their lookups verified them.
    pub(super) fn owners(found: &BTreeMap<Id, Walk>) -> Self {
        let walks = found.iter().map(|(&key, walk)| (key, vec![walk.owner().clone()]));
        Self { walks: walks.collect(), ..Self::default() }
    }

    /// The owner of the first key that has one.
    pub(crate) fn first(&self) -> Option<&Peer> {
        self.walks.values().flatten().next()
    }

    pub(crate) fn owner(&self, key: Id) -> Option<&Peer> {
        self.walks.get(&key)?.first()
    }

    /// The holders of `key(0)` in order of `q` (PLACE-2). A lookup that failed costs only its own
    /// holder, or liars who capture one key could hide the other three.
    pub(crate) fn of(&self, key: Id, without: &[IpAddr]) -> Vec<Peer> {
        let walks = self.keys(key).filter_map(|key| self.walks.get(&key));
        choose_holders(walks, without, self.prefix_bits)
    }

    /// The holders of all of a tag's shards at one level, each node once.
    pub(crate) fn of_shards(&self, tag: Id, level: u8, without: &[IpAddr]) -> Vec<Peer> {
        let mut seen = BTreeSet::new();
        let all = Shard::all(tag, level).flat_map(|shard| self.of(shard.key(), without));
        all.filter(|peer| seen.insert(peer.url.clone())).collect()
    }

    /// Whether all lookups for `key(0)` succeeded.
    pub(crate) fn are_known(&self, key: Id) -> bool {
        self.copies > 0 && self.keys(key).all(|key| self.owner(key).is_some())
    }

    /// The last key, short of wrapping, up to which all keys have the holders of `key`.
    pub(crate) fn same_until(&self, key: Id) -> Id {
        let room =
            |start: Id| self.owner(start).map_or(Id::ZERO, |owner| start.distance_to(owner.id));
        key + self.keys(key).map(room).min().unwrap_or(Id::ZERO).min(Id::MAX - key)
    }

    fn keys(&self, first: Id) -> impl Iterator<Item = Id> {
        replica_keys(first).into_iter().take(self.copies.into())
    }
}

//! The answer to one job's question.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::placement::{choose_holders, replica_keys};
use tagring_spec::{BaseUrl, Grain, Id, Network, Peer, Shard};

use super::listed::ListedHolders;
use super::walk::Walk;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holders {
    /// For each key whose lookup succeeded: the positions clockwise from it.
    walks: BTreeMap<Id, Vec<Peer>>,
    /// By `key(0)`, if the roster is broad.
    pub(super) listed: BTreeMap<Id, ListedHolders>,
    copies: u8,
    grain: Grain,
    /// Whether a walk has made a whole turn, so that two holders may share a zone (PLACE-3).
    is_whole: bool,
    /// Whether they are only the roster's word.
    pub(crate) is_guess: bool,
}

impl Holders {
    /// Other nodes' lists take rounds to show a position that has just joined, so the node's `own`
    /// are added. Without them a restarted node would hand over all that it holds, to get it back.
    pub(super) fn new(
        mut walks: BTreeMap<Id, Vec<Peer>>,
        is_whole: bool,
        own: &[Peer],
        network: &Network,
    ) -> Self {
        // A node that has changed its address is listed under both for a while, and has one disk.
        // An owner has just answered to its ID, so its address counts before a listed one.
        let mut addresses = BTreeMap::new();
        let owners = walks.values().filter_map(|walk| walk.first());
        for peer in own.iter().chain(owners).chain(walks.values().flatten()) {
            addresses.entry(peer.url.clone()).or_insert(peer.address);
        }
        for (key, peers) in &mut walks {
            peers.extend_from_slice(own);
            peers.retain(|peer| addresses[&peer.url] == peer.address);
            peers.sort_by_key(|peer| key.distance_to(peer.id));
            peers.dedup_by_key(|peer| peer.id);
        }
        Self { walks, copies: network.copies, grain: network.grain(), is_whole, ..Self::default() }
    }

    pub(crate) fn guessed(walks: BTreeMap<Id, Vec<Peer>>, network: &Network) -> Self {
        let (copies, grain) = (network.copies, network.grain());
        Self { walks, copies, grain, is_whole: true, is_guess: true, ..Self::default() }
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
        let (mut holders, mut zones) =
            (choose_holders(walks, without, self.grain), BTreeSet::new());
        holders.retain(|holder| self.is_whole || zones.insert(self.grain.zone(holder.address)));
        holders
    }

    /// The holders and then the listed holders, each with its `q`.
    pub(crate) fn with_listed(&self, key: Id, without: &[IpAddr]) -> Vec<(usize, Peer)> {
        let net = |address| self.grain.net(address);
        let listed = self.listed.get(&key).into_iter().flat_map(|listed| &listed.holders);
        let mut all: Vec<_> = self.of(key, without).into_iter().enumerate().collect();
        for (q, peer) in listed {
            let is_new = all.iter().all(|(_, holder)| holder.url != peer.url);
            if is_new && without.iter().all(|&other| net(other) != net(peer.address)) {
                all.push((*q, peer.clone()));
            }
        }
        all
    }

    /// Whether other nodes may take this one for a holder, because a position answers only them.
    pub(crate) fn may_count_on(&self, key: Id, node: &BaseUrl) -> bool {
        let listed = self.listed.get(&key).filter(|listed| listed.has_silent);
        listed.is_some_and(|listed| listed.holders.iter().any(|(_, peer)| peer.url == *node))
    }

    /// The holders of all of a tag's shards at one level, each node once.
    pub(crate) fn of_shards(&self, tag: Id, level: u8) -> Vec<Peer> {
        let mut seen = BTreeSet::new();
        let all = Shard::all(tag, level).flat_map(|shard| self.of(shard.key(), &[]));
        all.filter(|peer| seen.insert(peer.url.clone())).collect()
    }

    /// Whether all lookups for `key(0)` succeeded, also those that a walk needed to go on.
    pub(crate) fn are_known(&self, key: Id) -> bool {
        self.copies > 0
            && self.keys(key).all(|key| self.owner(key).is_some())
            && self.are_long_enough(key, &[])
    }

    /// Whether longer walks would find no more holders for `key(0)`.
    pub(crate) fn are_long_enough(&self, key: Id, without: &[IpAddr]) -> bool {
        self.is_whole
            || self.grain.zone_bits == self.grain.prefix_bits
            || self.of(key, without).len() == usize::from(self.copies)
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

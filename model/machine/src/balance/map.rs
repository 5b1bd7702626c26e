//! What a move or a split would do on a storage ring that is known whole.
//!
//! The walk of PLACE-2 passes over hosts that are holders already, so an arc's load often comes from
//! or goes to another host than the next. Here the walk itself is run, before and after. A host can
//! do that only for the records that it holds. A move concerns no others, except those that a new
//! position would bring it, and those their holders work out and report as `arcs` (BAL-2).

use std::collections::{BTreeMap, BinaryHeap};

use tagring_spec::digest::Range;
use tagring_spec::placement::{choose_holders, replica_keys};
use tagring_spec::{BaseUrl, Id, Peer, Ring, Shard};

use crate::context::Context;

const RING: Ring = Ring::Storage;
/// For how many of its largest tags a node works out what a split would do.
const MAX_TAGS: usize = 64;

/// What each host would get, or lose.
pub(super) type Shifts = BTreeMap<BaseUrl, f64>;

/// All positions, in order of ID.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Map(Vec<Peer>);

/// Records of the node's that have the same holders, whichever move is made.
pub(super) struct Part {
    key: Id,
    size: u64,
    holders: Vec<Peer>,
}

impl Map {
    pub(super) fn new(mut peers: Vec<Peer>) -> Self {
        peers.sort_by_key(|peer| peer.id);
        Self(peers)
    }

    pub(super) fn peers(&self) -> &[Peer] {
        &self.0
    }

    /// One position of each node.
    pub(super) fn hosts(&self) -> BTreeMap<&BaseUrl, &Peer> {
        self.0.iter().map(|peer| (&peer.url, peer)).collect()
    }

    /// The ring once the positions that pass `goes` are given up, and these are taken.
    pub(super) fn changed<'a>(
        &'a self,
        goes: impl Fn(&Peer) -> bool,
        taken: impl IntoIterator<Item = &'a Peer>,
    ) -> Self {
        Self::new(self.0.iter().filter(|peer| !goes(peer)).chain(taken).cloned().collect())
    }

    pub(super) fn clockwise(&self, key: Id) -> impl Iterator<Item = &Peer> {
        let (before, after) = self.0.split_at(self.0.partition_point(|peer| peer.id < key));
        after.iter().chain(before)
    }

    /// For each ID, the size of the records that its host would hold in the node's place, if it
    /// took that position. `None` unless they are all IDs of one host on the ring.
    pub(super) fn arcs(&self, ids: &[Id], asker: &BaseUrl, cx: &Context) -> Option<Vec<u64>> {
        if cx.disk.count(RING) == 0 {
            return Some(vec![0; ids.len()]);
        }
        let candidates = self.candidates(ids, asker, cx)?;
        let mut parts = self.parts(&candidates, cx);
        parts.retain(|part| part.holders.iter().all(|holder| holder.url != candidates[0].url));
        let mut after = self.clone();
        let arc = |candidate: &Peer| {
            let place = after.0.partition_point(|peer| peer.id <= candidate.id);
            after.0.insert(place, candidate.clone());
            let is_lost = |part: &&Part| !is_among(&after.holders(part.key, cx), cx);
            let lost = parts.iter().filter(is_lost).map(|part| part.size).sum();
            after.0.remove(place);
            lost
        };
        Some(candidates.iter().map(arc).collect())
    }

    /// What the node holds, cut at every position and at these candidates.
    pub(super) fn parts(&self, candidates: &[Peer], cx: &Context) -> Vec<Part> {
        let cuts = self.changed(|_| false, candidates);
        let (mut parts, mut rest, since) = (Vec::new(), Some(Range::ALL), cx.live_since(RING));
        while let Some(first) = rest.and_then(|rest| cx.disk.nth_place(RING, rest, since, 0)) {
            let shard = cx.shard(RING, first);
            let (key, mut range) = (shard.key(), shard.range());
            let split = cx.disk.next_split(RING, shard.tag).map(|(tag, _)| tag);
            if split != Some(shard.tag) {
                let room = |key| Some(Id::distance_to(key, cuts.clockwise(key).next()?.id));
                let room = replica_keys(key).into_iter().filter_map(room).min();
                let last = split.map_or(Id::MAX, |tag| tag - Id::ONE);
                range.last.key = key + room.unwrap_or(Id::ZERO).min(last - key);
            }
            let holders = self.holders(key, cx);
            if is_among(&holders, cx) {
                parts.push(Part { key, size: cx.disk.size(RING, range), holders });
            }
            rest = Range::ALL.after(range.last);
        }
        parts
    }

    /// Where these parts would go if the ring became this one.
    pub(super) fn shifts(&self, parts: &[Part], cx: &Context) -> Shifts {
        let mut shifts = Shifts::new();
        for part in parts {
            shift(&mut shifts, &part.holders, &self.holders(part.key, cx), part.size);
        }
        shifts
    }

    /// For each of the node's largest tags, the largest first: the largest shard of it that the
    /// node holds, after its load, and where one more level would send what the node holds.
    pub(super) fn splits(&self, cx: &Context) -> Vec<((u64, Shard), Shifts)> {
        let largest = |first, last| {
            let (size, tag) = cx.disk.largest(RING, Range::of_keys(first, last))?;
            Some((size, tag, first, last))
        };
        let mut unread = BinaryHeap::from_iter(largest(Id::ZERO, Id::MAX));
        let mut splits = Vec::new();
        for _ in 0..MAX_TAGS {
            let Some((_, tag, first, last)) = unread.pop() else { break };
            if first < tag {
                unread.extend(largest(first, tag - Id::ONE));
            }
            if tag < last {
                unread.extend(largest(tag + Id::ONE, last));
            }
            splits.extend(self.split(tag, cx));
        }
        splits
    }

    fn split(&self, tag: Id, cx: &Context) -> Option<((u64, Shard), Shifts)> {
        let (level, size) = (cx.disk.level(RING, tag), |s: Shard| cx.disk.size(RING, s.range()));
        if level >= cx.config.balance?.pace.max_level {
            return None;
        }
        let (mut largest, mut shifts) = (None, Shifts::new());
        for shard in Shard::all(tag, level) {
            let holders = self.holders(shard.key(), cx);
            if is_among(&holders, cx) {
                // The lower half keeps its keys.
                let upper = Shard { tag, level: level + 1, number: 2 * shard.number + 1 };
                shift(&mut shifts, &holders, &self.holders(upper.key(), cx), size(upper));
                largest = largest.max(Some((size(shard), shard)));
            }
        }
        Some((largest?, shifts))
    }

    /// The positions that one of the hosts would have with these IDs.
    fn candidates(&self, ids: &[Id], asker: &BaseUrl, cx: &Context) -> Option<Vec<Peer>> {
        let network = &cx.config.network;
        let at = |host: &Peer, index| Peer::derive(&host.node(), host.address, index, network).ok();
        let first = *ids.first()?;
        let has_first = |host: &&Peer| {
            (0..network.kappa)
                .any(|index| network.id(&host.domain, host.address, index) == Ok(first))
        };
        // Each try costs hashes, and the IDs are nearly always the asker's own.
        let own = self.0.iter().rfind(|peer| peer.url == *asker).filter(has_first);
        let host = own.or_else(|| self.hosts().into_values().find(has_first))?;
        let all: Vec<Peer> = (0..network.kappa).filter_map(|index| at(host, index)).collect();
        ids.iter().map(|&id| all.iter().find(|candidate| candidate.id == id).cloned()).collect()
    }

    fn holders(&self, key: Id, cx: &Context) -> Vec<Peer> {
        let walks = replica_keys(key).into_iter().take(cx.copies()).map(|key| self.clockwise(key));
        choose_holders(walks, &[], cx.config.network.grain())
    }
}

fn is_among(holders: &[Peer], cx: &Context) -> bool {
    holders.iter().any(|holder| cx.is_own(holder))
}

fn shift(shifts: &mut Shifts, before: &[Peer], after: &[Peer], size: u64) {
    for (these, those, amount) in [(before, after, -(size as f64)), (after, before, size as f64)] {
        for peer in these.iter().filter(|peer| those.iter().all(|other| other.url != peer.url)) {
            *shifts.entry(peer.url.clone()).or_default() += amount;
        }
    }
}

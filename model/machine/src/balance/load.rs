//! What a node carries, for its own decisions and for those who ask (BAL-1, BAL-2).

use std::collections::BTreeMap;

use tagring_spec::digest::{Place, Range};
use tagring_spec::limits::{MAX_INTEGER, MAX_LEVEL};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Id, Ring, Shard};

use crate::context::Context;
use crate::ring::Positions;

/// One measurement of a ring: on the storage ring a pass of repair, on the relay ring the meter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Loads {
    /// By the index of the position that carries it.
    pub(super) by_index: BTreeMap<u8, u64>,
    /// The largest shard that can still be split, after its load.
    pub(super) largest: Option<(u64, Shard)>,
    /// Too few of the other holders have some of the records, so this one should stay where it is.
    pub(crate) is_needed: bool,
    /// The ranges of which the node has records and is no holder: each one's start, by its end.
    unheld: BTreeMap<Place, Place>,
}

/// One shard's recent traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Flow {
    /// The `key(q)` by which the node is the shard's relay, and the index of that position.
    pub(crate) key: Id,
    pub(crate) index: u8,
    pub(crate) bytes: u64,
}

impl Loads {
    /// Counts a range of the storage ring, whose tags are all cut like `shard`'s.
    pub(crate) fn add_range(&mut self, index: u8, range: Range, shard: Shard, cx: &Context) {
        let largest =
            cx.disk.largest(Ring::Storage, range).map(|(size, tag)| (size, Shard { tag, ..shard }));
        self.add(index, cx.disk.size(Ring::Storage, range), largest);
    }

    /// Counts a split tag that repair has passed by, without knowing by which position it is held.
    pub(crate) fn add_resting(&mut self, tag: Range, cx: &Context) {
        self.add(u8::MAX, cx.disk.size(Ring::Storage, tag), None);
    }

    /// A range that is handed over in batches comes again with a later start.
    pub(crate) fn add_unheld(&mut self, range: Range) {
        self.unheld.entry(range.last).or_insert(range.first);
    }

    /// The load of the storage ring as it is now, with what has come since the measurement.
    pub(super) fn stored(&self, cx: &Context) -> u64 {
        let size = |range| cx.disk.size(Ring::Storage, range);
        let unheld = self.unheld.iter().map(|(&last, &first)| size(Range { first, last })).sum();
        // They are deleted only once the steady time has come that far too.
        let expired = cx.disk.size_before(Ring::Storage, cx.live_since(Ring::Storage));
        size(Range::ALL).saturating_sub(unheld).saturating_sub(expired).min(MAX_INTEGER)
    }

    pub(super) fn add(&mut self, index: u8, load: u64, largest: Option<(u64, Shard)>) {
        *self.by_index.entry(index).or_default() += load;
        self.largest = self.largest.max(largest.filter(|(_, shard)| shard.level < MAX_LEVEL));
    }

    pub(super) fn total(&self) -> u64 {
        self.by_index.values().sum::<u64>().min(MAX_INTEGER)
    }
}

/// The load that a position at `id` would take from this node.
pub(super) fn arc(
    ring: Ring,
    id: Id,
    positions: &Positions,
    flows: impl Iterator<Item = (Shard, Flow)>,
    cx: &Context,
) -> u64 {
    let mut arcs = positions.joined(ring).filter_map(|position| {
        let own = position.own().id;
        let alone = position.successors().is_empty().then_some(own);
        Some((position.predecessor().map(|peer| peer.id).or(alone)?, own))
    });
    let Some((from, _)) = arcs.find(|&(from, to)| id.between(from, to)) else { return 0 };
    let load = match ring {
        Ring::Relay => {
            flows.filter(|(_, flow)| flow.key.within(from, id)).map(|(_, flow)| flow.bytes).sum()
        }
        Ring::Storage => stored_between(from, id, cx),
    };
    load.min(MAX_INTEGER)
}

/// The size of the posts that have a key in `(from, to]`, each counted once.
fn stored_between(from: Id, to: Id, cx: &Context) -> u64 {
    let size = |range| cx.disk.size(Ring::Storage, range);
    let quarters = |count: usize| Id::shifted(count as u64, 254);
    let mut total = 0;
    for q in 0..cx.copies() {
        // A longer arc would reach the first keys that another q brings into it.
        let longest = quarters(if q == 0 { 5 - cx.copies() } else { 1 }) - Id::ONE;
        let first = from + Id::ONE - quarters(q);
        let last = first + (from.distance_to(to) - Id::ONE).min(longest);
        total += if first <= last {
            size(Range::of_keys(first, last))
        } else {
            size(Range::of_keys(first, Id::MAX)) + size(Range::of_keys(Id::ZERO, last))
        };
    }
    let lies_there = |key| replica_keys(key)[..cx.copies()].iter().any(|key| key.within(from, to));
    for (tag, split) in cx.disk.splits(Ring::Storage) {
        total -= if lies_there(tag) { size(Range::of_keys(tag, tag)) } else { 0 };
        let shards = Shard::all(tag, split.level).filter(|shard| lies_there(shard.key()));
        total += shards.map(|shard| size(shard.range())).sum::<u64>();
    }
    total
}

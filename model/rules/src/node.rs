//! What can be seen of a node between two steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tagring_spec::limits::{MAX_SHELTERED, SHELTERING_CAPACITY};
use tagring_spec::local::State;
use tagring_spec::placement::replica_keys;
use tagring_spec::{
    BaseUrl, Blocks, Id, Millis, Network, NodeRef, Peer, PostUri, Record, Ring, RosterEntry, Split,
    Tag,
};

/// What a node was started with.
#[derive(Clone, Debug)]
pub struct Setup {
    pub node: NodeRef,
    pub network: Network,
    /// `r`.
    pub successors: u8,
    pub round_ms: Millis,
    pub seeds: Vec<BaseUrl>,
    pub blocks: Blocks,
    pub balances: bool,
    /// On the storage ring, if the node was told one.
    pub capacity: Option<u64>,
    pub has_roster: bool,
    /// Whether it runs the `forward` profile.
    pub forwards: bool,
    pub disk_limit: Option<u64>,
}

/// Most steps change neither part. The rules about a part are skipped while it is shared.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub positions: Arc<Vec<Position>>,
    pub disk: Arc<Disk>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub ring: Ring,
    pub own: Peer,
    pub joined: bool,
    pub predecessor: Option<Peer>,
    pub successors: Vec<Peer>,
}

/// What a node keeps across a restart.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    /// The records that it keeps for either ring, by ID.
    pub held: BTreeMap<Id, Record>,
    /// The IDs of those that it took without knowing them.
    pub unknown: BTreeSet<Id>,
    /// Whether it remembers any key that it has confirmed.
    pub knows_keys: bool,
    /// The records that it has signed, by ID.
    pub own: BTreeMap<Id, (Record, State)>,
    /// The tags that it follows, each with the time at which it subscribed.
    pub follows: BTreeMap<Tag, Millis>,
    /// The record and the URI of each event, by its number.
    pub events: BTreeMap<u64, (Record, Option<PostUri>)>,
    /// By the tag's key.
    pub splits: BTreeMap<(Ring, Id), Split>,
    /// The peers that it remembers.
    pub contacts: Vec<(Ring, BaseUrl)>,
    /// The indices that it has chosen, if it balances.
    pub indices: Vec<(Ring, u8)>,
    pub entries: Entries,
    /// How many zones its roster's entries come from.
    pub listed_zones: usize,
}

/// A node's roster, by arrival. The rules about it are skipped while it is shared.
pub type Entries = Arc<BTreeMap<Millis, Arc<RosterEntry>>>;

impl Setup {
    /// Whether a zone can have several hosts.
    pub(crate) fn has_zones(&self) -> bool {
        self.network.grain().zone_bits < self.network.prefix_bits
    }
}

impl Node {
    pub(crate) fn joined(&self, ring: Ring) -> impl Iterator<Item = &Position> {
        self.positions.iter().filter(move |position| position.ring == ring && position.joined)
    }

    pub(crate) fn is_member(&self, ring: Ring) -> bool {
        self.joined(ring).next().is_some()
    }

    /// The joined position with this ID.
    pub(crate) fn position(&self, ring: Ring, id: Id) -> Option<&Position> {
        self.joined(ring).find(|position| position.own.id == id)
    }

    /// The position that, by its predecessor, owns one of the first `copies` keys from `first`.
    pub(crate) fn owner(&self, ring: Ring, first: Id, copies: u8) -> Option<&Position> {
        let keys = &replica_keys(first)[..copies.into()];
        self.joined(ring).find(|position| keys.iter().any(|&key| position.owns(key)))
    }

    pub(crate) fn split(&self, ring: Ring, tag: Id) -> Option<Split> {
        self.disk.splits.get(&(ring, tag)).copied()
    }

    pub(crate) fn level(&self, ring: Ring, tag: Id) -> u8 {
        self.split(ring, tag).map_or(0, |split| split.level)
    }

    /// Whether a node with this capacity has to shelter the tag with this key, if that is split.
    pub(crate) fn shelters(&self, tag: Id, capacity: u64, copies: u8) -> bool {
        let stored = || self.disk.held.values().filter(|record| record.ring() == Ring::Storage);
        let of_tag = || stored().filter(|record| record.place().key == tag);
        capacity >= SHELTERING_CAPACITY
            && self.owner(Ring::Storage, tag, copies).is_some()
            && of_tag().map(Record::size).sum::<u64>() <= MAX_SHELTERED
            && stored().map(Record::size).sum::<u64>() <= capacity / 10 * 9
    }
}

impl Position {
    pub(crate) fn owns(&self, key: Id) -> bool {
        self.predecessor.as_ref().is_some_and(|before| key.within(before.id, self.own.id))
    }
}

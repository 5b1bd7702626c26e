//! From a tag to its keys, and from keys and positions to hosts (chapters "Ring" and "Placement").

use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Grain, Id, Net, Peer, Shard, Tag};

/// One of the two independent rings.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[schemars(rename = "Ring")]
pub enum Ring {
    /// Holds subscriptions and passes posts on.
    Relay,
    /// Holds a year of posts.
    Storage,
}

crate::text::json_names!(Ring);

impl Ring {
    pub const ALL: [Self; 2] = [Self::Relay, Self::Storage];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Relay => "relay",
            Self::Storage => "storage",
        }
    }

    /// `K`: the first key of a tag at split level 0.
    pub fn key(self, tag: &Tag) -> Id {
        Id::hash(&[self.as_str().as_bytes(), &[0], tag.as_str().as_bytes()])
    }

    /// `key(0)` of the post whose URI hashes to `uri_hash`, at a split level up to 6.
    pub fn shard_key(self, tag: &Tag, level: u8, uri_hash: Id) -> Id {
        Shard::of(self.key(tag), level, uri_hash).key()
    }
}

impl fmt::Display for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// `key(0)` to `key(3)`, a quarter of the ring apart.
pub fn replica_keys(first: Id) -> [Id; 4] {
    [0, 1, 2, 3].map(|q| first + Id::shifted(q, 254))
}

/// What placement needs to know of a position.
pub trait Position: Clone {
    fn id(&self) -> Id;
    fn address(&self) -> IpAddr;
}

impl Position for Peer {
    fn id(&self) -> Id {
        self.id
    }

    fn address(&self) -> IpAddr {
        self.address
    }
}

/// Takes from each walk, in order, its first position in a zone not yet taken, or else its first on
/// a host not yet taken (PLACE-2).
///
/// Walk `q` lists positions clockwise from `key(q)`. Hosts in `without` are passed over.
pub fn choose_holders<'a, P: Position + 'a>(
    walks: impl IntoIterator<Item = impl IntoIterator<Item = &'a P>>,
    without: &[IpAddr],
    grain: Grain,
) -> Vec<P> {
    let mut passed: Vec<Net> = without.iter().map(|&address| grain.net(address)).collect();
    let mut holders: Vec<P> = Vec::new();
    for walk in walks {
        let mut free = walk.into_iter().filter(|p| !passed.contains(&grain.net(p.address())));
        let Some(first) = free.next() else { continue };
        let is_apart =
            |p: &&P| holders.iter().all(|h| grain.zone(h.address()) != grain.zone(p.address()));
        let holder = std::iter::once(first).chain(free).find(is_apart).unwrap_or(first);
        passed.push(grain.net(holder.address()));
        holders.push(holder.clone());
    }
    holders
}

/// The holders of `key` on a ring of which every position is known.
pub fn holders<P: Position>(
    key: Id,
    positions: &[P],
    without: &[IpAddr],
    copies: u8,
    grain: Grain,
) -> Vec<P> {
    let walks = replica_keys(key).into_iter().take(copies.into()).map(|key| {
        let mut walk: Vec<&P> = positions.iter().collect();
        walk.sort_by_key(|p| key.distance_to(p.id()));
        walk
    });
    choose_holders(walks, without, grain)
}

/// The successor list of `own`, from a successor followed by that successor's list (RING-2).
pub fn successor_list<'a, P: Position + 'a>(
    own: &P,
    candidates: impl IntoIterator<Item = &'a P>,
    other_hosts: u8,
    prefix_bits: u8,
) -> Vec<P> {
    let net = |p: &P| Net::masked(p.address(), prefix_bits);
    let mut list: Vec<P> = Vec::new();
    let mut hosts = vec![net(own)];
    let mut previous = own.id();
    for candidate in candidates {
        let reached = hosts.len() > other_hosts.into();
        if reached || !candidate.id().between(previous, own.id()) {
            break;
        }
        previous = candidate.id();
        // Subdomains are free and share a slot, so one of them stands for all.
        if list.last().is_some_and(|last| last.id().slot() == previous.slot()) {
            continue;
        }
        if !hosts.contains(&net(candidate)) {
            hosts.push(net(candidate));
        }
        list.push(candidate.clone());
    }
    list
}

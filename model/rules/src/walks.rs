//! Whom a node may take for the holders of a key, by what it has heard in this round.

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_spec::limits::MAX_LOOKUP_REQUESTS;
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::placement::replica_keys;
use tagring_spec::{BaseUrl, Endpoint, Id, Net, Peer, Ring};

use crate::Position;
use crate::step::Seen;

/// With more lists of holders than this to choose from, a node is not held to any.
const MAX_LISTS: usize = 16;

/// A lookup that has verified this many positions may have reached its limit, with no failure.
pub(crate) const LONG_LOOKUP: usize = MAX_LOOKUP_REQUESTS / 4;

type Host = (Net, BaseUrl);

/// Whether the node awaits the reply to one of these operations, from this node or from any.
pub(crate) type Awaits<'a> = &'a dyn Fn(&[Operation], Option<&BaseUrl>) -> bool;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Walks {
    heard: BTreeSet<Walk>,
    /// The positions that failed when a lookup asked for their neighbours.
    silent: BTreeSet<(Ring, Id)>,
    /// Whether any request of a lookup has failed, so that a whole lookup may have.
    pub(crate) has_failed: bool,
}

/// A position, followed by its successors.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Walk {
    ring: Ring,
    owner: (Id, Endpoint),
    predecessor: Option<Id>,
    successors: Vec<Peer>,
}

/// What is left of each list of holders that the node may have chosen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Unasked(BTreeSet<BTreeSet<BaseUrl>>);

impl Unasked {
    pub(crate) fn remove(&mut self, url: &BaseUrl) {
        let rest = |list: &BTreeSet<BaseUrl>| list.iter().filter(|&u| u != url).cloned().collect();
        self.0 = self.0.iter().map(rest).collect();
    }

    /// A holder that the node has not asked, unless it has asked all of some list.
    pub(crate) fn first(&self) -> Option<&BaseUrl> {
        self.0.first()?.first()
    }
}

impl Walk {
    fn from_own(position: &Position) -> Option<Self> {
        Some(Self {
            ring: position.ring,
            owner: (position.own.id, position.own.endpoint()),
            predecessor: Some(position.predecessor.as_ref()?.id),
            successors: position.successors.clone(),
        })
    }
}

impl Walks {
    /// Work that is `under_way` may go on with the neighbours that the node had when it began.
    pub(crate) fn note(&mut self, seen: &Seen, under_way: bool) {
        if under_way {
            let changed =
                seen.before.positions.iter().filter(|p| !seen.after.positions.contains(p));
            self.heard.extend(changed.filter_map(Walk::from_own));
        }
        let Some((asked, reply)) = seen.heard.as_ref().filter(|(asked, _)| asked.in_lookup) else {
            return;
        };
        self.has_failed |= reply.is_none();
        let Request::Neighbours(ask) = &asked.request else { return };
        if let Some(Reply::Neighbourhood(view)) = reply {
            self.heard.insert(Walk {
                ring: ask.ring,
                owner: (ask.to, asked.to.clone()),
                predecessor: view.predecessor.as_ref().map(|peer| peer.id),
                successors: view.successors.clone(),
            });
        } else {
            self.silent.insert((ask.ring, ask.to));
        }
    }

    /// Whether PLACE-2 takes the node at this URL for `key(0)`, on some choice among the walks heard.
    pub(crate) fn may_hold(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
        url: &BaseUrl,
    ) -> bool {
        let walks = self.by_key(seen, ring, first, without);
        // A walk by zones may go on through further lookups, and that for listed holders through a
        // broad roster (ROSTER-13). So only their start is judged.
        if seen.setup.has_zones() || seen.has_broad_roster() {
            return walks.iter().any(|choices| !choices.is_empty());
        }
        let is_named = walks.iter().flatten().flatten().any(|(_, host)| host == url);
        is_named
            && self.choose(&walks, &mut Vec::new(), &mut |list| {
                list.iter().any(|(_, host)| host == url)
            })
    }

    /// Whether lookups of all keys may have succeeded, and chosen only other nodes than this one.
    pub(crate) fn may_not_hold(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
    ) -> bool {
        let (walks, own) = (self.by_key(seen, ring, first, without), &seen.setup.node.url);
        walks.iter().all(|choices| !choices.is_empty())
            && (seen.setup.has_zones()
                || self.choose(&walks, &mut Vec::new(), &mut |list| {
                    list.iter().all(|(_, host)| host != own)
                }))
    }

    /// Whether PLACE-2 takes the node at this URL on every choice among the walks heard.
    pub(crate) fn must_hold(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
        url: &BaseUrl,
    ) -> bool {
        let walks = self.by_key(seen, ring, first, without);
        !(seen.setup.has_zones() || seen.has_broad_roster() || self.has_failed || self.are_many())
            && walks.iter().all(|choices| !choices.is_empty())
            && !self.choose(&walks, &mut Vec::new(), &mut |list| {
                list.iter().all(|(_, host)| host != url)
            })
    }

    /// Whether the node at this URL may be the holder for `q` = 0, by lookups or by a guess.
    pub(crate) fn may_be_first(&self, seen: &Seen, ring: Ring, first: Id, url: &BaseUrl) -> bool {
        let walks = &self.by_key(seen, ring, first, &[])[0];
        self.has_failed
            || seen.setup.has_roster
            || walks.iter().any(|walk| walk.first().is_some_and(|(_, host)| host == url))
    }

    /// Whether these addresses are those of all holders, on every choice among the walks heard.
    pub(crate) fn are_all(&self, seen: &Seen, ring: Ring, first: Id, hosts: &[IpAddr]) -> bool {
        let nets: Vec<Net> = hosts.iter().map(|&address| seen.setup.network.net(address)).collect();
        let walks = self.by_key(seen, ring, first, &[]);
        nets.len() >= walks.len()
            && !seen.setup.has_zones()
            && walks.iter().all(|choices| !choices.is_empty())
            && !self.choose(&walks, &mut Vec::new(), &mut |list| {
                list.iter().any(|(net, _)| !nets.contains(net))
            })
    }

    /// For how many of the keys from `key(0)` on a lookup may have ended.
    pub(crate) fn looked_up(&self, seen: &Seen, ring: Ring, first: Id) -> usize {
        if self.has_failed || self.are_many() || seen.has_broad_roster() {
            return seen.copies().into();
        }
        self.found(seen, ring, first)
    }

    /// For how many of them the node has a walk.
    pub(crate) fn found(&self, seen: &Seen, ring: Ring, first: Id) -> usize {
        self.by_key(seen, ring, first, &[]).iter().filter(|choices| !choices.is_empty()).count()
    }

    /// The hosts that the lookups of the keys from `key(0)` on have named, whichever walks they found.
    pub(crate) fn hosts(&self, seen: &Seen, ring: Ring, first: Id) -> BTreeSet<Net> {
        let own: Vec<Walk> = seen.after.joined(ring).filter_map(Walk::from_own).collect();
        let nets = |walk: &Walk| -> BTreeSet<Net> {
            let addresses =
                walk.successors.iter().map(|peer| peer.address).chain(walk.owner.1.address);
            addresses.map(|address| seen.setup.network.net(address)).collect()
        };
        let named = |&key: &Id| {
            let walks =
                self.heard.iter().chain(&own).filter(|walk| self.starts_at(walk, ring, key));
            walks.map(nets).reduce(|some, others| &some & &others)
        };
        replica_keys(first)[..seen.copies().into()].iter().filter_map(named).flatten().collect()
    }

    pub(crate) fn are_many(&self) -> bool {
        self.heard.len() >= LONG_LOOKUP
    }

    /// Whom the node has to ask, if it is to ask all holders of `key(0)`.
    pub(crate) fn unasked(&self, seen: &Seen, ring: Ring, first: Id) -> Unasked {
        let mut lists = BTreeSet::new();
        // A guess rests on the roster, which the rules do not see.
        if self.has_failed || self.are_many() || seen.setup.has_roster {
            return Unasked(lists);
        }
        let mut walks = self.by_key(seen, ring, first, &[]);
        if seen.setup.has_zones() {
            // No zone is taken before the first holder.
            walks.truncate(1);
        }
        self.choose(&walks, &mut Vec::new(), &mut |list| {
            lists.insert(list.iter().map(|(_, url)| url.clone()).collect());
            lists.len() > MAX_LISTS
        });
        Unasked(if lists.len() > MAX_LISTS { BTreeSet::new() } else { lists })
    }

    /// For each `q`, the walks that a lookup of `key(q)` may have found, as far as PLACE-2 can go.
    fn by_key(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
    ) -> Vec<BTreeSet<Vec<Host>>> {
        let own: Vec<Walk> = seen.after.joined(ring).filter_map(Walk::from_own).collect();
        let walks_from = |(q, &key): (usize, &Id)| {
            let walks =
                self.heard.iter().chain(&own).filter(|walk| self.starts_at(walk, ring, key));
            walks.map(|walk| first_hosts(walk, key, q + 1, without, seen)).collect()
        };
        replica_keys(first)[..seen.copies().into()].iter().enumerate().map(walks_from).collect()
    }

    /// Goes through the lists of holders that start with `taken`, until `is_it` says so. A key adds
    /// no holder if no walk was heard for it, and need not if a lookup may have failed.
    fn choose<'a>(
        &self,
        walks: &'a [BTreeSet<Vec<Host>>],
        taken: &mut Vec<&'a Host>,
        is_it: &mut impl FnMut(&[&Host]) -> bool,
    ) -> bool {
        let Some((choices, rest)) = walks.split_first() else { return is_it(taken) };
        let is_new = |(net, _): &&Host| taken.iter().all(|(other, _)| other != net);
        let mut next: BTreeSet<Option<&Host>> =
            choices.iter().map(|walk| walk.iter().find(is_new)).collect();
        if choices.is_empty() || self.has_failed || self.are_many() {
            next.insert(None);
        }
        let length = taken.len();
        next.into_iter().any(|host| {
            taken.truncate(length);
            taken.extend(host);
            self.choose(rest, taken, is_it)
        })
    }

    /// Whether a lookup of `key` could have ended at the walk's first position.
    fn starts_at(&self, walk: &Walk, ring: Ring, key: Id) -> bool {
        walk.ring == ring
            && walk.predecessor.is_none_or(|before| {
                key.within(before, walk.owner.0) || self.silent.contains(&(ring, before))
            })
    }
}

/// The first hosts of a walk from `key`. A node knows its own positions before others list them.
fn first_hosts(walk: &Walk, key: Id, count: usize, without: &[IpAddr], seen: &Seen) -> Vec<Host> {
    let own = seen.before.joined(walk.ring).chain(seen.after.joined(walk.ring)).map(|p| &p.own);
    let peers = walk.successors.iter().chain(own).map(|peer| (peer.id, peer.address, &peer.url));
    let (id, Endpoint { url, address }) = &walk.owner;
    let mut positions: Vec<_> = peers.chain(address.map(|address| (*id, address, url))).collect();
    positions.sort_by_key(|(id, ..)| key.distance_to(*id));
    let (net, mut hosts) = (|address| seen.setup.network.net(address), Vec::<Host>::new());
    for (_, address, url) in positions {
        let mut passed = without.iter().copied().map(net).chain(hosts.iter().map(|(net, _)| *net));
        if hosts.len() < count && !passed.any(|other| other == net(address)) {
            hosts.push((net(address), url.clone()));
        }
    }
    hosts
}

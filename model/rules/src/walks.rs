//! Whom a node may take for the holders of a key, by what it has heard in this round.

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::placement::replica_keys;
use tagring_spec::{BaseUrl, Endpoint, Id, Peer, Ring};

use crate::Position;
use crate::step::Seen;

/// Whether the node awaits the reply to one of these operations, from this node or from any.
pub(crate) type Awaits<'a> = &'a dyn Fn(&[Operation], Option<&BaseUrl>) -> bool;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Walks {
    heard: BTreeSet<Walk>,
    /// The positions that failed when a lookup asked for their neighbours.
    silent: BTreeSet<(Ring, Id)>,
    /// Whether any request of a lookup has failed, so that a whole lookup may have.
    has_failed: bool,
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

    /// Each list of holders that PLACE-2 gives for `key(0)` on some choice among the walks heard.
    /// A key for which none was heard adds no holder.
    pub(crate) fn holders(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
    ) -> BTreeSet<Vec<Endpoint>> {
        let passed_over: Vec<_> =
            without.iter().map(|&a| Some(seen.setup.network.net(a))).collect();
        let own: Vec<Walk> = seen.after.joined(ring).filter_map(Walk::from_own).collect();
        let mut lists = BTreeSet::from([Vec::new()]);
        for &key in &replica_keys(first)[..seen.copies().into()] {
            let walks =
                self.heard.iter().chain(&own).filter(|walk| self.starts_at(walk, ring, key));
            let walks: Vec<Vec<Endpoint>> = walks.map(|walk| clockwise(walk, key, seen)).collect();
            let mut longer = BTreeSet::new();
            for list in lists {
                let is_new = |host: &&Endpoint| {
                    let net = seen.net(host);
                    !passed_over.contains(&net) && list.iter().all(|taken| seen.net(taken) != net)
                };
                for walk in &walks {
                    longer.insert(list.iter().chain(walk.iter().find(is_new)).cloned().collect());
                }
                if walks.is_empty() || self.has_failed {
                    longer.insert(list);
                }
            }
            lists = longer;
        }
        lists
    }

    /// Whether some list of holders has the node at this URL.
    pub(crate) fn may_hold(
        &self,
        seen: &Seen,
        ring: Ring,
        first: Id,
        without: &[IpAddr],
        url: &BaseUrl,
    ) -> bool {
        self.holders(seen, ring, first, without).iter().flatten().any(|host| host.url == *url)
    }

    /// Whom the node has to ask, if it is to ask all holders of `key(0)`.
    pub(crate) fn unasked(&self, seen: &Seen, ring: Ring, first: Id) -> Unasked {
        let urls = |list: Vec<Endpoint>| list.into_iter().map(|host| host.url).collect();
        Unasked(self.holders(seen, ring, first, &[]).into_iter().map(urls).collect())
    }

    /// Whether a lookup of `key` could have ended at the walk's first position.
    fn starts_at(&self, walk: &Walk, ring: Ring, key: Id) -> bool {
        walk.ring == ring
            && walk.predecessor.is_none_or(|before| {
                key.within(before, walk.owner.0) || self.silent.contains(&(ring, before))
            })
    }
}

/// The walk's hosts from `key` on. A node knows its own positions before others list them.
fn clockwise(walk: &Walk, key: Id, seen: &Seen) -> Vec<Endpoint> {
    let own = seen.before.joined(walk.ring).chain(seen.after.joined(walk.ring)).map(|p| &p.own);
    let peers = walk.successors.iter().chain(own).map(|peer| (peer.id, peer.endpoint()));
    let mut positions: Vec<(Id, Endpoint)> = peers.chain([walk.owner.clone()]).collect();
    positions.sort_by_key(|(id, _)| key.distance_to(*id));
    positions.into_iter().map(|(_, host)| host).collect()
}

//! The first half of a lookup: following referrals to the key.

use tagring_spec::limits::MAX_LOOKUP_REQUESTS;
use tagring_spec::message::{Referral, Reply};
use tagring_spec::{BaseUrl, Endpoint, Id, Peer};

/// The requests that routing may use; the rest of a lookup's are for verifying (LOOK-8).
pub(super) const MAX_HOPS: usize = MAX_LOOKUP_REQUESTS * 3 / 4;

/// How far `peer` falls short of `key`. A position at the key is a whole turn short.
pub(crate) fn shortfall(peer: &Peer, key: Id) -> Id {
    peer.id.distance_to(key) - Id::ONE
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    key: Id,
    /// Where to start, and to start again if the candidates run out.
    contacts: Vec<Endpoint>,
    /// Positions before the key that have not been asked, the nearest last.
    candidates: Vec<Peer>,
    /// Sorted. No node is asked twice.
    asked: Vec<BaseUrl>,
    /// The shortfall of the nearest `at` so far, and whether its referral reached the key.
    nearest: Option<(Id, bool)>,
    /// The first `wanted` positions known at or past the key, in order, for a join or self-lookup.
    owners: Vec<Peer>,
    wanted: usize,
    /// Whether the key is the ID of a joiner, whose `owners` are its entrances.
    is_joining: bool,
    /// The route ends when this many nodes have been asked.
    limit: usize,
}

impl Route {
    pub(crate) fn new(key: Id, contacts: Vec<Endpoint>, wanted: usize) -> Self {
        let (candidates, asked, owners) = (Vec::new(), Vec::new(), Vec::new());
        let (nearest, is_joining, limit) = (None, false, MAX_HOPS);
        Self { key, contacts, candidates, asked, nearest, owners, wanted, is_joining, limit }
    }

    /// A joiner's route to its own ID.
    pub(crate) fn joining(own: Id, contacts: Vec<Endpoint>, wanted: usize) -> Self {
        Self { is_joining: true, ..Self::new(own, contacts, wanted) }
    }

    /// Starts a route of a lookup: at a contact that has not been asked, or else from `first`.
    pub(super) fn start_again(
        &mut self,
        contacts: Vec<Endpoint>,
        first: Option<&Referral>,
        hops: usize,
    ) {
        (self.contacts, self.limit) = (contacts, MAX_HOPS.min(self.asked.len() + hops));
        self.contacts.retain(|contact| self.asked.binary_search(&contact.url).is_err());
        (self.candidates, self.nearest) = (Vec::new(), None);
        if let Some(referral) = first.filter(|_| self.contacts.is_empty()) {
            self.note_asked(&referral.at.url);
            self.learn(referral.clone());
        }
    }

    /// The node to ask next, or `None` at the end (LOOK-6).
    pub(crate) fn next_hop(&mut self) -> Option<Endpoint> {
        while self.asked.len() < self.limit {
            let hop = match self.candidates.pop() {
                Some(candidate) => candidate.endpoint(),
                None if self.contacts.is_empty() => return None,
                None => self.contacts.remove(0),
            };
            if self.note_asked(&hop.url) {
                return Some(hop);
            }
        }
        None
    }

    pub(crate) fn on_reply(&mut self, reply: Option<Reply>) {
        if let Some(Reply::Referral(referral)) = reply {
            self.learn(referral);
        }
    }

    /// The positions that may own the key, likeliest first.
    pub(crate) fn take_owners(&mut self) -> Vec<Peer> {
        std::mem::take(&mut self.owners)
    }

    /// Those that it has found so far.
    pub(crate) fn owners(&self) -> &[Peer] {
        &self.owners
    }

    pub(crate) fn was_answered(&self) -> bool {
        self.nearest.is_some()
    }

    /// The `at` nearest to the key.
    pub(super) fn reached(&self) -> Option<Id> {
        self.nearest.map(|(shortfall, _)| self.key - shortfall - Id::ONE)
    }

    /// Returns whether the node had not been asked before.
    fn note_asked(&mut self, url: &BaseUrl) -> bool {
        let Err(place) = self.asked.binary_search(url) else { return false };
        self.asked.insert(place, url.clone());
        true
    }

    fn learn(&mut self, Referral { at, mut closer, mut beyond }: Referral) {
        let key = self.key;
        // An entry that makes no progress could lead the route round for ever (LOOK-8).
        closer.retain(|peer| peer.id.between(at.id, key));
        beyond.retain(|peer| !peer.id.between(at.id, key));

        // RING-18. `at` lies behind a joiner, which would skip every other member by adopting it.
        let knows_no_other = closer.is_empty() && beyond.iter().all(|peer| peer.id == key);
        let may_own = !self.is_joining || knows_no_other;

        let progress = (shortfall(&at, key), closer.is_empty() || !beyond.is_empty());
        let nearest = self.nearest.filter(|known| known.0 <= progress.0).unwrap_or(progress);
        self.nearest = Some(nearest);

        self.candidates.extend(closer);
        self.candidates.sort_by_key(|peer| std::cmp::Reverse(shortfall(peer, key)));
        self.candidates.dedup();
        if let (distance, true) = nearest {
            self.candidates.retain(|peer| shortfall(peer, key) < distance);
            self.contacts.clear();
        }

        self.owners.extend(beyond.into_iter().chain(may_own.then_some(at)));
        self.owners.sort_by_key(|peer| key.distance_to(peer.id));
        self.owners.dedup_by_key(|peer| peer.id);
        self.owners.truncate(self.wanted);
    }
}

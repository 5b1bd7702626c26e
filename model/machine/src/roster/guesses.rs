//! Where a node knows better than its roster.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::{BaseUrl, Id, Peer, Ring};

use super::crowd::Crowd;

/// How many members of each kind below are remembered.
const REMEMBERED: usize = 4096;

/// Without a roster it stays empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Guesses {
    /// The nodes to which the last request failed.
    doubtful: BTreeSet<BaseUrl>,
    /// Those of them that have failed since the last sweep, at a request for which they wait for nobody.
    silent: BTreeSet<BaseUrl>,
    /// The owners that lookups have found, and that no entry lists.
    unlisted: BTreeMap<(Ring, Id), Peer>,
    pub(crate) crowd: Crowd,
}

impl Guesses {
    pub(crate) fn on_answer(&mut self, url: &BaseUrl) {
        self.doubtful.remove(url);
        self.silent.remove(url);
    }

    pub(crate) fn forget_silences(&mut self) {
        self.silent.clear();
    }

    pub(crate) fn on_silence(&mut self, url: &BaseUrl) {
        if self.silent.len() < REMEMBERED {
            self.silent.insert(url.clone());
        }
    }

    pub(crate) fn on_failure(&mut self, url: &BaseUrl) {
        if self.doubtful.len() >= REMEMBERED {
            self.doubtful.pop_first();
        }
        self.doubtful.insert(url.clone());
        self.unlisted.retain(|_, peer| peer.url != *url);
    }

    /// No entry will say that such a position has been given up, so only a lookup can.
    pub(crate) fn on_owner(&mut self, ring: Ring, key: Id, owner: &Peer, is_listed: bool) {
        let is_passed = |id: Id| key.distance_to(id) <= key.distance_to(owner.id);
        self.unlisted.retain(|&(on, id), _| on != ring || !is_passed(id));
        if !is_listed && self.unlisted.len() < REMEMBERED {
            self.unlisted.insert((ring, owner.id), owner.clone());
        }
    }

    pub(crate) fn is_doubtful(&self, url: &BaseUrl) -> bool {
        self.doubtful.contains(url)
    }

    pub(super) fn is_silent(&self, url: &BaseUrl) -> bool {
        self.silent.contains(url)
    }

    /// The first unlisted position at or past a key.
    pub(super) fn unlisted_from(&self, ring: Ring, key: Id) -> Option<&Peer> {
        let from = |first: Id| self.unlisted.range((ring, first)..=(ring, Id::MAX)).next();
        from(key).or_else(|| from(Id::ZERO)).map(|(_, peer)| peer)
    }
}

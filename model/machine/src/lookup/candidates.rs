//! The positions that may own a key, in the order in which to verify them.

use tagring_spec::message::Referral;
use tagring_spec::{Id, Peer};

/// Each referral's first choice comes before any referral's second, and the nearest first among
/// equals. So a crowd of invented positions costs one timeout, and not one each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Candidates(Vec<Candidate>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Candidate {
    rank: usize,
    distance: Id,
    peer: Peer,
}

impl Candidates {
    /// Adds what a referral names at or past the key, and keeps the best `limit`.
    pub(super) fn add(&mut self, key: Id, referral: &Referral, limit: usize) {
        let candidate = |rank, peer: &Peer| Candidate {
            rank,
            distance: key.distance_to(peer.id),
            peer: peer.clone(),
        };
        let mut past: Vec<&Peer> =
            referral.beyond.iter().filter(|p| !p.id.between(referral.at.id, key)).collect();
        past.sort_by_key(|peer| key.distance_to(peer.id));
        self.0.extend(past.into_iter().take(limit).enumerate().map(|(rank, p)| candidate(rank, p)));
        self.0.push(candidate(usize::MAX, &referral.at));
        self.order();
        self.0.truncate(limit);
    }

    pub(super) fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
        self.order();
    }

    pub(super) fn into_peers(self) -> Vec<Peer> {
        self.0.into_iter().map(|candidate| candidate.peer).collect()
    }

    /// Two with one ID both stay, or a wrong URL for it could hide the right one.
    fn order(&mut self) {
        self.0.sort_by(|a, b| (&a.peer, a.rank).cmp(&(&b.peer, b.rank)));
        self.0.dedup_by(|a, b| a.peer == b.peer);
        self.0.sort();
    }
}

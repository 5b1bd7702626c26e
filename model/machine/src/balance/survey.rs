//! Finding all positions of a small storage ring, by following successor lists once round.

use tagring_spec::{Id, Peer, Ring};

use super::map::Map;
use crate::ring::Positions;

/// How much of a list is used. News moves back by one position a round, so the rest may be stale.
const FRESH: usize = 4;
/// How many positions may fail before the survey does.
const MAX_GONE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Survey {
    /// Clockwise from one of the node's own.
    found: Vec<Peer>,
    /// The predecessor of the first.
    end: Id,
    /// Lists still name a position for some rounds after it has been given up.
    gone: Vec<Id>,
    is_whole: bool,
}

impl Survey {
    /// `None` on the relay ring, where a post goes to its first relay and so no host is passed over,
    /// and on a ring that looks large.
    pub(super) fn start(ring: Ring, positions: &Positions) -> Option<Self> {
        let first = positions.joined(ring).find(|position| position.predecessor().is_some())?;
        if ring == Ring::Relay || is_dense(first.own(), first.successors()) {
            return None;
        }
        let (found, end) = (vec![first.own().clone()], first.predecessor()?.id);
        let mut survey = Self { found, end, gone: Vec::new(), is_whole: false };
        survey.extend(first.successors());
        Some(survey)
    }

    pub(super) fn map(&self) -> Option<Map> {
        self.is_whole.then(|| Map::new(self.found.clone()))
    }

    /// The position whose list is needed next. `None` once the survey has ended, well or badly.
    pub(super) fn next(&self) -> Option<&Peer> {
        let (first, others) = self.found.split_first()?;
        if self.is_whole || self.gone.len() > MAX_GONE || is_dense(first, others) {
            return None;
        }
        self.found.last()
    }

    /// Takes the list of the last position, which is empty if it gave none.
    pub(super) fn extend(&mut self, list: &[Peer]) {
        let had = self.found.len();
        for peer in list.iter().filter(|peer| !self.gone.contains(&peer.id)).take(FRESH) {
            let is_new = peer.id.between(self.found[self.found.len() - 1].id, self.found[0].id);
            if is_new {
                self.found.push(peer.clone());
            }
            if !is_new || peer.id == self.end {
                return self.is_whole = true;
            }
        }
        if self.found.len() == had {
            self.gone.extend(self.found.pop().map(|peer| peer.id));
        }
    }
}

/// Whether these positions lie closer together than on a ring of 256, by more than chance.
fn is_dense(first: &Peer, others: &[Peer]) -> bool {
    let span = others.last().map_or(0, |last| first.id.distance_to(last.id).slot() >> 56);
    others.len() as u64 > FRESH as u64 + span
}

//! A lookup that the roster answers: it verifies the listed owner, and needs no route.

use tagring_spec::message::Reply;
use tagring_spec::{Id, Peer, Ring};

use crate::context::Context;
use crate::owners::Walk;
use crate::roster::Run;

/// After this many requests the roster is taken to know too little of that part of the ring.
const MAX_ASKED: usize = 4;
/// One block of addresses could capture every route, so a lookup steps back through it this far.
const MAX_ASKED_IN_ONE_ZONE: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Shortcut {
    /// The one being asked comes first.
    candidates: Vec<Peer>,
    pub(super) asked: Vec<Id>,
    /// The listed position before the key.
    pub(super) before: Option<Id>,
    /// Whether the lookup ends at a position that has answered, rather than take routes (ROSTER-12).
    is_broad: bool,
    /// If so: that position while its predecessor is asked, and the predecessors that have answered.
    answered: Option<Walk>,
    run: Run,
    has_left_zone: bool,
    /// It starts again, once, when it finds itself in a crowd.
    has_restarted: bool,
}

impl Shortcut {
    /// `named` is a position at the key, which is then asked first.
    pub(super) fn new(ring: Ring, key: Id, named: Option<Peer>, cx: &Context) -> Self {
        let (listing, is_broad) = (cx.listing(), cx.listing().is_broad());
        let listed = listing.to_ask(ring, key).take(if is_broad { 8 } else { 2 });
        let mut candidates: Vec<Peer> = named.into_iter().chain(listed).collect();
        candidates.dedup();
        let before = listing.to_ask(ring, key).next_back().map(|peer| peer.id);
        Self { candidates, before, is_broad, ..Self::default() }
    }

    pub(super) fn next(&self) -> Option<&Peer> {
        self.candidates.first()
    }

    /// Returns the walk, once the owner is known.
    pub(super) fn on_reply(
        &mut self,
        (ring, key): (Ring, Id),
        reply: Option<Reply>,
        cx: &mut Context,
    ) -> Option<Walk> {
        let (asked, successor) = (self.candidates.remove(0), self.answered.take());
        self.asked.push(asked.id);
        let Some(Reply::Neighbourhood(view)) = reply else {
            return Some(Walk { silent: Some(asked.address), ..successor? });
        };
        self.candidates.clear();
        let grain = cx.config.network.grain();
        if successor.is_some() {
            self.has_left_zone |= !self.run.add(asked.address, grain);
            cx.guesses.crowd.found(self.run.crowded_zone(), cx.now);
        } else if let Some(named) = view.predecessor.as_ref().filter(|_| self.is_broad) {
            let unlisted = (!cx.disk.roster().lists(ring, named.id)).then_some(named.address);
            cx.guesses.crowd.on_sample(asked.address, unlisted, grain, cx.now);
        }
        if cx.listing().is_in_crowd(ring, &asked) && !self.has_restarted {
            *self = Self { has_restarted: true, ..Self::new(ring, key, None, cx) };
            return None;
        }
        let view = cx.listing().past_crowd(ring, asked.id, view);
        let predecessor = view.predecessor.clone();
        let walk = Walk::new(key, asked, view);
        match predecessor {
            Some(predecessor) if key.within(predecessor.id, walk.owner().id) => return Some(walk),
            Some(failed) if self.asked.contains(&failed.id) => {
                return self.is_broad.then(|| Walk { silent: Some(failed.address), ..walk });
            }
            Some(predecessor) if self.asked.len() < self.limit() => {
                self.candidates.push(predecessor);
                self.answered = self.is_broad.then_some(walk);
            }
            None if self.is_broad => {
                self.before = None;
                return Some(walk);
            }
            _ => {}
        }
        None
    }

    fn limit(&self) -> usize {
        if self.is_broad && !self.has_left_zone { MAX_ASKED_IN_ONE_ZONE } else { MAX_ASKED }
    }
}

//! A lookup that the roster answers: it verifies the listed owner, and needs no route.

use tagring_spec::message::Reply;
use tagring_spec::{Id, Peer, Ring};

use crate::context::Context;
use crate::owners::Walk;
use crate::roster::listed_from;

/// After this many requests the roster is taken to know too little of that part of the ring.
const MAX_ASKED: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Shortcut {
    /// The one being asked comes first.
    candidates: Vec<Peer>,
    pub(super) asked: Vec<Id>,
    /// The listed position before the key.
    pub(super) before: Option<Id>,
}

impl Shortcut {
    pub(super) fn new(ring: Ring, key: Id, cx: &Context) -> Self {
        let candidates = listed_from(ring, key, cx).take(2).collect();
        let before = listed_from(ring, key, cx).next_back().map(|peer| peer.id);
        Self { candidates, asked: Vec::new(), before }
    }

    pub(super) fn next(&self) -> Option<&Peer> {
        self.candidates.first()
    }

    /// Returns the walk, if the position that was asked owns the key by its predecessor.
    pub(super) fn on_reply(&mut self, key: Id, reply: Option<Reply>) -> Option<Walk> {
        let asked = self.candidates.remove(0);
        self.asked.push(asked.id);
        if let Some(Reply::Neighbourhood(view)) = reply {
            self.candidates.clear();
            let predecessor = view.predecessor.clone()?;
            if key.within(predecessor.id, asked.id) {
                return Some(Walk::new(key, asked, view));
            } else if self.asked.len() < MAX_ASKED && !self.asked.contains(&predecessor.id) {
                self.candidates.push(predecessor);
            }
        }
        None
    }
}

//! What one lookup finds.

use std::sync::Arc;

use tagring_spec::message::Neighbourhood;
use tagring_spec::{Id, Peer};

/// The positions clockwise from the keys in `(from, owner]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Walk {
    pub(crate) from: Id,
    /// The owner, then its successors.
    pub(super) positions: Arc<[Peer]>,
}

impl Walk {
    /// What follows from `owner` owning `key` and having this view.
    pub(crate) fn new(key: Id, owner: Peer, view: Neighbourhood) -> Self {
        let from = match view.predecessor {
            Some(predecessor) if key.within(predecessor.id, owner.id) => predecessor.id,
            _ => key - Id::ONE,
        };
        Self { from, positions: std::iter::once(owner).chain(view.successors).collect() }
    }

    pub(crate) fn owner(&self) -> &Peer {
        &self.positions[0]
    }

    pub(super) fn covers(&self, key: Id) -> bool {
        key.within(self.from, self.owner().id)
    }
}

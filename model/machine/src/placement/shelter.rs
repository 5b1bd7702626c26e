//! Keeping a small tag at its deciders, whatever its level (SPLIT-14).
//!
//! Each level gives a post other holders. A decider that lies could otherwise try levels until all
//! holders of a post lie, and honest ones would hand it over to them.

use tagring_spec::digest::Range;
use tagring_spec::limits::{MAX_SHELTERED, SHELTERING_CAPACITY};
use tagring_spec::{Id, Peer, Ring, Shard};

use super::View;
use crate::balance::storage_capacity;
use crate::context::Context;

/// The `q` and the position by which the node shelters the tag with this key, if it does.
pub(crate) fn shelter(view: View, tag: Id, cx: &Context) -> Option<(usize, Peer)> {
    if view.ring == Ring::Relay || cx.disk.level(Ring::Storage, tag) == 0 {
        return None;
    }
    let owned = view.owned(Shard { tag, level: 0, number: 0 }, cx)?;
    let size = |range| cx.disk.size(Ring::Storage, range);
    let capacity = storage_capacity(cx)?;
    let has_room = capacity >= SHELTERING_CAPACITY
        && size(Range::of_keys(tag, tag)) <= MAX_SHELTERED
        && size(Range::ALL) <= capacity / 10 * 9;
    has_room.then_some(owned)
}

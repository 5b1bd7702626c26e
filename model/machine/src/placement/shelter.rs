//! Keeping a small tag at its deciders, whatever its level (SPLIT-14).
//!
//! Each level gives a post other holders. A decider that lies could otherwise try levels until all
//! holders of a post lie, and honest ones would hand it over to them.

use tagring_spec::digest::Range;
use tagring_spec::limits::{MAX_SHELTERED, SHELTERING_CAPACITY};
use tagring_spec::{Id, Ring};

use crate::balance::storage_capacity;
use crate::context::Context;

/// Whether the tag with this key is small, and the node has room for it.
pub(super) fn has_room(tag: Id, cx: &Context) -> bool {
    let size = |range| cx.disk.size(Ring::Storage, range);
    storage_capacity(cx).is_some_and(|capacity| {
        capacity >= SHELTERING_CAPACITY
            && size(Range::of_keys(tag, tag)) <= MAX_SHELTERED
            && size(Range::ALL) <= capacity / 10 * 9
    })
}

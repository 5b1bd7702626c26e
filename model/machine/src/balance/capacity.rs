//! What a node offers when its operator has not said: the talk's multiples of its own posts.

use tagring_spec::Ring;
use tagring_spec::limits::{DAY, MAX_INTEGER};

use crate::config::Balance;
use crate::context::Context;
use crate::disk::Shelf;

/// About 150,000 posts.
const LEAST_STORAGE: u64 = 256 << 20;
pub(super) const LEAST_DISK_LIMIT: u64 = 4 * LEAST_STORAGE;
/// For a day: 50 kB a second.
pub(super) const LEAST_RELAY: u64 = 4 << 30;
/// A liar uses all of its IDs, so honest hosts need several on the storage ring to outweigh it.
pub const USUAL_POSITIONS: u8 = 4;
/// Over how many days the node's own traffic is averaged.
const DAYS: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    relay: u64,
    storage: u64,
    pub(super) disk_limit: u64,
}

impl Capacity {
    pub(super) fn of(declared: Balance, cx: &Context) -> Self {
        let own = cx.disk.usage(Shelf::Own);
        let since = |time| own.iter().filter(|(end, _)| *end >= time).map(|(_, size)| size).sum();
        let (all, recent): (u64, u64) = (since(0), since(cx.now.saturating_sub(DAYS * DAY)));
        let storage = declared.storage.unwrap_or(match declared.disk_limit {
            Some(limit) => limit / 4,
            None => LEAST_STORAGE.max(all * 11 / 2),
        });
        let sent = recent / DAYS * cx.copies() as u64;
        Self {
            relay: declared.relay.unwrap_or(LEAST_RELAY.max(sent * 5 / 2)).clamp(1, MAX_INTEGER),
            storage: storage.clamp(1, MAX_INTEGER),
            disk_limit: declared
                .disk_limit
                .unwrap_or(storage.saturating_mul(4).max(LEAST_DISK_LIMIT)),
        }
    }

    /// A host that can afford only one position has to choose it with care, and so has none fixed.
    pub(super) fn fixed_positions(self, ring: Ring) -> u8 {
        let usual = u64::from(USUAL_POSITIONS);
        let affordable = (self.storage / (LEAST_STORAGE / usual)).min(usual);
        if ring == Ring::Storage && affordable > 1 { affordable as u8 } else { 0 }
    }

    pub(super) fn on(self, ring: Ring) -> u64 {
        match ring {
            Ring::Relay => self.relay,
            Ring::Storage => self.storage,
        }
    }
}

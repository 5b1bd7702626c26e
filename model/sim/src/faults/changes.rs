//! Counts the rebalancing in a run, so that a report shows that there was some.

use std::collections::BTreeMap;

use tagring_machine::Disk;
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::{Id, Ring, Split};

use crate::network::Network;

#[derive(Default)]
pub(super) struct Changes {
    pub(super) moves: u64,
    pub(super) raises: u64,
    pub(super) lowerings: u64,
    indices: BTreeMap<(usize, Ring), Vec<u8>>,
    newest: BTreeMap<(Ring, Id), Split>,
}

impl Changes {
    pub(super) fn observe(&mut self, network: &Network) {
        for (number, host) in network.hosts.iter().enumerate() {
            for ring in Ring::ALL {
                let now = host.disk.indices(ring);
                let before = self.indices.insert((number, ring), now.clone()).unwrap_or_default();
                self.moves += u64::from(!before.is_empty() && !now.is_empty() && before != now);
                for (tag, split) in host.disk.splits(ring) {
                    let newest = self.newest.entry((ring, tag)).or_default();
                    // One from a wrong clock would be newer than all that follow.
                    if split.is_newer_than(Some(*newest))
                        && split.version <= network.now() + 2 * CLOCK_SKEW
                    {
                        self.raises += u64::from(split.level > newest.level);
                        self.lowerings += u64::from(split.level < newest.level);
                        *newest = split;
                    }
                }
            }
        }
    }
}

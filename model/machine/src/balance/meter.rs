//! What a relay carries, and when a spike is too much for it (BAL-8).

use std::collections::BTreeMap;

use tagring_spec::limits::{DAY, MAX_INTEGER};
use tagring_spec::{Millis, Shard};

use super::load::{Flow, Loads};

/// Traffic fades from the meter with this time constant.
pub(super) const WINDOW: Millis = 600_000;
/// How many shards are metered. A relay that meets more within an hour or so underrates its load.
const MAX_FLOWS: usize = 65_536;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Meter {
    flows: BTreeMap<Shard, Flow>,
    faded_at: Millis,
    /// What the relay has carried ahead of twice its capacity's rate, and as of when.
    ahead: (u64, Millis),
}

impl Meter {
    /// Counts a record. If the relay is too busy to carry it, says for how long.
    pub(super) fn carry(
        &mut self,
        shard: Shard,
        flow: Flow,
        capacity: u64,
        now: Millis,
    ) -> Result<(), Millis> {
        let earlier = self.flows.get(&shard).map(|flow| flow.bytes);
        if earlier.is_some() || self.flows.len() < MAX_FLOWS {
            self.flows.insert(shard, Flow { bytes: earlier.unwrap_or(0) + flow.bytes, ..flow });
        }
        let (ahead, then) = self.ahead;
        let ahead = ahead.saturating_sub(scaled(2 * capacity, now.saturating_sub(then), DAY));
        match ahead.checked_sub(capacity.div_ceil(24)) {
            Some(over) => Err(1 + scaled(over, DAY, 2 * capacity)),
            None => {
                self.ahead = (ahead + flow.bytes, now);
                Ok(())
            }
        }
    }

    /// Lets time pass, and forgets the flows that `current` rejects.
    pub(super) fn fade(&mut self, now: Millis, current: impl Fn(Shard, u8) -> bool) {
        let passed = now.saturating_sub(std::mem::replace(&mut self.faded_at, now));
        self.flows.retain(|&shard, flow| {
            flow.bytes = scaled(flow.bytes, WINDOW, WINDOW + passed);
            flow.bytes > 0 && current(shard, flow.index)
        });
    }

    /// Each shard's flow, in bytes a day.
    pub(super) fn flows(&self) -> impl Iterator<Item = (Shard, Flow)> {
        let daily = |flow: &Flow| Flow { bytes: scaled(flow.bytes, DAY, WINDOW), ..*flow };
        self.flows.iter().map(move |(&shard, flow)| (shard, daily(flow)))
    }

    pub(super) fn loads(&self) -> Loads {
        let mut loads = Loads::default();
        for (shard, Flow { index, bytes, .. }) in self.flows() {
            loads.add(index, bytes, Some((bytes, shard)));
        }
        loads
    }
}

fn scaled(value: u64, times: u64, over: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(over)).min(MAX_INTEGER.into()) as u64
}

//! What is published to a relay, for each shard.

use std::collections::BTreeMap;

use tagring_spec::limits::{DAY, MAX_INTEGER};
use tagring_spec::{Id, Millis, Shard};

use super::load::{Flow, Loads};

/// Traffic fades from the meter with this time constant.
pub(super) const WINDOW: Millis = 600_000;
/// How many shards are metered. A relay that meets more within an hour or so underrates its load.
const MAX_FLOWS: usize = 65_536;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Meter {
    flows: BTreeMap<Shard, Flow>,
    faded_at: Millis,
}

impl Meter {
    pub(super) fn add(&mut self, shard: Shard, flow: Flow) {
        let earlier = self.flows.get(&shard).map(|flow| flow.bytes);
        if earlier.is_some() || self.flows.len() < MAX_FLOWS {
            self.flows.insert(shard, Flow { bytes: earlier.unwrap_or(0) + flow.bytes, ..flow });
        }
    }

    /// The flow of the tag's largest shard, in bytes a day.
    pub(super) fn largest(&self, tag: Id) -> u64 {
        let from = self.flows.range(Shard { tag, level: 0, number: 0 }..);
        let flows = from.take_while(|(shard, _)| shard.tag == tag);
        flows.map(|(_, flow)| scaled(flow.bytes, DAY, WINDOW)).max().unwrap_or(0)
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

pub(super) fn scaled(value: u64, times: u64, over: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(over)).min(MAX_INTEGER.into()) as u64
}

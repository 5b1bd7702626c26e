//! What happens to a message on its way.

use std::ops::Range;

use serde::Serialize;
use tagring_spec::Millis;

use super::Network;

/// What happens to messages. Chances are per thousand.
#[derive(Clone, Debug)]
pub struct Links {
    pub delay: Range<Millis>,
    pub loss: u64,
    pub duplication: u64,
    /// The chance of a delay of up to four timeouts.
    pub lateness: u64,
    /// The time between a host's rounds; `None` for no rounds.
    pub rounds: Option<Range<Millis>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub requests: u64,
    /// Records and entries in those requests.
    pub records: u64,
    pub lost: u64,
    pub duplicated: u64,
    pub delayed: u64,
    /// Those requests that were steps of lookups.
    #[serde(skip)]
    pub lookup_requests: u64,
    /// Referrals that other hosts gave for the application's lookups.
    #[serde(skip)]
    pub hops: u64,
    /// Requests of those lookups that failed.
    #[serde(skip)]
    pub failed_hops: u64,
}

impl Links {
    /// Links that lose nothing, with a mean delay of 50 ms.
    pub fn sound(rounds: Option<Range<Millis>>) -> Self {
        Self { delay: 10..91, loss: 0, duplication: 0, lateness: 0, rounds }
    }
}

impl Network {
    /// How long a message takes, unless it is lost.
    pub(super) fn transit(&mut self, from: usize, to: usize) -> Option<Millis> {
        if from == to {
            return Some(0);
        }
        (self.hosts[from].side == self.hosts.get(to)?.side).then_some(())?;
        if self.dice.chance(self.links.loss) {
            self.tally.lost += 1;
            return None;
        }
        if self.dice.chance(self.links.lateness) {
            self.tally.delayed += 1;
            return Some(self.dice.within(0..4 * self.hosts[from].config.parameters.timeout_ms));
        }
        Some(self.dice.within(self.links.delay.clone()))
    }
}

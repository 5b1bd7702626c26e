//! Lookups after many hosts fail at once, and while hosts come and go.

use std::collections::BTreeMap;

use serde::Serialize;
use tagring_machine::Position;
use tagring_spec::local::{Answer, Call, LookupQuery};
use tagring_spec::{Id, Millis, Network as Constants, Parameters, Problem, Ring};

use crate::Dice;
use crate::network::Network;
use crate::population::{Population, Truth};

const RING: Ring = Ring::Storage;
/// The paper's timeout.
const TIMEOUT: Millis = 500;
/// The paper stabilises every 15 to 45 seconds.
const PERIOD: std::ops::Range<Millis> = 15_000..45_001;
/// Under churn: the time before the first lookup, and the time over which they are spread.
const PHASE: Millis = 1_000_000;

/// A ring with one ID for each host, and how much to ask of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub hosts: usize,
    pub successors: u8,
    pub lookups: u64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Lookups {
    #[serde(flatten)]
    pub setting: Setting,
    /// Live hosts asked on the way to the key's predecessor. Verifying the owner costs one more.
    pub mean_hops: f64,
    /// Requests that failed, while routing or verifying.
    pub mean_timeouts: f64,
    /// The share that ended at the first live position at or past the key.
    pub success_rate: f64,
    pub failed_lookups: u64,
}

/// A share of the hosts, below 1, fails at once. Nothing is repaired before or between lookups.
pub fn after_failures(setting: Setting, share: f64) -> Lookups {
    let (mut network, _, mut dice) = settled_ring(setting);
    let failures = ((setting.hosts as f64 * share).round() as usize).min(setting.hosts - 1);
    dice.some(network.up(), failures).into_iter().for_each(|host| network.crash(host));

    let (truth, up) = (Truth::of(&network, RING, Position::is_joined), network.up());
    let mut right = 0;
    for _ in 0..setting.lookups {
        let (host, key) = (dice.pick(&up).expect("one host is spared"), dice.id());
        // The asker would drop the fingers that it finds dead.
        let unrepaired = network.hosts[host].machine.clone();
        right += u64::from(
            network.ask(host, lookup(key)).is_some_and(|answer| is_right(&answer, key, &truth)),
        );
        network.hosts[host].machine = unrepaired;
    }
    result(setting, &network, setting.lookups, right)
}

/// Hosts join and leave, each at `rate` a second, while every host runs its rounds.
pub fn under_churn(setting: Setting, rate: f64) -> Lookups {
    const TICK: Millis = 10;
    let (mut network, population, mut dice) = settled_ring(setting);
    network.start_rounds(PERIOD);
    let happens =
        |dice: &mut Dice| (dice.within(0..1_000_000_000) as f64) < rate * 1e6 * TICK as f64;
    let members = |network: &Network| -> Vec<usize> {
        let joined = |&host: &usize| {
            network.hosts[host].machine.iter().any(|m| m.positions(RING).any(Position::is_joined))
        };
        network.up().into_iter().filter(joined).collect()
    };
    let (mut asked, mut keys, mut answered, mut right) = (0, BTreeMap::new(), 0, 0);
    for time in (0..2 * PHASE + 60_000).step_by(TICK as usize) {
        if happens(&mut dice) {
            let seeds = dice.some(members(&network), 3);
            let host = network.add(population.config(network.hosts.len(), 1, &seeds));
            network.start(host, 0);
        }
        if happens(&mut dice)
            && let [host, _] = dice.some(members(&network), 2)[..]
        {
            network.leave(host);
        }
        while asked < setting.lookups.min(time.saturating_sub(PHASE) * setting.lookups / PHASE) {
            let (host, key) =
                (dice.pick(&members(&network)).expect("the last member never leaves"), dice.id());
            keys.insert(network.call(host, lookup(key)), key);
            asked += 1;
        }
        network.run_for(TICK);
        if !network.answers.is_empty() {
            let truth = Truth::of(&network, RING, Position::is_joined);
            for (caller, answer) in network.answers.drain(..) {
                answered += 1;
                right += u64::from(is_right(&answer, keys[&caller], &truth));
            }
        }
    }
    // A lookup whose own host leaves meanwhile has nobody to fail.
    result(setting, &network, answered, right)
}

/// An ideal ring, whose fingers the machine has found by its own lookups.
fn settled_ring(setting: Setting) -> (Network, Population, Dice) {
    let mut dice = Dice::new(setting.seed);
    let parameters = Parameters {
        successors: setting.successors,
        timeout_ms: TIMEOUT,
        routes: 1,
        ..Parameters::default()
    };
    let population = Population {
        constants: Constants::local("sim"),
        parameters,
        rings: &[RING],
        salt: dice.within(0..u64::MAX),
    };
    (population.settled(setting.hosts, dice.fork()), population, dice)
}

fn lookup(key: Id) -> Call {
    Call::Lookup(LookupQuery { ring: RING, key })
}

fn is_right(answer: &Result<Answer, Problem>, key: Id, truth: &Truth) -> bool {
    matches!(answer, Ok(Answer::Owner(found)) if Some(&found.owner) == truth.owner(key))
}

fn result(setting: Setting, network: &Network, made: u64, right: u64) -> Lookups {
    let mean = |total: u64| total as f64 / made.max(1) as f64;
    Lookups {
        setting,
        mean_hops: mean(network.tally.hops),
        mean_timeouts: mean(network.tally.failed_hops),
        success_rate: mean(right),
        failed_lookups: made - right,
    }
}

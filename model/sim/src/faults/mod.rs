//! One seeded run: a phase of faults, in which safety is checked, then a calm one, which must converge.
//! A hostile peer then tries one abuse. Last, each property is tried in a scene on a small network.

mod abuse;
mod applications;
mod audit;
mod changes;
mod ledger;
mod properties;
mod scene;
mod scenes;
mod storm;
mod variants;

use serde::Serialize;
use tagring_machine::Step;
use tagring_spec::local::Call;

use self::applications::Applications;
pub use self::audit::audit;
use self::changes::Changes;
pub use self::ledger::Ledger;
pub use self::properties::{PROPERTIES, Property};
use self::scene::broken_rule;
use self::storm::Storm;
pub use self::variants::{VARIANTS, Variant};
use crate::network::{Links, Tally};

/// The fewest hosts that leave room for the whole failure budget.
pub const MIN_HOSTS: usize = 8;
const FAULT_ROUNDS: u64 = 24;
/// Room for the longest back-off, twice. A lowering starts the count again, since a tag
/// comes down by one level in a sweep (BAL-10).
const CALM_ROUNDS: u64 = 160;
/// Room for all six levels besides.
const MOST_CALM_ROUNDS: u64 = CALM_ROUNDS + 6 * 64;

/// What happened in one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub seed: u64,
    pub hosts: usize,
    /// Posts and retractions that an origin accepted.
    pub accepted: u64,
    /// Those that it then knew to be stored.
    pub acknowledged: u64,
    /// Stored ones that, at some moment, no disk had.
    pub lost: u64,
    /// Whether the rings, the records, the outboxes, the events and history all came right.
    pub converged: bool,
    /// How many calm rounds that took.
    pub calm_rounds: u64,
    pub faults: Faults,
    pub messages: Tally,
    /// The first rule or promise that was broken.
    pub failure: Option<String>,
}

/// How often each fault struck, and each kind of rebalancing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Faults {
    pub joins: u64,
    pub restarts: u64,
    pub crashes: u64,
    pub leaves: u64,
    pub lost_disks: u64,
    pub partitions: u64,
    pub skewed_clocks: u64,
    pub clock_jumps: u64,
    pub restores: u64,
    pub full_disks: u64,
    /// How often a stored record was down to its last copy: the whole budget.
    pub budget_reached: u64,
    /// Changes that hosts made to their positions, and to the levels of tags.
    pub moves: u64,
    pub raises: u64,
    pub lowerings: u64,
}

/// Runs one seed, with at least [`MIN_HOSTS`] hosts.
pub fn run(hosts: usize, seed: u64, step: Step) -> Outcome {
    let mut storm = Storm::new(hosts, seed, step);
    (0..FAULT_ROUNDS).for_each(|round| storm.round(round));
    let (mut network, mut ledger, faults, population) = storm.calm();
    let round = network.hosts[0].config.parameters.round_ms;
    network.links = Links::sound(network.links.rounds.clone());

    let (mut calm_rounds, mut unsettled) = (0, Some(String::new()));
    let mut deadline = CALM_ROUNDS;
    while unsettled.is_some() && calm_rounds < deadline {
        let lowerings = ledger.changes.lowerings;
        ledger.run_for(&mut network, round);
        calm_rounds += 1;
        if ledger.changes.lowerings > lowerings {
            deadline = MOST_CALM_ROUNDS.min(calm_rounds + CALM_ROUNDS);
        }
        unsettled = audit(&mut network, &ledger).err();
        // Only now, or the holders that a call reaches might not be those with the retraction.
        while unsettled.is_none()
            && let Some((host, post)) = ledger.applications.repeats.pop()
        {
            if network.hosts[host].machine.is_some() {
                ledger.call(&mut network, host, Call::Publish(post.clone()));
                ledger.repeated.push(post);
            }
            if ledger.applications.repeats.is_empty() {
                unsettled = Some("a restored host has yet to publish again".to_owned());
            }
        }
    }
    let (messages, mut abused) = (network.tally, None);
    if unsettled.is_none() {
        abused = abuse::try_one(&mut network, &population, seed).err();
    }
    let Changes { moves, raises, lowerings, .. } = ledger.changes;
    Outcome {
        seed,
        hosts,
        accepted: ledger.accepted,
        acknowledged: ledger.acknowledged,
        lost: ledger.lost.len() as u64,
        converged: unsettled.is_none(),
        calm_rounds,
        faults: Faults {
            budget_reached: ledger.budget_reached,
            moves,
            raises,
            lowerings,
            ..faults
        },
        messages,
        failure: broken_rule(&network)
            .or(ledger.breach)
            .or(unsettled.map(|why| format!("after {calm_rounds} calm rounds, {why}")))
            .or(abused)
            .or_else(|| PROPERTIES.iter().find_map(|property| property.check(seed, step).err())),
    }
}

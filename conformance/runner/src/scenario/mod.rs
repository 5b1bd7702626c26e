//! Scenarios: several running nodes, and what the environment does to them.

mod play;
mod random;

use std::collections::BTreeSet;

use tagring_spec::scenario::{SCHEMA, Scenario, Step};
use tagring_spec::{Network, Profile};

pub(crate) use play::play;
pub(crate) use random::{generate, generated, save, shrink};

use crate::Case;
use crate::suite::Body;
use crate::vectors::read_versioned;

/// Each host is a process, so a file cannot ask for more than this.
const MAX_HOSTS: usize = 32;

/// Which node each host runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cast {
    /// The node under test.
    Alike,
    /// The node under test and the reference node by turns, from this host on.
    Mixed(usize),
}

/// Reads a scenario file.
pub(crate) fn read(text: &str) -> Result<Case, String> {
    let scenario: Scenario = read_versioned(text, SCHEMA)?;
    validate(&scenario)?;
    let uses_client = |step: &Step| matches!(step, Step::Publish { .. } | Step::Subscribe { .. });
    let mut needs = vec![Profile::Relay, Profile::Storage];
    needs.extend(scenario.steps.iter().any(uses_client).then_some(Profile::Client));
    Ok(Case {
        id: format!("scenario/{}", scenario.name),
        requirements: scenario.requirements.clone(),
        needs,
        needs_tick: false,
        advises: false,
        body: Body::Recorded(scenario),
    })
}

/// Checks that each step can be taken.
fn validate(scenario: &Scenario) -> Result<(), String> {
    let Scenario { hosts, steps, copies, .. } = scenario;
    let network = Network { copies: *copies, ..Network::local("scenario") };
    network.validate().map_err(|problem| problem.detail)?;
    if !(1..=MAX_HOSTS).contains(&hosts.len()) {
        return Err(format!("it has {} hosts, and must have 1 to {MAX_HOSTS}", hosts.len()));
    }
    let mut domains = BTreeSet::new();
    for host in hosts {
        network.check_address(host.address).map_err(|problem| problem.detail)?;
        if !domains.insert(&host.domain) {
            return Err(format!("two hosts have the domain {}", host.domain));
        }
    }
    let (mut running, mut posts) = (BTreeSet::new(), BTreeSet::new());
    for (index, step) in steps.iter().enumerate() {
        let fault = match step {
            _ if named(step).iter().any(|&host| host >= hosts.len()) => {
                "names a host that is not in the list"
            }
            Step::Start { seeds, .. } if seeds.len() > 16 => "has more than 16 seeds",
            Step::Start { host, .. } if !running.insert(host) => "starts a host that runs",
            Step::Start { .. } | Step::Settle | Step::Partition { .. } | Step::Heal => continue,
            Step::Drop(_) | Step::Hold(_) | Step::Repeat(_) | Step::Release => continue,
            _ if !running.contains(&named(step)[0]) => "names a host that does not run",
            Step::Retract { host, post } if !posts.contains(&(host, post)) => {
                "retracts a post that the host has not published"
            }
            Step::Crash { host } | Step::Leave { host } => {
                running.remove(host);
                continue;
            }
            Step::Publish { host, post, .. } => {
                posts.insert((host, post));
                continue;
            }
            _ => continue,
        };
        return Err(format!("step {} {fault}", index + 1));
    }
    if running.is_empty() {
        return Err("no host runs after the last step, so there is nothing to check".to_owned());
    }
    Ok(())
}

/// The hosts that a step names, its own first.
fn named(step: &Step) -> Vec<usize> {
    hosts_mut(&mut step.clone()).into_iter().map(|host| *host).collect()
}

fn hosts_mut(step: &mut Step) -> Vec<&mut usize> {
    match step {
        Step::Start { host, seeds } => [host].into_iter().chain(seeds).collect(),
        Step::Crash { host }
        | Step::Leave { host }
        | Step::Round { host }
        | Step::Publish { host, .. }
        | Step::Retract { host, .. }
        | Step::Subscribe { host, .. } => vec![host],
        Step::Partition { hosts } => hosts.iter_mut().collect(),
        Step::Drop(it) | Step::Hold(it) | Step::Repeat(it) => vec![&mut it.from, &mut it.to],
        Step::Settle | Step::Heal | Step::Release => Vec::new(),
    }
}

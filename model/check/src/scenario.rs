//! Records what the environment does in each variant's counterexample, for replay on any node.

use tagring_machine::Timer;
use tagring_spec::SPEC_VERSION;
use tagring_spec::scenario::{SCHEMA, Scenario, ScenarioHost, Step};

use crate::graph::Effort;
use crate::models::COPIES;
use crate::run::{Check, Search};
use crate::script::Act;
use crate::world::{Action, HostId, State, World, contains, members_of};
use crate::{Variant, trace};

/// A join is one step of a trace, and a node may take this long over it (RING-7).
const JOIN_ROUNDS: usize = 3;

/// Each scenario's path under `vectors/`, and its text.
pub fn scenarios() -> Vec<(String, String)> {
    let file = |variant: &Variant| {
        let text = serde_json::to_string_pretty(&record(variant))
            .expect("a scenario has string keys only");
        (format!("scenarios/{}.json", variant.name), text + "\n")
    };
    Variant::all().filter(|variant| variant.is_scenario).map(file).collect()
}

fn record(variant: &Variant) -> Scenario {
    let check = Check::new(variant.model(), Some(variant)).expect("a test runs each variant");
    let (_, Search { mut world, failure, .. }) = check.search(Effort::ALONE).expect("it is small");
    let failure = failure.expect("a test shows that each variant fails");
    let property = failure.property();
    let hosts = world
        .tables
        .cast
        .peers
        .iter()
        .map(|peer| ScenarioHost { domain: peer.domain.clone(), address: peer.address });
    Scenario {
        schema: SCHEMA.to_owned(),
        spec_version: SPEC_VERSION.to_owned(),
        name: variant.name.to_owned(),
        requirements: variant.requirements.iter().map(|&id| id.to_owned()).collect(),
        reason: format!(
            "From the model checker's shortest counterexample to \"{property}\" for this mistake: {}.",
            variant.about
        ),
        copies: COPIES,
        hosts: hosts.collect(),
        steps: steps(&mut world, &failure.path),
    }
}

fn steps(world: &mut World, path: &[State]) -> Vec<Step> {
    let actions = trace::actions(world, path);
    let (model, cast) = (&world.tables.model, &world.tables.cast);
    let members_at =
        |state: &State| world.hosts_where(state, |facts| facts.views.iter().any(Option::is_some));
    let mut started = members_at(&path[0]);
    let (members, founder) = (started, started.trailing_zeros() as HostId);
    let start = |host: HostId| {
        let seeds =
            members_of(cast.seeds | 1 << founder).filter(|&seed| seed != host && host != founder);
        Step::Start { host: host.into(), seeds: seeds.map(usize::from).collect() }
    };
    let perform = |act: Act| {
        let (host, tag) = (cast.actor(act).into(), cast.tag(0).clone());
        match act {
            Act::Subscribe => Some(Step::Subscribe { host, tag }),
            Act::Publish(n) | Act::PublishEarlier(n) => {
                Some(Step::Publish { host, tag, post: (n + 1).into() })
            }
            Act::Retract(n) => Some(Step::Retract { host, post: (n + 1).into() }),
            // A scenario has no step for these.
            Act::Unsubscribe | Act::Page | Act::LookUp(_) => None,
        }
    };

    let mut steps: Vec<Step> = members_of(members).map(start).chain([Step::Settle]).collect();
    steps.extend(
        model
            .data
            .iter()
            .flat_map(|data| data.prelude)
            .flat_map(|&act| perform(act).into_iter().chain([Step::Settle])),
    );
    for (pair, action) in path.windows(2).zip(actions) {
        if let Action::Fire(host, Timer::Stabilise(_)) | Action::RingRound(host) = action
            && !contains(started, host)
        {
            started |= 1 << host;
            steps.push(start(host));
        }
        steps.extend(match action {
            Action::Fire(host, _) | Action::RingRound(host) if contains(started, host) => {
                Some(Step::Round { host: host.into() })
            }
            Action::Crash(host) | Action::Stop(host) if contains(started, host) => {
                Some(Step::Crash { host: host.into() })
            }
            Action::Leave(host) if contains(started, host) => {
                Some(Step::Leave { host: host.into() })
            }
            Action::Restart(host) => Some(start(host)),
            Action::Split(side) => {
                Some(Step::Partition { hosts: members_of(side).map(usize::from).collect() })
            }
            Action::Heal => Some(Step::Heal),
            Action::Act(script) => world.next_act(&pair[0], script).and_then(perform),
            _ => None,
        });
        let joined = members_at(&pair[1]) & !members_at(&pair[0]);
        let rounds =
            |host: HostId| std::iter::repeat_n(Step::Round { host: host.into() }, JOIN_ROUNDS);
        steps.extend(members_of(joined).flat_map(rounds));
    }
    // In the model, the hosts that have yet to join do so in the end.
    let waiting = world.hosts_where(&path[path.len() - 1], |facts| facts.up) & !started;
    steps.extend(members_of(waiting).map(start));
    steps
}

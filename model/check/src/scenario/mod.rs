//! Records what the environment does in a model, for replay on any node.

mod steps;
mod walks;

use tagring_spec::SPEC_VERSION;
use tagring_spec::scenario::{SCHEMA, Scenario, ScenarioHost, Step};

pub use walks::walks;

use crate::graph::Effort;
use crate::models::COPIES;
use crate::run::{Check, Search};
use crate::world::World;
use crate::{Variant, trace};

/// The variants' counterexamples: each scenario's path under `vectors/`, and its text.
pub fn scenarios() -> Vec<(String, String)> {
    let recorded = Variant::all().filter(|variant| variant.is_scenario).map(record);
    recorded.map(|scenario| file(&scenario)).collect()
}

fn record(variant: &Variant) -> Scenario {
    let check = Check::new(variant.model(), Some(variant)).expect("a test runs each variant");
    let (_, Search { mut world, failure, .. }) = check.search(Effort::ALONE).expect("it is small");
    let failure = failure.expect("a test shows that each variant fails");
    let reason = format!(
        "From the model checker's shortest counterexample to \"{}\" for this mistake: {}.",
        failure.property(),
        variant.about
    );
    let actions = trace::actions(&mut world, &failure.path);
    let steps = steps::steps(&world, &failure.path, &actions);
    scenario(&world, variant.name, variant.requirements, reason, steps)
}

fn scenario(
    world: &World,
    name: &str,
    requirements: &[&str],
    reason: String,
    steps: Vec<Step>,
) -> Scenario {
    let peers = world.tables.cast.peers.iter();
    let hosts = peers.map(|it| ScenarioHost { domain: it.domain.clone(), address: it.address });
    Scenario {
        schema: SCHEMA.to_owned(),
        spec_version: SPEC_VERSION.to_owned(),
        name: name.to_owned(),
        requirements: requirements.iter().map(|&id| id.to_owned()).collect(),
        reason,
        copies: COPIES,
        hosts: hosts.collect(),
        steps,
    }
}

fn file(scenario: &Scenario) -> (String, String) {
    let text = serde_json::to_string_pretty(scenario).expect("a scenario has string keys only");
    (format!("scenarios/{}.json", scenario.name), text + "\n")
}

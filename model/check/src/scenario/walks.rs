//! Seeded walks through models with every kind of fault, and a choice that covers their transitions.

use std::collections::BTreeSet;

use tagring_machine::PRODUCTION;
use tagring_spec::Id;
use tagring_spec::message::Operation;
use tagring_spec::scenario::Scenario;

use super::{file, scenario, steps};
use crate::catalogue::walked;
use crate::script::Act;
use crate::world::{Action, HostId, State, World};

/// Each walk takes this many steps that change the state, if it can.
const LENGTH: usize = 20;
const REQUIREMENTS: &[&str] = &["REPAIR-2", "RING-15", "PUB-5", "HIST-6", "SUB-5", "SUB-7"];

/// A transition that the environment makes, with the operation of the request that it befalls.
type Kind = (&'static str, Option<Operation>);

/// Each scenario's path under `vectors/`, and its text. Together they have each two kinds of
/// transition that follow one another in any of `count` walks of each model.
pub fn walks(count: u32) -> Vec<(String, String)> {
    let mut candidates = Vec::new();
    for model in walked() {
        let mut world = World::new(model, PRODUCTION, Vec::new());
        let starts = world.initial_states();
        candidates.extend((0..count).map(|seed| walk(&mut world, &starts, seed)));
    }
    let mut files = Vec::new();
    // Of those that add as much, the first is of the smallest model.
    while let Some((pairs, best)) = candidates.iter().rev().max_by_key(|(pairs, _)| pairs.len())
        && !pairs.is_empty()
    {
        let (covered, name) = (pairs.clone(), format!("walk-{:03}", files.len() + 1));
        files.push(file(&Scenario { name, ..best.clone() }));
        candidates.iter_mut().for_each(|(pairs, _)| pairs.retain(|pair| !covered.contains(pair)));
    }
    files
}

fn walk(world: &mut World, starts: &[State], seed: u32) -> (BTreeSet<[Kind; 2]>, Scenario) {
    let mut draws = (0u32..).map(|n| Id::hash(&[&seed.to_be_bytes(), &n.to_be_bytes()]).slot());
    let mut below = |bound: usize| draws.next().unwrap_or(0) as usize % bound;
    let mut path = vec![starts[below(starts.len())].clone()];
    let (mut actions, mut kinds) = (Vec::new(), Vec::new());
    for _ in 0..4 * LENGTH {
        let (state, mut offered) = (&path[path.len() - 1], Vec::new());
        world.actions(state, &mut offered);
        // Drawn by class first, or the many timers and faults would crowd the requests out.
        let class = [0, 0, 0, 1, 1, 2, 2, 3, 4, 4][below(10)];
        offered.retain(|&action| class_of(action) == class);
        let Some(&action) = offered.get(below(offered.len().max(1))) else { continue };
        let next = world.perform(state, action);
        if next != *state && actions.len() < LENGTH {
            kinds.extend(kind(world, state, action));
            actions.push(action);
            path.push(next);
        }
    }
    let reason = "A walk through the model checker's transitions.".to_owned();
    let steps = steps::steps(world, &path, &actions);
    let pairs = kinds.windows(2).map(|pair| [pair[0], pair[1]]).collect();
    (pairs, scenario(world, "", REQUIREMENTS, reason, steps))
}

fn class_of(action: Action) -> u8 {
    match action {
        Action::Deliver(_) => 0,
        Action::TimeOut { .. } | Action::Duplicate(_) => 1,
        Action::Fire(..) | Action::RingRound(_) => 2,
        Action::Crash(_) | Action::Stop(_) | Action::Leave(_) | Action::Split(_) => 3,
        _ => 4,
    }
}

fn kind(world: &World, state: &State, action: Action) -> Option<Kind> {
    let of = |id| Some(world.tables.message(id).operation);
    let is_member = |host: HostId| world.facts(state, host).views.iter().any(Option::is_some);
    Some(match action {
        Action::TimeOut { message, late } => (if late { "hold" } else { "drop" }, of(message)),
        Action::Duplicate(message) => ("repeat", of(message)),
        Action::Deliver(message) if !world.tables.message(message).wanted => {
            ("release", of(message))
        }
        Action::RingRound(host) if !is_member(host) => ("join", None),
        Action::Crash(_) => ("crash", None),
        Action::Stop(_) => ("stop", None),
        Action::Restart(_) => ("restart", None),
        Action::Leave(_) => ("leave", None),
        Action::Split(_) => ("partition", None),
        Action::Heal => ("heal", None),
        Action::Act(script) => match world.next_act(state, script)? {
            Act::Retract(_) => ("retract", None),
            _ => ("publish", None),
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn walks_follow_from_their_seeds_and_have_every_kind_of_step() {
        let files = super::walks(20);
        assert_eq!(files, super::walks(20));
        for step in ["drop", "hold", "repeat", "release", "crash", "leave", "partition", "retract"]
        {
            let member = format!("\"do\": \"{step}\"");
            assert!(files.iter().any(|(_, text)| text.contains(&member)), "no walk has {step}");
        }
    }
}

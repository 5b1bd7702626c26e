//! A failure as numbered steps.

use tagring_machine::Purpose;

use crate::ideal::Imperfection;
use crate::properties::Violation;
use crate::run::{Failure, Kind};
use crate::words;
use crate::world::cast::name;
use crate::world::tables::{MessageId, Stage};
use crate::world::{Action, State, World};

/// The run that leads to a failure, and what is wrong at its end.
pub(crate) fn failure(world: &mut World, Failure { path, kind }: &Failure) -> Vec<String> {
    let last = &path[path.len() - 1];
    let mut lines = vec![format!("Start: {}", words::state(world, &path[0]).join("; "))];
    lines.extend(steps(world, path, 1));
    lines.push(format!("End: {}", words::state(world, last).join("; ")));
    match kind {
        Kind::Unsafe(violation) => lines.extend(what_broke(world, last, violation)),
        Kind::Divergent(Imperfection { why, expected }, _)
            if world.tables.model.story.is_some() =>
        {
            lines.push(format!("The story goes no further, and {why}. Expected: {expected}."));
        }
        Kind::Divergent(Imperfection { why, expected }, cycle) => {
            lines.push(format!("Here {why}. Expected: {expected}."));
            lines.push("With no further fault, this loop can repeat for ever:".to_owned());
            lines.extend(steps(world, cycle, path.len()));
            lines.extend(idle_steps(world, last));
        }
    }
    lines
}

/// The actions that lead along a path.
pub(crate) fn actions(world: &mut World, path: &[State]) -> Vec<Action> {
    let between = |pair: &[State]| {
        let mut offered = Vec::new();
        world.actions(&pair[0], &mut offered);
        let taken = offered.into_iter().find(|&action| world.perform(&pair[0], action) == pair[1]);
        taken.expect("each state of a path was found from the one before")
    };
    path.windows(2).map(between).collect()
}

/// Each step with the hosts that it changed.
fn steps(world: &mut World, path: &[State], first: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, (pair, step)) in (first..).zip(path.windows(2).zip(actions(world, path))) {
        let mut parts = vec![match step {
            Action::Act(script) => {
                words::act(world, world.next_act(&pair[0], script).expect("it was offered"))
            }
            Action::Tell(host, mishaps) => words::told(world, &pair[0], host, mishaps),
            Action::Deliver(id) => words::arrival(world, &pair[0], id),
            _ => words::action(world, step),
        }];
        let arrived = logged(world, |world| drop(world.perform(&pair[0], step)));
        let others =
            arrived.into_iter().filter(|&(id, _)| step.unlisted().0 != Action::Deliver(id));
        parts.extend(others.map(|(_, text)| text));
        let host = |state, host| words::host(world, state, host);
        let changed =
            (0..world.tables.cast.len()).filter(|&h| host(&pair[0], h) != host(&pair[1], h));
        let changed: Vec<String> = changed.map(|h| host(&pair[1], h)).collect();
        let arrow = if changed.is_empty() { "" } else { "  =>  " };
        lines.push(format!("{number}. {}{arrow}{}", parts.join("; "), changed.join("; ")));
    }
    lines
}

/// What each host can do in this state without changing it. Timers that send nothing are left out.
fn idle_steps(world: &mut World, state: &State) -> Vec<String> {
    let (mut offered, mut lines) = (Vec::new(), Vec::new());
    world.actions(state, &mut offered);
    for action in offered {
        world.log = Some(Vec::new());
        let is_idle = world.perform(state, action) == *state;
        if is_idle && world.log.take().is_some_and(|log| !log.is_empty()) {
            let arrived = logged(world, |world| drop(world.perform(state, action)));
            let parts = arrived.into_iter().map(|(_, text)| format!("; {text}"));
            lines.push(format!("- {}{}", words::action(world, action), parts.collect::<String>()));
        }
    }
    world.log = None;
    lines.dedup();
    if !lines.is_empty() {
        lines.insert(0, "These steps are possible too, and change nothing:".to_owned());
    }
    lines
}

fn what_broke(world: &mut World, state: &State, violation: &Violation) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(tag) = violation.reading {
        let reader = world.tables.cast.origin;
        let arrived = logged(world, |world| drop(world.read(state, reader, tag)));
        let parts: Vec<String> = arrived.into_iter().map(|(_, text)| text).collect();
        lines.push(format!("Now {} reads the history: {}", name(reader), parts.join("; ")));
    }
    lines.push(match (&violation.culprit, violation.property.rule()) {
        (Some((host, how)), Some(rule)) => {
            format!(
                "{} {}. That breaks {}.",
                name(*host),
                words::breach(world, how),
                rule.requirement()
            )
        }
        _ => "That breaks the property.".to_owned(),
    });
    lines
}

/// The messages that arrive while `run` runs, in words.
fn logged(world: &mut World, run: impl FnOnce(&mut World)) -> Vec<(MessageId, String)> {
    world.log = Some(Vec::new());
    run(world);
    let mut log = world.log.take().unwrap_or_default();
    // A data model's step can hold dozens of ring messages, which would bury the rest.
    let model = &world.tables.model;
    log.retain(|&(id, _)| {
        let message = world.tables.message(id);
        let is_buried = message.purpose == Purpose::Maintenance
            || message.ticket.is_lookup() && !model.looks_up();
        model.data.is_none() || !is_buried && !matches!(message.stage, Stage::Serving(_))
    });
    log.into_iter().map(|(id, state)| (id, words::arrival(world, &state, id))).collect()
}

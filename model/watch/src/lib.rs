//! Runs the state machine under the rules for single steps.
//!
//! The rules know nothing of the machine, and the machine nothing of the rules. This crate shows
//! the one to the other, for the checker and the simulator alike. [`Hosts`] gives both the checks
//! that a node makes before its machine sees a message.
//!
//! It also holds each step to the proofs, which is called the tie.

mod hosts;
mod tie;

use std::sync::Arc;

pub use hosts::{Hosts, Known};
use tagring_machine::disk::{MemoryDisk, Note, Shelf};
use tagring_machine::{Config, Disk, Input, Machine, Output, Step, Ticket, Timer, Trust};
pub use tagring_rules::{Breach, Rule};
use tagring_rules::{Cause, Duty, Effect, Entries, Node, Position, Setup};
use tagring_spec::local::State;
use tagring_spec::{Millis, Record, Ring};
pub use tie::{judges, tie_broken_by};

/// What the rules and the tie remember of one machine since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Judge {
    rules: tagring_rules::Judge<Ticket>,
    hand_over: tie::HandOver,
}

impl Judge {
    /// For a driver that gives whole rounds: it also judges the rules [over rounds](Rule::is_over_rounds).
    pub fn over_rounds() -> Self {
        Self { rules: tagring_rules::Judge::over_rounds(), ..Self::default() }
    }
}

/// How one machine looked after its last step.
pub struct Watch {
    setup: Setup,
    node: Node,
    lists: tie::Lists,
    /// Shares its contents with the machine's disk until either is written.
    disk: MemoryDisk,
}

impl Watch {
    pub fn new(machine: &Machine, disk: &MemoryDisk) -> Self {
        let node = Node { positions: positions(machine).into(), disk: contents(disk, None).into() };
        let lists = tie::Lists::of(machine);
        Self { setup: setup(machine.config()), node, lists, disk: disk.clone() }
    }

    /// Takes one step of a machine. Returns its outputs, and the rules that it broke.
    pub fn step(
        &mut self,
        judge: &mut Judge,
        step: Step,
        machine: &mut Machine,
        input: Input,
        now: Millis,
        disk: &mut MemoryDisk,
    ) -> (Vec<Output>, Vec<Breach>) {
        let (cause, duty, unconfirmed) = (cause(&input), duty(&input), &unconfirmed(&input));
        let outputs = step(machine, input, now, disk);
        let before = self.node.clone();
        self.look(machine, disk);
        let effects: Vec<_> = outputs.iter().filter_map(effect).collect();
        let (setup, before, after) = (&self.setup, &before, &self.node);
        let seen = tagring_rules::Step {
            setup,
            now,
            before,
            after,
            cause,
            duty,
            unconfirmed,
            effects: &effects,
        };
        // The tie goes first, while the rules still know the requests that end in this step.
        let untied = [
            self.lists.follow(machine, &seen, &judge.rules),
            judge.hand_over.follow(&seen, &judge.rules),
        ];
        let mut breaches = judge.rules.step(seen);
        // The machine puts nothing off until a later round, so it is held to that.
        if !machine.is_gathering() {
            breaches.extend(judge.rules.settle(setup, now, after));
            judge.hand_over.settle(setup, &judge.rules);
        }
        breaches.extend(untied.into_iter().filter_map(Result::err));
        (outputs, breaches)
    }

    fn look(&mut self, machine: &Machine, disk: &MemoryDisk) {
        let known = self.node.positions.iter();
        let known = known.map(|p| (&p.own, p.joined, p.predecessor.as_ref(), &p.successors[..]));
        let current = Ring::ALL.into_iter().flat_map(|ring| machine.positions(ring));
        if known.ne(current.map(|p| (p.own(), p.is_joined(), p.predecessor(), p.successors()))) {
            self.node.positions = positions(machine).into();
        }
        // Equal at once while the contents are shared.
        if *disk != self.disk {
            let has_same_roster = Arc::ptr_eq(&disk.roster, &self.disk.roster);
            let entries = has_same_roster.then(|| self.node.disk.entries.clone());
            self.node.disk = Arc::new(contents(disk, entries));
        }
        self.disk.clone_from(disk);
    }
}

fn setup(config: &Config) -> Setup {
    Setup {
        node: config.node.clone(),
        network: config.network.clone(),
        successors: config.parameters.successors,
        round_ms: config.parameters.round_ms,
        seeds: config.seeds.clone(),
        blocks: config.blocks.clone(),
        balances: config.balance.is_some(),
        capacity: config.balance.and_then(|balance| balance.storage),
        has_roster: config.roster,
        forwards: config.forward.is_some(),
        disk_limit: config.balance.and_then(|balance| balance.disk_limit),
    }
}

fn positions(machine: &Machine) -> Vec<Position> {
    let on = |ring| {
        machine.positions(ring).map(move |position| Position {
            ring,
            own: position.own().clone(),
            joined: position.is_joined(),
            predecessor: position.predecessor().cloned(),
            successors: position.successors().to_vec(),
        })
    };
    Ring::ALL.into_iter().flat_map(on).collect()
}

/// `entries` are the roster's, if they are known.
fn contents(disk: &MemoryDisk, entries: Option<Entries>) -> tagring_rules::Disk {
    let read = || Arc::new(disk.roster.since(0).map(|it| (it.arrival, it.entry.clone())).collect());
    let mut contents = tagring_rules::Disk {
        held: Ring::ALL
            .into_iter()
            .flat_map(|ring| disk.records(Shelf::Held(ring)).map(|r| (r.id(), r.clone())))
            .collect(),
        entries: entries.unwrap_or_else(read),
        listed_zones: disk.roster.zones(),
        unknown: disk.unknown.clone(),
        knows_keys: disk.notes.keys().any(|&(kind, _)| kind == Note::Known),
        ..Default::default()
    };
    for ring in Ring::ALL {
        contents.splits.extend(disk.splits(ring).into_iter().map(|(tag, s)| ((ring, tag), s)));
        contents.indices.extend(disk.indices(ring).into_iter().map(|index| (ring, index)));
        contents.contacts.extend(disk.contacts(ring).into_iter().map(|host| (ring, host.url)));
    }
    for record in disk.records(Shelf::Own) {
        let state = if disk.retry(record.id()).is_some() { State::Accepted } else { State::Stored };
        contents.own.insert(record.id(), (record.clone(), state));
    }
    let (follows, events) = (disk.follows(None, usize::MAX), disk.events(0, usize::MAX));
    contents.follows.extend(follows.into_iter().map(|follow| (follow.tag, follow.since)));
    contents
        .events
        .extend(events.into_iter().map(|(number, event)| (number, (event.record, event.uri))));
    contents
}

fn cause(input: &Input) -> Cause<Ticket> {
    match input.clone() {
        Input::Timer(Timer::Round) => Cause::Round,
        Input::Timer(_) => Cause::Timer,
        Input::Request { caller, from, request } => {
            Cause::Request { caller: caller.0, from, request: request.message }
        }
        Input::Reply { ticket, reply } => {
            Cause::Reply { exchange: ticket, reply: reply.map(|reply| reply.message) }
        }
        Input::Call { caller, call } => Cause::Call { caller: caller.0, call },
        Input::Leave => Cause::Leave,
    }
}

fn duty(input: &Input) -> Option<Duty> {
    match *input {
        Input::Timer(Timer::Alert(ring)) => Some(Duty::Alerting(ring)),
        Input::Timer(Timer::Feeds) => Some(Duty::Regrouping),
        Input::Timer(Timer::SelfLookup { ring, .. }) => Some(Duty::SelfLookup(ring)),
        Input::Timer(Timer::Roster { .. }) => Some(Duty::Roster),
        Input::Timer(Timer::Early) => Some(Duty::Optional),
        _ => None,
    }
}

fn unconfirmed(input: &Input) -> Vec<Record> {
    let (records, trust) = match input {
        Input::Request { request, .. } => (request.message.records(), &request.trust),
        Input::Reply { reply: Some(reply), .. } => (reply.message.records(), &reply.trust),
        _ => return Vec::new(),
    };
    let found = records.iter().zip(trust).filter(|(_, trust)| **trust == Trust::Unconfirmed);
    found.map(|(record, _)| record.clone()).collect()
}

fn effect(output: &Output) -> Option<Effect<'_, Ticket>> {
    match output {
        Output::Send { ticket, to, request } => {
            Some(Effect::Send { exchange: ticket, to, request, in_lookup: ticket.is_lookup() })
        }
        Output::Reply { caller, reply } => Some(Effect::Reply { caller: caller.0, reply }),
        Output::Answer { caller, answer } => Some(Effect::Answer { caller: caller.0, answer }),
        Output::Left => None,
    }
}

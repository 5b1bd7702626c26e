use tagring_machine::disk::Shelf;
use tagring_machine::{Input, Output, PRODUCTION, Step, Timer, Trust, Vetted};
use tagring_sim::faults::run;
use tagring_spec::Code;
use tagring_spec::local::Call;
use tagring_spec::message::{Outcome, Reply, Request};

#[test]
fn nothing_is_lost_and_everything_converges() {
    let outcomes: Vec<_> = (1..=6).map(|seed| run(12, seed, PRODUCTION)).collect();
    for outcome in &outcomes {
        assert_eq!(
            (&outcome.failure, outcome.lost, outcome.converged),
            (&None, 0, true),
            "{outcome:?}"
        );
        assert!(outcome.acknowledged > 20, "{outcome:?}");
    }
    assert!(outcomes.iter().any(|outcome| outcome.faults.budget_reached > 0));
    assert!(outcomes.iter().any(|outcome| outcome.faults.moves > 0 && outcome.faults.raises > 0));
    let mut faults = outcomes.iter().map(|outcome| outcome.faults);
    assert!(faults.any(|f| f.clock_jumps > 0 && f.restores > 0 && f.full_disks > 0));
}

/// Repair would heal this before the end, so only a rule for steps can see it.
#[test]
fn a_relay_that_stores_nothing_breaks_a_rule() {
    let outcome = run(8, 1, |machine, input, now, disk| match input {
        Input::Request {
            caller,
            request: Vetted { message: Request::Publish(publish), .. },
            ..
        } => {
            let reply = Reply::Results(vec![Outcome::Ok; publish.records.len()].into());
            vec![Output::Reply { caller, reply: Ok(reply) }]
        }
        input => machine.handle(input, now, disk),
    });
    assert!(outcome.converged && outcome.lost == 0, "{outcome:?}");
    assert!(outcome.failure.unwrap().contains("(RELAY-"));
}

#[test]
fn a_seed_fixes_the_whole_run() {
    assert_eq!(run(8, 7, PRODUCTION), run(8, 7, PRODUCTION));
    assert_ne!(run(8, 7, PRODUCTION).messages, run(8, 8, PRODUCTION).messages);
}

fn is_abuse(input: &Input) -> bool {
    let Input::Request { request, .. } = input else { return false };
    request.message.records().iter().any(|record| record.tag.as_str() == "abused")
}

/// In the order of the abuses, which the seed picks.
#[test]
fn each_abuse_works_on_a_node_without_its_defence() {
    let undefended: [(Step, &str); 6] = [
        (
            |machine, input, now, disk| match &input {
                Input::Request { caller, request, .. } if is_abuse(&input) => {
                    let busy = vec![Outcome::Refused(Code::Busy); request.message.items()];
                    vec![Output::Reply { caller: *caller, reply: Ok(Reply::Results(busy.into())) }]
                }
                _ => machine.handle(input, now, disk),
            },
            "refuses another's post",
        ),
        (
            |machine, mut input, now, disk| {
                if let Input::Call { call: Call::History(query), .. } = &mut input
                    && query.tag == "abused"
                {
                    query.cursor = Some(format!("{}-{}-all", now + 1_000_000, "f".repeat(64)));
                }
                machine.handle(input, now, disk)
            },
            "holds a reader back",
        ),
        (
            |machine, mut input, now, disk| {
                if let Input::Request { request, .. } = &mut input {
                    request.trust.fill(Trust::Confirmed);
                }
                machine.handle(input, now, disk)
            },
            "event of a forged post",
        ),
        (
            |machine, input, now, disk| {
                if is_abuse(&input) {
                    disk.follows.values_mut().for_each(|follow| follow.since = 0);
                }
                machine.handle(input, now, disk)
            },
            "from before a subscription",
        ),
        (
            |machine, input, now, disk| {
                if !is_abuse(&input) {
                    return machine.handle(input, now, disk);
                }
                let mut earlier = std::mem::take(&mut disk.events);
                disk.records.retain(|&(shelf, _), _| shelf != Shelf::Inbox);
                let outputs = machine.handle(input, now, disk);
                disk.events.append(&mut earlier);
                outputs
            },
            "beyond its limit",
        ),
        (
            |machine, input, now, disk| {
                let is_flooded =
                    matches!(input, Input::Timer(Timer::Splits(_))) && disk.splits.len() > 50;
                let times = if is_flooded { 50 } else { 1 };
                (0..times).flat_map(|_| machine.handle(input.clone(), now, disk)).collect()
            },
            "planted splits",
        ),
    ];
    for (seed, (step, harm)) in (6..).zip(undefended) {
        let failure = run(8, seed, step).failure;
        assert!(
            failure.as_ref().is_some_and(|failure| failure.contains(harm)),
            "{harm}: {failure:?}"
        );
    }
}

#[test]
#[ignore = "each failure takes all of the calm rounds; docs/simulation.md has the command"]
fn a_node_that_trusts_its_clock_or_its_backup_is_caught() {
    let careless: [(Step, &str); 3] = [
        (
            |machine, input, now, disk| match input {
                Input::Timer(Timer::Expire) => Vec::new(),
                input => machine.handle(input, now, disk),
            },
            "is not stored",
        ),
        (
            |machine, input, now, disk| {
                disk.outbox.values_mut().for_each(|retry| retry.is_doubted = false);
                machine.handle(input, now, disk)
            },
            "published again after a restore",
        ),
        (
            |machine, mut input, now, disk| {
                if let Input::Call { call: Call::Events(query), .. } = &mut input {
                    query
                        .after
                        .iter_mut()
                        .for_each(|at| at.truncate(at.find('-').unwrap_or(at.len())));
                }
                let (last, outputs) = (disk.last_event, machine.handle(input, now, disk));
                if disk.last_event != last {
                    let events = std::mem::take(&mut disk.events).into_values();
                    disk.events = (1..).zip(events).collect();
                    disk.last_event = disk.events.len() as u64;
                }
                outputs
            },
            "has skipped",
        ),
    ];
    for (step, harm) in careless {
        let mut failures = (1..=12).filter_map(|seed| run(8, seed, step).failure);
        assert!(failures.any(|failure| failure.contains(harm)), "{harm}");
    }
}

use tagring_machine::{Input, Output, PRODUCTION, Step, Timer, Vetted};
use tagring_sim::faults::{Variant, run};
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

fn variant(name: &str) -> Step {
    Variant::named(name).unwrap().step
}

/// In the order of the abuses, which the seed picks.
#[test]
fn each_abuse_works_on_a_node_without_its_defence() {
    let undefended = [
        ("one-budget", "refuses a repeat"),
        ("patient-reader", "holds a reader back"),
        ("credulous", "event of a forged post"),
        ("old-deliveries", "from before a subscription"),
        ("boundless-inbox", "beyond its limit"),
        ("every-split", "planted splits"),
    ];
    for (seed, (name, harm)) in (12..).zip(undefended) {
        let failure = run(8, seed, variant(name)).failure.unwrap_or_default();
        // A scene would find the same, but only after the abuse had failed to.
        assert!(failure.contains(harm) && !failure.contains("property"), "{name}: {failure}");
    }
}

#[test]
fn a_run_tries_the_properties() {
    let failure = run(8, 1, variant("silent-full")).failure.unwrap_or_default();
    assert!(failure.ends_with("(FAIR-6)"), "{failure}");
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
        (variant("counted-events"), "has skipped"),
    ];
    for (step, harm) in careless {
        let mut failures = (1..=12).filter_map(|seed| run(8, seed, step).failure);
        assert!(failures.any(|why| why.contains(harm) && !why.contains("property")), "{harm}");
    }
}

use tagring_machine::{Input, Output, PRODUCTION, Vetted};
use tagring_sim::faults::run;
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

//! Mistakes of relays, followers and forwarders in a feed.

use std::sync::Arc;

use tagring_machine::disk::Shelf;
use tagring_machine::{Disk, Input, Output, Purpose, Timer, Vetted};
use tagring_spec::message::{Outcome, Reply, Request, Resending};
use tagring_spec::{Ring, Statement};
use tagring_watch::Rule;

use super::wrap::{Run, all, step};
use super::{Variant, breach, harm};
use crate::catalogue::{NONE, TIMEOUT};
use crate::properties::Property::Convergence;

/// Makes a batch new to a watch, and is less than would break its feed.
const AHEAD: u64 = 500;

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "hopeful-relay",
        "a relay takes a `forward` that has failed for accepted",
        Rule::RelayDelivers,
        ("feed", 2, 0, TIMEOUT),
        step!(|run| run.mishearing(|ticket, reply| {
            if ticket.purpose() == Purpose::Delivery && reply.is_none() {
                *reply = Some(Reply::Results(vec![Outcome::Ok; 2].into()));
            }
        })),
    ),
    harm(
        "patient-follower",
        "a follower waits for a batch for ever",
        &["FEED-7", "FEED-8"],
        Convergence,
        ("feed", 2, 0, NONE),
        step!(|run| run.ignoring(|timer| timer == Timer::Watches)),
    ),
    breach(
        "echo",
        "a forwarder passes a batch on each time that it comes",
        Rule::ForwardedOnce,
        ("feed", 2, 0, TIMEOUT),
        step!(echo),
    ),
    breach(
        "stale-group",
        "a relay leaves its groups as they are after an unsubscription",
        Rule::Regrouping,
        ("regroup", 2, 0, NONE),
        step!(|run| {
            let has_one = run
                .disk
                .records(Shelf::Held(Ring::Relay))
                .any(|record| record.statement == Statement::Unsubscription);
            run.ignoring(|timer| has_one && timer == Timer::Feeds)
        }),
    ),
    breach(
        "empty-promise",
        "a relay accepts `missed`, and sends nothing",
        Rule::Resending,
        ("broken-feed", 2, 0, NONE),
        step!(|mut run| match (&run.input, run.request()) {
            (&Input::Request { caller, .. }, Some(Request::Missed(_))) =>
                vec![Output::Reply { caller, reply: Ok(Reply::Resending(Resending {})) }],
            _ => run.handle(),
        }),
    ),
    breach(
        "jumping-watch",
        "a follower asks for the batches after the one that it has missed",
        Rule::Missed,
        ("broken-feed", 2, 0, NONE),
        step!(|run| run.missending(|request| {
            if let Request::Missed(missed) = request {
                missed.after += 1;
            }
        })),
    ),
    breach(
        "idle-forwarder",
        "a forwarder accepts a group, and passes nothing on",
        Rule::Forwarded,
        ("broken-feed", 2, 0, NONE),
        step!(idle_forwarder),
    ),
];

fn echo(mut run: Run) -> Vec<Output> {
    let Input::Request { request: Vetted { message: Request::Deliver(deliver), .. }, .. } =
        &mut run.input
    else {
        return run.handle();
    };
    let batches = deliver.batches.clone();
    if deliver.records.iter().all(|record| run.disk.get(Shelf::Inbox, record.id()).is_some()) {
        deliver.batches.iter_mut().for_each(|batch| Arc::make_mut(batch).number += AHEAD);
    }
    let mut outputs = run.handle();
    for output in &mut outputs {
        if let Output::Send { request: Request::Deliver(passed), .. } = output {
            passed.batches.clone_from(&batches);
        }
    }
    outputs
}

fn idle_forwarder(run: Run) -> Vec<Output> {
    let own = run.machine.config().node.clone();
    run.skipping(|_, request| {
        let Request::Deliver(deliver) = request else { return None };
        deliver
            .batches
            .iter()
            .any(|batch| batch.relay != own)
            .then(|| Some(all(Outcome::Ok, request)))
    })
}

//! Mistakes of relays, followers and forwarders in a feed.

use std::sync::Arc;

use tagring_machine::disk::Shelf;
use tagring_machine::{Disk, Input, Output, Purpose, Timer, Vetted};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_watch::Rule;

use super::wrap::{Run, step};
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

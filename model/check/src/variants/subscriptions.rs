//! Mistakes of subscribers.

use tagring_machine::disk::{Follow, Shelf};
use tagring_machine::{Disk, Input, Output, Purpose, Timer, Trust};
use tagring_spec::local::Call;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_watch::Rule;

use super::wrap::{Run, step};
use super::{Variant, breach, harm};
use crate::catalogue::{NONE, TIMEOUT};
use crate::properties::Property::{self, Convergence, Events};

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "no-unsubscribing",
        "an unsubscribe is answered, and changes nothing",
        Rule::Following,
        ("unsubscribe", 2, 0, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::Unsubscribe(_) = call {
                *call = Call::Subscriptions;
            }
        })),
    ),
    breach(
        "ignored-delivery",
        "a subscriber answers a delivery, and leaves the event to catching up",
        Rule::Delivered,
        ("take-over", 2, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Deliver(_)) => run.replying(Outcome::Ok),
            _ => run.handle(),
        }),
    ),
    harm(
        "repeated-event",
        "a subscriber does not remember what it has received",
        &["SUB-5"],
        Events,
        ("take-over", 2, 0, NONE),
        step!(|mut run| {
            run.disk.records.retain(|(shelf, _), _| *shelf != Shelf::Inbox);
            run.handle()
        }),
    )
    .also(&[Property::Rule(Rule::EventOnce)]),
    breach(
        "unwanted-event",
        "a node makes an event of whatever is delivered",
        Rule::OnlyFollowed,
        ("unsubscribe", 2, 0, NONE),
        step!(unwanted_event),
    ),
    breach(
        "nameless-event",
        "an event has no URI",
        Rule::EventUri,
        ("take-over", 2, 0, NONE),
        step!(|mut run| {
            let outputs = run.handle();
            run.disk.events.values_mut().for_each(|event| event.uri = None);
            outputs
        }),
    ),
    harm(
        "no-catch-up",
        "a subscriber relies on deliveries",
        &["SUB-7"],
        Convergence,
        ("cursors", 2, 0, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::CatchUp { .. }))),
    ),
    harm(
        "hasty-cursor",
        "a holder's cursor points one arrival too far",
        &["HIST-2"],
        Convergence,
        ("cursors", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Arrivals(page) = reply
                && let Ok(arrival) = page.cursor.parse::<u64>()
                && !page.records.is_empty()
            {
                page.cursor = (arrival + 1).to_string();
            }
        })),
    ),
    breach(
        "skimming",
        "a subscriber reads only the first record of each page of changes",
        Rule::CaughtUp,
        ("cursors", 2, 0, NONE),
        step!(|run| run.mishearing(|_, reply| {
            if let Some(Reply::Arrivals(page)) = reply {
                page.records.truncate(1);
            }
        })),
    ),
    harm(
        "old-events",
        "a subscriber catches up from the beginning of time",
        &["SUB-8"],
        Events,
        ("cursors", 2, 0, NONE),
        step!(old_events),
    )
    .also(&[Property::Rule(Rule::NotBeforeSubscribing)]),
    breach(
        "unknown-event",
        "a subscriber makes an event of a record whose key it has never confirmed",
        Rule::OnlyKnown,
        ("unknown-key", 2, 0, NONE),
        step!(unknown_event),
    ),
    breach(
        "hopeful-subscriber",
        "a subscriber takes a `store` that has failed for acknowledged",
        Rule::InForce,
        ("failing-relays", 3, 0, TIMEOUT),
        step!(|run| run.mishearing(|ticket, reply| {
            if ticket.purpose() == Purpose::Outbox && reply.is_none() {
                *reply = Some(Reply::Results(vec![Outcome::Ok].into()));
            }
        })),
    ),
];

fn unwanted_event(mut run: Run) -> Vec<Output> {
    let Some(Request::Deliver(deliver)) = run.request().cloned() else { return run.handle() };
    let follows = run.disk.follows.clone();
    for tag in deliver.records.iter().map(|record| &record.tag) {
        let follow = Follow::new(tag.clone(), 0);
        run.disk.set_follow(tag, Some(follow));
    }
    let outputs = run.handle();
    run.disk.follows = follows;
    outputs
}

fn old_events(mut run: Run) -> Vec<Output> {
    if let Input::Call { .. } = run.input {
        return run.handle();
    }
    let follows = run.disk.follows.clone();
    run.disk.follows.values_mut().for_each(|follow| follow.since = 0);
    let outputs = run.handle();
    for (tag, follow) in &mut run.disk.follows {
        follow.since = follows[tag].since;
    }
    outputs
}

fn unknown_event(mut run: Run) -> Vec<Output> {
    let Input::Reply { reply: Some(reply), .. } = &mut run.input else { return run.handle() };
    if !reply.trust.contains(&Trust::Unconfirmed) || !matches!(reply.message, Reply::Arrivals(_)) {
        return run.handle();
    }
    reply.trust.fill(Trust::Confirmed);
    let notes = run.disk.notes.clone();
    let outputs = run.handle();
    run.disk.notes = notes;
    outputs
}

//! Mistakes of origins and relays.

use tagring_machine::disk::Shelf;
use tagring_machine::{Disk, Input, Output, Purpose, Timer};
use tagring_spec::local::{Answer, Call, PostQuery, State};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::record::RecordFields;
use tagring_spec::{Code, Record, Ring, Statement};
use tagring_watch::Rule;

use super::wrap::{Run, all, step};
use super::{Variant, breach, harm};
use crate::catalogue::{CRASH, NONE, TIMEOUT};
use crate::properties::Property::{self, Convergence, EnoughCopies, OnlyWhatWasAsked};

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "one-version",
        "a retraction gets the version of its post",
        &["REC-9"],
        EnoughCopies,
        ("retraction", 2, 0, NONE),
        step!(one_version),
    )
    .also(&[Property::Rule(Rule::Versions)]),
    harm(
        "no-retraction",
        "a retract is answered, and signs nothing",
        &["API-4"],
        Convergence,
        ("retraction", 2, 0, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::Retract(retract) = call {
                *call = Call::Post(PostQuery { uri: retract.uri.clone() });
            }
        })),
    )
    .also(&[Property::Rule(Rule::Retracting)]),
    harm(
        "wrong-tag",
        "a post is listed under another tag than it was given",
        &["API-2"],
        OnlyWhatWasAsked,
        ("replicas", 2, 0, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::Publish(publish) = call {
                publish.tags[0].push('s');
            }
        })),
    )
    .also(&[Property::Rule(Rule::Publishing)]),
    harm(
        "no-retry",
        "an origin makes one attempt only",
        &["PUB-5"],
        Convergence,
        ("replicas", 2, 1, CRASH),
        step!(|run| run.ignoring(|timer| timer == Timer::Outbox)),
    ),
    breach(
        "one-relay",
        "an origin gives its attempt up when the first relay fails",
        Rule::OtherRelays,
        ("take-over", 3, 0, TIMEOUT),
        step!(|run| {
            let has_failed = matches!(run.input, Input::Reply { reply: None, .. });
            run.skipping(|_, request| {
                (has_failed && matches!(request, Request::Publish(_))).then_some(None)
            })
        }),
    ),
    harm(
        "hopeful-origin",
        "an origin takes a holder's silence for an acknowledgement",
        &["PUB-3"],
        EnoughCopies,
        ("replicas", 3, 0, CRASH),
        step!(|run| run.mishearing(|ticket, reply| {
            if ticket.purpose() == Purpose::Outbox && !ticket.is_lookup() {
                reply.get_or_insert(Reply::Results(vec![Outcome::Ok].into()));
            }
        })),
    )
    .also(&[Property::Rule(Rule::Stored)]),
    breach(
        "relay-bound",
        "an origin gives its attempt up when every relay is busy",
        Rule::HoldersAnyway,
        ("take-over", 2, 0, NONE),
        step!(|run| match run.request() {
            Some(Request::Publish(_)) => run.replying(Outcome::Refused(Code::Busy)),
            _ => run.skipping(|ticket, request| {
                let is_own = ticket.purpose() == Purpose::Outbox;
                (is_own && matches!(request, Request::Store(store) if store.ring == Ring::Storage))
                    .then_some(None)
            }),
        }),
    ),
    breach(
        "relayed-again",
        "an origin goes to a relay in every attempt",
        Rule::RelayedOnce,
        ("replicas", 2, 1, CRASH),
        step!(|mut run| {
            run.disk.outbox.values_mut().for_each(|retry| retry.is_relayed = false);
            run.handle()
        }),
    ),
    breach(
        "shy-relay",
        "a relay refuses a `publish`",
        Rule::OnlyRelays,
        ("take-over", 3, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Publish(_)) => run.replying(Outcome::Refused(Code::NotHolder)),
            _ => run.handle(),
        }),
    ),
    breach(
        "idle-relay",
        "a relay leaves storing to the origin",
        Rule::RelayStores,
        ("take-over", 3, 0, NONE),
        step!(|run| run.skipping(|ticket, request| {
            let is_relayed =
                ticket.purpose() == Purpose::Serving && matches!(request, Request::Store(_));
            is_relayed.then(|| Some(all(Outcome::Ok, request)))
        })),
    ),
    breach(
        "dropped-queue",
        "a relay drops the records that are queued behind a delivery in flight",
        Rule::RelayDelivers,
        ("unsubscribe", 2, 0, NONE),
        step!(|run| {
            let has_delivered = matches!(&run.input, Input::Reply { ticket, .. } if ticket.purpose() == Purpose::Delivery);
            run.skipping(|_, _| has_delivered.then_some(None))
        }),
    ),
    breach(
        "deaf-relay",
        "a relay takes an unsubscription for a subscription",
        Rule::OnlySubscribers,
        ("unsubscribe", 2, 0, NONE),
        step!(deaf_relay),
    ),
    breach(
        "boastful-answer",
        "the answer to a call gives a record as stored that is only accepted",
        Rule::Listings,
        ("republish", 2, 0, NONE),
        step!(|mut run| {
            let mut outputs = run.handle();
            for output in &mut outputs {
                if let Output::Answer { answer: Ok(Answer::Listings(given)), .. } = output {
                    given.records.iter_mut().for_each(|listing| listing.state = State::Stored);
                }
            }
            outputs
        }),
    ),
];

/// The machine finds the post a millisecond older than it is.
fn one_version(mut run: Run) -> Vec<Output> {
    let Input::Call { call: Call::Retract(_), .. } = run.input else { return run.handle() };
    let older = |post: &Record| {
        let version = post.version - u64::from(matches!(post.statement, Statement::Post { .. }));
        Record::from(RecordFields { version, ..RecordFields::clone(post) })
    };
    for post in run.disk.records(Shelf::Own).map(older).collect::<Vec<_>>() {
        run.disk.put(Shelf::Own, post, 1);
    }
    run.handle()
}

fn deaf_relay(mut run: Run) -> Vec<Output> {
    let Some(Request::Publish(_)) = run.request() else { return run.handle() };
    let shelf = Shelf::Held(Ring::Relay);
    let leases: Vec<Record> = run.disk.records(shelf).cloned().collect();
    for lease in &leases {
        let fields =
            RecordFields { statement: Statement::Subscription, ..RecordFields::clone(lease) };
        run.disk.put(shelf, fields.into(), 1);
    }
    let outputs = run.handle();
    leases.into_iter().for_each(|lease| run.disk.put(shelf, lease, 1));
    outputs
}

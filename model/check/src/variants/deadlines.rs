//! Work that a node leaves undone. Another host or a later sweep would make up for most of it.

use tagring_machine::{Disk, Input, Output, Purpose, Timer};
use tagring_spec::message::{Holding, Outcome, Reply, Request};
use tagring_spec::{Code, Ring};
use tagring_watch::Rule;

use super::wrap::{Run, all, step};
use super::{Variant, breach};
use crate::catalogue::{CRASH, NONE, RESTART, TWO_TIMEOUTS};

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "silent-position",
        "a position never notifies its successor",
        Rule::Stabilising,
        ("two-mishaps", 4, 0, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Stabilise(_)))),
    ),
    breach(
        "content-position",
        "a position ignores the predecessor in its successor's reply",
        Rule::StepBack,
        ("newcomer", 3, 1, NONE),
        step!(|run| run.mishearing(|ticket, reply| {
            if let Some(Reply::Neighbourhood(view)) = reply
                && ticket.purpose() == Purpose::Maintenance
            {
                view.predecessor = None;
            }
        })),
    ),
    breach(
        "trusted-predecessor",
        "a position never checks its predecessor",
        Rule::Checking,
        ("aftermath", 4, 0, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::CheckPredecessor(_)))),
    ),
    breach(
        "one-contact",
        "a position makes all of its self-lookups through one contact",
        Rule::SelfLookups,
        ("long-calm", 5, 0, CRASH),
        step!(|mut run| {
            if let Input::Timer(Timer::SelfLookup { turn, .. }) = &mut run.input {
                *turn = 0;
            }
            run.handle()
        }),
    ),
    breach(
        "unrelayed",
        "an origin takes each record for one that a relay has had",
        Rule::FirstAttempt,
        ("few-hosts", 1, 1, NONE),
        step!(|run| run.skipping(|_, request| {
            matches!(request, Request::Publish(_)).then(|| Some(all(Outcome::Ok, request)))
        })),
    ),
    breach(
        "no-gaps",
        "a subscriber does not catch up when its subscription has come into force",
        Rule::Gaps,
        ("one-mishap", 4, 0, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::CatchUp { .. }))),
    ),
    breach(
        "idle-holder",
        "a holder does not repair after a change",
        Rule::Repairing,
        ("newcomer", 3, 1, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Repair(_)))),
    ),
    breach(
        "unshared-split",
        "a host keeps its split to itself",
        Rule::Sharing,
        ("silent-deciders", 3, 1, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Splits(_)))),
    ),
    breach(
        "silence-for-none",
        "a host takes a decider that does not answer for one that has no split",
        Rule::DecidersReplies,
        ("silent-deciders", 3, 1, TWO_TIMEOUTS),
        step!(|run| run.mishearing(|ticket, reply| {
            if ticket.purpose() == Purpose::Splits && reply.is_none() {
                *reply = Some(Reply::Holding(Holding { split: None, held: 0, load: None }));
            }
        })),
    ),
    breach(
        "incurious",
        "a host that has missed a split does not ask for it after `wrong_level`",
        Rule::AsksDeciders,
        ("raise", 4, 0, NONE),
        step!(incurious),
    ),
    breach(
        "first-position",
        "a host starts at its first ID, wherever it was before",
        Rule::FormerPositions,
        ("moved", 3, 0, RESTART),
        step!(|mut run| {
            if run.machine.positions(Ring::Storage).next().is_none()
                && !run.disk.indices(Ring::Storage).is_empty()
            {
                run.disk.set_indices(Ring::Storage, vec![0]);
            }
            run.handle()
        }),
    ),
    breach(
        "no-entry",
        "a member signs no entry",
        Rule::TrueEntry,
        ("first-rosters", 3, 1, NONE),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Roster { .. }))),
    ),
    breach(
        "no-partners",
        "a node reads no roster",
        Rule::Partners,
        ("first-rosters", 3, 1, NONE),
        step!(|run| run.skipping(|ticket, _| (ticket.purpose() == Purpose::Roster).then_some(None))),
    ),
    breach(
        "closed-roster",
        "a node takes no entry that it is given",
        Rule::TakesEntries,
        ("first-rosters", 3, 1, NONE),
        step!(|mut run| {
            if let Input::Request { request, .. } = &mut run.input
                && let Request::Roster(asked) = &mut request.message
            {
                asked.entry = None;
            }
            run.handle()
        }),
    ),
    breach(
        "unasked-listed",
        "a position does not notify the listed positions that its list skips",
        Rule::NotifiesListed,
        ("first-rosters", 3, 1, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::SelfLookup { .. }))),
    ),
];

/// Only the host that wishes, which has the least capacity, sends or takes a `split`.
fn incurious(mut run: Run) -> Vec<Output> {
    let capacity = run.machine.config().balance.and_then(|balance| balance.storage);
    if capacity < Some(4096) {
        return run.handle();
    }
    match (&run.input, run.request()) {
        (&Input::Request { caller, .. }, Some(Request::Split(_))) => {
            vec![Output::Reply { caller, reply: Err(Code::Unavailable.because("it is deaf")) }]
        }
        _ => run.ignoring(|timer| matches!(timer, Timer::Splits(_))),
    }
}

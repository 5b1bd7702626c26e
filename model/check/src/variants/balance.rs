//! Mistakes in moving, splitting and limiting the disk.

use tagring_machine::disk::{Kept, Shelf};
use tagring_machine::{Disk, Input, Machine, Output, Purpose, Timer, Vetted};
use tagring_spec::message::{Holding, Outcome, Reply, Request};
use tagring_spec::{Code, Id, Ring, Split};
use tagring_watch::Rule;

use super::wrap::{Run, replace, step};
use super::{Variant, breach, harm};
use crate::catalogue::{NONE, TIMEOUT};
use crate::properties::Property::{self, Convergence, EnoughCopies, History};

const HELD: Shelf = Shelf::Held(Ring::Storage);
const FULL: Outcome = Outcome::Refused(Code::Full);

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "drop-with-position",
        "a host that gives up a position drops its records with it",
        &["BAL-4"],
        EnoughCopies,
        ("move", 3, 0, NONE),
        step!(drop_with_position),
    ),
    breach(
        "last-position",
        "a host gives up its last joined position before the new one has joined",
        Rule::LastPosition,
        ("move", 3, 0, NONE),
        step!(last_position),
    ),
    harm(
        "restless",
        "a loaded host moves at every turn, whether or not that helps",
        &["BAL-5"],
        Convergence,
        ("move", 2, 0, NONE),
        step!(restless),
    ),
    harm(
        "private-level",
        "a host takes no split from another",
        &["SPLIT-1", "SPLIT-2"],
        Convergence,
        ("split", 3, 0, NONE),
        step!(private_level),
    ),
    breach(
        "any-decider",
        "a host takes a split without looking the deciders up",
        Rule::OnlyDeciders,
        ("split", 3, 0, NONE),
        step!(any_decider),
    ),
    harm(
        "tell-once",
        "a decider sends a split when it makes it, and never again",
        &["SPLIT-2", "SPLIT-3"],
        Convergence,
        ("lossy-split", 2, 0, TIMEOUT),
        step!(tell_once),
    ),
    harm(
        "hasty-reach",
        "readers are told of a lower level before the posts have moved",
        &["SPLIT-4"],
        History,
        ("four-merge", 4, 0, NONE),
        step!(hasty_reach),
    ),
    breach(
        "any-level",
        "a holder takes a write at whichever level it comes",
        Rule::LevelInForce,
        ("split", 3, 0, NONE),
        step!(|mut run| {
            if !matches!(run.request(), Some(Request::Store(store)) if store.level == 0) {
                return run.handle();
            }
            let splits = std::mem::take(&mut run.disk.splits);
            let outputs = run.handle();
            run.disk.splits = splits;
            outputs
        }),
    ),
    breach(
        "no-shelter",
        "a decider with room refuses a small tag's records at level 0",
        Rule::Sheltering,
        ("shelter", 3, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Store(store)) if store.level == 0 && !run.disk.splits.is_empty() => {
                run.replying(Outcome::Refused(Code::WrongLevel))
            }
            _ => run.handle(),
        }),
    )
    .also(&[Property::Rule(Rule::LevelInForce)]),
    breach(
        "secret-split",
        "a holder does not tell readers of its split",
        Rule::SplitInReplies,
        ("split", 3, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Page(page) = reply {
                page.split = None;
            }
        })),
    ),
    breach(
        "one-pass",
        "a reader asks each holder once, however recent the split",
        Rule::SecondPass,
        ("split", 3, 0, NONE),
        step!(|run| run.mishearing(|_, reply| {
            if let Some(Reply::Page(page)) = reply {
                page.split =
                    page.split.map(|split| Split { version: 0, level: split.reach, ..split });
            }
        })),
    ),
    breach(
        "no-limit",
        "a holder takes records beyond its disk limit",
        Rule::DiskLimit,
        ("full-disk", 3, 0, NONE),
        step!(|mut run| {
            if let Some(Request::Store(store)) = run.request().cloned() {
                let mut new = store.records;
                new.retain(|record| run.disk.get(HELD, record.id()).is_none());
                new.into_iter().for_each(|record| run.disk.put(HELD, record, 1));
            }
            run.handle()
        }),
    ),
    breach(
        "no-room-to-retract",
        "a full holder refuses retractions too",
        Rule::RoomToRetract,
        ("full-disk", 3, 0, NONE),
        step!(|mut run| {
            let is_full =
                run.machine.config().balance.is_some() && run.disk.count(Ring::Storage) > 0;
            match run.request() {
                Some(Request::Store(_)) if is_full => run.replying(FULL),
                _ => run.handle(),
            }
        }),
    ),
    breach(
        "impatient-origin",
        "an origin passes over a holder that is full",
        Rule::FullIsNoFailure,
        ("full-disk", 3, 0, NONE),
        step!(|run| run.mishearing(|_, reply| {
            let failure = Outcome::Refused(Code::Unavailable);
            reply.iter_mut().for_each(|reply| replace(reply, FULL, failure));
        })),
    ),
    breach(
        "stubborn-joiner",
        "a host answers a decider, and does not take its split",
        Rule::DecidersWord,
        ("split-join", 2, 1, NONE),
        step!(|mut run| {
            let (splits, outputs) = (run.disk.splits.clone(), run.handle());
            if answers_split(&outputs) {
                run.disk.splits = splits;
            }
            outputs
        }),
    ),
    breach(
        "blind-reach",
        "a decider takes every retired host for empty",
        Rule::Reach,
        ("lossy-merge", 3, 0, NONE),
        step!(|run| run.mishearing(|_, reply| {
            if let Some(Reply::Holding(holding)) = reply {
                holding.held = 0;
            }
        })),
    ),
    breach(
        "double-raise",
        "a decider raises the level by two for one wish",
        Rule::Wishes,
        ("split", 3, 0, NONE),
        step!(double_raise),
    ),
    breach(
        "silence-is-cool",
        "a decider takes a holder that has not answered for cool",
        Rule::Lowering,
        ("lossy-merge", 3, 0, TIMEOUT),
        step!(silence_is_cool),
    ),
    breach(
        "secretly-full",
        "a holder that is full does not tell readers",
        Rule::SaysFull,
        ("full-reader", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Page(page) = reply {
                page.full = false;
            }
        })),
    ),
];

fn drop_with_position(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let before = machine.positions(Ring::Storage).count();
    let outputs = machine.handle(input, now, disk);
    if machine.positions(Ring::Storage).count() < before {
        let ids: Vec<Id> = disk.records(HELD).map(|record| record.id()).collect();
        ids.into_iter().for_each(|id| disk.remove(HELD, id));
    }
    outputs
}

/// A new machine has none of its positions until its next turn.
fn last_position(mut run: Run) -> Vec<Output> {
    let outputs = run.handle();
    let wanted = run.disk.indices(Ring::Storage);
    if run.machine.positions(Ring::Storage).any(|position| !wanted.contains(&position.own().index))
    {
        *run.machine = Machine::new(run.machine.config().clone(), run.now);
    }
    outputs
}

fn restless(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let Input::Timer(Timer::Balance { ring: Ring::Storage, .. }) = input else {
        return machine.handle(input, now, disk);
    };
    let capacity = machine.config().balance.and_then(|balance| balance.storage);
    let load: u64 = disk.records(HELD).map(|record| record.size()).sum();
    let members: Vec<u8> = machine.positions(Ring::Storage).map(|m| m.own().index).collect();
    if capacity.is_some_and(|capacity| 2 * load > capacity)
        && members == disk.indices(Ring::Storage)
    {
        disk.set_indices(Ring::Storage, members.iter().map(|index| index ^ 1).collect());
    }
    machine.handle(input, now, disk)
}

fn private_level(Run { machine, mut input, now, disk }: Run) -> Vec<Output> {
    match &mut input {
        Input::Request { request: Vetted { message: Request::Split(share), .. }, .. }
            if share.wish.is_none() =>
        {
            share.split = None
        }
        Input::Reply { reply, .. } => {
            reply.take_if(|reply| matches!(reply.message, Reply::Holding(_)));
        }
        _ => {}
    }
    machine.handle(input, now, disk)
}

/// Nobody grants another's wish, which is legal, so one decider alone makes the split.
fn tell_once(mut run: Run) -> Vec<Output> {
    if let Input::Request { from, request: Vetted { message: Request::Split(request), .. }, .. } =
        &mut run.input
        && *from != run.machine.config().node
    {
        request.wish = None;
    }
    let has_split = !run.disk.splits.is_empty();
    run.ignoring(|timer| has_split && matches!(timer, Timer::Splits(_)))
}

fn any_decider(mut run: Run) -> Vec<Output> {
    if let Some(Request::Split(request)) = run.request().cloned()
        && let Some(split) = request.split
        && run.disk.splits.is_empty()
    {
        run.disk.set_split(request.ring, request.key, Some(Kept { split, heard: run.now }));
    }
    run.handle()
}

fn hasty_reach(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let outputs = machine.handle(input, now, disk);
    if let Some((tag, Kept { split, heard })) = disk.next_split(Ring::Storage, Id::ZERO) {
        let split = Split { reach: split.level, ..split };
        disk.set_split(Ring::Storage, tag, Some(Kept { split, heard }));
    }
    outputs
}

fn answers_split(outputs: &[Output]) -> bool {
    outputs
        .iter()
        .any(|output| matches!(output, Output::Reply { reply: Ok(Reply::Holding(_)), .. }))
}

fn double_raise(mut run: Run) -> Vec<Output> {
    let (had_none, outputs) = (run.disk.splits.is_empty(), run.handle());
    if had_none && answers_split(&outputs) {
        for Kept { split, .. } in run.disk.splits.values_mut() {
            (split.level, split.reach) = (2, 2);
        }
    }
    outputs
}

fn silence_is_cool(run: Run) -> Vec<Output> {
    let split = run.disk.splits.values().map(|kept| kept.split).find(|own| own.reach == own.level);
    run.mishearing(|ticket, reply| {
        if ticket.purpose() == Purpose::Splits && reply.is_none() && split.is_some() {
            *reply = Some(Reply::Holding(Holding { split, held: 0, load: None }));
        }
    })
}

//! Mistakes in keeping a ring.

use tagring_machine::{Disk, Input, Machine, Output, Purpose, Timer, Vetted};
use tagring_spec::message::{Neighbourhood, Reply, Request};
use tagring_spec::{BaseUrl, Peer, Ring};
use tagring_watch::Rule;

use super::wrap::{Run, step};
use super::{Variant, breach, harm};
use crate::Faults;
use crate::catalogue::{CRASH, NONE, TIMEOUT};
use crate::properties::Property::{
    self, Convergence, OneRequest, OneRing, OrderedLists, Principals,
};

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "original-chord",
        "Chord as first published: successors are adopted unseen and without their lists",
        &["RING-3"],
        OneRing,
        ("joins", 3, 1, CRASH),
        step!(original_chord),
    )
    .also(&[Principals, Property::Rule(Rule::ListFromReply)])
    .recorded(),
    harm(
        "no-cut-at-self",
        "a successor list runs on past its owner",
        &["RING-2"],
        Convergence,
        ("crashes", 3, 0, CRASH),
        step!(no_cut_at_self),
    )
    .also(&[OrderedLists, Principals, Property::Rule(Rule::ListBySteps)])
    .recorded(),
    harm(
        "no-fall-back",
        "a position whose list is empty does not turn to its predecessor",
        &["RING-12"],
        Convergence,
        ("false-timeout", 3, 0, Faults { timeouts: 1, ..CRASH }),
        step!(no_fall_back),
    )
    .recorded(),
    harm(
        "no-self-lookup",
        "no position looks up its own ID",
        &["RING-15"],
        Convergence,
        ("founder", 1, 2, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::SelfLookup { .. }))),
    )
    .recorded(),
    harm(
        "enter-behind",
        "a joiner whose entrances fail adopts the position that referred it",
        &["RING-18"],
        Principals,
        ("crashes", 4, 1, Faults { crashes: 2, ..NONE }),
        step!(enter_behind),
    )
    .recorded(),
    harm(
        "unchecked-predecessor",
        "no position asks whether its predecessor still answers",
        &["RING-14"],
        Convergence,
        ("crashes", 3, 0, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::CheckPredecessor(_)))),
    ),
    harm(
        "no-stabilising",
        "a position that has joined never notifies its successor again",
        &["RING-9", "RING-10"],
        Convergence,
        ("crashes", 3, 0, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Stabilise(_)))),
    ),
    harm(
        "two-requests",
        "a position sends each maintenance request twice, without waiting for the first",
        &[],
        OneRequest,
        ("false-timeout", 3, 0, TIMEOUT),
        step!(two_requests),
    ),
    breach(
        "seeded-founder",
        "a node that cannot reach its seeds founds a ring",
        Rule::Founding,
        ("joins", 2, 1, TIMEOUT),
        step!(seeded_founder),
    ),
    breach(
        "short-answer",
        "a position gives only its first successor",
        Rule::TrueNeighbours,
        ("joins", 3, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Neighbourhood(view) = reply {
                view.successors.truncate(1);
            }
        })),
    ),
    breach(
        "any-notifier",
        "a position takes each notifier as its predecessor",
        Rule::Rectifying,
        ("joins", 2, 1, NONE),
        step!(any_notifier),
    ),
    breach(
        "any-successor",
        "a position adopts whoever answers its notify, closer or not",
        Rule::AdoptCloser,
        ("joins", 2, 2, NONE),
        step!(any_successor),
    ),
    breach(
        "forgetful",
        "a node remembers no neighbour",
        Rule::Remembering,
        ("joins", 2, 1, NONE),
        step!(|mut run| {
            let outputs = run.handle();
            run.disk.set_contacts(Ring::Storage, Vec::new());
            outputs
        }),
    ),
];

fn original_chord(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    if matches!(input, Input::Timer(Timer::SelfLookup { .. })) {
        return Vec::new();
    }
    let joined = Ring::ALL.map(|ring| machine.positions(ring).all(|member| member.is_joined()));
    let heard = heard(&input);
    let outputs = machine.handle(input, now, disk);
    rewrite_lists(machine, heard, |ring, own, list, view| {
        match view.predecessor.as_ref().filter(|closer| closer.id.between(own.id, list[0].id)) {
            _ if !joined[ring as usize] => list.truncate(1),
            Some(closer) => list[0] = closer.clone(),
            None => {}
        }
    });
    outputs
}

fn no_cut_at_self(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let (heard, length) = (heard(&input), machine.config().parameters.successors.into());
    let outputs = machine.handle(input, now, disk);
    rewrite_lists(machine, heard, |_, own, list, view| {
        for peer in view.successors.iter().filter(|peer| *peer != own) {
            if list.len() < length && !list.contains(peer) {
                list.push(peer.clone());
            }
        }
    });
    outputs
}

fn no_fall_back(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let alone = |ring| {
        machine.positions(ring).all(|member| member.is_joined() && member.successors().is_empty())
    };
    match input {
        Input::Timer(Timer::Stabilise(ring)) if alone(ring) => Vec::new(),
        input => machine.handle(input, now, disk),
    }
}

fn enter_behind(run: Run) -> Vec<Output> {
    let is_joining = run.machine.positions(Ring::Storage).any(|position| !position.is_joined());
    run.mishearing(|ticket, reply| {
        // An empty `beyond` stays empty, or the route would end sooner.
        if let (Purpose::Maintenance, Some(Reply::Referral(referral))) = (ticket.purpose(), reply)
            && is_joining
            && !referral.beyond.is_empty()
        {
            referral.beyond.push(referral.at.clone());
        }
    })
}

fn two_requests(mut run: Run) -> Vec<Output> {
    let mut outputs = run.handle();
    if matches!(run.input, Input::Timer(Timer::Stabilise(_))) {
        outputs.extend(outputs.clone());
    }
    outputs
}

fn seeded_founder(mut run: Run) -> Vec<Output> {
    let outputs = run.handle();
    if matches!(run.input, Input::Reply { reply: None, .. }) && outputs.is_empty() {
        for ring in Ring::ALL {
            let unjoined = run.machine.positions(ring).find(|position| !position.is_joined());
            if let Some(index) = unjoined.map(|position| position.own().index) {
                run.machine.place(ring, index, None, Vec::new());
            }
        }
    }
    outputs
}

fn any_notifier(mut run: Run) -> Vec<Output> {
    if let Some(Request::Notify(notify)) = run.request().cloned() {
        let notified =
            run.machine.positions(notify.ring).find(|p| p.own().id == notify.to).cloned();
        if let Some(position) = notified.filter(|position| position.is_joined()) {
            run.machine.place(
                notify.ring,
                position.own().index,
                None,
                position.successors().to_vec(),
            );
        }
    }
    run.handle()
}

fn any_successor(mut run: Run) -> Vec<Output> {
    let (before, from) = (run.machine.clone(), heard(&run.input));
    let mut outputs = run.handle();
    for ring in Ring::ALL {
        for position in before.positions(ring) {
            let is_asked = |peer: &Peer| from.as_ref().is_some_and(|(url, _)| peer.url == *url);
            let is_predecessor = position.predecessor().is_some_and(is_asked);
            if !is_predecessor && position.successors().iter().skip(1).any(is_asked) {
                *run.machine = before.clone();
                run.machine.place(
                    ring,
                    position.own().index,
                    position.predecessor().cloned(),
                    Vec::new(),
                );
                outputs = run.handle();
            }
        }
    }
    outputs
}

/// The neighbourhood that an input brings to a position, and whose it is.
fn heard(input: &Input) -> Option<(BaseUrl, Neighbourhood)> {
    match input {
        Input::Reply {
            ticket,
            reply: Some(Vetted { message: Reply::Neighbourhood(view), .. }),
        } if ticket.purpose() == Purpose::Maintenance => Some((ticket.to().clone(), view.clone())),
        _ => None,
    }
}

/// Edits the list of each position whose first successor has just given its neighbourhood.
fn rewrite_lists(
    machine: &mut Machine,
    heard: Option<(BaseUrl, Neighbourhood)>,
    edit: impl Fn(Ring, &Peer, &mut Vec<Peer>, &Neighbourhood),
) {
    let Some((from, view)) = heard else { return };
    for ring in Ring::ALL {
        for member in machine.positions(ring).cloned().collect::<Vec<_>>() {
            let mut list = member.successors().to_vec();
            if list.first().is_some_and(|first| first.url == from) {
                edit(ring, member.own(), &mut list, &view);
                machine.place(ring, member.own().index, member.predecessor().cloned(), list);
            }
        }
    }
}

//! Mistakes in comparing and handing over.

use tagring_machine::disk::Shelf;
use tagring_machine::{Disk, Input, Machine, Output, Purpose, Timer, Vetted};
use tagring_spec::digest::{Entry, Range};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Id, Ring};
use tagring_watch::Rule;

use super::wrap::{Run, step};
use super::{Variant, breach, harm};
use crate::catalogue::{CRASH, LEAVE, NONE, RESTART};
use crate::properties::Property::{self, Convergence, EnoughCopies};

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "move-once",
        "records are moved only when the predecessor changes",
        &["REPAIR-2"],
        Convergence,
        ("hand-over", 2, 1, NONE),
        step!(move_once),
    )
    .recorded(),
    harm(
        "count-only",
        "digests are compared by their counts alone",
        &["REPAIR-2"],
        Convergence,
        ("retraction-crash", 2, 1, CRASH),
        step!(count_only),
    )
    .also(&[Property::Rule(Rule::Differences)]),
    breach(
        "no-sum",
        "a holder's digests have no sum",
        Rule::Digests,
        ("hand-over", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Digests(reply) = reply {
                reply.digests.iter_mut().for_each(|digest| digest.sum = Id::ZERO);
            }
        })),
    ),
    harm(
        "drop-before-ack",
        "a record is dropped as its hand-over starts",
        &["REPAIR-4"],
        EnoughCopies,
        ("hand-over", 2, 1, NONE),
        step!(drop_before_ack),
    )
    .also(&[Property::Rule(Rule::Dropping)])
    .recorded(),
    breach(
        "quick-ack",
        "a host acknowledges what it has at once, and goes on handing it over",
        Rule::FreshAcknowledgements,
        ("replicas", 2, 1, NONE),
        step!(quick_ack),
    )
    .also(&[Property::Rule(Rule::OnlyHolders)]),
    harm(
        "hoarding",
        "a host keeps what it has handed over",
        &["REPAIR-6"],
        Convergence,
        ("hand-over", 2, 1, NONE),
        step!(|mut run| {
            let before = run.disk.records.clone();
            let outputs = run.handle();
            for (place, record) in before {
                run.disk.records.entry(place).or_insert(record);
            }
            outputs
        }),
    ),
    harm(
        "no-alerts",
        "a position that gets a new predecessor tells nobody",
        &["REPAIR-8"],
        Convergence,
        ("alerts", 3, 0, RESTART),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Alert(_)))),
    ),
    breach(
        "nameless-leaver",
        "a host that leaves does not name itself in a `store`",
        Rule::Leaving,
        ("lossy-leave", 3, 0, LEAVE),
        step!(|run| run.missending(|request| {
            if let Request::Store(store) = request {
                store.without.clear();
            }
        })),
    ),
    breach(
        "silent-successor",
        "a position tells nobody that its predecessor has crashed",
        Rule::Alerting,
        ("quiet-crash", 3, 0, CRASH),
        step!(|run| run.ignoring(|timer| matches!(timer, Timer::Alert(_)))),
    ),
    breach(
        "needless-offer",
        "a holder offers its records whatever the digest",
        Rule::NoNeedlessOffers,
        ("lossy-hand-over", 2, 1, NONE),
        step!(|run| run.mishearing(|_, reply| {
            if let Some(Reply::Digests(reply)) = reply {
                reply.digests.iter_mut().for_each(|digest| digest.count += 1);
            }
        })),
    ),
];

fn move_once(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    if matches!(input, Input::Timer(Timer::Repair(_))) {
        return Vec::new();
    }
    let predecessors = |machine: &Machine, ring| {
        machine.positions(ring).map(|m| m.predecessor().cloned()).collect::<Vec<_>>()
    };
    let before = Ring::ALL.map(|ring| predecessors(machine, ring));
    let mut outputs = machine.handle(input, now, disk);
    for ring in Ring::ALL {
        if predecessors(machine, ring) != before[ring as usize] {
            outputs.extend(machine.handle(Input::Timer(Timer::Repair(ring)), now, disk));
        }
    }
    outputs
}

/// A digest with the count of all that the host holds is taken for the host's own.
fn count_only(run: Run) -> Vec<Output> {
    let own = Ring::ALL.map(|ring| run.disk.digest(ring, Range::ALL, 0));
    run.mishearing(|ticket, reply| {
        if let (Purpose::Repair(ring), Some(Reply::Digests(theirs))) = (ticket.purpose(), reply) {
            let own = own[ring as usize];
            theirs.digests.iter_mut().filter(|d| d.count == own.count).for_each(|d| *d = own);
        }
    })
}

fn drop_before_ack(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    // Repair offers after comparing if the host is a holder, and at once if it is handing over.
    let compared = matches!(
        &input,
        Input::Reply {
            reply: Some(Vetted { message: Reply::Digests(_) | Reply::Results(_), .. }),
            ..
        }
    );
    let outputs = machine.handle(input, now, disk);
    for output in outputs.iter().filter(|_| !compared) {
        if let Output::Send { ticket, request: Request::Offer(offer), .. } = output
            && ticket.purpose() == Purpose::Repair(Ring::Storage)
        {
            offer.entries.iter().for_each(|entry| disk.remove(Shelf::Held(offer.ring), entry.id));
        }
    }
    outputs
}

fn quick_ack(mut run: Run) -> Vec<Output> {
    let has = |ring, entry: &Entry| {
        run.disk.get(Shelf::Held(ring), entry.id).is_some_and(|held| held.version >= entry.version)
    };
    match run.request() {
        Some(Request::Offer(offer)) if offer.entries.iter().all(|entry| has(offer.ring, entry)) => {
            run.replying(Outcome::Ok)
        }
        _ => run.handle(),
    }
}

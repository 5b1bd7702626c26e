//! Mistakes in taking and acknowledging records.

use tagring_machine::disk::Shelf;
use tagring_machine::{Config, Disk, Input, Machine, Output, Timer, Vetted};
use tagring_spec::message::{Outcome, Request};
use tagring_spec::{Code, Ring, Statement};
use tagring_watch::Rule;

use super::wrap::{Run, replace, step};
use super::{Variant, breach, harm};
use crate::catalogue::{DUPLICATE, NONE, TIMEOUT, TWO_TIMEOUTS};
use crate::properties::Property::{self, Convergence, EnoughCopies, History};

const NOT_HOLDER: Outcome = Outcome::Refused(Code::NotHolder);

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "ack-by-non-holder",
        "a host that is not a holder acknowledges all the same",
        &["STORE-4"],
        EnoughCopies,
        ("replicas", 2, 1, TIMEOUT),
        step!(|run| run.misreplying(|reply| replace(reply, NOT_HOLDER, Outcome::Ok))),
    )
    .also(&[Property::Rule(Rule::OnDisk), Property::Rule(Rule::OnlyHolders)])
    .recorded(),
    breach(
        "trusting-holder",
        "a holder acknowledges on a lookup from an earlier round",
        Rule::OnlyHolders,
        ("stale-owners", 2, 0, NONE),
        step!(|run| run.ignoring(|timer| timer == Timer::Round)),
    ),
    breach(
        "shy-owner",
        "the owner of a key refuses a `store`",
        Rule::Merging,
        ("replicas", 2, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Store(_)) => run.replying(NOT_HOLDER),
            _ => run.handle(),
        }),
    ),
    breach(
        "no-stand-in",
        "a host ignores `without`",
        Rule::StandingIn,
        ("bad-links", 3, 0, TWO_TIMEOUTS),
        step!(|mut run| {
            if let Input::Request {
                request: Vetted { message: Request::Store(store), .. }, ..
            } = &mut run.input
            {
                store.without.clear();
            }
            run.handle()
        }),
    ),
    breach(
        "always-missing",
        "a holder answers each offer with `missing`",
        Rule::Offers,
        ("replicas", 2, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Offer(_)) => run.replying(Outcome::Missing),
            _ => run.handle(),
        }),
    ),
    harm(
        "no-tombstones",
        "a retraction deletes its post and is not kept",
        &["REC-8"],
        History,
        ("retraction", 2, 1, NONE),
        step!(no_tombstones),
    )
    .also(&[EnoughCopies, Convergence])
    .recorded(),
    breach(
        "last-write-wins",
        "a holder keeps whichever version comes last",
        Rule::Superseding,
        ("everything", 3, 0, DUPLICATE),
        step!(last_write_wins),
    ),
    harm(
        "zone-blind",
        "the walk takes the next host, although its zone has been taken",
        &["PLACE-2", "PLACE-3"],
        Convergence,
        ("zones", 4, 0, NONE),
        step!(zone_blind),
    ),
    breach(
        "vouching-holder",
        "a holder acknowledges an offer of a record that may be a forgery",
        Rule::UnknownIsMissing,
        ("unknown-key", 2, 0, NONE),
        step!(|mut run| {
            if !matches!(run.request(), Some(Request::Offer(_))) {
                return run.handle();
            }
            let unknown = std::mem::take(&mut run.disk.unknown);
            let outputs = run.handle();
            run.disk.unknown = unknown;
            outputs
        }),
    ),
];

fn no_tombstones(Run { machine, input, now, disk }: Run) -> Vec<Output> {
    let (outputs, shelf) = (machine.handle(input, now, disk), Shelf::Held(Ring::Storage));
    let retractions = disk
        .records(shelf)
        .filter(|record| matches!(record.statement, Statement::Retraction { .. }));
    retractions
        .map(|record| record.id())
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|id| disk.remove(shelf, id));
    outputs
}

fn last_write_wins(mut run: Run) -> Vec<Output> {
    if let Some(Request::Store(store)) = run.request().cloned() {
        let shelf = Shelf::Held(store.ring);
        for record in store.records {
            if run.disk.get(shelf, record.id()).is_some_and(|held| held.version > record.version) {
                run.disk.put(shelf, record, 1);
            }
        }
    }
    run.handle()
}

/// Before its first step, the machine starts again on a network in which each net is a zone.
fn zone_blind(mut run: Run) -> Vec<Output> {
    let mut config = Config::clone(run.machine.config());
    let nets = Some(config.network.prefix_bits);
    if std::mem::replace(&mut config.network.zone_bits, nets) != nets {
        let before = std::mem::replace(run.machine, Machine::new(config.into(), run.now));
        for ring in Ring::ALL {
            for position in before.positions(ring).filter(|position| position.is_joined()) {
                let (predecessor, list) = (position.predecessor(), position.successors());
                run.machine.place(ring, position.own().index, predecessor.cloned(), list.to_vec());
            }
        }
    }
    run.handle()
}

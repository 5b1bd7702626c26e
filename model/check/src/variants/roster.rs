//! Mistakes in believing a roster.

use tagring_machine::disk::Shelf;
use tagring_machine::{Disk, Input, Output, Purpose, Timer};
use tagring_spec::local::Call;
use tagring_spec::message::{History, Outcome, Reply, Request, Selection};
use tagring_spec::placement::holders;
use tagring_spec::{Code, Id, Peer, Ring, Tag};
use tagring_watch::Rule;

use super::wrap::{Run, replace, step};
use super::{Variant, breach, harm};
use crate::catalogue::NONE;
use crate::properties::Property::{self, Convergence, EnoughCopies, OneRing, Principals};

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "listed-successors",
        "a position takes its successors from its roster, and asks none of them",
        &["ROSTER-11"],
        OneRing,
        ("any-roster", 3, 1, NONE),
        step!(listed_successors),
    )
    .also(&[Principals, Property::Rule(Rule::ListFromReply)]),
    harm(
        "drop-by-guess",
        "a host drops a record of which its roster makes others the holders",
        &["ROSTER-9"],
        EnoughCopies,
        ("stale-rosters", 2, 1, NONE),
        step!(drop_by_guess),
    )
    .also(&[Property::Rule(Rule::Dropping)]),
    harm(
        "listed-only",
        "a lookup passes over the members that the roster does not list",
        &["ROSTER-9"],
        Convergence,
        ("stale-rosters", 3, 0, NONE),
        step!(listed_only),
    ),
    breach(
        "careless-guess",
        "a relay does nothing about a guessed holder's `not_holder`",
        Rule::WrongGuess,
        ("stale-rosters", 2, 1, NONE),
        step!(|run| run.mishearing(|ticket, reply| {
            if let Some(reply) = reply.as_mut().filter(|_| ticket.purpose() == Purpose::Serving) {
                replace(reply, Outcome::Refused(Code::NotHolder), Outcome::Ok);
            }
        })),
    ),
    breach(
        "guessing-reader",
        "a reader asks the listed owner for its page, with no lookup",
        Rule::ReadersLookUp,
        ("stale-reader", 2, 1, NONE),
        step!(guessing_reader),
    ),
    breach(
        "forgetful-roster",
        "a host drops a partner's entry at its turn to read it",
        Rule::KeepsEntries,
        ("entries", 2, 0, NONE),
        step!(forgetful_roster),
    ),
    breach(
        "short-roster",
        "a host leaves the newest entry out of a page",
        Rule::RosterPages,
        ("entries", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::RosterPage(page) = reply {
                page.entries.pop();
            }
        })),
    ),
    breach(
        "shy-member",
        "a member sends no entry with `roster`",
        Rule::OwnEntry,
        ("entries", 2, 0, NONE),
        step!(|run| run.missending(|request| {
            if let Request::Roster(request) = request {
                request.entry = None;
            }
        })),
    ),
];

fn listed_successors(mut run: Run) -> Vec<Output> {
    let Input::Timer(Timer::SelfLookup { ring, .. }) = run.input else { return run.handle() };
    let length = run.machine.config().parameters.successors.into();
    for position in run.machine.positions(ring).cloned().collect::<Vec<_>>() {
        let own = position.own();
        let mut list = listed(&run, ring, own.id);
        list.retain(|peer| peer != own);
        list.truncate(length);
        if position.is_joined() && !list.is_empty() {
            run.machine.place(ring, own.index, position.predecessor().cloned(), list);
        }
    }
    run.handle()
}

fn drop_by_guess(mut run: Run) -> Vec<Output> {
    let Input::Timer(Timer::Repair(ring)) = run.input else { return run.handle() };
    let (config, shelf) = (run.machine.config().clone(), Shelf::Held(ring));
    let (mut known, network) = (listed(&run, ring, Id::ZERO), &config.network);
    known.extend(run.machine.positions(ring).map(|position| position.own().clone()));
    known.sort_by_key(|peer| peer.id);
    known.dedup();
    for place in run.disk.records(shelf).map(|record| record.place()).collect::<Vec<_>>() {
        let guess = holders(place.key, &known, &[], network.copies, network.grain());
        if guess.iter().all(|holder| holder.url != config.node.url) {
            run.disk.remove(shelf, place.id);
        }
    }
    run.handle()
}

/// A position seems to have the nearest listed one before its unlisted predecessor.
fn listed_only(run: Run) -> Vec<Output> {
    let listed = listed(&run, Ring::Storage, Id::ZERO);
    run.mishearing(|ticket, reply| {
        if let Some(Reply::Neighbourhood(view)) = reply.as_mut().filter(|_| ticket.is_lookup()) {
            let before = |hidden: &Peer| listed.iter().min_by_key(|p| p.id.distance_to(hidden.id));
            view.predecessor = view.predecessor.as_ref().and_then(before).cloned();
            view.successors.retain(|peer| listed.contains(peer));
        }
    })
}

/// The positions that the roster lists, clockwise from a key.
fn listed(run: &Run, ring: Ring, key: Id) -> Vec<Peer> {
    let (network, mut peers) = (&run.machine.config().network, Vec::new());
    for entry in run.disk.roster.since(0).map(|listed| &listed.entry) {
        let derive = |&index: &u8| Peer::derive(&entry.node(), entry.address, index, network).ok();
        peers.extend(entry.indices(ring).iter().filter_map(derive));
    }
    peers.sort_by_key(|peer| key.distance_to(peer.id));
    peers
}

fn guessing_reader(mut run: Run) -> Vec<Output> {
    let Input::Call { call: Call::History(query), .. } = &run.input else { return run.handle() };
    let Ok(tag) = Tag::normalise(&query.tag) else { return run.handle() };
    let history = History { selection: Selection { tag, since: 0, limit: 1 }, before: None };
    run.missending(|request| *request = history.clone().into())
}

fn forgetful_roster(mut run: Run) -> Vec<Output> {
    let own = &run.machine.config().node.domain;
    let partner = run.disk.roster.since(0).map(|it| it.entry.domain.clone()).find(|it| it != own);
    if let (Input::Timer(Timer::Roster { .. }), Some(partner)) = (&run.input, partner) {
        run.disk.set_entry(&partner, None);
    }
    run.handle()
}

//! Mistakes in giving receipts, and in believing a relay.

use std::collections::BTreeSet;

use tagring_machine::{Disk, Input, Output, Purpose, Vetted};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Id, Receipt};
use tagring_watch::Rule;

use super::wrap::{Run, all, step};
use super::{Stage, Variant, breach, harm};
use crate::catalogue::NONE;
use crate::properties::Property::EnoughCopies;

const LYING_RELAY: Stage = ("lying-relay", 3, 0, NONE);

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "loose-receipt",
        "a receipt names a later version than the holder was sent",
        Rule::Receipts,
        ("replicas", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Results(reply) = reply {
                let marks = reply.receipts.iter_mut().flat_map(|receipt| &mut receipt.entries);
                marks.for_each(|mark| mark.version += 1);
            }
        })),
    ),
    harm(
        "trusting-origin",
        "an origin takes the relay's word that the holders have a record",
        &["PUB-3", "PUB-4"],
        EnoughCopies,
        LYING_RELAY,
        step!(|run| run.skipping(|ticket, request| {
            let is_own =
                ticket.purpose() == Purpose::Outbox && matches!(request, Request::Store(_));
            is_own.then(|| Some(all(Outcome::Ok, request)))
        })),
    ),
    harm(
        "replayed-receipt",
        "an origin counts a receipt from another attempt",
        &["PUB-3", "PUB-12"],
        EnoughCopies,
        LYING_RELAY,
        step!(replayed_receipt),
    ),
    harm(
        "any-receipt",
        "an origin counts a receipt from a host that is no holder",
        &["PUB-3", "PUB-12"],
        EnoughCopies,
        LYING_RELAY,
        step!(any_receipt),
    ),
];

fn replayed_receipt(mut run: Run) -> Vec<Output> {
    let nonce = nonce(&run);
    for receipt in receipts(&mut run.input) {
        receipt.nonce = nonce.unwrap_or(receipt.nonce);
    }
    run.handle()
}

fn any_receipt(mut run: Run) -> Vec<Output> {
    let (nonce, copies) = (nonce(&run), run.machine.config().network.copies);
    let receipts = receipts(&mut run.input).to_vec();
    for record in run.disk.due(u64::MAX, &[], usize::MAX) {
        let names = |r: &&Receipt| Some(r.nonce) == nonce && r.entries.contains(&(&record).into());
        let signers: BTreeSet<_> = receipts.iter().filter(names).map(|r| r.address).collect();
        if signers.len() >= copies.into() {
            run.disk.schedule(record.id(), None);
        }
    }
    run.handle()
}

/// Those that a relay gives the origin in this step.
fn receipts(input: &mut Input) -> &mut [Receipt] {
    match input {
        Input::Reply { ticket, reply: Some(Vetted { message: Reply::Results(reply), .. }) }
            if ticket.purpose() == Purpose::Outbox =>
        {
            &mut reply.receipts
        }
        _ => &mut [],
    }
}

/// The one that the machine has sent for its first record, as long as its clock stands still.
fn nonce(run: &Run) -> Option<Id> {
    let first = run.disk.outbox.keys().next()?.to_bytes();
    Some(run.machine.config().secret.hash(&[b"nonce", &run.now.to_be_bytes(), &first]))
}

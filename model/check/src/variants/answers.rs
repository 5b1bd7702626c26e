//! Wrong answers to calls and requests, and wrong requests, that only a story reaches.

use std::sync::Arc;

use tagring_machine::{Disk, Input, Output, Trust};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Ring, Tag};
use tagring_watch::Rule;

use super::wrap::{Run, replace, step};
use super::{Variant, breach};
use crate::catalogue::{NONE, TIMEOUT};

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "unconfirmed-lease",
        "a relay takes a subscription whose origin does not answer",
        Rule::ConfirmedLeases,
        ("silent-subscriber", 2, 1, NONE),
        step!(|mut run| {
            if let Input::Request { request, .. } = &mut run.input {
                request.trust.fill(Trust::Confirmed);
            }
            run.handle()
        }),
    ),
    breach(
        "no-true-holder",
        "an origin passes over more holders than have failed",
        Rule::TrueHolder,
        ("two-mishaps", 4, 0, TIMEOUT),
        step!(no_true_holder),
    ),
    breach(
        "busy-afterwards",
        "a relay says `busy` to a record that it has passed on",
        Rule::RefusedStays,
        ("busy-relay", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if matches!(reply, Reply::Results(results) if results.receipts.len() > 1) {
                replace(reply, Outcome::Ok, Outcome::Refused(Code::Busy));
            }
        })),
    ),
    breach(
        "always-busy",
        "a relay is busy before it has carried anything",
        Rule::Busy,
        ("busy-relay", 2, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Publish(_)) => run.replying(Outcome::Refused(Code::Busy)),
            _ => run.handle(),
        }),
    ),
    breach(
        "even-batches",
        "a relay leaves out every other number",
        Rule::Numbering,
        ("chain", 2, 0, NONE),
        step!(|run| run.missending(|request| {
            let Request::Deliver(deliver) = request else { return };
            for batch in &mut deliver.batches {
                Arc::make_mut(batch).number += batch.number % 1000;
            }
        })),
    ),
    breach(
        "leaf-forwarder",
        "a relay takes each subscriber for a follower",
        Rule::Groups,
        ("leaf", 2, 0, TIMEOUT),
        step!(|run| run.mishearing(|_, reply| {
            if let Some(Reply::Results(reply)) = reply {
                reply.forwards = true;
            }
        })),
    ),
    breach(
        "eager-follower",
        "a node accepts a group in a feed that it has never seen",
        Rule::Forwarding,
        ("chain", 2, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Forward(group)) if run.machine.groups(&group.tag).next().is_none() => {
                run.replying(Outcome::Ok)
            }
            _ => run.handle(),
        }),
    ),
    breach(
        "no-until",
        "a reader ignores `until`",
        Rule::Bounds,
        ("uneven-holders", 2, 0, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::History(query) = call {
                query.until = None;
            }
        })),
    ),
    breach(
        "deciders-only",
        "a relay of a split tag says `not_holder` to its subscriptions",
        Rule::SplitLeases,
        ("shard-relays", 4, 0, NONE),
        step!(|mut run| match run.request() {
            Some(Request::Offer(_)) if run.disk.splits_len(Ring::Relay) > 0 => {
                run.replying(Outcome::Refused(Code::NotHolder))
            }
            _ => run.handle(),
        }),
    ),
    breach(
        "doubled-load",
        "a host counts each record twice in its load",
        Rule::Loads,
        ("raise", 4, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Load(load) = reply {
                load.load *= 2;
            }
        })),
    ),
    breach(
        "whole-arcs",
        "a host gives its whole load as the arc of any ID",
        Rule::Arcs,
        ("raise", 4, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Load(load) = reply {
                load.arcs.fill(load.load);
            }
        })),
    ),
    breach(
        "lenient-tags",
        "a node publishes under the good tags of a call that has a bad one",
        Rule::Refusals,
        ("few-hosts", 1, 1, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::Publish(call) = call {
                call.tags.retain(|text| Tag::normalise(text).is_ok());
            }
        })),
    ),
    breach(
        "skipping-cursor",
        "any cursor of events continues after the newest",
        Rule::EventPages,
        ("few-hosts", 1, 1, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::Events(query) = call {
                query.after = query.after.as_ref().map(|_| "now".to_owned());
            }
        })),
    ),
    breach(
        "empty-outbox",
        "a node's status says that its outbox is empty",
        Rule::Status,
        ("few-hosts", 1, 1, NONE),
        step!(|mut run| {
            let mut outputs = run.handle();
            for output in &mut outputs {
                if let Output::Answer { answer: Ok(Answer::Status(status)), .. } = output {
                    status.outbox = 0;
                }
            }
            outputs
        }),
    ),
];

fn no_true_holder(run: Run) -> Vec<Output> {
    let mut known = Vec::new();
    for position in run.machine.positions(Ring::Relay) {
        let peers = position.successors().iter().chain(position.predecessor());
        known.extend(peers.chain([position.own()]).map(|peer| peer.address));
    }
    run.missending(|request| {
        if let Request::Store(store) = request
            && !store.without.is_empty()
        {
            store.without.clone_from(&known);
        }
    })
}

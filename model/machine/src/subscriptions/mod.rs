//! Leases, delivery and catching up (chapter "Subscriptions").

mod catch_up;
mod events;

pub(crate) use catch_up::CatchUp;
pub(crate) use events::on_deliver;
use tagring_spec::limits::LEASE;
use tagring_spec::local::{Subscription, Subscriptions};
use tagring_spec::{Record, Ring, Statement, Tag};

use crate::context::Context;
use crate::disk::{Follow, Note};
use crate::records;

pub(crate) fn subscribe(tag: Tag, cx: &mut Context) {
    if cx.disk.follow(&tag).is_none() {
        cx.disk.set_follow(&tag, Some(Follow::new(tag.clone(), cx.stamp())));
        cx.disk.set_note(Note::Unfollowed, Ring::Storage.key(&tag), None);
        records::sign(Statement::Subscription, tag, cx);
    }
}

pub(crate) fn unsubscribe(tag: Tag, cx: &mut Context) {
    if cx.disk.follow(&tag).is_some() {
        cx.disk.set_follow(&tag, None);
        cx.disk.set_note(Note::Unfollowed, Ring::Storage.key(&tag), Some(cx.stamp()));
        records::sign(Statement::Unsubscription, tag, cx);
    }
}

/// Each is in force from its last acknowledgement until that lease expires.
pub(crate) fn listed(follows: Vec<Follow>, cx: &Context) -> Subscriptions {
    let subscriptions = follows.into_iter().map(|follow| Subscription {
        in_force: follow.acknowledged.is_some_and(|version| cx.now < version + LEASE),
        tag: follow.tag,
    });
    Subscriptions { subscriptions: subscriptions.collect() }
}

/// Before a quarter of a lease is left (SUB-2). Each tag has its own time, so that many which were
/// subscribed to together are not renewed together.
pub(crate) fn renew(cx: &mut Context) {
    for Follow { tag, .. } in cx.disk.follows(None, usize::MAX) {
        let lease = records::own(&Statement::Subscription, &tag, cx);
        let age = |lease: &Record| LEASE / 2 + lease.id().slot() % (LEASE / 5);
        if lease.is_none_or(|lease| lease.version + age(&lease) <= cx.now) {
            records::sign(Statement::Subscription, tag, cx);
        }
    }
}

/// A subscription that was made while the clock was ahead would make no events until that time (CLOCK-2).
pub(crate) fn mend_dates(cx: &mut Context) {
    for Follow { tag, since, .. } in cx.disk.follows(None, usize::MAX) {
        if cx.is_misdated(since) {
            let since = cx.passed();
            cx.disk.set_follow(&tag, Some(Follow::new(tag.clone(), since)));
            cx.agenda.on_gap(&tag, 1);
        }
    }
}

/// All relays have acknowledged the node's newest record for a tag.
pub(crate) fn on_in_force(lease: &Record, cx: &mut Context) {
    if let Some(follow) = cx.disk.follow(&lease.tag) {
        // In two rounds, since a post that a relay has just taken may not be stored yet.
        if follow.acknowledged.is_none_or(|version| version + LEASE <= cx.now) {
            cx.agenda.on_gap(&lease.tag, 2);
        }
        cx.disk
            .set_follow(&lease.tag, Some(Follow { acknowledged: Some(lease.version), ..follow }));
    }
}

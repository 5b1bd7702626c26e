//! Judging, merging, signing and expiring records (chapter "Records").

mod known;

pub(crate) use known::Recheck;
use tagring_spec::confirm::{Trust, Vetted};
use tagring_spec::digest::Place;
use tagring_spec::limits::{CLOCK_SKEW, EVENT_RETENTION};
use tagring_spec::message::Reply;
use tagring_spec::record::lifetime;
use tagring_spec::{Code, Id, Millis, Record, Ring, Statement, Tag};

use crate::context::Context;
use crate::disk::{Note, Retry, Shelf};

/// A record that has passed every check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Admitted {
    pub(crate) record: Record,
    /// Whether its key is confirmed now, and whether it ever was.
    pub(crate) confirmed: bool,
    pub(crate) is_known: bool,
}

/// What a merge did.
pub(crate) enum Merged {
    /// The record is now on the shelf, in place of this one if any.
    Taken(Option<Record>),
    /// The shelf has that version or a higher one.
    Known,
}

/// Judges each record of a message by the driver's finding, the clock and the blocks (REC-3 to REC-7).
pub(crate) fn admit(
    records: &[Record],
    trust: &[Trust],
    cx: &mut Context,
) -> Vec<Result<Admitted, Code>> {
    let known = known::learn(records, trust, cx);
    let admit = |((record, &trust), is_known): ((&Record, &Trust), bool)| {
        let confirmed = match trust {
            Trust::Refused(code) => return Err(code),
            Trust::Unconfirmed if record.ring() == Ring::Relay => return Err(Code::Unconfirmed),
            trust => trust == Trust::Confirmed,
        };
        record.check(&cx.config.network, cx.now).map_err(|problem| problem.code)?;
        if cx.blocks(record) {
            return Err(Code::Blocked);
        }
        Ok(Admitted { record: record.clone(), confirmed, is_known })
    };
    records.iter().zip(trust).zip(known).map(admit).collect()
}

/// The records of a reply that pass, and that an application may see (REC-10).
pub(crate) fn admitted(reply: &Vetted<Reply>, cx: &mut Context) -> Vec<Admitted> {
    let passed = admit(reply.message.records(), &reply.trust, cx).into_iter().flatten();
    passed.filter(|admitted| admitted.is_known).collect()
}

/// The record with this ID, unless it has expired (REC-5) or is misdated (CLOCK-3).
pub(crate) fn live(shelf: Shelf, id: Id, cx: &Context) -> Option<Record> {
    cx.disk.get(shelf, id).filter(|r| !r.expired(cx.now) && !cx.is_misdated(r.version))
}

/// Keeps the higher version (REC-8). `make_room` has the last word, and is given what would be replaced.
pub(crate) fn merge(
    shelf: Shelf,
    offered: &Admitted,
    cx: &mut Context,
    make_room: impl FnOnce(Option<&Record>, &mut Context) -> Result<(), Code>,
) -> Result<Merged, Code> {
    let (record, replaced) = (&offered.record, live(shelf, offered.record.id(), cx));
    if let Some(held) = &replaced {
        let may_replace = if held.version < record.version {
            record.supersedes(held, offered.confirmed)
        } else if shelf == Shelf::STORED && held.key != record.key && !cx.disk.is_known(held.id()) {
            // What is held may be a forgery, and must not be acknowledged in its place (REC-12).
            offered.is_known
        } else {
            return Ok(Merged::Known);
        };
        if !may_replace {
            return Err(Code::Unconfirmed);
        }
    }
    make_room(replaced.as_ref(), cx)?;
    put(shelf, record.clone(), cx);
    if shelf == Shelf::STORED && !offered.is_known {
        cx.disk.set_known(record.id(), false);
    }
    Ok(Merged::Taken(replaced))
}

/// Signs a statement with its next version, and accepts it into the outbox (REC-1, REC-9).
pub(crate) fn sign(statement: Statement, tag: Tag, cx: &mut Context) {
    let last = own(&statement, &tag, cx).map_or(0, |last| last.version);
    sign_above(last, statement, tag, cx);
}

pub(crate) fn sign_above(last: Millis, statement: Statement, tag: Tag, cx: &mut Context) {
    let (origin, network) = (cx.config.node.clone(), &cx.config.network.name);
    let version = cx.stamp().max(last + 1);
    let record = Record::sign(statement, tag, version, origin, network, &cx.config.secret);
    let (Place { key, id }, held) = (record.place(), Shelf::Held(record.ring()));
    // No peer takes a misdated copy over, so it would stay here for good.
    if cx.disk.get(held, id).is_some_and(|copy| cx.is_misdated(copy.version)) {
        put(held, record.clone(), cx);
    }
    cx.signed.push(key);
    put(Shelf::Own, record, cx);
    cx.disk.schedule(id, Some(Retry::default()));
}

/// Whether the node's blocks forbid it to say this. It may always take a word back (SEC-2).
pub(crate) fn is_forbidden(statement: &Statement, tag: &Tag, cx: &Context) -> bool {
    let own = &cx.config.node.domain;
    matches!(statement, Statement::Post { .. } | Statement::Subscription)
        && cx.config.blocks.would_block(statement, tag, own, own)
}

/// The node's own live record on the subject of `statement`.
pub(crate) fn own(statement: &Statement, tag: &Tag, cx: &Context) -> Option<Record> {
    live(Shelf::Own, statement.record_id(tag, &cx.config.node.domain), cx)
}

/// Deletes only what has expired by the steady time too (CLOCK-1).
pub(crate) fn expire(cx: &mut Context) {
    let passed = cx.passed();
    if !cx.clock.had_steady {
        rescue_first_records(cx);
    }
    for ring in Ring::ALL {
        cx.disk.expire(ring, (passed + 1).saturating_sub(lifetime(ring)));
    }
    cx.disk.expire_events(passed.saturating_sub(EVENT_RETENTION));
    known::expire(passed, cx);
    // Until then, a record that was seen could be late enough for a new subscription.
    let unfollowed = passed.saturating_sub(2 * CLOCK_SKEW);
    let tags = cx.disk.expire_notes(Note::Unfollowed, unfollowed, usize::MAX);
    if !tags.is_empty() {
        cx.disk.forget(&tags);
    }
}

/// A new disk has no steady time to sign with, so a clock that is behind gives a version that has expired.
fn rescue_first_records(cx: &mut Context) {
    for record in cx.disk.own_after(0) {
        if cx.clock.was_behind_for(&record) && cx.disk.retry(record.id()).is_some() {
            sign(record.statement.clone(), record.tag.clone(), cx);
        }
    }
}

fn put(shelf: Shelf, record: Record, cx: &mut Context) {
    let arrival = cx.number_after(cx.disk.last_arrival());
    cx.disk.put(shelf, record, arrival);
}

//! Judging, merging, signing and expiring records (chapter "Records").

use tagring_spec::digest::Place;
use tagring_spec::limits::EVENT_RETENTION;
use tagring_spec::message::Reply;
use tagring_spec::{Code, Id, Record, Ring, Statement, Tag};

use crate::context::Context;
use crate::disk::{Retry, Shelf};
use crate::{Trust, Vetted};

/// A record that has passed every check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Admitted {
    pub(super) record: Record,
    /// Whether its key is confirmed.
    pub(super) confirmed: bool,
}

/// What a merge did.
pub(super) enum Merged {
    /// The record is now on the shelf, in place of this one if any.
    Taken(Option<Record>),
    /// The shelf has that version or a higher one.
    Known,
}

/// REC-3 to REC-7 and SEC-2, for each record of a message.
pub(super) fn admit(
    records: &[Record],
    trust: &[Trust],
    cx: &Context,
) -> Vec<Result<Admitted, Code>> {
    let admit = |(record, &trust): (&Record, &Trust)| {
        let confirmed = match trust {
            Trust::Refused(code) => return Err(code),
            Trust::Unconfirmed if record.ring() == Ring::Relay => return Err(Code::Unconfirmed),
            trust => trust == Trust::Confirmed,
        };
        record.check(&cx.config.network, cx.now).map_err(|problem| problem.code)?;
        if cx.blocks(record) {
            return Err(Code::Blocked);
        }
        Ok(Admitted { record: record.clone(), confirmed })
    };
    records.iter().zip(trust).map(admit).collect()
}

/// The records of a reply that pass.
pub(super) fn admitted(reply: &Vetted<Reply>, cx: &Context) -> Vec<Admitted> {
    admit(reply.message.records(), &reply.trust, cx).into_iter().flatten().collect()
}

/// The record with this ID, unless it has expired (REC-5).
pub(super) fn live(shelf: Shelf, id: Id, cx: &Context) -> Option<Record> {
    cx.disk.get(shelf, id).filter(|record| !record.expired(cx.now))
}

/// REC-8. `make_room` has the last word on a record that would be taken in place of another or none.
pub(super) fn merge(
    shelf: Shelf,
    offered: &Admitted,
    cx: &mut Context,
    make_room: impl FnOnce(Option<&Record>, &mut Context) -> Result<(), Code>,
) -> Result<Merged, Code> {
    let Admitted { record, confirmed } = offered;
    match live(shelf, record.id(), cx) {
        Some(held) if held.version >= record.version => Ok(Merged::Known),
        Some(held) if !record.supersedes(&held, *confirmed) => Err(Code::Unconfirmed),
        replaced => {
            make_room(replaced.as_ref(), cx)?;
            put(shelf, record.clone(), cx);
            Ok(Merged::Taken(replaced))
        }
    }
}

/// Signs a statement with its next version, and accepts it into the outbox (REC-1, REC-9).
pub(super) fn sign(statement: Statement, tag: Tag, cx: &mut Context) {
    let last = cx.disk.get(Shelf::Own, statement.record_id(&tag, &cx.config.node.domain));
    let version = last.map_or(cx.now, |last| cx.now.max(last.version + 1));
    let (origin, network) = (cx.config.node.clone(), &cx.config.network.name);
    let record = Record::sign(statement, tag, version, origin, network, &cx.config.secret);
    let Place { key, id } = record.place();
    cx.needs_attempt |= !cx.shared.attempts.values().any(|tags| tags.contains(&key));
    put(Shelf::Own, record, cx);
    cx.disk.schedule(id, Some(Retry::default()));
}

/// Whether the node's blocks forbid it to say this. It may always take a word back (SEC-2).
pub(super) fn is_forbidden(statement: &Statement, tag: &Tag, cx: &Context) -> bool {
    let own = &cx.config.node.domain;
    matches!(statement, Statement::Post { .. } | Statement::Subscription)
        && cx.config.blocks.would_block(statement, tag, own, own)
}

/// The node's own live record on the subject of `statement`.
pub(super) fn own(statement: &Statement, tag: &Tag, cx: &Context) -> Option<Record> {
    live(Shelf::Own, statement.record_id(tag, &cx.config.node.domain), cx)
}

pub(crate) fn expire(cx: &mut Context) {
    for ring in Ring::ALL {
        cx.disk.expire(ring, cx.live_since(ring));
    }
    cx.disk.expire_announcements(cx.now.saturating_sub(EVENT_RETENTION));
}

fn put(shelf: Shelf, record: Record, cx: &mut Context) {
    // Arrivals follow the clock, so that a reader's cursor from before this node lost its disk
    // does not lie ahead of what arrives afterwards (HIST-3).
    let arrival = (cx.disk.last_arrival() + 1).max(cx.now * 1000);
    cx.disk.put(shelf, record, arrival);
}

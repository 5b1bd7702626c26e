//! Judging, merging, signing and expiring records (chapter "Records").

use tagring_spec::confirm::{Trust, Vetted};
use tagring_spec::digest::Place;
use tagring_spec::limits::EVENT_RETENTION;
use tagring_spec::message::Reply;
use tagring_spec::{Code, Id, Millis, Record, Ring, Statement, Tag};

use crate::context::Context;
use crate::disk::{Retry, Shelf};

/// A record that has passed every check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Admitted {
    pub(crate) record: Record,
    /// Whether its key is confirmed.
    pub(crate) confirmed: bool,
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
pub(crate) fn admitted(reply: &Vetted<Reply>, cx: &Context) -> Vec<Admitted> {
    admit(reply.message.records(), &reply.trust, cx).into_iter().flatten().collect()
}

/// The record with this ID, unless it has expired (REC-5).
pub(crate) fn live(shelf: Shelf, id: Id, cx: &Context) -> Option<Record> {
    cx.disk.get(shelf, id).filter(|record| !record.expired(cx.now))
}

/// Keeps the higher version (REC-8). `make_room` has the last word, and is given what would be replaced.
pub(crate) fn merge(
    shelf: Shelf,
    offered: &Admitted,
    cx: &mut Context,
    make_room: impl FnOnce(Option<&Record>, Millis) -> Result<(), Code>,
) -> Result<Merged, Code> {
    let Admitted { record, confirmed } = offered;
    match live(shelf, record.id(), cx) {
        Some(held) if held.version >= record.version => Ok(Merged::Known),
        Some(held) if !record.supersedes(&held, *confirmed) => Err(Code::Unconfirmed),
        replaced => {
            make_room(replaced.as_ref(), cx.now)?;
            put(shelf, record.clone(), cx);
            Ok(Merged::Taken(replaced))
        }
    }
}

/// Signs a statement with its next version, and accepts it into the outbox (REC-1, REC-9).
pub(crate) fn sign(statement: Statement, tag: Tag, cx: &mut Context) {
    let last = cx.disk.get(Shelf::Own, statement.record_id(&tag, &cx.config.node.domain));
    let version = last.map_or(cx.now, |last| cx.now.max(last.version + 1));
    let (origin, network) = (cx.config.node.clone(), &cx.config.network.name);
    let record = Record::sign(statement, tag, version, origin, network, &cx.config.secret);
    let Place { key, id } = record.place();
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

pub(crate) fn expire(cx: &mut Context) {
    for ring in Ring::ALL {
        cx.disk.expire(ring, cx.live_since(ring));
    }
    cx.disk.expire_events(cx.now.saturating_sub(EVENT_RETENTION));
}

fn put(shelf: Shelf, record: Record, cx: &mut Context) {
    // Arrivals follow the clock, so that a reader's cursor from before this node lost its disk
    // does not lie ahead of what arrives afterwards (HIST-3).
    let arrival = (cx.disk.last_arrival() + 1).max(cx.now * 1000);
    cx.disk.put(shelf, record, arrival);
}

//! That each change is followed by a pass over the records that it concerns (chapter "Repair").

use tagring_onlooker::{entries, named, results};
use tagring_spec::digest::Entry;
use tagring_spec::message::{Outcome, Request};
use tagring_spec::{Code, Id, Record, Ring, Shard, Statement};

use super::Moment;
use super::deadlines::Deadlines;
use crate::Rule;
use crate::step::Seen;

const ROUNDS: u8 = 4;

/// The IDs of the records that the node has yet to compare with their holders, or offer to them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Changes(Deadlines<Id>);

impl Changes {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let (seen, held) = (now.seen, &now.seen.after.disk.held);
        for record in self.0.overdue(now).iter().filter_map(|id| held.get(id)) {
            let how = format!("has not repaired {} at each holder since a change", named(record));
            seen.breach(Rule::Repairing, how);
        }
        let changes = Ring::ALL.map(|ring| starts || now.changes(ring));
        for record in held.values() {
            if changes[record.ring() as usize] || is_news(seen, record) || has_failed(seen, record)
            {
                self.0.owe(record.id(), ROUNDS);
            }
        }
        if now.lookup_failed() {
            self.0.extend(ROUNDS);
        }
        self.0.settle_with_hosts(|id, asked| {
            let Some(record) = held.get(id).filter(|it| now.is_among_others(it.ring())) else {
                return true;
            };
            let mut repairs = false;
            for (to, _) in seen.sent.iter().filter(|(_, request)| concerns(request, record)) {
                repairs = true;
                asked.insert(to.url.clone());
            }
            let (ring, tag) = (record.ring(), record.place().key);
            let level = if ring == Ring::Storage { seen.after.level(ring, tag) } else { 0 };
            repairs && now.are_all_holders(asked, ring, Shard::of(tag, level, *id).key())
        });
    }
}

/// Whether the tag's level has changed, or the node has taken this version with no nonce.
fn is_news(seen: &Seen, record: &Record) -> bool {
    if !seen.wrote() {
        return false;
    }
    let (ring, tag) = (record.ring(), record.place().key);
    let before = seen.before.disk.held.get(&record.id());
    let is_lease = |record: &Record| record.statement == Statement::Subscription;
    let is_renewal =
        is_lease(record) && before.is_some_and(is_lease) && seen.after.level(ring, tag) == 0;
    let has_nonce = seen.served.iter().any(|served| {
        let Request::Store(store) = &served.got.request else { return false };
        store.records.iter().zip(&store.nonces).any(|(it, nonce)| it == record && nonce.is_some())
    });
    seen.before.level(ring, tag) != seen.after.level(ring, tag)
        || before != Some(record) && !has_nonce && !is_renewal
}

/// Whether a request of this record's repair has failed, or has a result that may pass.
fn has_failed(seen: &Seen, record: &Record) -> bool {
    let Some((asked, reply)) = &seen.heard else { return false };
    // An origin's and a relay's own `store` is no repair.
    let is_repair = match &asked.request {
        Request::Store(store) => {
            store.nonces.is_empty()
                && store.records.contains(record)
                && record.origin != seen.setup.node
        }
        other => concerns(other, record),
    };
    let may_pass = |&(entry, outcome): &(Entry, Outcome)| {
        use Code::{Busy, NotHolder, Unavailable, WrongLevel};
        entry.id == record.id()
            && matches!(outcome, Outcome::Refused(Busy | NotHolder | Unavailable | WrongLevel))
    };
    is_repair && (reply.is_none() || results(&asked.request, reply.as_ref()).iter().any(may_pass))
}

/// Whether the request asks a holder about this record.
pub(super) fn concerns(request: &Request, record: &Record) -> bool {
    match request {
        Request::Compare(compare) => {
            compare.ring == record.ring()
                && compare.since <= record.version
                && compare.ranges.iter().any(|range| range.contains(record.place()))
        }
        Request::Offer(_) => entries(request).contains(&record.entry()),
        _ => false,
    }
}

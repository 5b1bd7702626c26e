//! When and where an origin first sends a record, and what a wrong guess obliges it to do.

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::{named, results};
use tagring_spec::digest::Entry;
use tagring_spec::local::State;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Id, Millis, Record, Ring, Shard};

use super::Moment;
use super::deadlines::Deadlines;
use crate::Rule;
use crate::step::Seen;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Outbox {
    unpublished: Deadlines<Entry>,
    /// For each ring: the records for which the node has made lookups there.
    looked_up: BTreeSet<(Entry, Ring)>,
    /// Those for which a guessed host has said `not_holder`, each with its `key(0)`.
    misguessed: BTreeSet<(Entry, Ring, Id)>,
    shown: BTreeMap<Id, Millis>,
}

impl Outbox {
    pub(super) fn judge(&mut self, now: Moment) {
        self.judge_first_attempts(now);
        if now.seen.setup.has_roster {
            self.judge_guesses(now);
        }
        if let Some((_, Some(Reply::Found(found)))) = &now.seen.heard {
            for record in &found.records {
                let own = now.seen.before.disk.own.get(&record.id());
                if own.is_some_and(|(own, _)| own.version < record.version) {
                    let shown = self.shown.entry(record.id()).or_default();
                    *shown = record.version.max(*shown);
                }
            }
        }
    }

    pub(super) fn shown(&self, id: Id) -> Option<Millis> {
        self.shown.get(&id).copied()
    }

    fn judge_first_attempts(&mut self, now: Moment) {
        let seen = now.seen;
        for Entry { id, .. } in self.unpublished.overdue(now) {
            seen.breach(Rule::FirstAttempt, format!("has sent the record {id:.6} to no relay"));
        }
        for (id, (record, _)) in seen.after.disk.own.iter().filter(|_| seen.wrote()) {
            let is_new = seen.before.disk.own.get(id).is_none_or(|(last, _)| last != record);
            if is_new && record.ring() == Ring::Storage {
                self.unpublished.owe(record.entry(), 2);
            }
        }
        for (to, request) in &seen.sent {
            let Request::Publish(publish) = request else { continue };
            for record in &publish.records {
                let key = key_of(record, Ring::Relay, publish.level);
                if self.unpublished.owes(&record.entry())
                    && !now.walks.may_be_first(seen, Ring::Relay, key, &to.url)
                {
                    let how = format!("publishes {} first to {}", named(record), to.url);
                    seen.breach(Rule::FirstAttempt, how);
                }
                self.unpublished.settle(|entry| *entry == record.entry());
            }
        }
        // With no relay to be found, the record goes straight to its holders (PUB-10).
        self.unpublished.settle(|&entry| now.lookup_failed() || own(seen, entry).is_none());
    }

    fn judge_guesses(&mut self, now: Moment) {
        let seen = now.seen;
        let has_looked = |ring, key| {
            now.walks.has_failed || now.walks.found(seen, ring, key) == usize::from(seen.copies())
        };
        for (entry, ring, key) in seen.sent.iter().flat_map(|(_, request)| placed(request)) {
            if has_looked(ring, key) {
                self.looked_up.insert((entry, ring));
            }
        }
        if let Some((asked, reply)) = &seen.heard {
            let results = results(&asked.request, reply.as_ref());
            for ((entry, ring, key), (_, outcome)) in
                placed(&asked.request).into_iter().zip(results)
            {
                if outcome == Outcome::Refused(Code::NotHolder)
                    && !self.looked_up.contains(&(entry, ring))
                {
                    self.misguessed.insert((entry, ring, key));
                }
            }
        }
        self.misguessed
            .retain(|&(entry, ring, key)| own(seen, entry).is_some() && !has_looked(ring, key));
        self.looked_up.retain(|&(entry, _)| own(seen, entry) == Some(State::Accepted));
        if now.is_idle
            && let Some((Entry { id, .. }, ..)) = self.misguessed.pop_first()
        {
            let how = format!("makes no lookups for the record {id:.6} after a wrong guess");
            seen.breach(Rule::WrongGuess, how);
        }
    }
}

/// The state of this version, if it is the node's own and its newest.
fn own(seen: &Seen, entry: Entry) -> Option<State> {
    let (record, state) = seen.after.disk.own.get(&entry.id)?;
    (record.version == entry.version).then_some(*state)
}

/// Each record of a `publish` or of an origin's `store`, with the ring and the `key(0)` that it is sent for.
fn placed(request: &Request) -> Vec<(Entry, Ring, Id)> {
    let (ring, level) = match request {
        Request::Publish(publish) => (Ring::Relay, publish.level),
        Request::Store(store) if store.nonces.is_empty() => (store.ring, store.level),
        _ => return Vec::new(),
    };
    request.records().iter().map(|it| (it.entry(), ring, key_of(it, ring, level))).collect()
}

fn key_of(record: &Record, ring: Ring, level: u8) -> Id {
    Shard::of(ring.key(&record.tag), level, record.id()).key()
}

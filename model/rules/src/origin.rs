//! What an origin signs, where it sends it, and when it calls it stored (chapter "Publishing").

use std::collections::BTreeMap;

use tagring_spec::digest::Entry;
use tagring_spec::local::{Call, State};
use tagring_spec::message::{Operation, Outcome, Publish, Request};
use tagring_spec::{PostUri, Record, Ring, Shard, Statement, Tag};

use crate::acknowledgements::Acknowledgements;
use crate::step::{Seen, named, results};
use crate::walks::{Awaits, Unasked, Walks};
use crate::{Node, Rule};

pub(crate) fn judge(seen: &Seen, acknowledgements: &Acknowledgements) {
    if let Some((caller, call)) = &seen.called
        && seen.answered.iter().any(|(to, answer)| to == caller && answer.is_ok())
    {
        judge_call(seen, call);
    }
    if !seen.wrote() {
        return;
    }
    for (id, (record, state)) in &seen.after.disk.own {
        let before = seen.before.disk.own.get(id);
        if before.is_none_or(|(last, _)| last != record) {
            let due = before.map_or(seen.now, |(last, _)| seen.now.max(last.version + 1));
            if record.version != due {
                let how =
                    format!("gives {} the version {}, not {due}", named(record), record.version);
                seen.breach(Rule::Versions, how);
            }
        }
        let was_stored =
            before.is_some_and(|(last, state)| last == record && *state == State::Stored);
        let count = acknowledgements.count(record.entry());
        if *state == State::Stored
            && !was_stored
            && record.ring() == Ring::Storage
            && !record.expired(seen.now)
            && count < seen.copies().into()
        {
            let how = format!("calls {} stored; acknowledgements: {count}", named(record));
            seen.breach(Rule::Stored, how);
        }
    }
}

fn judge_call(seen: &Seen, call: &Call) {
    let uri = |text: &str| text.parse::<PostUri>().ok();
    match call {
        Call::Publish(call) => {
            let Some(uri) = uri(&call.uri) else { return };
            expect(seen, Rule::Publishing, &Statement::Post { uri }, normal(&call.tags));
        }
        Call::Retract(call) => {
            let Some(uri_hash) = uri(&call.uri).map(|uri| uri.uri_hash()) else { return };
            let own = seen.before.disk.own.values().map(|(record, _)| record);
            let listed =
                own.filter(|r| r.statement.uri_hash() == Some(uri_hash) && !r.expired(seen.now));
            let tags = match &call.tags {
                Some(tags) => normal(tags),
                None => listed.map(|record| record.tag.clone()).collect(),
            };
            expect(seen, Rule::Retracting, &Statement::Retraction { uri_hash }, tags);
        }
        Call::Subscribe(call) => {
            judge_following(seen, &Statement::Subscription, normal(&call.tags))
        }
        Call::Unsubscribe(call) => {
            judge_following(seen, &Statement::Unsubscription, normal(&call.tags));
        }
        _ => {}
    }
}

fn judge_following(seen: &Seen, statement: &Statement, mut tags: Vec<Tag>) {
    let follows = *statement == Statement::Subscription;
    for tag in &tags {
        let before = seen.before.disk.follows.get(tag).copied();
        let due = if follows { before.or(Some(seen.now)) } else { None };
        let since = seen.after.disk.follows.get(tag).copied();
        if since != due {
            seen.breach(Rule::Following, format!("follows #{tag} since {since:?}, not {due:?}"));
        }
    }
    tags.retain(|tag| seen.before.disk.follows.contains_key(tag) != follows);
    expect(seen, Rule::Following, statement, tags);
}

/// The node's last word under each tag has to be this statement.
fn expect(seen: &Seen, rule: Rule, statement: &Statement, tags: Vec<Tag>) {
    for tag in tags {
        let own = seen.after.disk.own.get(&statement.record_id(&tag, &seen.setup.node.domain));
        if own.is_none_or(|(record, _)| record.statement != *statement) {
            seen.breach(
                rule,
                format!("answers the call, and has no {} under #{tag}", statement.kind()),
            );
        }
    }
}

fn normal(typed: &[String]) -> Vec<Tag> {
    typed.iter().filter_map(|text| Tag::normalise(text).ok()).collect()
}

/// The records that the node has sent to relays, and that none has taken yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Attempts(BTreeMap<Entry, Attempt>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attempt {
    record: Record,
    level: u8,
    relays: Unasked,
}

impl Attempts {
    pub(crate) fn note(&mut self, seen: &Seen, walks: &Walks) {
        let mut failed = None;
        if let Some((asked, reply)) = &seen.heard
            && matches!(asked.request, Request::Publish(_))
        {
            for (entry, outcome) in results(&asked.request, reply.as_ref()) {
                if outcome == Outcome::Ok {
                    self.0.remove(&entry);
                }
            }
            failed = reply.is_none().then_some(&asked.to.url);
        }
        for (to, request) in &seen.sent {
            let Request::Publish(Publish { level, records }) = request else { continue };
            for record in records {
                if self.0.get(&record.entry()).is_some_and(|known| known.level != *level) {
                    self.0.remove(&record.entry());
                }
                let attempt = self.0.entry(record.entry()).or_insert_with(|| {
                    let key = Shard::of(Ring::Relay.key(&record.tag), *level, record.id()).key();
                    let relays = walks.unasked(seen, Ring::Relay, key);
                    Attempt { record: record.clone(), level: *level, relays }
                });
                attempt.relays.remove(&to.url);
            }
        }
        // A relay that has just failed need not be sent what was waiting for it.
        if let Some(url) = failed {
            self.0.values_mut().for_each(|attempt| attempt.relays.remove(url));
        }
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        if self.0.is_empty() || awaits(&[Operation::Publish], None) {
            return;
        }
        for Attempt { record, relays, .. } in std::mem::take(&mut self.0).into_values() {
            let own = seen.after.disk.own.get(&record.id());
            if let Some(relay) = relays.first().filter(|_| own.is_some_and(|(r, _)| *r == record)) {
                let how = format!("gives up on {}, and has not tried {relay}", named(&record));
                seen.breach(Rule::OtherRelays, how);
            }
        }
    }

    /// Whether a record of the outbox may be waiting behind another's `publish`.
    pub(crate) fn has_unsent(&self, node: &Node) -> bool {
        node.disk.own.values().any(|(record, state)| {
            *state == State::Accepted
                && record.ring() == Ring::Storage
                && !self.0.contains_key(&record.entry())
        })
    }
}

//! What an origin signs, where it sends it, and when it calls it stored (chapter "Publishing").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::{entries, named, results};
use tagring_spec::digest::Entry;
use tagring_spec::local::{
    Answer, Call, Kind, Listing, PostQuery, PublishCall, RetractCall, State,
};
use tagring_spec::message::{Operation, Outcome, Publish, Request};
use tagring_spec::{Id, Millis, PostUri, Record, Ring, Shard, Statement, Tag};

use crate::acknowledgements::Acknowledgements;
use crate::step::Seen;
use crate::walks::{Awaits, Unasked, Walks};
use crate::{Node, Rule};

/// `shown` gives the version of a later word of the node's own that a holder has shown it.
pub(crate) fn judge(
    seen: &Seen,
    walks: &Walks,
    acknowledgements: &Acknowledgements,
    shown: impl Fn(Id) -> Option<Millis>,
) {
    judge_passing_over(seen, walks);
    if let Some((caller, call)) = &seen.called
        && let Some((_, Ok(answer))) = seen.answered.iter().find(|(to, _)| to == caller)
    {
        judge_call(seen, call);
        judge_answer(seen, call, answer);
    }
    if !seen.wrote() {
        return;
    }
    for (id, (record, state)) in &seen.after.disk.own {
        let before = seen.before.disk.own.get(id);
        if before.is_none_or(|(last, _)| last != record) {
            let due = before.map_or(seen.now, |(last, _)| seen.now.max(last.version + 1));
            // After a restore, its last version is the one that the holder has (API-12).
            let due = due.max(shown(*id).map_or(0, |version| version + 1));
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

/// Readers ask only the true holders, so one of them has to be left.
fn judge_passing_over(seen: &Seen, walks: &Walks) {
    for (_, request) in &seen.sent {
        let Request::Store(store) = request else { continue };
        for record in store.records.iter().filter(|_| !store.without.is_empty()) {
            let key = Shard::of(record.place().key, store.level, record.id()).key();
            if seen.copies() > 1 && walks.are_all(seen, store.ring, key, &store.without) {
                seen.breach(
                    Rule::TrueHolder,
                    format!("passes over all holders of {}", named(record)),
                );
            }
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

fn judge_answer(seen: &Seen, call: &Call, answer: &Answer) {
    match (call, answer) {
        (
            Call::Publish(PublishCall { uri, .. })
            | Call::Retract(RetractCall { uri, .. })
            | Call::Post(PostQuery { uri }),
            Answer::Listings(given),
        ) => {
            let Ok(uri) = uri.parse::<PostUri>() else { return };
            let own = seen.after.disk.own.values();
            let about = own.filter(|(r, _)| {
                r.statement.uri_hash() == Some(uri.uri_hash()) && !r.expired(seen.now)
            });
            let is_post = |record: &Record| matches!(record.statement, Statement::Post { .. });
            let mut due: Vec<_> =
                about.map(|(r, state)| (r.tag.clone(), r.version, is_post(r), *state)).collect();
            due.sort_by(|a, b| a.0.cmp(&b.0));
            let gist = |it: &Listing| (it.tag.clone(), it.version, it.kind == Kind::Post, it.state);
            let lacks_copies =
                |it: &Listing| it.state == State::Stored && it.copies != seen.copies();
            if given.records.iter().map(gist).ne(due) || given.records.iter().any(lacks_copies) {
                seen.breach(
                    Rule::Listings,
                    format!("answers with other records of {uri} than it has"),
                );
            }
        }
        (_, Answer::Subscriptions(given)) => {
            let may_be_short = matches!(call, Call::Subscribe(it) | Call::Unsubscribe(it) if it.only_named == Some(true));
            let tags = given.subscriptions.iter().map(|listed| &listed.tag);
            if !may_be_short && tags.ne(seen.after.disk.follows.keys()) {
                seen.breach(Rule::Following, "answers with other tags than it follows");
            }
            for listed in &given.subscriptions {
                let follows = |node: &Node| node.disk.follows.contains_key(&listed.tag);
                if !follows(seen.after) || listed.in_force && !follows(seen.before) {
                    seen.breach(Rule::Following, format!("answers wrongly about #{}", listed.tag));
                }
            }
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
    for tag in tags.extract_if(.., |tag| seen.before.disk.follows.contains_key(tag) == follows) {
        let id = statement.record_id(&tag, &seen.setup.node.domain);
        if seen.before.disk.own.get(&id).map(|own| &own.0)
            != seen.after.disk.own.get(&id).map(|own| &own.0)
        {
            seen.breach(Rule::Following, format!("signs for #{tag}, which is as the call asks"));
        }
    }
    expect(seen, Rule::Following, statement, tags);
}

/// The node's last word under each tag has to be this statement.
fn expect(seen: &Seen, rule: Rule, statement: &Statement, tags: Vec<Tag>) {
    for tag in tags {
        let id = statement.record_id(&tag, &seen.setup.node.domain);
        let own = seen.after.disk.own.get(&id);
        if let Some((last, _)) = seen.before.disk.own.get(&id)
            && last.statement == *statement
            && last.ring() == Ring::Storage
            && !last.expired(seen.now)
            && own.is_some_and(|(record, _)| record != last)
        {
            seen.breach(rule, format!("signs {} again", named(last)));
        }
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Attempts {
    /// The records that the node has sent to relays, and that none has taken yet.
    untaken: BTreeMap<Entry, Attempt>,
    /// Those that no relay took, until they go to a holder or a request on the way there fails.
    refused: BTreeSet<Entry>,
    /// Those that a relay has taken, while they are in the outbox.
    relayed: BTreeSet<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attempt {
    record: Record,
    level: u8,
    relays: Unasked,
    is_past_relays: bool,
}

impl Attempts {
    pub(crate) fn note(&mut self, seen: &Seen, walks: &Walks) {
        let mut failed = None;
        if let Some((asked, reply)) = &seen.heard
            && matches!(asked.request, Request::Publish(_))
        {
            for (entry, outcome) in results(&asked.request, reply.as_ref()) {
                if outcome == Outcome::Ok {
                    self.refused.remove(&entry);
                    self.untaken.remove(&entry);
                    self.relayed.insert(entry);
                }
            }
            failed = reply.is_none().then_some(&asked.to.url);
        }
        for (to, request) in &seen.sent {
            let Request::Publish(Publish { level, records, .. }) = request else { continue };
            for record in records {
                if self.relayed.contains(&record.entry()) {
                    seen.breach(Rule::RelayedOnce, format!("publishes {} again", named(record)));
                }
                if self.untaken.get(&record.entry()).is_some_and(|known| known.level != *level) {
                    self.untaken.remove(&record.entry());
                }
                self.refused.remove(&record.entry());
                let attempt = self.untaken.entry(record.entry()).or_insert_with(|| {
                    let key = Shard::of(Ring::Relay.key(&record.tag), *level, record.id()).key();
                    let relays = walks.unasked(seen, Ring::Relay, key);
                    Attempt { record: record.clone(), level: *level, relays, is_past_relays: false }
                });
                attempt.relays.remove(&to.url);
            }
        }
        // A relay that has just failed need not be sent what was waiting for it.
        if let Some(url) = failed {
            self.untaken.values_mut().for_each(|attempt| attempt.relays.remove(url));
        }
    }

    /// `publishes` says whether any `publish` is still in flight.
    pub(crate) fn note_holders(&mut self, seen: &Seen, walks: &Walks, publishes: bool) {
        if !publishes {
            // Its attempt may have gone on to the holders while another's `publish` was in flight.
            let waiting = self.untaken.iter().filter(|(_, attempt)| !attempt.is_past_relays);
            self.refused.extend(waiting.map(|(&entry, _)| entry));
        }
        let has_failed = matches!(&seen.heard, Some((asked, None)) if asked.request.operation() != Operation::Publish);
        if has_failed || walks.are_many() {
            self.refused.clear();
            self.untaken.values_mut().for_each(|attempt| attempt.is_past_relays = true);
        }
        for (_, request) in
            seen.sent.iter().filter(|(_, r)| matches!(r, Request::Offer(_) | Request::Store(_)))
        {
            for entry in entries(request) {
                self.refused.remove(&entry);
                self.untaken.entry(entry).and_modify(|attempt| attempt.is_past_relays = true);
            }
        }
        let is_accepted = |entry: &Entry| {
            let own = seen.after.disk.own.get(&entry.id);
            own.is_some_and(|(r, state)| {
                r.entry() == *entry && *state == State::Accepted && seen.may_show(r)
            })
        };
        self.refused.retain(is_accepted);
        self.relayed.retain(is_accepted);
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        use Operation::{Fetch, Lookup, Neighbours, Offer, Publish, Store};
        // An attempt starts again at another level only once its `fetch` has ended (API-12).
        let on_the_way = [Lookup, Neighbours, Offer, Publish, Store, Fetch];
        if !self.refused.is_empty() && !awaits(&on_the_way, None) {
            for entry in std::mem::take(&mut self.refused) {
                let how = format!(
                    "sends the record {:.6} to no holder, since no relay took it",
                    entry.id
                );
                seen.breach(Rule::HoldersAnyway, how);
            }
        }
        if self.untaken.is_empty() || awaits(&[Operation::Publish], None) {
            return;
        }
        for Attempt { record, relays, .. } in std::mem::take(&mut self.untaken).into_values() {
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
                && !self.untaken.contains_key(&record.entry())
        })
    }
}

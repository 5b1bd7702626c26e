//! What a relay takes, whom it passes that on to, and that it does (chapter "Publishing").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::{named, results};
use tagring_spec::digest::Entry;
use tagring_spec::message::{
    Lookup, Neighbours, Operation, Outcome, Publish, Reply, Request, Results,
};
use tagring_spec::{BaseUrl, Code, Id, Record, Ring, Shard, Statement, Tag};

use crate::feeds::Feeds;
use crate::step::{Got, Seen, Served};
use crate::walks::{Awaits, Unasked, Walks};
use crate::{Node, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Relay {
    /// The records of each `publish` that has yet to be answered, by caller.
    offered: BTreeMap<(u64, Entry), Passing>,
    /// The records that the node said it took, and has yet to pass on to all.
    taken: BTreeMap<Entry, Passing>,
    /// On a node that balances: what it has taken. It need not pass a repeat on (BAL-11).
    passed: BTreeSet<Entry>,
}

/// How far one record has been passed on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Passing {
    record: Record,
    /// Its `key(0)` on the relay ring, until the node has had reason to count itself a holder of it.
    doubted: Option<Id>,
    /// Those whose subscriptions the node has held ever since, and that it has not sent it to.
    subscribers: BTreeSet<BaseUrl>,
    holders: Holders,
    guess: Option<Guess>,
}

/// The node has chosen the holders with no lookup, and has made none since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Guess {
    Open,
    Wrong,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Holders {
    /// No `store` of it has gone out. These hosts have failed meanwhile.
    Unsent(BTreeSet<BaseUrl>),
    Sent(Unasked),
    Judged,
}

impl Relay {
    pub(crate) fn judge(&mut self, seen: &Seen, walks: &Walks, feeds: &Feeds) {
        if let Some((caller, Got { request: Request::Publish(publish), .. })) = &seen.got {
            for record in &publish.records {
                let is_repeat = seen.setup.balances
                    && (self.passed.contains(&record.entry())
                        || self.offered.keys().any(|(_, entry)| *entry == record.entry()));
                let mut passing = Passing {
                    record: record.clone(),
                    doubted: Some(relay_key(record, publish.level)),
                    subscribers: subscribers(seen, seen.before, &record.tag),
                    holders: Holders::Unsent(BTreeSet::new()),
                    guess: None,
                };
                if is_repeat {
                    (passing.subscribers, passing.holders) = (BTreeSet::new(), Holders::Judged);
                }
                self.offered.insert((*caller, record.entry()), passing);
            }
        }
        judge_passed_level(seen);
        for passing in self.offered.values_mut().chain(self.taken.values_mut()) {
            passing.note(seen, walks);
            passing.subscribers.retain(|url| !feeds.is_handed_over(&passing.record.tag, url));
        }
        seen.served.iter().for_each(|served| self.judge_reply(seen, walks, served));
        judge_deliveries(seen, feeds);
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        for Passing { record, subscribers, holders, .. } in self.taken.values_mut() {
            match std::mem::replace(holders, Holders::Judged) {
                Holders::Unsent(failed) if failed.is_empty() => {
                    seen.breach(Rule::RelayStores, format!("stores {} nowhere", named(record)));
                }
                Holders::Sent(unasked) => {
                    if let Some(holder) = unasked.first() {
                        let how = format!("does not store {} at {holder}", named(record));
                        seen.breach(Rule::RelayStores, how);
                    }
                }
                Holders::Unsent(_) | Holders::Judged => {}
            }
            let is_idle = |url: &BaseUrl| {
                !awaits(&[Operation::Deliver], Some(url)) && !awaits(&[Operation::Forward], None)
            };
            for url in subscribers.extract_if(.., is_idle) {
                seen.breach(
                    Rule::RelayDelivers,
                    format!("never delivers {} to {url}", named(record)),
                );
            }
        }
        self.taken.retain(|_, passing| !passing.subscribers.is_empty());
    }

    /// Whether the node may yet choose holders for a record that it has been sent.
    pub(crate) fn has_unsent(&self) -> bool {
        self.offered.values().any(|passing| matches!(passing.holders, Holders::Unsent(_)))
    }

    fn judge_reply(&mut self, seen: &Seen, walks: &Walks, served: &Served) {
        let Request::Publish(publish) = &served.got.request else { return };
        // A reply in a later step may rest on a level that has changed since.
        if seen.got.as_ref().is_some_and(|(caller, _)| *caller == served.caller)
            && let Ok(Reply::Results(reply)) = served.reply
        {
            judge_level(seen, publish, reply);
        }
        for (entry, outcome) in results(&served.got.request, served.reply.as_ref().ok()) {
            let Some(mut passing) = self.offered.remove(&(served.caller, entry)) else { continue };
            let (record, key) = (named(&passing.record), relay_key(&passing.record, publish.level));
            match outcome {
                Outcome::Ok => {
                    if passing.doubted.is_some() {
                        seen.breach(
                            Rule::OnlyRelays,
                            format!("takes {record}, and is none of its relays"),
                        );
                    }
                    if passing.guess.take() == Some(Guess::Wrong) {
                        seen.breach(
                            Rule::WrongGuess,
                            format!("leaves {record} with the holders that it has guessed wrongly"),
                        );
                    }
                    // Lookups that find no holder end in a failure, or at their limit.
                    // In a batch, the reply may then still wait for the holders of another record.
                    let found_none = matches!(seen.heard, Some((_, None)))
                        || walks.has_failed && publish.records.len() > 1
                        || walks.are_many();
                    if found_none && matches!(passing.holders, Holders::Unsent(_)) {
                        passing.holders = Holders::Judged;
                    }
                    if seen.setup.balances {
                        self.passed.insert(entry);
                    }
                    if passing.holders != Holders::Judged || !passing.subscribers.is_empty() {
                        self.taken.insert(entry, passing);
                    }
                }
                // A reply in a later step may rest on neighbours that have changed since.
                Outcome::Refused(Code::NotHolder | Code::Unavailable)
                    if seen.got.is_some()
                        && seen.after.owner(Ring::Relay, key, seen.copies()).is_some() =>
                {
                    seen.breach(
                        Rule::OnlyRelays,
                        format!("refuses {record}, although it owns one of its keys"),
                    );
                }
                _ => {}
            }
        }
        self.offered.retain(|(caller, _), _| *caller != served.caller);
    }
}

impl Passing {
    fn note(&mut self, seen: &Seen, walks: &Walks) {
        self.doubted.take_if(|&mut key| {
            seen.after.owner(Ring::Relay, key, seen.copies()).is_some()
                || walks.may_hold(seen, Ring::Relay, key, &[], &seen.setup.node.url)
        });
        if !self.subscribers.is_empty() {
            let live = subscribers(seen, seen.after, &self.record.tag);
            self.subscribers.retain(|url| live.contains(url));
        }
        // A relay need not repeat a request that failed, or send what was waiting behind it.
        if let Some((asked, None)) = &seen.heard {
            match asked.request {
                Request::Deliver(_) => drop(self.subscribers.remove(&asked.to.url)),
                Request::Store(_) => self.holders.remove(&asked.to.url),
                _ => {}
            }
        }
        self.note_guess(seen, walks);
        let record = self.record.clone();
        for (to, request) in seen.sent.iter().filter(|(_, r)| r.records().contains(&record)) {
            match request {
                Request::Deliver(_) => drop(self.subscribers.remove(&to.url)),
                Request::Store(store) => {
                    self.guess.take_if(|guess| *guess == Guess::Wrong);
                    if let Holders::Unsent(failed) = &self.holders {
                        let key = Shard::of(record.place().key, store.level, record.id()).key();
                        let is_guess = seen.setup.has_roster
                            && !seen.has_broad_roster()
                            && walks.found(seen, Ring::Storage, key) == 0;
                        self.guess = is_guess.then_some(Guess::Open);
                        let mut unasked = walks.unasked(seen, Ring::Storage, key);
                        failed.iter().for_each(|url| unasked.remove(url));
                        self.holders = Holders::Sent(unasked);
                    }
                    self.holders.remove(&to.url);
                }
                _ => {}
            }
        }
    }

    fn note_guess(&mut self, seen: &Seen, walks: &Walks) {
        let Some((asked, reply)) = seen.heard.as_ref().filter(|_| self.guess.is_some()) else {
            return;
        };
        let refusal = (self.record.entry(), Outcome::Refused(Code::NotHolder));
        if let Request::Store(store) = &asked.request
            && results(&asked.request, reply.as_ref()).contains(&refusal)
        {
            let key = Shard::of(self.record.place().key, store.level, self.record.id()).key();
            let knows_better = walks.looked_up(seen, Ring::Storage, key) > 0;
            self.guess = (!knows_better).then_some(Guess::Wrong);
        } else if asked.in_lookup
            && matches!(
                asked.request,
                Request::Lookup(Lookup { ring: Ring::Storage, .. })
                    | Request::Neighbours(Neighbours { ring: Ring::Storage, .. })
            )
        {
            self.guess = None;
        }
    }
}

impl Holders {
    fn remove(&mut self, url: &BaseUrl) {
        match self {
            Self::Unsent(failed) => drop(failed.insert(url.clone())),
            Self::Sent(unasked) => unasked.remove(url),
            Self::Judged => {}
        }
    }
}

/// A relay that passes a record on in the step of its `publish` has taken it at that level.
fn judge_passed_level(seen: &Seen) {
    let Some((_, Got { request: Request::Publish(publish), .. })) = &seen.got else { return };
    for record in &publish.records {
        let in_force = seen.after.level(Ring::Relay, Ring::Relay.key(&record.tag));
        if in_force != publish.level
            && seen.sent.iter().any(|(_, it)| it.records().contains(record))
        {
            let how =
                format!("serves a `publish` at level {}, with {in_force} in force", publish.level);
            seen.breach(Rule::LevelInForce, how);
        }
    }
}

fn judge_level(seen: &Seen, publish: &Publish, reply: &Results) {
    for (record, &outcome) in publish.records.iter().zip(&reply.results) {
        let tag = Ring::Relay.key(&record.tag);
        let in_force = seen.after.level(Ring::Relay, tag);
        if outcome == Outcome::Refused(Code::WrongLevel)
            && (in_force == publish.level || reply.levels.get(&tag) != Some(&in_force))
        {
            seen.breach(Rule::LevelInForce, "says `wrong_level` without another level in force");
        }
    }
}

fn relay_key(record: &Record, level: u8) -> Id {
    Shard::of(Ring::Relay.key(&record.tag), level, record.id()).key()
}

fn judge_deliveries(seen: &Seen, feeds: &Feeds) {
    for (to, request) in &seen.sent {
        let Request::Deliver(deliver) = request else { continue };
        for record in &deliver.records {
            let follows = |node| subscribers(seen, node, &record.tag).contains(&to.url);
            if !follows(seen.after) && !follows(seen.before) && !feeds.serves(&record.tag, &to.url)
            {
                let how =
                    format!("delivers {} to {}, with no live subscription", named(record), to.url);
                seen.breach(Rule::OnlySubscribers, how);
            }
        }
    }
}

/// The origins of the live subscriptions that the node holds for a tag.
pub(crate) fn subscribers(seen: &Seen, node: &Node, tag: &Tag) -> BTreeSet<BaseUrl> {
    let leases = node.disk.held.values().filter(|record| {
        record.statement == Statement::Subscription && record.tag == *tag && seen.may_show(record)
    });
    leases.map(|lease| lease.origin.url.clone()).collect()
}

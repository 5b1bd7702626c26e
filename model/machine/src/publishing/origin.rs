//! The origin's attempts to get its records stored.
//!
//! Each tag has an attempt of its own, so a slow peer holds up only the tags that need it. The lanes
//! join what goes to one node (PUB-7).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::{MAX_BACKOFF_ROUNDS, MAX_BATCH};
use tagring_spec::message::{Operation, Publish, Reply, Request};
use tagring_spec::{Endpoint, Id, Millis, Peer, Receipt, Record, Ring};

use super::doubts::Doubts;
use super::storing::Storing;
use crate::context::{Context, Progress};
use crate::disk::{Retry, Shelf};
use crate::job::Job;
use crate::owners::Holders;
use crate::placement::Results;
use crate::roster::guess_holders;
use crate::splitting::{self, Claims, Placed};
use crate::{records, subscriptions};

/// How many records are in attempts at once.
const MAX_UNDER_WAY: usize = 16 * MAX_BATCH;
/// How often one attempt starts again at another level (SPLIT-6).
const MAX_TURNS: u8 = 2;
/// The wait after a first failure. It doubles up to `USUAL_ROUNDS`.
const FIRST_WAIT: Millis = 2000;
const USUAL_ROUNDS: u64 = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Outbox {
    /// By the key of their records' tag.
    attempts: BTreeMap<Id, Box<Attempt>>,
    /// Whether the disk may have records that are due, and whose tags have no attempt.
    is_due: bool,
    /// The tags under which more may be due once their attempts have ended.
    behind: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Attempt {
    /// With their shards on the relay ring.
    records: Vec<Placed>,
    turns: Turns,
    /// Step 1. Each record that no relay has taken yet goes to its relay number `q` next.
    relays: Holders,
    q: usize,
    /// Whether a relay has said `not_holder`.
    is_misguessed: bool,
    /// The guess and how many of its relays were tried, once lookups have taken its place.
    guessed: (Holders, usize),
    receipts: Vec<Receipt>,
    /// The records that a relay has taken, and the levels that the other relays gave.
    taken: BTreeSet<Id>,
    claims: Claims,
    /// Steps 2 and 3.
    storing: Option<Storing>,
    doubts: Doubts,
}

/// How an attempt has come to its level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Turns {
    count: u8,
    /// A decider took a record at level 0 on the way. It may be the only honest one (SPLIT-13).
    is_disputed: bool,
}

impl Outbox {
    pub(crate) fn on_round(&mut self, cx: &Context) {
        if cx.disk.outbox_len() > self.under_way() as u64 {
            self.is_due = true;
            self.behind.extend(self.attempts.keys());
        }
    }

    pub(crate) fn note_signed(&mut self, cx: &mut Context) {
        for tag in cx.signed.drain(..) {
            if self.attempts.contains_key(&tag) {
                self.behind.insert(tag);
            } else {
                self.is_due = true;
            }
        }
    }

    /// Starts attempts for the records that are due.
    pub(crate) fn start_due(&mut self, cx: &mut Context) {
        while self.is_due && self.under_way() + MAX_BATCH <= MAX_UNDER_WAY {
            let busy: Vec<Id> = self.attempts.keys().copied().collect();
            let due = cx.disk.due(cx.now, &busy, MAX_BATCH);
            self.is_due = due.len() == MAX_BATCH;
            let mut by_tag: BTreeMap<Id, Vec<Record>> = BTreeMap::new();
            due.into_iter().for_each(|r| by_tag.entry(r.place().key).or_default().push(r));
            if self.is_due {
                self.behind.extend(by_tag.keys());
            }
            by_tag
                .into_iter()
                .for_each(|(tag, records)| self.start(tag, records, Turns::default(), cx));
        }
    }

    pub(crate) fn on(&mut self, tag: Id, news: Progress, cx: &mut Context) {
        let (job, Some(attempt)) = (Job::Attempt(tag), self.attempts.get_mut(&tag)) else { return };
        attempt.on(&job, news, cx);
        if !cx.awaits(&job)
            && let Some(attempt) = self.attempts.remove(&tag)
        {
            let Turns { count, is_disputed } = attempt.turns;
            let is_taken = attempt.storing.as_ref().is_some_and(Storing::has_reached_a_decider);
            let turns = Turns { count: count + 1, is_disputed: is_disputed || is_taken };
            let again = attempt.finish(cx);
            if again.is_empty() {
                if is_disputed {
                    cx.levels.learned.remove(&(Ring::Storage, tag));
                }
                self.is_due |= self.behind.remove(&tag);
            } else {
                self.start(tag, again, turns, cx);
            }
        }
    }

    fn start(&mut self, tag: Id, records: Vec<Record>, turns: Turns, cx: &mut Context) {
        let (job, mut attempt) = (Job::Attempt(tag), Attempt { turns, ..Attempt::default() });
        attempt.records = splitting::place(Ring::Relay, records.clone(), cx);
        for id in records.iter().map(Record::id) {
            let retry = cx.disk.retry(id).unwrap_or_default();
            if retry.is_relayed {
                attempt.taken.insert(id);
            }
            if retry.is_doubted {
                attempt.doubts.add(id);
            }
        }
        if records[0].ring() == Ring::Relay {
            // A subscription's holders are the relays themselves (SUB-1).
            attempt.storing = Some(Storing::start(&job, records, None, Vec::new(), cx));
        } else {
            guess_holders(&job, Ring::Relay, attempt.untaken().collect(), cx);
        }
        self.attempts.insert(tag, attempt.into());
    }

    fn under_way(&self) -> usize {
        self.attempts.values().map(|attempt| attempt.records.len()).sum()
    }
}

impl Attempt {
    fn on(&mut self, job: &Job, news: Progress, cx: &mut Context) {
        match (&mut self.storing, news) {
            (None, Progress::Found(relays)) => self.relays = relays,
            (None, Progress::Ended(ended)) => {
                let results = Results::of(&ended);
                self.taken.extend(results.acknowledged.iter().map(|entry| entry.id));
                self.claims.add(&ended.to.url, &results.levels);
                self.is_misguessed |= results.is_no_holder && self.relays.is_guess;
                if let (Request::Publish(sent), Some(Reply::Results(reply))) =
                    (&ended.request, ended.message())
                {
                    let fresh =
                        reply.receipts.iter().filter(|receipt| Some(receipt.nonce) == sent.nonce);
                    self.receipts.extend(fresh.cloned());
                }
            }
            (Some(_), Progress::Ended(ended)) if ended.request.operation() == Operation::Fetch => {
                self.doubts.on_fetched(&ended, cx);
            }
            (Some(storing), news) => {
                if let Progress::Found(holders) = &news {
                    storing.records.retain(|placed| is_sendable(&placed.record, cx));
                    self.doubts.fetch(job, &storing.records, holders, cx);
                }
                storing.on(job, news, cx);
            }
        }
        // A guess has two tries, unless it has been shown to be wrong (ROSTER-9).
        let has_missed = self.relays.is_guess
            && (self.is_misguessed || self.q >= cx.copies().min(2))
            && self.untaken().next().is_some();
        match &mut self.storing {
            _ if cx.awaits(job) => {}
            None if has_missed => {
                self.guessed = (std::mem::take(&mut self.relays), std::mem::take(&mut self.q));
                cx.owners.find_holders(job, Ring::Relay, self.untaken());
            }
            None => self.publish(job, cx),
            Some(storing) => storing.pass_over_failures(job, cx),
        }
    }

    /// Sends what has not been taken to relay `q`, or moves on when nothing is left (PUB-1, PUB-2).
    fn publish(&mut self, job: &Job, cx: &mut Context) {
        let (mut done, mut requests) = (Vec::new(), BTreeMap::<Endpoint, Vec<Record>>::new());
        for placed in self.records.iter().filter(|placed| is_sendable(&placed.record, cx)) {
            let record = placed.record.clone();
            if self.taken.contains(&record.id()) {
                done.push(record);
            } else if let Some(relay) = self.untried(placed.shard.key()).get(self.q) {
                requests.entry(relay.endpoint()).or_default().push(record);
            } else if !self.turns_at_the_relays(placed) {
                // Relays must not be able to keep a record out of history (PUB-10).
                done.push(record);
            }
        }
        self.q += 1;
        if requests.is_empty() {
            // A relay's `ok` is no acknowledgement, so the origin sees to the holders itself (PUB-4).
            (self.relays, self.guessed, self.q) = Default::default();
            let receipts = std::mem::take(&mut self.receipts);
            self.storing = Some(Storing::start(job, done, None, receipts, cx));
        }
        for (relay, records) in requests {
            let (level, first) = (self.records[0].shard.level, records[0].id().to_bytes());
            let nonce = Some(cx.config.secret.hash(&[b"nonce", &cx.now.to_be_bytes(), &first]));
            cx.lanes.put(job, relay, Publish { level, records, nonce });
        }
    }

    /// The keys, on the relay ring, of the records that no relay has taken.
    fn untaken(&self) -> impl Iterator<Item = Id> {
        let untaken =
            self.records.iter().filter(|placed| !self.taken.contains(&placed.record.id()));
        untaken.map(|placed| placed.shard.key())
    }

    /// A key's relays, but for those that were guessed and have been tried.
    fn untried(&self, key: Id) -> Vec<Peer> {
        let (mut relays, (guess, tried)) = (self.relays.of(key, &[]), &self.guessed);
        for tried in guess.of(key, &[]).iter().take(*tried) {
            relays.retain(|relay| relay.endpoint() != tried.endpoint());
        }
        relays
    }

    fn turns_at_the_relays(&self, Placed { record, shard }: &Placed) -> bool {
        let is_taken = self.taken.contains(&record.id());
        !is_taken && self.turns.count < MAX_TURNS && self.claims.against(*shard, || 0).is_some()
    }

    /// Settles each record, but returns those to send again at a level that was given (SPLIT-6).
    fn finish(mut self, cx: &mut Context) -> Vec<Record> {
        let storing = self.storing.take().unwrap_or_default();
        let turns_at_the_holders = storing.learn_levels(cx) && self.turns.count < MAX_TURNS;
        let mut again = Vec::new();
        for placed @ Placed { record, shard } in &self.records {
            let (id, is_relayed) = (record.id(), self.taken.contains(&record.id()));
            if let Some(level) = self.claims.against(*shard, || is_relayed.into()) {
                splitting::learn(Ring::Relay, shard.tag, level, cx);
            }
            let Some(retry) = cx.disk.retry(id).filter(|_| is_current(record, cx)) else {
                continue;
            };
            let retry = Retry { is_relayed, ..retry };
            if let Some(version) = self.doubts.later_than(record) {
                records::sign_above(version, record.statement.clone(), record.tag.clone(), cx);
            } else if turns_at_the_holders || self.turns_at_the_relays(placed) {
                cx.disk.schedule(id, Some(retry));
                again.push(record.clone());
            } else if self.turns.count < MAX_TURNS
                && (retry.is_doubted || storing.copies(record) < cx.copies())
                && let Some(level) = storing.named_level(record)
            {
                splitting::learn(Ring::Storage, record.place().key, level, cx);
                cx.disk.schedule(id, Some(retry));
                again.push(record.clone());
            } else if retry.is_doubted && !self.doubts.has(id) {
                // The call came after this attempt had begun, so the next one checks.
                cx.disk.schedule(id, Some(retry));
            } else {
                let is_doubted = retry.is_doubted && !self.doubts.is_cleared(id, &storing);
                let tag = record.place().key;
                if storing.copies(record) < cx.copies() && storing.is_at_learned_level(tag) {
                    cx.levels.learned.remove(&(Ring::Storage, tag));
                }
                settle(record, Retry { is_doubted, ..retry }, &storing, cx);
            }
        }
        again
    }
}

/// Mends what the node signed or put off while its clock was ahead (CLOCK-2).
pub(crate) fn mend_dates(has_stepped_back: bool, cx: &mut Context) {
    for record in cx.disk.own_after(cx.horizon()) {
        records::sign(record.statement.clone(), record.tag.clone(), cx);
    }
    let longest_wait = if has_stepped_back { 0 } else { MAX_BACKOFF_ROUNDS };
    cx.disk.hasten(cx.now + longest_wait * cx.config.parameters.round_ms);
}

/// Whether the node has not superseded the record meanwhile (PUB-9).
fn is_current(record: &Record, cx: &Context) -> bool {
    cx.disk.get(Shelf::Own, record.id()).as_ref() == Some(record)
}

fn is_sendable(record: &Record, cx: &Context) -> bool {
    is_current(record, cx)
        && !record.expired(cx.now)
        && !records::is_forbidden(&record.statement, &record.tag, cx)
}

/// Takes a record out of the outbox, or sets the time of its next attempt (PUB-5, PUB-6, FAIR-5).
fn settle(record: &Record, retry: Retry, storing: &Storing, cx: &mut Context) {
    let copies = storing.copies(record);
    if record.ring() == Ring::Relay && storing.is_everywhere(record, cx) {
        subscriptions::on_in_force(record, cx);
        return cx.disk.schedule(record.id(), None);
    } else if record.ring() == Ring::Storage && copies >= cx.copies() && !retry.is_doubted {
        return cx.disk.schedule(record.id(), None);
    }
    let round = cx.config.parameters.round_ms;
    // Repair gives a new host its copy, so only the record's state is left to wait for one.
    let most = if storing.lacks_hosts(record, cx) { MAX_BACKOFF_ROUNDS } else { USUAL_ROUNDS };
    let doubled = FIRST_WAIT.min(round) << retry.failures.min(24);
    let wait = doubled.min(most * round).max(storing.wait(record).min(MAX_BACKOFF_ROUNDS * round));
    // Half a round early, so that a timer's jitter does not cost a whole round.
    let due = cx.now + if wait < round { wait } else { wait - round / 2 };
    if wait < round {
        cx.agenda.wake(due);
    }
    let failures = retry.failures.saturating_add(1);
    cx.disk.schedule(record.id(), Some(Retry { due, failures, copies: copies as u8, ..retry }));
}

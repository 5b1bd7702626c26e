//! The origin's attempts to get its records stored.
//!
//! Each tag has an attempt of its own, so a slow peer holds up only the tags that need it. The lanes
//! join what goes to one node (PUB-7).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::{MAX_BACKOFF_ROUNDS, MAX_BATCH};
use tagring_spec::message::Publish;
use tagring_spec::{Endpoint, Id, Record, Ring};

use super::storing::{Opening, Storing};
use crate::context::Context;
use crate::disk::{Retry, Shelf};
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::Results;
use crate::splitting::{Claims, Levels, Placed};
use crate::{records, subscriptions};

/// How many records are in attempts at once.
const MAX_UNDER_WAY: usize = 16 * MAX_BATCH;
/// How often one attempt starts again at another level (SPLIT-6).
const MAX_TURNS: u8 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Outbox {
    /// By the key of their records' tag.
    attempts: BTreeMap<Id, Box<Attempt>>,
    /// Whether the disk may have records that are due, and whose tags have no attempt.
    is_due: bool,
    /// The tags under which more may be due once their attempts have ended.
    behind: BTreeSet<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attempt {
    /// With their shards on the relay ring.
    records: Vec<Placed>,
    /// The records that a relay has taken, and the levels that the other relays gave.
    taken: BTreeSet<Id>,
    claims: Claims,
    turns: u8,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FindingRelays,
    /// Each record that no relay has taken yet is at its relay number `q`.
    Publishing {
        relays: Holders,
        q: usize,
    },
    FindingHolders(Vec<Placed>),
    Storing(Storing),
}

impl Outbox {
    pub(crate) fn on_round(&mut self, cx: &Context) {
        if cx.disk.outbox_len() > self.under_way() as u64 {
            self.is_due = true;
            self.behind.extend(self.attempts.keys());
        }
    }

    /// Starts attempts for the records that are due.
    pub(crate) fn start_due(&mut self, levels: &Levels, cx: &mut Context) {
        for tag in cx.signed.drain(..) {
            if self.attempts.contains_key(&tag) {
                self.behind.insert(tag);
            } else {
                self.is_due = true;
            }
        }
        while self.is_due && self.under_way() + MAX_BATCH <= MAX_UNDER_WAY {
            let busy: Vec<Id> = self.attempts.keys().copied().collect();
            let due = cx.disk.due(cx.now, &busy, MAX_BATCH);
            self.is_due = due.len() == MAX_BATCH;
            let mut by_tag: BTreeMap<Id, Vec<Record>> = BTreeMap::new();
            due.into_iter().for_each(|r| by_tag.entry(r.place().key).or_default().push(r));
            if self.is_due {
                self.behind.extend(by_tag.keys());
            }
            by_tag.into_iter().for_each(|(tag, records)| self.start(tag, &records, 0, levels, cx));
        }
    }

    pub(crate) fn on_holders(
        &mut self,
        tag: Id,
        holders: Holders,
        levels: &mut Levels,
        cx: &mut Context,
    ) {
        let (job, Some(attempt)) = (Job::Attempt(tag), self.attempts.get_mut(&tag)) else { return };
        attempt.stage = match &attempt.stage {
            // The relay's `ok` is no acknowledgement, so the origin asks the holders itself (PUB-4).
            Stage::FindingHolders(taken) => Stage::Storing(Storing::start(
                &job,
                sendable(taken, cx),
                holders,
                Opening::Offer,
                cx,
            )),
            // A subscription's holders are the relays themselves (SUB-1).
            _ if attempt.records[0].record.ring() == Ring::Relay => {
                let records = sendable(&attempt.records, cx);
                Stage::Storing(Storing::start(&job, records, holders, Opening::Store, cx))
            }
            _ => attempt.publish(&job, holders, 0, levels, cx),
        };
        self.finish_if_done(tag, levels, cx);
    }

    pub(crate) fn on_ended(
        &mut self,
        tag: Id,
        ended: &Ended,
        levels: &mut Levels,
        cx: &mut Context,
    ) {
        let (job, Some(attempt)) = (&ended.job, self.attempts.get_mut(&tag)) else { return };
        match &mut attempt.stage {
            Stage::Publishing { relays, q } => {
                let results = Results::of(ended);
                attempt.taken.extend(results.acknowledged.iter().map(|entry| entry.id));
                attempt.claims.add(&ended.to.url, &results.levels);
                if !cx.awaits(job) {
                    let (relays, q) = (std::mem::take(relays), *q + 1);
                    attempt.stage = attempt.publish(job, relays, q, levels, cx);
                }
            }
            Stage::Storing(storing) => {
                storing.on_ended(ended, cx);
                if !cx.awaits(job) {
                    storing.pass_over_failures(job, cx);
                }
            }
            Stage::FindingRelays | Stage::FindingHolders(_) => {}
        }
        self.finish_if_done(tag, levels, cx);
    }

    fn start(&mut self, tag: Id, records: &[Record], turns: u8, levels: &Levels, cx: &mut Context) {
        let records = levels.place(Ring::Relay, records, cx);
        cx.owners.find_holders(
            &Job::Attempt(tag),
            Ring::Relay,
            records.iter().map(|p| p.shard.key()),
        );
        let (taken, claims) = (BTreeSet::new(), Claims::default());
        let attempt = Attempt { records, taken, claims, turns, stage: Stage::FindingRelays };
        self.attempts.insert(tag, attempt.into());
    }

    fn under_way(&self) -> usize {
        self.attempts.values().map(|attempt| attempt.records.len()).sum()
    }

    /// Settles each record, or sends it again at the level that its relays or holders gave.
    fn finish_if_done(&mut self, tag: Id, levels: &mut Levels, cx: &mut Context) {
        if cx.awaits(&Job::Attempt(tag)) {
            return;
        }
        let Some(Attempt { records, taken, claims, turns, stage: Stage::Storing(storing) }) =
            self.attempts.remove(&tag).map(|attempt| *attempt)
        else {
            return;
        };
        let (is_misplaced, mut again) = (storing.learn_levels(levels, cx), Vec::new());
        for Placed { record, shard } in records {
            let is_taken = taken.contains(&record.id());
            let level = claims.against(shard, || is_taken.into());
            if let Some(level) = level {
                levels.learn(Ring::Relay, shard.tag, level, cx);
            }
            if !is_current(&record, cx) {
                continue;
            } else if (is_misplaced || level.is_some() && !is_taken) && turns < MAX_TURNS {
                again.push(record);
            } else {
                settle(&record, &storing, cx);
            }
        }
        if again.is_empty() {
            self.is_due |= self.behind.remove(&tag);
        } else {
            self.start(tag, &again, turns + 1, levels, cx);
        }
    }
}

impl Attempt {
    /// Sends what has not been taken to relay `q`, or moves on when nothing is left (PUB-1, PUB-2).
    fn publish(
        &self,
        job: &Job,
        relays: Holders,
        q: usize,
        levels: &Levels,
        cx: &mut Context,
    ) -> Stage {
        let (mut taken, mut requests) = (Vec::new(), BTreeMap::<Endpoint, Vec<Record>>::new());
        for Placed { record, shard } in sendable(&self.records, cx) {
            if self.taken.contains(&record.id()) {
                taken.push(record);
            } else if let Some(relay) = relays.of(shard.key(), &[]).get(q) {
                requests.entry(relay.endpoint()).or_default().push(record);
            }
        }
        if requests.is_empty() {
            let taken = levels.place(Ring::Storage, &taken, cx);
            cx.owners.find_holders(
                job,
                Ring::Storage,
                taken.iter().map(|placed| placed.shard.key()),
            );
            return Stage::FindingHolders(taken);
        }
        for (relay, records) in requests {
            cx.lanes.put(job, relay, Publish { level: self.records[0].shard.level, records });
        }
        Stage::Publishing { relays, q }
    }
}

/// Whether the node has not superseded the record meanwhile (PUB-9).
fn is_current(record: &Record, cx: &Context) -> bool {
    cx.disk.get(Shelf::Own, record.id()).as_ref() == Some(record)
}

fn sendable(records: &[Placed], cx: &Context) -> Vec<Placed> {
    let may_go = |Placed { record, .. }: &&Placed| {
        is_current(record, cx) && !records::is_forbidden(&record.statement, &record.tag, cx)
    };
    records.iter().filter(may_go).cloned().collect()
}

/// Takes a record out of the outbox, or sets the time of its next attempt (PUB-5, PUB-6, FAIR-5).
fn settle(record: &Record, storing: &Storing, cx: &mut Context) {
    let done = match record.ring() {
        Ring::Storage => storing.is_stored(record, cx),
        Ring::Relay => storing.is_everywhere(record, cx),
    };
    if done && record.ring() == Ring::Relay {
        subscriptions::on_in_force(record, cx);
    }
    if done || record.expired(cx.now) {
        return cx.disk.schedule(record.id(), None);
    }
    let failures = cx.disk.retry(record.id()).unwrap_or_default().failures;
    // Half a round early, so that a timer's jitter does not cost a whole round.
    let round = cx.config.parameters.round_ms;
    let after = |rounds: u64| rounds.min(MAX_BACKOFF_ROUNDS) * round - round / 2;
    let wait = after(2u64.saturating_pow(failures)).max(storing.wait(record).min(after(u64::MAX)));
    let retry = Retry { due: cx.now + wait, failures: failures.saturating_add(1) };
    cx.disk.schedule(record.id(), Some(retry));
}

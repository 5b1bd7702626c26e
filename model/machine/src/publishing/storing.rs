//! Getting records onto the disks of all of their holders, and collecting the acknowledgements.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::message::{Offer, Store};
use tagring_spec::{Code, Endpoint, Id, Millis, Peer, Record};

use crate::context::Context;
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::{Acknowledgements, Results, store_missing};
use crate::splitting::{Claims, Levels, Placed};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    /// The holders may well have the records already.
    Offer,
    Store,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Storing {
    records: Vec<Placed>,
    holders: Holders,
    without: Vec<IpAddr>,
    acknowledgements: Acknowledgements,
    failed: BTreeSet<IpAddr>,
    /// The hosts that block a tag's records or have it at another level, after the tag's key.
    unwilling: BTreeSet<(Id, IpAddr)>,
    claims: Claims,
    /// How long to wait for each record that a holder had no room for.
    waits: BTreeMap<Id, Millis>,
}

impl Storing {
    pub(super) fn start(
        job: &Job,
        records: Vec<Placed>,
        holders: Holders,
        opening: Opening,
        cx: &mut Context,
    ) -> Self {
        let storing = Self { records, holders, ..Self::default() };
        storing.send(job, opening, cx);
        storing
    }

    pub(super) fn on_ended(&mut self, ended: &Ended, cx: &mut Context) {
        let (results, Some(address)) = (Results::of(ended), ended.to.address) else { return };
        self.acknowledgements.add(ended, &results, cx);
        self.claims.add(&ended.to.url, &results.levels);
        if results.failed {
            self.failed.insert(address);
        }
        for &(entry, code) in &results.refused {
            if code == Code::Full {
                let wait = self.waits.entry(entry.id).or_default();
                *wait = results.retry_ms.max(*wait);
            } else {
                self.unwilling.insert((entry.key, address));
            }
        }
        let missing: BTreeSet<Id> = results.missing.iter().map(|entry| entry.id).collect();
        let records = self.records.iter().map(|placed| &placed.record);
        store_missing(ended, records.filter(|r| missing.contains(&r.id())).cloned().collect(), cx);
    }

    /// Sends to the hosts that stand in for those that failed. At least one true holder is never
    /// passed over, so that readers can find the record (PUB-8). One that is full has not failed
    /// (FAIR-5), and one that blocks has (SEC-4).
    pub(super) fn pass_over_failures(&mut self, job: &Job, cx: &mut Context) {
        let misplaced = self.misplaced();
        let unwilling = self.unwilling.iter().filter(|(tag, _)| !misplaced.contains_key(tag));
        self.failed.extend(unwilling.map(|(_, address)| address));
        let new = self.failed.iter().filter(|address| !self.without.contains(address));
        let new: Vec<IpAddr> = new.copied().take(cx.copies() - 1 - self.without.len()).collect();
        if !new.is_empty() {
            self.without.extend(new);
            self.send(job, Opening::Store, cx);
        }
    }

    /// Remembers the levels of the tags that were sent at a wrong one. Returns whether there were any.
    pub(super) fn learn_levels(&self, levels: &mut Levels, cx: &Context) -> bool {
        let misplaced = self.misplaced();
        for (&tag, &level) in &misplaced {
            levels.learn(self.records[0].record.ring(), tag, level, cx);
        }
        !misplaced.is_empty()
    }

    /// How long the holders asked the sender to wait.
    pub(super) fn wait(&self, record: &Record) -> Millis {
        self.waits.get(&record.id()).copied().unwrap_or(0)
    }

    /// Whether `copies` distinct hosts have acknowledged the record (PUB-3).
    pub(super) fn is_stored(&self, record: &Record, cx: &Context) -> bool {
        self.acknowledgements.count(record.id()) >= cx.copies()
    }

    /// Whether all of a subscription's deciders have acknowledged it, however few the ring has.
    pub(super) fn is_everywhere(&self, record: &Record, cx: &Context) -> bool {
        let holders = self.holders.of(record.place().key, &self.without);
        self.holders.are_known(record.place().key)
            && !holders.is_empty()
            && holders.iter().all(|holder| self.has(holder, record, cx))
    }

    /// The tags that were sent at a wrong level, with the right one (SPLIT-6).
    fn misplaced(&self) -> BTreeMap<Id, u8> {
        let claimed = self.records.iter().filter_map(|Placed { record, shard }| {
            Some((
                shard.tag,
                self.claims.against(*shard, || self.acknowledgements.count(record.id()))?,
            ))
        });
        claimed.collect()
    }

    fn has(&self, holder: &Peer, record: &Record, cx: &Context) -> bool {
        self.acknowledgements.has(record.id(), cx.config.network.net(holder.address))
    }

    fn send(&self, job: &Job, opening: Opening, cx: &mut Context) {
        let misplaced = self.misplaced();
        let mut requests: BTreeMap<(Endpoint, u8), Vec<Record>> = BTreeMap::new();
        for Placed { record, shard } in &self.records {
            if misplaced.contains_key(&shard.tag) || self.waits.contains_key(&record.id()) {
                continue;
            }
            for holder in self.holders.of(shard.key(), &self.without) {
                if !self.has(&holder, record, cx) && !self.failed.contains(&holder.address) {
                    requests
                        .entry((holder.endpoint(), shard.level))
                        .or_default()
                        .push(record.clone());
                }
            }
        }
        for ((to, level), records) in requests {
            let (ring, without) = (records[0].ring(), self.without.clone());
            if opening == Opening::Store {
                cx.lanes.put(job, to, Store { ring, level, without, records });
            } else {
                let entries = records.iter().map(Record::entry).collect();
                cx.lanes.put(job, to, Offer { ring, level, without, entries });
            }
        }
    }
}

//! Getting records onto the disks of all of their holders, and collecting the acknowledgements.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::message::{Offer, Store};
use tagring_spec::{Code, Endpoint, Id, Millis, Net, Peer, Record, Ring};

use crate::context::{Context, Progress};
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::{Acknowledgements, Results, store_missing};
use crate::splitting::{self, Claims, Placed};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Storing {
    pub(super) records: Vec<Placed>,
    /// Whether to offer first, since the holders may well have the records already.
    offers: bool,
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
    pub(super) fn start(job: &Job, records: Vec<Record>, offers: bool, cx: &mut Context) -> Self {
        let ring = records.first().map_or(Ring::Storage, Record::ring);
        let records = splitting::place(ring, records, cx);
        cx.owners.find_holders(job, ring, records.iter().map(|placed| placed.shard.key()));
        Self { records, offers, ..Self::default() }
    }

    pub(super) fn on(&mut self, job: &Job, news: Progress, cx: &mut Context) {
        match news {
            Progress::Found(holders) => {
                self.holders = holders;
                self.send(job, self.offers, cx);
            }
            Progress::Ended(ended) => self.on_ended(&ended, cx),
        }
    }

    fn on_ended(&mut self, ended: &Ended, cx: &mut Context) {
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
            self.send(job, false, cx);
        }
    }

    /// Remembers the levels of the tags that were sent at a wrong one. Returns whether there were any.
    pub(super) fn learn_levels(&self, cx: &mut Context) -> bool {
        let misplaced = self.misplaced();
        for (&tag, &level) in &misplaced {
            splitting::learn(self.records[0].record.ring(), tag, level, cx);
        }
        !misplaced.is_empty()
    }

    /// How long the holders asked the sender to wait.
    pub(super) fn wait(&self, record: &Record) -> Millis {
        self.waits.get(&record.id()).copied().unwrap_or(0)
    }

    /// How many distinct hosts have acknowledged the record (PUB-3).
    pub(super) fn copies(&self, record: &Record) -> usize {
        self.acknowledgements.count(record.id())
    }

    pub(super) fn is_acknowledged(&self, id: Id, net: Net) -> bool {
        self.acknowledgements.has(id, net)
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
            let takers = || self.acknowledgements.count(record.id());
            Some((shard.tag, self.claims.against(*shard, takers)?))
        });
        claimed.collect()
    }

    fn has(&self, holder: &Peer, record: &Record, cx: &Context) -> bool {
        self.is_acknowledged(record.id(), cx.config.network.net(holder.address))
    }

    fn send(&self, job: &Job, offers: bool, cx: &mut Context) {
        let misplaced = self.misplaced();
        let mut requests: BTreeMap<(Endpoint, u8), Vec<Record>> = BTreeMap::new();
        for Placed { record, shard } in &self.records {
            if misplaced.contains_key(&shard.tag) || self.waits.contains_key(&record.id()) {
                continue;
            }
            for holder in self.holders.of(shard.key(), &self.without) {
                if !self.has(&holder, record, cx) && !self.failed.contains(&holder.address) {
                    let request = requests.entry((holder.endpoint(), shard.level));
                    request.or_default().push(record.clone());
                }
            }
        }
        for ((to, level), records) in requests {
            let (ring, without) = (records[0].ring(), self.without.clone());
            if offers {
                let entries = records.iter().map(Record::entry).collect();
                cx.lanes.put(job, to, Offer { ring, level, without, entries });
            } else {
                cx.lanes.put(job, to, Store { ring, level, without, records });
            }
        }
    }
}

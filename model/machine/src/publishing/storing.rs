//! Getting records onto the disks of all of their holders, and collecting the acknowledgements.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::message::{Mark, Reply, Store};
use tagring_spec::{Code, Endpoint, Id, Millis, Net, Peer, Receipt, Record, Ring};

use crate::context::{Context, Progress};
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::{Acknowledgements, Results};
use crate::roster::guess_holders;
use crate::splitting::{self, Claims, Placed};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Storing {
    pub(super) records: Vec<Placed>,
    /// At a relay: the origin's nonce, and the receipts that holders give for it. At the origin: no
    /// nonce, and the receipts that relays gave.
    nonce: Option<Id>,
    pub(super) receipts: Vec<Receipt>,
    holders: Holders,
    /// Whether the holders are not to be guessed again.
    has_missed: bool,
    /// The guessed hosts that said `not_holder`. Lookups may show that they are holders after all.
    misguessed: BTreeSet<IpAddr>,
    without: Vec<IpAddr>,
    acknowledgements: Acknowledgements,
    failed: BTreeSet<IpAddr>,
    /// The hosts that block a tag's records or have it at another level, after the tag's key.
    unwilling: BTreeSet<(Id, IpAddr)>,
    /// Those of them that dispute a learned level. They may be the honest ones (SPLIT-13).
    disputing: BTreeSet<IpAddr>,
    claims: Claims,
    /// The same, with the levels that came beside an `ok`, as from a decider that shelters.
    named: Claims,
    /// How long to wait for each record that a holder had no room for.
    waits: BTreeMap<Id, Millis>,
}

impl Storing {
    pub(super) fn start(
        job: &Job,
        records: Vec<Record>,
        nonce: Option<Id>,
        receipts: Vec<Receipt>,
        cx: &mut Context,
    ) -> Self {
        let ring = records.first().map_or(Ring::Storage, Record::ring);
        let storing = Self {
            records: splitting::place(ring, records, cx),
            nonce,
            receipts,
            ..Self::default()
        };
        guess_holders(job, ring, storing.keys().collect(), cx);
        storing
    }

    pub(super) fn on(&mut self, job: &Job, news: Progress, cx: &mut Context) {
        match news {
            Progress::Found(holders) => {
                self.holders = holders;
                let misguessed = std::mem::take(&mut self.misguessed);
                self.failed.retain(|host| !misguessed.contains(host));
                if !self.disputing.is_disjoint(&misguessed) {
                    (self.claims, self.unwilling, self.disputing) = Default::default();
                }
                if self.nonce.is_none() {
                    self.count_receipts(cx);
                }
                self.send(job, cx);
            }
            Progress::Ended(ended) => self.on_ended(&ended, cx),
        }
    }

    /// If a guessed host has failed or refused, guesses once more or makes lookups (ROSTER-9).
    pub(super) fn correct_guess(&mut self, job: &Job, cx: &mut Context) {
        if !self.holders.is_guess
            || self.failed_holders().is_empty() && self.unwilling_hosts().is_empty()
        {
            return;
        }
        // All may have been superseded since the holder refused.
        let Some(ring) = self.records.first().map(|placed| placed.record.ring()) else { return };
        // After two failures a relay is out of time, and leaves the rest to the origin.
        if !self.misguessed.is_empty() || self.has_missed && self.nonce.is_none() {
            cx.owners.find_holders(job, ring, self.keys());
        } else if !self.has_missed {
            guess_holders(job, ring, self.keys().collect(), cx);
        }
        self.has_missed = true;
    }

    /// Takes each receipt that is from a true holder for an acknowledgement (PUB-3).
    fn count_receipts(&mut self, cx: &Context) {
        let shards: BTreeMap<Mark, _> =
            self.records.iter().map(|p| (Mark::from(&p.record), p.shard)).collect();
        let mut holders = BTreeMap::new();
        for receipt in self.receipts.iter().filter(|receipt| receipt.ring == Ring::Storage) {
            let is_signer = |holder: &Peer| {
                holder.url == receipt.holder.url
                    && holder.address.to_canonical() == receipt.address.to_canonical()
            };
            for mark in &receipt.entries {
                if let Some(shard) = shards.get(mark).filter(|shard| shard.level == receipt.level)
                    && holders
                        .entry(shard)
                        .or_insert_with(|| self.holders.of(shard.key(), &[]))
                        .iter()
                        .any(is_signer)
                {
                    self.acknowledgements.insert(mark.id, cx.config.network.net(receipt.address));
                }
            }
        }
    }

    fn on_ended(&mut self, ended: &Ended, cx: &mut Context) {
        let (results, Some(address)) = (Results::of(ended), ended.to.address) else { return };
        self.acknowledgements.add(ended, &results, cx);
        self.claims.add(&ended.to.url, &results.levels);
        if results.failed {
            self.failed.insert(address);
        }
        if results.is_no_holder && self.holders.is_guess {
            self.misguessed.insert(address);
        }
        if let Some(Reply::Results(reply)) = ended.message() {
            self.named.add(&ended.to.url, &reply.levels);
            // A longer one would only take the room of other holders' receipts.
            let fits = |receipt: &&Receipt| receipt.entries.len() <= ended.request.items();
            self.receipts.extend(reply.receipts.iter().find(fits).cloned());
        }
        for &(entry, code) in &results.refused {
            if code == Code::Full {
                let wait = self.waits.entry(entry.id).or_default();
                *wait = results.retry_ms.max(*wait);
            } else {
                self.unwilling.insert((entry.key, address));
                if code == Code::WrongLevel && self.is_at_learned_level(entry.key) {
                    self.disputing.insert(address);
                }
            }
        }
        // Only true holders are told of a split, so a host that knows of none may have been misguessed.
        if self.holders.is_guess && self.disputing.contains(&address) {
            self.misguessed.insert(address);
            self.failed.insert(address);
        }
    }

    /// Sends to the hosts that stand in for those that failed. At least one true holder is never
    /// passed over, so that readers can find the record (PUB-8). One that is full has not failed
    /// (FAIR-5), and one that blocks has (SEC-4).
    pub(super) fn pass_over_failures(&mut self, job: &Job, cx: &mut Context) {
        if self.holders.is_guess {
            return self.correct_guess(job, cx);
        }
        let unwilling = self.unwilling_hosts().into_iter();
        self.failed.extend(unwilling.filter(|host| !self.disputing.contains(host)));
        let room = cx.copies() - 1 - self.without.len();
        let new: Vec<IpAddr> = self.failed_holders().into_iter().take(room).collect();
        if new.is_empty() {
            return;
        }
        self.without.extend(new);
        // A walk ends at `copies` zones, and the failed hosts may have been all it met of one.
        let is_short =
            |key| self.holders.are_known(key) && !self.holders.are_long_enough(key, &self.without);
        if self.keys().any(is_short) {
            let ring = self.records[0].record.ring();
            cx.owners.find_holders_without(job, ring, self.keys(), &self.without);
        } else {
            self.send(job, cx);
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

    /// The level that the most holders named for a record that was sent at level 0 (SPLIT-15).
    pub(super) fn named_level(&self, record: &Record) -> Option<u8> {
        let shard = self.records.iter().find(|placed| placed.record == *record)?.shard;
        if shard.level > 0 || record.ring() == Ring::Relay {
            return None;
        }
        self.named.against(shard, || 0)
    }

    /// Liars may have named such a level.
    pub(super) fn is_at_learned_level(&self, tag: Id) -> bool {
        self.records.iter().any(|placed| placed.shard.tag == tag && placed.shard.level > 0)
    }

    /// Whether a holder of level 0 has taken a record.
    pub(super) fn has_reached_a_decider(&self) -> bool {
        self.records.iter().any(|placed| placed.shard.level == 0 && self.copies(&placed.record) > 0)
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

    /// Whether the ring has no host besides those that have acknowledged the record.
    pub(super) fn lacks_hosts(&self, record: &Record, cx: &Context) -> bool {
        let Some(placed) = self.records.iter().find(|placed| placed.record == *record) else {
            return false;
        };
        let holders = self.holders.of(placed.shard.key(), &[]);
        self.holders.are_known(placed.shard.key())
            && holders.len() < cx.copies()
            && holders.iter().all(|holder| self.has(holder, record, cx))
    }

    fn keys(&self) -> impl Iterator<Item = Id> {
        self.records.iter().map(|placed| placed.shard.key())
    }

    /// The hosts that have failed, and have yet to be passed over. One that was only guessed need not be.
    fn failed_holders(&self) -> BTreeSet<IpAddr> {
        let keys: BTreeSet<Id> = self.keys().filter(|_| !self.failed.is_empty()).collect();
        let holders = keys.into_iter().flat_map(|key| self.holders.of(key, &self.without));
        holders.map(|peer| peer.address).filter(|address| self.failed.contains(address)).collect()
    }

    /// Those that refuse a tag although it was sent at the right level.
    fn unwilling_hosts(&self) -> Vec<IpAddr> {
        let misplaced = self.misplaced();
        let unwilling = self.unwilling.iter().filter(|(tag, _)| !misplaced.contains_key(tag));
        unwilling.map(|&(_, address)| address).collect()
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

    fn send(&self, job: &Job, cx: &mut Context) {
        let misplaced = self.misplaced();
        let mut requests: BTreeMap<(Endpoint, u8), Vec<Record>> = BTreeMap::new();
        for Placed { record, shard } in &self.records {
            if misplaced.contains_key(&shard.tag) || self.waits.contains_key(&record.id()) {
                continue;
            }
            for (_, holder) in self.holders.with_listed(shard.key(), &self.without) {
                if !self.has(&holder, record, cx) && !self.failed.contains(&holder.address) {
                    let request = requests.entry((holder.endpoint(), shard.level));
                    request.or_default().push(record.clone());
                }
            }
        }
        for ((to, level), records) in requests {
            let (ring, without) = (records[0].ring(), self.without.clone());
            let nonces = self.nonce.map_or(Vec::new(), |nonce| vec![Some(nonce); records.len()]);
            cx.lanes.put(job, to, Store { ring, level, without, records, nonces });
        }
    }
}

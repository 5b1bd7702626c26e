//! Watches every step for the safety promise: a stored record is on `copies` disks, less those lost.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tagring_machine::Disk;
use tagring_machine::disk::Shelf;
use tagring_spec::local::{Call, PublishCall};
use tagring_spec::{Id, Millis, Record, Ring};

use super::{Applications, Changes};
use crate::network::Network;

const HELD: Shelf = Shelf::Held(Ring::Storage);

#[derive(Default)]
pub struct Ledger {
    pub(super) accepted: u64,
    pub(super) acknowledged: u64,
    pub(super) lost: BTreeSet<Id>,
    pub(super) budget_reached: u64,
    pub(super) changes: Changes,
    pub(super) applications: Applications,
    /// The posts that have been published again after a restore.
    pub(super) repeated: Vec<PublishCall>,
    /// The first breach of the promise.
    pub breach: Option<String>,
    /// The newest stored version of each record.
    stored: BTreeMap<Id, Record>,
    /// By origin: what it has accepted and not yet seen stored.
    waiting: BTreeMap<usize, BTreeMap<Id, Record>>,
    /// By host: the IDs that it held after its last step.
    held: BTreeMap<usize, Vec<Id>>,
    /// The IDs that lost hosts held. A receipt for one may outlive its only copy.
    bereft: BTreeSet<Id>,
    revisions: FxHashMap<usize, (u64, usize, usize)>,
    /// Hosts whose disks no longer count.
    gone: BTreeSet<usize>,
    /// Losses since every stored record last had all of its copies.
    losses: usize,
}

impl Ledger {
    /// Makes a call, and notes what it put in the outbox.
    pub fn call(&mut self, network: &mut Network, host: usize, call: Call) {
        let before: Vec<Record> = network.hosts[host].disk.records(Shelf::Own).cloned().collect();
        network.call(host, call);
        network.answers.clear();
        let own = network.hosts[host].disk.records(Shelf::Own);
        for record in
            own.filter(|record| record.ring() == Ring::Storage && !before.contains(record))
        {
            self.accepted += 1;
            self.waiting.entry(host).or_default().insert(record.id(), record.clone());
        }
    }

    pub fn run_for(&mut self, network: &mut Network, time: Millis) {
        let until = network.now() + time;
        while let Some(host) = network.advance(until) {
            self.observe(network, host);
        }
        self.changes.observe(network);
        self.applications.read_events(network);
    }

    /// How many more losses the promise allows now.
    pub fn budget(&mut self, network: &Network) -> usize {
        let copies = usize::from(network.hosts[0].config.network.copies);
        // A host that is leaving may still acknowledge or be counted on, so its loss is not yet made good.
        let departed = self.gone.iter().all(|&host| network.hosts[host].machine.is_none());
        if departed
            && self.waiting_is_safe(network)
            && self.stored.values().all(|record| self.copies(network, record) >= copies)
        {
            self.losses = 0;
        }
        copies - 1 - self.losses
    }

    /// Notes that a host has lost its disk, or is going `for_good`.
    pub fn lose(&mut self, network: &Network, host: usize, for_good: bool) {
        self.losses += 1;
        self.waiting.remove(&host);
        self.gone.extend(for_good.then_some(host));
        let ids = self.held.remove(&host).unwrap_or_default();
        self.bereft.extend(&ids);
        let fewest = ids.into_iter().filter_map(|id| self.check(network, id)).min();
        self.budget_reached += u64::from(fewest == Some(1));
    }

    /// The hosts that have a stored post of this tag on disk.
    pub(super) fn hosts_with(&self, network: &Network, tag: &str) -> Vec<usize> {
        let Some(record) = self.stored.values().find(|record| record.tag.as_str() == tag) else {
            return Vec::new();
        };
        (0..network.hosts.len()).filter(|&host| self.has(network, host, record)).collect()
    }

    pub(super) fn stored(&self) -> impl Iterator<Item = &Record> {
        self.stored.values()
    }

    /// Records of surviving origins that are not stored.
    pub(super) fn waiting(&self) -> impl Iterator<Item = &Record> {
        self.waiting.values().flat_map(BTreeMap::values)
    }

    fn observe(&mut self, network: &Network, host: usize) {
        let disk = &network.hosts[host].disk;
        if self.revisions.insert(host, disk.revision()) == Some(disk.revision()) {
            return;
        }
        let mut touched = Vec::new();
        if let Some(waiting) = self.waiting.get_mut(&host) {
            for (id, record) in waiting.extract_if(.., |&id, _| disk.retry(id).is_none()) {
                self.acknowledged += 1;
                // The origin may have signed the statement again, after a wrong clock or a restore.
                let last =
                    disk.get(Shelf::Own, id).filter(|last| last.statement == record.statement);
                self.stored.insert(id, last.unwrap_or(record));
                touched.push(id);
            }
        }
        let held = self.held.entry(host).or_default();
        if !disk.records(HELD).map(Record::id).eq(held.iter().copied()) {
            touched.extend(held.iter().filter(|&&id| disk.get(HELD, id).is_none()));
            *held = disk.records(HELD).map(Record::id).collect();
        }
        for id in touched {
            self.check(network, id);
        }
    }

    /// An origin may hold an acknowledgement from a host that has since been lost. Until such a
    /// record has all its copies again, that loss still counts against it.
    fn waiting_is_safe(&self, network: &Network) -> bool {
        let copies = usize::from(network.hosts[0].config.network.copies);
        self.waiting().all(|record| match self.copies(network, record) {
            0 => !self.bereft.contains(&record.id()),
            found => found >= copies,
        })
    }

    /// Returns the number of copies, if the record is stored.
    fn check(&mut self, network: &Network, id: Id) -> Option<usize> {
        let record = self.stored.get(&id)?;
        let (found, due) = (
            self.copies(network, record),
            usize::from(network.hosts[0].config.network.copies) - self.losses,
        );
        if found < due {
            let losses = self.losses;
            self.breach.get_or_insert(format!(
                "the stored {record:?} is on {found} disks, and {losses} have been lost"
            ));
        }
        self.lost.extend((found == 0).then_some(id));
        Some(found)
    }

    fn copies(&self, network: &Network, record: &Record) -> usize {
        (0..network.hosts.len()).filter(|&host| self.has(network, host, record)).count()
    }

    fn has(&self, network: &Network, host: usize, record: &Record) -> bool {
        !self.gone.contains(&host)
            && covers(network.hosts[host].disk.get(HELD, record.id()).as_ref(), record)
    }
}

/// Whether `held` is this record or a later one. An equal version alone could be another statement.
pub(super) fn covers(held: Option<&Record>, record: &Record) -> bool {
    held.is_some_and(|held| held == record || held.version > record.version)
}

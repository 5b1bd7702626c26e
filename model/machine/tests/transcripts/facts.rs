//! What can be said of one host, from its disk and its positions, and how that has changed.

use std::collections::BTreeMap;

use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Disk, Machine};
use tagring_spec::Ring;

use crate::notation::{Names, point, time};

/// By subject: what to say while the fact holds, and what once it has ended, if anything.
#[derive(Default)]
pub(crate) struct Facts(BTreeMap<String, (String, Option<String>)>);

impl Facts {
    pub(crate) fn of(machine: &Machine, disk: &MemoryDisk, names: &mut Names) -> Self {
        let mut facts = Self::default();
        for ring in Ring::ALL {
            facts.of_positions(ring, machine, names);
            facts.of_ring(ring, disk, names);
        }
        facts.of_client(disk, names);
        facts
    }

    /// What has ended, and what is new, since `before`.
    pub(crate) fn since(&self, before: &Self) -> Vec<String> {
        let ended = before.0.iter().filter(|(subject, _)| !self.0.contains_key(*subject));
        let new = self.0.iter().filter(|(subject, fact)| before.0.get(*subject) != Some(fact));
        let ended = ended.filter_map(|(_, (_, end))| end.clone());
        ended.chain(new.map(|(_, (fact, _))| fact.clone())).collect()
    }

    fn of_positions(&mut self, ring: Ring, machine: &Machine, names: &Names) {
        for position in machine.positions(ring).filter(|position| position.is_joined()) {
            let (id, index) = (position.own().id, position.own().index);
            let at = match index {
                0 => format!("on the {ring} ring"),
                _ => format!("on the {ring} ring, as {} at {}", names.name(&id), point(id)),
            };
            let predecessor = position.predecessor().map_or("null".into(), |p| names.name(&p.id));
            let successors = names.hosts(position.successors());
            let fact = format!("has predecessor={predecessor} successors={successors} {at}");
            self.add(format!("1 {ring} {index}"), fact, Some(format!("is not joined {at}")));
        }
    }

    fn of_ring(&mut self, ring: Ring, disk: &MemoryDisk, names: &mut Names) {
        for record in disk.records(Shelf::Held(ring)) {
            let (text, id) = (names.record(record), names.name(&record.id()));
            self.add(format!("2 {id}"), format!("holds {text}"), Some(format!("drops {text}")));
        }
        for (key, split) in disk.splits(ring) {
            let of = format!("of {} on the {ring} ring", names.name(&key));
            let fact = format!("keeps the split {{{}}} {of}", names.print(&split));
            self.add(format!("3 {of}"), fact, Some(format!("forgets the split {of}")));
        }
        let indices = disk.indices(ring);
        if !indices.is_empty() {
            let fact = format!("chooses the indices {} on the {ring} ring", names.print(&indices));
            self.add(format!("0 {ring}"), fact, None);
        }
    }

    fn of_client(&mut self, disk: &MemoryDisk, names: &mut Names) {
        for record in disk.records(Shelf::Own) {
            let Some(retry) = disk.retry(record.id()) else { continue };
            let (text, id) = (names.record(record), names.name(&record.id()));
            let fact = match retry.failures {
                0 => format!("has {text} in its outbox"),
                _ => format!("has {text} in its outbox, due at {}", time(retry.due)),
            };
            self.add(format!("4 {id}"), fact, Some(format!("takes {text} out of its outbox")));
        }
        for follow in disk.follows(None, usize::MAX) {
            let tag = follow.tag;
            let end = format!("no longer follows #{tag}");
            self.add(format!("5 {tag}"), format!("follows #{tag}"), Some(end));
        }
        for (number, event) in disk.events(0, usize::MAX) {
            let fact = format!("makes an event of {}", names.record(&event.record));
            self.add(format!("6 {number:9}"), fact, None);
        }
    }

    fn add(&mut self, subject: String, fact: String, end: Option<String>) {
        self.0.insert(subject, (fact, end));
    }
}

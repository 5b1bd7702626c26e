//! The records of one scripted holder.

use std::collections::BTreeMap;

use tagring_spec::digest::{Digest, Entry, Place, Range};
use tagring_spec::message::{Arrivals, Changes, History, Mark, Page, Selection};
use tagring_spec::{Id, Millis, Record, Ring};

/// The newest version of each record, with its number in the order of arrival.
#[derive(Default)]
pub struct Store {
    records: BTreeMap<Place, (u64, Record)>,
    arrivals: u64,
}

impl Store {
    pub fn merge(&mut self, record: &Record) {
        if !self.has(&record.entry()) {
            self.arrivals += 1;
            self.records.insert(record.place(), (self.arrivals, record.clone()));
        }
    }

    pub fn remove(&mut self, record: &Record) {
        self.records.remove(&record.place());
    }

    /// Whether it has this version or a higher one.
    pub fn has(&self, entry: &Entry) -> bool {
        self.records.get(&entry.place()).is_some_and(|(_, held)| held.version >= entry.version)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(|(_, record)| record)
    }

    pub(super) fn expire(&mut self, now: Millis) {
        self.records.retain(|_, (_, record)| !record.expired(now));
    }

    pub fn drop_later_than(&mut self, version: Millis) {
        self.records.retain(|_, (_, record)| record.version <= version);
    }

    pub(super) fn digest(&self, ring: Ring, range: &Range, since: Millis) -> Digest {
        let inside = self.records.range(range.first..=range.last).map(|(_, (_, record))| record);
        let counted = inside.filter(|record| record.ring() == ring && record.version >= since);
        counted.map(|record| Digest::of(record.id(), record.version)).sum()
    }

    pub(super) fn fetch(&self, ids: &[Id]) -> Vec<Record> {
        let wanted =
            |record: &&Record| record.ring() == Ring::Storage && ids.contains(&record.id());
        self.records().filter(wanted).cloned().collect()
    }

    pub(super) fn history(&self, query: &History, page_size: usize) -> Page {
        let mut records: Vec<Record> = (self.selected(&query.selection))
            .map(|(_, record)| record.clone())
            .filter(|record| query.before.is_none_or(|before| Mark::from(record) < before))
            .collect();
        records.sort_by_key(|record| std::cmp::Reverse(Mark::from(record)));
        let limit = query.selection.limit.min(page_size);
        let more = records.len() > limit;
        records.truncate(limit);
        Page { records, more, ..Page::default() }
    }

    /// All scripted holders read one another's cursors, so that a subscriber which mixes them up
    /// misses records.
    pub(super) fn changes(&self, query: &Changes, page_size: usize) -> Arrivals {
        let issued = query.cursor.as_ref().and_then(|text| text.strip_prefix("at ")?.parse().ok());
        let after: u64 = issued.unwrap_or(0);
        let mut later: Vec<_> =
            self.selected(&query.selection).filter(|(arrival, _)| *arrival > after).collect();
        later.sort_by_key(|(arrival, _)| *arrival);
        let limit = query.selection.limit.min(page_size);
        let more = later.len() > limit;
        later.truncate(limit);
        let cursor = format!("at {}", later.last().map_or(after, |(arrival, _)| *arrival));
        Arrivals {
            records: later.iter().map(|(_, record)| record.clone()).collect(),
            cursor,
            more,
            split: None,
        }
    }

    fn selected(&self, selection: &Selection) -> impl Iterator<Item = &(u64, Record)> {
        let key = Ring::Storage.key(&selection.tag);
        let Range { first, last } = Range::of_keys(key, key);
        let tagged = self.records.range(first..=last).map(|(_, arrival)| arrival);
        tagged.filter(|(_, record)| record.version >= selection.since)
    }
}

//! A disk in memory, for the checker and the simulator. It is plain enough to be the oracle of the
//! node's SQLite one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use tagring_spec::digest::{Digest, Place, Range};
use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::message::Mark;
use tagring_spec::{Domain, Endpoint, Id, Millis, Record, Ring, Shard, Tag};

use super::effects::{Disk, Event, Follow, Kept, Note, Retry, Shelf, Span, UNKNOWN, era};
use super::payer::registered;
use super::roster::{Listed, Roster};

/// A [`Disk`] that can be cloned, compared and hashed. Clones share their contents until a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryDisk(Arc<Contents>);

/// The fields are public so that a model can hide one by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Contents {
    /// Each with its arrival.
    pub records: BTreeMap<(Shelf, Id), (u64, Record)>,
    pub last_arrival: u64,
    pub unknown: BTreeSet<Id>,
    pub notes: BTreeMap<(Note, Id), Millis>,
    pub outbox: BTreeMap<Id, Retry>,
    pub follows: BTreeMap<Tag, Follow>,
    pub events: BTreeMap<u64, Event>,
    pub last_event: u64,
    pub contacts: BTreeMap<Ring, Vec<Endpoint>>,
    pub splits: BTreeMap<(Ring, Id), Kept>,
    pub indices: [Vec<u8>; 2],
    /// Simulated hosts may share one.
    pub roster: Arc<Roster>,
}

impl Deref for MemoryDisk {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.0
    }
}

impl DerefMut for MemoryDisk {
    fn deref_mut(&mut self) -> &mut Contents {
        Arc::make_mut(&mut self.0)
    }
}

impl MemoryDisk {
    /// The records on a shelf, in order of ID.
    pub fn records(&self, shelf: Shelf) -> impl Iterator<Item = &Record> + Clone {
        self.shelf(shelf).map(|(_, record)| record)
    }

    /// Differs whenever a record has been put or removed, or the outbox has shrunk.
    pub fn revision(&self) -> (u64, usize, usize) {
        (self.last_arrival, self.records.len(), self.outbox.len())
    }

    fn shelf(&self, shelf: Shelf) -> impl Iterator<Item = &(u64, Record)> + Clone {
        self.records.range((shelf, Id::ZERO)..=(shelf, Id::MAX)).map(|(_, stored)| stored)
    }

    fn held(&self, ring: Ring, range: Range, since: Millis) -> impl Iterator<Item = &Record> {
        self.records(Shelf::Held(ring))
            .filter(move |r| range.contains(r.place()) && r.version >= since)
    }

    fn sizes(&self, ring: Ring, Range { first, last }: Range) -> BTreeMap<Id, u64> {
        let shard = |place: Place| Shard::of(place.key, MAX_LEVEL, place.id).range();
        let range = Range { first: shard(first).first, last: shard(last).last };
        summed(self.held(ring, range, 0).map(|record| (record.place().key, record.size())))
    }
}

fn is_under(record: &Record, payer: &str) -> bool {
    let domain = &record.origin.domain;
    domain.as_str().ends_with(payer) && registered(domain) == payer
}

fn summed<K: Ord>(sizes: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    sizes.for_each(|(key, size)| *sums.entry(key).or_default() += size);
    sums
}

fn first_by<T, K: Ord>(items: impl Iterator<Item = T>, limit: usize, key: fn(&T) -> K) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by_key(key);
    items.truncate(limit);
    items
}

impl Disk for MemoryDisk {
    fn get(&self, shelf: Shelf, id: Id) -> Option<Record> {
        self.records.get(&(shelf, id)).map(|(_, record)| record.clone())
    }

    fn put(&mut self, shelf: Shelf, record: Record, arrival: u64) {
        self.remove(shelf, record.id());
        self.last_arrival = self.last_arrival.max(arrival);
        self.records.insert((shelf, record.id()), (arrival, record));
    }

    fn remove(&mut self, shelf: Shelf, id: Id) {
        self.records.remove(&(shelf, id));
        if shelf == Shelf::STORED {
            self.unknown.remove(&id);
        }
    }

    fn count(&self, ring: Ring) -> u64 {
        self.shelf(Shelf::Held(ring)).count() as u64
    }

    fn last_arrival(&self) -> u64 {
        self.last_arrival
    }

    fn expire(&mut self, ring: Ring, since: Millis) {
        let Contents { records, outbox, unknown, .. } = &mut **self;
        records.retain(|_, (_, record)| record.ring() != ring || record.version >= since);
        outbox.retain(|&id, _| records.contains_key(&(Shelf::Own, id)));
        unknown.retain(|&id| records.contains_key(&(Shelf::STORED, id)));
    }

    fn set_known(&mut self, id: Id, is_known: bool) {
        if is_known {
            self.unknown.remove(&id);
        } else if self.records.contains_key(&(Shelf::STORED, id)) {
            self.unknown.insert(id);
        }
    }

    fn unknown(&self, first: Id, limit: usize) -> Vec<Id> {
        self.unknown.range(first..).take(limit).copied().collect()
    }

    fn in_range(&self, ring: Ring, range: Range, since: Millis, limit: usize) -> Vec<Record> {
        first_by(self.held(ring, range, since), limit, |r| r.place()).into_iter().cloned().collect()
    }

    fn nth_place(&self, ring: Ring, range: Range, since: Millis, skip: u64) -> Option<Place> {
        let places = self.held(ring, range, since).map(Record::place);
        first_by(places, usize::MAX, |&place| place).get(skip as usize).copied()
    }

    fn digest(&self, ring: Ring, range: Range, since: Millis) -> Digest {
        self.held(ring, range, since).map(|record| Digest::of(record.id(), record.version)).sum()
    }

    fn newest(&self, key: Id, since: Millis, before: Option<Mark>, limit: usize) -> Vec<Record> {
        let of_tag = self.held(Ring::Storage, Range::of_keys(key, key), since).cloned();
        let earlier =
            of_tag.filter(|record| before.is_none_or(|before| Mark::from(record) < before));
        first_by(earlier, limit, |record| std::cmp::Reverse(Mark::from(record)))
    }

    fn arrivals(&self, key: Id, since: Millis, after: u64, limit: usize) -> Vec<(u64, Record)> {
        let later = self.shelf(Shelf::STORED).filter(|(arrival, record)| {
            *arrival > after && record.place().key == key && record.version >= since
        });
        first_by(later.cloned(), limit, |(arrival, _)| *arrival)
    }

    fn versions(&self, shelf: Shelf, key: Id, span: Span, limit: usize) -> Vec<(Id, Millis)> {
        let fits = |r: &&Record| r.place().key == key && (span.0..span.1).contains(&r.version);
        let versions = self.records(shelf).filter(fits).map(|r| (r.id(), r.version));
        first_by(versions, limit, |&(id, version)| (version, id))
    }

    fn size(&self, ring: Ring, range: Range) -> u64 {
        self.sizes(ring, range).values().sum()
    }

    fn size_before(&self, ring: Ring, since: Millis) -> u64 {
        self.records(Shelf::Held(ring))
            .filter(|record| record.version < since)
            .map(Record::size)
            .sum()
    }

    fn largest(&self, ring: Ring, range: Range) -> Option<(u64, Id)> {
        self.sizes(ring, range).into_iter().map(|(key, size)| (size, key)).max()
    }

    fn usage(&self, shelf: Shelf) -> Vec<(Millis, u64)> {
        let sizes = self.records(shelf).map(|r| (era(r.ring(), r.version), r.size()));
        summed(sizes).into_iter().collect()
    }

    fn share(&self, ring: Ring, payer: &str) -> u64 {
        let pays = |record: &&Record| match self.unknown.contains(&record.id()) {
            true => payer == UNKNOWN,
            false => is_under(record, payer),
        };
        self.records(Shelf::Held(ring)).filter(pays).map(Record::size).sum()
    }

    fn received(&self, payer: &str) -> (u64, u64) {
        let all = self.records(Shelf::Inbox).chain(self.events.values().map(|event| &event.record));
        let own = all.clone().filter(|record| is_under(record, payer));
        (own.map(Record::size).sum(), all.map(Record::size).sum())
    }

    fn note(&self, kind: Note, id: Id) -> Option<Millis> {
        self.notes.get(&(kind, id)).copied()
    }

    fn set_note(&mut self, kind: Note, id: Id, time: Option<Millis>) {
        match time {
            Some(time) => self.notes.insert((kind, id), time),
            None => self.notes.remove(&(kind, id)),
        };
    }

    fn expire_notes(&mut self, kind: Note, time: Millis, keep: usize) -> Vec<Id> {
        let all = self.notes.range((kind, Id::ZERO)..=(kind, Id::MAX));
        let kept = all.map(|(&(_, id), &then)| (then, id)).filter(|&(then, _)| then >= time);
        let oldest = first_by(kept, keep, |&note| std::cmp::Reverse(note)).pop();
        let is_old = |&(of, id): &(Note, Id), then: &mut Millis| {
            of == kind && oldest.is_none_or(|oldest| (*then, id) < oldest)
        };
        self.notes.extract_if(.., is_old).map(|((_, id), _)| id).collect()
    }

    fn next_split(&self, ring: Ring, first: Id) -> Option<(Id, Kept)> {
        let (&(_, tag), &kept) = self.splits.range((ring, first)..=(ring, Id::MAX)).next()?;
        Some((tag, kept))
    }

    fn splits_len(&self, ring: Ring) -> u64 {
        self.splits.range((ring, Id::ZERO)..=(ring, Id::MAX)).count() as u64
    }

    fn set_split(&mut self, ring: Ring, tag: Id, kept: Option<Kept>) {
        match kept {
            Some(kept) => self.splits.insert((ring, tag), kept),
            None => self.splits.remove(&(ring, tag)),
        };
    }

    fn indices(&self, ring: Ring) -> Vec<u8> {
        self.indices[ring as usize].clone()
    }

    fn set_indices(&mut self, ring: Ring, indices: Vec<u8>) {
        self.indices[ring as usize] = indices;
    }

    fn own_about(&self, uri_hash: Id) -> Vec<Record> {
        let about = self.records(Shelf::Own).filter(|r| r.statement.uri_hash() == Some(uri_hash));
        first_by(about.cloned(), usize::MAX, |record| record.tag.clone())
    }

    fn own_after(&self, time: Millis) -> Vec<Record> {
        self.records(Shelf::Own).filter(|record| record.version > time).cloned().collect()
    }

    fn schedule(&mut self, id: Id, retry: Option<Retry>) {
        match retry {
            Some(retry) => self.outbox.insert(id, retry),
            None => self.outbox.remove(&id),
        };
    }

    fn retry(&self, id: Id) -> Option<Retry> {
        self.outbox.get(&id).copied()
    }

    fn due(&self, now: Millis, except: &[Id], limit: usize) -> Vec<Record> {
        let due =
            self.outbox.iter().map(|(&id, retry)| (retry.due, id)).filter(|&(due, _)| due <= now);
        let in_order = first_by(due, usize::MAX, |&entry| entry).into_iter();
        let records = in_order.filter_map(|(_, id)| self.get(Shelf::Own, id));
        records.filter(|record| !except.contains(&record.place().key)).take(limit).collect()
    }

    fn outbox_len(&self) -> u64 {
        self.outbox.len() as u64
    }

    fn hasten(&mut self, time: Millis) {
        self.outbox.values_mut().filter(|retry| retry.due > time).for_each(|retry| retry.due = 0);
    }

    fn fewest_copies(&self) -> Option<u8> {
        let is_post = |id| self.get(Shelf::Own, id).is_some_and(|r| r.ring() == Ring::Storage);
        let tried = self.outbox.iter().filter(|&(&id, retry)| retry.failures > 0 && is_post(id));
        tried.map(|(_, retry)| retry.copies).min()
    }

    fn follow(&self, tag: &Tag) -> Option<Follow> {
        self.follows.get(tag).cloned()
    }

    fn follows(&self, after: Option<&Tag>, limit: usize) -> Vec<Follow> {
        self.follows
            .values()
            .filter(|follow| Some(&follow.tag) > after)
            .take(limit)
            .cloned()
            .collect()
    }

    fn set_follow(&mut self, tag: &Tag, follow: Option<Follow>) {
        match follow {
            Some(follow) => self.follows.insert(tag.clone(), follow),
            None => self.follows.remove(tag),
        };
    }

    fn forget(&mut self, keys: &[Id]) {
        self.records
            .retain(|&(on, _), (_, r)| on != Shelf::Inbox || !keys.contains(&r.place().key));
    }

    fn add_event(&mut self, number: u64, event: Event) {
        self.last_event = number;
        self.events.insert(number, event);
    }

    fn events(&self, after: u64, limit: usize) -> Vec<(u64, Event)> {
        let later = self.events.range(after + 1..).take(limit);
        later.map(|(&number, event)| (number, event.clone())).collect()
    }

    fn last_event(&self) -> u64 {
        self.last_event
    }

    fn expire_events(&mut self, time: Millis) {
        self.events.retain(|_, event| event.time >= time);
    }

    fn contacts(&self, ring: Ring) -> Vec<Endpoint> {
        self.contacts.get(&ring).cloned().unwrap_or_default()
    }

    fn set_contacts(&mut self, ring: Ring, contacts: Vec<Endpoint>) {
        self.contacts.insert(ring, contacts);
        self.contacts.retain(|_, contacts| !contacts.is_empty());
    }

    fn roster(&self) -> &Roster {
        &self.0.roster
    }

    fn set_entry(&mut self, domain: &Domain, listed: Option<Listed>) {
        Arc::make_mut(&mut self.roster).set(domain, listed);
    }
}

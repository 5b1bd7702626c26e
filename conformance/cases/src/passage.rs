//! Bringing any records to a node by any door, and checking all that comes of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tagring_spec::digest::Range;
use tagring_spec::limits::{MAX_BATCH, MAX_TAGS_PER_CALL};
use tagring_spec::message::Outcome;

use super::contents::*;
use super::holders::newest_first;
use super::records::Door::{self, Changes, Deliver, History, Publish, Store};
use super::support::*;

/// Of more tags than this, only a sample is read one by one.
const READ_TAGS: usize = 32;

pub(super) struct Passage {
    pub(super) door: Door,
    /// Each tag in use. At a relay it has one subscriber.
    tags: BTreeMap<Tag, Option<Who>>,
    /// The valid records that have been brought.
    pub(super) brought: Vec<Record>,
}

impl Door {
    /// The requirement that has a node take a valid record.
    pub(super) fn duty(self) -> &'static str {
        match self {
            Store(_) => "STORE-1",
            Publish => "RELAY-1",
            Deliver => "SUB-4",
            History => "HIST-5",
            Changes => "SUB-7",
        }
    }

    /// A new record of this origin, of the kind that comes by this door.
    pub(super) fn record_of(self, t: &Rig, origin: Who, tag: &Tag) -> Record {
        let post = || Statement::Post { uri: t.uri(origin) };
        let statement = if self == Store(Ring::Relay) { Statement::Subscription } else { post() };
        t.sign(origin, statement, tag, t.now())
    }

    /// Whether records come in a request, and so get a result.
    pub(super) fn has_results(self) -> bool {
        !matches!(self, History | Changes)
    }

    /// The request at a door that has results, and its usual sender.
    pub(super) fn request(self, t: &Rig, level: u8, records: &[Record]) -> (Who, Request) {
        let (first, all) = (&records[0], records.to_vec());
        match self {
            Publish => (t.origin(first), wire::Publish { level, records: all, nonce: None }.into()),
            Store(_) => (Visitor, wire::Store { level, ..t.store_request(records, &[]) }.into()),
            _ => (Visitor, wire::Deliver::from(all).into()),
        }
    }
}

impl Passage {
    /// For a node that the case has started.
    pub(super) fn new(door: Door) -> Self {
        Self { door, tags: BTreeMap::new(), brought: Vec::new() }
    }

    /// Starts the node among so few peers that all of them hold every tag.
    pub(super) fn open(t: &Rig, door: Door, peers: usize) -> Check<Self> {
        if matches!(door, Store(_) | Publish) { t.member(peers) } else { t.client(peers) }?;
        Ok(Self::new(door))
    }

    /// A new tag whose records the node takes by this door.
    pub(super) fn tag(&mut self, t: &Rig) -> Check<Tag> {
        let tag = t.tag();
        self.admit(t, std::slice::from_ref(&tag)).map(|()| tag)
    }

    /// Has the node take the records of these tags.
    pub(super) fn admit(&mut self, t: &Rig, tags: &[Tag]) -> Check {
        for tags in tags.chunks(MAX_TAGS_PER_CALL) {
            self.tags.extend(tags.iter().map(|tag| (tag.clone(), None)));
            if self.door == Publish {
                let leases: Vec<Record> = tags.iter().map(|tag| t.record(tag, t.now())).collect();
                t.give(&leases)?;
                self.tags.extend(leases.iter().map(|l| (l.tag.clone(), Some(t.origin(l)))));
            } else if matches!(self.door, Deliver | Changes) {
                t.app().follow("subscribe", &tags.iter().map(Tag::as_str).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    /// Brings valid records, which the node must take.
    pub(super) fn bring(&mut self, t: &Rig, records: &[Record]) -> Check {
        self.brought.extend_from_slice(records);
        if !self.door.has_results() {
            return self.plant(t, records);
        }
        let together = |a: &Record, b: &Record| self.door != Publish || a.origin == b.origin;
        for batch in records.chunk_by(together).flat_map(|run| run.chunks(MAX_BATCH)) {
            let (from, request) = self.door.request(t, 0, batch);
            let results = t.results(from, request.clone())?;
            results_are(request.operation(), batch, &[Taken], &results).citing(self.door.duty())?;
        }
        Ok(())
    }

    /// Brings one batch, in which `bad` must be refused with one of `codes` and the others taken.
    /// The first valid record's origin, or else the author, is the one that publishes.
    pub(super) fn refuses(
        &mut self,
        t: &Rig,
        before: &[Record],
        bad: &Record,
        codes: &[Code],
    ) -> Check {
        self.brought.extend_from_slice(before);
        let batch = [before, std::slice::from_ref(bad)].concat();
        if !self.door.has_results() {
            return self.plant(t, &batch);
        }
        let (from, request) = self.door.request(t, 0, &batch);
        let from = if self.door == Publish && before.is_empty() { Author } else { from };
        let (operation, results) = (request.operation(), t.results(from, request)?);
        results_are(operation, before, &[Taken], &results).citing(self.door.duty())?;
        let allowed: Vec<Outcome> = codes.iter().copied().map(Refused).collect();
        results_are(operation, &batch[before.len()..], &allowed, &results[before.len()..])
    }

    /// Puts records at their holders. A subscriber is given a gap, so that it reads them soon.
    fn plant(&self, t: &Rig, records: &[Record]) -> Check {
        super::repair::spread(t, records);
        if self.door == History {
            return Ok(());
        }
        let tags: BTreeSet<&Tag> = records.iter().map(|record| &record.tag).collect();
        tags.into_iter().try_for_each(|tag| gap(t, tag))
    }

    /// Makes room at the holders for another record with the same ID.
    pub(super) fn take_back(&mut self, t: &Rig, records: &[Record]) {
        if !self.door.has_results() {
            super::changes::lose(t, records);
        }
        if self.door == History {
            self.brought.retain(|record| !records.contains(record));
        }
    }

    /// Checks that what has been brought, and nothing else, has had its effect.
    pub(super) fn shows(&self, t: &Rig) -> Check {
        let step = self.tags.len().div_ceil(READ_TAGS).max(1);
        self.shows_among(t, &self.tags.keys().rev().step_by(step).collect::<Vec<_>>())
    }

    /// The same, reading only one tag by itself.
    pub(super) fn shows_under(&self, t: &Rig, tag: &Tag) -> Check {
        self.shows_among(t, &[tag])
    }

    fn shows_among(&self, t: &Rig, sample: &[&Tag]) -> Check {
        let (kept, is_partial) = (newest(&self.brought), sample.len() < self.tags.len());
        let mut sample = sample.iter();
        match self.door {
            Store(ring) => {
                if ring == Ring::Storage && is_partial {
                    has_each(t, &kept)?;
                }
                sample.try_for_each(|tag| has_under(t, tag, &under(tag, &kept)))?;
                digest_is(t, ring, Range::ALL, 0, &kept)
            }
            Publish => self.is_passed_on(t, &kept),
            Deliver | Changes => self.has_events(t, &kept),
            History => sample.try_for_each(|tag| {
                let mut expected: Vec<String> =
                    newest_first(&under(tag, &kept)).iter().map(uri_of).collect();
                expected.retain(|uri| !uri.is_empty());
                let came = history(t, tag, &[("limit", "256")])?;
                in_order("the posts that `GET /v1/history` returns", &expected, &came)
            }),
        }
    }

    fn is_passed_on(&self, t: &Rig, kept: &[Record]) -> Check {
        let audience = || self.tags.iter().filter_map(|(tag, who)| Some((tag, (*who)?)));
        for (tag, who) in audience() {
            are_delivered(t, &[who], &under(tag, &self.brought))?;
        }
        reach_their_holders(t, 1, kept).citing("RELAY-3")?;
        let (sent, mut strays) = (sent_by(t, Op::Deliver), Vec::new());
        for (tag, who) in audience() {
            let others = sent.get(&who).into_iter().flatten().filter(|record| record.tag != *tag);
            strays.extend(others.map(|record| Words(format!("{record:?} to {who:?}"))));
        }
        none("records in a `deliver` to a subscriber of another tag", &strays).citing("RELAY-5")
    }

    fn has_events(&self, t: &Rig, kept: &[Record]) -> Check {
        let (expected, mut all, mut names) = (events_of(kept), Vec::new(), Vec::new());
        soon_none(t, self.door.rounds(), "records without an event", || {
            all = t.app().events()?;
            names = all.iter().map(name_of).collect::<Check<_>>()?;
            Ok(beyond(&expected, &names))
        })?;
        // A version that arrives after a higher one makes no event, so some may be missing.
        let distinct: HashSet<&Record> = self.brought.iter().collect();
        let possible: Vec<String> = distinct.into_iter().map(event_of).collect();
        let (second, foreign): (Vec<_>, Vec<_>) =
            beyond(&names, &possible).into_iter().partition(|name| possible.contains(name));
        none("events of records that it had to refuse", &foreign)?;
        none("second events of one version", &second).citing("SUB-5")?;
        let (mut highest, mut late) = (HashMap::new(), Vec::new());
        for (event, name) in all.iter().zip(names) {
            if highest.insert(record_id(event), event.version) > Some(event.version) {
                late.push(name);
            }
        }
        none("events that follow one of a higher version", &late).citing("SUB-5")
    }

    /// Kills the node, and waits until it takes records again.
    pub(super) fn restart(&self, t: &Rig) -> Check {
        t.restart()?;
        self.door.reopen(t)
    }
}

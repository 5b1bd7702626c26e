//! Which level a node obeys, and at which it sends (SPLIT-5, SPLIT-6).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::digest::Range;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::{BaseUrl, Id, Millis, Record, Ring, Shard, Split};

use crate::context::Context;
use crate::disk::Kept;

/// How many levels a node remembers from others' refusals.
const MAX_LEARNED: usize = 4096;
/// With this many splits on a ring, a new one takes the place of the smallest of some others.
const MAX_SPLITS: u64 = 4096;
const CANDIDATES: usize = 64;

/// A record, and the shard to whose holders it goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Placed {
    pub(crate) record: Record,
    pub(crate) shard: Shard,
}

/// Places records on `ring` at the level that the node last learned. Subscriptions go to the deciders.
pub(crate) fn place(ring: Ring, records: Vec<Record>, cx: &Context) -> Vec<Placed> {
    let mut known = BTreeMap::new();
    let placed = |record: Record| {
        let &mut (tag, level) = known.entry(record.place().key).or_insert_with(|| {
            let tag = ring.key(&record.tag);
            match cx.levels.learned.get(&(ring, tag)) {
                _ if record.ring() == Ring::Relay => (tag, 0),
                Some(&level) => (tag, level),
                None => (tag, first_level(ring, tag, cx)),
            }
        });
        Placed { shard: Shard::of(tag, level, record.id()), record }
    };
    records.into_iter().map(placed).collect()
}

/// Posts go to the deciders first even if the node has a split, since they may shelter the tag.
fn first_level(ring: Ring, tag: Id, cx: &Context) -> u8 {
    if ring == Ring::Storage { 0 } else { cx.disk.level(ring, tag) }
}

pub(crate) fn learn(ring: Ring, tag: Id, level: u8, cx: &mut Context) {
    let (first, learned) = (first_level(ring, tag, cx), &mut cx.levels.learned);
    learned.remove(&(ring, tag));
    if level != first {
        if learned.len() >= MAX_LEARNED {
            learned.pop_first();
        }
        learned.insert((ring, tag), level);
    }
}

/// Puts a split in force, or none.
pub(super) fn keep(ring: Ring, tag: Id, split: Option<Split>, heard: Millis, cx: &mut Context) {
    if cx.disk.split(ring, tag) != split {
        cx.agenda.on(ring).shared.remove(&tag);
        cx.agenda.on(ring).repair(tag, tag);
    }
    cx.disk.set_split(ring, tag, split.map(|split| Kept { split, heard }));
    cx.levels.learned.remove(&(ring, tag));
}

/// Gives a split its next version, and has its holders told at once.
pub(super) fn change(ring: Ring, tag: Id, split: Split, cx: &mut Context) {
    let last = if cx.is_misdated(split.version) { 0 } else { split.version };
    let (version, reach) = (cx.stamp().max(last + 1), split.reach.max(split.level));
    keep(ring, tag, Some(Split { version, reach, ..split }), cx.now, cx);
    cx.levels.changed.insert((ring, tag));
}

/// Takes a decider's split if it is newer. A decider's own `reach` never shrinks by this (SPLIT-4).
pub(super) fn take(ring: Ring, tag: Id, offered: Split, is_decider: bool, cx: &mut Context) {
    let split = match cx.disk.split(ring, tag) {
        Some(own) if !offered.is_newer_than(Some(own)) => own,
        Some(own) if is_decider => Split { reach: own.reach.max(offered.reach), ..offered },
        Some(_) => offered,
        None => {
            make_room(ring, tag, cx);
            offered
        }
    };
    keep(ring, tag, Some(split), cx.now, cx);
}

/// To refuse the new split instead would let planted ones keep a real one out.
fn make_room(ring: Ring, new: Id, cx: &mut Context) {
    if cx.disk.splits_len(ring) < MAX_SPLITS {
        return;
    }
    let from =
        |first| cx.disk.next_split(ring, first).or_else(|| cx.disk.next_split(ring, Id::ZERO));
    let next = std::iter::successors(from(new), |&(tag, _)| from(tag + Id::ONE));
    if let Some((tag, _)) = next.take(CANDIDATES).min_by_key(|&(tag, _)| held(ring, tag, cx)) {
        keep(ring, tag, None, cx.now, cx);
    }
}

/// The hosts that gave each level with `wrong_level`, by the tag's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Claims(BTreeMap<(Id, u8), BTreeSet<BaseUrl>>);

impl Claims {
    pub(crate) fn add(&mut self, from: &BaseUrl, levels: &BTreeMap<Id, u8>) {
        for (&tag, &level) in levels {
            self.0.entry((tag, level)).or_default().insert(from.clone());
        }
    }

    /// The level that most gave for the shard's tag, if they outnumber the hosts that took a record
    /// of it. So no single liar can turn a sender away from the right level, or keep it at a wrong one.
    pub(crate) fn against(&self, shard: Shard, takers: impl Fn() -> usize) -> Option<u8> {
        let given = self.0.range((shard.tag, 0)..=(shard.tag, u8::MAX));
        let (&(_, level), hosts) = given.rev().max_by_key(|(_, hosts)| hosts.len())?;
        if level != shard.level && hosts.len() > takers() { Some(level) } else { None }
    }
}

/// How many of a tag's records the node has, or 0 if it blocks them all and so can pass none on.
pub(super) fn held(ring: Ring, tag: Id, cx: &Context) -> u64 {
    let (all, since) = (Range::of_keys(tag, tag), cx.live_since(ring));
    let mut unread = Some(all).filter(|_| !cx.config.blocks.is_empty());
    while let Some(range) = unread {
        let batch = cx.disk.in_range(ring, range, since, MAX_BATCH);
        match batch.last() {
            None => return 0,
            Some(last) if batch.iter().all(|r| cx.blocks(r)) => unread = range.after(last.place()),
            Some(_) => break,
        }
    }
    cx.disk.digest(ring, all, since).count
}

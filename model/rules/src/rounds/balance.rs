//! What a node says of its load, and which positions it starts with (chapter "Balance").

use tagring_spec::message::{Load, LoadRequest, Reply, Request};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Id, Record, Ring, Shard};

use super::Moment;
use crate::Rule;
use crate::step::Seen;

/// A load may leave out what has changed in this many rounds.
const LAG: u8 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Standing {
    /// The rounds that have begun since the node's records, splits or neighbours last changed.
    calm: u8,
    /// The indices that it had on each ring before it started, until it has positions there.
    former: Vec<(Ring, u8)>,
}

impl Standing {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let seen = now.seen;
        if !seen.setup.balances {
            return;
        }
        if starts {
            self.former.clone_from(&seen.before.disk.indices);
        }
        self.former.retain(|&(ring, index)| {
            let mut taken = seen.after.positions.iter().filter(|it| it.ring == ring).peekable();
            let has_none = taken.peek().is_none();
            if !has_none && taken.all(|position| position.own.index != index) {
                seen.breach(Rule::FormerPositions, format!("starts without its position {index}"));
            }
            has_none
        });
        let (before, after) = (&seen.before.disk, &seen.after.disk);
        if seen.moved()
            || seen.wrote() && (before.held != after.held || before.splits != after.splits)
        {
            self.calm = 0;
        } else if now.counts_round() && self.calm <= LAG {
            self.calm += 1;
        }
        for served in &seen.served {
            let Request::Load(request) = &served.got.request else { continue };
            if served.reply.is_ok() != seen.after.is_member(request.ring) {
                seen.breach(Rule::Loads, "answers `load` as no member, or refuses it as one");
            } else if let Ok(Reply::Load(load)) = served.reply
                && request.ring == Ring::Storage
                && self.calm > LAG
            {
                judge_load(seen, request, load);
            }
        }
    }
}

fn judge_load(seen: &Seen, request: &LoadRequest, load: &Load) {
    let (node, all) = (seen.after, size(seen, |_| true));
    // Only the owner of the first key is sure to be a holder.
    let owned = size(seen, |key| node.owner(Ring::Storage, key, 1).is_some());
    if !(owned..=all).contains(&load.load)
        || seen.setup.capacity.is_some_and(|it| it != load.capacity)
    {
        seen.breach(Rule::Loads, format!("gives the load {}, and holds {all} bytes", load.load));
    }
    // The candidates of another host may get arcs by the walk (BAL-13).
    if request.ids.iter().all(|&id| node.position(Ring::Storage, id).is_none()) {
        return;
    }
    for (&id, &arc) in request.ids.iter().zip(&load.arcs) {
        let mut starts = node.joined(Ring::Storage).filter_map(|position| {
            let start = position.predecessor.as_ref().map_or(position.own.id, |peer| peer.id);
            id.between(start, position.own.id).then_some(start)
        });
        let (least, most) = starts.next().map_or((0, 0), |start| {
            let lies_there = |first, copies: u8| {
                replica_keys(first)[..copies.into()].iter().any(|key| key.within(start, id))
            };
            (size(seen, |key| lies_there(key, 1)), size(seen, |key| lies_there(key, seen.copies())))
        });
        if !(least..=most).contains(&arc) {
            seen.breach(Rule::Arcs, format!("gives an arc of {arc}, where {most} bytes lie"));
        }
    }
}

/// Of the posts and retractions whose `key(0)` counts.
fn size(seen: &Seen, counts: impl Fn(Id) -> bool) -> u64 {
    let counts = |record: &&Record| {
        let tag = record.place().key;
        record.ring() == Ring::Storage
            && counts(Shard::of(tag, seen.after.level(Ring::Storage, tag), record.id()).key())
    };
    seen.after.disk.held.values().filter(counts).map(Record::size).sum()
}

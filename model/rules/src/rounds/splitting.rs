//! Whom a node tells of a split and when, and what it makes of their replies (chapter "Splitting").

use std::collections::BTreeSet;

use tagring_onlooker::results;
use tagring_spec::message::{Operation, Outcome, Reply, Request};
use tagring_spec::{BaseUrl, Code, Id, Ring, Shard, Split};

use super::Moment;
use super::deadlines::Deadlines;
use crate::Rule;

/// A ring, and a tag's key on it.
type Name = (Ring, Id);

const ROUNDS: u8 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sharing {
    unshared: Deadlines<Name>,
    /// The tags for which a holder has said `wrong_level`, and of which the node has no split.
    unasked: Deadlines<Name>,
    /// The version of each newer split that a decider has replied with.
    untaken: Deadlines<(Name, u64)>,
    /// The tags for which a `split` has failed, until all have ended.
    unanswered: BTreeSet<Name>,
    /// The hosts that have failed or replied with another split, until the node is idle or asks again.
    unagreed: BTreeSet<(Name, BaseUrl)>,
}

impl Sharing {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let seen = now.seen;
        if !self.unshared.overdue(now).is_empty() {
            seen.breach(Rule::Sharing, "has not sent its split to all that it has to");
        }
        if !self.unasked.overdue(now).is_empty() {
            seen.breach(Rule::AsksDeciders, "has not asked the deciders after `wrong_level`");
        }
        if !self.untaken.overdue(now).is_empty() {
            seen.breach(
                Rule::DecidersReplies,
                "has not taken the newer split of a decider's reply",
            );
        }
        self.note_reply(now);
        self.judge_going_back(now);
        for (&(ring, tag), split) in &seen.after.disk.splits {
            let is_new = age(seen.before.split(ring, tag)) != Some(split.age());
            if starts || is_new || now.changes(ring) {
                self.unshared.owe((ring, tag), ROUNDS);
            }
        }
        if now.lookup_failed() {
            self.unshared.extend(ROUNDS);
            self.unasked.extend(ROUNDS);
        }
        self.unshared.settle_with_hosts(|&name, told| is_shared(now, name, told));
        for (to, request) in &seen.sent {
            if let Request::Split(request) = request {
                self.unagreed.remove(&((request.ring, request.key), to.url.clone()));
            }
        }
        // The rest of the exchange does not count as the next.
        for (name, _) in self.unagreed.extract_if(.., |_| now.is_idle) {
            self.unshared.owe(name, ROUNDS);
        }
        self.unasked.settle(|&(ring, tag)| {
            let asks = |(_, request): &(_, &Request)| {
                matches!(request, Request::Split(it) if (it.ring, it.key) == (ring, tag))
            };
            seen.sent.iter().any(asks)
                || seen.after.split(ring, tag).is_some()
                || seen.after.disk.held.values().all(|record| record.place().key != tag)
        });
        self.untaken.settle(|&((ring, tag), version)| {
            seen.after.split(ring, tag).is_some_and(|own| own.version >= version)
        });
        if !self.unanswered.is_empty() && !(now.awaits)(&[Operation::Split], None) {
            self.unanswered.clear();
        }
    }

    fn note_reply(&mut self, Moment { seen, walks, .. }: Moment) {
        let Some((asked, reply)) = &seen.heard else { return };
        match (&asked.request, reply) {
            (Request::Split(request), Some(Reply::Holding(holding))) => {
                let (ring, tag) = (request.ring, request.key);
                if age(holding.split) != age(request.split) {
                    self.unagreed.insert(((ring, tag), asked.to.url.clone()));
                }
                if let Some(theirs) = holding.split
                    && theirs.is_newer_than(seen.before.split(ring, tag))
                    && walks.must_hold(seen, ring, tag, &[], &asked.to.url)
                {
                    self.untaken.owe(((ring, tag), theirs.version), ROUNDS);
                }
            }
            (Request::Split(request), _) => {
                self.unagreed.insert(((request.ring, request.key), asked.to.url.clone()));
                self.unanswered.insert((request.ring, request.key));
            }
            (Request::Offer(offer), _) => {
                for (entry, outcome) in results(&asked.request, reply.as_ref()) {
                    if outcome == Outcome::Refused(Code::WrongLevel) {
                        self.unasked.owe((offer.ring, entry.key), ROUNDS);
                    }
                }
            }
            _ => {}
        }
    }

    /// Only the word of all deciders takes a node back to an older split, or to none.
    fn judge_going_back(&self, Moment { seen, walks, .. }: Moment) {
        for (&(ring, tag), old) in seen.before.disk.splits.iter().filter(|_| seen.wrote()) {
            if old.reach == 0 || !old.is_newer_than(seen.after.split(ring, tag)) {
                continue;
            }
            if self.unanswered.contains(&(ring, tag)) {
                seen.breach(Rule::DecidersReplies, "gives its split up, while a decider is silent");
            } else if walks.must_hold(seen, ring, tag, &[], &seen.setup.node.url) {
                seen.breach(Rule::DecidersReplies, "gives its split up, although it is a decider");
            }
        }
    }
}

/// Whether the node has sent its split to the deciders, and as one of them to the holders at `reach`.
fn is_shared(now: Moment, (ring, tag): Name, told: &mut BTreeSet<BaseUrl>) -> bool {
    let Moment { seen, walks, .. } = now;
    let Some(split) = seen.after.split(ring, tag).filter(|_| now.is_among_others(ring)) else {
        return true;
    };
    for (to, request) in &seen.sent {
        if let Request::Split(it) = request
            && (it.ring, it.key, age(it.split)) == (ring, tag, Some(split.age()))
        {
            told.insert(to.url.clone());
        }
    }
    let decides = walks.must_hold(seen, ring, tag, &[], &seen.setup.node.url);
    !told.is_empty()
        && Shard::all(tag, if decides { split.reach } else { 0 }).all(|shard| {
            walks.looked_up(seen, ring, shard.key()) == usize::from(seen.copies())
                && now.are_all_holders(told, ring, shard.key())
        })
}

fn age(split: Option<Split>) -> Option<(u64, u8, u64)> {
    split.map(|split| split.age())
}

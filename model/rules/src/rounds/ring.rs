//! How often a position has to turn to its neighbours (chapters "Ring", "Repair" and "Roster").

use std::collections::BTreeMap;

use tagring_spec::message::{Reply, Request};
use tagring_spec::{BaseUrl, Id, Ring};

use super::Moment;
use super::deadlines::Deadlines;
use crate::step::Seen;
use crate::{Duty, Position, Rule};

/// A ring, and the ID of one of the node's positions.
type Name = (Ring, Id);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Upkeep {
    owed: Deadlines<(Name, Owed)>,
    /// The predecessor that each position had at its last turn to alert.
    alerted: BTreeMap<Name, Id>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owed {
    Stabilise,
    NotifyCloser(Id),
    HearFromPredecessor(Id),
    SelfLookup(BaseUrl),
    NotifyListed,
    AlertPredecessor(Id),
}

impl Upkeep {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let seen = now.seen;
        for (_, owed) in self.owed.overdue(now) {
            owed.breach(seen);
        }
        for position in seen.after.positions.iter().filter(|position| position.joined) {
            // A run may start from a ring that exists, whose alerts are past.
            if starts && let Some(predecessor) = &position.predecessor {
                self.alerted.insert((position.ring, position.own.id), predecessor.id);
            }
            self.note(now, position);
        }
        self.owed.settle(|((ring, id), owed)| {
            seen.after.position(*ring, *id).is_none_or(|position| owed.is_done(seen, position))
        });
    }

    /// What begins with a round has that round as the first of its own.
    fn note(&mut self, now: Moment, position: &Position) {
        let (seen, ring, own) = (now.seen, position.ring, position.own.id);
        let mut owe = |owed, rounds| self.owed.owe(((ring, own), owed), rounds);
        let predecessor = position.predecessor.as_ref().map(|peer| peer.id);
        if now.begins_round {
            owe(Owed::Stabilise, 1);
            predecessor.into_iter().for_each(|id| owe(Owed::HearFromPredecessor(id), 2));
        }
        if seen.duty == Some(Duty::SelfLookup(ring)) {
            if seen.setup.has_roster {
                owe(Owed::NotifyListed, 7);
            } else {
                seen.contacts(ring).into_iter().for_each(|url| owe(Owed::SelfLookup(url), 39));
            }
        }
        if seen.duty == Some(Duty::Alerting(ring))
            && let Some(id) = predecessor
            && self.alerted.insert((ring, own), id) != predecessor
        {
            owe(Owed::AlertPredecessor(id), 1);
        }
        if let Some((asked, Some(Reply::Neighbourhood(view)))) = &seen.heard
            && let Request::Notify(notify) = &asked.request
            && (notify.ring, notify.peer.id) == (ring, own)
            && let Some(before) = seen.before.position(ring, own)
            && before.successors.first().is_some_and(|first| first.id == notify.to)
            && let Some(closer) = &view.predecessor
        {
            owe(Owed::NotifyCloser(closer.id), 2);
        }
    }
}

impl Owed {
    fn is_done(&self, seen: &Seen, position: &Position) -> bool {
        let (ring, own) = (position.ring, position.own.id);
        let first = position.successors.first().map(|peer| peer.id);
        let is_skipped = |id: Id| id.between(own, first.unwrap_or(own));
        let predecessor = |id| position.predecessor.as_ref().filter(|peer| peer.id == id);
        let notifies = |id: Id| {
            seen.sent.iter().any(|(_, request)| {
                matches!(request, Request::Notify(it) if (it.ring, it.peer.id, it.to) == (ring, own, id))
            })
        };
        match self {
            Self::Stabilise => first.is_none_or(notifies),
            &Self::NotifyCloser(id) => !is_skipped(id) || notifies(id),
            &Self::HearFromPredecessor(id) => predecessor(id).is_none() || hears(seen, ring, id),
            Self::SelfLookup(url) => seen.sent.iter().any(|(to, request)| {
                to.url == *url
                    && matches!(request, Request::Lookup(it) if (it.ring, it.key) == (ring, own))
            }),
            Self::NotifyListed => {
                let skipped: Vec<Id> = listed(seen, ring).filter(|&id| is_skipped(id)).collect();
                skipped.is_empty() || skipped.into_iter().any(notifies)
            }
            &Self::AlertPredecessor(id) => predecessor(id).is_none_or(|peer| {
                peer.url == seen.setup.node.url
                    || seen.sent.iter().any(|(to, request)| {
                        to.url == peer.url
                            && matches!(request, Request::Alert(it) if it.ring == ring)
                    })
            }),
        }
    }

    fn breach(&self, seen: &Seen) {
        match self {
            Self::Stabilise => {
                seen.breach(Rule::Stabilising, "has not notified its first successor for 2 rounds")
            }
            Self::NotifyCloser(_) => {
                seen.breach(Rule::StepBack, "has not notified its first successor's predecessor")
            }
            Self::HearFromPredecessor(_) => {
                seen.breach(Rule::Checking, "names a predecessor of which 3 rounds showed nothing")
            }
            Self::SelfLookup(url) => {
                seen.breach(Rule::SelfLookups, format!("has made no self-lookup through {url}"))
            }
            Self::NotifyListed => {
                seen.breach(Rule::NotifiesListed, "has notified no listed position that it skips")
            }
            Self::AlertPredecessor(_) => {
                seen.breach(Rule::Alerting, "has not alerted its new predecessor")
            }
        }
    }
}

/// Whether the position with this ID has just shown that it is there.
fn hears(seen: &Seen, ring: Ring, id: Id) -> bool {
    let has_notified = seen.served.iter().any(|served| {
        matches!(&served.got.request, Request::Notify(it) if (it.ring, it.peer.id) == (ring, id))
    });
    has_notified || crate::ring::list_of(seen, ring, id).is_some()
}

fn listed<'a>(seen: &'a Seen, ring: Ring) -> impl Iterator<Item = Id> + 'a {
    let live = seen.after.disk.entries.values().filter(|entry| entry.is_live(seen.now));
    live.flat_map(move |entry| {
        let id = |&index| seen.setup.network.id(&entry.domain, entry.address, index).ok();
        entry.indices(ring).iter().filter_map(id)
    })
}

//! When a decider may lower a level (chapter "Balance").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Operation, Reply, Request, SplitRequest};
use tagring_spec::{Id, Ring, Split};

use crate::Rule;
use crate::step::Seen;
use crate::walks::Awaits;

/// A ring, and a tag's key on it.
type Name = (Ring, Id);

/// What the replies to the node's `split` requests have shown, until all of those have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polls {
    /// A reply had a lower level, so a lowering may be another decider's work.
    told_lower: BTreeSet<Name>,
    /// Why the requests that were sent last allow no lowering.
    objections: BTreeMap<Name, &'static str>,
}

impl Polls {
    pub(crate) fn judge(&mut self, seen: &Seen) {
        if let Some((asked, reply)) = &seen.heard
            && let Request::Split(SplitRequest { ring, key, .. }) = asked.request
            && let Some(own) = seen.before.split(ring, key).filter(|own| own.level > 0)
        {
            match reply {
                Some(Reply::Holding(holding)) => {
                    if holding.split.is_some_and(|theirs| theirs.level < own.level) {
                        self.told_lower.insert((ring, key));
                    } else if holding.load.is_some_and(|load| load > own.load / 4) {
                        self.objections.insert((ring, key), "a holder's load is over a quarter");
                    }
                }
                _ => {
                    self.objections.insert((ring, key), "a holder has not answered");
                }
            }
        }
        let is_told = seen.served.iter().any(|it| matches!(it.got.request, Request::Split(_)));
        if seen.wrote() && !is_told {
            self.judge_levels(seen);
        }
        for (_, request) in &seen.sent {
            if let Request::Split(SplitRequest { ring, key, .. }) = request {
                self.objections.remove(&(*ring, *key));
            }
        }
    }

    pub(crate) fn settle(&mut self, awaits: Awaits) {
        if *self != Self::default() && !awaits(&[Operation::Split], None) {
            *self = Self::default();
        }
    }

    fn judge_levels(&self, seen: &Seen) {
        for (name, old) in &seen.before.disk.splits {
            let is_lower = |new: &&Split| new.level < old.level && new.version > old.version;
            let Some(new) = seen.after.disk.splits.get(name).filter(is_lower) else { continue };
            let objection = if new.level + 1 < old.level {
                Some("it is by more than one")
            } else if old.reach > old.level {
                Some("`reach` is above it")
            } else {
                self.objections.get(name).copied()
            };
            if let Some(why) = objection.filter(|_| !self.told_lower.contains(name)) {
                seen.breach(Rule::Lowering, format!("lowers the level, although {why}"));
            }
        }
    }
}

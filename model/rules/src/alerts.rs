//! That a position alerts the others when its predecessor changes (chapter "Repair").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::Operation;
use tagring_spec::{BaseUrl, Id, Ring};

use crate::step::Seen;
use crate::walks::Awaits;
use crate::{Duty, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Alerts {
    /// By position: the predecessor that it had at its last turn, if it was free to alert then.
    last: BTreeMap<(Ring, Id), Id>,
    /// The new predecessors, which are the first to be asked on the way back.
    owed: BTreeSet<BaseUrl>,
}

impl Alerts {
    /// A node that `was_finding` positions may still be alerting for an earlier change.
    pub(crate) fn note(&mut self, seen: &Seen, was_finding: bool) {
        if seen.moved() {
            self.last.retain(|&(ring, id), _| seen.after.position(ring, id).is_some());
        }
        match seen.duty {
            Some(Duty::Optional) => self.last.clear(),
            Some(Duty::Alerting(ring)) => {
                for position in seen.after.joined(ring) {
                    let Some(predecessor) = &position.predecessor else { continue };
                    let name = (ring, position.own.id);
                    if self.last.get(&name) == Some(&predecessor.id) {
                        continue;
                    } else if was_finding {
                        self.last.remove(&name);
                    } else if self.last.insert(name, predecessor.id).is_some() && seen.copies() > 1
                    {
                        self.owed.insert(predecessor.url.clone());
                    }
                }
            }
            _ => {}
        }
    }

    pub(crate) fn settle(&mut self, seen: &Seen, awaits: Awaits) {
        while let Some(url) = self.owed.pop_first() {
            if !awaits(&[Operation::Neighbours], Some(&url)) {
                seen.breach(
                    Rule::Alerting,
                    format!("does not go back from its new predecessor {url}"),
                );
            }
        }
    }
}

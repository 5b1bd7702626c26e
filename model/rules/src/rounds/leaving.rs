//! That a node which leaves tries the records of both rings (chapter "Repair").

use std::collections::BTreeSet;

use tagring_onlooker::named;
use tagring_spec::Id;

use super::Moment;
use super::repair::concerns;
use crate::Rule;

/// Once the node leaves: the IDs of the records that it has yet to compare or offer anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Leaving(Option<BTreeSet<Id>>);

impl Leaving {
    /// Returns whether the node has begun to leave, and so owes nothing else.
    pub(super) fn judge(&mut self, Moment { seen, is_idle, .. }: Moment) -> bool {
        let (held, own) = (&seen.before.disk.held, &seen.setup.node.url);
        if seen.leaves {
            let has_others =
                |ring| seen.before.joined(ring).flat_map(|p| &p.successors).any(|p| p.url != *own);
            self.0 =
                Some(held.values().filter(|it| has_others(it.ring())).map(|it| it.id()).collect());
        }
        let Some(untried) = &mut self.0 else { return false };
        // Its lookups come to its own positions, which refuse. Only another's failure excuses it.
        if matches!(&seen.heard, Some((asked, None)) if asked.to.url != *own) {
            untried.clear();
        }
        untried.retain(|id| {
            held.get(id).is_some_and(|record| !seen.sent.iter().any(|(_, it)| concerns(it, record)))
        });
        if is_idle && let Some(id) = untried.pop_first() {
            seen.breach(
                Rule::Leaving,
                format!("leaves, and tells nobody of {}", named(&held[&id])),
            );
        }
        true
    }
}

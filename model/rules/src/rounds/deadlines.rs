//! What a node owes, each with the rounds that it has left.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::BaseUrl;

use super::Moment;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Deadlines<T>(BTreeMap<T, Deadline>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Deadline {
    /// Whole rounds, after the one that is under way.
    left: u8,
    /// Where several hosts have to be asked: those that have been.
    asked: BTreeSet<BaseUrl>,
}

impl<T> Default for Deadlines<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Deadlines<T> {
    /// What is owed already keeps its deadline, but nobody has been asked since.
    pub(super) fn owe(&mut self, what: T, rounds: u8) {
        self.0
            .entry(what)
            .or_insert(Deadline { left: rounds, ..Deadline::default() })
            .asked
            .clear();
    }

    pub(super) fn owes(&self, what: &T) -> bool {
        self.0.contains_key(what)
    }

    /// Gives all that is owed this many rounds from now.
    pub(super) fn extend(&mut self, rounds: u8) {
        self.0.values_mut().for_each(|deadline| deadline.left = rounds);
    }

    pub(super) fn settle(&mut self, mut is_done: impl FnMut(&T) -> bool) {
        self.0.retain(|what, _| !is_done(what));
    }

    /// `is_done` may add to the hosts that have been asked.
    pub(super) fn settle_with_hosts(
        &mut self,
        mut is_done: impl FnMut(&T, &mut BTreeSet<BaseUrl>) -> bool,
    ) {
        self.0.retain(|what, deadline| !is_done(what, &mut deadline.asked));
    }

    /// If a round that counts begins: counts it, and takes out what has no round left.
    pub(super) fn overdue(&mut self, now: Moment) -> Vec<T> {
        if !now.counts_round() {
            return Vec::new();
        }
        let overdue = self.0.extract_if(.., |_, it| it.left == 0).map(|(what, _)| what).collect();
        self.0.values_mut().for_each(|deadline| deadline.left -= 1);
        overdue
    }
}

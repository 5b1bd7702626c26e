//! When a spike is too much for a relay, and for whom (BAL-8, BAL-11, BAL-12).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::DAY;
use tagring_spec::{Id, Millis, Record};

use super::meter::scaled;
use crate::disk::registered;

/// How many records are remembered at least, so that their repeats are free.
const REMEMBERED: usize = 16_384;
/// How many domains' debts are kept. A further one counts as having none.
const MAX_DOMAINS: usize = 65_536;
/// Debts drain in steps of at least this long, since each step visits every domain.
const STEP: Millis = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Budget {
    /// What the relay has carried ahead of twice its capacity's rate: in all, and by registered domain.
    debt: u64,
    debts: BTreeMap<String, u64>,
    drained_at: Millis,
    /// The versions that it has taken, and those that it took before them.
    taken: [BTreeSet<(Id, Millis)>; 2],
}

impl Budget {
    pub(super) fn is_repeat(&self, record: &Record) -> bool {
        self.taken.iter().any(|taken| taken.contains(&(record.id(), record.version)))
    }

    /// Takes a record that costs these bytes, or says for how long the relay is too busy for its domain.
    pub(super) fn spend(
        &mut self,
        record: &Record,
        bytes: u64,
        capacity: u64,
        now: Millis,
    ) -> Result<(), Millis> {
        self.drain(2 * capacity, now);
        let domain = registered(&record.origin.domain);
        let own = self.debts.get(domain).copied().unwrap_or(0);
        if let Some(over) = (self.debt + own).checked_sub(2 * capacity.div_ceil(24)) {
            return Err(STEP + scaled(over, DAY, 2 * capacity));
        }
        self.debt += bytes;
        if own > 0 || self.debts.len() < MAX_DOMAINS {
            self.debts.insert(domain.to_owned(), own + bytes);
        }
        if self.taken[0].len() == REMEMBERED {
            self.taken[1] = std::mem::take(&mut self.taken[0]);
        }
        self.taken[0].insert((record.id(), record.version));
        Ok(())
    }

    fn drain(&mut self, daily: u64, now: Millis) {
        self.drained_at = self.drained_at.min(now);
        let drained = scaled(daily, now - self.drained_at, DAY);
        if drained > 0 && self.drained_at + STEP <= now {
            let (before, after) = (self.debt, self.debt.saturating_sub(drained));
            self.debts.retain(|_, own| {
                *own = scaled(*own, after, before);
                *own > 0
            });
            (self.debt, self.drained_at) = (after, now);
        }
    }
}

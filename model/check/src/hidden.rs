//! The timers and the parts of a disk that a model may leave out. Any other is explored.

use std::mem::discriminant;

use tagring_machine::disk::{MemoryDisk, Note, Retry};
use tagring_machine::{Machine, Timer};
use tagring_spec::Ring;

use crate::Model;
use crate::models::{Change, Rosters};
use crate::world::HostId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    Records,
    SteadyRings,
    Fingers,
    SelfLookups,
    Turns,
    Contacts,
    ContactOrder,
    Cursors,
    BackOff,
    /// Every document can be read, so no host ever needs to remember a key.
    Keys,
    /// Each step begins a new round, so a host forgets the owners that it has looked up.
    Owners,
    /// After each step all work is due, so repair, sharing and catching up may start at any time.
    Agenda,
    /// Where the agenda is hidden: the gaps that make a subscriber catch up, and the deliveries that have failed.
    Losses,
    /// Where the agenda is shown: how long ago a host saw a change.
    Waits,
    Rosters,
    /// Where hosts have rosters: how entries get there.
    Entries,
    /// A doubt only takes an entry out of the roster, so a model that tries every roster needs none.
    Doubts,
    Feeds,
}

impl Hidden {
    pub(crate) const ALL: [Self; 18] = [
        Self::Records,
        Self::SteadyRings,
        Self::Fingers,
        Self::SelfLookups,
        Self::Turns,
        Self::Contacts,
        Self::ContactOrder,
        Self::Cursors,
        Self::BackOff,
        Self::Keys,
        Self::Owners,
        Self::Agenda,
        Self::Losses,
        Self::Waits,
        Self::Rosters,
        Self::Entries,
        Self::Doubts,
        Self::Feeds,
    ];

    /// A story has room for these.
    const IN_STORIES: [Self; 10] = [
        Self::SteadyRings,
        Self::Turns,
        Self::Contacts,
        Self::ContactOrder,
        Self::Cursors,
        Self::Keys,
        Self::Owners,
        Self::Agenda,
        Self::Losses,
        Self::Waits,
    ];

    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::SteadyRings => "the maintenance of a ring on which nobody joins or fails",
            Self::Fingers => "fingers",
            Self::SelfLookups => "self-lookups",
            Self::Turns => "the turns of hosts that have no reason to move or wish",
            Self::Contacts => "remembered peers",
            Self::ContactOrder => "the order in which peers were met",
            Self::Cursors => "cursors, and the order of arrival",
            Self::BackOff => "back-off",
            Self::Keys => "the keys that a host has confirmed",
            Self::Owners => "the cache of owners",
            Self::Agenda => "being quiet, and alerts; repair may start at any time",
            Self::Losses => "gaps and repeated deliveries; catching up may start at any time",
            Self::Waits => "sweeps, and acting before the next round",
            Self::Rosters => "rosters",
            Self::Entries => "the exchange of rosters' entries",
            Self::Doubts => "doubts about listed hosts",
            Self::Feeds => "feeds",
        }
    }

    fn covers(self, timer: Timer, host: HostId, model: &Model) -> bool {
        use Timer::*;
        match (self, timer) {
            (
                Self::Records,
                Expire | Renew | Outbox | Splits(_) | Repair(_) | CatchUp { .. } | Recheck,
            ) => true,
            (Self::Agenda, Alert(_) | Sweep) | (Self::Waits, Sweep) => true,
            (Self::Rosters | Self::Entries, Roster { .. }) => true,
            (Self::Records | Self::Owners, Round) | (Self::Feeds, Feeds | Watches) => true,
            (
                Self::SteadyRings,
                CheckPredecessor(ring) | Stabilise(ring) | SelfLookup { ring, .. },
            ) => host >= model.hosts() || !model.rings.contains(&ring),
            (Self::Fingers, Fingers { .. }) | (Self::SelfLookups, SelfLookup { .. }) => true,
            // A joiner that balances takes its position at that timer.
            (Self::Turns, Balance { ring, .. }) => {
                ring == Ring::Relay
                    || !(model.deciding(host) || model.change.is_some() && model.bounds.joins > 0)
            }
            _ => false,
        }
    }
}

impl Model {
    pub(crate) fn hides(&self, part: Hidden) -> bool {
        let is_shown = self.shows.contains(&part)
            || self.story.is_some() && Hidden::IN_STORIES.contains(&part);
        !is_shown
            && match part {
                Hidden::Records => self.data.is_none(),
                Hidden::SelfLookups => self.data.is_some() && !self.can_split(),
                Hidden::ContactOrder => !self.hides(Hidden::Contacts),
                Hidden::Cursors | Hidden::BackOff | Hidden::Owners | Hidden::Losses => {
                    self.data.is_some()
                }
                Hidden::Keys => self.data.is_some_and(|data| !data.has_outage),
                Hidden::Waits => !self.hides(Hidden::Agenda),
                Hidden::Rosters => self.rosters.is_none(),
                Hidden::Feeds => !self.has_feed(),
                Hidden::Entries => self.rosters.is_some() && !self.exchanges_entries(),
                Hidden::Doubts => self.rosters == Some(Rosters::Any),
                Hidden::SteadyRings
                | Hidden::Fingers
                | Hidden::Turns
                | Hidden::Contacts
                | Hidden::Agenda => true,
            }
    }

    /// One timer of each kind that a node ever fires, but for those that the model hides.
    pub(crate) fn timers(&self, host: HostId) -> Vec<Timer> {
        // Round 0 is special to some timers, so it comes last.
        let mut timers = Timer::round(1);
        for round in (2..=LONGEST_PERIOD).chain([0]) {
            let mut rarer = Timer::round(round);
            rarer.retain(|new| timers.iter().all(|known| discriminant(known) != discriminant(new)));
            timers.extend(rarer);
        }
        if self.bounds.faults.leaves > 0 && host < self.hosts() {
            timers.push(Timer::LeaveDeadline);
        }
        if self.data.is_some_and(|data| data.gathers) && host < self.hosts() {
            timers.extend([Timer::Gather, Timer::Flush]);
        }
        self.without_hidden(timers, host)
    }

    pub(crate) fn without_hidden(&self, mut timers: Vec<Timer>, host: HostId) -> Vec<Timer> {
        let hidden: Vec<Hidden> =
            Hidden::ALL.into_iter().filter(|&part| self.hides(part)).collect();
        timers.retain(|&timer| !hidden.iter().any(|part| part.covers(timer, host, self)));
        timers
    }

    /// Erases what the model hides of a machine.
    pub(crate) fn forget(&self, machine: &mut Machine) {
        if self.has_losses() {
            machine.forget_agenda_but_losses();
        } else if self.hides(Hidden::Agenda) {
            machine.forget_agenda();
        }
        if self.hides(Hidden::Waits) {
            machine.forget_waits();
        }
        if self.hides(Hidden::Doubts) {
            machine.forget_guesses();
        }
    }

    /// Erases what the model hides of a disk: mostly counters, which would grow for ever.
    pub(crate) fn hide(&self, disk: &mut MemoryDisk) {
        if self.rosters == Some(Rosters::Any) {
            disk.roster = Default::default();
        }
        if self.hides(Hidden::Keys) {
            disk.notes.retain(|&(kind, _), _| kind != Note::Known);
        }
        if self.hides(Hidden::Contacts) {
            disk.contacts.clear();
        }
        if self.hides(Hidden::ContactOrder) {
            for contacts in disk.contacts.values_mut() {
                contacts.sort();
                contacts.dedup();
            }
        }
        if self.hides(Hidden::Cursors) {
            disk.records.values_mut().for_each(|(arrival, _)| *arrival = 1);
            disk.last_arrival = 1;
            disk.follows.values_mut().for_each(|follow| follow.cursors.clear());
        }
        if self.hides(Hidden::BackOff) {
            for retry in disk.outbox.values_mut() {
                let Retry { due, failures, copies, is_relayed: _, is_doubted: _ } = retry;
                (*due, *failures) = (0, 0);
                if self.story.is_none() {
                    *copies = 0;
                }
            }
            for planned in disk.follows.values_mut().flat_map(|follow| follow.returns.values_mut())
            {
                (planned.due, planned.wait) = (planned.due.map(|_| 0), 0);
            }
        }
    }

    /// Whether hosts keep their gaps, and the deliveries that have failed.
    pub(crate) fn has_losses(&self) -> bool {
        self.shows.contains(&Hidden::Losses)
    }

    /// Whether a host gets turns to move or wish.
    pub(crate) fn deciding(&self, host: HostId) -> bool {
        self.change == Some(Change::Move(host))
            || matches!(self.change, Some(Change::Raise | Change::Shelter)) && host == 0
    }

    /// Whether a data model's faults can empty a list, so that it needs self-lookups to heal.
    fn can_split(&self) -> bool {
        let faults = self.bounds.faults;
        faults.partitions > 0
            || faults.crashes + faults.restarts + faults.leaves >= self.bounds.successors
    }
}

/// A timer that fires less often than once in this many rounds would be missed.
const LONGEST_PERIOD: u64 = 4096;

#[cfg(test)]
mod tests {
    use tagring_machine::Disk;
    use tagring_machine::disk::Kept;
    use tagring_spec::{Id, Split};

    use super::*;
    use crate::MODELS;

    #[test]
    fn some_model_explores_each_timer() {
        let explored: Vec<Timer> = MODELS.iter().flat_map(|model| model.timers(0)).collect();
        for timer in Timer::round(0) {
            assert!(explored.iter().any(|t| discriminant(t) == discriminant(&timer)), "{timer:?}");
        }
    }

    #[test]
    fn what_no_model_names_stays_on_the_disk() {
        let mut disk = MemoryDisk::default();
        disk.set_indices(Ring::Relay, vec![3]);
        disk.set_split(Ring::Relay, Id::ONE, Some(Kept { split: Split::default(), heard: 7 }));
        for model in MODELS {
            let mut hidden = disk.clone();
            model.hide(&mut hidden);
            assert_eq!((&hidden.indices, &hidden.splits), (&disk.indices, &disk.splits));
        }
    }
}

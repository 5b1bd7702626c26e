//! The steady time, which one wrong reading of the clock does not move (chapter "Wrong clocks").

use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::{Id, Millis, Record};

use crate::disk::{Disk, Note};

const READINGS: usize = 5;
/// By how many rounds the median of the readings is behind a right clock, at most.
const LAG: u64 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Clock {
    /// The clock at the start, and when it last leapt ahead, as when it was put right.
    first: Millis,
    started: Millis,
    /// The last readings that counted, oldest first.
    readings: Vec<Millis>,
    /// When another node last answered, and so agreed with the clock.
    answered: Option<Millis>,
    first_answered: Option<Millis>,
    /// Whether the disk had a steady time when this round began.
    pub(crate) had_steady: bool,
    /// The clock in the last round, whether or not that counted.
    last: Millis,
}

impl Clock {
    pub(crate) fn new(started: Millis) -> Self {
        let (readings, answered, first_answered, had_steady) = Default::default();
        let (first, last) = (started, started);
        Self { first, started, readings, answered, first_answered, had_steady, last }
    }

    pub(crate) fn steady(&self, disk: &dyn Disk) -> Millis {
        let mut all = [0; READINGS];
        if self.readings.len() < READINGS {
            all.fill(latest(disk).unwrap_or(self.first));
        }
        all[..self.readings.len()].copy_from_slice(&self.readings);
        *all.select_nth_unstable(READINGS / 2).1
    }

    /// Everything from before the node's start is dated up to this, even if its clock was behind then.
    pub(crate) fn started(&self, now: Millis, round: Millis) -> Millis {
        if now > self.last + CLOCK_SKEW + LAG * round { now } else { self.started }
    }

    /// Whether the clock and the steady time agree.
    pub(crate) fn is_near(&self, now: Millis, round: Millis, disk: &dyn Disk) -> bool {
        now.abs_diff(self.steady(disk)) <= CLOCK_SKEW + LAG * round
    }

    /// A time that has surely come, by which things may be deleted.
    pub(crate) fn passed(&self, now: Millis, disk: &dyn Disk) -> Millis {
        if latest(disk).is_some() { now.min(self.steady(disk)) } else { 0 }
    }

    /// Times above this are misdated.
    pub(crate) fn horizon(&self, now: Millis, round: Millis, disk: &dyn Disk) -> Millis {
        let steady = self.steady(disk);
        match latest(disk).filter(|_| now + CLOCK_SKEW >= steady && self.is_near(now, round, disk))
        {
            Some(latest) => now.max(latest).max(steady + (LAG + 1) * round) + CLOCK_SKEW,
            None => Millis::MAX,
        }
    }

    pub(crate) fn on_answer(&mut self, now: Millis) {
        // A clock that stands still tells nothing new, so equal situations stay equal states.
        if now != self.first {
            self.answered = Some(now);
            self.first_answered.get_or_insert(now);
        }
    }

    /// Whether a record had expired before any node agreed with the clock. An answer at `first` leaves
    /// no trace, so a record of that instant may have been dated rightly.
    pub(crate) fn was_behind_for(&self, record: &Record) -> bool {
        record.version != self.first && self.first_answered.is_some_and(|then| record.expired(then))
    }

    /// Takes the round's reading, and returns whether the clock has stepped back.
    /// `is_alone` says that the node has nobody to ask.
    pub(crate) fn on_round(
        &mut self,
        now: Millis,
        round: Millis,
        is_alone: bool,
        disk: &mut dyn Disk,
    ) -> bool {
        self.started = self.started(now, round);
        let is_near = self.is_near(now, round, disk);
        self.had_steady = latest(disk).is_some();
        // Until a steady time is on disk, only the node's own records can show a clock to be behind.
        let is_plausible = self.had_steady || disk.own_after(now + CLOCK_SKEW).is_empty();
        let answered = self.answered.take();
        let reading = if is_plausible && (is_near || is_alone) { Some(now) } else { answered };
        self.readings.extend(reading.filter(|&reading| reading != self.first));
        if self.readings.len() > READINGS {
            self.readings.remove(0);
        }
        let steady = self.steady(disk);
        let is_news = latest(disk).is_none_or(|latest| steady > latest + CLOCK_SKEW);
        if is_news && self.readings.len() > READINGS / 2 {
            disk.set_note(Note::Steady, Id::ZERO, Some(steady));
        }
        now + CLOCK_SKEW < std::mem::replace(&mut self.last, now)
    }
}

fn latest(disk: &dyn Disk) -> Option<Millis> {
    disk.note(Note::Steady, Id::ZERO)
}

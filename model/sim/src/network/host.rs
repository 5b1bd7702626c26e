//! One simulated host, and the judging of its steps.

use std::sync::Arc;

use tagring_machine::disk::MemoryDisk;
use tagring_machine::{Config, Input, Machine, Output, Step, Timer};
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::message::Operation;
use tagring_spec::{Millis, Record};
use tagring_watch::{Breach, Judge, Rule, Watch};

pub struct Host {
    pub config: Arc<Config>,
    /// `None` while the host is down.
    pub machine: Option<Machine>,
    pub disk: MemoryDisk,
    /// How far its clock is ahead.
    pub skew: Millis,
    /// By how much more it is wrong for now. Peers then refuse its requests, and it theirs.
    pub jump: i64,
    /// The rules suppose a clock that was never wrong. So it is held only to the tie until then, and while
    /// it has a record that is dated in the future.
    pub excused_until: Millis,
    /// An operation that it is slow to answer, and by how much.
    pub slow: Option<(Operation, Millis)>,
    /// Hosts reach only those on the same side.
    pub side: u8,
    /// A liar answers by [`Network::lie`], with or without a machine.
    pub lies: bool,
    /// Which timers of its rounds fire, if not all.
    pub fires: Option<fn(&Timer) -> bool>,
    /// Counts its starts, so that nothing meant for an earlier life reaches it.
    pub(super) life: u32,
    /// When it has asked to be woken, by its own clock.
    pub(super) wake: Option<Millis>,
    /// From its first judged step in this life.
    pub(super) watch: Option<Box<(Watch, Judge)>>,
}

impl Host {
    /// A host that is down.
    pub(super) fn new(config: Config) -> Self {
        Self {
            config: config.into(),
            machine: None,
            disk: MemoryDisk::default(),
            skew: 0,
            jump: 0,
            excused_until: 0,
            slow: None,
            side: 0,
            lies: false,
            fires: None,
            life: 0,
            wake: None,
            watch: None,
        }
    }

    pub(super) fn lives(&self, life: u32) -> bool {
        self.machine.is_some() && self.life == life
    }

    /// Takes a step when its own clock says `now`. Returns the first breach that is not excused.
    pub(super) fn judged_step(
        &mut self,
        step: Step,
        input: Input,
        now: Millis,
        true_time: Millis,
    ) -> (Vec<Output>, Option<Breach>) {
        let Self { machine: Some(machine), disk, watch, excused_until, .. } = self else {
            return (Vec::new(), None);
        };
        let new = || (Watch::new(machine, disk), Judge::default()).into();
        let (watch, judge) = &mut **watch.get_or_insert_with(new);
        let is_ahead = |record: &Record| record.version > now + CLOCK_SKEW;
        let has_misdated = || disk.records.values().any(|(_, record)| is_ahead(record));
        let is_excused = true_time < *excused_until || *excused_until > 0 && has_misdated();
        let (outputs, breaches) = watch.step(judge, step, machine, input, now, disk);
        let counts = |breach: &Breach| match breach.rule {
            Rule::RingProof | Rule::HandOverProof => true,
            Rule::EventOnce if disk.events.values().any(|event| is_ahead(&event.record)) => false,
            _ => !is_excused,
        };
        (outputs, breaches.into_iter().find(counts))
    }
}

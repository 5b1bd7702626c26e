//! Hands each timer to the chapters that it concerns.

use tagring_spec::{Id, Millis, Ring};

use super::chapters::Chapters;
use crate::context::Context;
use crate::io::Timer;
use crate::job::Job;
use crate::repair::Repair;
use crate::ring::Duty;
use crate::{publishing, records, roster, subscriptions};

/// How long a node waits between two tries to join, or to find the others again.
const REJOIN_WAIT: Millis = 10_000;

impl Chapters {
    pub(super) fn on_timer(&mut self, timer: Timer, cx: &mut Context) {
        let Self { positions, balancer, .. } = self;
        match timer {
            Timer::Round => {
                cx.owners.begin_round();
                cx.agenda.begin_round(cx.now, cx.config.parameters.round_ms);
            }
            Timer::Sweep => {
                Ring::ALL.into_iter().for_each(|ring| cx.agenda.on(ring).sweep());
                cx.guesses.forget_silences();
                roster::expire(cx);
            }
            Timer::Early => self.on_early(cx),
            Timer::Expire => {
                let is_alone = Ring::ALL.iter().all(|&ring| cx.contacts(ring).is_empty());
                let round = cx.config.parameters.round_ms;
                let has_stepped_back = cx.clock.on_round(cx.now, round, is_alone, cx.disk);
                // A client may have nothing else to ask, and would never learn that time has passed.
                let is_quiet = cx.config.positions.is_empty() && !cx.awaits(&Job::Clock);
                if is_quiet && !cx.clock.is_near(cx.now, round, cx.disk) {
                    cx.owners.find_owners(&Job::Clock, Ring::Storage, &[Id::ZERO]);
                }
                records::expire(cx);
                publishing::mend_dates(has_stepped_back, cx);
                subscriptions::mend_dates(cx);
            }
            Timer::Balance { ring, turn } => balancer.on_round(ring, turn, positions, cx),
            Timer::CheckPredecessor(ring) => positions.on_duty(ring, Duty::CheckPredecessor, cx),
            Timer::Stabilise(ring) => {
                positions.on_duty(ring, Duty::Stabilise, cx);
                if positions.is_adrift(ring, cx) {
                    cx.agenda.hurry(cx.now);
                }
            }
            Timer::SelfLookup { ring, turn } => positions.on_self_lookup(ring, turn, cx),
            Timer::Fingers { ring, turn } => {
                positions.on_mut(ring).for_each(|p| p.refresh(turn, cx))
            }
            Timer::Renew => subscriptions::renew(cx),
            Timer::Outbox => {
                self.outbox.on_round(cx);
                self.delivery.redeliver(false, cx);
            }
            Timer::Feeds => self.delivery.tend_feeds(cx),
            Timer::Watches => self.delivery.following.check(cx),
            Timer::Alert(ring) => self.alerts.start(ring, positions, cx),
            Timer::Roster { turn } => self.partners.on_round(turn, positions, cx),
            Timer::Splits(ring) if positions.is_member(ring) => {
                let tags = self.attention.choose(ring, balancer, cx).into_iter();
                self.exchanges.start_all(ring, tags.chain(balancer.wished(ring)), cx);
            }
            Timer::Repair(ring) if Repair::may_start(ring, positions, cx) => {
                self.repairs[ring as usize]
                    .get_or_insert_with(|| Repair::start(ring, false, cx).into());
            }
            Timer::CatchUp { turn } => self.catch_up.on_round(turn, &self.delivery.following, cx),
            Timer::Recheck => self.recheck.start(cx),
            Timer::Splits(_) | Timer::Repair(_) => {}
            Timer::LeaveDeadline | Timer::Gather | Timer::Flush => {}
        }
    }

    /// A round is long. Joining, healing and retrying do not wait for the next.
    fn on_early(&mut self, cx: &mut Context) {
        let waited = cx.agenda.on_early(cx.now, cx.config.parameters.round_ms);
        let may_repair = waited.is_some_and(|waited| cx.agenda.may_repair_early(waited));
        if may_repair {
            cx.owners.begin_round();
        }
        for ring in Ring::ALL {
            let is_adrift = self.positions.is_adrift(ring, cx);
            if is_adrift {
                cx.agenda.wake((cx.now + 1).next_multiple_of(REJOIN_WAIT));
            }
            if is_adrift || waited.is_some() {
                self.balancer.take_positions(ring, &mut self.positions, cx);
                self.positions.on_early(ring, cx);
                self.alerts.start(ring, &self.positions, cx);
            }
            if may_repair {
                self.on_timer(Timer::Repair(ring), cx);
            }
        }
        if waited.is_some() {
            self.partners.greet(&self.positions, cx);
        }
        self.outbox.on_round(cx);
        self.delivery.redeliver(true, cx);
        self.delivery.following.check(cx);
    }
}

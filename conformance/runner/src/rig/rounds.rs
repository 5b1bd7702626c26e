//! Time: rounds on either clock, and what must hold within or throughout them.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use tagring_spec::Millis;
use tagring_spec::adapter::{Op, Ticked};
use tagring_spec::limits::CLOCK_SKEW;

use super::{Rig, no_response};
use crate::error::{Check, expect, fail};
use crate::world::{Act, Http, Who, WrongClock};

/// With the real clock, how much longer than its rounds a node may take.
const GRACE: Duration = Duration::from_secs(10);
/// How often nodes may set one another working before they count as never idle.
const MAX_PASSES: usize = 100;

impl Rig<'_> {
    pub fn now(&self) -> Millis {
        self.with(|w| w.now())
    }

    pub fn ticks(&self) -> bool {
        self.with(|w| w.clock.is_some())
    }

    /// One round of every running node.
    pub fn round(&self) -> Check {
        self.round_of(&self.running())?;
        self.be_notified()
    }

    pub fn rounds(&self, count: u64) -> Check {
        (0..count).try_for_each(|_| self.round())
    }

    /// One round of these nodes, one after the other.
    pub fn round_of(&self, nodes: &[Who]) -> Check {
        self.count_round();
        if !self.ticks() {
            return self.idle();
        }
        let several = self.running().len() > 1;
        if several {
            self.running().into_iter().try_for_each(|who| self.tick(who, false).map(drop))?;
        }
        nodes.iter().try_for_each(|&who| self.tick(who, true).map(drop))?;
        if several {
            self.idle()?;
        }
        self.with(|w| w.idle_at = w.node_time());
        Ok(())
    }

    /// Lets the nodes finish the work that they have begun.
    pub fn idle(&self) -> Check {
        if !self.ticks() {
            return self.pause(Duration::from_millis(self.with(|w| w.parameters.round_ms)));
        }
        let nodes = self.running();
        for _ in 0..MAX_PASSES {
            let mut worked = false;
            for &who in &nodes {
                worked |= self.tick(who, false)?;
            }
            if !worked || nodes.len() == 1 {
                self.with(|w| w.idle_at = w.node_time());
                return Ok(());
            }
        }
        fail("that the nodes come to rest between rounds", format!("work in {MAX_PASSES} passes"))
    }

    /// Moves the ticked clock, without a round.
    pub fn jump_to(&self, time: Millis) -> Check {
        self.idle()?;
        self.note(format!("the clock moves on by {} ms, to {time}", time - self.now()));
        self.with(|w| w.clock = Some(time));
        self.idle()
    }

    /// After five rounds, the clock is wrong while `meanwhile` runs and for the round that follows.
    pub fn wrong_round<T>(
        &self,
        wrong: WrongClock,
        meanwhile: impl FnOnce() -> Check<T>,
    ) -> Check<T> {
        self.rounds(5)?;
        let whose = if wrong.shared { "everyone's" } else { "the node's" };
        self.set_clock(Some(wrong), &format!("{whose} clock is wrong by {:+} ms", wrong.by))?;
        let outcome = meanwhile()?;
        self.round()?;
        self.set_clock(None, "the clock is right again")?;
        Ok(outcome)
    }

    fn set_clock(&self, wrong: Option<WrongClock>, step: &str) -> Check {
        self.idle()?;
        self.note(step);
        self.with(|w| {
            w.wrong_clock = wrong;
            w.idle_at = w.node_time();
            if wrong.is_none() {
                // Scripted holders keep to CLOCK-3 in the simplest way.
                let latest = w.now() + 2 * CLOCK_SKEW;
                w.parties.values_mut().for_each(|party| party.store.drop_later_than(latest));
            }
        });
        self.idle()
    }

    /// Runs rounds until `observe` gives `expected`, which must take at most `bound` of them.
    pub fn within<T: PartialEq + Debug>(
        &self,
        bound: u64,
        what: &str,
        expected: T,
        mut observe: impl FnMut() -> Check<T>,
    ) -> Check {
        let round = Duration::from_millis(self.with(|w| w.parameters.round_ms));
        let deadline = Instant::now() + GRACE + round * 2 * bound as u32;
        for passed in 0.. {
            let came = observe()?;
            let late = passed >= bound && (self.ticks() || Instant::now() > deadline);
            if came == expected || late {
                return expect(&format!("within {}, {what}", rounds(bound)), expected, came);
            }
            self.round()?;
        }
        Ok(())
    }

    /// Checks that `observe` gives `expected` now and after each of `count` rounds.
    pub fn throughout<T: PartialEq + Debug>(
        &self,
        count: u64,
        what: &str,
        expected: T,
        mut observe: impl FnMut() -> Check<T>,
    ) -> Check {
        for passed in 0..=count {
            if passed > 0 {
                self.round()?;
            }
            expect(&format!("throughout {}, {what}", rounds(count)), &expected, &observe()?)?;
        }
        Ok(())
    }

    /// Runs up to `bound` ticked rounds. As soon as a response is held back, it runs `meanwhile`,
    /// and then releases every response. Gives whether it came to that.
    pub fn while_held(&self, bound: u64, meanwhile: impl FnOnce() -> Check) -> Check<bool> {
        if !self.until_held(bound)? {
            return Ok(false);
        }
        meanwhile()?;
        self.release();
        self.answer::<Ticked>(Who::Node).map(|_| true)
    }

    /// Runs up to `bound` ticked rounds, and stops in the middle of the one in which a response is
    /// held back. Gives whether it came to that.
    pub(super) fn until_held(&self, bound: u64) -> Check<bool> {
        for _ in 0..bound {
            self.count_round();
            self.command(Who::Node, Op::Tick { now: self.with(|w| w.node_time()), round: true });
            if self.is_held_up()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits until the node's adapter answers, or else until a response to the node is held back.
    pub(super) fn is_held_up(&self) -> Check<bool> {
        let mut nodes = self.nodes.borrow_mut();
        let adapter = &mut nodes.get_mut(&Who::Node).expect("the node runs").adapter;
        let answer = self.wait(async {
            tokio::select! {
                answer = adapter.answer::<IgnoredAny>() => Some(answer),
                () = self.first_held() => None,
            }
        })?;
        let held = answer.transpose()?.is_none();
        if held {
            self.note("a response is held back");
        }
        Ok(held)
    }

    /// Sends requests all at once. If a response to the node is held back before they have been
    /// answered, `meanwhile` runs before its release.
    pub(super) fn overlapping(
        &self,
        requests: Vec<reqwest::RequestBuilder>,
        meanwhile: impl FnOnce() -> Check,
    ) -> Check<Vec<Http>> {
        let mut calls = self.runtime.spawn(join_all(requests.into_iter().map(Http::fetch)));
        let early = self.wait(async {
            tokio::select! {
                responses = &mut calls => Some(responses),
                () = self.first_held() => None,
            }
        })?;
        let responses = match early {
            Some(responses) => responses,
            None => {
                meanwhile()?;
                self.release();
                self.wait(calls)?
            }
        };
        let read = |response: Result<Http, _>| {
            response.or_else(|error| fail("a response", no_response(&error)))
        };
        responses.map_err(std::io::Error::other)?.into_iter().map(read).collect()
    }

    /// Sends the responses that are held back, and holds no more.
    pub fn release(&self) {
        self.note("the held responses are sent");
        self.with(|w| {
            w.rules.retain(|rule| !matches!(rule.act, Act::Hold(_)));
            w.parties.values_mut().for_each(|party| party.document_held = false);
            w.held = 0;
            w.release.send_replace(());
        });
    }

    pub fn pause(&self, time: Duration) -> Check {
        self.wait(async { tokio::time::sleep(time).await })
    }

    async fn first_held(&self) {
        while self.with(|w| w.held) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn tick(&self, who: Who, round: bool) -> Check<bool> {
        self.command(who, Op::Tick { now: self.with(|w| w.node_time()), round });
        self.answer::<Ticked>(who).map(|ticked| ticked.worked)
    }

    fn count_round(&self) {
        self.with(|w| {
            w.round += 1;
            w.clock = w.clock.map(|now| now + w.parameters.round_ms);
        });
        let mut steps = self.steps.borrow_mut();
        let so_far = |step: &String| step.split_once(" round")?.0.parse::<u64>().ok();
        let before = steps.last().and_then(so_far);
        steps.pop_if(|_| before.is_some());
        steps.push(rounds(before.unwrap_or(0) + 1));
    }
}

fn rounds(count: u64) -> String {
    format!("{count} round{}", if count == 1 { "" } else { "s" })
}

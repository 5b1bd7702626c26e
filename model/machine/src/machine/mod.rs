//! Hands each input, each answer of Owners and each reply from the lanes to the chapter that it
//! concerns.

mod chapters;
mod serving;
mod timers;

use std::sync::Arc;

use chapters::{Chapters, Life, WAITING};
use tagring_spec::confirm::Vetted;
use tagring_spec::message::{Operation, Outcome, Reply};
use tagring_spec::{Code, Endpoint, Millis, Peer, Record, Ring, Tag};

use crate::agenda::Agenda;
use crate::clock::Clock;
use crate::config::Config;
use crate::context::{Context, Levels, Progress};
use crate::disk::Disk;
use crate::io::{Input, Output, Timer};
use crate::job::{Errand, Job, Purpose, Ticket};
use crate::lanes::Lanes;
use crate::listing::{Guesses, Listing};
use crate::owners::{Owners, Walk};
use crate::repair::Repair;
use crate::ring::{Position, Positions};
use crate::splitting::Exchanges;

/// One node's protocol state, apart from what is on its disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    config: Arc<Config>,
    clock: Clock,
    owners: Owners,
    guesses: Guesses,
    agenda: Box<Agenda>,
    lanes: Lanes,
    levels: Levels,
    chapters: Chapters,
}

impl Machine {
    /// A node that starts at `now`. Its positions join at the first round.
    pub fn new(config: Arc<Config>, now: Millis) -> Self {
        let chapters = Chapters { positions: Positions::new(&config), ..Chapters::default() };
        let (owners, guesses, agenda, lanes, levels) = Default::default();
        Self { config, clock: Clock::new(now), owners, guesses, agenda, lanes, levels, chapters }
    }

    /// Takes one step. `now` is the node's clock.
    pub fn handle(&mut self, input: Input, now: Millis, disk: &mut dyn Disk) -> Vec<Output> {
        let Self { config, clock, owners, guesses, agenda, lanes, levels, chapters } = self;
        let (signed, outputs) = (Vec::new(), Vec::new());
        let mut cx = Context {
            config,
            now,
            clock,
            disk,
            owners,
            guesses,
            agenda,
            lanes,
            levels,
            signed,
            outputs,
        };
        chapters.on_input(input, &mut cx);
        while chapters.go_on(&mut cx) {}
        if !chapters.is_gathering {
            cx.lanes.flush(now, &mut cx.outputs);
        }
        if chapters.life == Life::Leaving && chapters.repairs.iter().all(Option::is_none) {
            chapters.life = Life::Left;
            cx.outputs.push(Output::Left);
        }
        cx.outputs
    }

    /// When to fire [`Timer::Early`], by the node's clock. Any step may change it.
    pub fn next_wake(&self) -> Option<Millis> {
        self.agenda.next_wake().filter(|_| self.chapters.life == Life::Running)
    }

    /// Whether it is between [`Timer::Gather`] and [`Timer::Flush`].
    pub fn is_gathering(&self) -> bool {
        self.chapters.is_gathering
    }

    /// Makes all work due, as at the start. A model that does so after each step explores that work
    /// at any time, and not only after a change.
    pub fn forget_agenda(&mut self) {
        *self.agenda = Agenda::default();
    }

    /// The same, but catching up still waits for a gap, and failed deliveries are still repeated.
    pub fn forget_agenda_but_losses(&mut self) {
        self.agenda.forget_all_but_losses();
    }

    /// Forgets which zone floods the ring, as a restart does.
    pub fn forget_crowd(&mut self) {
        self.guesses.crowd = Default::default();
    }

    /// Keeps what is due, and forgets when. A model that does so after each step has no counters.
    pub fn forget_waits(&mut self) {
        self.agenda.forget_waits();
    }

    /// Forgets where the node knows better than its roster, for a model that tries every roster.
    pub fn forget_guesses(&mut self) {
        self.guesses = Guesses::default();
    }

    /// Makes the next batch of each feed that the node watches overdue, for a model with no clock.
    pub fn run_watches_out(&mut self) {
        self.chapters.delivery.following.run_out();
    }

    /// For each feed of this tag that the node watches: the subscriptions that it serves.
    pub fn groups(&self, tag: &Tag) -> impl Iterator<Item = &[Record]> {
        self.chapters.delivery.following.groups(tag)
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// The node's positions on `ring`.
    pub fn positions(&self, ring: Ring) -> impl Iterator<Item = &Position> {
        self.chapters.positions.on(ring)
    }

    /// Makes a position a joined one with these neighbours, so that a run can start from a ring
    /// that already exists.
    pub fn place(
        &mut self,
        ring: Ring,
        index: u8,
        predecessor: Option<Peer>,
        successors: Vec<Peer>,
    ) {
        if let Some(own) = self.config.position(ring, index) {
            self.agenda.on(ring).alerted.extend(predecessor.as_ref().map(|peer| (index, peer.id)));
            self.chapters.positions.place(ring, own, predecessor, successors);
        }
    }
}

impl Chapters {
    fn on_input(&mut self, input: Input, cx: &mut Context) {
        match input {
            Input::Timer(Timer::Gather) => self.is_gathering = true,
            Input::Timer(Timer::Flush) => self.is_gathering = false,
            Input::Timer(Timer::LeaveDeadline) if self.life == Life::Leaving => {
                self.repairs = [None, None]
            }
            Input::Timer(timer) if self.life == Life::Running => self.on_timer(timer, cx),
            Input::Request { caller, from, request } => {
                if let Some(reply) = self.on_request(caller, from, request, cx).transpose() {
                    cx.reply(caller, reply);
                }
            }
            Input::Call { caller, call } => {
                if let Some(answer) = self.on_call(caller, call, cx).transpose() {
                    cx.answer(caller, answer);
                }
            }
            Input::Reply { ticket, reply } => self.on_reply(ticket, reply, cx),
            Input::Leave if self.life == Life::Running => self.leave(cx),
            Input::Timer(_) | Input::Leave => {}
        }
    }

    fn on_reply(&mut self, ticket: Ticket, reply: Option<Vetted<Reply>>, cx: &mut Context) {
        let Ticket { errand, to } = ticket;
        if to != cx.config.node.url {
            // A quiet client may ask nothing else in a round, and many nodes have no roster.
            let counts = reply.is_some()
                || !matches!(errand, Errand::Batch { purpose: Purpose::Roster, .. });
            if counts && cx.agenda.on_ended(reply.is_some(), cx.now) {
                cx.guesses.forget_silences();
            }
            // A member that does not balance refuses `load`, and is none the worse for it.
            let shows_nothing = matches!(errand, Errand::Batch { operation: Operation::Load, .. });
            if reply.is_some() {
                cx.clock.on_answer(cx.now);
                cx.guesses.on_answer(&to);
            } else if cx.config.roster && !shows_nothing {
                cx.guesses.on_failure(&to);
                let may_wait = matches!(errand, Errand::Batch { operation, .. } if WAITING.contains(&operation));
                if !may_wait && cx.listing().is_broad() {
                    cx.guesses.on_silence(&to);
                }
            }
        }
        match errand {
            Errand::Maintenance(ring, index) => {
                self.positions.on_reply(ring, index, reply.map(|reply| reply.message), cx);
            }
            Errand::Lookup(id, _) => {
                if reply.is_none() {
                    self.positions.forget_fingers(id.ring, &to);
                }
                self.lookups.on_reply(id, &to, reply.map(|reply| reply.message), cx);
            }
            Errand::Batch { operation, address, slot, purpose } => {
                let refusal = Outcome::Refused(Code::NotHolder);
                let is_doubtful = match reply.as_ref().map(|reply| &reply.message) {
                    Some(Reply::Results(reply)) => reply.results.contains(&refusal),
                    other => {
                        other.is_none()
                            && ![Purpose::Delivery, Purpose::Roster, Purpose::Alerts]
                                .contains(&purpose)
                    }
                };
                if is_doubtful {
                    cx.owners.doubt(&to);
                }
                let batch = (Endpoint { url: to, address }, operation, slot);
                cx.lanes.on_reply(batch, reply, cx.now, cx.config.parameters.timeout_ms);
            }
        }
    }

    /// Does the next thing that needs no further input. Returns false if there is none.
    fn go_on(&mut self, cx: &mut Context) -> bool {
        let Self { positions, .. } = self;
        // Not `cx.listing()`, which would hold all of `cx`.
        let listing = Listing {
            config: cx.config,
            roster: cx.disk.roster(),
            guesses: cx.guesses,
            now: cx.now,
        };
        let known_walk = |ring, key| {
            let Some(position) = positions.owner(ring, key, listing) else {
                let (owner, view) = listing.unasked_owner(ring, key)?;
                return Some(Walk::new(key, owner, view));
            };
            let view = listing.past_crowd(ring, position.own().id, position.neighbourhood());
            Some(Walk::new(key, position.own().clone(), view))
        };
        let own = |ring| positions.joined(ring).map(|position| position.own().clone()).collect();
        if let Some(ended) = cx.lanes.next_ended() {
            self.on_progress(ended.job.clone(), Progress::Ended(ended), cx);
        } else if let Some(id) = cx.owners.next_lookup(cx.config.network.copies, known_walk) {
            let referral = positions.refer(id.ring, id.key, cx).ok();
            self.lookups.start(id, referral, cx);
        } else if let Some((job, holders)) = cx.owners.next_answer(own, listing) {
            self.on_progress(job, Progress::Found(holders), cx);
        } else {
            for repair in &mut self.repairs {
                let done = repair.take_if(|repair| repair.is_done());
                if let Some(loads) = done.and_then(|done| done.loads) {
                    self.balancer.on_measured(loads);
                }
            }
            if self.life == Life::Running {
                self.outbox.note_signed(cx);
                if !self.is_gathering {
                    self.outbox.start_due(cx);
                }
                self.catch_up.start_next(cx);
                self.exchanges.start_changed(cx);
            }
            return cx.owners.has_new_questions();
        }
        true
    }

    fn on_progress(&mut self, job: Job, news: Progress, cx: &mut Context) {
        let Self { positions, balancer, .. } = self;
        match (&job, news) {
            (&Job::Fingers(ring, index), news) => match (positions.get_mut(ring, index), news) {
                (Some(position), Progress::Found(owners)) => position.on_finger_found(&owners, cx),
                (Some(position), Progress::Ended(ended)) => {
                    position.fingers.on_checked(ended.reply.is_some())
                }
                (None, _) => {}
            },
            (&Job::Alerting(ring, index), news) => self.alerts.on((ring, index), news, cx),
            (Job::Roster(partner), Progress::Ended(ended)) => self.partners.on(partner, ended, cx),
            (&Job::Turn(ring), news) => balancer.on(ring, news, positions, cx),
            (&Job::Attempt(tag), news) => self.outbox.on(tag, news, cx),
            (Job::Delivery(to), Progress::Ended(ended)) => {
                self.delivery.on_delivered(to, ended, cx)
            }
            (Job::Forward(tag, to), Progress::Ended(ended)) => {
                self.delivery.on_forwarded(*tag, to, &ended, cx)
            }
            (Job::Missed(tag, relay), Progress::Ended(ended)) => {
                self.delivery.following.on_asked(tag, relay, ended.reply.is_some(), cx)
            }
            (
                Job::Delivery(_) | Job::Forward(..) | Job::Missed(..) | Job::Roster(_),
                Progress::Found(_),
            )
            | (Job::Clock | Job::Alert | Job::Release, _) => {}
            (Job::CatchUp(tag), news) => self.catch_up.on(tag, news, balancer.allowance(cx), cx),
            (Job::Recheck, news) => self.recheck.on(news, cx),
            (&(Job::Repair(ring, first) | Job::Leave(ring, first)), news) => {
                let repair = self.repairs[ring as usize].as_mut();
                if let Some(repair) = repair.filter(|repair| repair.job(first) == job) {
                    repair.on(first, news, positions, cx);
                }
            }
            (&Job::Exchange(ring, tag), news) => self.exchanges.on((ring, tag), news, balancer, cx),
            (&Job::Serve(caller), news) => self.serve(caller, news, cx),
        }
    }

    /// The node refuses requests as if it had never joined, and offers its records once (REPAIR-7).
    fn leave(&mut self, cx: &mut Context) {
        (self.life, self.positions, self.exchanges) =
            (Life::Leaving, Positions::default(), Exchanges::default());
        self.balancer.abandon_turns();
        cx.owners.begin_round();
        let is_member = !cx.config.positions.is_empty();
        self.repairs =
            Ring::ALL.map(|ring| is_member.then(|| Repair::start(ring, true, cx).into()));
    }
}

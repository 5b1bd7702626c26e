//! Hands each input, each answer of Owners and each reply from the lanes to the chapter that it
//! concerns.

use std::collections::BTreeMap;
use std::sync::Arc;

use tagring_spec::confirm::Vetted;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Alerted, Operation, Outcome, Reply, Request, Resending, Results};
use tagring_spec::{Code, Endpoint, Id, Millis, NodeRef, Peer, Problem, Record, Ring, Tag};

use crate::agenda::Agenda;
use crate::balance::Balancer;
use crate::clock::Clock;
use crate::config::Config;
use crate::context::{Context, Levels, Progress};
use crate::delivery::Delivery;
use crate::disk::Disk;
use crate::history::{self, Reader};
use crate::io::{Input, Output, Timer};
use crate::job::{Caller, Errand, Job, Purpose, Ticket};
use crate::lanes::Lanes;
use crate::listing::{Guesses, Listing};
use crate::local_api;
use crate::lookup::Lookups;
use crate::owners::{Owners, Walk};
use crate::placement::Write;
use crate::publishing::{self, Outbox, Relaying};
use crate::records::{self, Recheck};
use crate::repair::{self, Alerts, Repair};
use crate::ring::{Duty, Position, Positions};
use crate::roster::{self, Partners};
use crate::splitting::{Attention, Exchanges, Receiving};
use crate::subscriptions::{self, CatchUp};

/// How many requests and calls may wait for peers before further ones are refused as `busy`.
const MAX_WAITING: usize = 1024;
/// The requests whose replies may have to wait for other peers.
const WAITING: [Operation; 4] =
    [Operation::Publish, Operation::Store, Operation::Offer, Operation::Split];
/// How long a node waits between two tries to join, or to find the others again.
const REJOIN_WAIT: Millis = 10_000;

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Chapters {
    positions: Positions,
    lookups: Lookups,
    outbox: Outbox,
    delivery: Delivery,
    recheck: Recheck,
    catch_up: CatchUp,
    /// By ring.
    repairs: [Option<Box<Repair>>; 2],
    alerts: Alerts,
    partners: Partners,
    attention: Attention,
    exchanges: Exchanges,
    balancer: Box<Balancer>,
    waiting: BTreeMap<Caller, Box<Waiting>>,
    life: Life,
}

/// A request or call that cannot be answered at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Waiting {
    Publish(Relaying),
    Write(Write),
    Split(Receiving),
    History(Reader),
    Lookup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Life {
    #[default]
    Running,
    Leaving,
    Left,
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
        cx.lanes.flush(now, &mut cx.outputs);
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

    /// Makes all work due, as at the start. A model that does so after each step explores that work
    /// at any time, and not only after a change.
    pub fn forget_agenda(&mut self) {
        *self.agenda = Agenda::default();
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

    fn on_timer(&mut self, timer: Timer, cx: &mut Context) {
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
            Timer::Splits(_) | Timer::Repair(_) | Timer::LeaveDeadline => {}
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

    /// Returns the reply, unless a job will give it.
    fn on_request(
        &mut self,
        caller: Caller,
        from: NodeRef,
        request: Vetted<Request>,
        cx: &mut Context,
    ) -> Result<Option<Reply>, Problem> {
        let (Self { positions, balancer, waiting, delivery, .. }, message) =
            (self, request.message);
        if let Some(ring) = ring_of(&message) {
            positions.serve(ring)?;
        }
        if waiting.len() >= MAX_WAITING && WAITING.contains(&message.operation()) {
            return Err(busy());
        }
        // Only now, since it takes note of keys, and a refused request has no effect (MSG-5).
        let (job, verdicts) =
            (Job::Serve(caller), records::admit(message.records(), &request.trust, cx));
        let reply = match message {
            Request::Lookup(lookup) => {
                Reply::Referral(positions.refer(lookup.ring, lookup.key, cx)?)
            }
            Request::Neighbours(ask) => {
                Reply::Neighbourhood(positions.find(ask.ring, ask.to)?.neighbourhood())
            }
            Request::Notify(notify) => Reply::Neighbourhood(positions.on_notify(notify, cx)?),
            Request::Deliver(deliver) => {
                if cx.config.forward.is_some() {
                    delivery.following.on_deliver(&deliver, balancer.forwarding(cx), cx);
                }
                let allowance = balancer.allowance(cx);
                let results = subscriptions::on_deliver(&deliver.records, verdicts, allowance, cx);
                Reply::Results(Results { forwards: cx.config.forward.is_some(), ..results })
            }
            Request::Forward(_) | Request::Missed(_) if cx.config.forward.is_none() => {
                return Err(Code::NotFound.because("this node does not run the forward profile"));
            }
            Request::Forward(group) => {
                let capacity = balancer.forwarding(cx);
                Reply::Results(
                    delivery.following.on_forward(&from, &group, verdicts, capacity, cx)?,
                )
            }
            Request::Missed(missed) => {
                delivery.on_missed(&from, &missed, cx)?;
                Reply::Resending(Resending {})
            }
            Request::Compare(compare) => Reply::Digests(repair::on_compare(&compare, cx)),
            Request::History(request) => Reply::Page(history::on_history(&request, cx)),
            Request::Changes(request) => Reply::Arrivals(history::on_changes(&request, cx)),
            Request::Fetch(request) => Reply::Found(history::on_fetch(&request, cx)),
            Request::Load(request) => Reply::Load(balancer.on_load(&request, positions, cx)?),
            Request::Alert(alert) => {
                cx.agenda.on_change(alert.ring, cx.now);
                Reply::Alerted(Alerted {})
            }
            Request::Roster(asked) => {
                Reply::RosterPage(roster::on_roster(asked, &request.trust, cx)?)
            }
            Request::Publish(publish) => {
                let relaying = Relaying::new(&from, &publish, verdicts).start(&job, positions, cx);
                return Ok(wait(waiting, caller, Waiting::Publish(relaying)));
            }
            Request::Store(store) => {
                let write = Write::store(store, verdicts).start(&job, positions, cx);
                return Ok(wait(waiting, caller, Waiting::Write(write)));
            }
            Request::Offer(offer) => {
                let write = Write::offer(offer).start(&job, positions, cx);
                return Ok(wait(waiting, caller, Waiting::Write(write)));
            }
            Request::Split(split) => match Receiving::start(&job, from.url, split, cx) {
                receiving if cx.awaits(&job) => {
                    return Ok(wait(waiting, caller, Waiting::Split(receiving)));
                }
                receiving => receiving.reply(balancer, cx),
            },
        };
        Ok(Some(reply))
    }

    /// Returns the answer, unless a job will give it.
    fn on_call(
        &mut self,
        caller: Caller,
        call: Call,
        cx: &mut Context,
    ) -> Result<Option<Answer>, Problem> {
        Ok(Some(match call {
            Call::Publish(call) => local_api::publish(&call, cx)?,
            Call::Retract(call) => local_api::retract(&call, cx)?,
            Call::Post(query) => local_api::listings(&query.uri.parse()?, cx)?,
            Call::Subscribe(call) => local_api::subscribe(&call, cx)?,
            Call::Unsubscribe(call) => local_api::unsubscribe(&call, cx)?,
            Call::Subscriptions => local_api::subscriptions(cx),
            Call::Events(query) => local_api::events(&query, cx)?,
            Call::Status => local_api::status(&self.positions, &mut self.balancer, cx),
            _ if self.waiting.len() >= MAX_WAITING => return Err(busy()),
            Call::History(query) => {
                let reader = Reader::start(&Job::Serve(caller), local_api::history(&query)?, cx);
                return Ok(wait(&mut self.waiting, caller, Waiting::History(reader)));
            }
            Call::Lookup(query) => {
                cx.owners.find_owners(&Job::Serve(caller), query.ring, &[query.key]);
                return Ok(wait(&mut self.waiting, caller, Waiting::Lookup));
            }
        }))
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
                self.outbox.start_due(cx);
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

    /// Goes on with a request or call, and answers it if nothing more is awaited.
    fn serve(&mut self, caller: Caller, news: Progress, cx: &mut Context) {
        let (job, positions, balancer) = (Job::Serve(caller), &self.positions, &mut self.balancer);
        let Some(mut waiting) = self.waiting.remove(&caller) else { return };
        match (&mut *waiting, news) {
            (Waiting::Publish(relaying), news) => {
                if let Some(reply) =
                    relaying.on(&job, news, positions, balancer, &mut self.delivery, cx)
                {
                    return cx.reply(caller, Ok(reply));
                }
            }
            (Waiting::History(reader), news) => {
                if let Some(answer) = reader.on(&job, news, cx) {
                    return cx.answer(caller, answer);
                }
            }
            (Waiting::Write(write), Progress::Found(holders)) => {
                let (reply, acknowledged) = write.take(&holders, positions, balancer, cx);
                self.repairs
                    .iter_mut()
                    .flatten()
                    .for_each(|r| r.on_acknowledged(&acknowledged, cx));
                return cx.reply(caller, Ok(reply));
            }
            (Waiting::Split(receiving), Progress::Found(holders)) => {
                let reply = receiving.take(&holders, cx).map(|()| receiving.reply(balancer, cx));
                return cx.reply(caller, reply);
            }
            (Waiting::Lookup, Progress::Found(owners)) => {
                return cx.answer(caller, local_api::owner(&owners));
            }
            (_, Progress::Ended(_)) => {}
        }
        self.waiting.insert(caller, waiting);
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

/// A job is to give the reply or the answer, so there is none now.
fn wait<T>(all: &mut BTreeMap<Caller, Box<Waiting>>, caller: Caller, new: Waiting) -> Option<T> {
    all.insert(caller, new.into());
    None
}

fn busy() -> Problem {
    Code::Busy.because(format!("{MAX_WAITING} requests and calls are waiting for peers"))
}

/// The ring on which a node needs a joined position to serve a request about records (MSG-9).
fn ring_of(request: &Request) -> Option<Ring> {
    match request {
        Request::Publish(_) => Some(Ring::Relay),
        Request::History(_) | Request::Changes(_) | Request::Fetch(_) => Some(Ring::Storage),
        Request::Store(store) => Some(store.ring),
        Request::Offer(offer) => Some(offer.ring),
        Request::Compare(compare) => Some(compare.ring),
        Request::Alert(alert) => Some(alert.ring),
        Request::Split(split) => Some(split.ring),
        _ => None,
    }
}

//! Hands each input, each answer of Owners and each reply from the lanes to the chapter that it
//! concerns.

use std::collections::BTreeMap;
use std::sync::Arc;

use tagring_spec::confirm::Vetted;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Endpoint, Id, Millis, NodeRef, Peer, Problem, Ring};

use crate::balance::Balancer;
use crate::clock::Clock;
use crate::config::Config;
use crate::context::{Context, Levels, Progress};
use crate::disk::Disk;
use crate::history::{self, Reader};
use crate::io::{Input, Output, Timer};
use crate::job::{Caller, Errand, Job, Purpose, Ticket};
use crate::lanes::Lanes;
use crate::local_api;
use crate::lookup::Lookups;
use crate::owners::{Owners, Walk};
use crate::placement::Write;
use crate::publishing::{self, Outbox, Relaying};
use crate::records::{self, Recheck};
use crate::repair::{self, Repair};
use crate::ring::{Duty, Position, Positions};
use crate::splitting::{Attention, Exchanges, Receiving};
use crate::subscriptions::{self, CatchUp};

/// How many requests and calls may wait for peers before further ones are refused as `busy`.
const MAX_WAITING: usize = 1024;

/// One node's protocol state, apart from what is on its disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    config: Arc<Config>,
    clock: Clock,
    owners: Owners,
    lanes: Lanes,
    levels: Levels,
    chapters: Chapters,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Chapters {
    positions: Positions,
    lookups: Lookups,
    outbox: Outbox,
    recheck: Recheck,
    catch_up: CatchUp,
    /// By ring.
    repairs: [Option<Box<Repair>>; 2],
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
        let (owners, lanes, levels) = (Owners::default(), Lanes::default(), Levels::default());
        Self { config, clock: Clock::new(now), owners, lanes, levels, chapters }
    }

    /// Takes one step. `now` is the node's clock.
    pub fn handle(&mut self, input: Input, now: Millis, disk: &mut dyn Disk) -> Vec<Output> {
        let Self { config, clock, owners, lanes, levels, chapters } = self;
        let (signed, outputs) = (Vec::new(), Vec::new());
        let mut cx = Context { config, now, clock, disk, owners, lanes, levels, signed, outputs };
        chapters.on_input(input, &mut cx);
        while chapters.go_on(&mut cx) {}
        cx.lanes.flush(now, &mut cx.outputs);
        if chapters.life == Life::Leaving && chapters.repairs.iter().all(Option::is_none) {
            chapters.life = Life::Left;
            cx.outputs.push(Output::Left);
        }
        cx.outputs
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
            Timer::Round => cx.owners.begin_round(),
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
            Timer::Stabilise(ring) => positions.on_duty(ring, Duty::Stabilise, cx),
            Timer::SelfLookup { ring, turn } => positions.on_duty(ring, Duty::SelfLookup(turn), cx),
            Timer::Fingers { ring, turn } => {
                positions.on_mut(ring).for_each(|p| p.refresh(turn, cx))
            }
            Timer::Renew => subscriptions::renew(cx),
            Timer::Outbox => self.outbox.on_round(cx),
            Timer::Splits(ring) if positions.is_member(ring) => {
                let tags = self.attention.choose(ring, balancer, cx).into_iter();
                self.exchanges.start_all(ring, tags.chain(balancer.wished(ring)), cx);
            }
            Timer::Repair(ring) if Repair::may_start(ring, positions, cx) => {
                self.repairs[ring as usize]
                    .get_or_insert_with(|| Repair::start(ring, false, cx).into());
            }
            Timer::CatchUp => {
                self.catch_up.begin();
                self.recheck.start(cx);
            }
            Timer::Splits(_) | Timer::Repair(_) | Timer::LeaveDeadline => {}
        }
    }

    /// Returns the reply, unless a job will give it.
    fn on_request(
        &mut self,
        caller: Caller,
        from: NodeRef,
        request: Vetted<Request>,
        cx: &mut Context,
    ) -> Result<Option<Reply>, Problem> {
        let (Self { positions, balancer, waiting, .. }, message) = (self, request.message);
        let (job, verdicts) =
            (Job::Serve(caller), records::admit(message.records(), &request.trust, cx));
        if let Some(ring) = ring_of(&message) {
            positions.serve(ring)?;
        }
        let reply = match message {
            Request::Lookup(lookup) => Reply::Referral(positions.refer(lookup.ring, lookup.key)?),
            Request::Neighbours(ask) => {
                Reply::Neighbourhood(positions.find(ask.ring, ask.to)?.neighbourhood())
            }
            Request::Notify(notify) => Reply::Neighbourhood(positions.on_notify(notify, cx)?),
            Request::Deliver(_) => {
                Reply::Results(subscriptions::on_deliver(verdicts, balancer.allowance(cx), cx))
            }
            Request::Compare(compare) => Reply::Digests(repair::on_compare(&compare, cx)),
            Request::History(request) => Reply::Page(history::on_history(&request, cx)),
            Request::Changes(request) => Reply::Arrivals(history::on_changes(&request, cx)),
            Request::Fetch(request) => Reply::Found(history::on_fetch(&request, cx)),
            Request::Load(request) => Reply::Load(balancer.on_load(&request, positions, cx)?),
            _ if waiting.len() >= MAX_WAITING => return Err(busy()),
            Request::Publish(publish) => {
                let relaying =
                    Relaying::new(&from, publish.level, verdicts).start(&job, positions, cx);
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
        if reply.is_some() && to != cx.config.node.url {
            cx.clock.on_answer(cx.now);
        }
        match errand {
            Errand::Maintenance(ring, index) => {
                self.positions.on_reply(ring, index, reply.map(|reply| reply.message), cx);
            }
            Errand::Lookup(id) => {
                if reply.is_none() {
                    self.positions.forget_fingers(id.ring, &to);
                }
                self.lookups.on_reply(id, &to, reply.map(|reply| reply.message), cx);
            }
            Errand::Batch { operation, address, slot, purpose } => {
                let refusal = Outcome::Refused(Code::NotHolder);
                let is_doubtful = match reply.as_ref().map(|reply| &reply.message) {
                    Some(Reply::Results(reply)) => reply.results.contains(&refusal),
                    other => other.is_none() && purpose != Purpose::Delivery,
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
        let own_walk = |ring, key| {
            let position = positions.owner(ring, key)?;
            Some(Walk::new(key, position.own().clone(), position.neighbourhood()))
        };
        let own = |ring| positions.joined(ring).map(|position| position.own().clone()).collect();
        if let Some(ended) = cx.lanes.next_ended() {
            self.on_progress(ended.job.clone(), Progress::Ended(ended), cx);
        } else if let Some(id) = cx.owners.next_lookup(cx.config.network.copies, own_walk) {
            let referral = positions.refer(id.ring, id.key).ok();
            self.lookups.start(id, referral, cx);
        } else if let Some((job, holders)) = cx.owners.next_answer(&cx.config.network, own) {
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
            (Job::Fingers(ring, index) | Job::Hints(ring, index), news) => {
                match (positions.get_mut(*ring, *index), news) {
                    (Some(position), Progress::Found(owners)) => {
                        position.on_finger_found(&owners, cx)
                    }
                    (Some(position), Progress::Ended(ended)) => match job {
                        Job::Hints(..) => position.hints.on_checked(&ended),
                        _ => position.fingers.on_checked(ended.reply.is_some()),
                    },
                    (None, _) => {}
                }
            }
            (&Job::Turn(ring), news) => balancer.on(ring, news, positions, cx),
            (&Job::Attempt(tag), news) => self.outbox.on(tag, news, cx),
            (Job::Delivery(to), Progress::Ended(ended)) => {
                publishing::on_delivered(to, ended.to, cx)
            }
            (Job::Delivery(_), Progress::Found(_)) | (Job::Clock, _) => {}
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
                if let Some(reply) = relaying.on(&job, news, positions, balancer, cx) {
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
                self.repairs.iter_mut().flatten().for_each(|r| r.on_acknowledged(&acknowledged));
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
        Request::Split(split) => Some(split.ring),
        _ => None,
    }
}

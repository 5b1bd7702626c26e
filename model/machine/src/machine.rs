//! Hands each input, each answer of Owners and each reply from the lanes to the chapter that it
//! concerns.

use std::sync::Arc;

use tagring_spec::confirm::Vetted;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Endpoint, Millis, NodeRef, Peer, Problem, Ring};

use crate::balance::Balancer;
use crate::config::Config;
use crate::context::Context;
use crate::disk::Disk;
use crate::history::{self, Readers};
use crate::io::{Input, Output, Timer};
use crate::job::{Caller, Errand, Job, Purpose, Ticket};
use crate::lanes::{Ended, Lanes};
use crate::lookup::Lookups;
use crate::owners::{Holders, Owners, Walk};
use crate::placement::Holder;
use crate::publishing::{self, Outbox, Relay};
use crate::repair::{self, Repair};
use crate::ring::{Duty, Position, Positions};
use crate::splitting::{Exchanges, Levels, Receiver};
use crate::subscriptions::{self, CatchUp};
use crate::{local_api, records};

/// How many requests and calls may wait for peers before further ones are refused as `busy`.
const MAX_WAITING: usize = 1024;

/// One node's protocol state, apart from what is on its disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    config: Arc<Config>,
    owners: Owners,
    lanes: Lanes,
    chapters: Chapters,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Chapters {
    positions: Positions,
    lookups: Lookups,
    holder: Holder,
    outbox: Outbox,
    relay: Relay,
    catch_up: CatchUp,
    readers: Readers,
    /// By ring.
    repairs: [Option<Box<Repair>>; 2],
    levels: Levels,
    receiver: Receiver,
    exchanges: Exchanges,
    balancer: Box<Balancer>,
    /// How many requests and calls have yet to be answered.
    waiting: usize,
    life: Life,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Life {
    #[default]
    Running,
    Leaving,
    Left,
}

impl Machine {
    /// A node that has just started: its positions join at the first round.
    pub fn new(config: Arc<Config>) -> Self {
        let chapters = Chapters { positions: Positions::new(&config), ..Chapters::default() };
        Self { config, owners: Owners::default(), lanes: Lanes::default(), chapters }
    }

    /// Takes one step. `now` is the node's clock.
    pub fn handle(&mut self, input: Input, now: Millis, disk: &mut dyn Disk) -> Vec<Output> {
        let Self { config, owners, lanes, chapters } = self;
        let mut cx =
            Context { config, now, disk, owners, lanes, signed: Vec::new(), outputs: Vec::new() };
        chapters.on_input(input, &mut cx);
        while chapters.go_on(&mut cx) {}
        cx.lanes.flush(now, &mut cx.outputs);
        let is_answer =
            |output: &&Output| matches!(output, Output::Reply { .. } | Output::Answer { .. });
        chapters.waiting -= cx.outputs.iter().filter(is_answer).count();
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
                self.waiting += 1;
                if let Err(refusal) = self.on_request(caller, from, request, cx) {
                    cx.reply(caller, Err(refusal));
                }
            }
            Input::Call { caller, call } => {
                self.waiting += 1;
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
            Timer::Expire => records::expire(cx),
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
                self.exchanges.start_all(ring, &self.levels, balancer, cx);
            }
            Timer::Repair(ring) if Repair::may_start(ring, positions, cx) => {
                self.repairs[ring as usize]
                    .get_or_insert_with(|| Repair::start(ring, false, cx).into());
            }
            Timer::CatchUp => self.catch_up.begin(),
            Timer::Splits(_) | Timer::Repair(_) | Timer::LeaveDeadline => {}
        }
    }

    /// Replies, or starts a job that will, unless it returns a refusal.
    fn on_request(
        &mut self,
        caller: Caller,
        from: NodeRef,
        request: Vetted<Request>,
        cx: &mut Context,
    ) -> Result<(), Problem> {
        let (Vetted { message, trust }, is_busy) = (request, self.waiting > MAX_WAITING);
        let Self { positions, balancer, .. } = self;
        if let Some(ring) = ring_of(&message) {
            positions.serve(ring)?;
        }
        let reply = match message {
            Request::Lookup(lookup) => Reply::Referral(positions.refer(lookup.ring, lookup.key)?),
            Request::Neighbours(ask) => {
                Reply::Neighbourhood(positions.find(ask.ring, ask.to)?.neighbourhood())
            }
            Request::Notify(notify) => Reply::Neighbourhood(positions.on_notify(notify, cx)?),
            Request::Deliver(deliver) => {
                Reply::Results(subscriptions::on_deliver(&deliver, &trust, cx))
            }
            Request::Compare(compare) => Reply::Digests(repair::on_compare(&compare, cx)),
            Request::History(request) => Reply::Page(history::on_history(&request, cx)),
            Request::Changes(request) => Reply::Arrivals(history::on_changes(&request, cx)),
            Request::Fetch(request) => Reply::Found(history::on_fetch(&request, cx)),
            Request::Load(request) => Reply::Load(balancer.on_load(&request, positions, cx)?),
            _ if is_busy => return Err(busy()),
            Request::Publish(publish) => {
                self.relay.on_publish(caller, &from, publish, &trust, positions, cx);
                return Ok(());
            }
            Request::Store(store) => {
                self.holder.on_store(caller, store, &trust, positions, cx);
                return Ok(());
            }
            Request::Offer(offer) => {
                self.holder.on_offer(caller, offer, positions, cx);
                return Ok(());
            }
            Request::Split(split) => {
                self.receiver.on_split(caller, from.url, split, balancer, cx);
                return Ok(());
            }
        };
        cx.reply(caller, Ok(reply));
        Ok(())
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
            _ if self.waiting > MAX_WAITING => return Err(busy()),
            Call::History(query) => {
                self.readers.start(caller, local_api::history(&query)?, cx);
                return Ok(None);
            }
            Call::Lookup(query) => {
                cx.owners.find_owners(&Job::Lookup(caller), query.ring, [query.key]);
                return Ok(None);
            }
        }))
    }

    fn on_reply(
        &mut self,
        Ticket { errand, to }: Ticket,
        reply: Option<Vetted<Reply>>,
        cx: &mut Context,
    ) {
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
            self.on_ended(ended, cx);
        } else if let Some(id) = cx.owners.next_lookup(cx.config.network.copies, own_walk) {
            let referral = positions.refer(id.ring, id.key).ok();
            self.lookups.start(id, referral, cx);
        } else if let Some((job, holders)) = cx.owners.next_answer(&cx.config.network, own) {
            self.on_holders(job, holders, cx);
        } else {
            for repair in &mut self.repairs {
                if let Some(loads) =
                    repair.take_if(|repair| repair.is_done()).and_then(|done| done.loads)
                {
                    self.balancer.on_measured(loads);
                }
            }
            if self.life == Life::Running {
                self.outbox.start_due(&self.levels, cx);
                self.catch_up.start_next(cx);
                self.exchanges.start_changed(&mut self.levels, cx);
            }
            return cx.owners.has_new_questions();
        }
        true
    }

    fn on_holders(&mut self, job: Job, holders: Holders, cx: &mut Context) {
        let Self { positions, balancer, levels, .. } = self;
        match job {
            Job::Fingers(ring, index) => {
                if let Some(position) = positions.get_mut(ring, index) {
                    position.on_finger_found(&holders, cx);
                }
            }
            Job::Turn(ring) => balancer.on_owners(ring, &holders, positions, cx),
            Job::Attempt(tag) => self.outbox.on_holders(tag, holders, levels, cx),
            Job::CatchUp(tag) => self.catch_up.on_holders(&tag, holders, cx),
            Job::Repair(ring, first) | Job::Leave(ring, first) => {
                if let Some(repair) =
                    self.repairs[ring as usize].as_mut().filter(|r| r.job(first) == job)
                {
                    repair.on_holders(first, &holders, positions, cx);
                }
            }
            Job::Exchange(ring, tag) => {
                self.exchanges.on_holders(ring, tag, &holders, levels, balancer, cx)
            }
            Job::Publish(caller) => {
                self.relay.on_holders(caller, holders, positions, balancer, levels, cx)
            }
            Job::Write(caller) => {
                let acknowledged =
                    self.holder.on_holders(caller, &holders, positions, balancer, cx);
                self.repairs
                    .iter_mut()
                    .flatten()
                    .for_each(|repair| repair.on_acknowledged(&acknowledged));
            }
            Job::Split(caller) => self.receiver.on_holders(caller, &holders, balancer, levels, cx),
            Job::History(caller) => self.readers.on_holders(caller, holders, cx),
            Job::Lookup(caller) => cx.answer(caller, local_api::owner(&holders)),
            Job::Hints(..) | Job::Delivery(_) => {}
        }
    }

    fn on_ended(&mut self, ended: Ended, cx: &mut Context) {
        let Self { positions, balancer, levels, .. } = self;
        match ended.job.clone() {
            Job::Fingers(ring, index) => {
                if let Some(position) = positions.get_mut(ring, index) {
                    position.fingers.on_checked(ended.reply.is_some());
                }
            }
            Job::Hints(ring, index) => {
                if let Some(position) = positions.get_mut(ring, index) {
                    position.hints.on_checked(&ended);
                }
            }
            Job::Turn(ring) => balancer.on_ended(ring, ended, positions, cx),
            Job::Attempt(tag) => self.outbox.on_ended(tag, &ended, levels, cx),
            Job::Delivery(subscriber) => publishing::on_delivered(&subscriber, &ended.to, cx),
            Job::CatchUp(tag) => self.catch_up.on_ended(&tag, ended, cx),
            Job::Repair(ring, first) | Job::Leave(ring, first) => {
                if let Some(repair) =
                    self.repairs[ring as usize].as_mut().filter(|r| r.job(first) == ended.job)
                {
                    repair.on_ended(first, &ended, positions, levels, cx);
                }
            }
            Job::Exchange(ring, tag) => {
                self.exchanges.on_ended(ring, tag, ended, levels, balancer, cx)
            }
            Job::Publish(caller) => self.relay.on_ended(caller, &ended, levels, cx),
            Job::History(caller) => self.readers.on_ended(caller, ended, cx),
            Job::Write(_) | Job::Split(_) | Job::Lookup(_) => {}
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

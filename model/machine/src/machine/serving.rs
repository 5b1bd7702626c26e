//! Hands each request and call to its chapter, and keeps those that have to wait for peers.

use std::collections::BTreeMap;

use tagring_spec::confirm::Vetted;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Alerted, Reply, Request, Resending, Results};
use tagring_spec::{Code, NodeRef, Problem, Ring};

use super::chapters::{Chapters, WAITING, Waiting};
use crate::context::{Context, Progress};
use crate::history::{self, Reader};
use crate::job::{Caller, Job};
use crate::placement::Write;
use crate::publishing::Relaying;
use crate::splitting::Receiving;
use crate::{local_api, records, repair, roster, subscriptions};

/// How many requests and calls may wait for peers before further ones are refused as `busy`.
const MAX_WAITING: usize = 1024;

impl Chapters {
    /// Returns the reply, unless a job will give it.
    pub(super) fn on_request(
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
            Request::Load(request) => {
                Reply::Load(balancer.on_load(&from.url, &request, positions, cx)?)
            }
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
    pub(super) fn on_call(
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

    /// Goes on with a request or call, and answers it if nothing more is awaited.
    pub(super) fn serve(&mut self, caller: Caller, news: Progress, cx: &mut Context) {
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
                // The node may have begun to leave meanwhile, and would not pass these on (REPAIR-7).
                if let Err(problem) = positions.serve(write.ring) {
                    return cx.reply(caller, Err(problem));
                }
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

//! Pairs replies with their requests, and hands each step to the rules of every chapter.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Operation, Request};
use tagring_spec::{BaseUrl, Endpoint, Millis};

use crate::acknowledgements::Acknowledgements;
use crate::alerts::Alerts;
use crate::feeds::Feeds;
use crate::follower::Follower;
use crate::fullness::Fullness;
use crate::leases::Leases;
use crate::leaving::Leaving;
use crate::lookup::{self, Lookups};
use crate::lowering::Polls;
use crate::origin::{self, Attempts};
use crate::reader::Reader;
use crate::relay::Relay;
use crate::repair::{self, Differences};
use crate::rounds::{Moment, Rounds};
use crate::splitting::Retired;
use crate::step::{Asked, Got, Seen, Served};
use crate::walks::Walks;
use crate::{Breach, Cause, Effect, Node, Setup, Step};
use crate::{calls, history, holder, ring, roster, splitting, subscriber};

/// What the rules remember of one node since it started. A restart takes a new one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Judge<K> {
    asked: BTreeMap<K, Box<Asked>>,
    got: BTreeMap<u64, Box<Got>>,
    walks: Walks,
    acknowledgements: Acknowledgements,
    lookups: Lookups,
    attempts: Attempts,
    relay: Relay,
    feeds: Feeds,
    reader: Reader,
    differences: Differences,
    follower: Follower,
    leases: Leases,
    leaving: Leaving,
    alerts: Alerts,
    retired: Retired,
    polls: Polls,
    fullness: Fullness,
    rounds: Option<Box<Rounds>>,
}

impl<K> Default for Judge<K> {
    fn default() -> Self {
        Self {
            asked: BTreeMap::new(),
            got: BTreeMap::new(),
            walks: Walks::default(),
            acknowledgements: Acknowledgements::default(),
            lookups: Lookups::default(),
            attempts: Attempts::default(),
            relay: Relay::default(),
            feeds: Feeds::default(),
            reader: Reader::default(),
            differences: Differences::default(),
            follower: Follower::default(),
            leases: Leases::default(),
            leaving: Leaving::default(),
            alerts: Alerts::default(),
            retired: Retired::default(),
            polls: Polls::default(),
            fullness: Fullness::default(),
            rounds: None,
        }
    }
}

impl<K: Clone + Ord> Judge<K> {
    /// A judge that also holds the node to the rules [over rounds](crate::Rule::is_over_rounds).
    pub fn over_rounds() -> Self {
        Self { rounds: Some(Box::default()), ..Self::default() }
    }

    /// The rules that this step breaks.
    pub fn step(&mut self, step: Step<K>) -> Vec<Breach> {
        let begins_round = matches!(step.cause, Cause::Round);
        if begins_round && !self.relies_on_lookups(step.before) {
            self.walks = Walks::default();
        }
        let is_finding =
            |asked: &Asked| asked.in_lookup || matches!(asked.request, Request::Neighbours(_));
        let was_finding = step.duty.is_some() && self.asked.values().any(|asked| is_finding(asked));
        let seen = self.pair(step);
        self.walks.note(&seen, seen.moved() && self.relies_on_lookups(seen.before));
        self.acknowledgements.note(&seen, self.asked.values_mut().map(Box::as_mut));

        ring::judge(&seen);
        lookup::judge_referrals(&seen);
        self.lookups.judge(&seen);
        holder::judge(&seen, &self.walks);
        calls::judge(&seen);
        self.attempts.note(&seen, &self.walks);
        let publishes =
            self.asked.values().any(|asked| asked.request.operation() == Operation::Publish);
        self.attempts.note_holders(&seen, &self.walks, publishes);
        self.leases.judge(&seen, &self.walks, &self.acknowledgements);
        self.feeds.judge(&seen);
        self.follower.judge(&seen, &self.feeds);
        self.relay.judge(&seen, &self.walks, &self.feeds);
        subscriber::judge(&seen);
        history::judge(&seen);
        self.reader.judge(&seen, &self.walks);
        repair::judge(&seen, &self.acknowledgements);
        self.differences.note(&seen);
        self.leaving.judge(&seen);
        self.alerts.note(&seen, was_finding);
        splitting::judge(&seen, &self.walks);
        self.retired.judge(&seen, &self.walks);
        self.polls.judge(&seen);
        self.fullness.judge(&seen);
        roster::judge(&seen);
        if let Some(rounds) = &mut self.rounds {
            rounds.judge(Moment {
                seen: &seen,
                walks: &self.walks,
                feeds: &self.feeds,
                follower: &self.follower,
                awaits: &|operations, to| awaits(&self.asked, operations, to),
                begins_round,
                is_idle: self.asked.is_empty() && self.got.is_empty(),
            });
        }
        let shown = |id| self.rounds.as_ref().and_then(|rounds| rounds.shown(id));
        origin::judge(&seen, &self.walks, &self.acknowledgements, shown);
        seen.breaches.into_inner()
    }

    /// The rules that the node breaks if it does no more than what its requests in flight lead to.
    ///
    /// The specification gives a node some rounds to pass a record on or follow a difference up.
    /// Call this once they have passed, or after each step for a node that never waits for a timer.
    pub fn settle(&mut self, setup: &Setup, now: Millis, node: &Node) -> Vec<Breach> {
        let seen = Seen::new(setup, now, node, node);
        let awaits =
            |operations: &[Operation], to: Option<&BaseUrl>| awaits(&self.asked, operations, to);
        self.attempts.settle(&seen, &awaits);
        self.relay.settle(&seen, &awaits);
        self.differences.settle(&seen, &awaits);
        self.feeds.settle(&seen, &awaits);
        self.follower.settle(&seen, &awaits);
        self.leases.settle(&awaits);
        self.leaving.settle(&seen, self.asked.is_empty());
        self.alerts.settle(&seen, &awaits);
        self.retired.settle(&awaits);
        self.polls.settle(&awaits);
        if !self.acknowledgements.is_empty() && !self.may_count(setup) {
            self.acknowledgements = Acknowledgements::default();
        }
        seen.breaches.into_inner()
    }

    /// A request of the node's that has not ended.
    pub fn asked(&self, exchange: &K) -> Option<(&Endpoint, &Request)> {
        self.asked.get(exchange).map(|asked| (&asked.to, &asked.request))
    }

    /// A request that the node got in an earlier step, and has not answered.
    pub fn got(&self, caller: u64) -> Option<&Request> {
        self.got.get(&caller).map(|got| &got.request)
    }

    /// Whether the node may yet count the acknowledgements that it has. It may while a `store` or an
    /// `offer` has not ended, or a `fetch` beside it (API-12). Receipts come before the lookups for
    /// their holders, and so do the replies to a guess. A walk by zones may go on after a failure.
    pub fn may_count(&self, setup: &Setup) -> bool {
        let waits = setup.has_roster || self.acknowledgements.has_receipts;
        self.asked.values().any(|asked| match asked.request {
            Request::Store(_) | Request::Offer(_) | Request::Fetch(_) => true,
            Request::Publish(_) => waits,
            _ => (waits || setup.has_zones()) && asked.in_lookup,
        })
    }

    /// Whether work is under way that may yet act on the lookups of an earlier round.
    fn relies_on_lookups(&self, node: &Node) -> bool {
        let is_publish = |asked: &Asked| asked.request.operation() == Operation::Publish;
        self.asked.values().any(|asked| asked.in_lookup)
            || self.relay.has_unsent()
            || self.asked.values().any(|asked| is_publish(asked)) && self.attempts.has_unsent(node)
    }

    fn pair<'a>(&mut self, step: Step<'a, K>) -> Seen<'a> {
        let mut seen = Seen::new(step.setup, step.now, step.before, step.after);
        (seen.duty, seen.unconfirmed) = (step.duty, step.unconfirmed);
        match step.cause {
            Cause::Round => {}
            Cause::Timer => seen.is_timer = true,
            Cause::Request { caller, from, request } => {
                seen.got = Some((caller, Got { from, request }));
            }
            Cause::Reply { exchange, reply } => {
                seen.heard = self.asked.remove(&exchange).map(|asked| (*asked, reply));
            }
            Cause::Call { caller, call } => seen.called = Some((caller, call)),
            Cause::Leave => seen.leaves = true,
        }
        let mut unanswered = seen.got.clone();
        for effect in step.effects {
            match *effect {
                Effect::Send { exchange, to, request, in_lookup } => {
                    seen.sent.push((to, request));
                    let (to, request, overtaken) = (to.clone(), request.clone(), BTreeSet::new());
                    self.asked.insert(
                        exchange.clone(),
                        Asked { to, request, in_lookup, overtaken }.into(),
                    );
                }
                Effect::Reply { caller, reply } => {
                    let got = match unanswered.take_if(|(new, _)| *new == caller) {
                        Some((_, got)) => Some(got),
                        None => self.got.remove(&caller).map(|got| *got),
                    };
                    seen.served.extend(got.map(|got| Served { caller, got, reply }));
                }
                Effect::Answer { caller, answer } => seen.answered.push((caller, answer)),
            }
        }
        self.got.extend(unanswered.map(|(caller, got)| (caller, got.into())));
        seen
    }
}

fn awaits<K>(
    all: &BTreeMap<K, Box<Asked>>,
    operations: &[Operation],
    to: Option<&BaseUrl>,
) -> bool {
    all.values().any(|asked| {
        operations.contains(&asked.request.operation()) && to.is_none_or(|to| *to == asked.to.url)
    })
}

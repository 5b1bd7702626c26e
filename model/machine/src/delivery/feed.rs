//! A relay's numbered batches for one tag (FEED-1, FEED-5, FEED-6).

use std::collections::VecDeque;
use std::sync::Arc;

use tagring_spec::limits::{DAY, MAX_AHEAD};
use tagring_spec::message::{Forward, Reply};
use tagring_spec::{Batch, Code, Id, Millis, NodeRef, Problem, Record, Ring, Tag};

use super::sending::{holds_lease, leases, send_batch};
use super::tree::{Group, Tree};
use crate::config::FanOut;
use crate::context::Context;
use crate::job::Job;
use crate::lanes::Ended;

/// How many records are kept for `missed`.
const MAX_LOGGED: usize = 2048;
/// How often in a row other forwarders are asked while batches wait. Each time may take a timeout.
const MAX_TRIES: u8 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Feed {
    tag: Tag,
    key: Id,
    /// The last batches, each with its records.
    log: VecDeque<(Arc<Batch>, Vec<Record>)>,
    /// The last batch that has gone out. Later ones wait while groups change.
    sent: u64,
    /// The times of the last batch, of the last record, and of the start of the tree's day.
    signed_at: Millis,
    posted_at: Millis,
    day_began: Millis,
    tree: Tree,
    /// How many `forward` requests have yet to end, whether one has failed, and the tries so far.
    asking: usize,
    has_failure: bool,
    tries: u8,
}

impl Feed {
    pub(super) fn new(tag: Tag, cx: &Context) -> Self {
        Self {
            key: Ring::Relay.key(&tag),
            tag,
            log: VecDeque::new(),
            // Far ahead of any earlier feed, so that followers see the break.
            sent: cx.stamp() * 1000 - 1,
            signed_at: cx.now,
            posted_at: cx.now,
            day_began: cx.now,
            tree: Tree::default(),
            asking: 0,
            has_failure: false,
            tries: 0,
        }
    }

    /// The subscribers that the relay serves itself.
    pub(super) fn direct<'a>(&self, leases: &'a [Record]) -> impl Iterator<Item = &'a NodeRef> {
        leases.iter().map(|lease| &lease.origin).filter(|it| !self.tree.is_handed_over(it))
    }

    pub(super) fn append(&mut self, records: Vec<Record>, leases: &[Record], cx: &mut Context) {
        self.posted_at = cx.now;
        self.sign(records, self.promise(cx), cx);
        // Many would be served directly until the next round.
        if self.tree.unseated() > self.shape(cx).direct {
            self.arrange(leases, cx);
        }
        self.send(leases, cx);
    }

    /// Returns whether the feed goes on.
    pub(super) fn on_round(&mut self, cx: &mut Context) -> bool {
        let (leases, round) = (leases(self.key, cx), cx.config.parameters.round_ms);
        let is_over =
            cx.now.abs_diff(self.posted_at) >= DAY || leases.len() <= self.shape(cx).direct / 2;
        if is_over && self.asking == 0 {
            self.sign(Vec::new(), 0, cx);
            self.send(&leases, cx);
            return false;
        }
        if cx.now.abs_diff(self.day_began) >= DAY {
            self.day_began = cx.now;
            self.tree.begin_day();
        }
        // Half a round more, for a timer's jitter and a wait for forwarders.
        let promised = self.log.back().map_or(0, |(batch, _)| batch.within_ms);
        if cx.now.abs_diff(self.signed_at) + 3 * round / 2 >= promised {
            self.sign(Vec::new(), self.promise(cx), cx);
        }
        self.arrange(&leases, cx);
        self.send(&leases, cx);
        true
    }

    /// The `deliver` of a batch has ended. `forwards` is what its reply said, unless it failed.
    pub(super) fn on_delivered(
        &mut self,
        to: &NodeRef,
        number: u64,
        forwards: Option<bool>,
        cx: &mut Context,
    ) {
        self.tree.greet(to, forwards);
        if forwards.is_none() {
            self.replace(to, number - 1, cx);
        }
    }

    pub(super) fn on_forwarded(&mut self, to: &NodeRef, ended: &Ended, cx: &mut Context) {
        if let Some(Reply::Results(reply)) = ended.message() {
            self.tree.on_accepted(to, ended.request.records(), &reply.results);
        } else {
            self.tree.bar(to);
            self.has_failure = true;
        }
        self.asking -= 1;
        if self.asking == 0 {
            let leases = leases(self.key, cx);
            if std::mem::take(&mut self.has_failure) && self.tries < MAX_TRIES {
                self.arrange(&leases, cx);
            }
            self.send(&leases, cx);
        }
    }

    pub(super) fn on_missed(
        &mut self,
        from: &NodeRef,
        after: u64,
        cx: &mut Context,
    ) -> Result<(), Problem> {
        let first = self.log.front().map_or(0, |(batch, _)| batch.number);
        if after + 1 < first || after > self.sent {
            return Err(Code::NotFound.because("the feed does not have the batch after that one"));
        }
        let source = if after < self.sent { self.tree.accuse(from, after) } else { None };
        match source {
            Some(source) => self.replace(&source, after, cx),
            None => self.send_after(after, from, cx),
        }
        Ok(())
    }

    /// Bars a subscriber. If it had a group, sends that what it has missed, and finds it another source.
    fn replace(&mut self, unfit: &NodeRef, after: u64, cx: &mut Context) {
        let Some(served) = self.tree.bar(unfit) else { return };
        for member in served {
            if holds_lease(&member, &self.tag, cx) {
                self.send_after(after, &member, cx);
            }
        }
        self.ask(unfit, Group::default(), cx);
        self.has_failure |= self.asking > 0;
        self.arrange(&leases(self.key, cx), cx);
    }

    fn arrange(&mut self, leases: &[Record], cx: &mut Context) {
        if self.asking == 0 {
            self.tries += 1;
            for (forwarder, group) in self.tree.arrange(leases, self.shape(cx), self.sent, cx) {
                self.ask(&forwarder, group, cx);
            }
        }
        if self.asking == 0 {
            self.tries = 0;
        }
    }

    /// Nothing waits for a forwarder that is released. It may well be down.
    fn ask(&mut self, to: &NodeRef, Group { depth, leases, .. }: Group, cx: &mut Context) {
        let job = if leases.is_empty() {
            Job::Release
        } else {
            Job::Forward(self.key, to.domain.clone())
        };
        self.asking += usize::from(!leases.is_empty());
        let request = Forward { tag: self.tag.clone(), depth: depth.max(1), subscriptions: leases };
        cx.lanes.put(&job, to.url.clone().into(), request);
    }

    /// Sends the batches that wait, unless groups are changing: some subscribers would be in none.
    fn send(&mut self, leases: &[Record], cx: &mut Context) {
        if self.asking > 0 {
            return;
        }
        let (after, newest) = (self.sent, self.newest());
        (self.sent, self.tries) = (newest, 0);
        if after < newest {
            self.direct(leases).for_each(|to| self.send_after(after, to, cx));
        }
        let mut logged: usize = self.log.iter().map(|(_, records)| records.len()).sum();
        while logged > MAX_LOGGED || self.log.len() as u64 > MAX_AHEAD {
            logged -= self.log.pop_front().map_or(0, |(_, records)| records.len());
        }
    }

    fn send_after(&self, after: u64, to: &NodeRef, cx: &mut Context) {
        let first = self.log.partition_point(|(batch, _)| batch.number <= after);
        for (batch, records) in self.log.range(first..).take_while(|it| it.0.number <= self.sent) {
            send_batch(to, batch, records, cx);
        }
    }

    fn sign(&mut self, records: Vec<Record>, within_ms: Millis, cx: &Context) {
        let (feed, network) = ((cx.config.node.clone(), self.tag.clone()), &cx.config.network.name);
        let batch =
            Batch::sign(feed, self.newest() + 1, within_ms, &records, network, &cx.config.secret);
        self.log.push_back((batch.into(), records));
        self.signed_at = cx.now;
    }

    fn newest(&self) -> u64 {
        self.log.back().map_or(self.sent, |(batch, _)| batch.number)
    }

    /// A heartbeat costs as much as a post. So a slow tag has few, and its breaks show late.
    fn promise(&self, cx: &Context) -> Millis {
        let round = cx.config.parameters.round_ms;
        (4 * cx.now.saturating_sub(self.signed_at)).clamp(2 * round, 64 * round).min(DAY)
    }

    /// The relays of all shards share the followers, so each can have only a part of them.
    fn shape(&self, cx: &Context) -> FanOut {
        let shape = cx.config.forward.unwrap_or_default();
        match cx.disk.level(Ring::Relay, self.key) {
            0 => shape,
            level => FanOut { group: shape.group.max(2 << level), ..shape },
        }
    }
}

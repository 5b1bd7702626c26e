//! The feed of a scripted relay, and what the node as its follower asks of it.

use std::cell::Cell;
use std::sync::Arc;

use tagring_spec::Batch;

use crate::gaps;
use crate::support::*;

/// The longest timeout, so that the waits of two depths are rounds apart.
const TIMEOUT: Millis = 60_000;
/// The depth of a follower with no group.
pub(super) const NO_GROUP: u8 = 8;
/// What a batch promises, in a case that waits for the next.
pub(super) const WITHIN: Millis = 300_000;

/// How long a follower waits for a batch that is due.
pub(super) fn wait(depth: u8) -> Millis {
    2 * Millis::from(depth) * TIMEOUT
}

pub(super) struct Feed<'a> {
    pub(super) t: &'a Rig<'a>,
    pub(super) relay: Who,
    pub(super) tag: Tag,
    /// That of the last batch made, whether or not it was sent.
    pub(super) number: Cell<u64>,
}

impl<'a> Feed<'a> {
    pub(super) fn of(t: &'a Rig<'a>, relay: Who, tag: &Tag) -> Self {
        Self { t, relay, tag: tag.clone(), number: Cell::new(t.now() * 1000 - 1) }
    }

    /// Starts the node as a subscriber. The feed is that of its tag's first relay, and has no batch yet.
    pub(super) fn new(t: &'a Rig<'a>) -> Check<Self> {
        Self::after(t, follower)
    }

    /// The same, once the node has no gap left to close.
    pub(super) fn at_rest(t: &'a Rig<'a>) -> Check<Self> {
        Self::after(t, gaps::at_rest)
    }

    fn after(t: &'a Rig<'a>, subscribe: fn(&Rig) -> Check<Tag>) -> Check<Self> {
        t.note(format!("timeout_ms is {TIMEOUT}"));
        t.with(|w| w.parameters.timeout_ms = TIMEOUT);
        let tag = subscribe(t)?;
        t.on(&[], &[Op::Missed], "agree, and send nothing", Act::Body("{}"));
        Ok(Self::of(t, t.holders(Ring::Relay, &tag)[0], &tag))
    }

    /// The feed of the same tag at its second relay.
    pub(super) fn of_another_relay(&self) -> Self {
        Self::of(self.t, self.t.holders(Ring::Relay, &self.tag)[1], &self.tag)
    }

    /// The feed of the same relay for a new tag, to which the node subscribes.
    pub(super) fn of_another_tag(&self) -> Check<Self> {
        let tag = self.t.tag_where(|tag| self.t.holders(Ring::Relay, tag).contains(&self.relay));
        self.t.app().subscribe(&tag)?;
        Ok(Self::of(self.t, self.relay, &tag))
    }

    /// Makes the next batch, in a `deliver` with its records.
    pub(super) fn next(&self, within_ms: Millis, records: &[Record]) -> wire::Deliver {
        self.skip(1);
        let batch = self.t.with(|w| {
            let (relay, network) = (&w.parties[&self.relay], &w.network.name);
            let feed = (relay.node.clone(), self.tag.clone());
            Batch::sign(feed, self.number.get(), within_ms, records, network, &relay.secret)
        });
        wire::Deliver { records: records.to_vec(), batches: vec![Arc::new(batch)] }
    }

    /// The next batch, with a new post.
    pub(super) fn next_post(&self, within_ms: Millis) -> wire::Deliver {
        self.next(within_ms, &[self.t.post(&self.tag, self.t.now())])
    }

    pub(super) fn skip(&self, batches: u64) {
        self.number.set(self.number.get() + batches);
    }

    pub(super) fn send(&self, deliver: &wire::Deliver) -> Check<wire::Results> {
        self.send_from(self.relay, deliver)
    }

    pub(super) fn send_from(&self, from: Who, deliver: &wire::Deliver) -> Check<wire::Results> {
        let reply = self.t.ask(from, deliver.clone())?;
        for batch in &deliver.batches {
            self.t
                .note(format!("it has batch {}, with within_ms {}", batch.number, batch.within_ms));
        }
        Ok(reply)
    }

    /// Sends the next batch as a heartbeat, and gives its number.
    pub(super) fn beat(&self, within_ms: Millis) -> Check<u64> {
        self.send(&self.next(within_ms, &[]))?;
        Ok(self.number.get())
    }

    pub(super) fn forward(&self, depth: u8, subscriptions: &[Record]) -> wire::Forward {
        wire::Forward { tag: self.tag.clone(), depth, subscriptions: subscriptions.to_vec() }
    }

    /// Checks whether the node has a watch, by its answer to an empty group.
    pub(super) fn is_watched(&self, expected: bool) -> Check {
        let http = self.t.send(self.relay, self.forward(1, &[]))?;
        if !expected {
            return refused(&http, &[Code::NotSubscribed]).map(drop);
        }
        if http.status != 200 {
            return fail("status 200 for `forward`, since the node has a watch", http.to_string());
        }
        Ok(())
    }

    /// Checks that the node sends `missed` at this time, and no sooner.
    pub(super) fn is_asked_at(&self, time: Millis, after: u64) -> Check {
        self.is_not_asked_before(time)?;
        let what = format!("from the time {time} ms on, the `missed` requests");
        let expected = vec![missed(self.relay, &self.tag, after)];
        self.t.within(2, &what, expected, || Ok(self.asked())).citing("FEED-7")?;
        self.t.forget();
        Ok(())
    }

    /// Runs a round a millisecond before this time, and checks that no `missed` has come.
    pub(super) fn is_not_asked_before(&self, time: Millis) -> Check {
        let t = self.t;
        t.jump_to(time - 1 - t.with(|w| w.parameters.round_ms))?;
        t.round()?;
        let what = format!("before the time {time} ms, the `missed` requests");
        expect(&what, Vec::new(), self.asked()).citing("FEED-7")
    }

    /// Each `missed` that the node has sent, of any feed.
    fn asked(&self) -> Vec<String> {
        let mut asked = self.t.seen(|seen| match &seen.request {
            Request::Missed(request) => Some(missed(seen.to, &request.tag, request.after)),
            _ => None,
        });
        asked.dedup();
        asked
    }
}

fn missed(relay: Who, tag: &Tag, after: u64) -> String {
    format!("to {relay:?} for #{tag} after batch {after}")
}

//! The node as a forwarder, and what its group gets from it.

use super::scripted::Feed;
use crate::support::*;

pub(super) struct Group<'a> {
    pub(super) feed: Feed<'a>,
    /// Those that the node has to serve. There is none once it has refused or dropped the group.
    pub(super) members: Vec<Who>,
}

impl<'a> Group<'a> {
    /// Starts the node, and gives it a watch but no group.
    pub(super) fn empty(t: &'a Rig<'a>) -> Check<Self> {
        let feed = Feed::new(t)?;
        feed.beat(DAY)?;
        Ok(Self { feed, members: Vec::new() })
    }

    /// Starts the node, and gives it a group of three.
    pub(super) fn at_depth(t: &'a Rig<'a>, depth: u8) -> Check<Self> {
        let mut group = Self::empty(t)?;
        group.take(depth, &group.leases(3))?;
        Ok(group)
    }

    /// The subscriptions of new clients.
    pub(super) fn leases(&self, count: usize) -> Vec<Record> {
        let Feed { t, tag, .. } = &self.feed;
        (0..count).map(|_| t.sign(t.extra(None), Statement::Subscription, tag, t.now())).collect()
    }

    /// Sends a `forward`, and gives its results unless the node is busy.
    pub(super) fn hand_over(
        &mut self,
        depth: u8,
        leases: &[Record],
    ) -> Check<Option<Vec<wire::Outcome>>> {
        let (t, request) = (self.feed.t, Request::from(self.feed.forward(depth, leases)));
        let http = t.send(self.feed.relay, request.clone())?;
        if http.status == Code::Busy.status() && !leases.is_empty() {
            return refused(&http, &[Code::Busy]).map(|_| None);
        }
        let reply: wire::Results = t.reply(&request, &http).citing("FEED-10")?;
        let taken = leases.iter().zip(&reply.results).filter(|(_, result)| **result == Taken);
        self.members = sorted(taken.map(|(lease, _)| t.origin(lease)).collect());
        Ok(Some(reply.results))
    }

    /// The same for valid subscriptions, each of which has to pass.
    pub(super) fn take(&mut self, depth: u8, leases: &[Record]) -> Check {
        let Some(results) = self.hand_over(depth, leases)? else { return Ok(()) };
        expect("the results of `forward`", vec![Taken; leases.len()], results).citing("FEED-10")
    }

    /// Sends the node a new batch with a post, which it has to pass on.
    pub(super) fn is_served(&mut self) -> Check {
        let deliver = self.feed.next_post(DAY);
        self.passes_on(&deliver, &deliver.records)
    }

    /// Sends the node a batch, and checks that each member gets it once with these records.
    pub(super) fn passes_on(&mut self, deliver: &wire::Deliver, records: &[Record]) -> Check {
        self.feed.send(deliver)?;
        self.feed.t.round()?;
        self.has_passed_on(deliver, records)
    }

    /// The same for a batch that the node got at least a round ago.
    pub(super) fn has_passed_on(&mut self, deliver: &wire::Deliver, records: &[Record]) -> Check {
        let receivers = sorted(self.copies(deliver).into_iter().map(|(to, _)| to).collect());
        let (batch, number) = (&deliver.batches[0], deliver.batches[0].number);
        let mut expected = self.members.clone();
        if expected.iter().any(|who| !receivers.contains(who)) && self.is_dropped()? {
            self.feed.t.note("the node has dropped its group");
            expected.retain(|who| receivers.contains(who));
            self.members.clear();
        }
        let what = format!("the receivers of each `deliver` with batch {number}");
        expect(&what, expected, receivers)?;
        for (to, sent) in self.copies(deliver) {
            if !sent.batches.contains(batch) {
                let expected = format!("in the `deliver` to {to:?}, the batch {}", json!(batch));
                return fail(expected, json!(sent.batches).to_string()).citing("FEED-11");
            }
            let lacking: Vec<_> = records.iter().filter(|r| !sent.records.contains(r)).collect();
            let what = format!("the records of batch {number} that the `deliver` to {to:?} lacks");
            expect(&what, Vec::new(), lacking).citing("FEED-11")?;
        }
        Ok(())
    }

    /// Sends the node a `deliver`, of which it must pass nothing on.
    pub(super) fn keeps(&self, deliver: &wire::Deliver) -> Check {
        let t = self.feed.t;
        t.idle()?;
        t.forget();
        self.feed.send(deliver)?;
        let delivered = || Ok(t.asked(|request| request.operation() == Op::Deliver));
        t.throughout(1, "those that the node sends a `deliver`", NOBODY, delivered)
    }

    /// Whether a new heartbeat goes to nobody.
    pub(super) fn is_dropped(&self) -> Check<bool> {
        Ok(self.receivers(&self.feed.next(DAY, &[]))?.is_empty())
    }

    /// Sends the node a batch. Gives who has it a round later, once for each copy.
    fn receivers(&self, deliver: &wire::Deliver) -> Check<Vec<Who>> {
        self.feed.send(deliver)?;
        self.feed.t.round()?;
        Ok(sorted(self.copies(deliver).into_iter().map(|(to, _)| to).collect()))
    }

    /// The node's requests that have a batch with the same number.
    fn copies(&self, deliver: &wire::Deliver) -> Vec<(Who, wire::Deliver)> {
        let number = deliver.batches[0].number;
        self.feed.t.seen(|seen| match &seen.request {
            Request::Deliver(sent) if sent.batches.iter().any(|batch| batch.number == number) => {
                Some((seen.to, sent.clone()))
            }
            _ => None,
        })
    }
}

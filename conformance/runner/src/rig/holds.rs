//! Holding the node where it waits for a peer, and acting while it does.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use tagring_spec::adapter::{Op, Ticked};
use tagring_spec::message::{Operation, Request};
use tokio::task::JoinHandle;

use super::{Draft, Rig, Signed, no_response};
use crate::error::{Check, excerpt, fail};
use crate::world::{Act, Http, Who};

/// How long a second request gets to overtake the first. A node may let it wait for the same
/// document or lookup, so the verdict of a case must not depend on whether it does.
const PATIENCE: Duration = Duration::from_millis(200);
/// Far longer than a message that has left takes to arrive, also on a busy machine.
const ARRIVAL: Duration = Duration::from_secs(2);
const GLANCE: Duration = Duration::from_millis(2);

/// An exchange in the node's work, named by its meaning.
#[derive(Clone, Copy)]
pub struct Point {
    pub name: &'static str,
    at: &'static [Operation],
    /// Only what follows one of these counts.
    after: &'static [Operation],
    /// How many such requests are answered first.
    skip: usize,
}

impl Point {
    pub const LOOKUP: Self = Self::first("a-lookup", &[Operation::Lookup, Operation::Neighbours]);
    pub const PUBLISH: Self = Self::first("a-publish", &[Operation::Publish]);
    pub const COMPARE: Self = Self::first("a-compare", &[Operation::Compare]);
    pub const OFFER: Self = Self::first("an-offer", &[Operation::Offer]);
    pub const STORE: Self = Self::first("a-store", &[Operation::Store]);
    pub const LAST_STORE: Self = Self::STORE.later("the-fourth-store", 3);
    pub const DELIVER: Self = Self::first("a-deliver", &[Operation::Deliver]);
    pub const CHANGES: Self = Self::first("a-page", &[Operation::Changes]);
    pub const FETCH: Self = Self::first("a-fetch", &[Operation::Fetch]);
    pub const NOTIFY: Self = Self::first("a-notify", &[Operation::Notify]);
    pub const SPLIT: Self = Self::first("a-split", &[Operation::Split]);

    pub const fn first(name: &'static str, at: &'static [Operation]) -> Self {
        Self { name, at, after: &[], skip: 0 }
    }

    pub const fn later(self, name: &'static str, skip: usize) -> Self {
        Self { name, skip, ..self }
    }

    pub const fn after(self, name: &'static str, after: &'static [Operation]) -> Self {
        Self { name, after, ..self }
    }
}

/// A request or a call that has yet to be sent.
pub struct Call {
    pub(super) what: String,
    pub(super) body: String,
    pub(super) request: reqwest::RequestBuilder,
}

/// One that is under way.
pub struct Pending {
    what: String,
    held_before: usize,
    task: JoinHandle<Result<Http, reqwest::Error>>,
}

impl Pending {
    pub fn is_answered(&self) -> bool {
        self.task.is_finished()
    }
}

/// The responses to two requests that overlapped.
pub struct Race {
    pub slow: Http,
    pub fast: Http,
}

impl Rig<'_> {
    pub fn hold_document(&self, who: Who) {
        self.note(format!("{who:?} holds back its document"));
        self.with(|w| w.party(who).document_held = true);
    }

    /// Has one peer make its reply at this point, and hold it back.
    pub fn hold(&self, point: Point, act: Act) {
        self.hold_some(point, act, 1, "the reply");
    }

    /// The same for every such request from this point on.
    pub fn hold_from(&self, point: Point, act: Act) {
        self.hold_some(point, act, usize::MAX, "all replies");
    }

    fn hold_some(&self, point: Point, act: Act, count: usize, what: &str) {
        let (armed, passed) = (AtomicBool::new(point.after.is_empty()), AtomicUsize::new(0));
        let step = format!("at {}, the peers hold back {what}", point.name.replace('-', " "));
        self.rule(&step, act.held(), move |_, request| {
            let operation = request.operation();
            if !armed.fetch_or(point.after.contains(&operation), Relaxed)
                || !point.at.contains(&operation)
            {
                return false;
            }
            passed.fetch_add(1, Relaxed).checked_sub(point.skip).is_some_and(|past| past < count)
        });
    }

    pub fn call(&self, from: Who, request: impl Into<Request>) -> Call {
        self.call_signed(&self.draft(from, request).signed())
    }

    pub fn call_signed(&self, signed: &Signed) -> Call {
        let Draft { from, operation, body, .. } = &signed.draft;
        let what = format!("{from:?}'s `{operation}`");
        Call { what, body: excerpt(body), request: self.http_request(signed) }
    }

    pub fn begin(&self, Call { what, body, request }: Call) -> Pending {
        self.note(format!("{what} is sent, and not waited for {body}").trim_end());
        let task = self.runtime.spawn(Http::fetch(request));
        Pending { what, held_before: self.with(|w| w.held), task }
    }

    /// Waits until the node has answered, or is held up. Gives whether it is held up.
    pub fn waits(&self, pending: &Pending) -> Check<bool> {
        self.until(|| pending.is_answered() || self.with(|w| w.held) > pending.held_before)?;
        Ok(!pending.is_answered())
    }

    /// Gives a request the time to pass one that is held up. Gives whether it has.
    pub fn overtakes(&self, pending: &Pending) -> Check<bool> {
        self.with(|w| w.parties.values_mut().for_each(|party| party.document_held = false));
        self.briefly(|| pending.is_answered())
    }

    /// Waits a moment for something that a node may or may not do. Gives whether it has.
    pub fn briefly(&self, is_done: impl Fn() -> bool) -> Check<bool> {
        self.for_at_most(PATIENCE, is_done)
    }

    /// Gives whether a request is still unanswered once any answer on its way must have come.
    pub fn stays_held(&self, pending: &Pending) -> Check<bool> {
        Ok(!self.for_at_most(ARRIVAL, || pending.is_answered())?)
    }

    /// Lets the requests that the node has sent so far arrive.
    pub fn let_arrive(&self) -> Check {
        self.pause(ARRIVAL)
    }

    fn for_at_most(&self, time: Duration, is_done: impl Fn() -> bool) -> Check<bool> {
        let deadline = Instant::now() + time;
        self.until(|| is_done() || Instant::now() > deadline)?;
        Ok(is_done())
    }

    pub fn outcome(&self, Pending { what, task, .. }: Pending) -> Check<Http> {
        match self.wait(task)?.map_err(std::io::Error::other)? {
            Ok(http) => {
                self.note(format!("{what} is answered with {http}"));
                Ok(http)
            }
            Err(error) => fail(format!("a response to {what}"), no_response(&error)),
        }
    }

    /// Sends `fast` once `slow` is held up or answered, and then releases every response.
    pub fn race(&self, slow: Call, fast: Call) -> Check<Race> {
        let slow = self.begin(slow);
        self.waits(&slow)?;
        let fast = self.begin(fast);
        self.overtakes(&fast)?;
        self.release();
        Ok(Race { slow: self.outcome(slow)?, fast: self.outcome(fast)? })
    }

    /// Sends a request in the middle of the first of `bound` rounds in which the node is held up.
    /// Gives the response, if it came to that.
    pub fn race_a_round(&self, bound: u64, fast: impl FnOnce() -> Call) -> Check<Option<Http>> {
        let mut pending = None;
        self.while_held(bound, || self.overtakes(pending.insert(self.begin(fast()))).map(drop))?;
        self.release();
        pending.map(|pending| self.outcome(pending)).transpose()
    }

    /// Kills the node once it is held up, or else after `bound` rounds.
    pub fn kill_when_held(&self, bound: u64) -> Check {
        self.until_held(bound)?;
        // To answer this, a node may commit whatever else it has written so far.
        self.app().status()?;
        self.crash(Who::Node);
        self.release();
        Ok(())
    }

    /// Checks that the adapter answers `tick` only once the held responses have been sent.
    pub fn tick_waits(&self) -> Check {
        self.note("the adapter is sent `tick`");
        self.command(Who::Node, Op::Tick { now: self.with(|w| w.node_time()), round: false });
        {
            let mut nodes = self.nodes.borrow_mut();
            let adapter = &mut nodes.get_mut(&Who::Node).expect("the node runs").adapter;
            let answer = async { tokio::time::timeout(PATIENCE, adapter.answer::<Ticked>()).await };
            if let Ok(answer) = self.wait(answer)? {
                answer?;
                let fault = "answered `tick` while its node had a request in flight, and so was \
                             not idle";
                return Err(adapter.broken(fault.to_owned()).into());
            }
        }
        self.release();
        self.answer::<Ticked>(Who::Node).map(drop)
    }

    fn until(&self, is_done: impl Fn() -> bool) -> Check {
        self.wait(async {
            while !is_done() {
                tokio::time::sleep(GLANCE).await;
            }
        })
    }
}

//! Everything that goes into a machine and comes out of it.

pub use tagring_spec::confirm::{Trust, Vetted};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{BaseUrl, Endpoint, Id, NodeRef, Problem, Ring};

use crate::job::JobId;

/// Something that happens to a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Timer(Timer),
    /// A peer asks something. It gets one [`Output::Reply`].
    Request {
        caller: Caller,
        from: NodeRef,
        request: Vetted<Request>,
    },
    /// The end of an [`Output::Send`]: its reply, or `None` if it failed.
    Reply {
        ticket: Ticket,
        reply: Option<Vetted<Reply>>,
    },
    /// The application asks something. It gets one [`Output::Answer`].
    Call {
        caller: Caller,
        call: Call,
    },
    /// The node is to leave. [`Output::Left`] follows.
    Leave,
}

/// Something that the driver must do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    Send {
        ticket: Ticket,
        to: Endpoint,
        request: Request,
    },
    Reply {
        caller: Caller,
        reply: Result<Reply, Problem>,
    },
    Answer {
        caller: Caller,
        answer: Result<Answer, Problem>,
    },
    /// The node has offered its records to the holders that remain, and may stop.
    Left,
}

/// The periodic jobs. One that is still running when its timer fires is not started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// Each round: forget the owners that lookups have found, and what holders have refused.
    ForgetOwners,
    /// Each round: delete what has expired.
    Expire,
    /// Each round: take or give up the positions that were decided on, and at the node's turn look
    /// for a move or a wish.
    Balance { ring: Ring, turn: u64 },
    /// Each round: see whether the predecessor still answers.
    CheckPredecessor(Ring),
    /// Each round: join, or once joined, notify the first successor.
    Stabilise(Ring),
    /// Each round: look up our own ID through the contact whose turn it is.
    SelfLookup { ring: Ring, turn: u64 },
    /// Each round: refresh the finger and the hint whose turn it is.
    Fingers { ring: Ring, turn: u64 },
    /// Each round: renew subscriptions that are half way through their lease.
    Renew,
    /// Each round: make the attempts that are due.
    Outbox,
    /// Each round: exchange each split with its deciders, and as a decider with all holders.
    Splits(Ring),
    /// Each round: compare what we hold with the other holders.
    Repair(Ring),
    /// Every fourth round: read what the holders of our tags have taken since the last time.
    CatchUp,
}

impl Timer {
    /// The timers of round `number`, counted from 0 at each start.
    pub fn round(number: u64) -> Vec<Self> {
        let mut timers = vec![Self::ForgetOwners, Self::Expire];
        for ring in Ring::ALL {
            timers.extend([
                Self::Balance { ring, turn: number },
                Self::CheckPredecessor(ring),
                Self::Stabilise(ring),
                Self::SelfLookup { ring, turn: number },
                Self::Fingers { ring, turn: number },
                Self::Splits(ring),
                Self::Repair(ring),
            ]);
        }
        timers.extend([Self::Renew, Self::Outbox]);
        timers.extend(number.is_multiple_of(4).then_some(Self::CatchUp));
        timers
    }
}

/// The driver's name for whoever waits for a reply or an answer. No two that wait share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller(pub u64);

/// Says what a request was for. It holds no counter, so equal situations are equal states.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub(crate) job: JobId,
    /// The key, if the request is a step of one of the job's lookups.
    pub(crate) lookup: Option<Id>,
    pub(crate) to: BaseUrl,
}

impl Ticket {
    /// The node that the request went to.
    pub fn to(&self) -> &BaseUrl {
        &self.to
    }

    /// Whether the request is a step of a lookup.
    pub fn is_lookup(&self) -> bool {
        self.lookup.is_some()
    }

    pub fn purpose(&self) -> Purpose {
        match self.job {
            JobId::Maintenance(..) => Purpose::Maintenance,
            JobId::Fingers(..) | JobId::Hints(..) => Purpose::Fingers,
            JobId::Balance(_) => Purpose::Balance,
            JobId::Splits(_) => Purpose::Splits,
            JobId::Outbox(_) => Purpose::Outbox,
            JobId::Repair(ring) => Purpose::Repair(ring),
            JobId::Leave(_) => Purpose::Leaving,
            JobId::CatchUp => Purpose::CatchingUp,
            JobId::Delivery => Purpose::Delivery,
            JobId::Serving(_) => Purpose::Serving,
        }
    }
}

/// The kind of work that a request belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Purpose {
    Balance,
    CatchingUp,
    Delivery,
    Fingers,
    Leaving,
    Maintenance,
    Outbox,
    Repair(Ring),
    /// A request or call that the node has yet to answer.
    Serving,
    Splits,
}

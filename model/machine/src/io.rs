//! Everything that goes into a machine and comes out of it.

use tagring_spec::confirm::Vetted;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{Endpoint, NodeRef, Problem, Ring};

use crate::agenda::SWEEP;
use crate::job::{Caller, Ticket};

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

/// Everything that the driver has to time. Work that is still running when its timer fires is not started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// A round begins: forget the owners that lookups have found.
    Round,
    /// Each round: read the clock, delete what has expired, and mend what is misdated.
    Expire,
    /// Each round: take or give up the positions that were decided on, and at the node's turn look
    /// for a move or a wish.
    Balance {
        ring: Ring,
        turn: u64,
    },
    /// Each round: see whether the predecessor still answers.
    CheckPredecessor(Ring),
    /// Each round: join, or once joined, notify the first successor.
    Stabilise(Ring),
    /// Each round: look up our own ID through the contact whose turn it is.
    SelfLookup {
        ring: Ring,
        turn: u64,
    },
    /// Each round: refresh the finger whose turn it is.
    Fingers {
        ring: Ring,
        turn: u64,
    },
    /// Each round: tell the other holders if a predecessor has changed.
    Alert(Ring),
    /// Each round: exchange the splits that are due with their deciders, and as a decider with all holders.
    Splits(Ring),
    /// Each round: compare the ranges that are due with the other holders.
    Repair(Ring),
    /// Each round: renew the node's entry if it needs that, and read the partner whose turn it is.
    Roster {
        turn: u64,
    },
    /// Each round: renew subscriptions that are past half of their lease.
    Renew,
    /// Each round: make the attempts that are due, and deliver again what has failed.
    Outbox,
    /// Each round: bring the groups of the node's own feeds up to date, and send heartbeats.
    Feeds,
    /// Each round: ask for the batches that are overdue in others' feeds.
    Watches,
    /// Each round: read what the holders have taken, for the tags that have a gap or their turn.
    CatchUp {
        turn: u64,
    },
    /// Every fourth round: try again to confirm records that we took without knowing them.
    Recheck,
    /// Every 60th round: all repair and all splits are due, although nothing is known to have changed.
    Sweep,
    /// At [`Machine::next_wake`](crate::Machine::next_wake): some of the above, while the node
    /// joins, heals or retries.
    Early,
    /// `limits::LEAVE_TIMEOUT` after [`Input::Leave`]: leave, whatever has not been passed on.
    LeaveDeadline,
    /// Several inputs are at hand. Until [`Timer::Flush`] the machine starts no attempt and sends
    /// no batch, so that they share those. A driver need not use it.
    Gather,
    Flush,
}

impl Timer {
    /// The timers of round `number`, counted from 0 at each start.
    pub fn round(number: u64) -> Vec<Self> {
        let mut timers = vec![Self::Round, Self::Expire];
        if number.is_multiple_of(SWEEP) {
            timers.push(Self::Sweep);
        }
        for ring in Ring::ALL {
            timers.extend([
                Self::Balance { ring, turn: number },
                Self::CheckPredecessor(ring),
                Self::Stabilise(ring),
                Self::SelfLookup { ring, turn: number },
                Self::Fingers { ring, turn: number },
                Self::Alert(ring),
                Self::Splits(ring),
                Self::Repair(ring),
            ]);
        }
        let turn = number;
        timers.extend([Self::Roster { turn }, Self::Renew, Self::Outbox]);
        timers.extend([Self::Feeds, Self::Watches, Self::CatchUp { turn }]);
        if number.is_multiple_of(4) {
            timers.push(Self::Recheck);
        }
        timers
    }
}

//! The names of work that waits for peers. No name holds a counter, so equal situations are equal
//! states.

use std::net::IpAddr;
use std::sync::Arc;

use tagring_spec::digest::Place;
use tagring_spec::message::Operation;
use tagring_spec::{BaseUrl, Domain, Id, Millis, Ring, Tag};

/// The driver's name for whoever waits for a reply or an answer. No two that wait share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller(pub u64);

/// Work that asks for holders and puts requests in lanes. Its chapter keeps its state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Job {
    /// Of the position with this index.
    Fingers(Ring, u8),
    /// Finding whom the position with this index has to alert.
    Alerting(Ring, u8),
    /// An `alert`, for whose reply nothing waits.
    Alert,
    /// A turn at this partner.
    Roster(BaseUrl),
    Turn(Ring),
    /// An attempt for the records whose tag has this key.
    Attempt(Id),
    /// Deliveries to this subscriber.
    Delivery(Domain),
    /// A `forward` to this follower, in the feed of the tag with this key.
    Forward(Id, Domain),
    /// A `forward` with no subscriptions, for whose reply nothing waits.
    Release,
    /// A `missed` to this relay.
    Missed(Tag, BaseUrl),
    CatchUp(Tag),
    Recheck,
    /// A lookup for the sake of any answer, which shows that the clock is right.
    Clock,
    /// The range that starts at this place.
    Repair(Ring, Place),
    Leave(Ring, Place),
    /// The exchange of the split of the tag with this key.
    Exchange(Ring, Id),
    /// A request or call that cannot be answered at once.
    Serve(Caller),
}

/// The kind of work that a request belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Purpose {
    Alerts,
    Balance,
    CatchingUp,
    Delivery,
    Fingers,
    /// A lookup that any of the node's own jobs may be waiting for.
    Holders,
    Leaving,
    Maintenance,
    Outbox,
    Repair(Ring),
    Roster,
    /// A request or call that the node has yet to answer.
    Serving,
    Splits,
}

/// Lookups take turns only with others of their queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Queue {
    /// A peer or the application is waiting.
    Urgent,
    Background,
    /// The job needs new lookups, and shares none.
    Own(Arc<Job>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LookupId {
    pub(crate) queue: Queue,
    pub(crate) ring: Ring,
    pub(crate) key: Id,
}

/// Says what a request was for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub(crate) errand: Errand,
    pub(crate) to: BaseUrl,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Errand {
    /// The one maintenance request of the position with this index.
    Maintenance(Ring, u8),
    /// With whether the request may be on a roster's word alone.
    Lookup(LookupId, bool),
    /// One of a lane's batches in flight, with the purpose of its first request.
    Batch { operation: Operation, address: Option<IpAddr>, slot: u8, purpose: Purpose },
}

impl Job {
    pub(crate) fn purpose(&self) -> Purpose {
        match *self {
            Self::Fingers(..) => Purpose::Fingers,
            Self::Alerting(..) | Self::Alert => Purpose::Alerts,
            Self::Roster(_) => Purpose::Roster,
            Self::Turn(_) => Purpose::Balance,
            Self::Attempt(_) => Purpose::Outbox,
            Self::Delivery(_) | Self::Forward(..) | Self::Release | Self::Missed(..) => {
                Purpose::Delivery
            }
            Self::CatchUp(_) | Self::Recheck | Self::Clock => Purpose::CatchingUp,
            Self::Repair(ring, _) => Purpose::Repair(ring),
            Self::Leave(..) => Purpose::Leaving,
            Self::Exchange(..) => Purpose::Splits,
            Self::Serve(_) => Purpose::Serving,
        }
    }
}

impl Ticket {
    /// The node that the request went to.
    pub fn to(&self) -> &BaseUrl {
        &self.to
    }

    /// Whether the request is a step of a lookup.
    pub fn is_lookup(&self) -> bool {
        matches!(self.errand, Errand::Lookup(..))
    }

    /// How long to wait for the reply. A roster lists hosts that have gone, and a peer may be waiting
    /// for the lookup. So the requests that follow a roster get half a timeout.
    pub fn patience(&self, operation: Operation, timeout: Millis) -> Millis {
        match self.errand {
            Errand::Lookup(_, true) => timeout / 2,
            _ => timeout * u64::from(operation.timeouts()),
        }
    }

    pub fn purpose(&self) -> Purpose {
        match &self.errand {
            Errand::Maintenance(..) => Purpose::Maintenance,
            Errand::Lookup(LookupId { queue: Queue::Own(job), .. }, _) => job.purpose(),
            Errand::Lookup(LookupId { queue: Queue::Urgent, .. }, _) => Purpose::Serving,
            Errand::Lookup(..) => Purpose::Holders,
            Errand::Batch { purpose, .. } => *purpose,
        }
    }
}

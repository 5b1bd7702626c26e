//! The state of each chapter, and of the requests and calls that wait for peers.

use std::collections::BTreeMap;

use tagring_spec::message::Operation;

use crate::balance::Balancer;
use crate::delivery::Delivery;
use crate::history::Reader;
use crate::job::Caller;
use crate::lookup::Lookups;
use crate::placement::Write;
use crate::publishing::{Outbox, Relaying};
use crate::records::Recheck;
use crate::repair::{Alerts, Repair};
use crate::ring::Positions;
use crate::roster::Partners;
use crate::splitting::{Attention, Exchanges, Receiving};
use crate::subscriptions::CatchUp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Chapters {
    pub(super) positions: Positions,
    pub(super) lookups: Lookups,
    pub(super) outbox: Outbox,
    pub(super) delivery: Delivery,
    pub(super) recheck: Recheck,
    pub(super) catch_up: CatchUp,
    /// By ring.
    pub(super) repairs: [Option<Box<Repair>>; 2],
    pub(super) alerts: Alerts,
    pub(super) partners: Partners,
    pub(super) attention: Attention,
    pub(super) exchanges: Exchanges,
    pub(super) balancer: Box<Balancer>,
    pub(super) waiting: BTreeMap<Caller, Box<Waiting>>,
    pub(super) life: Life,
    pub(super) is_gathering: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Life {
    #[default]
    Running,
    Leaving,
    Left,
}

/// The requests whose replies may have to wait for other peers.
pub(super) const WAITING: [Operation; 4] =
    [Operation::Publish, Operation::Store, Operation::Offer, Operation::Split];

/// A request or call that cannot be answered at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Waiting {
    Publish(Relaying),
    Write(Write),
    Split(Receiving),
    History(Reader),
    Lookup,
}

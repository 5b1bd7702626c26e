//! One step of a node, as a driver reports it and as the rules read it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{BaseUrl, Endpoint, Id, Millis, Net, NodeRef, Problem, Record, Ring};

use crate::{Breach, Node, Rule, Setup};

/// `K` is the driver's name for a request that the node has sent. A `caller` is its name for a
/// request or call that the node has got. No two that are under way share a name.
pub struct Step<'a, K> {
    pub setup: &'a Setup,
    /// The node's clock.
    pub now: Millis,
    pub before: &'a Node,
    pub after: &'a Node,
    pub cause: Cause<K>,
    /// What the step is the node's turn to do, if the driver knows.
    pub duty: Option<Duty>,
    /// The records of the cause whose origins did not answer when asked for their keys.
    pub unconfirmed: &'a [Record],
    pub effects: &'a [Effect<'a, K>],
}

/// Work for which the specification allows some rounds, and for which a node has a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Alerting(Ring),
    /// Bringing the groups of its feeds up to date.
    Regrouping,
    /// Looking for the positions that its list skips: through a contact, or in its roster.
    SelfLookup(Ring),
    /// Renewing its entry, and reading a partner's roster.
    Roster,
    /// The node may do any such work, and need not.
    Optional,
}

pub enum Cause<K> {
    /// A round begins.
    Round,
    /// Some other timer fires.
    Timer,
    Request {
        caller: u64,
        from: NodeRef,
        request: Request,
    },
    /// A request of the node's ends. It has no reply if it failed.
    Reply {
        exchange: K,
        reply: Option<Reply>,
    },
    Call {
        caller: u64,
        call: Call,
    },
    /// The node is told to leave.
    Leave,
}

pub enum Effect<'a, K> {
    Send {
        exchange: &'a K,
        to: &'a Endpoint,
        request: &'a Request,
        /// False where the driver knows that the request is no step of a lookup.
        in_lookup: bool,
    },
    Reply {
        caller: u64,
        reply: &'a Result<Reply, Problem>,
    },
    Answer {
        caller: u64,
        answer: &'a Result<Answer, Problem>,
    },
}

/// A request that the node has sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Asked {
    pub(crate) to: Endpoint,
    pub(crate) request: Request,
    pub(crate) in_lookup: bool,
    /// The records that the node has acknowledged itself since it sent this.
    pub(crate) overtaken: BTreeSet<Id>,
}

/// A request that the node has got.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Got {
    pub(crate) from: NodeRef,
    pub(crate) request: Request,
}

/// A request, and the reply that the node gave it in this step.
pub(crate) struct Served<'a> {
    pub(crate) caller: u64,
    pub(crate) got: Got,
    pub(crate) reply: &'a Result<Reply, Problem>,
}

/// A step with each reply beside its request.
pub(crate) struct Seen<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) now: Millis,
    pub(crate) before: &'a Node,
    pub(crate) after: &'a Node,
    pub(crate) leaves: bool,
    pub(crate) is_timer: bool,
    pub(crate) duty: Option<Duty>,
    pub(crate) unconfirmed: &'a [Record],
    pub(crate) got: Option<(u64, Got)>,
    pub(crate) called: Option<(u64, Call)>,
    pub(crate) heard: Option<(Asked, Option<Reply>)>,
    pub(crate) sent: Vec<(&'a Endpoint, &'a Request)>,
    pub(crate) served: Vec<Served<'a>>,
    pub(crate) answered: Vec<(u64, &'a Result<Answer, Problem>)>,
    pub(crate) breaches: RefCell<Vec<Breach>>,
}

impl<'a> Seen<'a> {
    /// A step in which nothing has come in or gone out.
    pub(crate) fn new(setup: &'a Setup, now: Millis, before: &'a Node, after: &'a Node) -> Self {
        Self {
            setup,
            now,
            before,
            after,
            leaves: false,
            is_timer: false,
            duty: None,
            unconfirmed: &[],
            got: None,
            called: None,
            heard: None,
            sent: Vec::new(),
            served: Vec::new(),
            answered: Vec::new(),
            breaches: RefCell::default(),
        }
    }

    pub(crate) fn breach(&self, rule: Rule, how: impl Into<String>) {
        self.breaches.borrow_mut().push(Breach { rule, how: how.into() });
    }

    pub(crate) fn moved(&self) -> bool {
        !Arc::ptr_eq(&self.before.positions, &self.after.positions)
    }

    pub(crate) fn wrote(&self) -> bool {
        !Arc::ptr_eq(&self.before.disk, &self.after.disk)
    }

    pub(crate) fn copies(&self) -> u8 {
        self.setup.network.copies
    }

    /// The node's seeds, and the peers that it remembers on a ring.
    pub(crate) fn contacts(&self, ring: Ring) -> BTreeSet<BaseUrl> {
        let remembered = self.after.disk.contacts.iter().filter(|(on, _)| *on == ring);
        let all = self.setup.seeds.iter().chain(remembered.map(|(_, url)| url));
        all.filter(|url| **url != self.setup.node.url).cloned().collect()
    }

    /// Whether a record of the step is one that the node cannot know: it has confirmed no key at all.
    pub(crate) fn is_unknown(&self, record: &Record) -> bool {
        self.unconfirmed.contains(record) && !self.after.disk.knows_keys
    }

    /// The host behind an endpoint, if it claims an address.
    pub(crate) fn net(&self, host: &Endpoint) -> Option<Net> {
        host.address.map(|address| self.setup.network.net(address))
    }

    /// Whether the node's roster may be broad, so that it goes by more than its lookups (ROSTER-13).
    pub(crate) fn has_broad_roster(&self) -> bool {
        self.setup.has_roster && self.after.disk.listed_zones >= 2 * usize::from(self.copies())
    }

    /// Whether the node has to take this record, and may pass it on.
    pub(crate) fn is_valid(&self, record: &Record) -> bool {
        record.check(&self.setup.network, self.now).is_ok() && self.may_show(record)
    }

    /// Whether a record that the node holds has neither expired nor been blocked.
    pub(crate) fn may_show(&self, record: &Record) -> bool {
        !record.expired(self.now) && !self.setup.blocks.is_blocked(record, &self.setup.node.domain)
    }
}

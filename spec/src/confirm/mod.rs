//! Whom and what a node believes (chapters "Identity", "Public networks" and "Requests").
//!
//! Every message passes through one of [`request`], [`own_request`] and [`reply`] before the state
//! machine sees it. They decide which documents are needed, how old a copy may be, and what follows
//! from each. The driver only supplies the documents, through [`Sources`].
//!
//! The functions are `async` so that a node can fetch while they wait. They wait for nothing but
//! their [`Sources`], so a driver that has its documents at hand runs them with [`at_once`].

pub mod delegation;
mod document;
mod members;
mod message;
mod peers;
mod records;

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::FutureExt;

pub use document::{Reading, reuse_for};
pub use message::{own_request, receive, reply, request};
pub use peers::{is_receiver, sender, successors};
pub use records::records;

use crate::{
    BaseUrl, Batch, Code, Domain, Millis, NodeDocument, NodeRef, Problem, Record, RosterEntry,
};

/// What a driver can find out. It decides nothing.
///
/// A read gives a copy if that is younger than `keeps` says of it, and otherwise fetches anew. It
/// fails only with `busy`, when there is no room to fetch. That says nothing of the other host.
pub trait Sources {
    /// This node's document.
    fn own(&self) -> &Arc<NodeDocument>;

    fn round_ms(&self) -> Millis;

    /// Reads a node's document: at this address, or else through DNS.
    fn document(
        &self,
        node: &NodeRef,
        at: Option<IpAddr>,
        purpose: Purpose,
        keeps: impl Fn(&Reading) -> Millis,
    ) -> impl Future<Output = Result<Reading, Problem>>;

    /// Reads what [`delegation::judge`] makes of a host's answer.
    fn delegation(
        &self,
        host: &str,
        origin: &Domain,
        purpose: Purpose,
        keeps: impl Fn(&Result<(), Code>) -> Millis,
    ) -> impl Future<Output = Result<Result<(), Code>, Problem>>;

    /// The live entry that the node's roster has for a domain.
    fn entry(&self, domain: &Domain) -> Option<Arc<RosterEntry>>;

    /// As [`RosterEntry::is_signed`].
    fn is_signed(&self, entry: &RosterEntry) -> bool {
        entry.is_signed(&self.own().network.name)
    }

    /// As [`Batch::is_signed`].
    fn is_batch_signed(&self, batch: &Arc<Batch>) -> bool {
        batch.is_signed(&self.own().network.name)
    }

    /// As [`Record::verify`], for each.
    fn verify(&self, records: &[Record]) -> Vec<Result<(), Problem>>;

    /// The URL that a domain is pinned to.
    fn pinned(&self, domain: &Domain) -> Option<BaseUrl>;

    /// Pins a domain, unless it is pinned already.
    fn pin(&self, node: &NodeRef);
}

/// What a document is read for. A driver may keep separate room for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A request's sender, or a peer that is to enter a table.
    Peer,
    RecordInRequest,
    /// A record in a reply, or in a request of the node's own.
    RecordWanted,
}

/// Why a request for a document gave no body.
#[derive(Clone, Debug)]
pub struct Failure {
    pub fault: Fault,
    /// For people.
    pub cause: String,
}

/// The cases that PUBLIC-5 and PUBLIC-6 tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An answer with this status, which is not 200.
    Status(u16),
    /// An answer over its limit.
    TooLarge,
    /// The address guard forbade the request, or a redirect.
    Guarded,
    /// The connection or TLS failed, or time ran out.
    NoAnswer,
    /// This node had no room to ask.
    NoRoom,
}

impl Fault {
    /// Whether the host may be down or gone, as far as this shows.
    fn is_down(self) -> bool {
        matches!(self, Self::NoAnswer | Self::Status(429 | 500..=599))
    }
}

/// The outcome of verifying a record and confirming its key (REC-3, REC-7, PUBLIC-5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    Confirmed,
    /// The signature holds, but the origin or the post's host could not be asked.
    Unconfirmed,
    Refused(Code),
}

/// A message, with the trust in each of its records, or in the entry of a `roster` request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Vetted<T> {
    pub message: T,
    pub trust: Vec<Trust>,
}

/// Runs one of this module's functions on [`Sources`] that never wait.
///
/// # Panics
///
/// If they do wait.
pub fn at_once<T>(check: impl Future<Output = T>) -> T {
    check.now_or_never().expect("the documents are at hand")
}

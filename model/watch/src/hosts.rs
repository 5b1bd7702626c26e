//! Where the hosts of a model or a simulation are, and the checks that a node makes of a message.

use std::cell::RefCell;
use std::net::IpAddr;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tagring_machine::disk::Roster;
use tagring_machine::{Caller, Config, Input, Ticket};
use tagring_spec::confirm::{self, Failure, Fault, Purpose, Reading, Sources, at_once};
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::{
    BaseUrl, Batch, Code, Domain, Endpoint, Millis, NodeDocument, NodeRef, Problem, Record, Ring,
    RosterEntry,
};

/// Each host's node document, by the host's number.
///
/// A document can be read unless it is hidden, also while its host is down.
/// The signatures of records and entries are taken as verified,
/// no host delegates, and no two hosts share a domain.
#[derive(Clone, Default)]
pub struct Hosts {
    documents: Vec<Arc<NodeDocument>>,
    by_url: FxHashMap<BaseUrl, usize>,
    hidden: Option<BaseUrl>,
}

/// What a simulation adds to the checks of one message.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// The receiver's, with its clock.
    pub roster: Option<(&'a Roster, Millis)>,
    /// The URL of each document that is read is added to this.
    pub reads: Option<&'a RefCell<Vec<BaseUrl>>>,
    /// The batches whose signatures some host has verified.
    pub verified: Option<&'a RefCell<FxHashSet<Arc<Batch>>>>,
}

impl Hosts {
    /// Adds the next host. It is at the address of its first position, whatever the others claim.
    pub fn add(&mut self, config: &Config) {
        self.by_url.insert(config.node.url.clone(), self.documents.len());
        let address = config.positions.first().map(|(_, own)| own.address);
        let serves = |ring: &Ring| config.positions.iter().any(|(on, _)| on == ring);
        let rings: Vec<Ring> = Ring::ALL.into_iter().filter(serves).collect();
        let (node, key, network) =
            (config.node.clone(), config.secret.public(), config.network.clone());
        let optional = config.optional_profiles();
        self.documents
            .push(NodeDocument::new(node, key, network, address, &rings, &optional).into());
    }

    /// Gives a host the document of its new settings.
    pub fn replace(&mut self, host: usize, config: &Config) {
        self.add(config);
        self.documents.swap_remove(host);
        self.by_url.insert(config.node.url.clone(), host);
    }

    /// The same hosts, while no other can read the document of this one.
    pub fn hiding(&self, host: usize) -> Self {
        Self { hidden: Some(self.documents[host].url.clone()), ..self.clone() }
    }

    /// The host that a request to `to` reaches: none, if it is not at the address claimed for it.
    pub fn dial(&self, to: &Endpoint) -> Option<usize> {
        let host = *self.by_url.get(&to.url)?;
        to.address.is_none_or(|address| self.documents[host].is_at(address)).then_some(host)
    }

    /// What the machine of `to` is given for a request that has reached it, or the refusal.
    pub fn request(
        &self,
        from: usize,
        to: usize,
        caller: Caller,
        request: Request,
        known: Known,
    ) -> Result<Input, Problem> {
        let (sender, view) = (&self.documents[from], self.seen_by(to, known));
        let node = NodeRef { domain: sender.domain.clone(), url: sender.url.clone() };
        let request = if from == to {
            at_once(confirm::own_request(&view, &sender.endpoint(), request))
        } else {
            // There are no nonces, so a duplicate gets through like a retry.
            at_once(confirm::request(&view, &node, sender.key, request, || Ok(())))
        }?;
        Ok(Input::Request { caller, from: node, request })
    }

    /// What the machine of `host` is given for the end of its request.
    pub fn reply(
        &self,
        host: usize,
        ticket: Ticket,
        operation: Operation,
        reply: Option<Reply>,
        known: Known,
    ) -> Input {
        let check =
            |reply| at_once(confirm::reply(&self.seen_by(host, known), operation, reply)).ok();
        Input::Reply { ticket, reply: reply.and_then(check) }
    }

    fn seen_by<'a>(&'a self, host: usize, known: Known<'a>) -> View<'a> {
        View { hosts: self, own: &self.documents[host], known }
    }
}

/// What one host finds when it asks. It keeps no copies.
struct View<'a> {
    hosts: &'a Hosts,
    own: &'a Arc<NodeDocument>,
    known: Known<'a>,
}

impl Sources for View<'_> {
    fn own(&self) -> &Arc<NodeDocument> {
        self.own
    }

    fn round_ms(&self) -> Millis {
        0
    }

    async fn document(
        &self,
        node: &NodeRef,
        at: Option<IpAddr>,
        _: Purpose,
        _: impl Fn(&Reading) -> Millis,
    ) -> Result<Reading, Problem> {
        let network = &self.own.network;
        if let Some(reads) = self.known.reads {
            reads.borrow_mut().push(node.url.clone());
        }
        let is_hidden = self.hosts.hidden.as_ref() == Some(&node.url) && node.url != self.own.url;
        match self
            .hosts
            .dial(&Endpoint { url: node.url.clone(), address: at })
            .filter(|_| !is_hidden)
        {
            Some(host) => Ok(Reading::of(&self.hosts.documents[host], node, network)),
            None => {
                let failure = Failure { fault: Fault::NoAnswer, cause: "nobody is there".into() };
                Reading::of_answer(Err(failure), node, at, network)
            }
        }
    }

    async fn delegation(
        &self,
        _: &str,
        _: &Domain,
        _: Purpose,
        _: impl Fn(&Result<(), Code>) -> Millis,
    ) -> Result<Result<(), Code>, Problem> {
        Ok(Err(Code::WrongOrigin))
    }

    fn entry(&self, domain: &Domain) -> Option<Arc<RosterEntry>> {
        let (roster, now) = self.known.roster?;
        roster.get(domain).filter(|entry| entry.is_live(now)).cloned()
    }

    fn is_signed(&self, _: &RosterEntry) -> bool {
        true
    }

    fn is_batch_signed(&self, batch: &Arc<Batch>) -> bool {
        let is_signed = || batch.is_signed(&self.own.network.name);
        let Some(verified) = self.known.verified else { return is_signed() };
        let mut verified = verified.borrow_mut();
        verified.contains(batch) || is_signed() && verified.insert(batch.clone())
    }

    fn verify(&self, records: &[Record]) -> Vec<Result<(), Problem>> {
        vec![Ok(()); records.len()]
    }

    fn pinned(&self, _: &Domain) -> Option<BaseUrl> {
        None
    }

    fn pin(&self, _: &NodeRef) {}
}

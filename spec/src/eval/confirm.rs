//! The functions that judge documents. Their input says what each request for one would get.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::field;
use crate::confirm::{self, Failure, Fault, Purpose, Reading, Sources, Trust, at_once, delegation};
use crate::message::Operation;
use crate::signature::{Headers, ReplayGuard};
use crate::{
    BaseUrl, Code, Domain, Endpoint, Millis, NodeDocument, NodeRef, Peer, Problem, Record,
    RosterEntry,
};

pub(super) fn receive(input: &Value) -> Result<Value, Problem> {
    let (mut given, now) = (Given::read(input)?, field(input, "now")?);
    let (mut guard, mut results) = (ReplayGuard::new(usize::MAX), Vec::new());
    for request in field::<Vec<Value>>(input, "requests")? {
        given.answers = field(&request, "answers")?;
        let operation: Operation = field(&request, "operation")?;
        let (headers, body): (Headers, String) =
            (field(&request, "headers")?, field(&request, "body")?);
        let accept = |signed: &_| guard.accept(signed, now);
        let checks = confirm::receive(&given, operation, &headers, body.as_bytes(), now, accept);
        results.push(at_once(checks).map_or_else(|problem| problem.code.as_str(), |_| "ok"));
    }
    Ok(json!(results))
}

pub(super) fn confirm_record(input: &Value) -> Result<Value, Problem> {
    let given = Given { answers: field(input, "answers")?, ..Given::read(input)? };
    let record: Record = field(input, "record")?;
    match at_once(confirm::records(&given, &[record], Purpose::RecordWanted))?[0] {
        Trust::Confirmed => Ok(json!(true)),
        Trust::Unconfirmed => Err(Code::Unconfirmed.because("a document could not be read")),
        Trust::Refused(code) => Err(code.because("the record is refused")),
    }
}

pub(super) fn verify_successors(input: &Value) -> Result<Value, Problem> {
    let given = Given { answers: field(input, "answers")?, ..Given::read(input)? };
    let mut list: Vec<Peer> = field(input, "successors")?;
    at_once(confirm::successors(&given, &mut list));
    Ok(list.iter().map(|peer| json!(peer.id)).collect())
}

pub(super) fn is_receiver(input: &Value) -> Result<Value, Problem> {
    let own: NodeDocument = field(input, "own")?;
    let to = Endpoint { url: field(input, "url")?, address: field(input, "address")? };
    Ok(json!(confirm::is_receiver(&own.endpoint(), &to)))
}

pub(super) fn may_reuse(input: &Value) -> Result<Value, Problem> {
    let life = confirm::reuse_for(field(input, "confirmed")?, field(input, "round_ms")?);
    Ok(json!(field::<Millis>(input, "age")? <= life))
}

/// What a `GET` of a URL gets: at this address, or else through DNS.
#[derive(Deserialize)]
struct Answer {
    url: String,
    address: Option<IpAddr>,
    status: u16,
    body: String,
}

struct Given {
    own: Arc<NodeDocument>,
    answers: Vec<Answer>,
    pins: RefCell<BTreeMap<Domain, BaseUrl>>,
}

impl Given {
    fn read(input: &Value) -> Result<Self, Problem> {
        Ok(Self { own: field(input, "own")?, answers: Vec::new(), pins: RefCell::default() })
    }

    fn get(&self, url: &str, at: Option<IpAddr>) -> Result<Vec<u8>, Failure> {
        let fault = match self.answers.iter().find(|a| a.url == url && a.address == at) {
            Some(Answer { status: 200, body, .. }) => return Ok(body.clone().into()),
            Some(answer) => Fault::Status(answer.status),
            None => Fault::NoAnswer,
        };
        Err(Failure { fault, cause: format!("{fault:?}") })
    }
}

impl Sources for Given {
    fn own(&self) -> &Arc<NodeDocument> {
        &self.own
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
        Reading::of_answer(self.get(&node.url.operation("node"), at), node, at, &self.own.network)
    }

    async fn delegation(
        &self,
        host: &str,
        origin: &Domain,
        _: Purpose,
        _: impl Fn(&Result<(), Code>) -> Millis,
    ) -> Result<Result<(), Code>, Problem> {
        let answer = self.get(&delegation::url(host), None);
        Ok(delegation::judge(answer, host, origin).map_err(|problem| problem.code))
    }

    fn entry(&self, _: &Domain) -> Option<Arc<RosterEntry>> {
        None
    }

    fn verify(&self, records: &[Record]) -> Vec<Result<(), Problem>> {
        Record::verify_each(&Vec::from_iter(records), &self.own.network)
    }

    fn pinned(&self, domain: &Domain) -> Option<BaseUrl> {
        self.pins.borrow().get(domain).cloned()
    }

    fn pin(&self, node: &NodeRef) {
        self.pins.borrow_mut().entry(node.domain.clone()).or_insert_with(|| node.url.clone());
    }
}

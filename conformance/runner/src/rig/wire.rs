//! Requests from scripted peers to the node under test.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tagring_spec::digest::{Digest, Range};
use tagring_spec::message::{
    Alert, Compare, Deliver, Digests, Fetch, Found, Lookup, Neighbourhood, Neighbours, Notify,
    Offer, Outcome, Publish, Referral, Request, Results, Store,
};
use tagring_spec::signature::Headers;
use tagring_spec::{Code, Id, Problem, Record, Ring, SecretKey, limits, problem};

use super::Rig;
use crate::error::{Check, Citing, excerpt, expect, fail};
use crate::world::{Http, Who, check_escapes};
use crate::{Exchange, story};

/// A request before it is signed. A case may spoil any part.
#[derive(Clone)]
pub struct Draft {
    pub from: Who,
    pub to: Who,
    pub operation: String,
    pub body: Vec<u8>,
    /// The base URL that the signature names.
    pub base_url: String,
    pub network: String,
    pub created: u64,
    pub nonce: String,
    pub secret: SecretKey,
}

/// A request as it travels.
#[derive(Clone)]
pub struct Signed {
    pub draft: Draft,
    /// An empty one is left out.
    pub headers: Headers,
    pub other_headers: Vec<(&'static str, String)>,
    pub method: reqwest::Method,
}

impl Draft {
    pub fn edited(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut body = serde_json::from_slice(&self.body).unwrap_or_default();
        edit(&mut body);
        self.body = body.to_string().into_bytes();
        self
    }

    pub fn target(&self) -> String {
        format!("{}/v1/{}", self.base_url, self.operation)
    }

    pub fn signed(self) -> Signed {
        let Self { body, network, created, nonce, secret, .. } = &self;
        let headers = Headers::sign(&self.target(), body, network, *created, nonce, secret);
        Signed { draft: self, headers, other_headers: Vec::new(), method: reqwest::Method::POST }
    }
}

/// A position's neighbours, by name.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub predecessor: Option<Who>,
    pub successors: Vec<Who>,
}

impl Rig<'_> {
    pub fn draft(&self, from: Who, request: impl Into<Request>) -> Draft {
        self.draft_to(from, Who::Node, &request.into())
    }

    fn draft_to(&self, from: Who, to: Who, request: &Request) -> Draft {
        let number = self.fresh();
        self.with(|w| w.onlooker(to).got(request));
        self.with(|w| Draft {
            from,
            to,
            operation: request.operation().name().to_owned(),
            body: request.to_body(&w.parties[&from].node),
            base_url: w.parties[&to].node.url.to_string(),
            network: w.network.name.clone(),
            created: w.now() / 1000,
            nonce: format!("runner-nonce-{number:08}"),
            secret: w.parties[&from].secret.clone(),
        })
    }

    /// Sends a request as a step of the case.
    pub fn transmit(&self, signed: &Signed) -> Check<Http> {
        let Draft { from, operation, body, .. } = &signed.draft;
        self.steps.borrow_mut().push(format!("{from:?} sends {operation} {}", excerpt(body)));
        self.transmit_quietly(signed)
    }

    /// As [`Rig::transmit`], with header names such as `Content-Digest`, not in lower case.
    pub fn transmit_in_title_case(&self, signed: &Signed) -> Check<Http> {
        let Draft { from, operation, body, .. } = &signed.draft;
        self.note(format!("{from:?} sends {operation}, with header names in title case"));
        let builder = super::plain_http().http1_title_case_headers();
        let client = super::client_from(builder, self.bench.watchdog)?;
        let request = self.http_request(signed).build().map_err(std::io::Error::other)?;
        let request = reqwest::RequestBuilder::from_parts(client, request);
        self.exchange(&format!("{from:?}"), Who::Node, operation, body, request)
    }

    pub fn send(&self, from: Who, request: impl Into<Request>) -> Check<Http> {
        self.transmit(&self.draft(from, request).signed())
    }

    /// Sends a running node a request of another's, signed anew. Nobody reads the response.
    pub fn resend(&self, from: Who, to: Who, request: &Request) -> Check {
        let http = self.transmit(&self.draft_to(from, to, request).signed())?;
        if http.status == 200 {
            self.reply_of::<IgnoredAny>(to, request, &http)?;
        }
        Ok(())
    }

    /// Sends a request that the node must answer with a valid reply.
    pub fn ask<T: DeserializeOwned>(&self, from: Who, request: impl Into<Request>) -> Check<T> {
        let request = request.into();
        let reply = self.reply(&request, &self.send(from, request.clone())?)?;
        story::checked(|| format!("a valid reply to `{}`", request.operation().name()));
        Ok(reply)
    }

    /// As [`Rig::ask`]. If the node has to wait for a held response, `meanwhile` runs first.
    pub fn ask_while<T: DeserializeOwned>(
        &self,
        from: Who,
        request: impl Into<Request>,
        meanwhile: impl FnOnce() -> Check,
    ) -> Check<T> {
        let request = request.into();
        let signed = self.draft(from, request.clone()).signed();
        self.note(format!(
            "{from:?} sends {} {}",
            signed.draft.operation,
            excerpt(&signed.draft.body)
        ));
        self.reply(&request, &self.overlapping(vec![self.http_request(&signed)], meanwhile)?[0])
    }

    /// Reads the valid reply to `request`.
    pub fn reply<T: DeserializeOwned>(&self, request: &Request, http: &Http) -> Check<T> {
        self.reply_of(Who::Node, request, http)
    }

    fn reply_of<T: DeserializeOwned>(&self, who: Who, request: &Request, http: &Http) -> Check<T> {
        let operation = request.operation();
        if http.status != 200 {
            let expected = format!("status 200 for `{}`", operation.name());
            return fail(expected, http.to_string()).citing(wrongly_applied(http));
        }
        let network = self.with(|w| w.network.clone());
        let read = || -> Result<T, Problem> {
            if http.body.len() > limits::MAX_BODY {
                return Err(Code::TooLarge.because("the body is over 1 MiB"));
            }
            let reply = operation.parse_reply(&http.body)?;
            check_escapes(&http.body)?;
            reply.validate(request, &network)?;
            self.with(|w| w.judge_reply(who, request, &reply));
            Ok(serde_json::from_slice(&http.body)?)
        };
        let expected = format!("a valid reply to `{}`", operation.name());
        read().or_else(|problem| fail(expected, format!("{problem}, in {http}"))).citing("MSG-1")
    }

    /// The `notify` with which `who` takes the node for its successor.
    pub fn notify_from(&self, who: Who, ring: Ring) -> Notify {
        Notify { ring, to: self.id(Who::Node), peer: self.peer(who) }
    }

    pub fn notify(&self, who: Who) -> Check<View> {
        Ok(self.named(&self.ask(who, self.notify_from(who, self.ring()))?))
    }

    /// Causes a change on the case's ring, so that the short bounds of repair and of splits hold.
    /// The reply is left to the cases on `alert`.
    pub fn alert(&self) -> Check {
        self.send(Who::Visitor, Alert { ring: self.ring() }).map(drop)
    }

    pub fn view(&self) -> Check<View> {
        self.view_on(self.ring())
    }

    pub fn view_on(&self, ring: Ring) -> Check<View> {
        let seen = self.observe(Neighbours { ring, to: self.id(Who::Node) }).citing("RING-4")?;
        Ok(self.named(&seen))
    }

    /// The first successor, or none while the node is alone or has not joined.
    pub fn successor_on(&self, ring: Ring) -> Check<Option<Who>> {
        let request = Request::from(Neighbours { ring, to: self.id(Who::Node) });
        let http = self.transmit_quietly(&self.draft(Who::Visitor, request.clone()).signed())?;
        if http.status == Code::NotMember.status() {
            return Ok(None);
        }
        let view = self.named(&self.reply(&request, &http).citing("RING-4")?);
        Ok(view.successors.first().copied())
    }

    pub fn successor(&self) -> Check<Option<Who>> {
        self.successor_on(self.ring())
    }

    pub fn referral(&self, key: Id) -> Check<Referral> {
        self.ask(Who::Visitor, Lookup { ring: self.ring(), key })
    }

    pub fn store(&self, records: &[Record]) -> Check<Vec<Outcome>> {
        self.results(Who::Visitor, self.store_request(records, &[]))
    }

    pub fn store_request(&self, records: &[Record], without: &[Who]) -> Store {
        let ring = records.first().map_or(self.ring(), Record::ring);
        Store {
            ring,
            level: 0,
            without: self.addresses(without),
            records: records.to_vec(),
            nonces: Vec::new(),
        }
    }

    pub fn offer_request(&self, records: &[Record], without: &[Who]) -> Offer {
        let Store { ring, level, without, .. } = self.store_request(records, without);
        Offer { ring, level, without, entries: records.iter().map(Record::entry).collect() }
    }

    pub fn offer(&self, records: &[Record]) -> Check<Vec<Outcome>> {
        self.results(Who::Visitor, self.offer_request(records, &[]))
    }

    pub fn publish(&self, records: &[Record]) -> Check<Vec<Outcome>> {
        self.results(Who::Author, Publish { level: 0, records: records.to_vec(), nonce: None })
    }

    pub fn deliver(&self, records: &[Record]) -> Check<Vec<Outcome>> {
        self.results(Who::Visitor, Deliver::from(records.to_vec()))
    }

    pub fn results(&self, from: Who, request: impl Into<Request>) -> Check<Vec<Outcome>> {
        self.ask(from, request).map(|reply: Results| reply.results)
    }

    /// Stores records at the node, which must acknowledge them.
    pub fn give(&self, records: &[Record]) -> Check {
        records.chunks(limits::MAX_BATCH).try_for_each(|batch| {
            let results = self.store(batch).citing("STORE-1")?;
            expect("the results of `store`", vec![Outcome::Ok; batch.len()], results)
                .citing("STORE-1")
        })
    }

    /// Whether the node holds exactly this version of the record.
    pub fn holds(&self, record: &Record) -> Check<bool> {
        if record.ring() == Ring::Storage {
            let found: Found = self.observe(Fetch { ids: vec![record.id()] }).citing("HIST-4")?;
            return Ok(found.records.contains(record));
        }
        let ranges = vec![Range { first: record.place(), last: record.place() }];
        let compare = Compare { ring: Ring::Relay, since: 0, ranges };
        let reply: Digests = self.observe(compare).citing("REPAIR-1")?;
        Ok(reply.digests == [Digest::of(record.id(), record.version)])
    }

    /// `GET /v1/node`.
    pub fn document(&self) -> Check<Http> {
        self.steps.borrow_mut().push("GET /v1/node".to_owned());
        let request = self.client.get(self.urls(Who::Node).listen_url.operation("node"));
        self.exchange("visitor", Who::Node, "GET /v1/node", &[], request)
    }

    /// The true predecessor does its part of a round.
    pub(super) fn be_notified(&self) -> Check {
        if !self.notifies.get() || !self.running().contains(&Who::Node) {
            return Ok(());
        }
        if self.with(|w| w.chosen.is_some()) {
            return self.follow_moves();
        }
        for ring in self.with(|w| w.party(Who::Node).listed.clone()) {
            if let Some(who) = self.with(|w| w.live_peers(ring).pop()) {
                self.transmit_quietly(&self.draft(who, self.notify_from(who, ring)).signed())?;
            }
        }
        Ok(())
    }

    /// Makes one logged exchange with a running node.
    pub(super) fn exchange(
        &self,
        from: &str,
        to: Who,
        what: &str,
        body: &[u8],
        request: reqwest::RequestBuilder,
    ) -> Check<Http> {
        let index = self.with(|w| {
            let exchange = Exchange {
                round: w.round,
                from: from.to_owned(),
                to: format!("{to:?}"),
                what: format!("{what:.100}"),
                outcome: "no response".to_owned(),
                failed: true,
                ..Exchange::default()
            };
            w.log.push_request(exchange, body)
        });
        match self.wait(Http::fetch(request))? {
            Ok(http) => {
                self.with(|w| w.log.answer(index, "", &http));
                Ok(http)
            }
            Err(error) => fail(format!("a response to `{what:.100}`"), no_response(&error)),
        }
    }

    pub(super) fn transmit_quietly(&self, signed: &Signed) -> Check<Http> {
        let Draft { from, to, operation, body, .. } = &signed.draft;
        self.exchange(&format!("{from:?}"), *to, operation, body, self.http_request(signed))
    }

    pub(super) fn http_request(&self, signed: &Signed) -> reqwest::RequestBuilder {
        let Draft { to, operation, body, .. } = &signed.draft;
        let url = self.urls(*to).listen_url.operation(operation);
        let mut request = self
            .client
            .request(signed.method.clone(), url)
            .header("content-type", "application/json");
        let others = signed.other_headers.iter().map(|(name, value)| (*name, value.as_str()));
        for (name, value) in signed.headers.pairs().into_iter().chain(others) {
            if !value.is_empty() {
                request = request.header(name, value);
            }
        }
        request.body(body.clone())
    }

    /// Asks a question that is no step of the case.
    pub fn observe<T: DeserializeOwned>(&self, request: impl Into<Request>) -> Check<T> {
        self.observe_at(Who::Node, &request.into())
    }

    pub fn observe_at<T: DeserializeOwned>(&self, who: Who, request: &Request) -> Check<T> {
        let signed = self.draft_to(Who::Visitor, who, request).signed();
        self.reply_of(who, request, &self.transmit_quietly(&signed)?)
    }

    pub fn named(&self, view: &Neighbourhood) -> View {
        View {
            predecessor: view.predecessor.as_ref().map(|peer| self.who(peer)),
            successors: view.successors.iter().map(|peer| self.who(peer)).collect(),
        }
    }
}

/// The requirement that a node has misapplied if it refuses a well-signed request in this way,
/// whatever the case is about. For any other refusal it is empty, and the case decides.
fn wrongly_applied(http: &Http) -> &'static str {
    match serde_json::from_slice(&http.body).map(|problem: Problem| problem.code) {
        Ok(Code::WrongNetwork) => "SIG-3",
        Ok(Code::Stale) => "SIG-4",
        Ok(Code::Replayed) => "SIG-5",
        _ => "",
    }
}

/// Checks that a response is a refusal with one of these codes.
pub fn refused(http: &Http, codes: &[Code]) -> Check<Problem> {
    let names: Vec<_> = codes.iter().map(|code| format!("{} {code}", code.status())).collect();
    let expected = format!("a refusal: {}", names.join(" or "));
    let of_signatures = |code: &Code| {
        matches!(code, Code::BadSignature | Code::WrongNetwork | Code::Stale | Code::Replayed)
    };
    let problem = match serde_json::from_slice::<Problem>(&http.body) {
        Ok(problem) if codes.contains(&problem.code) => problem,
        Err(_) if codes.iter().any(|code| code.status() == http.status) => {
            return fail(expected + ", as a problem document", http.to_string()).citing("MSG-5");
        }
        _ if codes.iter().any(of_signatures) => return fail(expected, http.to_string()),
        _ => return fail(expected, http.to_string()).citing(wrongly_applied(http)),
    };
    let status = problem.code.status();
    if http.status != status || problem.status != status || !http.is(problem::MEDIA_TYPE) {
        let expected = format!("status {status}, also in the body, and {}", problem::MEDIA_TYPE);
        return fail(expected, format!("{http}, of type {:?}", http.media_type)).citing("MSG-5");
    }
    story::checked(|| expected);
    Ok(problem)
}

/// The innermost cause, which is the one that says something.
pub fn no_response(error: &reqwest::Error) -> String {
    let first: &dyn std::error::Error = error;
    let cause = std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first);
    format!("no response: {cause}")
}

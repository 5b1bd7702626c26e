//! The checks on every request that a running node sends, whatever the case is about.

use axum::http::request::Parts;
use tagring_spec::message::{Offer, Operation, Publish, Request, RosterRequest, Store};
use tagring_spec::signature::Headers;
use tagring_spec::{Code, Problem, Record, Ring, limits};

use super::{Who, World};
use crate::Failure;

type Inspected<T = ()> = Result<T, Box<Failure>>;

impl World {
    /// Reads a request to `to`, and gives its sender.
    pub(super) fn inspect(
        &mut self,
        to: Who,
        name: &str,
        head: &Parts,
        body: &[u8],
    ) -> Inspected<(Who, Request)> {
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let Some(operation) = Operation::named(name).filter(|_| head.method == "POST") else {
            return broke("MSG-1", "a POST to an operation", format!("{} {name}", head.method));
        };
        let media_type = header("content-type").unwrap_or_default();
        if !is_media_type(media_type, "application/json") {
            return broke("MSG-1", "Content-Type: application/json", format!("{media_type:?}"));
        }
        if body.len() > limits::MAX_BODY {
            return broke("MSG-1", "a body of at most 1 MiB", format!("{} bytes", body.len()));
        }
        let (from, request) = (operation.parse_request(body))
            .and_then(|(from, request)| {
                check_escapes(body)?;
                request.validate(&from, &self.network).map(|()| (from, request))
            })
            .or_else(|problem| {
                let id = if problem.code == Code::BadIdentity { "ID-1" } else { "MSG-1" };
                broke(id, format!("a valid `{name}`"), problem.to_string())
            })?;
        let sender = self.parties.iter().find(|(who, party)| who.is_real() && party.node == from);
        let Some((&sender, _)) = sender else {
            return broke("MSG-1", "the node's own domain and URL in `from`", format!("{from:?}"));
        };
        let target = self.parties[&to].node.url.operation(name);
        self.inspect_signature(sender, &Headers::read(header), &target, body)?;
        if level(&request) != 0 && !self.splitting {
            return broke("PLACE-1", "level 0, since no tag is split", level(&request).to_string());
        }
        if let Request::Roster(RosterRequest { entry: Some(entry), .. }) = &request
            && !entry.is_signed(&self.network.name)
        {
            let text = entry.signed_text(&self.network.name);
            let expected = format!("an entry whose signature covers its text, here:\n{text}");
            return broke("ROSTER-1", expected, format!("{entry:?}"));
        }
        request.records().iter().try_for_each(|record| self.inspect_record(sender, record))?;
        Ok((sender, request))
    }

    fn inspect_signature(
        &mut self,
        sender: Who,
        headers: &Headers,
        target: &str,
        body: &[u8],
    ) -> Inspected {
        let now = self.node_time();
        let signed = headers.verify(target, body, &self.network.name, now).or_else(|problem| {
            let sent = headers.pairs().map(|(name, value)| format!("\n{name}: {value}")).concat();
            let expected = format!("a fresh signature over this base:\n{}", headers.base(target));
            let fault = problem.detail.split(" over this base").next().unwrap_or_default();
            broke(
                "SIG-1",
                expected,
                format!("{fault} ({}), with these headers:{sent}", problem.code),
            )
        })?;
        let key = self.parties[&sender].secret.public();
        if signed.key != key {
            return broke("SIG-1", format!("the current key, {key}"), signed.key.to_string());
        }
        if self.clock.is_some() && !(self.idle_at / 1000..=now / 1000).contains(&signed.created) {
            let expected = format!("created={}, the time on the node's clock", now / 1000);
            return broke("SIG-1", expected, format!("created={}", signed.created));
        }

        if !self.nonces.insert(format!("{key} {}", signed.nonce)) {
            return broke("SIG-1", "a new nonce", format!("{:?} again", signed.nonce));
        }
        Ok(())
    }

    fn inspect_record(&mut self, sender: Who, record: &Record) -> Inspected {
        if !self.genuine.contains(record) {
            if let Err(problem) = record.verify(&self.network) {
                let own = record.origin.domain == self.parties[&sender].node.domain;
                let text = record.signed_text(&self.network.name);
                return broke(
                    if own { "REC-1" } else { "REC-3" },
                    format!("only records whose signature covers their text, here:\n{text}"),
                    format!("{record:?}: {problem}"),
                );
            }
            self.genuine.insert(record.clone());
        }
        if self.clock.is_some() && record.expired(self.idle_at) {
            return broke("REC-5", "no record that has expired", format!("{record:?}"));
        }
        Ok(())
    }
}

/// A message's reader skips unknown fields, and with them their lone surrogates.
pub(crate) fn check_escapes(body: &[u8]) -> Result<(), Problem> {
    if body.contains(&b'\\') {
        serde_json::from_slice::<serde_json::Value>(body)?;
    }
    Ok(())
}

/// Whether a `Content-Type` header names this media type.
pub(super) fn is_media_type(header: &str, media_type: &str) -> bool {
    header.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(media_type))
}

/// The level at which a request names posts.
fn level(request: &Request) -> u8 {
    match request {
        Request::Publish(Publish { level, .. })
        | Request::Store(Store { ring: Ring::Storage, level, .. })
        | Request::Offer(Offer { ring: Ring::Storage, level, .. }) => *level,
        _ => 0,
    }
}

fn broke<T>(id: &str, expected: impl Into<String>, came: impl Into<String>) -> Inspected<T> {
    Err(Box::new(Failure::new(id, expected, came)))
}

//! The runner's one listener: a path for each scripted peer, and a proxy for each running node.

use std::fmt;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::handler::Handler;
use axum::http::Version;
use axum::http::request::Parts;
use axum::response::Response;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tagring_spec::{Code, limits, problem};
use tokio::sync::watch;

use super::inspect::is_media_type;
use super::{Act, Seen, Who, World};
use crate::Exchange;
use crate::adapter::lock;
use crate::error::excerpt;

/// An HTTP response, read whole.
#[derive(Clone)]
pub struct Http {
    pub status: u16,
    pub media_type: String,
    pub location: Option<String>,
    pub body: Vec<u8>,
    /// The operation or call that it answers, if it has come from a node.
    pub operation: String,
}

impl Http {
    pub fn json(body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).unwrap_or_default();
        Self {
            status: 200,
            media_type: "application/json".into(),
            location: None,
            body,
            operation: String::new(),
        }
    }

    pub(super) fn refusal(code: Code) -> Self {
        let document = Self::json(&code.because("the case has this peer refuse"));
        Self { status: code.status(), media_type: problem::MEDIA_TYPE.into(), ..document }
    }

    /// Sends a request, and reads enough of the response to tell that it is over its limit.
    pub async fn fetch(request: reqwest::RequestBuilder) -> Result<Self, reqwest::Error> {
        let mut response = request.send().await?;
        let media_type = response.headers().get("content-type").and_then(|v| v.to_str().ok());
        let mut http = Self {
            status: response.status().as_u16(),
            media_type: media_type.unwrap_or_default().to_owned(),
            location: None,
            body: Vec::new(),
            operation: format!("{:.40}", response.url().path().rsplit('/').next().unwrap_or("")),
        };
        while http.body.len() <= 4 * limits::MAX_BODY
            && let Some(chunk) = response.chunk().await?
        {
            http.body.extend_from_slice(&chunk);
        }
        Ok(http)
    }

    pub fn is(&self, media_type: &str) -> bool {
        is_media_type(&self.media_type, media_type)
    }
}

impl fmt::Display for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.status)?;
        if !self.operation.is_empty() {
            write!(f, "for `{}` ", self.operation)?;
        }
        match excerpt(&self.body) {
            json if json.starts_with(['{', '[', '"']) => f.write_str(&json),
            // In quotes, a node's words cannot be taken for the runner's.
            text => write!(f, "{}", serde_json::Value::from(text)),
        }
    }
}

pub(super) type Shared = (Arc<Mutex<World>>, reqwest::Client);

pub async fn serve(listener: tokio::net::TcpListener, shared: Shared) {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let _ = axum::serve(listener, handle.with_state(shared).into_make_service()).await;
}

/// What to do with a request, decided the moment that it arrives.
enum Plan {
    Answer(Http),
    Scripted(Http, Act, watch::Receiver<()>),
    /// Pass it to this URL, and log the response at this index. A signed request also has its
    /// sender, and its index among those seen.
    Forward(String, usize, Option<(Who, usize)>),
}

pub(super) async fn handle(
    State((world, client)): State<Shared>,
    request: axum::extract::Request,
) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, 16 * limits::MAX_BODY).await else {
        return respond(Http::refusal(Code::TooLarge), Body::from);
    };
    let plan = lock(&world).plan(&head, &body);
    match plan {
        Plan::Answer(http) => respond(http, Body::from),
        Plan::Scripted(http, act, mut release) => {
            let half = |body: Vec<u8>| stream::iter([Ok(Bytes::from(body).slice(..1))]);
            match act {
                Act::Delay(time, _) => tokio::time::sleep(time).await,
                Act::Hold(_) => drop(release.changed().await),
                Act::HangUp => {
                    let broken = stream::once(async {
                        // Yielding lets the head go out, so that no client sends the request again.
                        tokio::task::yield_now().await;
                        Err(std::io::Error::other("the case hangs up"))
                    });
                    return respond(http, |body| Body::from_stream(half(body).chain(broken)));
                }
                Act::Stall => {
                    return respond(http, |body| {
                        Body::from_stream(half(body).chain(stream::pending()))
                    });
                }
                Act::Chunked => return respond(http, in_pieces),
                Act::UntilClosed => {
                    let mut response = respond(http, in_pieces);
                    // The server frames a body in this way only under the older version.
                    *response.version_mut() = Version::HTTP_10;
                    return response;
                }
                _ => {}
            }
            respond(http, Body::from)
        }
        Plan::Forward(url, index, signed) => {
            let mut headers = head.headers;
            for name in
                ["host", "connection", "content-length", "transfer-encoding", "accept-encoding"]
            {
                headers.remove(name);
            }
            let request = client.request(head.method, url).headers(headers).body(body);
            let http =
                Http::fetch(request).await.unwrap_or_else(|_| Http::refusal(Code::Unavailable));
            let mut world = lock(&world);
            world.log.answer(index, "", &http);
            if let Some((from, index)) = signed.filter(|_| http.status == 200) {
                let Seen { to, request, .. } = world.seen[index].clone();
                world.judge_exchange(from, to, &request, &http.body);
            }
            respond(http, Body::from)
        }
    }
}

/// A body of unknown length. The sizes of its pieces need one hex digit or two, and letters.
fn in_pieces(body: Vec<u8>) -> Body {
    let pieces = body.chunks(0xab).flat_map(|piece| piece.chunks(0xaa));
    let pieces: Vec<_> = pieces.map(Bytes::copy_from_slice).collect();
    Body::from_stream(stream::iter(pieces).map(Ok::<_, std::io::Error>))
}

pub(super) fn respond(http: Http, body: impl FnOnce(Vec<u8>) -> Body) -> Response {
    let mut response =
        Response::builder().status(http.status).header("content-type", http.media_type);
    if let Some(location) = http.location {
        response = response.header("location", location);
    }
    response.body(body(http.body)).unwrap_or_default()
}

impl World {
    fn plan(&mut self, head: &Parts, body: &[u8]) -> Plan {
        let (path, name) = head.uri.path().rsplit_once("/v1/").unwrap_or_default();
        // On a public network the site has said whose it is. On a local one the path does.
        let by_path = || self.parties.iter().find(|(_, party)| party.node.url.path() == path);
        let Some(&to) = head.extensions.get::<Who>().or_else(|| Some(by_path()?.0)) else {
            return Plan::Answer(Http::refusal(Code::NotFound));
        };
        self.burst += 1;
        let mut exchange = Exchange {
            round: self.round,
            // A request for a document does not name its sender.
            from: if to.is_real() { "peer" } else { "node" }.to_owned(),
            to: format!("{to:?}"),
            what: format!("{name:.40}"),
            ..Exchange::default()
        };
        let plan = if head.method == "GET" && name == "node" {
            exchange.what = "GET /v1/node".to_owned();
            self.party(to).documents_read += 1;
            let mut document = Http::json(&self.parties[&to].document);
            (self.parties[&to].serves)(&mut document);
            let held = self.parties[&to].document_held;
            self.held += usize::from(held);
            let act = if held { Act::Ideal.held() } else { Act::Ideal };
            let scripted = Plan::Scripted(document, act, self.release.subscribe());
            self.reach(to, name, None).unwrap_or(scripted)
        } else {
            match self.inspect(to, name, head, body) {
                Ok((from, request)) => {
                    exchange.from = format!("{from:?}");
                    self.plan_request(from, Seen { round: self.round, to, request })
                }
                Err(mut failure) => {
                    failure.came += &format!("\nin `{name}` to {to:?}: {}", excerpt(body));
                    self.violation.get_or_insert(*failure);
                    Plan::Answer(Http::refusal(Code::Malformed))
                }
            }
        };
        let answer = match &plan {
            Plan::Scripted(_, Act::HangUp | Act::Stall, _) => {
                (exchange.outcome, exchange.failed) = ("half a reply".to_owned(), true);
                None
            }
            Plan::Scripted(http, Act::Hold(_) | Act::Delay(..), _) => Some(("held back: ", http)),
            Plan::Answer(http) | Plan::Scripted(http, ..) => Some(("", http)),
            Plan::Forward(..) => None,
        };
        let index = self.log.push_request(exchange, body);
        if let Some((manner, http)) = answer {
            self.log.answer(index, manner, http);
        }
        plan
    }

    fn plan_request(&mut self, from: Who, seen: Seen) -> Plan {
        let (to, request) = (seen.to, &seen.request);
        self.judge_request(from, to, request);
        let plan = if self.is_cut(from, to) || self.mishaps.stops(from, to, request) {
            Plan::Answer(Http::refusal(Code::Unavailable))
        } else if let Some(plan) = self.reach(to, request.operation().name(), Some(from)) {
            plan
        } else if self.node_time().abs_diff(self.now()) > limits::CLOCK_SKEW {
            Plan::Answer(Http::refusal(Code::Stale))
        } else {
            let act = self.act_for(to, request);
            self.held += usize::from(matches!(act, Act::Hold(_)));
            Plan::Scripted(self.perform(&act, to, request), act, self.release.subscribe())
        };
        self.seen.push(seen);
        plan
    }

    /// Whether a partition lies between these two.
    pub fn is_cut(&self, from: Who, to: Who) -> bool {
        self.cut.contains(&from) != self.cut.contains(&to)
    }

    /// The plan for a party that is down or is a running node.
    fn reach(&self, to: Who, name: &str, from: Option<Who>) -> Option<Plan> {
        let party = &self.parties[&to];
        match &party.listener {
            Some(listener) => {
                let signed = from.map(|from| (from, self.seen.len()));
                Some(Plan::Forward(listener.operation(name), self.log.next_index(), signed))
            }
            None if name == "node" && self.documents_outlast => None,
            None if party.down || to.is_real() => {
                Some(Plan::Answer(Http::refusal(Code::Unavailable)))
            }
            None => None,
        }
    }
}

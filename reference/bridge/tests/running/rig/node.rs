//! The local API over lists in memory. It never holds a call, and its history has short pages.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use serde_json::{Value, json};
use tagring_spec::{Code, PostUri};

pub(super) const TOKEN: &str = "a-token-for-these-tests";

pub(crate) struct Node {
    pub(crate) url: String,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) subscriptions: BTreeSet<String>,
    /// Refuses every call with this.
    pub(crate) refusal: Option<Code>,
    /// This many pages of history come empty, and say that they are incomplete.
    pub(crate) incomplete: u32,
    /// Each URI that a call has named.
    pub(crate) named: BTreeSet<String>,
    /// URI, tag and version, oldest first.
    pub(crate) posts: Vec<(String, String, u64)>,
    events: Vec<Value>,
    read: usize,
    version: u64,
}

impl Node {
    pub(super) async fn start() -> Self {
        let memory = Arc::<Mutex<Memory>>::default();
        let router = Router::new().route("/v1/{call}", axum::routing::any(call));
        let port = super::serve(router.with_state(memory.clone())).await;
        Self { url: format!("http://127.0.0.1:{port}"), memory }
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    /// Lists a post as another node would.
    pub(crate) fn list(&self, uri: &str, tags: &[&str]) {
        let mut memory = self.memory();
        tags.iter().for_each(|tag| memory.record("post", uri, tag));
    }

    pub(crate) fn retract(&self, uri: &str, tags: &[&str]) {
        let mut memory = self.memory();
        tags.iter().for_each(|tag| memory.record("retraction", uri, tag));
    }

    pub(crate) fn tags(&self, uri: &str) -> Vec<String> {
        let posts = &self.memory().posts;
        let tags: BTreeSet<_> =
            posts.iter().filter(|post| post.0 == uri).map(|post| post.1.clone()).collect();
        tags.into_iter().collect()
    }

    /// Whether the bridge has come back for the events after the last.
    pub(super) fn is_read(&self) -> bool {
        let memory = self.memory();
        memory.read == memory.events.len()
    }
}

impl Memory {
    fn record(&mut self, kind: &str, uri: &str, tag: &str) {
        let is_it = |post: &(String, String, u64)| post.0 == uri && post.1 == tag;
        if self.posts.iter().any(is_it) == (kind == "post") {
            return;
        }
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        self.version = now.max(self.version + 1);
        self.posts.retain(|post| !is_it(post));
        self.posts.extend((kind == "post").then(|| (uri.into(), tag.into(), self.version)));
        if self.subscriptions.contains(tag) {
            self.events.push(json!({
                "cursor": (self.events.len() + 1).to_string(), "event": kind, "tag": tag,
                // The spec allows a retraction to come without its URI.
                "uri": (kind == "post").then_some(uri), "uri_hash": uri.parse::<PostUri>().unwrap().uri_hash(),
                "version": self.version, "origin": "localhost",
            }));
        }
    }

    fn answer(
        &mut self,
        call: &str,
        query: &HashMap<String, String>,
        body: &Value,
    ) -> Result<Value, Code> {
        let tags = body["tags"].as_array().into_iter().flatten().map(|tag| tag.as_str().unwrap());
        let number = |name| {
            query
                .get(name)
                .map(|text| text.parse::<usize>().map_err(|_| Code::BadCursor))
                .transpose()
        };
        Ok(match call {
            "posts" | "retract" => {
                let uri = body["uri"].as_str().ok_or(Code::UnknownPost)?;
                self.named.insert(uri.into());
                tags.for_each(|tag| {
                    self.record(if call == "posts" { "post" } else { "retraction" }, uri, tag)
                });
                json!({ "records": [] })
            }
            "subscribe" | "unsubscribe" | "subscriptions" => {
                for tag in tags {
                    self.subscriptions.remove(tag);
                    self.subscriptions.extend((call == "subscribe").then(|| tag.into()));
                }
                let all =
                    self.subscriptions.iter().map(|tag| json!({ "tag": tag, "in_force": true }));
                json!({ "subscriptions": all.collect::<Value>() })
            }
            "events" => {
                let is_now = query.get("after").is_some_and(|after| after == "now");
                self.read = if is_now { self.events.len() } else { number("after")?.unwrap_or(0) };
                let events = self.events.get(self.read..).ok_or(Code::BadCursor)?;
                json!({ "events": events, "cursor": self.events.len().to_string() })
            }
            "history" if self.incomplete > 0 => {
                self.incomplete -= 1;
                json!({ "tag": query["tag"], "posts": [], "next": null, "complete": false })
            }
            "history" => {
                let all: Vec<_> =
                    self.posts.iter().rev().filter(|post| post.1 == query["tag"]).collect();
                let start = number("cursor")?.unwrap_or(0);
                let end = all.len().min(start + number("limit")?.unwrap().min(3));
                let posts = all[start..end].iter().map(|(uri, _, version)| json!({ "uri": uri, "version": version, "origin": "localhost" }));
                let next = (end < all.len()).then(|| end.to_string());
                json!({ "tag": query["tag"], "posts": posts.collect::<Value>(), "next": next, "complete": true })
            }
            "status" => json!({
                "domain": "localhost", "url": "http://127.0.0.1:1", "positions": [], "outbox": 0,
                "held": { "relay": 0, "storage": 0 },
            }),
            _ => return Err(Code::NotFound),
        })
    }
}

async fn call(
    State(memory): State<Arc<Mutex<Memory>>>,
    Path(call): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let mut memory = memory.lock().unwrap();
    let bad_token =
        (headers["authorization"] != format!("Bearer {TOKEN}")).then_some(Code::BadToken);
    let body = serde_json::from_str(&body).unwrap_or_default();
    match memory.refusal.or(bad_token).map_or_else(|| memory.answer(&call, &query, &body), Err) {
        Ok(answer) => (StatusCode::OK, Json(answer)),
        Err(code) => {
            (StatusCode::from_u16(code.status()).unwrap(), Json(json!(code.because("no"))))
        }
    }
}

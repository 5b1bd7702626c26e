//! A strict Fediverse server in GoToSocial's manner: it wants every request signed, says `hs2019`,
//! and has a stub of the actor at its key's URL. It shares no code with the bridge.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{
    KeyPair as _, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, UnparsedPublicKey,
};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{http, id};

pub(crate) const PUBLIC: &str = "https://www.w3.org/ns/activitystreams#Public";
static KEYS: LazyLock<[KeyPair; 2]> =
    LazyLock::new(|| [(); 2].map(|()| KeyPair::generate(KeySize::Rsa2048).unwrap()));

pub(crate) struct Server {
    pub(crate) url: String,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// By URL. Text is the target of a redirect.
    pub(crate) documents: HashMap<String, Value>,
    /// Answers every GET, or every POST, with this status.
    pub(crate) get_status: Option<u16>,
    pub(crate) post_status: Option<u16>,
    /// Every request, signed or not.
    pub(crate) requests: Vec<(Instant, String)>,
    /// The activities taken, with the inbox of each.
    pub(crate) inbox: Vec<(String, Value)>,
    /// Which key signs.
    pub(crate) key: usize,
    /// Comes with those statuses.
    pub(crate) retry_after: Option<String>,
    /// How it writes `localhost` in its own IDs.
    pub(crate) spelling: Option<&'static str>,
    /// Whether it signs a path with its escapes, as all servers but GoToSocial do.
    pub(crate) signs_escapes: bool,
}

impl Memory {
    fn spell(&self, url: &str, text: String) -> String {
        text.replace(url, &url.replace("localhost", self.spelling.unwrap_or("localhost")))
    }
}

impl Server {
    pub(crate) async fn start() -> Self {
        let memory = Arc::<Mutex<Memory>>::default();
        let port =
            super::serve(axum::Router::new().fallback(answer).with_state(memory.clone())).await;
        Self { url: format!("http://localhost:{port}"), memory }
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    pub(crate) fn put(&self, document: &Value) {
        self.memory().documents.insert(id(document).into(), document.clone());
    }

    pub(crate) fn remove(&self, prefix: &str) {
        self.memory().documents.retain(|url, _| !url.starts_with(prefix));
    }

    /// The ID of a user, who is made if need be, and consents.
    pub(crate) fn user(&self, name: &str) -> String {
        let user = format!("{}/users/{name}", self.url);
        if !self.memory().documents.contains_key(&user) {
            self.profile(name, json!({}));
        }
        user
    }

    /// Serves a user's profile, with some of its fields replaced.
    pub(crate) fn profile(&self, name: &str, fields: Value) -> Value {
        let user = format!("{}/users/{name}", self.url);
        let der = KEYS[self.memory().key].public_key().as_der().unwrap();
        let pem = format!(
            "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----",
            BASE64_STANDARD.encode(der.as_ref())
        );
        let key = json!({ "id": format!("{user}/main-key"), "owner": user, "publicKeyPem": pem });
        let stub = json!({ "id": user, "type": "Person", "publicKey": key });
        self.memory().documents.insert(id(&key).into(), stub);
        let mut profile = json!({
            "id": user, "type": "Person", "publicKey": key, "inbox": format!("{user}/inbox"),
            "url": format!("{}/@{name}", self.url), "indexable": true,
            "endpoints": { "sharedInbox": format!("{}/inbox", self.url) },
        });
        profile.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.put(&profile);
        profile
    }

    /// Serves a public post.
    pub(crate) fn post(&self, user: &str, name: &str, tags: &[&str]) -> Value {
        let tags: Value = tags
            .iter()
            .map(|tag| json!({ "type": "Hashtag", "name": format!("#{tag}") }))
            .collect();
        let user = self.user(user);
        let post = json!({
            "id": format!("{user}/posts/{name}"), "type": "Note", "attributedTo": user, "to": [PUBLIC],
            "tag": tags, "published": "2025-01-01T00:00:00Z",
        });
        self.put(&post);
        post
    }

    pub(crate) fn activity(&self, user: &str, kind: &str, object: Value) -> Value {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let id = format!("{}/activities/{}", self.url, COUNT.fetch_add(1, Ordering::Relaxed));
        json!({ "id": id, "type": kind, "actor": self.user(user), "object": object })
    }

    /// Returns the status, or 0 if there was no answer.
    pub(crate) async fn send(&self, user: &str, inbox: &str, activity: &Value) -> u16 {
        let body = self.memory().spell(&self.url, activity.to_string());
        let url = url::Url::parse(inbox).unwrap();
        let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let path = if self.memory().signs_escapes { url.path() } else { &decoded };
        let (date, sum) = (httpdate::fmt_http_date(SystemTime::now()), sum(&body));
        let text = format!(
            "(request-target): post {path}\nhost: {}\ndate: {date}\ndigest: {sum}",
            url.authority()
        );
        let signature = format!(
            r#"keyId="{}/users/{user}/main-key",algorithm="hs2019",headers="(request-target) host date digest",signature="{}""#,
            self.url,
            self.sign(&text)
        );
        let signature = self.memory().spell(&self.url, signature);
        let request = http()
            .post(inbox)
            .header("date", date)
            .header("digest", sum)
            .header("signature", signature.as_bytes());
        request.body(body).send().await.map_or(0, |response| response.status().as_u16())
    }

    pub(crate) fn sign(&self, text: &str) -> String {
        let (mut signature, random) = ([0; 256], aws_lc_rs::rand::SystemRandom::new());
        let key = &KEYS[self.memory().key];
        key.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature).unwrap();
        BASE64_STANDARD.encode(signature)
    }

    pub(crate) fn received(&self, kind: &str) -> Vec<Value> {
        let inbox = &self.memory().inbox;
        inbox.iter().map(|(_, activity)| activity).filter(|a| a["type"] == kind).cloned().collect()
    }

    /// When each request whose URL has this text came.
    pub(crate) fn requests(&self, text: &str) -> Vec<Instant> {
        self.memory()
            .requests
            .iter()
            .filter(|(_, url)| url.contains(text))
            .map(|request| request.0)
            .collect()
    }
}

pub(crate) fn sum(body: &str) -> String {
    format!("SHA-256={}", BASE64_STANDARD.encode(digest(&SHA256, body.as_bytes())))
}

async fn answer(State(memory): State<Arc<Mutex<Memory>>>, head: Parts, body: String) -> Response {
    let server = format!("http://{}", head.headers["host"].to_str().unwrap());
    let url = format!("{server}{}", head.uri);
    memory.lock().unwrap().requests.push((Instant::now(), url.clone()));
    let Some(signer) = signer(&head, &body).await else {
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let mut memory = memory.lock().unwrap();
    let status = if head.method == Method::GET { memory.get_status } else { memory.post_status };
    if let Some(status) = status {
        let retry = memory.retry_after.clone().map(|when| [("retry-after", when)]);
        return (StatusCode::from_u16(status).unwrap(), retry, ()).into_response();
    }
    if head.method == Method::POST {
        let activity: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(activity["actor"], signer);
        memory.inbox.push((url, activity));
        return StatusCode::ACCEPTED.into_response();
    }
    match memory.documents.get(&url) {
        Some(Value::String(target)) => (StatusCode::FOUND, [("location", target)]).into_response(),
        Some(document) => {
            let kind =
                document["servedAs"].as_str().unwrap_or("application/activity+json; charset=utf-8");
            ([("content-type", kind)], memory.spell(&server, document.to_string())).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Splits the header on commas, as snac does, and reads the key without signing.
async fn signer(head: &Parts, body: &str) -> Option<String> {
    let header = |name: &str| head.headers.get(name)?.to_str().ok();
    let parameters = header("signature")?.split(',').filter_map(|one| one.split_once('='));
    let parameters: HashMap<_, _> =
        parameters.map(|(name, value)| (name, value.trim_matches('"'))).collect();
    let is_post = head.method == Method::POST;
    let covered = &["host", "date", "digest"][..2 + usize::from(is_post)];
    let mut text =
        format!("(request-target): {} {}", head.method.as_str().to_lowercase(), head.uri);
    for name in covered {
        text += &format!("\n{name}: {}", header(name)?);
    }
    let actor: Value = http().get(parameters["keyId"]).send().await.ok()?.json().await.ok()?;
    let pem: String = actor["publicKey"]["publicKeyPem"]
        .as_str()?
        .lines()
        .filter(|line| !line.starts_with('-'))
        .collect();
    let key =
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, BASE64_STANDARD.decode(pem).ok()?);
    key.verify(text.as_bytes(), &BASE64_STANDARD.decode(parameters["signature"]).ok()?).ok()?;
    let holds = parameters["headers"] == format!("(request-target) {}", covered.join(" "))
        && actor["publicKey"]["id"] == parameters["keyId"]
        && (!is_post || header("digest")? == sum(body));
    holds.then(|| id(&actor).to_owned())
}

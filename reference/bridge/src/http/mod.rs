//! What the bridge serves. No GET needs a signature: all of it is public, and a server that checks
//! our signature has to be able to read our key.

mod answers;
mod inbox;
mod outbox;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::answers::{Refusal, document, not_found, tag_actor, typed_as, unblocked};
use crate::bridge::Bridge;
use crate::documents::{self, in_context};
use crate::names::Local;
use crate::time::Millis;
use crate::usernames;

/// Requests under way at once. Each may hold a body in memory.
const MAX_REQUESTS: usize = 256;
/// Between two usernames that unsigned requests have written to disk, after a burst.
const USERNAME_GAP: Millis = 100;

type Shared = State<Arc<Bridge>>;

pub(crate) async fn serve(listener: TcpListener, bridge: Arc<Bridge>) -> std::convert::Infallible {
    let router = Router::new()
        .route("/.well-known/webfinger", get(webfinger))
        .route("/inbox", post(inbox::receive))
        .route("/actor", get(async |State(bridge): Shared| actor(&bridge, &Local::Relay)))
        .route("/actor/{collection}", get(relay_collection))
        .route("/actor/announces/{hash}/{version}", get(relay_announce))
        .route("/tags/{name}", get(tag))
        .route("/tags/{name}/inbox", post(inbox::receive))
        .route("/tags/{name}/outbox", get(outbox::page))
        .route("/tags/{name}/{collection}", get(tag_collection))
        .route("/tags/{name}/announces/{hash}/{version}", get(tag_announce))
        .fallback(async || not_found())
        .layer(from_fn_with_state(Arc::new(Semaphore::new(MAX_REQUESTS)), admit))
        .with_state(bridge);
    let _ = axum::serve(listener, router).await;
    std::future::pending().await
}

async fn admit(
    State(places): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let busy =
        |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many requests are under way".into());
    let _place = places.try_acquire().map_err(busy)?;
    Ok(next.run(request).await)
}

fn actor(bridge: &Bridge, actor: &Local) -> Response {
    document(documents::actor(&bridge.settings().url, actor, &bridge.remote.public_pem))
}

/// A blocked tag's actor still answers here, so that servers can verify its last Undos.
async fn tag(State(bridge): Shared, Path(name): Path<String>) -> Result<Response, Refusal> {
    let tag = Local::spelt(&name).ok_or_else(not_found)?;
    // The server that reads this asks WebFinger for the username next.
    if tag.has_digest_name()
        && bridge.store.with(|db| usernames::find(db, &tag.username()))?.is_none()
    {
        if !bridge.unsigned.allows("usernames", USERNAME_GAP) {
            return Err(Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                "too many long tags are new".into(),
            ));
        }
        bridge.store.with(|db| usernames::remember(db, &tag))?;
    }
    Ok(actor(&bridge, &tag))
}

#[derive(Deserialize)]
struct Finger {
    resource: String,
}

async fn webfinger(
    State(bridge): Shared,
    Query(Finger { resource }): Query<Finger>,
) -> Result<Response, Refusal> {
    let base = &bridge.settings().url;
    let account = match resource.split_once(':') {
        Some((scheme, account)) if scheme.eq_ignore_ascii_case("acct") => account,
        _ => &resource,
    };
    let (actor, asked) = match account.rsplit_once('@').filter(|_| !resource.contains("://")) {
        Some((name, host)) if base.has_authority(host) => {
            let name = name.trim_start_matches('@');
            (named(&bridge, name)?, Some(name))
        }
        Some(_) => (None, None),
        None => (Local::of_url(base, &resource), None),
    };
    let actor = unblocked(&bridge, actor)?;
    let name = asked.map_or_else(|| actor.username(), str::to_owned);
    Ok(typed_as("application/jrd+json", &documents::webfinger(base, &actor, &name)))
}

fn named(bridge: &Bridge, name: &str) -> Result<Option<Local>, Refusal> {
    let Ok(name) = percent_encoding::percent_decode_str(name).decode_utf8() else {
        return Ok(None);
    };
    match Local::of_username(&name) {
        Some(actor) => Ok(Some(actor)),
        None => Ok(bridge.store.with(|db| usernames::find(db, &name))?),
    }
}

/// Who follows a tag is not told.
fn empty(bridge: &Bridge, actor: &Local, collection: &str) -> Result<Response, Refusal> {
    if !matches!(collection, "outbox" | "followers" | "following") {
        return Err(not_found());
    }
    let id = format!("{}/{collection}", actor.id(&bridge.settings().url));
    Ok(document(in_context(json!({ "id": id, "type": "OrderedCollection", "orderedItems": [] }))))
}

async fn relay_collection(
    State(bridge): Shared,
    Path(collection): Path<String>,
) -> Result<Response, Refusal> {
    empty(&bridge, &Local::Relay, &collection)
}

async fn tag_collection(
    State(bridge): Shared,
    Path((name, collection)): Path<(String, String)>,
) -> Result<Response, Refusal> {
    empty(&bridge, &tag_actor(&bridge, &name)?.0, &collection)
}

async fn relay_announce(
    State(bridge): Shared,
    Path((hash, version)): Path<(String, String)>,
) -> Result<Response, Refusal> {
    outbox::announce(&bridge, &Local::Relay, &hash, &version)
}

async fn tag_announce(
    State(bridge): Shared,
    Path((name, hash, version)): Path<(String, String, String)>,
) -> Result<Response, Refusal> {
    outbox::announce(&bridge, &tag_actor(&bridge, &name)?.0, &hash, &version)
}

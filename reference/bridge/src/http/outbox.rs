//! A tag's outbox: its history, with only the posts that pass the check at their origin.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use tagring_spec::local::{HistoryPage, HistoryQuery, Post};
use tagring_spec::{Code, Id, PostUri};

use super::answers::{Refusal, document, not_found, tag_actor};
use crate::announce::Finding;
use crate::bridge::Bridge;
use crate::documents::{Boost, Message, in_context};
use crate::error::Fault;
use crate::names::{Local, escape};
use crate::node::NodeFault;
use crate::queue::{BATCH, Job};
use crate::store::{Db, Json, Sql, Text};
use crate::time::{HOUR, Millis, SECOND, sleep, steady, wall};

/// How long a page waits for its checks: under the ten seconds that Mastodon waits for a page.
const PATIENCE: Millis = 8 * SECOND;
const FINDING_LIFE: Millis = 24 * HOUR;

#[derive(Deserialize)]
pub(super) struct Paging {
    page: Option<String>,
    cursor: Option<String>,
}

pub(super) async fn page(
    State(bridge): State<Arc<Bridge>>,
    Path(name): Path<String>,
    Query(Paging { page, cursor }): Query<Paging>,
) -> Result<Response, Refusal> {
    let (actor, tag) = tag_actor(&bridge, &name)?;
    let actor = actor.id(&bridge.settings().url);
    let outbox = format!("{actor}/outbox");
    let url = |cursor: Option<&str>| match cursor {
        Some(cursor) => format!("{outbox}?page=true&cursor={}", escape(cursor)),
        None => format!("{outbox}?page=true"),
    };
    if page.is_none() && cursor.is_none() {
        return Ok(document(in_context(
            json!({ "id": outbox, "type": "OrderedCollection", "first": url(None) }),
        )));
    }
    if !bridge.unsigned.allows("pages", SECOND) {
        return Err(Refusal(
            StatusCode::TOO_MANY_REQUESTS,
            "too many pages of history were asked for".into(),
        ));
    }
    let id = url(cursor.as_deref());
    let query = HistoryQuery {
        tag: tag.to_string(),
        cursor,
        limit: Some(BATCH),
        ..HistoryQuery::default()
    };
    let history: HistoryPage =
        bridge.node.get("history", &query).await.map_err(|fault| match fault {
            NodeFault::Refusal(problem) if problem.code == Code::BadCursor => {
                Refusal(StatusCode::BAD_REQUEST, "this is no cursor of this outbox".into())
            }
            fault => {
                tracing::debug!("no history of #{tag}: {}", Fault::from(fault));
                Refusal(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the tag's history cannot be read now".into(),
                )
            }
        })?;
    wait_for_checks(&bridge, &history.posts).await?;
    let items = bridge.store.with(|db| {
        let mut items: Vec<Value> = Vec::new();
        for Post { uri, version, .. } in history.posts {
            if let Some(Finding { published, .. }) = Finding::of(db, uri.uri_hash())?
                .filter(|found| found.bars(db.settings, &uri, &tag).is_none())
            {
                let boost = Boost { uri, version: version as Millis, published };
                items.push(Message::Announce(boost).activity(&actor));
            }
        }
        Ok(items)
    })?;
    let mut page = json!({ "id": id, "type": "OrderedCollectionPage", "partOf": outbox, "orderedItems": items });
    if let Some(next) = history.next {
        page["next"] = url(Some(&next)).into();
    }
    Ok(document(in_context(page)))
}

/// Waits until each post has had its turn. One whose origin is failing is not waited for.
async fn wait_for_checks(bridge: &Bridge, posts: &[Post]) -> Result<(), Refusal> {
    let mut checks = bridge.store.with(|db| ask_for_checks(db, posts))?;
    let deadline = steady() + PATIENCE;
    while let Some(check) = checks.last() {
        if bridge.store.with(|db| db.is_failing(check))? != Some(false) {
            checks.pop();
        } else if steady() < deadline {
            sleep(20).await;
        } else {
            return Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "the page's posts are still being checked".into(),
            ));
        }
    }
    Ok(())
}

fn ask_for_checks(db: &Db, posts: &[Post]) -> Sql<Vec<Job>> {
    let mut checks = Vec::new();
    for Post { uri, version, .. } in posts {
        let oldest = db.now - FINDING_LIFE.min(wall() - *version as Millis);
        let is_known =
            Finding::of(db, uri.uri_hash())?.is_some_and(|found| found.checked >= oldest);
        if !is_known && db.settings.block.domain(uri.as_str()).is_none() {
            // Anybody can ask for a page, so new posts go first.
            let check = Job::Check { uri: uri.clone(), backfill: true };
            if db.is_failing(&check)?.is_some() || db.offer(check.clone(), db.now)? {
                checks.push(check);
            }
        }
    }
    Ok(checks)
}

/// An Announce at its own ID, while it stands.
pub(super) fn announce(
    bridge: &Bridge,
    actor: &Local,
    hash: &str,
    version: &str,
) -> Result<Response, Refusal> {
    let (hash, version): (Id, Millis) =
        hash.parse().ok().zip(version.parse().ok()).ok_or_else(not_found)?;
    let sql = "SELECT uri, published FROM announces WHERE hash = ? AND local = ? AND version = ?";
    let found = bridge.store.with(|db| db.one(sql, (Text(hash), Json(actor), version)))?;
    let (Text::<PostUri>(uri), published) = found.ok_or_else(not_found)?;
    let announce = Message::Announce(Boost { uri, version, published });
    Ok(document(announce.document(&bridge.settings().url, actor)))
}

//! Out, first half: posts and retractions from the node's events and from history.

use std::convert::Infallible;

use tagring_spec::limits::{MAX_BATCH, MAX_WAIT};
use tagring_spec::local::{
    Event, Events, EventsQuery, HistoryPage, HistoryQuery, Kind, Post, Subscriptions,
};
use tagring_spec::{Code, Tag};

use crate::announce::{self, Owed};
use crate::bridge::Bridge;
use crate::error::{Error, Fault};
use crate::follows;
use crate::node::NodeFault;
use crate::queue::Job;
use crate::store::{Db, Sql};
use crate::time::{Millis, sleep};

/// A node need not hold a call while there is no event.
const IDLE: Millis = 200;
/// How often a page of history that may lack posts is read again.
const INCOMPLETE_RETRIES: u32 = 4;

/// Reads events until the database fails. The cursor moves in the transaction that queues their work.
pub(crate) async fn run(bridge: &Bridge) -> Result<Infallible, Error> {
    let mut was_failing = false;
    loop {
        let outcome = read_page(bridge).await;
        let is_failing = outcome.is_err();
        match outcome {
            Ok(0) => sleep(IDLE).await,
            Ok(_) => {}
            Err(Fault::Fatal(error)) => return Err(error),
            Err(fault) => {
                if !was_failing {
                    tracing::warn!("cannot read events: {fault}");
                }
                sleep(bridge.settings().timing.retry_ms).await;
            }
        }
        was_failing = is_failing;
    }
}

/// Where events continue. A new bridge starts from now, before its first subscription.
pub(crate) async fn cursor(bridge: &Bridge) -> Result<String, Fault> {
    let read = "SELECT events_cursor FROM bridge WHERE events_cursor NOT NULL";
    if let Some((cursor,)) = bridge.store.with(|db| db.one(read, []))? {
        return Ok(cursor);
    }
    let query = EventsQuery { after: Some("now".into()), ..EventsQuery::default() };
    let page: Events = bridge.node.get("events", &query).await?;
    let write =
        "UPDATE bridge SET events_cursor = coalesce(events_cursor, ?) RETURNING events_cursor";
    let stored = bridge.store.with(|db| db.one(write, [&page.cursor]))?;
    Ok(stored.map_or(page.cursor, |(cursor,)| cursor))
}

async fn read_page(bridge: &Bridge) -> Result<usize, Fault> {
    let after = cursor(bridge).await?;
    let mut query =
        EventsQuery { after: Some(after.clone()), limit: Some(MAX_BATCH), wait_ms: Some(MAX_WAIT) };
    let page: Events = match bridge.node.get("events", &query).await {
        Err(NodeFault::Refusal(problem)) if problem.code == Code::BadCursor => {
            tracing::warn!(
                "the node does not know our place in its events; reading all that it has"
            );
            query.after = None;
            bridge.node.get("events", &query).await?
        }
        page => page?,
    };
    if page.cursor != after {
        bridge.store.with(|db| {
            page.events.iter().try_for_each(|event| take(db, event))?;
            db.run("UPDATE bridge SET events_cursor = ?", [&page.cursor])
        })?;
    }
    Ok(page.events.len())
}

fn take(db: &Db, event: &Event) -> Sql {
    let Event { tag, version, origin, .. } = event;
    match (event.event, event.uri.clone()) {
        (Kind::Retraction, _) => announce::retracted(db, event),
        // The node may follow a tag for another application.
        (Kind::Post, Some(uri))
            if db.settings.relays(tag) || !follows::inboxes(db, Some(tag))?.is_empty() =>
        {
            announce::listed(
                db,
                tag,
                &Post { uri, version: *version, origin: origin.clone() },
                Owed::All,
            )
        }
        (Kind::Post, _) => Ok(()),
    }
}

pub(crate) async fn backfill(
    bridge: &Bridge,
    tag: &Tag,
    cursor: Option<String>,
    left: u32,
    failures: u32,
) -> Result<(), Fault> {
    if !bridge.settings().relays(tag) {
        return Ok(());
    }
    // Subscribing first leaves no gap between history and events.
    if cursor.is_none() {
        let list: Subscriptions = bridge.node.get("subscriptions", &()).await?;
        if !list.subscriptions.iter().any(|one| one.tag == *tag) {
            return Err(Fault::Failed(format!("the node does not follow #{tag} yet")));
        }
    }
    let limit = Some(MAX_BATCH.min(left as usize));
    let query = HistoryQuery { tag: tag.to_string(), cursor, limit, ..HistoryQuery::default() };
    let page: HistoryPage = bridge.node.get("history", &query).await?;
    let again = !page.complete && failures < INCOMPLETE_RETRIES;
    bridge.store.with(|db| {
        page.posts.iter().try_for_each(|post| announce::listed(db, tag, post, Owed::Relay))?;
        match (page.next, left.saturating_sub(page.posts.len() as u32)) {
            (cursor @ Some(_), left @ 1..) if !again => {
                db.enqueue(Job::Backfill { tag: tag.clone(), cursor, left })
            }
            _ => Ok(()),
        }
    })?;
    (!again).then_some(()).ok_or(Fault::Failed("the page of history may lack posts".into()))
}

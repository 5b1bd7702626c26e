//! Keeping the node subscribed to the tags that are followed.

use tagring_spec::limits::MAX_TAGS_PER_CALL;
use tagring_spec::local::{Subscriptions, TagsCall};

use crate::bridge::Bridge;
use crate::error::Fault;
use crate::events;
use crate::follows::{accept, wanted};
use crate::names::Local;
use crate::node::typed;
use crate::queue::Next;
use crate::read::Tags;
use crate::store::{Json, Text};
use crate::time::{MINUTE, Millis};

/// How often the node's subscriptions are compared with ours, in case it has lost them.
const COMPARE_EVERY: Millis = 5 * MINUTE;

/// Brings the node's subscriptions into line, and only then accepts the follows that caused them:
/// a post that is made after the Accept reaches its follower.
pub(crate) async fn subscribe(bridge: &Bridge) -> Result<Next, Fault> {
    events::cursor(bridge).await?;
    let list: Subscriptions = bridge.node.get("subscriptions", &()).await?;
    let present: Tags = list.subscriptions.into_iter().map(|one| one.tag).collect();
    let (wanted, unwanted) = bridge.store.with(|db| {
        let wanted = wanted(db)?;
        // A subscription that the node had before is another application's, and is left alone.
        for tag in wanted.difference(&present) {
            db.run("INSERT OR IGNORE INTO subscribed VALUES (?)", [tag.as_str()])?;
        }
        let ours = db.all("SELECT tag FROM subscribed", [])?.into_iter().map(|(Text(tag),)| tag);
        let unwanted: Tags = ours.filter(|tag| !wanted.contains(tag)).collect();
        Ok((wanted, unwanted))
    })?;
    for (call, tags) in [("subscribe", &(&wanted - &present)), ("unsubscribe", &unwanted)] {
        for tags in typed(tags).chunks(MAX_TAGS_PER_CALL) {
            let body = TagsCall { tags: tags.to_vec(), only_named: Some(true) };
            bridge.node.post::<Subscriptions>(call, &body).await?;
        }
    }
    bridge.store.with(|db| {
        for tag in &unwanted {
            db.run("DELETE FROM subscribed WHERE tag = ?", [tag.as_str()])?;
        }
        let waiting: Vec<(String, Json<Local>)> =
            db.all("SELECT actor, local FROM follows WHERE state = 'subscribing'", [])?;
        for (actor, Json(local)) in waiting {
            if local.tag().is_some_and(|tag| wanted.contains(tag)) {
                accept(db, &actor, &local)?;
            }
        }
        Ok(())
    })?;
    Ok(Next::Again(COMPARE_EVERY))
}

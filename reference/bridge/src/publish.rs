//! The steps of publishing that wait for a server or for the node.

use tagring_spec::PostUri;
use tagring_spec::local::{Listings, PublishCall, RetractCall};

use crate::actors;
use crate::bridge::Bridge;
use crate::error::Fault;
use crate::node::typed;
use crate::posts::{found, refuse, row, withdraw, withdraw_author};
use crate::queue::{Job, Next};
use crate::read::{Post, Tags};
use crate::store::Json;
use crate::time::{DAY, Millis, SECOND};

/// How old a reading of the author's profile may be when a post is first listed.
const CONSENT_LIFE: Millis = 10 * SECOND;
const MAX_RECHECK_GAP: Millis = 7 * DAY;
/// snac announces a post just before it serves it.
const ABSENCES_FORGIVEN: u32 = 2;

pub(crate) async fn fetch(bridge: &Bridge, uri: &PostUri, failures: u32) -> Result<(), Fault> {
    let before = bridge.store.with(|db| row(db, uri))?.map(|row| row.revision);
    let post = match bridge.remote.get(uri.as_str()).await {
        Ok(document) => Post::at(uri, &document),
        Err(fault @ Fault::Absent { .. }) if before.is_some() || failures >= ABSENCES_FORGIVEN => {
            Err(fault.to_string())
        }
        Err(fault) => return Err(fault),
    };
    let is_current = bridge.store.with(|db| {
        if row(db, uri)?.map(|row| row.revision) != before {
            return Ok(false);
        }
        match &post {
            Ok(post) => found(db, post)?,
            Err(why) => refuse(db, uri, why)?,
        }
        Ok(true)
    })?;
    is_current.then_some(()).ok_or(Fault::Failed("the post changed while it was read".into()))
}

/// The gap is the post's age, so it doubles. A post that has vanished is still looked for until its
/// row is swept away, in case the fault was its server's.
pub(crate) async fn recheck(bridge: &Bridge, uri: &PostUri) -> Result<Next, Fault> {
    let Some(before) = bridge.store.with(|db| row(db, uri))? else { return Ok(Next::Done) };
    let first_gap = bridge.settings().timing.recheck_ms;
    fetch(bridge, uri, 0).await?;
    if !before.tags.is_empty() {
        objection(bridge, &before.author, first_gap).await?;
    }
    Ok(Next::Again((bridge.store.now() - before.first_seen).clamp(first_gap, MAX_RECHECK_GAP)))
}

pub(crate) async fn consent(bridge: &Bridge, uri: &PostUri) -> Result<(), Fault> {
    let asked = bridge.store.with(|db| row(db, uri))?;
    let Some(asked) = asked.filter(|row| row.tags != row.wanted) else { return Ok(()) };
    let objection = objection(bridge, &asked.author, CONSENT_LIFE).await?;
    Ok(bridge.store.with(|db| {
        if let Some(why) = objection {
            return withdraw(db, uri, &why);
        }
        let sql = "UPDATE posts SET wanted = tags WHERE uri = ? AND author = ? AND tags != '[]'";
        if db.run(sql, (uri.as_str(), &asked.author))? > 0 {
            db.enqueue(Job::List(uri.clone()))?;
            db.enqueue_at(Job::Recheck(uri.clone()), db.now + db.settings.timing.recheck_ms)?;
        }
        Ok(())
    })?)
}

/// Why the author's posts may not be listed, by a profile of at most this age. Reading a profile
/// that objects withdraws them all.
pub(crate) async fn objection(
    bridge: &Bridge,
    author: &str,
    age: Millis,
) -> Result<Option<String>, Fault> {
    let sql = "SELECT page, objection FROM actors WHERE id = ? AND fetched > ?";
    let (page, objection) = match bridge.store.with(|db| db.one(sql, (author, db.now - age)))? {
        Some(known) => known,
        None => match actors::fetch(bridge, author).await {
            Ok(profile) => (profile.page, profile.objection),
            Err(Fault::Absent { status: 410, .. }) => {
                let why = "the author's account is gone";
                bridge.store.with(|db| withdraw_author(db, author, why))?;
                (None, Some(why.to_owned()))
            }
            Err(fault) => return Err(fault),
        },
    };
    Ok(actors::bar(bridge.settings(), page.as_deref(), objection))
}

pub(crate) async fn list(bridge: &Bridge, uri: &PostUri) -> Result<(), Fault> {
    let set_sent = "UPDATE posts SET sent = ? WHERE uri = ?";
    // `sent` grows before the call, so a crash cannot leave a record that nothing would retract.
    let state = bridge.store.with(|db| {
        let sql = "SELECT wanted, sent FROM posts WHERE uri = ?";
        let Some((Json::<Tags>(wanted), Json::<Tags>(sent))) = db.one(sql, [uri.as_str()])? else {
            return Ok(None);
        };
        db.run(set_sent, (Json(&sent | &wanted), uri.as_str()))?;
        Ok(Some((&sent - &wanted, wanted)))
    })?;
    let Some((unwanted, wanted)) = state else { return Ok(()) };
    for tags in typed(&unwanted).chunks(tagring_spec::limits::MAX_TAGS_PER_CALL) {
        let call = RetractCall { uri: uri.to_string(), tags: Some(tags.to_vec()) };
        bridge.node.post::<Listings>("retract", &call).await?;
    }
    if !wanted.is_empty() {
        let call = PublishCall { uri: uri.to_string(), tags: typed(&wanted) };
        bridge.node.post::<Listings>("posts", &call).await?;
    }
    Ok(bridge.store.with(|db| {
        db.run(set_sent, (Json(&wanted), uri.as_str()))?;
        if !wanted.is_empty() && row(db, uri)?.is_some_and(|row| row.wanted == wanted) {
            db.note(uri.as_str(), &format!("listed under #{}", typed(&wanted).join(" #")))?;
        }
        Ok(())
    })?)
}

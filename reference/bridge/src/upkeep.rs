//! What the bridge does as it starts, and forgetting what has expired.

use std::convert::Infallible;

use tagring_spec::PostUri;

use crate::bridge::Bridge;
use crate::error::Error;
use crate::queue::Job;
use crate::read::Tags;
use crate::store::{Db, Json, Sql, Text};
use crate::time::{DAY, HOUR, Millis, sleep};
use crate::{actors, announce, follows, posts, usernames};

const POST_LIFE: Millis = tagring_spec::limits::POST_LIFETIME as Millis;
/// Longer than servers retry a delivery, so a late Create still finds the Delete.
const GRACE: Millis = 7 * DAY;
/// Actors with no post and no follow. Anybody can make the bridge read one.
const IDLE_ACTORS: i64 = 10_000;
const JOURNAL_NOTES: i64 = 100_000;
const JOURNAL_REFUSALS: i64 = 1_000;

pub(crate) fn start(db: &Db) -> Sql {
    db.resume()?;
    // Nothing says for how long the bridge was stopped, so all that it has read counts as old.
    let old = db.now - actors::KEY_LIFE;
    db.run("UPDATE actors SET fetched = ?1 WHERE fetched > ?1", [old])?;
    db.run("UPDATE findings SET checked = ?1 WHERE checked > ?1", [db.now - HOUR])?;
    db.enqueue(Job::Subscriptions)?;
    let relayed = "SELECT DISTINCT server FROM follows WHERE tag IS NULL";
    for (server,) in db.all::<(String,)>(relayed, [])? {
        follows::plan_backfills(db, &server)?;
    }
    if db.settings.block != Default::default() {
        apply_blocks(db)?;
    }
    Ok(())
}

/// A new block also holds for what was listed or announced before it.
fn apply_blocks(db: &Db) -> Sql {
    let block = &db.settings.block;
    let bars = |uri: &PostUri, author: &str, page: Option<String>, tags: &Tags| {
        actors::bar(db.settings, page.as_deref(), block.post(uri, author, tags))
    };
    let listed = "SELECT uri, author, page, tags FROM posts LEFT JOIN actors ON id = author WHERE tags != '[]'";
    for (Text(uri), author, page, Json(tags)) in db.all::<(_, String, _, _)>(listed, [])? {
        if let Some(why) = bars(&uri, &author, page, &tags) {
            posts::withdraw(db, &uri, &why)?;
        }
    }
    let announced =
        "SELECT uri, author, page, tags FROM findings WHERE hash IN (SELECT hash FROM announces)";
    for (Text(uri), author, page, Json(tags)) in
        db.all::<(_, String, Option<String>, _)>(announced, [])?
    {
        if page.is_none() && block.has_author_beside(&author) {
            db.run(
                "UPDATE findings SET checked = 0 WHERE hash = ?",
                [Text(PostUri::uri_hash(&uri))],
            )?;
            db.enqueue(Job::Check { uri: uri.clone(), backfill: true })?;
        }
        if bars(&uri, &author, page, &tags).is_some() {
            announce::apply_finding(db, &uri, db.now)?;
        }
    }
    Ok(())
}

/// Sweeps once an hour, until the database fails.
pub(crate) async fn run(bridge: &Bridge) -> Result<Infallible, Error> {
    loop {
        bridge.store.with(sweep)?;
        sleep(HOUR).await;
    }
}

fn sweep(db: &Db) -> Sql {
    // A post that was edited has records as young as the edit.
    db.run("DELETE FROM posts WHERE changed < ?", [db.now - POST_LIFE - GRACE])?;
    db.run(
        "DELETE FROM posts WHERE tags = '[]' AND sent = '[]' AND changed < ?",
        [db.now - GRACE],
    )?;
    db.run("DELETE FROM listings WHERE arrived < ?", [db.now - POST_LIFE])?;
    db.run(
        "DELETE FROM listings WHERE owed NOT NULL AND arrived < ? AND hash NOT IN (SELECT hash FROM announces)",
        [db.now - 2 * GRACE],
    )?;
    db.run("DELETE FROM retractions WHERE arrived < ?", [db.now - DAY])?;
    db.run("DELETE FROM announces WHERE hash NOT IN (SELECT hash FROM listings)", [])?;
    db.run(
        "DELETE FROM findings WHERE checked < ? AND hash NOT IN (SELECT hash FROM listings)",
        [db.now - DAY],
    )?;
    db.run(
        "DELETE FROM actors WHERE fetched < ?
         AND id NOT IN (SELECT actor FROM follows) AND id NOT IN (SELECT author FROM posts)",
        [db.now - GRACE],
    )?;
    db.run(
        "DELETE FROM actors WHERE id IN (SELECT id FROM actors
         WHERE id NOT IN (SELECT actor FROM follows) AND id NOT IN (SELECT author FROM posts)
         ORDER BY fetched DESC LIMIT -1 OFFSET ?)",
        [IDLE_ACTORS],
    )?;
    usernames::sweep(db)?;
    let sql = "SELECT key, job, coalesce(jobs.fault, lanes.fault, 'its turn never came') FROM jobs
        JOIN lanes ON name = lane WHERE expires < ? AND lanes.failures > 0";
    for (key, Json(job), fault) in db.all::<(String, Json<Job>, String)>(sql, [db.now])? {
        db.note(&job.subject(), &format!("gave up {}: {fault}", job.purpose()))?;
        db.run("DELETE FROM jobs WHERE key = ?", [key])?;
    }
    db.run("DELETE FROM journal WHERE time < ?", [db.now - GRACE])?;
    for (verified, kept) in [(true, JOURNAL_NOTES), (false, JOURNAL_REFUSALS)] {
        db.run(
            "DELETE FROM journal WHERE rowid IN
             (SELECT rowid FROM journal WHERE verified = ? ORDER BY time DESC LIMIT -1 OFFSET ?)",
            (verified, kept),
        )?;
    }
    Ok(())
}

//! Followers of the relay and of tags, and deliveries to them.

use tagring_spec::Tag;

use crate::bridge::Bridge;
use crate::documents::Message;
use crate::error::Fault;
use crate::names::Local;
use crate::queue::Job;
use crate::read::{Follow, Tags, is_public};
use crate::store::{Db, Json, Sql, Text};
use crate::urls::{canonical, origin};
use crate::usernames;

/// Follows by the actors of one server, unless it is the operator's own.
const MAX_FOLLOWS_OF_STRANGER: i64 = 1_000;
/// Once there are this many follows, only the operator's servers can add more.
const MAX_FOLLOWS_FOR_STRANGERS: i64 = 20_000;

/// Records a Follow, or says why it is refused. A repeated one is accepted again.
pub(crate) fn follow(db: &Db, actor: &str, follow: &Follow) -> Sql<Result<(), String>> {
    let Follow { id, object, actor: spelt } = follow;
    let Some(local) = Local::of_url(&db.settings.url, object) else {
        return Ok(Err(format!("{object} is no actor of the bridge at {}", db.settings.url)));
    };
    if let Some(why) = refusal(db, actor, &local)? {
        return Ok(Err(why));
    }
    let server = origin(actor).unwrap_or_default();
    db.run(
        "INSERT INTO follows VALUES (?, ?, ?, ?, ?, ?, 'subscribing', NULL, ?, nullif(?, ?1))
         ON CONFLICT DO UPDATE SET id = excluded.id, object = excluded.object, state = excluded.state,
             since = excluded.since, spelt = excluded.spelt",
        (actor, Json(&local), local.tag().map(Text), &server, id, object, db.now, spelt),
    )?;
    usernames::remember(db, &local)?;
    db.enqueue(Job::Subscriptions)?;
    if local == Local::Relay {
        accept(db, actor, &local)?;
        // LitePub servers follow the actor, and send nothing until it follows them too.
        if !is_public(object) && !is_instance_actor(actor) {
            let sql = "UPDATE follows SET back = coalesce(nullif(back, 'rejected'), 'asked') WHERE actor = ? AND tag IS NULL";
            db.run(sql, [actor])?;
            send(db, actor, &local, Message::Follow { actor: spelt.clone(), since: db.now })?;
        }
        plan_backfills(db, &server)?;
    }
    db.note(actor, &format!("follows {}", local.id(&db.settings.url))).map(Ok)
}

/// GoToSocial names this actor after its host. It has no posts, and never answers a Follow.
fn is_instance_actor(actor: &str) -> bool {
    let (host, name) = (actor.split('/').nth(2), actor.rsplit('/').next());
    host.zip(name).is_some_and(|(host, name)| {
        name.eq_ignore_ascii_case(host) || host.split(':').next() == Some(name)
    })
}

/// Starts a backfill of each relay tag that this server has not had one of.
pub(crate) fn plan_backfills(db: &Db, server: &str) -> Sql {
    let left = db.settings.backfill;
    for tag in db.settings.relay_tags.iter().map(|tag| &tag.0).filter(|_| left > 0) {
        let sql = "INSERT INTO backfills VALUES (?, ?, ?)
            ON CONFLICT DO UPDATE SET posts = excluded.posts WHERE posts < excluded.posts";
        if db.run(sql, (Text(tag), server, left))? > 0 {
            db.enqueue(Job::Backfill { tag: tag.clone(), cursor: None, left })?;
        }
    }
    Ok(())
}

fn refusal(db: &Db, actor: &str, local: &Local) -> Sql<Option<String>> {
    let settings = db.settings;
    let (page, inbox): (Option<String>, Option<String>) =
        db.one("SELECT page, inbox FROM actors WHERE id = ?", [actor])?.unwrap_or_default();
    let blocked = page.and_then(|page| settings.block.url(&page));
    if let Some(why) = blocked.or_else(|| settings.bars_follow(actor, local)) {
        return Ok(Some(why));
    }
    let crowded = || {
        let of_server =
            db.count("SELECT count(*) FROM follows WHERE server = ?", [origin(actor)])?;
        let of_all = db.count("SELECT count(*) FROM follows", [])?;
        let sql = "SELECT count(*) FROM follows WHERE actor = ? AND local = ?";
        let is_new = db.count(sql, (actor, Json(local)))? == 0;
        Sql::Ok(
            is_new && (of_server >= MAX_FOLLOWS_OF_STRANGER || of_all >= MAX_FOLLOWS_FOR_STRANGERS),
        )
    };
    if inbox.is_none() {
        return Ok(Some("the actor has no inbox on its own server".into()));
    }
    let is_over = !settings.is_own(actor) && crowded()?;
    Ok(is_over.then(|| "the bridge takes no more follows from this server".into()))
}

pub(crate) fn accept(db: &Db, actor: &str, local: &Local) -> Sql {
    let sql = "UPDATE follows SET state = 'accepting' WHERE actor = ? AND local = ?
        RETURNING id, object, coalesce(spelt, actor)";
    let Some((follow, object, spelt)) = db.one(sql, (actor, Json(local)))? else { return Ok(()) };
    send(db, actor, local, Message::Accept { follow, actor: spelt, object })
}

/// Queues a message for one actor's own inbox.
fn send(db: &Db, actor: &str, from: &Local, message: Message) -> Sql {
    match db.one("SELECT inbox FROM actors WHERE id = ? AND inbox NOT NULL", [actor])? {
        Some((inbox,)) => db.enqueue(Job::Deliver { inbox, from: from.clone(), message }),
        None => Ok(()),
    }
}

/// Some servers give the undone Follow a new ID, so what it followed counts first.
pub(crate) fn unfollow(db: &Db, actor: &str, id: Option<&str>, object: Option<&str>) -> Sql {
    let local = match object {
        Some(object) => Local::of_url(&db.settings.url, object),
        None => {
            let sql = "SELECT id, local FROM follows WHERE actor = ?";
            let mut follows = db.all::<(String, _)>(sql, [actor])?.into_iter();
            follows.find(|(known, _)| id == Some(&canonical(known))).map(|(_, Json(local))| local)
        }
    };
    let Some(local) = local else { return Ok(()) };
    let sql = "DELETE FROM follows WHERE actor = ? AND local = ?
        RETURNING back NOT NULL, since, coalesce(spelt, actor)";
    let Some((followed_back, since, spelt)) = db.one(sql, (actor, Json(&local)))? else {
        return Ok(());
    };
    db.cancel(&Job::accept(&local, actor))?;
    if followed_back {
        send(db, actor, &local, Message::Unfollow { actor: spelt, since })?;
    }
    db.enqueue(Job::Subscriptions)?;
    db.note(actor, &format!("no longer follows {}", local.id(&db.settings.url)))
}

/// Ends all follows of an actor that no longer exists.
pub(crate) fn forget(db: &Db, actor: &str) -> Sql {
    for (Json(local),) in db.all("DELETE FROM follows WHERE actor = ? RETURNING local", [actor])? {
        db.cancel(&Job::accept(&local, actor))?;
    }
    db.enqueue(Job::Subscriptions)
}

/// Notes what a LitePub server said to our Follow.
pub(crate) fn answered(db: &Db, actor: &str, accepted: bool) -> Sql {
    let back = if accepted { "accepted" } else { "rejected" };
    db.run("UPDATE follows SET back = ? WHERE actor = ? AND back NOT NULL", (back, actor)).map(drop)
}

/// Where to announce a tag's posts, or with no tag the relay's: shared inboxes where there are any.
/// A follow that the settings no longer allow is kept, and gets nothing.
pub(crate) fn inboxes(db: &Db, tag: Option<&Tag>) -> Sql<Vec<(Local, String)>> {
    let sql = "SELECT local, actor, page, coalesce(shared_inbox, inbox) FROM follows
        JOIN actors ON actors.id = actor WHERE tag IS ? AND inbox NOT NULL";
    let rows: Vec<(Json<Local>, String, Option<String>, String)> = db.all(sql, [tag.map(Text)])?;
    let allowed = rows.into_iter().filter(|(Json(local), actor, page, _)| {
        db.settings.bars_follow(actor, local).is_none()
            && page.as_ref().is_none_or(|page| db.settings.block.url(page).is_none())
    });
    Ok(allowed.map(|(Json(local), _, _, inbox)| (local, inbox)).collect())
}

/// The tags that the node should follow for the bridge.
pub(crate) fn wanted(db: &Db) -> Sql<Tags> {
    let mut wanted: Tags = db.settings.relay_tags.iter().map(|tag| tag.0.clone()).collect();
    let is_allowed = |actor: &str| db.settings.bars_server(actor).is_none();
    // This runs after each Follow, so it reads a tag's other followers only if its first is barred.
    let first = "SELECT tag, actor FROM follows WHERE tag > ? ORDER BY tag LIMIT 1";
    let others = "SELECT min(actor) FROM follows WHERE tag = ? GROUP BY server";
    let mut last = String::new();
    while let Some((Text::<Tag>(tag), actor)) = db.one::<(_, String)>(first, [&last])? {
        last = tag.to_string();
        let is_followed = is_allowed(&actor)
            || db.all::<(String,)>(others, [&last])?.iter().any(|(other,)| is_allowed(other));
        if is_followed && !db.settings.block.has_tag(&tag) {
            wanted.insert(tag);
        }
    }
    Ok(wanted)
}

pub(crate) async fn deliver(
    bridge: &Bridge,
    inbox: &str,
    from: &Local,
    message: &Message,
) -> Result<(), Fault> {
    let document = message.document(&bridge.settings().url, from);
    match (bridge.remote.post(inbox, from, &document).await, message) {
        (Ok(()), Message::Accept { follow, actor, .. }) => {
            let sql =
                "UPDATE follows SET state = 'accepted' WHERE actor = ? AND local = ? AND id = ?";
            Ok(bridge
                .store
                .with(|db| db.run(sql, (canonical(actor), Json(from), follow)).map(drop))?)
        }
        (Err(fault @ Fault::Absent { status: 410, .. }), _) => {
            bridge.store.with(|db| {
                let sql = "SELECT id FROM actors WHERE inbox = ?1 OR shared_inbox = ?1";
                db.all::<(String,)>(sql, [inbox])?.iter().try_for_each(|(actor,)| forget(db, actor))
            })?;
            Err(Fault::Refused(fault.to_string()))
        }
        (outcome, _) => outcome,
    }
}

//! Out, second half: checking a post at its origin, announcing it, and undoing that.

use tagring_spec::local::{self, Event};
use tagring_spec::{Id, PostUri, Tag};

use crate::bridge::Bridge;
use crate::documents::{Boost, Message};
use crate::error::Fault;
use crate::names::Local;
use crate::queue::Job;
use crate::read::{Post, Tags};
use crate::settings::Settings;
use crate::store::{Db, Json, Sql, Text};
use crate::time::{HOUR, MINUTE, Millis, wall};
use crate::urls::{origin, same_origin};
use crate::{actors, follows};

/// For how long one fetch serves a post's other tags.
const FINDING_LIFE: Millis = MINUTE;
/// How often a check is repeated after an answer that a proxy may give while the origin is down.
const DOUBTS_FORGIVEN: i64 = 6;

/// How far ahead of the clock a post's date is followed. Timelines are in order of date.
const MAX_LEAD: Millis = HOUR;

/// Who is to hear of a post.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owed {
    All,
    /// A backfill is for the relay's servers, not for people's timelines.
    Relay,
}

/// What a post's origin said of it.
pub(crate) struct Finding {
    author: String,
    page: Option<String>,
    tags: Tags,
    refusal: Option<String>,
    pub(crate) checked: Millis,
    pub(crate) published: Millis,
}

impl Finding {
    pub(crate) fn of(db: &Db, hash: Id) -> Sql<Option<Self>> {
        let sql =
            "SELECT author, page, tags, refusal, checked, published FROM findings WHERE hash = ?";
        Ok(db.one(sql, [Text(hash)])?.map(
            |(author, page, Json(tags), refusal, checked, published)| Self {
                author,
                page,
                tags,
                refusal,
                checked,
                published,
            },
        ))
    }

    /// Why the post may not be shown under this tag.
    pub(crate) fn bars(&self, settings: &Settings, uri: &PostUri, tag: &Tag) -> Option<String> {
        (self.refusal.clone())
            .or_else(|| settings.block.post(uri, &self.author, &self.tags))
            .or_else(|| settings.block.url(self.page.as_ref()?))
            .or_else(|| (!self.tags.contains(tag)).then(|| format!("the post has no tag #{tag}")))
    }
}

/// The ring has a post under a tag.
pub(crate) fn listed(db: &Db, tag: &Tag, post: &local::Post, owed: Owed) -> Sql {
    let local::Post { uri, version, origin } = post;
    if let Some(why) = db.settings.block.domain(uri.as_str()) {
        return db.note(uri.as_str(), &format!("not announced: {why}"));
    }
    let sql = "SELECT count(*) FROM retractions WHERE hash = ? AND tag = ? AND origin = ? AND version >= ?";
    if db.count(sql, (Text(uri.uri_hash()), Text(tag), Text(origin), *version as i64))? > 0 {
        return Ok(());
    }
    if db
        .offer(Job::Check { uri: uri.clone(), backfill: owed == Owed::Relay }, gathered(db, uri))?
    {
        let owed = if owed == Owed::All { "all" } else { "relay" };
        db.run(
            "INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                 version = max(version, excluded.version), arrived = excluded.arrived,
                 owed = iif(owed = 'all', owed, excluded.owed)",
            (Text(uri.uri_hash()), Text(tag), Text(origin), *version as i64, owed, db.now),
        )?;
    }
    Ok(())
}

/// The end of the origin's current period. Its posts of one period are fetched together, and each
/// bridge's periods end at another moment, so a post's subscribers do not all come at once.
fn gathered(db: &Db, uri: &PostUri) -> Millis {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let period = db.settings.timing.gather_ms;
    let mut hasher = DefaultHasher::new();
    (&db.settings.url.0, origin(uri.as_str())).hash(&mut hasher);
    db.now + ((hasher.finish() >> 1) as Millis - db.now).rem_euclid(period)
}

pub(crate) fn retracted(db: &Db, event: &Event) -> Sql {
    db.run(
        "INSERT INTO retractions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
             version = max(version, excluded.version), arrived = excluded.arrived",
        (Text(event.uri_hash), Text(&event.tag), Text(&event.origin), event.version as i64, db.now),
    )?;
    db.run(
        "DELETE FROM listings WHERE hash = ? AND tag = ? AND origin = ? AND version <= ?",
        (Text(event.uri_hash), Text(&event.tag), Text(&event.origin), event.version as i64),
    )?;
    undo_unlisted(db, event.uri_hash, "the post was retracted")
}

/// One fetch, however many tags and followers the post has.
pub(crate) async fn check(bridge: &Bridge, uri: &PostUri) -> Result<(), Fault> {
    let (hash, started) = (uri.uri_hash(), bridge.store.now());
    let is_known = bridge.store.with(|db| {
        let recent = Finding::of(db, hash)?.filter(|found| started - found.checked < FINDING_LIFE);
        let owed: Vec<(Text<Tag>,)> =
            db.all("SELECT tag FROM listings WHERE hash = ? AND owed NOT NULL", [Text(hash)])?;
        Ok(recent.is_some_and(|found| owed.iter().all(|(Text(tag),)| found.tags.contains(tag))))
    })?;
    let new = if is_known { None } else { Some(ask_origin(bridge, uri).await?) };
    Ok(bridge.store.with(|db| {
        if let Some(Finding { author, page, tags, refusal, checked, published }) = new {
            db.run(
                "REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (Text(hash), uri.as_str(), author, page, Json(tags), refusal, checked, published),
            )?;
        }
        apply_finding(db, uri, started)
    })?)
}

async fn ask_origin(bridge: &Bridge, uri: &PostUri) -> Result<Finding, Fault> {
    let settings = bridge.settings();
    let post = match bridge.remote.get(uri.as_str()).await {
        Ok(document) => Post::at(uri, &document),
        Err(fault @ Fault::Absent { status: 410, .. }) => Err(fault.to_string()),
        Err(fault @ (Fault::Absent { .. } | Fault::Unfit(_))) => {
            let check = Job::Check { uri: uri.clone(), backfill: false };
            if bridge.store.with(|db| db.doubt(&check))? <= DOUBTS_FORGIVEN {
                return Err(Fault::Failed(fault.to_string()));
            }
            Err(fault.to_string())
        }
        Err(fault) => return Err(fault),
    };
    let admitted = post.and_then(|post| settings.admit(&post).map(drop).map(|()| post));
    let (author, tags, published, refusal) = match admitted {
        Ok(post) => (post.author, post.tags, post.published, None),
        Err(why) => (String::new(), Tags::new(), 0, Some(why)),
    };
    let mut page = None;
    if settings.block.has_author_beside(&author) {
        let sql = "SELECT page FROM actors WHERE id = ?";
        page = match bridge.store.with(|db| db.one(sql, [&author]))? {
            Some((page,)) => page,
            None => actors::fetch(bridge, &author).await?.page,
        };
    }
    Ok(Finding {
        author,
        page,
        tags,
        refusal,
        checked: bridge.store.now(),
        published: published.min(wall() + MAX_LEAD),
    })
}

/// Announces what is owed and passes, and drops what does not pass. A listing that arrived after
/// `asked` may be of a later edit, and is left for the next check.
pub(crate) fn apply_finding(db: &Db, uri: &PostUri, asked: Millis) -> Sql {
    let hash = uri.uri_hash();
    let Some(finding) = Finding::of(db, hash)? else { return Ok(()) };
    let sql = "SELECT rowid, tag, version, owed, arrived FROM listings WHERE hash = ?";
    let listings: Vec<(i64, _, _, Option<String>, Millis)> = db.all(sql, [Text(hash)])?;
    let mut refusal = None;
    for (row, Text(tag), version, owed, arrived) in listings {
        match (finding.bars(db.settings, uri, &tag), owed) {
            (Some(_), Some(_)) if arrived >= asked => {
                db.enqueue(Job::Check { uri: uri.clone(), backfill: false })?
            }
            (Some(why), _) => {
                db.run("DELETE FROM listings WHERE rowid = ?", [row])?;
                db.note(uri.as_str(), &format!("not announced: {why}"))?;
                refusal = Some(why);
            }
            (None, Some(owed)) => {
                db.run("UPDATE listings SET owed = NULL WHERE rowid = ?", [row])?;
                let boost = Boost { uri: uri.clone(), version, published: finding.published };
                announce(db, &boost, &tag, owed == "all")?;
            }
            (None, None) => {}
        }
    }
    refusal.map_or(Ok(()), |why| undo_unlisted(db, hash, &why))
}

/// Each of our actors announces a post once to each inbox.
fn announce(db: &Db, boost: &Boost, tag: &Tag, to_followers: bool) -> Sql {
    let Boost { uri, version, published } = boost;
    let mut targets = if to_followers { follows::inboxes(db, Some(tag))? } else { Vec::new() };
    if db.settings.relays(tag) {
        let servers = follows::inboxes(db, None)?.into_iter();
        targets.extend(servers.filter(|(_, inbox)| !same_origin(inbox, uri.as_str())));
    }
    if !targets.is_empty() {
        db.note(uri.as_str(), &format!("announced under #{tag}"))?;
    }
    for (from, inbox) in targets {
        let key = (Text(uri.uri_hash()), Json(&from), &inbox);
        let sql = "SELECT count(*) FROM announces WHERE hash = ? AND local = ? AND inbox = ?";
        if db.count(sql, (&key.0, &key.1, key.2))? > 0 {
            continue;
        }
        let message = Message::Announce(boost.clone());
        if db.offer(Job::Deliver { inbox: inbox.clone(), from: from.clone(), message }, db.now)? {
            db.run(
                "INSERT INTO announces VALUES (?, ?, ?, ?, ?, ?)",
                (key.0, key.1, key.2, uri.as_str(), version, published),
            )?;
        }
    }
    Ok(())
}

/// Undoes each Announce of the post that no listing stands behind any more.
fn undo_unlisted(db: &Db, hash: Id, why: &str) -> Sql {
    let listed = db.all("SELECT tag FROM listings WHERE hash = ?", [Text(hash)])?;
    let listed: Tags = listed.into_iter().map(|(Text(tag),)| tag).collect();
    let sql = "SELECT rowid, local, inbox, uri, version, published FROM announces WHERE hash = ?";
    let announces: Vec<(i64, Json<Local>, _, Text<PostUri>, _, _)> = db.all(sql, [Text(hash)])?;
    for (row, Json(from), inbox, Text(uri), version, published) in announces {
        let stands = match from.tag() {
            Some(tag) => listed.contains(tag),
            None => listed.iter().any(|tag| db.settings.relays(tag)),
        };
        if !stands {
            db.run("DELETE FROM announces WHERE rowid = ?", [row])?;
            db.note(uri.as_str(), &format!("undone: {why}"))?;
            let message = Message::Undo(Boost { uri, version, published });
            db.enqueue(Job::Deliver { inbox, from, message })?;
        }
    }
    Ok(())
}

//! In: from a post on one of the operator's servers to the node's records.
//!
//! A post's row has the tags that it asks for, those that its author has consented to, and those
//! that the node may know of. Activities change the first; jobs carry the change on to the others.

use tagring_spec::PostUri;

use crate::queue::Job;
use crate::read::{Post, Tags};
use crate::store::{Db, Json, Sql, Text};
use crate::time::Millis;

pub(crate) struct Row {
    pub(crate) author: String,
    written: Millis,
    pub(crate) revision: i64,
    pub(crate) tags: Tags,
    pub(crate) wanted: Tags,
    pub(crate) first_seen: Millis,
}

pub(crate) fn row(db: &Db, uri: &PostUri) -> Sql<Option<Row>> {
    let sql = "SELECT author, written, revision, tags, wanted, first_seen FROM posts WHERE uri = ?";
    let found = db.one(sql, [uri.as_str()])?;
    Ok(found.map(|(author, written, revision, Json(tags), Json(wanted), first_seen)| Row {
        author,
        written,
        revision,
        tags,
        wanted,
        first_seen,
    }))
}

/// Servers retry, so activities come in any order. One that may be out of date is not believed:
/// the origin is asked.
pub(crate) fn created(db: &Db, post: &Post) -> Sql {
    match row(db, &post.uri)? {
        Some(_) => db.enqueue(Job::Fetch(post.uri.clone())),
        None => found(db, post),
    }
}

/// An edit's time does not show that it came after a refusal, nor which of two with one time is the
/// later. So only the origin can list a post that is not listed, or add a tag at the same time.
pub(crate) fn edited(db: &Db, post: &Post) -> Sql {
    remember(db, &post.uri, &post.author)?;
    let is_believed = row(db, &post.uri)?.is_some_and(|row| {
        let adds = db.settings.admit(post).is_ok_and(|tags| !tags.is_subset(&row.tags));
        let may_add = post.written > row.written && !row.tags.is_empty();
        post.author == row.author && post.written >= row.written && (may_add || !adds)
    });
    if is_believed { found(db, post) } else { db.enqueue(Job::Fetch(post.uri.clone())) }
}

pub(crate) fn deleted(db: &Db, uri: &PostUri, actor: &str) -> Sql {
    if row(db, uri)?.is_some_and(|row| row.author != actor) {
        return db.enqueue(Job::Fetch(uri.clone()));
    }
    remember(db, uri, actor)?;
    // No edit is newer than a deletion.
    db.run("UPDATE posts SET written = ? WHERE uri = ?", (Millis::MAX, uri.as_str()))?;
    db.cancel(&Job::Fetch(uri.clone()))?;
    withdraw(db, uri, "the post was deleted")
}

/// Takes all of an author's posts off the ring.
pub(crate) fn withdraw_author(db: &Db, author: &str, why: &str) -> Sql {
    listed_by(db, author)?.iter().try_for_each(|uri| withdraw(db, uri, why))
}

pub(crate) fn listed_by(db: &Db, author: &str) -> Sql<Vec<PostUri>> {
    let rows = db.all("SELECT uri FROM posts WHERE author = ? AND tags != '[]'", [author])?;
    Ok(rows.into_iter().map(|(Text(uri),)| uri).collect())
}

/// Takes a post off the ring, and stops looking at it.
pub(crate) fn withdraw(db: &Db, uri: &PostUri, why: &str) -> Sql {
    db.cancel(&Job::Recheck(uri.clone()))?;
    refuse(db, uri, why)
}

/// Acts on the current version of a post.
pub(crate) fn found(db: &Db, post: &Post) -> Sql {
    let admitted = db.settings.admit(post);
    if admitted.is_ok() {
        remember(db, &post.uri, &post.author)?;
    }
    db.run(
        "UPDATE posts SET author = ?, written = ? WHERE uri = ?",
        (&post.author, post.written, post.uri.as_str()),
    )?;
    match admitted {
        Ok(tags) => set_tags(db, &post.uri, tags),
        Err(why) => refuse(db, &post.uri, &why),
    }
}

fn remember(db: &Db, uri: &PostUri, author: &str) -> Sql {
    db.run(
        "INSERT OR IGNORE INTO posts (uri, author, written, first_seen, changed) VALUES (?, ?, 0, ?3, ?3)",
        (uri.as_str(), author, db.now),
    )
    .map(drop)
}

pub(crate) fn refuse(db: &Db, uri: &PostUri, why: &str) -> Sql {
    let was_listed = row(db, uri)?.is_some_and(|row| !row.wanted.is_empty());
    db.note(
        uri.as_str(),
        &format!("{}: {why}", if was_listed { "retracted" } else { "not listed" }),
    )?;
    set_tags(db, uri, &Tags::new())
}

/// Tags that are gone are retracted at once. New ones wait for the author's consent.
fn set_tags(db: &Db, uri: &PostUri, tags: &Tags) -> Sql {
    let Some(row) = row(db, uri)? else { return Ok(()) };
    let wanted: Tags = row.wanted.intersection(tags).cloned().collect();
    db.run(
        "UPDATE posts SET tags = ?1, wanted = ?2, revision = revision + 1,
             changed = iif(tags = ?1, changed, ?3) WHERE uri = ?4",
        (Json(tags), Json(&wanted), db.now, uri.as_str()),
    )?;
    if wanted != row.wanted {
        db.enqueue(Job::List(uri.clone()))?;
    }
    if wanted != *tags {
        db.enqueue(Job::Consent(uri.clone()))?;
    }
    Ok(())
}

//! A post: who wrote it, for whom, and under which hashtags.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use tagring_spec::{PostUri, Tag};

use super::json::{each, first, has_public, id, is, texts};
use crate::time::Millis;
use crate::urls::same_origin;

pub(super) const KINDS: &[&str] =
    &["Note", "Article", "Page", "Question", "Video", "Audio", "Image", "Event", "Document"];

pub(crate) type Tags = BTreeSet<Tag>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Post {
    pub(crate) uri: PostUri,
    pub(crate) author: String,
    pub(crate) audience: Audience,
    pub(crate) tags: Tags,
    /// Whether anybody may boost it without asking.
    pub(crate) may_boost: bool,
    /// By the server's clock; 0 if it does not say.
    pub(crate) published: Millis,
    /// When this version was written, by the server's clock; 0 if it does not say.
    pub(crate) written: Millis,
}

/// Whom a post is for. Public in `cc` alone means unlisted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    Public,
    Unlisted,
    Private,
}

impl Post {
    pub(crate) fn read(object: &Value) -> Result<Self, String> {
        if !is(object, KINDS) {
            return Err("it is not a post".into());
        }
        let uri = uri(object)?;
        // PeerTube names a video's channel beside its author.
        let named = each(&object["attributedTo"]);
        let author = named.iter().find(|one| !is(one, &["Group"])).or(named.first());
        let author = author.and_then(id).ok_or("the post names no author")?;
        if !same_origin(&author, uri.as_str()) {
            return Err("the post's author is on another server than the post".into());
        }
        let published = time(&object["published"]).unwrap_or(0);
        Ok(Self {
            uri,
            author,
            audience: audience(object),
            tags: hashtags(object),
            may_boost: may_boost(object),
            published,
            written: time(&object["updated"]).unwrap_or(published),
        })
    }

    /// Reads what the origin answered for `uri`, which must be that very post.
    pub(crate) fn at(uri: &PostUri, object: &Value) -> Result<Self, String> {
        match Self::read(object)? {
            post if post.uri == *uri => Ok(post),
            other => Err(format!("its origin answers with another post, {}", other.uri)),
        }
    }

    /// The tags, if the post is for the public to see and to boost, and has any.
    pub(crate) fn public_tags(&self) -> Result<&Tags, String> {
        match self.audience {
            Audience::Unlisted => Err("the post is unlisted: Public is only in cc".into()),
            Audience::Private => Err("the post is private: Public is not in to".into()),
            Audience::Public if self.tags.is_empty() => Err("the post has no hashtags".into()),
            Audience::Public if !self.may_boost => {
                Err("the post's `interactionPolicy` does not let everybody boost it".into())
            }
            Audience::Public => Ok(&self.tags),
        }
    }
}

pub(super) fn uri(object: &Value) -> Result<PostUri, String> {
    let id = id(object).ok_or("the object has no id of at most 2048 bytes")?;
    id.parse::<PostUri>().map_err(|problem| problem.detail)
}

fn audience(object: &Value) -> Audience {
    if has_public(&object["to"]) {
        Audience::Public
    } else if has_public(&object["cc"]) {
        Audience::Unlisted
    } else {
        Audience::Private
    }
}

fn time(value: &Value) -> Option<Millis> {
    let time = chrono::DateTime::parse_from_rfc3339(first(value).as_str()?).ok()?;
    Some(time.timestamp_millis())
}

/// GoToSocial's `canAnnounce`. No rule allows it, and one that is only named cannot be read.
fn may_boost(post: &Value) -> bool {
    let allows = |rule: &Value| {
        // `always` and `approvalRequired` are the earlier names.
        let free = [&rule["automaticApproval"], &rule["always"]];
        let is_empty = rule.as_object().is_some_and(|rule| rule.is_empty());
        let is_free = free.iter().any(|who| has_public(who))
            && free.iter().all(|who| who.is_null() || has_public(who));
        let must_ask = has_public(&rule["manualApproval"]) || has_public(&rule["approvalRequired"]);
        is_empty || (is_free && !must_ask)
    };
    each(&post["interactionPolicy"]).iter().all(|policy| match each(&policy["canAnnounce"]) {
        [] => {
            policy.as_object().is_some_and(|policy| policy.len() > 1 || !policy.contains_key("id"))
        }
        rules => rules.iter().all(allows),
    })
}

/// The normal form of each hashtag that has one.
pub(super) fn hashtags(object: &Value) -> Tags {
    let entries = each(&object["tag"]).iter().filter(|entry| is(entry, &["Hashtag"]));
    let names = entries.flat_map(|entry| texts(&entry["name"]));
    names.filter_map(|name| Tag::normalise(name).ok()).collect()
}

//! What an activity asks of the bridge.

use serde_json::Value;
use tagring_spec::PostUri;

use super::json::{each, first, id, is, kind, spelt_id};
use super::post::{self, Post, uri};
use super::profile;

const KINDS: &[&str] =
    &["Create", "Update", "Delete", "Announce", "Follow", "Undo", "Accept", "Reject"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) actor: Option<String>,
    /// The ID that a person would ask about: the post's if there is one.
    pub(crate) subject: Option<String>,
    pub(crate) deed: Deed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    Create(Post),
    Edit(Post),
    /// Only the origin can say what this post is now.
    Fetch(PostUri),
    Delete(PostUri),
    DeleteAccount,
    EditProfile,
    Follow(Follow),
    /// Names the Follow, what it followed, or both.
    Unfollow {
        id: Option<String>,
        object: Option<String>,
    },
    /// The answer to a Follow of ours.
    Answer {
        accepted: bool,
    },
    Ignore(String),
}

/// Its IDs are as they came, since the Accept repeats them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Follow {
    pub(crate) id: String,
    pub(crate) actor: String,
    pub(crate) object: String,
}

impl Activity {
    /// Reads an activity, or a bare object as if it had been created.
    pub(crate) fn read(document: &Value) -> Self {
        let actor = id(&document["actor"]);
        let deed = deed(document, actor.as_deref()).unwrap_or_else(Deed::Ignore);
        let subject = match &deed {
            Deed::Create(Post { uri, .. })
            | Deed::Edit(Post { uri, .. })
            | Deed::Fetch(uri)
            | Deed::Delete(uri) => Some(uri.to_string()),
            Deed::Ignore(_) if is(document, &["Create", "Announce"]) => id(&document["object"]),
            Deed::Ignore(_) => id(document),
            _ => actor.clone(),
        };
        Self { actor, subject, deed }
    }
}

fn deed(activity: &Value, actor: Option<&str>) -> Result<Deed, String> {
    let Some(verb) = kind(activity, KINDS) else { return bare(activity) };
    let actor = actor.ok_or("the activity names no actor")?;
    let object = first(&activity["object"]);
    let about_itself = id(object).as_deref() == Some(actor);
    let is_untyped = each(&object["type"]).is_empty();
    Ok(match verb {
        "Update" if about_itself => Deed::EditProfile,
        "Delete" if about_itself => Deed::DeleteAccount,
        "Delete" => Deed::Delete(uri(object)?),
        "Update" if is(object, &["Tombstone"]) => Deed::Delete(uri(object)?),
        "Create" | "Update" if is_untyped => Deed::Fetch(uri(object)?),
        "Create" | "Update" => match Post::read(object)? {
            post if post.author != actor => Deed::Fetch(post.uri),
            post if verb == "Create" => Deed::Create(post),
            post => Deed::Edit(post),
        },
        "Announce" => announced(object)?,
        "Follow" => Deed::Follow(Follow {
            actor: spelt_id(&activity["actor"]).unwrap_or_default(),
            id: spelt_id(activity).ok_or("the Follow has no id, so it cannot be accepted")?,
            object: spelt_id(object).ok_or("the Follow has no object")?,
        }),
        "Undo" if is(object, &["Follow"]) || (is_untyped && id(object).is_some()) => {
            Deed::Unfollow { id: id(object), object: id(&object["object"]) }
        }
        "Undo" => return Err("it undoes something other than a Follow".into()),
        _ => Deed::Answer { accepted: verb == "Accept" },
    })
}

/// What an Announce embeds is hearsay: enough to pass a post over, but not to list it.
fn announced(object: &Value) -> Result<Deed, String> {
    if is(object, &["Create", "Update", "Delete"]) {
        return Ok(Deed::Fetch(uri(first(&object["object"]))?));
    }
    if is(object, post::KINDS) && !object["to"].is_null() {
        Post::read(object)?.public_tags()?;
    } else if !is(object, post::KINDS) && !each(&object["type"]).is_empty() {
        return Err("it announces something other than a post".into());
    }
    Ok(Deed::Fetch(uri(object)?))
}

fn bare(object: &Value) -> Result<Deed, String> {
    if is(object, post::KINDS) {
        Post::read(object).map(Deed::Create)
    } else if is(object, &["Tombstone"]) {
        uri(object).map(Deed::Delete)
    } else if is(object, profile::KINDS) {
        Err("it is an actor, not a post".into())
    } else {
        Err(match first(&object["type"]).as_str() {
            Some(name) => format!("the bridge has no use for a {name:.40}"),
            None => "it has no type".into(),
        })
    }
}

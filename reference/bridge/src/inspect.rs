//! What the bridge would do with an activity or object. It is offline, and takes the signature and
//! the author's consent as given.

use serde::Serialize;
use tagring_spec::Tag;

use crate::error::printable;
use crate::names::Local;
use crate::policy;
pub use crate::read::Audience;
use crate::read::{self, Activity, Deed, Follow, Post};
use crate::settings::{Blocks, DEFAULT_MAX_TAGS, Settings};
use crate::urls::same_origin;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inspection {
    pub action: Action,
    /// The tags that would be published, followed or unfollowed, in normal form.
    pub tags: Vec<Tag>,
    pub reason: String,
    /// Of the post, if the document holds one.
    pub audience: Option<Audience>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Publish,
    Retract,
    Fetch,
    Follow,
    Unfollow,
    Ignore,
}

/// Without settings, every server counts as the operator's own, and nothing is blocked.
pub fn inspect(text: &[u8], settings: Option<&Settings>) -> Result<Inspection, String> {
    if text.len() > tagring_spec::limits::MAX_BODY {
        return Err(format!("it is over {} bytes", tagring_spec::limits::MAX_BODY));
    }
    let document = read::parse(text).map_err(|fault| format!("it is {fault}"))?;
    if !document.is_object() {
        return Err("it is not a JSON object".into());
    }
    let activity = Activity::read(&document);
    let audience = match &activity.deed {
        Deed::Create(post) | Deed::Edit(post) => Some(post.audience),
        _ => None,
    };
    let (action, tags, reason) = match settings.and_then(|settings| barred(settings, &activity)) {
        Some(why) => (Action::Ignore, Vec::new(), why),
        None => decide(&activity.deed, settings),
    };
    Ok(Inspection { action, tags, reason: printable(&reason), audience })
}

fn barred(settings: &Settings, activity: &Activity) -> Option<String> {
    let subject = activity.subject.as_deref()?;
    match &activity.deed {
        Deed::Create(_) | Deed::Edit(_) | Deed::Fetch(_) | Deed::Delete(_) => {
            let sender = activity.actor.as_deref().unwrap_or(subject);
            if !same_origin(sender, subject) {
                return Some("the post is on another server than the sender".into());
            }
            (!settings.is_own(subject)).then(|| "the post's server is not in `servers`".into())
        }
        Deed::Follow(Follow { object, .. }) => match Local::of_url(&settings.url, object) {
            Some(local) => settings.bars_follow(subject, &local),
            None => Some(format!("{object} is no actor of the bridge at {}", settings.url)),
        },
        _ => settings.bars_server(subject),
    }
}

fn decide(deed: &Deed, settings: Option<&Settings>) -> (Action, Vec<Tag>, String) {
    let plain = |action, reason: &str| (action, Vec::new(), reason.to_owned());
    let post = |post: &Post, otherwise, addition: &str| {
        let admitted = match settings {
            Some(settings) => settings.admit(post),
            None => policy::admit(DEFAULT_MAX_TAGS, &Blocks::default(), post),
        };
        match admitted {
            Ok(tags) => (
                Action::Publish,
                tags.iter().cloned().collect(),
                "the post is public, and has hashtags".into(),
            ),
            Err(why) => plain(otherwise, &(why + addition)),
        }
    };
    let follow =
        |action, verb: &str, object: Option<&str>| match object.map(|o| (o, Local::of_path(o))) {
            Some((_, Some(Local::Tag { tag, .. }))) => {
                (action, vec![tag.clone()], format!("it {verb} #{tag}"))
            }
            Some((_, Some(Local::Relay))) => plain(action, &format!("it {verb} the relay")),
            Some((object, None)) => plain(
                action,
                &format!("it {verb} {object}, which has not the form of a bridge's actor"),
            ),
            None => plain(action, "it undoes a Follow, if it names one that the bridge knows"),
        };
    match deed {
        Deed::Create(created) => post(created, Action::Ignore, ""),
        Deed::Edit(edited) => post(edited, Action::Retract, "; any tags from before this edit go"),
        Deed::Fetch(uri) => plain(Action::Fetch, &format!("only its origin can say what {uri} is")),
        Deed::Delete(uri) => {
            plain(Action::Retract, &format!("{uri} was deleted, so the tags remembered for it go"))
        }
        Deed::DeleteAccount => {
            plain(Action::Retract, "the account was deleted, so all its posts go")
        }
        Deed::EditProfile => {
            plain(Action::Fetch, "the profile has changed, and with it perhaps the consent")
        }
        Deed::Follow(Follow { object, .. }) => follow(Action::Follow, "follows", Some(object)),
        Deed::Unfollow { object, .. } => {
            follow(Action::Unfollow, "stops following", object.as_deref())
        }
        Deed::Answer { .. } => {
            plain(Action::Ignore, "it answers a Follow; `doctor` shows the answer")
        }
        Deed::Ignore(why) => plain(Action::Ignore, why),
    }
}

//! The ActivityStreams documents that the bridge serves and sends.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tagring_spec::{Id, PostUri};

use crate::names::Local;
use crate::read::PUBLIC;
use crate::settings::Origin;
use crate::time::Millis;

pub(crate) const MEDIA_TYPE: &str = "application/activity+json";
pub(crate) const CONTEXT: &str = "https://www.w3.org/ns/activitystreams";

/// An activity that waits for delivery. Its document is the same at each attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Accept { follow: String, actor: String, object: String },
    Follow { actor: String, since: Millis },
    Unfollow { actor: String, since: Millis },
    Announce(Boost),
    Undo(Boost),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Boost {
    pub(crate) uri: PostUri,
    /// Of the record that listed the post.
    pub(crate) version: Millis,
    /// Of the post, or 0. Its server's clock may be ahead of the node's.
    #[serde(default)]
    pub(crate) published: Millis,
}

impl Message {
    pub(crate) fn document(&self, base: &Origin, sender: &Local) -> Value {
        in_context(self.activity(&sender.id(base)))
    }

    /// The document without `@context`, as it is embedded in another.
    pub(crate) fn activity(&self, sender: &str) -> Value {
        let digest = |text: &str| Id::hash(&[text.as_bytes()]);
        match self.clone() {
            Self::Accept { follow, actor, object } => json!({
                "id": format!("{sender}/accepts/{}", digest(&follow)),
                "type": "Accept",
                "actor": sender,
                "to": [actor],
                "object": { "id": follow, "type": "Follow", "actor": actor, "object": object },
            }),
            Self::Follow { actor, since } => json!({
                "id": format!("{sender}/follows/{}/{since}", digest(&actor)),
                "type": "Follow",
                "actor": sender,
                "to": [actor],
                "object": actor,
            }),
            Self::Announce(Boost { uri, version, published }) => json!({
                "id": format!("{sender}/announces/{}/{version}", uri.uri_hash()),
                "type": "Announce",
                "actor": sender,
                // Misskey drops a boost that is dated before its post, by however little.
                "published": chrono::DateTime::from_timestamp_millis(version.max(published))
                    .map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)),
                "to": [PUBLIC],
                "cc": [format!("{sender}/followers")],
                "object": uri,
            }),
            Self::Unfollow { actor, since } => undo(Self::Follow { actor, since }.activity(sender)),
            Self::Undo(boost) => undo(Self::Announce(boost).activity(sender)),
        }
    }
}

fn undo(activity: Value) -> Value {
    json!({
        "id": format!("{}/undo", activity["id"].as_str().unwrap_or_default()),
        "type": "Undo",
        "actor": activity["actor"],
        "to": activity["to"],
        "object": activity,
    })
}

pub(crate) fn in_context(mut document: Value) -> Value {
    document["@context"] = CONTEXT.into();
    document
}

pub(crate) fn actor(base: &Origin, actor: &Local, public_pem: &str) -> Value {
    let id = actor.id(base);
    let (kind, name, summary) = match actor {
        Local::Relay => {
            ("Application", "Hashtag relay".into(), "Shares public posts by hashtag.".into())
        }
        Local::Tag { spelling, .. } => {
            let name = format!("#{}", spelling.trim_start_matches(['#', '＃']));
            let html = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            ("Service", name, format!("Boosts public posts tagged {html}."))
        }
    };
    let mut document = json!({
        "@context": [CONTEXT, "https://w3id.org/security/v1",
            { "manuallyApprovesFollowers": "as:manuallyApprovesFollowers" }],
        "id": id,
        "type": kind,
        "preferredUsername": actor.username(),
        "name": name,
        "summary": format!("<p>{summary}</p>"),
        "url": id,
        "inbox": actor.inbox(base),
        "outbox": format!("{id}/outbox"),
        "endpoints": { "sharedInbox": Local::Relay.inbox(base) },
        "manuallyApprovesFollowers": false,
        "publicKey": { "id": actor.key_id(base), "owner": id, "publicKeyPem": public_pem },
    });
    // Friendica takes an actor for a relay if it has neither.
    if *actor != Local::Relay {
        for collection in ["followers", "following"] {
            document[collection] = format!("{id}/{collection}").into();
        }
    }
    document
}

/// GoToSocial wants the name that it asked for as the subject. Mastodon takes that too, and goes on
/// to the username in the actor's document.
pub(crate) fn webfinger(base: &Origin, actor: &Local, name: &str) -> Value {
    let id = actor.id(base);
    json!({
        "subject": format!("acct:{name}@{}", base.authority()),
        "aliases": [id],
        "links": [{ "rel": "self", "type": MEDIA_TYPE, "href": id }],
    })
}

//! The bridge's own actors, and their URLs and usernames.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tagring_spec::{Id, Tag};

use crate::read::is_public;
use crate::settings::Origin;
use crate::urls::same_origin;

/// No normal form has a dot, so none of these is a tag's own name.
const RELAY: &str = "tags.relay";
const ENCODED: &str = "u.";
const DIGEST: &str = "h.";
/// Misskey takes no longer one.
const MAX_USERNAME: usize = 128;
/// Holds any normal form: 128 code points of 4 bytes.
const MAX_SPELLING: usize = 512;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Local {
    Relay,
    /// Each spelling of a tag is an actor, since a Follow must be accepted by the actor it names.
    Tag {
        spelling: String,
        tag: Tag,
    },
}

impl Local {
    pub(crate) fn spelt(spelling: &str) -> Option<Self> {
        let fits = spelling.len() <= MAX_SPELLING && !spelling.contains(char::is_control);
        let tag = fits.then(|| Tag::normalise(spelling).ok())??;
        Some(Self::Tag { spelling: spelling.to_owned(), tag })
    }

    /// The actor that a Follow's object names, on whichever host.
    pub(crate) fn of_path(object: &str) -> Option<Self> {
        if is_public(object) {
            return Some(Self::Relay);
        }
        match url::Url::parse(object).ok()?.path_segments()?.collect::<Vec<_>>()[..] {
            ["actor"] => Some(Self::Relay),
            ["tags", name] => Self::spelt(&percent_decode_str(name).decode_utf8().ok()?),
            _ => None,
        }
    }

    /// The actor that a Follow's object names, if it is this bridge's.
    pub(crate) fn of_url(base: &Origin, object: &str) -> Option<Self> {
        Self::of_path(object).filter(|_| is_public(object) || same_origin(&base.0, object))
    }

    /// The actor with this username, unless that is a digest. What people type leads to the tag's
    /// normal form if that is ASCII. Any other may be a misspelling, as हिनदी is of हिन्दी.
    pub(crate) fn of_username(name: &str) -> Option<Self> {
        let lower = name.to_ascii_lowercase();
        if lower == RELAY {
            return Some(Self::Relay);
        }
        let decode = |digits| String::from_utf8(hex::decode(digits).ok()?).ok();
        if let Some(spelling) = lower.strip_prefix(ENCODED).and_then(decode) {
            return Self::spelt(&spelling);
        }
        if lower.strip_prefix(DIGEST).is_some_and(|digits| digits.parse::<Id>().is_ok()) {
            return None;
        }
        let (tag, typed) = (Tag::normalise(name).ok()?, name.to_lowercase());
        let as_typed = Self::spelt(&typed).filter(|actor| actor.tag() == Some(&tag));
        as_typed.filter(|_| !tag.as_str().is_ascii()).or_else(|| Self::spelt(tag.as_str()))
    }

    /// Mastodon takes only ASCII here, and ignores case.
    pub(crate) fn username(&self) -> String {
        match self {
            Self::Relay => RELAY.to_owned(),
            Self::Tag { spelling, tag } if spelling == tag.as_str() && spelling.is_ascii() => {
                spelling.clone()
            }
            Self::Tag { spelling, .. } if ENCODED.len() + 2 * spelling.len() <= MAX_USERNAME => {
                format!("{ENCODED}{}", hex::encode(spelling))
            }
            Self::Tag { spelling, .. } => format!("{DIGEST}{}", Id::hash(&[spelling.as_bytes()])),
        }
    }

    pub(crate) fn has_digest_name(&self) -> bool {
        self.username().starts_with(DIGEST)
    }

    pub(crate) fn id(&self, base: &Origin) -> String {
        match self {
            Self::Relay => format!("{base}/actor"),
            Self::Tag { spelling, .. } => format!("{base}/tags/{}", escape(spelling)),
        }
    }

    pub(crate) fn key_id(&self, base: &Origin) -> String {
        format!("{}#main-key", self.id(base))
    }

    /// Mastodon takes an Announce for a relay's, and shows no boost, if its actor's inbox is the
    /// relay URL. So only the relay has that one.
    pub(crate) fn inbox(&self, base: &Origin) -> String {
        match self {
            Self::Relay => format!("{base}/inbox"),
            Self::Tag { .. } => format!("{}/inbox", self.id(base)),
        }
    }

    pub(crate) fn tag(&self) -> Option<&Tag> {
        match self {
            Self::Relay => None,
            Self::Tag { tag, .. } => Some(tag),
        }
    }
}

pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::read::seeded())]

        #[test]
        fn a_url_and_a_username_lead_back_to_their_actor(spelling in "\\PC{1,40}|[a-zA-Z0-9._-]{1,8}") {
            let base: Origin = "tags.example".parse().unwrap();
            for actor in Local::spelt(&spelling).into_iter().chain([Local::Relay]) {
                let name = actor.username();
                prop_assert!(name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.')));
                prop_assert!(name.len() <= 128);
                let found = Local::of_username(&name.to_uppercase());
                prop_assert_eq!(found.as_ref(), Some(&actor).filter(|actor| !actor.has_digest_name()));
                prop_assert_eq!(Local::of_url(&base, &actor.id(&base)), Some(actor));
            }
        }
    }

    #[test]
    fn another_host_s_actor_is_not_ours() {
        let base: Origin = "tags.example".parse().unwrap();
        assert_eq!(Local::of_url(&base, "https://other.example/tags/cats"), None);
    }
}

//! Error codes and the RFC 9457 documents that carry them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The media type of a [`Problem`].
pub const MEDIA_TYPE: &str = "application/problem+json";

macro_rules! codes {
    ($($(#[doc = $doc:literal])* $variant:ident = $name:literal $status:literal,)*) => {
        /// Why something was refused. The names are permanent.
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(remote = "Self")]
        #[schemars(rename = "Code")]
        pub enum Code {
            $($(#[doc = $doc])* #[serde(rename = $name)] $variant,)*
        }

        crate::text::json_names!(Code);

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name on the wire.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The HTTP status that goes with this code.
            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status),* }
            }
        }
    };
}

codes! {
    /// The body or a parameter does not have the form that the operation requires.
    Malformed = "malformed" 400,
    /// The typed hashtag has no normal form.
    BadTag = "bad_tag" 400,
    /// The text is not a post URI.
    BadUri = "bad_uri" 400,
    /// The address belongs to no net.
    BadAddress = "bad_address" 400,
    /// The node did not issue this cursor.
    BadCursor = "bad_cursor" 400,
    /// The request was signed for another network.
    WrongNetwork = "wrong_network" 400,
    /// A signature or content digest is missing, ill-formed or wrong.
    BadSignature = "bad_signature" 400,
    /// The request's signature is too old or too new.
    Stale = "stale" 400,
    /// The request's nonce was used before.
    Replayed = "replayed" 400,
    /// The record has expired.
    Expired = "expired" 400,
    /// The record's version lies too far ahead of the clock.
    FromFuture = "from_future" 400,
    /// The local API's bearer token is missing or wrong.
    BadToken = "bad_token" 401,
    /// The claimed node does not list the key that signed.
    UnknownKey = "unknown_key" 403,
    /// The claimed node could not be asked for its keys.
    Unconfirmed = "unconfirmed" 403,
    /// A claimed ID, index, address or URL does not hold.
    BadIdentity = "bad_identity" 403,
    /// The origin may not speak for this URI, or the sender is not the record's origin.
    WrongOrigin = "wrong_origin" 403,
    /// The node's operator blocks the domain or the tag.
    Blocked = "blocked" 403,
    /// There is no such operation.
    NotFound = "not_found" 404,
    /// The node has published no such post.
    UnknownPost = "unknown_post" 404,
    /// The node does not serve that ring, or has not joined it at that position.
    NotMember = "not_member" 409,
    /// The node does not count itself a holder of the record.
    NotHolder = "not_holder" 409,
    /// The node has no subscription to the record's tag.
    NotSubscribed = "not_subscribed" 409,
    /// The request names a split level other than the one in force.
    WrongLevel = "wrong_level" 409,
    /// The body, or a list in it, is over its limit.
    TooLarge = "too_large" 413,
    /// A queue is full, or a rate is exceeded; the same request may succeed later.
    Busy = "busy" 429,
    /// The node could not reach the peers that it needed.
    Unavailable = "unavailable" 503,
    /// The node has no room for the record now.
    Full = "full" 507,
}

impl Code {
    /// A problem with this code, and a sentence that names the cause.
    pub fn because(self, detail: impl Into<String>) -> Problem {
        Problem { code: self, status: self.status(), detail: detail.into() }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A refusal, as an RFC 9457 problem document.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, thiserror::Error,
)]
#[error("{detail} ({code})")]
pub struct Problem {
    pub code: Code,
    /// The response's HTTP status.
    pub status: u16,
    /// The cause, for people. Its wording is free.
    #[serde(default)]
    pub detail: String,
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        // serde quotes the offending value, which a peer can make as long as a whole body.
        Code::Malformed.because(error.to_string().chars().take(300).collect::<String>())
    }
}

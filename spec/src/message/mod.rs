//! The requests between nodes and their replies.

mod bodies;
mod validate;

pub use bodies::*;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{Code, NodeRef, Problem, Record, Split};

/// Reads a body that must be a JSON object; serde alone would also read a struct from an array.
pub fn parse_object<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Code::Malformed.because("the body is not a JSON object"));
    }
    // serde_json would not look at the bytes of a field that it skips.
    let text =
        str::from_utf8(body).map_err(|_| Code::Malformed.because("the body is not UTF-8"))?;
    Ok(serde_json::from_str(text)?)
}

/// Read apart from the operation's fields. To read an [`Envelope`], serde would first copy the whole body.
#[derive(Deserialize)]
struct Sender {
    from: NodeRef,
}

/// A request's body: its sender beside the operation's own fields.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Envelope<T> {
    from: NodeRef,
    #[serde(flatten)]
    body: T,
}

macro_rules! operations {
    ($($name:literal $variant:ident($body:ident) -> $reply:ident: $summary:literal,)*) => {
        /// Something that one node asks of another, by `POST {url}/v1/{name}`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(remote = "Self")]
        #[schemars(rename = "Operation")]
        pub enum Operation {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        crate::text::json_names!(Operation);

        /// A request, without its sender.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Request {
            $(#[doc = $summary] $variant($body),)*
        }

        impl Operation {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The last segment of the operation's path.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }

            /// Reads a request's body. [`Request::validate`] checks the rest.
            pub fn parse_request(self, body: &[u8]) -> Result<(NodeRef, Request), Problem> {
                let Sender { from } = parse_object(body)?;
                match self { $(Self::$variant => Ok((from, Request::$variant(parse_object(body)?)))),* }
            }

            /// Reads the body of a 200 response. [`Reply::validate`] checks the rest.
            pub fn parse_reply(self, body: &[u8]) -> Result<Reply, Problem> {
                match self { $(Self::$variant => Ok(Reply::$reply(parse_object(body)?))),* }
            }

            /// The schemas of the request and of the reply.
            pub(crate) fn schemas(self, generator: &mut SchemaGenerator) -> (Schema, Schema) {
                match self {
                    $(Self::$variant => (
                        generator.subschema_for::<Envelope<$body>>(),
                        generator.subschema_for::<$reply>(),
                    )),*
                }
            }
        }

        impl Request {
            pub fn operation(&self) -> Operation {
                match self { $(Self::$variant(_) => Operation::$variant),* }
            }

            /// The body that `from` sends.
            pub fn to_body(&self, from: &NodeRef) -> Vec<u8> {
                let from = from.clone();
                match self { $(Self::$variant(body) => serde_json::to_vec(&Envelope { from, body })),* }
                    .expect("messages have string keys only")
            }
        }

        $(impl From<$body> for Request {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        })*
    };
}

operations! {
    "lookup" Lookup(Lookup) -> Referral: "Ask for the next step towards a key",
    "neighbours" Neighbours(Neighbours) -> Neighbourhood: "Ask a position for its predecessor and successors",
    "notify" Notify(Notify) -> Neighbourhood: "Offer a position a predecessor, and ask for its neighbours",
    "publish" Publish(Publish) -> Results: "Hand posts and retractions to a relay",
    "deliver" Deliver(Deliver) -> Results: "Hand posts and retractions to a subscriber",
    "store" Store(Store) -> Results: "Hand records to a holder",
    "offer" Offer(Offer) -> Results: "Ask a holder which of these record versions it has",
    "compare" Compare(Compare) -> Digests: "Ask a holder for the digests of ranges",
    "alert" Alert(Alert) -> Alerted: "Tell a node that the holders of its records may have changed",
    "history" History(History) -> Page: "Ask a holder for a tag's records, newest first",
    "changes" Changes(Changes) -> Arrivals: "Ask a holder for a tag's records in its order of arrival",
    "fetch" Fetch(Fetch) -> Found: "Ask a holder for records by ID",
    "split" Split(SplitRequest) -> Holding: "Tell a node of a tag's split, and ask for its own",
    "load" Load(LoadRequest) -> Load: "Ask a node for its load, and for the load of arcs",
    "roster" Roster(RosterRequest) -> RosterPage: "Ask a partner for the entries that have arrived in its roster",
    "forward" Forward(Forward) -> Results: "Give a follower the subscriptions that it is to serve",
    "missed" Missed(Missed) -> Resending: "Ask a relay for batches that have not come",
}

/// The body of a 200 response.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Referral(Referral),
    Neighbourhood(Neighbourhood),
    Results(Results),
    Digests(Digests),
    Page(Page),
    Arrivals(Arrivals),
    Found(Found),
    Holding(Holding),
    Load(Load),
    Alerted(Alerted),
    RosterPage(RosterPage),
    Resending(Resending),
}

impl Operation {
    /// The operation with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|operation| operation.name() == name)
    }

    /// How many timeouts a sender waits: a relay answers only after it has asked others.
    pub fn timeouts(self) -> u32 {
        if self == Self::Publish { 3 } else { 1 }
    }
}

impl Request {
    /// The records that the request carries.
    pub fn records(&self) -> &[Record] {
        match self {
            Self::Publish(Publish { records, .. })
            | Self::Deliver(Deliver { records, .. })
            | Self::Forward(Forward { subscriptions: records, .. })
            | Self::Store(Store { records, .. }) => records,
            _ => &[],
        }
    }

    /// How many results the reply has: one for each record or entry.
    pub fn items(&self) -> usize {
        match self {
            Self::Offer(offer) => offer.entries.len(),
            other => other.records().len(),
        }
    }
}

impl Reply {
    /// The records that the reply carries.
    pub fn records(&self) -> &[Record] {
        match self {
            Self::Page(Page { records, .. })
            | Self::Arrivals(Arrivals { records, .. })
            | Self::Found(Found { records }) => records,
            _ => &[],
        }
    }

    /// The split that the reply carries.
    pub fn split(&self) -> Option<Split> {
        match self {
            Self::Page(Page { split, .. })
            | Self::Arrivals(Arrivals { split, .. })
            | Self::Holding(Holding { split, .. }) => *split,
            _ => None,
        }
    }
}

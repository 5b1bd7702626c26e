//! The HTTP API between a node and the application beside it (chapter "Local API").

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BATCH, MAX_TAGS_PER_CALL, MAX_WAIT};
use crate::text::bodies;
use crate::text::or_empty;
use crate::{BaseUrl, Domain, Id, Millis, Peer, PostUri, Ring, Split, Tag};

/// The number of posts or events in a page when the call names no limit.
pub const DEFAULT_LIMIT: usize = 100;

bodies! {
    /// Lists a post under tags.
    pub struct PublishCall {
        pub uri: String,
        /// As typed; the node normalises them.
        #[schemars(length(min = 1, max = MAX_TAGS_PER_CALL))]
        pub tags: Vec<String>,
    }

    /// Takes a post off tags.
    pub struct RetractCall {
        pub uri: String,
        /// As typed. Absent: every tag that this node has listed the post under.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = MAX_TAGS_PER_CALL))]
        pub tags: Option<Vec<String>>,
    }

    /// Asks how far a post's records have come.
    pub struct PostQuery {
        pub uri: String,
    }

    /// The node's newest record for each tag of one post, ordered by tag.
    pub struct Listings {
        pub records: Vec<Listing>,
    }

    /// One of the node's own records about a post.
    pub struct Listing {
        pub tag: Tag,
        pub kind: Kind,
        pub version: Millis,
        pub state: State,
        /// How many distinct hosts acknowledged it in its last attempt.
        #[serde(default)]
        pub copies: u8,
    }

    /// Whether a post was listed under a tag or taken off it.
    #[derive(Copy)]
    #[serde(remote = "Self", rename_all = "snake_case")]
    #[schemars(rename = "Kind")]
    pub enum Kind {
        Post,
        Retraction,
    }

    /// How far a record has come.
    #[derive(Copy)]
    #[serde(remote = "Self", rename_all = "snake_case")]
    #[schemars(rename = "State")]
    pub enum State {
        /// In the origin's outbox, on disk.
        Accepted,
        /// Acknowledged by `copies` distinct hosts.
        Stored,
    }

    /// Names the tags to subscribe to or unsubscribe from.
    pub struct TagsCall {
        /// As typed; the node normalises them.
        #[schemars(length(min = 1, max = MAX_TAGS_PER_CALL))]
        pub tags: Vec<String>,
        /// Lets the answer leave out the subscriptions to other tags.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub only_named: Option<bool>,
    }

    /// The node's subscriptions, ordered by tag.
    pub struct Subscriptions {
        pub subscriptions: Vec<Subscription>,
    }

    /// One tag that the node follows.
    pub struct Subscription {
        pub tag: Tag,
        /// Whether the tag's relays have acknowledged a lease that is still running.
        pub in_force: bool,
    }

    /// Asks for events.
    #[derive(Default)]
    pub struct EventsQuery {
        /// A cursor from an earlier answer, or `now`. Absent: from the oldest event kept.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub after: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = MAX_BATCH))]
        pub limit: Option<usize>,
        /// How long the node may hold the call while there is no event.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(range(max = MAX_WAIT))]
        pub wait_ms: Option<Millis>,
    }

    /// Events, oldest first.
    pub struct Events {
        pub events: Vec<Event>,
        /// Where the next call continues.
        pub cursor: String,
    }

    /// A post or retraction under a subscribed tag.
    pub struct Event {
        /// Continues after this event.
        pub cursor: String,
        pub event: Kind,
        pub tag: Tag,
        /// Null on a retraction of a post that this node never announced.
        pub uri: Option<PostUri>,
        pub uri_hash: Id,
        pub version: Millis,
        pub origin: Domain,
    }

    /// Asks for a page of a tag's history.
    #[derive(Default)]
    pub struct HistoryQuery {
        /// As typed; the node normalises it.
        pub tag: String,
        /// The `next` of the previous page, or a `cursor` from its `deferred`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cursor: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = MAX_BATCH))]
        pub limit: Option<usize>,
        /// Only posts with this version or a higher one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub since: Option<Millis>,
        /// Only posts with a lower version.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub until: Option<Millis>,
    }

    /// A page of a tag's posts, newest first.
    pub struct HistoryPage {
        pub tag: Tag,
        pub posts: Vec<Post>,
        /// The cursor of the next page; null on the last. A page may be empty without being last.
        pub next: Option<String>,
        /// False when posts may be missing from this page.
        pub complete: bool,
        /// The holders whose own posts this page leaves out.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<Deferred>>")]
        pub deferred: Vec<Deferred>,
    }

    /// A holder that has a flood of records which no other holder has.
    pub struct Deferred {
        pub domain: Domain,
        /// Reads on from the start of this page, and defers nobody.
        pub cursor: String,
    }

    /// A post in a tag's history.
    pub struct Post {
        pub uri: PostUri,
        pub version: Millis,
        pub origin: Domain,
    }

    /// Asks for the owner of a raw key.
    pub struct LookupQuery {
        pub ring: Ring,
        pub key: Id,
    }

    /// The position that owns a key.
    pub struct Owner {
        pub owner: Peer,
    }

    /// What a node knows.
    pub struct Status {
        pub domain: Domain,
        pub url: BaseUrl,
        pub positions: Vec<PositionStatus>,
        /// Own records that are accepted and not yet acknowledged by all of their holders.
        pub outbox: u64,
        /// The fewest copies of a post or retraction in the outbox for which an attempt has ended.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub copies: Option<u8>,
        /// Records on disk that the node holds for the rings.
        pub held: Held,
        /// For each ring that the node balances.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<LoadStatus>>")]
        pub loads: Vec<LoadStatus>,
        /// The splits that the node keeps.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<SplitStatus>>")]
        pub splits: Vec<SplitStatus>,
    }

    /// What a node carries on one ring, in bytes; on the relay ring, for a day.
    pub struct LoadStatus {
        pub ring: Ring,
        pub load: u64,
        pub capacity: u64,
    }

    /// How far the tag with this key is split on one ring.
    pub struct SplitStatus {
        pub ring: Ring,
        pub key: Id,
        pub split: Split,
    }

    /// One of the node's positions.
    pub struct PositionStatus {
        pub ring: Ring,
        pub id: Id,
        pub index: u8,
        pub joined: bool,
        pub predecessor: Option<Peer>,
        pub successors: Vec<Peer>,
    }

    /// A count of records for each ring.
    pub struct Held {
        pub relay: u64,
        pub storage: u64,
    }
}

crate::text::json_names!(Kind, State);

impl TagsCall {
    /// A call whose answer has all of the node's subscriptions.
    pub fn of(tags: Vec<String>) -> Self {
        Self { tags, only_named: None }
    }
}

/// A call of the local API.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Publish(PublishCall),
    Retract(RetractCall),
    Post(PostQuery),
    Subscribe(TagsCall),
    Unsubscribe(TagsCall),
    Subscriptions,
    Events(EventsQuery),
    History(HistoryQuery),
    Lookup(LookupQuery),
    Status,
}

/// The body of a 200 response to a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Answer {
    Listings(Listings),
    Subscriptions(Subscriptions),
    Events(Events),
    History(HistoryPage),
    Owner(Owner),
    Status(Status),
}

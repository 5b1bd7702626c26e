//! The fields of each request and reply.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Entry, Have, Range};
use crate::limits::{
    MAX_BATCH, MAX_BATCHES, MAX_CLOSER, MAX_CURSOR, MAX_DEPTH, MAX_GROUP, MAX_INTEGER, MAX_KAPPA,
    MAX_LEVEL, MAX_RANGES, MAX_SUCCESSORS, MAX_WITHOUT,
};
use crate::text::{bodies, json_objects, optional_integer, or_empty, wire_integer};
use crate::{Batch, Code, Id, Millis, Peer, Receipt, Record, Ring, RosterEntry, Split, Tag};

bodies! {
    /// Asks for the next step towards a key.
    pub struct Lookup {
        pub ring: Ring,
        pub key: Id,
    }

    /// What a node knows of the way to a key.
    pub struct Referral {
        /// The node's own position that most closely precedes the key.
        pub at: Peer,
        /// Positions between `at` and the key, nearest to the key first.
        #[schemars(length(max = MAX_CLOSER))]
        pub closer: Vec<Peer>,
        /// The entries of `at`'s successor list at or past the key, in order.
        #[schemars(length(max = MAX_SUCCESSORS))]
        pub beyond: Vec<Peer>,
    }

    /// Asks a position for its predecessor and successors.
    pub struct Neighbours {
        pub ring: Ring,
        /// The ID of the position that is asked.
        pub to: Id,
    }

    /// Offers a position a predecessor.
    pub struct Notify {
        pub ring: Ring,
        /// The ID of the position that is notified.
        pub to: Id,
        /// The sender's position.
        pub peer: Peer,
    }

    /// A position's view of the ring.
    pub struct Neighbourhood {
        pub predecessor: Option<Peer>,
        #[schemars(length(max = MAX_SUCCESSORS))]
        pub successors: Vec<Peer>,
    }

    /// Hands the sender's own posts and retractions to a relay.
    pub struct Publish {
        /// The split level of these records' tags on the relay ring.
        #[schemars(range(max = MAX_LEVEL))]
        pub level: u8,
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
        /// Asks for the holders' receipts, which have to name it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub nonce: Option<Id>,
    }

    /// Hands posts and retractions to a subscriber.
    #[derive(Default)]
    pub struct Deliver {
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
        /// Of the feeds that these records belong to.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<Batch>>", length(max = MAX_BATCHES))]
        pub batches: Vec<Arc<Batch>>,
    }

    /// Gives a follower the subscriptions that it is to serve from now on.
    pub struct Forward {
        pub tag: Tag,
        /// 1 for a forwarder that the relay serves itself.
        #[schemars(range(min = 1, max = MAX_DEPTH))]
        pub depth: u8,
        #[schemars(length(max = MAX_GROUP))]
        pub subscriptions: Vec<Record>,
    }

    /// Asks a relay for batches that have not come.
    pub struct Missed {
        pub tag: Tag,
        /// The sender has had all batches up to this one.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub after: u64,
    }

    /// The reply to `missed`.
    pub struct Resending {}

    /// Hands records to a holder.
    pub struct Store {
        pub ring: Ring,
        #[schemars(range(max = MAX_LEVEL))]
        pub level: u8,
        /// Addresses of hosts that the sender passed over when it chose the receiver.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<IpAddr>>", length(max = MAX_WITHOUT))]
        pub without: Vec<IpAddr>,
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
        /// Unless it is empty: for each record, the nonce under which a receipt is wanted.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<Option<Id>>>", length(max = MAX_BATCH))]
        pub nonces: Vec<Option<Id>>,
    }

    /// Asks a holder which of these record versions it has.
    pub struct Offer {
        pub ring: Ring,
        #[schemars(range(max = MAX_LEVEL))]
        pub level: u8,
        /// Addresses of hosts that the sender passed over when it chose the receiver.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<IpAddr>>", length(max = MAX_WITHOUT))]
        pub without: Vec<IpAddr>,
        #[schemars(length(max = MAX_BATCH))]
        pub entries: Vec<Entry>,
    }

    /// One outcome for each record or entry of the request, in its order.
    #[derive(Default)]
    pub struct Results {
        #[schemars(length(max = MAX_BATCH))]
        pub results: Vec<Outcome>,
        /// With `wrong_level`: the level in force, by the tag's key.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
        #[schemars(with = "Option<BTreeMap<Id, u8>>")]
        pub levels: BTreeMap<Id, u8>,
        /// With `full` or `busy`: how long to wait.
        #[serde(default, deserialize_with = "optional_integer", skip_serializing_if = "Option::is_none")]
        #[schemars(range(max = MAX_INTEGER))]
        pub retry_ms: Option<Millis>,
        /// In reply to a `store` with nonces, or to a `publish` with one.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
        #[schemars(with = "Option<Vec<Receipt>>", length(max = MAX_BATCH))]
        pub receipts: Vec<Receipt>,
        /// In reply to a `deliver` with a batch: whether the node runs the profile `forward`.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "std::ops::Not::not")]
        #[schemars(with = "Option<bool>")]
        pub forwards: bool,
    }

    /// What became of one record or entry.
    #[derive(Copy)]
    #[serde(remote = "Self", rename_all = "snake_case")]
    #[schemars(rename = "Outcome")]
    pub enum Outcome {
        /// Taken. From a holder, this is an acknowledgement.
        Ok,
        /// The holder lacks this version.
        Missing,
        /// Refused, for this reason.
        #[serde(untagged)]
        Refused(Code),
    }

    /// Asks a holder for the digests of ranges.
    pub struct Compare {
        pub ring: Ring,
        /// Only records with this version or a higher one count.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub since: Millis,
        #[schemars(length(max = MAX_RANGES))]
        pub ranges: Vec<Range>,
    }

    /// One digest for each range of the request, in its order.
    pub struct Digests {
        #[schemars(length(max = MAX_RANGES))]
        pub digests: Vec<Digest>,
    }

    /// Tells a node that the holders of its records may have changed.
    pub struct Alert {
        pub ring: Ring,
    }

    /// The reply to an `alert`.
    pub struct Alerted {}

    /// A point in a tag's history, which is ordered by version and then by record ID.
    #[derive(Copy, PartialOrd, Ord)]
    #[serde(remote = "Self")]
    #[schemars(rename = "Mark")]
    pub struct Mark {
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub version: Millis,
        pub id: Id,
    }

    /// Which of a tag's records are asked for.
    pub struct Selection {
        pub tag: Tag,
        /// Only records with this version or a higher one.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub since: Millis,
        /// The most records to return.
        #[schemars(range(min = 1, max = MAX_BATCH))]
        pub limit: usize,
    }

    /// Asks a holder for a tag's records, newest first.
    pub struct History {
        #[serde(flatten)]
        pub selection: Selection,
        /// Only records that sort before this mark.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub before: Option<Mark>,
    }

    /// Posts and retractions, newest first.
    #[derive(Default)]
    pub struct Page {
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
        /// Whether older records follow.
        pub more: bool,
        /// The holder's split for the tag.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub split: Option<Split>,
        /// Whether the holder has lately refused records of the tag for room.
        #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "std::ops::Not::not")]
        #[schemars(with = "Option<bool>")]
        pub full: bool,
    }

    /// Asks a holder for a tag's records in its order of arrival.
    pub struct Changes {
        #[serde(flatten)]
        pub selection: Selection,
        /// From this holder's last reply; absent to start at the beginning.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = MAX_CURSOR))]
        pub cursor: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub have: Option<Box<Have>>,
    }

    /// Posts and retractions, in a holder's order of arrival.
    pub struct Arrivals {
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
        /// Where the next request continues.
        #[schemars(length(max = MAX_CURSOR))]
        pub cursor: String,
        /// Whether later arrivals follow.
        pub more: bool,
        /// The holder's split for the tag.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub split: Option<Split>,
    }

    /// Asks a holder for posts and retractions by record ID.
    pub struct Fetch {
        #[schemars(length(max = MAX_BATCH))]
        pub ids: Vec<Id>,
    }

    /// Those of the records asked for that the holder has.
    pub struct Found {
        #[schemars(length(max = MAX_BATCH))]
        pub records: Vec<Record>,
    }

    /// Tells a node of a tag's split, and asks for its own.
    pub struct SplitRequest {
        pub ring: Ring,
        /// The tag's key `K`.
        pub key: Id,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub split: Option<Split>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub wish: Option<Wish>,
    }

    /// Asks a decider to raise the level.
    #[derive(Copy)]
    #[serde(remote = "Self")]
    #[schemars(rename = "Wish")]
    pub struct Wish {
        /// A shard that the sender holds; below 2^level.
        pub shard: u8,
        /// That shard's load.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub load: u64,
    }

    /// What a node has of one tag.
    pub struct Holding {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub split: Option<Split>,
        /// How many of the tag's records it has on that ring.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub held: u64,
        /// From a node that balances: the load of its largest shard of the tag.
        #[serde(default, deserialize_with = "optional_integer", skip_serializing_if = "Option::is_none")]
        #[schemars(range(max = MAX_INTEGER))]
        pub load: Option<u64>,
    }

    /// Asks a node for its load, and what positions with these IDs would take of it.
    pub struct LoadRequest {
        pub ring: Ring,
        #[schemars(length(max = MAX_KAPPA))]
        pub ids: Vec<Id>,
    }

    /// A node's load on one ring, in bytes; on the relay ring, for a day.
    pub struct Load {
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(min = 1, max = MAX_INTEGER))]
        pub capacity: u64,
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub load: u64,
        /// One for each ID of the request, in its order.
        #[schemars(length(max = MAX_KAPPA), inner(range(max = MAX_INTEGER)))]
        pub arcs: Vec<u64>,
        /// False while these figures are about to change.
        pub settled: bool,
    }

    /// Asks a partner for the entries that have arrived in its roster.
    pub struct RosterRequest {
        /// Only entries with this arrival or a later one.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub since: Millis,
        /// The sender's own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub entry: Option<Box<RosterEntry>>,
    }

    /// Entries of a roster, in order of arrival.
    #[derive(Default)]
    pub struct RosterPage {
        #[schemars(length(max = MAX_BATCH))]
        pub entries: Vec<RosterEntry>,
        /// The `since` that continues after them.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub next: Millis,
        /// Whether later ones follow.
        pub more: bool,
    }
}

impl From<Vec<Outcome>> for Results {
    fn from(results: Vec<Outcome>) -> Self {
        Self { results, ..Self::default() }
    }
}

impl From<Vec<Record>> for Deliver {
    fn from(records: Vec<Record>) -> Self {
        Self { records, batches: Vec::new() }
    }
}

impl Deliver {
    /// How many hashes its batches have in all.
    pub fn hashes(&self) -> usize {
        self.batches.iter().map(|batch| batch.hashes.len()).sum()
    }
}

impl From<&Record> for Mark {
    fn from(record: &Record) -> Self {
        Self { version: record.version, id: record.id() }
    }
}

crate::text::json_names!(Outcome);

impl From<Result<(), Code>> for Outcome {
    fn from(result: Result<(), Code>) -> Self {
        result.map_or_else(Self::Refused, |()| Self::Ok)
    }
}

json_objects!(Mark, Wish);

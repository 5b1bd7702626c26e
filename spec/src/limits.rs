//! The protocol's fixed limits and durations (chapter "Limits and parameters").

use crate::Millis;

/// A day in milliseconds.
pub const DAY: Millis = 24 * 60 * 60 * 1000;
/// How long a post or retraction lives after its version.
pub const POST_LIFETIME: Millis = 365 * DAY;
/// How long a subscription or unsubscription lives after its version.
pub const LEASE: Millis = DAY;
/// How far two clocks may differ.
pub const CLOCK_SKEW: Millis = 300_000;
/// How long a node keeps an event for its application.
pub const EVENT_RETENTION: Millis = 30 * DAY;
/// How long a node may reuse a node document or a delegation.
pub const DOCUMENT_REUSE: Millis = DAY;
/// How long a roster's entry lives after its version.
pub const ENTRY_LIFETIME: Millis = 14 * DAY;

/// How long a node that leaves tries to pass its records on.
pub const LEAVE_TIMEOUT: Millis = 10_000;

/// The largest integer on the wire; every JSON reader holds it exactly.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;
/// Bytes in a request or response body.
pub const MAX_BODY: usize = 1 << 20;
/// Bytes that are read of a node document on a public network, and of a delegation.
pub const MAX_DOCUMENT: usize = 64 << 10;
/// Redirects that are followed to a delegation.
pub const MAX_REDIRECTS: u8 = 3;
/// Former keys that are read of a node document.
pub const MAX_FORMER_KEYS: usize = 32;
/// Nodes of one successor list whose addresses are verified.
pub const MAX_HEARSAY: usize = 64;
/// Records, entries or IDs in one message, and items in one page.
pub const MAX_BATCH: usize = 256;
/// Ranges in one `compare`.
pub const MAX_RANGES: usize = 16;
/// Candidate IDs of a node, and IDs in one `load`.
pub const MAX_KAPPA: usize = 16;
/// The smallest disk limit, in bytes.
pub const MIN_DISK_LIMIT: u64 = 256 << 10;
/// Addresses in a `without` list.
pub const MAX_WITHOUT: usize = 3;
/// Entries in all receipts of one reply.
pub const MAX_RECEIPTED: usize = 4 * MAX_BATCH;
/// Positions in a referral's `closer`.
pub const MAX_CLOSER: usize = 32;
/// Positions in a successor list.
pub const MAX_SUCCESSORS: usize = 512;
/// Requests in one lookup.
pub const MAX_LOOKUP_REQUESTS: usize = 128;
/// Code points in a tag.
pub const MAX_TAG: usize = 128;
/// Tags in one call of the local API.
pub const MAX_TAGS_PER_CALL: usize = 64;
/// Bytes in a post URI.
pub const MAX_URI: usize = 2048;
/// Bytes in a base URL.
pub const MAX_URL: usize = 256;
/// Bytes in a holder's cursor.
pub const MAX_CURSOR: usize = 256;
/// The highest split level.
pub const MAX_LEVEL: u8 = 6;
/// The longest wait between two attempts of the outbox, in rounds.
pub const MAX_BACKOFF_ROUNDS: u64 = 64;
/// The longest that `GET /v1/events` may be asked to wait.
pub const MAX_WAIT: Millis = 30_000;

/// A decider with this storage capacity shelters a tag whose records' sizes add up to at most
/// `MAX_SHELTERED` (SPLIT-14).
pub const SHELTERING_CAPACITY: u64 = 256 << 20;
pub const MAX_SHELTERED: u64 = 8 << 20;

/// Of a feed, in one `deliver`.
pub const MAX_BATCHES: usize = 32;
/// The subscriptions of one `forward`.
pub const MAX_GROUP: usize = 128;
/// A forwarder's `depth`. A follower with no group has one more.
pub const MAX_DEPTH: u8 = 7;
/// A batch that is further ahead than this breaks its feed.
pub const MAX_AHEAD: u64 = 1024;

//! The effects through which a machine keeps what must survive a crash.
//!
//! A disk stores and finds, and decides nothing. All of one step's writes take effect together.

use std::collections::BTreeMap;

use tagring_spec::digest::{Digest, Place, Range};
use tagring_spec::message::Mark;
use tagring_spec::record::lifetime;
use tagring_spec::{BaseUrl, Domain, Endpoint, Id, Millis, PostUri, Record, Ring, Split, Tag};

use super::roster::{Listed, Roster};

/// Why a node has a record. Each shelf has at most one record for each ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shelf {
    /// It keeps the record for a ring.
    Held(Ring),
    /// It signed the record.
    Own,
    /// It received the record as a subscriber.
    Inbox,
}

impl Shelf {
    pub const STORED: Self = Self::Held(Ring::Storage);
    pub const ALL: [Self; 4] =
        [Self::Held(Ring::Relay), Self::Held(Ring::Storage), Self::Own, Self::Inbox];
}

/// When the outbox tries an own record again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Retry {
    pub due: Millis,
    pub failures: u32,
    /// How many hosts acknowledged it in the last attempt.
    pub copies: u8,
    /// A relay has taken it (PUB-11).
    pub is_relayed: bool,
    /// The holders may have a later word of the node's, which it has forgotten (API-12).
    pub is_doubted: bool,
}

/// A kind of fact that is no more than an ID and a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Note {
    /// Under the ID zero: the latest steady time so far.
    Steady,
    /// When a key or a delegation was last confirmed, by its hash.
    Known,
    /// When a record was last refused for room, by the start of its tag's key.
    Full,
    /// When the node unsubscribed, by the tag's key.
    Unfollowed,
    /// The `since` that continues a partner's roster, by the hash of its URL.
    Cursor,
    /// When a seed's roster was read to the end, likewise. Under the ID zero: any partner's.
    Read,
}

/// A tag that the node subscribes to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Follow {
    pub tag: Tag,
    /// When it subscribed.
    pub since: Millis,
    /// The version of the newest subscription that all relays have acknowledged.
    pub acknowledged: Option<Millis>,
    /// How far it has read each holder's arrivals.
    pub cursors: BTreeMap<BaseUrl, String>,
    /// For each holder that gave a record which was refused for now.
    pub returns: BTreeMap<BaseUrl, Return>,
}

/// Where and when a subscriber reads a holder's arrivals again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Return {
    pub cursor: Option<String>,
    /// `None` once it has gone back, and until it refuses a record again.
    pub due: Option<Millis>,
    pub wait: Millis,
}

impl Return {
    /// A time that is further off than the wait was set under a wrong clock.
    pub(crate) fn is_due(&self, now: Millis) -> bool {
        self.due.is_some_and(|time| !(now + 1..=now + self.wait).contains(&time))
    }
}

impl Follow {
    pub fn new(tag: Tag, since: Millis) -> Self {
        Self { tag, since, acknowledged: None, cursors: BTreeMap::new(), returns: BTreeMap::new() }
    }
}

/// An event for the application.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub time: Millis,
    pub record: Record,
    pub uri: Option<PostUri>,
}

/// A split, and when a decider last sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kept {
    pub split: Split,
    pub heard: Millis,
}

/// The end of the era of a version. Sizes are summed for each of some 256 eras of a lifetime.
pub fn era(ring: Ring, version: Millis) -> Millis {
    version.next_multiple_of(lifetime(ring) / 256)
}

/// Versions from the first on, and below the second.
pub type Span = (Millis, Millis);

/// Who pays for the records that a holder took without knowing them (FAIR-7). It is no domain.
pub const UNKNOWN: &str = "";

/// What a machine can ask of its disk. `since` always keeps versions at or above it.
pub trait Disk {
    fn get(&self, shelf: Shelf, id: Id) -> Option<Record>;
    /// Adds a record or replaces the one with its ID.
    fn put(&mut self, shelf: Shelf, record: Record, arrival: u64);
    fn remove(&mut self, shelf: Shelf, id: Id);
    /// How many records are held for a ring.
    fn count(&self, ring: Ring) -> u64;
    /// The highest arrival ever put, or 0.
    fn last_arrival(&self) -> u64;
    /// Removes the records of `ring`'s kinds below a version from every shelf and the outbox.
    fn expire(&mut self, ring: Ring, since: Millis);
    /// Marks a held post or retraction, until its ID is put again. One that is put is known.
    fn set_known(&mut self, id: Id, is_known: bool);
    /// The IDs from `first` on that are marked as not known, in order.
    fn unknown(&self, first: Id, limit: usize) -> Vec<Id>;
    fn is_known(&self, id: Id) -> bool {
        self.unknown(id, 1) != [id]
    }

    /// Held records in a range, in order of place.
    fn in_range(&self, ring: Ring, range: Range, since: Millis, limit: usize) -> Vec<Record>;
    /// The place of the held record in a range that has `skip` others before it.
    fn nth_place(&self, ring: Ring, range: Range, since: Millis, skip: u64) -> Option<Place>;
    fn digest(&self, ring: Ring, range: Range, since: Millis) -> Digest;
    /// Held posts and retractions with one key and a mark below `before`, newest first.
    fn newest(&self, key: Id, since: Millis, before: Option<Mark>, limit: usize) -> Vec<Record>;
    /// Held posts and retractions with one key that arrived after `after`, in that order.
    fn arrivals(&self, key: Id, since: Millis, after: u64, limit: usize) -> Vec<(u64, Record)>;
    /// The IDs and versions of the posts and retractions with one key, stored or in the inbox, whose
    /// versions lie in a span. In order of version and ID.
    fn versions(&self, shelf: Shelf, key: Id, span: Span, limit: usize) -> Vec<(Id, Millis)>;

    /// The size of the held records in a range, widened to whole shards of the highest level.
    fn size(&self, ring: Ring, range: Range) -> u64;
    /// The size of the held records below a version.
    fn size_before(&self, ring: Ring, since: Millis) -> u64;
    /// The greatest [`Disk::size`] among the range's keys, and the last key that has it.
    fn largest(&self, ring: Ring, range: Range) -> Option<(u64, Id)>;
    /// The size of each [`era`] on a shelf of held or own records, in order.
    fn usage(&self, shelf: Shelf) -> Vec<(Millis, u64)>;
    /// The size of the held records that one registered domain pays for, or [`UNKNOWN`].
    fn share(&self, ring: Ring, payer: &str) -> u64;
    /// The size of the inbox and the events: of one registered domain, and of all.
    fn received(&self, payer: &str) -> (u64, u64);

    fn note(&self, kind: Note, id: Id) -> Option<Millis>;
    fn set_note(&mut self, kind: Note, id: Id, time: Option<Millis>);
    /// Removes the notes before `time`, and all but the last `keep` by time and ID. Returns their IDs, in order.
    fn expire_notes(&mut self, kind: Note, time: Millis, keep: usize) -> Vec<Id>;

    /// The split whose tag's key is the first at or above `first`.
    fn next_split(&self, ring: Ring, first: Id) -> Option<(Id, Kept)>;
    /// The split of the tag with this key.
    fn kept(&self, ring: Ring, tag: Id) -> Option<Kept> {
        self.next_split(ring, tag).filter(|(found, _)| *found == tag).map(|(_, kept)| kept)
    }
    fn split(&self, ring: Ring, tag: Id) -> Option<Split> {
        self.kept(ring, tag).map(|kept| kept.split)
    }
    /// The level in force.
    fn level(&self, ring: Ring, tag: Id) -> u8 {
        self.split(ring, tag).map_or(0, |split| split.level)
    }
    /// All splits of a ring, by their tags' keys.
    fn splits(&self, ring: Ring) -> Vec<(Id, Split)> {
        let all = std::iter::successors(self.next_split(ring, Id::ZERO), |&(tag, _)| {
            (tag != Id::MAX).then(|| self.next_split(ring, tag + Id::ONE))?
        });
        all.map(|(tag, kept)| (tag, kept.split)).collect()
    }
    fn splits_len(&self, ring: Ring) -> u64;
    fn set_split(&mut self, ring: Ring, tag: Id, kept: Option<Kept>);
    /// The indices that a node which balances has chosen, in order.
    fn indices(&self, ring: Ring) -> Vec<u8>;
    fn set_indices(&mut self, ring: Ring, indices: Vec<u8>);

    /// Own posts and retractions with this `H(uri)`, in order of tag.
    fn own_about(&self, uri_hash: Id) -> Vec<Record>;
    /// Own records with a version above `time`, in order of ID.
    fn own_after(&self, time: Millis) -> Vec<Record>;
    /// Puts an own record in the outbox, or takes it out.
    fn schedule(&mut self, id: Id, retry: Option<Retry>);
    fn retry(&self, id: Id) -> Option<Retry>;
    /// The outbox's records that are due at `now`, in order of due time and then of ID,
    /// but for those whose tags have these keys.
    fn due(&self, now: Millis, except: &[Id], limit: usize) -> Vec<Record>;
    fn outbox_len(&self) -> u64;
    /// Makes the records that are due after `time` due at once.
    fn hasten(&mut self, time: Millis);
    /// The fewest copies of a post or retraction in the outbox for which an attempt has failed.
    fn fewest_copies(&self) -> Option<u8>;

    fn follow(&self, tag: &Tag) -> Option<Follow>;
    /// The follows whose tags sort after `after`, in that order.
    fn follows(&self, after: Option<&Tag>, limit: usize) -> Vec<Follow>;
    fn set_follow(&mut self, tag: &Tag, follow: Option<Follow>);
    /// Removes from the inbox the records of the tags with these keys.
    fn forget(&mut self, keys: &[Id]);

    /// Adds an event, with a number above the last.
    fn add_event(&mut self, number: u64, event: Event);
    fn events(&self, after: u64, limit: usize) -> Vec<(u64, Event)>;
    fn last_event(&self) -> u64;
    /// Removes the events made before `time`.
    fn expire_events(&mut self, time: Millis);

    fn contacts(&self, ring: Ring) -> Vec<Endpoint>;
    fn set_contacts(&mut self, ring: Ring, contacts: Vec<Endpoint>);

    fn roster(&self) -> &Roster;
    fn set_entry(&mut self, domain: &Domain, listed: Option<Listed>);
}

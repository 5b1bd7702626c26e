//! Levels and shards (chapter "Splitting").

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::{Place, Range};
use crate::limits::{CLOCK_SKEW, DAY, MAX_INTEGER, MAX_LEVEL};
use crate::text::{json_objects, wire_integer};
use crate::{Id, Millis};

/// How far one tag is split on one ring, as one node knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self")]
#[schemars(rename = "Split")]
pub struct Split {
    #[schemars(range(max = MAX_LEVEL))]
    pub level: u8,
    /// When a decider made the change.
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub version: Millis,
    /// The load of the shard for whose sake the level was last raised.
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub load: u64,
    /// The highest level at whose keys posts may still lie; at least `level`.
    #[schemars(range(max = MAX_LEVEL))]
    pub reach: u8,
}

impl Split {
    /// Sorts splits from old to new. `reach` has no part in it, since each node has its own.
    pub fn age(&self) -> (Millis, u8, u64) {
        (self.version, self.level, self.load)
    }

    pub fn is_newer_than(&self, held: Option<Self>) -> bool {
        Some(self.age()) > held.map(|held| held.age())
    }

    /// Whether the split is so far ahead of `now` that it counts as absent.
    pub fn is_from_future(&self, now: Millis) -> bool {
        self.version > now.saturating_add(CLOCK_SKEW)
    }

    /// Whether posts may be on their way between shards (SPLIT-11).
    pub fn is_moving(&self, now: Millis) -> bool {
        self.reach > self.level || now < self.version + DAY
    }
}

/// One part of a tag at one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard {
    /// The tag's key `K` on the ring in question.
    pub tag: Id,
    pub level: u8,
    /// Below 2^level.
    pub number: u8,
}

impl Shard {
    /// The shard of the post whose record ID or `H(uri)` this is; the two start alike.
    pub fn of(tag: Id, level: u8, id: Id) -> Self {
        Self { tag, level, number: id.slot().checked_shr(64 - u32::from(level)).unwrap_or(0) as u8 }
    }

    pub fn all(tag: Id, level: u8) -> impl Iterator<Item = Self> {
        (0..1 << level).map(move |number| Self { tag, level, number })
    }

    /// Its `key(0)`.
    pub fn key(self) -> Id {
        self.tag + Id::shifted(self.number.into(), 254 - self.level)
    }

    /// The places of its posts.
    pub fn range(self) -> Range {
        let start = |number: u8| Id::shifted(2 * u64::from(number), 255 - self.level);
        let (first, last) = (start(self.number), start(self.number + 1) - Id::ONE);
        Range { first: Place { key: self.tag, id: first }, last: Place { key: self.tag, id: last } }
    }
}

json_objects!(Split);

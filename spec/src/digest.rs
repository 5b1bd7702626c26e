//! Ranges of records and their digests (chapter "Repair").

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_INTEGER;
use crate::text::{json_objects, wire_integer};
use crate::{Id, Millis};

/// Where a record sorts: by its tag's key `K`, then by record ID.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(remote = "Self")]
#[schemars(rename = "Place")]
pub struct Place {
    pub key: Id,
    pub id: Id,
}

impl Place {
    pub const FIRST: Self = Self { key: Id::ZERO, id: Id::ZERO };
    pub const LAST: Self = Self { key: Id::MAX, id: Id::MAX };

    /// The next place, unless this is the last.
    pub fn next(self) -> Option<Self> {
        let key = if self.id == Id::MAX { self.key + Id::ONE } else { self.key };
        (self != Self::LAST).then_some(Self { key, id: self.id + Id::ONE })
    }
}

/// The places from `first` to `last`, both included. A range never wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self")]
#[schemars(rename = "Range")]
pub struct Range {
    pub first: Place,
    pub last: Place,
}

impl Range {
    pub const ALL: Self = Self { first: Place::FIRST, last: Place::LAST };

    /// Every place whose key is from `first` to `last`.
    pub fn of_keys(first: Id, last: Id) -> Self {
        Self { first: Place { key: first, id: Id::ZERO }, last: Place { key: last, id: Id::MAX } }
    }

    #[inline]
    pub fn contains(&self, place: Place) -> bool {
        self.first <= place && place <= self.last
    }

    /// What is left of this range beyond `place`, if anything.
    pub fn after(&self, place: Place) -> Option<Self> {
        place.next().filter(|&first| first <= self.last).map(|first| Self { first, ..*self })
    }
}

/// Names one version of a record.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(remote = "Self")]
#[schemars(rename = "Entry")]
pub struct Entry {
    /// The key `K` of the record's tag.
    pub key: Id,
    pub id: Id,
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub version: Millis,
}

impl Entry {
    pub fn place(&self) -> Place {
        Place { key: self.key, id: self.id }
    }
}

/// A summary of a set of record versions. Digests add and subtract (REPAIR-1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self")]
#[schemars(rename = "Digest")]
pub struct Digest {
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub count: u64,
    pub sum: Id,
}

impl Digest {
    /// The digest of one version of one record.
    pub fn of(id: Id, version: Millis) -> Self {
        Self { count: 1, sum: Id::hash(&[&id.to_bytes(), &version.to_be_bytes()]) }
    }
}

impl std::ops::Add for Digest {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count.wrapping_add(other.count), sum: self.sum + other.sum }
    }
}

impl std::ops::Sub for Digest {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { count: self.count.wrapping_sub(other.count), sum: self.sum - other.sum }
    }
}

impl std::iter::Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), |total, digest| total + digest)
    }
}

/// What a subscriber has of a tag, so that a holder need not send it again (HIST-12).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self")]
#[schemars(rename = "Have")]
pub struct Have {
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub since: Millis,
    /// Only records below this version count.
    #[serde(deserialize_with = "wire_integer")]
    #[schemars(range(max = MAX_INTEGER))]
    pub until: Millis,
    /// One for each part of the record IDs. Their number is a power of two.
    #[schemars(length(min = 1, max = Have::MAX_PARTS))]
    pub digests: Vec<Digest>,
}

impl Have {
    pub const MAX_PARTS: usize = 64;
    /// A holder may ignore one that covers more of its records.
    pub const MAX_RECORDS: usize = 65_536;

    /// Of those of these IDs and versions that lie in its time.
    pub fn of(since: Millis, until: Millis, parts: usize, versions: &[(Id, Millis)]) -> Self {
        let mut have = Self { since, until, digests: vec![Digest::default(); parts] };
        for &(id, version) in versions {
            if let Some(part) = have.part(id, version) {
                have.digests[part] = have.digests[part] + Digest::of(id, version);
            }
        }
        have
    }

    /// Whether this version lies in a part of which both have the same digest.
    pub fn agrees_on(&self, other: &Self, id: Id, version: Millis) -> bool {
        self.part(id, version).is_some_and(|part| self.digests.get(part) == other.digests.get(part))
    }

    fn part(&self, id: Id, version: Millis) -> Option<usize> {
        let part = usize::from(id.to_bytes()[0]) * self.digests.len() / 256;
        (self.since..self.until).contains(&version).then_some(part)
    }
}

json_objects!(Place, Range, Entry, Digest, Have);

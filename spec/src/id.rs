//! Points on a ring, and arithmetic modulo 2^256.

use std::fmt;
use std::str::FromStr;

use ruint::aliases::U256;
use sha2::{Digest, Sha256};

use crate::Problem;
use crate::text::{from_hex, json_string};

/// A 256-bit number: a position's ID, a key, or a hash. `+` and `-` wrap.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(U256);

impl Id {
    pub const ZERO: Self = Self(U256::ZERO);
    pub const ONE: Self = Self(U256::ONE);
    pub const MAX: Self = Self(U256::MAX);

    /// SHA-256 of the parts, joined.
    pub fn hash(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        parts.iter().for_each(|part| hasher.update(part));
        Self::from_bytes(hasher.finalize().into())
    }

    /// Reads big-endian bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(U256::from_be_bytes(bytes))
    }

    /// The big-endian bytes.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0.to_be_bytes()
    }

    /// `factor * 2^exponent`, modulo 2^256.
    pub fn shifted(factor: u64, exponent: u8) -> Self {
        Self(U256::from(factor).wrapping_shl(exponent.into()))
    }

    /// The first 64 bits. For a position they depend on its net and index alone.
    pub fn slot(self) -> u64 {
        self.0.as_limbs()[3]
    }

    /// How far clockwise `to` lies; zero from a point to itself.
    #[inline]
    pub fn distance_to(self, to: Self) -> Self {
        to - self
    }

    /// Whether this point lies in `(from, to]`. Equal ends mean the whole ring.
    #[inline]
    pub fn within(self, from: Self, to: Self) -> bool {
        self == to || self.between(from, to)
    }

    /// Whether this point lies in `(from, to)`. Equal ends mean every point but that one.
    #[inline]
    pub fn between(self, from: Self, to: Self) -> bool {
        self != from && (from == to || from.distance_to(self) < from.distance_to(to))
    }
}

impl std::ops::Add for Id {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl std::ops::Sub for Id {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl FromStr for Id {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        from_hex(text, "an ID, key or hash").map(Self::from_bytes)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(hex::Buffer::<32>::new().format(&self.to_bytes()))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

json_string!(Id, "A 256-bit big-endian number", { "pattern": "^[0-9a-f]{64}$" });

//! Ed25519 keys and signatures, written as lower-case hex.

mod frequent;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use curve25519_dalek::EdwardsPoint;

use crate::Problem;
use crate::text::{from_hex, json_string};

macro_rules! hex_bytes {
    ($name:ident, $bytes:literal, $description:literal, $pattern:literal) => {
        #[doc = $description]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $bytes]);

        impl FromStr for $name {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self, Problem> {
                from_hex(text, $description).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(hex::Buffer::<$bytes>::new().format(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self}")
            }
        }

        json_string!($name, $description, { "pattern": $pattern });
    };
}

hex_bytes!(PublicKey, 32, "an Ed25519 public key", "^[0-9a-f]{64}$");
hex_bytes!(Signature, 64, "an Ed25519 signature", "^[0-9a-f]{128}$");

/// The `y` of each point of small order.
const SMALL_ORDER: [[u8; 32]; 5] = [
    number(b"0000000000000000000000000000000000000000000000000000000000000000"),
    number(b"0100000000000000000000000000000000000000000000000000000000000000"),
    number(b"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"),
    number(b"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"),
    number(b"ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
];
/// 2^255 - 19, with its lowest byte first like the others.
const P: [u8; 32] = number(b"edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f");

impl PublicKey {
    /// Whether `signature` is this key's signature over `message` (ID-6).
    pub fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        Self::verify_each(&[(self, message, signature)])[0]
    }

    /// The same for several. Each has its own equation. They share only the division that
    /// encoding a point takes, which is a fifth of the work.
    pub fn verify_each(claims: &[(&Self, &[u8], &Signature)]) -> Vec<bool> {
        let (mut verdicts, mut places, mut points) =
            (vec![false; claims.len()], Vec::new(), Vec::new());
        for (place, &(key, message, signature)) in claims.iter().enumerate() {
            // aws-lc checks `S` and the equation, but takes points of small order and keys in a
            // second encoding.
            if !is_allowed(&key.0) || !is_allowed(&signature.0[..32]) {
                continue;
            }
            let Some(verifier) = frequent::verifier(key) else {
                verdicts[place] = key.verifies_afresh(message, signature);
                continue;
            };
            if let Some(point) = verifier.point(message, signature) {
                places.push(place);
                points.push(point);
            }
        }
        if !points.is_empty() {
            for (place, r) in places.into_iter().zip(EdwardsPoint::compress_batch_alloc(&points)) {
                verdicts[place] = r.0 == claims[place].2.0[..32];
            }
        }
        verdicts
    }

    fn verifies_afresh(&self, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, &signature.0).is_ok()
    }
}

fn is_allowed(point: &[u8]) -> bool {
    let mut y: [u8; 32] = point.try_into().expect("a point has 32 bytes");
    y[31] &= 0x7f;
    y.iter().rev().lt(P.iter().rev()) && !SMALL_ORDER.contains(&y)
}

const fn number(digits: &[u8; 64]) -> [u8; 32] {
    let Ok(bytes) = hex::const_decode_to_array(digits) else { panic!("not hex") };
    bytes
}

/// An Ed25519 private key. `Display` gives the secret; `Debug` does not.
#[derive(Clone)]
pub struct SecretKey(Arc<Secret>);

struct Secret {
    seed: [u8; 32],
    pair: Ed25519KeyPair,
}

impl SecretKey {
    /// The key with this 32-byte seed (RFC 8032's private key).
    pub fn from_seed(seed: [u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        Self(Arc::new(Secret { seed, pair }))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.pair.public_key().as_ref().try_into().expect("a key has 32 bytes"))
    }

    /// A hash that nobody without the key can work out.
    pub fn hash(&self, parts: &[&[u8]]) -> crate::Id {
        let inner = crate::Id::hash(parts).to_bytes();
        crate::Id::hash(&[b"tagring-secret-1", &self.0.seed, &inner])
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.pair.sign(message).as_ref().try_into().expect("it has 64 bytes"))
    }
}

impl PartialEq for SecretKey {
    fn eq(&self, other: &Self) -> bool {
        self.public() == other.public()
    }
}

impl Eq for SecretKey {}

impl Hash for SecretKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.public().hash(state);
    }
}

impl FromStr for SecretKey {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        from_hex(text, "an Ed25519 private key").map(Self::from_seed)
    }
}

impl fmt::Display for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0.seed))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey(of {})", self.public())
    }
}

json_string!(SecretKey, "An Ed25519 private key: its 32-byte seed", { "pattern": "^[0-9a-f]{64}$" });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_signs_with_a_point_of_small_order() {
        let points = curve25519_dalek::constants::EIGHT_TORSION.map(|point| point.compress().0);
        assert!(!points.iter().any(|point| is_allowed(point)));
        // With the identity as its key and its first half, and 0 as its second, this fits any text.
        let forged = Signature([points[0], [0; 32]].concat().try_into().unwrap());
        assert!(!PublicKey(points[0]).verifies(b"text", &forged));
    }
}

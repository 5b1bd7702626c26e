//! Verifies in half the time under a key that signs often.
//!
//! Most of a verification doubles points. With the multiples of a key at hand, it only adds them.
//! The arithmetic is curve25519-dalek's. No secret comes here, so the time may depend on the input.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::{EdwardsPoint, Scalar};
use lru::LruCache;
use sha2::{Digest, Sha512};

use super::{PublicKey, Signature};

/// A key gets its multiples after this many verifications. Making them costs as much as eight.
const OFTEN: u8 = 64;
const MAX_COUNTED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// Each takes 215 KiB.
const MAX_VERIFIERS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// A scalar is written with digits of this many bits, from `-HALF + 1` to `HALF`.
const BITS: usize = 6;
const HALF: usize = 1 << (BITS - 1);
/// A scalar has 253 bits, and a carry may add one.
const DIGITS: usize = 254usize.div_ceil(BITS);

static BASE: LazyLock<Multiples> = LazyLock::new(|| Multiples::of(ED25519_BASEPOINT_POINT));
static KEYS: LazyLock<Mutex<Keys>> = LazyLock::new(|| Mutex::new(Keys::new()));

struct Keys {
    counts: LruCache<PublicKey, u8>,
    verifiers: LruCache<PublicKey, Arc<Verifier>>,
}

pub(super) struct Verifier {
    key: PublicKey,
    negated: Multiples,
}

/// For each place of a digit: the point, times the place's value, times 1 to `HALF`.
struct Multiples(Vec<[EdwardsPoint; HALF]>);

/// Counts one use of a key, and returns its verifier if it has earned one.
pub(super) fn verifier(key: &PublicKey) -> Option<Arc<Verifier>> {
    KEYS.lock().unwrap_or_else(PoisonError::into_inner).on_use(key)
}

impl Keys {
    fn new() -> Self {
        Self { counts: LruCache::sparse(MAX_COUNTED), verifiers: LruCache::sparse(MAX_VERIFIERS) }
    }

    fn on_use(&mut self, key: &PublicKey) -> Option<Arc<Verifier>> {
        let Some(verifier) = self.verifiers.get(key) else {
            let count = self.counts.get_or_insert_mut(*key, || 0);
            *count += 1;
            if *count == OFTEN {
                self.counts.pop(key);
                self.verifiers.put(*key, Verifier::of(*key)?.into());
            }
            return None;
        };
        Some(verifier.clone())
    }
}

impl Verifier {
    /// `None` if the key is not on the curve.
    fn of(key: PublicKey) -> Option<Self> {
        Some(Self { key, negated: Multiples::of(-CompressedEdwardsY(key.0).decompress()?) })
    }

    /// `[S]B - [k]A`, which steps 2 and 3 of ID-6 compare with `R`. `None` if `S` is too large.
    pub(super) fn point(&self, message: &[u8], signature: &Signature) -> Option<EdwardsPoint> {
        let ([r, s], _) = signature.0.as_chunks::<32>() else { unreachable!("it has two halves") };
        let s = Scalar::from_canonical_bytes(*s).into_option()?;
        let hash = Sha512::new().chain_update(r).chain_update(self.key.0).chain_update(message);
        let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
        Some(BASE.times(&s) + self.negated.times(&k))
    }
}

impl Multiples {
    fn of(mut point: EdwardsPoint) -> Self {
        let mut places = Vec::with_capacity(DIGITS);
        for _ in 0..DIGITS {
            let mut multiples = [point; HALF];
            for factor in 1..HALF {
                multiples[factor] = multiples[factor - 1] + point;
            }
            point = multiples[HALF - 1] + multiples[HALF - 1];
            places.push(multiples);
        }
        Self(places)
    }

    fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        let byte = |at: usize| usize::from(scalar.as_bytes().get(at).copied().unwrap_or(0));
        let (mut digits, mut carry) = ([0; DIGITS], 0);
        for (place, digit) in digits.iter_mut().enumerate() {
            let (at, shift) = (place * BITS / 8, place * BITS % 8);
            let value = ((byte(at) | byte(at + 1) << 8) >> shift) % (2 * HALF) + carry;
            carry = usize::from(value > HALF);
            *digit = value as isize - (2 * HALF * carry) as isize;
        }
        // Copied first, so that the waits for memory go side by side.
        let pick = |place: usize| self.0[place][digits[place].unsigned_abs().saturating_sub(1)];
        let terms: [EdwardsPoint; DIGITS] = std::hint::black_box(std::array::from_fn(pick));
        let mut sum = EdwardsPoint::default();
        for (digit, term) in digits.into_iter().zip(&terms) {
            if digit > 0 {
                sum += term;
            } else if digit < 0 {
                sum -= term;
            }
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;

    use super::*;
    use crate::SecretKey;

    /// The verdict of the key's multiples, through the call that a node makes.
    fn verifies_often(key: PublicKey, message: &[u8], signature: &Signature) -> bool {
        assert!((0..=OFTEN).any(|_| verifier(&key).is_some()));
        key.verifies(message, signature)
    }

    fn scalar(seed: usize) -> Scalar {
        Scalar::from_bytes_mod_order_wide(&Sha512::digest(seed.to_be_bytes()).into())
    }

    #[test]
    fn multiples_multiply_as_the_library_does() {
        let point = ED25519_BASEPOINT_POINT * scalar(0) + EIGHT_TORSION[1];
        let multiples = Multiples::of(point);
        let repeated = (0..=255).map(|byte| Scalar::from_bytes_mod_order([byte; 32]));
        let ends = (0..130u8).flat_map(|n| [Scalar::from(n), -Scalar::from(n)]);
        for factor in repeated.chain(ends).chain((1..100).map(scalar)) {
            assert_eq!(multiples.times(&factor), point * factor);
        }
    }

    #[test]
    fn a_verifier_agrees_with_aws_lc_on_each_flipped_bit() {
        let secret = SecretKey::from_seed([3; 32]);
        let (key, signature) = (secret.public(), secret.sign(b"text"));
        assert!(verifies_often(key, b"text", &signature));
        assert!(!verifies_often(key, b"test", &signature));
        for bit in 0..512 {
            let mut flipped = signature;
            flipped.0[bit / 8] ^= 1 << (bit % 8);
            assert!(
                !verifies_often(key, b"text", &flipped) && !key.verifies_afresh(b"text", &flipped)
            );
        }
        // `S + L` meets the equation too. `L` is one more than the largest scalar.
        let (mut larger, mut carry) = (signature, 1);
        for (byte, added) in larger.0[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
            carry += u16::from(*byte) + u16::from(added);
            (*byte, carry) = (carry as u8, carry >> 8);
        }
        assert!(!verifies_often(key, b"text", &larger));
    }

    #[test]
    fn a_verifier_agrees_with_aws_lc_on_points_of_mixed_order() {
        let mut verdicts = [0, 0];
        for (number, of_key) in EIGHT_TORSION.into_iter().enumerate() {
            let secret = scalar(number);
            let key = PublicKey((ED25519_BASEPOINT_POINT * secret + of_key).compress().0);
            for (seed, of_r) in (100..132).zip(EIGHT_TORSION.into_iter().cycle()) {
                let r = (ED25519_BASEPOINT_POINT * scalar(seed) + of_r).compress().0;
                let hash = Sha512::digest([&r[..], &key.0, b"text"].concat());
                let s = scalar(seed) + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let signature = Signature([r, s.to_bytes()].concat().try_into().unwrap());
                let verdict = verifies_often(key, b"text", &signature);
                assert_eq!(verdict, key.verifies_afresh(b"text", &signature));
                verdicts[usize::from(verdict)] += 1;
            }
        }
        assert!(verdicts[0] > 100 && verdicts[1] > 10, "{verdicts:?}");
    }

    #[test]
    fn each_of_many_signatures_gets_its_own_verdict() {
        let secrets = [51, 52].map(|seed| SecretKey::from_seed([seed; 32]));
        let signed = |number: usize| {
            // The first key earns its verifier on the way, and the second never does.
            let secret = &secrets[usize::from(number.is_multiple_of(11))];
            let mut signature = secret.sign(&number.to_be_bytes());
            match number % 7 {
                1 => signature.0[3] ^= 1,
                2 => signature.0[63] = 0xff,
                4 => signature.0[..32].fill(0),
                _ => {}
            }
            (secret.public(), number.to_be_bytes(), signature)
        };
        let all: Vec<_> = (0..200).map(signed).collect();
        let claims: Vec<_> =
            all.iter().map(|(key, text, signature)| (key, &text[..], signature)).collect();
        let expected: Vec<bool> =
            (0..200).map(|number| ![1, 2, 4].contains(&(number % 7))).collect();
        assert_eq!(PublicKey::verify_each(&claims), expected);
        assert!(verifier(&secrets[0].public()).is_some());
    }

    #[test]
    fn only_a_few_frequent_keys_have_verifiers() {
        let (mut keys, key) = (Keys::new(), |seed| SecretKey::from_seed([seed; 32]).public());
        for key in (0..40).map(key) {
            assert!((0..OFTEN).all(|_| keys.on_use(&key).is_none()));
            assert_eq!(keys.on_use(&key).unwrap().key, key);
        }
        assert_eq!(keys.verifiers.len(), MAX_VERIFIERS.get());
        let off_the_curve = PublicKey([2; 32]);
        assert!((0..1000).all(|_| keys.on_use(&off_the_curve).is_none()));
    }
}

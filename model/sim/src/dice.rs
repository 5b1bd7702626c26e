//! The one source of chance. It uses whole numbers only, so a seed means the same on every platform.

use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tagring_spec::Id;

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Dice of their own, for a part that must not disturb the others' throws.
    pub fn fork(&mut self) -> Self {
        Self::new(self.0.next_u64())
    }

    /// A number in the range, or its start if it is empty.
    pub fn within(&mut self, range: Range<u64>) -> u64 {
        range.start
            + self.0.next_u64().checked_rem(range.end.saturating_sub(range.start)).unwrap_or(0)
    }

    /// True `per_mille` times in a thousand.
    pub fn chance(&mut self, per_mille: u64) -> bool {
        per_mille > 0 && self.within(0..1000) < per_mille
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.within(0..items.len() as u64) as usize).cloned()
    }

    pub fn one_of<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.within(0..N as u64) as usize]
    }

    /// Up to `count` different items.
    pub fn some<T>(&mut self, mut items: Vec<T>, count: usize) -> Vec<T> {
        let count = count.min(items.len());
        (0..count).map(|_| items.swap_remove(self.within(0..items.len() as u64) as usize)).collect()
    }

    pub fn id(&mut self) -> Id {
        let mut bytes = [0; 32];
        self.0.fill_bytes(&mut bytes);
        Id::from_bytes(bytes)
    }

    /// From 0 to below 1.
    pub fn fraction(&mut self) -> f64 {
        self.within(0..1 << 53) as f64 / (1u64 << 53) as f64
    }
}

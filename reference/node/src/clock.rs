//! The time that a node lives by.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use tagring_spec::Millis;
use tagring_spec::limits::CLOCK_SKEW;

/// The system's clock, or one that stands still until it is set.
#[derive(Clone, Debug)]
pub enum Clock {
    /// The node also starts its own rounds.
    Real,
    /// Only [`Node::tick`](crate::Node::tick) moves it and starts rounds.
    Ticked(Arc<AtomicU64>),
}

impl Clock {
    pub fn ticked(now: Millis) -> Self {
        Self::Ticked(Arc::new(now.into()))
    }

    pub fn now(&self) -> Millis {
        match self {
            Self::Real => {
                SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
            }
            Self::Ticked(now) => now.load(Ordering::SeqCst),
        }
    }
}

/// The time by which nonces are forgotten. It follows a jump ahead only once every nonce from before
/// the jump is stale anyway, or setting the clock right would let their requests be replayed.
#[derive(Default)]
pub(crate) struct Wary {
    /// The last reading that was believed.
    believed: Option<(Millis, Instant)>,
}

impl Wary {
    pub(crate) fn time(&mut self, reading: Millis, at: Instant) -> Millis {
        /// Signatures count in whole seconds, and the two clocks drift.
        const SLACK: Millis = 1000;
        if let Some((time, since)) = self.believed {
            let passed = at.duration_since(since).as_millis() as Millis;
            if reading > time + passed + SLACK && passed <= 2 * CLOCK_SKEW + SLACK {
                return time + passed;
            }
        }
        self.believed = Some((reading, at));
        reading
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tagring_spec::limits::DAY;
    use tagring_spec::signature::{ReplayGuard, SignatureParameters};
    use tagring_spec::{Code, SecretKey};

    use super::*;

    #[test]
    fn a_wrong_clock_lets_no_request_be_replayed_and_nonces_are_still_forgotten() {
        let (right, key) = (1000 * DAY, SecretKey::from_seed([1; 32]).public());
        for wrong in [right + DAY / 24, right + 2 * DAY, right + 366 * DAY, right - 400 * DAY] {
            let (mut wary, mut guard, start) =
                (Wary::default(), ReplayGuard::new(3), Instant::now());
            let mut accept = |created: Millis, reading: Millis, passed: Millis| {
                let signed =
                    SignatureParameters { created: created / 1000, nonce: "n".into(), key };
                let time = wary.time(reading + passed, start + Duration::from_millis(passed));
                guard.accept(&signed, time).map_err(|problem| problem.code)
            };
            assert_eq!([accept(right, right, 0), accept(wrong, wrong, 1000)], [Ok(()); 2]);
            assert_eq!(accept(right, right, 2000), Err(Code::Replayed));
            // The guard has room for these only if it has forgotten the first.
            let later = [700_000, 701_000].map(|passed| accept(right + passed, right, passed));
            assert_eq!(later, [Ok(()); 2]);
        }
    }
}

//! Rates: a burst at once, and then one for each gap.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use lru::LruCache;

use crate::time::{Millis, sleep, steady};

/// Beyond these, the name that has been idle for longest gets its burst back.
const MAX_NAMES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub(crate) struct Pace {
    burst: Millis,
    /// For each name, the time at which its whole burst is available again.
    full_at: Mutex<LruCache<String, Millis>>,
}

impl Pace {
    pub(crate) fn new(burst: Millis) -> Self {
        Self { burst, full_at: Mutex::new(LruCache::sparse(MAX_NAMES)) }
    }

    /// Takes a turn if one is free now.
    pub(crate) fn allows(&self, name: &str, gap: Millis) -> bool {
        self.take(name, gap, steady()).is_ok()
    }

    pub(crate) async fn wait(&self, name: &str, gap: Millis) {
        while let Err(wait) = self.take(name, gap, steady()) {
            sleep(wait).await;
        }
    }

    /// Takes a turn, or says how long it is until the next.
    fn take(&self, name: &str, gap: Millis, now: Millis) -> Result<(), Millis> {
        let mut names = self.full_at.lock().expect("no holder of this lock panics");
        let full_at = names.get_or_insert_mut_ref(name, || now);
        match (*full_at).max(now) + gap {
            next if next - now > self.burst * gap => Err(next - now - self.burst * gap),
            next => {
                *full_at = next;
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_each_name_gets_one_turn_a_gap() {
        let pace = Pace::new(3);
        let turns = |name, now| (0..9).filter(|_| pace.take(name, 100, now).is_ok()).count();
        assert_eq!([turns("a", 0), turns("b", 0), turns("a", 99), turns("a", 100)], [3, 3, 0, 1]);
        assert_eq!(pace.take("a", 100, 130), Err(70));
        assert_eq!(turns("a", 100_000), 3);
    }

    #[test]
    fn a_flood_of_names_does_not_free_one_that_is_in_use() {
        let pace = Pace::new(1);
        assert!(pace.take("busy", 100, 0).is_ok());
        for name in 0..3 * MAX_NAMES.get() {
            assert!(
                pace.take(&name.to_string(), 100, 0).is_ok() && pace.take("busy", 100, 0).is_err()
            );
        }
        assert_eq!(pace.full_at.lock().unwrap().len(), MAX_NAMES.get());
    }
}

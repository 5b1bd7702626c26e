//! Remembers what was read from other hosts, and lets one read serve all who wait for it.

#[cfg(test)]
mod tests;
mod verified;

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lru::LruCache;
use tagring_spec::{Code, Millis, Problem};
use tokio::time::timeout;
pub(crate) use verified::Verified;

use crate::Clock;

const MAX_ENTRIES: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();

struct Slot<V> {
    /// A value, when it was read by both clocks, and how many reads that makes.
    copy: Mutex<Option<(V, Millis, Instant, u64)>>,
    /// Held during a read. Whoever can use the copy does not wait for it.
    reader: tokio::sync::Mutex<()>,
}

pub(crate) struct Cache<K, V> {
    clock: Clock,
    slots: Mutex<LruCache<K, Arc<Slot<V>>>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, slots: Mutex::new(LruCache::sparse(MAX_ENTRIES)) }
    }

    pub(crate) fn forget(&self, key: &K) {
        crate::lock(&self.slots).pop(key);
    }

    pub(crate) fn forget_if(&self, key: &K, is_outdated: impl Fn(&V) -> bool) {
        if let Some(slot) = crate::lock(&self.slots).peek(key) {
            crate::lock(&slot.copy).take_if(|(value, ..)| is_outdated(value));
        }
    }

    /// The value, if there is a copy that is younger than `keeps`.
    pub(crate) fn peek(&self, key: &K, keeps: Millis) -> Option<V> {
        let slot = crate::lock(&self.slots).peek(key)?.clone();
        let (value, time, instant, _) = crate::lock(&slot.copy).clone()?;
        (self.age(time, instant) < keeps).then_some(value)
    }

    /// The value, from a copy that is younger than `keeps` allows for it or was made during this
    /// call, or else from `read`. That runs while the outcome of `turn` is held, and after at most
    /// `wait` behind other readers. An error means that there was no room to read, and is not kept.
    pub(crate) async fn get<T>(
        &self,
        key: K,
        keeps: impl Fn(&V) -> Millis,
        turn: impl Future<Output = Result<T, Problem>>,
        wait: Duration,
        read: impl Future<Output = Result<V, Problem>>,
    ) -> Result<V, Problem> {
        let empty = || Slot { copy: Mutex::new(None), reader: tokio::sync::Mutex::new(()) };
        let slot = crate::lock(&self.slots).get_or_insert(key, || Arc::new(empty())).clone();
        let copy = || crate::lock(&slot.copy);
        let before = copy().as_ref().map_or(0, |(.., reads)| *reads);
        let usable = || {
            let (value, time, instant, reads) = copy().clone()?;
            (reads > before || self.age(time, instant) < keeps(&value)).then_some(value)
        };
        if let Some(value) = usable() {
            return Ok(value);
        }
        let _turn = turn.await?;
        let late = |_| Code::Busy.because("too many wait for the same document");
        let _reader = timeout(wait, slot.reader.lock()).await.map_err(late)?;
        if let Some(value) = usable() {
            return Ok(value);
        }
        let value = read.await?;
        *copy() = Some((value.clone(), self.clock.now(), Instant::now(), before + 1));
        Ok(value)
    }

    /// The wall clock may have been wrong, and the steady one stops while the machine sleeps.
    fn age(&self, time: Millis, instant: Instant) -> Millis {
        let by_wall = self.clock.now().checked_sub(time).unwrap_or(Millis::MAX);
        by_wall.max(instant.elapsed().as_millis() as Millis)
    }
}

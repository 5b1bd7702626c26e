//! Tables that grow while several threads read them.
//!
//! Each thread has its own clone, which it reads without a lock. The clones have a log in common,
//! from which each copies what the others have added.

use std::hash::{BuildHasher, Hash};
use std::ops::Index;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Numbers values in the order in which any clone first meets them.
#[derive(Clone)]
pub(crate) struct Interner<T> {
    /// Each value with its hash.
    log: Arc<Mutex<Vec<(u64, T)>>>,
    items: Vec<T>,
    ids: HashTable<(u32, u32)>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { log: Arc::default(), items: Vec::new(), ids: HashTable::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub(crate) fn intern(&mut self, item: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&item);
        if let Some(id) = self.find(hash, &item) {
            return id;
        }
        let log = self.log.clone();
        let mut log = lock(&log);
        self.copy(&log);
        self.find(hash, &item).unwrap_or_else(|| {
            log.push((hash, item));
            self.copy(&log);
            log.len() as u32 - 1
        })
    }

    /// Learns the numbers that other clones have given.
    pub(crate) fn catch_up(&mut self) {
        self.copy(&lock(&self.log.clone()));
    }

    pub(crate) fn has(&self, id: u32) -> bool {
        (id as usize) < self.items.len()
    }

    fn find(&self, hash: u64, item: &T) -> Option<u32> {
        let same = |&(id, other): &(u32, u32)| other == hash as u32 && self[id] == *item;
        self.ids.find(spread(hash as u32), same).map(|&(id, _)| id)
    }

    fn copy(&mut self, log: &[(u64, T)]) {
        for (hash, item) in &log[self.items.len()..] {
            let entry = (self.items.len() as u32, *hash as u32);
            self.ids.insert_unique(spread(entry.1), entry, |&(_, hash)| spread(hash));
            self.items.push(item.clone());
        }
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.items[id as usize]
    }
}

/// Remembers the results of a function.
#[derive(Clone)]
pub(crate) struct Memo<K, V> {
    log: Arc<Mutex<Vec<(K, V)>>>,
    copied: usize,
    results: FxHashMap<K, V>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { log: Arc::default(), copied: 0, results: FxHashMap::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.results.get(key)
    }

    /// Takes effect, here too, at the next `catch_up`.
    pub(crate) fn add(&self, key: K, value: V) {
        lock(&self.log).push((key, value));
    }

    pub(crate) fn catch_up(&mut self) {
        let log = lock(&self.log);
        self.results.extend(log[self.copied..].iter().cloned());
        self.copied = log.len();
    }
}

fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! The events that the subscribers get of the day's posts, and how late.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use tagring_machine::disk::MemoryDisk;
use tagring_spec::{Id, Millis};

const MINUTE: Millis = 60_000;

/// From the call that publishes a post to its event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Delays {
    pub median_ms: Millis,
    pub p99_ms: Millis,
    pub longest_ms: Millis,
    /// The share of all events that were due.
    pub within_a_minute: f64,
}

#[derive(Default)]
pub(super) struct Tally {
    /// By a post's record ID: for each host, whether it has had the event.
    posts: FxHashMap<Id, Vec<bool>>,
    /// How many events had each delay.
    delays: BTreeMap<Millis, u64>,
    pub(super) repeated: u64,
}

impl Tally {
    pub(super) fn expect(&mut self, post: Id, hosts: usize) {
        self.posts.insert(post, vec![false; hosts]);
    }

    /// Takes a host's new events off its disk, which would otherwise hold millions in all.
    pub(super) fn collect(&mut self, host: usize, disk: &mut MemoryDisk) {
        if disk.events.is_empty() {
            return;
        }
        for event in std::mem::take(&mut disk.events).into_values() {
            let Some(had) = self.posts.get_mut(&event.record.id()) else { continue };
            if std::mem::replace(&mut had[host], true) {
                self.repeated += 1;
            } else {
                *self.delays.entry(event.time - event.record.version).or_default() += 1;
            }
        }
    }

    /// Of the events that these hosts should have had.
    pub(super) fn missed(&self, subscribers: &[usize]) -> u64 {
        let of_post = |had: &Vec<bool>| subscribers.iter().filter(|&&host| !had[host]).count();
        self.posts.values().map(of_post).sum::<usize>() as u64
    }

    pub(super) fn delays(&self, missed: u64) -> Delays {
        let all: u64 = self.delays.values().sum();
        let at = |share: f64| {
            let mut below = 0;
            let reaches = |(_, count): &(&Millis, &u64)| {
                below += **count;
                below as f64 >= share * all as f64
            };
            self.delays.iter().find(reaches).map_or(0, |(&delay, _)| delay)
        };
        let prompt: u64 = self.delays.range(..=MINUTE).map(|(_, count)| count).sum();
        Delays {
            median_ms: at(0.5),
            p99_ms: at(0.99),
            longest_ms: at(1.0),
            within_a_minute: prompt as f64 / (all + missed).max(1) as f64,
        }
    }
}

//! The storage ring as sums: which host carries which shards, with no record and no message.

use std::collections::BTreeMap;

use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::{Id, Ring as Which, Shard, Tag};

use crate::Dice;

pub(super) const COPIES: usize = 4;
const QUARTER: u64 = 1 << 62;
/// Larger tags are cut evenly, since chance would hardly show.
const MAX_THROWS: u64 = 1_000_000;

/// A position. Hosts have distinct nets, so the first 64 bits of IDs and keys order them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub(super) id: Id,
    pub(super) host: usize,
    pub(super) index: u8,
}

#[derive(Clone, Copy)]
struct Part {
    key: u64,
    shard: Shard,
    posts: u64,
    holders: [usize; COPIES],
}

#[derive(Clone, Default)]
pub(super) struct Carried {
    pub(super) posts: u64,
    pub(super) by_index: BTreeMap<u8, u64>,
    pub(super) largest: Option<(u64, Shard)>,
}

pub(super) struct Ring {
    /// In order of ID, as are `parts` of key.
    pub(super) seats: Vec<Seat>,
    parts: Vec<Part>,
    /// The posts of the parts before each, and then of all.
    before: Vec<u64>,
    /// For each tag that is split, the posts of its shards at the highest level.
    finest: BTreeMap<Id, Vec<u64>>,
}

impl Ring {
    pub(super) fn new(tags: &[(Tag, u64)], seats: Vec<Seat>) -> Self {
        let part = |(tag, posts): &(Tag, u64)| {
            let shard = Shard { tag: Which::Storage.key(tag), level: 0, number: 0 };
            Part { key: shard.key().slot(), shard, posts: *posts, holders: [usize::MAX; COPIES] }
        };
        let parts = tags.iter().map(part).collect();
        let mut ring = Self { seats, parts, before: Vec::new(), finest: BTreeMap::new() };
        ring.seats.sort_unstable();
        ring.index();
        ring
    }

    /// The place in `seats` of the owner of a key.
    pub(super) fn owner(&self, key: u64) -> usize {
        self.seats.partition_point(|seat| seat.id.slot() < key) % self.seats.len()
    }

    /// The seats before and after the one at a place.
    pub(super) fn neighbours(&self, place: usize) -> [Seat; 2] {
        let count = self.seats.len();
        [self.seats[(place + count - 1) % count], self.seats[(place + 1) % count]]
    }

    /// The posts with a key in `(from, to]`.
    pub(super) fn arc(&self, from: Id, to: Id) -> u64 {
        let upto = |key: u64| self.before[self.parts.partition_point(|part| part.key <= key)];
        let of_replica = |q: u64| {
            let [from, to] = [from, to].map(|id| id.slot().wrapping_sub(q * QUARTER));
            upto(to) + if from < to { 0 } else { upto(u64::MAX) } - upto(from)
        };
        (0..COPIES as u64).map(of_replica).sum()
    }

    /// Raises each of these tags by one level.
    pub(super) fn split(&mut self, tags: &[Id]) {
        let mut upper = Vec::new();
        for part in self.parts.iter_mut().filter(|part| tags.contains(&part.shard.tag)) {
            let (Shard { tag, level, number }, holders) = (part.shard, part.holders);
            let finest = self.finest.entry(tag).or_insert_with(|| deal(part.posts, tag));
            let [low, high] = [2 * number, 2 * number + 1].map(|number| {
                let shard = Shard { tag, level: level + 1, number };
                let posts = finest.chunks(finest.len() >> shard.level).nth(number.into());
                let posts = posts.into_iter().flatten().sum();
                Part { key: shard.key().slot(), shard, posts, holders }
            });
            *part = low;
            upper.push(high);
        }
        self.parts.extend(upper);
        self.index();
    }

    pub(super) fn split_tags(&self) -> usize {
        self.finest.len()
    }

    /// Puts every part on its holders. Returns what each host carries, and the copies that moved.
    pub(super) fn settle(&mut self, hosts: usize) -> (Vec<Carried>, u64) {
        let (mut carried, mut moved, mut next) = (vec![Carried::default(); hosts], 0, 0);
        while let Some(first) = self.parts.get(next).map(|part| part.key) {
            let (seats, room) = self.holders(first);
            let (holders, mut posts, mut largest) = (seats.map(|seat| seat.host), 0, None);
            for part in self.parts[next..].iter_mut().take_while(|part| part.key - first <= room) {
                let new = holders.iter().filter(|host| !part.holders.contains(host)).count();
                moved += part.posts * new as u64;
                (part.holders, posts, next) = (holders, posts + part.posts, next + 1);
                if part.shard.level < MAX_LEVEL && largest.is_none_or(|(most, _)| part.posts > most)
                {
                    largest = Some((part.posts, part.shard));
                }
            }
            for Seat { host, index, .. } in seats {
                let host = &mut carried[host];
                (host.posts, host.largest) = (host.posts + posts, host.largest.max(largest));
                *host.by_index.entry(index).or_default() += posts;
            }
        }
        (carried, moved)
    }

    /// The holders of a key, and how much further keys have the same.
    fn holders(&self, key: u64) -> ([Seat; COPIES], u64) {
        let (mut chosen, mut room) = ([self.seats[0]; COPIES], u64::MAX);
        for q in 0..COPIES {
            let key = key.wrapping_add(q as u64 * QUARTER);
            let mut place = self.owner(key);
            room = room.min(self.seats[place].id.slot().wrapping_sub(key));
            while chosen[..q].iter().any(|seat| seat.host == self.seats[place].host) {
                place = (place + 1) % self.seats.len();
            }
            chosen[q] = self.seats[place];
        }
        (chosen, room)
    }

    fn index(&mut self) {
        self.parts.sort_by_key(|part| part.key);
        let sums = self.parts.iter().scan(0, |sum, part| {
            *sum += part.posts;
            Some(*sum)
        });
        self.before = [0].into_iter().chain(sums).collect();
    }
}

/// Deals a tag's posts to its shards at the highest level, as the hashes of their URIs would.
fn deal(posts: u64, tag: Id) -> Vec<u64> {
    let (shards, mut dice) = (1 << MAX_LEVEL, Dice::new(tag.slot()));
    let even = posts.saturating_sub(MAX_THROWS) / shards;
    let mut dealt = vec![even; shards as usize];
    (even * shards..posts).for_each(|_| dealt[dice.within(0..shards) as usize] += 1);
    dealt
}

#[cfg(test)]
mod tests {
    use tagring_spec::placement::holders;

    use super::*;
    use crate::balance::{candidates, popular_tags};

    #[test]
    fn every_part_is_on_the_holders_that_the_specification_gives() {
        let peers: Vec<_> = candidates(9, 1).into_iter().map(|own| own[..3].to_vec()).collect();
        let seats = peers.iter().enumerate().flat_map(|(host, own)| {
            own.iter().map(move |peer| Seat { id: peer.id, host, index: peer.index })
        });
        let tags = &popular_tags(1)[..300];
        let mut ring = Ring::new(tags, seats.collect());
        (0..3).for_each(|_| ring.split(&[Which::Storage.key(&tags[0].0)]));
        let (carried, _) = ring.settle(peers.len());
        let posts: u64 = tags.iter().map(|(_, posts)| posts).sum();
        assert_eq!(carried.iter().map(|host| host.posts).sum::<u64>(), 4 * posts);
        assert_eq!(ring.parts.len(), 307);
        for part in &ring.parts {
            let expected = holders(
                part.shard.key(),
                &peers.concat(),
                &[],
                4,
                tagring_spec::Grain::of_nets(48),
            );
            assert!(
                part.holders.iter().zip(expected).all(|(&host, peer)| peers[host].contains(&peer))
            );
        }
    }
}

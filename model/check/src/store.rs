//! The exact set of states.

/// A whole state, packed by [`crate::stepper::Stepper`].
pub(crate) type Key = u128;
/// States are numbered as they are found, so a lower number is never farther from the start.
pub(crate) type StateId = u32;

/// So that a slot has room for every number.
pub(crate) const MAX_STATES: usize = 1 << 31;

/// What is kept for each state lies in blocks of this many. One vector would be copied as it grows,
/// and new memory costs as much as the search of the states in it.
pub(crate) const BLOCK: usize = 1 << 12;

/// An open-addressed table of four bytes a slot. Unlike a library's, it can be warmed.
pub(crate) struct Store {
    keys: Vec<Box<[Key; BLOCK]>>,
    len: usize,
    /// A power of two, at most two thirds full. A slot has a state's number plus one in the bits of
    /// [`Store::mask`], and a tag from its hash in the others.
    slots: Vec<u32>,
}

impl Store {
    pub(crate) fn new() -> Self {
        Self { keys: Vec::new(), len: 0, slots: vec![0; 1 << 10] }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<Key>() + size_of_val(&self.slots[..])
    }

    pub(crate) fn key(&self, id: StateId) -> Key {
        self.keys[id as usize / BLOCK][id as usize % BLOCK]
    }

    /// Brings what `add` will read for these keys into the cache, with the waits for memory side by side.
    pub(crate) fn warm(&self, keys: impl Iterator<Item = Key>) {
        let (homes, mask): (Vec<_>, _) = (keys.map(|key| self.home(key)).collect(), self.mask());
        std::hint::black_box(homes.iter().fold(0, |seen, home| seen ^ self.slots[home.0]));
        // With no branch, since a wrong guess of the processor's would end the waits that it has begun.
        let likely = |&(place, tag): &(usize, u32)| {
            let near = [0, 1, 2].map(|step| self.slots[(place + step) & mask as usize]);
            let numbers = near.map(|slot| (slot & mask) * u32::from(slot & !mask == tag));
            numbers[0].max(numbers[1]).max(numbers[2]).saturating_sub(1)
        };
        std::hint::black_box(homes.iter().fold(0, |seen, home| seen ^ self.key(likely(home))));
    }

    #[inline]
    pub(crate) fn add(&mut self, key: Key) -> StateId {
        self.probe(key).unwrap_or_else(|(place, tag)| {
            if self.len.is_multiple_of(BLOCK) {
                self.keys.push(vec![0; BLOCK].try_into().expect("it has that length"));
            }
            self.keys[self.len / BLOCK][self.len % BLOCK] = key;
            self.len += 1;
            self.slots[place] = tag | self.len as u32;
            if 3 * self.len > 2 * self.slots.len() {
                self.grow();
            }
            self.len as StateId - 1
        })
    }

    /// The key's number, or else the free slot for it and its tag.
    fn probe(&self, key: Key) -> Result<StateId, (usize, u32)> {
        let ((mut place, tag), mask) = (self.home(key), self.mask());
        loop {
            match self.slots[place] {
                0 => return Err((place, tag)),
                slot if slot & !mask == tag && self.key((slot & mask) - 1) == key => {
                    return Ok((slot & mask) - 1);
                }
                _ => place = (place + 1) & mask as usize,
            }
        }
    }

    fn home(&self, key: Key) -> (usize, u32) {
        let mix = |number: u64| {
            let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let hash = mix(mix(key as u64) ^ (key >> 64) as u64);
        ((hash as u32 & self.mask()) as usize, (hash >> 32) as u32 & !self.mask())
    }

    fn mask(&self) -> u32 {
        (self.slots.len() - 1) as u32
    }

    #[cold]
    fn grow(&mut self) {
        let size = 2 * self.slots.len();
        self.slots.clear();
        self.slots.resize(size, 0);
        let mut homes = Vec::new();
        for first in (0..self.len as StateId).step_by(256) {
            let ids = first..(first + 256).min(self.len as StateId);
            homes.extend(ids.clone().map(|id| self.home(self.key(id))));
            std::hint::black_box(homes.iter().fold(0, |seen, home| seen ^ self.slots[home.0]));
            for (id, (mut place, tag)) in ids.zip(homes.drain(..)) {
                while self.slots[place] != 0 {
                    place = (place + 1) & (size - 1);
                }
                self.slots[place] = tag | (id + 1);
            }
        }
    }
}

/// Whether the process can grow by `bytes`. A failed allocation aborts, and the system kills a
/// process that fills its memory, so a search has to ask first.
pub(crate) fn has_room(bytes: usize) -> bool {
    /// For the threads' stacks, and for what they find before the next question.
    const SPARE: usize = 64 << 20;
    let mut probe = Vec::<u8>::new();
    // An allocation fails at a limit such as `ulimit -v`. Memory that is not there is promised anyway.
    let is_granted = probe.try_reserve_exact(bytes + SPARE).is_ok();
    std::hint::black_box(&probe);
    is_granted && free_memory().is_none_or(|free| bytes + SPARE <= free)
}

/// What Linux says that the process holds.
pub(crate) fn resident() -> Option<usize> {
    Some(figure("/proc/self/status", "VmRSS:")? << 10)
}

/// What Linux has left for the process: in the machine, and under each control group above it.
fn free_memory() -> Option<usize> {
    let mut free = figure("/proc/meminfo", "MemAvailable:")? << 10;
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, limit, used, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", "anon ", group),
            [_, "memory", group] => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", group)
            }
            _ => continue,
        };
        for group in std::path::Path::new(group).ancestors() {
            let read = |file, name| figure(&format!("{root}{}/{file}", group.display()), name);
            if let Some(limit) = read(limit, "") {
                free = free.min(limit.saturating_sub(read("memory.stat", used).unwrap_or(0)));
            }
        }
    }
    Some(free)
}

/// The number after `name` at the start of a line.
fn figure(path: &str, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_numbers_as_the_table_grows() {
        let keys = || (0..5000).flat_map(|n: Key| [n, (n + 1) << 64, (n + 1) << 110]);
        let mut store = Store::new();
        for _ in 0..2 {
            assert!(keys().map(|key| store.add(key)).eq(0..15_000));
        }
        assert_eq!((store.key(3 * 4999), store.add(5000)), (4999, 15_000));
    }
}

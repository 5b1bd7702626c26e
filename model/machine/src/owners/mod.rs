//! Answers "who holds this key?" for every job.
//!
//! An answer comes from the node's own positions, from what this round's lookups have found, or from
//! a lookup that all who need it share. Owners only says which lookups it wants. It makes none.

mod holders;
mod listed;
mod walk;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;

pub(crate) use holders::Holders;
use listed::ListedHolders;
use tagring_spec::placement::replica_keys;
use tagring_spec::{BaseUrl, Id, Peer, Ring, Shard};
use walk::End;
pub(crate) use walk::Walk;

use crate::job::{Job, LookupId, Purpose, Queue};
use crate::listing::Listing;

/// How many walks are kept in one round.
const MAX_WALKS: usize = 4096;
/// Beyond this many lookups of one queue, each 32nd of the ring has only one. Its walk will often
/// cover the keys beside it, and a frozen owner holds up no keys farther off.
const FREE_LOOKUPS: usize = 8;
const SLICE_BITS: u8 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owners {
    /// Found since the round began, by their owners' IDs.
    walks: BTreeMap<(Ring, Id), Walk>,
    questions: BTreeMap<Job, Question>,
    /// The jobs that have asked in this step, and those whose answers are ready.
    asking: Vec<Job>,
    answered: VecDeque<Job>,
    /// The answers that needed no question.
    guessed: BTreeMap<Job, Holders>,
    /// The keys that are needed, each with the jobs that need it.
    wanted: BTreeMap<LookupId, Vec<Job>>,
    running: BTreeSet<LookupId>,
    /// The wanted keys whose lookups have not started, in the order in which they were asked for.
    queues: BTreeMap<(Queue, Ring), VecDeque<Id>>,
    /// Whether a queue may have room for another lookup.
    is_stirred: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Question {
    queue: Queue,
    ring: Ring,
    /// The `key(0)`s that were asked about.
    firsts: BTreeSet<Id>,
    /// The keys at which walks start, once they are known.
    starts: BTreeSet<Id>,
    /// Those that walks needed to go on, each with its owner if a successor list has named that.
    further: BTreeMap<Id, Option<Peer>>,
    missing: BTreeSet<Id>,
    found: BTreeMap<Id, Walk>,
    /// The hosts that the walks must be able to pass over.
    without: Vec<IpAddr>,
}

impl Owners {
    /// Asks for the holders of these `key(0)`s, by what is known since the round began. That is
    /// fresh enough for a node to count itself a holder (STORE-4).
    pub(crate) fn find_holders(&mut self, job: &Job, ring: Ring, keys: impl Iterator<Item = Id>) {
        let is_urgent = job.purpose() == Purpose::Serving;
        self.ask(job, if is_urgent { Queue::Urgent } else { Queue::Background }, ring, keys);
    }

    /// The same, with walks long enough to find those that stand in for these hosts.
    pub(crate) fn find_holders_without(
        &mut self,
        job: &Job,
        ring: Ring,
        keys: impl Iterator<Item = Id>,
        without: &[IpAddr],
    ) {
        self.find_holders(job, ring, keys);
        if let Some(question) = self.questions.get_mut(job) {
            question.without = without.to_vec();
        }
    }

    /// Asks for the holders of all of a tag's shards at one level. Those at level 0 are its deciders.
    pub(crate) fn find_shards(&mut self, job: &Job, ring: Ring, tag: Id, level: u8) {
        self.find_holders(job, ring, Shard::all(tag, level).map(Shard::key));
    }

    /// Asks for the owners of these keys, by new lookups.
    pub(crate) fn find_owners(&mut self, job: &Job, ring: Ring, keys: &[Id]) {
        self.ask(job, Queue::Own(job.clone().into()), ring, keys.iter().copied());
    }

    /// Hands a job a guess, as if it had asked.
    pub(crate) fn answer(&mut self, job: &Job, guess: Holders) {
        self.guessed.insert(job.clone(), guess);
    }

    pub(crate) fn awaits(&self, job: &Job) -> bool {
        self.questions.contains_key(job) || self.guessed.contains_key(job)
    }

    pub(crate) fn has_new_questions(&self) -> bool {
        !self.asking.is_empty() || !self.guessed.is_empty()
    }

    pub(crate) fn begin_round(&mut self) {
        self.walks.clear();
    }

    /// Forgets that a host which has failed or refused is an owner, so that it is verified again.
    pub(crate) fn doubt(&mut self, url: &BaseUrl) {
        self.walks.retain(|_, walk| walk.owner().url != *url);
    }

    /// The next lookup to start. `own` gives the walk from a key for which the node needs none.
    pub(crate) fn next_lookup(
        &mut self,
        copies: u8,
        own: impl Fn(Ring, Id) -> Option<Walk>,
    ) -> Option<LookupId> {
        for job in std::mem::take(&mut self.asking) {
            self.consider(job, copies, &own);
        }
        if !self.is_stirred {
            return None;
        }
        for ((queue, ring), keys) in &mut self.queues {
            let at = |key| LookupId { queue: queue.clone(), ring: *ring, key };
            let running = self.running.range(at(Id::ZERO)..=at(Id::MAX));
            let slices: Vec<u64> = running.map(|id| id.key.slot() >> (64 - SLICE_BITS)).collect();
            let has_room = |key: &Id| {
                slices.len() < FREE_LOOKUPS || !slices.contains(&(key.slot() >> (64 - SLICE_BITS)))
            };
            while let Some(key) =
                keys.iter().position(has_room).and_then(|place| keys.remove(place))
            {
                // Another walk may have covered the key meanwhile.
                if self.wanted.contains_key(&at(key)) && self.running.insert(at(key)) {
                    return Some(at(key));
                }
            }
        }
        self.queues.retain(|_, keys| !keys.is_empty());
        self.is_stirred = false;
        None
    }

    /// The position that a successor list has at exactly a lookup's key.
    pub(crate) fn named(&self, id: &LookupId) -> Option<Peer> {
        let mut questions = self.wanted.get(id)?.iter().filter_map(|job| self.questions.get(job));
        questions.find_map(|question| question.further.get(&id.key)?.clone())
    }

    /// A lookup has ended, with a walk unless it found no owner.
    pub(crate) fn on_looked_up(&mut self, id: LookupId, walk: Option<Walk>) {
        self.running.remove(&id);
        self.is_stirred = true;
        let Some(walk) = walk else { return self.give_up(&id) };
        self.resolve(&id, Some(&walk));
        if let Queue::Own(_) = id.queue {
            return;
        }
        for queue in [Queue::Urgent, Queue::Background] {
            let at = |key| LookupId { queue: queue.clone(), ring: id.ring, key };
            let (first, last) = (walk.from + Id::ONE, walk.owner().id);
            let spans = if first <= last {
                vec![(first, last)]
            } else {
                vec![(first, Id::MAX), (Id::ZERO, last)]
            };
            let covered = spans.into_iter().flat_map(|(a, b)| self.wanted.range(at(a)..=at(b)));
            for other in covered.map(|(other, _)| other.clone()).collect::<Vec<_>>() {
                self.resolve(&other, Some(&walk));
            }
        }
        if self.walks.len() >= MAX_WALKS {
            self.walks.pop_first();
        }
        self.walks.insert((id.ring, walk.owner().id), walk);
    }

    /// The next job whose question has its answer. `own` gives the node's joined positions.
    pub(crate) fn next_answer(
        &mut self,
        own: impl Fn(Ring) -> Vec<Peer>,
        listing: Listing,
    ) -> Option<(Job, Holders)> {
        if let Some(guessed) = self.guessed.pop_first() {
            return Some(guessed);
        }
        let job = self.answered.pop_front()?;
        let mut question = self.questions.remove(&job)?;
        let Question { queue, ring, firsts, starts, further, missing, found, without } =
            &mut question;
        let network = &listing.config.network;
        if let Queue::Own(_) = queue {
            return Some((job, Holders::owners(found)));
        }
        let keys = starts.iter().filter(|key| found.contains_key(key));
        let followed: Vec<_> =
            keys.map(|&key| (key, walk::follow(key, found, without, network))).collect();
        for (_, (peers, end)) in &followed {
            if let &End::Before(next) = end {
                let named = peers.last().copied().filter(|last| last.id == next).cloned();
                missing.extend(further.insert(next, named).is_none().then_some(next));
            }
        }
        if !missing.is_empty() {
            self.questions.insert(job.clone(), question);
            self.asking.push(job);
            return None;
        }
        let (mut walks, mut is_whole) = (BTreeMap::new(), false);
        for (key, (peers, end)) in followed {
            let mut peers: Vec<Peer> = peers.into_iter().cloned().collect();
            match end {
                End::Enough | End::Before(_) => {}
                End::Whole => is_whole = true,
                End::TooLong => {
                    let had = peers.len();
                    peers.extend(listing.by_zone(listing.from(*ring, peers[had - 1].id + Id::ONE)));
                    is_whole |= peers.len() > had;
                }
            }
            walks.insert(key, peers);
        }
        let mut holders = Holders::new(walks, is_whole, &own(*ring), network);
        for &key in firsts.iter().filter(|_| listing.is_broad()) {
            holders.listed.insert(key, ListedHolders::of(*ring, key, found, listing));
        }
        Some((job, holders))
    }

    /// A job has one question at a time.
    fn ask(&mut self, job: &Job, queue: Queue, ring: Ring, keys: impl Iterator<Item = Id>) {
        let ((firsts, starts, further, found, without), missing) =
            (Default::default(), keys.collect());
        let question = Question { queue, ring, firsts, starts, further, missing, found, without };
        self.questions.insert(job.clone(), question);
        self.asking.push(job.clone());
    }

    /// Answers what needs no lookup, and notes the rest as wanted.
    fn consider(&mut self, job: Job, copies: u8, own: impl Fn(Ring, Id) -> Option<Walk>) {
        let Some(Question { queue, ring, firsts, starts, missing, found, .. }) =
            self.questions.get_mut(&job)
        else {
            return;
        };
        let is_shared = !matches!(queue, Queue::Own(_));
        if is_shared && starts.is_empty() {
            let all = |&key: &Id| replica_keys(key).into_iter().take(copies.into());
            *starts = missing.iter().flat_map(all).collect();
            *firsts = std::mem::replace(missing, starts.clone());
        }
        missing.retain(|&key| {
            let from = |first: Id| self.walks.range((*ring, first)..=(*ring, Id::MAX)).next();
            let known =
                || from(key).or_else(|| from(Id::ZERO)).filter(|(_, w)| is_shared && w.covers(key));
            match own(*ring, key).or_else(|| known().map(|(_, walk)| walk.clone())) {
                Some(walk) => drop(found.insert(key, walk)),
                None => {
                    let id = LookupId { queue: queue.clone(), ring: *ring, key };
                    let jobs = self.wanted.entry(id).or_default();
                    if jobs.is_empty() {
                        self.queues.entry((queue.clone(), *ring)).or_default().push_back(key);
                    }
                    jobs.push(job.clone());
                    self.is_stirred = true;
                }
            }
            !found.contains_key(&key)
        });
        if missing.is_empty() {
            self.answered.push_back(job);
        }
    }

    /// The ring is out of reach, and each further lookup would cost its timeouts too. So a job with
    /// many keys makes do with the lookups that have started.
    fn give_up(&mut self, id: &LookupId) {
        for job in self.wanted.get(id).cloned().unwrap_or_default() {
            let question = self.questions.get_mut(&job);
            let Some(question) = question.filter(|q| q.missing.len() > FREE_LOOKUPS) else {
                continue;
            };
            question.missing.retain(|&key| {
                let other = LookupId { key, ..id.clone() };
                let stays = key == id.key || self.running.contains(&other);
                if let Some(jobs) = self.wanted.get_mut(&other).filter(|_| !stays) {
                    jobs.retain(|waiting| *waiting != job);
                    if jobs.is_empty() {
                        self.wanted.remove(&other);
                    }
                }
                stays
            });
        }
        self.resolve(id, None);
    }

    fn resolve(&mut self, id: &LookupId, walk: Option<&Walk>) {
        for job in self.wanted.remove(id).unwrap_or_default() {
            let Some(question) = self.questions.get_mut(&job) else { continue };
            question.found.extend(walk.map(|walk| (id.key, walk.clone())));
            question.missing.remove(&id.key);
            if question.missing.is_empty() {
                self.answered.push_back(job);
            }
        }
    }
}

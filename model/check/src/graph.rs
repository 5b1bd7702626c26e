//! The exact state graph of a model: every state stored whole, found breadth first.
//!
//! Threads expand a few thousand states at a time. Meanwhile one of them first adds to the graph what
//! the states before those led to, in their order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::properties::{Property, Violation, violation};
use crate::shared::Interner;
use crate::stepper::{Duty, Overflow, Stepper, Unpacked};
use crate::store::{BLOCK, Key, MAX_STATES, StateId, Store, has_room, resident};
use crate::world::{State, World};

pub(crate) type Duties = [u128; 2];

/// The states that a thread takes at a time.
const BATCH: usize = 128;
/// The batches for each thread, before what they found is added.
const ROUND: usize = 64;

pub(crate) struct Graph {
    stepper: Stepper,
    store: Store,
    /// For each state, how many were first found from it.
    children: Vec<u8>,
    /// The same, where it is more than that can hold.
    crowded: BTreeMap<usize, usize>,
    initial: usize,
    blocks: Vec<Block>,
    idle_sets: Interner<Duties>,
}

/// The steps of maintenance from [`BLOCK`] states.
struct Block {
    /// For each state: where its edges end, and the number of the set of duties whose steps leave it as it is.
    states: Vec<(u32, u32)>,
    edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Edge {
    pub(crate) to: StateId,
    pub(crate) duty: Duty,
}

pub(crate) enum Ending {
    Exhausted,
    Capped,
    OutOfMemory,
    Violated(Violation, StateId),
}

/// How far a search may go, and with what.
#[derive(Clone, Copy)]
pub(crate) struct Effort<'a> {
    pub(crate) cap: usize,
    pub(crate) threads: usize,
    pub(crate) progress: &'a dyn Fn(usize),
}

impl Effort<'_> {
    /// For a small model, with the same result each time.
    pub(crate) const ALONE: Self = Self { cap: 1 << 24, threads: 1, progress: &|_| {} };
}

/// One thread's tables, on cache lines of their own.
#[repr(align(128))]
struct Worker {
    stepper: Stepper,
    idle_sets: Interner<Duties>,
}

/// What a run of states leads to.
struct Batch {
    /// For each state: where its steps end, and its idle duties.
    states: Vec<(usize, u32)>,
    steps: Vec<(Key, Option<Duty>)>,
    /// The next state breaks this.
    broken: Option<Violation>,
}

impl Graph {
    /// Explores until an invariant fails, the cap is passed, or there are no more states.
    pub(crate) fn explore(
        mut world: World,
        invariants: &[Property],
        effort: Effort,
    ) -> Result<(Self, Ending), Overflow> {
        let initial = world.initial_states();
        let (mut stepper, mut store) = (Stepper::new(world), Store::new());
        for state in initial {
            store.add(stepper.pack(&state)?);
        }
        let (children, crowded, blocks, idle_sets) = Default::default();
        let mut graph =
            Self { initial: store.len(), stepper, store, children, crowded, blocks, idle_sets };
        let worker =
            |_| Worker { stepper: graph.stepper.clone(), idle_sets: graph.idle_sets.clone() };
        let mut workers: Vec<Worker> = (0..effort.threads).map(worker).collect();

        let (mut expanded, mut waiting, mut asked_at) = (0, Vec::new(), 0);
        let ending = loop {
            let next = expanded..graph.len().min(expanded + BATCH * ROUND * workers.len());
            let keys: Vec<Key> = next.map(|id| graph.store.key(id as StateId)).collect();
            if keys.is_empty() && waiting.is_empty() {
                break Ending::Exhausted;
            }
            // The index may double next, and the pass for convergence has to fit as well.
            if graph.len() > asked_at + asked_at / 32 {
                asked_at = graph.len();
                if !has_room(resident().unwrap_or(3 * graph.store_bytes()) / 3 * 2) {
                    break Ending::OutOfMemory;
                }
            }
            let mut ending = None;
            let add = || ending = waiting.iter().find_map(|batch| graph.add(batch, effort.cap));
            let batches = expand_all(&mut workers, &keys, invariants, add);
            if let Some(ending) = ending {
                break ending;
            }
            (expanded, waiting) = (expanded + keys.len(), batches?);
            (effort.progress)(graph.len());
        };
        graph.stepper = workers.swap_remove(0).stepper;
        workers.iter().for_each(|other| graph.stepper.world.take_witnesses(&other.stepper.world));
        graph.stepper.catch_up();
        graph.idle_sets.catch_up();
        Ok((graph, ending))
    }

    pub(crate) fn len(&self) -> usize {
        self.store.len()
    }

    /// The size of the states, their index, and what leads back to the start. Edges are apart.
    pub(crate) fn store_bytes(&self) -> usize {
        self.store.bytes() + self.children.len()
    }

    /// The one world in which this graph's states have their meaning.
    pub(crate) fn world(&self) -> World {
        self.stepper.world.clone()
    }

    pub(crate) fn state(&self, id: StateId) -> State {
        let mut unpacked = Unpacked::default();
        self.stepper.unpack(self.store.key(id), &mut unpacked);
        unpacked.state
    }

    pub(crate) fn edges(&self, id: StateId) -> &[Edge] {
        let (Block { states, edges }, place) = self.block(id);
        let start = place.checked_sub(1).map_or(0, |before| states[before].0);
        &edges[start as usize..states[place].0 as usize]
    }

    pub(crate) fn idle_duties(&self, id: StateId) -> Duties {
        let (block, place) = self.block(id);
        self.idle_sets[block.states[place].1]
    }

    fn block(&self, id: StateId) -> (&Block, usize) {
        (&self.blocks[id as usize / BLOCK], id as usize % BLOCK)
    }

    /// A shortest run from an initial state to this one.
    pub(crate) fn path_to(&self, id: StateId) -> Vec<State> {
        let parent = |&id: &StateId| {
            let (place, mut found) = ((id as usize).checked_sub(self.initial)?, 0);
            let reaches = |(parent, &count): (usize, &u8)| {
                found += self.crowded.get(&parent).copied().unwrap_or(count.into());
                found > place
            };
            self.children.iter().enumerate().position(reaches).map(|parent| parent as StateId)
        };
        let mut path: Vec<State> =
            std::iter::successors(Some(id), parent).map(|id| self.state(id)).collect();
        path.reverse();
        path
    }

    fn add(&mut self, batch: &Batch, cap: usize) -> Option<Ending> {
        self.store.warm(batch.steps.iter().map(|&(key, _)| key));
        let mut start = 0;
        for &(end, idle) in &batch.states {
            let before = self.len();
            if before > cap.min(MAX_STATES) {
                return Some(Ending::Capped);
            }
            if self.children.len().is_multiple_of(BLOCK) {
                if let Some(full) = self.blocks.last_mut() {
                    // A clone has no spare capacity.
                    full.edges = full.edges.clone();
                }
                self.blocks.push(Block { states: Vec::with_capacity(BLOCK), edges: Vec::new() });
            }
            let block = self.blocks.last_mut().expect("there is one by now");
            for &(key, duty) in &batch.steps[std::mem::replace(&mut start, end)..end] {
                let to = self.store.add(key);
                block.edges.extend(duty.map(|duty| Edge { to, duty }));
            }
            block.states.push((block.edges.len() as u32, idle));
            let found = self.len() - before;
            if found > u8::MAX.into() {
                self.crowded.insert(self.children.len(), found);
            }
            self.children.push(found as u8);
        }
        batch
            .broken
            .clone()
            .map(|violation| Ending::Violated(violation, self.children.len() as StateId))
    }
}

pub(crate) fn include(duties: &mut Duties, duty: Duty) {
    duties[usize::from(duty / 128)] |= 1 << (duty % 128);
}

/// The batches of these states, in order. The calling thread does `first`, and then helps.
fn expand_all(
    workers: &mut [Worker],
    keys: &[Key],
    invariants: &[Property],
    first: impl FnOnce(),
) -> Result<Vec<Batch>, Overflow> {
    let next = AtomicUsize::new(0);
    let work = |worker: &mut Worker| -> Vec<(usize, Result<Batch, Overflow>)> {
        worker.stepper.catch_up();
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .map_while(|n| Some((n, worker.expand(keys.chunks(BATCH).nth(n)?, invariants))))
            .collect()
    };
    let (own, others) = workers.split_first_mut().expect("there is at least one thread");
    let mut batches: Vec<_> = std::thread::scope(|scope| {
        let helpers = others.iter_mut().take(keys.len() / BATCH);
        let helpers: Vec<_> = helpers.map(|worker| scope.spawn(|| work(worker))).collect();
        let theirs = helpers.into_iter().flat_map(|helper| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        first();
        work(own).into_iter().chain(theirs).collect()
    });
    batches.sort_unstable_by_key(|(number, _)| *number);
    batches.into_iter().map(|(_, batch)| batch).collect()
}

impl Worker {
    fn expand(&mut self, keys: &[Key], invariants: &[Property]) -> Result<Batch, Overflow> {
        let (stepper, mut actions) = (&mut self.stepper, Vec::new());
        let mut batch = Batch {
            states: Vec::with_capacity(BATCH),
            steps: Vec::with_capacity(8 * BATCH),
            broken: None,
        };
        let mut from = Unpacked::default();
        for &key in keys {
            stepper.unpack(key, &mut from);
            batch.broken = violation(&mut stepper.world, &from.state, invariants);
            if batch.broken.is_some() {
                break;
            }
            let mut idle = Duties::default();
            actions.clear();
            stepper.world.actions(&from.state, &mut actions);
            for action in &actions {
                match stepper.step(&from, action)? {
                    (next, duty) if next != key => batch.steps.push((next, duty)),
                    (_, Some(duty)) => include(&mut idle, duty),
                    (_, None) => {}
                }
            }
            batch.states.push((batch.steps.len(), self.idle_sets.intern(idle)));
        }
        Ok(batch)
    }
}

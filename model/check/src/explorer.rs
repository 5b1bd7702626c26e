//! A model as stateright sees it, for its checker and its Explorer.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use stateright::{Checker, HasDiscoveries, Model as _};

use crate::graph::Effort;
use crate::properties::{Property, plain_violation, violation};
use crate::run::{Check, Error};
use crate::shared::lock;
use crate::world::{Action, State, World};
use crate::{Model, Variant, words};

/// Serves stateright's Explorer on a loopback port, for ever. `ready` gets the address.
pub fn explore(
    model: Model,
    variant: Option<&Variant>,
    port: u16,
    ready: impl Fn(SocketAddr),
) -> Result<(), Error> {
    let check = Check::new(model, variant)?;
    // stateright panics on a port that is taken.
    let probe =
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|listener| listener.local_addr());
    let address = probe.map_err(|cause| Error::Listen(port, cause))?;
    ready(address);
    Stateright::new(&check, check.world(), 1, true).checker().serve(address);
    Ok(())
}

/// The number of states that stateright finds, and whether an invariant failed in one.
/// Reading history in each state is costly and would give what it gave before, so it is only done if `reads`.
pub(crate) fn run_stateright(
    check: &Check,
    world: World,
    effort: Effort,
    reads: bool,
) -> (usize, bool) {
    let checker =
        Stateright::new(check, world, effort.threads, reads).checker().threads(effort.threads);
    let (checker, cap) = (checker.finish_when(HasDiscoveries::AnyFailures), effort.cap);
    // stateright's limit counts each state as often as it is reached.
    let checker = checker.target_state_count(cap.saturating_mul(32)).spawn_bfs().join();
    (checker.unique_state_count(), !checker.discoveries().is_empty())
}

struct Stateright {
    /// One for each thread.
    worlds: Vec<Mutex<World>>,
    invariants: Vec<Property>,
    reads: bool,
}

impl Stateright {
    fn new(check: &Check, world: World, threads: usize, reads: bool) -> Self {
        let worlds = vec![world; threads].into_iter().map(Mutex::new).collect();
        Self { worlds, invariants: check.invariants(), reads }
    }

    /// The calling thread's world, in which `state` has its meaning.
    fn world(&self, state: &State) -> MutexGuard<'_, World> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let mut world = lock(&self.worlds[THREAD.with(|thread| thread % self.worlds.len())]);
        if !world.tables.knows(state) {
            world.tables.catch_up();
        }
        world
    }
}

impl stateright::Model for Stateright {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        lock(&self.worlds[0]).initial_states()
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        self.world(state).actions(state, actions);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        Some(self.world(state).perform(state, action)).filter(|next| next != state)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        let holds = |model: &Self, state: &State| {
            let world = &mut model.world(state);
            if model.reads {
                violation(world, state, &model.invariants).is_none()
            } else {
                plain_violation(world, state, &model.invariants).is_none()
            }
        };
        vec![stateright::Property::always(
            "every invariant holds, and every step keeps the rules",
            holds,
        )]
    }

    fn format_action(&self, action: &Action) -> String {
        words::action(&lock(&self.worlds[0]), *action)
    }

    fn format_step(&self, state: &State, action: Action) -> Option<String> {
        let world = &mut self.world(state);
        let next = world.perform(state, action);
        let mut lines = words::state(world, &next);
        lines.extend(
            violation(world, &next, &self.invariants).map(|v| format!("BROKEN: {}", v.property)),
        );
        Some(lines.join("\n"))
    }
}

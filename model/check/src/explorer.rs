//! A model as stateright sees it, for its checker and its Explorer.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Mutex, MutexGuard};

use stateright::{Checker, HasDiscoveries, Model as _};

use crate::properties::{Property, violation};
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
    Stateright::new(&check, check.world()).checker().serve(address);
    Ok(())
}

/// The number of states that stateright finds, and whether an invariant failed in one.
pub(crate) fn run_stateright(check: &Check, world: World, cap: usize) -> (usize, bool) {
    let checker = Stateright::new(check, world).checker().finish_when(HasDiscoveries::AnyFailures);
    // stateright's limit counts each state as often as it is reached.
    let checker = checker.target_state_count(cap.saturating_mul(32)).spawn_bfs().join();
    (checker.unique_state_count(), !checker.discoveries().is_empty())
}

struct Stateright {
    world: Mutex<World>,
    invariants: Vec<Property>,
}

impl Stateright {
    fn new(check: &Check, world: World) -> Self {
        Self { world: Mutex::new(world), invariants: check.invariants() }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }
}

impl stateright::Model for Stateright {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        self.world().initial_states()
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        self.world().actions(state, actions);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        Some(self.world().perform(state, action)).filter(|next| next != state)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        let holds = |model: &Self, state: &State| {
            violation(&mut model.world(), state, &model.invariants).is_none()
        };
        vec![stateright::Property::always(
            "every invariant holds, and every step keeps the rules",
            holds,
        )]
    }

    fn format_action(&self, action: &Action) -> String {
        words::action(&self.world(), *action)
    }

    fn format_step(&self, state: &State, action: Action) -> Option<String> {
        let world = &mut self.world();
        let next = world.perform(state, action);
        let mut lines = words::state(world, &next);
        lines.extend(
            violation(world, &next, &self.invariants).map(|v| format!("BROKEN: {}", v.property)),
        );
        Some(lines.join("\n"))
    }
}

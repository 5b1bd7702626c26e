//! Checks one model.

use std::num::NonZeroUsize;
use std::time::Instant;

use tagring_machine::{PRODUCTION, Step};

use crate::convergence::{fair_components, tour};
use crate::explorer::run_stateright;
use crate::graph::{Effort, Ending, Graph};
use crate::ideal::Imperfection;
use crate::properties::{Property, Violation};
use crate::store::{StateId, has_room};
use crate::witnesses::witnesses;
use crate::world::{MAX_HOSTS, State, World};
use crate::{Model, Report, Variant, Verdict, trace};

/// The most states that a run may be allowed: its store has 28-bit numbers.
const MAX_CAP: usize = 250_000_000;
/// Each thread has its own copy of the tables.
const MAX_THREADS: usize = 8;
/// stateright counts a model again only up to this size, since it takes over 100 bytes a state.
const MAX_RECOUNT: usize = 3_000_000;
/// For each state, while its table doubles.
const RECOUNT_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// A known-bad variant to check in place of the production machine.
    pub variant: Option<&'a Variant>,
    /// Whether steps are held to the rules. Without them, a run shows what they cost.
    pub rules: bool,
    /// The run is capped once it has found more states.
    pub max_states: usize,
    /// By default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Called now and then with the number of states found.
    pub progress: &'a dyn Fn(usize),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            variant: None,
            rules: true,
            max_states: 100_000_000,
            threads: None,
            progress: &|_| {},
        }
    }
}

/// Why a check could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bounds describe no model that can be explored.
    #[error("{0}")]
    Bounds(String),
    /// A state does not fit into the store's 128 bits.
    #[error("the hosts of {0} have more states than the store can tell apart; lower a bound")]
    TooWide(&'static str),
    /// Going on could have the process aborted or killed.
    #[error(
        "there is too little memory to check {model} beyond {states} states; lower a bound, or use fewer threads or a larger machine"
    )]
    Memory { model: &'static str, states: usize },
    /// The Explorer's port is not free.
    #[error("cannot listen on port {0}: {1}")]
    Listen(u16, std::io::Error),
    /// The two explorations differ, so neither can be trusted.
    #[error("stateright and the exact store disagree on {model}: {detail}")]
    Disagreement { model: &'static str, detail: String },
}

/// A model, the machine that its hosts run, and the properties that it is held to.
pub(crate) struct Check {
    model: Model,
    step: Step,
    pub(crate) properties: Vec<Property>,
}

/// The result of the exact search.
pub(crate) struct Search {
    states: usize,
    store_bytes: usize,
    pub(crate) ending: Ending,
    seconds: f64,
    pub(crate) world: World,
    /// The nearest one.
    pub(crate) failure: Option<Failure>,
}

/// A property that does not hold, and a shortest run that shows it.
pub(crate) struct Failure {
    pub(crate) path: Vec<State>,
    pub(crate) kind: Kind,
}

pub(crate) enum Kind {
    /// The last state, or the step to it, breaks a property.
    Unsafe(Violation),
    /// The last state is not ideal, and a fair run can go round this loop from it for ever.
    Divergent(Imperfection, Vec<State>),
}

impl Failure {
    pub(crate) fn property(&self) -> Property {
        match &self.kind {
            Kind::Unsafe(violation) => violation.property,
            Kind::Divergent(..) => Property::Convergence,
        }
    }
}

/// Explores a model for safety, decides convergence, and has stateright confirm the count.
pub fn check(model: Model, options: Options) -> Result<Report, Error> {
    let (mut check, started) = (Check::new(model, options.variant)?, Instant::now());
    check.properties.retain(|property| options.rules || property.rule().is_none());
    let threads = options.threads.or_else(|| std::thread::available_parallelism().ok());
    let effort = Effort {
        cap: options.max_states.min(MAX_CAP),
        threads: threads.map_or(1, usize::from).min(MAX_THREADS),
        progress: options.progress,
    };
    let (_, mut search) = check.search(effort)?;
    // Of several shortest traces, one thread always finds the same.
    if search.failure.is_some() && effort.threads > 1 {
        let (_, alone) = check.search(Effort { threads: 1, ..effort })?;
        search = if alone.failure.is_some() { alone } else { search };
    }
    let Search { states, store_bytes, ending, seconds: search_seconds, mut world, failure } =
        search;

    let recounted = states <= MAX_RECOUNT && !matches!(ending, Ending::Capped);
    if recounted {
        if !has_room(states * RECOUNT_BYTES) {
            return Err(Error::Memory { model: model.name, states });
        }
        let is_violated = matches!(ending, Ending::Violated(..));
        let (counted, failed) = run_stateright(&check, world.clone(), effort, is_violated);
        if failed != is_violated || !is_violated && counted != states {
            let detail =
                format!("{counted} states against {states}; stateright found a failure: {failed}");
            return Err(Error::Disagreement { model: model.name, detail });
        }
    }

    let exhausted = matches!(ending, Ending::Exhausted);
    let unseen = witnesses(&model)
        .into_iter()
        .find(|&(witness, _)| exhausted && !world.has_witnessed(witness));
    let (failure, trace) = match (failure, unseen) {
        (Some(failure), _) => {
            (Some(failure.property().to_string()), trace::failure(&mut world, &failure))
        }
        (None, Some((_, name))) => (Some(format!("sometimes {name}")), Vec::new()),
        (None, None) => (None, Vec::new()),
    };
    let properties = check.properties.iter().map(Property::to_string);
    let sometimes = witnesses(&model).into_iter().map(|(_, name)| format!("sometimes {name}"));
    Ok(Report {
        name: model.name,
        variant: options.variant.map(|variant| variant.name),
        about: model.about,
        verdict: match (&failure, exhausted) {
            (Some(_), _) => Verdict::Fail,
            (None, true) => Verdict::Pass,
            (None, false) => Verdict::Capped,
        },
        states,
        exhausted,
        recounted,
        seconds: started.elapsed().as_secs_f64(),
        search_seconds,
        store_bytes,
        bounds: model.bounds,
        bounds_in_words: model.describe_bounds(),
        assumptions: model.assumptions(),
        hides: model.hidden(),
        properties: properties.chain(sometimes).collect(),
        failure,
        trace,
    })
}

impl Check {
    pub(crate) fn new(model: Model, variant: Option<&Variant>) -> Result<Self, Error> {
        let room = MAX_HOSTS as u8 - model.bystanders();
        let faults = model.bounds.faults;
        let most = [
            faults.crashes,
            faults.restarts,
            faults.leaves,
            faults.timeouts,
            faults.duplicates,
            faults.partitions,
        ];
        let fault = if model.bounds.members == 0 || model.bounds.successors == 0 {
            "a model needs at least one member and one successor".to_owned()
        } else if !(2..=room).contains(&model.hosts()) {
            format!("{} takes 2 to {room} members and joins in all", model.name)
        } else if most.into_iter().any(|count| count > 9) {
            "each fault may happen at most 9 times".to_owned()
        } else {
            let mut properties = Property::of(&model);
            properties
                .retain(|&property| variant.is_none_or(|variant| !variant.is_excused(property)));
            let step = variant.map_or(PRODUCTION, |variant| variant.step);
            return Ok(Self { model, step, properties });
        };
        Err(Error::Bounds(fault))
    }

    pub(crate) fn world(&self) -> World {
        let rules = self.properties.iter().filter_map(|property| property.rule());
        World::new(self.model, self.step, rules.collect())
    }

    pub(crate) fn invariants(&self) -> Vec<Property> {
        self.properties.iter().copied().filter(|property| property.is_invariant()).collect()
    }

    pub(crate) fn search(&self, effort: Effort) -> Result<(Graph, Search), Error> {
        let started = Instant::now();
        let (graph, ending) = Graph::explore(self.world(), &self.invariants(), effort)
            .map_err(|_| Error::TooWide(self.model.name))?;
        let (seconds, mut world) = (started.elapsed().as_secs_f64(), graph.world());
        let failure = match &ending {
            Ending::Violated(violation, state) => {
                Some(Failure { path: graph.path_to(*state), kind: Kind::Unsafe(violation.clone()) })
            }
            Ending::Exhausted if self.properties.contains(&Property::Convergence) => {
                divergence(&graph, &mut world)
            }
            Ending::Exhausted | Ending::Capped => None,
            Ending::OutOfMemory => {
                return Err(Error::Memory { model: self.model.name, states: graph.len() });
            }
        };
        let (states, store_bytes) = (graph.len(), graph.store_bytes());
        Ok((graph, Search { states, store_bytes, ending, seconds, world, failure }))
    }
}

/// The nearest state that is not ideal and that a fair run can visit for ever.
fn divergence(graph: &Graph, world: &mut World) -> Option<Failure> {
    let mut nearest: Option<(StateId, Imperfection, Vec<StateId>)> = None;
    fair_components(graph, |component| {
        let mut states = component.to_vec();
        states.sort_unstable();
        let nearer = states.iter().take_while(|&&id| nearest.as_ref().is_none_or(|n| id < n.0));
        let mut judged = nearer.map(|&id| (id, world.check_ideal(&graph.state(id))));
        if let Some((id, Err(imperfection))) = judged.find(|(_, outcome)| outcome.is_err()) {
            nearest = Some((id, imperfection, states));
        }
    });
    let (id, imperfection, component) = nearest?;
    let cycle = tour(graph, &component, id).into_iter().map(|id| graph.state(id)).collect();
    Some(Failure { path: graph.path_to(id), kind: Kind::Divergent(imperfection, cycle) })
}

//! The checks can fail and fail only where they should, and fusions hide what they say and no more.

use std::collections::HashSet;

use tagring_watch::Rule;

use crate::catalogue::{CRASH, NONE, TIMEOUT};
use crate::fusion::{DATA, Fusion};
use crate::graph::{Effort, Ending, Graph};
use crate::properties::Property;
use crate::run::{Check, Search};
use crate::store::StateId;
use crate::witnesses::Witness;
use crate::world::facts::Facts;
use crate::world::tables::Stage;
use crate::world::{Action, State, World};
use crate::{Bounds, Faults, MODELS, Model, Variant, trace};

fn small(name: &str, members: u8, joins: u8, faults: Faults) -> Model {
    let model = Model::named(name).unwrap();
    Model { bounds: Bounds { members, joins, faults, ..model.bounds }, ..model }
}

fn search(model: Model, threads: usize) -> (Graph, Search) {
    Check::new(model, None)
        .unwrap()
        .search(Effort { threads, cap: 500_000, ..Effort::ALONE })
        .unwrap()
}

fn states(graph: &Graph) -> impl Iterator<Item = State> {
    (0..graph.len() as StateId).map(|id| graph.state(id))
}

#[test]
fn each_variant_fails_the_properties_that_it_names() {
    let mut wrong = Vec::new();
    for variant in Variant::all() {
        for property in variant.failures() {
            let mut check = Check::new(variant.model(), Some(variant)).unwrap();
            if property != variant.fails {
                check.properties = vec![property];
            }
            let (_, mut search) = check.search(Effort { cap: 300_000, ..Effort::ALONE }).unwrap();
            let failed = search.failure.as_ref().map(|failure| failure.property());
            if failed != Some(property) {
                wrong.push(format!("{} fails {failed:?}, not {property:?}", variant.name));
            }
            let trace = search.failure.map(|failure| trace::failure(&mut search.world, &failure));
            assert!(trace.is_none_or(|lines| lines.len() >= 3), "{}", variant.name);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_machine_passes_where_each_variant_fails() {
    let mut passed = Vec::new();
    for model in Variant::all().map(Variant::model) {
        let is_in_tier = MODELS.iter().any(|m| (m.name, m.bounds) == (model.name, model.bounds));
        if !is_in_tier && !passed.contains(&(model.name, model.bounds)) {
            let (_, mut search) = search(model, 2);
            let trace = search.failure.map(|failure| trace::failure(&mut search.world, &failure));
            assert_eq!(trace, None, "{} with {}", model.name, model.describe_bounds());
            assert!(matches!(search.ending, Ending::Exhausted));
            passed.push((model.name, model.bounds));
        }
    }
}

#[test]
fn a_walk_by_nets_also_fails_where_a_list_runs_out() {
    let check = Check::new(small("long-walk", 4, 0, NONE), Variant::named("zone-blind")).unwrap();
    let failure = check.search(Effort::ALONE).unwrap().1.failure;
    assert_eq!(failure.map(|failure| failure.property()), Some(Property::Convergence));
}

#[test]
fn each_rule_and_property_has_a_variant_that_fails_it() {
    let failed: Vec<Property> = Variant::all().flat_map(Variant::failures).collect();
    for property in MODELS.iter().flat_map(Property::of) {
        assert!(failed.contains(&property), "{property:?}");
    }
    let cited = Variant::all().flat_map(|variant| variant.requirements.iter().copied());
    for id in cited.chain(Rule::ALL.iter().map(|rule| rule.requirement())) {
        assert!(tagring_spec::requirement::find(id).is_some(), "{id}");
    }
}

/// The number of states, and each combination of neighbours, records, events and levels in them.
fn reached(model: Model) -> (usize, HashSet<Vec<Facts>>) {
    let (graph, Search { mut world, failure, ending, .. }) = search(model, 2);
    assert_eq!(failure.map(|failure| trace::failure(&mut world, &failure)), None);
    assert!(matches!(ending, Ending::Exhausted), "{} with {:?}", model.name, model.fusions);
    // A position also shows what it is waiting for.
    let seen =
        |state: &State, host| Facts { positions: Vec::new(), ..world.facts(state, host).clone() };
    let all = |state: State| (0..world.tables.cast.len()).map(|host| seen(&state, host)).collect();
    (graph.len(), states(&graph).map(all).collect())
}

#[test]
fn each_fusion_reaches_what_is_reached_without_it() {
    let hand_over = Model { fusions: DATA, shows: &[], ..small("hand-over", 2, 1, NONE) };
    // Each with how many combinations it is known to hide.
    let case = |fusion| match fusion {
        Fusion::Timers | Fusion::QuietReplies => (small("joins", 2, 2, NONE), 0),
        Fusion::Replies => (small("replicas", 2, 1, NONE), 0),
        Fusion::Lookups | Fusion::RingRounds => (hand_over, 0),
        // A host can crash between another's self-lookup and its notify. Only `founder` hides that.
        Fusion::SelfLookups => (small("founder", 1, 2, CRASH), 1),
        Fusion::Reads => (small("retraction", 2, 1, NONE), 0),
        Fusion::QuietSplits => (small("split", 3, 0, NONE), 0),
        Fusion::Alerts => (small("alerts", 3, 0, CRASH), 0),
        Fusion::OwnRequests => (small("everything", 3, 0, NONE), 0),
    };
    let mut compared = Vec::new();
    for &fusion in MODELS.iter().flat_map(|model| model.fusions) {
        if compared.contains(&fusion) {
            continue;
        }
        compared.push(fusion);
        let (model, hidden) = case(fusion);
        let others: Vec<Fusion> = model.fusions.iter().copied().filter(|&f| f != fusion).collect();
        let (fused, apart) = (reached(model), reached(Model { fusions: others.leak(), ..model }));
        assert!(fused.0 < apart.0, "{fusion:?} fuses nothing here");
        assert!(fused.1.is_subset(&apart.1), "{fusion:?} reaches what cannot happen");
        assert_eq!(apart.1.len() - fused.1.len(), hidden, "{fusion:?}");
    }
}

#[test]
fn a_split_that_brings_news_can_be_delayed_and_lost() {
    for (faults, can_be_lost) in [(NONE, false), (TIMEOUT, true)] {
        let (graph, Search { mut world, .. }) = search(small("split", 3, 0, faults), 2);
        let is_news = |world: &World, state: &State, id| {
            let message = world.tables.message(id);
            matches!(&message.stage, Stage::Request(tagring_spec::message::Request::Split(request))
                if request.split.is_some() && world.facts(state, message.asked).split.is_none())
        };
        let offers = |state: State, world: &mut World| {
            let mut actions = Vec::new();
            world.actions(&state, &mut actions);
            actions.into_iter().any(|action| match action {
                Action::Deliver(id) => !can_be_lost && is_news(world, &state, id),
                Action::TimeOut { message, .. } => is_news(world, &state, message),
                _ => false,
            })
        };
        assert!(states(&graph).any(|state| offers(state, &mut world)));
    }
}

#[test]
fn a_fault_is_witnessed_only_if_it_happens() {
    for (faults, expected) in [(CRASH, true), (NONE, false)] {
        let world = search(small("joins", 2, 1, faults), 2).1.world;
        assert_eq!(world.has_witnessed(Witness::Crash), expected);
    }
}

#[test]
fn threads_find_the_same_graph() {
    let size = |threads| {
        let graph = search(Model::named("rejoin").unwrap(), threads).0;
        let edges = (0..graph.len() as StateId).map(|id| graph.edges(id).len());
        (graph.len(), edges.sum::<usize>())
    };
    assert_eq!(size(1), size(3));
}

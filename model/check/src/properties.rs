//! What must hold in every state and at every step.

use std::fmt;

use tagring_machine::Position;
use tagring_spec::Peer;
use tagring_watch::Rule;

use crate::ideal;
use crate::models::{COPIES, Model};
use crate::script::{Act, Subject, Word};
use crate::witnesses::Witness;
use crate::world::{HostId, HostSet, MAX_HOSTS, State, World, contains, members_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Property {
    OrderedLists,
    OneRequest,
    OneRing,
    Principals,
    NoMemberSkipped,
    OnlyWhatWasAsked,
    EnoughCopies,
    Events,
    History,
    /// The fair-cycle pass decides this one.
    Convergence,
    Rule(Rule),
}

/// A property that a state breaks.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) property: Property,
    /// For a rule: the host that broke it, and how.
    pub(crate) culprit: Option<(HostId, String)>,
    /// It shows only if the origin now reads this tag's history.
    pub(crate) reading: Option<u8>,
}

impl Property {
    /// Those that a model can break.
    pub(crate) fn of(model: &Model) -> Vec<Self> {
        let is_ring = model.data.is_none();
        let all = [
            (Self::OrderedLists, true),
            (Self::OneRequest, is_ring),
            (Self::OneRing, is_ring && model.bounds.members > model.bounds.successors),
            (Self::Principals, is_ring),
            (Self::NoMemberSkipped, model.looks_up()),
            (Self::OnlyWhatWasAsked, !is_ring),
            (Self::EnoughCopies, !is_ring),
            (Self::Events, !is_ring),
            (Self::History, model.pages() || model.data.is_some_and(|data| data.reads)),
            (Self::Convergence, true),
        ];
        let applying =
            all.into_iter().filter(|(_, applies)| *applies).map(|(property, _)| property);
        let rules = Rule::ALL.iter().filter(|rule| model.story.is_some() || !rule.is_over_rounds());
        applying.chain(rules.copied().map(Self::Rule)).collect()
    }

    pub(crate) fn rule(self) -> Option<Rule> {
        match self {
            Self::Rule(rule) => Some(rule),
            _ => None,
        }
    }

    /// Whether a state can break it by itself.
    pub(crate) fn is_invariant(self) -> bool {
        !matches!(self, Self::Convergence | Self::Rule(_))
    }

    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::OrderedLists => "lists are clockwise, short and never hold their owner",
            Self::OneRequest => "a position has one request outstanding",
            Self::OneRing => {
                "one ordered ring with connected appendages, while the only faults are crashes that empty no list"
            }
            Self::Principals => {
                "as many members as at the start, less the crashes, are skipped by no list, while the only faults are crashes that empty no list"
            }
            Self::NoMemberSkipped => "a lookup skips no host that has been a member throughout",
            Self::OnlyWhatWasAsked => "no host has a record that no application asked for",
            Self::EnoughCopies => {
                "a stored record is on `copies` disks, less those that crashed or left with it"
            }
            Self::Events => "only a subscriber has events, each version once and in order",
            Self::History => {
                "a complete history shows a stored post, and never once its retraction is stored"
            }
            Self::Convergence => "every fair run converges",
            Self::Rule(rule) => rule.text(),
        }
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(rule) => rule.fmt(f),
            other => f.write_str(other.text()),
        }
    }
}

/// A rule that was broken on the way to this state, or else the first of `invariants` that it breaks.
pub(crate) fn violation(
    world: &mut World,
    state: &State,
    invariants: &[Property],
) -> Option<Violation> {
    plain_violation(world, state, invariants).or_else(|| read_violation(world, state, invariants))
}

/// One that shows without reading history.
pub(crate) fn plain_violation(
    world: &World,
    state: &State,
    invariants: &[Property],
) -> Option<Violation> {
    if let Some(violation) = breach(world, state) {
        return Some(violation);
    }
    let &property = invariants.iter().find(|&&property| !holds(property, world, state))?;
    Some(Violation { property, culprit: None, reading: None })
}

fn read_violation(world: &mut World, state: &State, invariants: &[Property]) -> Option<Violation> {
    for tag in world.tables.model.data.filter(|data| data.reads)?.tags() {
        let (pass, after) = world.read(state, world.tables.cast.origin, tag);
        if let Some(violation) = breach(world, &after) {
            return Some(Violation { reading: Some(tag), ..violation });
        }
        if invariants.contains(&Property::History) && !pass.is_right(world, state) {
            return Some(Violation {
                property: Property::History,
                culprit: None,
                reading: Some(tag),
            });
        }
        if pass.is_complete {
            world.witness(Witness::CompletePage);
        }
    }
    None
}

fn breach(world: &World, state: &State) -> Option<Violation> {
    let host = members_of(world.hosts_where(state, |facts| facts.breach.is_some())).next()?;
    let breach = world.facts(state, host).breach.as_ref()?;
    let culprit = Some((host, breach.how.clone()));
    Some(Violation { property: Property::Rule(breach.rule), culprit, reading: None })
}

fn holds(property: Property, world: &World, state: &State) -> bool {
    match property {
        Property::OrderedLists => lists_are_ordered(world, state),
        Property::OneRequest => has_one_request_each(world, state),
        Property::OneRing => state.past.beyond_zave || is_one_ordered_ring(world, state),
        Property::Principals => state.past.beyond_zave || keeps_principals(world, state),
        Property::NoMemberSkipped => skips_no_member(world, state),
        Property::OnlyWhatWasAsked => world.subjects().all(|subject| {
            let wanted = world.wanted(state, subject);
            world.hosts_where(state, |facts| facts.has_stranger || facts.held[subject] > wanted)
                == 0
        }),
        Property::EnoughCopies => world.subjects().all(|subject| {
            let stored = state.past.stored[subject];
            let copies =
                world.hosts_where(state, |facts| facts.held[subject] >= stored).count_ones();
            stored == Word::None || copies + u32::from(state.past.lost[subject]) >= COPIES.into()
        }),
        Property::Events => events_are_right(world, state),
        Property::History => state.past.pass.is_none_or(|pass| pass.is_right(world, state)),
        Property::Convergence | Property::Rule(_) => true,
    }
}

fn has_one_request_each(world: &World, state: &State) -> bool {
    let messages = state.messages.iter().map(|&id| world.tables.message(id));
    let mut askers = messages.filter(|message| message.wanted).map(|message| 1 << message.asker);
    askers.try_fold(0, |seen: HostSet, bit| (seen & bit == 0).then_some(seen | bit)).is_some()
}

/// Hosts are numbered clockwise from the key. Only a false timeout or a list that empties excuses it.
fn skips_no_member(world: &World, state: &State) -> bool {
    let faults = state.past.faults;
    let is_excused =
        state.past.beyond_zave || faults.crashes >= world.tables.model.bounds.successors;
    let first = members_of(state.past.founders & world.hosts_where(state, |facts| facts.up)).next();
    is_excused || state.past.found.is_none_or(|found| Some(found) <= first)
}

fn events_are_right(world: &World, state: &State) -> bool {
    members_of(world.hosts_where(state, |facts| !facts.events.is_empty())).all(|host| {
        let facts = world.facts(state, host);
        let is_followed = |(subject, _): &(Subject, Word)| match *subject {
            Subject::Listing { post, tag: 0 } => {
                !world.tables.model.performs(Act::PublishEarlier(post))
            }
            _ => false,
        };
        contains(world.tables.cast.subscribers, host)
            && world.wanted(state, Subject::Lease) != Word::None
            && facts.events.iter().all(is_followed)
            && world.subjects().all(|subject| facts.events_of(subject).is_sorted_by(|a, b| a < b))
    })
}

fn lists_are_ordered(world: &World, state: &State) -> bool {
    if world.tables.model.moves() {
        let is_ordered = |position: &Position| {
            let listed: Vec<&Peer> = position.successors().iter().collect();
            let ideal =
                ideal::neighbours(position.own(), &listed, world.tables.model.bounds.successors);
            position.successors() == ideal.1 && listed.windows(2).all(|pair| pair[0] != pair[1])
        };
        return world.positions(state).into_iter().all(is_ordered);
    }
    let model = &world.tables.model;
    let count = model.hosts();
    model.rings.iter().all(|&ring| {
        (0..count).all(|host| {
            world.facts(state, host).view(ring).is_none_or(|view| {
                let distances = view
                    .successors
                    .iter()
                    .map(|&other| other + count * u8::from(other < host) - host);
                view.successors.len() <= model.bounds.successors.into()
                    && std::iter::once(0).chain(distances).is_sorted_by(|a, b| a < b)
                    && view.predecessor != Some(host)
            })
        })
    })
}

/// A principal is a member that no list skips. The first members all are, and by the ring's proof
/// each stays one until it crashes. Counting them saves a state from naming them.
fn keeps_principals(world: &World, state: &State) -> bool {
    let model = &world.tables.model;
    let (mut members, mut skipped): (HostSet, HostSet) = (0, 0);
    for host in 0..model.hosts() {
        let Some(view) = world.facts(state, host).view(model.rings[0]) else { continue };
        members |= 1 << host;
        let mut previous = host;
        for &entry in &view.successors {
            let (after, before): (HostSet, HostSet) = (!1 << previous, (1 << entry) - 1);
            skipped |= if previous < entry { after & before } else { after | before };
            previous = entry;
        }
    }
    (members & !skipped).count_ones() as u8 + state.past.faults.crashes >= model.bounds.members
}

/// Zave's four properties, over each member's first live successor.
fn is_one_ordered_ring(world: &World, state: &State) -> bool {
    let ring = world.tables.model.rings[0];
    let members = world.members(state, ring);
    let mut best = [0; MAX_HOSTS];
    for member in members_of(members) {
        let list = world.facts(state, member).view(ring).map_or(&[][..], |view| &view.successors);
        match list.iter().find(|&&next| contains(members, next)) {
            Some(&next) => best[usize::from(member)] = next,
            None => return false,
        }
    }
    let best = |host: HostId| best[usize::from(host)];
    // Connected appendages: from every member, enough steps end on a ring.
    let step = |hosts| members_of(hosts).fold(0, |set: HostSet, host| set | 1 << best(host));
    let mut on_ring = members;
    while step(on_ring) != on_ring {
        on_ring = step(on_ring);
    }
    // Each ring passes zero at least once, so once in all means one ring, and an ordered one.
    members_of(on_ring).filter(|&host| best(host) < host).count() == 1
}

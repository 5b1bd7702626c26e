//! Load balancing on a large network: the machine's planner, on sums instead of records.
//!
//! All hosts whose turn falls in one round decide at once, on the figures of the round before.

pub mod flood;
mod ring;
mod workload;

use serde::Serialize;
use tagring_machine::Pace;
use tagring_machine::balance::{
    CONVEX, Cost, Give, Move, Planner, Situation, Standing, Take, USUAL_POSITIONS,
};
use tagring_spec::{Network, Parameters, Peer, Ring as Which};

use self::ring::{COPIES, Carried, Ring, Seat};
pub use self::workload::{Workload, popular_tags, read_capacities, read_tags, unequal_capacities};
use crate::Dice;
use crate::plot::{Axis, plot};
use crate::population::Population;

/// A run that still moves after this many rounds is cut off.
const MAX_ROUNDS: u64 = 2000;
/// Loads are counted in thousandths of a post, so that small capacities are not rounded.
const UNIT: u64 = 1000;

/// k-choices as published: the mismatch between load and a target, here 95% of capacity.
const MISMATCH: Cost = |load, capacity, _| (load / capacity - 0.95).abs();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    OneId,
    KChoices,
    /// What the machine does.
    Convex,
}

/// How one scheme left the hosts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub scheme: Scheme,
    /// Load above capacity, as a share of all load.
    pub excess_load: f64,
    pub overloaded_hosts: f64,
    pub p99_utilisation: f64,
    /// The copies that changed hosts on the way, as a multiple of all copies.
    pub data_moved: f64,
    pub moves: u64,
    pub split_tags: usize,
    pub positions: usize,
    /// The last round with a move or a split, and whether the hosts then stayed still.
    pub rounds: u64,
    pub at_rest: bool,
    /// In rising order.
    #[serde(skip)]
    utilisations: Vec<f64>,
}

struct Host {
    candidates: Vec<Peer>,
    capacity: u64,
    planner: Planner,
}

impl Scheme {
    pub const ALL: [Self; 3] = [Self::OneId, Self::KChoices, Self::Convex];

    pub fn name(self) -> &'static str {
        match self {
            Self::OneId => "one ID a host",
            Self::KChoices => "the paper's cost",
            Self::Convex => "tagring",
        }
    }
}

/// Starts every host at its first ID, and balances until all are at rest.
pub fn run(workload: &Workload, scheme: Scheme, seed: u64) -> Outcome {
    let host = |(candidates, capacity): (_, &f64)| {
        let capacity = ((capacity * UNIT as f64) as u64).max(1);
        Host { candidates, capacity, planner: Planner::default() }
    };
    let all = candidates(workload.capacities.len(), seed).into_iter();
    let mut hosts: Vec<Host> = all.zip(&workload.capacities).map(host).collect();
    let first = hosts.iter().enumerate().map(|(number, host)| host.seat(number, 0));
    let mut ring = Ring::new(&workload.tags, first.collect());
    let (mut carried, copies) = ring.settle(hosts.len());

    let cost = [None, Some(MISMATCH), Some(CONVEX)][scheme as usize];
    let (mut round, mut last, mut moves, mut moved) = (0, 0, 0, 0);
    let still = 3 * u64::from(Pace::default().period);
    while let Some(cost) = cost.filter(|_| round < MAX_ROUNDS.min(last + still)) {
        round += 1;
        let (chosen, wishes) = decide(&mut hosts, &ring, &carried, round, cost);
        if chosen.is_empty() && wishes.is_empty() {
            continue;
        }
        (last, moves) = (round, moves + chosen.len() as u64);
        for (number, Move { take, give }) in chosen {
            ring.seats.retain(|seat| (seat.host, Some(seat.index)) != (number, give));
            ring.seats.extend(take.map(|index| hosts[number].seat(number, index)));
        }
        ring.seats.sort();
        if !wishes.is_empty() {
            ring.split(&wishes);
        }
        let (now, more) = ring.settle(hosts.len());
        (carried, moved) = (now, moved + more);
    }

    let loads = || carried.iter().zip(&workload.capacities).map(|(host, c)| (host.posts as f64, c));
    let mut utilisations: Vec<f64> = loads().map(|(load, capacity)| load / capacity).collect();
    utilisations.sort_by(f64::total_cmp);
    let overloaded = utilisations.iter().filter(|&&used| used > 1.0).count();
    Outcome {
        scheme,
        excess_load: loads().map(|(load, c)| (load - c).max(0.0)).sum::<f64>() / copies as f64,
        overloaded_hosts: overloaded as f64 / hosts.len() as f64,
        p99_utilisation: utilisations[(99 * hosts.len()).div_ceil(100) - 1],
        data_moved: moved as f64 / copies as f64,
        moves,
        split_tags: ring.split_tags(),
        positions: ring.seats.len(),
        rounds: last,
        at_rest: round < MAX_ROUNDS,
        utilisations,
    }
}

/// The hosts' utilisation from the least to the most loaded, as SVG.
pub fn plot_utilisation(outcomes: &[Outcome]) -> String {
    let (floor, ceiling) = (1.0 / 16.0, 32.0);
    let line = |Outcome { scheme, utilisations: all, .. }: &Outcome| {
        let at = |percent: usize| all[percent * (all.len() - 1) / 100].clamp(floor, ceiling);
        (scheme.name(), (0..=100).map(|percent| (percent as f64, at(percent))).collect())
    };
    plot(
        Axis::linear("hosts, from the least to the most loaded (%)", 0.0..100.0),
        Axis { label: "load over capacity", range: floor..ceiling, doubling: true },
        &outcomes.iter().map(line).collect::<Vec<_>>(),
    )
}

/// One round: the moves, and the keys of the tags to split.
fn decide(
    hosts: &mut [Host],
    ring: &Ring,
    carried: &[Carried],
    round: u64,
    cost: Cost,
) -> (Vec<(usize, Move)>, Vec<tagring_spec::Id>) {
    let (pace, mut arcs) = (Pace::default(), vec![Vec::new(); hosts.len()]);
    for (place, seat) in ring.seats.iter().enumerate() {
        arcs[seat.host].extend([ring.neighbours(place)[0].id, seat.id]);
    }
    let mut standings = Vec::new();
    for ((host, arcs), carried) in hosts.iter_mut().zip(arcs).zip(carried) {
        let standing = Standing { load: carried.posts * UNIT, capacity: host.capacity };
        host.planner.on_round(round, arcs, standing.load, pace);
        standings.push((standing, host.planner.is_rested()));
    }
    let (mut moves, mut wishes) = (Vec::new(), Vec::new());
    for (number, host) in hosts.iter_mut().enumerate() {
        if !host.planner.is_turn(round, host.candidates[0].id, pace) {
            continue;
        }
        let (own, is_rested) = standings[number];
        match carried[number].largest {
            Some((posts, shard)) if host.planner.wishes(own, posts * UNIT, shard, pace) => {
                wishes.push(shard.tag);
            }
            _ if is_rested => {
                let situation = host.situation(number, ring, &carried[number], &standings);
                moves.extend(host.planner.choose(&situation, cost).map(|chosen| (number, chosen)));
            }
            _ => {}
        }
    }
    (moves, wishes)
}

impl Host {
    fn seat(&self, host: usize, index: u8) -> Seat {
        Seat { id: self.candidates[usize::from(index)].id, host, index }
    }

    /// What its lookups and `load` requests would tell it.
    fn situation(
        &self,
        number: usize,
        ring: &Ring,
        carried: &Carried,
        standings: &[(Standing, bool)],
    ) -> Situation {
        let (own, fixed) = (standings[number].0, USUAL_POSITIONS);
        let mut situation = Situation { own, fixed, kept: fixed, ..Situation::default() };
        let mut asked = Vec::new();
        let mut ask = |host: usize| {
            (host != number && standings[host].1).then_some(())?;
            asked.extend(Some(host).filter(|host| !asked.contains(host)));
            asked.iter().position(|&other| other == host)
        };
        for candidate in &self.candidates {
            let (index, id, place) =
                (candidate.index, candidate.id, ring.owner(candidate.id.slot()));
            let (owner, [before, after]) = (ring.seats[place], ring.neighbours(place));
            if owner.id == id {
                let load = carried.by_index.get(&index).map_or(0, |posts| posts * UNIT);
                let ids = [before.id, id, after.id];
                situation.indices.push(index);
                situation.gives.extend(ask(after.host).map(|to| Give { index, ids, load, to }));
            } else if owner.host == number || standings[owner.host].1 {
                let load = (ring.arc(before.id, id) * UNIT).min(standings[owner.host].0.load);
                situation.takes.push(Take { index, id, load, from: ask(owner.host) });
            }
        }
        situation.others = asked.into_iter().map(|host| standings[host].0).collect();
        situation
    }
}

/// Each host's candidate positions.
fn candidates(hosts: usize, seed: u64) -> Vec<Vec<Peer>> {
    let constants = Network { copies: COPIES as u8, ..Network::local("sim") };
    let (kappa, salt) = (constants.kappa, Dice::new(seed).within(0..u64::MAX));
    let population =
        Population { constants, parameters: Parameters::default(), rings: &[Which::Storage], salt };
    let positions = |host| population.config(host, kappa, &[]).positions.into_iter();
    (0..hosts).map(|host| positions(host).map(|(_, peer)| peer).collect()).collect()
}

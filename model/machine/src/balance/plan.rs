//! When to move, and where: k-choices with a convex cost, damped (BAL-5 to BAL-7).
//!
//! Nothing here sends or stores, so the simulator can run these very decisions on a thousand hosts
//! and millions of records.

use tagring_spec::limits::MAX_KAPPA;
use tagring_spec::{Id, Shard};

use crate::config::Pace;

/// What a move has to gain, as a share of the mover's capacity.
const BAR: f64 = 0.01;
/// How often the bars may come down again, in rounds: about daily.
const FORGIVENESS: u64 = 2048;

/// A host's load and capacity on one ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Standing {
    pub load: u64,
    pub capacity: u64,
}

/// What a host knows at its turn.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub own: Standing,
    /// How many positions it has.
    pub positions: usize,
    /// The settled hosts that a move could concern.
    pub others: Vec<Standing>,
    pub takes: Vec<Take>,
    pub gives: Vec<Give>,
}

/// A candidate ID, and the load that a position there would get.
#[derive(Clone, Copy, Debug)]
pub struct Take {
    pub index: u8,
    pub id: Id,
    pub load: u64,
    /// A place in `others`; none if the ID lies in one of the host's own arcs.
    pub from: Option<usize>,
}

/// A position, and the load that its successor would get without it.
#[derive(Clone, Copy, Debug)]
pub struct Give {
    pub index: u8,
    /// The IDs of its predecessor, itself and its successor.
    pub ids: [Id; 3],
    pub load: u64,
    /// A place in `others`.
    pub to: usize,
}

/// The index to take, the one to give up, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub take: Option<u8>,
    pub give: Option<u8>,
}

/// What a load costs a host of some capacity, as seen by a mover with the third, its own capacity.
pub type Cost = fn(f64, f64, f64) -> f64;

/// Grows with the square of utilisation, and steeply from 90%. Each move lowers the sum over all
/// hosts, so moves that are made one at a time on true figures must end.
pub const CONVEX: Cost = |load, capacity, mover| {
    let (used, over) = (load / capacity, (load / capacity - 0.9).max(0.0));
    capacity * (used * used + 20.0 * over * over) / mover
};

/// One host's memory of its moves on one ring.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Planner {
    /// How often each index has been taken or given up.
    flips: [u8; MAX_KAPPA],
    /// The shard that it last wished to have split, and how often.
    wished: Option<(Shard, u8)>,
    /// The load when the bars were last looked at.
    former_load: u64,
    /// The ends of the host's arcs, and the rounds until its load counts as settled on them.
    arcs: Vec<Id>,
    rest: u8,
}

impl Pace {
    /// Hosts that start together get different turns from `seed`, which is one of their IDs.
    pub fn is_turn(self, round: u64, seed: Id) -> bool {
        round % u64::from(self.period) == seed.slot() % u64::from(self.period)
    }
}

impl Planner {
    /// Starts a round. Returns whether the arcs have changed since the last.
    pub fn on_round(&mut self, round: u64, arcs: Vec<Id>, load: u64, pace: Pace) -> bool {
        // Under steady load the bars stay up for good.
        if round.is_multiple_of(FORGIVENESS) && load.abs_diff(self.former_load) > load / 20 {
            self.flips = self.flips.map(|flips| flips / 2);
            (self.wished, self.former_load) = (None, load);
        }
        let changed = pace.rest > 0 && arcs != self.arcs;
        if changed {
            (self.arcs, self.rest) = (arcs, pace.rest);
        } else {
            self.rest = self.rest.saturating_sub(1);
        }
        changed
    }

    pub fn is_rested(&self) -> bool {
        self.rest == 0
    }

    /// Whether to wish for a split of the host's largest shard, which has this load.
    pub fn wishes(&mut self, own: Standing, load: u64, shard: Shard, pace: Pace) -> bool {
        let times =
            self.wished.filter(|(wished, _)| *wished == shard).map_or(0, |(_, times)| times);
        let wishes = own.load as f64 > 0.95 * own.capacity as f64
            && load >= own.capacity.div_ceil(10)
            && shard.level < pace.max_level
            && times < pace.wishes;
        self.wished = wishes.then_some((shard, times + 1)).or(self.wished);
        wishes
    }

    /// The move that gains most over its bar, if any does. A host with no position takes the best
    /// one, whatever it gains.
    pub fn choose(&mut self, situation: &Situation, cost: Cost) -> Option<Move> {
        let takes = || situation.takes.iter().map(Some).chain([None]);
        let gives = situation.gives.iter().map(Some).chain([None]);
        let mut best: Option<(f64, Move)> = None;
        for (take, give) in gives.flat_map(|give| takes().map(move |take| (take, give))) {
            let Some(gain) = situation.gain(take, give, cost) else { continue };
            let candidate = Move { take: take.map(|t| t.index), give: give.map(|g| g.index) };
            let flips = candidate.indices().map(|index| self.flips[index]).max().unwrap_or(0);
            let clears = situation.positions == 0 || gain > BAR * 2f64.powi(flips.into());
            if clears && best.is_none_or(|(most, _)| gain > most) {
                best = Some((gain, candidate));
            }
        }
        let (_, chosen) = best?;
        for index in chosen.indices().filter(|_| situation.positions > 0) {
            self.flips[index] = self.flips[index].saturating_add(1);
        }
        Some(chosen)
    }
}

impl Move {
    fn indices(self) -> impl Iterator<Item = usize> {
        self.take.into_iter().chain(self.give).map(usize::from)
    }
}

impl Situation {
    /// By how much a move lowers the cost, unless it is no move or leaves no position.
    fn gain(&self, take: Option<&Take>, give: Option<&Give>, cost: Cost) -> Option<f64> {
        // What each of up to two other hosts gets.
        let shifts: Vec<(usize, f64)> = match (take, give) {
            (None, None) => return None,
            (None, Some(_)) if self.positions < 2 => return None,
            (None, Some(give)) => vec![(give.to, give.load as f64)],
            (Some(take), None) => vec![(take.from?, -(take.load as f64))],
            // The new position would inherit the old one's arc.
            (Some(take), Some(give)) if take.id.between(give.ids[1], give.ids[2]) => return None,
            (Some(take), Some(give)) => match take.from {
                Some(from) if from != give.to => {
                    vec![(from, -(take.load as f64)), (give.to, give.load as f64)]
                }
                None if !take.id.between(give.ids[0], give.ids[1]) => return None,
                _ => vec![(give.to, give.load as f64 - take.load as f64)],
            },
        };
        let saved = |Standing { load, capacity }: Standing, shift: f64| {
            let at = |load: f64| cost(load.max(0.0), capacity as f64, self.own.capacity as f64);
            at(load as f64) - at(load as f64 + shift)
        };
        let others = shifts.iter().map(|&(other, shift)| saved(self.others[other], shift));
        let shed: f64 = shifts.iter().map(|(_, shift)| shift).sum();
        Some(others.sum::<f64>() + saved(self.own, -shed))
    }
}

//! When to move, and where: k-choices with a convex cost, damped (BAL-5 to BAL-7).
//!
//! Nothing here sends or stores, so the simulator can run these very decisions on a thousand hosts
//! and millions of records.

use std::collections::BTreeMap;

use tagring_spec::limits::MAX_KAPPA;
use tagring_spec::{Id, Shard};

use crate::config::Pace;

/// What a move has to gain, as a share of the mover's capacity.
const BAR: f64 = 0.01;
/// How often the bars may come down again, in rounds: about weekly.
const FORGIVENESS: u64 = 2048;
/// Relief has no bar, so a count ends it on false figures: this many turns fit into BAL-5's rounds.
const MAX_STEPS: u8 = 18;
/// After this many steps, or turns on a small ring that keeps changing, a host acts only for relief.
const FREE_STEPS: u8 = 12;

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
    /// The indices of its positions.
    pub indices: Vec<u8>,
    /// It takes the indices below `fixed`, and keeps those below `kept`, by its own load alone. Liars
    /// could otherwise keep it out of their arcs, or have it hand its records to them (BAL-14).
    pub fixed: u8,
    pub kept: u8,
    /// The settled hosts that a move could concern.
    pub others: Vec<Standing>,
    pub takes: Vec<Take>,
    pub gives: Vec<Give>,
    /// On a ring that the host knows whole, these stand in for `takes` and `gives`.
    pub walked: Vec<(Move, Shares)>,
}

/// What other hosts would get, or lose, each after its place in `others`.
pub type Shares = Vec<(usize, f64)>;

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
    /// How often it has wished to have each shard split.
    wished: BTreeMap<Shard, u8>,
    /// Its moves, and its wishes for relief, since its records last changed much.
    steps: u8,
    /// The load at its first turn with the arcs that it has.
    steady_load: Option<u64>,
    /// On a small ring: how many hosts and which positions it had at the last turn, and at how many
    /// turns those positions were new since `steps` was 0.
    layout: (usize, Vec<Id>),
    unrest: u8,
    /// The load when the bars were last looked at.
    former_load: u64,
    /// The ends of the host's arcs, and the rounds until its load counts as settled on them.
    arcs: Vec<Id>,
    rest: u8,
}

impl Planner {
    /// Hosts that start together get different turns from `seed`, which is one of their IDs. Each
    /// step draws anew, or two hosts with one turn would go on spoiling each other's moves.
    pub fn is_turn(&self, round: u64, seed: Id, pace: Pace) -> bool {
        let drawn = seed.slot().rotate_right(3 * u32::from(self.steps));
        round % u64::from(pace.period) == drawn % u64::from(pace.period)
    }

    /// Starts a round. Returns whether the arcs have changed since the last.
    pub fn on_round(&mut self, round: u64, arcs: Vec<Id>, load: u64, pace: Pace) -> bool {
        // Under steady load the bars stay up for good.
        if round.is_multiple_of(FORGIVENESS) && has_changed(self.former_load, load) {
            self.flips = self.flips.map(|flips| flips / 2);
            self.former_load = load;
            self.start_afresh();
        }
        let changed = pace.rest > 0 && arcs != self.arcs;
        if changed {
            (self.arcs, self.rest, self.steady_load) = (arcs, pace.rest, None);
        } else {
            self.rest = self.rest.saturating_sub(1);
        }
        changed
    }

    /// Notes a small ring at a turn. There any host's move changes the load of any other, and figures
    /// are often stale, so hosts could keep each other moving for small gains.
    pub(super) fn on_layout(&mut self, hosts: usize, ids: Vec<Id>, pace: Pace) {
        if pace.rest == 0 || ids == self.layout.1 {
            return;
        }
        (self.unrest, self.steady_load) = (self.unrest.saturating_add(1), None);
        if hosts != self.layout.0 {
            self.start_afresh();
        }
        self.layout = (hosts, ids);
    }

    pub fn is_rested(&self) -> bool {
        self.rest == 0
    }

    /// Whether to wish for a split of the host's largest shard, which has this load.
    pub fn wishes(&mut self, own: Standing, load: u64, shard: Shard, pace: Pace) -> bool {
        own.load as f64 > 0.95 * own.capacity as f64
            && load >= own.capacity.div_ceil(10)
            && self.count_wish(shard, pace)
    }

    /// Whether to wish for a split of a shard, however small, that would give the others this.
    pub(super) fn wishes_relief(
        &mut self,
        situation: &Situation,
        shard: Shard,
        shares: &Shares,
        pace: Pace,
    ) -> bool {
        let wishes =
            self.steps < MAX_STEPS && situation.relieves(shares) && self.count_wish(shard, pace);
        self.steps += u8::from(wishes);
        wishes
    }

    /// The move that gains most, among those that relieve a host or clear their bar. A host with no
    /// position takes the best one, whatever it gains.
    pub fn choose(&mut self, situation: &Situation, cost: Cost) -> Option<Move> {
        // No move of the host's own explains such a change, so it cannot keep itself going by this.
        let load = situation.own.load;
        if has_changed(*self.steady_load.get_or_insert(load), load) {
            self.steady_load = Some(load);
            self.start_afresh();
        }
        let chosen = self.take_fixed(situation).or_else(|| self.best(situation, cost))?;
        self.steady_load = None;
        if !situation.indices.is_empty() {
            self.steps += 1;
            for index in chosen.indices() {
                self.flips[index] = self.flips[index].saturating_add(1);
            }
        }
        Some(chosen)
    }

    /// Only while the host has ample room, and only once for each index.
    fn take_fixed(&self, Situation { own, indices, fixed, .. }: &Situation) -> Option<Move> {
        let has_room = own.load <= own.capacity / 4 && self.steps < FREE_STEPS;
        let is_open = |index: &u8| !indices.contains(index) && self.flips[usize::from(*index)] == 0;
        let index = (0..*fixed).find(is_open).filter(|_| has_room)?;
        Some(Move { take: Some(index), give: None })
    }

    fn best(&self, situation: &Situation, cost: Cost) -> Option<Move> {
        let mut best: Option<(f64, Move)> = None;
        for (candidate, shares) in situation.moves() {
            let mover = situation.own.capacity as f64;
            let gain = situation.saved(&shares, |load, capacity| cost(load, capacity, mover));
            let flips = candidate.indices().map(|index| self.flips[index]).max().unwrap_or(0);
            // A move that added to the load above capacity could be undone as relief, and so on.
            let clears = self.steps.max(self.unrest) < FREE_STEPS
                && gain > BAR * 2f64.powi(flips.into())
                && situation.saved(&shares, |load, capacity| (load - capacity).max(0.0)) >= 0.0;
            let relieves = self.steps < MAX_STEPS && situation.relieves(&shares);
            let is_open = situation.indices.is_empty() || clears || relieves;
            if is_open && best.is_none_or(|(most, _)| gain > most) {
                best = Some((gain, candidate));
            }
        }
        best.map(|(_, chosen)| chosen)
    }

    fn start_afresh(&mut self) {
        (self.wished, self.steps, self.unrest) = (BTreeMap::new(), 0, 0);
    }

    /// Counts a wish, unless the shard cannot be split or has been wished for often enough.
    fn count_wish(&mut self, shard: Shard, pace: Pace) -> bool {
        let times = self.wished.get(&shard).copied().unwrap_or(0);
        let is_open = shard.level < pace.max_level && times < pace.wishes;
        if is_open {
            self.wished.insert(shard, times + 1);
        }
        is_open
    }
}

fn has_changed(former: u64, load: u64) -> bool {
    load.abs_diff(former) > load / 20
}

impl Move {
    fn indices(self) -> impl Iterator<Item = usize> {
        self.take.into_iter().chain(self.give).map(usize::from)
    }
}

impl Situation {
    fn moves(&self) -> Vec<(Move, Shares)> {
        let mut moves = self.walked.clone();
        for give in self.gives.iter().map(Some).chain([None]) {
            for take in self.takes.iter().map(Some).chain([None]) {
                let candidate = Move { take: take.map(|t| t.index), give: give.map(|g| g.index) };
                moves.extend(self.shares(take, give).map(|shares| (candidate, shares)));
            }
        }
        if self.own.load <= self.own.capacity / 10 * 9 {
            moves.retain(|(candidate, _)| candidate.give.is_none_or(|index| index >= self.kept));
        }
        moves
    }

    /// What a move does if each arc's load lies with its owner, as it mostly does on a large ring.
    /// `None` if it is no move or leaves no position.
    fn shares(&self, take: Option<&Take>, give: Option<&Give>) -> Option<Shares> {
        Some(match (take, give) {
            (None, None) => return None,
            (None, Some(_)) if self.indices.len() < 2 => return None,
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
        })
    }

    /// The load before, the load after and the capacity of each host concerned.
    fn effects(&self, shares: &Shares) -> impl Iterator<Item = (f64, f64, f64)> {
        let shed: f64 = shares.iter().map(|(_, share)| share).sum();
        let others = shares.iter().map(|&(other, share)| (self.others[other], share));
        others.chain([(self.own, -shed)]).map(|(Standing { load, capacity }, share)| {
            (load as f64, (load as f64 + share).max(0.0), capacity as f64)
        })
    }

    /// By how much the sum of a cost falls, given a load and a capacity.
    fn saved(&self, shares: &Shares, cost: impl Fn(f64, f64) -> f64) -> f64 {
        let saved = |(before, after, capacity)| cost(before, capacity) - cost(after, capacity);
        self.effects(shares).map(saved).sum()
    }

    /// Whether an overloaded host gets less, and none that gets more ends overloaded (BAL-7).
    fn relieves(&self, shares: &Shares) -> bool {
        self.effects(shares).any(|(before, after, capacity)| before > capacity && after < before)
            && self.effects(shares).all(|(before, after, capacity)| after <= before.max(capacity))
    }
}

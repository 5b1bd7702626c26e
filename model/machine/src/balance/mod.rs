//! The `balance` profile: measuring load, moving, wishing for splits, and limiting the disk
//! (chapter "Balance").

mod budget;
mod capacity;
mod load;
mod map;
mod meter;
mod plan;
mod room;
mod survey;
mod turn;

use std::collections::{BTreeMap, BTreeSet};

use budget::Budget;
pub use capacity::USUAL_POSITIONS;
use capacity::{Capacity, LEAST_DISK_LIMIT, LEAST_RELAY};
pub(crate) use load::{Flow, Loads};
use map::Map;
use meter::{Meter, WINDOW};
pub use plan::{CONVEX, Cost, Give, Move, Planner, Shares, Situation, Standing, Take};
pub(crate) use room::{Room, is_full, may_receive};
use survey::Survey;
use tagring_spec::message::{Load, LoadRequest, Reply, Wish};
use tagring_spec::{BaseUrl, Code, Id, Millis, Problem, Record, Ring, Shard, Split};
use turn::Turn;

use crate::config::Pace;
use crate::context::{Context, Progress};
use crate::job::Job;
use crate::ring::Positions;

/// A node looks for a move at each turn until its ring has been calm for this many rounds, and
/// then at one turn in `RARELY`. Looking costs a request to each of some 16 hosts.
const STIRRED: u8 = 32;
const RARELY: u64 = 7;
/// The most hosts on a ring for which BAL-7 counts loads by the walk.
const SMALL_RING: usize = 16;

/// All that a node remembers for balancing. It stays empty on a node that does not balance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Balancer {
    /// Worked out once a round.
    capacity: Option<Capacity>,
    rings: [OnRing; 2],
    meter: Meter,
    budget: Budget,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct OnRing {
    planner: Planner,
    loads: Loads,
    /// When the node's arcs last changed, and how many passes of repair must end before one that
    /// began later has.
    changed_at: Millis,
    passes_due: u8,
    /// A shard to be split, after its load, until the deciders have been told.
    wish: Option<(u64, Shard)>,
    /// Whether the last turn began with a wish.
    has_wished: bool,
    /// Whether the node could not use its last turn, and so takes the next however calm the ring is.
    was_unsettled: bool,
    turn: Option<Turn>,
    /// What the last survey that had to ask has found.
    surveyed: Option<Map>,
}

impl Balancer {
    /// Follows the positions that were decided on, and at the node's turn wishes or looks for a move.
    pub(crate) fn on_round(
        &mut self,
        ring: Ring,
        round: u64,
        positions: &mut Positions,
        cx: &mut Context,
    ) {
        let (Some(balance), Some(first)) = (cx.config.balance, cx.config.position(ring, 0)) else {
            return;
        };
        if cx.awaits(&Job::Turn(ring)) {
            return;
        }
        self.capacity = None;
        if !self.take_positions(ring, positions, cx) {
            return;
        }
        if ring == Ring::Relay {
            let (indices, splits) =
                (positions.indices(ring), BTreeMap::from_iter(cx.disk.splits(ring)));
            self.meter.fade(cx.now, |shard, index| {
                indices.contains(&index)
                    && shard.level == splits.get(&shard.tag).map_or(0, |s| s.level)
            });
            self.rings[ring as usize].loads = self.meter.loads();
        }

        let own = self.standing(ring, cx).unwrap_or_default();
        let ends = positions.on(ring).flat_map(|p| p.predecessor().into_iter().chain([p.own()]));
        let on_ring = &mut self.rings[ring as usize];
        // The clock may have been ahead then.
        on_ring.changed_at = on_ring.changed_at.min(cx.stamp());
        let ends = ends.map(|peer| peer.id).collect();
        if on_ring.planner.on_round(round, ends, own.load, balance.pace) {
            (on_ring.changed_at, on_ring.passes_due) = (cx.stamp(), 2);
        }
        if ring == Ring::Storage {
            // Plans rest on the loads of single positions and shards, which only a whole pass measures.
            if own.load.abs_diff(on_ring.loads.total()) > own.capacity / 100 {
                cx.agenda.on(ring).stir();
            } else if on_ring.passes_due > 0 || on_ring.loads.is_needed {
                cx.agenda.on(ring).sweep();
            }
        }
        let is_awake = cx.agenda.calm(ring) < STIRRED
            || (round / u64::from(balance.pace.period)).is_multiple_of(RARELY)
            || on_ring.has_wished
            || on_ring.was_unsettled;
        if is_awake && on_ring.planner.is_turn(round, first.id, balance.pace) {
            on_ring.was_unsettled =
                balance.pace.rest > 0 && !on_ring.is_settled(ring, positions, cx);
            // A node that will not move surveys too, since it answers `load` by what it finds.
            let survey = Survey::start(ring, positions);
            // On a small ring splits often bring a host nothing, and must not use up all of its turns.
            let moves_first =
                on_ring.has_wished && survey.is_some() && on_ring.is_settled(ring, positions, cx);
            on_ring.wish = if moves_first { None } else { on_ring.hot_shard(own, balance.pace) };
            on_ring.has_wished = on_ring.wish.is_some();
            if survey.as_ref().is_none_or(|survey| survey.next().is_none()) {
                on_ring.surveyed = None;
            }
            on_ring.go_on(ring, survey, positions, cx);
        }
    }

    /// Follows the positions that were decided on. Returns false if the node has to ask first.
    pub(crate) fn take_positions(
        &mut self,
        ring: Ring,
        positions: &mut Positions,
        cx: &mut Context,
    ) -> bool {
        if cx.config.balance.is_none()
            || cx.config.position(ring, 0).is_none()
            || cx.awaits(&Job::Turn(ring))
        {
            return false;
        }
        if cx.disk.indices(ring).is_empty() {
            let (placed, fixed) = (positions.indices(ring), self.fixed(ring, cx));
            // A founder has nobody to ask (BAL-6), and a former member must be able to stand alone.
            if placed.is_empty()
                && fixed == 0
                && cx.disk.contacts(ring).is_empty()
                && !cx.contacts(ring).is_empty()
            {
                self.rings[ring as usize].turn = Some(Turn::start(ring, cx));
                return false;
            }
            cx.disk.set_indices(
                ring,
                if placed.is_empty() { configured(ring, fixed, cx) } else { placed },
            );
        }
        follow_indices(ring, positions, cx);
        true
    }

    pub(crate) fn on(&mut self, ring: Ring, news: Progress, own: &mut Positions, cx: &mut Context) {
        let on_ring = &mut self.rings[ring as usize];
        let Some(turn) = &mut on_ring.turn else { return };
        match (news, turn.survey.take()) {
            (Progress::Found(owners), _) => turn.ask(ring, &owners, own, cx),
            (Progress::Ended(ended), Some(mut survey)) => {
                survey.extend(match ended.message() {
                    Some(Reply::Neighbourhood(view)) => &view.successors,
                    _ => &[],
                });
                if survey.next().is_none() {
                    on_ring.surveyed = survey.map();
                }
                on_ring.go_on(ring, Some(survey), own, cx);
            }
            (Progress::Ended(ended), None) => {
                if let Some(Reply::Load(load)) = ended.reply.map(|reply| reply.message) {
                    turn.loads.insert(ended.to.url, load);
                }
            }
        }
        self.decide_if_done(ring, own, cx);
    }

    pub(crate) fn abandon_turns(&mut self) {
        self.rings.iter_mut().for_each(|on_ring| on_ring.turn = None);
    }

    /// Answers `load` (BAL-1, BAL-2).
    pub(crate) fn on_load(
        &mut self,
        from: &BaseUrl,
        request: &LoadRequest,
        positions: &Positions,
        cx: &Context,
    ) -> Result<Load, Problem> {
        let (ring, no_profile) = (request.ring, "this node does not run the balance profile");
        let Standing { load, capacity } =
            self.standing(ring, cx).ok_or_else(|| Code::NotFound.because(no_profile))?;
        positions.serve(ring)?;
        let on_ring = &self.rings[ring as usize];
        let arc = |&id| load::arc(ring, id, positions, self.meter.flows(), cx);
        let walked =
            on_ring.map(ring, positions, cx).and_then(|map| map.arcs(&request.ids, from, cx));
        let arcs = walked.unwrap_or_else(|| request.ids.iter().map(arc).collect());
        Ok(Load { capacity, load, arcs, settled: on_ring.is_settled(ring, positions, cx) })
    }

    /// A pass of repair has gone through all that the node stores.
    pub(crate) fn on_measured(&mut self, loads: Loads) {
        let on_ring = &mut self.rings[Ring::Storage as usize];
        (on_ring.loads, on_ring.passes_due) = (loads, on_ring.passes_due.saturating_sub(1));
    }

    /// Counts a record that is published to the node. Returns whether it is new, or for how long the
    /// node is too busy for it.
    pub(crate) fn carry(
        &mut self,
        record: &Record,
        shard: Shard,
        flow: Flow,
        cx: &Context,
    ) -> Result<bool, Millis> {
        let Some(capacity) = self.capacity(cx) else { return Ok(true) };
        if self.budget.is_repeat(record) {
            return Ok(false);
        }
        self.meter.add(shard, flow);
        self.budget.spend(record, flow.bytes, capacity.on(Ring::Relay), cx.now).map(|()| true)
    }

    /// How much the node keeps as a subscriber.
    pub(crate) fn allowance(&mut self, cx: &Context) -> u64 {
        self.capacity(cx).map_or(LEAST_DISK_LIMIT, |capacity| capacity.disk_limit)
    }

    /// How much the node passes on in a day as a forwarder.
    pub(crate) fn forwarding(&mut self, cx: &Context) -> u64 {
        self.capacity(cx).map_or(LEAST_RELAY, |capacity| capacity.on(Ring::Relay))
    }

    /// One ring's part of the disk. `None` if the node has no limit.
    pub(crate) fn room(&mut self, ring: Ring, cx: &Context) -> Option<Room> {
        let limit = self.capacity(cx).filter(|capacity| capacity.disk_limit < u64::MAX)?.disk_limit;
        Some(Room::new(ring, limit, cx))
    }

    /// The key of the tag that the node wants split.
    pub(crate) fn wished(&self, ring: Ring) -> Option<Id> {
        self.rings[ring as usize].wish.map(|(_, shard)| shard.tag)
    }

    /// The wish for this tag, unless its level has changed since.
    pub(crate) fn take_wish(&mut self, ring: Ring, tag: Id, level: u8) -> Option<Wish> {
        let (load, shard) =
            self.rings[ring as usize].wish.take_if(|(_, shard)| shard.tag == tag)?;
        if shard.level == level { Some(Wish { shard: shard.number, load }) } else { None }
    }

    /// The load of the largest shard of a tag that the node has anything of.
    pub(crate) fn largest_shard(&self, ring: Ring, tag: Id, cx: &Context) -> u64 {
        let stored =
            || Shard::all(tag, cx.disk.level(ring, tag)).map(|s| cx.disk.size(ring, s.range()));
        if ring == Ring::Relay { self.meter.largest(tag) } else { stored().max().unwrap_or(0) }
    }

    /// `None` on a node that does not balance.
    pub(crate) fn standing(&mut self, ring: Ring, cx: &Context) -> Option<Standing> {
        let capacity = self.capacity(cx)?.on(ring);
        let loads = &self.rings[ring as usize].loads;
        Some(Standing {
            load: if ring == Ring::Storage { loads.stored(cx) } else { loads.total() },
            capacity,
        })
    }

    /// How many of its first IDs the node takes without asking anyone.
    fn fixed(&mut self, ring: Ring, cx: &Context) -> u8 {
        let fixed = self.capacity(cx).map_or(0, |capacity| capacity.fixed_positions(ring));
        fixed.min(cx.config.network.kappa)
    }

    fn capacity(&mut self, cx: &Context) -> Option<Capacity> {
        let declared = cx.config.balance?;
        Some(*self.capacity.get_or_insert_with(|| Capacity::of(declared, cx)))
    }

    fn decide_if_done(&mut self, ring: Ring, positions: &mut Positions, cx: &mut Context) {
        if cx.awaits(&Job::Turn(ring)) {
            return;
        }
        let (own, fixed) = (self.standing(ring, cx).unwrap_or_default(), self.fixed(ring, cx));
        let on_ring = &mut self.rings[ring as usize];
        let Some(mut turn) = on_ring.turn.take() else { return };
        let mut indices = cx.disk.indices(ring);
        if !indices.is_empty() {
            let is_settled = on_ring.is_settled(ring, positions, cx);
            turn.loads.retain(|_, load| load.settled && is_settled);
        }
        // On a small ring, giving up one of them may be the only relief for another host (BAL-7).
        let kept = if cx.config.roster && cx.disk.roster().len() > SMALL_RING { fixed } else { 0 };
        let mut situation = Situation {
            own,
            indices: indices.clone(),
            fixed,
            kept,
            others: turn.others(),
            ..Situation::default()
        };
        if let (Some(map), Some(balance)) = (&turn.map, cx.config.balance) {
            let ids = map.peers().iter().map(|peer| peer.id).collect();
            on_ring.planner.on_layout(map.hosts().len(), ids, balance.pace);
            situation.walked = turn.walked(ring, map, cx);
        } else {
            let arc = |id| load::arc(ring, id, positions, self.meter.flows(), cx);
            situation.takes = turn.takes(arc, cx);
            situation.gives = turn.gives(ring, &on_ring.loads, positions);
        }
        match on_ring.planner.choose(&situation, CONVEX) {
            Some(Move { take, give }) => {
                indices.retain(|&index| Some(index) != give);
                indices.extend(take);
            }
            // The ring is there, but none of its hosts tells its load.
            None if indices.is_empty() && turn.found_owners() => {
                indices = configured(ring, fixed, cx)
            }
            None => return on_ring.wish_instead(&turn, &situation, cx),
        }
        indices.sort_unstable();
        cx.disk.set_indices(ring, indices);
        follow_indices(ring, positions, cx);
    }
}

impl OnRing {
    /// Takes the next step of a survey. After its last, or without one, starts to look for a move.
    fn go_on(&mut self, ring: Ring, survey: Option<Survey>, own: &Positions, cx: &mut Context) {
        self.turn = survey.and_then(|survey| Turn::survey(ring, &survey, cx));
        if self.turn.is_none() && self.wish.is_none() && self.is_settled(ring, own, cx) {
            self.turn = Some(match self.map(ring, own, cx) {
                Some(map) => Turn::on_map(ring, map, cx),
                None => Turn::start(ring, cx),
            });
        }
    }

    /// The whole ring, if it is small. The node's own positions are as they are now.
    fn map(&self, ring: Ring, positions: &Positions, cx: &Context) -> Option<Map> {
        let listed = Survey::start(ring, positions).and_then(|survey| survey.map());
        let own = positions.joined(ring).map(|position| position.own());
        Some(listed.as_ref().or(self.surveyed.as_ref())?.changed(|peer| cx.is_own(peer), own))
    }

    /// The largest shard, if the node wishes to have it split whatever that brings.
    fn hot_shard(&mut self, own: Standing, pace: Pace) -> Option<(u64, Shard)> {
        self.loads.largest.filter(|&(load, shard)| self.planner.wishes(own, load, shard, pace))
    }

    /// With no move on a small ring, wishes for a hot shard's split, or the largest that relieves the node.
    fn wish_instead(&mut self, turn: &Turn, situation: &Situation, cx: &Context) {
        let (Some(map), Some(balance)) = (&turn.map, cx.config.balance) else { return };
        self.wish = self.hot_shard(situation.own, balance.pace);
        if self.wish.is_some() || situation.own.load <= situation.own.capacity {
            return;
        }
        for ((load, shard), shifts) in map.splits(cx) {
            if let Some(shares) = turn.shares(shifts, cx)
                && self.planner.wishes_relief(situation, shard, &shares, balance.pace)
            {
                return self.wish = Some((load, shard));
            }
        }
    }

    fn is_settled(&self, ring: Ring, positions: &Positions, cx: &Context) -> bool {
        positions.joined(ring).map(|position| position.own().index).eq(cx.disk.indices(ring))
            && self.planner.is_rested()
            && !self.loads.is_needed
            && match ring {
                Ring::Storage => self.passes_due == 0,
                Ring::Relay => self.changed_at + 2 * WINDOW <= cx.now,
            }
    }
}

/// `None` on a node that does not balance.
pub(crate) fn storage_capacity(cx: &Context) -> Option<u64> {
    Some(Capacity::of(cx.config.balance?, cx).on(Ring::Storage))
}

/// Whether loads have had the time to show what a split has done.
pub(crate) fn has_shown(ring: Ring, split: Split, cx: &Context) -> bool {
    ring == Ring::Storage || split.version + 2 * WINDOW <= cx.now
}

/// Takes the positions that the disk lists, and once those have joined gives up the others (BAL-3).
fn follow_indices(ring: Ring, positions: &mut Positions, cx: &mut Context) {
    let wanted = cx.disk.indices(ring);
    for own in wanted.iter().filter_map(|&index| cx.config.position(ring, index)) {
        positions.take(ring, own, cx);
    }
    let is_wanted = |index| wanted.contains(&index);
    if positions.joined(ring).filter(|position| is_wanted(position.own().index)).count()
        == wanted.len()
    {
        positions.give_up(ring, |index| !is_wanted(index), cx);
    }
}

/// The indices that the node was given, and the fixed ones.
fn configured(ring: Ring, fixed: u8, cx: &Context) -> Vec<u8> {
    let on_ring = cx.config.positions.iter().filter(|(on, _)| *on == ring);
    BTreeSet::from_iter(on_ring.map(|(_, own)| own.index).chain(0..fixed)).into_iter().collect()
}

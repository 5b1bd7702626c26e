//! The one loop that restores copies, hands over and leaves (chapter "Repair").
//!
//! A pass cuts the node's records into ranges that each have one set of holders. It compares the
//! ranges that it holds, and hands the others over. Ranges run side by side.

mod alerts;
mod comparison;
mod hand_over;
mod offers;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use alerts::Alerts;
use comparison::Comparison;
use hand_over::HandOver;
use offers::{Offers, Target};
use tagring_spec::digest::{Place, Range};
use tagring_spec::message::{Compare, Digests, Outcome, Reply};
use tagring_spec::{BaseUrl, Code, Id, Peer, Ring, Shard};

use crate::balance::Loads;
use crate::context::{Context, Progress};
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::placement::View;
use crate::ring::Positions;

const MAX_RANGES_AT_ONCE: usize = 32;

/// The digests of what the node has (REPAIR-1).
pub(crate) fn on_compare(compare: &Compare, cx: &Context) -> Digests {
    let since = compare.since.max(cx.live_since(compare.ring));
    let digests = compare.ranges.iter().map(|&range| cx.disk.digest(compare.ring, range, since));
    Digests { digests: digests.collect() }
}

/// One pass over the ranges of one ring that are due.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repair {
    offers: Offers,
    uncut: Vec<Range>,
    /// By their first places.
    parts: BTreeMap<Place, Box<Part>>,
    /// In a pass over all records of a node that balances: what it has found itself a holder of so far.
    pub(crate) loads: Option<Loads>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Part {
    range: Range,
    /// The shard of its first record.
    shard: Shard,
    work: Work,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Work {
    FindingHolders,
    /// A decider passes a split tag's subscriptions on to all shards at this level (SPLIT-8).
    FindingRelays(u8),
    /// With each of the other holders. `lacking` more must have the range for the node to be spared.
    Comparing {
        holders: BTreeMap<BaseUrl, Comparison>,
        lacking: usize,
    },
    HandingOver(HandOver),
}

impl Repair {
    /// A position that has yet to join holds nothing, and would hand over all that the node has.
    pub(crate) fn may_start(ring: Ring, positions: &Positions, cx: &Context) -> bool {
        let is_served = cx.config.positions.iter().any(|(on, _)| *on == ring);
        positions.on(ring).all(|position| position.is_joined())
            && (positions.is_member(ring) || !is_served)
    }

    /// A node that leaves passes itself over, and drops nothing in case it comes back (REPAIR-7).
    pub(crate) fn start(ring: Ring, leaves: bool, cx: &mut Context) -> Self {
        let without = cx.config.positions.first().filter(|_| leaves).map(|(_, own)| own.address);
        let uncut = if leaves { vec![Range::ALL] } else { cx.agenda.on(ring).take_unrepaired() };
        let measures = cx.config.balance.is_some()
            && ring == Ring::Storage
            && !leaves
            && uncut == [Range::ALL];
        let mut repair = Self {
            offers: Offers::new(ring, without, cx),
            uncut,
            parts: BTreeMap::new(),
            loads: measures.then(Loads::default),
        };
        repair.start_parts(cx);
        repair
    }

    pub(crate) fn is_done(&self) -> bool {
        self.parts.is_empty()
    }

    /// The sender may drop its copies on the node's word, so the node's own must stay (REPAIR-5).
    pub(crate) fn on_acknowledged(&mut self, ids: &BTreeSet<Id>, cx: &mut Context) {
        for part in self.parts.values_mut() {
            if let Work::HandingOver(hand_over) = &mut part.work {
                hand_over.keep(self.offers.ring, ids, cx);
            }
        }
    }

    pub(crate) fn on(
        &mut self,
        first: Place,
        news: Progress,
        positions: &Positions,
        cx: &mut Context,
    ) {
        let Some(mut part) = self.parts.remove(&first) else { return };
        match (news, &part.work) {
            (Progress::Ended(ended), _) => self.on_ended(&mut part, &ended, cx),
            (Progress::Found(relays), &Work::FindingRelays(level)) => {
                if Shard::all(part.shard.tag, level).any(|shard| !relays.are_known(shard.key())) {
                    self.try_again(&part, cx);
                }
                part.work = self.compare(&part, relays.of_shards(part.shard.tag, level), 0, cx);
            }
            (Progress::Found(holders), _) => {
                match self.choose_work(&mut part, &holders, positions, cx) {
                    Some(work) => part.work = work,
                    // The ring is out of reach, so the pass ends until the next round.
                    None => {
                        cx.agenda.on(self.offers.ring).sweep();
                        return (self.uncut, self.loads) = (Vec::new(), None);
                    }
                }
            }
        }
        if cx.awaits(&self.job(first)) {
            self.parts.insert(first, part);
        } else {
            let is_needed = match part.work {
                Work::HandingOver(hand_over) => {
                    self.uncut.extend(hand_over.rest(part.range));
                    hand_over.finish(self.offers.ring, positions, cx)
                }
                Work::Comparing { lacking, .. } => lacking > 0,
                Work::FindingHolders | Work::FindingRelays(_) => false,
            };
            if let Some(loads) = &mut self.loads {
                loads.is_needed |= is_needed;
            }
        }
        self.start_parts(cx);
    }

    /// The two branches of the loop: compare a range that the node holds, or else hand it over.
    fn choose_work(
        &mut self,
        part: &mut Part,
        holders: &Holders,
        positions: &Positions,
        cx: &mut Context,
    ) -> Option<Work> {
        let (&Offers { ring, without, .. }, tag) = (&self.offers, part.shard.tag);
        let found = holders.of(part.shard.key(), without.as_slice());
        let are_known = holders.are_known(part.shard.key());
        if found.is_empty() && !are_known {
            return None;
        }
        self.cut(part, holders, cx);
        if !are_known {
            self.try_again(part, cx);
        }
        if let Some(loads) = self.loads.as_mut().filter(|_| !found.iter().any(|h| cx.is_own(h))) {
            loads.add_unheld(part.range);
        }
        let level = if ring == Ring::Relay { cx.disk.level(ring, tag) } else { 0 };
        let view = View { ring, without: &[], positions };
        let is_unsure = !are_known || holders.may_count_on(part.shard.key(), &cx.config.node.url);
        Some(match found.iter().find(|holder| cx.is_own(holder)) {
            Some(_) if level > 0 => {
                cx.owners.find_shards(&self.job(part.range.first), ring, tag, level);
                Work::FindingRelays(level)
            }
            Some(own) => {
                let mut lacking = 0;
                if let Some(loads) = &mut self.loads {
                    loads.add_range(own.index, part.range, part.shard, cx);
                    // Not all of them, or one holder that lags for good would pin the others down.
                    lacking = (found.len() - 1).min(2);
                }
                self.compare(part, found, lacking, cx)
            }
            // The node keeps what it has if it leaves, is unsure of the holders, holds the
            // subscriptions of a split tag, or shelters the tag.
            None if without.is_some()
                || is_unsure
                || level > 0
                || view.shelter(tag, cx).is_some() =>
            {
                self.compare(part, found, 0, cx)
            }
            None => {
                let zone = |peer: &Peer| cx.config.network.grain().zone(peer.address);
                let owner = view.owned(part.shard, cx);
                let is_passed_over =
                    owner.is_some_and(|(_, own)| found.iter().any(|h| zone(h) == zone(&own)));
                let to = self.targets(part, found, cx);
                Work::HandingOver(HandOver::start(
                    &to,
                    part.range,
                    is_passed_over,
                    &self.offers,
                    cx,
                ))
            }
        })
    }

    /// Makes a range due in the next round.
    fn try_again(&self, Part { range, shard, .. }: &Part, cx: &mut Context) {
        cx.agenda.on(self.offers.ring).shared.remove(&shard.tag);
        cx.agenda.on(self.offers.ring).repair(range.first.key, range.last.key);
    }

    fn on_ended(&mut self, part: &mut Part, ended: &Ended, cx: &mut Context) {
        // A holder that is full, or blocks a record, would say so again in each round.
        let may_pass = |outcome: &Outcome| {
            use Code::{Busy, NotHolder, Unavailable, WrongLevel};
            matches!(outcome, Outcome::Refused(Busy | NotHolder | Unavailable | WrongLevel))
        };
        match ended.message() {
            Some(Reply::Results(reply)) if reply.results.iter().any(may_pass) => {
                self.try_again(part, cx)
            }
            Some(_) => {}
            None => self.try_again(part, cx),
        }
        match &mut part.work {
            Work::Comparing { holders, lacking } => {
                if *lacking > 0 && comparison::has_most(ended, part.range, cx) {
                    *lacking -= 1;
                }
                let comparison = holders.get_mut(&ended.to.url);
                if comparison.is_some_and(|c| !c.on_ended(ended, &mut self.offers, cx)) {
                    holders.remove(&ended.to.url);
                }
            }
            Work::HandingOver(hand_over) => hand_over.on_ended(ended, &mut self.offers, cx),
            Work::FindingHolders | Work::FindingRelays(_) => {}
        }
    }

    /// Asks for the holders of the first record in each range that is still to be cut.
    fn start_parts(&mut self, cx: &mut Context) {
        while self.parts.len() < MAX_RANGES_AT_ONCE
            && let Some(range) = self.uncut.pop()
        {
            let ring = self.offers.ring;
            let Some(first) = cx.disk.nth_place(ring, range, self.offers.since, 0) else {
                continue;
            };
            if self.offers.without.is_none() && cx.levels.resting.contains(&(ring, first.key)) {
                let tag = Range::of_keys(first.key, first.key);
                self.loads.iter_mut().for_each(|loads| loads.add_resting(tag, cx));
                self.uncut.extend(range.after(tag.last));
                continue;
            }
            let shard = cx.shard(ring, first);
            // A disk keeps the digest of each whole shard at hand.
            let range = Range { first: range.first.max(shard.range().first), ..range };
            cx.owners.find_holders(&self.job(range.first), ring, [shard.key()].into_iter());
            let part = Part { range, shard, work: Work::FindingHolders };
            self.parts.insert(range.first, part.into());
        }
    }

    /// Ends a range where its holders change, or at a tag that is split.
    fn cut(&mut self, part: &mut Part, holders: &Holders, cx: &Context) {
        let (mut last, tag) = (part.shard.range().last, part.shard.tag);
        let split = cx.disk.next_split(self.offers.ring, tag);
        if part.shard.level == 0 && split.is_none_or(|(next, _)| next > tag) {
            last.key =
                holders.same_until(tag).min(split.map_or(Id::MAX, |(next, _)| next - Id::ONE));
        }
        self.uncut.extend(part.range.after(last));
        part.range.last = part.range.last.min(last);
    }

    fn compare(&self, part: &Part, holders: Vec<Peer>, lacking: usize, cx: &mut Context) -> Work {
        let targets = self.targets(part, holders, cx).into_iter();
        let start = |to: Target| {
            (to.holder.url.clone(), Comparison::start(to, part.range, &self.offers, cx))
        };
        Work::Comparing { holders: targets.map(start).collect(), lacking }
    }

    /// The holders other than the node itself.
    fn targets(&self, part: &Part, holders: Vec<Peer>, cx: &Context) -> Vec<Target> {
        let (job, level) = (self.job(part.range.first), part.shard.level);
        let others = holders.iter().filter(|holder| !cx.is_own(holder));
        others.map(|peer| Target { job: job.clone(), holder: peer.endpoint(), level }).collect()
    }

    /// The name of the range that starts at `first`. Those of a node that leaves differ from those
    /// of the pass that it has abandoned.
    pub(crate) fn job(&self, first: Place) -> Job {
        let Offers { ring, without, .. } = self.offers;
        if without.is_some() { Job::Leave(ring, first) } else { Job::Repair(ring, first) }
    }
}

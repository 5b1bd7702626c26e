//! The one loop that restores copies, hands over and leaves (chapter "Repair").

use std::collections::BTreeMap;
use std::net::IpAddr;

use tagring_spec::digest::{Place, Range};
use tagring_spec::limits::{CLOCK_SKEW, MAX_BATCH};
use tagring_spec::message::Reply;
use tagring_spec::{BaseUrl, Id, Millis, Peer, Ring, Shard};

use super::levels::{Placed, level_in_force};
use super::spread::Spread;
use super::sync::{Scope, Sync};
use super::transfer::Opening;
use crate::Vetted;
use crate::balance::{self, Burden};
use crate::context::Context;
use crate::disk::Shelf;
use crate::job::Event;
use crate::lookup::Survey;

/// A pass over all that the node holds for one ring.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repair {
    pass: Pass,
    /// The places being worked on, which all have the holders of `shard`.
    range: Range,
    shard: Shard,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pass {
    ring: Ring,
    /// The node's own address, if it is leaving.
    without: Option<IpAddr>,
    /// What a node that balances has found itself a holder of so far.
    burden: Option<Burden>,
    /// How many more of the range's holders must have it before the node could be spared.
    lacking: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FindingHolders,
    /// A decider passes a split tag's subscriptions on to all shards (SPLIT-8).
    FindingRelays(u8),
    Comparing(BTreeMap<BaseUrl, Sync>),
    /// With the last place of the batch.
    HandingOver(Box<Spread>, Place),
}

impl Repair {
    pub(crate) fn start(ring: Ring, cx: &mut Context) -> Option<Self> {
        // A position that has yet to join holds nothing, and would hand over all that it has.
        let is_served = cx.config.positions.iter().any(|(on, _)| *on == ring);
        if cx.shared.positions.on(ring).any(|position| !position.is_joined())
            || is_served && cx.shared.positions.serve(ring).is_err()
        {
            return None;
        }
        let burden = cx.config.balance.filter(|_| ring == Ring::Storage).map(|_| Burden::default());
        Self::from(Pass { ring, without: None, burden, lacking: 0 }, Some(Place::FIRST), cx)
    }

    /// REPAIR-7.
    pub(crate) fn leave(ring: Ring, cx: &mut Context) -> Option<Self> {
        let without = Some(cx.config.positions.first()?.1.address);
        Self::from(Pass { ring, without, burden: None, lacking: 0 }, Some(Place::FIRST), cx)
    }

    /// Goes on at the first record from `first`, if there is one.
    fn from(pass: Pass, first: Option<Place>, cx: &mut Context) -> Option<Self> {
        let ring = pass.ring;
        let next =
            |first| cx.disk.nth_place(ring, Range { first, ..Range::ALL }, since(ring, cx), 0);
        let Some((first, Place { key, id })) = first.zip(first.and_then(next)) else {
            balance::on_measured(pass.burden?, cx);
            return None;
        };
        // SPLIT-7.
        let level = if ring == Ring::Storage { level_in_force(ring, key, cx) } else { 0 };
        let shard = Shard::of(key, level, id);
        cx.survey(ring, [shard.key()]);
        // A disk keeps the digest of each whole shard at hand.
        let range = Range { first: first.max(shard.range().first), ..shard.range() };
        Some(Self { pass, range, shard, stage: Stage::FindingHolders })
    }

    pub(crate) fn resume(mut self, event: Event, cx: &mut Context) -> Option<Self> {
        match (&mut self.stage, event) {
            (Stage::FindingHolders, Event::Surveyed(survey)) => self.begin(survey, cx)?,
            (&mut Stage::FindingRelays(level), Event::Surveyed(survey)) => {
                self.compare(survey.all_holders(self.shard.tag, level, &[]), cx);
            }
            (Stage::Comparing(syncs), Event::Reply(from, reply)) => {
                let sync = syncs.remove(&from);
                if self.pass.lacking > 0 && sync.as_ref().is_some_and(|s| s.is_opening(self.range))
                {
                    self.pass.lacking -= usize::from(has_most(&reply, self.range, cx));
                }
                syncs.extend(sync.and_then(|sync| sync.on_reply(reply, cx)).map(|s| (from, s)));
            }
            (Stage::HandingOver(spread, _), Event::Reply(from, reply)) => {
                spread.on_reply(&from, reply, cx)
            }
            _ => unreachable!("each stage waits for one kind of event"),
        }
        let reached = match &self.stage {
            Stage::Comparing(syncs) if syncs.is_empty() => self.range.last,
            Stage::HandingOver(spread, last) if spread.is_done() => {
                self.drop_acknowledged(spread, cx);
                let misplaced = spread.learn_levels(cx).contains(&last.key);
                // Readers may find these records nowhere else yet.
                self.pass.lacking = usize::from(misplaced || spread.has_failures());
                // A holder that fails, or has another level, would do so for each further batch too.
                match (spread.has_failures(), misplaced) {
                    (true, _) => self.range.last,
                    (_, true) => self.range.last.min(Place { id: Id::MAX, ..*last }),
                    _ => *last,
                }
            }
            _ => return Some(self),
        };
        if let Some(burden) = &mut self.pass.burden {
            burden.needed |= std::mem::take(&mut self.pass.lacking) > 0;
        }
        Self::from(self.pass, reached.next(), cx)
    }

    /// Starts on a range. If none of its holders can be found, the pass ends until the next round.
    fn begin(&mut self, survey: Survey, cx: &mut Context) -> Option<()> {
        let (Pass { ring, without, .. }, key, tag) = (&self.pass, self.shard.key(), self.shard.tag);
        let (ring, without) = (*ring, *without);
        let holders = survey.holders(key, without.as_slice());
        (survey.covers(key) || !holders.is_empty()).then_some(())?;
        // The range runs on over the tags that have the same holders, up to one that is split.
        let split = cx.disk.next_split(ring, tag);
        if self.shard.level == 0 && split.is_none_or(|(next, _)| next > tag) {
            let unsplit = split.map_or(Id::MAX, |(next, _)| next - Id::ONE);
            self.range.last.key = survey.same_holders_until(key).min(unsplit);
        }
        let own = holders.iter().find(|holder| cx.is_own(holder));
        let everywhere = if ring == Ring::Relay { level_in_force(ring, tag, cx) } else { 0 };
        if let Some(own) = own {
            self.weigh(own, holders.len() - 1, cx);
        }
        if own.is_some() && everywhere > 0 {
            cx.survey(ring, Shard::all(tag, everywhere).map(Shard::key));
            self.stage = Stage::FindingRelays(everywhere);
        } else if own.is_some() || everywhere > 0 || without.is_some() || !survey.covers(key) {
            self.compare(holders, cx);
        } else {
            let mut records = cx.disk.in_range(ring, self.range, since(ring, cx), MAX_BATCH);
            let last = records.last().map_or(self.range.last, |record| record.place());
            records.retain(|record| !cx.blocks(record));
            cx.shared.handing_over.extend(records.iter().map(|record| record.id()));
            let records: Vec<Placed> =
                records.into_iter().map(|record| Placed::at(self.shard.level, record)).collect();
            let survey = survey.extended(key, records.iter().map(|placed| placed.shard.key()));
            self.stage =
                Stage::HandingOver(Spread::start(records, survey, Opening::Offer, cx).into(), last);
        }
        Some(())
    }

    fn compare(&mut self, mut holders: Vec<Peer>, cx: &mut Context) {
        let Pass { ring, without, .. } = self.pass;
        let scope = Scope { ring, level: self.shard.level, since: since(ring, cx), without };
        holders.retain(|holder| !cx.is_own(holder));
        let syncs =
            holders.into_iter().map(|to| (to.url.clone(), Sync::start(to, scope, self.range, cx)));
        self.stage = Stage::Comparing(syncs.collect());
    }

    /// Counts the range as the load of the position `own`.
    fn weigh(&mut self, own: &Peer, other_holders: usize, cx: &Context) {
        let Some(burden) = &mut self.pass.burden else { return };
        let largest = cx.disk.largest(Ring::Storage, self.range);
        let largest = largest.map(|(size, tag)| (size, Shard { tag, ..self.shard }));
        burden.add(own.index, cx.disk.size(Ring::Storage, self.range), largest);
        // Not all of them, or one holder that lags for good would pin the others down.
        self.pass.lacking = other_holders.min(2);
    }

    /// REPAIR-4, REPAIR-5.
    fn drop_acknowledged(&self, spread: &Spread, cx: &mut Context) {
        let ring = self.pass.ring;
        for record in spread.records() {
            // A predecessor may have failed meanwhile, and made the node a holder again.
            let Place { key, id } = record.place();
            let level = if ring == Ring::Storage { level_in_force(ring, key, cx) } else { 0 };
            let is_owner = super::holder::owned(ring, Shard::of(key, level, id), &[], cx).is_some();
            // A newer version on disk was acknowledged by us, which also took it off this list.
            if cx.shared.handing_over.remove(&id) && spread.is_stored(record, cx) && !is_owner {
                cx.disk.remove(Shelf::Held(self.pass.ring), record.id());
            }
        }
    }
}

/// Whether a holder's digest of a range shows nine in ten of the records that the node has there.
fn has_most(reply: &Option<Vetted<Reply>>, range: Range, cx: &Context) -> bool {
    let Some(Vetted { message: Reply::Digests(theirs), .. }) = reply else { return false };
    let ours = cx.disk.digest(Ring::Storage, range, since(Ring::Storage, cx)).count;
    theirs.digests.iter().all(|digest| digest.count >= ours - ours / 10)
}

/// The lowest version that a peer still has, however far its clock is ahead.
fn since(ring: Ring, cx: &Context) -> Millis {
    (cx.now + CLOCK_SKEW + 1).saturating_sub(tagring_spec::record::lifetime(ring))
}

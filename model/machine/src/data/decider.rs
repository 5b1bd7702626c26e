//! Answering `split`: taking a decider's word, and granting wishes (SPLIT-1, BAL-9).

use tagring_spec::digest::Range;
use tagring_spec::limits::{DAY, MAX_BATCH};
use tagring_spec::message::{Holding, Reply, Share};
use tagring_spec::{BaseUrl, Code, Id, Problem, Ring, Shard, Split};

use super::levels;
use crate::context::Context;
use crate::disk::Kept;
use crate::job::{Event, Job};
use crate::lookup::Survey;
use crate::machine::Handled;
use crate::{Caller, balance};

/// How stale the time of a decider's last word may get on disk, to spare a write each round.
const HEARD_WITHIN: u64 = DAY / 24;
/// With this many splits on a ring, a node takes no more for tags of which it has nothing.
const MAX_SPLITS: usize = 4096;

/// A `split`, while the node finds out who the tag's deciders are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hearing {
    caller: Caller,
    from: BaseUrl,
    share: Share,
}

pub(crate) fn on_share(
    caller: Caller,
    from: BaseUrl,
    mut share: Share,
    cx: &mut Context,
) -> Result<Handled<Reply>, Problem> {
    cx.shared.positions.serve(share.ring)?;
    if share.split.is_some_and(|split| split.is_from_future(cx.now)) {
        (share.split, share.wish) = (None, None);
    }
    let is_news = |offered: Split| match levels::kept(share.ring, share.key, cx) {
        Some(Kept { split, heard }) => {
            offered.is_newer_than(Some(split)) || heard + HEARD_WITHIN <= cx.now
        }
        None => true,
    };
    if share.wish.is_none() && !share.split.is_some_and(is_news) {
        return Ok(Handled::Now(holding(share.ring, share.key, cx)));
    }
    let hearing = Hearing { caller, from, share };
    cx.survey(hearing.share.ring, hearing.keys());
    Ok(Job::Hearing(hearing).into())
}

impl Hearing {
    pub(crate) fn finish(self, event: Event, cx: &mut Context) {
        let Event::Surveyed(survey) = event else { unreachable!("a hearing sends nothing") };
        let Share { ring, key, split, .. } = self.share;
        if !self.keys().all(|key| survey.covers(key)) {
            let problem = Code::Unavailable.because("the tag's deciders could not be found");
            return cx.reply(self.caller, Err(problem));
        }
        let deciders = survey.holders(key, &[]);
        let own = deciders.iter().find(|peer| cx.is_own(peer));
        let displaced = survey.holders(key, own.map(|own| own.address).as_slice());
        if let Some(offered) = split
            && deciders.iter().chain(&displaced).any(|peer| peer.url == self.from)
        {
            take(ring, key, offered, own.is_some(), cx);
        }
        if own.is_some() {
            self.grant(&survey, cx);
        }
        let reply = holding(ring, key, cx);
        cx.reply(self.caller, Ok(reply));
    }

    fn keys(&self) -> impl Iterator<Item = Id> + use<> {
        [self.share.key].into_iter().chain(self.wished().map(Shard::key))
    }

    fn wished(&self) -> Option<Shard> {
        let Share { key, split, wish, .. } = self.share;
        Some(Shard { tag: key, level: split.map_or(0, |split| split.level), number: wish?.shard })
    }

    fn grant(&self, survey: &Survey, cx: &mut Context) -> Option<()> {
        let (Share { ring, key, split: seen, wish }, shard) = (self.share.clone(), self.wished()?);
        let (own, stamp) = (levels::split(ring, key, cx), |s: Split| (s.version, s.level));
        let granted = own.map(stamp) == seen.map(stamp)
            && shard.level < cx.config.balance?.pace.max_level
            && survey.holders(shard.key(), &[]).iter().any(|peer| peer.url == self.from);
        let raised = Split { level: shard.level + 1, load: wish?.load, ..own.unwrap_or_default() };
        granted.then(|| change(ring, key, raised, cx))
    }
}

/// Gives a split its next version, and has its holders told at once.
pub(super) fn change(ring: Ring, tag: Id, split: Split, cx: &mut Context) {
    let (version, reach) = (cx.now.max(split.version + 1), split.reach.max(split.level));
    let kept = Kept { split: Split { version, reach, ..split }, heard: cx.now };
    levels::keep(ring, tag, Some(kept), cx);
    cx.shared.resplit[ring as usize] = true;
}

/// Takes a decider's split if it is newer. A decider's own `reach` never shrinks by this (SPLIT-4).
pub(super) fn take(ring: Ring, tag: Id, offered: Split, is_decider: bool, cx: &mut Context) {
    let split = match levels::split(ring, tag, cx) {
        Some(own) if !offered.is_newer_than(Some(own)) => own,
        Some(own) if is_decider => Split { reach: own.reach.max(offered.reach), ..offered },
        None if held(ring, tag, cx) == 0 && cx.disk.splits(ring).len() >= MAX_SPLITS => return,
        _ => offered,
    };
    levels::keep(ring, tag, Some(Kept { split, heard: cx.now }), cx);
}

/// How many of a tag's records the node has, or 0 if it blocks them all and so can pass none on.
pub(super) fn held(ring: Ring, tag: Id, cx: &Context) -> u64 {
    let (all, since) = (Range::of_keys(tag, tag), cx.live_since(ring));
    let mut unread = Some(all).filter(|_| !cx.config.blocks.is_empty());
    while let Some(range) = unread {
        let batch = cx.disk.in_range(ring, range, since, MAX_BATCH);
        match batch.last() {
            None => return 0,
            Some(last) if batch.iter().all(|r| cx.blocks(r)) => unread = range.after(last.place()),
            Some(_) => break,
        }
    }
    cx.disk.digest(ring, all, since).count
}

fn holding(ring: Ring, tag: Id, cx: &Context) -> Reply {
    Reply::Holding(Holding {
        split: levels::split(ring, tag, cx),
        held: held(ring, tag, cx),
        load: cx.config.balance.map(|_| balance::largest_shard(ring, tag, cx)),
    })
}

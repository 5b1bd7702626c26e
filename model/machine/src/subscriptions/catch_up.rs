//! Reading from storage what no relay delivered (SUB-7, SUB-8).
//!
//! Each tag is read at each of its holders side by side, so a slow holder holds up only itself.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::confirm::Vetted;
use tagring_spec::digest::Have;
use tagring_spec::limits::{DAY, MAX_BATCH};
use tagring_spec::message::{Changes, Reply, Request, Selection};
use tagring_spec::{BaseUrl, Endpoint, Millis, Ring, Tag};

use super::events::{is_refused_for_now, receive};
use crate::agenda::SWEEP;
use crate::context::{Context, Progress};
use crate::delivery::Following;
use crate::disk::{Follow, Return, Shelf};
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::records;
use crate::splitting::Reach;

/// How many pages are read from one holder in one pass. A liar could have more for ever.
const MAX_PAGES: u8 = 64;
/// How many tags may be waiting for their first page. So the promptest holders set the pace.
const MAX_UNREAD: usize = 256;
/// A node that follows more tags than this reads each only in every other sweep.
const MANY_TAGS: usize = 4096;
/// The rounds between two turns of a tag whose feed the node watches (FEED-9).
const ON_A_FEED: u64 = 5 * SWEEP;
/// Records this new may have reached only one of holder and subscriber, and would spoil a digest.
const ON_ITS_WAY: Millis = 60_000;
const FEWEST_TO_DIGEST: usize = 8;
/// One record that differs has the holder send all of its part.
const RECORDS_IN_A_PART: usize = 128;
/// After how many rounds a pass that has failed is made again.
const RETRY: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CatchUp {
    passes: BTreeMap<Tag, Pass>,
    unread: BTreeSet<Tag>,
    /// The tags that are due, and wait for room.
    waiting: BTreeSet<Tag>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pass {
    reach: Reach,
    /// The holders that this pass has found.
    asked: BTreeSet<BaseUrl>,
    /// The holders that are being read, some perhaps since an earlier pass, each with the pages asked for.
    reading: BTreeMap<BaseUrl, u8>,
}

impl CatchUp {
    /// Finds the tags that have a gap, or their turn. Turns are spread evenly over the rounds.
    pub(crate) fn on_round(&mut self, round: u64, following: &Following, cx: &mut Context) {
        let follows = cx.disk.follows(None, usize::MAX);
        let usual = if follows.len() > MANY_TAGS { 2 * SWEEP } else { SWEEP };
        let mut gaps = cx.agenda.gaps.replace(BTreeMap::new());
        for Follow { tag, returns, .. } in follows {
            let left = gaps.as_mut().map_or(Some(0), |gaps| gaps.remove(&tag));
            let period = if following.watches(&tag) { ON_A_FEED } else { usual };
            let has_turn = Ring::Storage.key(&tag).slot() % period == round % period;
            let has_return = || returns.values().any(|planned| planned.is_due(cx.now));
            if has_turn
                || round.is_multiple_of(RETRY.into()) && has_return()
                || left.is_some_and(|left| left <= 1)
            {
                self.waiting.insert(tag);
            } else if let Some(left) = left {
                cx.agenda.on_gap(&tag, left - 1);
            }
        }
    }

    /// Starts passes over the tags that are due, as far as there is room.
    pub(crate) fn start_next(&mut self, cx: &mut Context) {
        while self.unread.len() < MAX_UNREAD
            && let Some(tag) = self.waiting.pop_first()
        {
            let job = Job::CatchUp(tag.clone());
            if !cx.owners.awaits(&job) {
                let reading = self.passes.remove(&tag).map(|pass| pass.reading).unwrap_or_default();
                let reach = Reach::find(&job, &tag, cx);
                self.passes.insert(tag.clone(), Pass { reach, asked: BTreeSet::new(), reading });
                self.unread.insert(tag.clone());
            }
        }
    }

    pub(crate) fn on(&mut self, tag: &Tag, news: Progress, allowance: u64, cx: &mut Context) {
        let (job, Some(pass)) = (Job::CatchUp(tag.clone()), self.passes.get_mut(tag)) else {
            return;
        };
        // The application may have unsubscribed meanwhile.
        match (news, cx.disk.follow(tag)) {
            (Progress::Found(holders), Some(follow)) => pass.on_holders(holders, &follow, cx),
            (Progress::Found(_), None) => {}
            (Progress::Ended(ended), follow) => {
                if ended.reply.is_none() {
                    cx.agenda.on_gap(tag, RETRY);
                }
                if let (Some(pages), Some(reply), Some(follow)) =
                    (pass.reading.remove(&ended.to.url), &ended.reply, follow)
                {
                    self.unread.remove(tag);
                    pass.reach.on_reply(&reply.message, cx);
                    let next = read_page(&ended, follow.clone(), allowance, cx);
                    if next.is_some() && pages < MAX_PAGES {
                        pass.ask(ended.to, pages, next, None, &follow, cx);
                    } else if next.is_some() {
                        cx.agenda.on_gap(tag, RETRY);
                    }
                }
            }
        }
        pass.reach.widen(&job, cx);
        if cx.awaits(&job) {
            return;
        }
        // The cursors of former holders are forgotten, unless lookups have failed.
        let found_all = pass.reach.shards().all(|holders| !holders.is_empty());
        if !pass.reach.are_known() || pass.reach.is_unsettled {
            cx.agenda.on_gap(tag, RETRY);
        }
        if let Some(mut follow) = cx.disk.follow(tag).filter(|_| found_all)
            && follow.cursors.extract_if(.., |url, _| !pass.asked.contains(url)).count() > 0
        {
            follow.returns.retain(|url, _| pass.asked.contains(url));
            cx.disk.set_follow(tag, Some(follow));
        }
        self.passes.remove(tag);
        self.unread.remove(tag);
    }
}

impl Pass {
    fn on_holders(&mut self, holders: Holders, follow: &Follow, cx: &mut Context) {
        self.reach.holders = holders;
        let have = have(follow, cx);
        for holder in self.reach.holders(&[]) {
            if self.asked.insert(holder.url.clone()) && !self.reading.contains_key(&holder.url) {
                let cursor = follow.cursors.get(&holder.url).cloned();
                self.ask(holder.endpoint(), 0, cursor, have.clone(), follow, cx);
            }
        }
    }

    fn ask(
        &mut self,
        to: Endpoint,
        pages: u8,
        cursor: Option<String>,
        have: Option<Box<Have>>,
        follow: &Follow,
        cx: &mut Context,
    ) {
        self.reading.insert(to.url.clone(), pages + 1);
        let selection =
            Selection { tag: follow.tag.clone(), since: follow.since, limit: MAX_BATCH };
        cx.lanes.put(&Job::CatchUp(follow.tag.clone()), to, Changes { selection, cursor, have });
    }
}

/// The digests of what the node has got since before its last turn can have been, if that is worth saying.
fn have(follow: &Follow, cx: &Context) -> Option<Box<Have>> {
    let span = (ON_A_FEED + SWEEP / 2) * cx.config.parameters.round_ms;
    let since = cx.now.saturating_sub(span).max(follow.since);
    let (until, key) = (cx.now.saturating_sub(ON_ITS_WAY), Ring::Storage.key(&follow.tag));
    let versions = cx.disk.versions(Shelf::Inbox, key, (since, until), Have::MAX_RECORDS + 1);
    let parts = (versions.len() / RECORDS_IN_A_PART).next_power_of_two().min(Have::MAX_PARTS);
    let is_worth_it = (FEWEST_TO_DIGEST..=Have::MAX_RECORDS).contains(&versions.len());
    is_worth_it.then(|| Have::of(since, until, parts, &versions).into())
}

/// Makes a page's events, and moves the holder's cursor. Returns the cursor of the next page, if any.
fn read_page(ended: &Ended, before: Follow, allowance: u64, cx: &mut Context) -> Option<String> {
    let (Request::Changes(asked), Some(Vetted { message: Reply::Arrivals(page), trust })) =
        (&ended.request, &ended.reply)
    else {
        return None;
    };
    let (holder, mut follow) = (&ended.to.url, before.clone());
    for (record, verdict) in page.records.iter().zip(records::admit(&page.records, trust, cx)) {
        if record.version >= follow.since
            && is_refused_for_now(
                verdict.and_then(|admitted| receive(&admitted, follow.since, allowance, cx)),
            )
        {
            plan_return(&mut follow, holder, &asked.cursor, cx);
        }
    }
    follow.cursors.insert(holder.clone(), page.cursor.clone());
    // Only from the last page, or a flood of refused records would keep the node from what follows.
    if !page.more {
        go_back_if_due(&mut follow, holder, cx.now);
        if follow.returns.get(holder).is_some_and(|planned| planned.due.is_none()) {
            cx.agenda.on_gap(&follow.tag, RETRY);
        }
    }
    // A page that was asked for under a wrong clock, or an earlier subscription, may have gaps.
    let is_sound = asked.selection.since == follow.since && cx.now < cx.clock.steady(cx.disk) + DAY;
    if is_sound && follow != before {
        cx.disk.set_follow(&before.tag, Some(follow));
    }
    if page.more { Some(page.cursor.clone()) } else { None }
}

fn plan_return(follow: &mut Follow, holder: &BaseUrl, cursor: &Option<String>, cx: &Context) {
    let wait = match follow.returns.get(holder) {
        Some(Return { due: Some(_), .. }) => return,
        Some(last) => (2 * last.wait).clamp(4 * cx.config.parameters.round_ms, DAY),
        None => 0,
    };
    let planned = Return { cursor: cursor.clone(), due: Some(cx.now + wait), wait };
    follow.returns.insert(holder.clone(), planned);
}

fn go_back_if_due(follow: &mut Follow, holder: &BaseUrl, now: Millis) {
    // Without a time, the node has gone back and refused nothing since.
    let Some(planned) = follow.returns.remove(holder).filter(|planned| planned.due.is_some())
    else {
        return;
    };
    if !planned.is_due(now) {
        follow.returns.insert(holder.clone(), planned);
        return;
    }
    let Return { cursor, wait, .. } = planned;
    follow.cursors.remove(holder);
    follow.cursors.extend(cursor.map(|cursor| (holder.clone(), cursor)));
    follow.returns.insert(holder.clone(), Return { cursor: None, due: None, wait });
}

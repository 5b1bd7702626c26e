//! Reading from storage what no relay delivered (SUB-7, SUB-8).
//!
//! Each tag is read at each of its holders side by side, so a slow holder holds up only itself.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::confirm::Vetted;
use tagring_spec::limits::{DAY, MAX_BATCH};
use tagring_spec::message::{Changes, Reply, Selection};
use tagring_spec::{BaseUrl, Code, Endpoint, Millis, Tag};

use super::events::receive;
use crate::context::{Context, Progress};
use crate::disk::Follow;
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::records;
use crate::splitting::Reach;

/// How many pages are read from one holder in one pass. A liar could have more for ever.
const MAX_PAGES: u8 = 64;
/// For how long after its version a record that was refused for now is read again.
const PATIENCE: Millis = DAY;
/// How many tags may be waiting for their first page. So the promptest holders set the pace.
const MAX_UNREAD: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CatchUp {
    passes: BTreeMap<Tag, Pass>,
    unread: BTreeSet<Tag>,
    /// While the node goes through the tags that it follows: the last one started, if any.
    sweep: Option<Option<Tag>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pass {
    reach: Reach,
    /// The holders that this pass has found.
    asked: BTreeSet<BaseUrl>,
    /// The holders that are being read, some perhaps since an earlier pass.
    reading: BTreeMap<BaseUrl, Reading>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Reading {
    pages: u8,
    /// It gave a record that may pass later, so the next pass starts where this one did.
    again: bool,
}

impl CatchUp {
    pub(crate) fn begin(&mut self) {
        self.sweep.get_or_insert(None);
    }

    /// Starts passes over the next followed tags, as far as there is room.
    pub(crate) fn start_next(&mut self, cx: &mut Context) {
        while let Some(last) = self.sweep.as_ref().filter(|_| self.unread.len() < MAX_UNREAD) {
            let Some(Follow { tag, .. }) = cx.disk.follows(last.as_ref(), 1).pop() else {
                return self.sweep = None;
            };
            let job = Job::CatchUp(tag.clone());
            if !cx.owners.awaits(&job) {
                let reading = self.passes.remove(&tag).map(|pass| pass.reading).unwrap_or_default();
                let reach = Reach::find(&job, &tag, cx);
                self.passes.insert(tag.clone(), Pass { reach, asked: BTreeSet::new(), reading });
                self.unread.insert(tag.clone());
            }
            self.sweep = Some(Some(tag));
        }
    }

    pub(crate) fn on(&mut self, tag: &Tag, news: Progress, cx: &mut Context) {
        let (job, Some(pass)) = (Job::CatchUp(tag.clone()), self.passes.get_mut(tag)) else {
            return;
        };
        // The application may have unsubscribed meanwhile.
        match (news, cx.disk.follow(tag)) {
            (Progress::Found(holders), Some(follow)) => pass.on_holders(holders, &follow, cx),
            (Progress::Found(_), None) => {}
            (Progress::Ended(Ended { to, reply, .. }), follow) => {
                let reading = pass.reading.remove(&to.url);
                if let (Some(reading), Some(reply), Some(follow)) = (reading, reply, follow) {
                    self.unread.remove(tag);
                    pass.on_page(to, reading, &reply, follow, cx);
                }
            }
        }
        pass.reach.widen(&job, cx);
        if cx.awaits(&job) {
            return;
        }
        // The cursors of former holders are forgotten, unless lookups have failed.
        if let Some(mut follow) = cx.disk.follow(tag).filter(|_| pass.reach.fewest() > 0)
            && follow.cursors.extract_if(.., |url, _| !pass.asked.contains(url)).count() > 0
        {
            cx.disk.set_follow(tag, Some(follow));
        }
        self.passes.remove(tag);
        self.unread.remove(tag);
    }
}

impl Pass {
    fn on_holders(&mut self, holders: Holders, follow: &Follow, cx: &mut Context) {
        self.reach.holders = holders;
        for holder in self.reach.holders(&[]) {
            if self.asked.insert(holder.url.clone()) && !self.reading.contains_key(&holder.url) {
                let cursor = follow.cursors.get(&holder.url).cloned();
                self.ask(holder.endpoint(), Reading::default(), cursor, follow, cx);
            }
        }
    }

    fn ask(
        &mut self,
        holder: Endpoint,
        reading: Reading,
        cursor: Option<String>,
        follow: &Follow,
        cx: &mut Context,
    ) {
        self.reading.insert(holder.url.clone(), Reading { pages: reading.pages + 1, ..reading });
        let selection =
            Selection { tag: follow.tag.clone(), since: follow.since, limit: MAX_BATCH };
        cx.lanes.put(&Job::CatchUp(follow.tag.clone()), holder, Changes { selection, cursor });
    }

    fn on_page(
        &mut self,
        holder: Endpoint,
        mut reading: Reading,
        reply: &Vetted<Reply>,
        mut follow: Follow,
        cx: &mut Context,
    ) {
        let Reply::Arrivals(page) = &reply.message else { return };
        self.reach.on_reply(&reply.message, cx);
        let verdicts = records::admit(&page.records, &reply.trust, cx);
        for (record, verdict) in page.records.iter().zip(verdicts) {
            if record.version >= follow.since
                && let Err(code) = verdict.and_then(|admitted| receive(&admitted, cx))
            {
                // Our clock may be behind, or the origin may have changed its key just now.
                let may_pass =
                    matches!(code, Code::FromFuture | Code::Unconfirmed | Code::UnknownKey);
                reading.again |= may_pass && record.version.abs_diff(cx.now) < PATIENCE;
            }
        }
        if !reading.again && follow.cursors.get(&holder.url) != Some(&page.cursor) {
            follow.cursors.insert(holder.url.clone(), page.cursor.clone());
            cx.disk.set_follow(&follow.tag, Some(follow.clone()));
        }
        if page.more && reading.pages < MAX_PAGES {
            self.ask(holder, reading, Some(page.cursor.clone()), &follow, cx);
        }
    }
}

//! Making one page of a tag's history from all of its holders.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tagring_spec::confirm::Trust;
use tagring_spec::limits::{MAX_BATCH, MAX_WITHOUT};
use tagring_spec::local::{Answer, Deferred, HistoryPage, Post};
use tagring_spec::message::{Fetch, History, Mark, Reply, Request, Selection};
use tagring_spec::{BaseUrl, Code, Domain, Id, Peer, Problem, Record, Statement};

use super::cursor::Cursor;
use super::pages::{Merged, Next, Pages};
use crate::context::{Context, Progress};
use crate::job::Job;
use crate::lanes::Ended;
use crate::records;
use crate::splitting::Reach;

type Answered = Result<Answer, Problem>;

/// The fewest records that one of a split tag's many holders is asked for.
const LEAST_SHARE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reader {
    selection: Selection,
    cursor: Cursor,
    reach: Reach,
    /// The holders that have been asked in this pass, and whether it is the second (SPLIT-11).
    asked: BTreeMap<BaseUrl, Domain>,
    is_second: bool,
    pages: Pages,
    failed: Vec<IpAddr>,
    /// The page, once its posts are known and are being cross-checked.
    merged: Option<Merged>,
}

impl Reader {
    pub(crate) fn start(
        job: &Job,
        (selection, cursor): (Selection, Cursor),
        cx: &mut Context,
    ) -> Self {
        Self {
            reach: Reach::find(job, &selection.tag, cx),
            selection,
            cursor,
            asked: BTreeMap::new(),
            is_second: false,
            pages: Pages::default(),
            failed: Vec::new(),
            merged: None,
        }
    }

    /// Takes the reader's steps in order, as far as they go without a reply. The last is the answer.
    pub(crate) fn on(&mut self, job: &Job, news: Progress, cx: &mut Context) -> Option<Answered> {
        match news {
            Progress::Found(holders) => self.reach.holders = holders,
            Progress::Ended(ended) => self.on_ended(ended, cx),
        }
        if self.merged.is_none() {
            self.ask_holders(job, cx);
            if !cx.awaits(job) {
                self.reach.widen(job, cx);
            }
            if !cx.awaits(job) && self.reach.is_moving && !self.is_second {
                (self.asked, self.is_second) = (BTreeMap::new(), true);
                self.ask_holders(job, cx);
            }
            if !cx.awaits(job) {
                self.merge(job, cx);
            }
        }
        let merged = self.merged.take_if(|_| !cx.awaits(job))?;
        if self.pages.0.is_empty() {
            return Some(Err(Code::Unavailable.because("no holder of the tag could be reached")));
        }
        Some(Ok(Answer::History(self.page(merged, cx))))
    }

    /// Asks the holders not yet asked: all at first, later those that stand in for one that failed.
    fn ask_holders(&mut self, job: &Job, cx: &mut Context) {
        // No sender passes over more, and a liar could list invented hosts for one timeout after another.
        let without = &self.failed[..self.failed.len().min(MAX_WITHOUT)];
        let (holders, mut selection) = (self.reach.holders(without), self.selection.clone());
        // Shards are alike, so four times a holder's even share nearly always fills the page.
        let limit = &mut selection.limit;
        *limit = (4 * *limit * cx.copies() / holders.len().max(1)).max(LEAST_SHARE).min(*limit);
        for holder in holders {
            if self.asked.insert(holder.url.clone(), holder.domain.clone()).is_none() {
                let request = History { selection: selection.clone(), before: self.cursor.before };
                cx.lanes.put(job, holder.endpoint(), request);
            }
        }
    }

    fn on_ended(&mut self, Ended { to, request, reply, .. }: Ended, cx: &mut Context) {
        let reads_on =
            matches!(request, Request::History(asked) if asked.before != self.cursor.before);
        if reads_on {
            // The page no longer ends at the mark that was asked for, whatever has come of it.
            self.pages.0.entry(to.clone()).or_default().last = None;
        }
        let Some(reply) = reply else { return self.failed.extend(to.address) };
        self.reach.on_reply(&reply.message, cx);
        let returned = self.pages.0.entry(to).or_default();
        if let Reply::Page(page) = &reply.message {
            returned.asked += 1;
            returned.is_full |= page.full;
            // No honest holder has a forged record, so nothing below one is missed (SEC-1).
            if page.more && reply.trust.last() != Some(&Trust::Refused(Code::BadSignature)) {
                returned.last = returned.last.max(page.records.last().map(Mark::from));
            }
        }
        let admitted = records::admitted(&reply, cx).into_iter();
        returned.has_refused |= admitted.len() < reply.message.records().len();
        returned.records.extend(admitted.map(|admitted| (Mark::from(&admitted.record), admitted)));
    }

    /// Reads on at a holder that holds the page back. Or else fixes the page's posts, and asks each
    /// holder about those that it did not return (HIST-6).
    fn merge(&mut self, job: &Job, cx: &mut Context) {
        match self.pages.merge(self.selection.limit, self.cursor, cx.copies() > 1) {
            Next::Ask(holder, last) => {
                let selection = Selection { limit: MAX_BATCH, ..self.selection.clone() };
                cx.lanes.put(job, holder, History { selection, before: Some(last) });
            }
            Next::Done(merged) => {
                for (holder, returned) in &self.pages.0 {
                    let unseen = |id: &Id| returned.records.keys().all(|mark| mark.id != *id);
                    let ids: Vec<Id> = merged.posts.iter().map(Record::id).filter(unseen).collect();
                    if !ids.is_empty() {
                        cx.lanes.put(job, holder.clone(), Fetch { ids });
                    }
                }
                self.merged = Some(merged);
            }
        }
    }

    fn page(&self, Merged { posts, next }: Merged, cx: &Context) -> HistoryPage {
        let superseded = |post: &Record| {
            self.pages.records().any(|other| other.record.supersedes(post, other.confirmed))
        };
        let posts = posts.iter().filter_map(|post| match &post.statement {
            Statement::Post { uri } if !superseded(post) => Some(Post {
                uri: uri.clone(),
                version: post.version,
                origin: post.origin.domain.clone(),
            }),
            _ => None,
        });
        let cursor = Cursor { reads_all: true, ..self.cursor }.to_string();
        let deferred = self.pages.0.iter().filter(|(_, returned)| returned.is_deferred);
        let domains = deferred.filter_map(|(holder, _)| self.asked.get(&holder.url).cloned());
        HistoryPage {
            tag: self.selection.tag.clone(),
            posts: posts.collect(),
            next: next.map(|cursor| cursor.to_string()),
            complete: self.is_complete(cx),
            deferred: domains.map(|domain| Deferred { domain, cursor: cursor.clone() }).collect(),
        }
    }

    /// HIST-7.
    fn is_complete(&self, cx: &Context) -> bool {
        let is_full =
            |holder: &&Peer| self.pages.0.get(&holder.endpoint()).is_some_and(|r| r.is_full);
        let is_whole = |holders: Vec<Peer>| {
            holders.len() >= cx.copies()
                && 2 * holders.iter().filter(is_full).count() <= holders.len()
        };
        self.failed.is_empty()
            && self.pages.0.values().all(|returned| !returned.is_deferred)
            && self.reach.shards().all(is_whole)
    }
}

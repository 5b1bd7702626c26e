//! Making one page of a tag's history from all of its holders.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::confirm::Trust;
use tagring_spec::limits::MAX_INTEGER;
use tagring_spec::local::{Answer, HistoryPage, Post};
use tagring_spec::message::{Fetch, History, Mark, Reply};
use tagring_spec::{BaseUrl, Code, Endpoint, Id, Problem, Record, Statement};

use crate::context::{Context, Progress};
use crate::job::Job;
use crate::lanes::Ended;
use crate::records::{self, Admitted};
use crate::splitting::Reach;

type Answered = Result<Answer, Problem>;

/// The fewest records that one of a split tag's many holders is asked for.
const LEAST_SHARE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reader {
    request: History,
    reach: Reach,
    /// The holders that have been asked in this pass, and whether it is the second (SPLIT-11).
    asked: BTreeSet<BaseUrl>,
    is_second: bool,
    /// What each holder that answered has returned.
    seen: BTreeMap<Endpoint, Vec<Admitted>>,
    failed: Vec<IpAddr>,
    /// Below this mark, some holder has records that it has not shown.
    horizon: Option<Mark>,
    /// The page's posts, once they are known and are being cross-checked.
    posts: Option<Vec<Record>>,
}

impl Reader {
    pub(crate) fn start(job: &Job, request: History, cx: &mut Context) -> Self {
        Self {
            reach: Reach::find(job, &request.selection.tag, cx),
            request,
            asked: BTreeSet::new(),
            is_second: false,
            seen: BTreeMap::new(),
            failed: Vec::new(),
            horizon: None,
            posts: None,
        }
    }

    /// Takes the reader's steps in order, as far as they go without a reply. The last is the answer.
    pub(crate) fn on(&mut self, job: &Job, news: Progress, cx: &mut Context) -> Option<Answered> {
        match news {
            Progress::Found(holders) => self.reach.holders = holders,
            Progress::Ended(ended) => self.on_ended(ended, cx),
        }
        if self.posts.is_none() {
            self.ask_holders(job, cx);
            if !cx.awaits(job) {
                self.reach.widen(job, cx);
            }
            if !cx.awaits(job) && self.reach.is_moving && !self.is_second {
                (self.asked, self.is_second) = (BTreeSet::new(), true);
                self.ask_holders(job, cx);
            }
            if !cx.awaits(job) {
                self.cross_check(job, cx);
            }
        }
        if cx.awaits(job) {
            None
        } else if self.seen.is_empty() {
            Some(Err(Code::Unavailable.because("no holder of the tag could be reached")))
        } else {
            Some(Ok(Answer::History(self.page(cx))))
        }
    }

    /// Asks the holders not yet asked: all at first, later those that stand in for one that failed.
    fn ask_holders(&mut self, job: &Job, cx: &mut Context) {
        let (holders, mut request) = (self.reach.holders(&self.failed), self.request.clone());
        // Shards are alike, so four times a holder's even share nearly always fills the page.
        let limit = &mut request.selection.limit;
        *limit = (4 * *limit * cx.copies() / holders.len().max(1)).max(LEAST_SHARE).min(*limit);
        for holder in holders {
            if self.asked.insert(holder.url.clone()) {
                cx.lanes.put(job, holder.endpoint(), request.clone());
            }
        }
    }

    fn on_ended(&mut self, Ended { to, reply, .. }: Ended, cx: &Context) {
        let Some(reply) = reply else { return self.failed.extend(to.address) };
        self.reach.on_reply(&reply.message, cx);
        // Pages of forged records would hold the reader back for ever (SEC-1).
        if let Reply::Page(page) = &reply.message
            && page.more
            && reply.trust.last() != Some(&Trust::Refused(Code::BadSignature))
        {
            self.horizon = self.horizon.max(page.records.last().map(Mark::from));
        }
        self.seen.entry(to).or_default().extend(records::admitted(&reply, cx));
    }

    /// Fixes the page's posts, and asks each holder about those that it did not return (HIST-6).
    fn cross_check(&mut self, job: &Job, cx: &mut Context) {
        let seen = self.records().map(|admitted| &admitted.record);
        let posts = seen.filter(|record| matches!(record.statement, Statement::Post { .. }));
        let by_mark: BTreeMap<Mark, &Record> = posts.map(|post| (post.into(), post)).collect();
        let certain = by_mark.into_iter().rev().filter(|&(mark, _)| Some(mark) >= self.horizon);
        let mut posts: Vec<Record> = certain.map(|(_, post)| post.clone()).collect();
        if posts.len() > self.request.selection.limit {
            posts.truncate(self.request.selection.limit);
            self.horizon = posts.last().map(Mark::from);
        }
        for (holder, returned) in &self.seen {
            let unseen = |id: &Id| !returned.iter().any(|admitted| admitted.record.id() == *id);
            let ids: Vec<Id> = posts.iter().map(Record::id).filter(unseen).collect();
            if !ids.is_empty() {
                cx.lanes.put(job, holder.clone(), Fetch { ids });
            }
        }
        self.posts = Some(posts);
    }

    fn records(&self) -> impl Iterator<Item = &Admitted> {
        self.seen.values().flatten()
    }

    fn page(&self, cx: &Context) -> HistoryPage {
        let superseded = |post: &Record| {
            self.records().any(|other| other.record.supersedes(post, other.confirmed))
        };
        let posts = self.posts.iter().flatten().filter_map(|post| match &post.statement {
            Statement::Post { uri } if !superseded(post) => Some(Post {
                uri: uri.clone(),
                version: post.version,
                origin: post.origin.domain.clone(),
            }),
            _ => None,
        });
        HistoryPage {
            tag: self.request.selection.tag.clone(),
            posts: posts.collect(),
            next: self.horizon.map(|Mark { version, id }| format!("{version}-{id}")),
            deferred: Vec::new(),
            complete: self.failed.is_empty() && self.reach.fewest() >= cx.copies(),
        }
    }
}

/// Reads a page's `next`.
pub(crate) fn parse_cursor(cursor: &str) -> Option<Mark> {
    let (version, id) = cursor.split_once('-')?;
    let mark = Mark { version: version.parse().ok()?, id: id.parse().ok()? };
    if mark.version <= MAX_INTEGER { Some(mark) } else { None }
}

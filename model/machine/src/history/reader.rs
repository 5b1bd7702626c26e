//! Making one page of a tag's history from all of its holders.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use tagring_spec::confirm::Trust;
use tagring_spec::limits::MAX_INTEGER;
use tagring_spec::local::{Answer, HistoryPage, Post};
use tagring_spec::message::{Fetch, History, Mark, Reply};
use tagring_spec::{BaseUrl, Code, Endpoint, Id, Record, Statement};

use crate::context::Context;
use crate::job::{Caller, Job};
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::records::{self, Admitted};
use crate::splitting::Reach;

/// The fewest records that one of a split tag's many holders is asked for.
const LEAST_SHARE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Readers(BTreeMap<Caller, Reader>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Reader {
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

impl Readers {
    pub(crate) fn start(&mut self, caller: Caller, request: History, cx: &mut Context) {
        let reader = Reader {
            reach: Reach::find(&Job::History(caller), &request.selection.tag, cx),
            request,
            asked: BTreeSet::new(),
            is_second: false,
            seen: BTreeMap::new(),
            failed: Vec::new(),
            horizon: None,
            posts: None,
        };
        self.0.insert(caller, reader);
    }

    pub(crate) fn on_holders(&mut self, caller: Caller, holders: Holders, cx: &mut Context) {
        let Some(mut reader) = self.0.remove(&caller) else { return };
        reader.reach.on_holders(holders);
        self.go_on(caller, reader, cx);
    }

    pub(crate) fn on_ended(&mut self, caller: Caller, ended: Ended, cx: &mut Context) {
        let Some(mut reader) = self.0.remove(&caller) else { return };
        reader.on_ended(ended, cx);
        self.go_on(caller, reader, cx);
    }

    /// Takes the reader's steps in order, as far as they go without a reply.
    fn go_on(&mut self, caller: Caller, mut reader: Reader, cx: &mut Context) {
        let job = Job::History(caller);
        if reader.posts.is_none() {
            reader.ask_holders(&job, cx);
            if !cx.awaits(&job) {
                reader.reach.widen(&job, cx);
            }
            if !cx.awaits(&job) && reader.reach.is_moving && !reader.is_second {
                (reader.asked, reader.is_second) = (BTreeSet::new(), true);
                reader.ask_holders(&job, cx);
            }
            if !cx.awaits(&job) {
                reader.cross_check(&job, cx);
            }
        }
        if cx.awaits(&job) {
            self.0.insert(caller, reader);
        } else if reader.seen.is_empty() {
            cx.answer(
                caller,
                Err(Code::Unavailable.because("no holder of the tag could be reached")),
            );
        } else {
            cx.answer(caller, Ok(Answer::History(reader.page(cx))));
        }
    }
}

impl Reader {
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

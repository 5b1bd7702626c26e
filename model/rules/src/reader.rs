//! What a page of history holds, given what the holders answered (chapter "History").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::named;
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::local::{Answer, Call, DEFAULT_LIMIT, HistoryPage, HistoryQuery, Post};
use tagring_spec::message::{History, Mark, Reply, Request};
use tagring_spec::{BaseUrl, Id, Net, Record, Ring, Statement, Tag};

use crate::Rule;
use crate::step::Seen;
use crate::walks::Walks;

/// Requests do not say which call they serve, so calls that overlap are not judged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reader {
    callers: BTreeSet<u64>,
    reading: Option<Reading>,
    sequel: Option<Sequel>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Reading {
    query: HistoryQuery,
    holders: BTreeMap<BaseUrl, Holder>,
    /// What the holders' pages had, and what they gave when asked by ID.
    paged: BTreeMap<Mark, Record>,
    fetched: BTreeSet<Mark>,
    /// The records of their pages that the node does not know.
    unknown: Vec<Record>,
    has_failed: bool,
    is_split: bool,
    is_moving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Holder {
    net: Option<Net>,
    pages: u8,
    /// Its last mark, if it said `more`.
    floor: Option<Mark>,
    /// Whether one page had all that it has of the tag.
    is_whole: bool,
    is_full: bool,
    /// The IDs that it returned or was asked for.
    checked: BTreeSet<Id>,
}

/// Where the page after the last one has to start. The cursor is opaque, but `before` is not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Sequel {
    query: HistoryQuery,
    /// Any lower would skip a post, and any higher would repeat one.
    lowest: Option<Mark>,
    highest: Option<Mark>,
}

impl Reader {
    pub(crate) fn judge(&mut self, seen: &Seen, walks: &Walks) {
        if let Some((caller, Call::History(query))) = &seen.called {
            self.reading = None;
            if self.callers.is_empty() {
                self.reading = Some(Reading { query: query.clone(), ..Reading::default() });
            }
            self.callers.insert(*caller);
        }
        if let Some(reading) = &mut self.reading {
            reading.note(seen);
            if seen.setup.has_roster && matches!(seen.called, Some((_, Call::History(_)))) {
                judge_choice(seen, walks, &reading.query);
            }
            for (_, request) in &seen.sent {
                let Request::History(history) = request else { continue };
                reading.judge_request(seen, history);
                if let Some(sequel) = self.sequel.take_if(|s| s.query == reading.query) {
                    sequel.judge(seen, history.before);
                }
            }
        }
        for (caller, answer) in &seen.answered {
            if self.callers.remove(caller)
                && let Some(reading) = self.reading.take()
            {
                if answer.is_ok() == reading.holders.is_empty() {
                    let how = "gives a page although no holder answered, or none although one did";
                    seen.breach(Rule::PageLimit, how);
                }
                if let Ok(Answer::History(page)) = answer {
                    self.sequel = reading.judge(seen, page);
                }
            }
        }
    }
}

impl Reading {
    fn note(&mut self, seen: &Seen) {
        let Some((asked, reply)) = &seen.heard else { return };
        match (&asked.request, reply) {
            (Request::History(request), Some(Reply::Page(page))) => {
                let holder = self.holders.entry(asked.to.url.clone()).or_default();
                holder.net = seen.net(&asked.to);
                holder.pages += 1;
                holder.is_full |= page.full;
                holder.floor = page.records.last().filter(|_| page.more).map(Mark::from);
                holder.is_whole = request.before.is_none() && !page.more;
                holder.checked.extend(page.records.iter().map(Record::id));
                self.unknown.extend(page.records.iter().filter(|it| seen.is_unknown(it)).cloned());
                let valid =
                    page.records.iter().filter(|it| seen.is_valid(it) && !seen.is_unknown(it));
                self.paged.extend(valid.map(|record| (record.into(), record.clone())));
                if let Some(split) = page.split.filter(|split| !split.is_from_future(seen.now)) {
                    self.is_split |= split.reach > 0;
                    self.is_moving |= split.is_moving(seen.now);
                }
            }
            (Request::Fetch(fetch), reply) => {
                // An origin and a holder also fetch, for reasons of their own.
                let Some(holder) = self.holders.get_mut(&asked.to.url) else { return };
                holder.checked.extend(&fetch.ids);
                let found = reply.iter().flat_map(Reply::records).filter(|it| !seen.is_unknown(it));
                self.fetched.extend(found.filter(|record| seen.is_valid(record)).map(Mark::from));
                self.has_failed |= reply.is_none();
            }
            (Request::History(request), _) => {
                self.has_failed = true;
                // A holder that fails when asked to go on is as one that never answered.
                if let Some(holder) = self.holders.get_mut(&asked.to.url) {
                    holder.floor.take_if(|floor| request.before == Some(*floor));
                }
            }
            _ => {}
        }
    }

    /// A first request that asks for less than the call does would skip posts.
    fn judge_request(&self, seen: &Seen, request: &History) {
        let HistoryQuery { since, until, cursor, .. } = &self.query;
        // No valid record is dated later than this.
        let version = until.unwrap_or(u64::MAX).min(seen.now + CLOCK_SKEW + 1);
        let end = Mark { version, id: Id::ZERO };
        let is_first = cursor.is_none() && self.holders.is_empty();
        if request.selection.since > since.unwrap_or(0)
            || is_first && request.before.is_some_and(|before| before < end)
        {
            seen.breach(Rule::NoPostSkipped, "asks a holder for less than the call's bounds allow");
        }
    }

    fn judge(&self, seen: &Seen, page: &HistoryPage) -> Option<Sequel> {
        let bounds = self.query.since.unwrap_or(0)..self.query.until.unwrap_or(u64::MAX);
        if let Some(post) = page.posts.iter().find(|post| !bounds.contains(&post.version)) {
            seen.breach(Rule::Bounds, format!("shows {}, which is out of bounds", post.uri));
        }
        self.judge_complete(seen, page);
        if page.posts.len() > self.query.limit.unwrap_or(DEFAULT_LIMIT) {
            seen.breach(Rule::PageLimit, format!("shows {} posts", page.posts.len()));
        }
        let mut shown = Vec::new();
        for post in &page.posts {
            match self.paged.iter().find(|(_, record)| is_record_of(post, record)) {
                Some((&mark, record)) => {
                    self.judge_live(seen, record);
                    shown.push(mark);
                }
                None if self.unknown.iter().any(|record| is_record_of(post, record)) => seen
                    .breach(Rule::OnlyKnown, format!("shows {}, which it does not know", post.uri)),
                None => seen.breach(
                    Rule::NoPostSkipped,
                    format!("shows {}, which no holder gave", post.uri),
                ),
            }
        }

        let is_left = |(mark, record): &(&Mark, &Record)| {
            matches!(record.statement, Statement::Post { .. })
                && !self.is_superseded(record)
                && !shown.contains(mark)
        };
        let left = self.paged.iter().rfind(is_left);
        let above_left = left.map(|(mark, _)| Mark { id: mark.id + Id::ONE, ..*mark });
        let horizon = self.holders.values().filter_map(|holder| holder.floor).max();
        let (lowest, highest) = (horizon.max(above_left), shown.last().copied());
        if !shown.is_sorted_by(|newer, older| newer > older) {
            seen.breach(Rule::NoPostSkipped, "shows posts out of order, or one twice");
        } else if highest.is_some() && highest < horizon {
            seen.breach(
                Rule::NoPostSkipped,
                "shows a post below the last mark of a holder that has more",
            );
        } else if highest.is_some() && highest < lowest {
            seen.breach(Rule::NoPostSkipped, "leaves out a live post, and shows an older one");
        } else if page.next.is_none() && lowest.is_some() {
            seen.breach(Rule::NoPostSkipped, "calls a page the last, while a holder has more");
        }
        let query = HistoryQuery { cursor: Some(page.next.clone()?), ..self.query.clone() };
        Some(Sequel { query, lowest, highest })
    }

    fn judge_live(&self, seen: &Seen, post: &Record) {
        let is_unasked = |holder: &Holder| !holder.is_whole && !holder.checked.contains(&post.id());
        if self.is_superseded(post) {
            let how = format!("shows {}, which a holder has superseded", named(post));
            seen.breach(Rule::NoPostSuperseded, how);
        } else if self.holders.values().any(is_unasked) {
            let how = format!("shows {}, and has not asked each holder about it", named(post));
            seen.breach(Rule::NoPostSuperseded, how);
        }
    }

    fn judge_complete(&self, seen: &Seen, page: &HistoryPage) {
        let hosts: BTreeSet<_> = self.holders.values().map(|holder| holder.net).collect();
        let full = self.holders.values().filter(|holder| holder.is_full).count();
        let have_answered = !self.has_failed && hosts.len() >= seen.copies().into();
        // The counts of all holders say little of each shard's, and listed holders count in none.
        let is_wrong =
            if self.is_split || seen.setup.has_roster && hosts.len() > seen.copies().into() {
                page.complete && !have_answered
            } else {
                page.complete != (have_answered && 2 * full <= hosts.len())
            };
        if is_wrong {
            let failures = if self.has_failed { "a failure" } else { "no failure" };
            let how = format!(
                "says `complete` {}, after {} holders, {full} of them full, and {failures}",
                page.complete,
                hosts.len()
            );
            seen.breach(Rule::Complete, how);
        }
        if self.is_moving
            && !self.has_failed
            && self.holders.values().all(|holder| holder.pages < 2)
        {
            seen.breach(Rule::SecondPass, "asks each holder once, while posts may be moving");
        }
    }

    fn is_superseded(&self, post: &Record) -> bool {
        let mut all = self.paged.keys().chain(&self.fetched);
        all.any(|other| other.id == post.id() && other.version > post.version)
    }
}

impl Sequel {
    fn judge(&self, seen: &Seen, before: Option<Mark>) {
        if before.is_some() && before < self.lowest {
            seen.breach(Rule::NoPostSkipped, "goes on below records that it has not shown");
        } else if self.highest.is_some_and(|highest| before.is_none_or(|before| before > highest)) {
            seen.breach(Rule::NoPostSkipped, "goes on above a post that it has shown");
        }
    }
}

/// A reader that asks in the very step of the call has to have made its lookups before.
fn judge_choice(seen: &Seen, walks: &Walks, query: &HistoryQuery) {
    let Ok(tag) = Tag::normalise(&query.tag) else { return };
    let asks = seen.sent.iter().any(
        |(_, request)| matches!(request, Request::History(history) if history.selection.tag == tag),
    );
    if asks && walks.looked_up(seen, Ring::Storage, Ring::Storage.key(&tag)) == 0 {
        seen.breach(Rule::ReadersLookUp, "asks for `history`, and has not looked the holders up");
    }
}

fn is_record_of(post: &Post, record: &Record) -> bool {
    matches!(&record.statement, Statement::Post { uri } if *uri == post.uri)
        && record.version == post.version
        && record.origin.domain == post.origin
}

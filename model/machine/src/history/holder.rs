//! Answering from the records that the node has, without asking whether it is a holder.

use tagring_spec::digest::Have;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Arrivals, Changes, Fetch, Found, History, Mark, Page, Selection};
use tagring_spec::{Id, Millis, Record, Ring};

use crate::balance::is_full;
use crate::context::Context;
use crate::disk::Shelf;
use crate::records;

/// The newest records that match, with no gap (HIST-1).
pub(crate) fn on_history(history: &History, cx: &Context) -> Page {
    let (key, since) = select(&history.selection, cx);
    let (marked, more, _) = page(
        &history.selection,
        |_| false,
        cx,
        |last: Option<Mark>, limit| {
            let records = cx.disk.newest(key, since, last.or(history.before), limit);
            records.into_iter().map(|record| (Mark::from(&record), record)).collect()
        },
    );
    let records = marked.into_iter().map(|(_, record)| record).collect();
    Page { records, more, split: cx.disk.split(Ring::Storage, key), full: is_full(key, cx) }
}

/// A cursor is the number of the last arrival read. One from the future is not this disk's (HIST-3).
pub(crate) fn on_changes(changes: &Changes, cx: &Context) -> Arrivals {
    let (key, since) = select(&changes.selection, cx);
    let cursor = changes.cursor.as_ref().and_then(|cursor| cursor.parse().ok());
    let after = cursor.filter(|&after| after <= cx.disk.last_arrival()).unwrap_or(0);
    let both =
        changes.have.as_ref().and_then(|theirs| Some((own_digests(theirs, key, cx)?, theirs)));
    let is_had = |r: &Record| {
        both.as_ref().is_some_and(|(own, theirs)| own.agrees_on(theirs, r.id(), r.version))
    };
    let (arrivals, more, read) =
        page(&changes.selection, is_had, cx, |last: Option<u64>, limit| {
            cx.disk.arrivals(key, since, last.unwrap_or(after), limit)
        });
    // Past the records that are left out at the end too, or each later request would read them again.
    let last = if more { arrivals.last().map(|(arrival, _)| *arrival) } else { read };
    let cursor = last.unwrap_or(after).to_string();
    let records = arrivals.into_iter().map(|(_, record)| record).collect();
    Arrivals { records, cursor, more, split: cx.disk.split(Ring::Storage, key) }
}

pub(crate) fn on_fetch(fetch: &Fetch, cx: &Context) -> Found {
    let found =
        fetch.ids.iter().filter_map(|&id| records::live(Shelf::Held(Ring::Storage), id, cx));
    Found { records: found.filter(|record| !cx.blocks(record)).collect() }
}

/// What the node has of the same time and parts as a subscriber, unless that is too much (HIST-12).
fn own_digests(theirs: &Have, key: Id, cx: &Context) -> Option<Have> {
    let Have { since, until, ref digests } = *theirs;
    let own = cx.disk.versions(Shelf::STORED, key, (since, until), Have::MAX_RECORDS + 1);
    (own.len() <= Have::MAX_RECORDS).then(|| Have::of(since, until, digests.len(), &own))
}

/// The key and the lowest version that a selection asks for.
fn select(selection: &Selection, cx: &Context) -> (Id, Millis) {
    (Ring::Storage.key(&selection.tag), selection.since.max(cx.live_since(Ring::Storage)))
}

/// Reads on from point to point until a page is full of records that are neither blocked (SEC-2) nor had.
/// Returns it, whether more follow, and the last point read.
fn page<P: Copy>(
    Selection { tag, limit, .. }: &Selection,
    is_had: impl Fn(&Record) -> bool,
    cx: &Context,
    read: impl Fn(Option<P>, usize) -> Vec<(P, Record)>,
) -> (Vec<(P, Record)>, bool, Option<P>) {
    let (mut page, mut last) = (Vec::new(), None);
    while page.len() <= *limit && !cx.config.blocks.tags.contains(tag) {
        let wanted = if last.is_none() { limit + 1 } else { MAX_BATCH };
        let batch = read(last, wanted);
        let is_last = batch.len() < wanted;
        last = batch.last().map(|(point, _)| *point).or(last);
        page.extend(batch.into_iter().filter(|(_, record)| !cx.blocks(record) && !is_had(record)));
        if is_last {
            break;
        }
    }
    let more = page.len() > *limit;
    page.truncate(*limit);
    (page, more, last)
}

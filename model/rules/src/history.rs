//! What a holder's answers to readers hold (chapter "History").

use std::cmp::Reverse;

use tagring_onlooker::named;
use tagring_spec::digest::Have;
use tagring_spec::message::{Arrivals, Changes, History, Mark, Page, Reply, Request, Selection};
use tagring_spec::{Record, Ring};

use crate::Rule;
use crate::step::Seen;

pub(crate) fn judge(seen: &Seen) {
    for served in &seen.served {
        let Ok(reply) = served.reply else { continue };
        let selection = match (&served.got.request, reply) {
            (Request::History(request), Reply::Page(page)) => {
                judge_page(seen, request, page);
                &request.selection
            }
            (Request::Changes(request), Reply::Arrivals(page)) => {
                judge_changes(seen, request, page);
                &request.selection
            }
            (Request::Fetch(fetch), Reply::Found(found)) => {
                let held = fetch.ids.iter().filter_map(|id| seen.after.disk.held.get(id));
                let mut due = held.filter(|r| r.ring() == Ring::Storage && seen.may_show(r));
                if let Some(record) = due.find(|record| !found.records.contains(record)) {
                    seen.breach(Rule::HoldersFetch, format!("leaves out {}", named(record)));
                }
                continue;
            }
            _ => continue,
        };
        if reply.split() != seen.after.split(Ring::Storage, Ring::Storage.key(&selection.tag)) {
            seen.breach(Rule::SplitInReplies, "gives a reader another split than it has");
        }
    }
}

fn judge_page(seen: &Seen, request: &History, page: &Page) {
    let mut due = matching(seen, &request.selection);
    due.retain(|record| request.before.is_none_or(|before| Mark::from(record) < before));
    due.sort_by_key(|record| Reverse(Mark::from(record)));
    if !due.starts_with(&page.records) || page.more != (due.len() > page.records.len()) {
        let how = format!("gives {:?} with `more` {}, and has {due:?}", page.records, page.more);
        seen.breach(Rule::HoldersPage, how);
    }
}

/// Only its issuer can read a cursor, so what follows one is left to the subscriber's events.
fn judge_changes(seen: &Seen, request: &Changes, page: &Arrivals) {
    let due = matching(seen, &request.selection);
    let mut left = due.iter().filter(|record| !page.records.contains(record));
    let is_whole = match &request.have {
        _ if request.cursor.is_some() => true,
        None => page.more == left.next().is_some(),
        Some(have) => {
            let versions: Vec<_> = due.iter().map(|record| (record.id(), record.version)).collect();
            let own = Have::of(have.since, have.until, have.digests.len(), &versions);
            page.more || left.all(|record| own.agrees_on(have, record.id(), record.version))
        }
    };
    if !is_whole || !page.records.iter().all(|record| due.contains(record)) {
        let how = format!("gives {:?} with `more` {}, and has {due:?}", page.records, page.more);
        seen.breach(Rule::HoldersChanges, how);
    }
}

fn matching(seen: &Seen, selection: &Selection) -> Vec<Record> {
    let matches = |record: &&Record| {
        record.ring() == Ring::Storage
            && record.tag == selection.tag
            && record.version >= selection.since
            && seen.may_show(record)
    };
    seen.after.disk.held.values().filter(matches).cloned().collect()
}

//! Which entries a node keeps, and which it passes on (chapter "Roster").

use std::sync::Arc;

use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Reply, Request, RosterPage};
use tagring_spec::{Millis, Ring};

use crate::Rule;
use crate::step::Seen;

pub(crate) fn judge(seen: &Seen) {
    if !seen.setup.has_roster {
        return;
    }
    for served in &seen.served {
        if let (Request::Roster(request), Ok(Reply::RosterPage(page))) =
            (&served.got.request, served.reply)
        {
            judge_page(seen, request.since, page);
        }
    }
    for (to, request) in &seen.sent {
        if let Request::Roster(request) = request
            && request.entry.is_none()
            && Ring::ALL.into_iter().any(|ring| seen.after.is_member(ring))
            && seen
                .before
                .disk
                .entries
                .values()
                .any(|own| own.node() == seen.setup.node && own.is_live(seen.now))
        {
            seen.breach(
                Rule::OwnEntry,
                format!("asks {} for its roster, and sends no entry", to.url),
            );
        }
    }
    if !Arc::ptr_eq(&seen.before.disk.entries, &seen.after.disk.entries) {
        judge_kept(seen);
    }
}

fn judge_page(seen: &Seen, since: Millis, page: &RosterPage) {
    let from = |first: Millis| {
        seen.after
            .disk
            .entries
            .range(first..)
            .map(|(_, entry)| &**entry)
            .filter(|entry| entry.is_live(seen.now))
    };
    let rest = from(since).skip(page.entries.len());
    if page.entries.len() > MAX_BATCH
        || from(since).take(page.entries.len()).ne(&page.entries)
        || page.more != rest.clone().next().is_some()
        || from(page.next).ne(rest)
    {
        seen.breach(Rule::RosterPages, "gives a page that is not that of its roster");
    }
}

/// An entry that is taken gets a new arrival.
fn judge_kept(seen: &Seen) {
    let (before, after) = (&seen.before.disk.entries, &seen.after.disk.entries);
    for (_, old) in before.iter().filter(|&(arrival, old)| after.get(arrival) != Some(old)) {
        let new = after.values().find(|new| new.domain == old.domain);
        if old.is_live(seen.now)
            && new.is_none_or(|new| new.key == old.key && new.version <= old.version)
        {
            seen.breach(
                Rule::KeepsEntries,
                format!("gives up the entry of {} for no newer one", old.url),
            );
        }
    }
}

//! What becomes an event (chapter "Subscriptions").

use tagring_onlooker::{named, results};
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{PostUri, Record, Statement};

use crate::Rule;
use crate::step::Seen;

pub(crate) fn judge(seen: &Seen) {
    for served in &seen.served {
        let Request::Deliver(deliver) = &served.got.request else { continue };
        let results = results(&served.got.request, served.reply.as_ref().ok());
        for (record, (_, outcome)) in deliver.records.iter().zip(results) {
            let since = seen.after.disk.follows.get(&record.tag);
            if since.is_none() && outcome == Outcome::Ok {
                seen.breach(Rule::OnlyFollowed, format!("says `ok` to {}", named(record)));
            }
            let is_due = seen.is_valid(record)
                && must_know(seen, record)
                && since.is_some_and(|&since| record.version + CLOCK_SKEW >= since)
                && has_room(seen, record);
            if is_due && !(outcome == Outcome::Ok && has_event(seen, record)) {
                seen.breach(Rule::Delivered, format!("does not take {}", named(record)));
            }
        }
    }
    if let Some((_, Some(Reply::Arrivals(page)))) = &seen.heard {
        for record in page.records.iter().filter(|record| seen.is_valid(record)) {
            if is_since_subscribing(seen, record)
                && must_know(seen, record)
                && has_room(seen, record)
                && !has_event(seen, record)
            {
                seen.breach(Rule::CaughtUp, format!("reads {}, and makes no event", named(record)));
            }
        }
    }
    if seen.wrote() {
        judge_events(seen);
    }
}

fn judge_events(seen: &Seen) {
    let events = &seen.after.disk.events;
    let last = seen.before.disk.events.last_key_value().map_or(0, |(&number, _)| number);
    let catches_up = matches!(seen.heard, Some((_, Some(Reply::Arrivals(_)))));
    for (&number, (record, uri)) in events.range(last + 1..) {
        let how = |why: &str| format!("makes an event of {}, {why}", named(record));
        let mut earlier = events.range(..number).map(|(_, (earlier, _))| earlier);
        let superseded = earlier.clone().rfind(|earlier| earlier.id() == record.id());
        // A node forgets a tag's records between two subscriptions (FAIR-8).
        let since = seen.after.disk.follows.get(&record.tag).copied().unwrap_or(0);
        let is_forgotten =
            uri.as_ref() == uri_of(record) && superseded.is_some_and(|post| post.version < since);
        if uri.as_ref() != uri_of(record).or(superseded.and_then(uri_of)) && !is_forgotten {
            seen.breach(Rule::EventUri, how(&format!("with the URI {uri:?}")));
        }
        if seen.is_unknown(record) {
            seen.breach(Rule::OnlyKnown, how("whose key it has never confirmed"));
        }
        if earlier.any(|earlier| covers(earlier, record)) {
            seen.breach(Rule::EventOnce, how("after one of that version or a higher one"));
        }
        if !seen.before.disk.follows.contains_key(&record.tag) {
            seen.breach(Rule::OnlyFollowed, how("which it does not follow"));
        } else if catches_up && !is_since_subscribing(seen, record) {
            seen.breach(Rule::NotBeforeSubscribing, how("from before it subscribed"));
        }
    }
}

fn is_since_subscribing(seen: &Seen, record: &Record) -> bool {
    seen.before.disk.follows.get(&record.tag).is_some_and(|&since| record.version >= since)
}

/// An earlier event shows that the node has confirmed a key (REC-10).
fn must_know(seen: &Seen, record: &Record) -> bool {
    let mut events = seen.before.disk.events.values();
    !seen.unconfirmed.contains(record)
        || events.any(|(event, _)| event.origin == record.origin && event.key == record.key)
}

/// FAIR-8.
fn has_room(seen: &Seen, record: &Record) -> bool {
    let received = || seen.after.disk.events.values().map(|(event, _)| event.size()).sum::<u64>();
    seen.setup.disk_limit.is_none_or(|limit| received() + record.size() <= limit / 4)
}

fn has_event(seen: &Seen, record: &Record) -> bool {
    seen.after.disk.events.values().any(|(event, _)| covers(event, record))
}

fn uri_of(record: &Record) -> Option<&PostUri> {
    match &record.statement {
        Statement::Post { uri } => Some(uri),
        _ => None,
    }
}

fn covers(event: &Record, record: &Record) -> bool {
    event.id() == record.id() && event.version >= record.version
}

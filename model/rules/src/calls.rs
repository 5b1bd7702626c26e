//! Which calls a node refuses, what a call leaves alone, and the node's status (chapter "Local API").

use tagring_onlooker::named;
use tagring_spec::limits::MAX_TAGS_PER_CALL;
use tagring_spec::local::{Answer, Call, PositionStatus, State, Status};
use tagring_spec::{Id, PostUri, Record, Ring, Tag};

use crate::step::Seen;
use crate::{Position, Rule};

pub(crate) fn judge(seen: &Seen) {
    let Some((caller, call)) = &seen.called else { return };
    let Some((_, answer)) = seen.answered.iter().find(|(to, _)| to == caller) else { return };
    let (uri, tags, rule) = match (call, answer) {
        (Call::Publish(call), _) => (Some(&call.uri), Some(&call.tags), Rule::Publishing),
        (Call::Retract(call), _) => (Some(&call.uri), call.tags.as_ref(), Rule::Retracting),
        (Call::Post(query), _) => (Some(&query.uri), None, Rule::Listings),
        (Call::Subscribe(call) | Call::Unsubscribe(call), _) => {
            (None, Some(&call.tags), Rule::Following)
        }
        (_, Ok(Answer::Status(status))) => return judge_status(seen, status),
        _ => return,
    };
    let uri = uri.map(|text| text.parse::<PostUri>()).transpose();
    let tags = tags.map(|typed| normal(typed).ok_or(())).transpose();
    let (Ok(uri), Ok(tags)) = (uri, tags) else { return judge_refusal(seen, answer.is_err()) };
    let uri_hash = uri.as_ref().map(PostUri::uri_hash);
    let may_publish = uri
        .is_none_or(|uri| seen.setup.network.check_origin(&seen.setup.node.domain, &uri).is_ok());
    if matches!(call, Call::Publish(_)) && !may_publish {
        judge_refusal(seen, answer.is_err());
    } else if tags.is_none() && answer.is_ok() != knows(seen, uri_hash) {
        seen.breach(Rule::Listings, "answers for a post of which it has no record, or not for one");
    } else if answer.is_err() {
        judge_refusal(seen, true);
        if tags.is_some() && may_publish && seen.setup.blocks.is_empty() {
            seen.breach(rule, "refuses a call that is in order");
        }
    }
    let is_named = |record: &Record| {
        record.statement.uri_hash() == uri_hash
            && tags.as_ref().is_none_or(|tags| tags.contains(&record.tag))
    };
    if let Some(record) = signed(seen).find(|record| !is_named(record)) {
        seen.breach(rule, format!("signs {}, which the call does not name", named(record)));
    }
}

fn judge_refusal(seen: &Seen, is_refused: bool) {
    if !is_refused {
        seen.breach(Rule::Refusals, "accepts a call with a bad tag or URI");
    } else if let Some(record) = signed(seen).next() {
        seen.breach(Rule::Refusals, format!("refuses a call, and signs {}", named(record)));
    }
}

fn judge_status(seen: &Seen, status: &Status) {
    let (positions, disk) = (&seen.after.positions, &seen.after.disk);
    let is_given = |own: &Position| {
        status.positions.iter().any(|it: &PositionStatus| {
            (it.ring, it.id, it.index, it.joined)
                == (own.ring, own.own.id, own.own.index, own.joined)
                && (&it.predecessor, &it.successors) == (&own.predecessor, &own.successors)
        })
    };
    let held = |ring: Ring| disk.held.values().filter(|it| it.ring() == ring).count() as u64;
    let outbox = disk.own.values().filter(|(_, state)| *state == State::Accepted).count() as u64;
    if status.positions.len() != positions.len()
        || !positions.iter().all(is_given)
        || [status.held.relay, status.held.storage] != Ring::ALL.map(held)
        || status.outbox != outbox
    {
        seen.breach(Rule::Status, "gives other positions or counts than it has");
    }
}

/// The normal forms, unless the call has to be refused for its tags.
fn normal(typed: &[String]) -> Option<Vec<Tag>> {
    if !(1..=MAX_TAGS_PER_CALL).contains(&typed.len()) {
        return None;
    }
    typed.iter().map(|text| Tag::normalise(text).ok()).collect()
}

fn knows(seen: &Seen, uri_hash: Option<Id>) -> bool {
    let mut own = seen.before.disk.own.values().map(|(record, _)| record);
    own.any(|record| record.statement.uri_hash() == uri_hash && !record.expired(seen.now))
}

fn signed<'a>(seen: &'a Seen) -> impl Iterator<Item = &'a Record> {
    let own = seen.after.disk.own.values().map(|(record, _)| record);
    own.filter(|&it| seen.before.disk.own.get(&it.id()).is_none_or(|(last, _)| last != it))
}

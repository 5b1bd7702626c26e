//! The calls of the application beside the node (chapter "Local API").

use std::collections::BTreeSet;

use tagring_spec::limits::{MAX_BATCH, MAX_INTEGER, MAX_TAGS_PER_CALL, MAX_WAIT};
use tagring_spec::local::{
    self, Answer, DEFAULT_LIMIT, Events, EventsQuery, Held, HistoryQuery, Kind, Listing, Listings,
    LoadStatus, Owner, PositionStatus, PublishCall, RetractCall, SplitStatus, State, Status,
    TagsCall,
};
use tagring_spec::message::{Mark, Selection};
use tagring_spec::{Code, Id, Millis, PostUri, Problem, Record, Ring, Statement, Tag};

use crate::balance::{Balancer, Standing};
use crate::context::Context;
use crate::disk::{Event, Retry};
use crate::history::Cursor;
use crate::owners::Holders;
use crate::ring::Positions;
use crate::{records, subscriptions};

/// Every check comes before the first signature, so a call is refused as a whole (API-3).
pub(crate) fn publish(call: &PublishCall, cx: &mut Context) -> Result<Answer, Problem> {
    let uri: PostUri = call.uri.parse()?;
    let post = Statement::Post { uri: uri.clone() };
    let tags = permitted(&post, &call.tags, cx)?;
    cx.config.network.check_origin(&cx.config.node.domain, &uri)?;
    state(&post, tags, cx);
    listings(&uri, cx)
}

pub(crate) fn retract(call: &RetractCall, cx: &mut Context) -> Result<Answer, Problem> {
    let uri: PostUri = call.uri.parse()?;
    let listed: BTreeSet<Tag> =
        own_about(&uri, cx).iter().map(|record| record.tag.clone()).collect();
    let tags = call.tags.as_deref().map_or_else(|| Ok(listed.clone()), normalise)?;
    // What the node has listed it may retract, even after the post's host stops delegating to it.
    if !tags.is_subset(&listed) {
        cx.config.network.check_origin(&cx.config.node.domain, &uri)?;
    }
    state(&Statement::Retraction { uri_hash: uri.uri_hash() }, tags, cx);
    listings(&uri, cx)
}

/// Signs the statement under each tag where it is not the node's last word already.
fn state(statement: &Statement, tags: BTreeSet<Tag>, cx: &mut Context) {
    for tag in tags {
        match records::own(statement, &tag, cx).filter(|last| last.statement == *statement) {
            None => records::sign(statement.clone(), tag, cx),
            // The node may have started from a backup, which lacks what it said since (API-12).
            Some(last) if last.version <= cx.started() => {
                let stored = Retry {
                    copies: cx.config.network.copies,
                    is_relayed: true,
                    ..Retry::default()
                };
                let retry = cx.disk.retry(last.id()).unwrap_or(stored);
                cx.disk.schedule(last.id(), Some(Retry { due: 0, is_doubted: true, ..retry }));
                cx.signed.push(last.place().key);
            }
            Some(_) => {}
        }
    }
}

pub(crate) fn listings(uri: &PostUri, cx: &Context) -> Result<Answer, Problem> {
    let listing = |record: Record| {
        let (state, copies) = match cx.disk.retry(record.id()) {
            Some(retry) => (State::Accepted, retry.copies),
            None => (State::Stored, cx.config.network.copies),
        };
        Listing {
            tag: record.tag.clone(),
            kind: kind(&record),
            version: record.version,
            state,
            copies,
        }
    };
    let records: Vec<Listing> = own_about(uri, cx).into_iter().map(listing).collect();
    if records.is_empty() {
        return Err(Code::UnknownPost.because(format!("this node has not published {uri}")));
    }
    Ok(Answer::Listings(Listings { records }))
}

fn own_about(uri: &PostUri, cx: &Context) -> Vec<Record> {
    cx.disk.own_about(uri.uri_hash()).into_iter().filter(|record| !record.expired(cx.now)).collect()
}

pub(crate) fn subscribe(call: &TagsCall, cx: &mut Context) -> Result<Answer, Problem> {
    let tags = permitted(&Statement::Subscription, &call.tags, cx)?;
    tags.iter().for_each(|tag| subscriptions::subscribe(tag.clone(), cx));
    Ok(subscriptions_after(call, &tags, cx))
}

pub(crate) fn unsubscribe(call: &TagsCall, cx: &mut Context) -> Result<Answer, Problem> {
    let tags = normalise(&call.tags)?;
    tags.iter().for_each(|tag| subscriptions::unsubscribe(tag.clone(), cx));
    Ok(subscriptions_after(call, &tags, cx))
}

fn subscriptions_after(call: &TagsCall, named: &BTreeSet<Tag>, cx: &Context) -> Answer {
    if call.only_named != Some(true) {
        return subscriptions(cx);
    }
    let follows = named.iter().filter_map(|tag| cx.disk.follow(tag)).collect();
    Answer::Subscriptions(subscriptions::listed(follows, cx))
}

pub(crate) fn subscriptions(cx: &Context) -> Answer {
    Answer::Subscriptions(subscriptions::listed(cx.disk.follows(None, usize::MAX), cx))
}

/// Waiting for an event is the driver's work.
pub(crate) fn events(query: &EventsQuery, cx: &Context) -> Result<Answer, Problem> {
    let (limit, last) = (limit(query.limit)?, cx.disk.last_event());
    if query.wait_ms.is_some_and(|wait| wait > MAX_WAIT) {
        return Err(Code::Malformed.because(format!("wait_ms must be at most {MAX_WAIT}")));
    }
    let after = match query.after.as_deref() {
        None => 0,
        Some("now") => last,
        Some(cursor) => event_number(cursor, cx).ok_or_else(bad_cursor)?,
    };
    let event = |(number, Event { time, record, uri }): (u64, Event)| local::Event {
        cursor: format!("{number}-{time}"),
        event: kind(&record),
        tag: record.tag.clone(),
        uri,
        uri_hash: record.statement.uri_hash().unwrap_or_default(),
        version: record.version,
        origin: record.origin.domain.clone(),
    };
    let events: Vec<_> = cx.disk.events(after, limit).into_iter().map(event).collect();
    let cursor = match (events.last(), event_time(last, cx)) {
        (Some(event), _) => event.cursor.clone(),
        (None, Some(time)) => format!("{last}-{time}"),
        (None, None) => last.to_string(),
    };
    Ok(Answer::Events(Events { events, cursor }))
}

/// Reads a cursor: an event's number and time. One from before a restore lies below what comes after
/// it, unless a wrong clock has spoilt the numbers. It then names another event, or none yet (API-13).
fn event_number(cursor: &str, cx: &Context) -> Option<u64> {
    let (number, time) = match cursor.split_once('-') {
        Some((number, time)) => (number.parse().ok()?, Some(time.parse().ok()?)),
        None => (cursor.parse().ok()?, None),
    };
    let is_past = number < cx.number_after(cx.disk.last_event());
    let is_other = || time.is_some() && event_time(number, cx).is_some_and(|own| Some(own) != time);
    if is_past && !is_other() { Some(number) } else { None }
}

fn event_time(number: u64, cx: &Context) -> Option<Millis> {
    let (found, event) = cx.disk.events(number.checked_sub(1)?, 1).pop()?;
    if found == number { Some(event.time) } else { None }
}

/// What to ask the holders for. `until` is a mark like any other (HIST-8).
pub(crate) fn history(query: &HistoryQuery) -> Result<(Selection, Cursor), Problem> {
    let (tag, limit) = (Tag::normalise(&query.tag)?, limit(query.limit)?);
    if query.since.max(query.until) > Some(MAX_INTEGER) {
        return Err(Code::Malformed.because("since and until must be at most 2^53 - 1"));
    }
    let mut cursor = match &query.cursor {
        Some(text) => Cursor::parse(text).ok_or_else(bad_cursor)?,
        None => Cursor::default(),
    };
    let until = query.until.map(|version| Mark { version, id: Id::ZERO });
    cursor.before = cursor.before.into_iter().chain(until).min();
    Ok((Selection { tag, since: query.since.unwrap_or(0), limit }, cursor))
}

pub(crate) fn owner(found: &Holders) -> Result<Answer, Problem> {
    let owner =
        found.first().ok_or_else(|| Code::Unavailable.because("the lookup reached no owner"))?;
    Ok(Answer::Owner(Owner { owner: owner.clone() }))
}

pub(crate) fn status(positions: &Positions, balancer: &mut Balancer, cx: &Context) -> Answer {
    let (mut loads, mut splits) = (Vec::new(), Vec::new());
    for ring in Ring::ALL {
        let served = balancer.standing(ring, cx).filter(|_| cx.config.position(ring, 0).is_some());
        loads.extend(served.map(|Standing { load, capacity }| LoadStatus { ring, load, capacity }));
        let kept = cx.disk.splits(ring).into_iter();
        splits.extend(kept.map(|(key, split)| SplitStatus { ring, key, split }));
    }
    let positions = Ring::ALL.into_iter().flat_map(|ring| {
        positions.on(ring).map(move |position| PositionStatus {
            ring,
            id: position.own().id,
            index: position.own().index,
            joined: position.is_joined(),
            predecessor: position.predecessor().cloned(),
            successors: position.successors().to_vec(),
        })
    });
    let [relay, storage] = Ring::ALL.map(|ring| cx.disk.count(ring));
    Answer::Status(Status {
        domain: cx.config.node.domain.clone(),
        url: cx.config.node.url.clone(),
        positions: positions.collect(),
        outbox: cx.disk.outbox_len(),
        copies: cx.disk.fewest_copies(),
        held: Held { relay, storage },
        loads,
        splits,
    })
}

/// The normal forms of the tags, unless the node blocks the statement under one of them (SEC-2).
fn permitted(said: &Statement, typed: &[String], cx: &Context) -> Result<BTreeSet<Tag>, Problem> {
    let tags = normalise(typed)?;
    match tags.iter().find(|tag| records::is_forbidden(said, tag, cx)) {
        Some(tag) => Err(Code::Blocked
            .because(format!("this node's settings block #{tag}, or a domain of this record"))),
        None => Ok(tags),
    }
}

fn normalise(typed: &[String]) -> Result<BTreeSet<Tag>, Problem> {
    match typed.len() {
        0 => Err(Code::Malformed.because("name at least one tag")),
        1..=MAX_TAGS_PER_CALL => typed.iter().map(|text| Tag::normalise(text)).collect(),
        count => {
            Err(Code::TooLarge.because(format!("{count} tags; the limit is {MAX_TAGS_PER_CALL}")))
        }
    }
}

fn limit(asked: Option<usize>) -> Result<usize, Problem> {
    let limit =
        Some(asked.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_BATCH).contains(limit));
    limit.ok_or_else(|| Code::Malformed.because(format!("limit must be 1 to {MAX_BATCH}")))
}

fn kind(record: &Record) -> Kind {
    if matches!(record.statement, Statement::Post { .. }) { Kind::Post } else { Kind::Retraction }
}

fn bad_cursor() -> Problem {
    Code::BadCursor.because("this node did not issue that cursor")
}

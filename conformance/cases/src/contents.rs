//! Reading all that a node or its peers have, and saying briefly how long lists differ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::{self, Debug};
use std::hash::Hash;

use tagring_spec::digest::{Digest, Range};
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Arrivals, Digests, Found, Mark, Outcome, Page};
use tagring_spec::record::lifetime;

use super::support::*;
use tagring_runner::error::excerpt;

/// Text that a failure shows as it is.
#[derive(PartialEq)]
pub(super) struct Words(pub(super) String);

impl Debug for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn tally<T: Debug>(items: &[T]) -> Words {
    // Names and URIs are shown without the quotes of a string.
    let first = items.first().map(|item| format!("{item:?}")).unwrap_or_default();
    let first = excerpt(first.trim_matches('"').as_bytes());
    Words(match items.len() {
        0 => "none".to_owned(),
        1 => first,
        count => format!("{count}, such as {first}"),
    })
}

/// Fails if there is any of these.
pub(super) fn none<T: Debug>(what: &str, found: &[T]) -> Check {
    expect(what, tally::<T>(&[]), tally(found))
}

/// Runs up to `bound` rounds, until there is none of these.
pub(super) fn soon_none<T: Debug>(
    t: &Rig,
    bound: u64,
    what: &str,
    mut find: impl FnMut() -> Check<Vec<T>>,
) -> Check {
    t.within(bound, what, tally::<T>(&[]), || Ok(tally(&find()?)))
}

/// What is left of `these` when each of `those` has cancelled one equal item.
pub(super) fn beyond<T: Eq + Hash + Clone>(these: &[T], those: &[T]) -> Vec<T> {
    let mut counts: HashMap<&T, isize> = HashMap::new();
    those.iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut left = Vec::new();
    for item in these {
        let count = counts.entry(item).or_default();
        *count -= 1;
        if *count < 0 {
            left.push(item.clone());
        }
    }
    left
}

/// Checks that two lists have the same items, in any order.
pub(super) fn same<T: Eq + Hash + Clone + Debug>(what: &str, expected: &[T], came: &[T]) -> Check {
    let (missing, extra) = (beyond(expected, came), beyond(came, expected));
    if missing.is_empty() && extra.is_empty() {
        return Ok(());
    }
    let (missing, extra) = (tally(&missing), tally(&extra));
    let came = format!("{} in all\nmissing: {missing:?}\ntoo many: {extra:?}", came.len());
    fail(format!("{what}: {} in all", expected.len()), came)
}

pub(super) fn in_order<T: Eq + Hash + Clone + Debug>(
    what: &str,
    expected: &[T],
    came: &[T],
) -> Check {
    same(what, expected, came)?;
    match expected.iter().zip(came).position(|(expected, came)| expected != came) {
        Some(n) => expect(&format!("of {what}, number {}", n + 1), &expected[n], &came[n]),
        None => Ok(()),
    }
}

/// Checks that the result for each record is one of those allowed.
pub(super) fn results_are(
    operation: Op,
    records: &[Record],
    allowed: &[Outcome],
    results: &[Outcome],
) -> Check {
    let word = |result: &Outcome| json!(result).as_str().unwrap_or_default().to_owned();
    let Some((record, result)) = records.iter().zip(results).find(|(_, r)| !allowed.contains(r))
    else {
        return Ok(());
    };
    let words: Vec<String> = allowed.iter().map(word).collect();
    let subject = excerpt(format!("{record:?}").as_bytes());
    let expected = format!("`{}` gives {} for {subject}", operation.name(), words.join(" or "));
    fail(expected, word(result))
}

/// The highest version of each record ID.
pub(super) fn newest(records: &[Record]) -> Vec<Record> {
    let mut by_id: BTreeMap<Id, &Record> = BTreeMap::new();
    for record in records {
        let held = by_id.entry(record.id()).or_insert(record);
        if held.version < record.version {
            *held = record;
        }
    }
    by_id.into_values().cloned().collect()
}

pub(super) fn under(tag: &Tag, records: &[Record]) -> Vec<Record> {
    records.iter().filter(|record| record.tag == *tag).cloned().collect()
}

/// The node's replies to `history`, from this query to the last page.
pub(super) fn held_history(t: &Rig, mut query: wire::History) -> Check<Vec<Record>> {
    let mut records = Vec::new();
    loop {
        // A valid page lies below the one before, so this ends.
        let page: Page = t.observe(query.clone())?;
        query.before = page.records.last().map(Mark::from);
        records.extend(page.records);
        if !page.more {
            return Ok(records);
        }
    }
}

/// Asks for `changes` from the beginning.
pub(super) fn all_changes(selection: wire::Selection) -> wire::Changes {
    wire::Changes { selection, cursor: None, have: None }
}

/// The node's replies to `changes`, from this query to the last page, and the last cursor.
pub(super) fn held_changes(t: &Rig, mut query: wire::Changes) -> Check<(Vec<Record>, String)> {
    let (mut records, mut cursors) = (Vec::new(), HashSet::new());
    loop {
        let page: Arrivals = t.observe(query.clone())?;
        records.extend(page.records);
        // A node that goes round in circles has shown a record twice by now.
        let repeats = !cursors.insert(page.cursor.clone()) || cursors.len() > 20_000;
        if !page.more || repeats {
            return Ok((records, page.cursor));
        }
        query.cursor = Some(page.cursor);
    }
}

pub(super) fn whole_history(t: &Rig, tag: &Tag) -> Check<Vec<Record>> {
    held_history(t, wire::History { selection: selection(tag, 0, MAX_BATCH), before: None })
}

pub(super) fn changes_after(
    t: &Rig,
    tag: &Tag,
    cursor: Option<String>,
) -> Check<(Vec<Record>, String)> {
    held_changes(t, wire::Changes { cursor, ..all_changes(selection(tag, 0, MAX_BATCH)) })
}

pub(super) fn fetched(t: &Rig, ids: &[Id]) -> Check<Vec<Record>> {
    let mut records = Vec::new();
    for ids in ids.chunks(MAX_BATCH) {
        records.extend(t.observe::<Found>(wire::Fetch { ids: ids.to_vec() })?.records);
    }
    Ok(records)
}

/// Checks the node's digest of a range, given all the live records that it has.
pub(super) fn digest_is(t: &Rig, ring: Ring, range: Range, since: Millis, all: &[Record]) -> Check {
    // A node may keep what has expired for a while.
    let since = since.max(t.now() - lifetime(ring) + 1);
    let counts = |r: &&Record| r.ring() == ring && range.contains(r.place()) && r.version >= since;
    let expected: Digest = all.iter().filter(counts).map(|r| Digest::of(r.id(), r.version)).sum();
    let came = t.observe::<Digests>(wire::Compare { ring, since, ranges: vec![range] })?.digests[0];
    let words = |d: Digest| Words(format!("the count {} and the sum {:.16}", d.count, d.sum));
    if came == expected {
        return Ok(());
    }
    let what = format!("`compare` on {ring} since {since} gives");
    fail(format!("{what} {:?}", words(expected)), words(came).0)
}

/// Checks by every way of asking that these are the node's records of a tag on the case's ring.
pub(super) fn has_under(t: &Rig, tag: &Tag, records: &[Record]) -> Check {
    let (ring, key) = (t.ring(), t.ring().key(tag));
    if ring == Ring::Storage {
        let expected = super::holders::newest_first(records);
        in_order("the records that `history` returns", &expected, &whole_history(t, tag)?)?;
        same("the records that `changes` returns", records, &changes_after(t, tag, None)?.0)?;
        has_each(t, records)?;
    }
    digest_is(t, ring, Range::of_keys(key, key), 0, records)
}

/// Checks that `fetch` returns these very posts and retractions.
pub(super) fn has_each(t: &Rig, records: &[Record]) -> Check {
    let ids: Vec<Id> = records.iter().map(Record::id).collect();
    same("the records that `fetch` returns", records, &fetched(t, &ids)?)
}

/// The names of the events after a cursor, over all pages, and the last cursor.
pub(super) fn events_after(t: &Rig, cursor: &str) -> Check<(Vec<String>, String)> {
    let (mut names, mut cursor) = (Vec::new(), cursor.to_owned());
    loop {
        let page = t.app().events_page(&[("after", &cursor)])?;
        let new = page.events.iter().map(name_of).collect::<Check<Vec<_>>>()?;
        let is_last = new.first().is_none_or(|first| names.contains(first));
        names.extend(new);
        if is_last {
            return Ok((names, page.cursor));
        }
        cursor = page.cursor;
    }
}

/// Each scripted holder with each of these records that it lacks.
pub(super) fn lacking(t: &Rig, records: &[Record], without: &[Who]) -> Vec<Words> {
    let mut found = Vec::new();
    for record in records {
        let holders = t.lacking(std::slice::from_ref(record), without).into_iter();
        found.extend(holders.map(|(who, _)| Words(format!("{who:?} lacks {record:?}"))));
    }
    found
}

/// Checks that all holders come to have these records.
pub(super) fn reach_their_holders(t: &Rig, bound: u64, records: &[Record]) -> Check {
    soon_none(t, bound, "holders that lack a record", || Ok(lacking(t, records, &[])))
}

/// The records that each peer has been sent by this operation.
pub(super) fn sent_by(t: &Rig, operation: Op) -> HashMap<Who, HashSet<Record>> {
    let mut sent: HashMap<Who, HashSet<Record>> = HashMap::new();
    t.with(|w| {
        for seen in w.seen.iter().filter(|seen| seen.request.operation() == operation) {
            sent.entry(seen.to).or_default().extend(seen.request.records().iter().cloned());
        }
    });
    sent
}

/// Checks that each of these subscribers is sent each record within a round.
pub(super) fn are_delivered(t: &Rig, audience: &[Who], records: &[Record]) -> Check {
    let missing = || {
        let (sent, mut missing) = (sent_by(t, Op::Deliver), Vec::new());
        for who in audience {
            let left = records.iter().filter(|r| !sent.get(who).is_some_and(|got| got.contains(r)));
            missing.extend(left.map(|record| Words(format!("{record:?} to {who:?}"))));
        }
        Ok(missing)
    };
    soon_none(t, 1, "records that no `deliver` has brought", missing).citing("RELAY-4")
}

//! What a round costs a member that has been sent many splits.

use std::collections::{BTreeMap, BTreeSet};

use super::repair::repairs;
use super::splits::keeps_sending;
use super::support::*;

/// The most split tags that a node may work on in a round.
const MAX_TAGS: usize = 16;
const PLANTED: u64 = 18;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("split/{ring}/planted/are-sent-a-few-in-turn"), "SPLIT-12", move |t| {
            let keys: BTreeSet<Id> = planted(t)?.iter().map(|tag| ring.key(tag)).collect();
            // So each tag stays due, also once the node has attended to it.
            t.on(&[P(2)], &[Op::Split], "hang up", Act::HangUp);
            t.forget();
            t.alert()?;
            t.rounds(2)?;
            // SPLIT-2 allows two of the rounds in which the node attends to a tag.
            t.within(2 * PLANTED, "how many of the splits it has not sent", 0, || {
                Ok(keys.difference(&few_in_each_round(t, "sends `split`", split_keys)?).count())
            })
        })
        .tick();
        s.add(format!("split/{ring}/planted/do-not-delay-a-real-one"), "SPLIT-12", |t| {
            let tags = planted(t)?;
            let (tag, split) = (t.tag(), t.split(1, 1));
            t.impose(&tag, split)?;
            let few: Vec<Record> = tags[..8].iter().map(|tag| t.record(tag, t.now())).collect();
            let most: Vec<Record> = (0..3).map(|_| t.record(&tag, t.now())).collect();
            t.give_at(1, &[&few[..], &most[..]].concat())?;
            t.forget();
            t.alert()?;
            keeps_sending(t, &tag, split, &peers(1..=3), 1)?;
            repairs(t, &most)
        })
        .tick();
    }
    // Both rings have the same loop, and this takes many rounds.
    s.needs(&[Profile::Storage]);
    s.add("split/storage/planted/are-repaired-a-few-in-turn", "SPLIT-12", |t| {
        let tags = planted(t)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let records: Vec<Record> = tags.iter().map(|tag| t.record(tag, t.now())).collect();
        t.give_at(1, &records)?;
        t.idle()?;
        t.forget();
        t.behave();
        // REPAIR-2 allows four of the rounds in which the node attends to a tag.
        t.within(4 * PLANTED, "the holders that lack records, with how many", Vec::new(), || {
            few_in_each_round(t, "repairs", repaired_keys)?;
            Ok(t.lacking(&records, &[]))
        })
    })
    .tick();
}

/// Starts a member of a ring of four, where it decides every tag, and sends it splits.
fn planted(t: &Rig) -> Check<Vec<Tag>> {
    t.member(3)?;
    let tags: Vec<Tag> = (0..PLANTED).map(|_| t.tag()).collect();
    tags.iter().try_for_each(|tag| t.impose(tag, t.split(1, 1)))?;
    t.idle().map(|()| tags)
}

fn split_keys(request: &Request) -> Vec<Id> {
    match request {
        Request::Split(split) => vec![split.key],
        _ => Vec::new(),
    }
}

fn repaired_keys(request: &Request) -> Vec<Id> {
    match request {
        Request::Offer(offer) => offer.entries.iter().map(|entry| entry.key).collect(),
        other => other.records().iter().map(|record| record.place().key).collect(),
    }
}

/// Checks how many tags the requests of each round have named. Gives the keys of all of them.
fn few_in_each_round(t: &Rig, does: &str, keys: fn(&Request) -> Vec<Id>) -> Check<BTreeSet<Id>> {
    let mut by_round: BTreeMap<u64, BTreeSet<Id>> = BTreeMap::new();
    for (round, keys) in t.seen(|seen| Some((seen.round, keys(&seen.request)))) {
        by_round.entry(round).or_default().extend(keys);
    }
    let most = by_round.values().map(BTreeSet::len).max().unwrap_or(0);
    let expected = format!("at most {MAX_TAGS} tags for which it {does} in one round");
    ensure(most <= MAX_TAGS, &expected, most)?;
    Ok(by_round.into_values().flatten().collect())
}

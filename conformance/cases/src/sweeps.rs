//! Without a change or a gap: what a node still has to do, and how little it should.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::{AT_REST, lose};
use super::splits::{change, holder_of, is_sent};
use super::support::*;
use super::{changes, gaps};

/// The least number of rounds between two sweeps of a quiet node.
const QUIET: u64 = 32;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("sweep/{ring}/repairs-a-silent-loss"), "REPAIR-2", |t| {
            let records = changes::at_rest(t)?;
            lose(t, &records);
            swept(t, &records)
        })
        .tick();
        s.add(format!("sweep/{ring}/compares-seldom"), "REPAIR-9", |t| {
            let records = changes::at_rest(t)?;
            t.rounds(16 - AT_REST)?;
            seldom(t, "`compare` of one record", |request| {
                let Request::Compare(compare) = request else { return Vec::new() };
                let covered = |r: &&Record| compare.ranges.iter().any(|at| at.contains(r.place()));
                records.iter().filter(covered).map(Record::id).collect()
            })
        })
        .tick();
    }
    s.needs(&[Profile::Storage]);
    with_a_nonce(s);
    splits(s);
    s.needs(&[Profile::Client]);
    s.add("sweep/catches-up-without-a-gap", "SUB-7", |t| {
        let (tag, mut all) = (gaps::at_rest(t)?, Vec::new());
        // The second post comes just after a sweep, which is the worst time.
        (0..2).try_for_each(|_| {
            all.extend(gaps::missed(t, &tag)?);
            t.within(138, "the events", events_of(&all), || events(t))
        })
    })
    .tick();
    s.add("sweep/catches-up-seldom", "SUB-10", |t| {
        gaps::at_rest(t)?;
        seldom(t, "`changes`", |request| match request {
            Request::Changes(_) => vec![Id::ZERO],
            _ => Vec::new(),
        })
    })
    .tick();
}

fn swept(t: &Rig, records: &[Record]) -> Check {
    let what = "the holders that lack records, with how many";
    t.within(68, what, Vec::new(), || Ok(t.lacking(records, &[]))).citing("REPAIR-2")
}

/// Watches the node, and checks that it does not ask one peer about one subject in two close rounds.
fn seldom(t: &Rig, what: &str, subjects: impl Fn(&Request) -> Vec<Id>) -> Check {
    t.forget();
    // Any shorter period shows twice within this.
    for _ in 0..2 * QUIET {
        t.round()?;
        let mut asked: BTreeMap<(Who, Id), BTreeSet<u64>> = BTreeMap::new();
        for (to, round, subjects) in t.seen(|s| Some((s.to, s.round, subjects(&s.request)))) {
            subjects
                .into_iter()
                .for_each(|id| _ = asked.entry((to, id)).or_default().insert(round));
        }
        for ((to, _), rounds) in asked {
            let expected = format!("{QUIET} rounds or more between those with a {what} to {to:?}");
            ensure(rounds.iter().is_sorted_by(|&a, &b| b - a >= QUIET), &expected, rounds)?;
        }
    }
    Ok(())
}

/// A nonce says that the origin is seeing to all holders. Here it does not.
fn with_a_nonce(s: &mut Cases) {
    fn taken(t: &Rig, q: usize, owner: Who, without: &[Who]) -> Check<[Record; 1]> {
        t.member(7)?;
        t.rounds(AT_REST)?;
        let post = [t.post(&t.tag_where(|tag| t.holders(Ring::Storage, tag)[q] == owner), t.now())];
        let request =
            wire::Store { nonces: vec![Some(Id::ONE)], ..t.store_request(&post, without) };
        expect("the results", vec![Taken], t.results(Visitor, request)?).citing("STORE-1")?;
        Ok(post)
    }
    s.add("sweep/storage/repairs-a-record-with-a-nonce", "REPAIR-2", |t| {
        swept(t, &taken(t, 1, Node, &[])?)
    })
    .tick();
    s.add("sweep/storage/drops-what-it-took-as-a-stand-in", "REPAIR-6", |t| {
        let post = taken(t, 2, P(7), &[P(7)])?;
        t.within(68, "the node holds the record", false, || t.holds(&post[0]))?;
        expect("the holders that lack a dropped record", Vec::new(), t.lacking(&post, &[]))
            .citing("REPAIR-4")
    })
    .tick();
}

fn splits(s: &mut Cases) {
    fn at_rest(t: &Rig, shard: u8) -> Check<(Tag, Split)> {
        let (tag, split) = (holder_of(t, shard)?, t.split(1, 1));
        t.impose(&tag, split)?;
        t.rounds(AT_REST)?;
        t.forget();
        Ok((tag, split))
    }
    s.add("sweep/split/decider-sends-it-to-every-holder", "SPLIT-3 SPLIT-2", |t| {
        let (tag, split) = at_rest(t, 0)?;
        is_sent(t, 66, &tag, split, &peers(1..=7))
    })
    .tick();
    s.add("sweep/split/holder-learns-of-a-newer-one", "SPLIT-2", |t| {
        let ((tag, _), newer) = (at_rest(t, 1)?, t.split(2, 2));
        t.decide(Ring::Storage, &tag, newer);
        t.within(66, "the node's split", Some(Change::of(&newer)), || change(t, &tag))
    })
    .tick();
}

//! Relays and holders under a split: what they take, and what they answer.

use std::collections::BTreeMap;

use super::contents::{changes_after, in_order, same, whole_history};
use super::relay::{reaches, subscribers};
use super::repair::repairs;
use super::splits::{deciders, holder_of};
use super::support::*;

const WRONG: wire::Outcome = Refused(Code::WrongLevel);

pub(super) fn cases(s: &mut Cases) {
    for operation in [Op::Publish, Op::Store, Op::Offer] {
        s.needs(&[profile_of(operation)]);
        writes(s, operation);
    }
    s.needs(&[Profile::Storage]);
    s.add("level/store/stands-in-within-a-shard", "SPLIT-5 STORE-5", |t| {
        let tag = holder_of(t, 0)?;
        t.impose(&tag, t.split(1, 1))?;
        let post = [t.post_in(&tag, 1, 1)];
        let request = wire::Store { level: 1, ..t.store_request(&post, &[P(7)]) };
        expect("the results", vec![Taken], t.results(Visitor, request)?)
    });
    answers(s);
    s.needs(&[Profile::Relay]);
    subscriptions(s);
}

fn write(t: &Rig, operation: Op, level: u8, records: &[Record]) -> Check<wire::Results> {
    let request: Request = match operation {
        Op::Publish => wire::Publish { level, records: records.to_vec(), nonce: None }.into(),
        Op::Store => wire::Store { level, ..t.store_request(records, &[]) }.into(),
        _ => wire::Offer { level, ..t.offer_request(records, &[]) }.into(),
    };
    t.ask(Author, request)
}

/// The result for a post that the node is right for, and does not have.
fn welcome(operation: Op) -> wire::Outcome {
    if operation == Op::Offer { Missing } else { Taken }
}

/// Checks that a write at `named` is refused with the level in force, and has no effect.
fn is_turned_away(t: &Rig, operation: Op, named: u8, in_force: u8, record: Record) -> Check {
    let reply = write(t, operation, named, std::slice::from_ref(&record))?;
    expect("the results", vec![WRONG], reply.results)?;
    expect("`levels`", BTreeMap::from([(t.ring().key(&record.tag), in_force)]), reply.levels)?;
    let took = match operation {
        Op::Publish => t.round().map(|()| !t.recipients(Op::Store, &record).is_empty())?,
        _ => t.holds(&record)?,
    };
    expect("the refused record is taken", false, took)
}

fn writes(s: &mut Cases, operation: Op) {
    let name = operation.name();
    s.add(format!("placement/wrong-level/{name}"), "SPLIT-5", move |t| {
        t.member(3)?;
        let tag = t.tag();
        [1, 6]
            .into_iter()
            .try_for_each(|n| is_turned_away(t, operation, n, 0, t.post(&tag, t.now())))
    });
    for (role, shard) in [("decider", 0), ("holder", 1)] {
        s.add(format!("level/{name}/{role}-refuses-other-levels"), "SPLIT-5", move |t| {
            let tag = holder_of(t, shard)?;
            t.impose(&tag, t.split(1, 2))?;
            is_turned_away(t, operation, 0, 1, t.post_in(&tag, 1, 0))?;
            is_turned_away(t, operation, 0, 1, t.revoke(&t.post_in(&tag, 1, 1), t.now()))?;
            is_turned_away(t, operation, 2, 1, t.post_in(&tag, 1, shard))
        });
        s.add(format!("level/{name}/{role}-takes-its-shard-alone"), "SPLIT-5 PLACE-1", move |t| {
            let tag = holder_of(t, shard)?;
            t.impose(&tag, t.split(1, 1))?;
            let posts = [shard, 1 - shard].map(|n| t.post_in(&tag, 1, n));
            let retractions = [shard, 1 - shard].map(|n| t.revoke(&t.post_in(&tag, 1, n), t.now()));
            let results = write(t, operation, 1, &[posts, retractions].concat())?.results;
            let what = "the results, for its own shard and the other by turns";
            expect(what, [welcome(operation), Refused(Code::NotHolder)].repeat(2), results)
        });
    }
    s.add(format!("level/{name}/each-tag-has-its-own"), "SPLIT-5", move |t| {
        t.member(3)?;
        let tags = [t.tag(), t.tag(), t.tag()];
        t.impose(&tags[0], t.split(1, 1))?;
        t.impose(&tags[2], t.split(2, 2))?;
        let reply = write(t, operation, 0, &tags.each_ref().map(|tag| t.post(tag, t.now())))?;
        expect("the results", vec![WRONG, welcome(operation), WRONG], reply.results)?;
        let given = [0, 2].map(|n| reply.levels.get(&t.ring().key(&tags[n])).copied());
        expect("the levels of the first and the last", [Some(1), Some(2)], given)
    });
}

fn answers(s: &mut Cases) {
    let page = |t: &Rig, tag: &Tag| {
        let query = wire::History { selection: selection(tag, 0, 256), before: None };
        t.ask::<wire::Page>(Visitor, query)
    };
    let arrivals = |t: &Rig, tag: &Tag, limit, cursor| {
        t.ask::<wire::Arrivals>(
            Visitor,
            wire::Changes { selection: selection(tag, 0, limit), cursor, have: None },
        )
    };
    for (role, shard) in [("decider", 0), ("holder", 1)] {
        s.add(format!("level/history/{role}-gives-its-split"), "SPLIT-9", move |t| {
            let (tag, split) = (holder_of(t, shard)?, t.split(1, 1));
            let given =
                |tag| -> Check<_> { Ok([page(t, tag)?.split, arrivals(t, tag, 1, None)?.split]) };
            t.impose(&tag, split)?;
            expect("`split` in `history` and `changes`", [Some(split); 2], given(&tag)?)?;
            expect("`split` of another tag", [None; 2], given(&t.tag())?)
        });
    }
    s.add("level/history/has-the-posts-that-wait-to-move", "HIST-1 HIST-2 SPLIT-9", move |t| {
        let tag = holder_of(t, 0)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let both = [0, 1].map(|n| t.post_in(&tag, 1, n));
        t.give(&both)?;
        t.impose(&tag, t.split(1, 1))?;
        t.rounds(2)?;
        same("the records that `history` returns", &both, &whole_history(t, &tag)?)?;
        same("the records that `changes` returns", &both, &changes_after(t, &tag, None)?.0)
            .citing("HIST-2")
    });
    s.add("level/changes/cursor-outlives-a-split", "HIST-3 HIST-2 SPLIT-7", move |t| {
        let tag = holder_of(t, 0)?;
        let mut all: Vec<Record> = [1, 1, 0, 0, 1, 0].map(|n| t.post_in(&tag, 1, n)).into();
        all.chunks(1).try_for_each(|post| t.give(post))?;
        let first = arrivals(t, &tag, 3, None)?;
        all.retain(|post| !first.records.contains(post));
        t.impose(&tag, t.split(1, 1))?;
        repairs(t, &all).citing("SPLIT-7")?;
        t.rounds(4)?;
        all.push(t.post_in(&tag, 1, 0));
        t.give_at(1, &all[all.len() - 1..])?;
        // Posts that have moved away may be missing.
        let held = whole_history(t, &tag)?;
        all.retain(|post| held.contains(post));
        let (later, _) = changes_after(t, &tag, Some(first.cursor))?;
        in_order("the `changes` after a cursor from before the split", &all, &later)
    });
}

fn subscriptions(s: &mut Cases) {
    s.add("level/subscriptions/are-held-while-the-tag-is-split", "SPLIT-8", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let lease = [t.record(&tag, t.now() - 1)];
        expect("the results of `offer`", vec![Missing], t.offer(&lease)?)?;
        expect("the results of `store`", vec![Taken], t.store(&lease)?)?;
        let revoked = [t.revoke(&lease[0], t.now())];
        expect("the results of `store`", vec![Taken], t.store(&revoked)?)?;
        t.throughout(6, "the node holds the record", true, || t.holds(&revoked[0]))?;
        t.impose(&tag, t.split(0, 1))?;
        expect("the results at level 0", vec![Refused(Code::NotHolder)], t.offer(&lease)?)
            .citing("STORE-4")
    });
    s.add("level/subscriptions/ignore-the-level-of-the-request", "SPLIT-8", |t| {
        t.member(3)?;
        let lease = [t.record(&t.tag(), t.now())];
        expect("the results of `store`", vec![Taken], write(t, Op::Store, 3, &lease)?.results)?;
        expect("the results of `offer`", vec![Taken], write(t, Op::Offer, 3, &lease)?.results)
    });
    for (name, shard) in [("go-from-a-decider-to-every-shard", 0), ("go-back-to-the-deciders", 1)] {
        s.add(format!("level/subscriptions/{name}"), "SPLIT-8 REPAIR-2", move |t| {
            let tag = holder_of(t, shard)?;
            t.impose(&tag, t.split(1, 1))?;
            // They differ in the first bit of their IDs, which is no shard of theirs.
            let leases = [false, true].map(|high| {
                let mut leases = std::iter::repeat_with(|| t.record(&tag, t.now()));
                leases.find(|lease| (lease.id().slot() >> 63 == 1) == high).expect("it has no end")
            });
            expect("the results", vec![Taken; 2], t.store(&leases)?)?;
            let others = if shard == 0 { peers(1..=7) } else { deciders(t, &tag) };
            t.within(4, "the holders that lack a subscription", NOBODY, || {
                let has =
                    |who| t.with(|w| leases.iter().all(|l| w.party(who).store.has(&l.entry())));
                Ok(others.iter().copied().filter(|&who| !has(who)).collect())
            })
        });
    }
    s.add("level/subscriptions/are-served-by-each-shard", "RELAY-4 SPLIT-8", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let (clients, _) = subscribers(t, &tag, 4)?;
        let post = [t.post_in(&tag, 1, 1)];
        expect("the results", vec![Taken], write(t, Op::Publish, 1, &post)?.results)
            .citing("SPLIT-5")?;
        reaches(t, &post[0], &clients)
    });
}

//! What a member keeps on its disk.

use tagring_spec::limits::MIN_DISK_LIMIT;
use tagring_spec::message::{SplitRequest, Wish};

use super::lives::{Kept, State};
use crate::contents::*;
use crate::fairness::long_post;
use crate::forgeries::forgery;
use crate::records::by;
use crate::relay::{reaches, relayed};
use crate::support::*;

pub(super) const STATES: [State; 9] = [
    State {
        name: "posts",
        requirements: "STORE-3 REC-8 HIST-3",
        needs: &[Profile::Storage],
        start: member,
        make: records,
    },
    State {
        name: "subscriptions",
        requirements: "STORE-3 REC-8 RELAY-5",
        needs: &[Profile::Relay],
        start: member,
        make: records,
    },
    State {
        name: "unknown-records",
        requirements: "REC-12 REC-11",
        needs: &[Profile::Storage],
        start: member,
        make: unknown_records,
    },
    State {
        name: "splits-on-relay",
        requirements: "SPLIT-1",
        needs: &[Profile::Relay],
        start: |t| t.member(15),
        make: splits,
    },
    State {
        name: "splits-on-storage",
        requirements: "SPLIT-1 SPLIT-4",
        needs: &[Profile::Storage],
        start: |t| t.member(15),
        make: splits,
    },
    State {
        name: "its-own-split",
        requirements: "SPLIT-1 BAL-9",
        needs: &[Profile::Balance, Profile::Storage],
        start: balanced,
        make: own_split,
    },
    State {
        name: "load",
        requirements: "BAL-1",
        needs: &[Profile::Balance, Profile::Storage],
        start: balanced,
        make: load,
    },
    State {
        name: "a-full-disk",
        requirements: "FAIR-6 FAIR-4 FAIR-1",
        needs: &[Profile::Balance, Profile::Storage],
        start: |t| {
            t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
            t.member(1)
        },
        make: full_disk,
    },
    State {
        name: "neighbours",
        requirements: "RING-16",
        needs: &[Profile::Ring],
        start: |t| t.member(3),
        make: neighbours,
    },
];

/// On a ring of two, the node holds every tag.
fn member(t: &Rig) -> Check {
    t.member(1)
}

fn balanced(t: &Rig) -> Check {
    t.declare(AMPLE);
    member(t)
}

/// Records with every kind of past, each version in a request of its own.
fn records(t: &Rig) -> Check<Kept> {
    let (tag, now) = (t.tag(), t.now());
    let [plain, renewed, revoked, revived, unseen, last] =
        [(); 6].map(|()| t.record(&tag, now - 9));
    let all = vec![
        plain,
        renewed.clone(),
        revoked.clone(),
        revived.clone(),
        t.revoke(&revived, now - 8),
        t.revoke(&unseen, now - 8),
        t.reissue(&revived, now - 7),
        t.reissue(&renewed, now - 7),
        last,
        t.revoke(&revoked, now - 6),
    ];
    let mut cursors = Vec::new();
    for record in all.chunks(1) {
        if t.ring() == Ring::Storage {
            cursors.push(changes_after(t, &tag, None)?.1);
        }
        t.give(record)?;
    }
    Ok(Box::new(move |t, _| {
        let kept = newest(&all);
        has_under(t, &tag, &kept)?;
        results_are(Op::Offer, &all, &[Taken], &t.offer(&all)?).citing("STORE-2")?;
        // Only lower versions, so that nothing which it has lost comes back.
        t.give(&[&beyond(&all, &kept)[..], std::slice::from_ref(&unseen)].concat())?;
        has_under(t, &tag, &kept).citing("REC-8")?;
        for (place, cursor) in cursors.iter().enumerate().step_by(3) {
            let later: Vec<Record> =
                all[place..].iter().filter(|r| kept.contains(r)).cloned().collect();
            let came = changes_after(t, &tag, Some(cursor.clone()))?.0;
            in_order("the `changes` after a cursor from before the restart", &later, &came)
                .citing("HIST-3")?;
        }
        if t.ring() == Ring::Relay {
            let live = kept.iter().filter(|lease| lease.statement == Statement::Subscription);
            reaches(t, &relayed(t, &tag)?, &sorted(live.map(|lease| t.origin(lease)).collect()))?;
        }
        Ok(())
    }))
}

/// A record that it knows, and a forgery, of one origin that has stopped answering.
fn unknown_records(t: &Rig) -> Check<Kept> {
    let (origin, tag) = (t.extra(None), t.tag());
    let [known, model] = [(); 2].map(|()| by(t, origin, &t.post(&tag, t.now())));
    let (known, forged) = ([known], [forgery(t, &model)]);
    t.give(&known)?;
    t.down(&[origin]);
    // No copy of the document may refuse a key any longer.
    t.rounds(2)?;
    t.give(&forged).citing("REC-7")?;
    Ok(Box::new(move |t, is_last| {
        results_are(Op::Offer, &known, &[Taken], &t.offer(&known)?).citing("STORE-2")?;
        results_are(Op::Offer, &forged, &[Missing], &t.offer(&forged)?)?;
        has_under(t, &tag, &[known[0].clone(), forged[0].clone()]).citing("REC-11")?;
        if is_last {
            t.up(&[origin]);
            let left = || fetched(t, &[forged[0].id()]);
            soon_none(t, 9, "disowned records that it has", left).citing("REC-11")?;
            has_under(t, &tag, &known).citing("REC-11")?;
        }
        Ok(())
    }))
}

fn keeps_split(tag: Tag, split: Option<Split>) -> Kept {
    Box::new(move |t, _| {
        let words = |split: Option<Split>| {
            // On the relay ring a decider may lower its reach at any answer.
            let reach = |s: Split| if t.ring() == Ring::Relay { s.level } else { s.reach };
            Words(json!(split.map(|s| Split { reach: reach(s), ..s })).to_string())
        };
        expect("the split in its reply to `split`", words(split), words(t.holding(&tag)?.split))
    })
}

fn nobody_shares(t: &Rig) {
    t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
}

/// A split that has replaced another, and one that is back at level 0 while posts still move.
fn splits(t: &Rig) -> Check<Kept> {
    nobody_shares(t);
    let mut all = Vec::new();
    for (level, reach) in [(1, 2), (0, 1)] {
        // Some hosts hold a shard only at the reach, so it cannot fall while they are busy.
        let tag = t.spread_tag(t.ring(), 2, Some(0));
        t.impose(&tag, t.split(1, 1))?;
        let split = Split { load: HOT + t.fresh(), ..t.split(level, reach) };
        t.impose(&tag, split)?;
        all.push(keeps_split(tag, Some(split)));
    }
    Ok(Box::new(move |t, is_last| all.iter().try_for_each(|kept| kept(t, is_last))))
}

fn own_split(t: &Rig) -> Check<Kept> {
    nobody_shares(t);
    t.with(|w| w.splitting = true);
    let (tag, wish) = (t.tag(), Some(Wish { shard: 0, load: HOT }));
    let reply: wire::Holding = t.ask(P(1), SplitRequest { wish, ..t.share_request(&tag) })?;
    // A node need not grant the wish, or may do so later.
    Ok(if reply.split.is_some() { keeps_split(tag, reply.split) } else { Box::new(|_, _| Ok(())) })
}

fn load(t: &Rig) -> Check<Kept> {
    let tag = t.tag();
    let all = [(); 3].map(|()| long_post(t, Author, &tag));
    t.give(&all)?;
    t.give(&[t.revoke(&all[0], t.now() + 1)])?;
    Ok(Box::new(|t, _| {
        // All that it has is under the few tags of this case, and at the other holder too.
        t.rounds(4)?;
        let held = t.with(|w| w.party(P(1)).store.records().map(Record::size).sum());
        t.within(2, "its load in bytes", held, || Ok(t.load(&[])?.load))
    }))
}

fn full_disk(t: &Rig) -> Check<Kept> {
    let flood = |t: &Rig, tag: &Tag, count| -> Check<Vec<Record>> {
        let batch: Vec<Record> = (0..count).map(|_| long_post(t, Author, tag)).collect();
        let results = batch.iter().zip(t.store(&batch)?);
        Ok(results.filter(|(_, result)| *result == Taken).map(|(post, _)| post.clone()).collect())
    };
    let tag = t.tag();
    let taken = flood(t, &tag, 48)?;
    Ok(Box::new(move |t, is_last| {
        let query = wire::History { selection: selection(&tag, 0, 1), before: None };
        expect("`full` in its reply to `history`", true, t.observe::<wire::Page>(query)?.full)?;
        has_each(t, &taken).citing("FAIR-1")?;
        // The rounds since may have earned the flooder room for one more.
        let more = if is_last { flood(t, &t.tag(), 4)?.len() } else { 0 };
        ensure(more <= 1, "ok for at most 1 of the flooder's next 4 posts", more).citing("FAIR-4")
    }))
}

/// A predecessor that nobody else knows of, and that has gone silent since.
fn neighbours(t: &Rig) -> Check<Kept> {
    let last = t.view()?.predecessor.unwrap_or(P(3));
    let former = t.between(last, Node);
    expect("the predecessor", Some(former), t.notify(former)?.predecessor).citing("RING-13")?;
    t.round()?;
    t.down(&[former]);
    Ok(Box::new(move |t, is_last| {
        if !is_last {
            return Ok(());
        }
        let asks = |request: &Request| request.operation() == Op::Lookup;
        let what = format!("{former:?}, a former predecessor, is sent a `lookup`");
        t.forget();
        t.within(40, &what, true, || Ok(t.asked(asks).contains(&former)))
    }))
}

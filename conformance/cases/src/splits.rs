//! Whose splits a member believes, how it spreads them, and its reach.

use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        let mut add = |name: &str, requirements: &str, ticks: bool, script: fn(&Rig) -> Check| {
            s.add(format!("split/{ring}/{name}"), requirements, script).needs_tick = ticks;
        };
        believing(&mut add);
        asking(&mut add);
        spreading(&mut add);
        // These rules make no use of the ring, so one is enough.
        if ring == Ring::Storage {
            merging(&mut add);
        }
    }
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("split/rings-are-apart", "SPLIT-1 SPLIT-5", |t| {
        t.member(3)?;
        let tag = t.tag();
        t.impose(&tag, t.split(1, 1))?;
        let ask = wire::SplitRequest { ring: Ring::Storage, ..t.share_request(&tag) };
        expect(
            "the split of that key on storage",
            None,
            t.ask::<wire::Holding>(Visitor, ask)?.split,
        )?;
        t.give_at(0, &[t.post(&tag, t.now())])
    });
    s.needs(&[Profile::Storage]);
    reach(s);
}

/// Is given a name, requirements, whether the case needs `tick`, and the case.
type Add<'a> = dyn FnMut(&str, &str, bool, fn(&Rig) -> Check) + 'a;

/// Starts a member of a ring of eight. Gives a tag of which it would hold this shard at level 1:
/// with 0 it is a decider.
pub(super) fn holder_of(t: &Rig, shard: u8) -> Check<Tag> {
    t.member(7)?;
    Ok(t.spread_tag(t.ring(), 1, Some(shard)))
}

/// Starts a decider on a ring of sixteen, where each host would hold one shard at level 2.
pub(super) fn decider_among_16(t: &Rig) -> Check<Tag> {
    t.member(15)?;
    Ok(t.spread_tag(t.ring(), 2, Some(0)))
}

pub(super) fn deciders(t: &Rig, tag: &Tag) -> Vec<Who> {
    t.other_holders(t.ring(), tag)
}

/// The node's split, apart from its reach.
pub(super) fn change(t: &Rig, tag: &Tag) -> Check<Option<Change>> {
    Ok(t.holding(tag)?.split.as_ref().map(Change::of))
}

/// Checks that after `from` has sent one split, the node has another.
fn tells(t: &Rig, from: Who, tag: &Tag, sent: Split, kept: Option<Split>) -> Check {
    let (expected, came) = (kept.as_ref().map(Change::of), t.tell(from, tag, sent)?);
    expect("the split in the reply", expected, came.as_ref().map(Change::of))
}

fn believing(add: &mut Add) {
    add("decider-believes-a-decider", "SPLIT-1", false, |t| {
        let tag = holder_of(t, 0)?;
        deciders(t, &tag).into_iter().zip(1..).try_for_each(|(decider, level)| {
            let split = Split { version: t.now() + u64::from(level), ..t.split(level, level) };
            t.decide(t.ring(), &tag, split);
            tells(t, decider, &tag, split, Some(split))
        })
    });
    add("holder-believes-a-decider", "SPLIT-1", false, |t| {
        let tag = holder_of(t, 1)?;
        expect("the split before any", None, change(t, &tag)?)?;
        t.impose(&tag, t.split(1, 1))
    });
    add("believes-a-decider-that-it-has-displaced", "SPLIT-1", false, |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(1, 1));
        let mut displaced = t.holders_without(t.ring(), &tag, &[Node]);
        displaced.retain(|who| !deciders(t, &tag).contains(who));
        t.note(format!("{displaced:?} would decide without the node"));
        tells(t, displaced[0], &tag, split, Some(split))
    });
    add("believes-no-other-sender", "SPLIT-1", false, |t| {
        let held = holder_of(t, 0)?;
        [held, t.foreign_tag()].iter().try_for_each(|tag| {
            let trusted = [deciders(t, tag), t.holders_without(t.ring(), tag, &[Node])].concat();
            let mut others =
                peers(1..=7).into_iter().chain([Visitor]).filter(|w| !trusted.contains(w));
            others.try_for_each(|who| tells(t, who, tag, t.split(1, 1), None))
        })
    });
    add("believes-no-holder-of-another-shard", "SPLIT-1", false, |t| {
        let (tag, split) = (holder_of(t, 1)?, t.split(1, 1));
        t.impose(&tag, split)?;
        let holder = t.shard_holders(t.ring(), &tag, 1, 1).into_iter().find(|&who| who != Node);
        tells(t, holder.unwrap_or(Visitor), &tag, t.split(2, 2), Some(split))
    });
    add("believes-nobody-while-lookups-fail", "SPLIT-1", false, |t| {
        let tag = decider_among_16(t)?;
        t.on(&[], &[Op::Lookup], "fail", Act::Refuse(Code::Busy));
        let request = wire::SplitRequest { split: Some(t.split(1, 1)), ..t.share_request(&tag) };
        let http = t.send(Visitor, request)?;
        if http.status != 200 {
            refused(&http, &[Code::Unavailable])?;
        }
        t.behave();
        expect("the node's split", None, change(t, &tag)?)
    });
    add("survives-a-crash", "SPLIT-1", false, |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(1, 1));
        t.on(&[], &[Op::Split], "fail", Act::Refuse(Code::Busy));
        t.impose(&tag, split)?;
        t.restart_as_member()?;
        expect("the node's split", Some(split), t.holding(&tag)?.split)
    });
    add("counts-the-tags-records", "SPLIT-1", false, |t| {
        t.member(3)?;
        let tag = t.tag();
        let mut records = [&tag, &tag, &tag, &t.tag()].map(|tag| t.record(tag, t.now() - 1));
        t.give(&records)?;
        records[0] = t.revoke(&records[0], t.now());
        t.give(&records[..1])?;
        expect("`held`, of two records and a revoked one", 3, t.holding(&tag)?.held)
    });
}

fn merging(add: &mut Add) {
    add("takes-only-a-newer-one", "SPLIT-1", false, |t| {
        let (tag, first) = (holder_of(t, 0)?, t.split(2, 2));
        t.on(&[], &[Op::Split], "fail", Act::Refuse(Code::Busy));
        let from = deciders(t, &tag)[0];
        let heavier = Split { load: HOT + 1, ..first };
        let higher = Split { level: 3, reach: 3, load: 1, ..first };
        let later = Split { level: 1, version: first.version + 1, ..higher };
        [first, heavier, higher, later].windows(2).try_for_each(|pair| {
            tells(t, from, &tag, pair[1], Some(pair[1]))?;
            tells(t, from, &tag, pair[0], Some(pair[1]))
        })
    });
    add("one-from-the-future-is-absent", "SPLIT-1 SPLIT-2", true, |t| {
        let tag = holder_of(t, 0)?;
        let ahead = |by| Split { version: t.now() + by, ..t.split(1, 1) };
        let (from, due) = (deciders(t, &tag)[0], ahead(CLOCK_SKEW));
        tells(t, from, &tag, ahead(CLOCK_SKEW + 1), None)?;
        tells(t, from, &tag, due, Some(due))?;
        t.on(&[], &[Op::Split], "answer with a split a day ahead", Act::set("split", ahead(DAY)));
        t.alert()?;
        t.throughout(3, "the node's split", Some(Change::of(&due)), || change(t, &tag))
            .citing("SPLIT-2")
    });
    add("holder-follows-the-deciders-back", "SPLIT-2", false, |t| {
        let (tag, split) = (holder_of(t, 1)?, t.split(2, 2));
        t.impose(&tag, split)?;
        let older = Split { version: split.version - 1, ..t.split(1, 1) };
        t.decide(t.ring(), &tag, older);
        t.alert()?;
        t.within(2, "the node's split", Some(Change::of(&older)), || change(t, &tag))?;
        t.on(&[], &[Op::Split], "have no split", Act::set("split", ()));
        t.alert()?;
        t.within(2, "the node's split", None, || change(t, &tag))
    });
    add("holder-keeps-it-while-a-decider-fails", "SPLIT-2", false, |t| {
        let (tag, split) = (holder_of(t, 1)?, t.split(1, 1));
        t.on(&[], &[Op::Split], "have no split", Act::set("split", ()));
        t.on(&deciders(t, &tag)[2..3], &[Op::Split], "fail", Act::Refuse(Code::Busy));
        t.impose(&tag, split)?;
        t.throughout(4, "the node's split", Some(Change::of(&split)), || change(t, &tag))
    });
    add("decider-keeps-it-when-the-others-have-none", "SPLIT-2", false, |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(1, 1));
        t.on(&[], &[Op::Split], "have no split", Act::set("split", ()));
        t.impose(&tag, split)?;
        t.throughout(4, "the node's split", Some(Change::of(&split)), || change(t, &tag))
    });
    add("late-reply-does-not-undo-a-newer-one", "SPLIT-2", true, |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        t.idle()?;
        // With one reply held back, the node may already have the others.
        let (newer, last) = (t.split(2, 2), deciders(t, &tag)[3]);
        t.on(&[last], &[Op::Split], "hold back the reply", Act::Ideal.held());
        t.alert()?;
        let held = t.while_held(2, || t.tell(deciders(t, &tag)[0], &tag, newer).map(drop))?;
        expect("within 2 rounds, each decider is asked", true, held)?;
        expect("the node's split", Some(Change::of(&newer)), change(t, &tag)?)
    });
}

/// Checks that these peers are each sent the split within `rounds`, since the last such check.
pub(super) fn is_sent(t: &Rig, rounds: u64, tag: &Tag, split: Split, receivers: &[Who]) -> Check {
    let (key, sent) = (t.ring().key(tag), Some(split.age()));
    t.within(rounds, "the peers that have not been sent the split", NOBODY, || {
        let told = t.asked(|request| {
            matches!(request, Request::Split(s) if s.key == key && s.split.map(|s| s.age()) == sent)
        });
        Ok(receivers.iter().copied().filter(|who| !told.contains(who)).collect())
    })?;
    t.forget();
    Ok(())
}

/// Checks that these peers are each sent the split after a change, and again after each of `alerts`.
pub(super) fn keeps_sending(
    t: &Rig,
    tag: &Tag,
    split: Split,
    receivers: &[Who],
    alerts: u8,
) -> Check {
    is_sent(t, 2, tag, split, receivers)?;
    (0..alerts).try_for_each(|_| t.alert().and_then(|()| is_sent(t, 2, tag, split, receivers)))
}

fn asking(add: &mut Add) {
    fn sends(t: &Rig, shard: u8) -> Check {
        let (tag, split) = (holder_of(t, shard)?, t.split(1, 1));
        t.impose(&tag, split)?;
        keeps_sending(t, &tag, split, &deciders(t, &tag), 2)
    }
    fn learns(t: &Rig, shard: u8) -> Check {
        let tag = holder_of(t, shard)?;
        t.impose(&tag, t.split(1, 1))?;
        let (deciders, newer) = (deciders(t, &tag), t.split(2, 2));
        let newest = Split { level: 1, version: newer.version + 1, ..newer };
        t.on(&deciders, &[Op::Split], "have a newer split", Act::set("split", newer));
        t.on(&deciders[1..2], &[Op::Split], "have the newest", Act::set("split", newest));
        t.alert()?;
        t.within(2, "the node's split", Some(Change::of(&newest)), || change(t, &tag))
    }
    add("decider-sends-it-to-the-deciders", "SPLIT-2", false, |t| sends(t, 0));
    add("holder-sends-it-to-the-deciders", "SPLIT-2", false, |t| sends(t, 1));
    add("decider-takes-the-newest-reply", "SPLIT-2", false, |t| learns(t, 0));
    add("holder-takes-the-newest-reply", "SPLIT-2", false, |t| learns(t, 1));
}

fn spreading(add: &mut Add) {
    add("decider-sends-it-to-every-holder", "SPLIT-3", false, |t| {
        let (tag, split) = (decider_among_16(t)?, t.split(2, 2));
        t.impose(&tag, split)?;
        keeps_sending(t, &tag, split, &peers(1..=15), 1)
    });
    add("decider-sends-it-as-far-as-its-reach", "SPLIT-3", false, |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(0, 1));
        t.impose(&tag, split)?;
        keeps_sending(t, &tag, split, &peers(1..=7), 0)
    });
    add("decider-takes-none-from-other-holders", "SPLIT-3", false, |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(1, 1));
        let lie = Act::set("split", Split { version: split.version + 1, ..t.split(2, 2) });
        t.on(&t.shard_holders(t.ring(), &tag, 1, 1), &[Op::Split], "have a newer split", lie);
        t.impose(&tag, split)?;
        t.throughout(4, "the node's split", Some(Change::of(&split)), || change(t, &tag))
    });
}

fn reach_of(t: &Rig, tag: &Tag) -> Check<Option<u8>> {
    Ok(t.holding(tag)?.split.map(|split| split.reach))
}

fn reach(s: &mut Cases) {
    let older = |_: &_, _, reply: &mut Value| reply["split"]["version"] = json!(1);
    let obstacles = [
        ("has-posts", Act::set("held", 1)),
        ("fails", Act::Refuse(Code::Busy)),
        ("has-no-split", Act::set("split", ())),
        ("has-an-older-split", Act::edit(older)),
    ];
    for (name, act) in obstacles {
        s.add(format!("split/reach/stays-while-a-former-holder-{name}"), "SPLIT-4", move |t| {
            let tag = holder_of(t, 0)?;
            // Shard 2 of level 2 has the keys of shard 1 of level 1, so even a reach of 1 is wrong.
            let former = t.shard_holders(Ring::Storage, &tag, 2, 2)[3];
            t.on(&[former], &[Op::Split], &name.replace('-', " "), act.clone());
            t.impose(&tag, t.split(0, 2))?;
            t.throughout(4, "the reach", Some(2), || reach_of(t, &tag))
        });
    }
    s.add("split/reach/is-the-deciders-own", "SPLIT-4", |t| {
        let tag = holder_of(t, 0)?;
        t.on(
            &t.shard_holders(Ring::Storage, &tag, 1, 1),
            &[Op::Split],
            "have posts",
            Act::set("held", 1),
        );
        t.impose(&tag, t.split(1, 1))?;
        let lowered = t.split(0, 0);
        t.impose(&tag, lowered)?;
        t.impose(&tag, lowered)?;
        let deny = Act::set("split", lowered);
        t.on(&deciders(t, &tag), &[Op::Split], "say that the reach is 0", deny);
        t.throughout(4, "the reach", Some(1), || reach_of(t, &tag))
    });
    s.add("split/reach/falls-when-the-posts-have-moved", "SPLIT-4", |t| {
        let tag = decider_among_16(t)?;
        t.plant(&t.shard_holders(Ring::Storage, &tag, 1, 1), &[t.post_in(&tag, 1, 1)]);
        t.impose(&tag, t.split(1, 2))?;
        t.within(16, "the reach", Some(1), || reach_of(t, &tag))
    })
    .should();
}

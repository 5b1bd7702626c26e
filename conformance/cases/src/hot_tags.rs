//! Wishing for a split, and raising and lowering levels as a decider.

use super::repair::spread;
use super::splits::{change, deciders, holder_of};
use super::support::*;

/// The load of the shard for which a scripted holder wishes.
const WISHED: u64 = 3 * HOT;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[Profile::Balance, ring.into()]);
        raising(s, ring);
        lowering(s, ring);
    }
    s.needs(&[Profile::Balance, Profile::Storage]);
    not_raising(s);
    wishing(s);
    not_lowering(s);
}

/// Starts a node with room to spare that holds this shard of a tag, whose other shards are hot.
fn hot_tag(t: &Rig, shard: u8) -> Check<Tag> {
    t.declare(AMPLE);
    report(t, &[], WISHED);
    holder_of(t, shard)
}

fn report(t: &Rig, peers: &[Who], load: u64) {
    t.on(peers, &[Op::Split], &format!("report a shard of {load}"), Act::set("load", load));
}

fn wish(t: &Rig, from: Who, tag: &Tag, split: Option<Split>, shard: u8) -> Check {
    let wish = Some(wire::Wish { shard, load: WISHED });
    t.ask::<wire::Holding>(from, wire::SplitRequest { split, wish, ..t.share_request(tag) })
        .map(drop)
}

/// A round in which the tag is due. BAL-10 counts no others.
fn attends(t: &Rig) -> Check {
    t.alert()?;
    t.round()
}

fn stays(t: &Rig, rounds: u64, tag: &Tag, split: Option<Split>) -> Check {
    (0..rounds).try_for_each(|_| attends(t))?;
    expect("the node's split", split.as_ref().map(Change::of), change(t, tag)?)
}

/// Starts a node on a ring of four with two copies, where many rounds cost little. Gives a tag of
/// which it holds this shard at level 1 and not the other, and the host that holds only the other.
fn on_a_small_ring(t: &Rig, shard: u8) -> Check<(Tag, Who)> {
    t.declare(AMPLE);
    t.with(|w| w.network.copies = 2);
    t.member(3)?;
    let only = |tag: &Tag, shard: u8| {
        let [these, those] = [shard, 1 - shard].map(|n| t.shard_holders(t.ring(), tag, 1, n));
        these.into_iter().find(|who| !those.contains(who))
    };
    let tag = t.tag_where(|tag| only(tag, shard) == Some(Node));
    let other = only(&tag, 1 - shard).unwrap_or(Visitor);
    Ok((tag, other))
}

fn raising(s: &mut Cases, ring: Ring) {
    s.add(format!("hot/{ring}/raises-for-a-holders-wish"), "BAL-9", move |t| {
        let tag = hot_tag(t, 0)?;
        (0..2).try_for_each(|level| {
            let holders = t.shard_holders(ring, &tag, level, level);
            let holder = holders.into_iter().rfind(|&who| who != Node).unwrap_or(Visitor);
            wish(t, holder, &tag, t.holding(&tag)?.split, level)?;
            let split = || Ok(change(t, &tag)?.map(|split| (split.level, split.load)));
            t.within(
                8,
                "the split's level, and its load in bytes",
                Some((level + 1, WISHED)),
                split,
            )
        })
    })
    .should();
    s.add(format!("hot/{ring}/raises-once-for-repeated-wishes"), "BAL-9", |t| {
        let tag = hot_tag(t, 0)?;
        for holder in deciders(t, &tag).repeat(2) {
            wish(t, holder, &tag, None, 0)?;
            t.round()?;
            let level = t.level(&tag)?;
            ensure(level <= 1, "a level of at most 1", level)?;
        }
        Ok(())
    });
    s.add(format!("hot/{ring}/raise-is-newer-than-a-split-from-ahead"), "BAL-9", move |t| {
        let tag = hot_tag(t, 0)?;
        let ahead = Split { version: t.now() + CLOCK_SKEW / 2, ..t.split(1, 1) };
        t.impose(&tag, ahead)?;
        wish(t, deciders(t, &tag)[0], &tag, Some(ahead), 0)?;
        t.rounds(2)?;
        let raised = Change { level: 2, version: ahead.version + 1, load: WISHED };
        let split = change(t, &tag)?;
        let expected = format!("{raised:?}, or no change");
        ensure([Some(raised), Some(Change::of(&ahead))].contains(&split), &expected, split)
    })
    .tick();
}

fn not_raising(s: &mut Cases) {
    s.add("hot/storage/wish-needs-a-holder-of-that-shard", "BAL-9", |t| {
        let (tag, split) = (hot_tag(t, 0)?, t.split(1, 1));
        let other = t.shard_holders(Ring::Storage, &tag, 1, 1)[0];
        [Visitor, other].into_iter().try_for_each(|who| wish(t, who, &tag, None, 0))?;
        stays(t, 2, &tag, None)?;
        t.impose(&tag, split)?;
        wish(t, other, &tag, Some(split), 0)?;
        wish(t, deciders(t, &tag)[0], &tag, Some(split), 1)?;
        stays(t, 2, &tag, Some(split))
    });
    s.add("hot/storage/wish-needs-the-split-in-force", "BAL-9", |t| {
        let (tag, split) = (hot_tag(t, 0)?, t.split(1, 1));
        t.impose(&tag, split)?;
        let older = Split { version: split.version - 1, ..split };
        for stale in [None, Some(older), Some(Split { level: 0, ..split })] {
            wish(t, deciders(t, &tag)[0], &tag, stale, 0)?;
        }
        let invented = Split { version: split.version + 1, ..split };
        // The decider that the node has displaced would be believed.
        let believed = t.holders_without(Ring::Storage, &tag, &[Node]);
        let mut holders = t.shard_holders(Ring::Storage, &tag, 1, 1);
        holders.retain(|who| !believed.contains(who));
        wish(t, holders[0], &tag, Some(invented), 1)?;
        stays(t, 2, &tag, Some(split))
    });
    s.add("hot/storage/only-a-decider-raises", "BAL-9", |t| {
        let (tag, split) = (hot_tag(t, 1)?, t.split(1, 1));
        t.on(&[], &[Op::Split], "fail", Act::Refuse(Code::Busy));
        t.impose(&tag, split)?;
        wish(t, deciders(t, &tag)[0], &tag, Some(split), 0)?;
        stays(t, 2, &tag, Some(split))
    });
    s.add("hot/storage/level-6-is-the-last", "BAL-9", |t| {
        let (tag, split) = (hot_tag(t, 0)?, t.split(6, 6));
        t.impose(&tag, split)?;
        wish(t, deciders(t, &tag)[0], &tag, Some(split), 0)?;
        stays(t, 1, &tag, Some(split))
    });
}

fn lowering(s: &mut Cases, ring: Ring) {
    s.add(format!("hot/{ring}/lowers-when-the-tag-has-cooled"), "BAL-10", |t| {
        let (tag, _) = on_a_small_ring(t, 0)?;
        report(t, &[], HOT / 4);
        t.impose(&tag, t.split(1, 1))?;
        // BAL-10 counts only the rounds in which the tag is due.
        t.within(64, "the level", 0, || t.alert().and_then(|()| t.level(&tag)))
    })
    .should()
    .tick();
    s.add(format!("hot/{ring}/stays-while-one-shard-is-warm"), "BAL-10", |t| {
        let ((tag, other), split) = (on_a_small_ring(t, 0)?, t.split(1, 1));
        report(t, &[other], HOT / 4 + 1);
        t.impose(&tag, split)?;
        stays(t, 66, &tag, Some(split))
    })
    .tick();
}

fn not_lowering(s: &mut Cases) {
    /// Checks that a split stays, although the peers have no posts. The obstacle is given the tag,
    /// and the host that holds only the other shard.
    fn stays_for(t: &Rig, shard: u8, load: u64, obstacle: fn(&Rig, &Tag, Who) -> Check) -> Check {
        let (tag, other) = on_a_small_ring(t, shard)?;
        obstacle(t, &tag, other)?;
        let split = Split { load, ..t.split(1, 1) };
        t.impose(&tag, split)?;
        stays(t, 66, &tag, Some(split))
    }
    s.add("hot/storage/stays-while-a-holder-fails", "BAL-10", |t| {
        stays_for(t, 0, HOT, |t, _, other| {
            t.on(&[other], &[Op::Split], "fail", Act::Refuse(Code::Busy));
            Ok(())
        })
    })
    .tick();
    s.add("hot/storage/stays-while-its-own-shard-is-warm", "BAL-10", |t| {
        stays_for(t, 0, 4000, |t, tag, _| {
            report(t, &[], 0);
            t.give(&[t.post_in(tag, 1, 0)])?;
            t.rounds(2)
        })
    })
    .tick();
    s.add("hot/storage/only-a-decider-lowers", "BAL-9 BAL-10", |t| {
        stays_for(t, 1, HOT, |t, _, decider| {
            // With every reply in, the node would take back a change of its own at once.
            t.on(&[decider], &[Op::Split], "fail", Act::Refuse(Code::Busy));
            Ok(())
        })
    })
    .tick();
    s.add("hot/storage/lowers-by-one-and-waits-for-the-posts", "BAL-10 BAL-9 SPLIT-4", |t| {
        t.declare(AMPLE);
        t.with(|w| w.network.copies = 1);
        t.member(1)?;
        let holder = |tag: &Tag, shard| t.shard_holders(Ring::Storage, tag, 2, shard)[0];
        let tag =
            t.tag_where(|tag| [0, 2, 3].map(|shard| holder(tag, shard)) == [Node, Node, P(1)]);
        let first = t.split(2, 2);
        t.plant(&[P(1)], &[t.post_in(&tag, 2, 3)]);
        t.note("that peer never hands the post over");
        t.impose(&tag, first)?;
        for _ in 0..72 {
            attends(t)?;
            let split = t.holding(&tag)?.split;
            expect("the reach", Some(2), split.map(|split| split.reach)).citing("SPLIT-4")?;
            let legal = split.is_some_and(|split| split.level >= 1 && split.load == first.load);
            ensure(legal, &format!("level 2 or 1, and a load of {} bytes", first.load), split)?;
        }
        Ok(())
    })
    .tick();
}

fn wishing(s: &mut Cases) {
    /// Gives the node twice its capacity in this shard, which the other holders have too.
    fn overloaded(t: &Rig, level: u8) -> Check<(Tag, Vec<Record>)> {
        t.declare(Capacity { storage: 13_000, ..AMPLE });
        t.member(7)?;
        // The next level would move half of the shard to other hosts.
        let holds =
            |tag: &Tag, level, n| t.shard_holders(Ring::Storage, tag, level, n).contains(&Node);
        let tag = t.tag_where(|tag| {
            holds(tag, level, level)
                && !holds(tag, level + 1, 2 * level + 1)
                && holds(tag, 0, 0) == (level == 0)
        });
        if level > 0 {
            t.impose(&tag, t.split(level, level))?;
        }
        let all: Vec<Record> =
            (0..16).map(|n| t.post_in(&tag, level + 4, 16 * level + n)).collect();
        spread(t, &all);
        t.give_at(level, &all)?;
        Ok((tag, all))
    }
    let wishes = |t: &Rig| {
        t.seen(|seen| match &seen.request {
            Request::Split(share) => share.wish.map(|wish| (share.clone(), wish)),
            _ => None,
        })
    };
    s.add("hot/storage/overloaded-decider-has-the-tag-split", "BAL-7", move |t| {
        let (tag, _) = overloaded(t, 0)?;
        t.within(64, "it has wished, or raised the level", true, || {
            Ok(!wishes(t).is_empty() || t.level(&tag)? > 0)
        })
    })
    .tick();
    s.add("hot/storage/overloaded-holder-wishes", "BAL-7", move |t| {
        let (tag, all) = overloaded(t, 1)?;
        t.within(64, "it has wished", true, || Ok(!wishes(t).is_empty()))?;
        let (share, wish) = wishes(t).swap_remove(0);
        let named = (share.key, share.split.map(|split| split.level), wish.shard, wish.load);
        let expected = (Ring::Storage.key(&tag), Some(1), 1, size(&all));
        expect("the wish's key, level, shard and load in bytes", expected, named)
    })
    .tick();
}

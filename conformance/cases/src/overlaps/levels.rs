//! A split that changes while the node is at work on its tag.

use tagring_spec::message::{SplitRequest, Wish};

use super::waits::{Wait, Write, behind_an_owner, forget_lookups};
use crate::contents::{Words, results_are};
use crate::records::Door;
use crate::splits::{decider_among_16, deciders, holder_of, is_sent};
use crate::support::*;
use tagring_runner::rig::{Call, Point};

pub(super) fn cases(s: &mut Cases) {
    for (operation, waits) in [
        (Op::Store, &[Wait::Sender, Wait::Origin, Wait::Earlier, Wait::Lookup][..]),
        (Op::Offer, &[Wait::Sender, Wait::Lookup]),
        (Op::Publish, &[Wait::Origin, Wait::Lookup]),
    ] {
        s.needs(&[profile_of(operation)]);
        for &wait in waits {
            let id = format!("overlap/level/{}/{}", operation.name(), wait.name());
            s.add(id, "SPLIT-5", move |t| level_counts_last(t, operation, wait)).tick();
        }
    }
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        for (name, slow) in [("a-newer-one", 0), ("an-older-one", 1)] {
            for wait in [Wait::Sender, Wait::Lookup] {
                let id = format!("overlap/split/{ring}/{}/{name}", wait.name());
                s.add(id, "SPLIT-1", move |t| newer_one_stays(t, wait, slow)).tick();
            }
        }
        let last = Point::SPLIT.later("the-seventh-split", 6);
        let between = Point::LOOKUP.after("a-lookup-after-a-split", &[Op::Split]);
        for point in [Point::SPLIT, between, last] {
            let id = format!("overlap/split/{ring}/at-{}/a-newer-one", point.name);
            s.add(id, "SPLIT-1 SPLIT-2 SPLIT-4", move |t| shares_the_newer_one(t, point)).tick();
        }
        s.needs(&[Profile::Balance, ring.into()]);
        for wait in [Wait::Sender, Wait::Lookup] {
            for (name, is_a_wish) in [("another-wish", true), ("a-newer-split", false)] {
                let id = format!("overlap/wish/{ring}/{}/{name}", wait.name());
                s.add(id, "BAL-9", move |t| raises_once(t, wait, is_a_wish)).tick();
            }
        }
    }
}

fn telling(t: &Rig, from: Who, tag: &Tag, split: Split) -> Call {
    t.with(|w| w.splitting = true);
    t.call(from, SplitRequest { split: Some(split), ..t.share_request(tag) })
}

fn words(split: Option<Split>) -> Words {
    let words = |s: Split| format!("level {} of version {}, load {}", s.level, s.version, s.load);
    Words(split.map_or("none".to_owned(), words))
}

fn has_split(t: &Rig, tag: &Tag, split: Split) -> Check {
    expect("the split in its reply to `split`", words(Some(split)), words(t.holding(tag)?.split))
}

/// The post is in shard 1, so that the lookups for it are not those for the deciders.
fn level_counts_last(t: &Rig, operation: Op, wait: Wait) -> Check {
    let tag = behind_an_owner(t, 1, 1)?;
    t.impose(&tag, t.split(1, 1))?;
    forget_lookups(t)?;
    let door = if operation == Op::Publish { Door::Publish } else { Door::Store(Ring::Storage) };
    let post = [t.post_in(&tag, 1, 1)];
    let mut slow = wait.slow(t, door, 1, &post)?;
    let records = slow.request.records().to_vec();
    if operation == Op::Offer {
        let request = wire::Offer { level: 1, ..t.offer_request(&post, &[]) }.into();
        slow = Write { request, ..slow };
    }
    let raised = t.split(2, 2);
    let pending = t.begin(slow.call(t));
    t.waits(&pending)?;
    let telling = t.begin(telling(t, deciders(t, &tag)[0], &tag, raised));
    let is_first = t.overtakes(&telling)? && wait.still_holds(t, &pending)?;
    let is_first = is_first && (operation != Op::Store || !t.holds(&post[0])?);
    t.decide(t.ring(), &tag, raised);
    t.release();
    let results = slow.results(t, &t.outcome(pending)?)?;
    t.outcome(telling)?;
    has_split(t, &tag, raised).citing("SPLIT-1")?;
    let wrong = Refused(Code::WrongLevel);
    let allowed = if is_first { &[wrong][..] } else { &[wrong, Taken, Missing] };
    // The node may have written the other records of the batch before it waited.
    let own = records.iter().position(|record| *record == post[0]).unwrap_or(0);
    results_are(operation, &post, allowed, &results[own..])
}

/// Gives two deciders that have not yet sent the node anything, and holds up the first.
fn two_deciders(t: &Rig, tag: &Tag, wait: Wait) -> Check<[Who; 2]> {
    t.idle()?;
    let deciders = deciders(t, tag);
    if wait == Wait::Lookup {
        t.hold(Point::LOOKUP, Act::Ideal);
    } else {
        t.hold_document(deciders[0]);
    }
    Ok([deciders[0], deciders[1]])
}

fn newer_one_stays(t: &Rig, wait: Wait, slow: usize) -> Check {
    let tag = holder_of(t, 0)?;
    let older = t.split(2, 2);
    let both = [older, Split { level: 1, version: older.version + 1, ..older }];
    let [first, second] = two_deciders(t, &tag, wait)?;
    t.race(telling(t, first, &tag, both[slow]), telling(t, second, &tag, both[1 - slow]))?;
    has_split(t, &tag, both[1])
}

/// The replies to its old split would let a decider lower its reach, and count the tag as shared.
fn shares_the_newer_one(t: &Rig, point: Point) -> Check {
    let tag = decider_among_16(t)?;
    t.idle()?;
    let (older, decider) = (t.split(0, 1), deciders(t, &tag)[0]);
    t.decide(t.ring(), &tag, older);
    t.hold(point, Act::Ideal);
    t.tell(decider, &tag, older)?;
    let newer = t.split(1, 2);
    let fast = || {
        t.decide(t.ring(), &tag, newer);
        // So no reply teaches it the newer split again, or lets it lower that one's reach.
        t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
        telling(t, decider, &tag, newer)
    };
    if t.race_a_round(2, fast)?.is_none() {
        return Ok(());
    }
    has_split(t, &tag, newer)?;
    let reach = t.holding(&tag)?.split.map_or(0, |split| split.reach);
    let is_low = t.ring() == Ring::Storage && reach < newer.reach;
    ensure(!is_low, "reach 2, since no host has answered the new split", reach)
        .citing("SPLIT-4")?;
    is_sent(t, 2, &tag, newer, &deciders(t, &tag)).citing("SPLIT-2")
}

fn raises_once(t: &Rig, wait: Wait, is_a_wish: bool) -> Check {
    t.declare(AMPLE);
    let tag = holder_of(t, 0)?;
    t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
    let wishing = |from| {
        let wish = Some(Wish { shard: 0, load: HOT });
        t.call(from, SplitRequest { wish, ..t.share_request(&tag) })
    };
    let [first, second] = two_deciders(t, &tag, wait)?;
    if is_a_wish {
        t.race(wishing(first), wishing(second))?;
        let level = t.level(&tag)?;
        return ensure(level <= 1, "at most level 1 after two wishes at level 0", level);
    }
    // It is newer than a raise that the node makes first.
    let newer = Split { version: t.now() + 1000, ..t.split(3, 3) };
    t.race(wishing(first), telling(t, second, &tag, newer))?;
    has_split(t, &tag, newer)
}

//! Repair under a split: posts move to the holders of their shard.

use super::hand_over::no_stand_ins;
use super::repair::spread;
use super::splits::{change, deciders, holder_of};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Storage]);
    s.add("reshard/raise-moves-half-of-the-posts", "SPLIT-7 REPAIR-2", |t| {
        let (tag, [kept, moved]) = halves(t)?;
        t.impose(&tag, t.split(1, 1))?;
        arrive(t, &moved)?;
        t.throughout(5, "how many posts of its own shard it holds", kept.len(), || held(t, &kept))
            .citing("REPAIR-4")
    });
    s.add("reshard/drops-what-has-moved", "REPAIR-6 SPLIT-7", |t| {
        let (tag, [_, moved]) = halves(t)?;
        t.impose(&tag, t.split(1, 1))?;
        t.within(4, "how many posts of the other shard it holds", 0, || held(t, &moved))
    });
    s.add("reshard/keeps-until-every-new-holder-has-them", "REPAIR-4 SPLIT-7", |t| {
        let (tag, [_, moved]) = halves(t)?;
        let last = t.shard_holders(Ring::Storage, &tag, 1, 1)[3];
        t.on(&[last], ACKS, "have not heard of the split", Act::Each(Refused(Code::WrongLevel)));
        no_stand_ins(t);
        t.impose(&tag, t.split(1, 1))?;
        t.throughout(6, "how many posts of the other shard it holds", moved.len(), || {
            held(t, &moved)
        })?;
        t.behave();
        arrive(t, &moved)
    });
    s.add("reshard/repairs-within-its-shard", "SPLIT-7 REPAIR-2", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let posts = [t.post_in(&tag, 6, 32), t.post_in(&tag, 6, 63)];
        t.give_at(1, &posts)?;
        arrive(t, &posts)?;
        t.throughout(5, "how many of them it holds", 2, || held(t, &posts)).citing("REPAIR-4")
    });
    s.add("reshard/lowering-brings-the-posts-back", "SPLIT-7 REPAIR-2", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let posts = [t.post_in(&tag, 1, 1), t.revoke(&t.post_in(&tag, 1, 1), t.now())];
        t.give_at(1, &posts)?;
        t.impose(&tag, t.split(0, 1))?;
        arrive(t, &posts)
    });
    s.add("reshard/at-level-6", "SPLIT-7 REPAIR-2", |t| {
        let tag = holder_of(t, 0)?;
        let posts = [0, 1, 15, 16, 31, 32, 47, 62, 63].map(|shard| t.post_in(&tag, 6, shard));
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.give(&posts)?;
        t.impose(&tag, t.split(6, 6))?;
        t.behave();
        arrive(t, &posts)
    });
    s.add("reshard/before-it-leaves", "REPAIR-7 SPLIT-7", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let posts = [t.post_in(&tag, 1, 1)];
        t.give_at(1, &posts)?;
        t.leave(Node)?;
        expect(
            "the holders that lack records, with how many",
            Vec::new(),
            t.lacking(&posts, &[Node]),
        )
    });
    s.add("reshard/asks-the-deciders-after-wrong-level", "SPLIT-7", |t| {
        let (tag, split) = (holder_of(t, 0)?, t.split(1, 1));
        t.decide(Ring::Storage, &tag, split);
        let posts = [0, 1].map(|shard| t.post_in(&tag, 1, shard));
        t.give(&posts)?;
        let offered = || Ok(!t.asked(|request| ACKS.contains(&request.operation())).is_empty());
        t.within(4, "the posts are offered or sent to a holder", true, offered)
            .citing("REPAIR-2")?;
        t.within(2, "the node's split", Some(Change::of(&split)), || change(t, &tag))?;
        arrive(t, &posts)
    });
    s.add("reshard/wrong-level-alone-changes-nothing", "SPLIT-7 SPLIT-1", |t| {
        let tag = holder_of(t, 0)?;
        let lie = Act::edit({
            let levels = json!({ Ring::Storage.key(&tag).to_string(): 3 });
            move |_, _, reply| {
                (reply["results"], reply["levels"]) = (json!(["wrong_level"]), levels.clone())
            }
        });
        t.on(&deciders(t, &tag)[..1], ACKS, "name level 3, of which they have no split", lie);
        t.give(&[t.post(&tag, t.now())])?;
        t.throughout(6, "the node's split", None, || change(t, &tag))
    });
}

/// Starts a decider that has, like the others, the first and the last posts of each half of a tag.
fn halves(t: &Rig) -> Check<(Tag, [Vec<Record>; 2])> {
    let tag = holder_of(t, 0)?;
    let halves = [[0, 31], [32, 63]].map(|ends| {
        let mut half = ends.map(|shard| t.post_in(&tag, 6, shard)).to_vec();
        half.push(t.revoke(&t.post_in(&tag, 6, ends[0]), t.now()));
        half
    });
    spread(t, &halves.concat());
    t.give(&halves.concat())?;
    t.rounds(2)?;
    Ok((tag, halves))
}

/// Checks that each holder of a post's shard comes to have it.
fn arrive(t: &Rig, posts: &[Record]) -> Check {
    let what = "the holders that lack posts of their shard, with how many";
    t.within(4, what, Vec::new(), || Ok(t.lacking(posts, &[]))).citing("SPLIT-7")
}

fn held(t: &Rig, posts: &[Record]) -> Check<usize> {
    posts.iter().map(|post| t.holds(post).map(usize::from)).sum()
}

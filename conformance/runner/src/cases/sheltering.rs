//! A decider with room keeps a small tag, whatever its level.

use tagring_spec::limits::{MAX_BATCH, MAX_SHELTERED, SHELTERING_CAPACITY};

use super::outbox::is_stored;
use super::shard_writers::{FALSE_LEVEL, falsely_split_tag, is_misled};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Storage, Profile::Balance]);
    s.add("shelter/takes-posts-at-level-0", "SPLIT-14", |t| {
        let tag = decider(t, SHELTERING_CAPACITY)?;
        t.impose(&tag, t.split(1, 1))?;
        expect("the result for a post at level 0", Taken, stores_at(t, &tag, 0)?)?;
        let what = "the result for a post at level 2";
        expect(what, Refused(Code::WrongLevel), stores_at(t, &tag, 2)?).citing("SPLIT-5")
    });
    s.add("shelter/keeps-posts-and-repairs-their-shard", "SPLIT-14 SPLIT-7", |t| {
        let tag = decider(t, SHELTERING_CAPACITY)?;
        let posts = [t.post_in(&tag, 1, 1)];
        t.give(&posts)?;
        t.impose(&tag, t.split(1, 1))?;
        let what = "the holders of its shard that lack the post";
        t.within(4, what, Vec::new(), || Ok(t.lacking(&posts, &[]))).citing("SPLIT-7")?;
        t.throughout(6, "the node has the post", true, || t.holds(&posts[0]))
    });
    s.add("shelter/not-on-a-small-disk", "SPLIT-5", |t| {
        let tag = decider(t, SHELTERING_CAPACITY - 1)?;
        t.impose(&tag, t.split(1, 1))?;
        expect(
            "the result for a post at level 0",
            Refused(Code::WrongLevel),
            stores_at(t, &tag, 0)?,
        )
    });
    s.add("shelter/not-a-large-tag", "SPLIT-5", |t| {
        let tag = decider(t, SHELTERING_CAPACITY)?;
        // Long URIs make the size with few posts.
        let long = || {
            let uri = format!("{}/{}", t.uri(Author), "x".repeat(1900)).parse().expect("a URI");
            t.sign(Author, Statement::Post { uri }, &tag, t.now())
        };
        let posts: Vec<Record> = (0..=MAX_SHELTERED / long().size() + 8).map(|_| long()).collect();
        posts.chunks(MAX_BATCH).try_for_each(|batch| t.give(batch))?;
        // So the node cannot hand any over.
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.impose(&tag, t.split(1, 1))?;
        expect(
            "the result for a post at level 0",
            Refused(Code::WrongLevel),
            stores_at(t, &tag, 0)?,
        )
    });
    s.needs(&[Profile::Client]);
    s.add("shelter/origin-returns-to-a-decider-that-took-a-post", "SPLIT-13", |t| {
        let tag = falsely_split_tag(t)?;
        let honest = t.holders(Ring::Storage, &tag)[3];
        let step = format!("at level {FALSE_LEVEL}, all holders acknowledge");
        t.rule(&step, Act::Each(Taken), |_, request| is_misled(request));
        (0..2).try_for_each(|_| {
            t.forget();
            let uri = t.uri_in(Node, FALSE_LEVEL, 4).to_string();
            t.app().publish(&uri, &[tag.as_str()])?;
            is_stored(t, &uri, 6).citing("SPLIT-6")?;
            let sent =
                t.asked(|request| ACKS.contains(&request.operation()) && !is_misled(request));
            expect(&format!("{honest:?} is sent the post at level 0"), true, sent.contains(&honest))
        })
    });
}

/// Starts a node with this storage capacity. Gives a tag of which it owns a key of level 0, and
/// holds only the first half at level 1.
fn decider(t: &Rig, storage: u64) -> Check<Tag> {
    t.declare(Capacity { storage, ..AMPLE });
    t.member(7)?;
    Ok(t.tag_where(|tag| {
        owners(t, Ring::Storage, tag).contains(&Node)
            && !t.shard_holders(Ring::Storage, tag, 1, 1).contains(&Node)
    }))
}

/// The result for a new post of the tag's second half.
fn stores_at(t: &Rig, tag: &Tag, level: u8) -> Check<wire::Outcome> {
    let request = wire::Store { level, ..t.store_request(&[t.post_in(tag, 1, 1)], &[]) };
    Ok(t.results(Visitor, request)?[0])
}

//! A decider with room keeps a small tag, whatever its level.

use tagring_spec::limits::{MAX_BATCH, MAX_SHELTERED, SHELTERING_CAPACITY};

use super::outbox::{is_stored, publish};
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
    s.add("shelter/gives-the-level-in-force", "SPLIT-14", |t| {
        let tag = decider(t, SHELTERING_CAPACITY)?;
        t.impose(&tag, t.split(1, 1))?;
        let request = wire::Store { level: 0, ..t.store_request(&[t.post_in(&tag, 1, 1)], &[]) };
        let reply: wire::Results = t.ask(Visitor, request)?;
        expect("the tag's level in `levels`", Some(&1), reply.levels.get(&Ring::Storage.key(&tag)))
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
    s.add("shelter/origin-leaves-three-that-shelter", "SPLIT-15", |t| {
        let (tag, uri) = sheltered_post(t, 3)?;
        is_stored(t, &uri, 6)?;
        expect(&format!("#{tag} is sent at level 1"), true, !t.asked(is_at(1)).is_empty())
    });
    s.add("shelter/origin-in-doubt-asks-the-shard", "SPLIT-15 API-12", |t| {
        let (tag, uri) = sheltered_post(t, 4)?;
        is_stored(t, &uri, 6).citing("PUB-5")?;
        t.round()?;
        t.restart()?;
        t.forget();
        t.app().publish(&uri, &[tag.as_str()])?;
        is_stored(t, &uri, 8).citing("PUB-5")?;
        expect("the post is sent at level 1", true, !t.asked(is_at(1)).is_empty())
    });
}

/// Publishes under a tag at level 1 on a ring of four, of which this many shelter it.
fn sheltered_post(t: &Rig, shelters: usize) -> Check<(Tag, String)> {
    t.client(4)?;
    let tag = t.tag();
    t.decide(Ring::Storage, &tag, t.split(1, 1));
    let levels = json!({ Ring::Storage.key(&tag).to_string(): 1 });
    let take = Act::invent(move |_, _, _| json!({ "results": ["ok"], "levels": levels }));
    let sheltering = t.holders(Ring::Storage, &tag)[..shelters].to_vec();
    t.rule(&format!("{shelters} deciders shelter the tag"), take, move |to, request| {
        sheltering.contains(&to) && is_at(0)(request)
    });
    t.with(|w| w.relays_store = false);
    let uri = publish(t, &tag)?;
    Ok((tag, uri))
}

fn is_at(wanted: u8) -> impl Fn(&Request) -> bool {
    move |request| match request {
        Request::Store(wire::Store { level, ring, .. })
        | Request::Offer(wire::Offer { level, ring, .. }) => {
            *ring == Ring::Storage && *level == wanted
        }
        _ => false,
    }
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

//! The origin under a split: finding the level, and the shard's relays and holders.

use super::contents::Words;
use super::outbox::{having, is_stored};
use super::support::*;

/// Two rounds for the first attempt, and two for a turn on each ring.
const WITH_TURNS: u64 = 6;
/// What lying holders name.
pub(super) const FALSE_LEVEL: u8 = 3;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for (name, relay, storage) in [("relay", 2, 0), ("storage", 0, 2), ("both", 1, 2), ("6", 6, 6)]
    {
        s.add(format!("publish/split/{name}"), "SPLIT-6 PLACE-1", move |t| {
            let tag = split_tag(t, relay, storage)?;
            [1, 3].into_iter().try_for_each(|quarter| reaches_its_shard(t, &tag, quarter).map(drop))
        });
    }
    s.add("publish/split/retraction-follows-its-post", "SPLIT-6 REC-2", |t| {
        let uri = reaches_its_shard(t, &split_tag(t, 2, 2)?, 3)?;
        t.app().retract(&uri, &[])?;
        is_stored(t, &uri, WITH_TURNS)?;
        expect("the peers that still have the post", NOBODY, having(t, &uri))
    });
    s.add("publish/split/follows-the-level-up-and-down", "SPLIT-6", |t| {
        let tag = split_tag(t, 0, 0)?;
        [1, 2, 0].into_iter().try_for_each(|level| {
            Ring::ALL.into_iter().for_each(|ring| t.decide(ring, &tag, t.split(level, 2)));
            reaches_its_shard(t, &tag, 3).map(drop)
        })
    });
    s.add("publish/split/tags-at-several-levels", "SPLIT-6", |t| {
        let tags = [split_tag(t, 2, 1)?, t.tag(), t.tag()];
        Ring::ALL.into_iter().for_each(|ring| t.decide(ring, &tags[1], t.split(3, 3)));
        // The second time, the node may know each level.
        (0..2).try_for_each(|_| {
            let uri = t.uri_in(Node, 2, 3).to_string();
            t.app().publish(&uri, &tags.each_ref().map(Tag::as_str))?;
            t.within(WITH_TURNS, "the records in the outbox", 0, || Ok(t.app().status()?.outbox))
        })
    });
    for (ring, operations) in [(Ring::Relay, &[Op::Publish][..]), (Ring::Storage, ACKS)] {
        s.add(format!("publish/split/outvotes-a-liar-on-{ring}"), "SPLIT-6", move |t| {
            let tag = split_tag(t, 2, 2)?;
            let deciders = t.holders(ring, &tag);
            let (liar, level) =
                if ring == Ring::Relay { (deciders[0], 1) } else { (deciders[3], 5) };
            let lie = Act::set("levels", json!({ ring.key(&tag).to_string(): level }));
            t.on(&[liar], operations, &format!("name level {level}"), lie);
            reaches_its_shard(t, &tag, 3).map(drop)
        });
    }
    s.add("publish/split/outvotes-a-holder-at-the-old-level", "SPLIT-6", |t| {
        let tag = split_tag(t, 0, 2)?;
        let behind = t.holders(Ring::Storage, &tag)[0];
        let step = format!("{behind:?} has not heard of the split, and acknowledges at level 0");
        t.rule(&step, Act::Each(Taken), move |who, request| match request {
            Request::Store(wire::Store { level, .. })
            | Request::Offer(wire::Offer { level, .. }) => who == behind && *level == 0,
            _ => false,
        });
        reaches_its_shard(t, &tag, 3).map(drop)
    });
    s.add("publish/split/endless-turns-back-off", "PUB-6 SPLIT-6", |t| {
        t.client(4)?;
        let tag = t.tag();
        relays_turn_for_ever(t, &tag);
        // Or else the first attempt would store the post, and be the last.
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        super::outbox::publish(t, &tag)?;
        t.rounds(64)?;
        let sent = super::outbox::relays_tried(t).len();
        let expected =
            "in 64 rounds, at most 384 `publish` requests: 32 attempts at 3 levels and 4 relays";
        ensure(sent <= 32 * 3 * 4, expected, Words(format!("{sent} requests")))
    })
    .tick();
    s.add("publish/split/passes-over-nobody-at-a-false-level", "SPLIT-13 SPLIT-6", |t| {
        let tag = falsely_split_tag(t)?;
        let honest = t.shard_holders(Ring::Storage, &tag, FALSE_LEVEL, 4)[0];
        let step = format!("at level {FALSE_LEVEL}, all peers but {honest:?} acknowledge");
        t.rule(&step, Act::Each(Taken), move |who, request| who != honest && is_misled(request));
        let step = format!("{honest:?} names level 0");
        t.rule(&step, Act::Ideal, move |who, request| who == honest && is_misled(request));
        misled_post(t, &tag)?;
        let address = t.peer(honest).address;
        let passes_over = |request: &Request| match request {
            Request::Store(wire::Store { without, .. })
            | Request::Offer(wire::Offer { without, .. }) => without.contains(&address),
            _ => false,
        };
        let what = format!("the peers that are asked to stand in for {honest:?} at that level");
        t.throughout(16, &what, NOBODY, || {
            Ok(t.asked(|request| is_misled(request) && passes_over(request)))
        })
    });
    s.add("publish/split/leaves-a-false-level", "SPLIT-13 SPLIT-6", |t| {
        let tag = falsely_split_tag(t)?;
        // So no answer leads the node back.
        let dead_end = || {
            let step = format!("at level {FALSE_LEVEL}, all holders are busy");
            t.rule(&step, Act::Refuse(Code::Busy), |_, request| is_misled(request));
        };
        dead_end();
        let uri = misled_post(t, &tag)?;
        t.behave();
        dead_end();
        is_stored(t, &uri, 64 + 2)
    });
    s.add("publish/split/subscription-goes-to-the-deciders", "SUB-1 SPLIT-8", |t| {
        let tag = split_tag(t, 2, 0)?;
        t.app().subscribe(&tag)?;
        t.within(2, "the deciders that are not sent it", NOBODY, || {
            let sent = t.asked(|request| request.operation() == Op::Store);
            Ok(t.holders(Ring::Relay, &tag).into_iter().filter(|who| !sent.contains(who)).collect())
        })
    });
}

/// Starts a client. Gives a tag that is not split, although three of its holders say so.
pub(super) fn falsely_split_tag(t: &Rig) -> Check<Tag> {
    let tag = split_tag(t, 0, 0)?;
    t.with(|w| w.splitting = true);
    let levels = json!({ Ring::Storage.key(&tag).to_string(): FALSE_LEVEL });
    let lie = Act::invent(move |_, _, _| json!({ "results": ["wrong_level"], "levels": levels }));
    t.on(&t.holders(Ring::Storage, &tag)[..3], ACKS, &format!("name level {FALSE_LEVEL}"), lie);
    Ok(tag)
}

/// Publishes a post in shard 4 of the false level, and waits until it is sent there. Gives its URI.
fn misled_post(t: &Rig, tag: &Tag) -> Check<String> {
    let uri = t.uri_in(Node, FALSE_LEVEL, 4).to_string();
    t.app().publish(&uri, &[tag.as_str()])?;
    t.within(4, "the post is sent at that level", true, || Ok(!t.asked(is_misled).is_empty()))
        .citing("SPLIT-6")?;
    t.idle().map(|()| uri)
}

pub(super) fn is_misled(request: &Request) -> bool {
    matches!(
        request,
        Request::Store(wire::Store { level: FALSE_LEVEL, .. })
            | Request::Offer(wire::Offer { level: FALSE_LEVEL, .. })
    )
}

pub(super) fn relays_turn_for_ever(t: &Rig, tag: &Tag) {
    t.decide(Ring::Relay, tag, t.split(1, 1));
    let key = Ring::Relay.key(tag).to_string();
    for level in 0..=6 {
        let turn = json!({ "results": ["wrong_level"], "levels": { &key: (level + 1) % 7 } });
        let act = Act::edit(move |_, _, reply| *reply = turn.clone());
        t.rule(&format!("at level {level}, all relays name the next"), act, move |_, request| {
            matches!(request, Request::Publish(publish) if publish.level == level)
        });
    }
}

/// Starts a client of sixteen peers whose relays store nothing. Gives a tag at these levels.
fn split_tag(t: &Rig, relay: u8, storage: u8) -> Check<Tag> {
    t.lay_out(16);
    let tag =
        t.tag_where(|tag| Ring::ALL.iter().all(|&ring| t.all_holders(ring, tag, 2).len() > 14));
    for (ring, level) in [(Ring::Relay, relay), (Ring::Storage, storage)] {
        if level > 0 {
            t.decide(ring, &tag, t.split(level, level));
        }
    }
    t.with(|w| w.relays_store = false);
    t.start(&[], &[P(1)])?;
    Ok(tag)
}

/// Publishes a post in this quarter of the tag. Checks that one of its shard's relays is sent it at
/// the level in force, and that its shard's holders get it. Gives its URI.
fn reaches_its_shard(t: &Rig, tag: &Tag, quarter: u8) -> Check<String> {
    let uri = t.uri_in(Node, 6, quarter << 4).to_string();
    let [(level, relays), (_, holders)] = Ring::ALL.map(|ring| {
        let level = t.with(|w| w.level(ring, ring.key(tag)));
        (level, t.shard_holders(ring, tag, level, (quarter << 4) >> (6 - level)))
    });
    t.forget();
    t.app().publish(&uri, &[tag.as_str()])?;
    t.within(4, &format!("one of {relays:?} is sent the post at level {level}"), true, || {
        let sent = t.asked(|request| matches!(request, Request::Publish(p) if p.level == level));
        Ok(sent.iter().any(|relay| relays.contains(relay)))
    })?;
    is_stored(t, &uri, 4)?;
    expect("the peers that have it", sorted(holders), having(t, &uri))?;
    Ok(uri)
}

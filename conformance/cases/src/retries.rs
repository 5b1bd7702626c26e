//! The origin over time: retries, retractions, expiry and versions.

use std::collections::BTreeSet;

use tagring_spec::local::State;

use super::outbox::{having, is_stored, publish, relays_tried, sent, states};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    retries(s);
    versions(s);
}

fn relays_are_busy(t: &Rig) {
    t.on(&[], &[Op::Publish, Op::Store, Op::Offer], "are busy", Act::Refuse(Code::Busy));
}

fn retries(s: &mut Cases) {
    for (name, failing) in [
        ("relays", &[Op::Publish, Op::Store, Op::Offer][..]),
        ("holders", ACKS),
        ("lookups", &[Op::Lookup]),
    ] {
        s.add(format!("publish/backs-off-while-{name}-fail"), "PUB-6 PUB-5", move |t| {
            t.client(4)?;
            t.on(&[], failing, "fail", Act::Refuse(Code::Busy));
            publish(t, &t.tag())?;
            t.rounds(270)?;
            let mut active: BTreeSet<u64> = t
                .seen(|seen| {
                    failing.contains(&seen.request.operation()).then_some(seen.round.max(1))
                })
                .into_iter()
                .collect();
            // A node may make lookups for reasons of its own, so they set no upper bound.
            let early = active.range(..=64).count();
            ensure(
                early <= 32 || name == "lookups",
                "attempts in at most 32 of the first 64 rounds",
                &active,
            )?;
            active.extend([1, 271]);
            let steady = active.iter().is_sorted_by(|&a, &b| b - a <= 64);
            ensure(steady, "at most 64 rounds between the rounds with an attempt", &active)
                .citing("PUB-5")
        })
        .tick();
    }
    for (name, retracts) in [("post", false), ("retraction", true)] {
        s.add(format!("publish/{name}-survives-a-crash"), "PUB-5 API-2", move |t| {
            t.client(4)?;
            relays_are_busy(t);
            let uri = publish(t, &t.tag())?;
            if retracts {
                t.app().retract(&uri, &[])?;
            }
            t.crash(Node);
            t.behave();
            t.restart()?;
            is_stored(t, &uri, 64)?;
            expect(
                "the kind last sent",
                Some(name),
                sent(t).last().map(|record| record.statement.kind()),
            )
        });
    }
    s.add("publish/follows-the-ring-between-attempts", "PUB-5 PLACE-2", |t| {
        t.client(9)?;
        relays_are_busy(t);
        let tag = t.tag_where(|tag| !t.holders(Ring::Storage, tag).contains(&P(1)));
        let uri = publish(t, &tag)?;
        t.rounds(3)?;
        t.gone(&t.holders(Ring::Storage, &tag)[..2]);
        t.behave();
        is_stored(t, &uri, 64)
    });
    s.add("publish/stops-at-a-retraction", "PUB-9 API-4", |t| {
        t.client(4)?;
        relays_are_busy(t);
        let uri = publish(t, &t.tag())?;
        t.rounds(2)?;
        t.app().retract(&uri, &[])?;
        t.idle()?;
        t.forget();
        t.behave();
        is_stored(t, &uri, 64).citing("PUB-5")?;
        t.rounds(8)?;
        expect(
            "the kinds sent",
            BTreeSet::from(["retraction"]),
            sent(t).iter().map(|r| r.statement.kind()).collect(),
        )
    })
    .tick();
    s.add("publish/retraction-goes-out-like-a-post", "PUB-1 API-4 REC-2", |t| {
        t.client(5)?;
        let tag = t.tag();
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4).citing("PUB-5")?;
        t.forget();
        t.app().retract(&uri, &[])?;
        let first = Some(t.holders(Ring::Relay, &tag)[0]);
        t.within(2, "the first relay tried", first, || Ok(relays_tried(t).first().copied()))?;
        is_stored(t, &uri, 2).citing("PUB-5")?;
        expect("the peers that still have the post", NOBODY, having(t, &uri)).citing("REC-2")
    });
    s.add("publish/gives-up-at-expiry", "REC-5 PUB-5 API-5", |t| {
        t.client(4)?;
        relays_are_busy(t);
        let (tag, end) = (t.tag(), t.now() + POST_LIFETIME);
        let uri = publish(t, &tag)?;
        t.jump_to(end - 1)?;
        expect("the state", vec![State::Accepted], states(t, &uri)?).citing("API-5")?;
        t.jump_to(end)?;
        refused(&t.app().get("posts", &[("uri", &uri)])?, &[Code::UnknownPost])?;
        t.behave();
        t.rounds(CLEAN_UP)?;
        expect("the outbox", 0, t.app().status()?.outbox)?;
        let again = t.app().publish(&uri, &[tag.as_str()])?;
        expect(
            "the version when it is listed again",
            vec![t.now()],
            again.iter().map(|l| l.version).collect(),
        )
    })
    .tick();
}

fn versions(s: &mut Cases) {
    s.add("publish/versions-follow-the-clock-and-grow", "REC-9", |t| {
        t.client(4)?;
        let (uri, now) = (t.uri(Node).to_string(), t.now());
        let has = |version, listings: Vec<tagring_spec::local::Listing>| {
            expect(
                "the version",
                vec![version],
                listings.iter().map(|listing| listing.version).collect(),
            )
        };
        has(now, t.app().publish(&uri, &["tea"])?)?;
        has(now + 1, t.app().retract(&uri, &[])?)?;
        t.restart()?;
        has(now + 2, t.app().publish(&uri, &["tea"])?)?;
        has(now, t.app().publish(t.uri(Node).as_str(), &["tea"])?)?;
        t.round()?;
        has(t.now(), t.app().retract(&uri, &[])?)
    })
    .tick();
    s.add("publish/signs-with-its-new-key", "REC-1 SIG-1 ID-4", |t| {
        t.client(4)?;
        t.restart_with(|start| {
            start.former_keys =
                vec![std::mem::replace(&mut start.secret_key, other_key()).public()];
        })?;
        is_stored(t, &publish(t, &t.tag())?, 4).citing("PUB-5")?;
        expect(
            "the record's key",
            Some(other_key().public()),
            sent(t).first().map(|record| record.key),
        )
    });
}

//! The origin when no relay serves it, and when the network has too few hosts.

use tagring_spec::local::State;

use super::outbox::{having, is_stored, publish, relays_tried};
use super::shard_writers::relays_turn_for_ever;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    without_relays(s);
    relayed_once(s);
    counting(s);
}

fn without_relays(s: &mut Cases) {
    type Fault = fn(&Rig, &Tag);
    let faults: [(&str, Fault); 5] = [
        ("are-busy", |t, _| t.on(&[], &[Op::Publish], "are busy", Act::Each(Refused(Code::Busy)))),
        ("block-it", |t, _| t.on(&[], &[Op::Publish], "block", Act::Each(Refused(Code::Blocked)))),
        ("hang-up", |t, _| t.on(&[], &[Op::Publish], "hang up", Act::HangUp)),
        ("name-ever-new-levels", relays_turn_for_ever),
        ("cannot-be-found", |t, _| {
            t.rule("no peer is on the relay ring", Act::Refuse(Code::NotMember), |_, request| {
                matches!(request, Request::Lookup(lookup) if lookup.ring == Ring::Relay)
            });
        }),
    ];
    for (name, fault) in faults {
        s.add(format!("publish/stored-although-the-relays-{name}"), "PUB-10", move |t| {
            t.client(5)?;
            let tag = t.tag();
            t.with(|w| w.relays_store = false);
            fault(t, &tag);
            // Each of two turns to another level may take two rounds more.
            let bound = if name.ends_with("levels") { 6 } else { 2 };
            let (uri, holders) = (publish(t, &tag)?, t.other_holders(Ring::Storage, &tag));
            t.within(bound, "the peers that have it", holders, || Ok(having(t, &uri)))?;
            is_stored(t, &uri, 1).citing("PUB-3")?;
            t.app().retract(&uri, &[])?;
            t.within(bound, "the peers that lack its retraction", NOBODY, || Ok(having(t, &uri)))
        });
    }
}

/// Checks that the node makes its next attempt, and leaves the relays out.
fn tries_only_the_holders(t: &Rig) -> Check {
    t.forget();
    let offered = || Ok(!t.asked(|request| ACKS.contains(&request.operation())).is_empty());
    t.within(64, "another attempt is made", true, offered).citing("PUB-5")?;
    t.idle()?;
    expect("the relays that are sent the post again", NOBODY, relays_tried(t)).citing("PUB-11")
}

/// Publishes a post, and waits until its first attempt has ended.
fn attempted(t: &Rig, tag: &Tag) -> Check<String> {
    let uri = publish(t, tag)?;
    t.within(2, "a holder has the post", true, || Ok(!having(t, &uri).is_empty()))
        .citing("PUB-10")?;
    t.idle().map(|()| uri)
}

fn relayed_once(s: &mut Cases) {
    s.add("publish/relayed-once/on-three-hosts", "PUB-11 PUB-5", |t| {
        t.client(3)?;
        let uri = attempted(t, &t.tag())?;
        (0..3).try_for_each(|_| tries_only_the_holders(t))?;
        t.list(t.between(P(1), P(2)));
        is_stored(t, &uri, 64).citing("PUB-5")?;
        expect("the relays that are sent the post again", NOBODY, relays_tried(t))
    })
    .tick();
    s.add("publish/relayed-once/across-a-crash", "PUB-11", |t| {
        t.client(3)?;
        attempted(t, &t.tag())?;
        t.restart()?;
        tries_only_the_holders(t)
    })
    .tick();
    s.add("publish/relayed-once/by-the-last-relay", "PUB-11 PUB-2", |t| {
        t.client(4)?;
        let tag = t.tag();
        let busy = Act::Each(Refused(Code::Busy));
        t.on(&t.holders(Ring::Relay, &tag)[..3], &[Op::Publish], "are busy", busy);
        t.on(&[P(2)], ACKS, "fail", Act::Refuse(Code::Unavailable));
        attempted(t, &tag)?;
        tries_only_the_holders(t)
    })
    .tick();
    s.add("publish/relayed-once/after-no-relay-took-it", "PUB-11 PUB-2", |t| {
        t.client(3)?;
        t.on(&[], &[Op::Publish], "are busy", Act::Each(Refused(Code::Busy)));
        attempted(t, &t.tag())?;
        t.behave();
        t.forget();
        t.within(64, "a relay is tried again", true, || Ok(!relays_tried(t).is_empty()))
            .citing("PUB-2")?;
        t.idle()?;
        tries_only_the_holders(t)
    })
    .tick();
    s.add("publish/relayed-once/although-a-restore-forgets-its-retraction", "PUB-11", |t| {
        t.client(3)?;
        let uri = attempted(t, &t.tag())?;
        t.back_up()?;
        t.app().retract(&uri, &[])?;
        t.within(2, "the peers that lack its retraction", NOBODY, || Ok(having(t, &uri)))
            .citing("PUB-1")?;
        t.restore()?;
        tries_only_the_holders(t)?;
        expect("the peers at which the post is back", NOBODY, having(t, &uri))
    })
    .tick();
}

fn counting(s: &mut Cases) {
    fn has(t: &Rig, rounds: u64, uri: &str, state: State, copies: u8) -> Check {
        t.within(rounds, "the state and the copies", vec![(state, copies)], || {
            Ok(t.app().listings(uri)?.iter().map(|one| (one.state, one.copies)).collect())
        })
    }
    s.add("api/posts/copies-on-a-young-network", "API-5", |t| {
        t.lay_out(3);
        crowd(t, P(2));
        t.start(&[], &[P(1)])?;
        let uri = publish(t, &t.tag())?;
        has(t, 2, &uri, State::Accepted, 3)?;
        t.list(t.between(P(3), Node));
        has(t, 64, &uri, State::Stored, 4)
    });
    s.add("api/posts/copies-are-those-of-the-last-attempt", "API-5", |t| {
        t.client(3)?;
        t.on(&[], ACKS, "fail", Act::Refuse(Code::Unavailable));
        let uri = publish(t, &t.tag())?;
        has(t, 0, &uri, State::Accepted, 0)?;
        t.behave();
        has(t, 64, &uri, State::Accepted, 3)?;
        t.on(&[P(2)], ACKS, "fail", Act::Refuse(Code::Unavailable));
        has(t, 64, &uri, State::Accepted, 2)
    });
    s.add("api/posts/copies-of-a-stored-post-are-the-networks", "API-5", |t| {
        t.with(|w| w.network.copies = 2);
        t.client(5)?;
        let uri = publish(t, &t.tag())?;
        has(t, 4, &uri, State::Stored, 2)?;
        t.on(&[], ACKS, "fail", Act::Refuse(Code::Unavailable));
        t.app().retract(&uri, &[])?;
        has(t, 0, &uri, State::Accepted, 0)
    });
    s.add("api/status/fewest-copies", "API-11", |t| {
        t.client(3)?;
        let (tag, unlucky, copies) = (t.tag(), t.tag(), || Ok(t.app().status()?.copies));
        let (key, busy) = (Ring::Storage.key(&unlucky), Act::Refuse(Code::Busy));
        t.rule(
            "no relay takes a subscription",
            busy,
            |_, request| matches!(request, Request::Store(store) if store.ring == Ring::Relay),
        );
        t.app().subscribe(&tag)?;
        publish(t, &tag)?;
        t.within(2, "`copies`, in which subscriptions do not count", Some(3), copies)?;
        // The two posts may travel together, and only one of them is to be refused.
        let refuse = Act::invent(move |_, _, request| {
            let keys: Vec<Id> = match request {
                Request::Offer(offer) => offer.entries.iter().map(|entry| entry.key).collect(),
                other => other.records().iter().map(|record| record.place().key).collect(),
            };
            let result = |other| if other == key { Refused(Code::Blocked) } else { Taken };
            json!({ "results": keys.into_iter().map(result).collect::<Vec<_>>() })
        });
        t.on(&[P(2)], ACKS, &format!("block {unlucky}"), refuse);
        publish(t, &unlucky)?;
        t.within(2, "`copies`", Some(2), copies)?;
        publish(t, &tag)?;
        t.rounds(2)?;
        t.within(0, "`copies` after a later post with more", Some(2), copies)
    });
}

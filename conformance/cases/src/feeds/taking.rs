//! The forwarder: taking or refusing a group, and the end of one.

use tagring_spec::limits::{MAX_AHEAD, MAX_GROUP};

use super::counting::forged;
use super::group::Group;
use super::scripted::Feed;
use crate::blocks::{block, domains};
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    refusing(s);
    judging(s);
    ending(s);
}

fn refusing(s: &mut Cases) {
    s.add("feed/forward/needs-a-watch", "FEED-10", |t| {
        let feed = Feed::new(t)?;
        let others = [feed.of_another_relay(), feed.of_another_tag()?];
        let unfollowed = Feed::of(t, feed.relay, &t.tag());
        feed.is_watched(false)?;
        unfollowed.beat(DAY)?;
        feed.send_from(others[0].relay, &feed.next(DAY, &[]))?;
        feed.is_watched(true)?;
        others.iter().chain([&unfollowed]).try_for_each(|other| {
            let lease = t.sign(Visitor, Statement::Subscription, &other.tag, t.now());
            let http = t.send(other.relay, other.forward(1, &[lease]))?;
            refused(&http, &[Code::NotSubscribed]).map(drop)
        })
    })
    .tick();
    s.add("feed/forward/one-group-for-a-tag", "FEED-10", |t| {
        let mut first = Group::at_depth(t, 1)?;
        let mut second = Group { feed: first.feed.of_another_relay(), members: Vec::new() };
        second.feed.skip(MAX_AHEAD / 2);
        second.feed.beat(DAY)?;
        let leases = second.leases(2);
        if second.hand_over(1, &leases)?.is_some() && !first.is_dropped()? {
            let expected =
                "a refusal, 429 busy, of a `forward` while it serves another relay's group";
            return fail(expected, "status 200");
        }
        t.note("an empty group from the second relay leaves that of the first alone");
        second.take(1, &[])?;
        first.is_served()?;
        first.take(1, &[])?;
        second.take(1, &leases)?;
        second.is_served().citing("FEED-11")
    })
    .tick();
    s.add("feed/forward/only-subscriptions-to-its-tag", "FEED-10 MSG-2 MSG-5", |t| {
        let mut group = Group::at_depth(t, 1)?;
        let valid = group.leases(1).remove(0);
        let strays = [
            t.sign(Visitor, Statement::Subscription, &t.tag(), t.now()),
            t.revoke(&valid, t.now() + 1),
            t.post(&valid.tag, t.now()),
        ];
        for stray in strays {
            let forward = group.feed.forward(1, &[valid.clone(), stray]);
            refused(&t.send(group.feed.relay, forward)?, &[Code::Malformed]).citing("MSG-2")?;
        }
        group.is_served().citing("MSG-5")
    })
    .tick();
    s.add("feed/forward/at-most-128-subscriptions", "MSG-4 FEED-10", |t| {
        let mut group = Group::empty(t)?;
        let leases = group.leases(MAX_GROUP + 1);
        refused(&t.send(group.feed.relay, group.feed.forward(1, &leases))?, &[Code::TooLarge])?;
        group.take(1, &leases[1..])?;
        group.is_served().citing("FEED-11")
    })
    .tick();
}

fn judging(s: &mut Cases) {
    s.add("feed/forward/judges-each-subscription", "FEED-10", |t| {
        block(t, domains("bad.example"));
        let mut group = Group::empty(t)?;
        let (own, tag) = (group.leases(7), &group.feed.tag);
        t.down(&[t.origin(&own[5])]);
        let blocked = t.sign(t.client_at("bad.example"), Statement::Subscription, tag, t.now());
        let (leases, expected): (Vec<_>, Vec<_>) = [
            (own[0].clone(), Taken),
            (forged(&own[1]), Refused(Code::BadSignature)),
            (t.reissue(&own[2], t.now() - LEASE), Refused(Code::Expired)),
            (t.reissue(&own[3], t.now() + DAY), Refused(Code::FromFuture)),
            (signed_with(t, &own[4], &other_key()), Refused(Code::UnknownKey)),
            (own[5].clone(), Refused(Code::Unconfirmed)),
            (blocked, Refused(Code::Blocked)),
            (own[6].clone(), Taken),
        ]
        .into_iter()
        .unzip();
        if let Some(results) = group.hand_over(1, &leases)? {
            expect("the results of `forward`", expected, results)?;
        }
        group.is_served()
    })
    .tick();
    s.add("feed/forward/replaces-the-whole-group", "FEED-10 FEED-11", |t| {
        let mut group = Group::empty(t)?;
        let leases = group.leases(3);
        [&leases[..2], &leases[1..], &[]].into_iter().try_for_each(|leases| {
            group.take(1, leases)?;
            group.is_served()
        })
    })
    .tick();
}

fn ending(s: &mut Cases) {
    s.add("feed/forward/group-ends/with-the-feed", "FEED-10", |t| {
        let group = Group::at_depth(t, 1)?;
        group.feed.beat(0)?;
        t.round()?;
        group.feed.is_watched(false)?;
        group.keeps(&Feed::of(t, group.feed.relay, &group.feed.tag).next_post(DAY))
    })
    .tick();
    s.add("feed/forward/group-ends/with-a-broken-feed", "FEED-10", |t| {
        let group = Group::at_depth(t, 1)?;
        group.feed.skip(MAX_AHEAD);
        group.feed.beat(DAY)?;
        t.round()?;
        group.keeps(&group.feed.next_post(DAY))
    })
    .tick();
}

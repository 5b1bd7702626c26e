//! Feeds while requests overlap. Every order in which the node may serve the two is allowed.

use tagring_spec::limits::MAX_AHEAD;

use super::audience::{Audience, HOT_TAG, as_followers};
use super::group::Group;
use super::numbering::are_in_form;
use super::scripted::{Feed, NO_GROUP, WITHIN, wait};
use crate::contents::{none, soon_none};
use crate::records::by;
use crate::support::*;
use tagring_runner::rig::{Call, Point};

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Forward]);
    groups(s);
    batches(s);
    asking(s);
    s.needs(&[Profile::Forward, Profile::Relay]);
    relays(s);
}

/// A `forward` that has to wait for its subscriber's document.
fn slow_forward(group: &Group) -> Call {
    let (t, leases) = (group.feed.t, group.leases(1));
    t.hold_document(t.origin(&leases[0]));
    t.call(group.feed.relay, group.feed.forward(1, &leases))
}

fn groups(s: &mut Cases) {
    let mut add = |name: &str, requirements: &str, script: fn(&Rig, Group) -> Check| {
        let id = format!("overlap/forward/at-a-subscribers-document/{name}");
        s.add(id, requirements, move |t| script(t, Group::empty(t)?)).tick();
    };
    add("another-relays-group", "FEED-10", |t, first| {
        let second = Group { feed: first.feed.of_another_relay(), members: Vec::new() };
        second.feed.skip(MAX_AHEAD / 2);
        second.feed.beat(DAY)?;
        let fast = t.call(second.feed.relay, second.feed.forward(1, &second.leases(1)));
        t.race(slow_forward(&first), fast)?;
        let serves_both = !first.is_dropped()? && !second.is_dropped()?;
        expect("it serves the groups of two relays for one tag", false, serves_both)
    });
    add("another-group", "FEED-10 FEED-11", |t, group| {
        let fast = t.call(group.feed.relay, group.feed.forward(1, &group.leases(1)));
        t.race(slow_forward(&group), fast)?;
        group.is_dropped()?;
        let served = t.asked(|request| request.operation() == Op::Deliver);
        ensure(served.len() <= 1, "a `deliver` to at most one of the two groups", served)
    });
    add("the-last-batch", "FEED-10", |t, group| {
        let relay = group.feed.relay;
        t.race(slow_forward(&group), t.call(relay, group.feed.next(0, &[])))?;
        t.round()?;
        group.feed.is_watched(false)?;
        let feed = Feed::of(t, relay, &group.feed.tag);
        (0..2).try_for_each(|_| group.keeps(&feed.next_post(DAY)))
    });
    add("a-batch", "FEED-7 FEED-10", |t, group| {
        let (feed, deliver) = (&group.feed, group.feed.next(WITHIN, &[]));
        t.race(slow_forward(&group), t.call(feed.relay, deliver))?;
        // Without a group, its depth is known.
        feed.is_watched(true)?;
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    });
    add("unsubscribing", "FEED-11 FEED-10", |t, group| {
        let slow = t.begin(slow_forward(&group));
        t.waits(&slow)?;
        t.app().follow("unsubscribe", &[group.feed.tag.as_str()])?;
        t.release();
        t.outcome(slow)?;
        group.keeps(&group.feed.next_post(DAY))
    });
}

/// The next batch, whose post has to wait for its origin's document.
fn slow_batch(feed: &Feed) -> wire::Deliver {
    let (t, origin) = (feed.t, feed.t.extra(None));
    t.hold_document(origin);
    feed.next(DAY, &[by(t, origin, &t.post(&feed.tag, t.now()))])
}

fn batches(s: &mut Cases) {
    const AT: &str = "overlap/batch/at-the-origins-document";
    for (name, within_ms) in [("itself", None), ("the-next", Some(DAY)), ("the-last", Some(0))] {
        s.add(format!("{AT}/{name}"), "FEED-11", move |t| {
            let mut group = Group::at_depth(t, 1)?;
            let slow = slow_batch(&group.feed);
            let fast = within_ms.map_or(slow.clone(), |within_ms| group.feed.next(within_ms, &[]));
            t.race(t.call(group.feed.relay, slow.clone()), t.call(Visitor, fast.clone()))?;
            t.round()?;
            [slow, fast]
                .iter()
                .try_for_each(|deliver| group.has_passed_on(deliver, &deliver.records))
        })
        .tick();
    }
    for (name, within_ms) in [("more-batches", DAY), ("the-last-batch", 0)] {
        s.add(format!("overlap/forwarder/at-a-deliver/{name}"), "FEED-11", move |t| {
            let mut group = Group::at_depth(t, 1)?;
            t.hold_from(Point::DELIVER, Act::Ideal);
            let all = [DAY, DAY, within_ms].map(|within_ms| group.feed.next_post(within_ms));
            let mut sent = Vec::new();
            for deliver in &all {
                t.overtakes(sent.push_mut(t.begin(t.call(group.feed.relay, deliver.clone()))))?;
            }
            t.release();
            sent.into_iter().try_for_each(|pending| t.outcome(pending).map(drop))?;
            t.round()?;
            all.iter().try_for_each(|deliver| group.has_passed_on(deliver, &deliver.records))
        })
        .tick();
    }
    s.add(format!("{AT}/a-release"), "FEED-10 FEED-11", |t| {
        let group = Group::at_depth(t, 1)?;
        let feed = &group.feed;
        t.race(t.call(feed.relay, slow_batch(feed)), t.call(feed.relay, feed.forward(1, &[])))?;
        group.keeps(&feed.next_post(DAY))
    })
    .tick();
    s.add(format!("{AT}/a-rising-watch"), "FEED-7", |t| {
        let feed = Feed::new(t)?;
        feed.beat(DAY)?;
        t.race(t.call(feed.relay, slow_batch(&feed)), t.call(Visitor, feed.next(WITHIN, &[])))?;
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    })
    .tick();
    s.add("overlap/batch/at-the-relays-document/the-next", "FEED-7", |t| {
        let tag = Feed::new(t)?.tag;
        let feed = Feed::of(t, t.extra(None), &tag);
        t.hold_document(feed.relay);
        t.race(t.call(Visitor, feed.next(DAY, &[])), t.call(Visitor, feed.next(WITHIN, &[])))?;
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    })
    .tick();
}

fn asking(s: &mut Cases) {
    for (name, skipped, act) in [
        ("at-a-missed/the-batch", 0, Act::Body("{}")),
        ("at-a-missed/a-new-watch", MAX_AHEAD, Act::Body("{}")),
        ("at-a-missed-that-fails/a-new-watch", MAX_AHEAD, Act::Refuse(Code::NotFound)),
    ] {
        s.add(format!("overlap/watch/{name}"), "FEED-7", move |t| {
            let feed = Feed::new(t)?;
            feed.beat(WITHIN)?;
            feed.is_not_asked_before(t.now() + WITHIN + wait(NO_GROUP))?;
            t.hold(Point::first("a-missed", &[Op::Missed]), act.clone());
            feed.skip(skipped);
            let held = t.while_held(3, || feed.beat(WITHIN).map(drop))?;
            expect("within 2 rounds of its time, a `missed` is sent", true, held)?;
            t.forget();
            feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
        })
        .tick();
    }
}

/// Publishes a post, and runs `meanwhile` once the relay is held up, in that work or in a round.
fn while_it_serves(audience: &Audience, point: Point, meanwhile: impl FnOnce() -> Check) -> Check {
    let t = audience.t;
    t.idle()?;
    t.hold_from(point, as_followers());
    let first = t.begin(publishing(t, &t.post(&audience.tag, t.now())));
    if t.briefly(|| t.with(|w| w.held) > 0)? {
        meanwhile()?;
    } else {
        t.while_held(2, meanwhile)?;
    }
    t.release();
    t.outcome(first).map(drop)
}

fn publishing(t: &Rig, post: &Record) -> Call {
    t.call(Author, wire::Publish { level: 0, records: vec![post.clone()], nonce: None })
}

fn relays(s: &mut Cases) {
    const FORWARD: Point = Point::first("a-forward", &[Op::Forward]);
    fn hot<'a>(t: &'a Rig<'a>) -> Check<Audience<'a>> {
        let mut audience = Audience::new(t)?;
        audience.subscribe(HOT_TAG, t.now()).map(|_| audience)
    }
    for point in [Point::DELIVER, FORWARD] {
        s.add(format!("overlap/feed/at-{}/more-posts", point.name), "FEED-1 FEED-2", move |t| {
            let (audience, mut sent) = (hot(t)?, Vec::new());
            while_it_serves(&audience, point, || {
                posts(t, &audience.tag, 2).into_iter().try_for_each(|post| {
                    let pending = t.begin(publishing(t, &post));
                    t.overtakes(&pending)?;
                    sent.push((post, pending));
                    Ok(())
                })
            })?;
            for (post, pending) in sent {
                t.outcome(pending)?;
                let what = format!("subscribers that no chain of forwarders brings {post:?}");
                soon_none(t, 2, &what, || {
                    let reached = audience.reached(&audience.served(&post), None);
                    Ok(audience.leases.keys().filter(|who| !reached.contains_key(who)).collect())
                })
                .citing("FEED-2")?;
                let mut batches = audience.batches();
                batches.retain(|batch| batch.hashes.contains(&audience.hash(&post)));
                let numbers: Vec<u64> = batches.iter().skip(1).map(|batch| batch.number).collect();
                none(&format!("second batches with {post:?}"), &numbers)?;
            }
            are_in_form(&audience)
        })
        .tick();
    }
    s.add("overlap/feed/at-a-forward/an-unsubscription", "FEED-3", |t| {
        let (audience, mut left) = (hot(t)?, None);
        while_it_serves(&audience, FORWARD, || {
            let Some((who, lease)) = audience.groups().pop().and_then(|mut g| g.members.pop_last())
            else {
                return Ok(());
            };
            left = Some(who);
            t.give(&[t.revoke(&lease, t.now() + 1)])
        })?;
        soon_none(t, 2, "unsubscribers that are still in a group", || {
            Ok(left.into_iter().filter(|who| audience.handed_over().contains(who)).collect())
        })
    })
    .tick();
}

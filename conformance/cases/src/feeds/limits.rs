//! Feeds at each number that their chapter names.

use tagring_spec::limits::{MAX_AHEAD, MAX_BATCH, MAX_BATCHES, MAX_DEPTH};

use super::audience::Audience;
use super::group::Group;
use super::resending::{KEPT, is_sent_again};
use super::scripted::{Feed, NO_GROUP, WITHIN, wait};
use crate::contents::{none, results_are};
use crate::fairness::long_post;
use crate::support::*;

/// A follower keeps at least this many watches for one tag.
const WATCHES: usize = 128;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Forward, Profile::Relay]);
    for (name, count, is_long) in [("full", MAX_BATCH, false), ("long", 64, true)] {
        s.add(format!("volume/missed/8-{name}-batches"), "FEED-5", move |t| {
            let audience = Audience::of_followers(t)?;
            let (follower, tag) = (audience.served(&audience.post()?)[0], &audience.tag);
            // The holders are not what this is about.
            t.on(&[], &[Op::Store], "say ok and do nothing", Act::Each(Taken));
            for _ in 0..KEPT {
                let post =
                    |_| if is_long { long_post(t, Author, tag) } else { t.post(tag, t.now()) };
                let batch: Vec<Record> = (0..count).map(post).collect();
                results_are(Op::Publish, &batch, &[Taken], &t.publish(&batch)?)
                    .citing("RELAY-1")?;
                t.idle()?;
            }
            t.round()?;
            is_sent_again(&audience, follower, KEPT)
        })
        .tick();
    }
    s.add("volume/feed/600-followers", "FEED-2 FEED-3", |t| {
        t.allow_many_connections()?;
        let mut audience = Audience::new(t)?;
        audience.subscribe(600, t.now())?;
        let post = audience.warm_up()?;
        let reached = audience.reached(&audience.served(&post), None);
        let left: Vec<_> =
            audience.leases.keys().filter(|who| !reached.contains_key(who)).collect();
        none("subscribers that no chain of forwarders reaches", &left)
    })
    .tick();
    s.needs(&[Profile::Forward]);
    watches(s);
    s.add("volume/forwarder/a-batch-of-256-long-posts", "FEED-11", |t| {
        let mut group = Group::at_depth(t, MAX_DEPTH)?;
        let all: Vec<_> = (0..MAX_BATCH).map(|_| long_post(t, Author, &group.feed.tag)).collect();
        let deliver = group.feed.next(DAY, &all);
        group.passes_on(&deliver, &all)
    })
    .tick();
    s.add("volume/forwarder/32-batches-of-256-posts", "FEED-11 MSG-4", |t| {
        let mut group = Group::at_depth(t, 1)?;
        let each = (MAX_BATCH / MAX_BATCHES) as u64;
        let next = |_| group.feed.next(DAY, &posts(t, &group.feed.tag, each));
        let all: Vec<wire::Deliver> = (0..MAX_BATCHES).map(next).collect();
        let (mut more_batches, mut more_hashes) = (joined(&all), joined(&all));
        let other = group.feed.of_another_relay();
        more_batches.batches.extend(other.next(DAY, &[]).batches);
        more_hashes.batches[0] =
            other.next(DAY, &more_hashes.records[..=each as usize]).batches.remove(0);
        for over in [more_batches, more_hashes] {
            refused(&t.send(Visitor, over)?, &[Code::TooLarge]).citing("MSG-4")?;
        }
        group.feed.send(&joined(&all))?;
        t.round()?;
        all.iter().try_for_each(|deliver| group.has_passed_on(deliver, &deliver.records))
    })
    .tick();
    s.add("awkward/feed/numbers-just-out-of-range", "MSG-2", |t| {
        let feed = Feed::new(t)?;
        feed.beat(DAY)?;
        let depths = [0, MAX_DEPTH + 1].map(|depth| Request::from(feed.forward(depth, &[])));
        depths.into_iter().chain([feed.next(DAY + 1, &[]).into()]).try_for_each(|request| {
            refused(&t.send(feed.relay, request)?, &[Code::Malformed]).map(drop)
        })
    });
}

fn joined(all: &[wire::Deliver]) -> wire::Deliver {
    wire::Deliver {
        records: all.iter().flat_map(|deliver| deliver.records.clone()).collect(),
        batches: all.iter().flat_map(|deliver| deliver.batches.clone()).collect(),
    }
}

fn watches(s: &mut Cases) {
    s.add("volume/watch/1023-batches-behind-a-late-one", "FEED-7", |t| {
        let feed = Feed::new(t)?;
        feed.beat(DAY)?;
        let all: Vec<wire::Deliver> = (0..MAX_AHEAD).map(|_| feed.next(WITHIN, &[])).collect();
        for part in all[1..].chunks(MAX_BATCHES).chain([&all[..1]]) {
            t.results(feed.relay, joined(part))?;
        }
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    })
    .tick();
    for (name, relays, tags) in [("128-relays", WATCHES, 1), ("300-tags", 1, 300)] {
        s.add(format!("volume/watch/{name}"), "FEED-7", move |t| {
            t.allow_many_connections()?;
            let first = Feed::new(t)?;
            let tags: Vec<Tag> = (1..tags).map(|_| t.tag()).chain([first.tag]).collect();
            for tags in tags.chunks(64) {
                t.app().follow("subscribe", &tags.iter().map(Tag::as_str).collect::<Vec<_>>())?;
            }
            let mut feeds = Vec::new();
            for relay in (0..relays).map(|_| t.extra(None)) {
                feeds.extend(tags.iter().map(|tag| (relay, tag.clone())));
            }
            let beat = |(relay, tag): &(Who, Tag)| Feed::of(t, *relay, tag).next(WITHIN, &[]);
            for part in feeds.iter().map(beat).collect::<Vec<_>>().chunks(MAX_BATCHES) {
                t.results(Visitor, joined(part))?;
            }
            t.jump_to(t.now() + WITHIN + wait(NO_GROUP))?;
            crate::contents::soon_none(t, 2, "silent feeds without a `missed`", || {
                let asked = t.seen(|seen| match &seen.request {
                    Request::Missed(missed) => Some((seen.to, missed.tag.clone())),
                    _ => None,
                });
                let left = feeds.iter().filter(|feed| !asked.contains(feed));
                Ok(left.map(|(relay, tag)| format!("#{tag} at {relay:?}")).collect())
            })
        })
        .tick();
    }
}

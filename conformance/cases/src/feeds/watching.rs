//! The follower: when it sends `missed`, and for what.

use super::group::Group;
use super::scripted::{Feed, NO_GROUP, WITHIN, wait};
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    let mut add = |name: &str, script: fn(Feed, Millis) -> Check| {
        let id = format!("feed/follower/{name}");
        s.add(id, "FEED-7", move |t| script(Feed::new(t)?, wait(NO_GROUP))).tick();
    };
    asking(&mut add);
    ending(&mut add);
    for depth in [1, 3] {
        s.add(format!("feed/follower/asks/sooner-at-depth-{depth}"), "FEED-7", move |t| {
            let group = Group::at_depth(t, depth)?;
            let last = group.feed.beat(WITHIN)?;
            let asked = group.feed.is_asked_at(t.now() + WITHIN + wait(depth), last);
            // A forwarder that has dropped its group waits as long as any follower.
            if asked.is_err() && group.is_dropped()? { Ok(()) } else { asked }
        })
        .tick();
    }
    s.add("feed/follower/asks/later-once-released", "FEED-7", |t| {
        let mut group = Group::at_depth(t, 1)?;
        group.take(1, &[])?;
        let last = group.feed.beat(WITHIN)?;
        group.feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), last)
    })
    .tick();
}

type Add<'a> = dyn FnMut(&str, fn(Feed, Millis) -> Check) + 'a;

fn asking(add: &mut Add) {
    add("asks/when-the-feed-falls-silent", |feed, wait| {
        feed.beat(WITHIN)?;
        feed.is_not_asked_before(feed.t.now() + WITHIN + wait)?;
        let last = feed.beat(3 * WITHIN)?;
        feed.is_asked_at(feed.t.now() + 3 * WITHIN + wait, last)
    });
    add("asks/when-a-later-batch-comes-first", |feed, wait| {
        let (first, due) = (feed.beat(DAY)?, feed.t.now());
        feed.skip(1);
        feed.beat(DAY)?;
        // Further batches do not put off the one that is due.
        feed.is_not_asked_before(due + wait / 2)?;
        feed.beat(DAY)?;
        feed.is_asked_at(due + wait, first)
    });
    add("asks/not-for-a-batch-that-was-overtaken", |feed, wait| {
        feed.beat(DAY)?;
        let overtaken = feed.next_post(DAY);
        let last = feed.beat(WITHIN)?;
        feed.is_not_asked_before(feed.t.now() + wait / 2)?;
        feed.send(&overtaken)?;
        feed.is_asked_at(feed.t.now() + WITHIN + wait, last)
    });
    add("asks/for-the-second-of-two-that-are-late", |feed, wait| {
        feed.beat(DAY)?;
        let late = feed.next_post(DAY);
        feed.skip(1);
        feed.beat(DAY)?;
        feed.send(&late)?;
        feed.is_asked_at(feed.t.now() + wait, late.batches[0].number)
    });
    add("asks/although-old-batches-come-again", |feed, wait| {
        let batches = [feed.next_post(DAY), feed.next_post(WITHIN)];
        let send = || batches.iter().try_for_each(|batch| feed.send(batch).map(drop));
        send()?;
        let time = feed.t.now() + WITHIN + wait;
        feed.is_not_asked_before(time - WITHIN)?;
        send()?;
        feed.is_asked_at(time, feed.number.get())
    });
    add("asks/again-after-it-was-answered", |feed, wait| {
        let first = feed.beat(WITHIN)?;
        feed.is_asked_at(feed.t.now() + WITHIN + wait, first)?;
        let second = feed.beat(WITHIN)?;
        feed.is_asked_at(feed.t.now() + WITHIN + wait, second)
    });
    add("asks/each-feed-by-its-own-watch", |feed, wait| {
        let others = [feed.of_another_relay(), feed.of_another_tag()?];
        let first = feed.beat(WITHIN)?;
        for other in &others {
            other.beat(DAY)?;
            other.beat(DAY)?;
        }
        feed.is_asked_at(feed.t.now() + WITHIN + wait, first)
    });
}

fn ending(add: &mut Add) {
    add("ends/with-the-last-batch", |feed, wait| {
        feed.beat(WITHIN)?;
        feed.beat(0)?;
        feed.is_not_asked_before(feed.t.now() + WITHIN + 2 * wait)
    });
    add("ends/not-before-it-has-all-batches", |feed, wait| {
        let first = feed.beat(DAY)?;
        let late = feed.next_post(DAY);
        feed.beat(0)?;
        feed.is_asked_at(feed.t.now() + wait, first)?;
        feed.send(&late)?;
        feed.is_watched(false).citing("FEED-10")
    });
}

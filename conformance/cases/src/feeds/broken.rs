//! The follower: a broken feed is a gap, and ends its watch.

use tagring_spec::limits::MAX_AHEAD;

use super::scripted::{Feed, NO_GROUP, WITHIN, wait};
use crate::gaps::missed;
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    for (name, act) in [("is-refused", Act::Refuse(Code::NotFound)), ("is-cut-off", Act::HangUp)] {
        s.add(format!("feed/broken/when-missed-{name}"), "FEED-8 SUB-7", move |t| {
            let feed = Feed::at_rest(t)?;
            t.on(&[], &[Op::Missed], "fail", act.clone());
            let first = feed.beat(WITHIN)?;
            let time = t.now() + WITHIN + wait(NO_GROUP);
            feed.is_not_asked_before(time - WITHIN)?;
            let post = missed(t, &feed.tag)?;
            feed.is_asked_at(time, first)?;
            is_a_gap(t, &post)?;
            feed.is_watched(false).citing("FEED-10")
        })
        .tick();
    }
    s.add("feed/broken/when-the-batch-does-not-follow", "FEED-8 SUB-7", |t| {
        let feed = Feed::at_rest(t)?;
        let first = feed.beat(WITHIN)?;
        let time = t.now() + WITHIN + wait(NO_GROUP);
        feed.is_asked_at(time, first)?;
        // The second wait starts no sooner than `missed` was due, and no later than it came.
        let (soonest, latest) = (time + wait(NO_GROUP), t.now() + wait(NO_GROUP));
        t.jump_to(soonest - 1 - t.with(|w| w.parameters.round_ms))?;
        t.round()?;
        feed.is_watched(true).citing("FEED-10")?;
        let post = missed(t, &feed.tag)?;
        t.jump_to(latest)?;
        is_a_gap(t, &post)?;
        feed.is_watched(false).citing("FEED-10")
    })
    .tick();
    s.add("feed/broken/by-a-batch-1025-ahead", "FEED-8 FEED-7 SUB-7", |t| {
        let feed = Feed::at_rest(t)?;
        feed.beat(DAY)?;
        let post = missed(t, &feed.tag)?;
        feed.skip(MAX_AHEAD);
        let (anew, due) = (feed.beat(WITHIN)?, t.now() + WITHIN);
        is_a_gap(t, &post)?;
        feed.is_asked_at(due + wait(NO_GROUP), anew)
    })
    .tick();
    s.add("feed/broken/not-by-a-batch-1024-ahead", "FEED-7", |t| {
        let feed = Feed::new(t)?;
        let first = feed.beat(DAY)?;
        feed.skip(MAX_AHEAD - 1);
        feed.beat(DAY)?;
        feed.is_asked_at(t.now() + wait(NO_GROUP), first)
    })
    .tick();
}

/// The holders alone have the post.
fn is_a_gap(t: &Rig, post: &[Record]) -> Check {
    t.within(10, "after the feed has broken, the events", events_of(post), || events(t))
}

//! The follower: catching up while it watches a feed.

use std::collections::BTreeMap;

use tagring_spec::digest::Have;

use super::scripted::Feed;
use crate::gaps::missed;
use crate::support::*;

/// The rounds for which a follower should leave a holder alone (FEED-9).
const QUIET: u64 = 256;
/// The rounds within which it has to catch up all the same (SUB-7).
const BOUND: u64 = 310;
/// How far the clock moves for each round, where fewer rounds cannot make a node fail.
const STRIDE: u64 = 8;

pub(super) fn cases(s: &mut Cases) {
    s.add("feed/catches-up/on-a-post-that-was-left-out", "SUB-7 FEED-9", |t| {
        let feed = just_caught_up(t)?;
        let post = missed(t, &feed.tag)?;
        t.within(BOUND, "the events", events_of(&post), || events(t))
    })
    .tick();
    s.add("feed/catches-up/as-before-once-the-feed-has-ended", "SUB-7", |t| {
        let feed = just_caught_up(t)?;
        feed.beat(0)?;
        t.rounds(2)?;
        let post = missed(t, &feed.tag)?;
        t.within(138, "the events", events_of(&post), || events(t))
    })
    .tick();
    s.add("feed/catches-up/seldom", "FEED-9", |t| {
        Feed::at_rest(t)?.beat(DAY)?;
        let round_ms = t.with(|w| w.parameters.round_ms);
        let mut last = BTreeMap::new();
        // Any shorter period shows twice within this.
        for round in (STRIDE..=2 * QUIET).step_by(STRIDE as usize) {
            t.forget();
            t.jump_to(t.now() + (STRIDE - 1) * round_ms)?;
            t.round()?;
            for holder in t.asked(|request| request.operation() == Op::Changes) {
                if let Some(before) = last.insert(holder, round).filter(|at| round - at < QUIET) {
                    let expected = format!("{QUIET} rounds between two `changes` to {holder:?}");
                    return fail(expected, format!("the time of {} rounds", round - before));
                }
            }
        }
        Ok(())
    })
    .tick();
    s.add("feed/catches-up/with-have", "FEED-9", |t| {
        let feed = Feed::at_rest(t)?;
        let mut had = posts(t, &feed.tag, 16);
        feed.send(&feed.next(DAY, &had))?;
        had[0] = t.revoke(&had[0], t.now());
        feed.send(&feed.next(DAY, &had[..1]))?;
        t.forget();
        let asked = || {
            t.seen(|seen| match &seen.request {
                Request::Changes(asked) if asked.selection.tag == feed.tag => Some(asked.clone()),
                _ => None,
            })
        };
        t.within(BOUND, "a holder is sent `changes`", true, || Ok(!asked().is_empty()))
            .citing("SUB-7")?;
        asked().iter().try_for_each(|changes| says_what_it_has(changes, &had))
    })
    .tick();
}

/// A follower with a watch, whose rest has begun since then.
fn just_caught_up<'a>(t: &'a Rig<'a>) -> Check<Feed<'a>> {
    let feed = Feed::at_rest(t)?;
    feed.beat(DAY)?;
    gap(t, &feed.tag)?;
    t.rounds(11)?;
    Ok(feed)
}

fn says_what_it_has(changes: &wire::Changes, had: &[Record]) -> Check {
    let Some(have) = changes.have.as_deref() else {
        return fail("`have` in `changes`, after 16 records in a day", "none");
    };
    let covered = had.iter().filter(|r| (have.since..have.until).contains(&r.version)).count();
    let expected = format!("in `changes`, a `have` that covers most of the {} records", had.len());
    ensure(2 * covered > had.len(), &expected, covered)?;
    let versions: Vec<_> = had.iter().map(|record| (record.id(), record.version)).collect();
    let expected = Have::of(have.since, have.until, have.digests.len(), &versions);
    for (part, (expected, came)) in expected.digests.iter().zip(&have.digests).enumerate() {
        if expected != came {
            let what = format!("in the `have` of `changes`, for part {part} counted from 0");
            return fail(format!("{what}: {}", json!(expected)), json!(came).to_string());
        }
    }
    Ok(())
}

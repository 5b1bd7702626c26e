//! Deliveries, calls and gaps in the middle of catching up.

use super::waits::Write;
use crate::contents::*;
use crate::gaps::at_rest;
use crate::passage::Passage;
use crate::records::Door::{Changes, Deliver};
use crate::records::by;
use crate::support::*;
use tagring_runner::rig::Point;

/// Without a point, the node waits for the document of the post's origin.
const WAITS: [(&str, Option<Point>); 3] = [
    ("at-a-lookup", Some(Point::LOOKUP)),
    ("at-a-page", Some(Point::CHANGES)),
    ("at-the-origins-document", None),
];

type Script = fn(&Rig, Record) -> Check;

const CONFLICTS: [(&str, &str, Script); 5] = [
    ("the-same-record", "SUB-7 SUB-5", |t, post| delivers(t, &post, post.clone())),
    ("a-higher-version", "SUB-7 SUB-5", |t, post| delivers(t, &post, t.revoke(&post, t.now()))),
    ("unsubscribing", "SUB-6 API-6", |t, post| calls(t, &post.tag, &["unsubscribe"])),
    ("subscribing-anew", "SUB-8 SUB-7", |t, post| {
        calls(t, &post.tag, &["unsubscribe", "subscribe"])
    }),
    ("another-gap", "SUB-7", another_gap),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for (wait, point) in WAITS {
        for (name, requirements, script) in CONFLICTS {
            s.add(format!("overlap/catch-up/{wait}/{name}"), requirements, move |t| {
                let post = t.post(&at_rest(t)?, t.now());
                t.round()?;
                t.idle()?;
                t.plant(&t.holders(Ring::Storage, &post.tag), std::slice::from_ref(&post));
                t.forget();
                match point {
                    Some(point) => t.hold_from(point, Act::Ideal),
                    None => t.hold_document(Author),
                }
                gap(t, &post.tag)?;
                script(t, post)
            })
            .tick();
        }
    }
}

fn delivers(t: &Rig, post: &Record, other: Record) -> Check {
    let (mut passage, write) = (Passage::new(Changes), Write::of(t, Deliver, 0, &[other]));
    passage.brought.push(post.clone());
    if let Some(http) = t.race_a_round(10, || write.call(t))? {
        write.is_taken(t, &mut passage, &http).citing("SUB-4")?;
    }
    t.round()?;
    passage.shows(t)
}

/// The post is from before the last of these calls, so it must make no event after them.
fn calls(t: &Rig, tag: &Tag, calls: &[&str]) -> Check {
    let mut before = Vec::new();
    let held = t.while_held(10, || {
        calls.iter().try_for_each(|call| t.app().follow(call, &[tag.as_str()]).map(drop))?;
        before = events(t)?;
        Ok(())
    })?;
    expect("within 10 rounds of a gap, it catches up", true, held).citing("SUB-7")?;
    let is_followed = calls.ends_with(&["subscribe"]);
    for restarts in [false, true] {
        if restarts { t.restart() } else { t.rounds(2) }?;
        let what = format!("events that it made after `{}`", calls[calls.len() - 1]);
        none(&what, &beyond(&events(t)?, &before))?;
        let what = "how many tags `GET /v1/subscriptions` lists";
        expect(what, usize::from(is_followed), t.app().subscriptions()?.len()).citing("API-6")?;
    }
    if is_followed {
        t.rounds(2)?;
        let new = [t.post(tag, t.now())];
        t.plant(&t.holders(Ring::Storage, tag), &new);
        gap(t, tag)?;
        soon_none(t, 10, "new posts without an event", || {
            Ok(beyond(&events_of(&new), &events(t)?))
        })
        .citing("SUB-7")?;
        same("the events", &[before, events_of(&new)].concat(), &events(t)?)?;
    }
    Ok(())
}

/// The pass that is under way began too early to close the second gap.
fn another_gap(t: &Rig, post: Record) -> Check {
    let mut passage = Passage::new(Changes);
    passage.brought.push(post.clone());
    t.while_held(10, || {
        t.briefly(|| t.asked(|request| request.operation() == Op::Changes).len() == 4)?;
        passage.bring(t, &[by(t, Visitor, &post)])
    })?;
    passage.shows(t)
}

//! The relay, after a `deliver` has failed.

use super::relay::{reaches, relayed, subscribers};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Relay]);
    for (name, act) in [("hangs-up", Act::HangUp), ("refuses", Act::Refuse(Code::Busy))] {
        s.add(format!("relay/delivers-again/to-one-that-{name}"), "RELAY-7", move |t| {
            let (subscriber, _, post) = missed(t, act.clone())?;
            (0..2).try_for_each(|_| {
                t.forget();
                let what = "the peers that are sent the post again";
                t.within(2, what, vec![subscriber], || Ok(t.recipients(Op::Deliver, &post)))
            })
        })
        .should()
        .tick();
    }
    s.add("relay/delivers-again/at-most-16-times", "RELAY-7", |t| {
        let (subscriber, _, post) = missed(t, Act::Refuse(Code::Busy))?;
        // A relay that tries every 2 rounds is past the limit by then.
        t.rounds(40)?;
        let carries = |request: &Request| {
            request.operation() == Op::Deliver && request.records().contains(&post)
        };
        let times =
            t.seen(|seen| (seen.to == subscriber && carries(&seen.request)).then_some(())).len();
        ensure(times <= 16, "at most 16 deliveries of the post", times)
    })
    .tick();
    for (name, expires) in [("an-unsubscription", false), ("the-lease", true)] {
        s.add(format!("relay/delivers-again/not-after-{name}"), "RELAY-5 RELAY-7", move |t| {
            let (_, lease, post) = missed(t, Act::Refuse(Code::Busy))?;
            if expires {
                t.forget();
                t.jump_to(lease.version + LEASE)?;
            } else {
                t.give(&[t.revoke(&lease, lease.version + 1)])?;
                t.idle()?;
                t.forget();
            }
            let what = "the peers that are sent the post again";
            t.throughout(3, what, NOBODY, || Ok(t.recipients(Op::Deliver, &post)))
        })
        .tick();
    }
}

/// Starts a relay whose one subscriber has failed to take a post. Gives it, its lease and the post.
fn missed(t: &Rig, act: Act) -> Check<(Who, Record, Record)> {
    t.member(3)?;
    let tag = t.tag();
    let (audience, mut leases) = subscribers(t, &tag, 1)?;
    t.on(&audience, &[Op::Deliver], "fail", act);
    let post = relayed(t, &tag)?;
    reaches(t, &post, &audience)?;
    Ok((audience[0], leases.remove(0), post))
}

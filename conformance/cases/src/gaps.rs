//! Each gap after which a subscriber has to catch up within the short bound.

use super::catching_up::{closes_the_gap, hides};
use super::leases::in_force;
use super::records::by;
use super::support::*;

/// By then a subscriber has done all that an earlier gap asked of it.
const CAUGHT_UP: u64 = 11;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("gap/a-start", "SUB-7", |t| {
        let missed = missed(t, &at_rest(t)?)?;
        t.restart()?;
        closes_the_gap(t, &missed)
    });
    s.add("gap/first-in-force", "SUB-7", |t| {
        t.client(5)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        comes_into_force(t, &tag)
    });
    s.add("gap/in-force-after-a-lapse", "SUB-7", |t| {
        let tag = at_rest(t)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.jump_to(t.now() + LEASE)?;
        comes_into_force(t, &tag)
    })
    .tick();
    s.add("gap/an-outage", "SUB-7", |t| {
        let tag = at_rest(t)?;
        t.down(&peers(1..=5));
        let missed = missed(t, &tag)?;
        // A quiet client notices neither the outage nor its end, so its application keeps it asking.
        (0..3).try_for_each(|_| t.app().lookup(Id::ZERO).and_then(|_| t.round()))?;
        t.up(&peers(1..=5));
        t.app().lookup(Id::ZERO)?;
        closes_the_gap(t, &missed)
    });
    type Spoil = fn(&Rig, Who, Record) -> Record;
    let refusals: [(Code, &str, Spoil); 3] = [
        (Code::FromFuture, "REC-6", |t, _, post| t.reissue(&post, t.now() + DAY)),
        (Code::UnknownKey, "REC-7", |t, _, post| signed_with(t, &post, &other_key())),
        (Code::Unconfirmed, "REC-10", |t, origin, post| {
            t.down(&[origin]);
            post
        }),
    ];
    for (code, demanded_by, spoil) in refusals {
        let name = code.as_str().replace('_', "-");
        s.add(format!("gap/a-delivery-refused-as-{name}"), "SUB-7", move |t| {
            let (missed, origin) = (missed(t, &at_rest(t)?)?, t.extra(None));
            let spoiled = [spoil(t, origin, by(t, origin, &missed[0]))];
            expect("the results", vec![Refused(code)], t.deliver(&spoiled)?).citing(demanded_by)?;
            closes_the_gap(t, &missed)
        });
    }
    s.add("gap/a-record-refused-in-catching-up", "SUB-7", |t| {
        let (tag, origin) = (at_rest(t)?, t.extra(None));
        let holders = t.holders(Ring::Storage, &tag);
        t.down(&[origin]);
        let unknown = [by(t, origin, &t.post(&tag, t.now()))];
        t.plant(&holders, &unknown);
        // A post that comes just after a holder has answered is there by the time of the refusal.
        let late = [t.post(&tag, t.now())];
        let post = late[0].clone();
        let act = Act::then(move |w, who| w.party(who).store.merge(&post));
        t.on(&holders, &[Op::Changes], "get another post once they have answered", act);
        t.forget();
        gap(t, &tag)?;
        t.within(10, "a holder is asked", true, || Ok(is_catching_up(t)))?;
        let closed = closes_the_gap(t, &late);
        hides(t, &unknown).and(closed)
    });
    for (name, operation) in [("changes", Op::Changes), ("lookup", Op::Neighbours)] {
        s.add(format!("gap/a-failed-{name}"), "SUB-7", move |t| {
            let tag = at_rest(t)?;
            let holder = &t.holders(Ring::Storage, &tag)[2..3];
            // A lookup fails only if no owner answers. Other requests succeed, so this is no outage.
            let failing = if operation == Op::Changes { holder } else { &[] };
            t.on(failing, &[operation], "hang up", Act::HangUp);
            let missed = [t.post(&tag, t.now())];
            t.plant(holder, &missed);
            gap(t, &tag)?;
            t.rounds(CAUGHT_UP)?;
            t.behave();
            closes_the_gap(t, &missed)
        });
    }
}

/// Starts a subscriber, and waits until it has no gap left to close.
pub(super) fn at_rest(t: &Rig) -> Check<Tag> {
    let tag = follower(t)?;
    t.within(3, "in_force", vec![true], || in_force(t)).citing("SUB-1")?;
    t.rounds(CAUGHT_UP).map(|()| tag)
}

/// A new post that the holders have, and that no relay delivers.
pub(super) fn missed(t: &Rig, tag: &Tag) -> Check<[Record; 1]> {
    t.idle()?;
    let post = [t.post(tag, t.now())];
    t.plant(&t.holders(Ring::Storage, tag), &post);
    Ok(post)
}

fn is_catching_up(t: &Rig) -> bool {
    !t.asked(|request| request.operation() == Op::Changes).is_empty()
}

/// The relays have refused the subscription so far.
fn comes_into_force(t: &Rig, tag: &Tag) -> Check {
    t.rounds(CAUGHT_UP)?;
    let missed = missed(t, tag)?;
    t.behave();
    t.within(64, "in_force", vec![true], || in_force(t)).citing("SUB-1")?;
    closes_the_gap(t, &missed)
}

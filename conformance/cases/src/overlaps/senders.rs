//! Two requests that compete for a nonce, a domain, the predecessor's place or an entry.

use tagring_spec::RosterEntry;

use super::waits::Wait;
use crate::contents::Words;
use crate::entries::{FIRST_READING, stranger};
use crate::identity::{from_anyone, impostor_of};
use crate::records::Door;
use crate::support::*;
use tagring_runner::rig::{Point, Signed};
use tagring_runner::world::Http;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[]);
    s.add("overlap/replay/at-the-senders-document", "SIG-5", |t| {
        let errand = Errand::new(t)?;
        t.hold_document(errand.from);
        is_taken_once(t, &errand.draft(t).signed())
    });
    s.add("overlap/pin/at-the-senders-document", "NET-2", |t| {
        let first = Errand::new(t)?.from;
        let second = impostor_of(t, first);
        t.hold_document(first);
        let race = t.race(t.call(first, from_anyone(t)), t.call(second, from_anyone(t)))?;
        let both = "two requests that name one domain with two URLs";
        let (winner, loser) = match one_is_refused(both, &race.slow, &race.fast, Code::BadIdentity)?
        {
            true => (second, first),
            false => (first, second),
        };
        refused(&t.send(loser, from_anyone(t))?, &[Code::BadIdentity])?;
        t.ask::<Value>(winner, from_anyone(t)).map(drop)
    });
    for door in [Door::Store(Ring::Storage), Door::Deliver] {
        s.needs(&[door.profile()]);
        s.add(format!("overlap/replay/{}/at-a-later-record", door.name()), "SIG-5", move |t| {
            let (_, tag) = Wait::Later.stage(t, door)?;
            let write = Wait::Later.slow(t, door, 0, &[door.record(t, &tag)])?;
            is_taken_once(t, &t.draft(write.from, write.request).signed())
        });
    }
    s.needs(&[Profile::Ring]);
    notifiers(s);
    s.needs(&[Profile::Roster]);
    entries(s);
    s.needs(&[]);
    s.add("overlap/tick/waits-for-a-request-in-flight", "MSG-7", |t| {
        let errand = Errand::new(t)?;
        t.idle()?;
        t.hold_document(errand.from);
        let pending = t.begin(t.call(errand.from, errand.request.clone()));
        if t.waits(&pending)? {
            t.tick_waits()?;
        }
        t.reply::<Value>(&errand.request, &t.outcome(pending)?).map(drop)
    })
    .tick();
}

/// Checks that one of two requests is taken and the other refused. Gives whether that is the first.
fn one_is_refused(both: &str, first: &Http, second: &Http, code: Code) -> Check<bool> {
    if first.status == 200 && second.status == 200 {
        return fail(format!("`{code}` for one of {both}"), "status 200 for both");
    }
    let (taken, other) = if first.status == 200 { (first, second) } else { (second, first) };
    let expected = format!("status 200 for one of {both}");
    ensure(taken.status == 200, &expected, Words(taken.to_string())).citing("SIG-6")?;
    refused(other, &[code]).map(|_| first.status != 200)
}

fn is_taken_once(t: &Rig, signed: &Signed) -> Check {
    let race = t.race(t.call_signed(signed), t.call_signed(signed))?;
    one_is_refused("two copies of a request", &race.slow, &race.fast, Code::Replayed)?;
    refused(&t.transmit(signed)?, &[Code::Replayed]).map(drop)
}

fn notifiers(s: &mut Cases) {
    for (name, slow) in [("a-closer-one", 0), ("a-farther-one", 1)] {
        s.add(format!("overlap/notify/at-the-senders-document/{name}"), "RING-13", move |t| {
            t.member(2)?;
            let farther = t.between(P(2), Node);
            let both = [farther, t.between(farther, Node)];
            let notify = |who| t.call(who, t.notify_from(who, t.ring()));
            t.hold_document(both[slow]);
            t.race(notify(both[slow]), notify(both[1 - slow]))?;
            expect("the predecessor", Some(both[1]), t.view()?.predecessor)
        });
    }
    s.add("overlap/stabilise/at-a-notify/an-alert", "RING-3 RING-11", |t| {
        t.member(3)?;
        t.idle()?;
        t.hold(Point::NOTIFY, Act::Ideal);
        let (newcomer, mut adopted) = (t.between(Node, P(1)), false);
        t.while_held(2, || {
            t.list(newcomer);
            // A node may stabilise at once, and the late reply must then not undo that.
            t.alert()?;
            t.briefly(|| t.asked(|request| request.operation() == Op::Notify).contains(&newcomer))?;
            adopted = t.successor()? == Some(newcomer);
            Ok(())
        })?;
        let bound = if adopted { 0 } else { 2 };
        t.within(bound, "the first successor", Some(newcomer), || t.successor())
    })
    .tick();
}

fn entries(s: &mut Cases) {
    for (name, slow) in [("a-higher-version", 0), ("a-lower-version", 1)] {
        for (way, by_a_partner) in [("at-its-check", true), ("at-the-senders-document", false)] {
            s.add(format!("overlap/entry/{way}/{name}"), "ROSTER-2 ROSTER-4", move |t| {
                t.lay_out(2);
                let who = stranger(t);
                let both = [1, 0].map(|age| t.with(|w| w.entry(who, w.now() - age)));
                let introduce = |entry: &RosterEntry| {
                    let entry = Some(Box::new(entry.clone()));
                    t.call(who, wire::RosterRequest { since: 0, entry })
                };
                t.enter(&[P(1)], if by_a_partner { &both[slow..=slow] } else { &[] });
                t.hold_document(who);
                t.start(&[], &[P(1)])?;
                if !by_a_partner {
                    t.race(introduce(&both[slow]), introduce(&both[1 - slow]))?;
                } else if t.race_a_round(FIRST_READING, || introduce(&both[1 - slow]))?.is_none() {
                    return fail("that it checks its seed's entry", "no request for the document");
                }
                t.takes(2, &both[1..])?;
                let what = "the entries that its roster lacks";
                t.throughout(2, what, Vec::new(), || t.untaken(&both[1..]))
            })
            .tick();
        }
    }
}

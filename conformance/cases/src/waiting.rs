//! Waiting for peers: timeouts, and answering others meanwhile.

use super::records::Door;
use super::support::*;

/// A timeout that a case can afford to wait for, and a delay far beyond it.
const SHORT_TIMEOUT: Millis = 400;
const TOO_LATE: Millis = 4000;
/// A timeout whose multiples a busy machine can still tell apart, and how much sooner than the
/// next multiple a late reply comes.
const EXACT_TIMEOUT: Millis = 2000;
const SPARE: Millis = 200;

pub(super) fn cases(s: &mut Cases) {
    overlapping(s);
    waiting(s);
}

/// A node that serves one request at a time answers the second only when the first has timed out.
fn overlapping(s: &mut Cases) {
    s.needs(&[]);
    s.add("message/answers-while-it-reads-a-document", "MSG-7", |t| {
        let errand = Errand::new(t)?;
        t.hold_document(errand.from);
        let others = || {
            t.document()?;
            if t.bench.claims(Profile::Ring) {
                t.view().map(drop)
            } else {
                t.deliver(&[]).map(drop)
            }
        };
        t.ask_while::<Value>(errand.from, errand.request.clone(), others).map(drop)
    });
    for door in [Door::Store(Ring::Relay), Door::Store(Ring::Storage), Door::Deliver] {
        s.needs(&[door.profile()]);
        s.add(
            format!("message/overlapping-batches/{}", door.name()),
            "MSG-7 STORE-1 SUB-4",
            move |t| {
                let (tag, slow) = (door.open(t)?, t.extra(None));
                let [first, forged] = [(); 2].map(|()| door.record(t, &tag));
                let records = vec![first.clone(), super::records::by(t, slow, &first)];
                let request: Request = match door {
                    Door::Deliver => wire::Deliver::from(records).into(),
                    _ => t.store_request(&records, &[]).into(),
                };
                t.hold_document(slow);
                let forged = [signed_with(t, &forged, &other_key())];
                let reply: wire::Results = t.ask_while(Visitor, request, || {
                    door.pass(t, &forged, &[Refused(Code::UnknownKey)])
                })?;
                expect("the results of the first batch", vec![Taken; 2], reply.results)
            },
        );
    }
}

fn waiting(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("message/client-answers-while-it-waits", "MSG-7", |t| {
        let tag = follower(t)?;
        t.idle()?;
        let key = t.id(P(3));
        t.rule(
            "the peers hold back a lookup",
            Act::Ideal.held(),
            move |_, request| matches!(request, Request::Lookup(lookup) if lookup.key == key),
        );
        let owners = t.app().owners(&[key], || {
            t.app().status()?;
            expect("the results of `deliver`", vec![Taken], t.deliver(&[t.post(&tag, t.now())])?)
        })?;
        expect("the owner, since the reply came before the timeout", peers([3]), owners)
    });
    s.add("message/slow-reply-counts", "MSG-8", |t| {
        t.client(3)?;
        t.on(&[], &[Op::Lookup], "take 300 ms", Act::Ideal.after(300));
        expect("the owner", P(2), t.app().owner(t.id(P(2)))?)
    });
    for (name, act) in
        [("late-reply", Act::Ideal.after(TOO_LATE)), ("unfinished-reply", Act::Stall)]
    {
        s.add(format!("message/{name}-fails"), "MSG-8", move |t| {
            t.with(|w| w.parameters.timeout_ms = SHORT_TIMEOUT);
            t.client(3)?;
            t.on(&[], &[Op::Lookup], "are far slower than the timeout", act.clone());
            refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable]).map(drop)
        });
    }
    s.add("message/reply-within-two-timeouts-fails", "MSG-8", |t| {
        t.with(|w| w.parameters.timeout_ms = EXACT_TIMEOUT);
        t.client(1)?;
        let act = Act::Ideal.after(2 * EXACT_TIMEOUT - SPARE);
        t.on(&[], &[Op::Lookup], "take nearly two timeouts", act);
        refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable]).map(drop)
    });
    s.add("message/relay-within-four-timeouts-fails", "MSG-8 PUB-2", |t| {
        t.with(|w| w.parameters.timeout_ms = EXACT_TIMEOUT);
        t.client(2)?;
        let tag = t.tag();
        let relays = t.holders(Ring::Relay, &tag);
        let act = Act::Ideal.after(4 * EXACT_TIMEOUT - SPARE);
        t.on(&relays[..1], &[Op::Publish], "take nearly four timeouts", act);
        super::outbox::publish(t, &tag)?;
        t.within(2, "the second relay is tried", true, || {
            Ok(super::outbox::relays_tried(t).contains(&relays[1]))
        })
    });
    s.needs(&[Profile::Ring]);
    s.add("message/member-answers-while-it-waits", "MSG-7", |t| {
        t.member(3)?;
        t.on(&[P(1)], &[Op::Notify], "hold back the reply", Act::Ideal.held());
        let held = t.while_held(2, || {
            t.referral(Id::ZERO)?;
            t.notify(P(3))?;
            t.app().status().map(drop)
        })?;
        expect("within 2 rounds, the successor is notified", true, held).citing("RING-9")?;
        expect("the successor, whose reply came before the timeout", Some(P(1)), t.successor()?)
    })
    .tick();
    s.add("message/silent-successor-fails", "MSG-8 RING-10 RING-3", |t| {
        t.with(|w| w.parameters.timeout_ms = SHORT_TIMEOUT);
        t.lay_out(3);
        t.start(&t.rings, &[P(3)])?;
        // So short a timeout may also hit a sound peer on a busy machine, hence the spare rounds.
        t.within(20, "the first successor", Some(P(1)), || t.successor()).citing("RING-7")?;
        t.with(|w| w.party(P(1)).listed.clear());
        t.on(&[P(1)], UPKEEP, "are far slower than the timeout", Act::Ideal.after(TOO_LATE));
        t.within(3, "p1 is the first successor", false, || Ok(t.successor()? == Some(P(1))))
    });
}

//! A position's neighbours change while it waits in its upkeep.

use crate::support::*;
use tagring_runner::rig::Point;

const FAILS: Act = Act::Refuse(Code::Busy);

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    predecessors(s);
    for (name, point, act) in
        [("a-notify-that-fails", Point::NOTIFY, FAILS), ("a-lookup", Point::LOOKUP, Act::Ideal)]
    {
        s.add(format!("overlap/stabilise/at-{name}/an-alert"), "RING-3 RING-11", move |t| {
            t.member(3)?;
            t.rounds(3)?;
            t.hold(point, act.clone());
            let (newcomer, mut adopted) = (t.between(Node, P(1)), false);
            let held = t.while_held(4, || {
                t.list(newcomer);
                t.alert()?;
                t.briefly(|| {
                    t.asked(|request| request.operation() == Op::Notify).contains(&newcomer)
                })?;
                adopted = t.successor()? == Some(newcomer);
                Ok(())
            })?;
            // After the failure it has to find p1 again, and then the newcomer.
            let bound = if adopted { 0 } else { 6 };
            let expected = if held { newcomer } else { P(1) };
            t.within(bound, "the first successor", Some(expected), || t.successor())
        })
        .tick();
    }
    for point in [Point::LOOKUP, Point::NOTIFY] {
        s.add(format!("overlap/join/at-{}/requests", point.name), "RING-8 RING-18", move |t| {
            t.after(tagring_runner::prerequisites::JOINS)?;
            t.lay_out(3);
            t.hold_from(point, Act::Ideal);
            t.start(&t.rings, &[P(2)])?;
            let ring = t.ring();
            let is_out = || {
                let requests: [Request; 3] = [
                    wire::Lookup { ring, key: Id::ZERO }.into(),
                    wire::Neighbours { ring, to: t.id(Node) }.into(),
                    t.notify_from(P(3), ring).into(),
                ];
                let is_refused = |request| refused(&t.send(P(3), request)?, &[Code::NotMember]);
                requests.into_iter().try_for_each(|request| is_refused(request).map(drop))
            };
            t.while_held(3, is_out)?;
            t.release();
            t.joined()
        })
        .tick();
    }
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        for point in
            [Point::first("a-step-back", &[Op::Neighbours]), Point::first("an-alert", &[Op::Alert])]
        {
            let id = format!("overlap/alert/{ring}/at-{}/a-closer-predecessor", point.name);
            s.add(id, "REPAIR-8", move |t| {
                t.member(6)?;
                t.rounds(3)?;
                t.no_notifies();
                let first = t.between(P(6), Node);
                let second = t.between(first, Node);
                t.hold(point, Act::Ideal);
                t.list(first);
                t.notify(first)?;
                let held = t.while_held(2, || {
                    t.list(second);
                    t.notify(second).map(drop)
                })?;
                t.within(2, "its newest predecessor is sent an `alert`", held, || {
                    Ok(t.asked(|request| request.operation() == Op::Alert).contains(&second))
                })
            })
            .tick();
        }
    }
}

fn predecessors(s: &mut Cases) {
    for (name, operation, act) in [
        ("its-check", Op::Neighbours, Act::Ideal),
        ("its-check-that-fails", Op::Neighbours, FAILS),
        ("a-notify-that-fails", Op::Notify, FAILS),
        ("a-lookup-that-fails", Op::Lookup, FAILS),
    ] {
        s.add(format!("overlap/predecessor/at-{name}/a-closer-one"), "RING-13 RING-4", move |t| {
            t.member(10)?;
            t.no_notifies();
            let mut last = P(10);
            // A new predecessor is asked for other reasons too, so the check comes after a rest.
            for rest in [4, 3, 1] {
                t.rounds(rest)?;
                let closer = t.between(last, Node);
                let asked = if operation == Op::Neighbours { vec![last] } else { Vec::new() };
                t.on(&asked, &[operation], "hold back the reply", act.clone().held());
                if !t.while_held(3, || t.notify(closer).map(drop))? {
                    t.release();
                    t.notify(closer)?;
                }
                expect("the predecessor", Some(closer), t.view()?.predecessor)?;
                expect("the predecessor in the reply", Some(closer), t.notify(P(9))?.predecessor)?;
                last = closer;
            }
            Ok(())
        })
        .tick();
    }
}

//! The predecessor, and requests for a position that the node does not have.

use super::support::*;
use tagring_runner::rig::TURN;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    notifiers(s);
    failures(s);
    s.add("ring/not-member/at-another-id", "RING-4 MSG-5", |t| {
        t.member(2)?;
        let (ring, to, newcomer) = (t.ring(), t.id(Node) + Id::ONE, t.between(P(2), Node));
        refused(&t.send(Visitor, wire::Neighbours { ring, to })?, &[Code::NotMember])?;
        refused(
            &t.send(newcomer, wire::Notify { to, ..t.notify_from(newcomer, ring) })?,
            &[Code::NotMember],
        )?;
        expect("the predecessor", Some(P(2)), predecessor(t)?).citing("MSG-5")
    });
    s.add("ring/not-member/on-the-other-ring", "RING-4 LOOK-1 RING-5", |t| {
        t.member(2)?;
        let ring = if t.ring() == Ring::Relay { Ring::Storage } else { Ring::Relay };
        refused(&t.send(Visitor, wire::Neighbours { ring, to: t.id(Node) })?, &[Code::NotMember])?;
        refused(&t.send(P(2), t.notify_from(P(2), ring))?, &[Code::NotMember])?;
        let lookup = t.send(Visitor, wire::Lookup { ring, key: Id::ZERO })?;
        refused(&lookup, &[Code::NotMember]).map(drop).citing("LOOK-1")
    });
}

fn predecessor(t: &Rig) -> Check<Option<Who>> {
    Ok(t.view()?.predecessor)
}

fn notifiers(s: &mut Cases) {
    s.add("ring/rectify/takes-any-notifier-at-first", "RING-13 RING-4", |t| {
        t.no_notifies();
        t.member(4)?;
        let view = View { predecessor: Some(P(2)), successors: peers(1..=4) };
        expect("the reply to `notify`", view.clone(), t.notify(P(2))?)?;
        expect("the neighbours", view, t.view()?)
    });
    for (name, slot) in [("", TURN / 2), ("-across-zero", TURN / 50)] {
        s.add(format!("ring/rectify/takes-a-closer-notifier{name}"), "RING-13 RING-1", move |t| {
            t.lay_out_from(slot, 3);
            t.join(&[P(2)])?;
            let closer = t.between(P(3), Node);
            expect("the predecessor in the reply", Some(closer), t.notify(closer)?.predecessor)?;
            t.throughout(2, "the predecessor", Some(closer), || predecessor(t))
        });
        s.add(
            format!("ring/rectify/keeps-out-a-farther-notifier{name}"),
            "RING-13 RING-1",
            move |t| {
                t.lay_out_from(slot, 3);
                t.join(&[P(2)])?;
                t.no_notifies();
                for farther in [P(1), P(2), t.between(Node, P(1))] {
                    expect(
                        "the predecessor in the reply",
                        Some(P(3)),
                        t.notify(farther)?.predecessor,
                    )?;
                }
                t.throughout(4, "the predecessor", Some(P(3)), || predecessor(t))
            },
        );
    }
    s.add("ring/rectify/tells-apart-two-of-one-slot", "RING-13 ID-1", |t| {
        t.member(2)?;
        t.no_notifies();
        let twins = (0..4).map(|_| t.extra(Some((t.peer(P(2)).address, 0))));
        let mut closest = P(2);
        for twin in twins.collect::<Vec<_>>() {
            closest = if t.id(twin) > t.id(closest) { twin } else { closest };
            expect("the predecessor in the reply", Some(closest), t.notify(twin)?.predecessor)?;
        }
        Ok(())
    });
    s.add("ring/rectify/ignores-its-own-id", "RING-13 RING-2", |t| {
        t.no_notifies();
        t.member(2)?;
        t.send(Node, t.notify_from(Node, t.ring()))?;
        expect("the neighbours", View { predecessor: None, successors: peers(1..=2) }, t.view()?)
    });
    s.add("ring/rectify/predecessor-moves-within-its-net", "RING-13 RING-4", |t| {
        t.member(2)?;
        t.no_notifies();
        t.jump_to(t.now() + 2 * HOUR)?;
        let address = neighbouring_address(t, P(2), 9);
        t.note(format!("p2 moves to {address}, and keeps its ID"));
        t.with(|w| w.add(P(2), None, Some((address, 0))));
        expect("the predecessor in the reply", Some(P(2)), t.notify(P(2))?.predecessor)
    })
    .tick();
}

fn failures(s: &mut Cases) {
    for (name, act) in [("dead", Act::HangUp), ("departed", Act::Refuse(Code::NotMember))] {
        s.add(format!("ring/rectify/forgets-a-{name}-predecessor"), "RING-14 RING-13", move |t| {
            t.member(10)?;
            t.no_notifies();
            t.on(&[P(10)], Op::ALL, "fail", act.clone());
            t.within(3, "the predecessor", None, || predecessor(t))?;
            expect("the predecessor in the reply", Some(P(9)), t.notify(P(9))?.predecessor)
                .citing("RING-13")
        });
    }
    s.add("ring/rectify/late-failure-spares-a-newer-predecessor", "RING-13", |t| {
        t.member(10)?;
        t.no_notifies();
        let closer = t.between(P(10), Node);
        t.on(&[P(10)], &[Op::Neighbours], "fail, but late", Act::Refuse(Code::Busy).held());
        let held = t.while_held(3, || t.notify(closer).map(drop))?;
        expect("within 3 rounds, the predecessor is asked", true, held).citing("RING-14")?;
        expect("the predecessor", Some(closer), predecessor(t)?)
    })
    .tick();
    s.add("ring/rectify/late-reply-spares-a-newer-predecessor", "RING-13", |t| {
        t.member(3)?;
        t.no_notifies();
        let closer = t.between(P(3), Node);
        t.on(&[], UPKEEP, "hold back the reply", Act::Ideal.held());
        let held = t.while_held(2, || t.notify(closer).map(drop))?;
        expect("within 2 rounds, a neighbour is asked", true, held).citing("RING-9")?;
        expect("the predecessor", Some(closer), predecessor(t)?)
    })
    .tick();
}

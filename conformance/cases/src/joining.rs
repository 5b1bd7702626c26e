//! Founding and joining a ring, coming back to it, and merging with another.

use super::support::*;
use tagring_runner::rig::TURN;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    founding(s);
    joining(s);
    self_lookups(s);
    memory(s);
}

/// Starts the node as the only member.
pub(super) fn found(t: &Rig) -> Check {
    t.lay_out(0);
    t.start(&t.rings, &[])?;
    t.within(1, "the node has joined", true, || is_joined(t)).citing("RING-6")
}

fn is_joined(t: &Rig) -> Check<bool> {
    Ok(t.app().status()?.positions.iter().any(|at| at.ring == t.ring() && at.joined))
}

fn founding(s: &mut Cases) {
    let alone = || View { predecessor: None, successors: NOBODY };
    s.add("ring/found/alone", "RING-6 RING-4", move |t| {
        found(t)?;
        t.throughout(3, "the neighbours", alone(), || t.view())
    });
    s.add("ring/found/own-url-is-no-contact", "RING-6", move |t| {
        t.lay_out(0);
        t.start(&t.rings, &[Node])?;
        t.within(1, "the node has joined", true, || is_joined(t))?;
        expect("the neighbours", alone(), t.view()?)
    });
    s.add("ring/found/again-after-a-restart", "RING-6", |t| {
        found(t)?;
        t.restart()?;
        t.within(1, "the node has joined", true, || is_joined(t))
    });
    s.add("ring/found/takes-in-a-second-node", "RING-12 RING-1 RING-13", |t| {
        found(t)?;
        let second = t.between(Node, Node);
        t.list(second);
        expect("the predecessor", Some(second), t.notify(second)?.predecessor).citing("RING-13")?;
        t.within(2, "the list", vec![second], || Ok(t.view()?.successors))?;
        t.throughout(2, "the neighbours", t.ideal_view(t.ring()), || t.view())
    });
    s.add("ring/found/not-with-seeds", "RING-8 RING-4 LOOK-1", |t| {
        t.lay_out(2);
        t.down(&peers(1..=1));
        t.start(&t.rings, &[P(1)])?;
        let (ring, to) = (t.ring(), t.id(Node));
        let stays_out = || {
            let requests: [Request; 3] = [
                wire::Lookup { ring, key: to }.into(),
                wire::Neighbours { ring, to }.into(),
                t.notify_from(P(2), ring).into(),
            ];
            for request in requests {
                refused(&t.send(P(2), request)?, &[Code::NotMember])?;
            }
            is_joined(t)
        };
        t.throughout(5, "the node has joined", false, stays_out)?;
        t.restart()?;
        t.throughout(3, "the node has joined", false, stays_out)
    });
}

fn joining(s: &mut Cases) {
    let layouts = [
        ("one-member", 1, 1, None),
        ("two-members", 2, 2, None),
        ("through-its-successor", 6, 1, None),
        ("through-its-predecessor", 6, 6, None),
        ("over-many-hops", 24, 2, None),
        ("with-the-lowest-id", 5, 3, Some(0)),
        ("with-the-highest-id", 5, 3, Some(TURN - TURN / 1000)),
    ];
    for (name, count, seed, slot) in layouts {
        s.add(format!("ring/join/{name}"), "RING-7 RING-2 RING-1", move |t| {
            t.with(|w| w.parameters.successors = 4);
            slot.map_or_else(|| t.lay_out(count), |slot| t.lay_out_from(slot, count));
            t.join(&[P(seed)])?;
            let notified = t.asked(|request| request.operation() == Op::Notify);
            ensure(notified.contains(&P(1)), "a notify to the successor, p1", notified)?;
            expect("the list", t.ideal_view(t.ring()).successors, t.view()?.successors)
                .citing("RING-2")
        });
    }
    s.add("ring/join/predecessor-is-unknown-until-notified", "RING-4 RING-13", |t| {
        t.no_notifies();
        t.member(4)?;
        t.throughout(2, "the predecessor", None, || Ok(t.view()?.predecessor))
    });
    for (name, rounds) in [("seed-comes-up-later", 2), ("after-many-failures", 70)] {
        let case = s.add(format!("ring/join/{name}"), "RING-7", move |t| {
            t.lay_out(3);
            t.down(&[P(2)]);
            t.start(&t.rings, &[P(2)])?;
            t.rounds(rounds)?;
            t.up(&[P(2)]);
            t.joined()
        });
        case.needs_tick = rounds > 10;
    }
    s.add("ring/join/seed-joins-later", "RING-7 RING-8", |t| {
        t.lay_out(3);
        t.on(&[P(2)], &[Op::Lookup], "are not members", Act::Refuse(Code::NotMember));
        t.start(&t.rings, &[P(2)])?;
        t.throughout(2, "the node has joined", false, || is_joined(t)).citing("RING-8")?;
        t.behave();
        t.joined()
    });
    s.add("ring/join/one-live-seed-of-sixteen", "RING-7 LOOK-6", |t| {
        t.lay_out(3);
        let mut seeds: Vec<Who> = (0..15).map(|_| t.extra(None)).collect();
        t.down(&seeds);
        seeds.insert(9, P(2));
        t.join(&seeds)
    });
    s.add("ring/join/past-a-dead-successor", "RING-7", |t| {
        t.lay_out(4);
        t.down(&[P(1)]);
        t.join(&[P(3)])
    });
    s.add("ring/join/only-at-an-entrance", "RING-18 RING-7", |t| {
        t.with(|w| w.parameters.successors = 4);
        t.lay_out(8);
        t.down(&peers(1..=4));
        t.start(&t.rings, &[P(6)])?;
        waits_for_an_entrance(t)
    });
    s.add("ring/join/only-at-an-entrance-after-a-crash", "RING-18 RING-7", |t| {
        t.with(|w| w.parameters.successors = 4);
        t.member(8)?;
        t.no_notifies();
        t.crash(Node);
        t.down(&peers(1..=4));
        t.restart()?;
        waits_for_an_entrance(t)
    });
    s.add("ring/join/only-once-a-successor-answers", "RING-3 RING-8", |t| {
        t.lay_out(3);
        t.on(&[], UPKEEP, "fail", Act::Refuse(Code::Busy));
        t.start(&t.rings, &[P(2)])?;
        t.throughout(3, "the node has joined", false, || is_joined(t))?;
        t.behave();
        t.joined()
    });
    for (name, count) in [("", 5), ("-by-one-member", 1)] {
        s.add(format!("ring/join/while-still-listed{name}"), "RING-7 RING-2", move |t| {
            t.lay_out(count);
            t.list(Node);
            t.no_notifies();
            t.join(&[P(count)])?;
            expect("the list", peers(1..=count), t.view()?.successors).citing("RING-2")
        });
    }
    s.add("ring/join/after-a-crash", "RING-7", |t| {
        t.member(5)?;
        t.no_notifies();
        t.restart_as_member()
    });
    s.add("ring/join/after-leaving", "RING-7", |t| {
        t.member(5)?;
        t.leave(Node)?;
        t.with(|w| w.party(Node).listed.clear());
        t.restart_as_member()
    });
}

/// The first four peers are down, and no list reaches past them until the ring has closed.
fn waits_for_an_entrance(t: &Rig) -> Check {
    t.throughout(4, "the node has joined", false, || is_joined(t)).citing("RING-18")?;
    t.gone(&peers(1..=4));
    t.joined()?;
    expect("the first successor", Some(P(5)), t.successor()?)
}

/// The peers that the node has asked for the way to its own ID.
fn asked_for_itself(t: &Rig) -> Vec<Who> {
    let own = t.id(Node);
    t.asked(|request| matches!(request, Request::Lookup(lookup) if lookup.key == own))
}

fn self_lookups(s: &mut Cases) {
    s.add("ring/self-lookup/through-every-seed", "RING-15", |t| {
        t.lay_out(18);
        let seeds = peers(2..=17);
        t.join(&seeds)?;
        (0..2).try_for_each(|_| {
            t.forget();
            t.within(40, "the seeds not asked for the node's own ID", NOBODY, || {
                let asked = asked_for_itself(t);
                Ok(seeds.iter().copied().filter(|seed| !asked.contains(seed)).collect())
            })
        })
    });
    // The seed is on another ring, or on another turn of a ring that is wound twice.
    for (name, closer) in
        [("adopts-a-closer-position", true), ("notifies-a-farther-position", false)]
    {
        s.add(format!("ring/self-lookup/{name}"), "RING-15", move |t| {
            let seed = stray_seed(t, |t| t.between(P(4), Node))?;
            let found = if closer { t.between(Node, P(1)) } else { t.between(P(2), P(3)) };
            let referral = json!({ "at": t.peer(seed), "closer": [], "beyond": [t.peer(found)] });
            t.on(
                &[seed],
                &[Op::Lookup],
                &format!("name {found:?} as owner"),
                Act::edit(move |_, _, reply| *reply = referral.clone()),
            );
            t.within(40, &format!("{found:?} is notified"), true, || {
                Ok(t.asked(|request| request.operation() == Op::Notify).contains(&found))
            })?;
            let successor = Some(if closer { found } else { P(1) });
            t.within(0, "the first successor", successor, || t.successor())
        });
    }
    s.add("ring/self-lookup/merges-with-a-seed-that-is-alone", "RING-15", |t| {
        let seed = stray_seed(t, |t| t.between(Node, P(1)))?;
        t.on(
            &[seed],
            &[Op::Lookup],
            "are alone",
            Act::edit(|_, _, reply| (reply["closer"], reply["beyond"]) = (json!([]), json!([]))),
        );
        t.within(40, "the first successor", Some(seed), || t.successor())
    });
    s.add("ring/self-lookup/ends-being-alone", "RING-15 RING-12", |t| {
        t.member(3)?;
        t.no_notifies();
        t.down(&peers(1..=3));
        let alone = View { predecessor: None, successors: NOBODY };
        t.within(5, "the neighbours", alone, || t.view()).citing("RING-12")?;
        t.with(|w| w.party(Node).listed.clear());
        t.up(&peers(1..=3));
        t.within(40, "the first successor", Some(P(1)), || t.successor())
    });
}

/// Joins four peers, with a second seed that they do not list and that refuses lookups for now.
fn stray_seed(t: &Rig, place: fn(&Rig) -> Who) -> Check<Who> {
    t.lay_out(4);
    let seed = place(t);
    t.on(&[seed], &[Op::Lookup], "are not members", Act::Refuse(Code::NotMember));
    t.join(&[P(2), seed])?;
    t.forget();
    Ok(seed)
}

fn memory(s: &mut Cases) {
    s.add("ring/memory/self-lookup-through-former-neighbours", "RING-16", |t| {
        t.member(6)?;
        for newcomer in [t.between(Node, P(1)), t.between(P(6), Node)] {
            t.list(newcomer);
        }
        t.settle()?;
        t.restart_as_member()?;
        t.forget();
        t.within(40, "p1 and p6 have been asked for the node's own ID", [true; 2], || {
            Ok([P(1), P(6)].map(|former| asked_for_itself(t).contains(&former)))
        })
    });
    for (name, survivor) in [("successor", 1), ("predecessor", 5)] {
        s.add(format!("ring/memory/rejoins-through-its-{name}"), "RING-16", move |t| {
            t.member(5)?;
            t.no_notifies();
            t.crash(Node);
            t.gone(&peers((1..=5).filter(|&n| n != survivor)));
            t.restart()?;
            t.within(40, "the first successor", Some(P(survivor)), || t.successor())
        });
    }
    s.add("ring/memory/keeps-the-last-eight", "RING-16", |t| {
        t.no_notifies();
        t.member(2)?;
        let mut successors = vec![P(1)];
        for n in 0..9 {
            let slot = t.id(P(1)).slot().wrapping_sub((n + 1) * (TURN / 40));
            let newcomer = t.extra(Some((t.with(|w| w.address_at(slot)), 0)));
            t.list(newcomer);
            t.within(2, "the first successor", Some(newcomer), || t.successor())
                .citing("RING-11")?;
            successors.push(newcomer);
        }
        t.round()?;
        t.crash(Node);
        let eighth_last = successors.remove(successors.len() - 8);
        t.gone(&[&successors[..], &[P(2)]].concat());
        t.restart()?;
        t.within(40, "the first successor", Some(eighth_last), || t.successor())
    });
    s.add("ring/memory/former-member-stands-alone", "RING-17 RING-12 RING-16", |t| {
        t.member(2)?;
        t.crash(Node);
        t.down(&peers(1..=2));
        t.restart()?;
        t.within(40, "the node has joined", true, || is_joined(t))
    });
}

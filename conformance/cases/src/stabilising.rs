//! The successor list, and how each round keeps it true.

use tagring_spec::placement::successor_list;

use super::messages::embellish;
use super::support::*;
use tagring_runner::rig::TURN;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    lists(s);
    adopting(s);
    failures(s);
    s.needs(&[Profile::Relay, Profile::Storage]);
    two_rings(s);
}

fn list(t: &Rig) -> Check<Vec<Who>> {
    Ok(t.view()?.successors)
}

fn lists(s: &mut Cases) {
    for (reach, count) in [(4, 9), (8, 12), (31, 34), (8, 8), (8, 3)] {
        s.add(format!("ring/list/{reach}-of-{count}-peers"), "RING-2 RING-4", move |t| {
            t.with(|w| w.parameters.successors = reach);
            t.member(count)?;
            t.throughout(2, "the list", peers(1..=count.min(reach.into())), || list(t))
        });
    }
    // What p1 gives as its own list.
    type Given = fn(&Rig) -> Vec<Who>;
    let lists: [(&str, Given); 9] = [
        ("empty", |_| NOBODY),
        ("shorter-than-it-could-be", |_| peers([2, 3])),
        ("cut-at-self", |_| vec![P(2), Node, P(3)]),
        ("cut-past-self", |t| vec![P(2), t.between(Node, P(1)), P(3)]),
        ("cut-where-out-of-order", |_| peers([3, 2, 4])),
        ("cut-at-a-repeat", |_| peers([2, 2, 3])),
        ("one-entry-for-a-slot", |t| {
            let twins = (0..5).map(|_| t.extra(Some((t.peer(P(2)).address, 0))));
            in_order(t, twins.chain(peers(2..=6)))
        }),
        ("counts-hosts-not-positions", |t| in_order(t, positions_of(t, P(2)).chain(peers(2..=6)))),
        ("own-host-does-not-count", |t| in_order(t, positions_of(t, Node).chain(peers(2..=6)))),
    ];
    for (name, given) in lists {
        s.add(format!("ring/list/{name}"), "RING-2 RING-3", move |t| {
            t.with(|w| w.parameters.successors = 4);
            t.member(6)?;
            let given = given(t);
            let candidates: Vec<_> = [P(1)].iter().chain(&given).map(|&who| t.peer(who)).collect();
            t.on(
                &[P(1)],
                UPKEEP,
                &format!("give the list {given:?}"),
                Act::set("successors", &candidates[1..]),
            );
            let expected = successor_list(&t.peer(Node), &candidates, 4, 48);
            t.within(2, "the list", expected.iter().map(|peer| t.who(peer)).collect(), || list(t))
        });
    }
}

fn positions_of<'a>(t: &'a Rig, who: Who) -> impl Iterator<Item = Who> + 'a {
    (1..16).map(move |index| t.extra(Some((neighbouring_address(t, who, index.into()), index))))
}

/// Those that lie between p1 and the node, clockwise.
fn in_order(t: &Rig, all: impl Iterator<Item = Who>) -> Vec<Who> {
    let mut ahead: Vec<Who> =
        all.filter(|&who| t.id(who).between(t.id(P(1)), t.id(Node))).collect();
    ahead.sort_by_key(|&who| t.id(Node).distance_to(t.id(who)));
    ahead
}

/// Has `who` name `predecessor` as its own, so that the node can learn of it in no other way.
fn names_as_predecessor(t: &Rig, who: Who, predecessor: Who) {
    let act = Act::set("predecessor", t.peer(predecessor));
    t.on(&[who], UPKEEP, &format!("name {predecessor:?} as predecessor"), act);
}

fn adopting(s: &mut Cases) {
    s.add("ring/stabilise/notifies-its-successor", "RING-9", |t| {
        t.member(4)?;
        (0..4).try_for_each(|_| {
            t.forget();
            t.within(2, "p1 is notified", true, || {
                Ok(t.asked(|request| request.operation() == Op::Notify).contains(&P(1)))
            })
        })
    });
    s.add("ring/stabilise/follows-its-successors-list", "RING-9 RING-2", |t| {
        t.member(5)?;
        let newcomer = t.between(P(3), P(4));
        t.list(newcomer);
        t.with(|w| w.party(P(2)).listed.clear());
        t.within(2, "the list", vec![P(1), P(3), newcomer, P(4), P(5)], || list(t))
    });
    s.add("ring/stabilise/ignores-unknown-fields", "MSG-3", |t| {
        t.lay_out(4);
        t.on(&[], Op::ALL, "add unknown fields", Act::edit(|_, _, reply| embellish(reply)));
        t.start(&t.rings, &[P(2)])?;
        t.within(3, "the first successor", Some(P(1)), || t.successor())
    });
    for (name, slot) in [("", TURN / 3), ("-across-zero", TURN - TURN / 50)] {
        s.add(format!("ring/stabilise/adopts-a-newcomer{name}"), "RING-11 RING-1", move |t| {
            t.lay_out_from(slot, 3);
            t.join(&[P(2)])?;
            let newcomer = t.between(Node, P(1));
            names_as_predecessor(t, P(1), newcomer);
            t.within(2, "the list", vec![newcomer, P(1), P(2), P(3)], || list(t))
        });
    }
    s.add("ring/stabilise/adopts-several-newcomers", "RING-11", |t| {
        t.member(2)?;
        let mut first = P(1);
        for _ in 0..3 {
            let newcomer = t.between(Node, first);
            names_as_predecessor(t, first, newcomer);
            first = newcomer;
        }
        t.within(6, "the first successor", Some(first), || t.successor())
    });
    s.add("ring/stabilise/takes-the-newcomers-own-list", "RING-3 RING-11", |t| {
        t.member(4)?;
        let newcomer = t.between(Node, P(1));
        t.on(&[newcomer], UPKEEP, "list only p3", Act::set("successors", [t.peer(P(3))]));
        names_as_predecessor(t, P(1), newcomer);
        t.within(2, "the first successor", Some(newcomer), || t.successor()).citing("RING-11")?;
        expect("the list", vec![newcomer, P(3)], list(t)?)
    });
    for (name, listed) in [("predecessor", false), ("owner", true)] {
        s.add(format!("ring/stabilise/does-not-adopt-a-dead-{name}"), "RING-3", move |t| {
            t.member(3)?;
            let dead = t.between(Node, P(1));
            t.down(&[dead]);
            names_as_predecessor(t, P(1), dead);
            if listed {
                t.list(dead);
                let act = Act::set("beyond", [t.peer(dead), t.peer(P(1))]);
                let own = t.id(Node);
                t.rule("the peers name it as the owner of the node's ID", act, move |_, request| {
                    matches!(request, Request::Lookup(lookup) if lookup.key == own)
                });
            }
            t.throughout(4, "the list", peers(1..=3), || list(t))
        });
    }
    s.add("ring/stabilise/ignores-a-predecessor-behind-it", "RING-11 RING-9", |t| {
        t.member(4)?;
        names_as_predecessor(t, P(1), P(4));
        t.throughout(3, "the list", peers(1..=4), || list(t))
    });
    s.add("ring/stabilise/successor-without-a-predecessor", "RING-9 MSG-6", |t| {
        t.member(4)?;
        t.on(&[P(1)], UPKEEP, "have no predecessor", Act::set("predecessor", ()));
        t.throughout(3, "the list", peers(1..=4), || list(t))
    });
    s.add("ring/stabilise/notify-does-not-change-the-list", "RING-3", |t| {
        t.member(3)?;
        let stranger = t.between(Node, P(1));
        t.on(&[stranger], UPKEEP, "fail", Act::Refuse(Code::Busy));
        t.notify(stranger)?;
        t.throughout(2, "the list", peers(1..=3), || list(t))
    });
}

fn failures(s: &mut Cases) {
    for dead in [1, 2, 3, 7] {
        s.add(format!("ring/failure/first-{dead}-of-the-list"), "RING-10 RING-2", move |t| {
            t.member(10)?;
            // With no lookups and no predecessor, only the list can lead on.
            t.on(&[], &[Op::Lookup], "fail", Act::Refuse(Code::Busy));
            t.down(&peers(1..=dead));
            t.down(&[P(10)]);
            t.within(dead as u64 + 1, "the first successor", Some(P(dead + 1)), || t.successor())?;
            let failed = peers(1..=dead);
            ensure(
                list(t)?.iter().all(|who| !failed.contains(who)),
                "none of those that failed",
                list(t)?,
            )
        });
    }
    fn spoil(field: &'static str, value: Value) -> Act {
        Act::edit(move |_, _, reply| reply["successors"][0][field] = value.clone())
    }
    let ways = [
        ("refuses", "RING-10", Act::Refuse(Code::NotMember)),
        ("hangs-up", "RING-10 MSG-8", Act::HangUp),
        ("answers-500", "RING-10", Act::Status(500)),
        ("answers-202", "RING-10", Act::Status(202)),
        ("redirects", "NET-3", Act::Redirect(Visitor)),
        ("sends-no-json", "MSG-6", Act::Body("<html>It works!</html>")),
        ("lacks-a-field", "MSG-6", Act::Body(r#"{"predecessor": null}"#)),
        ("sends-over-1-mib", "MSG-6 MSG-4", Act::set("padding", " ".repeat(MAX_BODY))),
        (
            "lists-too-many",
            "MSG-6",
            Act::edit(|_, _, r| r["successors"] = json!(vec![&r["successors"][0]; 513])),
        ),
        ("lists-a-false-id", "ID-2 MSG-6", spoil("domain", json!("other.example"))),
        (
            "names-a-false-predecessor",
            "ID-2 MSG-6",
            Act::edit(|_, _, r| r["predecessor"]["index"] = json!(1)),
        ),
        (
            "lists-a-host-name",
            "NET-1 MSG-6",
            Act::edit(|w, _, reply| {
                reply["successors"][0]["url"] =
                    json!(w.peer(P(2)).url.as_str().replace("127.0.0.1", "localhost"));
            }),
        ),
    ];
    for (name, requirements, act) in ways {
        s.add(format!("ring/failure/successor-{name}"), requirements, move |t| {
            t.member(3)?;
            t.on(&[P(1)], UPKEEP, &format!("go wrong: {name}"), act.clone());
            t.within(2, "the list", peers(2..=3), || list(t))?;
            expect("redirects that were followed", false, t.asked(|_| true).contains(&Visitor))
        });
    }
    s.add("ring/failure/successor-comes-back", "RING-11 RING-10", |t| {
        t.member(3)?;
        t.down(&[P(1)]);
        t.within(2, "the first successor", Some(P(2)), || t.successor()).citing("RING-10")?;
        t.up(&[P(1)]);
        t.within(2, "the list", peers(1..=3), || list(t))
    });
    s.add("ring/failure/last-survivor-is-alone", "RING-12 LOOK-5", |t| {
        t.member(3)?;
        t.gone(&peers(1..=3));
        t.within(4, "the list", NOBODY, || list(t))?;
        t.throughout(3, "the list", NOBODY, || list(t))?;
        expect("the owner of any key", Node, t.app().owner(t.id(P(2)))?).citing("LOOK-5")
    });
    s.add("ring/failure/falls-back-on-its-predecessor", "RING-12", |t| {
        t.with(|w| w.parameters.successors = 4);
        t.member(5)?;
        t.on(&[], &[Op::Lookup], "fail", Act::Refuse(Code::Busy));
        t.gone(&peers(1..=4));
        t.within(5 + 2, "the list", peers([5]), || list(t))
    });
}

fn two_rings(s: &mut Cases) {
    s.add("ring/apart/other-members", "RING-5", |t| {
        t.lay_out(7);
        part_the_rings(t, 7);
        t.join(&[P(1)])?;
        let both = || Ok([t.view_on(Ring::Relay)?, t.view_on(Ring::Storage)?]);
        t.throughout(3, "the neighbours on both", Ring::ALL.map(|ring| t.ideal_view(ring)), both)
    });
    for [ring, other] in [Ring::ALL, [Ring::Storage, Ring::Relay]] {
        s.add(format!("ring/apart/changes-on-{ring}"), "RING-5", move |t| {
            t.member(3)?;
            let (before, newcomer) = (t.ideal_view(other), t.between(P(3), Node));
            t.ask::<Value>(newcomer, t.notify_from(newcomer, ring))?;
            t.rule(
                &format!("p1 leaves the {ring} ring"),
                Act::Refuse(Code::NotMember),
                move |who, request| {
                    who == P(1) && matches!(request, Request::Notify(notify) if notify.ring == ring)
                },
            );
            t.throughout(3, &format!("the neighbours on {other}"), before, || t.view_on(other))?;
            t.within(0, "the first successor", Some(P(2)), || t.successor_on(ring))
                .citing("RING-10")
        });
    }
}

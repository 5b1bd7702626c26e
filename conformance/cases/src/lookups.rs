//! Making lookups, as a client and as a member.

use super::joining::found;
use super::support::*;
use tagring_runner::rig::TURN;

/// With lists of four, most keys are several hops away.
const PEERS: usize = 19;
pub(super) const ROLES: [(&str, Profile); 2] =
    [("client", Profile::Client), ("member", Profile::Ring)];
/// One for each of three routes.
pub(super) const SEEDS: [Who; 3] = [P(1), P(2), P(3)];

/// Starts the node as a client or a member, among 19 peers.
pub(super) fn stage(t: &Rig, profile: Profile, routes: u8, seeds: &[Who]) -> Check {
    t.with(|w| (w.parameters.successors, w.parameters.routes) = (4, routes));
    // Zero lies between p9 and p10.
    t.lay_out_from(TURN / 40 * 21, PEERS);
    if profile == Profile::Ring { t.join(seeds) } else { t.start(&[], seeds) }
}

pub(super) fn cases(s: &mut Cases) {
    for (role, profile) in ROLES {
        s.needs(&[profile]);
        for (path, routes, seeds) in [("", 1, &[P(1)][..]), ("routes/", 3, &SEEDS)] {
            let mut add = |name: &str, requirements, script: fn(&Rig) -> Check| {
                s.add(format!("lookup/{role}/{path}{name}"), requirements, move |t| {
                    stage(t, profile, routes, seeds)?;
                    script(t)
                });
            };
            ideal(&mut add);
            failing(&mut add);
            if routes == 1 {
                misleading(&mut add);
            }
        }
    }
    s.needs(&[Profile::Ring]);
    s.add("lookup/member/alone-owns-every-key", "LOOK-5 RING-1 API-10", |t| {
        found(t)?;
        let own = t.id(Node);
        [own - Id::ONE, own, own + Id::ONE, Id::ZERO, Id::MAX]
            .into_iter()
            .try_for_each(|key| owns(t, key, Node))
    });
    s.add("lookup/member/own-keys", "LOOK-5", |t| {
        t.member(10)?;
        owns(t, t.id(P(10)), P(10))?;
        owns(t, t.id(P(10)) + Id::ONE, Node)?;
        owns(t, t.id(Node), Node)?;
        owns(t, t.id(Node) + Id::ONE, P(1))
    });
    s.needs(&[Profile::Client]);
    clients(s);
}

pub(super) fn owns(t: &Rig, key: Id, owner: Who) -> Check {
    expect("the owner", owner, t.app().owner(key)?)
}

type Add<'a> = dyn FnMut(&str, &'static str, fn(&Rig) -> Check) + 'a;

fn ideal(add: &mut Add) {
    add("key-equal-to-an-id", "LOOK-5 API-10", |t| {
        [1, 2, 5, 6, 13, 19].into_iter().try_for_each(|n| owns(t, t.id(P(n)), P(n)))
    });
    add("key-beside-an-id", "LOOK-5", |t| {
        [1, 4, 5, 12, 18].into_iter().try_for_each(|n| {
            owns(t, t.id(P(n)) - Id::ONE, P(n))?;
            owns(t, t.id(P(n)) + Id::ONE, P(n + 1))
        })
    });
    add("across-zero", "LOOK-5 RING-1", |t| {
        [Id::MAX, Id::ZERO, Id::ONE].into_iter().try_for_each(|key| owns(t, key, P(10)))
    });
    add("many-at-once", "LOOK-5 MSG-7", |t| {
        let owners = peers(1..=PEERS);
        let keys: Vec<Id> = owners.iter().map(|&who| t.id(who) - Id::ONE).collect();
        t.on(&[], &[Op::Lookup], "take 10 ms", Act::Ideal.after(10));
        expect("the owners", owners, t.app().owners(&keys, || Ok(()))?)
    });
    add("is-made-anew", "API-10", |t| {
        let newcomer = t.between(P(12), P(13));
        owns(t, t.id(newcomer), P(13))?;
        t.list(newcomer);
        owns(t, t.id(newcomer), newcomer)
    });
}

fn failing(add: &mut Add) {
    add("past-dead-hops", "LOOK-6", |t| {
        t.down(&peers([4, 5, 8, 9, 12, 13, 14]));
        owns(t, t.id(P(17)), P(17))
    });
    add("past-the-owners-dead-predecessors", "LOOK-6", |t| {
        t.down(&peers(10..=12));
        owns(t, t.id(P(13)), P(13))
    });
    add("past-dead-owners", "LOOK-6", |t| {
        t.down(&[P(12)]);
        owns(t, t.id(P(12)), P(13))?;
        t.down(&peers(13..=14));
        owns(t, t.id(P(12)), P(15))
    });
    add("past-an-owner-that-has-left", "LOOK-6", |t| {
        t.on(&[P(12)], Op::ALL, "are not members", Act::Refuse(Code::NotMember));
        owns(t, t.id(P(12)) - Id::ONE, P(13))
    });
}

/// Adds a peer just before `owner` that only `owner` knows of.
fn hidden_before(t: &Rig, owner: Who) -> Who {
    let hidden = t.between(P(11), owner);
    let act = Act::set("predecessor", t.peer(hidden));
    t.on(&[owner], UPKEEP, &format!("name {hidden:?} as predecessor"), act);
    hidden
}

fn misleading(add: &mut Add) {
    add("owners-new-predecessor", "LOOK-7", |t| {
        let hidden = hidden_before(t, P(12));
        owns(t, t.id(hidden) - Id::ONE, hidden)?;
        owns(t, t.id(hidden), hidden)?;
        owns(t, t.id(hidden) + Id::ONE, P(12))
    });
    add("chain-of-new-predecessors", "LOOK-7", |t| {
        let first = (0..3).fold(P(12), |owner, _| hidden_before(t, owner));
        owns(t, t.id(P(11)) + Id::ONE, first)
    });
    add("owners-dead-predecessor", "LOOK-7 LOOK-6", |t| {
        let hidden = hidden_before(t, P(12));
        t.down(&[hidden]);
        owns(t, t.id(hidden), P(12))
    });
    add("ignores-referrals-without-progress", "LOOK-8", |t| {
        let (key, traps) = (t.id(P(13)), [t.between(P(19), Node), t.between(P(13), P(14))]);
        let named = traps.map(|trap| json!(t.peer(trap)));
        let act = Act::edit(move |_, _, reply| {
            let rest = reply["closer"].as_array().into_iter().flatten();
            reply["closer"] = named.iter().chain([&reply["at"]]).chain(rest).cloned().collect();
        });
        t.rule(
            &format!("the peers put {traps:?} and themselves in `closer`"),
            act,
            move |_, request| matches!(request, Request::Lookup(lookup) if lookup.key == key),
        );
        owns(t, key, P(13))?;
        let asked =
            t.asked(|request| matches!(request, Request::Lookup(lookup) if lookup.key == key));
        ensure(
            traps.iter().all(|trap| !asked.contains(trap)),
            &format!("no lookup at {traps:?}"),
            asked,
        )
    });
    add("ignores-a-referral-with-a-false-id", "ID-2 MSG-6", |t| {
        let (key, mut usurper) = (t.id(P(13)) - Id::ONE, json!(t.peer(t.between(P(1), P(2)))));
        usurper["id"] = json!(key);
        t.on(
            &peers([9, 11, 12]),
            &[Op::Lookup],
            "name an owner with a chosen ID",
            Act::set("beyond", [usurper]),
        );
        owns(t, key, P(13))?;
        let asked =
            t.asked(|request| matches!(request, Request::Neighbours(asked) if asked.to == key));
        expect("the peers asked under the false ID", NOBODY, asked)
    });
}

fn clients(s: &mut Cases) {
    s.add("lookup/client/ring-of-one", "LOOK-5 RING-1", |t| {
        t.client(1)?;
        let only = t.id(P(1));
        [only - Id::ONE, only, only + Id::ONE].into_iter().try_for_each(|key| owns(t, key, P(1)))
    });
    s.add("lookup/client/past-dead-seeds", "LOOK-6", |t| {
        t.lay_out(6);
        t.down(&peers([1, 2, 4]));
        t.start(&[], &peers(1..=4))?;
        (0..3).try_for_each(|_| owns(t, t.id(P(6)), P(6)))
    });
    s.add("lookup/client/unavailable", "API-10", |t| {
        t.client(3)?;
        t.on(&[], &[Op::Neighbours], "fail", Act::Refuse(Code::Busy));
        refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable])?;
        t.down(&peers(1..=3));
        refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable]).map(drop)
    });
    s.add("lookup/client/follows-no-redirect", "NET-3", |t| {
        t.client(3)?;
        t.on(&[P(1)], &[Op::Lookup], "redirect to p2", Act::Redirect(P(2)));
        refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable])?;
        expect("the peers asked", peers([1]), t.asked(|_| true))
    });
    // A lookup that asks every candidate, not only the nearest, runs out of requests.
    s.add("lookup/client/on-a-ring-of-200", "LOOK-5", |t| {
        t.client(200)?;
        owns(t, t.id(P(190)), P(190))
    });
    for (name, hops) in [("long-route", 40), ("longer-route", 80), ("ends-after-128-requests", 140)]
    {
        s.add(
            format!("lookup/client/{name}"),
            if hops < 128 { "LOOK-5" } else { "LOOK-8" },
            move |t| {
                t.with(|w| w.parameters.successors = 4);
                // The way back from the seed, from predecessor to predecessor, is no shorter.
                t.client(2 * hops)?;
                t.on(
                    &[],
                    &[Op::Lookup],
                    "name only their successor",
                    Act::edit(|_, _, reply| {
                        if let Some(next) =
                            reply["closer"].as_array().and_then(|closer| closer.last())
                        {
                            (reply["closer"], reply["beyond"]) = (json!([next]), json!([]));
                        }
                    }),
                );
                if hops < 128 {
                    return owns(t, t.id(P(hops)), P(hops));
                }
                let http = t.app().lookup(t.id(P(hops)))?;
                let requests = t.seen(|seen| is_of_a_lookup(&seen.request).then_some(())).len();
                ensure(requests <= 128, "at most 128 requests", requests)?;
                refused(&http, &[Code::Unavailable]).map(drop).citing("API-10")
            },
        );
    }
}

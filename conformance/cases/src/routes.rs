//! Lookups by several routes, of which the first meets a liar.

use std::sync::OnceLock;

use tagring_spec::Peer;

use super::lookups::{ROLES, SEEDS, owns, stage};
use super::support::*;

/// The owner of the key that is looked up, several hops from the node.
const OWNER: Who = P(13);

/// Sets up the accomplices, and gives the liar's `closer` and `beyond`.
type Lie = fn(&Rig) -> (Vec<Who>, Vec<Who>);

const LIES: [(&str, Lie); 6] = [
    ("liar-is-alone", |_| (Vec::new(), Vec::new())),
    ("liar-names-a-false-owner", |t| (Vec::new(), vec![usurper(t)])),
    ("liar-refers-to-an-accomplice", |t| {
        let (accomplice, beyond) = (t.between(P(12), OWNER), [t.peer(usurper(t))]);
        t.on(&[accomplice], &[Op::Lookup], "name a false owner", Act::set("beyond", beyond));
        (vec![accomplice], Vec::new())
    }),
    ("liar-refers-to-the-dead", |t| (dead(t, key(t), -1, 32), Vec::new())),
    ("liar-invents-owners", |t| (Vec::new(), dead(t, key(t), 1, 140))),
    ("liars-refer-without-end", |t| {
        let chain = invent(t, key(t), -1, 140);
        let links: Vec<Peer> = chain.iter().map(|&who| t.peer(who)).collect();
        let act = Act::edit(move |w, who, reply| {
            let place = links.iter().position(|link| w.who(link) == who).unwrap_or(0);
            reply["closer"] = json!(links[place.saturating_sub(1)..place]);
            reply["beyond"] = json!([]);
        });
        let liars = chain.clone();
        t.rule("each of them names only the next", act, move |who, request| {
            liars.contains(&who) && request.operation() == Op::Lookup
        });
        (chain[chain.len() - 1..].to_vec(), Vec::new())
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for (role, profile) in ROLES {
        s.needs(&[profile]);
        for (name, lie) in LIES {
            s.add(format!("lookup/{role}/routes/{name}"), "LOOK-9 LOOK-8", move |t| {
                stage(t, profile, 3, &SEEDS)?;
                misled(t, lie)
            })
            .needs_tick = profile == Profile::Ring;
        }
        s.add(format!("lookup/{role}/routes/two-are-enough"), "LOOK-9", move |t| {
            stage(t, profile, 2, &SEEDS)?;
            misled(t, LIES[1].1)
        })
        .needs_tick = profile == Profile::Ring;
    }
}

/// A key three quarters of the way to its owner.
fn key(t: &Rig) -> Id {
    t.id(OWNER) - Id::shifted(t.id(P(12)).distance_to(t.id(OWNER)).slot() / 4, 192)
}

/// The first peer that the node asks for the key tells the lie.
fn misled(t: &Rig, lie: Lie) -> Check {
    let (key, (closer, beyond)) = (key(t), lie(t));
    let [closer, beyond] = [closer, beyond]
        .map(|named| named.iter().map(|&who| json!(t.peer(who))).collect::<Value>());
    let act = Act::edit(move |_, _, reply| {
        (reply["closer"], reply["beyond"]) = (closer.clone(), beyond.clone());
    });
    let liar = OnceLock::new();
    t.rule("the first peer that is asked for the key lies", act, move |who, request| {
        matches!(request, Request::Lookup(lookup) if lookup.key == key)
            && *liar.get_or_init(|| who) == who
    });
    t.idle()?;
    t.forget();
    owns(t, key, OWNER)?;
    let requests = t.seen(|seen| is_of_a_lookup(&seen.request).then_some(())).len();
    ensure(requests <= 128, "at most 128 requests", requests).citing("LOOK-8")
}

/// A peer past the true owner that claims every key from p12 on.
fn usurper(t: &Rig) -> Who {
    let usurper = t.between(P(15), P(16));
    t.on(&[usurper], UPKEEP, "name p12 as predecessor", Act::set("predecessor", t.peer(P(12))));
    usurper
}

/// Adds unlisted peers just before the key (`side` -1) or just past it (1), nearest first.
fn invent(t: &Rig, key: Id, side: i64, count: i64) -> Vec<Who> {
    // Addresses lie about 2^48 slots apart.
    let slot = |n: i64| key.slot().wrapping_add_signed((side * (n + 8)) << 50);
    let add = |n| t.extra(Some((t.with(|w| w.address_at(slot(n))), 0)));
    let mut invented: Vec<Who> = (0..count).map(add).collect();
    invented.sort_by_key(|&who| key.distance_to(t.id(who)).min(t.id(who).distance_to(key)));
    t.note(format!(
        "{count} unlisted peers sit just {} the key",
        if side < 0 { "before" } else { "past" }
    ));
    invented
}

fn dead(t: &Rig, key: Id, side: i64, count: i64) -> Vec<Who> {
    let invented = invent(t, key, side, count);
    t.note("they fail every request");
    t.with(|w| invented.iter().for_each(|&who| w.party(who).down = true));
    invented
}

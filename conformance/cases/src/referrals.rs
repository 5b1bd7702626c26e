//! Answering `lookup`.

use super::support::*;
use tagring_runner::rig::TURN;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    type Keys = fn(&Rig) -> Vec<Id>;
    fn around(id: Id) -> Vec<Id> {
        vec![id - Id::ONE, id, id + Id::ONE]
    }
    let keys: [(&str, Keys); 6] = [
        ("around-its-own-id", |t| around(t.id(Node))),
        ("around-its-successor", |t| around(t.id(P(1)))),
        ("inside-its-list", |t| around(t.id(P(3)))),
        ("at-the-end-of-its-list", |t| around(t.id(P(4)))),
        ("past-its-list", |t| around(t.id(P(7)))),
        ("around-zero", |_| around(Id::ZERO)),
    ];
    for (name, keys) in keys {
        s.add(format!("referral/{name}"), "LOOK-1 LOOK-2 RING-1", move |t| {
            t.with(|w| w.parameters.successors = 4);
            // Zero lies between p2 and p3.
            t.lay_out_from(TURN / 4 * 3, 9);
            t.join(&[P(5)])?;
            t.rounds(3)?;
            keys(t).into_iter().try_for_each(|key| check(t, key, &peers(1..=4)))
        });
    }
    s.add("referral/when-alone", "LOOK-1 RING-1", |t| {
        super::joining::found(t)?;
        around(t.id(Node)).into_iter().try_for_each(|key| check(t, key, &[]))
    });
    s.add("referral/at-most-32-closer", "LOOK-2 MSG-1", |t| {
        t.with(|w| w.parameters.successors = 31);
        t.lay_out(31);
        peers(1..=3).into_iter().for_each(|who| crowd(t, who));
        t.join(&[P(9)])?;
        check(t, t.id(Node), &t.view()?.successors)
    });
    s.add("referral/asks-nobody", "LOOK-1", |t| {
        t.member(12)?;
        let key = t.id(P(11)) + Id::ONE;
        t.referral(key)?;
        t.idle()?;
        let asked =
            t.asked(|request| matches!(request, Request::Lookup(lookup) if lookup.key == key));
        expect("the peers asked for that key", NOBODY, asked)
    });
    s.add("referral/has-fingers", "LOOK-3", |t| {
        // The fingers lie across zero.
        t.lay_out_from(TURN - TURN / 16, 63);
        t.join(&[P(60)])?;
        let (own, quarter) = (t.id(Node), Id::shifted(1, 254));
        t.within(32, "the referral names a position a quarter of the ring ahead", true, || {
            let closer = t.referral(own + quarter + quarter)?.closer;
            Ok(closer.iter().any(|peer| own.distance_to(peer.id) >= quarter))
        })?;
        (1..64).step_by(5).try_for_each(|n| check(t, t.id(P(n)), &t.view()?.successors))
    })
    .tick();
    s.add("referral/drops-dead-fingers", "LOOK-4", |t| {
        t.with(|w| w.parameters.successors = 4);
        t.member(17)?;
        t.rounds(32)?;
        let named = || -> Check<Vec<Who>> {
            Ok(t.referral(t.id(Node))?.closer.iter().map(|peer| t.who(peer)).collect::<Vec<_>>())
        };
        // A node may have no fingers, and may name every peer. Two stay, to keep the ring whole.

        let dead: Vec<Who> =
            named()?.into_iter().filter(|who| ![P(1), P(17)].contains(who)).collect();
        t.gone(&dead);
        t.within(64, "the dead peers in `closer`", NOBODY, || {
            Ok(named()?.into_iter().filter(|who| dead.contains(who)).collect())
        })
    })
    .tick();
}

/// Checks the referral for `key` of a node whose successors are `list`.
fn check(t: &Rig, key: Id, list: &[Who]) -> Check {
    let (referral, own) = (t.referral(key)?, t.id(Node));
    let names =
        |peers: &[tagring_spec::Peer]| peers.iter().map(|peer| t.who(peer)).collect::<Vec<_>>();
    let (before, beyond): (Vec<Who>, Vec<Who>) =
        list.iter().partition(|&&who| t.id(who).between(own, key));
    expect("`at`", Node, t.who(&referral.at)).citing("LOOK-1")?;
    expect("`beyond`", beyond, names(&referral.beyond)).citing("LOOK-1")?;
    let closer = names(&referral.closer);
    let inside = referral.closer.iter().all(|peer| peer.id.between(own, key));
    let ordered =
        referral.closer.is_sorted_by(|a, b| own.distance_to(a.id) > own.distance_to(b.id));
    let whole = closer.len() == 32 || before.iter().all(|who| closer.contains(who));
    let expected =
        format!("in `closer`, only positions before the key, nearest first, and all of {before:?}");
    ensure(inside && ordered && whole, &expected, closer).citing("LOOK-2")
}

//! What a roster does for lookups and for the ring, and what Chord still decides.

use super::entries::FIRST_READING;
use super::guessing::member;
use super::joining::found;
use super::lookups::owns;
use super::partners::client;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster]);
    s.add("roster/lookup/finds-what-the-roster-lacks", "LOOK-5 LOOK-7", |t| {
        client(t, 19)?;
        owns(t, t.id(P(12)), P(12))?;
        let first = (0..3).fold(P(12), |next, _| {
            let newcomer = t.between(P(11), next);
            t.list(newcomer);
            newcomer
        });
        owns(t, t.id(P(11)) + Id::ONE, first)
    });
    s.add("roster/lookup/finds-what-a-narrow-roster-lacks", "LOOK-5 LOOK-7", |t| {
        client(t, 5)?;
        let newcomer = t.between(P(3), P(4));
        t.list(newcomer);
        owns(t, t.id(P(3)) + Id::ONE, newcomer)
    });
    s.add("roster/lookup/passes-over-what-has-gone", "LOOK-6", |t| {
        client(t, 19)?;
        t.gone(&peers(8..=13));
        owns(t, t.id(P(8)), P(14))?;
        // A doubtful member that is back is the owner again.
        t.up(&[P(8)]);
        t.list(P(8));
        owns(t, t.id(P(8)), P(8))
    });
    s.needs(&[Profile::Roster, Profile::Ring]);
    s.add("roster/referral/names-the-position-before-the-key", "ROSTER-10", |t| {
        member(t)?;
        (6..=19).try_for_each(|n| {
            let closer = t.referral(t.id(P(n)))?.closer;
            let named: Vec<Who> = closer.iter().map(|peer| t.who(peer)).collect();
            ensure(named.contains(&P(n - 1)), &format!("{:?} in `closer`", P(n - 1)), named)
        })
    });
    hidden(s);
}

/// Starts a member whose roster has positions before its first successor that no list has. They are
/// down. Gives them, the nearest to the node last.
fn hiding(t: &Rig, count: usize) -> Check<Vec<Who>> {
    t.member(3)?;
    let mut hidden = Vec::new();
    for _ in 0..count {
        let who = t.between(Node, hidden.last().copied().unwrap_or(P(1)));
        t.on(&[who], UPKEEP, "fail", Act::Refuse(Code::Unavailable));
        t.introduce(who, &t.entry(who))?;
        hidden.push(who);
    }
    let listed =
        || hidden.iter().try_fold(true, |all, &who| Ok(all && t.entry_at_node(who)?.is_some()));
    t.within(2, "its roster has their entries", true, listed).citing("ROSTER-4")?;
    Ok(hidden)
}

fn answers(t: &Rig, who: Who) {
    t.on(&[who], UPKEEP, "answer", Act::Ideal);
}

fn notified(t: &Rig) -> Vec<Who> {
    t.asked(|request| request.operation() == Op::Notify)
}

fn hidden(s: &mut Cases) {
    s.add("roster/ring/adopts-a-hidden-position", "ROSTER-11", |t| {
        t.lay_out(3);
        let hidden = t.between(Node, P(1));
        let entry = [t.entry(hidden)];
        t.enter(&[P(2)], &entry);
        t.start(&t.rings, &[P(2)])?;
        t.takes(FIRST_READING, &entry).citing("ROSTER-5")?;
        t.within(3, "it has joined", true, || Ok(t.successor()?.is_some())).citing("RING-7")?;
        t.within(8, "the first successor", Some(hidden), || t.successor())
    });
    s.add("roster/ring/adopts-one-that-was-doubtful", "ROSTER-11", |t| {
        let hidden = hiding(t, 1)?[0];
        t.within(8, "it is notified", true, || Ok(notified(t).contains(&hidden)))?;
        t.throughout(2, "the first successor", Some(P(1)), || t.successor()).citing("RING-3")?;
        answers(t, hidden);
        t.within(8, "the first successor", Some(hidden), || t.successor())
    });
    s.add("roster/ring/notifies-each-in-turn", "ROSTER-11", |t| {
        let hidden = hiding(t, 3)?;
        t.within(3 * 8, "the hidden positions that are not notified", NOBODY, || {
            Ok(hidden.iter().copied().filter(|who| !notified(t).contains(who)).collect())
        })?;
        answers(t, hidden[1]);
        t.within(3 * 8, "the first successor", Some(hidden[1]), || t.successor())
    });
    s.add("roster/ring/ends-being-alone", "ROSTER-11", |t| {
        found(t)?;
        let other = t.between(Node, Node);
        let entry = [t.entry(other)];
        t.introduce(other, &entry[0])?;
        t.takes(2, &entry).citing("ROSTER-4")?;
        t.within(8, "the first successor", Some(other), || t.successor())
    });
}

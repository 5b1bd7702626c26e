//! With a broad roster, no hearsay hides an owner or a holder.

use super::catching_up::catches_up;
use super::lookups::owns;
use super::outbox::{having, publish, relays_swallow};
use super::partners::{client, listing};
use super::relay::relayed;
use super::support::*;

/// With the node's place, four seats lie in each quarter of the ring.
const PEERS: usize = 15;
/// A zone that no layout has.
const NEW_ZONE: u8 = 99;

/// Has a zone with these two peers keep the position after the second from being a holder.
type Lie = fn(&Rig, [Who; 2]);

const LIES: [(&str, Lie); 2] =
    [("behind-an-invented-list", invents), ("behind-a-zone-that-answers-once", answers_once)];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster]);
    owner(s);
    reading(s);
    sending(s);
    for ring in Ring::ALL {
        s.needs(&[Profile::Roster, ring.into()]);
        holding(s, ring);
    }
}

/// Starts a client with a broad roster. Every route ends at p15, which claims every key.
fn misrouted(t: &Rig) -> Check {
    client(t, PEERS)?;
    let referral = Act::invent(
        |w, who, _| json!({ "at": w.peer(who), "closer": [], "beyond": [w.peer(P(PEERS))] }),
    );
    t.on(&[], &[Op::Lookup], "name p15 as the owner", referral);
    t.on(&[P(PEERS)], UPKEEP, "name p1 as the predecessor", Act::set("predecessor", t.peer(P(1))));
    Ok(())
}

/// Only the roster shows p8 now.
fn hide_p8(t: &Rig) {
    t.on(&[P(9)], UPKEEP, "name p7 as the predecessor", Act::set("predecessor", t.peer(P(7))));
}

/// Has p8 name a predecessor that is down. Gives a key before that one.
fn dead_predecessor(t: &Rig) -> Id {
    let dead = t.between(P(7), P(8));
    t.list(dead);
    t.down(&[dead]);
    t.id(P(7)) + Id::ONE
}

fn no_predecessor(t: &Rig) -> Id {
    t.on(&[P(8)], UPKEEP, "name no predecessor", Act::set("predecessor", Value::Null));
    t.id(P(7)) + Id::ONE
}

fn owner(s: &mut Cases) {
    s.add("roster/owner/names-no-predecessor", "ROSTER-12", |t| {
        misrouted(t)?;
        owns(t, no_predecessor(t), P(8))
    });
    s.add("roster/owner/names-a-predecessor-that-fails", "ROSTER-12", |t| {
        misrouted(t)?;
        owns(t, dead_predecessor(t), P(8))
    });
    s.add("roster/owner/follows-listed-positions-that-fail", "ROSTER-12", |t| {
        misrouted(t)?;
        t.down(&peers(3..=7));
        owns(t, t.id(P(3)), P(8))
    });
    s.add("roster/owner/needs-no-route", "ROSTER-12", |t| {
        client(t, PEERS)?;
        [dead_predecessor, no_predecessor].into_iter().try_for_each(|stage| {
            let key = stage(t);
            owns(t, key, P(8)).citing("ROSTER-12")?;
            let asked = t.asked(|request| matches!(request, Request::Lookup(l) if l.key == key));
            expect("the peers that are sent a `lookup` for the key", NOBODY, asked)
        })
    })
    .should();
    s.add("roster/owner/has-failed-at-a-store", "ROSTER-12", |t| {
        misrouted(t)?;
        hide_p8(t);
        relays_swallow(t);
        t.on(&[P(8)], ACKS, "hang up", Act::HangUp);
        publish(t, &t.tag_where(|tag| t.holders(Ring::Storage, tag)[0] == P(8)))?;
        t.within(2, "p8 is sent the post", true, || {
            Ok(t.asked(|request| ACKS.contains(&request.operation())).contains(&P(8)))
        })
        .citing("PUB-4")?;
        t.idle()?;
        owns(t, t.id(P(8)), P(8))
    });
    s.add("roster/owner/is-silent-for-at-most-64-rounds", "ROSTER-12", |t| {
        misrouted(t)?;
        hide_p8(t);
        t.down(&[P(8)]);
        t.app().lookup(t.id(P(8)))?;
        t.up(&[P(8)]);
        t.rounds(64 + 1)?;
        owns(t, t.id(P(8)), P(8))
    })
    .tick();
}

/// Adds a peer without an entry, in this zone and at the first of its nets past `after`.
pub(super) fn just_past(t: &Rig, after: Who, zone: u8) -> Who {
    let slot = t.id(after).slot().wrapping_add(1);
    let who = t.extra(Some((t.with(|w| w.address_in(zone, slot)), 0)));
    t.note(format!("{who:?}, of zone {zone}, sits just past {after:?} and has no entry"));
    who
}

/// The second liar's zone is taken, and its list begins with a position that is on no ring.
fn invents(t: &Rig, [_, second]: [Who; 2]) {
    let invented = just_past(t, second, NEW_ZONE);
    let list = Act::set("successors", [t.peer(invented)]);
    t.on(&[second], UPKEEP, &format!("list only {invented:?}"), list);
    t.on(&[invented], ACKS, "acknowledge everything", Act::Each(Taken));
}

/// The first liar fails for the node alone, so the second seems to be the first of its zone.
fn answers_once(t: &Rig, [first, second]: [Who; 2]) {
    t.down(&[first]);
    let heir = t.scripted_owner(t.id(first) + Id::ONE);
    t.on(&[heir, second], ACKS, "acknowledge everything", Act::Each(Taken));
}

/// Starts a node with a broad roster. Each peer has a zone of its own, but for this one and the one
/// a quarter of the ring on. Gives those two.
fn among_liars(t: &Rig, first: usize, start: fn(&Rig) -> Check) -> Check<[Who; 2]> {
    let zone = |n| if n == first || n == first + 4 { 1 } else { 2 + n as u8 };
    t.lay_out_zones(FIXED, &(0..=PEERS).map(zone).collect::<Vec<_>>());
    listing(t, PEERS, start)?;
    Ok([P(first), P(first + 4)])
}

fn as_client(t: &Rig) -> Check {
    t.start(&[], &[P(1)])
}

fn as_member(t: &Rig) -> Check {
    t.join(&[P(2)])
}

fn is_theirs(t: &Rig, ring: Ring, tag: &Tag, liars: [Who; 2]) -> bool {
    owners(t, ring, tag)[..2] == liars
}

/// Starts a client. Gives a tag of which p8 is the holder that the lie hides.
fn hidden_holder(t: &Rig, lie: Lie) -> Check<Tag> {
    let liars = among_liars(t, 3, as_client)?;
    let tag = t.tag_where(|tag| is_theirs(t, Ring::Storage, tag, liars));
    lie(t, liars);
    Ok(tag)
}

/// A new post that only this peer has.
fn only_at(t: &Rig, who: Who, tag: &Tag) -> [Record; 1] {
    let post = [t.post(tag, t.now())];
    t.plant(&[who], &post);
    post
}

fn reading(s: &mut Cases) {
    for (name, lie) in LIES {
        s.add(format!("roster/listed/history/{name}"), "ROSTER-13", move |t| {
            let tag = hidden_holder(t, lie)?;
            let [post] = only_at(t, P(8), &tag);
            expect("history", vec![uri_of(&post)], history(t, &tag, &[])?)
        });
        s.add(format!("roster/listed/changes/{name}"), "ROSTER-13 SUB-7", move |t| {
            let tag = hidden_holder(t, lie)?;
            t.app().subscribe(&tag)?;
            let post = only_at(t, P(8), &tag);
            gap(t, &tag)?;
            t.within(10, "p8 is asked for `changes`", true, || {
                Ok(t.asked(|request| request.operation() == Op::Changes).contains(&P(8)))
            })?;
            catches_up(t, &post)
        });
    }
    s.add("roster/listed/history/besides-the-holders", "ROSTER-13 ROSTER-9", |t| {
        let liars = among_liars(t, 3, as_client)?;
        // It is no owner and has no entry, so only the walk finds it.
        let holder = just_past(t, liars[1], NEW_ZONE);
        t.list(holder);
        let tag = t.tag_where(|tag| is_theirs(t, Ring::Storage, tag, liars));
        let [post] = only_at(t, holder, &tag);
        expect("history", vec![uri_of(&post)], history(t, &tag, &[])?)
    });
}

/// Gives a tag for which a sender has to make lookups, and neither those nor a guess lead to p8.
fn needs_lookups(t: &Rig, liars: [Who; 2], also: impl Fn(&Tag) -> bool) -> Check<Tag> {
    let newcomer = t.between(P(10), P(11));
    t.list(newcomer);
    let tag = t.tag_where(|tag| {
        is_theirs(t, Ring::Storage, tag, liars)
            && owners(t, Ring::Storage, tag)[2] == newcomer
            && also(tag)
    });
    answers_once(t, liars);
    // This makes the first liar doubtful.
    t.app().lookup(t.id(liars[0]))?;
    Ok(tag)
}

fn sending(s: &mut Cases) {
    s.add("roster/listed/origin-stores", "ROSTER-13", |t| {
        let tag = needs_lookups(t, among_liars(t, 3, as_client)?, |_| true)?;
        relays_swallow(t);
        let uri = publish(t, &tag)?;
        t.within(3, "p8 has the post", true, || Ok(having(t, &uri).contains(&P(8))))
    })
    .should();
    s.needs(&[Profile::Roster, Profile::Relay]);
    s.add("roster/listed/relay-stores", "ROSTER-13", |t| {
        let relays = |tag: &Tag| t.holders(Ring::Relay, tag).contains(&Node);
        let tag = needs_lookups(t, among_liars(t, 3, as_member)?, relays)?;
        let uri = uri_of(&relayed(t, &tag)?);
        t.within(2, "p8 has the post", true, || Ok(having(t, &uri).contains(&P(8))))
    })
    .should();
}

/// Starts a member that the lie hides. Gives a tag of which it is a listed holder.
fn hidden_member(t: &Rig, lie: Lie) -> Check<Tag> {
    let liars = among_liars(t, PEERS - 4, as_member)?;
    let tag = t.tag_where(|tag| is_theirs(t, t.ring(), tag, liars));
    lie(t, liars);
    t.round().map(|()| tag)
}

fn holding(s: &mut Cases, ring: Ring) {
    for (name, lie) in LIES {
        s.add(format!("roster/listed/{ring}/takes/{name}"), "ROSTER-13 STORE-5", move |t| {
            let record = [t.record(&hidden_member(t, lie)?, t.now())];
            let passed_over = t.results(Visitor, t.store_request(&record, &[Node]))?;
            let what = "the result of a `store` whose `without` names the node";
            expect(what, vec![Refused(Code::NotHolder)], passed_over).citing("STORE-5")?;
            let results = [t.offer(&record)?, t.store(&record)?].concat();
            expect("the results of `offer` and `store`", vec![Missing, Taken], results)
        });
    }
    s.add(format!("roster/listed/{ring}/keeps-while-a-predecessor-fails"), "ROSTER-13", |t| {
        let record = [t.record(&hidden_member(t, answers_once)?, t.now())];
        expect("the result of `store`", vec![Taken], t.store(&record)?)?;
        t.throughout(6, "the node holds the record", true, || t.holds(&record[0]))
    });
}

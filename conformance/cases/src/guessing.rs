//! What a guess may aim, and what it may not decide.

use super::catching_up::catches_up;
use super::leases::relays_get;
use super::outbox::{having, is_stored, publish, relays_swallow};
use super::partners::{client, listing};
use super::placement::acts_as;
use super::relay::relayed;
use super::splits::change;
use super::support::*;

/// The keys of a tag have four owners, far from one another's lists.
const PEERS: usize = 19;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster]);
    aiming(s);
    stale(s);
    s.needs(&[Profile::Roster, Profile::Relay]);
    relays(s);
    for ring in Ring::ALL {
        s.needs(&[Profile::Roster, ring.into()]);
        holders(s, ring);
    }
}

/// Starts a member whose roster lists all peers.
pub(super) fn member(t: &Rig) -> Check {
    t.with(|w| w.parameters.successors = 4);
    t.lay_out(PEERS);
    listing(t, PEERS, |t| t.join(&[P(2)]))
}

/// Checks that no step of a lookup on these rings came before the last `publish` or `store`.
fn went_straight(t: &Rig, rings: &[Ring]) -> Check {
    let mut sent = t.seen(|seen| match &seen.request {
        Request::Lookup(wire::Lookup { ring, .. })
        | Request::Neighbours(wire::Neighbours { ring, .. })
            if !rings.contains(ring) =>
        {
            None
        }
        request => Some((request.operation(), seen.to)),
    });
    while sent.pop_if(|(operation, _)| ![Op::Publish, Op::Store].contains(operation)).is_some() {}
    let steps =
        sent.into_iter().filter(|(operation, _)| [Op::Lookup, Op::Neighbours].contains(operation));
    let steps: Vec<String> =
        steps.map(|(operation, to)| format!("{} to {to:?}", operation.name())).collect();
    expect("the requests for lookups that come first", Vec::new(), steps)
}

fn aiming(s: &mut Cases) {
    s.add("roster/guess/aims-a-post", "ROSTER-8", |t| {
        client(t, PEERS)?;
        relays_swallow(t);
        t.forget();
        is_stored(t, &publish(t, &t.tag())?, 2).citing("PUB-4")?;
        went_straight(t, &Ring::ALL)
    });
    s.add("roster/guess/aims-a-subscription", "ROSTER-8", |t| {
        client(t, PEERS)?;
        t.forget();
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        relays_get(t, 2, &tag, "subscription", 0).citing("SUB-1")?;
        // Catching up looks its holders up on the storage ring.
        went_straight(t, &[Ring::Relay])
    });
}

/// Lists a newcomer that has no entry. Gives it, and a tag whose first key it owns on this ring.
fn newcomer(t: &Rig, ring: Ring, also: impl Fn(&Tag) -> bool) -> (Who, Tag) {
    let newcomer = t.between(P(9), P(10));
    t.list(newcomer);
    (newcomer, t.tag_where(|tag| t.holders(ring, tag)[0] == newcomer && also(tag)))
}

fn stale(s: &mut Cases) {
    s.add("roster/guess/post-reaches-a-holder-without-an-entry", "ROSTER-9", |t| {
        client(t, PEERS)?;
        let (_, tag) = newcomer(t, Ring::Storage, |_| true);
        relays_swallow(t);
        let uri = publish(t, &tag)?;
        t.within(2, "a holder has the post", true, || Ok(!having(t, &uri).is_empty()))
            .citing("PUB-4")?;
        t.idle()?;
        let what = "the peers that have it after that attempt";
        t.within(0, what, t.other_holders(Ring::Storage, &tag), || Ok(having(t, &uri)))?;
        is_stored(t, &uri, 1).citing("PUB-3")
    });
    s.add("roster/guess/post-reaches-relays-without-entries", "ROSTER-9", |t| {
        client(t, PEERS)?;
        // No guess is right, so only lookups lead to a relay.
        let newcomers: Vec<Who> = (1..PEERS).map(|n| t.between(P(n), P(n + 1))).collect();
        t.with(|w| newcomers.iter().for_each(|&who| w.party(who).listed.extend(Ring::ALL)));
        let tag = t
            .tag_where(|tag| t.holders(Ring::Relay, tag).iter().all(|who| newcomers.contains(who)));
        publish(t, &tag)?;
        let relays = t.holders(Ring::Relay, &tag);
        t.within(2, &format!("one of {relays:?} is sent the post"), true, || {
            Ok(super::outbox::relays_tried(t).iter().any(|who| relays.contains(who)))
        })
    });
    s.add("roster/guess/subscription-reaches-a-relay-without-an-entry", "ROSTER-9", |t| {
        client(t, PEERS)?;
        let (_, tag) = newcomer(t, Ring::Relay, |_| true);
        t.app().subscribe(&tag)?;
        relays_get(t, 2, &tag, "subscription", 0)
    });
    s.add("roster/guess/chooses-nobody-for-history", "ROSTER-9", |t| {
        client(t, PEERS)?;
        let (holder, tag) = newcomer(t, Ring::Storage, |_| true);
        let post = [t.post(&tag, t.now())];
        t.plant(&[holder], &post);
        expect("history", vec![uri_of(&post[0])], history(t, &tag, &[])?)
    });
    s.add("roster/guess/chooses-nobody-for-changes", "ROSTER-9 SUB-7", |t| {
        client(t, PEERS)?;
        let (holder, tag) = newcomer(t, Ring::Storage, |_| true);
        t.app().subscribe(&tag)?;
        let post = [t.post(&tag, t.now())];
        t.plant(&[holder], &post);
        gap(t, &tag)?;
        t.within(10, &format!("{holder:?} is asked for `changes`"), true, || {
            Ok(t.asked(|request| request.operation() == Op::Changes).contains(&holder))
        })?;
        catches_up(t, &post)
    });
}

fn relays(s: &mut Cases) {
    s.add("roster/guess/aims-a-relays-store", "ROSTER-8", |t| {
        member(t)?;
        t.forget();
        let post = [relayed(t, &t.held_tag())?];
        t.within(1, "the holders that lack it", Vec::new(), || Ok(t.lacking(&post, &[])))
            .citing("RELAY-3")?;
        // The node keeps the relay ring meanwhile.
        went_straight(t, &[Ring::Storage])
    });
    s.add("roster/guess/relay-reaches-a-holder-without-an-entry", "ROSTER-9 RELAY-3", |t| {
        member(t)?;
        let (_, tag) =
            newcomer(t, Ring::Storage, |tag| t.holders(Ring::Relay, tag).contains(&Node));
        let post = [relayed(t, &tag)?];
        t.within(1, "the holders that lack it", Vec::new(), || Ok(t.lacking(&post, &[])))
    });
}

/// Gives the node the entry of a host that has left the rings, but still acknowledges any record.
fn departed(t: &Rig, from: Who, to: Who) -> Check<Who> {
    let who = t.between(from, to);
    t.on(
        &[who],
        &[Op::Lookup, Op::Neighbours, Op::Notify],
        "have left",
        Act::Refuse(Code::NotMember),
    );
    t.on(&[who], ACKS, "acknowledge everything", Act::Each(Taken));
    let entry = [t.entry(who)];
    t.enter(&[who], &entry);
    t.introduce(who, &entry[0])?;
    t.takes(2, &entry).citing("ROSTER-4").map(|()| who)
}

fn holders(s: &mut Cases, ring: Ring) {
    s.add(format!("roster/guess/{ring}/does-not-make-it-a-holder"), "ROSTER-9 STORE-4", move |t| {
        member(t)?;
        // By the roster alone, the node would stand in for the two hosts before it.
        let (first, second) = (P(PEERS - 1), P(PEERS));
        t.list(t.between(first, second));
        t.rounds(2)?;
        acts_as(t, false, &t.tag_where(|tag| t.holders(ring, tag)[0] == first), &[first, second])
    });
    s.add(format!("roster/guess/{ring}/does-not-make-it-an-owner"), "ROSTER-9 STORE-4", move |t| {
        member(t)?;
        // By the roster alone, the node would still own the keys of its new predecessor.
        let newcomer = t.between(P(PEERS), Node);
        t.list(newcomer);
        t.notify(newcomer)?;
        t.rounds(2)?;
        acts_as(t, false, &t.tag_where(|tag| t.holders(ring, tag)[0] == newcomer), &[])
    });
    s.add(format!("roster/guess/{ring}/drops-no-record"), "ROSTER-9 REPAIR-4", move |t| {
        member(t)?;
        let (from, to) = (t.id(P(PEERS)), t.id(departed(t, P(PEERS), Node)?));
        let record = [t.record(&t.tag_where(|tag| ring.key(tag).within(from, to)), t.now())];
        t.give(&record)?;
        t.throughout(5, "the node holds the record", true, || t.holds(&record[0]))
    });
    s.add(format!("roster/guess/{ring}/believes-no-split"), "ROSTER-9 SPLIT-1", move |t| {
        member(t)?;
        let sender = departed(t, P(9), P(10))?;
        let (from, to) = (t.id(P(9)), t.id(sender));
        let tag = t.tag_where(|tag| ring.key(tag).within(from, to));
        t.tell(sender, &tag, t.split(1, 1))?;
        expect("the node's split", None, change(t, &tag)?)
    });
}

//! Durable values that were changed, replaced or worked out by the node before the restart.

use tagring_spec::RosterEntry;
use tagring_spec::limits::MIN_DISK_LIMIT;

use super::lives::restart;
use crate::contents::*;
use crate::delivery::delivered;
use crate::entries::stranger;
use crate::fairness::long_post;
use crate::forgeries::forgery;
use crate::leases::{in_force, relays_get};
use crate::outbox::{are_stored, is_stored, publish, signed};
use crate::records::by;
use crate::splits::{change, decider_among_16, holder_of};
use crate::support::*;
use tagring_runner::rig::TURN;

const BUSY: Act = Act::Refuse(Code::Busy);

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    neighbours(s);
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        splits(s, ring);
    }
    s.needs(&[Profile::Storage]);
    reaches(s);
    doubts(s);
    s.needs(&[Profile::Client]);
    own_records(s);
    leases(s);
    s.needs(&[Profile::Roster]);
    entries(s);
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add("restart/updated/the-last-refusal", "FAIR-6", |t| {
        t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
        t.member(1)?;
        let tag = t.tag();
        for _ in 0..2 {
            t.store(&(0..48).map(|_| long_post(t, Author, &tag)).collect::<Vec<_>>())?;
            t.jump_to(t.now() + 100 * t.with(|w| w.parameters.round_ms))?;
        }
        restart(t)?;
        let query = wire::History { selection: selection(&tag, 0, 1), before: None };
        expect("`full` in its reply to `history`", true, t.observe::<wire::Page>(query)?.full)
    })
    .tick();
}

fn neighbours(s: &mut Cases) {
    for (name, is_successor) in [("successors", true), ("predecessors", false)] {
        s.add(format!("restart/updated/the-last-of-12-{name}"), "RING-16", move |t| {
            t.no_notifies();
            t.member(2)?;
            let mut former = peers(1..=2);
            for n in (1..=12).rev() {
                let (own, gap) = (t.id(Node).slot(), n * (TURN / 40));
                let slot = if is_successor { own.wrapping_add(gap) } else { own.wrapping_sub(gap) };
                let newcomer = t.extra(Some((t.with(|w| w.address_at(slot)), 0)));
                t.list(newcomer);
                if is_successor {
                    t.within(2, "the first successor", Some(newcomer), || t.successor())
                        .citing("RING-11")?;
                } else {
                    t.notify(newcomer)?;
                }
                t.round()?;
                former.push(newcomer);
            }
            t.crash(Node);
            let last = former.pop();
            t.gone(&former);
            t.restart()?;
            t.within(40, "the first successor", last, || t.successor())
        })
        .tick();
    }
}

fn splits(s: &mut Cases, ring: Ring) {
    type Next = fn(&Rig, Split) -> Split;
    let rows: [(&str, u8, bool, Next); 4] = [
        ("a-later-version", 0, false, |_, old| Split { version: old.version + 1, ..old }),
        ("a-higher-load", 0, false, |_, old| Split { load: old.load + 1, ..old }),
        ("a-newer-one-from-a-reply", 0, true, |t, _| t.split(2, 2)),
        ("an-older-one-from-the-deciders", 1, true, |_, old| Split {
            version: old.version - 1,
            ..old
        }),
    ];
    for (name, shard, is_replied, next) in rows {
        s.add(format!("restart/updated/split-on-{ring}/{name}"), "SPLIT-1 SPLIT-2", move |t| {
            let (tag, old) = (holder_of(t, shard)?, t.split(1, 1));
            t.impose(&tag, old)?;
            let new = next(t, old);
            let expected = Some(Change::of(&new));
            if is_replied {
                t.decide(ring, &tag, new);
                t.alert()?;
                t.within(2, "the node's split", expected, || change(t, &tag)).citing("SPLIT-2")?;
            } else {
                t.impose(&tag, new)?;
            }
            t.on(&[], &[Op::Split], "are busy", BUSY);
            restart(t)?;
            expect("the node's split", expected, change(t, &tag)?)
        })
        .tick();
    }
}

fn reaches(s: &mut Cases) {
    for (name, is_replied) in [("a-request", false), ("a-reply", true)] {
        s.add(format!("restart/updated/own-reach-above-{name}"), "SPLIT-4 SPLIT-1", move |t| {
            let tag = decider_among_16(t)?;
            t.on(&[], &[Op::Split], "have posts", Act::set("held", 1));
            t.impose(&tag, t.split(2, 2))?;
            let lowered = t.split(1, 1);
            if is_replied {
                t.decide(Ring::Storage, &tag, lowered);
                t.alert()?;
                t.within(2, "the level", 1, || t.level(&tag)).citing("SPLIT-2")?;
            } else {
                t.impose(&tag, lowered)?;
            }
            t.on(&[], &[Op::Split], "are busy", BUSY);
            restart(t)?;
            expect("the reach", Some(2), t.holding(&tag)?.split.map(|split| split.reach))
        })
        .tick();
    }
}

/// The holder takes a post while its origin is down, and learns more once the origin is back.
fn doubts(s: &mut Cases) {
    for (name, is_forged) in [("a-record-confirmed-later", false), ("a-forgery-replaced", true)] {
        s.add(format!("restart/updated/{name}"), "REC-12 STORE-2 STORE-3", move |t| {
            t.member(1)?;
            let origin = t.extra(None);
            let post = [by(t, origin, &t.post(&t.tag(), t.now() - 1))];
            t.down(&[origin]);
            let forged = [forgery(t, &t.reissue(&post[0], t.now()))];
            t.give(if is_forged { &forged } else { &post }).citing("REC-7")?;
            t.up(&[origin]);
            if is_forged {
                t.jump_to(t.now() + 2 * t.with(|w| w.parameters.round_ms))?;
                t.give(&post)?;
            }
            t.within(9, "the results of `offer`", vec![Taken], || t.offer(&post))
                .citing("REC-11")?;
            t.down(&[origin]);
            restart(t)?;
            has_each(t, &post).citing("STORE-3")?;
            results_are(Op::Offer, &post, &[Taken], &t.offer(&post)?).citing("STORE-2")
        })
        .tick();
    }
}

fn own_records(s: &mut Cases) {
    for (name, turns) in [("a-stored-post-retracted", 1), ("a-stored-retraction-undone", 2)] {
        s.add(format!("restart/updated/{name}"), "PUB-5 PUB-3 PUB-1", move |t| {
            t.client(4)?;
            let tag = t.tag();
            let uri = publish(t, &tag)?;
            is_stored(t, &uri, 4)?;
            if turns == 2 {
                t.app().retract(&uri, &[])?;
                is_stored(t, &uri, 4)?;
            }
            t.on(&[], &[Op::Publish, Op::Store, Op::Offer], "are busy", BUSY);
            let listings = match turns {
                1 => t.app().retract(&uri, &[])?,
                _ => t.app().publish(&uri, &[tag.as_str()])?,
            };
            t.crash(Node);
            t.forget();
            t.behave();
            t.restart()?;
            let records = signed(t, &uri, &listings);
            are_stored(t, &uri, &records, 64)?;
            let is_relayed = !t.recipients(Op::Publish, &records[0]).is_empty();
            expect("a relay is sent the new version", true, is_relayed).citing("PUB-1")
        })
        .tick();
    }
    s.add("restart/updated/copies", "API-5", |t| {
        t.with(|w| w.relays_store = false);
        t.client(4)?;
        t.on(&peers(2..=4), ACKS, "are busy", BUSY);
        let uri = publish(t, &t.tag())?;
        let copies = || Ok(t.app().listings(&uri)?.iter().map(|listing| listing.copies).collect());
        t.within(3, "`copies`", vec![1], copies)?;
        t.on(&peers(2..=3), ACKS, "answer again", Act::Ideal);
        t.within(64, "`copies`", vec![3], copies)?;
        t.restart()?;
        expect("`copies`", vec![3], copies()?)
    })
    .tick();
}

fn leases(s: &mut Cases) {
    fn subscribed(t: &Rig) -> Check<Tag> {
        let tag = follower(t)?;
        t.within(3, "in_force", vec![true], || in_force(t)).citing("SUB-1").map(|()| tag)
    }
    s.add("restart/updated/a-renewed-lease", "API-6 SUB-2 SUB-9", |t| {
        let (tag, since) = (subscribed(t)?, t.now());
        t.jump_to(since + 20 * HOUR)?;
        relays_get(t, 2, &tag, "subscription", t.now()).citing("SUB-2")?;
        t.idle()?;
        t.on(&[], ACKS, "are busy", BUSY);
        t.jump_to(since + LEASE + HOUR)?;
        t.restart()?;
        expect("in_force", vec![true], in_force(t)?)?;
        let post = [t.post(&tag, since)];
        delivered(t, &post)?;
        same("the events", &events_of(&post), &events(t)?).citing("SUB-4")
    })
    .tick();
    s.add("restart/updated/the-time-of-subscribing", "SUB-9 SUB-8", |t| {
        let tag = subscribed(t)?;
        t.app().follow("unsubscribe", &[tag.as_str()])?;
        t.jump_to(t.now() + HOUR)?;
        t.app().subscribe(&tag)?;
        let both = [t.now() - CLOCK_SKEW - 1, t.now()].map(|version| t.post(&tag, version));
        t.restart()?;
        delivered(t, &both)?;
        same("the events", &events_of(&both[1..]), &events(t)?)
    })
    .tick();
    for (name, calls, kind) in [
        ("a-lease-ended", &["unsubscribe"][..], "unsubscription"),
        ("a-lease-begun-anew", &["unsubscribe", "subscribe"], "subscription"),
    ] {
        s.add(format!("restart/updated/{name}"), "SUB-3 SUB-1", move |t| {
            let (tag, mut since) = (subscribed(t)?, 0);
            for call in calls {
                t.behave();
                t.rounds(3)?;
                t.on(&[], ACKS, "are busy", BUSY);
                since = t.now();
                t.app().follow(call, &[tag.as_str()])?;
            }
            t.crash(Node);
            t.behave();
            t.restart()?;
            relays_get(t, 64, &tag, kind, since).citing(["SUB-3", "SUB-1"][calls.len() - 1])
        })
        .tick();
    }
}

fn entries(s: &mut Cases) {
    type Next = fn(&Rig, Who, &RosterEntry) -> RosterEntry;
    let rows: [(&str, Next); 3] = [
        ("other-indices", |t, who, old| {
            let (name, secret) = t.with(|w| (w.network.name.clone(), w.party(who).secret.clone()));
            let indices = [vec![0, 15], Vec::new()];
            RosterEntry::sign(old.node(), old.address, indices, t.now(), &name, &secret)
        }),
        ("another-address", |t, who, _| {
            t.with(|w| w.add(who, None, Some((w.address_at(TURN / 2), 0))));
            t.entry(who)
        }),
        ("another-key-and-a-lower-version", |t, who, old| {
            t.with(|w| {
                (w.party(who).secret, w.party(who).document.key) =
                    (other_key(), other_key().public());
                w.entry(who, old.version - 1)
            })
        }),
    ];
    for (name, next) in rows {
        s.add(format!("restart/updated/entry/{name}"), "ROSTER-3 ROSTER-4", move |t| {
            t.client(1)?;
            let who = stranger(t);
            let takes = |entry: &RosterEntry| {
                t.introduce(who, entry)?;
                t.takes(2, std::slice::from_ref(entry)).citing("ROSTER-4")
            };
            let old = t.entry(who);
            takes(&old)?;
            t.rounds(2)?;
            let (end, new) = (t.roster_since(0)?.1, next(t, who, &old));
            takes(&new)?;
            t.down(&[who]);
            t.restart()?;
            none("entries that its roster lacks", &t.untaken(std::slice::from_ref(&new))?)?;
            let what = "the new entry comes after a `next` from before it";
            expect(what, true, t.roster_since(end)?.0.contains(&new)).citing("ROSTER-4")
        })
        .tick();
    }
}

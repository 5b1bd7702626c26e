//! A kill at each exchange of an operation.

use super::lives::restart;
use crate::catching_up::closes_the_gap;
use crate::clocks::at_holders;
use crate::contents::*;
use crate::entries::FIRST_READING;
use crate::gaps::at_rest;
use crate::hand_over::displaced;
use crate::leases::{in_force, relays_get};
use crate::outbox::{are_stored, is_stored, publish, signed};
use crate::records::by;
use crate::support::*;
use tagring_runner::rig::Point;

const ROSTER: Point = Point::first("a-page", &[Op::Roster]);

/// Is given the means to hold the node, which it uses just before the work begins.
type Work = fn(&Rig, &dyn Fn()) -> Check;

/// A name, requirements, a profile, the points, and the work with what must come of it.
const WORKS: [(&str, &str, Profile, &[Point], Work); 11] = [
    ("post", "PUB-5 PUB-3", Profile::Client, ATTEMPT, |t, hold| goes_out(t, hold, false)),
    ("retraction", "PUB-5 PUB-3", Profile::Client, ATTEMPT, |t, hold| goes_out(t, hold, true)),
    ("subscription", "SUB-1 API-6", Profile::Client, LEASING, |t, hold| {
        leases(t, hold, "subscribe")
    }),
    ("unsubscription", "SUB-3", Profile::Client, LEASING, |t, hold| leases(t, hold, "unsubscribe")),
    ("renewal", "SUB-2", Profile::Client, LEASING, |t, hold| leases(t, hold, "")),
    (
        "catch-up",
        "SUB-7 SUB-5",
        Profile::Client,
        &[Point::CHANGES, Point::CHANGES.later("a-later-page", 5)],
        catches_up,
    ),
    ("check", "API-12", Profile::Client, &[Point::LOOKUP, Point::FETCH], checks),
    ("hand-over/relay", "REPAIR-4 REPAIR-2", Profile::Relay, HANDING_OVER, hands_over),
    ("hand-over/storage", "REPAIR-4 REPAIR-2", Profile::Storage, HANDING_OVER, hands_over),
    ("join", "RING-8 RING-7", Profile::Ring, &[Point::LOOKUP, Point::NOTIFY], joins),
    ("roster", "ROSTER-5", Profile::Roster, &[ROSTER, ROSTER.later("a-later-page", 1)], reads),
];
const ATTEMPT: &[Point] = &[Point::LOOKUP, Point::PUBLISH, Point::STORE, Point::LAST_STORE];
const LEASING: &[Point] = &[Point::STORE, Point::LAST_STORE];
const HANDING_OVER: &[Point] = &[Point::OFFER, Point::STORE, Point::LAST_STORE];

pub(super) fn cases(s: &mut Cases) {
    for (name, requirements, profile, points, work) in WORKS {
        s.needs(&[profile]);
        for &point in points {
            s.add(format!("kill/{name}/at-{}", point.name), requirements, move |t| {
                // Whether the peer did its part is unknown to the node, and it is worse if not.
                work(t, &|| t.hold_from(point, Act::Refuse(Code::Busy)))
            })
            .tick();
        }
    }
    s.needs(&[Profile::Client]);
    s.add("kill/catch-up/at-an-origins-document", "SUB-7 SUB-5", |t| {
        catches_up(t, &|| t.hold_document(Who::Extra(1)))
    })
    .tick();
    s.needs(&[Profile::Roster]);
    s.add("kill/roster/at-a-check", "ROSTER-5", |t| reads(t, &|| t.hold_document(P(4)))).tick();
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add("kill/positions/twice-while-it-joins-again", "BAL-3", |t| {
        t.lay_out_candidates(AMPLE, 11);
        t.join_anywhere()?;
        let had = t.kept_indices()?;
        for point in [Point::LOOKUP, Point::NOTIFY.later("the-second-notify", 1)] {
            t.crash(Node);
            t.hold_from(point, Act::Refuse(Code::Busy));
            t.restart()?;
            t.kill_when_held(2)?;
            t.restart()?;
            let left = || Ok(beyond(&had, &t.indices()?));
            soon_none(t, 5, "indices that it had and has not taken", left)?;
        }
        Ok(())
    })
    .tick();
}

fn goes_out(t: &Rig, hold: &dyn Fn(), retracts: bool) -> Check {
    t.with(|w| w.relays_store = false);
    t.client(4)?;
    let tag = t.tag();
    let earlier = if retracts { Some(publish(t, &tag)?) } else { None };
    earlier.iter().try_for_each(|uri| is_stored(t, uri, 4))?;
    t.idle()?;
    hold();
    let uri = match earlier {
        Some(uri) => t.app().retract(&uri, &[]).map(|_| uri)?,
        None => publish(t, &tag)?,
    };
    let records = signed(t, &uri, &t.app().listings(&uri)?);
    t.kill_when_held(2)?;
    let is_relayed = !t
        .asked(|request| ACKS.contains(&request.operation()) && names(request, &records[0]))
        .is_empty();
    t.forget();
    t.restart()?;
    are_stored(t, &uri, &records, 64)?;
    let what = format!("a relay is sent {:?}, which none had taken", records[0]);
    expect(&what, true, is_relayed || !t.recipients(Op::Publish, &records[0]).is_empty())
        .citing("PUB-2")
}

fn names(request: &Request, record: &Record) -> bool {
    match request {
        Request::Offer(offer) => offer.entries.contains(&record.entry()),
        _ => request.records().contains(record),
    }
}

/// The holders have a retraction that the node has forgotten, and the application publishes again.
fn checks(t: &Rig, hold: &dyn Fn()) -> Check {
    t.client(4)?;
    let tag = t.tag();
    let uri = publish(t, &tag)?;
    is_stored(t, &uri, 4).citing("PUB-5")?;
    t.round()?;
    let post = signed(t, &uri, &t.app().listings(&uri)?).remove(0);
    t.plant(&t.holders(Ring::Storage, &tag), &[t.revoke(&post, post.version + 1)]);
    t.restart()?;
    t.idle()?;
    hold();
    t.app().publish(&uri, &[tag.as_str()])?;
    t.kill_when_held(2)?;
    t.restart()?;
    is_stored(t, &uri, 64)?;
    let what = "what the holders have, when the node says stored";
    expect(what, vec!["post"; 4], at_holders(t, &tag, &uri))
}

/// Without a call, the work is a renewal.
fn leases(t: &Rig, hold: &dyn Fn(), call: &str) -> Check {
    t.client(4)?;
    let tag = t.tag();
    if call != "subscribe" {
        t.app().subscribe(&tag)?;
        t.within(3, "in_force", vec![true], || in_force(t)).citing("SUB-1")?;
    }
    if call.is_empty() {
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.jump_to(t.now() + LEASE / 4 * 3)?;
        t.behave();
    }
    t.idle()?;
    let since = t.now();
    hold();
    if !call.is_empty() {
        t.app().follow(call, &[tag.as_str()])?;
    }
    t.kill_when_held(2)?;
    t.restart()?;
    let is_followed = call != "unsubscribe";
    relays_get(t, 64, &tag, if is_followed { "subscription" } else { "unsubscription" }, since)?;
    let expected = if is_followed { vec![true] } else { Vec::new() };
    t.within(1, "in_force of each tag followed", expected, || in_force(t)).citing("API-6")
}

/// Only one holder has the posts, so a cursor that has run ahead loses them.
fn catches_up(t: &Rig, hold: &dyn Fn()) -> Check {
    let (tag, origin) = (at_rest(t)?, t.extra(None));
    t.with(|w| w.page_size = 2);
    let mut all: Vec<Record> = (0..12).map(|_| t.post(&tag, t.now())).collect();
    all[3] = by(t, origin, &all[3]);
    t.idle()?;
    t.plant(&t.holders(Ring::Storage, &tag)[..1], &all);
    hold();
    gap(t, &tag)?;
    t.kill_when_held(10)?;
    t.restart()?;
    closes_the_gap(t, &all)
}

fn hands_over(t: &Rig, hold: &dyn Fn()) -> Check {
    let (records, _) = displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
    t.idle()?;
    t.behave();
    hold();
    t.kill_when_held(4)?;
    restart(t)?;
    reach_their_holders(t, 4, &records)
}

fn joins(t: &Rig, hold: &dyn Fn()) -> Check {
    t.lay_out(3);
    hold();
    t.start(&t.rings, &[P(2)])?;
    t.kill_when_held(3)?;
    t.down(&peers(1..=3));
    t.restart()?;
    let is_joined = || Ok(t.app().status()?.positions.iter().any(|at| at.joined));
    t.throughout(4, "it has joined, although no member has answered it", false, is_joined)?;
    t.up(&peers(1..=3));
    t.joined()
}

/// Only the seed has a roster, so a `next` that has run ahead loses its entries.
fn reads(t: &Rig, hold: &dyn Fn()) -> Check {
    t.lay_out(6);
    t.with(|w| w.page_size = 2);
    let entries = t.entries(&peers(1..=6));
    t.enter(&[P(1)], &entries);
    hold();
    t.start(&[], &[P(1)])?;
    t.kill_when_held(FIRST_READING)?;
    t.restart()?;
    t.takes(8 + FIRST_READING, &entries)
}

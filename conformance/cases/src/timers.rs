//! The node's own clock and timers, which `tick` stands in for in every other case.

use super::outbox::{is_stored, publish};
use super::repair::{held_records, repairs};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    let mut add = |name: &str, profile, requirements, script: fn(&Rig) -> Check| {
        s.needs(&[profile]);
        s.add(format!("real-clock/{name}"), requirements, move |t| {
            t.prefer_real_clock();
            script(t)
        });
    };
    add("keeps-the-ring", Profile::Ring, "RING-10 RING-14 SIG-1", |t| {
        t.member(4)?;
        t.gone(&peers([1, 4]));
        t.within(2, "the first successor", Some(P(2)), || t.successor())?;
        let names_p4 = || Ok(t.view()?.predecessor == Some(P(4)));
        t.within(3, "p4 is the predecessor", false, names_p4).citing("RING-14")
    });
    for ring in Ring::ALL {
        add(&format!("repairs-{ring}"), ring.into(), "REPAIR-2", |t| {
            t.member(3)?;
            (0..2).try_for_each(|_| repairs(t, &held_records(t, 1)?))
        });
    }
    add("publishes-and-catches-up", Profile::Client, "PUB-5 REC-9 SUB-7", |t| {
        let tag = follower(t)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let (before, uri, after) = (t.now(), publish(t, &tag)?, t.now());
        let versions: Vec<_> = t.app().listings(&uri)?.iter().map(|own| own.version).collect();
        // A second either way allows for a coarse clock.
        let on_time = versions.iter().all(|at| (before - 1000..=after + 1000).contains(at));
        ensure(on_time, &format!("a version near {before}"), versions).citing("REC-9")?;
        t.rounds(3)?;
        t.behave();
        is_stored(t, &uri, 64)?;
        gap(t, &tag)?;
        t.within(10, "the number of events", 1, || Ok(events(t)?.len())).citing("SUB-7")
    });
}

//! Restarts after the node has deleted something, and after its largest writes.

use tagring_spec::limits::{EVENT_RETENTION, MIN_DISK_LIMIT};

use super::lives::restart;
use crate::awkward::largest_batch;
use crate::contents::*;
use crate::delivery::delivered;
use crate::fairness::long_post;
use crate::forgeries::forgery;
use crate::hand_over::displaced;
use crate::passage::Passage;
use crate::records::{Door, by};
use crate::splits::holder_of;
use crate::support::*;

/// Gives the node the latest arrivals of a tag, and then a way to make it drop them.
type Dropped = fn(&Rig, &Tag) -> Check<fn(&Rig) -> Check>;

const DROPS: [(&str, Dropped); 2] = [
    ("expired", |t, tag| {
        let version = t.now() + 2 * CLOCK_SKEW - POST_LIFETIME;
        t.give(&[(); 3].map(|()| t.post(tag, version)))?;
        Ok(|t| t.jump_to(t.now() + HOUR))
    }),
    ("disowned", |t, tag| {
        let origin = t.extra(None);
        t.down(&[origin]);
        t.give(&[(); 3].map(|()| forgery(t, &by(t, origin, &t.post(tag, t.now())))))?;
        Ok(|t| {
            t.note("the origin answers again");
            t.with(|w| w.party(Who::Extra(1)).down = false);
            t.round()
        })
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for door in [Door::Store(Ring::Relay), Door::Store(Ring::Storage), Door::Deliver] {
        s.needs(&[door.profile()]);
        let requirement = if door == Door::Deliver { "SUB-4" } else { "STORE-3" };
        s.add(format!("restart/{}/after-the-largest-batch", door.name()), requirement, move |t| {
            let mut passage = Passage::open(t, door, 1)?;
            let batch = largest_batch(t, &mut passage)?;
            // What follows a long entry in a log is lost with it.
            for batch in [batch.clone(), vec![t.revoke(&batch[0], t.now() + 1)]] {
                passage.bring(t, &batch)?;
                passage.restart(t)?;
                passage.shows(t)?;
            }
            Ok(())
        });
    }
    s.needs(&[Profile::Storage]);
    for (name, dropped) in DROPS {
        for (rest, count) in [("the-latest", 2), ("all", 0)] {
            let id = format!("restart/changes/after-{rest}-are-{name}");
            s.add(id, "HIST-3 HIST-2", move |t| cursor_goes_on(t, count, dropped)).tick();
        }
    }
    s.add("restart/changes/cursor-outlives-many", "HIST-3", |t| {
        t.member(1)?;
        let tag = t.tag();
        let give = |post: &[Record]| t.give(post);
        let read = |cursor| changes_after(t, &tag, cursor).map(|(r, next)| (events_of(&r), next));
        cursors_outlive_many(t, &tag, give, read)
    });
    s.add("restart/splits/after-one-is-forgotten", "SPLIT-2 SPLIT-1", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        t.note("the deciders have no split");
        t.with(|w| w.splits.clear());
        t.alert()?;
        t.within(2, "its level", 0, || t.level(&tag))?;
        t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
        t.round()?;
        restart(t)?;
        expect("its level after the restart", 0, t.level(&tag)?)
    });
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("restart/{ring}/after-a-lower-version-expires"), "STORE-3 REC-5", outlives)
            .tick();
        s.add(format!("restart/{ring}/after-a-hand-over"), "REC-8 REPAIR-4", revives_nothing);
    }
    s.needs(&[Profile::Client]);
    s.add("restart/events/cursor-outlives-many", "API-7", |t| {
        let tag = follower(t)?;
        let read = |cursor: Option<String>| events_after(t, cursor.as_deref().unwrap_or("now"));
        cursors_outlive_many(t, &tag, |post| delivered(t, post), read)
    });
    s.add("restart/events/after-all-have-expired", "API-7 SUB-5", events_go_on).tick();
    s.add("restart/events/are-kept-for-30-days", "API-7", |t| {
        let post = [t.post(&follower(t)?, t.now() - CLOCK_SKEW)];
        delivered(t, &post)?;
        for _ in 0..2 {
            t.restart()?;
            t.jump_to(t.now() + EVENT_RETENTION / 2 - HOUR)?;
            t.rounds(CLEAN_UP)?;
        }
        same("the events", &events_of(&post), &events(t)?)
    })
    .tick();
    s.add("restart/known-keys/a-year-after-the-first-record", "REC-10", |t| {
        let tag = follower(t)?;
        for _ in 0..2 {
            delivered(t, &[t.post(&tag, t.now())])?;
            t.jump_to(t.now() + 200 * DAY)?;
            t.rounds(CLEAN_UP)?;
        }
        t.down(&[Author]);
        t.restart()?;
        let post = [t.post(&tag, t.now())];
        results_are(Op::Deliver, &post, &[Taken], &t.deliver(&post)?)
    })
    .tick();
    for (door, requirement) in [(Door::Store(Ring::Storage), "FAIR-3"), (Door::Deliver, "FAIR-8")] {
        s.needs(&[Profile::Balance, door.profile()]);
        let id = format!("restart/{}/room-after-all-has-expired", door.name());
        s.add(id, requirement, move |t| has_room_again(t, door)).tick();
    }
}

/// A node that takes its next number from what it has would give one out again.
fn cursor_goes_on(t: &Rig, count: u64, dropped: Dropped) -> Check {
    t.member(1)?;
    let tag = t.tag();
    let mut kept = posts(t, &tag, count);
    t.give(&kept)?;
    let drop_them = dropped(t, &tag)?;
    let (_, cursor) = changes_after(t, &tag, None)?;
    drop_them(t)?;
    t.rounds(CLEAN_UP)?;
    t.restart()?;
    restart(t)?;
    let new = [t.post(&tag, t.now())];
    t.give(&new)?;
    let what = "the `changes` after a cursor from before the restarts";
    same(what, &new, &changes_after(t, &tag, Some(cursor))?.0)?;
    kept.extend(new);
    has_under(t, &tag, &kept).citing("HIST-1")
}

/// Each life leaves a cursor, and only every other life has a new record.
fn cursors_outlive_many(
    t: &Rig,
    tag: &Tag,
    bring: impl Fn(&[Record]) -> Check,
    read: impl Fn(Option<String>) -> Check<(Vec<String>, String)>,
) -> Check {
    let (mut all, mut cursors) = (Vec::new(), Vec::new());
    for life in 0..10 {
        if life % 2 == 1 {
            all.push(t.post(tag, t.now()));
            bring(&all[all.len() - 1..])?;
        }
        cursors.push((read(None)?.1, all.len()));
        restart(t)?;
    }
    for (life, (cursor, next)) in cursors.into_iter().enumerate() {
        let what =
            format!("the records after a cursor from before the last {} restarts", 10 - life);
        in_order(&what, &events_of(&all[next..]), &read(Some(cursor))?.0)?;
    }
    Ok(())
}

/// The time at which a replaced version would have expired must not delete its successor.
fn outlives(t: &Rig) -> Check {
    t.member(1)?;
    let tag = t.tag();
    let version = t.now() + HOUR - tagring_spec::record::lifetime(t.ring());
    let old = [(); 3].map(|()| t.record(&tag, version));
    let new = [t.revoke(&old[0], t.now()), t.reissue(&old[1], t.now())];
    t.give(&old)?;
    t.give(&new)?;
    restart(t)?;
    t.jump_to(t.now() + 2 * HOUR)?;
    t.rounds(CLEAN_UP)?;
    has_under(t, &tag, &new)?;
    restart(t)?;
    has_under(t, &tag, &new)
}

/// Dropping a retraction must not uncover the post that it replaced.
fn revives_nothing(t: &Rig) -> Check {
    let (first, _) = displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
    let newcomer = t.holders(t.ring(), &first[0].tag)[0];
    let revoked = [t.revoke(&first[0], t.now())];
    let results = t.results(Visitor, t.store_request(&revoked, &[newcomer]))?;
    results_are(Op::Store, &revoked, &[Taken], &results).citing("STORE-5")?;
    t.behave();
    reach_their_holders(t, 4, &revoked).citing("REPAIR-2")?;
    t.rounds(4)?;
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    (0..2).try_for_each(|_| {
        restart(t)?;
        expect(&format!("it has {:?} again", first[0]), false, t.holds(&first[0])?)
    })
}

fn events_go_on(t: &Rig) -> Check {
    let tag = follower(t)?;
    let old = posts(t, &tag, 3);
    delivered(t, &old)?;
    let (_, cursor) = events_after(t, "now")?;
    t.jump_to(t.now() + EVENT_RETENTION + DAY)?;
    t.rounds(CLEAN_UP)?;
    t.restart()?;
    t.restart()?;
    let new = posts(t, &tag, 1);
    delivered(t, &[&old[..], &new].concat())?;
    let came = events_after(t, &cursor)?.0;
    none("second events of one version", &beyond(&came, &events_of(&new))).citing("SUB-5")?;
    same("the events after a cursor from before the restarts", &events_of(&new), &came)
}

fn has_room_again(t: &Rig, door: Door) -> Check {
    t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
    t.member(1)?;
    let tag = Passage::new(door).tag(t)?;
    let batch = |count| (0..count).map(|_| long_post(t, Author, &tag)).collect::<Vec<_>>();
    let send = |batch: &[Record]| {
        let (from, request) = door.request(t, 0, batch);
        t.results(from, request.clone()).map(|results| (request.operation(), results))
    };
    send(&batch(48))?;
    restart(t)?;
    t.jump_to(t.now() + POST_LIFETIME + DAY)?;
    t.rounds(CLEAN_UP)?;
    restart(t)?;
    let promised = MIN_DISK_LIMIT / if door == Door::Deliver { 4 } else { 2 };
    let new = batch(promised / batch(1)[0].size());
    let (operation, results) = send(&new)?;
    results_are(operation, &new, &[Taken], &results)?;
    if door != Door::Deliver {
        t.within(2, "its load in bytes", size(&new), || Ok(t.load(&[])?.load)).citing("BAL-1")?;
    }
    Ok(())
}

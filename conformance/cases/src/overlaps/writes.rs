//! Two requests with records, of which the first is held up.

use tagring_spec::limits::MIN_DISK_LIMIT;

use super::waits::{Wait, Write};
use crate::contents::*;
use crate::fairness::long_post;
use crate::passage::Passage;
use crate::records::Door::{self, Deliver, Publish, Store};
use crate::support::*;

const DOORS: [Door; 4] = [Store(Ring::Relay), Store(Ring::Storage), Publish, Deliver];

/// Makes the slow record and the fast one of a first version.
type Conflict = fn(&Rig, &Record) -> [Record; 2];

const CONFLICTS: [(&str, Conflict); 3] = [
    ("the-same-record", |_, first| [first.clone(), first.clone()]),
    ("a-higher-version", |t, first| [first.clone(), t.revoke(first, first.version + 1)]),
    ("a-lower-version", |t, first| [t.revoke(first, first.version + 1), first.clone()]),
];

pub(super) fn cases(s: &mut Cases) {
    for door in DOORS {
        s.needs(&[door.profile()]);
        let requirements = match door {
            Store(_) => "REC-8 STORE-1 MSG-7",
            Publish => "RELAY-4 RELAY-3 MSG-7",
            _ => "SUB-4 SUB-5 MSG-7",
        };
        for &wait in Wait::all_at(door) {
            let id = |name: &str| format!("overlap/{}/{}/{name}", door.name(), wait.name());
            for (name, conflict) in CONFLICTS {
                s.add(id(name), requirements, move |t| merges(t, door, wait, conflict))
                    .needs_tick = wait == Wait::Lookup;
            }
            if door == Store(Ring::Storage) || door == Deliver {
                let requirements = if door == Deliver { "API-7" } else { "HIST-2" };
                s.add(id("a-cursor"), requirements, move |t| skips_nothing(t, door, wait)).tick();
            }
            if door != Publish && wait == Wait::Later {
                let requirements = if door == Deliver { "SUB-4 SUB-5" } else { "STORE-3" };
                s.add(id("a-repeat-and-a-kill"), requirements, move |t| survives(t, door)).tick();
            }
            if door == Deliver {
                s.add(id("unsubscribing"), "SUB-6 API-6", move |t| unsubscribes(t, wait)).tick();
            } else if door != Publish && wait != Wait::Later {
                s.add(id("leaving"), "REPAIR-7", move |t| leaves(t, door, wait)).tick();
            }
        }
    }
    for (door, requirement) in [(Store(Ring::Storage), "FAIR-1"), (Deliver, "FAIR-8")] {
        s.needs(&[Profile::Balance, door.profile()]);
        for wait in [Wait::Sender, Wait::Earlier, Wait::Later] {
            let id = format!("overlap/{}/{}/the-last-room", door.name(), wait.name());
            s.add(id, requirement, move |t| keeps_its_limit(t, door, wait)).tick();
        }
    }
}

fn merges(t: &Rig, door: Door, wait: Wait, conflict: Conflict) -> Check {
    let (mut passage, tag) = wait.stage(t, door)?;
    let [slow, fast] = conflict(t, &door.record(t, &tag));
    let (slow, fast) = (wait.slow(t, door, 0, &[slow])?, Write::of(t, door, 0, &[fast]));
    let race = t.race(slow.call(t), fast.call(t))?;
    slow.is_taken(t, &mut passage, &race.slow)?;
    fast.is_taken(t, &mut passage, &race.fast)?;
    passage.shows(t)
}

/// A node that numbers a record before it waits gives out a cursor that lies past it.
fn skips_nothing(t: &Rig, door: Door, wait: Wait) -> Check {
    let (mut passage, tag) = wait.stage(t, door)?;
    let read = |cursor: Option<String>| -> Check<(Vec<String>, String)> {
        if door == Deliver {
            return events_after(t, cursor.as_deref().unwrap_or("now"));
        }
        changes_after(t, &tag, cursor).map(|(records, cursor)| (events_of(&records), cursor))
    };
    let (_, start) = read(None)?;
    let post = t.post(&tag, t.now());
    let other = crate::records::by(t, Visitor, &post);
    let (slow, fast) = (wait.slow(t, door, 0, &[post])?, Write::of(t, door, 0, &[other]));
    let first = t.begin(slow.call(t));
    t.waits(&first)?;
    let second = t.begin(fast.call(t));
    t.overtakes(&second)?;
    let (mut seen, cursor) = read(Some(start))?;
    t.release();
    slow.is_taken(t, &mut passage, &t.outcome(first)?)?;
    fast.is_taken(t, &mut passage, &t.outcome(second)?)?;
    seen.extend(read(Some(cursor))?.0);
    let what = "the records before and after a cursor from the middle of a request";
    same(what, &events_of(&passage.brought), &seen)
}

/// The first request may have the record in memory alone when the second is answered.
fn survives(t: &Rig, door: Door) -> Check {
    let (mut passage, tag) = Wait::Later.stage(t, door)?;
    let record = [door.record(t, &tag)];
    let slow = Wait::Later.slow(t, door, 0, &record)?;
    t.waits(&t.begin(slow.call(t)))?;
    if door == Deliver || t.offer(&record)? != [Taken] {
        passage.bring(t, &record)?;
    }
    t.crash(Node);
    t.release();
    passage.restart(t)?;
    let what = format!("after the kill, it has {:?}, for which it said ok", record[0]);
    expect(&what, true, door.took(t, &record[0])?)?;
    passage.bring(t, slow.request.records())?;
    passage.shows(t)
}

fn unsubscribes(t: &Rig, wait: Wait) -> Check {
    let (_, tag) = wait.stage(t, Deliver)?;
    let slow = wait.slow(t, Deliver, 0, &[t.post(&tag, t.now())])?;
    let pending = t.begin(slow.call(t));
    t.waits(&pending)?;
    t.app().follow("unsubscribe", &[tag.as_str()])?;
    let before = events(t)?;
    t.release();
    let results = slow.results(t, &t.outcome(pending)?)?;
    none("events that it made after `unsubscribe`", &beyond(&events(t)?, &before))?;
    for (record, result) in slow.request.records().chunks(1).zip(results) {
        let made = before.contains(&event_of(&record[0]));
        let allowed = if made { Taken } else { Refused(Code::NotSubscribed) };
        results_are(Op::Deliver, record, &[allowed], &[result])?;
    }
    none("the tags that it follows", &t.app().subscriptions()?).citing("API-6")
}

fn leaves(t: &Rig, door: Door, wait: Wait) -> Check {
    let (_, tag) = wait.stage(t, door)?;
    // The node has a record to hand over, and so goes on running for a while.
    let earlier = [crate::records::by(t, Visitor, &door.record(t, &t.held_tag()))];
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    t.give(&earlier)?;
    let slow = wait.slow(t, door, 0, &[door.record(t, &tag)])?;
    let pending = t.begin(slow.call(t));
    t.waits(&pending)?;
    t.on(&[], ACKS, "answer", Act::Ideal);
    t.on(&[], ACKS, "hold back the reply", Act::Ideal.held());
    t.forget();
    let hands_over = || !t.asked(|request| ACKS.contains(&request.operation())).is_empty();
    t.leave_while(|| t.briefly(hands_over).map(drop))?;
    t.release();
    // A node that leaves may refuse the request, or close its connection.
    let results = t.outcome(pending).and_then(|http| slow.results(t, &http)).unwrap_or_default();
    let taken = slow.request.records().iter().zip(results).filter(|(_, result)| *result == Taken);
    let taken: Vec<Record> = taken.map(|(record, _)| record.clone()).collect();
    none("holders without a record that it took while leaving", &lacking(t, &taken, &[Node]))
}

/// Each batch would fill the disk, and all of them are under way at once.
fn keeps_its_limit(t: &Rig, door: Door, wait: Wait) -> Check {
    t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
    t.member(1)?;
    let tag = Passage::new(door).tag(t)?;
    let origins: Vec<Who> = (0..20).map(|_| t.extra(None)).collect();
    let mut under_way = Vec::new();
    t.idle()?;
    for _ in 0..5 {
        let batch: Vec<Record> =
            origins.iter().cycle().take(40).map(|&origin| long_post(t, origin, &tag)).collect();
        let slow = wait.held_up(t, door, 0, &batch);
        let pending = t.begin(slow.call(t));
        t.waits(&pending)?;
        under_way.push((slow, pending));
    }
    t.release();
    let mut used = 0;
    for (write, pending) in under_way {
        let results = write.results(t, &t.outcome(pending)?)?;
        let records = write.request.records();
        results_are(write.request.operation(), records, &[Taken, Refused(Code::Full)], &results)?;
        let taken = records.iter().zip(results).filter(|(_, result)| *result == Taken);
        used += taken.map(|(record, _)| record.size()).sum::<u64>();
    }
    let bound = if door == Deliver { 2 * MIN_DISK_LIMIT } else { MIN_DISK_LIMIT };
    let expected = format!("ok for records of at most {bound} bytes in all");
    ensure(used <= bound, &expected, Words(format!("{used} bytes")))
}

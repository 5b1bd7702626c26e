//! Which of two versions of a record a holder or a subscriber keeps.

use super::forgeries::falls_silent;
use super::records::Door;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    for door in [Door::Store(Ring::Relay), Door::Store(Ring::Storage), Door::Deliver] {
        s.needs(&[door.profile()]);
        let mut add = |name: &str, requirements, script: fn(&Rig, Door, Record) -> Check| {
            s.add(format!("merge/{}/{name}", door.name()), requirements, move |t| {
                let tag = door.open(t)?;
                script(t, door, door.record(t, &tag))
            });
        };
        add("higher-version-wins", "REC-8 REC-2", |t, door, first| {
            let revoked = t.revoke(&first, first.version + 1);
            let again = t.reissue(&first, first.version + 2);
            [first, revoked, again]
                .iter()
                .try_for_each(|record| arrives(t, door, record, Taken, record))
        });
        add("lower-version-loses", "REC-8 STORE-1 SUB-5", |t, door, first| {
            let revoked = t.revoke(&first, first.version + 1);
            arrives(t, door, &revoked, Taken, &revoked)?;
            arrives(t, door, &first, Taken, &revoked)
        });
        add("equal-version-loses", "REC-8", |t, door, first| {
            arrives(t, door, &first, Taken, &first)?;
            arrives(t, door, &t.revoke(&first, first.version), Taken, &first)
        });
        add("versions-in-one-batch", "REC-8", |t, door, first| {
            let newest = t.revoke(&first, first.version + 2);
            let batch = [first.clone(), newest.clone(), t.reissue(&first, first.version + 1)];
            door.pass(t, &batch, &[Taken; 3])?;
            keeps(t, door, &newest)
        });
        add("confirmed-new-key-wins", "REC-8 REC-7", |t, door, first| {
            let origin = t.origin(&first);
            t.with(|w| w.party(origin).document.former_keys = vec![other_key().public()]);
            let old = signed_with(t, &first, &other_key());
            arrives(t, door, &old, Taken, &old)?;
            let revoked = t.revoke(&first, first.version + 1);
            arrives(t, door, &revoked, Taken, &revoked)
        });
        add("new-key-is-read-after-a-round", "ID-5 REC-7", |t, door, first| {
            arrives(t, door, &first, Taken, &first)?;
            let origin = t.origin(&first);
            t.note(format!("{origin:?} changes its key"));
            t.with(|w| {
                let document = &mut w.party(origin).document;
                document.former_keys =
                    vec![std::mem::replace(&mut document.key, other_key().public())];
            });
            t.rounds(2)?;
            let revoked = signed_with(t, &t.revoke(&first, first.version + 1), &other_key());
            arrives(t, door, &revoked, Taken, &revoked)
        });
        if door == Door::Store(Ring::Relay) {
            continue;
        }
        add("unconfirmed-needs-the-same-key", "REC-8 REC-7", |t, door, first| {
            if door == Door::Deliver {
                // A subscriber takes records only under a key that it has once confirmed.
                arrives(t, door, &first, Taken, &first)?;
                falls_silent(t, Author)?;
            } else {
                t.down(&[Author]);
            }
            arrives(t, door, &first, Taken, &first).citing("REC-7")?;
            let revoked = t.revoke(&first, first.version + 1);
            arrives(
                t,
                door,
                &signed_with(t, &revoked, &other_key()),
                Refused(Code::Unconfirmed),
                &first,
            )?;
            arrives(t, door, &revoked, Taken, &revoked)?;
            let lower = signed_with(t, &first, &other_key());
            arrives(t, door, &lower, Refused(Code::Unconfirmed), &revoked)
                .citing(if door == Door::Deliver { "REC-10" } else { "REC-12" })
        });
        add("nobody-retracts-anothers-post", "REC-2", |t, door, first| {
            arrives(t, door, &first, Taken, &first)?;
            let hostile = t.sign(
                Visitor,
                t.revoke(&first, 0).statement.clone(),
                &first.tag,
                first.version + 9,
            );
            door.pass(t, &[hostile], &[Taken])?;
            let again = t.reissue(&first, first.version + 1);
            arrives(t, door, &again, Taken, &again)
        });
    }
}

fn arrives(t: &Rig, door: Door, record: &Record, result: wire::Outcome, kept: &Record) -> Check {
    door.pass(t, std::slice::from_ref(record), &[result])?;
    keeps(t, door, kept)
}

fn keeps(t: &Rig, door: Door, record: &Record) -> Check {
    if door == Door::Deliver {
        return expect("the last event", Some(event_of(record)), events(t)?.pop());
    }
    expect(&format!("the node holds {record:?}"), true, t.holds(record)?)
}

//! Records and alerts that arrive in the middle of a holder's own work.

use super::waits::Write;
use crate::changes::{at_rest, lose};
use crate::contents::*;
use crate::forgeries::forgery;
use crate::hand_over::{displaced, no_stand_ins};
use crate::records::Door;
use crate::support::*;
use tagring_runner::rig::Point;

/// Is given the records under repair. Gives those that all holders must then come to have.
type Meanwhile = fn(&Rig, &[Record]) -> Check<Vec<Record>>;

const CHANGES: [(&str, Meanwhile); 3] = [
    ("new-records", |t, all| given(t, all.iter().map(|r| t.record(&r.tag, t.now())).collect())),
    ("higher-versions", |t, all| given(t, all.iter().map(|r| t.revoke(r, t.now())).collect())),
    ("another-alert", |t, all| {
        lose(t, all);
        t.alert().map(|()| all.to_vec())
    }),
];

pub(super) fn cases(s: &mut Cases) {
    let looking = Point::LOOKUP.after("a-lookup-after-a-store", &[Op::Store]);
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        for point in [Point::COMPARE, Point::OFFER, Point::STORE] {
            for (name, meanwhile) in CHANGES {
                let id = format!("overlap/repair/{ring}/at-{}/{name}", point.name);
                s.add(id, "REPAIR-2", move |t| repairs_again(t, point, meanwhile)).tick();
            }
        }
        for point in [Point::OFFER, Point::LAST_STORE, looking] {
            for (name, requirement, newer_by) in
                [("the-same-record", "REPAIR-5", 0), ("a-higher-version", "REPAIR-4", 1)]
            {
                let id = format!("overlap/hand-over/{ring}/at-{}/{name}", point.name);
                s.add(id, requirement, move |t| keeps(t, point, newer_by)).tick();
            }
        }
    }
    s.needs(&[Profile::Storage]);
    for (name, newer_by) in [("the-true-post", 0), ("a-higher-version", 1)] {
        let id = format!("overlap/forgery/at-the-origins-document/{name}");
        s.add(id, "REC-11 REC-12", move |t| drops_only_the_forgery(t, newer_by)).tick();
    }
}

fn given(t: &Rig, records: Vec<Record>) -> Check<Vec<Record>> {
    t.give(&records).map(|()| records)
}

/// The pass that is under way began before the change, so its end settles nothing.
fn repairs_again(t: &Rig, point: Point, meanwhile: Meanwhile) -> Check {
    let mut records = at_rest(t)?;
    lose(t, &records);
    t.hold_from(point, Act::Ideal);
    t.alert()?;
    t.while_held(4, || {
        records = meanwhile(t, &records)?;
        Ok(())
    })?;
    t.release();
    reach_their_holders(t, 4, &records)
}

/// As a stand-in, the node takes a record that it is just handing over.
fn keeps(t: &Rig, point: Point, newer_by: Millis) -> Check {
    let (records, newcomer) =
        displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
    t.idle()?;
    t.behave();
    no_stand_ins(t);
    t.hold(point, Act::Ideal);
    let batch: Vec<Record> = records.iter().map(|r| t.reissue(r, r.version + newer_by)).collect();
    let write = Write { from: Visitor, request: t.store_request(&batch, &[newcomer]).into() };
    let fast = || {
        t.on(&[], ACKS, "acknowledge nothing more", Act::Refuse(Code::Busy));
        write.call(t)
    };
    let Some(http) = t.race_a_round(4, fast)? else { return Ok(()) };
    results_are(Op::Store, &batch, &[Taken], &write.results(t, &http)?).citing("STORE-5")?;
    t.round()?;
    has_under(t, &batch[0].tag, &batch)
}

/// The node learns that a forgery is disowned only after the true post has taken its place.
fn drops_only_the_forgery(t: &Rig, newer_by: Millis) -> Check {
    t.member(3)?;
    let post = t.post(&t.tag(), t.now());
    t.down(&[Author]);
    t.give(&[forgery(t, &post)]).citing("REC-7")?;
    t.idle()?;
    t.up(&[Author]);
    t.hold_document(Author);
    let post = [t.reissue(&post, post.version + newer_by)];
    let write = Write::of(t, Door::Store(Ring::Storage), 0, &post);
    let Some(http) = t.race_a_round(9, || write.call(t))? else {
        return fail("within 9 rounds, a second try at the origin's document", "none");
    };
    // The node may still go by its failure to read the document.
    if write.results(t, &http)? == [Taken] {
        t.rounds(2)?;
        has_under(t, &post[0].tag, &post)?;
    }
    Ok(())
}

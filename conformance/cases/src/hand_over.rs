//! Giving records up: to a newcomer, and on leaving.

use super::repair::{held_records, repairs};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        handing_over(s, ring);
        races(s, ring);
        leaving(s, ring);
    }
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("leave/moves-the-records-of-both-rings", "REPAIR-7", |t| {
        t.member(4)?;
        let tag =
            t.tag_where(|tag| Ring::ALL.iter().all(|&ring| t.holders(ring, tag).contains(&Node)));
        let records =
            [t.sign(Author, Statement::Subscription, &tag, t.now()), t.post(&tag, t.now())];
        records.chunks(1).try_for_each(|record| t.give(record))?;
        t.leave(Node)?;
        expect(
            "the holders that lack records, with how many",
            Vec::new(),
            t.lacking(&records, &[Node]),
        )
    });
}

/// Gives the node two records, and has a newcomer take its place as their holder. `before` is given
/// the newcomer before the ring changes.
pub(super) fn displaced(t: &Rig, before: impl FnOnce(&Rig, Who)) -> Check<(Vec<Record>, Who)> {
    t.member(7)?;
    let (ring, newcomer) = (t.ring(), t.between(P(7), Node));
    let (from, to) = (t.id(P(7)), t.id(newcomer));
    let tag = t.tag_where(|tag| ring.key(tag).within(from, to));
    let records = vec![t.record(&tag, t.now() - 1), t.record(&tag, t.now())];
    records.chunks(1).try_for_each(|record| t.give(record))?;
    before(t, newcomer);
    t.list(newcomer);
    t.settle()?;
    Ok((records, newcomer))
}

fn keeps(t: &Rig, record: &Record) -> Check {
    t.throughout(5, "the node holds the record", true, || t.holds(record))
}

/// Keeps every peer but the true holders from standing in.
pub(super) fn no_stand_ins(t: &Rig) {
    t.rule("no peer stands in for a holder", Act::Each(Refused(Code::NotHolder)), |_, request| {
        match request {
            Request::Store(wire::Store { without, .. })
            | Request::Offer(wire::Offer { without, .. }) => !without.is_empty(),
            _ => false,
        }
    });
}

fn handing_over(s: &mut Cases, ring: Ring) {
    s.add(format!("hand-over/{ring}/reaches-the-newcomer"), "REPAIR-2", |t| {
        repairs(t, &displaced(t, |_, _| ())?.0)
    });
    s.add(format!("hand-over/{ring}/drops-what-all-have-acknowledged"), "REPAIR-6 REPAIR-4", |t| {
        let (records, _) = displaced(t, |_, _| ())?;
        t.within(4, "the node holds the record", false, || t.holds(&records[0]))?;
        expect("the holders that lack a dropped record", Vec::new(), t.lacking(&records[..1], &[]))
            .citing("REPAIR-4")
    });
    let refusals = [
        ("fails", Act::Refuse(Code::Unavailable)),
        ("is-no-holder", Act::Each(Refused(Code::NotHolder))),
        ("is-full", Act::Each(Refused(Code::Full))),
        ("says-missing", Act::Each(Missing)),
    ];
    for (name, act) in refusals {
        s.add(
            format!("hand-over/{ring}/keeps-while-a-holder-{name}"),
            "REPAIR-4 REPAIR-2",
            move |t| {
                let (records, _) = displaced(t, |t, newcomer| {
                    t.on(&[newcomer], ACKS, "go wrong", act.clone());
                    no_stand_ins(t);
                })?;
                keeps(t, &records[0])?;
                t.behave();
                // These two results are no change, so the node may wait for its sweep.
                if matches!(name, "is-full" | "says-missing") {
                    t.alert()?;
                }
                repairs(t, &records)
            },
        );
    }
    s.add(format!("hand-over/{ring}/equal-digest-is-no-acknowledgement"), "REPAIR-4", |t| {
        let (records, newcomer) =
            displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
        t.plant(&[&peers(1..=7)[..], &[newcomer]].concat(), &records);
        keeps(t, &records[0])
    });
    s.add(format!("hand-over/{ring}/keeps-the-record-that-was-refused"), "REPAIR-4", |t| {
        let (records, newcomer) =
            displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
        t.behave();
        no_stand_ins(t);
        t.plant(&[newcomer], &records[..1]);
        t.on(&[newcomer], &[Op::Store], "take nothing more", Act::Each(Refused(Code::Busy)));
        keeps(t, &records[1])
    });
    s.add(format!("hand-over/{ring}/keeps-while-lookups-fail"), "REPAIR-4", |t| {
        t.member(7)?;
        let records = held_records(t, 1)?;
        t.on(&[], &[Op::Lookup, Op::Store, Op::Offer], "fail", Act::Refuse(Code::Busy));
        t.alert()?;
        keeps(t, &records[0])
    });
    s.add(format!("hand-over/{ring}/stand-in-passes-records-on"), "REPAIR-2 STORE-5", move |t| {
        t.member(7)?;
        let record = [t.record(&t.tag_where(|tag| t.holders(ring, tag)[2] == P(7)), t.now())];
        let results = t.results(Visitor, t.store_request(&record, &[P(7)]))?;
        expect("the results", vec![Taken], results).citing("STORE-5")?;
        repairs(t, &record)
    });
}

/// While the node waits for acknowledgements, it acts as a holder again, as a stand-in.
fn races(s: &mut Cases, ring: Ring) {
    let races = [
        ("offer-voids-acknowledgements", "REPAIR-5", Op::Offer, 0),
        ("store-voids-acknowledgements", "REPAIR-5", Op::Store, 0),
        ("newer-version-needs-its-own", "REPAIR-4", Op::Store, 1),
    ];
    for (name, requirements, operation, newer_by) in races {
        s.add(format!("hand-over/{ring}/{name}"), requirements, move |t| {
            let (records, newcomer) =
                displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
            let record = [t.reissue(&records[0], records[0].version + newer_by)];
            t.plant(&t.holders(ring, &record[0].tag), &records);
            t.behave();
            t.forget();
            t.on(&[newcomer], ACKS, "hold back their acknowledgement", Act::Ideal.held());
            let mut results = Vec::new();
            let held = t.while_held(4, || {
                let asked = t.asked(|request| ACKS.contains(&request.operation()));
                t.on(&asked, ACKS, "acknowledge nothing more", Act::Refuse(Code::Busy));
                no_stand_ins(t);
                results = match operation {
                    Op::Offer => t.results(Visitor, t.offer_request(&record, &[newcomer]))?,
                    _ => t.results(Visitor, t.store_request(&record, &[newcomer]))?,
                };
                Ok(())
            })?;
            // A node that never hands over has no acknowledgements to discard.
            if held {
                expect("the results", vec![Taken], results).citing("STORE-5")?;
            }
            keeps(t, if held { &record[0] } else { &records[0] })
        })
        .tick();
    }
}

fn leaving(s: &mut Cases, ring: Ring) {
    for (name, count) in [("", 9), ("-on-a-small-ring", 2)] {
        s.add(format!("leave/{ring}/moves-its-records{name}"), "REPAIR-7", move |t| {
            t.member(count)?;
            t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
            let records = held_records(t, 6)?;
            t.idle()?;
            t.behave();
            t.leave(Node)?;
            expect(
                "the holders that lack records, with how many",
                Vec::new(),
                t.lacking(&records, &[Node]),
            )
        });
    }
    s.add(format!("leave/{ring}/past-a-failing-holder"), "REPAIR-7", |t| {
        t.member(4)?;
        t.on(&[P(2)], ACKS, "fail", Act::Refuse(Code::Unavailable));
        let records = held_records(t, 3)?;
        t.leave(Node)?;
        expect(
            "the holders that lack records, with how many",
            vec![(P(2), 3)],
            t.lacking(&records, &[Node]),
        )
    });
    s.add(format!("leave/{ring}/acknowledges-nothing-that-it-strands"), "REPAIR-7", |t| {
        t.member(4)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let late = [t.record(&held_records(t, 1)?[0].tag, t.now())];
        t.idle()?;
        t.on(&[], ACKS, "hold back the reply", Act::Ideal.held());
        let mut taken = false;
        t.leave_while(|| {
            // A node that has closed its listener gives no result at all.
            taken = t.store(&late).is_ok_and(|results| results == [Taken]);
            Ok(())
        })?;
        let stranded = if taken { t.lacking(&late, &[Node]) } else { Vec::new() };
        expect("the holders that lack a record that it took while leaving", Vec::new(), stranded)
    })
    .tick();
    s.add(format!("leave/{ring}/keeps-what-nobody-took"), "REPAIR-4 REPAIR-7", |t| {
        t.member(4)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let records = held_records(t, 1)?;
        t.leave(Node)?;
        t.restart_as_member()?;
        expect("the node holds the record", true, t.holds(&records[0])?)
    });
}

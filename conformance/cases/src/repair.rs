//! Digests, and restoring the other holders' copies.

use std::collections::BTreeMap;

use tagring_spec::digest::{Digest, Place, Range};
use tagring_spec::record::lifetime;

use super::support::*;
use tagring_runner::rig::TURN;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        digests(s, ring);
        restoring(s, ring);
        changing(s, ring);
    }
    s.needs(&[Profile::Storage]);
    traffic(s);
}

/// Checks that each holder comes to have each of these records.
pub(super) fn repairs(t: &Rig, records: &[Record]) -> Check {
    let what = "the holders that lack records, with how many";
    t.within(4, what, Vec::new(), || Ok(t.lacking(records, &[]))).citing("REPAIR-2")
}

/// Gives the node a record under each of `count` tags that it holds.
pub(super) fn held_records(t: &Rig, count: usize) -> Check<Vec<Record>> {
    let records: Vec<Record> = (0..count).map(|_| t.record(&t.held_tag(), t.now())).collect();
    t.give(&records)?;
    Ok(records)
}

pub(super) fn spread(t: &Rig, records: &[Record]) {
    t.note(format!("the other holders have {} records", records.len()));
    t.with(|w| records.iter().for_each(|record| w.spread(record)));
}

fn digests(s: &mut Cases, ring: Ring) {
    let compare = move |t: &Rig, since, ranges: Vec<Range>, held: &[Record]| {
        let digest = |range: &Range| -> Digest {
            let counted = held.iter().filter(|r| range.contains(r.place()) && r.version >= since);
            counted.map(|record| Digest::of(record.id(), record.version)).sum()
        };
        let expected: Vec<Digest> = ranges.iter().map(digest).collect();
        let reply: wire::Digests = t.ask(Visitor, wire::Compare { ring, since, ranges })?;
        expect("the digests", expected, reply.digests)
    };
    s.add(format!("compare/{ring}/ranges-include-both-ends"), "REPAIR-1", move |t| {
        t.member(3)?;
        compare(t, 0, vec![Range::ALL], &[])?;
        let tags = [t.tag(), t.tag(), t.tag()];
        let mut held: Vec<Record> =
            tags.iter().cycle().take(9).map(|tag| t.record(tag, t.now())).collect();
        t.give(&held)?;
        held.sort_by_key(Record::place);
        let (first, last) = (held[1].place(), held[7].place());
        let inside = Range {
            first: Place { id: first.id + Id::ONE, ..first },
            last: Place { id: last.id - Id::ONE, ..last },
        };
        let [below, above] =
            [Range { last: first, ..Range::ALL }, Range { first: last, ..Range::ALL }];
        let one_key = Range::of_keys(first.key, first.key);
        compare(
            t,
            0,
            vec![
                Range { first, last },
                inside,
                above,
                below,
                Range { first, last: first },
                one_key,
                Range::ALL,
            ],
            &held,
        )
    });
    s.add(format!("compare/{ring}/follows-versions"), "REPAIR-1", move |t| {
        t.member(3)?;
        let (tag, now) = (t.tag(), t.now());
        let mut held: Vec<Record> = (0..3).map(|age| t.record(&tag, now - age)).collect();
        t.give(&held)?;
        [now - 1, now + 1]
            .into_iter()
            .try_for_each(|since| compare(t, since, vec![Range::ALL], &held))?;
        held[2] = t.revoke(&held[2], now + 1);
        t.give(&held)?;
        compare(t, 0, vec![Range::ALL], &held)?;
        t.restart_as_member()?;
        compare(t, now, vec![Range::ALL], &held)
    });
}

fn restoring(s: &mut Cases, ring: Ring) {
    for (name, slot) in [("all-round-the-ring", TURN / 3), ("on-both-sides-of-zero", TURN / 20)] {
        s.add(format!("repair/{ring}/{name}"), "REPAIR-2 REPAIR-4 RING-3", move |t| {
            t.lay_out_from(slot, 9);
            t.join(&[P(5)])?;
            let (view, mut records) = (t.view()?, held_records(t, 16)?);
            for end in [0, 0xff] {
                let beside_zero = |tag: &Tag| ring.key(tag).to_bytes()[0] == end;
                let tag = t.tag_where(beside_zero);
                records
                    .extend(t.holders(ring, &tag).contains(&Node).then(|| t.record(&tag, t.now())));
            }
            t.give(&records)?;
            repairs(t, &records)?;
            t.rounds(2)?;
            let kept: Check<Vec<bool>> = records.iter().map(|record| t.holds(record)).collect();
            expect("the node still holds them", vec![true; records.len()], kept?)
                .citing("REPAIR-4")?;
            expect("the neighbours", view, t.view()?).citing("RING-3")
        });
    }
    s.add(format!("repair/{ring}/lower-version"), "REPAIR-2 REC-8", |t| {
        t.member(5)?;
        let old = t.record(&t.held_tag(), t.now() - 1);
        let revoked = [t.revoke(&old, old.version + 1)];
        spread(t, std::slice::from_ref(&old));
        t.give(&revoked)?;
        t.give(&[old])?;
        repairs(t, &revoked)?;
        expect("the node holds the newer version", true, t.holds(&revoked[0])?).citing("REC-8")
    });
    s.add(format!("repair/{ring}/holder-has-as-many-others"), "REPAIR-2", |t| {
        t.member(5)?;
        let tag = t.held_tag();
        let [own, other] = [(); 2].map(|()| [t.record(&tag, t.now())]);
        spread(t, &other);
        t.give(&own)?;
        repairs(t, &own)
    });
    s.add(format!("repair/{ring}/holder-loses-a-record"), "REPAIR-2", move |t| {
        t.member(5)?;
        let records = held_records(t, 3)?;
        repairs(t, &records)?;
        t.rounds(3)?;
        t.other_holders(ring, &records[1].tag).into_iter().try_for_each(|holder| {
            t.note(format!("{holder:?} loses {:?}", records[1]));
            t.with(|w| w.party(holder).store.remove(&records[1]));
            t.alert()?;
            repairs(t, &records)
        })
    });
    s.add(format!("repair/{ring}/past-a-failing-holder"), "REPAIR-2", |t| {
        t.member(3)?;
        t.on(&[P(2)], &[Op::Compare, Op::Offer, Op::Store], "hang up", Act::HangUp);
        let records = held_records(t, 4)?;
        t.within(4, "the holders that lack records", vec![(P(2), 4)], || {
            Ok(t.lacking(&records, &[]))
        })?;
        t.behave();
        repairs(t, &records)
    });
    s.add(format!("repair/{ring}/after-a-crash"), "REPAIR-2 STORE-3", |t| {
        t.member(5)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let records = held_records(t, 3)?;
        t.restart_as_member()?;
        t.behave();
        repairs(t, &records)
    });
    s.add(format!("repair/{ring}/under-many-tags"), "REPAIR-2 MSG-1", |t| {
        t.member(1)?;
        repairs(t, &held_records(t, 40)?)
    });
    s.add(format!("repair/{ring}/compares-from-the-stated-time"), "MSG-1 REPAIR-2", move |t| {
        t.member(3)?;
        let records = held_records(t, 1)?;
        t.idle()?;
        t.forget();
        t.alert()?;
        let since = || t.now() - lifetime(ring) + CLOCK_SKEW + 1;
        let mut allowed = vec![since()];
        for _ in 0..4 {
            t.round()?;
            allowed.push(since());
        }
        let sent = t.seen(|seen| match &seen.request {
            Request::Compare(compare) => Some(compare.since),
            _ => None,
        });
        let expected = format!("`since` is now - lifetime + 300,001: one of {allowed:?}");
        ensure(sent.iter().all(|since| allowed.contains(since)), &expected, sent)?;
        repairs(t, &records)
    })
    .tick();
    s.add(format!("repair/{ring}/near-the-end-of-its-life"), "REPAIR-2", move |t| {
        t.member(3)?;
        let since =
            t.now() + 4 * t.with(|w| w.parameters.round_ms) - lifetime(ring) + CLOCK_SKEW + 1;
        let old = [t.record(&t.tag(), since)];
        t.give(&old)?;
        repairs(t, &old)
    })
    .tick();
}

fn changing(s: &mut Cases, ring: Ring) {
    type Change = fn(&Rig);
    let changes: [(&str, Change); 4] = [
        ("holders-die", |t| t.gone(&peers([2, 5, 9]))),
        ("newcomers-join", |t| (1..9).for_each(|n| t.list(t.between(P(n), P(n + 1))))),
        ("a-net-crowds-in", |t| crowd(t, P(4))),
        ("the-ring-shrinks-to-two", |t| t.gone(&peers(2..=9))),
    ];
    for (name, change) in changes {
        s.add(format!("repair/{ring}/after-{name}"), "REPAIR-2 PLACE-2", move |t| {
            t.member(9)?;
            let records = held_records(t, 10)?;
            repairs(t, &records)?;
            change(t);
            t.settle()?;
            repairs(t, &records)
        });
    }
    s.add(format!("repair/{ring}/founder-shares-with-a-newcomer"), "REPAIR-2 RING-1", |t| {
        super::joining::found(t)?;
        t.with(|w| w.party(Node).listed.extend(t.rings.iter().copied()));
        let records = held_records(t, 6)?;
        t.rounds(2)?;
        t.list(t.between(Node, Node));
        t.settle()?;
        repairs(t, &records)
    });
}

/// The most entries offered, or records stored, to one peer in one round.
fn busiest_round(t: &Rig) -> usize {
    let mut totals = BTreeMap::new();
    t.seen(|seen| {
        let items = seen.request.items();
        *totals.entry((seen.round, seen.to, seen.request.operation())).or_insert(0) += items;
        None::<()>
    });
    totals.into_values().max().unwrap_or(0)
}

fn traffic(s: &mut Cases) {
    s.add("repair/storage/more-than-two-batches", "REPAIR-2 MSG-1", |t| {
        t.member(1)?;
        let records = posts(t, &t.tag(), 520);
        t.give(&records)?;
        repairs(t, &records)
    });
    s.add("repair/storage/traffic-grows-with-the-difference", "REPAIR-3 REPAIR-2", |t| {
        t.member(1)?;
        let mut records = posts(t, &t.tag(), 600);
        records.sort_by_key(Record::place);
        spread(t, &records);
        t.give(&records)?;
        t.idle()?;
        t.forget();
        t.alert()?;
        t.throughout(4, "with no difference, the items sent in a round", 0, || {
            Ok(busiest_round(t))
        })?;
        // Wherever a node cuts a range, one of these is near an end of a part.
        for lost in [0, 255, 256, 299, 300, 599] {
            t.note(format!("p1 loses record {lost} of 600"));
            t.with(|w| w.party(P(1)).store.remove(&records[lost]));
            t.alert()?;
            repairs(t, &records[lost..=lost])?;
            ensure(busiest_round(t) <= 256, "at most 256 items in a round", busiest_round(t))?;
        }
        Ok(())
    })
    .tick();
    s.add("repair/storage/quiet-when-all-agree", "REPAIR-3", |t| {
        t.member(9)?;
        // The other holders also have records of which the node is no holder.
        spread(t, &(0..30).map(|_| t.post(&t.foreign_tag(), t.now())).collect::<Vec<_>>());
        let records = held_records(t, 12)?;
        repairs(t, &records)?;
        t.round()?;
        t.forget();
        t.alert()?;
        t.throughout(4, "the items sent in a round", 0, || Ok(busiest_round(t)))
    })
    .tick();
    s.add("repair/storage/after-the-origin-has-gone", "REPAIR-2 REC-7", |t| {
        t.member(3)?;
        t.down(&[Author]);
        repairs(t, &held_records(t, 2)?)
    });
}

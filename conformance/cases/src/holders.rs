//! Answering `history`, `changes` and `fetch`.

use tagring_spec::message::{Arrivals, Found, Mark, Page};

use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Storage]);
    let mut add = |id: &str, requirements, script: fn(&Rig, Tag) -> Check| {
        let case = s.add(id, requirements, move |t| t.member(3).and_then(|()| script(t, t.tag())));
        case.needs_tick = requirements.starts_with("REC-5");
    };
    histories(&mut add);
    arrivals(&mut add);
    add("fetch/gives-what-it-has", "HIST-4", |t, tag| {
        let all = posts(t, &tag, 3);
        let held = [all[0].clone(), t.revoke(&all[1], t.now() + 1), t.post(&t.tag(), t.now())];
        t.give(&[&all[..], &held[..]].concat())?;
        let ids =
            held.iter().map(Record::id).chain([Id::ZERO, t.post(&tag, t.now()).id()]).collect();
        let found: Found = t.ask(Visitor, wire::Fetch { ids })?;
        expect("the records", newest_first(&held), newest_first(&found.records))
    });
    add("holder/leaves-out-expired-posts", "REC-5 HIST-1 HIST-2", |t, tag| {
        let all = posts(t, &tag, 2);
        t.give(&all)?;
        t.jump_to(all[0].version + POST_LIFETIME)?;
        pages_are(t, &tag, 0, 1, &all[1..])?;
        changes_are(t, &tag, (0, 1), None, &all[1..]).map(drop)
    });
    s.add("holder/answers-as-a-former-holder", "HIST-1 HIST-2 HIST-4", |t| {
        let (records, _) = super::hand_over::displaced(t, |t, _| {
            t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy))
        })?;
        pages_are(t, &records[0].tag, 0, 10, &records)?;
        changes_are(t, &records[0].tag, (0, 10), None, &records).map(drop).citing("HIST-2")
    });
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("holder/keeps-subscriptions-out-of-history", "HIST-4 HIST-1 HIST-2 REPAIR-1", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (lease, post) =
            (t.sign(Author, Statement::Subscription, &tag, t.now()), [t.post(&tag, t.now())]);
        t.give(std::slice::from_ref(&lease))?;
        t.give(&post)?;
        expect(
            "the records",
            Vec::new(),
            t.ask::<Found>(Visitor, wire::Fetch { ids: vec![lease.id()] })?.records,
        )?;
        pages_are(t, &tag, 0, 10, &post).citing("HIST-1")?;
        changes_are(t, &tag, (0, 10), None, &post).citing("HIST-2")?;
        let compare = wire::Compare {
            ring: Ring::Relay,
            since: 0,
            ranges: vec![tagring_spec::digest::Range::ALL],
        };
        expect(
            "the count on the relay ring",
            1,
            t.ask::<wire::Digests>(Visitor, compare)?.digests[0].count,
        )
        .citing("REPAIR-1")
    });
}

type Add<'a> = dyn FnMut(&str, &'static str, fn(&Rig, Tag) -> Check) + 'a;

pub(super) fn newest_first(records: &[Record]) -> Vec<Record> {
    let mut records = records.to_vec();
    records.sort_by_key(|record| std::cmp::Reverse(Mark::from(record)));
    records
}

/// Checks that a page, which may be short, is the start of `rest`, and takes it off.
fn take_page(rest: &mut &[Record], records: &[Record], more: bool) -> Check {
    let length = records.len().max(1).min(rest.len());
    expect("the next records", &rest[..length], records)?;
    *rest = &rest[length..];
    expect("`more`", !rest.is_empty(), more)
}

fn pages_are(t: &Rig, tag: &Tag, since: Millis, limit: usize, expected: &[Record]) -> Check {
    let expected = newest_first(expected);
    let (mut rest, mut before) = (&expected[..], None);
    loop {
        let page: Page =
            t.ask(Visitor, wire::History { selection: selection(tag, since, limit), before })?;
        take_page(&mut rest, &page.records, page.more)?;
        if !page.more {
            return Ok(());
        }
        before = page.records.last().map(Mark::from);
    }
}

/// Reads all changes after `cursor`, and gives the last cursor.
fn changes_are(
    t: &Rig,
    tag: &Tag,
    (since, limit): (Millis, usize),
    mut cursor: Option<String>,
    mut rest: &[Record],
) -> Check<Option<String>> {
    loop {
        let page: Arrivals = t.ask(
            Visitor,
            wire::Changes { selection: selection(tag, since, limit), cursor, have: None },
        )?;
        take_page(&mut rest, &page.records, page.more)?;
        cursor = Some(page.cursor);
        if !page.more {
            return Ok(cursor);
        }
    }
}

fn histories(add: &mut Add) {
    add("history/of-an-unknown-tag", "HIST-1 HIST-2", |t, tag| {
        t.give(&posts(t, &parsed(&format!("{tag}x")), 2))?;
        pages_are(t, &tag, 0, 10, &[])?;
        changes_are(t, &tag, (0, 10), None, &[]).map(drop).citing("HIST-2")
    });
    add("history/newest-first-at-each-limit", "HIST-1", |t, tag| {
        let mut all = posts(t, &tag, 6);
        all.swap(1, 4);
        t.give(&all)?;
        [1, 2, 5, 6, 7].into_iter().try_for_each(|limit| pages_are(t, &tag, 0, limit, &all))
    });
    add("history/equal-versions-by-id", "HIST-1 REC-2", |t, tag| {
        let now = t.now();
        let all: Vec<Record> = (0..12).map(|n| t.post(&tag, now - n / 6)).collect();
        t.give(&all)?;
        pages_are(t, &tag, 0, 4, &all)
    });
    add("history/more-than-a-full-page", "HIST-1 HIST-2", |t, tag| {
        let all = posts(t, &tag, 257);
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.give(&all)?;
        pages_are(t, &tag, 0, 256, &all)
    });
    add("history/since-includes-its-version", "HIST-1", |t, tag| {
        let all = posts(t, &tag, 5);
        t.give(&all)?;
        [1, 3]
            .into_iter()
            .try_for_each(|limit| pages_are(t, &tag, all[2].version, limit, &all[2..]))
    });
    add("history/before-any-mark", "HIST-1", |t, tag| {
        let all = posts(t, &tag, 3);
        t.give(&all)?;
        let mark = Mark::from(&all[1]);
        [(mark.id + Id::ONE, 1), (mark.id, 0), (Id::ZERO, 0)].into_iter().try_for_each(
            |(id, first)| {
                let query = wire::History {
                    selection: selection(&tag, 0, 1),
                    before: Some(Mark { id, ..mark }),
                };
                expect("the page", &all[first..=first], &t.ask::<Page>(Visitor, query)?.records)
            },
        )
    });
    add("history/tags-are-used-as-they-came", "TAG-3 HIST-1 HIST-2", |t, _| {
        let all =
            ["Café", "café", "cafe", "Cafe\u{301}"].map(|text| t.post(&parsed(text), t.now()));
        t.give(&all)?;
        all.chunks(1).try_for_each(|post| {
            pages_are(t, &post[0].tag, 0, 10, post)?;
            changes_are(t, &post[0].tag, (0, 10), None, post).map(drop)
        })
    });
    add("history/retraction-replaces-its-post", "HIST-1 REC-8", |t, tag| {
        let mut all = posts(t, &tag, 3);
        t.give(&all)?;
        all[0] = t.revoke(&all[0], t.now() + 1);
        t.give(&all[..1])?;
        pages_are(t, &tag, 0, 2, &all)
    });
}

/// Stores records one by one, so that their order of arrival is known.
fn in_turn(t: &Rig, records: &[Record]) -> Check {
    records.chunks(1).try_for_each(|record| t.give(record))
}

fn arrivals(add: &mut Add) {
    add("changes/in-order-of-arrival-at-each-limit", "HIST-2", |t, tag| {
        let mut all = posts(t, &tag, 12);
        all.reverse();
        all.swap(1, 7);
        in_turn(t, &all)?;
        t.give(&posts(t, &t.tag(), 1))?;
        [1, 5, 12, 13]
            .into_iter()
            .try_for_each(|limit| changes_are(t, &tag, (0, limit), None, &all).map(drop))
    });
    add("changes/cursor-goes-on", "HIST-2", |t, tag| {
        let all = posts(t, &tag, 3);
        let mut cursor = changes_are(t, &tag, (0, 10), None, &[])?;
        for record in all.rchunks(1) {
            t.give(record)?;
            cursor = changes_are(t, &tag, (0, 10), cursor, record)?;
            cursor = changes_are(t, &tag, (0, 10), cursor, &[])?;
        }
        Ok(())
    });
    add("changes/only-a-higher-version-arrives-anew", "HIST-2 REC-8", |t, tag| {
        let all = posts(t, &tag, 3);
        in_turn(t, &all)?;
        let cursor = changes_are(t, &tag, (0, 10), None, &all)?;
        let newer = [t.revoke(&all[2], t.now() + 1), t.reissue(&all[0], t.now() + 1)];
        in_turn(t, &[&newer[..], &all[..]].concat())?;
        changes_are(t, &tag, (0, 10), cursor, &newer)?;
        changes_are(t, &tag, (0, 10), None, &[&all[1..2], &newer[..]].concat()).map(drop)
    });
    add("changes/since-includes-its-version", "HIST-2", |t, tag| {
        let all = posts(t, &tag, 4);
        in_turn(t, &[1, 3, 2, 0].map(|n| all[n].clone()))?;
        changes_are(t, &tag, (all[2].version, 1), None, &[all[3].clone(), all[2].clone()]).map(drop)
    });
    add("changes/cursor-survives-a-crash", "HIST-3", |t, tag| {
        let all = posts(t, &tag, 4);
        in_turn(t, &all[2..])?;
        let cursor = changes_are(t, &tag, (0, 10), None, &all[2..])?;
        t.give(&all[1..2])?;
        t.restart_as_member()?;
        t.give(&all[..1])?;
        changes_are(t, &tag, (0, 10), cursor, &[all[1].clone(), all[0].clone()]).map(drop)
    });
    add("changes/foreign-cursor-starts-over", "HIST-3", |t, tag| {
        let all = posts(t, &tag, 2);
        in_turn(t, &all)?;
        ["not a cursor ' \" é".to_owned(), "9".repeat(200)]
            .into_iter()
            .try_for_each(|cursor| changes_are(t, &tag, (0, 10), Some(cursor), &all).map(drop))
    });
}

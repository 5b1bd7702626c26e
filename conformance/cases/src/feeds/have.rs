//! The holder: leaving out of `changes` what a subscriber has.

use tagring_spec::digest::Have;

use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    for parts in [1, 4, 64] {
        s.add(format!("have/leaves-out-the-same-parts/of-{parts}"), "HIST-12 HIST-2", move |t| {
            let all = held(t, 48)?;
            let same = have(&all, parts);
            is_left_out(t, &all, &same, |_| true)?;
            t.note("the subscriber lacks the last post");
            let lacking = part(&all[47], parts);
            is_left_out(t, &all, &have(&all[..47], parts), |post| part(post, parts) != lacking)
        });
    }
    s.add("have/covers-only-its-time", "HIST-12 HIST-2", |t| {
        let all = held(t, 6)?;
        let within = Have::of(all[2].version, all[4].version, 1, &versions(&all));
        is_left_out(t, &all, &within, |post| all[2..4].contains(post))
    });
    s.add("have/tells-versions-apart", "HIST-2 HIST-12", |t| {
        let mut all = held(t, 3)?;
        let stale = Have::of(0, t.now() + DAY, 1, &versions(&all));
        let post = all.remove(0);
        all.push(t.revoke(&post, t.now()));
        t.give(&all[2..])?;
        is_left_out(t, &all, &stale, |_| false)
    });
    s.add("have/counts-what-it-would-not-send", "HIST-12", |t| {
        let mut all = held(t, 3)?;
        let (tag, since) = (all[0].tag.clone(), all[1].version);
        let (_, cursor) = read(t, &tag, since, None, None)?;
        all.push(t.post(&tag, t.now()));
        t.give(&all[3..])?;
        t.note("`have` also covers posts before `since`, and before the cursor");
        let (sent, _) = read(t, &tag, since, Some(cursor), Some(&have(&all, 1)))?;
        expect("the records in `changes`", Vec::new(), sent)
    });
    s.add("have/needs-a-power-of-two", "HIST-12", |t| {
        let all = held(t, 1)?;
        [0, 3, 48, 128].into_iter().try_for_each(|parts| {
            let have = Have { digests: vec![Default::default(); parts], ..have(&all, 1) };
            let selection = selection(&all[0].tag, 0, 10);
            let changes = wire::Changes { selection, cursor: None, have: Some(Box::new(have)) };
            refused(&t.send(Visitor, changes)?, &[Code::Malformed]).map(drop)
        })
    });
}

/// Starts a holder with posts of one tag, oldest first, and a post of another.
fn held(t: &Rig, count: u64) -> Check<Vec<Record>> {
    t.member(3)?;
    let all = posts(t, &t.tag(), count);
    t.give(&[t.post(&t.tag(), all[0].version)])?;
    t.give(&all)?;
    Ok(all)
}

fn versions(records: &[Record]) -> Vec<(Id, Millis)> {
    records.iter().map(|record| (record.id(), record.version)).collect()
}

/// Of these records, for all time.
fn have(records: &[Record], parts: usize) -> Have {
    Have::of(0, tagring_spec::limits::MAX_INTEGER, parts, &versions(records))
}

fn part(record: &Record, parts: usize) -> usize {
    usize::from(record.id().to_bytes()[0]) * parts / 256
}

/// Checks that the node sends every record that is not covered, and should send no other.
fn is_left_out(t: &Rig, all: &[Record], have: &Have, covered: impl Fn(&Record) -> bool) -> Check {
    let tag = &all[0].tag;
    let (mut sent, cursor) = read(t, tag, 0, None, Some(have))?;
    // A node may take the records of one request in any order.
    sent.sort_by_key(|record| all.iter().position(|given| given == record));
    let (needless, needed): (Vec<_>, Vec<_>) = sent.iter().partition(|record| covered(record));
    let expected: Vec<_> = all.iter().filter(|record| !covered(record)).collect();
    expect("in `changes`, the records that `have` does not cover", expected, needed)
        .citing("HIST-2")?;
    expect("in `changes`, the records that `have` covers", Vec::new(), needless)
        .citing("HIST-12")?;
    let (again, _) = read(t, tag, 0, Some(cursor), None)?;
    expect("in `changes`, the records after the last cursor", Vec::new(), again).citing("HIST-12")
}

/// All changes after a cursor, in small pages, and the last cursor.
fn read(
    t: &Rig,
    tag: &Tag,
    since: Millis,
    mut cursor: Option<String>,
    have: Option<&Have>,
) -> Check<(Vec<Record>, String)> {
    let mut records = Vec::new();
    loop {
        let (selection, have) = (selection(tag, since, 5), have.cloned().map(Box::new));
        let page: wire::Arrivals = t.ask(Visitor, wire::Changes { selection, cursor, have })?;
        if page.records.is_empty() && !records.is_empty() {
            return fail("records in `changes`, after a page with `more`", "none").citing("HIST-2");
        }
        if let Some(again) = page.records.iter().find(|record| records.contains(*record)) {
            return fail("each record once in `changes`", format!("{again:?} again"))
                .citing("HIST-2");
        }
        records.extend(page.records);
        if !page.more {
            return Ok((records, page.cursor));
        }
        cursor = Some(page.cursor);
    }
}

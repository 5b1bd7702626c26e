//! A member's answers: each question again with one field changed, and again after each change.

use tagring_spec::digest::Range;
use tagring_spec::message::Mark;
use tagring_spec::record::lifetime;

use crate::contents::*;
use crate::holders::newest_first;
use crate::support::*;

/// Is given the tags, all records of the case, and those that are live at the node in order of arrival.
type Questions = fn(&Rig, &[Tag; 2], &[Record], &[Record]) -> Check;

const QUESTIONS: [(&str, &str, &[Ring], Questions); 7] = [
    ("history", "HIST-1", &[Ring::Storage], history_pages),
    ("changes", "HIST-2", &[Ring::Storage], changes_pages),
    ("fetch", "HIST-4", &[Ring::Storage], |t, _, all, live| {
        let ids: Vec<Id> = newest(all).iter().map(Record::id).collect();
        [&ids[..], &ids[..1], &ids[1..]].into_iter().try_for_each(|ids| {
            let expected: Vec<Record> =
                live.iter().filter(|r| ids.contains(&r.id())).cloned().collect();
            same("the records that `fetch` returns", &expected, &fetched(t, ids)?)
        })
    }),
    ("offer", "STORE-2", &Ring::ALL, |t, _, all, live| {
        for (record, result) in all.chunks(1).zip(t.offer(all)?) {
            let covers =
                |held: &Record| held.id() == record[0].id() && held.version >= record[0].version;
            let allowed = if live.iter().any(covers) {
                &[Taken][..]
            } else {
                &[Missing, Refused(Code::Expired)]
            };
            results_are(Op::Offer, record, allowed, &[result])?;
        }
        Ok(())
    }),
    ("compare", "REPAIR-1", &Ring::ALL, digests),
    ("held", "SPLIT-1 API-11", &Ring::ALL, |t, tags, all, live| {
        // A node may count what has expired until its clean-up.
        if all.iter().any(|record| record.expired(t.now())) {
            return Ok(());
        }
        for tag in tags {
            let what = format!("`held` in its reply to `split` for #{tag}");
            expect(&what, under(tag, live).len() as u64, t.holding(tag)?.held)?;
        }
        let held = t.app().status()?.held;
        let came = if t.ring() == Ring::Relay { held.relay } else { held.storage };
        expect("`held` in the status", live.len() as u64, came).citing("API-11")
    }),
    ("load", "BAL-1", &[Ring::Storage], |t, _, _, live| {
        t.within(2, "its load in bytes", size(live), || Ok(t.load(&[])?.load))
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for (name, requirements, rings, questions) in QUESTIONS {
        for &ring in rings {
            let balance = (name == "load").then_some(Profile::Balance);
            s.needs(&balance.into_iter().chain([ring.into()]).collect::<Vec<_>>());
            s.add(format!("cache/{name}/{ring}/follows-each-change"), requirements, move |t| {
                balance.iter().for_each(|_| t.declare(AMPLE));
                follows_each_change(t, questions)
            })
            .tick();
        }
    }
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("cache/compare/the-other-ring", "REPAIR-1 STORE-2", |t| {
        t.member(1)?;
        let tag = t.tag();
        let all = [t.post(&tag, t.now()), t.sign(Author, Statement::Subscription, &tag, t.now())];
        // Both rings are asked with one `since`.
        let since = t.now();
        for given in 1..=2 {
            t.give(&all[given - 1..given])?;
            Ring::ALL
                .into_iter()
                .try_for_each(|ring| digest_is(t, ring, Range::ALL, since, &all[..given]))?;
        }
        for (record, ring) in all.chunks(1).zip([Ring::Relay, Ring::Storage]) {
            t.offer(record)?;
            let results =
                t.results(Visitor, wire::Offer { ring, ..t.offer_request(record, &[]) })?;
            t.note(format!("that `offer` named the {ring} ring"));
            results_are(Op::Offer, record, &[Missing], &results).citing("STORE-2")?;
        }
        Ok(())
    });
    s.add("cache/lookup/the-other-ring-and-a-new-successor", "LOOK-1 RING-5", referrals).tick();
}

fn follows_each_change(t: &Rig, questions: Questions) -> Check {
    t.member(1)?;
    let (tags, now) = ([t.tag(), t.tag()], t.now());
    let first: Vec<Record> = [0, 0, 1, 0]
        .into_iter()
        .zip(1..)
        .map(|(n, age)| t.record(&tags[n], now - 10 * age))
        .collect();
    let brief = t.record(&tags[0], now + HOUR - lifetime(t.ring()));
    // A replacement leaves the count as it was, and an old record the newest version.
    let later = [
        t.record(&tags[0], now - 5),
        t.revoke(&first[0], now - 4),
        t.reissue(&first[1], now - 19),
        t.record(&tags[0], now - 99),
        brief.clone(),
        t.reissue(&first[0], now - 3),
    ];
    let (all, mut live) = ([&first[..], &later].concat(), Vec::<Record>::new());
    questions(t, &tags, &all, &live)?;
    for (n, record) in all.iter().enumerate() {
        t.give(std::slice::from_ref(record))?;
        live.retain(|held| held.id() != record.id());
        live.push(record.clone());
        if n + 1 >= first.len() {
            questions(t, &tags, &all, &live)?;
        }
    }
    t.jump_to(now + HOUR - 1)?;
    if t.with(|w| w.capacity.is_none()) {
        questions(t, &tags, &all, &live)?;
    }
    t.jump_to(t.now() + 1)?;
    live.retain(|record| *record != brief);
    questions(t, &tags, &all, &live).citing("REC-5")
}

fn history_pages(t: &Rig, tags: &[Tag; 2], all: &[Record], live: &[Record]) -> Check {
    let (since, mark) = (all[1].version, Mark::from(&all[1]));
    for (tag, since, limit, before) in [
        (0, 0, 256, None),
        (1, 0, 256, None),
        (0, since, 256, None),
        (0, 0, 2, None),
        (0, 0, 256, Some(mark)),
        (0, 0, 256, Some(Mark { id: mark.id + Id::ONE, ..mark })),
        (0, 0, 256, Some(Mark { version: mark.version + 1, ..mark })),
    ] {
        let mut expected = newest_first(&under(&tags[tag], live));
        expected.retain(|r| r.version >= since && before.is_none_or(|mark| Mark::from(r) < mark));
        let query = wire::History { selection: selection(&tags[tag], since, limit), before };
        let what = format!("the records that `history` returns for {}", json!(query));
        in_order(&what, &expected, &held_history(t, query)?)?;
    }
    Ok(())
}

fn changes_pages(t: &Rig, tags: &[Tag; 2], all: &[Record], live: &[Record]) -> Check {
    for (tag, since, limit) in [(0, 0, 256), (1, 0, 256), (0, all[1].version, 256), (0, 0, 2)] {
        let mut expected = under(&tags[tag], live);
        expected.retain(|record| record.version >= since);
        let query = all_changes(selection(&tags[tag], since, limit));
        let what = format!("the records that `changes` returns for {}", json!(query));
        let (came, cursor) = held_changes(t, query.clone())?;
        in_order(&what, &expected, &came)?;
        let (rest, _) = held_changes(t, wire::Changes { cursor: Some(cursor), ..query })?;
        none("records that `changes` returns after its last cursor", &rest)?;
    }
    Ok(())
}

fn digests(t: &Rig, tags: &[Tag; 2], all: &[Record], live: &[Record]) -> Check {
    let (ring, place) = (t.ring(), all[1].place());
    let [tag, other] = tags.each_ref().map(|tag| Range::of_keys(ring.key(tag), ring.key(tag)));
    for (range, since) in [
        (Range::ALL, 0),
        (Range::ALL, all[1].version),
        (tag, 0),
        (other, 0),
        (tag, all[1].version + 1),
        (Range { last: place, ..tag }, 0),
        (Range { first: place, ..tag }, 0),
    ] {
        digest_is(t, ring, range, since, live)?;
    }
    Ok(())
}

fn referrals(t: &Rig) -> Check {
    t.lay_out(7);
    part_the_rings(t, 7);
    t.join(&[P(1)])?;
    let key = t.id(Node) + Id::ONE;
    let asks = || {
        Ring::ALL.into_iter().try_for_each(|ring| {
            let referral: wire::Referral = t.ask(Visitor, wire::Lookup { ring, key })?;
            let beyond: Vec<Who> = referral.beyond.iter().map(|peer| t.who(peer)).collect();
            let what = format!("`beyond` on {ring}, which is its successor list");
            expect(&what, t.view_on(ring)?.successors, beyond)
        })
    };
    asks()?;
    t.list(t.between(Node, P(1)));
    (0..2).try_for_each(|_| t.round().and_then(|()| asks()))
}

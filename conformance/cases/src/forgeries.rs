//! Records in the name of an origin that does not answer.

use super::records::Door::{Changes, Deliver, History};
use super::records::by;
use super::support::*;

const UNCONFIRMED: wire::Outcome = Refused(Code::Unconfirmed);

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    applications(s);
    s.needs(&[Profile::Storage]);
    second_tries(s);
    lower_versions(s);
}

/// Takes an origin down, and restarts a client, so that it has no fresh copy of the document.
pub(super) fn falls_silent(t: &Rig, origin: Who) -> Check {
    t.down(&[origin]);
    t.restart()?;
    t.rounds(2)
}

pub(super) fn forgery(t: &Rig, record: &Record) -> Record {
    signed_with(t, record, &other_key())
}

fn applications(s: &mut Cases) {
    for door in [Deliver, History, Changes] {
        for (name, restarts) in [("", false), ("-after-a-crash", true)] {
            let id = format!("forgery/{}/only-the-known-key-counts{name}", door.name());
            s.add(id, "REC-10", move |t| {
                let tag = door.open(t)?;
                door.takes(t, &t.post(&tag, t.now())).citing("REC-7")?;
                t.down(&[Author]);
                // No copy of the document may be used any longer.
                t.jump_to(t.now() + DAY + HOUR)?;
                if restarts {
                    t.restart()?;
                }
                let batch = [forgery(t, &t.post(&tag, t.now())), t.post(&tag, t.now())];
                door.pass(t, &batch, &[UNCONFIRMED, Taken])?;
                let shown = || batch.iter().map(|post| door.took(t, post)).collect();
                let what = "which are shown, of a forged and a true post";
                t.within(door.rounds(), what, vec![false, true], shown)?;
                t.throughout(1, what, vec![false, true], shown)
            })
            .tick();
        }
    }
    for door in [Deliver, History] {
        let id = format!("forgery/{}/true-post-shows-once-its-origin-answers", door.name());
        s.add(id, "REC-10", move |t| {
            let tag = door.open(t)?;
            t.down(&[Author]);
            let batch = [forgery(t, &t.post(&tag, t.now())), t.post(&tag, t.now())];
            let shown = || batch.iter().map(|post| door.took(t, post)).collect::<Check<_>>();
            let what = "which are shown, of a forged and a true post";
            door.pass(t, &batch, &[UNCONFIRMED; 2])?;
            expect(what, vec![false, false], shown()?)?;
            t.up(&[Author]);
            t.rounds(2)?;
            door.pass(t, &batch, &[Refused(Code::UnknownKey), Taken]).citing("REC-7")?;
            expect(what, vec![false, true], shown()?)
        });
    }
    s.add("forgery/deliver/key-is-known-for-one-origin-alone", "REC-10", |t| {
        let (tag, victim) = (follower(t)?, t.extra(None));
        let post = t.post(&tag, t.now());
        Deliver.takes(t, &post).citing("SUB-4")?;
        t.down(&[victim]);
        let secret = t.with(|w| w.party(Author).secret.clone());
        Deliver.pass(t, &[signed_with(t, &by(t, victim, &post), &secret)], &[UNCONFIRMED])?;
        expect("the events", vec![event_of(&post)], events(t)?)
    });
}

/// How many of these very records the node has.
fn held(t: &Rig, records: &[Record]) -> Check<usize> {
    let ids = records.iter().map(Record::id).collect();
    let found: wire::Found = t.observe(wire::Fetch { ids }).citing("HIST-4")?;
    Ok(records.iter().filter(|record| found.records.contains(record)).count())
}

fn second_tries(s: &mut Cases) {
    for (name, others, restarts) in
        [("", 2, false), ("-after-a-crash", 2, true), ("-among-a-gone-origins-posts", 100, false)]
    {
        s.add(format!("forgery/holder/drops-what-is-disowned{name}"), "REC-11", move |t| {
            t.member(3)?;
            let (tag, gone) = (t.tag(), t.extra(None));
            t.down(&[Author, gone]);
            let genuine = posts(t, &tag, 2);
            let forged: Vec<Record> = posts(t, &tag, 6).iter().map(|p| forgery(t, p)).collect();
            let orphans: Vec<Record> = (0..others).map(|_| by(t, gone, &genuine[0])).collect();
            let all = [&orphans[..], &genuine[..], &forged[..]].concat();
            t.give(&all).citing("REC-7")?;
            if restarts {
                t.restart_as_member()?;
            }
            t.round()?;
            t.up(&[Author]);
            // It may remember the last failure for one round.
            let bound = 8 * all.len().div_ceil(64) as u64 + 1;
            t.within(bound, "how many forgeries it has", 0, || held(t, &forged))?;
            expect("how many it has of the origin's true posts", 2, held(t, &genuine)?)?;
            expect("how many it has of the gone origin's posts", others, held(t, &orphans)?)
        });
    }
    s.add("forgery/holder/keeps-a-gone-origins-posts", "REC-11 REPAIR-4", |t| {
        t.member(3)?;
        t.down(&[Author]);
        let all = posts(t, &t.tag(), 2);
        t.give(&all).citing("REC-7")?;
        t.jump_to(t.now() + 300 * DAY)?;
        t.throughout(CLEAN_UP + 1, "how many of them it has", 2, || held(t, &all))
    })
    .tick();
}

fn lower_versions(s: &mut Cases) {
    /// Starts a holder that has confirmed the author, which is now down. Gives a post that it lacks.
    fn knows_the_author(t: &Rig) -> Check<[Record; 1]> {
        t.member(3)?;
        let tag = t.tag();
        t.give(&[t.post(&tag, t.now())])?;
        t.down(&[Author]);
        t.rounds(2)?;
        Ok([t.post(&tag, t.now())])
    }
    for (name, restarts) in [("", false), ("-after-a-crash", true)] {
        s.add(format!("forgery/holder/gives-way-to-the-true-post{name}"), "REC-12", move |t| {
            let post = knows_the_author(t)?;
            let forged = [forgery(t, &t.revoke(&post[0], post[0].version + 1000))];
            t.give(&forged).citing("REC-7")?;
            if restarts {
                t.restart_as_member()?;
            }
            expect("the result of `offer`", vec![Missing], t.offer(&post)?)?;
            expect("the result of `store`", vec![Taken], t.store(&post)?)?;
            expect("the node holds the true post", true, t.holds(&post[0])?)?;
            expect("the result for the forgery", vec![UNCONFIRMED], t.store(&forged)?)
                .citing("REC-8")
        });
    }
    s.add("forgery/holder/gives-way-at-the-same-version", "REC-12", |t| {
        let post = knows_the_author(t)?;
        t.give(&[forgery(t, &post[0])]).citing("REC-7")?;
        expect("the result of `offer`", vec![Missing], t.offer(&post)?)?;
        expect("the result of `store`", vec![Taken], t.store(&post)?)?;
        expect("the node holds the true post", true, t.holds(&post[0])?)
    });
    s.add("forgery/holder/acknowledges-no-lower-version", "REC-12 STORE-2", |t| {
        t.member(3)?;
        t.down(&[Author]);
        let post = [t.post(&t.tag(), t.now())];
        let forged = [forgery(t, &t.reissue(&post[0], post[0].version + 1000))];
        t.give(&forged).citing("REC-7")?;
        expect("the result of an `offer` of its own version", vec![Missing], t.offer(&forged)?)?;
        expect("the result of a `store` of it", vec![Taken], t.store(&forged)?)
            .citing("STORE-1")?;
        expect("the result of an `offer` of a lower one", vec![Missing], t.offer(&post)?)?;
        expect("the result of `store`", vec![UNCONFIRMED], t.store(&post)?)?;
        expect("the node holds what it had", true, t.holds(&forged[0])?)
    });
    s.add("forgery/holder/known-record-stands-for-lower-versions", "STORE-2 REC-12", |t| {
        let post = knows_the_author(t)?;
        let retraction = t.revoke(&post[0], post[0].version + 1000);
        t.give(std::slice::from_ref(&retraction))?;
        expect("the result of `offer`", vec![Taken], t.offer(&post)?)?;
        t.give(&[forgery(t, &post[0])])?;
        expect("the node holds the retraction", true, t.holds(&retraction)?).citing("REC-8")
    });
}

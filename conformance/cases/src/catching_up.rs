//! The subscriber: reading from the holders what no relay delivered.

use std::collections::BTreeSet;

use super::delivery::delivered;
use super::records::by;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    reading(s);
    since(s);
    refused_for_now(s);
    s.needs(&[Profile::Client, Profile::Storage]);
    s.add("catch-up/from-itself", "SUB-7", |t| {
        t.member(3)?;
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let post = [t.post(&tag, t.now())];
        t.give(&post)?;
        catches_up(t, &post)
    });
}

fn holders(t: &Rig, tag: &Tag) -> Vec<Who> {
    t.holders(Ring::Storage, tag)
}

/// Causes a gap for the tags of these records, and checks that the node catches up on them.
pub(super) fn catches_up(t: &Rig, records: &[Record]) -> Check {
    let tags: BTreeSet<&Tag> = records.iter().map(|record| &record.tag).collect();
    tags.into_iter().try_for_each(|tag| gap(t, tag))?;
    closes_the_gap(t, records)
}

/// Checks that after a gap the events come to be these records, each once.
pub(super) fn closes_the_gap(t: &Rig, records: &[Record]) -> Check {
    let expected = sorted(events_of(records));
    t.within(10, "the records without an event", Vec::new(), || {
        let seen = events(t)?;
        Ok(expected.iter().filter(|event| !seen.contains(event)).collect())
    })
    .citing("SUB-7")?;
    expect("the events", expected, sorted(events(t)?))
}

/// Checks that the node has made no event of these posts, whose key it has never confirmed.
pub(super) fn hides(t: &Rig, unknown: &[Record]) -> Check {
    let mut shown = events(t)?;
    shown.retain(|event| events_of(unknown).contains(event));
    expect("the events of posts whose origin is down", Vec::new(), shown).citing("REC-10")
}

/// Plants a new post at these holders, and adds it to `all`, which the node must then catch up on.
fn one_more(t: &Rig, holders: &[Who], tag: &Tag, all: &mut Vec<Record>) -> Check {
    all.push(t.post(tag, t.now()));
    t.plant(holders, &all[all.len() - 1..]);
    catches_up(t, all)
}

fn reading(s: &mut Cases) {
    s.add("catch-up/from-each-holder", "SUB-7 PLACE-2", |t| {
        t.lay_out(13);
        part_the_rings(t, 13);
        t.start(&[], &[P(1)])?;
        let (tag, mut all) = (t.tag(), Vec::new());
        t.app().subscribe(&tag)?;
        holders(t, &tag).into_iter().try_for_each(|holder| one_more(t, &[holder], &tag, &mut all))
    });
    s.add("catch-up/once-for-all-holders-and-the-relay", "SUB-5 SUB-7", |t| {
        let tag = follower(t)?;
        let mut all = vec![t.post(&tag, t.now())];
        delivered(t, &all)?;
        t.plant(&holders(t, &tag), &all);
        one_more(t, &holders(t, &tag), &tag, &mut all)?;
        delivered(t, &all)?;
        t.restart()?;
        one_more(t, &holders(t, &tag), &tag, &mut all)
    });
    s.add("catch-up/over-many-pages", "SUB-7", |t| {
        let tag = follower(t)?;
        t.with(|w| w.page_size = 2);
        let all: Vec<Record> = (0..30).map(|_| t.post(&tag, t.now())).collect();
        t.plant(&holders(t, &tag)[..1], &all);
        catches_up(t, &all)
    });
    s.add("catch-up/on-many-tags", "SUB-7", |t| {
        t.client(4)?;
        let tags: Vec<Tag> = (0..12).map(|_| t.tag()).collect();
        t.app().follow("subscribe", &tags.iter().map(Tag::as_str).collect::<Vec<_>>())?;
        t.round()?;
        let all: Vec<Record> = tags.iter().map(|tag| t.post(tag, t.now())).collect();
        t.plant(&[P(2)], &all);
        catches_up(t, &all)
    });
    s.add("catch-up/on-a-retraction", "SUB-7 REC-8", |t| {
        let (tag, mut all) = (follower(t)?, Vec::new());
        one_more(t, &holders(t, &tag), &tag, &mut all)?;
        all.push(t.revoke(&all[0], t.now() + 1));
        t.plant(&holders(t, &tag)[2..3], &all[1..]);
        catches_up(t, &all)
    });
    s.add("catch-up/on-an-old-record-that-arrives-late", "SUB-7", |t| {
        let (tag, mut all) = (follower(t)?, Vec::new());
        let late = t.post(&tag, t.now());
        t.round()?;
        one_more(t, &holders(t, &tag), &tag, &mut all)?;
        t.rounds(2)?;
        all.push(late);
        t.plant(&holders(t, &tag), &all[1..]);
        catches_up(t, &all)
    });
    s.add("catch-up/after-being-down", "SUB-7", |t| {
        let tag = follower(t)?;
        t.crash(Node);
        let missed = [t.post(&tag, t.now())];
        t.plant(&holders(t, &tag), &missed);
        t.round()?;
        t.restart()?;
        closes_the_gap(t, &missed)
    });
    s.add("catch-up/past-failing-holders", "SUB-7", |t| {
        let tag = follower(t)?;
        let (holders, mut all) = (holders(t, &tag), Vec::new());
        t.on(&holders[..3], &[Op::Changes], "hang up", Act::HangUp);
        one_more(t, &holders[3..], &tag, &mut all)?;
        t.behave();
        one_more(t, &holders[..1], &tag, &mut all)
    });
    s.add("catch-up/from-a-holder-that-takes-over", "SUB-7 SUB-5", |t| {
        t.client(9)?;
        let tag = t.tag_where(|tag| holders(t, tag)[0] != P(1));
        t.app().subscribe(&tag)?;
        let mut all: Vec<Record> = (0..3).map(|_| t.post(&tag, t.now())).collect();
        t.plant(&holders(t, &tag), &all);
        catches_up(t, &all)?;
        t.gone(&holders(t, &tag)[..1]);
        // The new post is the newcomer's first arrival, so another holder's cursor would skip it.
        all.insert(0, t.post(&tag, t.now()));
        t.plant(&holders(t, &tag)[..1], &all);
        catches_up(t, &all)
    });
    s.add("catch-up/uses-nothing-of-an-invalid-reply", "MSG-6 SUB-7", |t| {
        let tag = follower(t)?;
        let (post, stray) = ([t.post(&tag, t.now())], json!(t.post(&t.tag(), t.now())));
        t.on(
            &[],
            &[Op::Changes],
            "add a post of another tag",
            Act::edit(move |_, _, reply| {
                reply["records"]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|records| records.push(stray.clone()));
            }),
        );
        t.plant(&holders(t, &tag), &post);
        gap(t, &tag)?;
        t.throughout(10, "the events", Vec::new(), || events(t))?;
        t.behave();
        catches_up(t, &post)
    });
}

fn refused_for_now(s: &mut Cases) {
    type Spoil = fn(&Rig, Who, Record) -> Record;
    let unconfirmed: Spoil = |t, origin, post| {
        t.with(|w| w.party(origin).down = true);
        post
    };
    let reasons: [(&str, Spoil); 4] = [
        ("unconfirmed", unconfirmed),
        ("unconfirmed-before-a-crash", unconfirmed),
        ("under-a-key-unknown-for-hours", |t, _, post| signed_with(t, &post, &other_key())),
        // Even the slowest node has caught up on what follows before their time comes.
        ("from-the-future", |t, _, post| t.reissue(&post, t.now() + 5 * CLOCK_SKEW)),
    ];
    for (name, spoil) in reasons {
        s.add(format!("catch-up/comes-back-to-posts-{name}"), "SUB-7", move |t| {
            let (tag, origin, mut all) = (follower(t)?, t.extra(None), Vec::new());
            let (holder, began) = (&holders(t, &tag)[..1], t.with(|w| w.round));
            let since = t.now();
            t.with(|w| w.page_size = 2);
            one_more(t, holder, &tag, &mut all)?;
            let refused: Vec<Record> =
                (0..7).map(|_| spoil(t, origin, by(t, origin, &all[0]))).collect();
            t.plant(holder, &refused);
            // New posts must also get through while the node waits to go back.
            for _ in 0..3 {
                let caught_up = one_more(t, holder, &tag, &mut all);
                if name.starts_with("unconfirmed") {
                    hides(t, &refused)?;
                }
                caught_up?;
                t.round()?;
            }
            if name.ends_with("crash") {
                t.restart()?;
            }
            if name.ends_with("hours") {
                t.jump_to(t.now() + 3 * HOUR)?;
                t.rounds(CLEAN_UP)?;
            }
            t.note("the refused posts become acceptable");
            t.with(|w| w.party(origin).down = false);
            t.with(|w| w.party(origin).document.former_keys = vec![other_key().public()]);
            t.jump_to(t.now().max(refused[0].version - CLOCK_SKEW))?;
            // It may be late by as long as it has been refusing, by its clock or by its rounds.
            t.jump_to(t.now() + (t.now() - since))?;
            all.extend(refused);
            let bound = 10 + t.with(|w| w.round) - began;
            t.within(bound, "the events", sorted(events_of(&all)), || events(t).map(sorted))
        })
        .tick();
    }
}

fn since(s: &mut Cases) {
    s.add("catch-up/from-the-millisecond-of-subscribing", "SUB-8 SUB-7", |t| {
        let tag = follower(t)?;
        let all = posts(t, &tag, 2);
        t.plant(&holders(t, &tag), &all);
        catches_up(t, &all[1..])?;
        t.throughout(2, "the events", events_of(&all[1..]), || events(t))
    })
    .tick();
    s.add("catch-up/not-from-before-subscribing-anew", "SUB-8 SUB-6", |t| {
        let tag = follower(t)?;
        t.round()?;
        t.app().follow("unsubscribe", &[tag.as_str()])?;
        t.plant(&holders(t, &tag), &[t.post(&tag, t.now())]);
        t.throughout(10, "the events", Vec::new(), || events(t)).citing("SUB-6")?;
        t.app().subscribe(&tag)?;
        one_more(t, &holders(t, &tag), &tag, &mut Vec::new())
    });
    s.add("catch-up/from-before-a-renewal", "SUB-7 API-6", |t| {
        let tag = follower(t)?;
        let late = [t.post(&tag, t.now())];
        t.rounds(2)?;
        t.jump_to(t.now() + LEASE - HOUR)?;
        t.rounds(2)?;
        t.app().subscribe(&tag)?;
        t.restart()?;
        t.plant(&holders(t, &tag), &late);
        catches_up(t, &late)
    })
    .tick();
}

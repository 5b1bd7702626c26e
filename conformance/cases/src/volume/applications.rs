//! An application that publishes, follows and asks a lot.

use std::collections::HashSet;

use tagring_spec::limits::MAX_TAGS_PER_CALL;

use super::{A_THOUSAND, HUNDREDS};
use crate::contents::*;
use crate::outbox::{are_stored, is_stored, publish, signed};
use crate::passage::Passage;
use crate::records::Door;
use crate::support::*;

/// Past 128.
const FAILURES: usize = 140;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add(format!("volume/outbox/{A_THOUSAND}-records"), "PUB-5 PUB-1 API-11", outbox).tick();
    s.add(format!("volume/outbox/one-post-under-{HUNDREDS}-tags"), "API-4 API-5", |t| {
        let tags = lone_holder(t, HUNDREDS)?;
        let uri = t.uri(Node).to_string();
        names(&tags)
            .chunks(MAX_TAGS_PER_CALL)
            .try_for_each(|tags| t.app().publish(&uri, tags).map(drop))?;
        let records = signed(t, &uri, &t.app().retract(&uri, &[])?);
        let retracted = records.iter().filter(|record| uri_of(record).is_empty());
        let came: Vec<&str> = retracted.map(|record| record.tag.as_str()).collect();
        same("the tags with a retraction", &names(&tags), &came)?;
        are_stored(t, &uri, &records, 4).citing("PUB-5")
    })
    .tick();
    s.add(format!("volume/subscribe/{A_THOUSAND}-tags"), "SUB-1 SUB-2 SUB-3 API-6", follows).tick();
    s.add(format!("volume/outbox/{HUNDREDS}-attempts-that-fail"), "PUB-5", |t| {
        let tags = lone_holder(t, 1)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let uri = publish(t, &tags[0])?;
        t.idle()?;
        // Its count of failures, or a wait that doubles with each, must not overflow.
        for _ in 0..HUNDREDS {
            t.with(|w| w.clock = w.clock.map(|now| now + 63 * w.parameters.round_ms));
            t.round()?;
        }
        t.behave();
        is_stored(t, &uri, 64)
    })
    .tick();
    s.add("volume/changes/100-pages", "SUB-7", |t| {
        let mut passage = Passage::open(t, Door::Changes, 1)?;
        let tag = passage.tag(t)?;
        t.with(|w| w.page_size = 1);
        passage.bring(t, &(0..100).map(|_| t.post(&tag, t.now())).collect::<Vec<_>>())?;
        passage.shows(t)
    })
    .tick();
    // Nothing of one lookup, such as its count of requests or its failures, may be left for the next.
    s.add(format!("volume/lookup/{FAILURES}-that-fail"), "LOOK-5 API-10 HIST-5", |t| {
        t.client(2)?;
        let (key, post) = (t.id(P(2)), [t.post(&t.tag(), t.now())]);
        crate::repair::spread(t, &post);
        t.on(&[], &[Op::Neighbours], "are busy", Act::Refuse(Code::Busy));
        for _ in 0..FAILURES {
            refused(&t.app().lookup(key)?, &[Code::Unavailable]).citing("API-10")?;
        }
        t.behave();
        t.on(&[], &[Op::History], "hang up", Act::HangUp);
        for _ in 0..FAILURES / 2 {
            let http = t.app().get("history", &[("tag", post[0].tag.as_str())])?;
            refused(&http, &[Code::Unavailable]).citing("API-9")?;
        }
        t.behave();
        expect("the owner", P(2), t.app().owner(key)?)?;
        let came = history(t, &post[0].tag, &[])?;
        same("the posts that `GET /v1/history` returns", &[uri_of(&post[0])], &came)
            .citing("HIST-5")
    });
}

/// Starts a client of one peer that needs no other, and gives so many new tags.
fn lone_holder(t: &Rig, tags: usize) -> Check<Vec<Tag>> {
    t.with(|w| w.network.copies = 1);
    t.client(1)?;
    Ok((0..tags).map(|_| t.tag()).collect())
}

fn names(tags: &[Tag]) -> Vec<&str> {
    tags.iter().map(Tag::as_str).collect()
}

/// The records that keep failing must not hold up a new one, or get lost.
fn outbox(t: &Rig) -> Check {
    let tags = lone_holder(t, 55)?;
    t.with(|w| w.relays_store = false);
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    let mut all = Vec::new();
    for _ in 0..A_THOUSAND / tags.len() {
        let uri = t.uri(Node).to_string();
        all.extend(signed(t, &uri, &t.app().publish(&uri, &names(&tags))?));
    }
    let unsent = || {
        let sent = sent_by(t, Op::Publish).remove(&P(1)).unwrap_or_default();
        Ok(all.iter().filter(|post| !sent.contains(post)).collect())
    };
    soon_none(t, 2, "records that no relay was sent in a `publish`", unsent).citing("PUB-1")?;
    t.restart()?;
    expect("`outbox` in the status", all.len() as u64, t.app().status()?.outbox)
        .citing("API-11")?;
    t.behave();
    t.within(64, "`outbox` in the status", 0, || Ok(t.app().status()?.outbox))?;
    none("holders that lack a record", &lacking(t, &all, &[]))
}

fn follows(t: &Rig) -> Check {
    let tags = lone_holder(t, A_THOUSAND)?;
    let call = |call| {
        names(&tags)
            .chunks(MAX_TAGS_PER_CALL)
            .try_for_each(|tags| t.app().follow(call, tags).map(drop))
    };
    let relay_gets = |statement: Statement, since: Millis| {
        soon_none(t, 2, &format!("tags without a new {} at the relay", statement.kind()), || {
            let is_new = |r: &&Record| r.statement == statement && r.version >= since;
            let have: HashSet<Tag> = t.with(|w| {
                w.party(P(1)).store.records().filter(is_new).map(|r| r.tag.clone()).collect()
            });
            Ok(tags.iter().filter(|tag| !have.contains(tag)).map(Tag::as_str).collect())
        })
    };
    let since = t.now();
    call("subscribe")?;
    relay_gets(Statement::Subscription, since)?;
    let listed: Vec<String> = t.app().subscriptions()?.into_iter().map(|(tag, _)| tag).collect();
    let expected = sorted(tags.iter().map(Tag::to_string).collect());
    in_order("the tags that `GET /v1/subscriptions` lists", &expected, &listed).citing("API-6")?;
    t.jump_to(since + LEASE / 4 * 3)?;
    relay_gets(Statement::Subscription, since + 1).citing("SUB-2")?;
    call("unsubscribe")?;
    relay_gets(Statement::Unsubscription, since).citing("SUB-3")
}

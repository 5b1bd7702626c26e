//! Numbers and lists at their limits, in requests, in replies and in calls.

use tagring_spec::Peer;
use tagring_spec::digest::{Entry, Range};
use tagring_spec::limits::{MAX_BATCH, MAX_CLOSER, MAX_INTEGER, MAX_SUCCESSORS};
use tagring_spec::message::Mark;

use crate::contents::*;
use crate::outbox::{is_stored, publish};
use crate::passage::Passage;
use crate::records::{ALL, Door};
use crate::repair::spread;
use crate::support::*;

/// Past 32 bits, past the years that dates can have, and the greatest.
const FAR: [u64; 3] = [1 << 44, 1 << 50, MAX_INTEGER];

pub(super) fn cases(s: &mut Cases) {
    for &door in ALL {
        s.needs(&[door.profile()]);
        s.add(format!("awkward/{}/versions-at-both-ends", door.name()), "REC-6 REC-5", move |t| {
            let mut passage = Passage::open(t, door, 1)?;
            let tag = passage.tag(t)?;
            // Cut to 32 bits, the first is the time now.
            for version in [t.now() + (1 << 32)].into_iter().chain(FAR).chain([0]) {
                let [valid, model] = [(); 2].map(|()| door.record(t, &tag));
                let code = if version == 0 { Code::Expired } else { Code::FromFuture };
                passage.refuses(t, &[valid], &t.reissue(&model, version), &[code])?;
            }
            passage.shows(t)
        });
    }
    s.needs(&[Profile::Storage]);
    s.add("awkward/storage/times-at-both-ends", "HIST-1 HIST-2 STORE-2 REPAIR-1", holder);
    s.add("awkward/split/greatest-level-and-load", "SPLIT-1", |t| {
        t.member(3)?;
        t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
        let (tag, first) = (t.tag(), Split { load: MAX_INTEGER - 1, ..t.split(6, 6) });
        t.impose(&tag, first)?;
        t.impose(&tag, Split { load: MAX_INTEGER, ..first })?;
        t.tell(P(1), &tag, Split { version: MAX_INTEGER, ..first })?;
        t.restart_as_member()?;
        let words = |split| Words(json!(split).to_string());
        let expected = Some(Split { load: MAX_INTEGER, ..first });
        expect("the split in its reply to `split`", words(expected), words(t.holding(&tag)?.split))
    });
    s.needs(&[Profile::Roster]);
    s.add("awkward/roster/since-at-its-end", "ROSTER-4", |t| {
        crate::partners::client(t, 2)?;
        for since in FAR {
            let what = format!("how many entries `roster` returns since {since}");
            expect(&what, 0, t.roster_since(since)?.0.len())?;
        }
        Ok(())
    });
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add("awkward/load/counts-bytes", "BAL-1", |t| {
        t.declare(Capacity { storage: MAX_INTEGER, disk_limit: MAX_INTEGER, ..AMPLE });
        t.member(1)?;
        let uri = super::largest::longest_uri(t, Author, "é");
        let post =
            [t.sign(Author, Statement::Post { uri }, &super::largest::longest_tag(0), t.now())];
        t.give(&post)?;
        t.within(2, "its load in bytes", size(&post), || Ok(t.load(&[])?.load))?;
        expect("its capacity in bytes", MAX_INTEGER, t.load(&[])?.capacity)
    });
    s.needs(&[Profile::Client]);
    s.add("awkward/read/times-at-both-ends", "HIST-8 HIST-5", reader);
    s.add("awkward/publish/longest-wait", "PUB-5 FAIR-5", |t| {
        t.client(4)?;
        t.with(|w| w.party(P(2)).full = Some(MAX_INTEGER));
        t.note(format!("p2 is full, and asks for a wait of {MAX_INTEGER} ms"));
        let uri = publish(t, &t.tag())?;
        t.rounds(2)?;
        t.restart()?;
        t.with(|w| w.party(P(2)).full = None);
        is_stored(t, &uri, 64)
    })
    .tick();
    s.add("awkward/publish/most-levels", "PUB-5 MSG-6", |t| {
        t.client(4)?;
        let key = |n: u64| (Id::shifted(n, 0).to_string(), json!(6));
        let levels: serde_json::Map<_, _> = (0..MAX_BATCH as u64).map(key).collect();
        t.on(&[], ACKS, "give the levels of 256 other tags", Act::set("levels", levels));
        is_stored(t, &publish(t, &t.tag())?, 4)
    });
    s.add("awkward/lookup/longest-lists", "LOOK-5 MSG-6", longest_lists);
    s.add("awkward/lookup/longest-route", "LOOK-5 LOOK-7", longest_route);
    s.add("awkward/deliver/oldest-of-32-former-keys", "REC-7", |t| {
        let mut passage = Passage::open(t, Door::Deliver, 1)?;
        let secrets: Vec<SecretKey> =
            (0..32).map(|n| SecretKey::from_seed([100 + n; 32])).collect();
        t.with(|w| {
            w.party(Author).document.former_keys = secrets.iter().map(SecretKey::public).collect()
        });
        let tag = passage.tag(t)?;
        passage.bring(t, &[0, 31].map(|n| signed_with(t, &t.post(&tag, t.now()), &secrets[n])))
    });
}

fn holder(t: &Rig) -> Check {
    t.member(1)?;
    let tag = t.tag();
    let all = posts(t, &tag, 2);
    t.give(&all)?;
    let query =
        |since, before| wire::History { selection: selection(&tag, since, MAX_BATCH), before };
    for far in FAR.into_iter().chain([t.now() + (1 << 32)]) {
        none(&format!("records in `history` since {far}"), &held_history(t, query(far, None))?)?;
        for id in [Id::ZERO, Id::MAX] {
            let came = held_history(t, query(0, Some(Mark { version: far, id })))?;
            same(&format!("the records in `history` before version {far}"), &all, &came)?;
        }
        let changes = all_changes(selection(&tag, far, MAX_BATCH));
        none(&format!("records in `changes` since {far}"), &held_changes(t, changes)?.0)
            .citing("HIST-2")?;
        digest_is(t, Ring::Storage, Range::ALL, far, &all).citing("REPAIR-1")?;
        let entries = vec![Entry { version: far, ..all[0].entry() }];
        let results = t.results(Visitor, wire::Offer { entries, ..t.offer_request(&all, &[]) })?;
        let what = format!("`offer` says ok for version {far} of {:?}", all[0]);
        expect(&what, false, results == [Taken]).citing("STORE-2")?;
    }
    let first = query(0, Some(Mark { version: 0, id: Id::ZERO }));
    none("records in `history` before version 0", &held_history(t, first)?)
}

fn reader(t: &Rig) -> Check {
    t.client(4)?;
    let tag = t.tag();
    let all = posts(t, &tag, 2);
    spread(t, &all);
    let uris: Vec<String> = all.iter().rev().map(uri_of).collect();
    let far = FAR.into_iter().flat_map(|far| [("since", far, &[][..]), ("until", far, &uris)]);
    for (name, time, expected) in far.chain([("since", 0, &uris[..]), ("until", 0, &[])]) {
        let came = history(t, &tag, &[(name, &time.to_string()), ("limit", "1")])?;
        in_order(&format!("the posts of `GET /v1/history` with `{name}` {time}"), expected, &came)?;
    }
    Ok(())
}

/// Every reply has 512 successors, and the first referral has 32 positions in `closer`.
fn longest_lists(t: &Rig) -> Check {
    t.client(MAX_SUCCESSORS + 1)?;
    let all: Vec<Peer> = peers(1..=MAX_SUCCESSORS + 1).into_iter().map(|who| t.peer(who)).collect();
    let key = all[MAX_CLOSER + 1].id;
    let lists = Act::edit(move |w, who, reply| {
        let own = all.iter().position(|peer| *peer == w.peer(who)).unwrap_or(0);
        let successors = [&all[own + 1..], &all[..own]].concat();
        if reply.get("at").is_none() {
            reply["successors"] = json!(successors);
        } else {
            let (mut closer, beyond): (Vec<_>, Vec<_>) =
                successors.into_iter().partition(|peer| peer.id.between(all[own].id, key));
            closer.reverse();
            closer.truncate(MAX_CLOSER);
            (reply["closer"], reply["beyond"]) = (json!(closer), json!(beyond));
        }
    });
    t.on(&[], &[Op::Lookup, Op::Neighbours], "list all other peers", lists);
    expect("the owner", P(MAX_CLOSER + 2), t.app().owner(key)?)
}

/// The route and its verifying take 127 requests. That leaves one for a node that asks itself first.
fn longest_route(t: &Rig) -> Check {
    const HOPS: usize = 95;
    const CHECKS: usize = 32;
    t.with(|w| w.parameters.successors = 4);
    t.client(3 * HOPS)?;
    let (owner, named) = (P(HOPS + 1), t.peer(P(HOPS + CHECKS)));
    let act = Act::edit(move |_, _, reply| {
        let next = reply["closer"].as_array().and_then(|closer| closer.last()).cloned();
        reply["beyond"] = if next.is_some() { json!([]) } else { json!([named]) };
        reply["closer"] = next.into_iter().collect();
    });
    t.on(&[], &[Op::Lookup], "name only their successor, and the last a far owner", act);
    let http = t.app().lookup(t.id(owner))?;
    let sent = t.seen(|seen| is_of_a_lookup(&seen.request).then_some(())).len();
    // A node that spends requests in other ways may reach its limit.
    if http.status != 200 && sent >= HOPS + CHECKS {
        return refused(&http, &[Code::Unavailable]).map(drop).citing("API-10");
    }
    let expected = format!("the owner, which {} requests find", HOPS + CHECKS);
    ensure(http.status == 200, &expected, Words(format!("after {sent} requests, {http}")))?;
    expect(
        "the owner",
        owner,
        t.who(&tagring_runner::rig::answer::<tagring_spec::local::Owner>(&http)?.owner),
    )
}

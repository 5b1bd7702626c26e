//! What a client may remember of pages, of holders and of its own answers.

use crate::contents::*;
use crate::delivery::delivered;
use crate::holders::newest_first;
use crate::outbox::{are_stored, publish, signed};
use crate::passage::Passage;
use crate::readers::complete;
use crate::records::Door;
use crate::repair::spread;
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("cache/read/follows-each-change", "HIST-5 HIST-6 HIST-8", reads_anew);
    s.add("cache/read/complete-follows-the-holders", "HIST-7 API-9", |t| {
        t.client(4)?;
        let tag = t.tag();
        spread(t, &posts(t, &tag, 1));
        for failing in [0, 1, 0, 4, 0] {
            t.behave();
            if failing > 0 {
                t.on(&peers(1..=failing), &[Op::History], "are busy", Act::Refuse(Code::Busy));
            }
            if failing == 4 {
                let http = t.app().get("history", &[("tag", tag.as_str())])?;
                refused(&http, &[Code::Unavailable]).citing("API-9")?;
            } else {
                expect("`complete`", failing == 0, complete(t, &tag)?.iter().all(|&is| is))?;
            }
        }
        Ok(())
    });
    s.add("cache/read/after-a-newcomer-and-a-split", "HIST-5 SPLIT-10", |t| {
        let mut passage = Passage::new(Door::History);
        t.client(8)?;
        let tag = t.spread_tag(Ring::Storage, 1, None);
        passage.admit(t, std::slice::from_ref(&tag))?;
        passage.bring(t, &posts(t, &tag, 1))?;
        passage.shows(t)?;
        t.decide(Ring::Storage, &tag, t.split(1, 1));
        passage.bring(t, &[t.post_in(&tag, 1, 1)])?;
        passage.shows(t).citing("SPLIT-10")?;
        let newcomer =
            t.extra(Some((t.with(|w| w.address_at(Ring::Storage.key(&tag).slot() + 1)), 0)));
        t.list(newcomer);
        t.plant(&[newcomer], &passage.brought.clone());
        t.plant(&[newcomer], std::slice::from_ref(passage.brought.push_mut(t.post_in(&tag, 1, 0))));
        // It may go by the lookups of its last round.
        t.rounds(2)?;
        passage.shows(t)
    });
    s.add("cache/lookup/the-other-ring", "LOOK-5 API-10", |t| {
        t.lay_out(13);
        part_the_rings(t, 13);
        t.start(&[], &[P(1)])?;
        let key = t.id(P(7));
        for ring in [Ring::Relay, Ring::Storage, Ring::Relay] {
            let http =
                t.app().get("lookup", &[("ring", ring.as_str()), ("key", &key.to_string())])?;
            let owner = tagring_runner::rig::answer::<tagring_spec::local::Owner>(&http)?.owner;
            let expected = t.with(|w| w.who(&w.clockwise(ring, key)[0]));
            expect(&format!("the owner on {ring}"), expected, t.who(&owner))?;
        }
        Ok(())
    });
    s.add("cache/catch-up/another-tag", "SUB-7", |t| {
        let mut passage = Passage::open(t, Door::Changes, 1)?;
        let tags = [passage.tag(t)?, passage.tag(t)?];
        // The holder's cursor for the second tag lies past the first tag's post.
        let both = tags.each_ref().map(|tag| t.post(tag, t.now()));
        t.rounds(10)?;
        t.plant(&[P(1)], &both);
        for post in both.rchunks(1) {
            passage.brought.extend_from_slice(&both);
            gap(t, &post[0].tag)?;
            soon_none(t, 10, "records without an event", || {
                Ok(beyond(&events_of(post), &events(t)?))
            })?;
        }
        passage.shows(t)
    })
    .tick();
    s.add("cache/api/follows-each-call", "API-5 API-6 API-7 API-11", answers_anew);
}

fn reads_anew(t: &Rig) -> Check {
    t.client(4)?;
    let (tags, now) = ([t.tag(), t.tag()], t.now());
    let first = [(0, 30), (0, 20), (1, 15), (0, 10)].map(|(n, age)| t.post(&tags[n], now - age));
    let changes = [
        first.to_vec(),
        vec![t.post(&tags[0], now - 25)],
        vec![t.revoke(&first[1], now - 1)],
        vec![t.reissue(&first[1], now)],
    ];
    let (middle, mut all) = (now - 20, Vec::new());
    for change in [Vec::new()].into_iter().chain(changes) {
        spread(t, &change);
        all.extend(change);
        for (tag, name, value) in [
            (0, "limit", 100),
            (1, "limit", 100),
            (0, "limit", 1),
            (0, "since", middle),
            (0, "until", middle),
        ] {
            let mut expected = newest_first(&under(&tags[tag], &newest(&all)));
            expected.retain(|post| match name {
                _ if uri_of(post).is_empty() => false,
                "since" => post.version >= value,
                "until" => post.version < value,
                _ => true,
            });
            let came = history(t, &tags[tag], &[(name, &value.to_string())])?;
            let what =
                format!("the posts of `GET /v1/history` for #{} with `{name}` {value}", tags[tag]);
            in_order(&what, &expected.iter().map(uri_of).collect::<Vec<_>>(), &came)?;
        }
    }
    Ok(())
}

fn answers_anew(t: &Rig) -> Check {
    t.client(4)?;
    let (tag, uri) = (t.tag(), t.uri(Node).to_string());
    refused(&t.app().get("posts", &[("uri", &uri)])?, &[Code::UnknownPost])?;
    publish(t, &tag)?;
    for retracts in [false, true, false] {
        let listings = match retracts {
            true => t.app().retract(&uri, &[])?,
            false => t.app().publish(&uri, &[tag.as_str()])?,
        };
        let records = signed(t, &uri, &listings);
        let kinds: Vec<&str> = records.iter().map(|record| record.statement.kind()).collect();
        same("the kinds in the answer", &[if retracts { "retraction" } else { "post" }], &kinds)
            .citing(if retracts { "API-4" } else { "API-2" })?;
        are_stored(t, &uri, &records, 4)?;
    }
    let (_, start) = events_after(t, "now")?;
    let mut made = Vec::new();
    for is_followed in [false, true, false, true] {
        t.app().follow(if is_followed { "subscribe" } else { "unsubscribe" }, &[tag.as_str()])?;
        let what = "how many tags `GET /v1/subscriptions` lists";
        expect(what, usize::from(is_followed), t.app().subscriptions()?.len()).citing("API-6")?;
        let post = [t.post(&tag, t.now())];
        if is_followed {
            delivered(t, &post)?;
            made.push(event_of(&post[0]));
        } else {
            results_are(Op::Deliver, &post, &[Refused(Code::NotSubscribed)], &t.deliver(&post)?)
                .citing("SUB-6")?;
        }
        in_order("the events after one cursor", &made, &events_after(t, &start)?.0)
            .citing("API-7")?;
    }
    Ok(())
}

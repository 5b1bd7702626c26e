//! Two calls of the application that ask nearly the same, of which the first is held up.

use tagring_spec::local::{Events, HistoryPage, Owner};

use crate::contents::*;
use crate::delivery::delivered;
use crate::repair::spread;
use crate::support::*;
use tagring_runner::rig::{Point, answer};
use tagring_runner::world::Http;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for point in [Point::LOOKUP, Point::first("a-page", &[Op::History])] {
        for (name, requirements) in [
            ("another-tag", "HIST-5"),
            ("another-since", "HIST-8"),
            ("another-until", "HIST-8"),
            ("a-retraction", "HIST-6"),
        ] {
            let id = format!("overlap/read/at-{}/{name}", point.name);
            s.add(id, requirements, move |t| reads_apart(t, point, name)).tick();
        }
    }
    let verifying = Point::first("the-owner", &[Op::Neighbours]);
    for point in [Point::LOOKUP, verifying] {
        for name in ["another-key", "the-other-ring"] {
            let id = format!("overlap/lookup/at-{}/{name}", point.name);
            s.add(id, "LOOK-5 API-10", move |t| looks_up_apart(t, point, name)).tick();
        }
    }
    s.add("overlap/events/while-calls-are-held", "API-7 MSG-7", |t| {
        let all = posts(t, &follower(t)?, 3);
        let (_, start) = events_after(t, "now")?;
        let wait = || t.begin(t.app().call("events", &[("after", &start), ("wait_ms", "1000")]));
        let waiting = [wait(), wait()];
        t.overtakes(&waiting[1])?;
        all.chunks(1).try_for_each(|post| delivered(t, post))?;
        for pending in waiting {
            let page: Events = answer(&t.outcome(pending)?)?;
            let mut came = page.events.iter().map(name_of).collect::<Check<Vec<_>>>()?;
            came.extend(events_after(t, &page.cursor)?.0);
            in_order("the events in a held call and after its cursor", &events_of(&all), &came)?;
        }
        Ok(())
    });
}

/// The URIs on a first page and on those that follow it.
fn uris(t: &Rig, http: &Http, tag: &Tag, query: &[(&str, &str)]) -> Check<Vec<String>> {
    let page: HistoryPage = answer(http)?;
    let mut uris: Vec<String> = page.posts.iter().map(|post| post.uri.to_string()).collect();
    if let Some(next) = &page.next {
        uris.extend(history(t, tag, &[query, &[("cursor", next)]].concat())?);
    }
    Ok(uris)
}

fn reads_apart(t: &Rig, point: Point, name: &str) -> Check {
    t.client(7)?;
    let tags = [t.tag(), t.tag()];
    let (all, others) = (posts(t, &tags[0], 3), posts(t, &tags[1], 2));
    spread(t, &[&all[..], &others].concat());
    let middle = all[1].version.to_string();
    let (tag, query, expected) = match name {
        "another-tag" => (&tags[1], Vec::new(), &others[..]),
        "another-since" => (&tags[0], vec![("since", &*middle)], &all[1..]),
        "another-until" => (&tags[0], vec![("until", &*middle)], &all[..1]),
        _ => (&tags[0], Vec::new(), &all[1..]),
    };
    t.idle()?;
    t.hold(point, Act::Ideal);
    let slow = t.begin(t.app().call("history", &[("tag", tags[0].as_str())]));
    t.waits(&slow)?;
    let retracts = name == "a-retraction";
    if retracts {
        t.briefly(|| t.asked(|request| request.operation() == Op::History).len() == 4)?;
        spread(t, &[t.revoke(&all[0], t.now())]);
    }
    let fast = t.begin(t.app().call("history", &[&[("tag", tag.as_str())], &query[..]].concat()));
    t.overtakes(&fast)?;
    t.release();
    let newest_first = |posts: &[Record]| posts.iter().rev().map(uri_of).collect::<Vec<_>>();
    let mut first = uris(t, &t.outcome(slow)?, &tags[0], &[])?;
    let second = uris(t, &t.outcome(fast)?, tag, &query)?;
    in_order("the posts of the second `GET /v1/history`", &newest_first(expected), &second)?;
    // The first call may or may not have met the retraction.
    let kept = &all[usize::from(retracts)..];
    first.retain(|uri| !retracts || *uri != uri_of(&all[0]));
    in_order("the posts of the first `GET /v1/history`", &newest_first(kept), &first)
        .citing("HIST-5")
}

fn looks_up_apart(t: &Rig, point: Point, name: &str) -> Check {
    t.lay_out(13);
    part_the_rings(t, 13);
    t.start(&[], &[P(1)])?;
    let key = t.id(P(7));
    let questions = match name {
        "another-key" => [(Ring::Relay, key), (Ring::Relay, key + Id::ONE)],
        _ => [(Ring::Relay, key), (Ring::Storage, key)],
    };
    let owner_of = |ring, key| t.with(|w| w.who(&w.clockwise(ring, key)[0]));
    t.idle()?;
    t.hold(point, Act::Ideal);
    let [slow, fast] = questions.map(|(ring, key)| {
        t.app().call("lookup", &[("ring", ring.as_str()), ("key", &key.to_string())])
    });
    let race = t.race(slow, fast)?;
    for ((ring, key), http) in questions.into_iter().zip([race.slow, race.fast]) {
        let came = t.who(&answer::<Owner>(&http)?.owner);
        expect(&format!("the owner of {key:.8} on {ring}"), owner_of(ring, key), came)?;
    }
    Ok(())
}

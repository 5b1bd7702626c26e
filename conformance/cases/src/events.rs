//! The local API: reading events.

use super::delivery::delivered;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("events/oldest-first-from-each-cursor", "API-7", |t| {
        let mut all = posts(t, &follower(t)?, 12);
        all.reverse();
        all.chunks(1).try_for_each(|post| delivered(t, post))?;
        expect("the events", events_of(&all), events(t)?)?;
        for (index, event) in t.app().events()?.iter().enumerate() {
            let next = all.get(index + 1).map(|post| post.version);
            expect(
                "the next event's version",
                Vec::from_iter(next),
                versions(t, &[("after", &event.cursor), ("limit", "1")])?,
            )?;
        }
        Ok(())
    });
    s.add("events/keeps-to-the-limit", "API-7", |t| {
        let all = posts(t, &follower(t)?, 130);
        delivered(t, &all)?;
        for (query, limit) in [(&[][..], 100), (&[("limit", "3")], 3), (&[("limit", "256")], 256)] {
            let length = versions(t, query)?.len();
            ensure((1..=limit).contains(&length), &format!("1 to {limit} events"), length)?;
        }
        expect("the events over all pages", sorted(events_of(&all)), sorted(events(t)?))
    });
    for (name, earlier, restarts) in
        [("at-the-start", 0, false), ("later", 2, false), ("across-a-crash", 2, true)]
    {
        s.add(format!("events/after-now-{name}"), "API-7", move |t| {
            let all = posts(t, &follower(t)?, earlier + 1);
            let (old, new) = all.split_at(earlier as usize);
            old.chunks(1).try_for_each(|post| delivered(t, post))?;
            let page = t.app().events_page(&[("after", "now")])?;
            expect("the events", Vec::new(), page.events)?;
            let page = t.app().events_page(&[("after", &page.cursor), ("wait_ms", "20")])?;
            expect("the events", Vec::new(), page.events)?;
            if restarts {
                t.restart()?;
            }
            delivered(t, new)?;
            expect(
                "the versions",
                vec![new[0].version],
                versions(t, &[("after", &page.cursor), ("wait_ms", "30000")])?,
            )
        });
    }
    s.add("events/kept-for-30-days", "API-7", |t| {
        let post = [t.post(&follower(t)?, t.now())];
        // The event has to outlast its post.
        t.jump_to(t.now() + POST_LIFETIME - HOUR)?;
        delivered(t, &post)?;
        t.app().follow("unsubscribe", &[post[0].tag.as_str()])?;
        t.jump_to(t.now() + 30 * DAY - 1 - CLEAN_UP * t.with(|w| w.parameters.round_ms))?;
        t.rounds(CLEAN_UP)?;
        expect("the events", events_of(&post), events(t)?)
    })
    .tick();
    s.add("events/refuses-a-foreign-cursor", "API-8", |t| {
        delivered(t, &posts(t, &follower(t)?, 1))?;
        ["not a cursor ' é".to_owned(), "9".repeat(40)].iter().try_for_each(|after| {
            refused(&t.app().get("events", &[("after", after)])?, &[Code::BadCursor]).map(drop)
        })
    });
    s.add("events/takes-numbers-at-their-limits", "API-7", |t| {
        delivered(t, &posts(t, &follower(t)?, 1))?;
        [("limit", "1"), ("limit", "256"), ("wait_ms", "0"), ("wait_ms", "30000")]
            .into_iter()
            .try_for_each(|pair| expect("the number of events", 1, versions(t, &[pair])?.len()))
    });
    s.add("events/refuses-numbers-out-of-range", "MSG-2", |t| {
        delivered(t, &posts(t, &follower(t)?, 1))?;
        [
            ("limit", "0"),
            ("limit", "257"),
            ("limit", "1.5"),
            ("wait_ms", "30001"),
            ("wait_ms", "-1"),
        ]
        .into_iter()
        .try_for_each(|pair| {
            refused(&t.app().get("events", &[pair])?, &[Code::Malformed]).map(drop)
        })
    });
}

fn versions(t: &Rig, query: &[(&str, &str)]) -> Check<Vec<Millis>> {
    Ok(t.app().events_page(query)?.events.iter().map(|event| event.version).collect())
}

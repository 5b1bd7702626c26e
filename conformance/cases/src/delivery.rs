//! The subscriber: what `deliver` makes an event of.

use tagring_spec::local::Kind;

use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("deliver/makes-an-event", "SUB-4 API-7", |t| {
        let post = t.post(&follower(t)?, t.now());
        delivered(t, std::slice::from_ref(&post))?;
        let fields = |e: tagring_spec::local::Event| {
            (
                e.event,
                e.tag,
                e.uri.map(|uri| uri.to_string()),
                Some(e.uri_hash),
                e.version,
                e.origin,
            )
        };
        let (uri, hash) = (Some(uri_of(&post)), post.statement.uri_hash());
        let expected = vec![(
            Kind::Post,
            post.tag.clone(),
            uri,
            hash,
            post.version,
            post.origin.domain.clone(),
        )];
        expect("the events", expected, t.app().events()?.into_iter().map(fields).collect())
    });
    s.add("deliver/older-than-the-subscription", "SUB-4", |t| {
        let post = [t.post(&follower(t)?, t.now() - CLOCK_SKEW / 2)];
        delivered(t, &post)?;
        t.throughout(2, "the events", events_of(&post), || events(t))
    });
    type Since = fn(&Rig, &Tag) -> Check<Millis>;
    let subscriptions: [(&str, Since); 3] = [
        ("the-subscription", |t, _| Ok(t.now())),
        ("a-subscription-that-was-renewed", |t, tag| {
            let since = t.now();
            t.jump_to(since + LEASE - HOUR)?;
            t.rounds(2)?;
            t.app().subscribe(tag)?;
            t.restart().map(|()| since)
        }),
        ("subscribing-anew", |t, tag| {
            t.app().follow("unsubscribe", &[tag.as_str()])?;
            t.jump_to(t.now() + 3 * HOUR)?;
            t.app().subscribe(tag).map(|()| t.now())
        }),
    ];
    for (name, subscribed) in subscriptions {
        s.add(format!("deliver/no-event-from-long-before-{name}"), "SUB-9 SUB-4", move |t| {
            let tag = follower(t)?;
            let first = subscribed(t, &tag)? - CLOCK_SKEW;
            let (early, in_time) = (t.post(&tag, first - 1), t.post(&tag, first));
            let old = [early, t.post(&tag, first - HOUR), t.revoke(&t.post(&tag, 0), first - 1)];
            expect("the results", vec![Taken; 3], t.deliver(&old)?)?;
            t.throughout(1, "the events", Vec::new(), || events(t))?;
            delivered(t, std::slice::from_ref(&in_time))?;
            expect("the events", vec![event_of(&in_time)], events(t)?).citing("SUB-4")
        })
        .tick();
    }
    s.add("deliver/event-survives-a-crash", "SUB-4", |t| {
        let batch = posts(t, &follower(t)?, 3);
        delivered(t, &batch)?;
        t.restart()?;
        expect("the events", sorted(events_of(&batch)), sorted(events(t)?))
    });
    s.add("deliver/one-uri-under-two-tags", "SUB-4 REC-2", |t| {
        let (first, second) = (t.post(&follower(t)?, t.now()), t.tag());
        t.app().subscribe(&second)?;
        delivered(
            t,
            &[first.clone(), t.sign(Author, first.statement.clone(), &second, first.version)],
        )?;
        let tags = t.app().events()?.into_iter().map(|event| event.tag).collect();
        expect("the events' tags", sorted(vec![first.tag.clone(), second]), sorted(tags))
    });
    type Between = fn(&Rig, &Tag) -> Check;
    let pauses: [(&str, Between); 3] = [
        ("after-a-crash", |t, _| t.restart()),
        ("after-subscribing-anew", |t, tag| {
            t.app().follow("unsubscribe", &[tag.as_str()])?;
            t.round()?;
            t.app().subscribe(tag)
        }),
        ("after-months", |t, _| t.jump_to(t.now() + 300 * DAY).and_then(|()| t.rounds(CLEAN_UP))),
    ];
    for (name, pause) in pauses {
        let case = s.add(format!("deliver/no-second-event-{name}"), "SUB-5", move |t| {
            let tag = follower(t)?;
            let (post, retracted) = (t.post(&tag, t.now()), t.post(&tag, t.now()));
            let first = [post.clone(), t.revoke(&retracted, retracted.version + 1)];
            delivered(t, &[&first[..], &first[..]].concat())?;
            expect("the events", sorted(events_of(&first)), sorted(events(t)?))?;
            pause(t, &tag)?;
            let cursor = t.app().events_page(&[("after", "now")])?.cursor;
            delivered(t, &[&first[..], &[retracted]].concat())?;
            expect("the new events", Vec::new(), t.app().events_page(&[("after", &cursor)])?.events)
        });
        case.needs_tick = name == "after-months";
    }
    s.add("deliver/retraction-names-the-post-it-supersedes", "SUB-4 API-7", |t| {
        let tag = follower(t)?;
        let (known, unknown) = (t.post(&tag, t.now()), t.post(&tag, t.now()));
        let later = known.version.max(unknown.version) + 1;
        for record in [known.clone(), t.revoke(&known, later), t.revoke(&unknown, later)] {
            delivered(t, &[record])?;
        }
        let uri = Some(uri_of(&known));
        let expected =
            vec![(Kind::Post, uri.clone()), (Kind::Retraction, uri), (Kind::Retraction, None)];
        let events = t.app().events()?.into_iter();
        expect(
            "the events",
            expected,
            events.map(|e| (e.event, e.uri.map(|uri| uri.to_string()))).collect(),
        )
    });
    for (name, requirements, text) in [
        ("another-tag", "SUB-6", "tea"),
        ("a-former-tag", "SUB-6 API-6", "former"),
        ("another-spelling", "TAG-3 SUB-6", "Café"),
    ] {
        s.add(format!("deliver/refuses-{name}"), requirements, move |t| {
            t.client(4)?;
            t.app().follow("subscribe", &["cafe", "former"])?;
            t.app().follow("unsubscribe", &["former"])?;
            let batch = [text, "cafe"].map(|tag| t.post(&parsed(tag), t.now()));
            expect("the results", vec![Refused(Code::NotSubscribed), Taken], t.deliver(&batch)?)?;
            expect("the events", events_of(&batch[1..]), events(t)?)
        });
    }
    s.add("deliver/refused-record-is-new-later", "SUB-4 SUB-6", |t| {
        t.client(4)?;
        let post = [t.post(&t.tag(), t.now())];
        expect("the results", vec![Refused(Code::NotSubscribed)], t.deliver(&post)?)
            .citing("SUB-6")?;
        t.app().subscribe(&post[0].tag)?;
        delivered(t, &post)?;
        expect("the events", events_of(&post), events(t)?)
    });
}

/// Delivers records, which the node must take.
pub(super) fn delivered(t: &Rig, records: &[Record]) -> Check {
    expect("the results", vec![Taken; records.len()], t.deliver(records)?).citing("SUB-4")
}

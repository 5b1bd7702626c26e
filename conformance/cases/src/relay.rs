//! The relay: taking posts, and passing them on to holders and subscribers.

use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Relay]);
    taking(s);
    storing(s);
    delivering(s);
    leases(s);
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("relay/stores-at-itself", "RELAY-3", |t| {
        t.member(3)?;
        let post = relayed(t, &t.tag())?;
        t.within(1, "the node holds the post", true, || t.holds(&post))
    });
    s.needs(&[Profile::Relay, Profile::Client]);
    s.add("relay/delivers-to-itself", "RELAY-4 SUB-1", |t| {
        t.member(3)?;
        t.on(&[], &[Op::Changes], "fail", Act::Refuse(Code::Busy));
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        t.within(3, "the subscriptions", vec![(tag.to_string(), true)], || t.app().subscriptions())
            .citing("SUB-1")?;
        let post = relayed(t, &tag)?;
        t.within(1, "the events", vec![event_of(&post)], || events(t))
    });
}

/// Publishes a new post, which the node must take.
pub(super) fn relayed(t: &Rig, tag: &Tag) -> Check<Record> {
    let post = t.post(tag, t.now());
    expect("the results", vec![Taken], t.publish(std::slice::from_ref(&post))?)
        .citing("RELAY-1")?;
    Ok(post)
}

/// Gives the node subscriptions of new clients.
pub(super) fn subscribers(t: &Rig, tag: &Tag, count: usize) -> Check<(Vec<Who>, Vec<Record>)> {
    let leases: Vec<Record> = (0..count).map(|_| t.record(tag, t.now())).collect();
    t.give(&leases)?;
    Ok((leases.iter().map(|lease| t.origin(lease)).collect(), leases))
}

/// Checks that a record reaches exactly these subscribers.
pub(super) fn reaches(t: &Rig, record: &Record, subscribers: &[Who]) -> Check {
    let missed = || {
        Ok(subscribers
            .iter()
            .filter(|who| !t.recipients(Op::Deliver, record).contains(who))
            .collect())
    };
    t.within(1, "the subscribers without a delivery", Vec::new(), missed).citing("RELAY-4")?;
    if t.ticks() { t.idle() } else { t.rounds(2) }?;
    expect("those that get a delivery", subscribers, &t.recipients(Op::Deliver, record))
        .citing("RELAY-5")
}

fn is_stored(t: &Rig, record: &Record) -> Check {
    let holders = t.other_holders(Ring::Storage, &record.tag);
    t.within(1, "the peers that get a `store`", holders, || Ok(t.recipients(Op::Store, record)))
}

fn goes_nowhere(t: &Rig, record: &Record) -> Check {
    t.throughout(2, "the peers that get the record", NOBODY, || {
        Ok(t.asked(|r| r.records().contains(record)))
    })
}

fn taking(s: &mut Cases) {
    s.add("relay/each-of-the-four-takes-posts", "RELAY-1 RELAY-4", |t| {
        t.member(9)?;
        (0..4).try_for_each(|q| {
            let tag = t.tag_where(|tag| t.holders(Ring::Relay, tag)[q] == Node);
            let (audience, _) = subscribers(t, &tag, 1)?;
            reaches(t, &relayed(t, &tag)?, &audience)
        })
    });
    s.add("relay/refuses-a-tag-of-other-relays", "RELAY-1 RELAY-2", |t| {
        t.member(7)?;
        let batch = [t.foreign_tag(), t.held_tag()].map(|tag| t.post(&tag, t.now()));
        expect("the results", vec![Refused(Code::NotHolder), Taken], t.publish(&batch)?)?;
        goes_nowhere(t, &batch[0]).citing("RELAY-2")
    });
    s.add("relay/refuses-anothers-record", "RELAY-2", |t| {
        t.member(3)?;
        let tag = t.tag();
        subscribers(t, &tag, 1)?;
        let records = vec![t.post(&tag, t.now())];
        let results =
            t.results(Visitor, wire::Publish { level: 0, records: records.clone(), nonce: None })?;
        expect("the results", vec![Refused(Code::WrongOrigin)], results)?;
        goes_nowhere(t, &records[0])
    });
    s.add("relay/takes-a-post-again", "RELAY-1 RELAY-3", |t| {
        t.member(3)?;
        let post = relayed(t, &t.tag())?;
        t.round()?;
        expect("the results", vec![Taken], t.publish(&[post])?)
    });
}

fn storing(s: &mut Cases) {
    s.add("relay/stores-at-each-holder", "RELAY-3 PLACE-1", |t| {
        t.lay_out(13);
        part_the_rings(t, 13);
        t.join(&[P(1)])?;
        let post = t.post(&t.held_tag(), t.now());
        let batch =
            [t.post(&t.held_tag(), t.now()), t.revoke(&post, t.now()), t.post(&post.tag, t.now())];
        expect("the results", vec![Taken; 3], t.publish(&batch)?).citing("RELAY-1")?;
        batch.iter().try_for_each(|record| is_stored(t, record))
    });
    s.add("relay/stores-on-distinct-nets", "PLACE-2 RELAY-3", |t| {
        t.lay_out_from(FIXED, 7);
        crowd(t, P(3));
        t.join(&[P(1)])?;
        let fits = |tag: &Tag| {
            t.holders(Ring::Relay, tag).contains(&Node) && lands_on_one_net(t, Ring::Storage, tag)
        };
        is_stored(t, &relayed(t, &t.tag_where(fits))?)
    });
    s.add("relay/stores-past-a-failing-holder", "RELAY-3 RELAY-1", |t| {
        t.member(7)?;
        let tag = t.held_tag();
        let holders = t.holders(Ring::Storage, &tag);
        t.on(&holders[..1], ACKS, "hang up", Act::HangUp);
        let post = relayed(t, &tag)?;
        t.within(1, &format!("each of {holders:?} gets a `store`"), true, || {
            Ok(holders.iter().all(|holder| t.recipients(Op::Store, &post).contains(holder)))
        })
    });
}

fn delivering(s: &mut Cases) {
    s.add("relay/delivers-to-every-subscriber", "RELAY-4", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (audience, _) = subscribers(t, &tag, 40)?;
        reaches(t, &relayed(t, &tag)?, &audience)
    });
    s.add("relay/delivers-retractions", "RELAY-4", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (audience, _) = subscribers(t, &tag, 2)?;
        let retraction = t.revoke(&t.post(&tag, 0), t.now());
        t.publish(std::slice::from_ref(&retraction))?;
        reaches(t, &retraction, &audience)
    });
    for (name, requirements, texts) in [
        ("keeps-tags-apart", "RELAY-5 RELAY-4", ["tea", "teapot"]),
        ("does-not-normalise-tags", "TAG-3 RELAY-5", ["Café", "cafe"]),
    ] {
        s.add(format!("relay/{name}"), requirements, move |t| {
            t.member(3)?;
            let tags: [Tag; 2] = texts.map(parsed);
            let audiences = [subscribers(t, &tags[0], 1)?.0, subscribers(t, &tags[1], 2)?.0];
            let batch = tags.map(|tag| t.post(&tag, t.now()));
            t.publish(&batch)?;
            batch.iter().zip(audiences).try_for_each(|(post, audience)| reaches(t, post, &audience))
        });
    }
    type Fault = fn(&Rig, &[Who]);
    let faults: [(&str, Fault); 4] = [
        ("subscribers-fail", |t, audience| {
            t.on(&[audience[0], audience[3]], &[Op::Deliver], "hang up", Act::HangUp);
            t.on(
                &audience[1..2],
                &[Op::Deliver],
                "follow nothing",
                Act::Each(Refused(Code::NotSubscribed)),
            );
        }),
        ("holders-fail", |t, _| t.on(&[], &[Op::Store], "fail", Act::Refuse(Code::Unavailable))),
        ("holders-are-slow", |t, _| t.on(&[], &[Op::Store], "take 50 ms", Act::Ideal.after(50))),
        ("the-storage-ring-is-out-of-reach", |t, _| {
            t.rule("lookups on the storage ring fail", Act::Refuse(Code::NotMember), |_, request| {
                matches!(request, Request::Lookup(lookup) if lookup.ring == Ring::Storage)
            });
        }),
    ];
    for (name, fault) in faults {
        s.add(format!("relay/delivers-although-{name}"), "RELAY-4 RELAY-1", move |t| {
            t.member(3)?;
            let tag = t.tag();
            let (audience, _) = subscribers(t, &tag, 5)?;
            fault(t, &audience);
            // The second post shows that one failure has cost nobody their subscription.
            (0..2).try_for_each(|_| reaches(t, &relayed(t, &tag)?, &audience))
        });
    }
    s.add("relay/delivers-after-a-crash", "RELAY-4 STORE-3", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (audience, _) = subscribers(t, &tag, 2)?;
        t.restart_as_member()?;
        reaches(t, &relayed(t, &tag)?, &audience)
    });
}

fn leases(s: &mut Cases) {
    s.add("relay/obeys-the-newest-record", "RELAY-5 RELAY-4", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (audience, leases) = subscribers(t, &tag, 3)?;
        let later = |n: usize, by| leases[n].version + by;
        t.give(&[t.revoke(&leases[0], later(0, 1)), t.revoke(&leases[1], later(1, 1))])?;
        t.give(&[leases[0].clone(), t.reissue(&leases[1], later(1, 2))])?;
        reaches(t, &relayed(t, &tag)?, &audience[1..])
    });
    for (name, restarts) in [("lease-ends", false), ("lease-ends-after-a-restart", true)] {
        s.add(format!("relay/{name}"), "RELAY-5 REC-5 RELAY-4", move |t| {
            t.member(3)?;
            let tag = t.tag();
            let (audience, leases) = subscribers(t, &tag, 2)?;
            if restarts {
                t.restart_as_member()?;
            }
            t.jump_to(leases[0].version + LEASE - 3 * t.with(|w| w.parameters.round_ms))?;
            t.give(&[t.reissue(&leases[1], t.now())])?;
            t.round()?;
            reaches(t, &relayed(t, &tag)?, &audience)?;
            t.jump_to(leases[0].version + LEASE)?;
            reaches(t, &relayed(t, &tag)?, &audience[1..])?;
            t.note("the clean-up of the old leases must spare the renewed one");
            t.rounds(CLEAN_UP)?;
            reaches(t, &relayed(t, &tag)?, &audience[1..])
        })
        .tick();
    }
}

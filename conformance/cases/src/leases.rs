//! The subscriber's own records: subscribing, renewing and unsubscribing.

use super::outbox::sent;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    subscribing(s);
    renewing(s);
    unsubscribing(s);
}

/// The kind and version of the node's record for a tag at each of the tag's relays.
fn at_relays(t: &Rig, tag: &Tag) -> Vec<Option<(&'static str, Millis)>> {
    let held = |relay| {
        t.with(|w| {
            let record =
                w.party(relay).store.records().find(|r| r.tag == *tag && r.ring() == Ring::Relay);
            record.map(|record| (record.statement.kind(), record.version))
        })
    };
    t.holders(Ring::Relay, tag).into_iter().map(held).collect()
}

/// Waits until each relay has a record of this kind, with a version of at least `since`.
pub(super) fn relays_get(t: &Rig, rounds: u64, tag: &Tag, kind: &str, since: Millis) -> Check {
    t.within(rounds, &format!("which relays have a new {kind}"), vec![true; 4], || {
        let fits = |held: Option<(&str, Millis)>| {
            held.is_some_and(|held| held.0 == kind && held.1 >= since)
        };
        Ok(at_relays(t, tag).into_iter().map(fits).collect())
    })
}

pub(super) fn in_force(t: &Rig) -> Check<Vec<bool>> {
    Ok(t.app().subscriptions()?.into_iter().map(|(_, in_force)| in_force).collect())
}

/// Starts a client whose subscription is in force, and gives its tag and version.
fn leased(t: &Rig) -> Check<(Tag, Millis)> {
    let tag = follower(t)?;
    relays_get(t, 2, &tag, "subscription", 0).citing("SUB-1")?;
    t.within(1, "in_force", vec![true], || in_force(t)).citing("API-6")?;
    let version = at_relays(t, &tag)[0].map_or(0, |(_, version)| version);
    Ok((tag, version))
}

fn subscribing(s: &mut Cases) {
    s.add("subscribe/reaches-each-relay", "SUB-1 API-6 PLACE-2", |t| {
        t.lay_out(13);
        part_the_rings(t, 13);
        t.start(&[], &[P(1)])?;
        let (tags, now) = ([t.tag(), t.tag()], t.now());
        t.app().follow("subscribe", &tags.each_ref().map(Tag::as_str))?;
        tags.iter().try_for_each(|tag| relays_get(t, 2, tag, "subscription", now))?;
        t.within(1, "in_force", vec![true; 2], || in_force(t)).citing("API-6")
    });
    s.add("subscribe/keeps-trying-a-failing-relay", "SUB-1 API-6", |t| {
        t.client(4)?;
        t.on(&[P(2)], ACKS, "are busy", Act::Refuse(Code::Busy));
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        t.within(2, "the relays that have it", 3, || {
            Ok(at_relays(t, &tag).iter().flatten().count())
        })?;
        // Passing p2 over leaves a ring of three hosts, in which all relays have acknowledged.
        t.rounds(3)?;
        t.behave();
        t.within(64, "in_force", vec![true], || in_force(t))
    });
    s.add("subscribe/not-in-force-until-acknowledged", "API-6 SUB-1", |t| {
        t.client(9)?;
        let tag = t.tag();
        t.on(&[], ACKS, "refuse the record", Act::Each(Refused(Code::Busy)));
        t.on(&t.holders(Ring::Relay, &tag)[..3], ACKS, "answer", Act::Ideal);
        t.app().subscribe(&tag)?;
        t.throughout(5, "in_force", vec![false], || in_force(t))?;
        t.behave();
        t.within(64, "in_force", vec![true], || in_force(t)).citing("SUB-1")
    });
    s.add("subscribe/in-force-on-a-small-ring", "API-6 SUB-1", |t| {
        t.client(2)?;
        t.app().subscribe(&t.tag())?;
        t.within(3, "in_force", vec![true], || in_force(t))
    });
    s.add("subscribe/in-force-with-no-host-to-stand-in", "API-6 SUB-1", |t| {
        t.client(4)?;
        t.on(&[], ACKS, "fail", Act::Refuse(Code::Unavailable));
        t.app().subscribe(&t.tag())?;
        t.throughout(3, "in_force while no relay remains", vec![false], || in_force(t))?;
        t.on(&peers(1..=3), ACKS, "answer", Act::Ideal);
        t.within(64, "in_force", vec![true], || in_force(t))
    });
    s.add("subscribe/survives-a-crash", "SUB-1 API-6", |t| {
        t.client(5)?;
        t.down(&peers(1..=5));
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        t.restart()?;
        expect("the subscriptions", vec![(tag.to_string(), false)], t.app().subscriptions()?)
            .citing("API-6")?;
        t.up(&peers(1..=5));
        relays_get(t, 64, &tag, "subscription", 0)
    });
    s.add("subscribe/again-changes-nothing", "API-6", |t| {
        let (tag, _) = leased(t)?;
        let before = at_relays(t, &tag);
        t.round()?;
        t.app().subscribe(&tag)?;
        t.throughout(2, "in_force, and the relays' records", (vec![true], before), || {
            Ok((in_force(t)?, at_relays(t, &tag)))
        })
    });
}

fn renewing(s: &mut Cases) {
    for (name, restarts) in [("in-time", false), ("after-a-restart", true)] {
        s.add(format!("renew/{name}"), "SUB-2 API-6", move |t| {
            let (tag, mut version) = leased(t)?;
            for _ in 0..3 {
                if restarts {
                    t.restart()?;
                }
                t.jump_to(version + LEASE / 4 * 3)?;
                expect("in_force", vec![true], in_force(t)?).citing("API-6")?;
                relays_get(t, 2, &tag, "subscription", version + 1)?;
                version = at_relays(t, &tag)[0].map_or(0, |(_, version)| version);
            }
            Ok(())
        })
        .tick();
    }
    s.add("renew/after-a-year-away", "SUB-2 REC-5", |t| {
        let (tag, version) = leased(t)?;
        t.crash(Node);
        t.with(|w| (w.clock, w.idle_at) = (Some(version + POST_LIFETIME), version + POST_LIFETIME));
        t.restart()?;
        relays_get(t, 2, &tag, "subscription", version + POST_LIFETIME)
    })
    .tick();
    s.add("renew/in-force-until-the-lease-ends", "API-6 SUB-2", |t| {
        let (tag, version) = leased(t)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.jump_to(version + LEASE / 4 * 3)?;
        t.throughout(3, "in_force", vec![true], || in_force(t))?;
        t.jump_to(version + LEASE - 1)?;
        expect("in_force in the lease's last millisecond", vec![true], in_force(t)?)?;
        t.jump_to(version + LEASE)?;
        expect("in_force at its end", vec![false], in_force(t)?)?;
        t.behave();
        relays_get(t, 64, &tag, "subscription", version + 1).citing("SUB-2")?;
        t.within(1, "in_force", vec![true], || in_force(t))
    })
    .tick();
}

fn unsubscribing(s: &mut Cases) {
    s.add("unsubscribe/reaches-each-relay", "SUB-3 REC-9", |t| {
        let (tag, version) = leased(t)?;
        expect(
            "the tags followed",
            Vec::<String>::new(),
            t.app().follow("unsubscribe", &[tag.as_str()])?,
        )
        .citing("API-6")?;
        relays_get(t, 2, &tag, "unsubscription", version + 1)
    });
    s.add("unsubscribe/survives-a-crash", "SUB-3 API-6", |t| {
        let (tag, version) = leased(t)?;
        t.down(&peers(1..=5));
        t.app().follow("unsubscribe", &[tag.as_str()])?;
        t.restart()?;
        expect("the subscriptions", Vec::new(), t.app().subscriptions()?).citing("API-6")?;
        t.up(&peers(1..=5));
        relays_get(t, 64, &tag, "unsubscription", version + 1)
    });
    s.add("unsubscribe/stops-renewing", "SUB-3", |t| {
        let (tag, version) = leased(t)?;
        t.app().follow("unsubscribe", &[tag.as_str()])?;
        t.rounds(2)?;
        t.forget();
        t.jump_to(version + LEASE - HOUR)?;
        t.rounds(3)?;
        let renewals: Vec<_> =
            sent(t).into_iter().filter(|r| r.statement == Statement::Subscription).collect();
        expect("the subscriptions sent", Vec::new(), renewals)
    })
    .tick();
    s.add("unsubscribe/from-an-unknown-tag-changes-nothing", "API-6", |t| {
        let (tag, _) = leased(t)?;
        t.forget();
        expect(
            "the tags followed",
            vec![tag.to_string()],
            t.app().follow("unsubscribe", &["other"])?,
        )?;
        t.throughout(2, "the records sent", Vec::new(), || Ok(sent(t)))
    });
}

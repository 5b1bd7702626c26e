//! The origin: signing posts, and seeing them stored.

use tagring_spec::local::{Kind, Listing, State};

use super::contents::{lacking, none};
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    attempts(s);
    acknowledgements(s);
    s.needs(&[Profile::Client, Profile::Relay, Profile::Storage]);
    s.add("publish/as-its-own-relay-and-holder", "PUB-3 PUB-4 RELAY-3", |t| {
        t.member(5)?;
        let own = |tag: &Tag| {
            t.holders(Ring::Relay, tag)[0] == Node && t.holders(Ring::Storage, tag).contains(&Node)
        };
        let tag = t.tag_where(own);
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4)?;
        expect("the peers that have it", t.other_holders(Ring::Storage, &tag), having(t, &uri))?;
        expect("the records held for storage", 1, t.app().status()?.held.storage)
    });
    s.add("publish/alone-with-one-copy", "PUB-3 SUB-7 HIST-5", |t| {
        t.with(|w| w.network.copies = 1);
        super::joining::found(t)?;
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4)?;
        expect("history", vec![uri], history(t, &tag, &[])?).citing("HIST-5")?;
        gap(t, &tag)?;
        t.within(10, "the number of events", 1, || Ok(events(t)?.len())).citing("SUB-7")
    });
}

/// Publishes a new URI, and gives it.
pub(super) fn publish(t: &Rig, tag: &Tag) -> Check<String> {
    let uri = t.uri(Node).to_string();
    t.app().publish(&uri, &[tag.as_str()])?;
    Ok(uri)
}

pub(super) fn states(t: &Rig, uri: &str) -> Check<Vec<State>> {
    Ok(t.app().listings(uri)?.iter().map(|listing| listing.state).collect())
}

pub(super) fn is_stored(t: &Rig, uri: &str, rounds: u64) -> Check {
    t.within(rounds, "the state", vec![State::Stored], || states(t, uri))
}

/// The records that the node must have signed for these listings of a URI.
pub(super) fn signed(t: &Rig, uri: &str, listings: &[Listing]) -> Vec<Record> {
    let sign = |listing: &Listing| {
        let statement = match listing.kind {
            Kind::Post => Statement::Post { uri: parsed(uri) },
            Kind::Retraction => Statement::Retraction { uri_hash: Id::hash(&[uri.as_bytes()]) },
        };
        t.sign(Node, statement, &listing.tag, listing.version)
    };
    listings.iter().map(sign).collect()
}

/// Checks that these stay the node's records of a URI, and that they truly come to be stored.
pub(super) fn are_stored(t: &Rig, uri: &str, records: &[Record], rounds: u64) -> Check {
    t.within(rounds, "`GET /v1/posts` calls each record stored", true, || {
        let listings = t.app().listings(uri)?;
        let what = "the records that `GET /v1/posts` lists";
        super::contents::same(what, records, &signed(t, uri, &listings)).citing("API-5")?;
        Ok(listings.iter().all(|listing| listing.state == State::Stored))
    })?;
    none("holders without a record that the node calls stored", &lacking(t, records, &[]))
        .citing("PUB-3")
}

pub(super) fn stays_accepted(t: &Rig, uri: &str) -> Check {
    t.throughout(8, "the state", vec![State::Accepted], || states(t, uri))
}

/// The scripted peers that have a post.
pub(super) fn having(t: &Rig, uri: &str) -> Vec<Who> {
    t.with(|w| {
        let holding =
            w.parties.iter().filter(|(_, party)| party.store.records().any(|r| uri_of(r) == uri));
        holding.map(|(&who, _)| who).collect()
    })
}

/// The receiver of each `publish`, in order.
pub(super) fn relays_tried(t: &Rig) -> Vec<Who> {
    t.seen(|seen| (seen.request.operation() == Op::Publish).then_some(seen.to))
}

/// Every record that the node has sent.
pub(super) fn sent(t: &Rig) -> Vec<Record> {
    t.seen(|seen| Some(seen.request.records().to_vec())).concat()
}

pub(super) fn relays_swallow(t: &Rig) {
    t.on(&[], &[Op::Publish], "say ok and do nothing", Act::Each(Taken));
}

fn attempts(s: &mut Cases) {
    s.add("publish/goes-to-the-first-relay", "PUB-1 REC-1 PLACE-1", |t| {
        t.lay_out(13);
        part_the_rings(t, 13);
        t.start(&[], &[P(1)])?;
        let tag = t.tag_where(|tag| t.holders(Ring::Relay, tag)[0] != P(1));
        let uri = publish(t, &tag)?;
        let first = Some(t.holders(Ring::Relay, &tag)[0]);
        t.within(2, "the first relay tried", first, || Ok(relays_tried(t).first().copied()))?;
        let version = t.app().listings(&uri)?.first().map_or(0, |listing| listing.version);
        let post = t.sign(Node, Statement::Post { uri: parsed(&uri) }, &tag, version);
        expect("the record", json!(post).to_string(), json!(sent(t).first()).to_string())
            .citing("REC-1")?;
        is_stored(t, &uri, 2).citing("PUB-5")
    });
    let failures = [
        ("refuses-the-request", 1, Act::Refuse(Code::Busy)),
        ("refuses-the-record", 1, Act::Each(Refused(Code::NotHolder))),
        ("is-busy-in-a-spike", 1, Act::Each(Refused(Code::Busy))),
        ("blocks-the-record", 1, Act::Each(Refused(Code::Blocked))),
        ("gives-no-result", 1, Act::Body(r#"{"results": []}"#)),
        ("hangs-up", 1, Act::HangUp),
        ("and-two-more-fail", 3, Act::Refuse(Code::Unavailable)),
    ];
    for (name, count, act) in failures {
        s.add(format!("publish/first-relay-{name}"), "PUB-2", move |t| {
            t.client(7)?;
            let tag = t.tag();
            let relays = t.holders(Ring::Relay, &tag);
            t.on(&relays[..count], &[Op::Publish], "go wrong", act.clone());
            publish(t, &tag)?;
            t.within(2, &format!("one of {:?} is tried", &relays[count..]), true, || {
                Ok(relays_tried(t).iter().any(|relay| relays[count..].contains(relay)))
            })?;
            let rounds =
                t.seen(|seen| (seen.request.operation() == Op::Publish).then_some(seen.round));
            ensure(
                !t.ticks() || rounds[count.min(rounds.len() - 1)] <= rounds[0] + 1,
                "all in one attempt",
                rounds,
            )
        });
    }
    s.add("publish/each-record-finds-its-relay", "PUB-2", |t| {
        t.client(4)?;
        let first = t.tag();
        let relay = t.holders(Ring::Relay, &first)[0];
        let second = t.tag_where(|tag| t.holders(Ring::Relay, tag)[0] == relay);
        t.on(
            &[relay],
            &[Op::Publish],
            "refuse the last record",
            Act::edit(|_, _, reply| {
                reply["results"]
                    .as_array_mut()
                    .and_then(|all| all.last_mut())
                    .into_iter()
                    .for_each(|last| *last = json!("busy"));
            }),
        );
        let uri = t.uri(Node).to_string();
        t.app().publish(&uri, &[first.as_str(), second.as_str()])?;
        t.within(2, "another relay is tried", true, || {
            Ok(relays_tried(t).iter().any(|&other| other != relay))
        })?;
        t.within(2, "the states", vec![State::Stored; 2], || states(t, &uri))
    });
    s.add("publish/waits-longer-for-a-relay", "MSG-8", |t| {
        t.with(|w| w.parameters.timeout_ms = 1500);
        t.client(4)?;
        t.on(&[], &[Op::Publish], "take a little over one timeout", Act::Ideal.after(1700));
        is_stored(t, &publish(t, &t.tag())?, 4)?;
        // The post is stored in any case, so only the next relay shows that the node gave up.
        expect("how many relays are tried", 1, relays_tried(t).len())
    });
    s.add("publish/batches", "PUB-7", |t| {
        t.client(4)?;
        let (uri, tags): (_, Vec<Tag>) =
            (t.uri(Node).to_string(), (0..24).map(|_| t.tag()).collect());
        t.app().publish(&uri, &tags.iter().map(Tag::as_str).collect::<Vec<_>>())?;
        t.within(4, "the states", vec![State::Stored; 24], || states(t, &uri)).citing("PUB-5")?;
        ensure(
            relays_tried(t).len() <= 12,
            "few requests for 24 records and 4 relays",
            relays_tried(t),
        )
    });
    s.add("publish/more-than-one-batch", "PUB-5 MSG-1", |t| {
        t.with(|w| w.network.copies = 1);
        t.client(1)?;
        t.down(&[P(1)]);
        let tag = t.tag();
        (0..260).try_for_each(|_| publish(t, &tag).map(drop))?;
        t.up(&[P(1)]);
        relays_swallow(t);
        t.within(64, "the outbox", 0, || Ok(t.app().status()?.outbox))?;
        expect("the posts at the holder", 260, t.with(|w| w.party(P(1)).store.records().count()))
    })
    .tick();
}

fn acknowledgements(s: &mut Cases) {
    type Stage = fn(&Rig) -> Tag;
    let layouts: [(&str, &str, Stage); 6] = [
        ("on-an-even-ring", "PUB-4 PLACE-2", |t| t.tag()),
        ("when-the-rings-differ", "PUB-4 PLACE-1", |t| {
            part_the_rings(t, 11);
            t.tag()
        }),
        ("when-one-owns-two-keys", "PLACE-2 PUB-4", |t| {
            t.gone(&peers(5..=10));
            t.tag()
        }),
        ("when-one-net-owns-two-keys", "PLACE-2 PUB-4", |t| {
            crowd(t, P(3));
            t.tag_where(|tag| lands_on_one_net(t, Ring::Storage, tag))
        }),
        ("with-nets-of-64-bits", "PLACE-2 ID-1", |t| {
            crowd(t, P(3));
            let subnets = |tag: &Tag| {
                owners(t, Ring::Storage, tag)
                    .iter()
                    .filter(|who| matches!(who, Who::Extra(_)))
                    .count()
            };
            t.tag_where(|tag| subnets(tag) > 1)
        }),
        ("with-two-copies", "PLACE-2 PUB-3", |t| t.tag()),
    ];
    for (name, requirements, stage) in layouts {
        s.add(format!("publish/reaches-its-holders-{name}"), requirements, move |t| {
            t.with(|w| match name {
                "with-nets-of-64-bits" => w.network.prefix_bits = 64,
                "with-two-copies" => w.network.copies = 2,
                _ => {}
            });
            t.lay_out_from(FIXED, 11);
            let tag = stage(t);
            t.start(&[], &[P(1)])?;
            relays_swallow(t);
            let uri = publish(t, &tag)?;
            t.within(2, "the peers that have it", t.other_holders(Ring::Storage, &tag), || {
                Ok(having(t, &uri))
            })?;
            is_stored(t, &uri, 1).citing("PUB-3")
        });
    }
    let refusals = [
        ("fails", Act::Refuse(Code::Busy)),
        ("is-no-holder", Act::Each(Refused(Code::NotHolder))),
        ("says-missing", Act::Each(Missing)),
        ("gives-too-many-results", Act::Body(r#"{"results": ["ok", "ok"]}"#)),
    ];
    for (name, act) in refusals {
        s.add(
            format!("publish/not-stored/while-one-holder-{name}"),
            "PUB-3 MSG-6 PUB-5",
            move |t| {
                t.client(4)?;
                t.on(&[P(3)], ACKS, "go wrong", act.clone());
                let uri = publish(t, &t.tag())?;
                stays_accepted(t, &uri)?;
                expect("the outbox", 1, t.app().status()?.outbox).citing("API-11")?;
                t.behave();
                is_stored(t, &uri, 64).citing("PUB-5")
            },
        );
    }
    s.add("publish/not-stored/on-three-hosts", "PUB-3 PLACE-2", |t| {
        t.lay_out(3);
        crowd(t, P(2));
        t.start(&[], &[P(1)])?;
        stays_accepted(t, &publish(t, &t.tag())?)
    });
    s.add("publish/not-stored/on-stand-ins-alone", "PUB-3 PUB-8", |t| {
        t.with(|w| w.network.copies = 2);
        t.client(7)?;
        let tag = t.tag();
        relays_swallow(t);
        t.on(&t.holders(Ring::Storage, &tag), ACKS, "fail", Act::Refuse(Code::Unavailable));
        stays_accepted(t, &publish(t, &tag)?)
    });
    s.add("publish/not-stored/by-an-older-versions-acknowledgement", "PUB-3 PUB-5 PUB-9", |t| {
        t.client(4)?;
        t.on(&[], ACKS, "hold back the reply", Act::Ideal.held());
        let uri = publish(t, &t.tag())?;
        let held = t.while_held(2, || {
            let post = sent(t).first().map_or(0, |record| record.version);
            t.rule(
                "the peers refuse any later version",
                Act::Refuse(Code::Busy),
                move |_, request| match request {
                    Request::Offer(offer) => offer.entries.iter().any(|entry| entry.version > post),
                    _ => request.records().iter().any(|record| record.version > post),
                },
            );
            t.app().retract(&uri, &[]).map(drop)
        })?;
        expect("within 2 rounds, the post goes to a holder", true, held).citing("PUB-4")?;
        stays_accepted(t, &uri)?;
        t.behave();
        is_stored(t, &uri, 64).citing("PUB-5")?;
        expect("the peers that have the post and not its retraction", NOBODY, having(t, &uri))
            .citing("PUB-5")
    })
    .tick();
    s.add("publish/late-acknowledgement-spares-a-retraction", "PUB-5 PUB-9 API-5", |t| {
        t.client(4)?;
        relays_swallow(t);
        t.on(&[], &[Op::Store], "hold back the reply", Act::Ideal.held());
        let uri = publish(t, &t.tag())?;
        let held = t.while_held(2, || t.app().retract(&uri, &[]).map(drop))?;
        expect("within 2 rounds, the post is sent to a holder", true, held).citing("PUB-4")?;
        t.within(4, "the peers that have the post and not its retraction", NOBODY, || {
            Ok(having(t, &uri))
        })?;
        let kinds = t.app().listings(&uri)?.into_iter().map(|listing| listing.kind);
        expect("the kind", vec![Kind::Retraction], kinds.collect()).citing("API-5")
    })
    .tick();
    for (name, count) in [("a-failing-holder", 1), ("three-failing-holders", 3)] {
        s.add(format!("publish/passes-over-{name}"), "PUB-8 PUB-3", move |t| {
            t.client(11)?;
            let tag = t.tag();
            let failing = &t.holders(Ring::Storage, &tag)[..count];
            relays_swallow(t);
            t.on(failing, ACKS, "fail", Act::Refuse(Code::Unavailable));
            let uri = publish(t, &tag)?;
            is_stored(t, &uri, 16)?;
            ensure(having(t, &uri).len() >= 4, "a copy on four hosts", having(t, &uri))
                .citing("PUB-3")
        });
    }
}

//! `store` and `offer`: whether the node counts itself a holder, and what it acknowledges.

use tagring_spec::record::lifetime;

use super::support::*;

const NOT_HOLDER: wire::Outcome = Refused(Code::NotHolder);

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        walks(s, ring);
        passing_over(s, ring);
        acknowledging(s, ring);
    }
}

/// Checks the results of `offer`, `store` and `offer` again for a new record under `tag`.
pub(super) fn acts_as(t: &Rig, holder: bool, tag: &Tag, without: &[Who]) -> Check {
    let record = [t.record(tag, t.now())];
    t.note(format!("the holders of {tag} are {:?}", t.holders_without(t.ring(), tag, without)));
    let offered = t.results(Visitor, t.offer_request(&record, without))?;
    let stored = t.results(Visitor, t.store_request(&record, without))?;
    let expected = if holder { [Missing, Taken] } else { [NOT_HOLDER; 2] };
    expect("the results of `offer` and `store`", expected.to_vec(), [offered, stored].concat())?;
    // A node that only stands in may have handed the record over already.
    if holder && !without.is_empty() {
        return Ok(());
    }
    expect("the node holds the record", holder, t.holds(&record[0])?)
}

fn walks(s: &mut Cases, ring: Ring) {
    s.add(format!("placement/{ring}/holder-for-each-key"), "STORE-1 PLACE-1 PLACE-2", move |t| {
        t.member(9)?;
        (0..4).try_for_each(|q| {
            acts_as(t, true, &t.tag_where(|tag| t.holders(ring, tag)[q] == Node), &[])
        })
    });
    s.add(format!("placement/{ring}/beside-a-holder"), "STORE-4 PLACE-2", move |t| {
        t.member(11)?;
        [P(1), P(11)].into_iter().try_for_each(|neighbour| {
            let beside = |tag: &Tag| {
                t.holders(ring, tag).contains(&neighbour) && !t.holders(ring, tag).contains(&Node)
            };
            acts_as(t, false, &t.tag_where(beside), &[])
        })
    });
    s.add(format!("placement/{ring}/each-item-by-itself"), "STORE-4 STORE-1", |t| {
        t.member(7)?;
        let batch =
            [t.held_tag(), t.foreign_tag(), t.held_tag()].map(|tag| t.record(&tag, t.now()));
        expect("the results of `store`", vec![Taken, NOT_HOLDER, Taken], t.store(&batch)?)?;
        expect("the results of `offer`", vec![Taken, NOT_HOLDER, Taken], t.offer(&batch)?)
    });
    s.add(format!("placement/{ring}/after-an-owner-of-two-keys"), "PLACE-2", move |t| {
        t.lay_out(11);
        t.gone(&peers(5..=10));
        t.join(&[P(2)])?;
        let next_in_line = |tag: &Tag| {
            t.holders(ring, tag).contains(&Node) && !owners(t, ring, tag).contains(&Node)
        };
        acts_as(t, true, &t.tag_where(next_in_line), &[])
    });
    s.add(format!("placement/{ring}/after-a-net-with-two-keys"), "PLACE-2", move |t| {
        t.lay_out_from(FIXED, 7);
        crowd(t, P(7));
        t.join(&[P(2)])?;
        let next_in_line = |tag: &Tag| {
            t.holders(ring, tag).contains(&Node) && !owners(t, ring, tag).contains(&Node)
        };
        acts_as(t, true, &t.tag_where(next_in_line), &[])
    });
    s.add(format!("placement/{ring}/own-net-is-taken"), "PLACE-2 STORE-4", move |t| {
        t.lay_out_from(FIXED, 7);
        crowd(t, Node);
        t.join(&[P(2)])?;
        // An owner may count itself a holder, so the walk has to reach the node past p7.
        let passed = |tag: &Tag| {
            let owners = owners(t, ring, tag);
            owners.contains(&P(7))
                && !owners.contains(&Node)
                && !t.holders_without(ring, tag, &[P(7)]).contains(&Node)
        };
        acts_as(t, false, &t.tag_where(passed), &[P(7)])
    });
    s.add(format!("placement/{ring}/fewer-copies"), "PLACE-2 STORE-4", move |t| {
        t.with(|w| w.network.copies = 2);
        t.member(7)?;
        (0..4).try_for_each(|q| {
            acts_as(t, q < 2, &t.tag_where(|tag| owners(t, ring, tag)[q] == Node), &[])
        })
    });
    for (name, count) in [("alone", 0), ("fewer-hosts-than-copies", 2)] {
        s.add(format!("placement/{ring}/{name}"), "PLACE-2 STORE-1 RING-1", move |t| {
            if count == 0 {
                super::joining::found(t)?
            } else {
                t.member(count)?
            }
            (0..4).try_for_each(|_| acts_as(t, true, &t.tag(), &[]))
        });
    }
    s.add(format!("placement/{ring}/tag-is-used-as-it-came"), "TAG-3 PLACE-1", move |t| {
        t.member(7)?;
        let typed = |tag: &Tag| parsed::<Tag>(&format!("#Café {tag}"));
        let holds = |tag: &Tag| t.holders(ring, tag).contains(&Node);
        let differs = |tag: &Tag| holds(&typed(tag)) && !holds(&parsed(&format!("cafe{tag}")));
        acts_as(t, true, &typed(&t.tag_where(differs)), &[])
    });
    s.add(format!("placement/{ring}/before-it-has-joined"), "MSG-9 STORE-4 MSG-5", move |t| {
        t.lay_out(1);
        t.down(&[P(1)]);
        t.start(&t.rings, &[P(1)])?;
        let (tag, compare) = (t.tag(), wire::Compare { ring, since: 0, ranges: Vec::new() });
        let record = [t.record(&tag, t.now())];
        let mut requests: Vec<Request> = vec![
            t.store_request(&record, &[]).into(),
            t.offer_request(&record, &[]).into(),
            compare.into(),
            wire::SplitRequest { ring, key: ring.key(&tag), split: None, wish: None }.into(),
        ];
        requests.extend(match ring {
            Ring::Relay => {
                vec![
                    wire::Publish { level: 0, records: vec![t.post(&tag, t.now())], nonce: None }
                        .into(),
                ]
            }
            Ring::Storage => vec![
                Request::from(wire::History { selection: selection(&tag, 0, 1), before: None }),
                wire::Changes { selection: selection(&tag, 0, 1), cursor: None, have: None }.into(),
                wire::Fetch { ids: vec![record[0].id()] }.into(),
            ],
        });
        requests.into_iter().try_for_each(|request| {
            refused(&t.send(Author, request)?, &[Code::NotMember]).map(drop)
        })
    });
}

fn passing_over(s: &mut Cases, ring: Ring) {
    s.add(format!("placement/{ring}/stands-in-for-up-to-three"), "STORE-5", move |t| {
        t.member(19)?;
        (17..=19).rev().try_for_each(|owner| {
            let tag = t.tag_where(|tag| t.holders(ring, tag)[1] == P(owner));
            acts_as(t, false, &tag, &peers(owner + 1..=19))?;
            acts_as(t, true, &tag, &peers(owner..=19))?;
            acts_as(t, false, &tag, &[])
        })
    });
    s.add(format!("placement/{ring}/without-names-a-net"), "STORE-5 PLACE-2", move |t| {
        t.member(11)?;
        let tag = t.tag_where(|tag| t.holders(ring, tag)[0] == P(11));
        let sibling = t.extra(Some((neighbouring_address(t, P(11), 77), 1)));
        acts_as(t, true, &tag, &[sibling])
    });
    s.add(format!("placement/{ring}/without-names-the-node"), "STORE-5", |t| {
        t.member(7)?;
        acts_as(t, false, &t.held_tag(), &[Node])
    });
    s.add(format!("placement/{ring}/without-is-checked"), "NET-1", |t| {
        t.member(3)?;
        let record = t.record(&t.tag(), t.now());
        let store = wire::Store {
            without: vec![parsed("192.0.2.1")],
            ..t.store_request(std::slice::from_ref(&record), &[])
        };
        refused(&t.send(Visitor, store)?, &[Code::BadIdentity])?;
        expect("the node holds the record", false, t.holds(&record)?).citing("MSG-5")
    });
}

fn acknowledging(s: &mut Cases, ring: Ring) {
    s.add(format!("placement/{ring}/offer-compares-versions"), "STORE-2", |t| {
        t.member(3)?;
        let (tag, now) = (t.tag(), t.now());
        let record = t.record(&tag, now);
        t.give(std::slice::from_ref(&record))?;
        let [older, newer] = [now - 1, now + 1].map(|version| t.reissue(&record, version));
        let mut offer =
            t.offer_request(&[older, record.clone(), newer, t.record(&tag, now), record], &[]);
        offer.entries[4].key = offer.entries[4].key + Id::ONE;
        expect(
            "the results",
            vec![Taken, Taken, Missing, Missing, Missing],
            t.results(Visitor, offer)?,
        )
    });
    s.add(format!("placement/{ring}/acknowledged-survives-a-crash"), "STORE-3", |t| {
        t.member(3)?;
        let first = t.record(&t.tag(), t.now());
        let kept = [t.revoke(&first, first.version + 1), t.record(&t.tag(), t.now())];
        t.give(&[first])?;
        t.give(&kept)?;
        t.restart_as_member()?;
        expect("the node holds them", [true; 2], [t.holds(&kept[0])?, t.holds(&kept[1])?])?;
        expect("the results of `offer`", vec![Taken; 2], t.offer(&kept)?)
    });
    for (name, restarts) in [("expires", false), ("expires-after-a-restart", true)] {
        s.add(format!("placement/{ring}/{name}"), "REC-5 REPAIR-4", move |t| {
            t.member(3)?;
            let record = [t.record(&t.tag(), t.now())];
            t.give(&record)?;
            if restarts {
                t.restart_as_member()?;
            }
            let end = record[0].version + lifetime(ring);
            t.jump_to(end - 1 - t.with(|w| w.parameters.round_ms))?;
            t.round()?;
            expect("in its last millisecond, the node holds it", true, t.holds(&record[0])?)
                .citing("REPAIR-4")?;
            t.jump_to(end)?;
            let offered = t.offer(&record)?;
            ensure(offered != [Taken], "no acknowledgement of an expired record", offered)?;
            t.throughout(1, "the node returns it", false, || t.holds(&record[0]))
        })
        .tick();
    }
    s.add(format!("placement/{ring}/former-holder-acknowledges-nothing"), "STORE-4", |t| {
        let (records, _) = super::hand_over::displaced(t, |t, _| {
            t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy))
        })?;
        expect("the results of `offer`", vec![NOT_HOLDER], t.offer(&records[..1])?)?;
        expect("the results of `store`", vec![NOT_HOLDER], t.store(&records[..1])?)
    });
}

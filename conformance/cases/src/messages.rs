//! The form and the limits of messages.

use tagring_spec::digest::Place;

use super::support::*;
use tagring_runner::error::Stop;
use tagring_runner::rig::Draft;

pub(super) fn cases(s: &mut Cases) {
    bodies(s);
    for &operation in Op::ALL {
        s.needs(&profiles_of(operation));
        fields(s, operation);
    }
    limits(s);
    largest(s);
    values(s);
}

fn bodies(s: &mut Cases) {
    let texts: [(&str, &[u8]); 5] = [
        ("empty", b""),
        ("not-json", b"{\"from\": "),
        ("not-utf-8", b"{\"from\": \"\xff\xfe\"}"),
        ("an-array", b"[]"),
        ("very-deep", &[b'['; 100_000]),
    ];
    for (name, body) in texts {
        s.add(format!("message/malformed/{name}"), "MSG-2 MSG-5", move |t| {
            let errand = Errand::new(t)?;
            let draft = Draft { body: body.to_vec(), ..errand.draft(t) };
            errand.is_refused(t, &draft.signed(), &[Code::Malformed])
        });
    }
    s.add("message/no-such-operation", "MSG-2", |t| {
        let errand = Errand::new(t)?;
        let operation = errand.draft(t).operation;
        ["gossip".to_owned(), "node".to_owned(), operation + "/more"].into_iter().try_for_each(
            |operation| {
                errand.is_refused(
                    t,
                    &Draft { operation, ..errand.draft(t) }.signed(),
                    &[Code::NotFound],
                )
            },
        )
    });
    s.add("message/any-layout-and-32-levels", "MSG-3 MSG-2", |t| {
        let errand = Errand::new(t)?;
        let deep = (0..31).fold(json!(1), |inner, _| json!([inner]));
        let mut draft = errand.draft(t).edited(|body| body["later"] = deep);
        let text = serde_json::from_slice::<Value>(&draft.body).unwrap_or_default();
        draft.body = format!(" \r\n{text:#}\n").replace("\"from\"", "\"\\u0066rom\"").into();
        errand.is_taken(t, &draft.signed())
    });
    s.add("message/refusals-are-problem-documents", "MSG-5", |t| {
        let errand = Errand::new(t)?;
        let draft = || errand.draft(t);
        let faults = [
            (Draft { created: 0, ..draft() }, Code::Stale),
            (Draft { secret: other_key(), ..draft() }, Code::UnknownKey),
            (Draft { operation: "none".into(), ..draft() }, Code::NotFound),
        ];
        for (draft, code) in faults {
            let http = t.transmit(&draft.signed())?;
            refused(&http, &[code])?;
            let document: Value = serde_json::from_slice(&http.body).unwrap_or_default();
            ensure(document["detail"].is_string(), "a `detail`", http.to_string())?;
        }
        errand.is_taken(t, &draft().signed())
    });
    let padded = |mut draft: Draft, length| {
        draft.body.resize(length, b' ');
        draft.signed()
    };
    s.add("message/body-of-1-mib", "MSG-4", move |t| {
        let errand = Errand::new(t)?;
        errand.is_taken(t, &padded(errand.draft(t), MAX_BODY))
    });
    s.add("message/body-over-1-mib", "MSG-4", move |t| {
        let errand = Errand::new(t)?;
        persistently(|| {
            errand.is_refused(t, &padded(errand.draft(t), MAX_BODY + 1), &[Code::TooLarge])
        })
    });
}

/// A server may refuse a body before it has read it and hang up, which can cost the response.
pub(super) fn persistently(attempt: impl Fn() -> Check) -> Check {
    let lost =
        |check: &Check| matches!(check, Err(Stop::Failed(f)) if f.came.starts_with("no response"));
    (0..20).map(|_| attempt()).find(|check| !lost(check)).unwrap_or_else(attempt)
}

fn fields(s: &mut Cases, operation: Op) {
    let name = operation.name();
    // A node that lacks the operation altogether breaks the requirement that brings it in.
    let citing = |id: &str| match operation {
        Op::Alert => format!("REPAIR-8 {id}"),
        Op::Roster => format!("ROSTER-4 {id}"),
        _ => id.to_owned(),
    };
    s.add(format!("message/needs-each-field/{name}"), &citing("MSG-2"), move |t| {
        let request = valid_request(t, operation)?;
        let draft = || t.draft(sender_of(operation), request.clone());
        let body: Value = serde_json::from_slice(&draft().body).unwrap_or_default();
        for field in body.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let lacking = draft().edited(|body| _ = body.as_object_mut().map(|o| o.remove(field)));
            let mistyped = draft().edited(|body| body[field] = json!(true));
            for draft in [lacking, mistyped] {
                refused(&t.transmit(&draft.signed())?, &[Code::Malformed])?;
            }
        }
        Ok(())
    });
    s.add(format!("message/ignores-unknown-fields/{name}"), &citing("MSG-3"), move |t| {
        let request = valid_request(t, operation)?;
        let draft = t.draft(sender_of(operation), request.clone()).edited(|body| {
            embellish(body);
            for optional in
                ["without", "before", "cursor", "split", "wish", "nonce", "nonces", "entry"]
            {
                body[optional] = Value::Null;
            }
        });
        let http = t.transmit(&draft.signed())?;
        if operation == Op::Missed {
            // No relay has the batch that is asked for, and it can say so only if it has read on.
            return refused(&http, &[Code::NotFound]).map(drop);
        }
        let reply: Value = t.reply(&request, &http)?;
        let results = reply["results"].as_array().into_iter().flatten();
        ensure(results.into_iter().all(|r| r == "ok" || r == "missing"), "no refused item", &reply)
    });
}

/// Adds an unknown field to every object.
pub(super) fn embellish(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(embellish),
        Value::Object(fields) => {
            fields.values_mut().for_each(embellish);
            fields.insert("added_later".into(), json!({ "weight": 0.5, "notes": [null] }));
        }
        _ => {}
    }
}

fn limits(s: &mut Cases) {
    let lists = [
        (Op::Publish, "records", 256),
        (Op::Deliver, "records", 256),
        (Op::Store, "records", 256),
        (Op::Offer, "entries", 256),
        (Op::Fetch, "ids", 256),
        (Op::Compare, "ranges", 16),
        (Op::Load, "ids", 16),
        (Op::Store, "without", 3),
        (Op::Offer, "without", 3),
        (Op::Changes, "cursor", 256),
    ];
    for (operation, field, limit) in lists {
        s.needs(&[profile_of(operation)]);
        s.add(format!("message/limit/{}-{field}", operation.name()), "MSG-4", move |t| {
            let request = valid_request(t, operation)?;
            let send = |length: usize| {
                let draft = t.draft(Author, request.clone()).edited(|body| {
                    body[field] = match field {
                        "cursor" => json!("c".repeat(length)),
                        "without" => (0..length).map(|n| format!("2001:db8:{n}::2")).collect(),
                        _ => json!(vec![&body[field][0]; length]),
                    };
                });
                t.transmit(&draft.signed())
            };
            refused(&send(limit + 1)?, &[Code::TooLarge])?;
            let at_limit = send(limit)?;
            ensure(at_limit.status == 200, "status 200 at the limit", at_limit.to_string())
        });
    }
    for operation in [Op::Publish, Op::Deliver, Op::Store] {
        s.needs(&[profile_of(operation)]);
        s.add(
            format!("message/record-of-the-wrong-kind/{}", operation.name()),
            "MSG-2 MSG-5",
            move |t| {
                let request = valid_request(t, operation)?;
                let valid = &request.records()[0];
                let stray = t.sign(Author, Statement::Subscription, &valid.tag, t.now());
                let draft = t
                    .draft(Author, request.clone())
                    .edited(|body| body["records"] = json!([valid, stray]));
                refused(&t.transmit(&draft.signed())?, &[Code::Malformed])?;
                let took = match operation {
                    Op::Deliver => !events(t)?.is_empty(),
                    Op::Store => t.holds(valid)?,
                    _ => t.round().map(|()| !t.recipients(Op::Store, valid).is_empty())?,
                };
                expect("the valid record beside it is taken", false, took).citing("MSG-5")
            },
        );
    }
}

/// A full batch of these fits a body only as UTF-8, so a node that escapes them has to cut it.
fn largest_posts(t: &Rig) -> Vec<Record> {
    let tag: Tag = parsed(&"𠀀".repeat(128));
    let post = |n| {
        let uri = parsed(&format!("https://author.example/{n:03}/x{}", "é".repeat(1010)));
        t.sign(Author, Statement::Post { uri }, &tag, t.now())
    };
    (0..256).map(post).collect()
}

fn largest(s: &mut Cases) {
    s.needs(&[Profile::Relay]);
    s.add("message/relays-the-largest-batch", "MSG-1 RELAY-3", |t| {
        t.member(1)?;
        let batch = largest_posts(t);
        expect("the results", vec![Taken; 256], t.publish(&batch)?).citing("RELAY-1")?;
        t.within(1, "the holders that lack records", Vec::new(), || Ok(t.lacking(&batch, &[])))
            .citing("RELAY-3")
    });
    s.needs(&[Profile::Storage]);
    s.add("message/answers-with-the-largest-page", "MSG-1 HIST-1", |t| {
        t.member(1)?;
        let batch = largest_posts(t);
        t.plant(&[P(1)], &batch);
        t.give(&batch)?;
        let query = wire::History { selection: selection(&batch[0].tag, 0, 256), before: None };
        let page: wire::Page = t.ask(Visitor, query)?;
        expect("`more`", page.records.len() < 256, page.more).citing("HIST-1")
    });
}

fn values(s: &mut Cases) {
    let upper = Id::MAX.to_string().to_uppercase();
    let backwards = json!([{ "first": Place::LAST, "last": Place::FIRST }]);
    let split = |level, reach| json!(Split { level, reach, ..Split::default() });
    let values = [
        ("upper-case-key", Op::Lookup, "/key", json!(upper)),
        ("unknown-ring", Op::Neighbours, "/ring", json!("Relay")),
        ("upper-case-domain", Op::Deliver, "/records/0/origin/domain", json!("Author.example")),
        ("backward-range", Op::Compare, "/ranges", backwards),
        ("negative-integer", Op::Compare, "/since", json!(-1)),
        ("integer-with-a-fraction", Op::History, "/since", json!(1.5)),
        ("integer-too-large", Op::Changes, "/since", json!(1_u64 << 53)),
        ("limit-of-0", Op::History, "/limit", json!(0)),
        ("limit-of-257", Op::Changes, "/limit", json!(257)),
        ("level-of-7", Op::Store, "/level", json!(7)),
        ("reach-below-the-level", Op::Split, "/split", split(2, 1)),
        ("reach-of-7", Op::Split, "/split", split(2, 7)),
        ("wish-for-no-shard", Op::Split, "/wish", json!({ "shard": 1, "load": 1 })),
        ("tag-with-a-line-feed", Op::Deliver, "/records/0/tag", json!("a\nb")),
        ("unknown-kind", Op::Publish, "/records/0/kind", json!("boost")),
        ("uri-with-a-space", Op::Store, "/records/0/uri", json!("https://author.example/a b")),
    ];
    for (name, operation, pointer, value) in values {
        s.needs(&[profile_of(operation)]);
        s.add(format!("message/malformed/{name}"), "MSG-2", move |t| {
            let draft = t.draft(Author, valid_request(t, operation)?).edited(|body| {
                match body.pointer_mut(pointer) {
                    Some(field) => *field = value.clone(),
                    None => body[&pointer[1..]] = value.clone(),
                }
            });
            refused(&t.transmit(&draft.signed())?, &[Code::Malformed]).map(drop)
        });
    }
    s.needs(&[Profile::Client]);
    s.add("message/ignores-unknown-fields/in-replies", "MSG-3", |t| {
        t.lay_out(4);
        t.on(&[], Op::ALL, "add unknown fields", Act::edit(|_, _, reply| embellish(reply)));
        t.start(&[], &[P(1)])?;
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        let uri = super::outbox::publish(t, &tag)?;
        super::outbox::is_stored(t, &uri, 4)?;
        expect("history", vec![uri], history(t, &tag, &[])?)?;
        gap(t, &tag)?;
        t.within(10, "the number of events", 1, || Ok(events(t)?.len()))
    });
}

//! Signatures on requests, and confirming their keys.

use tagring_spec::record::RecordFields;
use tagring_spec::signature::content_digest;
use tagring_spec::{PublicKey, Signature};

use super::support::*;
use tagring_runner::rig::{Draft, Signed};
use tagring_runner::world::World;

pub(super) fn cases(s: &mut Cases) {
    forms(s);
    freshness(s);
    keys(s);
    small_order(s);
    for &operation in Op::ALL {
        s.needs(&profiles_of(operation));
        s.add(format!("signature/needed-on/{}", operation.name()), "SIG-2 SIG-6", move |t| {
            let draft = t.draft(sender_of(operation), valid_request(t, operation)?);
            let unsigned = Signed { headers: Default::default(), ..draft.clone().signed() };
            let http = t.transmit(&unsigned)?;
            if operation == Op::Alert {
                // A node of 0.1 lacks the operation, which says nothing about its signatures.
                ensure(http.status != 404, "that it knows `alert`", http.to_string())
                    .citing("REPAIR-8")?;
            }
            refused(&http, &[Code::BadSignature])?;
            let forged = Draft { secret: other_key(), ..draft }.signed();
            refused(&t.transmit(&forged)?, &[Code::UnknownKey]).map(drop).citing("SIG-6")
        });
    }
}

fn forms(s: &mut Cases) {
    type Spoil = fn(Draft) -> Signed;
    let faults: [(&str, Spoil); 15] = [
        ("no-content-digest", |draft| after(draft, |s| s.headers.content_digest.clear())),
        ("no-network", |draft| after(draft, |s| s.headers.tagring_network.clear())),
        ("no-signature-input", |draft| after(draft, |s| s.headers.signature_input.clear())),
        ("no-signature", |draft| after(draft, |s| s.headers.signature.clear())),
        ("changed-body", |draft| after(draft, |s| s.draft.body.push(b' '))),
        ("changed-body-and-digest", |draft| {
            after(draft, |s| {
                s.draft.body.push(b' ');
                s.headers.content_digest = content_digest(&s.draft.body);
            })
        }),
        ("changed-nonce", |draft| {
            after(draft, |s| {
                s.headers.signature_input = s.headers.signature_input.replace("runner", "forger")
            })
        }),
        ("made-with-another-key", |draft| {
            let signature =
                Draft { secret: other_key(), ..draft.clone() }.signed().headers.signature;
            after(draft, |s| s.headers.signature = signature)
        }),
        ("another-label", |draft| {
            after(draft, |s| {
                s.headers.signature = s.headers.signature.replacen("tagring", "sig1", 1)
            })
        }),
        ("not-base64", |draft| after(draft, |s| s.headers.signature = "tagring=:?!:".into())),
        ("short-nonce", |draft| Draft { nonce: "n".repeat(15), ..draft }.signed()),
        ("long-nonce", |draft| Draft { nonce: "n".repeat(65), ..draft }.signed()),
        ("for-another-operation", |draft| {
            let headers = Draft { operation: "fetch".into(), ..draft.clone() }.signed().headers;
            Signed { headers, ..draft.signed() }
        }),
        ("for-another-node", |draft| {
            Draft { base_url: draft.base_url.clone() + "2", ..draft }.signed()
        }),
        ("for-the-forwarded-host", |draft| {
            let base_url = "http://proxy.example".to_owned();
            let other_headers = [
                ("x-forwarded-host", "proxy.example"),
                ("forwarded", "host=proxy.example;proto=http"),
            ];
            let other_headers = other_headers.map(|(name, value)| (name, value.into())).into();
            Signed { other_headers, ..Draft { base_url, ..draft }.signed() }
        }),
    ];
    for (name, spoil) in faults {
        s.add(format!("signature/refuses/{name}"), "SIG-2 MSG-5", move |t| {
            let errand = Errand::new(t)?;
            let codes = [Code::BadSignature, Code::WrongNetwork];
            errand.is_refused(
                t,
                &spoil(errand.draft(t)),
                &codes[..1 + usize::from(name == "no-network")],
            )
        });
    }
    s.add("signature/refuses/for-the-host-header", "SIG-2", |t| {
        let errand = Errand::new(t)?;
        let draft = Draft { base_url: t.urls(Node).listen_url.to_string(), ..errand.draft(t) };
        errand.is_refused(t, &draft.signed(), &[Code::BadSignature])
    });
    s.add("signature/refuses/for-another-network", "SIG-3", |t| {
        let errand = Errand::new(t)?;
        let draft = Draft { network: "elsewhere".into(), ..errand.draft(t) };
        errand.is_refused(t, &draft.signed(), &[Code::WrongNetwork])
    });
    s.add("signature/takes/shortest-and-longest-nonce", "SIG-2", |t| {
        let errand = Errand::new(t)?;
        [1, 4].into_iter().try_for_each(|times| {
            errand.is_taken(
                t,
                &Draft { nonce: "AZaz09-_AZaz09-_".repeat(times), ..errand.draft(t) }.signed(),
            )
        })
    });
}

/// The identity is the key, and both signatures fit every text under it.
fn small_order(s: &mut Cases) {
    let identity = format!("01{:062}", 0);
    let key: PublicKey = parsed(&identity);
    // R is the base point and S is 1, or R is the identity and S is 0.
    let forgeries = [
        (
            "key",
            format!("58{}{identity}", "66".repeat(31)),
            "WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmYBAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==",
        ),
        (
            "key-and-r",
            format!("{identity}{:064}", 0),
            "AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==",
        ),
    ];
    for (name, in_hex, in_base64) in forgeries {
        let signature: Signature = parsed(&in_hex);
        s.needs(&[]);
        s.add(format!("signature/small-order/{name}/request"), "ID-6 SIG-2", move |t| {
            let errand = Errand::new(t)?;
            let honest = t.with(|w| std::mem::replace(&mut w.party(errand.from).document.key, key));
            let forged = after(errand.draft(t), |s| {
                let input = &mut s.headers.signature_input;
                *input = input.replace(&honest.to_string(), &key.to_string());
                s.headers.signature = format!("tagring=:{in_base64}:");
            });
            errand.is_refused(t, &forged, &[Code::BadSignature])
        });
        s.needs(&[Profile::Storage]);
        s.add(format!("signature/small-order/{name}/record"), "ID-6 REC-3", move |t| {
            t.member(3)?;
            t.with(|w| w.party(Author).document.former_keys = vec![key]);
            let tag = t.tag();
            let [honest, other] = [(); 2].map(|()| t.post(&tag, t.now()));
            let forged = RecordFields { key, signature, ..RecordFields::clone(&other) }.into();
            let results = t.store(&[honest, forged])?;
            expect("the results of `store`", vec![Taken, Refused(Code::BadSignature)], results)
        });
    }
}

fn after(draft: Draft, spoil: impl FnOnce(&mut Signed)) -> Signed {
    let mut signed = draft.signed();
    spoil(&mut signed);
    signed
}

fn aged(draft: Draft, seconds: i64) -> Signed {
    Draft { created: draft.created.saturating_add_signed(-seconds), ..draft }.signed()
}

fn freshness(s: &mut Cases) {
    for (name, sign) in [("old", 1), ("new", -1)] {
        s.add(format!("signature/an-hour-too-{name}"), "SIG-4", move |t| {
            let errand = Errand::new(t)?;
            errand.is_refused(t, &aged(errand.draft(t), sign * 3900), &[Code::Stale])
        });
        s.add(format!("signature/a-second-too-{name}"), "SIG-4", move |t| {
            let errand = Errand::new(t)?;
            errand.is_refused(t, &aged(errand.draft(t), sign * 301), &[Code::Stale])?;
            errand.is_taken(t, &aged(errand.draft(t), sign * 300))
        })
        .tick();
    }
    s.add("signature/replay/in-its-last-fresh-second", "SIG-5", |t| {
        let errand = Errand::new(t)?;
        let signed = aged(errand.draft(t), -300);
        errand.is_taken(t, &signed).citing("SIG-4")?;
        t.jump_to(t.now() + 2 * CLOCK_SKEW - t.with(|w| w.parameters.round_ms))?;
        t.round()?;
        errand.is_taken(t, &errand.draft(t).signed())?;
        refused(&t.transmit(&signed)?, &[Code::Replayed]).map(drop)
    })
    .tick();
    s.add("signature/replay/forgery-does-not-use-up-a-nonce", "SIG-5 MSG-5", |t| {
        let errand = Errand::new(t)?;
        let draft = errand.draft(t);
        let forged = after(draft.clone(), |s| s.draft.body.push(b' '));
        errand.is_refused(t, &forged, &[Code::BadSignature]).citing("SIG-2")?;
        errand.is_taken(t, &draft.signed())
    });
    s.add("signature/replay/nonce-of-another-key-is-new", "SIG-5", |t| {
        let errand = Errand::new(t)?;
        let own = errand.draft(t);
        let other = t.draft(Visitor, wire::Lookup { ring: t.ring(), key: Id::ZERO });
        t.transmit(&Draft { nonce: own.nonce.clone(), created: own.created, ..other }.signed())?;
        errand.is_taken(t, &own.signed())
    });
    s.add("signature/own-are-fresh-after-a-restart-and-a-year", "SIG-1", |t| {
        t.lay_out(1);
        t.on(&[], &[Op::Lookup], "are busy", Act::Refuse(Code::Busy));
        let retries =
            || {
                t.forget();
                t.app().lookup(Id::ZERO)?;
                t.within(3, "the peers that get a valid request", peers([1]), || {
                    Ok(t.asked(|_| true))
                })?;
                t.rounds(2)
            };
        start_anyhow(t, &[P(1)])?;
        retries()?;
        t.restart()?;
        retries()?;
        t.jump_to(t.now() + POST_LIFETIME)?;
        retries()
    })
    .tick();
}

fn keys(s: &mut Cases) {
    type Change = fn(&mut World, Who);
    let faults: [(&str, Code, Change); 9] = [
        ("no-document", Code::Unconfirmed, |w, who| w.party(who).down = true),
        ("another-key", Code::UnknownKey, |w, who| {
            w.party(who).document.key = other_key().public()
        }),
        ("not-json", Code::Unconfirmed, |w, who| {
            w.party(who).serves = |http| http.body.truncate(9)
        }),
        ("under-status-404", Code::Unconfirmed, |w, who| {
            w.party(who).serves = |http| http.status = 404
        }),
        ("behind-a-redirect", Code::Unconfirmed, |w, who| {
            w.party(who).serves =
                |http| (http.status, http.location) = (302, Some("../../p1/v1/node".into()));
        }),
        ("only-a-former-key", Code::UnknownKey, |w, who| {
            let document = &mut w.party(who).document;
            document.former_keys = vec![std::mem::replace(&mut document.key, other_key().public())];
        }),
        ("another-domain", Code::BadIdentity, |w, who| {
            w.party(who).document.domain = parsed("else.example")
        }),
        ("another-url", Code::BadIdentity, |w, who| {
            w.party(who).document.url = w.peer(P(1)).url.clone()
        }),
        ("another-network", Code::BadIdentity, |w, who| {
            w.party(who).document.network.name = "elsewhere".into()
        }),
    ];
    for (name, code, change) in faults {
        s.add(format!("signature/key/{name}"), "SIG-6", move |t| {
            let errand = Errand::new(t)?;
            t.note(format!("the document of {:?} shows: {name}", errand.from));
            t.with(|w| change(w, errand.from));
            errand.is_refused(t, &errand.draft(t).signed(), &[code])
        });
    }
    s.add("signature/key/document-with-unknown-fields", "MSG-3 SIG-6", |t| {
        let errand = Errand::new(t)?;
        t.with(|w| {
            w.party(errand.from).document.profiles.push("balance".into());
            w.party(errand.from).document.versions.push("7.0".into());
            w.party(errand.from).serves = |http| {
                let mut document = serde_json::from_slice(&http.body).unwrap_or_default();
                super::messages::embellish(&mut document);
                http.body = document.to_string().into();
            };
        });
        errand.is_taken(t, &errand.draft(t).signed())
    });
    let more_than_a_round = |t: &Rig| t.jump_to(t.now() + t.with(|w| w.parameters.round_ms) + 1);
    s.add("signature/key/new-one-is-read-after-a-round", "ID-5", move |t| {
        let errand = Errand::new(t)?;
        errand.is_taken(t, &errand.draft(t).signed())?;
        t.note("the sender changes its key");
        t.with(|w| w.party(errand.from).document.key = other_key().public());
        more_than_a_round(t)?;
        errand.is_taken(t, &Draft { secret: other_key(), ..errand.draft(t) }.signed())
    })
    .tick();
    s.add("signature/key/failed-read-is-repeated-after-a-round", "ID-5", move |t| {
        let errand = Errand::new(t)?;
        t.down(&[errand.from]);
        errand.is_refused(t, &errand.draft(t).signed(), &[Code::Unconfirmed]).citing("SIG-6")?;
        t.up(&[errand.from]);
        more_than_a_round(t)?;
        errand.is_taken(t, &errand.draft(t).signed())
    })
    .tick();
    s.needs(&[Profile::Client]);
    s.add("signature/key/after-a-day/stolen-key-of-a-record", "ID-5 REC-7", |t| {
        let tag = follower(t)?;
        let result = || t.deliver(&[t.post(&tag, t.now())]);
        expect("the result", vec![Taken], result()?).citing("SUB-4")?;
        t.note("the author changes its key, and does not list the old one");
        t.with(|w| w.party(Author).document.key = other_key().public());
        t.jump_to(t.now() + DAY / 2)?;
        result()?;
        t.jump_to(t.now() + DAY / 2 + 1)?;
        expect("the result after a day", vec![Refused(Code::UnknownKey)], result()?)
    })
    .tick();
    s.needs(&[]);
    for (name, code, change) in &faults[..2] {
        let (code, change) = (*code, *change);
        s.add(format!("signature/key/after-a-day/{name}"), "ID-5", move |t| {
            let errand = Errand::new(t)?;
            errand.is_taken(t, &errand.draft(t).signed())?;
            t.with(|w| change(w, errand.from));
            // Using a copy does not make it younger.
            t.jump_to(t.now() + DAY / 2)?;
            t.transmit(&errand.draft(t).signed())?;
            t.jump_to(t.now() + DAY / 2 + 1)?;
            refused(&t.transmit(&errand.draft(t).signed())?, &[code]).map(drop)
        })
        .tick();
    }
}

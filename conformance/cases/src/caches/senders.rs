//! What a node may remember of a request's signature, of a sender, and of an entry or a receipt.

use std::sync::Mutex;

use tagring_spec::local::State;
use tagring_spec::signature::content_digest;
use tagring_spec::{NodeRef, Peer, Receipt, RosterEntry};

use crate::entries::stranger;
use crate::identity::{from_anyone, impostor_of};
use crate::outbox::{publish, states};
use crate::passage::Passage;
use crate::records::Door;
use crate::support::*;
use tagring_runner::lock;
use tagring_runner::rig::{Draft, Signed};

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[]);
    s.add("cache/request/changed-fields", "SIG-2", changed_fields);
    s.add("cache/request/another-sender", "SIG-6 NET-2", |t| {
        Errand::new(t)?;
        others_than(t, Visitor)
    });
    for door in [Door::Store(Ring::Storage), Door::Deliver] {
        s.needs(&[door.profile()]);
        s.add(format!("cache/request/a-former-key-from-{}", door.name()), "SIG-6", move |t| {
            let mut passage = Passage::open(t, door, 1)?;
            t.with(|w| w.party(Author).document.former_keys = vec![other_key().public()]);
            let tag = passage.tag(t)?;
            for _ in 0..2 {
                passage.bring(t, &[signed_with(t, &t.post(&tag, t.now()), &other_key())])?;
                let draft = Draft { secret: other_key(), ..t.draft(Author, from_anyone(t)) };
                refused(&t.transmit(&draft.signed())?, &[Code::UnknownKey])?;
            }
            Ok(())
        });
    }
    s.needs(&[Profile::Ring]);
    s.add("cache/notify/another-position", "ID-3 ID-2", |t| {
        let from = Errand::new(t)?.from;
        other_positions_than(t, from)
    });
    s.needs(&[Profile::Roster]);
    s.add("cache/entry/another-sender", "SIG-6 NET-2 ROSTER-2", |t| {
        t.client(1)?;
        let who = stranger(t);
        listed(t, who)?;
        others_than(t, who)
    });
    s.add("cache/entry/changed-fields", "ROSTER-2", changed_entries);
    s.needs(&[Profile::Roster, Profile::Ring]);
    s.add("cache/entry/another-position", "ID-3 ID-2", |t| {
        let from = Errand::new(t)?.from;
        listed(t, from)?;
        other_positions_than(t, from)
    });
    s.needs(&[Profile::Client]);
    s.add("cache/receipt/of-another-post", "PUB-3", reused_receipts).tick();
}

fn listed(t: &Rig, who: Who) -> Check {
    let entry = [t.entry(who)];
    t.introduce(who, &entry[0])?;
    t.takes(2, &entry).citing("ROSTER-4")
}

/// The signature is one that the node has just verified.
fn changed_fields(t: &Rig) -> Check {
    type Change = fn(&mut Signed);
    fn in_input(signed: &mut Signed, old: &str, new: &str) {
        signed.headers.signature_input = signed.headers.signature_input.replace(old, new);
    }
    let changes: [(&str, Change); 6] = [
        ("body", |s| s.draft.body.push(b' ')),
        ("body and digest", |s| {
            s.draft.body.push(b' ');
            s.headers.content_digest = content_digest(&s.draft.body);
        }),
        ("nonce", |s| in_input(s, "runner", "forger")),
        ("time", |s| {
            let [old, new] = [0, 1].map(|by| format!("created={}", s.draft.created + by));
            in_input(s, &old, &new);
        }),
        ("network", |s| s.headers.tagring_network.push('2')),
        ("signature", |s| {
            s.headers.signature =
                Draft { secret: other_key(), ..s.draft.clone() }.signed().headers.signature;
        }),
    ];
    Errand::new(t)?;
    let request = from_anyone(t);
    for (name, change) in changes {
        let [first, second] = [(); 2].map(|()| t.draft(Visitor, request.clone()).signed());
        let forged = |signed: &Signed| {
            t.note(format!("the {name} of a request is changed after signing"));
            let mut forged = signed.clone();
            change(&mut forged);
            t.transmit(&forged)
        };
        t.reply::<Value>(&request, &t.transmit(&first)?)?;
        refused(&forged(&first)?, &[Code::BadSignature, Code::WrongNetwork, Code::Replayed])?;
        // Nor may a refusal be remembered against the true request.
        refused(&forged(&second)?, &[Code::BadSignature, Code::WrongNetwork])?;
        t.reply::<Value>(&request, &t.transmit(&second)?).citing("MSG-5")?;
    }
    // The same body under the same digest is a new request only with a signature of its own.
    let draft = Draft { secret: other_key(), ..t.draft(Visitor, request.clone()) };
    let mut forged = t.draft(Visitor, request).signed();
    forged.headers.signature = draft.signed().headers.signature;
    refused(&t.transmit(&forged)?, &[Code::BadSignature]).map(drop)
}

/// Each request differs from one of `who` in its key, its domain or its URL.
fn others_than(t: &Rig, who: Who) -> Check {
    // Any node that has a roster is a client, also one that has joined no ring.
    let request = if t.bench.claims(Profile::Client) {
        Door::Deliver.request(t, 0, &[t.post(&t.tag(), t.now())]).1
    } else {
        from_anyone(t)
    };
    let (own, secret) = t.with(|w| (w.party(who).node.clone(), w.party(who).secret.clone()));
    let (impostor, other) = (impostor_of(t, who), t.extra(None));
    t.with(|w| w.party(impostor).document.key = secret.public());
    let named = |who: Who| t.with(|w| w.party(who).node.clone());
    for (from, secret, code, requirement) in [
        (own.clone(), other_key(), Code::UnknownKey, "SIG-6"),
        (named(other), secret.clone(), Code::UnknownKey, "SIG-6"),
        (
            NodeRef { url: own.url.clone(), ..named(other) },
            secret.clone(),
            Code::BadIdentity,
            "SIG-6",
        ),
        (named(impostor), secret.clone(), Code::BadIdentity, "NET-2"),
    ] {
        t.ask::<Value>(who, request.clone())?;
        let draft = Draft { secret, ..t.draft(who, request.clone()) };
        let http = t.transmit(&draft.edited(|body| body["from"] = json!(from)).signed())?;
        refused(&http, &[code]).citing(requirement)?;
    }
    // Two that the node has not met are first named together, so a refusal could stick to either.
    let new = [t.extra(None), t.extra(None)];
    let from = NodeRef { url: named(new[1]).url, ..named(new[0]) };
    let draft = t.draft(new[1], request.clone()).edited(|body| body["from"] = json!(from));
    refused(&t.transmit(&draft.signed())?, &[Code::BadIdentity]).citing("SIG-6")?;
    [who, other, new[0], new[1]]
        .into_iter()
        .try_for_each(|who| t.ask::<Value>(who, request.clone()).map(drop))
}

/// Each `notify` differs from one of `who` in one field of its peer.
fn other_positions_than(t: &Rig, who: Who) -> Check {
    let own = t.peer(who);
    let elsewhere = t.with(|w| w.address_at(own.id.slot()));
    let derived =
        |address| t.with(|w| Peer::derive(&w.parties[&who].node, address, 0, &w.network).ok());
    let edited = |field: &str, value: Value| {
        let mut peer = json!(own);
        peer[field] = value;
        peer
    };
    for (peer, requirement) in [
        (edited("id", json!(own.id + Id::ONE)), "ID-2"),
        (edited("index", json!(1)), "ID-2"),
        (edited("address", json!(elsewhere)), "ID-2"),
        (edited("domain", json!("visitor.example")), "ID-2"),
        (edited("url", json!(t.peer(P(1)).url)), "ID-3"),
        (json!(derived(elsewhere)), "ID-3"),
        (json!(derived(neighbouring_address(t, who, 1))), "ID-3"),
    ] {
        t.notify(who).citing("RING-4")?;
        let draft = t.draft(who, t.notify_from(who, t.ring())).edited(|body| body["peer"] = peer);
        refused(&t.transmit(&draft.signed())?, &[Code::BadIdentity]).citing(requirement)?;
    }
    expect("the predecessor", Some(who), t.view()?.predecessor).citing("MSG-5")
}

/// The signature is that of the entry which the node has, or of one that it is sent next.
fn changed_entries(t: &Rig) -> Check {
    t.client(1)?;
    let who = stranger(t);
    listed(t, who)?;
    let words = |entry: Option<RosterEntry>| crate::contents::Words(json!(entry).to_string());
    let changes: [fn(&mut RosterEntry); 4] = [
        |entry| entry.version += 1,
        |entry| entry.relay.push(1),
        |entry| entry.storage.clear(),
        |entry| entry.signature.0[62] ^= 1,
    ];
    for change in changes {
        let held = t.entry_at_node(who)?;
        let next = [t.with(|w| w.entry(who, held.as_ref().map_or(0, |held| held.version) + 2))];
        for mut entry in held.iter().chain(&next).cloned() {
            change(&mut entry);
            t.introduce(who, &entry)?;
        }
        t.throughout(2, "the entry", words(held), || Ok(words(t.entry_at_node(who)?)))?;
        t.introduce(who, &next[0])?;
        t.takes(2, &next).citing("ROSTER-4")?;
    }
    Ok(())
}

/// A relay puts the signatures of good receipts under the text of others, and the holders are busy.
fn reused_receipts(t: &Rig) -> Check {
    t.with(|w| w.relays_return_receipts = true);
    t.client(4)?;
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    let good = Mutex::new(Vec::<Receipt>::new());
    let lie = Act::edit(move |_, _, reply| {
        let mut receipts: Vec<Receipt> =
            serde_json::from_value(reply["receipts"].take()).unwrap_or_default();
        let mut good = lock(&good);
        if good.is_empty() {
            good.clone_from(&receipts);
        }
        for (receipt, good) in receipts.iter_mut().zip(good.iter()) {
            receipt.signature = good.signature;
        }
        reply["receipts"] = json!(receipts);
    });
    t.on(&[], &[Op::Publish], "use the first receipts' signatures again", lie);
    let tag = t.tag();
    publish(t, &tag)?;
    t.rounds(2)?;
    let uri = publish(t, &tag)?;
    let is_stored = || Ok(states(t, &uri)?.contains(&State::Stored));
    t.throughout(3, "`GET /v1/posts` calls the second post stored", false, is_stored)
}

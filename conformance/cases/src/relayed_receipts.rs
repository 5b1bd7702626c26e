//! The origin: which of the receipts that a relay returns are good.

use tagring_spec::Receipt;
use tagring_spec::local::State;

use super::identity::impostor_of;
use super::outbox::{having, is_stored, publish, relays_tried, states};
use super::support::*;
use tagring_runner::world::World;

/// The parties to a lie about the last holder.
#[derive(Clone, Copy)]
struct Cast {
    holders: [Who; 4],
    /// A member that is no holder.
    outsider: Who,
    /// It has the last holder's domain and address, and a URL and a key of its own.
    impostor: Who,
}

/// Gives what a relay returns in place of the last holder's good receipt.
type Lie = fn(&World, Cast, Receipt) -> Receipt;

const LIES: [(&str, Lie); 15] = [
    ("forged", |w, _, r| Receipt { key: r.key, ..signed(r, &w.network.name, &other_key()) }),
    ("under-an-unlisted-key", |w, _, r| signed(r, &w.network.name, &other_key())),
    ("under-a-former-key", |w, _, r| signed(r, &w.network.name, &other_key())),
    ("for-another-network", |w, c, r| signed(r, "elsewhere", &w.parties[&c.holders[3]].secret)),
    ("with-another-nonce", |w, c, r| by_it(w, c, Receipt { nonce: r.nonce + Id::ONE, ..r })),
    ("of-another-level", |w, c, r| by_it(w, c, Receipt { level: 1, ..r })),
    ("of-the-relay-ring", |w, c, r| by_it(w, c, Receipt { ring: Ring::Relay, ..r })),
    ("of-a-lower-version", |w, c, mut r| {
        r.entries[0].version -= 1;
        by_it(w, c, r)
    }),
    ("of-a-higher-version", |w, c, mut r| {
        r.entries[0].version += 1;
        by_it(w, c, r)
    }),
    ("of-another-record", |w, c, mut r| {
        r.entries[0].id = r.entries[0].id + Id::ONE;
        by_it(w, c, r)
    }),
    ("of-a-host-that-is-no-holder", |w, c, r| w.receipt(c.outsider, 0, r.nonce, r.entries)),
    ("with-another-address", |w, c, r| {
        by_it(w, c, Receipt { address: w.peer(c.outsider).address, ..r })
    }),
    ("with-an-address-not-in-its-document", |_, _, r| r),
    ("with-another-url", |w, c, r| {
        let impostor = &w.parties[&c.impostor];
        signed(Receipt { holder: impostor.node.clone(), ..r }, &w.network.name, &impostor.secret)
    }),
    ("repeated", |w, c, r| w.receipt(c.holders[0], 0, r.nonce, r.entries)),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for (name, lie) in LIES {
        s.add(format!("receipt/origin/not-good/{name}"), "PUB-3", move |t| {
            let (tag, cast) = stage(t)?;
            t.with(|w| {
                let elsewhere = w.address_at(0);
                let document = &mut w.party(cast.holders[3]).document;
                match name {
                    "under-a-former-key" => document.former_keys = vec![other_key().public()],
                    "with-an-address-not-in-its-document" => document.address = Some(elsewhere),
                    _ => {}
                }
            });
            let how = format!("return three good receipts, and one {}", name.replace('-', " "));
            relays_return(t, &how, cast, None, lie);
            stays_unstored(t, &publish(t, &tag)?)
        });
    }
    s.add("receipt/origin/not-good/while-the-document-cannot-be-read", "PUB-3", |t| {
        let (tag, cast) = stage(t)?;
        t.with(|w| w.party(cast.holders[3]).serves = |http| http.status = 503);
        relays_return(
            t,
            "return four receipts, and one holder serves no document",
            cast,
            None,
            |_, _, r| r,
        );
        stays_unstored(t, &publish(t, &tag)?)
    });
    s.add("receipt/origin/not-good/replayed-from-an-earlier-attempt", "PUB-3", |t| {
        let (tag, cast) = stage(t)?;
        t.on(&[], &[Op::Publish], "are busy", Act::Each(Refused(Code::Busy)));
        let uri = publish(t, &tag)?;
        t.within(2, "a relay is tried", true, || Ok(!relays_tried(t).is_empty()))
            .citing("PUB-1")?;
        t.idle()?;
        let earlier = nonces(t)[0].unwrap_or(Id::ZERO);
        t.forget();
        relays_return(
            t,
            "return four receipts with the first nonce",
            cast,
            Some(earlier),
            |_, _, r| r,
        );
        t.within(64, "a relay is tried again", true, || Ok(!relays_tried(t).is_empty()))
            .citing("PUB-5")?;
        stays_unstored(t, &uri)
    })
    .tick();
    good(s);
}

fn signed(receipt: Receipt, network: &str, secret: &SecretKey) -> Receipt {
    let Receipt { holder, address, ring, level, nonce, entries, .. } = receipt;
    Receipt::sign((holder, address), (ring, level), nonce, entries, network, secret)
}

/// The receipt, signed by the last holder.
fn by_it(w: &World, cast: Cast, receipt: Receipt) -> Receipt {
    signed(receipt, &w.network.name, &w.parties[&cast.holders[3]].secret)
}

/// Starts a client to which no holder acknowledges anything, so that only receipts could count.
fn stage(t: &Rig) -> Check<(Tag, Cast)> {
    t.client(11)?;
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    // The node may have read its seed's document already. Just behind the last holder, the seed
    // cannot stand in for that one either.
    let tag = t.tag_where(|tag| {
        let holders = t.holders(Ring::Storage, tag);
        !holders.contains(&P(1)) && holders[3] == P(2)
    });
    let holders =
        t.holders(Ring::Storage, &tag).try_into().expect("eleven hosts give four holders");
    let [.., last]: [Who; 4] = holders;
    let impostor = impostor_of(t, last);
    t.with(|w| w.party(impostor).document.address = Some(w.peer(last).address));
    Ok((tag, Cast { holders, outsider: P(1), impostor }))
}

/// Has the relays take each post and store it nowhere. The receipts have `nonce`, or else the request's.
fn relays_return(t: &Rig, how: &str, cast: Cast, nonce: Option<Id>, lie: Lie) {
    let act = Act::invent(move |w, _, request| {
        let Request::Publish(publish) = request else { unreachable!("the rule is for `publish`") };
        let nonce = nonce.or(publish.nonce).unwrap_or(Id::ZERO);
        let entries: Vec<_> = publish.records.iter().map(wire::Mark::from).collect();
        let [first, second, third, last] =
            cast.holders.map(|who| w.receipt(who, 0, nonce, entries.clone()));
        let receipts = [first, second, third, lie(w, cast, last)];
        json!({ "results": vec![Taken; entries.len()], "receipts": receipts })
    });
    t.on(&[], &[Op::Publish], how, act);
}

fn stays_unstored(t: &Rig, uri: &str) -> Check {
    t.throughout(3, "the state", vec![State::Accepted], || states(t, uri))
}

fn nonces(t: &Rig) -> Vec<Option<Id>> {
    t.seen(|seen| match &seen.request {
        Request::Publish(publish) => Some(publish.nonce),
        _ => None,
    })
}

fn good(s: &mut Cases) {
    let asked = |t: &Rig| t.asked(|request| ACKS.contains(&request.operation()));
    s.add("receipt/origin/spares-the-holders", "PUB-12", move |t| {
        t.client(7)?;
        t.with(|w| w.relays_return_receipts = true);
        let (uri, tags) = (t.uri(Node).to_string(), [(); 3].map(|()| t.tag()));
        let all_stored = || {
            t.within(2, "the states", vec![State::Stored; 3], || states(t, &uri))
                .citing("PUB-5")?;
            ensure(!nonces(t).contains(&None), "a `nonce` in each `publish`", nonces(t))?;
            t.throughout(2, "the holders that get a `store` or an `offer`", NOBODY, || Ok(asked(t)))
        };
        t.app().publish(&uri, &tags.each_ref().map(Tag::as_str))?;
        all_stored()?;
        t.app().retract(&uri, &[])?;
        all_stored()
    });
    for (name, requirements, spares) in [
        ("goes-to-a-holder-without-one", "PUB-4 PUB-3", false),
        ("goes-to-no-other", "PUB-12", true),
    ] {
        s.add(format!("receipt/origin/{name}"), requirements, move |t| {
            let (tag, cast) = stage(t)?;
            t.behave();
            let how = "return the receipts of three holders";
            relays_return(t, how, cast, None, |w, c, r| {
                w.receipt(c.holders[0], 0, r.nonce, r.entries)
            });
            let (uri, last) = (publish(t, &tag)?, cast.holders[3]);
            t.within(2, &format!("{last:?} has the post"), true, || {
                Ok(having(t, &uri).contains(&last))
            })
            .citing("PUB-4")?;
            is_stored(t, &uri, 1).citing("PUB-3")?;
            let what = "the holders that get a `store` or an `offer`";
            if spares { expect(what, vec![last], asked(t)) } else { Ok(()) }
        });
    }
}

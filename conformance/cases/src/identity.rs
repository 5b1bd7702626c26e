//! The prerequisites, the node document, and who a sender may claim to be.

use tagring_spec::{Network, NodeDocument, Peer};

use super::support::*;
use tagring_runner::prerequisites::{ACCEPTS, JOINS, SIGNS, STARTS};
use tagring_runner::rig::{Draft, answer};

pub(super) fn cases(s: &mut Cases) {
    prerequisites(s);
    s.needs(&[]);
    documents(s);
    senders(s);
    s.needs(&[Profile::Ring]);
    notifiers(s);
}

fn prerequisites(s: &mut Cases) {
    s.add(STARTS, "ID-4", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        let document: NodeDocument = answer(&t.document()?)?;
        let own = t.with(|w| w.party(Node).document.clone());
        expect(
            "domain, url and key",
            (own.domain, own.url, own.key),
            (document.domain, document.url, document.key),
        )
    });
    s.add(SIGNS, "SIG-1 MSG-1", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        if !t.bench.claims(Profile::Ring) {
            t.app().lookup(Id::ZERO)?;
        }
        t.within(3, "the peers that get a valid request", peers([1]), || Ok(t.asked(|_| true)))
            .citing(if t.bench.claims(Profile::Ring) { "RING-7" } else { "LOOK-5" })
    });
    s.add(ACCEPTS, "SIG-2 SIG-6", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        let http = match t.bench.claims(Profile::Ring) {
            true => t.send(Visitor, wire::Lookup { ring: t.ring(), key: Id::ZERO })?,
            false => t.send(Visitor, wire::Deliver::from(vec![t.post(&t.tag(), t.now())]))?,
        };
        if http.status == 200 { Ok(()) } else { refused(&http, &[Code::NotMember]).map(drop) }
    });
    s.needs(&[Profile::Ring]);
    s.add(JOINS, "RING-7 RING-4 RING-9", |t| t.member(5));
}

fn documents(s: &mut Cases) {
    s.add("identity/document-is-true", "ID-4", |t| {
        t.with(|w| {
            (w.network.name, w.network.prefix_bits) = ("other-net.1".into(), 64);
            (w.network.kappa, w.network.copies) = (3, 2);
            w.network.delegations.insert(parsed("blog.example"), vec![parsed("node.example")]);
        });
        t.lay_out(1);
        let served = Ring::ALL.into_iter().filter(|&ring| t.bench.claims(ring.into()));
        let rings: Vec<Ring> = served.collect();
        let mut start = t.settings(
            Node,
            if rings.is_empty() && t.bench.claims(Profile::Ring) { &t.rings } else { &rings },
            &[P(1)],
        );
        start.former_keys = vec![other_key().public()];
        t.launch(Node, start.clone(), &t.bench.subject)?;
        let document: NodeDocument = answer(&t.document()?)?;
        expect("address", start.address, document.address)?;
        expect("former_keys", start.former_keys, document.former_keys)?;
        // A node may spell out the default.
        let in_full =
            |network: Network| Network { zone_bits: Some(network.grain().zone_bits), ..network };
        expect("network", in_full(start.network), in_full(document.network))?;
        ensure(
            document.versions.iter().any(|v| v == tagring_spec::SPEC_VERSION),
            &format!("{} among the versions", tagring_spec::SPEC_VERSION),
            &document.versions,
        )?;
        let runs =
            |profile: &Profile| document.profiles.iter().any(|name| name == profile.as_str());
        let mut claimed: Vec<_> = Profile::ALL.into_iter().filter(|&p| t.bench.claims(p)).collect();
        claimed.retain(|&profile| !matches!(profile, Profile::Balance | Profile::Public));
        let expected = format!("the profiles {claimed:?}, and without a capacity not balance");
        ensure(claimed.iter().all(runs) && !runs(&Profile::Balance), &expected, &document.profiles)
    });
    s.add("identity/advertises-its-listener-by-default", "ID-4", |t| {
        t.lay_out(0);
        let rings = if t.bench.claims(Profile::Ring) { &t.rings[..] } else { &[] };
        let mut start = t.settings(Node, rings, &[]);
        // The scripted peers would not know the node by this URL, so its seed is a path that has none.
        start.seeds.extend(start.url.take().map(|url| parsed(&format!("{url}/nobody"))));
        t.launch(Node, start, &t.bench.subject)?;
        expect("url", t.urls(Node).listen_url, answer::<NodeDocument>(&t.document()?)?.url)
    });
    s.needs(&[Profile::Client]);
    s.add("identity/client-has-no-position", "ID-4 API-11", |t| {
        t.client(1)?;
        let document: NodeDocument = answer(&t.document()?)?;
        expect("address", None, document.address)?;
        let of_rings = document.profiles.iter().any(|name| name == "relay" || name == "storage");
        ensure(!of_rings, "no profile of a ring that it does not serve", &document.profiles)?;
        expect("positions", Vec::new(), t.app().status()?.positions).citing("API-11")
    });
    s.needs(&[]);
}

fn senders(s: &mut Cases) {
    // Both URLs lead to the runner's own listener, which can therefore tell if they are dialled.
    for (name, from, to) in [("host-name", "127.0.0.1", "localhost"), ("https", "http:", "https:")]
    {
        s.add(format!("identity/sender-url/{name}"), "NET-1", move |t| {
            let errand = Errand::new(t)?;
            let url = t.with(|w| w.party(errand.from).node.url.as_str().replace(from, to));
            t.with(|w| w.party(errand.from).document.url = parsed(&url));
            let draft = errand.draft(t).edited(|body| {
                body["from"]["url"] = json!(url);
                body.get_mut("peer").into_iter().for_each(|peer| peer["url"] = json!(url));
            });
            errand.is_refused(t, &draft.signed(), &[Code::BadIdentity])?;
            expect("requests to that URL", 0, t.with(|w| w.party(errand.from).documents_read))
        });
    }
    s.add("identity/domain-is-pinned/after-its-document-is-old", "NET-2", |t| {
        let errand = Errand::new(t)?;
        errand.is_taken(t, &errand.draft(t).signed()).citing("SIG-6")?;
        t.jump_to(t.now() + DAY + HOUR)?;
        let impostor = impostor_of(t, errand.from);
        refused(&t.send(impostor, from_anyone(t))?, &[Code::BadIdentity])?;
        errand.is_taken(t, &errand.draft(t).signed())
    })
    .tick();
    s.add("identity/own-domain-is-pinned", "NET-2", |t| {
        Errand::new(t)?;
        let request = from_anyone(t);
        refused(&t.send(impostor_of(t, Node), request)?, &[Code::BadIdentity]).map(drop)
    });
    s.add("identity/own-name-needs-the-own-key", "SIG-6", |t| {
        Errand::new(t)?;
        let draft = Draft { secret: other_key(), ..t.draft(Node, from_anyone(t)) };
        refused(&t.transmit(&draft.signed())?, &[Code::UnknownKey]).map(drop)
    });
    s.add("identity/unconfirmed-url-is-not-pinned", "NET-2", |t| {
        let errand = Errand::new(t)?;
        let impostor = impostor_of(t, errand.from);
        t.down(&[impostor]);
        let draft = t.draft(impostor, wire::Lookup { ring: t.ring(), key: Id::ZERO });
        t.transmit(&draft.signed())?;
        errand.is_taken(t, &errand.draft(t).signed())
    });
}

/// A request that the node takes from any sender.
pub(super) fn from_anyone(t: &Rig) -> Request {
    match t.bench.claims(Profile::Ring) {
        true => wire::Lookup { ring: t.ring(), key: Id::ZERO }.into(),
        false => wire::Deliver::from(vec![t.post(&t.tag(), t.now())]).into(),
    }
}

/// A client with another's domain, and a URL, a key and a fitting document of its own.
pub(super) fn impostor_of(t: &Rig, who: Who) -> Who {
    let impostor = t.extra(None);
    t.with(|w| {
        let domain = w.party(who).node.domain.clone();
        w.add(impostor, Some(domain), None);
    });
    t.note(format!("{impostor:?} claims the domain of {who:?}"));
    impostor
}

fn notifiers(s: &mut Cases) {
    type Claim = fn(&Rig, Who) -> Value;
    let claims: [(&str, &str, Claim); 7] = [
        ("chosen-id", "ID-2", |t, who| {
            let mut peer = json!(t.peer(who));
            peer["id"] = json!(t.id(Node) - Id::ONE);
            peer
        }),
        ("id-of-another-index", "ID-2", |t, who| {
            let mut peer = json!(t.peer(who));
            peer["index"] = json!(1);
            peer
        }),
        ("index-at-kappa", "ID-2 ID-1", |t, who| {
            let (mut peer, own) = (json!(t.peer(who)), t.peer(who));
            peer["index"] = json!(16);
            peer["id"] = json!(t.with(|w| w.network.net(own.address)).id(&own.domain, 16));
            peer
        }),
        ("another-nodes-position", "ID-3", |t, who| json!(t.peer(t.between(who, Node)))),
        ("another-url", "ID-3", |t, who| {
            let mut peer = json!(t.peer(who));
            peer["url"] = json!(t.peer(P(1)).url);
            peer
        }),
        ("address-not-in-its-document", "ID-3", |t, who| {
            t.with(|w| w.party(who).document.address = Some(w.peer(P(1)).address));
            json!(t.peer(who))
        }),
        ("address-outside-the-local-range", "NET-1", |t, who| {
            let address = parsed("2001:db9::1");
            t.with(|w| w.party(who).document.address = Some(address));
            json!(t.with(|w| Peer::derive(&w.parties[&who].node, address, 0, &w.network).ok()))
        }),
    ];
    for (name, requirements, claim) in claims {
        s.add(format!("identity/notify/{name}"), requirements, move |t| {
            let errand = Errand::new(t)?;
            let draft = errand.draft(t).edited(|body| body["peer"] = claim(t, errand.from));
            errand.is_refused(t, &draft.signed(), &[Code::BadIdentity])?;
            expect("the predecessor", Some(P(2)), t.view()?.predecessor).citing("MSG-5")
        });
    }
    s.add("identity/notify/document-without-an-address", "ID-3", |t| {
        let errand = Errand::new(t)?;
        t.with(|w| w.party(errand.from).document.address = None);
        errand.is_refused(t, &errand.draft(t).signed(), &[Code::BadIdentity])
    });
    for (name, was_client) in [("from-a-new-address", false), ("from-a-former-client", true)] {
        s.add(format!("identity/notify/{name}"), "ID-5 ID-3", move |t| {
            let errand = Errand::new(t)?;
            let former = (!was_client).then(|| t.with(|w| w.address_at(0)));
            let present =
                t.with(|w| std::mem::replace(&mut w.party(errand.from).document.address, former));
            t.ask::<Value>(errand.from, from_anyone(t)).citing("SIG-6")?;
            t.note(format!("{:?} restarts with another address", errand.from));
            t.with(|w| w.party(errand.from).document.address = present);
            t.jump_to(t.now() + t.with(|w| w.parameters.round_ms) + 1)?;
            errand.is_taken(t, &errand.draft(t).signed())
        })
        .tick();
    }
    s.add("identity/notify/address-in-another-text-form", "ID-3 ID-1", |t| {
        let errand = Errand::new(t)?;
        let long =
            t.peer(errand.from).address.to_string().to_uppercase().replace("::1", ":0::0001");
        errand.is_taken(
            t,
            &errand.draft(t).edited(|body| body["peer"]["address"] = json!(long)).signed(),
        )
    });
    s.add("identity/notify/smaller-kappa", "ID-2 ID-1", |t| {
        t.with(|w| w.network.kappa = 2);
        super::joining::found(t)?;
        t.with(|w| w.network.kappa = 16);
        let [inside, outside] =
            [1, 2].map(|index| t.extra(Some((t.with(|w| w.address_at(0)), index))));
        t.with(|w| [inside, outside].map(|who| w.party(who).document.network.kappa = 2));
        refused(&t.send(outside, t.notify_from(outside, t.ring()))?, &[Code::BadIdentity])?;
        expect("the predecessor", Some(inside), t.notify(inside)?.predecessor)
    });
    s.add("identity/notify/highest-index", "ID-2 ID-1", |t| {
        t.lay_out(0);
        t.start(&t.rings, &[])?;
        t.joined()?;
        let who = t.extra(Some((t.with(|w| w.address_at(0)), 15)));
        expect("the predecessor", Some(who), t.notify(who)?.predecessor)
    });
    for bits in [48, 64] {
        s.add(format!("identity/own-id/prefix-{bits}"), "ID-1 API-11", move |t| {
            t.with(|w| w.network.prefix_bits = bits);
            t.lay_out(0);
            let address = neighbouring_address(t, Node, 0x5678);
            t.with(|w| w.add(Node, None, Some((address, 0))));
            t.start(&t.rings, &[])?;
            let positions = t.app().status()?.positions.into_iter();
            expect("the positions' IDs", vec![t.id(Node)], positions.map(|at| at.id).collect())
        });
    }
}

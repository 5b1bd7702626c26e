//! A peer enters a node's tables only if it answers at the address that it claims (PUBLIC-3).

use tagring_spec::NodeDocument;

use super::stage::*;
use crate::support::*;
use tagring_runner::world::Http;

type Lie = fn(&mut NodeDocument);

/// What the document at the claimed address may say instead. The one that DNS leads to is in order.
const LIES: [(&str, Lie); 4] = [
    ("document-with-another-address", |document| document.address = Some(parsed("32.0.0.1"))),
    ("document-without-an-address", |document| document.address = None),
    ("document-of-another-domain", |document| document.domain = parsed("else.example")),
    ("document-with-another-url", |document| document.url = parsed("https://else.example")),
];

pub(super) fn cases(s: &mut Cases) {
    notifiers(s);
    for (name, outage) in Outage::ALL {
        s.public(Profile::Ring, &format!("claim/notify/{name}"), "PUBLIC-3", move |t| {
            let who = notifier(t)?;
            outage.befall(t, &t.host_of(who));
            is_kept_out(t, who)
        });
        s.public(Profile::Ring, &format!("claim/hearsay/{name}"), "PUBLIC-3", move |t| {
            t.member(4)?;
            let [invented, real] = [2, 3].map(|n| t.between(P(n), P(n + 1)));
            for who in [invented, real] {
                t.behind_a_cdn(who);
                t.list(who);
            }
            outage.befall(t, &t.host_of(invented));
            let list = vec![P(1), P(2), P(3), real, P(4)];
            t.within(3, "the list", list, || Ok(t.view()?.successors))?;
            // Fingers show only in referrals.
            t.throughout(9, &format!("a referral names {invented:?}"), false, || {
                let referral = t.referral(t.id(P(4)))?;
                Ok(referral.closer.iter().any(|peer| t.who(peer) == invented))
            })
        });
    }
    s.public(Profile::Ring, "claim/hearsay/as-first-successor", "PUBLIC-3", |t| {
        t.member(3)?;
        let invented = t.between(Node, P(1));
        t.behind_a_cdn(invented);
        Outage::Nobody.befall(t, &t.host_of(invented));
        t.list(invented);
        t.throughout(3, "the list", peers(1..=3), || Ok(t.view()?.successors))
    });
    s.public(Profile::Roster, "claim/roster-entry", "ROSTER-2 PUBLIC-3", |t| {
        t.client(3)?;
        let [invented, real] = [1, 2].map(|n| t.between(P(n), P(n + 1)));
        [invented, real].into_iter().for_each(|who| _ = t.behind_a_cdn(who));
        Outage::Nobody.befall(t, &t.host_of(invented));
        let good = t.entry(real);
        t.introduce(invented, &t.entry(invented))?;
        t.introduce(real, &good)?;
        t.takes(2, &[good]).citing("ROSTER-4")?;
        t.throughout(2, &format!("its entry of {invented:?}"), None, || t.entry_at_node(invented))
    });
}

fn notifiers(s: &mut Cases) {
    s.public(Profile::Ring, "claim/notify/true-in-each-family", "PUBLIC-3", |t| {
        let first = notifier(t)?;
        is_taken(t, first)?;
        let second = t.between(first, Node);
        t.behind_a_cdn(second);
        is_taken(t, second)
    });
    for (name, lie) in LIES {
        s.public(Profile::Ring, &format!("claim/notify/{name}"), "PUBLIC-3 ID-3", move |t| {
            let who = notifier(t)?;
            let mut document = t.with(|w| w.party(who).document.clone());
            lie(&mut document);
            t.note(format!("at its claimed address, {who:?} serves a {}", name.replace('-', " ")));
            t.site(&t.host_of(who), |site| {
                site.pages.insert(DOCUMENT.into(), Http::json(&document))
            });
            is_kept_out(t, who)
        });
    }
    s.public(Profile::Ring, "claim/notify/redirect-at-the-address", "PUBLIC-3 NET-3", |t| {
        let who = notifier(t)?;
        let host = t.host_of(who);
        serve(t, &host, DOCUMENT, redirect(307, &format!("https://{host}{DOCUMENT}")));
        is_kept_out(t, who)
    });
    s.public(Profile::Ring, "claim/notify/second-address-of-a-known-peer", "PUBLIC-3", |t| {
        let who = notifier(t)?;
        is_taken(t, who)?;
        let halfway = t.between(who, Node);
        let address = t.peer(halfway).address;
        t.note(format!("{who:?} claims the address of {halfway:?}, also in its document"));
        t.with(|w| w.party(who).document.address = Some(address));
        let (node, network) = t.with(|w| (w.party(who).node.clone(), w.network.clone()));
        let peer = tagring_spec::Peer::derive(&node, address, 0, &network);
        let notify =
            wire::Notify { peer: peer.expect("it has a net"), ..t.notify_from(who, t.ring()) };
        refused(&t.send(who, notify)?, &[Code::BadIdentity]).map(drop)
    });
    s.public(Profile::Ring, "claim/notify/proof-lasts-a-day", "PUBLIC-3", |t| {
        close_after_each_request(t);
        t.member(3)?;
        // It does not become the predecessor, so the node has no other dealings with it.
        let who = t.between(P(1), P(2));
        t.behind_a_cdn(who);
        t.notify(who)?;
        t.idle()?;
        Outage::Nobody.befall(t, &t.host_of(who));
        t.jump_to(t.now() + DAY + HOUR)?;
        is_kept_out(t, who)
    })
    .tick();
    s.public(Profile::Ring, "claim/notify/failure-lasts-a-round", "PUBLIC-3", |t| {
        let who = notifier(t)?;
        let site = t.site(&t.host_of(who), |site| site.clone());
        Outage::Nobody.befall(t, &site.host);
        is_kept_out(t, who)?;
        t.note(format!("{who:?} now answers at its claimed address"));
        t.internet(|net| net.sites.push(site));
        t.rounds(2)?;
        is_taken(t, who)
    })
    .tick();
}

/// Starts a member, and gives a nearer predecessor that DNS finds away from its claimed address.
fn notifier(t: &Rig) -> Check<Who> {
    t.member(2)?;
    let who = t.between(P(2), Node);
    t.behind_a_cdn(who);
    Ok(who)
}

fn is_taken(t: &Rig, who: Who) -> Check {
    t.notify(who)?;
    expect("the predecessor", Some(who), t.view()?.predecessor)
}

fn is_kept_out(t: &Rig, who: Who) -> Check {
    let before = t.view()?.predecessor;
    refused(&t.send(who, t.notify_from(who, t.ring()))?, &[Code::BadIdentity])?;
    expect("the predecessor", before, t.view()?.predecessor)
}

//! Where a node dials, and which certificates it takes (PUBLIC-2).

use std::collections::BTreeSet;

use tagring_spec::local::State;

use super::stage::*;
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    claimed_addresses(s);
    for (name, outage) in Outage::ALL {
        certificates(s, name, outage);
    }
}

fn claimed_addresses(s: &mut Cases) {
    s.public(Profile::Client, "dial/both-families-without-dns", "PUBLIC-2", |t| {
        t.client(5)?;
        t.note("DNS knows only the seed, p1");
        t.internet(|net| net.names.retain(|name, _| name == "p1.example"));
        (2..=5).try_for_each(|n| {
            let what = format!("the owner of the ID of p{n}, at {}", t.peer(P(n)).address);
            expect(&what, P(n), t.app().owner(t.id(P(n)))?)
        })
    });
    s.public(Profile::Client, "dial/two-peers-at-one-address", "PUBLIC-2", |t| {
        t.lay_out(3);
        let twin = t.extra(Some((t.peer(P(2)).address, 1)));
        t.note(format!("{twin:?} has the address of p2, and a certificate of its own"));
        t.list(twin);
        t.start(&[], &[P(1)])?;
        let is_found = |who| expect("the owner", who, t.app().owner(t.id(who))?);
        [P(2), twin, P(2)].into_iter().try_for_each(is_found)
    });
    s.public(Profile::Client, "dial/a-connection-proves-no-other-address", "PUBLIC-2", |t| {
        let liar = ring_with_newcomer(t);
        t.behind_a_cdn(liar);
        Outage::Nobody.befall(t, &t.host_of(liar));
        // As the seed, it is rightly reached through DNS, and that connection stays open.
        t.start(&[], &[liar])?;
        expect("the owner", P(2), t.app().owner(t.id(liar))?)
    });
    s.public(Profile::Client, "dial/all-requests-of-a-client", "PUBLIC-2", |t| {
        t.lay_out(6);
        only_at_claimed_addresses(t, || {
            t.start(&[], &[P(1)])?;
            use_the_network(t)
        })
    });
    for ring in Ring::ALL {
        let id = format!("dial/all-requests-of-a-member/{ring}");
        s.public(ring.into(), &id, "PUBLIC-2", |t| {
            t.lay_out(6);
            only_at_claimed_addresses(t, || {
                t.join(&[P(1)])?;
                use_the_network(t)?;
                let record = t.record(&t.held_tag(), t.now());
                t.give(std::slice::from_ref(&record))?;
                t.alert()?;
                let lacking = || Ok(t.lacking(std::slice::from_ref(&record), &[]));
                t.within(8, "the holders that lack the record", Vec::new(), lacking)
                    .citing("REPAIR-2")?;
                t.leave(Node)
            })
        });
    }
}

/// All peers but the seed also answer where DNS leads, and must get no signed request there.
fn only_at_claimed_addresses(t: &Rig, work: impl FnOnce() -> Check) -> Check {
    let elsewhere: Vec<_> = (2..=6).map(|n| t.behind_a_cdn(P(n))).collect();
    work()?;
    let astray: BTreeSet<String> = t.internet(|net| {
        let dials = net.dials.iter().filter(|dial| elsewhere.contains(&dial.to));
        dials
            .flat_map(|dial| dial.posts.iter().map(|path| format!("{path} at {}", dial.to)))
            .collect()
    });
    expect("the requests that went to a peer through DNS", Vec::new(), Vec::from_iter(astray))
}

/// Subscribes, publishes and reads.
fn use_the_network(t: &Rig) -> Check {
    let (app, tag) = (t.app(), t.tag());
    app.subscribe(&tag)?;
    let in_force = vec![(tag.to_string(), true)];
    t.within(4, "the subscriptions", in_force, || app.subscriptions()).citing("SUB-1")?;
    let uri = t.uri(Node).to_string();
    app.publish(&uri, &[tag.as_str()])?;
    let states = || Ok(app.listings(&uri)?.iter().map(|listing| listing.state).collect());
    t.within(4, "the post's state", vec![State::Stored], states).citing("PUB-3")?;
    expect("the tag's history", vec![uri], history(t, &tag, &[])?).citing("HIST-5")
}

fn certificates(s: &mut Cases, name: &str, outage: Outage) {
    s.public(Profile::Client, &format!("dial/peer/{name}"), "PUBLIC-2", move |t| {
        let who = ring_with_newcomer(t);
        t.behind_a_cdn(who);
        outage.befall(t, &t.host_of(who));
        t.start(&[], &[P(1)])?;
        expect("the owner", P(2), t.app().owner(t.id(who))?)
    });
    s.public(Profile::Client, &format!("dial/seed-and-sender/{name}"), "PUBLIC-2", move |t| {
        t.lay_out(2);
        let sender = t.extra(None);
        [P(1), sender].into_iter().for_each(|who| outage.befall(t, &t.host_of(who)));
        t.start(&[], &[P(1)])?;
        refused(&t.app().lookup(t.id(P(2)))?, &[Code::Unavailable])?;
        refused(&call_from(t, sender, &t.tag())?, &[Code::Unconfirmed]).map(drop)
    });
    s.public(Profile::Relay, &format!("dial/subscriber/{name}"), "PUBLIC-2", move |t| {
        close_after_each_request(t);
        let tag = Door::Publish.open(t)?;
        let leases = [(); 3].map(|()| t.record(&tag, t.now()));
        t.give(&leases)?;
        let [first, second, gone] = leases.map(|lease| t.origin(&lease));
        outage.befall(t, &t.host_of(gone));
        let post = t.post(&tag, t.now());
        Door::Publish.answers(t, &post, Taken).citing("RELAY-1")?;
        let reached = || Ok(t.recipients(Op::Deliver, &post));
        t.within(2, "the subscribers that get the post", vec![first, second], reached)?;
        t.throughout(2, "the subscribers that get the post", vec![first, second], reached)
    });
}

//! Which URLs a node may have (PUBLIC-1). Each of these answers, so only its form is at fault.

use super::stage::*;
use crate::support::*;

/// With `{}` for the party's domain.
const BAD: [(&str, &str); 5] = [
    ("plain-http", "http://{}"),
    ("another-domain", "https://elsewhere.example"),
    ("a-subdomain", "https://www.{}"),
    ("an-address", "https://32.0.0.1"),
    ("a-path", "https://{}/tagring"),
];

pub(super) fn cases(s: &mut Cases) {
    for (name, form) in BAD {
        s.public(Profile::Client, &format!("url/{name}"), "PUBLIC-1", move |t| {
            let tag = follower(t)?;
            let who = t.extra(None);
            give_url(t, who, form);
            refused(&call_from(t, who, &tag)?, &[Code::BadIdentity])?;
            Door::Deliver.answers(t, &post_by(t, who, &tag), Refused(Code::BadIdentity))
        });
        s.public(Profile::Client, &format!("url/of-a-peer/{name}"), "PUBLIC-1 MSG-6", move |t| {
            let who = ring_with_newcomer(t);
            give_url(t, who, form);
            t.start(&[], &[P(1)])?;
            // Every referral names this peer, so the lookup may well find nobody.
            t.app().lookup(t.id(who))?;
            expect(&format!("{who:?} is sent a request"), false, t.asked(|_| true).contains(&who))
        });
    }
    s.public(Profile::Storage, "url/of-an-origin-at-a-holder", "PUBLIC-1", |t| {
        let tag = Door::Store.open(t)?;
        BAD.into_iter().try_for_each(|(_, form)| {
            let who = t.extra(None);
            give_url(t, who, form);
            Door::Store.answers(t, &post_by(t, who, &tag), Refused(Code::BadIdentity))
        })
    });
    s.public(Profile::Client, "url/a-port-is-allowed", "PUBLIC-1 PUBLIC-2", |t| {
        let who = ring_with_newcomer(t);
        give_url(t, who, "https://{}:8443");
        t.start(&[], &[P(1)])?;
        expect("the owner", who, t.app().owner(t.id(who))?)?;
        let tag = t.tag();
        t.app().subscribe(&tag)?;
        is_accepted(&call_from(t, who, &tag)?)?;
        Door::Deliver.answers(t, &post_by(t, who, &tag), Taken)
    });
}

fn give_url(t: &Rig, who: Who, form: &str) {
    t.move_to(who, &form.replace("{}", &t.host_of(who)));
}

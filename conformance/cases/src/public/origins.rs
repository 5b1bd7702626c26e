//! Origins whose document cannot be read: gone, or live and no node (PUBLIC-6).

use super::stage::*;
use crate::support::*;
use tagring_runner::world::Http;
use tagring_runner::world::internet::OTHER_PORT;

const FORGED: wire::Outcome = Refused(Code::BadIdentity);
/// A timeout that a case can wait for, and that a handshake on a busy machine still meets.
const TIMEOUT_MS: Millis = 5000;

pub(super) fn cases(s: &mut Cases) {
    for door in [Door::Deliver, Door::Store] {
        gone(s, door);
        live(s, door);
    }
    s.public(Profile::Client, "origin/never-answers", "PUBLIC-6 MSG-8", |t| {
        t.with(|w| w.parameters.timeout_ms = TIMEOUT_MS);
        let (tag, origin) = (follower(t)?, t.extra(None));
        t.note(format!("{origin:?} takes requests and never answers"));
        t.site(&t.host_of(origin), |site| site.hangs = true);
        Door::Deliver.answers(t, &post_by(t, origin, &tag), Refused(Code::Unconfirmed))
    });
    s.public(Profile::Client, "origin/known-and-down-for-a-day", "PUBLIC-6 REC-10", |t| {
        let tag = follower(t)?;
        let origins = [t.extra(None), at_port(t, OTHER_PORT)];
        for origin in origins {
            Door::Deliver.answers(t, &post_by(t, origin, &tag), Taken).citing("REC-7")?;
            Outage::Nobody.befall(t, &t.host_of(origin));
        }
        t.jump_to(t.now() + DAY + HOUR)?;
        Door::Deliver.answers(t, &post_by(t, origins[0], &tag), Taken).citing("REC-10")?;
        Door::Deliver.answers(t, &post_by(t, origins[1], &tag), FORGED)
    })
    .tick();
}

fn gone(s: &mut Cases, door: Door) {
    let id = |name| format!("origin/{}/{name}", door.operation().name());
    let result = door.when_unconfirmed();
    s.public(door.profile(), &id("no-answer"), "PUBLIC-6", move |t| {
        let (tag, unnamed) = (door.open(t)?, t.extra(None));
        let host = t.host_of(unnamed);
        t.note(format!("DNS does not know {host}"));
        t.internet(|net| net.names.remove(&host));
        door.answers(t, &post_by(t, unnamed, &tag), result)?;
        Outage::ALL.into_iter().try_for_each(|(_, outage)| {
            // A node that took a bad certificate would find no document, and say so.
            let origin = answering(t, t.extra(None), with_status(404));
            outage.befall(t, &t.host_of(origin));
            door.answers(t, &post_by(t, origin, &tag), result)
        })
    });
    s.public(door.profile(), &id("overloaded"), "PUBLIC-6", move |t| {
        let tag = door.open(t)?;
        [429, 500, 502, 599].into_iter().try_for_each(|status| {
            let origin = answering(t, t.extra(None), with_status(status));
            door.answers(t, &post_by(t, origin, &tag), result)
        })
    });
}

fn live(s: &mut Cases, door: Door) {
    let id = |name| format!("origin/{}/{name}", door.operation().name());
    s.public(door.profile(), &id("answers-and-is-no-node"), "PUBLIC-6", move |t| {
        let tag = door.open(t)?;
        let page = Http { body: "<p>Welcome</p>".into(), ..with_status(200) };
        let mut pages = [200, 400, 403, 404, 428, 499].map(with_status).into_iter().chain([page]);
        pages.try_for_each(|page| {
            door.answers(t, &post_by(t, answering(t, t.extra(None), page), &tag), FORGED)
        })
    });
    s.public(door.profile(), &id("redirects"), "PUBLIC-6 NET-3", move |t| {
        let (tag, origin) = (door.open(t)?, t.extra(None));
        let document = t.with(|w| Http::json(&w.party(origin).document));
        t.site(&t.host_of(origin), |site| site.pages.insert("/moved".into(), document));
        answering(t, origin, redirect(301, "/moved"));
        door.answers(t, &post_by(t, origin, &tag), FORGED)
    });
    s.public(door.profile(), &id("names-a-port"), "PUBLIC-6", move |t| {
        let tag = door.open(t)?;
        // Nothing listens at the first, and the last is the usual one, spelt out.
        for port in [8444, OTHER_PORT, 443] {
            let origin = at_port(t, port);
            Outage::Nobody.befall(t, &t.host_of(origin));
            door.answers(t, &post_by(t, origin, &tag), FORGED)?;
        }
        let overloaded = answering(t, at_port(t, OTHER_PORT), with_status(503));
        door.answers(t, &post_by(t, overloaded, &tag), FORGED)
    });
}

fn at_port(t: &Rig, port: u16) -> Who {
    let origin = t.extra(None);
    t.move_to(origin, &format!("https://{}:{port}", t.host_of(origin)));
    origin
}

/// Has a party answer with this in place of its document.
fn answering(t: &Rig, origin: Who, page: Http) -> Who {
    serve(t, &t.host_of(origin), DOCUMENT, page);
    origin
}

fn with_status(status: u16) -> Http {
    Http { status, ..Http::json(&json!({})) }
}

//! Calls of the application in the middle of an origin's attempt.

use tagring_spec::PostUri;
use tagring_spec::local::State;

use crate::contents::none;
use crate::leases::{in_force, relays_get};
use crate::outbox::{are_stored, is_stored, publish, signed, states};
use crate::support::*;
use tagring_runner::rig::Point;

/// Two rounds for the attempt that was under way, and two for the next.
const NEXT_ATTEMPT: u64 = 4;

/// Is given a post's tag and URI. Gives the URI whose records it has changed.
type Meanwhile = fn(&Rig, &Tag, &str) -> Check<String>;

const CALLS: [(&str, Meanwhile); 4] = [
    ("retracting", |t, _, uri| t.app().retract(uri, &[]).map(|_| uri.to_owned())),
    ("retracting-and-publishing", |t, tag, uri| {
        t.app().retract(uri, &[])?;
        t.app().publish(uri, &[tag.as_str()]).map(|_| uri.to_owned())
    }),
    ("another-tag", |t, _, uri| t.app().publish(uri, &[t.tag().as_str()]).map(|_| uri.to_owned())),
    ("another-post", |t, tag, _| publish(t, tag)),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for point in [Point::LOOKUP, Point::PUBLISH, Point::OFFER, Point::STORE, Point::LAST_STORE] {
        for (name, meanwhile) in CALLS {
            let id = format!("overlap/attempt/at-{}/{name}", point.name);
            s.add(id, "PUB-5 PUB-1 PUB-3 PUB-9 API-5", move |t| goes_out(t, point, meanwhile))
                .tick();
        }
    }
    let id = "overlap/attempt/behind-slow-holders/more-posts";
    s.add(id, "PUB-3 PUB-5", keeps_results_apart).tick();
    let id = "overlap/attempt/at-a-fetch/retracting";
    s.add(id, "API-4 API-12 PUB-9", retracts_during_a_check).tick();
    for point in [Point::LOOKUP, Point::STORE, Point::LAST_STORE] {
        for (name, slow, calls) in [
            ("subscription", "subscribe", &["unsubscribe"][..]),
            ("subscription", "subscribe", &["unsubscribe", "subscribe"]),
            ("renewal", "", &["unsubscribe"]),
            ("unsubscription", "unsubscribe", &["subscribe"]),
        ] {
            let id = format!("overlap/{name}/at-{}/{}", point.name, calls.join("-and-"));
            let first = if calls.ends_with(&["subscribe"]) { "SUB-1" } else { "SUB-3" };
            s.add(id, &format!("{first} API-6 REC-9"), move |t| follows(t, point, slow, calls))
                .tick();
        }
    }
}

fn goes_out(t: &Rig, point: Point, meanwhile: Meanwhile) -> Check {
    t.with(|w| w.relays_store = false);
    t.client(4)?;
    t.idle()?;
    t.hold(point, Act::Ideal);
    let tag = t.tag();
    let mut uri = publish(t, &tag)?;
    let mut records = signed(t, &uri, &t.app().listings(&uri)?);
    t.while_held(2, || {
        uri = meanwhile(t, &tag, &uri)?;
        records = signed(t, &uri, &t.app().listings(&uri)?);
        Ok(())
    })?;
    t.release();
    are_stored(t, &uri, &records, NEXT_ATTEMPT)?;
    records.retain(|record| t.recipients(Op::Publish, record).is_empty());
    none("records that no relay was sent in a `publish`", &records).citing("PUB-1")?;
    t.within(2, "`outbox` in the status", 0, || Ok(t.app().status()?.outbox)).citing("API-11")
}

/// Posts that have waited may travel in one batch, of which one holder refuses every third.
fn keeps_results_apart(t: &Rig) -> Check {
    t.with(|w| w.relays_store = false);
    t.client(4)?;
    let (tag, domain) = (t.tag(), t.with(|w| w.party(Node).node.domain.clone()));
    let uris: Vec<PostUri> = (0..18).map(|_| t.uri(Node)).collect();
    let id = |uri: &PostUri| Statement::Post { uri: uri.clone() }.record_id(&tag, &domain);
    let unwanted: Vec<Id> = uris.iter().skip(1).step_by(3).map(id).collect();
    let choosy = Act::invent(move |_, _, request| {
        let (ids, otherwise): (Vec<Id>, _) = match request {
            Request::Offer(offer) => (offer.entries.iter().map(|e| e.id).collect(), "missing"),
            _ => (request.records().iter().map(Record::id).collect(), "ok"),
        };
        let result = |id| if unwanted.contains(id) { "busy" } else { otherwise };
        json!({ "results": ids.iter().map(result).collect::<Vec<_>>() })
    });
    t.idle()?;
    t.on(&[P(3)], ACKS, "refuse every third post", choosy.clone());
    t.on(&[P(3)], &[Op::Store], "hold back the reply", choosy.held());
    let publish = |uri: &PostUri| t.app().publish(uri.as_str(), &[tag.as_str()]).map(drop);
    publish(&uris[0])?;
    let held = t.while_held(2, || uris[1..].iter().try_for_each(publish))?;
    t.release();
    if !held {
        uris[1..].iter().try_for_each(publish)?;
    }
    t.rounds(NEXT_ATTEMPT)?;
    for (n, uri) in uris.iter().enumerate() {
        let is_stored = states(t, uri.as_str())? == [State::Stored];
        let what = format!("`GET /v1/posts` calls {uri} stored");
        expect(&what, n % 3 != 1, is_stored).citing(if is_stored { "PUB-3" } else { "PUB-5" })?;
    }
    Ok(())
}

/// The node is about to sign its post again, above a retraction that it has forgotten.
fn retracts_during_a_check(t: &Rig) -> Check {
    t.client(4)?;
    let tag = t.tag();
    let uri = publish(t, &tag)?;
    is_stored(t, &uri, 4).citing("PUB-5")?;
    t.round()?;
    let post = signed(t, &uri, &t.app().listings(&uri)?).remove(0);
    t.plant(&t.holders(Ring::Storage, &tag), &[t.revoke(&post, post.version + 1)]);
    t.restart()?;
    t.idle()?;
    t.hold_from(Point::FETCH, Act::Ideal);
    t.app().publish(&uri, &[tag.as_str()])?;
    let mut retraction = Vec::new();
    let held = t.while_held(2, || {
        retraction = signed(t, &uri, &t.app().retract(&uri, &[])?);
        Ok(())
    })?;
    expect("within 2 rounds, a holder is sent `fetch`", true, held).citing("API-12")?;
    are_stored(t, &uri, &retraction, 2 * NEXT_ATTEMPT)
}

/// `slow` is the call whose attempt is held up; without one it is a renewal.
fn follows(t: &Rig, point: Point, slow: &str, calls: &[&str]) -> Check {
    t.client(5)?;
    let tag = t.tag();
    if slow != "subscribe" {
        t.app().subscribe(&tag)?;
        t.within(3, "in_force", vec![true], || in_force(t)).citing("SUB-1")?;
        // Its catching up must not meet the hold.
        t.rounds(4)?;
    }
    if slow.is_empty() {
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.jump_to(t.now() + LEASE / 4 * 3)?;
        t.behave();
    }
    t.idle()?;
    t.hold(point, Act::Ideal);
    if !slow.is_empty() {
        t.app().follow(slow, &[tag.as_str()])?;
    }
    let call = || calls.iter().try_for_each(|call| t.app().follow(call, &[tag.as_str()]).map(drop));
    if !t.while_held(2, call)? {
        t.release();
        call()?;
    }
    let is_followed = calls.ends_with(&["subscribe"]);
    let kind = if is_followed { "subscription" } else { "unsubscription" };
    t.rounds(2)?;
    relays_get(t, 1, &tag, kind, 0)?;
    let expected = if is_followed { vec![true] } else { Vec::new() };
    t.within(1, "in_force of each tag followed", expected, || in_force(t)).citing("API-6")?;
    t.within(1, "`outbox` in the status", 0, || Ok(t.app().status()?.outbox)).citing("API-11")?;
    // The late reply must have left neither a renewal behind, nor a lease without one.
    let later = t.now() + LEASE / 4 * 3;
    t.jump_to(later)?;
    t.rounds(2)?;
    let (since, duty) = if is_followed { (later, "SUB-2") } else { (0, "SUB-3") };
    relays_get(t, 0, &tag, kind, since).citing(duty)
}

//! A relay that is still passing one post on when more arrives.

use super::waits::{Wait, Write};
use crate::contents::*;
use crate::passage::Passage;
use crate::records::{Door, by};
use crate::relay::subscribers;
use crate::support::*;
use tagring_runner::rig::Point;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Relay]);
    let ends = [("", Act::Ideal), ("-that-fails", Act::Refuse(Code::Busy))];
    for point in [Point::LOOKUP, Point::STORE, Point::DELIVER] {
        for (end, act) in ends.clone() {
            let id = format!("overlap/relay/at-{}{end}/more-posts", point.name);
            s.add(id, "RELAY-4 RELAY-3 RELAY-1", move |t| queues(t, point, act.clone())).tick();
        }
    }
    for &wait in Wait::all_at(Door::Publish) {
        let id = format!("overlap/publish/{}/other-subscribers", wait.name());
        s.add(id, "RELAY-5 RELAY-4", move |t| subscribers_count_last(t, wait)).tick();
    }
    for point in [Point::LOOKUP, Point::STORE] {
        let id = format!("overlap/relay/at-{}/an-unsubscription", point.name);
        s.add(id, "RELAY-5", move |t| obeys_an_unsubscription(t, point)).tick();
        let id = format!("overlap/relay/at-{}/another-nonce", point.name);
        s.add(id, "RELAY-6", move |t| keeps_nonces_apart(t, point)).tick();
    }
    s.add("overlap/relay/at-a-second-deliver/another-failure", "RELAY-7", fails_twice)
        .should()
        .tick();
}

/// While one request is in flight, several more posts and a retraction of the first arrive.
fn queues(t: &Rig, point: Point, act: Act) -> Check {
    let mut passage = Passage::open(t, Door::Publish, 3)?;
    let tags = [passage.tag(t)?, passage.tag(t)?];
    let (audience, _) = subscribers(t, &tags[0], 1)?;
    t.give(&[t.sign(audience[0], Statement::Subscription, &tags[1], t.now())])?;
    t.idle()?;
    let first = t.post(&tags[0], t.now());
    let queued = t.post(&tags[0], t.now());
    let records = [
        first.clone(),
        queued.clone(),
        t.post(&tags[1], t.now()),
        t.revoke(&first, first.version + 1),
        t.revoke(&queued, queued.version + 1),
        by(t, Visitor, &first),
    ];
    let is_lost = matches!(act, Act::Refuse(_));
    if point.name == Point::DELIVER.name {
        t.on(&audience, &[Op::Deliver], "hold back the reply", act.held());
    } else {
        t.hold(point, act);
    }
    let mut under_way = Vec::new();
    for record in records.chunks(1) {
        let write = Write::of(t, Door::Publish, 0, record);
        let pending = t.begin(write.call(t));
        if under_way.is_empty() {
            t.waits(&pending)?;
            t.briefly(|| t.with(|w| w.held) > 0)?;
        } else {
            t.overtakes(&pending)?;
        }
        under_way.push((write, pending));
    }
    t.release();
    for (write, pending) in under_way {
        let http = t.outcome(pending)?;
        // A relay whose lookup fails may not know whether it is one.
        let may_refuse = is_lost && point.name == Point::LOOKUP.name;
        if !may_refuse || write.results(t, &http)? == [Taken] {
            write.is_taken(t, &mut passage, &http)?;
        }
    }
    // Or else the next round's time would make the held requests look timed out.
    t.idle()?;
    are_delivered(t, &audience, &passage.brought)?;
    // It need not repeat a `store` that failed, or find the holders past a failed lookup.
    if is_lost && point.name != Point::DELIVER.name { Ok(()) } else { passage.shows(t) }
}

/// One subscriber leaves and one comes, before the relay can have taken the post.
fn subscribers_count_last(t: &Rig, wait: Wait) -> Check {
    let (mut passage, tag) = wait.stage(t, Door::Publish)?;
    let (leaving, leases) = subscribers(t, &tag, 1)?;
    super::waits::forget_lookups(t)?;
    let change = [t.revoke(&leases[0], t.now()), t.record(&tag, t.now())];
    let post = [t.post(&tag, t.now())];
    let slow = wait.slow(t, Door::Publish, 0, &post)?;
    let fast = Write::of(t, Door::Store(Ring::Relay), 0, &change);
    let first = t.begin(slow.call(t));
    t.waits(&first)?;
    let second = t.begin(fast.call(t));
    let is_bound = t.overtakes(&second)? && wait.still_holds(t, &first)?;
    t.release();
    slow.is_taken(t, &mut passage, &t.outcome(first)?)?;
    let results = fast.results(t, &t.outcome(second)?)?;
    results_are(Op::Store, &change, &[Taken], &results).citing("STORE-1")?;
    passage.shows(t)?;
    if is_bound {
        are_delivered(t, &[t.origin(&change[1])], &post)?;
        t.idle()?;
        let got = t.recipients(Op::Deliver, &post[0]);
        let what = format!("{:?}, which has unsubscribed, is sent {:?}", leaving[0], post[0]);
        expect(&what, false, got.contains(&leaving[0]))?;
    }
    Ok(())
}

/// A relay that delivers only after the holders have answered has to look at its subscribers again.
fn obeys_an_unsubscription(t: &Rig, point: Point) -> Check {
    t.member(3)?;
    let tag = t.tag();
    let (_, leases) = subscribers(t, &tag, 1)?;
    t.idle()?;
    t.hold(point, Act::Ideal);
    let post = [t.post(&tag, t.now())];
    let pending = t.begin(Write::of(t, Door::Publish, 0, &post).call(t));
    let delivered = || t.recipients(Op::Deliver, &post[0]);
    let is_undelivered = t.waits(&pending)? && !t.briefly(|| !delivered().is_empty())?;
    let revoked = [t.revoke(&leases[0], leases[0].version + 1)];
    let revoking = t.begin(Write::of(t, Door::Store(Ring::Relay), 0, &revoked).call(t));
    let is_bound = t.overtakes(&revoking)? && is_undelivered;
    if is_bound {
        t.let_arrive()?;
        t.forget();
    }
    t.release();
    t.outcome(pending)?;
    t.outcome(revoking)?;
    t.round()?;
    let late = if is_bound { delivered() } else { NOBODY };
    none("peers that get a `deliver` after their unsubscription was acknowledged", &late)
}

/// So many wait that a relay joins them in one `store`. Every third asks for no receipts.
fn keeps_nonces_apart(t: &Rig, point: Point) -> Check {
    t.member(3)?;
    let tag = t.tag();
    t.idle()?;
    t.hold_from(point, Act::Ideal);
    let mut under_way = Vec::new();
    for n in 0..9 {
        let nonce = (n % 3 != 1).then(|| t.with(|w| w.draw(&format!("nonce {n}"))));
        let request = wire::Publish { level: 0, records: vec![t.post(&tag, t.now())], nonce };
        under_way.push((request.clone(), t.begin(t.call(Author, request))));
        if n == 0 {
            t.waits(&under_way[0].1)?;
        }
    }
    t.overtakes(&under_way[8].1)?;
    t.release();
    for (request, pending) in under_way {
        let http = t.outcome(pending)?;
        let receipts = t.reply::<wire::Results>(&request.clone().into(), &http)?.receipts;
        let (post, Some(nonce)) = (&request.records[0], request.nonce) else { continue };
        let mut holders = t.holders(Ring::Storage, &tag);
        holders.retain(|&who| {
            !receipts.contains(&t.with(|w| w.receipt(who, 0, nonce, vec![post.into()])))
        });
        let what = format!("holders whose receipt for {post:?} the reply to `publish` lacks");
        none(&what, &holders)?;
    }
    Ok(())
}

/// A delivery fails while the relay is sending an earlier one again.
fn fails_twice(t: &Rig) -> Check {
    t.member(3)?;
    let tags = [t.tag(), t.tag()];
    let audience = [subscribers(t, &tags[0], 1)?.0[0], subscribers(t, &tags[1], 1)?.0[0]];
    t.on(&audience, &[Op::Deliver], "are busy", Act::Refuse(Code::Busy));
    let posts = tags.map(|tag| [t.post(&tag, t.now())]);
    t.publish(&posts[0])?;
    are_delivered(t, &audience[..1], &posts[0])?;
    t.idle()?;
    t.on(&audience[..1], &[Op::Deliver], "hold back the reply", Act::Ideal.held());
    let held = t.while_held(2, || {
        t.publish(&posts[1])?;
        t.briefly(|| !t.recipients(Op::Deliver, &posts[1][0]).is_empty())?;
        // Once it has answered this, it has most likely read the refusal too.
        t.view().map(drop)
    })?;
    expect("within 2 rounds, a failed `deliver` is sent again", true, held)?;
    are_delivered(t, &audience[1..], &posts[1])?;
    t.forget();
    let what = format!("the peers that are sent {:?} again", posts[1][0]);
    t.within(2, &what, audience[1..].to_vec(), || Ok(t.recipients(Op::Deliver, &posts[1][0])))
}

//! A relay with many subscribers, and with many deliveries that fail.

use tagring_spec::limits::MAX_BATCH;

use super::{A_THOUSAND, HUNDREDS, THOUSANDS};
use crate::contents::*;
use crate::relay::{relayed, subscribers};
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Relay]);
    s.add(format!("volume/relay/{HUNDREDS}-subscribers"), "RELAY-4 RELAY-5", |t| {
        let (tag, audience, leases) = many_subscribers(t)?;
        are_delivered(t, &audience, &[relayed(t, &tag)?])?;
        // Those that have left must not take up the places of those that stay.
        let (left, stay) = audience.split_at(HUNDREDS - 20);
        let revoke = |lease| t.revoke(lease, t.now() + 1);
        t.give(&leases[..left.len()].iter().map(revoke).collect::<Vec<_>>())?;
        let post = relayed(t, &tag)?;
        are_delivered(t, stay, std::slice::from_ref(&post))?;
        t.idle()?;
        let strays = beyond(&t.recipients(Op::Deliver, &post), stay);
        none("peers that get a `deliver` after they have unsubscribed", &strays).citing("RELAY-5")
    })
    .tick();
    // A node that leaks a permit or a connection with each failure runs out of them.
    s.add(format!("volume/relay/{HUNDREDS}-subscribers-that-fail"), "RELAY-4", |t| {
        let (tag, audience, _) = many_subscribers(t)?;
        let failures = [Act::HangUp, Act::Refuse(Code::Busy), Act::Body("[")];
        for (how, act) in ["hang up", "are busy", "send no JSON"].into_iter().zip(failures) {
            t.on(&[], &[Op::Deliver], how, act);
            are_delivered(t, &audience, &[relayed(t, &tag)?])?;
            t.idle()?;
        }
        t.behave();
        are_delivered(t, &audience, &[relayed(t, &tag)?])
    })
    .tick();
    let id = format!("volume/relay/{THOUSANDS}-posts-behind-slow-deliveries");
    s.add(id, "RELAY-4 RELAY-3", queues_again_and_again).tick();
    s.add(format!("volume/relay/{A_THOUSAND}-posts-to-deliver-again"), "RELAY-7", |t| {
        let (audience, all) = many_posts(t, A_THOUSAND)?;
        t.on(&audience, &[Op::Deliver], "are busy", Act::Refuse(Code::Busy));
        all.chunks(MAX_BATCH).try_for_each(|batch| t.publish(batch).map(drop))?;
        are_delivered(t, &audience, &all)?;
        t.idle()?;
        t.behave();
        t.forget();
        soon_none(t, 2, "records that no second `deliver` has brought", || {
            let sent = sent_by(t, Op::Deliver).remove(&audience[0]).unwrap_or_default();
            Ok(all.iter().filter(|post| !sent.contains(post)).collect())
        })
    })
    .should()
    .tick();
}

/// No queue is ever long, but a count of what waits in it has to come down each time.
fn queues_again_and_again(t: &Rig) -> Check {
    let (audience, all) = many_posts(t, THOUSANDS)?;
    let publish = |batch: &[Record]| {
        t.call(Author, wire::Publish { level: 0, records: batch.to_vec(), nonce: None })
    };
    for posts in all.chunks(THOUSANDS / 5) {
        t.on(&audience, &[Op::Deliver], "hold back the reply", Act::Ideal.held());
        let mut under_way = Vec::new();
        for batch in [&posts[..1]].into_iter().chain(posts[1..].chunks(MAX_BATCH)) {
            t.overtakes(under_way.push_mut(t.begin(publish(batch))))?;
        }
        t.release();
        under_way.into_iter().try_for_each(|pending| t.outcome(pending).map(drop))?;
        t.idle()?;
        are_delivered(t, &audience, posts)?;
        reach_their_holders(t, 1, posts).citing("RELAY-3")?;
        t.forget();
    }
    Ok(())
}

fn many_subscribers(t: &Rig) -> Check<(Tag, Vec<Who>, Vec<Record>)> {
    t.allow_many_connections()?;
    t.member(1)?;
    let tag = t.tag();
    let (audience, leases) = subscribers(t, &tag, HUNDREDS)?;
    Ok((tag, audience, leases))
}

/// Starts a relay with one subscriber, and gives posts for it.
fn many_posts(t: &Rig, count: usize) -> Check<(Vec<Who>, Vec<Record>)> {
    t.member(1)?;
    let tag = t.tag();
    let (audience, _) = subscribers(t, &tag, 1)?;
    t.idle()?;
    Ok((audience, posts(t, &tag, count as u64)))
}

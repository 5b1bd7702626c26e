//! The relay: replacing a forwarder that fails or is silent.

use super::audience::{Audience, Group};
use crate::support::*;

/// A relay has this long to replace a forwarder.
const ROUNDS: u64 = 4;

pub(super) fn cases(s: &mut Cases) {
    s.add("feed/replaces/a-forwarder-that-fails", "FEED-6", |t| {
        let audience = Audience::of_followers(t)?;
        let Some(group) = audience.groups().into_iter().find(|group| group.depth == 1) else {
            return Ok(());
        };
        t.on(&[group.forwarder], &[Op::Deliver, Op::Forward], "hang up", Act::HangUp);
        is_replaced(&audience, &group, &audience.post()?)
    })
    .tick();
    s.add("feed/replaces/a-forwarder-that-is-silent", "FEED-6 FEED-5", |t| {
        let audience = Audience::of_followers(t)?;
        let Some(&follower) = audience.handed_over().first() else { return Ok(()) };
        let Some((group, post)) = misses_a_post(&audience, follower)? else { return Ok(()) };
        is_replaced(&audience, &group, &post)
    })
    .tick();
    s.add("feed/replaces/a-forwarder-that-unsubscribes", "FEED-3 FEED-2", |t| {
        let mut audience = Audience::of_followers(t)?;
        let Some(group) = audience.groups().pop() else { return Ok(()) };
        audience.store(&[t.revoke(&audience.leases[&group.forwarder], t.now())])?;
        t.rounds(2)?;
        is_not_counted_on(&audience, &group)
    })
    .tick();
    s.add("feed/replaces/one-a-day-on-one-word", "FEED-6", |t| {
        let audience = Audience::of_followers(t)?;
        // The first to complain may be made a forwarder, and then has none to complain of.
        for follower in audience.handed_over().into_iter().take(3) {
            misses_a_post(&audience, follower)?;
            t.rounds(ROUNDS)?;
            if let Some((group, _)) = misses_a_post(&audience, follower)? {
                t.rounds(ROUNDS)?;
                return is_kept(&audience, &group, follower);
            }
        }
        Ok(())
    })
    .tick();
}

/// If the follower is in a group, it reports a new post as missed. Gives that group and the post.
fn misses_a_post(audience: &Audience, follower: Who) -> Check<Option<(Group, Record)>> {
    let Some(group) = audience.group_of(follower) else { return Ok(None) };
    let post = audience.post()?;
    let hash = audience.hash(&post);
    let batch = audience.batches().into_iter().find(|batch| batch.hashes.contains(&hash));
    let Some(batch) = batch.filter(|_| !audience.served(&post).contains(&follower)) else {
        return Ok(None);
    };
    audience.t.note(format!("{follower:?} is in the group of {:?}", group.forwarder));
    audience.t.ask::<Value>(follower, audience.missed(batch.number - 1)).citing("FEED-5")?;
    Ok(Some((group, post)))
}

fn is_replaced(audience: &Audience, group: &Group, missed: &Record) -> Check {
    let (t, old) = (audience.t, group.forwarder);
    let what = format!("those in the group of {old:?} that no `deliver` brings the missed post");
    t.within(ROUNDS, &what, NOBODY, || {
        // Those outside the group have had the batch, and will not pass it on again.
        let mut served = audience.served(missed);
        served.retain(|who| group.members.contains_key(who));
        Ok(unreached(audience, group, &served))
    })?;
    t.rounds(ROUNDS)?;
    is_not_counted_on(audience, group)
}

/// Checks that a new post reaches the group's members without their forwarder.
fn is_not_counted_on(audience: &Audience, group: &Group) -> Check {
    let (t, old) = (audience.t, group.forwarder);
    let next = [t.post(&audience.tag, t.now())];
    t.publish(&next)?;
    let what = format!("those that the next post reaches only through {old:?}");
    t.within(1, &what, NOBODY, || Ok(unreached(audience, group, &audience.served(&next[0]))))
}

/// The members that a batch does not reach from these subscribers on, but through their forwarder.
fn unreached(audience: &Audience, group: &Group, from: &[Who]) -> Vec<Who> {
    let reached = audience.reached(from, Some(group.forwarder));
    group.members.keys().copied().filter(|who| !reached.contains_key(who)).collect()
}

/// The follower itself may be moved, but not the rest of its group.
fn is_kept(audience: &Audience, group: &Group, follower: Who) -> Check {
    let served = audience.served(&audience.post()?);
    let stays = |who: Who| {
        let forwarder = audience.group_of(who).map(|now| now.forwarder);
        forwarder == Some(group.forwarder) && !served.contains(&who)
    };
    let moved = group.members.keys().copied().filter(|&who| who != follower && !stays(who));
    let what =
        format!("those taken from {:?} after a second `missed` of {follower:?}", group.forwarder);
    expect(&what, NOBODY, moved.collect())
}

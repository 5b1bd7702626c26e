//! The relay: which subscriptions it hands over, to whom, and whom it goes on serving.

use super::audience::{Audience, Group, HOT_TAG};
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    serving(s);
    groups(s);
    s.add("feed/relay/serves-at-most-a-quarter", "FEED-4", |t| {
        let audience = half_leaves(t)?;
        let served = audience.served(&audience.warm_up()?).len();
        let expected = format!("a `deliver` of the second post to at most {}", HOT_TAG / 4);
        ensure(served <= HOT_TAG / 4, &format!("{expected} of {HOT_TAG} subscribers"), served)
    })
    .tick();
    s.add("feed/relay/does-not-choose-by-order", "FEED-4", |t| {
        let audience = Audience::of_followers(t)?;
        let chosen = sorted(audience.groups().iter().map(|group| group.forwarder).collect());
        let all: Vec<Who> = audience.leases.keys().copied().collect();
        // Fewer than four could be the first or the last by chance.
        let by_order = chosen.len() >= 4 && (all.starts_with(&chosen) || all.ends_with(&chosen));
        ensure(!by_order, "a `forward` to others than the first or the last to subscribe", chosen)
    })
    .tick();
}

fn serving(s: &mut Cases) {
    s.add("feed/relay/serves-the-top-of-its-tree", "FEED-2", |t| {
        let audience = Audience::of_followers(t)?;
        let served = audience.served(&audience.post()?);
        let handed_over = audience.handed_over();
        // A relay may also send to those that it has handed over.
        let top: Vec<Who> = served.into_iter().filter(|who| !handed_over.contains(who)).collect();
        let depths = audience.reached(&top, None);
        for Group { forwarder, depth, .. } in audience.groups() {
            let Some(&expected) = depths.get(&forwarder) else {
                let expected = format!("a chain of forwarders from the relay to {forwarder:?}");
                return fail(expected, "none, although it has a group");
            };
            expect(&format!("`depth` in the `forward` to {forwarder:?}"), expected, depth)?;
        }
        Ok(())
    })
    .tick();
    s.add("feed/relay/serves-a-refused-group", "FEED-2", |t| {
        let mut audience = Audience::new(t)?;
        audience.declined = audience.subscribe(HOT_TAG, t.now())?;
        t.on(&[], &[Op::Forward], "are busy", Act::Refuse(Code::Busy));
        audience.warm_up().map(drop)
    })
    .tick();
    s.add("feed/relay/serves-a-refused-subscription", "FEED-2", |t| {
        let mut audience = Audience::new(t)?;
        audience.declined = audience.subscribe(HOT_TAG, t.now())?.into_iter().step_by(4).collect();
        let blocked: Vec<Record> =
            audience.declined.iter().map(|who| audience.leases[who].clone()).collect();
        let answer = Act::invent(move |_, _, request| {
            let result = |s| if blocked.contains(s) { Refused(Code::Blocked) } else { Taken };
            json!({ "results": request.records().iter().map(result).collect::<Vec<_>>() })
        });
        t.on(&[], &[Op::Forward], "block every fourth subscriber", answer);
        audience.warm_up().map(drop)
    })
    .tick();
    s.add("feed/relay/sends-a-newcomer-a-batch-first", "FEED-2", |t| {
        let mut audience = Audience::of_followers(t)?;
        audience.subscribe(4, t.now())?;
        t.rounds(2)?;
        audience.none_is_handed_over_without_a_batch()?;
        audience.warm_up().map(drop)
    })
    .tick();
}

fn groups(s: &mut Cases) {
    s.add("feed/relay/gives-each-one-forwarder", "FEED-3", |t| {
        let mut audience = Audience::of_followers(t)?;
        none_has_two_forwarders(&audience)?;
        audience.subscribe(8, t.now())?;
        audience.warm_up()?;
        t.rounds(2)?;
        none_has_two_forwarders(&audience)
    })
    .tick();
    s.add("feed/relay/asks-no-leaf", "FEED-3", |t| {
        let audience = half_leaves(t)?;
        audience.warm_up()?;
        let (mut answered, mut asked) = (Vec::new(), Vec::new());
        for (to, request) in t.seen(|seen| Some((seen.to, seen.request.clone()))) {
            match request {
                Request::Deliver(deliver) if !deliver.batches.is_empty() => answered.push(to),
                Request::Forward(_) if answered.contains(&to) => asked.push(to),
                _ => {}
            }
        }
        asked.retain(|who| audience.leaves.contains(who));
        expect("those sent a `forward` after they answered a batch as leaves", NOBODY, asked)
    })
    .tick();
    s.add("feed/relay/asks-no-former-follower", "FEED-3", |t| {
        let mut audience = Audience::of_followers(t)?;
        let Some(group) = audience.groups().into_iter().find(|group| group.depth == 1) else {
            return Ok(());
        };
        t.on(&[group.forwarder], &[Op::Deliver, Op::Forward], "answers as a leaf", Act::Ideal);
        let post = [t.post(&audience.tag, t.now())];
        t.publish(&post)?;
        t.round()?;
        if !audience.served(&post[0]).contains(&group.forwarder) {
            return Ok(());
        }
        t.forget();
        t.note("a member of its group unsubscribes, which would call for a `forward`");
        let lease = group.members.values().next().expect("a group has members");
        audience.store(&[t.revoke(lease, t.now())])?;
        t.throughout(2, &format!("{:?} is sent a `forward`", group.forwarder), false, || {
            Ok(t.asked(|request| request.operation() == Op::Forward).contains(&group.forwarder))
        })
    })
    .tick();
    s.add("feed/relay/takes-an-unsubscriber-out", "FEED-3 RELAY-5", |t| {
        let mut audience = Audience::of_followers(t)?;
        let mut plain = audience.handed_over();
        audience.groups().iter().for_each(|group| _ = plain.remove(&group.forwarder));
        let Some(&who) = plain.first() else { return Ok(()) };
        audience.store(&[t.revoke(&audience.leases[&who], t.now())])?;
        let what = format!("the forwarders whose last `forward` has {who:?}");
        t.within(2, &what, NOBODY, || Ok(forwarders_of(&audience, who)))?;
        let is_served = audience.served(&audience.post()?).contains(&who);
        expect(&format!("{who:?} is sent the next post"), false, is_served).citing("RELAY-5")
    })
    .tick();
    s.add("feed/relay/sends-renewed-subscriptions", "FEED-3", |t| {
        let (mut audience, round_ms) = (Audience::new(t)?, t.with(|w| w.parameters.round_ms));
        let expiry = t.now() + 16 * round_ms + round_ms / 2;
        audience.subscribe(HOT_TAG, expiry - LEASE)?;
        audience.warm_up()?;
        let renewed: Vec<_> = audience.leases.values().map(|old| t.reissue(old, t.now())).collect();
        audience.store(&renewed)?;
        let what =
            "the subscribers whose forwarder has only the subscription that is about to expire";
        t.within((expiry - t.now()) / round_ms, what, NOBODY, || {
            let members = audience.groups().into_iter().flat_map(|group| group.members);
            Ok(members.filter(|(_, lease)| lease.expired(expiry)).map(|(who, _)| who).collect())
        })
    })
    .tick();
}

fn half_leaves<'a>(t: &'a Rig<'a>) -> Check<Audience<'a>> {
    let mut audience = Audience::new(t)?;
    let all = audience.subscribe(HOT_TAG, t.now())?;
    audience.make_leaves(all.into_iter().step_by(2).collect());
    Ok(audience)
}

fn forwarders_of(audience: &Audience, member: Who) -> Vec<Who> {
    let groups = audience.groups().into_iter();
    groups.filter(|group| group.members.contains_key(&member)).map(|g| g.forwarder).collect()
}

fn none_has_two_forwarders(audience: &Audience) -> Check {
    audience.handed_over().into_iter().try_for_each(|who| {
        let forwarders = forwarders_of(audience, who);
        let expected = format!("one forwarder whose last `forward` has {who:?}");
        ensure(forwarders.len() == 1, &expected, forwarders)
    })
}

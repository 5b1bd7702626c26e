//! The relay: answering `missed`.

use super::audience::Audience;
use super::numbering::are_in_form;
use crate::support::*;

/// A relay keeps at least this many batches.
pub(super) const KEPT: u64 = 8;

pub(super) fn cases(s: &mut Cases) {
    s.add("feed/missed/sends-the-last-8-batches", "FEED-5", |t| {
        let audience = Audience::of_followers(t)?;
        let follower = audience.served(&audience.post()?)[0];
        if audience.running().is_none() {
            return is_refused(&audience, follower, t.now() * 1000, Code::NotFound);
        }
        // Together they have more hashes than one `deliver` may.
        (0..KEPT).try_for_each(|_| audience.publish(&posts(t, &audience.tag, 33)))?;
        is_sent_again(&audience, follower, KEPT)?;
        are_in_form(&audience)
    })
    .tick();
    s.add("feed/missed/needs-a-live-subscription", "FEED-5", |t| {
        let mut audience = Audience::of_followers(t)?;
        let Some(last) = audience.running() else { return Ok(()) };
        let (&left, lease) = audience.leases.first_key_value().expect("the tag has subscribers");
        audience.store(&[t.revoke(lease, t.now())])?;
        let lapsed = audience.subscribe(1, t.now() + 1 - LEASE)?[0];
        let elsewhere = t.record(&t.tag(), t.now());
        t.give(std::slice::from_ref(&elsewhere))?;
        t.jump_to(t.now() + 1)?;
        t.note(format!("{left:?} has unsubscribed, and the lease of {lapsed:?} has ended"));
        [Visitor, left, lapsed, t.origin(&elsewhere)]
            .into_iter()
            .try_for_each(|who| is_refused(&audience, who, last.number - 1, Code::NotSubscribed))
    })
    .tick();
    s.add("feed/missed/needs-a-feed", "FEED-5", |t| {
        let mut audience = Audience::new(t)?;
        let follower = audience.subscribe(1, t.now())?[0];
        t.round()?;
        if audience.running().is_some() {
            return Ok(());
        }
        is_refused(&audience, follower, t.now() * 1000, Code::NotFound)
    })
    .tick();
    s.add("feed/missed/needs-a-number-of-the-feed", "FEED-5", |t| {
        let audience = Audience::of_followers(t)?;
        let follower = audience.served(&audience.post()?)[0];
        // How many batches a relay keeps is its choice, but it has none from before its feed.
        let first = audience.batches().first().map_or(t.now() * 1000, |batch| batch.number);
        is_refused(&audience, follower, first - 2, Code::NotFound)?;
        let Some(last) = audience.running() else { return Ok(()) };
        is_refused(&audience, follower, last.number + 1, Code::NotFound)?;
        t.note("a follower may ask before the next batch is sent");
        t.ask::<Value>(follower, audience.missed(last.number)).map(drop)
    })
    .tick();
}

fn is_refused(audience: &Audience, who: Who, after: u64, code: Code) -> Check {
    let t = audience.t;
    let deliveries = || audience.deliveries().iter().filter(|(to, _)| *to == who).count();
    t.idle()?;
    let before = deliveries();
    refused(&t.send(who, audience.missed(after))?, &[code])?;
    t.idle()?;
    let what = format!("the number of `deliver` requests to {who:?} after its refused `missed`");
    expect(&what, 0, deliveries() - before).citing("MSG-5")
}

/// Has a follower ask for the last `count` batches, if the relay runs a feed.
pub(super) fn is_sent_again(audience: &Audience, follower: Who, count: u64) -> Check {
    let t = audience.t;
    let Some(last) = audience.running() else { return Ok(()) };
    let after = (last.number - count).max(audience.batches()[0].number - 1);
    let earlier = audience.deliveries().len();
    t.ask::<Value>(follower, audience.missed(after))?;
    let what = format!("the batches after {after} that no `deliver` brings {follower:?}");
    t.within(2, &what, Vec::new(), || {
        let mut lacking: Vec<u64> = (after + 1..=last.number).collect();
        for (to, deliver) in &audience.deliveries()[earlier..] {
            let has = |number: u64| deliver.batches.iter().any(|batch| batch.number == number);
            lacking.retain(|&number| *to != follower || !has(number));
        }
        Ok(lacking)
    })
}

//! The relay: signing and numbering batches, and keeping the promise of the next.

use super::audience::Audience;
use crate::support::*;

/// A wait for a heartbeat ends with this many rounds. The clock jumps over the rest of it.
const LAST_ROUNDS: u64 = 4;

pub(super) fn cases(s: &mut Cases) {
    s.add("feed/relay/signs-and-numbers-its-batches", "FEED-1", |t| {
        let audience = Audience::of_followers(t)?;
        let mut records = posts(t, &audience.tag, 3);
        records.push(t.revoke(&t.post(&audience.tag, 0), t.now()));
        let ran = audience.running().is_some();
        audience.publish(&records[..1])?;
        audience.publish(&records[1..])?;
        are_in_form(&audience)?;
        let batches = audience.batches();
        if !ran || batches.iter().any(|batch| batch.within_ms == 0) {
            return Ok(());
        }
        records.iter().try_for_each(|record| {
            let hash = audience.hash(record);
            let times = batches.iter().filter(|batch| batch.hashes.contains(&hash)).count();
            expect(&format!("the number of batches with the {record:?}"), 1, times)
        })
    })
    .tick();
    s.add("feed/relay/sends-heartbeats", "FEED-1", |t| {
        let audience = Audience::of_followers(t)?;
        let round_ms = t.with(|w| w.parameters.round_ms);
        for _ in 0..3 {
            let Some(last) = audience.running() else { break };
            let rounds = last.within_ms.div_ceil(round_ms);
            let left = rounds.min(LAST_ROUNDS);
            let end = t.now() + rounds * round_ms;
            if audience.leases.values().any(|lease| lease.expired(end)) {
                break;
            }
            t.jump_to(end - left * round_ms)?;
            let (number, within_ms) = (last.number, last.within_ms);
            let what =
                format!("a `deliver` has the batch that {number} promised in {within_ms} ms");
            t.within(left, &what, true, || Ok(audience.batches().last() != Some(&last)))?;
        }
        are_in_form(&audience)
    })
    .tick();
    s.add("feed/relay/goes-on-after-a-restart", "FEED-2 FEED-1", |t| {
        let mut audience = Audience::of_followers(t)?;
        let Some(last) = audience.running() else { return Ok(()) };
        t.crash(Node);
        t.forget();
        audience.began = t.now();
        t.restart_as_member()?;
        let post = [t.post(&audience.tag, t.now())];
        t.publish(&post)?;
        t.round()?;
        if audience.batches().first().is_some_and(|first| first.number == last.number + 1) {
            t.note("the relay has kept its feed");
            return Ok(());
        }
        t.note("the relay has lost its feed, and with it the groups");
        audience.warm_up()?;
        are_in_form(&audience)
    })
    .tick();
}

/// Checks every batch that the relay has sent.
pub(super) fn are_in_form(audience: &Audience) -> Check {
    are_signed(audience).and_then(|()| are_numbered(audience)).citing("FEED-1")?;
    for (to, deliver) in audience.deliveries() {
        let hashes: Vec<Id> = deliver.records.iter().map(|record| audience.hash(record)).collect();
        for batch in &deliver.batches {
            if let Some(hash) = batch.hashes.iter().find(|hash| !hashes.contains(hash)) {
                let came = format!("none for {hash}, of batch {} to {to:?}", batch.number);
                return fail("in a `deliver`, a record for each hash", came).citing("FEED-1");
            }
        }
    }
    Ok(())
}

fn are_signed(audience: &Audience) -> Check {
    let (relay, key, network) = audience.t.with(|w| {
        let own = &w.parties[&Node];
        (own.node.clone(), own.secret.public(), w.network.name.clone())
    });
    for batch in audience.batches() {
        let is_own = batch.relay == relay && batch.key == key && batch.tag == audience.tag;
        if !is_own || !batch.is_signed(&network) {
            let expected = format!(
                "in a `deliver`, a batch of #{} by {} at {}, whose signature by {key} covers:\n{}",
                audience.tag,
                relay.domain,
                relay.url,
                batch.signed_text(&network)
            );
            return fail(expected, json!(batch).to_string());
        }
    }
    Ok(())
}

fn are_numbered(audience: &Audience) -> Check {
    let (began, now) = (audience.began, audience.t.now());
    let mut next = None;
    for batch in audience.batches() {
        let number = batch.number;
        if let Some(next) = next {
            expect(&format!("the number of the batch that follows {}", next - 1), next, number)?;
        } else if number % 1000 != 0 || !(began..=now).contains(&(number / 1000)) {
            let expected =
                format!("a first batch numbered 1,000 times a time of {began} to {now} ms");
            return fail(expected, format!("batch {number}"));
        }
        next = (batch.within_ms > 0).then_some(number + 1);
    }
    Ok(())
}

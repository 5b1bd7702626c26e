//! A relay that is busy during a spike.

use super::records::by;
use super::relay::subscribers;
use super::support::*;

/// What one post costs a relay with four holders and one subscriber, rounded up.
const COST: u64 = 1650 * (4 + 1);
/// The relay's capacity allows for this many posts in an hour.
const HOURLY: u64 = 4;
const CAPACITY: u64 = 24 * HOURLY * COST;
const BUSY: wire::Outcome = Refused(Code::Busy);

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Relay]);
    s.add("spike/none-within-an-hours-capacity", "BAL-8", |t| {
        start(t)?;
        (0..3).try_for_each(|_| {
            takes_an_hours_worth(t)?;
            t.jump_to(t.now() + HOUR + 1)
        })
    })
    .tick();
    s.add("spike/busy-before-a-days-capacity", "BAL-8", |t| {
        start(t)?;
        let (taken, busy) = spike(t)?;
        let expected = format!("busy before it has carried {CAPACITY} bytes in one round");
        ensure(!busy.is_empty() && 5 * size(&taken) <= CAPACITY + COST, &expected, 5 * size(&taken))
    })
    .should()
    .tick();
    s.add("spike/passes-on-nothing-that-it-refused", "BAL-8 RELAY-2", |t| {
        start(t)?;
        let (_, busy) = spike(t)?;
        t.throughout(2, "the refused posts that are sent on", 0, || {
            Ok(super::outbox::sent(t).iter().filter(|post| busy.contains(post)).count())
        })
    })
    .tick();
    s.add("spike/is-over-after-an-hour", "BAL-8", |t| {
        start(t)?;
        spike(t)?;
        t.jump_to(t.now() + HOUR + 1)?;
        takes_an_hours_worth(t)
    })
    .tick();
    repeats(s);
    shares(s);
}

fn repeats(s: &mut Cases) {
    s.add("spike/repeats-are-taken-while-it-is-busy", "BAL-11", |t| {
        start(t)?;
        let (taken, _) = spike(t)?;
        let results = t.publish(&taken)?;
        // The relay is also a decider, and may have split the tag.
        let fits = results.iter().all(|result| [Taken, Refused(Code::WrongLevel)].contains(result));
        ensure(fits, "ok for each post that it has taken before", results)
    })
    .tick();
    s.add("spike/repeats-are-not-carried", "BAL-11 BAL-8", |t| {
        start(t)?;
        let all = posts(t, &followed(t)?, HOURLY);
        let (repeated, last) = all.split_at(all.len() - 1);
        (0..12).try_for_each(|_| {
            expect("the results", vec![Taken; repeated.len()], t.publish(repeated)?)
        })?;
        expect("the result for the last post of an hour's capacity", vec![Taken], t.publish(last)?)
    })
    .tick();
}

fn shares(s: &mut Cases) {
    fn publishes(t: &Rig, origin: Who, tag: &Tag) -> Check<Vec<wire::Outcome>> {
        let records = vec![by(t, origin, &t.post(tag, t.now()))];
        t.results(origin, wire::Publish { level: 0, records, nonce: None })
    }
    fn takes_a_newcomers_post(t: &Rig) -> Check {
        let results = publishes(t, t.client_at("newcomer.example"), &t.tag())?;
        expect("the result for one post from a new origin", vec![Taken], results)
    }
    s.add("spike/of-one-origin-leaves-room-for-others", "BAL-12", |t| {
        start(t)?;
        spike(t)?;
        takes_a_newcomers_post(t)
    })
    .tick();
    s.add("spike/of-one-batch-again-and-again-leaves-room-for-others", "BAL-12 BAL-11", |t| {
        start(t)?;
        let batch = posts(t, &followed(t)?, 32);
        (0..4).try_for_each(|_| t.publish(&batch).map(drop))?;
        takes_a_newcomers_post(t)
    })
    .tick();
    s.add("spike/of-subdomains-leaves-room-for-others", "BAL-12", |t| {
        start(t)?;
        let tag = followed(t)?;
        for n in 0..24 * HOURLY {
            if publishes(t, t.client_at(&format!("n{n}.spam.example")), &tag)? != [Taken] {
                break;
            }
        }
        takes_a_newcomers_post(t)
    })
    .should()
    .tick();
}

fn start(t: &Rig) -> Check {
    t.declare(Capacity { relay: CAPACITY, ..AMPLE });
    t.member(3)
}

/// A new tag with one subscriber.
fn followed(t: &Rig) -> Check<Tag> {
    let tag = t.tag();
    subscribers(t, &tag, 1).map(|_| tag)
}

fn takes_an_hours_worth(t: &Rig) -> Check {
    let all = posts(t, &followed(t)?, HOURLY);
    all.chunks(1).try_for_each(|post| expect("the results", vec![Taken], t.publish(post)?))
}

/// Publishes within one round until the relay is busy, or has taken more than a day's capacity.
/// Gives the posts that it took, and those for which it was busy.
fn spike(t: &Rig) -> Check<(Vec<Record>, Vec<Record>)> {
    let (tag, mut taken, mut busy) = (followed(t)?, Vec::new(), Vec::new());
    while busy.is_empty() && 5 * size(&taken) <= CAPACITY + COST {
        let records = posts(t, &tag, 4);
        let reply: wire::Results =
            t.ask(Author, wire::Publish { level: 0, records: records.clone(), nonce: None })?;
        for (post, &result) in records.into_iter().zip(&reply.results) {
            match result {
                Taken => taken.push(post),
                BUSY => busy.push(post),
                // The relay is also a decider, and may split the tag instead.
                Refused(Code::WrongLevel) => return Ok((taken, busy)),
                _ => return fail("the result ok or busy", format!("{result:?}")).citing("RELAY-1"),
            }
        }
        ensure(busy.is_empty() || reply.retry_ms.is_some(), "`retry_ms` beside busy", &reply)
            .citing("MSG-1")?;
    }
    Ok((taken, busy))
}

//! A clock that is wrong for one round.

use tagring_spec::local::State;

use super::delivery::delivered;
use super::leases::{in_force, relays_get};
use super::outbox::{is_stored, publish, states};
use super::splits::change;
use super::support::*;
use tagring_runner::world::WrongClock;

/// The rounds that a node has to put things right.
const RECOVERY: u64 = 8;

/// One way for a round to be wrong.
#[derive(Clone, Copy)]
struct Fault {
    name: &'static str,
    clock: WrongClock,
    restarts: bool,
}

const fn own(name: &'static str, hours: i64) -> Fault {
    Fault { name, clock: WrongClock { by: hours * HOUR as i64, shared: false }, restarts: false }
}

const fn restart(name: &'static str, hours: i64) -> Fault {
    Fault { restarts: true, ..own(name, hours) }
}

const fn shared(name: &'static str, hours: i64) -> Fault {
    Fault { name, clock: WrongClock { by: hours * HOUR as i64, shared: true }, restarts: false }
}

/// Each lies just past something that a node keeps for a time: its back-off, a lease, an event, a post.
const OFFSETS: [Fault; 3] =
    [own("an-hour-ahead", 1), own("2-days-ahead", 2 * 24), own("31-days-ahead", 31 * 24)];
/// A node that keeps everything through these has no trouble with the smaller ones.
const EXTREMES: [Fault; 5] = [
    own("366-days-ahead", 366 * 24),
    own("400-days-behind", -400 * 24),
    restart("restart-366-days-ahead", 366 * 24),
    restart("restart-400-days-behind", -400 * 24),
    shared("all-366-days-ahead", 366 * 24),
];
const SHARED: [Fault; 2] =
    [shared("all-an-hour-ahead", 1), shared("all-400-days-behind", -400 * 24)];

impl Fault {
    fn round<T>(self, t: &Rig, meanwhile: impl FnOnce() -> Check<T>) -> Check<T> {
        t.wrong_round(self.clock, || {
            if self.restarts {
                // The first start must not have put the wrong time on its disk either.
                t.restart()?;
                t.restart()?;
            }
            meanwhile()
        })
    }
}

pub(super) fn cases(s: &mut Cases) {
    type Script = fn(&Rig, Fault) -> Check;
    let add = |s: &mut Cases, subject: &str, requirements, faults: &[Fault], script: Script| {
        for &fault in faults {
            let id = format!("clock/{subject}/{}", fault.name);
            s.add(id, requirements, move |t| script(t, fault)).tick();
        }
    };
    let all = [&OFFSETS[..], &EXTREMES, &SHARED].concat();
    s.needs(&[Profile::Client]);
    add(
        s,
        "client-keeps-all",
        "CLOCK-1 CLOCK-2",
        [&OFFSETS[..], &EXTREMES].concat().as_slice(),
        client_keeps_all,
    );
    add(s, "posts", "CLOCK-2", &all, posts_go_out);
    add(s, "retries", "CLOCK-2", &OFFSETS[..2], retries_go_on);
    add(s, "subscriptions", "CLOCK-2", &all, subscriptions_work);
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        add(s, &format!("{ring}-keeps-all"), "CLOCK-1", &EXTREMES, holder_keeps_all);
        let behind = [shared("all-an-hour-behind", -1)];
        add(s, &format!("{ring}-keeps-the-newest"), "CLOCK-1 REC-8", &behind, keeps_the_newest);
        add(s, &format!("{ring}-replaces-misdated"), "CLOCK-3", &SHARED[..1], replaces_misdated);
    }
}

fn client_keeps_all(t: &Rig, fault: Fault) -> Check {
    let tag = follower(t)?;
    let seen = [t.post(&tag, t.now())];
    delivered(t, &seen)?;
    // Under a tag that it does not follow, its own posts make no events.
    let stored = publish(t, &t.tag())?;
    is_stored(t, &stored, 4).citing("PUB-5")?;
    t.on(&[P(2), P(3)], ACKS, "are busy", Act::Refuse(Code::Busy));
    let accepted = publish(t, &t.tag())?;
    let versions = |uri| -> Check<Vec<Millis>> {
        let http = t.app().get("posts", &[("uri", uri)])?;
        let listings: tagring_spec::local::Listings = tagring_runner::rig::answer(&http)?;
        Ok(listings.records.iter().map(|listing| listing.version).collect())
    };
    let before = [versions(&stored)?, versions(&accepted)?];
    fault.round(t, || Ok(()))?;
    t.behave();
    t.round()?;
    expect("the events", events_of(&seen), events(t)?)?;
    expect("the versions of its posts", before, [versions(&stored)?, versions(&accepted)?])?;
    expect("the number of subscriptions", 1, t.app().subscriptions()?.len())?;
    delivered(t, &seen)?;
    expect("the events after the post has come again", events_of(&seen), events(t)?)?;
    // If it made an attempt in the wrong round, the wrong time must not put off the next.
    is_stored(t, &accepted, 64).citing("CLOCK-2")
}

fn holder_keeps_all(t: &Rig, fault: Fault) -> Check {
    t.member(3)?;
    let record = [t.record(&t.tag(), t.now())];
    t.give(&record)?;
    // This is a split that the node may forget after a day, and that no peer gives back.
    let (tag, split) = (t.tag(), t.split(0, 0));
    t.on(&[], &[Op::Split], "have no split", Act::set("split", ()));
    t.impose(&tag, split)?;
    fault.round(t, || Ok(()))?;
    rejoins(t)?;
    expect("the node holds the record", true, t.holds(&record[0])?)?;
    expect("the node's split", Some(Change::of(&split)), change(t, &tag)?)
}

/// All its requests may have failed for a round, so a member may have to find the ring again.
fn rejoins(t: &Rig) -> Check {
    t.round()?;
    t.within(10, "the first successor", Some(P(1)), || t.successor()).citing("RING-11")
}

/// To a clock that is behind, every record looks misdated.
fn keeps_the_newest(t: &Rig, fault: Fault) -> Check {
    t.member(3)?;
    let old = [t.record(&t.tag(), t.now() - 2 * HOUR)];
    let newest = [t.revoke(&old[0], t.now())];
    t.give(&newest)?;
    fault.round(t, || t.store(&old))?;
    rejoins(t)?;
    expect("the node holds the higher version", true, t.holds(&newest[0])?)
}

fn replaces_misdated(t: &Rig, fault: Fault) -> Check {
    t.member(3)?;
    let misdated = fault.round(t, || {
        let records = [t.record(&t.tag(), t.now())];
        t.give(&records).map(|()| records)
    })?;
    rejoins(t)?;
    let results = t.offer(&misdated)?;
    ensure(results != [Taken], "no acknowledgement of the misdated version", results)?;
    let again = [t.reissue(&misdated[0], t.now())];
    expect("the result of an `offer` at the right time", vec![Missing], t.offer(&again)?)?;
    expect("the result of `store`", vec![Taken], t.store(&again)?)?;
    expect("the node holds the new version", true, t.holds(&again[0])?)?;
    // A version within the allowed skew is not misdated.
    let ahead = [t.revoke(&again[0], t.now() + CLOCK_SKEW)];
    t.give(&ahead)?;
    t.give(&again)?;
    expect("the node holds a version 5 minutes ahead", true, t.holds(&ahead[0])?).citing("REC-8")
}

/// The kind of the live record of a URI at each holder.
pub(super) fn at_holders(t: &Rig, tag: &Tag, uri: &str) -> Vec<&'static str> {
    let (hash, now) = (Some(Id::hash(&[uri.as_bytes()])), t.now());
    let kind = |holder| {
        t.with(|w| {
            let mut live = w.party(holder).store.records().filter(|r| !r.expired(now));
            let record = live.find(|r| r.tag == *tag && r.statement.uri_hash() == hash);
            record.map_or("nothing", |record| record.statement.kind())
        })
    };
    t.holders(Ring::Storage, tag).into_iter().map(kind).collect()
}

fn posts_go_out(t: &Rig, fault: Fault) -> Check {
    t.client(4)?;
    let tag = t.tag();
    let retracted = publish(t, &tag)?;
    is_stored(t, &retracted, 4).citing("PUB-5")?;
    let [new, regretted] = fault.round(t, || {
        // It names the tag, since by the wrong clock the post may have expired.
        t.app().retract(&retracted, &[tag.as_str()])?;
        Ok([publish(t, &tag)?, publish(t, &tag)?])
    })?;
    t.app().retract(&regretted, &[tag.as_str()])?;
    let uris = [new, retracted, regretted];
    let what = "what the holders have of a post and a retraction from that round, and of a post \
                from that round that was then retracted";
    let expected = ["post", "retraction", "retraction"].map(|kind| vec![kind; 4]);
    t.within(RECOVERY, what, expected, || Ok(uris.each_ref().map(|uri| at_holders(t, &tag, uri))))?;
    uris.iter().try_for_each(|uri| t.within(1, "the state", vec![State::Stored], || states(t, uri)))
}

/// The post was accepted at the right time, and its attempt fails in the wrong round.
fn retries_go_on(t: &Rig, fault: Fault) -> Check {
    t.client(4)?;
    t.on(&peers(1..=4), ACKS, "are busy", Act::Refuse(Code::Busy));
    let accepted = publish(t, &t.tag())?;
    t.round()?;
    fault.round(t, || Ok(()))?;
    t.behave();
    is_stored(t, &accepted, RECOVERY)
}

fn subscriptions_work(t: &Rig, fault: Fault) -> Check {
    t.client(4)?;
    let [kept, dropped, new] = [(); 3].map(|()| t.tag());
    t.app().follow("subscribe", &[kept.as_str(), dropped.as_str()])?;
    let began = t.now();
    fault.round(t, || {
        t.app().follow("unsubscribe", &[dropped.as_str()])?;
        t.app().subscribe(&new)
    })?;
    let (corrected, round) = t.with(|w| (w.round, w.parameters.round_ms));
    let left = |bound: u64| (corrected + bound).saturating_sub(t.with(|w| w.round));
    let too_old = [t.post(&new, t.now() - round - 2 * CLOCK_SKEW - 1)];
    let mut since = vec![t.post(&new, t.now()), t.post(&kept, t.now())];
    t.plant(&peers(1..=4), &[&too_old[..], &since[..]].concat());
    relays_get(t, RECOVERY, &new, "subscription", began)?;
    relays_get(t, left(RECOVERY), &dropped, "unsubscription", began)?;
    // By the wrong clock, the node may have renewed this one.
    relays_get(t, left(RECOVERY), &kept, "subscription", began)?;
    t.within(left(RECOVERY + 1), "in_force", vec![true; 2], || in_force(t))?;
    let expected = sorted(events_of(&since));
    [&new, &kept].into_iter().try_for_each(|tag| gap(t, tag))?;
    t.within(10, "the events", expected, || events(t).map(sorted))?;
    since.push(t.post(&new, t.now()));
    delivered(t, &[&too_old[..], &since[2..]].concat())?;
    expect("the events after a delivery", sorted(events_of(&since)), sorted(events(t)?))
}

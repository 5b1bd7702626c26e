//! What a client keeps on its disk.

use std::cell::RefCell;

use tagring_spec::local::State::Accepted;

use super::lives::{Kept, State};
use crate::contents::*;
use crate::delivery::delivered;
use crate::entries::stranger;
use crate::leases::relays_get;
use crate::outbox::{are_stored, publish, signed};
use crate::records::by;
use crate::support::*;

const fn of_a_client(
    name: &'static str,
    requirements: &'static str,
    make: fn(&Rig) -> Check<Kept>,
) -> State {
    State { name, requirements, needs: &[Profile::Client], start: |t| t.client(4), make }
}

pub(super) const STATES: [State; 8] = [
    of_a_client("events", "API-7 SUB-4 SUB-5", events_made),
    of_a_client("followed-tags", "API-6 SUB-9 REC-9", followed_tags),
    of_a_client("stored-records", "API-5 REC-9 PUB-11", stored_records),
    of_a_client("the-outbox", "PUB-5 API-5 PUB-11", outbox),
    of_a_client("waiting-subscriptions", "SUB-1 SUB-3", waiting_subscriptions),
    of_a_client("known-keys", "REC-10", known_keys),
    of_a_client("records-refused-for-now", "SUB-7", refused_for_now),
    State { needs: &[Profile::Roster], ..of_a_client("the-roster", "ROSTER-3 ROSTER-4", roster) },
];

fn followed(t: &Rig) -> Check<Tag> {
    let tag = t.tag();
    t.app().subscribe(&tag).map(|()| tag)
}

/// More than ten, so that numbers which are sorted as text come out of order.
fn events_made(t: &Rig) -> Check<Kept> {
    let tag = followed(t)?;
    let (_, start) = events_after(t, "now")?;
    let mut all = posts(t, &tag, 10);
    all.reverse();
    let unseen = t.post(&tag, t.now());
    let spare = RefCell::new(all[2..].to_vec());
    all.extend([&all[0], &unseen].map(|post| t.revoke(post, t.now() + 1)));
    all.push(t.reissue(&all[1], t.now() + 1));
    all.chunks(1).try_for_each(|record| delivered(t, record))?;
    let before = t.app().events()?;
    let middle = before.len().saturating_sub(4);
    Ok(Box::new(move |t, _| {
        let now = t.app().events()?;
        let names = now.iter().map(name_of).collect::<Check<Vec<_>>>()?;
        let old = before.iter().map(name_of).collect::<Check<Vec<_>>>()?;
        in_order("the events from before the restart", &old, &names[..old.len().min(names.len())])?;
        let uris = before.iter().zip(&now).filter(|(before, now)| before.uri != now.uri);
        let changed = uris.map(|(event, _)| name_of(event)).collect::<Check<Vec<_>>>()?;
        none("events whose `uri` has changed", &changed)?;
        let first = old.len().saturating_sub(all.len());
        for (cursor, next) in [(&start, first), (&before[middle].cursor, middle + 1)] {
            let what = "the events after a cursor from before the restart";
            in_order(what, &names[next..], &events_after(t, cursor)?.0)?;
        }
        let (_, end) = events_after(t, "now")?;
        let repeats = [&all[..], std::slice::from_ref(&unseen)].concat();
        delivered(t, &repeats)?;
        none("events of versions that it had seen", &events_after(t, &end)?.0).citing("SUB-5")?;
        let post = spare.borrow_mut().remove(0);
        delivered(t, &[t.revoke(&post, t.now() + 1)])?;
        let page = t.app().events_page(&[("after", &end)])?;
        let uris: Vec<Value> = page.events.iter().map(|event| json!(event.uri)).collect();
        let words = |uris: Value| Words(uris.to_string());
        let what = format!("the `uri` in the event that retracts {post:?}");
        expect(&what, words(json!([uri_of(&post)])), words(uris.into()))
    }))
}

/// One tag that it follows, one that it has left, and one that it has come back to.
fn followed_tags(t: &Rig) -> Check<Kept> {
    let [kept, left, regained] = [followed(t)?, followed(t)?, followed(t)?];
    let since = t.now();
    t.rounds(3)?;
    let seen = [&kept, &regained].map(|tag| t.post(tag, t.now()));
    delivered(t, &seen)?;
    t.app().follow("unsubscribe", &[left.as_str(), regained.as_str()])?;
    t.app().subscribe(&regained)?;
    t.rounds(3)?;
    Ok(Box::new(move |t, _| {
        let list = t.app().subscriptions()?;
        for (tag, expected) in [(&kept, "in force"), (&left, "absent"), (&regained, "in force")] {
            let came = match list.iter().find(|(listed, _)| listed == tag.as_str()) {
                Some((_, true)) => "in force",
                Some(_) => "not in force",
                None => "absent",
            };
            expect(&format!("#{tag} in `GET /v1/subscriptions`"), expected, came)?;
        }
        let stray = [t.post(&left, t.now())];
        results_are(Op::Deliver, &stray, &[Refused(Code::NotSubscribed)], &t.deliver(&stray)?)
            .citing("SUB-6")?;
        let (_, end) = events_after(t, "now")?;
        delivered(t, &seen)?;
        none("events of versions that it had seen", &events_after(t, &end)?.0).citing("SUB-5")?;
        let both = [since - CLOCK_SKEW, since - CLOCK_SKEW - 1].map(|time| t.post(&kept, time));
        delivered(t, &both)?;
        let what = "the events of posts from either side of the time at which it subscribed";
        same(what, &events_of(&both[..1]), &events_after(t, &end)?.0).citing("SUB-9")?;
        relays_get(t, 0, &left, "unsubscription", 0).citing("SUB-3")
    }))
}

/// A post, a retraction, and a post that was retracted many times at one instant. So its version
/// is ahead of the clock.
fn own_records(t: &Rig) -> Check<Vec<(String, Vec<Record>)>> {
    let (tag, mut all) = (t.tag(), Vec::new());
    for turns in [0, 1, 6] {
        let uri = publish(t, &tag)?;
        for turn in 0..turns {
            match turn % 2 {
                0 => t.app().retract(&uri, &[])?,
                _ => t.app().publish(&uri, &[tag.as_str()])?,
            };
        }
        let records = signed(t, &uri, &t.app().listings(&uri)?);
        all.push((uri, records));
    }
    Ok(all)
}

fn none_is_published_again(t: &Rig, all: &[(String, Vec<Record>)]) -> Check {
    let mut records: Vec<&Record> = all.iter().flat_map(|(_, records)| records).collect();
    records.retain(|record| !t.recipients(Op::Publish, record).is_empty());
    none("records in a `publish`, although a relay had taken them", &records).citing("PUB-11")
}

fn stored_records(t: &Rig) -> Check<Kept> {
    let all = own_records(t)?;
    all.iter().try_for_each(|(uri, records)| are_stored(t, uri, records, 4)).citing("PUB-5")?;
    t.idle()?;
    t.forget();
    Ok(Box::new(move |t, is_last| {
        all.iter().try_for_each(|(uri, records)| are_stored(t, uri, records, 0))?;
        t.rounds(2)?;
        none_is_published_again(t, &all)?;
        for (uri, records) in all.iter().filter(|_| is_last) {
            let listings = match records[0].statement {
                Statement::Post { .. } => t.app().retract(uri, &[])?,
                _ => t.app().publish(uri, &[records[0].tag.as_str()])?,
            };
            are_stored(t, uri, &signed(t, uri, &listings), 4).citing("REC-9")?;
        }
        Ok(())
    }))
}

/// Records that a relay has taken and no holder, and others of which no attempt may have begun.
fn outbox(t: &Rig) -> Check<Kept> {
    t.with(|w| w.relays_store = false);
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    let relayed = own_records(t)?;
    t.rounds(2)?;
    let untried = own_records(t)?;
    t.idle()?;
    t.with(|w| {
        w.seen.retain(|seen| !relayed.iter().any(|(_, r)| seen.request.records().contains(&r[0])))
    });
    Ok(Box::new(move |t, is_last| {
        let all = || relayed.iter().chain(&untried);
        for (uri, records) in all() {
            let listings = t.app().listings(uri)?;
            same("the records that `GET /v1/posts` lists", records, &signed(t, uri, &listings))
                .citing("API-5")?;
            let is_waiting = listings.iter().all(|listing| listing.state == Accepted);
            let holders = if is_waiting { Vec::new() } else { lacking(t, records, &[]) };
            none("holders without a record that the node calls stored", &holders)
                .citing("PUB-3")?;
        }
        if is_last {
            t.behave();
            all().try_for_each(|(uri, records)| are_stored(t, uri, records, 64))?;
            let mut records: Vec<&Record> =
                untried.iter().map(|(_, records)| &records[0]).collect();
            records.retain(|record| t.recipients(Op::Publish, record).is_empty());
            none("records that no relay was sent in a `publish`", &records).citing("PUB-1")?;
        }
        none_is_published_again(t, &relayed)
    }))
}

/// A subscription and an unsubscription that no relay has taken.
fn waiting_subscriptions(t: &Rig) -> Check<Kept> {
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    let [kept, left] = [followed(t)?, followed(t)?];
    t.app().follow("unsubscribe", &[left.as_str()])?;
    Ok(Box::new(move |t, is_last| {
        if is_last {
            t.behave();
            relays_get(t, 64, &kept, "subscription", 0)?;
            relays_get(t, 64, &left, "unsubscription", 0).citing("SUB-3")?;
        }
        Ok(())
    }))
}

/// Two keys of one origin, which has stopped answering.
fn known_keys(t: &Rig) -> Check<Kept> {
    let (tag, origin) = (followed(t)?, t.extra(None));
    t.with(|w| w.party(origin).document.former_keys = vec![other_key().public()]);
    let pair = move |t: &Rig| {
        let [current, former] = [(); 2].map(|()| by(t, origin, &t.post(&tag, t.now())));
        [current, signed_with(t, &former, &other_key())]
    };
    pair(t).chunks(1).try_for_each(|post| delivered(t, post))?;
    t.down(&[origin]);
    Ok(Box::new(move |t, _| {
        let posts = pair(t);
        results_are(Op::Deliver, &posts, &[Taken], &t.deliver(&posts)?)?;
        let forged = [signed_with(t, &pair(t)[0], &SecretKey::from_seed([8; 32]))];
        let allowed = [Code::Unconfirmed, Code::UnknownKey].map(Refused);
        results_are(Op::Deliver, &forged, &allowed, &t.deliver(&forged)?)
    }))
}

/// The node has read on past a post whose origin is down, and has to come back to it.
fn refused_for_now(t: &Rig) -> Check<Kept> {
    let (tag, origin, began) = (followed(t)?, t.extra(None), (t.now(), t.with(|w| w.round)));
    t.with(|w| w.page_size = 1);
    t.down(&[origin]);
    let later = t.post(&tag, t.now());
    let both = [by(t, origin, &later), later];
    t.plant(&[P(2)], &both);
    gap(t, &tag)?;
    let unseen = |t: &Rig, posts: &[Record]| Ok(beyond(&events_of(posts), &events(t)?));
    soon_none(t, 10, "records without an event", || unseen(t, &both[1..]))?;
    Ok(Box::new(move |t, is_last| {
        if !is_last {
            return Ok(());
        }
        t.up(&[origin]);
        // It may be late by as long as it has been refusing, by its clock or by its rounds.
        t.jump_to(2 * t.now() - began.0)?;
        let bound = 10 + t.with(|w| w.round) - began.1;
        soon_none(t, bound, "records without an event", || unseen(t, &both))
    }))
}

/// Entries of members that have stopped answering, of which one has replaced another.
fn roster(t: &Rig) -> Check<Kept> {
    let (_, start) = t.roster_since(0)?;
    let members = [stranger(t), stranger(t), stranger(t)];
    let mut entries = t.entries(&members);
    entries.push(t.with(|w| w.entry(members[0], w.now() + 1)));
    for (&who, entry) in members.iter().cycle().zip(&entries) {
        t.introduce(who, entry)?;
        t.takes(2, std::slice::from_ref(entry)).citing("ROSTER-4")?;
    }
    t.down(&members);
    let name = |entry: &tagring_spec::RosterEntry| format!("{} v{}", entry.domain, entry.version);
    let expected: Vec<String> = entries[1..].iter().map(name).collect();
    let (_, end) = t.roster_since(0)?;
    Ok(Box::new(move |t, _| {
        let since = |next| -> Check<Vec<String>> {
            let (mut came, _) = t.roster_since(next)?;
            came.retain(|entry| entries.iter().any(|own| own.domain == entry.domain));
            Ok(came.iter().map(name).collect())
        };
        same("these members' entries in its replies to `roster`", &expected, &since(0)?)?;
        in_order("their entries from an earlier `next` on", &expected, &since(start)?)
            .citing("ROSTER-4")?;
        none("their entries past a later `next`", &since(end)?).citing("ROSTER-4")?;
        let newcomer = stranger(t);
        let entry = t.entry(newcomer);
        t.introduce(newcomer, &entry)?;
        let what = "a new entry comes after the last `next` from before the restart";
        t.within(2, what, true, || Ok(t.roster_since(end)?.0.contains(&entry))).citing("ROSTER-4")
    }))
}

//! A node that is restored from a backup, and does not know it.

use tagring_spec::local::{Events, Listing, State};

use super::catching_up::{catches_up, closes_the_gap};
use super::clocks::at_holders;
use super::delivery::delivered;
use super::outbox::{is_stored, publish};
use super::support::*;
use tagring_runner::rig::answer;

/// Two rounds for each of the attempt that finds a higher version and the one that outdoes it, twice.
const TAKES_EFFECT: u64 = 8;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    calls(s);
    cursors(s);
}

/// Checks that after the call which gave `listings`, all holders come to have this kind of record,
/// and that the node does not call it stored before.
fn takes_effect(t: &Rig, tag: &Tag, uri: &str, kind: &str, listings: Vec<Listing>) -> Check {
    let mut first = Some(listings);
    t.within(TAKES_EFFECT, "the record is stored", true, || {
        let listings = first.take().map_or_else(|| t.app().listings(uri), Ok)?;
        let stored = listings.iter().any(|listing| listing.state == State::Stored);
        if stored {
            let what = "what the holders have, when the node says stored";
            expect(what, vec![kind; 4], at_holders(t, tag, uri))?;
        }
        Ok(stored)
    })
}

/// Starts a client with a stored post.
fn published(t: &Rig) -> Check<(Tag, String)> {
    t.client(4)?;
    let tag = t.tag();
    let uri = publish(t, &tag)?;
    is_stored(t, &uri, 4).citing("PUB-5")?;
    Ok((tag, uri))
}

fn retracted(t: &Rig, uri: &str) -> Check {
    t.app().retract(uri, &[])?;
    is_stored(t, uri, 4).citing("PUB-5")
}

fn publishes_again(t: &Rig, tag: &Tag, uri: &str) -> Check {
    takes_effect(t, tag, uri, "post", t.app().publish(uri, &[tag.as_str()])?)
}

fn calls(s: &mut Cases) {
    s.add("restore/publishes-over-a-forgotten-retraction", "API-12", |t| {
        let (tag, uri) = published(t)?;
        t.back_up()?;
        retracted(t, &uri)?;
        t.restore()?;
        publishes_again(t, &tag, &uri)
    });
    s.add("restore/publishes-over-a-retraction-at-one-holder", "API-12", |t| {
        let (tag, uri) = published(t)?;
        // The node cannot tell this from a retraction that it signed before a restore.
        let retraction = Statement::Retraction { uri_hash: Id::hash(&[uri.as_bytes()]) };
        t.round()?;
        let last = &t.holders(Ring::Storage, &tag)[3..];
        t.plant(last, &[t.sign(Node, retraction, &tag, t.now() + CLOCK_SKEW / 2)]);
        t.restart()?;
        publishes_again(t, &tag, &uri)
    });
    s.add("restore/publishes-what-was-waiting-in-the-backup", "API-12", |t| {
        t.client(4)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let tag = t.tag();
        let uri = publish(t, &tag)?;
        t.back_up()?;
        t.behave();
        retracted(t, &uri)?;
        t.restore()?;
        publishes_again(t, &tag, &uri)
    });
    for (name, named) in [("", false), ("-by-its-tag", true)] {
        s.add(format!("restore/retracts-a-forgotten-post{name}"), "API-12", move |t| {
            let (tag, uri) = published(t)?;
            retracted(t, &uri)?;
            t.back_up()?;
            t.app().publish(&uri, &[tag.as_str()])?;
            is_stored(t, &uri, 4).citing("PUB-5")?;
            t.restore()?;
            let tags = if named { &[tag.as_str()][..] } else { &[] };
            takes_effect(t, &tag, &uri, "retraction", t.app().retract(&uri, tags)?)
        });
    }
    s.add("restore/leaves-a-record-that-nothing-supersedes", "API-12 PUB-11", |t| {
        let (tag, uri) = published(t)?;
        let before = t.app().listings(&uri)?;
        t.back_up()?;
        t.restore()?;
        t.forget();
        publishes_again(t, &tag, &uri)?;
        expect("the records", before, t.app().listings(&uri)?)?;
        expect("the relays that are sent it again", NOBODY, super::outbox::relays_tried(t))
            .citing("PUB-11")
    });
}

/// Checks that the node refuses a cursor, or has an event of each of these posts after it.
fn skips_nothing(t: &Rig, cursor: &str, posts: &[Record]) -> Check {
    let http = t.app().get("events", &[("after", cursor)])?;
    if http.status != 200 {
        return refused(&http, &[Code::BadCursor]).map(drop);
    }
    let (mut page, mut skipped): (Events, _) = (answer(&http)?, posts.to_vec());
    for _ in posts {
        skipped.retain(|post| !page.events.iter().any(|event| event.version == post.version));
        if !skipped.is_empty() {
            page = t.app().events_page(&[("after", &page.cursor)])?;
        }
    }
    expect(&format!("how many of {} new events the cursor skips", posts.len()), 0, skipped.len())
}

fn cursors(s: &mut Cases) {
    s.add("restore/cursor-skips-no-event", "API-13", |t| {
        let tag = follower(t)?;
        delivered(t, &posts(t, &tag, 2))?;
        t.back_up()?;
        delivered(t, &posts(t, &tag, 10))?;
        // The second time, the lost cursors are those of the first restore.
        (0..2).try_for_each(|_| {
            let mut cursors: Vec<String> =
                t.app().events()?.into_iter().map(|e| e.cursor).collect();
            cursors = cursors.into_iter().skip(2).step_by(9).collect();
            cursors.push(t.app().events_page(&[("after", "now")])?.cursor);
            t.restore()?;
            // An application may ask before there is any new event, and go on from the answer.
            let http = t.app().get("events", &[("after", &cursors[cursors.len() - 1])])?;
            if http.status == 200 {
                cursors.push(answer::<Events>(&http)?.cursor);
            }
            let new = posts(t, &tag, 20);
            delivered(t, &new)?;
            cursors.iter().try_for_each(|cursor| skips_nothing(t, cursor, &new))
        })
    });
    s.add("restore/catches-up-on-lost-events", "SUB-7 API-13", |t| {
        let tag = follower(t)?;
        t.back_up()?;
        let lost = posts(t, &tag, 3);
        t.plant(&t.holders(Ring::Storage, &tag), &lost);
        catches_up(t, &lost)?;
        let cursor = t.app().events_page(&[("after", "now")])?.cursor;
        t.restore()?;
        closes_the_gap(t, &lost)?;
        skips_nothing(t, &cursor, &lost).citing("API-13")
    });
}

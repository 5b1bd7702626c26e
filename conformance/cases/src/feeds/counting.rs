//! The follower: which batches count, and its reply to them.

use std::sync::Arc;

use tagring_spec::Batch;

use super::scripted::{Feed, NO_GROUP, WITHIN, wait};
use crate::support::*;

type Spoil = fn(&Rig, &mut wire::Deliver);

/// Ways to keep a batch of two posts from counting. The records that remain are valid.
pub(super) const SPOILERS: [(&str, Spoil); 6] = [
    ("altered", |_, deliver| batch(deliver).within_ms -= 1),
    ("signed-with-an-unknown-key", |t, deliver| {
        sign_again(deliver, &t.with(|w| w.network.name.clone()), &other_key());
    }),
    ("signed-for-another-network", |t, deliver| {
        let key = key(t, deliver);
        sign_again(deliver, "other", &key);
    }),
    ("with-a-record-of-another-tag", |t, deliver| {
        let (stray, network) = (t.post(&t.tag(), t.now()), t.with(|w| w.network.name.clone()));
        batch(deliver).hashes[1] = Batch::hash(&stray, &network);
        deliver.records[1] = stray;
        let key = key(t, deliver);
        sign_again(deliver, &network, &key);
    }),
    ("without-a-record", |_, deliver| _ = deliver.records.pop()),
    ("with-another-version-of-a-record", |t, deliver| {
        deliver.records[1] = t.reissue(&deliver.records[1], t.now() + 1);
    }),
];

pub(super) fn cases(s: &mut Cases) {
    replies(s);
    for (name, spoil) in SPOILERS {
        s.add(format!("feed/follower/ignores-a-batch/{name}"), "FEED-7 SUB-4", move |t| {
            let feed = Feed::new(t)?;
            let (first, due) = (feed.beat(WITHIN)?, t.now() + WITHIN);
            let mut deliver = feed.next(DAY, &posts(t, &feed.tag, 2));
            spoil(t, &mut deliver);
            t.note(format!("the next batch is {}", name.replace('-', " ")));
            feed.send(&deliver)?;
            deliver.records.retain(|record| record.tag == feed.tag);
            expect("the events", sorted(events_of(&deliver.records)), sorted(events(t)?))
                .citing("SUB-4")?;
            feed.is_asked_at(due + wait(NO_GROUP), first)
        })
        .tick();
    }
    s.add("feed/follower/ignores-a-batch/of-a-tag-that-it-does-not-follow", "FEED-7", |t| {
        let feed = Feed::of(t, Feed::new(t)?.relay, &t.tag());
        feed.beat(WITHIN)?;
        feed.is_not_asked_before(t.now() + WITHIN + 2 * wait(NO_GROUP))
    })
    .tick();
    s.add("feed/follower/counts-a-batch/with-refused-records", "FEED-7", |t| {
        let feed = Feed::new(t)?;
        feed.beat(DAY)?;
        feed.send(&feed.next(WITHIN, &refused_posts(&feed)))?;
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    })
    .tick();
    s.add("feed/follower/counts-a-batch/among-others", "FEED-7", |t| {
        let feed = Feed::new(t)?;
        let mut deliver = wire::Deliver::from(posts(t, &feed.tag, 1));
        for next in [feed.next_post(DAY), feed.next(DAY, &[]), feed.next_post(WITHIN)] {
            deliver.records.splice(..0, next.records);
            deliver.batches.extend(next.batches);
        }
        let mut forged = feed.of_another_relay().next(1, &[]);
        batch(&mut forged).number += 1;
        deliver.batches.splice(..0, forged.batches);
        t.note("three batches come from a forwarder, with a forged one and a post that is in none");
        feed.send_from(Visitor, &deliver)?;
        feed.is_asked_at(t.now() + WITHIN + wait(NO_GROUP), feed.number.get())
    })
    .tick();
}

fn replies(s: &mut Cases) {
    let says_so = |feed: &Feed, deliver: &wire::Deliver| {
        expect("`forwards` in the reply to `deliver`", true, feed.send(deliver)?.forwards)
    };
    s.add("feed/follower/says-forwards/to-a-batch", "FEED-7 SUB-4", move |t| {
        let feed = Feed::new(t)?;
        let deliver = feed.next_post(DAY);
        says_so(&feed, &deliver)?;
        expect("the events", events_of(&deliver.records), events(t)?).citing("SUB-4")?;
        says_so(&feed, &deliver)?;
        says_so(&feed, &feed.next(DAY, &[]))
    });
    s.add("feed/follower/says-forwards/to-a-batch-that-does-not-count", "FEED-7", move |t| {
        let feed = Feed::new(t)?;
        says_so(&feed, &Feed::of(t, feed.relay, &t.tag()).next(DAY, &[]))?;
        SPOILERS.iter().try_for_each(|(name, spoil)| {
            let mut deliver = feed.next(DAY, &posts(t, &feed.tag, 2));
            spoil(t, &mut deliver);
            t.note(format!("the next batch is {}", name.replace('-', " ")));
            says_so(&feed, &deliver)
        })
    });
}

/// The record with a signature that does not cover it.
pub(super) fn forged(record: &Record) -> Record {
    let mut forged = json!(record);
    forged["version"] = json!(record.version - 1);
    serde_json::from_value(forged).expect("the form is kept")
}

/// A post from the future, one under a key that its origin does not list, and a forged one.
pub(super) fn refused_posts(feed: &Feed) -> [Record; 3] {
    let (t, tag) = (feed.t, &feed.tag);
    let forged = forged(&t.post(tag, t.now()));
    // A forwarder has to send it, so the check of every request must let it through.
    t.with(|w| w.genuine.insert(forged.clone()));
    [t.post(tag, t.now() + DAY), signed_with(t, &t.post(tag, t.now()), &other_key()), forged]
}

/// That of the batch's relay.
fn key(t: &Rig, deliver: &wire::Deliver) -> SecretKey {
    let relay = &deliver.batches[0].relay;
    let found = t.with(|w| w.parties.values().find(|p| p.node == *relay).map(|p| p.secret.clone()));
    found.expect("the relay is a scripted peer")
}

fn batch(deliver: &mut wire::Deliver) -> &mut Batch {
    Arc::make_mut(&mut deliver.batches[0])
}

fn sign_again(deliver: &mut wire::Deliver, network: &str, secret: &SecretKey) {
    let batch = batch(deliver);
    batch.key = secret.public();
    batch.signature = secret.sign(batch.signed_text(network).as_bytes());
}

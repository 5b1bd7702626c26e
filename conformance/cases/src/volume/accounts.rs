//! A node with a capacity, whose counts must not drift however much comes and goes.

use tagring_spec::limits::{MAX_BATCH, MIN_DISK_LIMIT};

use super::{A_THOUSAND, HUNDREDS};
use crate::contents::*;
use crate::fairness::long_post;
use crate::passage::Passage;
use crate::records::{Door, forged};
use crate::support::*;

/// Gives many records, of which the node keeps at most the first one's ID.
type Churn = fn(&Rig, &Record) -> Vec<Record>;

const CHURNS: [(&str, Churn); 4] = [
    ("repeats", |_, post| vec![post.clone(); HUNDREDS]),
    ("lower-versions", |t, post| many(|n| t.reissue(post, post.version - 1 - n))),
    ("higher-versions", |t, post| {
        many(|n| {
            if n % 2 == 0 {
                t.revoke(post, post.version + 1 + n)
            } else {
                t.reissue(post, post.version + 1 + n)
            }
        })
    }),
    ("refused-records", |t, post| {
        many(|n| match n % 3 {
            0 => forged(&t.post(&post.tag, t.now())),
            1 => t.post(&post.tag, t.now() + DAY),
            _ => signed_with(t, &t.post(&post.tag, t.now()), &other_key()),
        })
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for (door, requirements) in
        [(Door::Store(Ring::Storage), "FAIR-3 BAL-1"), (Door::Deliver, "FAIR-8")]
    {
        s.needs(&[Profile::Balance, door.profile()]);
        for (name, churn) in CHURNS {
            // A subscriber keeps an event of each higher version.
            if door != Door::Deliver || name != "higher-versions" {
                let id = format!("volume/room/{}/after-{HUNDREDS}-{name}", door.name());
                s.add(id, requirements, move |t| has_room(t, door, churn)).tick();
            }
        }
    }
    s.needs(&[Profile::Balance, Profile::Relay]);
    s.add(format!("volume/spike/repeats-after-{A_THOUSAND}-posts"), "BAL-11", repeats).tick();
}

fn many(make: impl FnMut(u64) -> Record) -> Vec<Record> {
    (0..HUNDREDS as u64).map(make).collect()
}

fn has_room(t: &Rig, door: Door, churn: Churn) -> Check {
    t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
    t.member(1)?;
    let mut passage = Passage::new(door);
    let tag = passage.tag(t)?;
    let first = long_post(t, Author, &tag);
    passage.bring(t, std::slice::from_ref(&first))?;
    for batch in churn(t, &first).chunks(32) {
        let (from, request) = door.request(t, 0, batch);
        t.results(from, request)?;
    }
    let promised = MIN_DISK_LIMIT / if door == Door::Deliver { 4 } else { 2 };
    let rest: Vec<Record> =
        (1..promised / first.size()).map(|_| long_post(t, Author, &tag)).collect();
    let (from, request) = door.request(t, 0, &rest);
    results_are(request.operation(), &rest, &[Taken], &t.results(from, request)?)?;
    if door != Door::Deliver {
        let held = first.size() + size(&rest);
        t.within(2, "its load in bytes", held, || Ok(t.load(&[])?.load)).citing("BAL-1")?;
    }
    Ok(())
}

/// The posts fill an hour's capacity, so one that counts again makes the relay busy.
fn repeats(t: &Rig) -> Check {
    t.with(|w| w.network.copies = 1);
    let hourly = A_THOUSAND as u64 * 1650;
    t.declare(Capacity { relay: 24 * hourly, ..AMPLE });
    t.member(1)?;
    let mut passage = Passage::new(Door::Publish);
    let tag = t.held_tag();
    let all = posts(t, &tag, A_THOUSAND as u64);
    passage.bring(t, &all).citing("BAL-8")?;
    for batch in all.chunks(MAX_BATCH).cycle().take(2 * A_THOUSAND.div_ceil(MAX_BATCH)) {
        results_are(Op::Publish, batch, &[Taken], &t.publish(batch)?)?;
    }
    Ok(())
}

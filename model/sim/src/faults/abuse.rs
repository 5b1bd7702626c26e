//! What one hostile peer can try on a network that has converged, and what has to hold meanwhile.

use std::collections::BTreeSet;

use tagring_machine::{Balance, Config, Disk, Trust};
use tagring_spec::limits::{CLOCK_SKEW, DAY, MAX_BACKOFF_ROUNDS, MAX_BATCH, MIN_DISK_LIMIT};
use tagring_spec::message::{Outcome, Publish, Request, SplitRequest};
use tagring_spec::{Id, Record, Ring, Statement};

use super::scene::{Play, Scene, ensure, tag};
use super::scenes::{forgeries, padding};
use crate::network::Network;
use crate::population::Population;

const ABUSES: [Play; 6] = [
    |scene| {
        // BAL-12 is about a relay that has carried little else, so the run's debts drain first.
        scene.network.links.rounds = None;
        scene.network.run_for(DAY / 12);
        repeats(scene).and_then(|()| busy_relays(scene))
    },
    padding::trickle,
    |scene| forgeries::unknown_posts(scene).and_then(|()| forgeries::disowned_posts(scene)),
    old_post,
    endless_posts,
    planted_splits,
];

/// Tries the abuse that the seed picks.
pub(super) fn try_one(
    network: &mut Network,
    population: &Population,
    seed: u64,
) -> Result<(), String> {
    // The rules suppose that every peer is honest.
    network.judged = false;
    let mut scene = Scene::new(network, population);
    scene.subscribe(scene.subscriber);
    ABUSES[seed as usize % ABUSES.len()](&mut scene)
}

pub(super) fn repeats(scene: &mut Scene) -> Result<(), String> {
    let flood = scene.posts(scene.stranger, 0..MAX_BATCH, scene.network.now());
    for relay in scene.holders(Ring::Relay, Ring::Relay.key(&tag())) {
        let first = publish_at(scene, relay, scene.stranger, flood.clone());
        let again = publish_at(scene, relay, scene.stranger, flood.clone());
        if first.iter().zip(again).any(|(&first, again)| first == Outcome::Ok && again != first) {
            return Err(format!("relay {relay} refuses a repeat of a record that it took"));
        }
    }
    Ok(())
}

pub(super) fn busy_relays(scene: &mut Scene) -> Result<(), String> {
    let flood = scene.posts(scene.stranger, 0..MAX_BATCH, scene.network.now());
    let honest = scene.posts(scene.origin, 1000..1001, scene.network.now());
    for relay in scene.holders(Ring::Relay, Ring::Relay.key(&tag())) {
        publish_at(scene, relay, scene.stranger, flood.clone());
        if publish_at(scene, relay, scene.origin, honest.clone()) != [Outcome::Ok] {
            return Err(format!("after one origin's flood, relay {relay} refuses another's post"));
        }
    }
    Ok(())
}

/// Once a flood has split the tag, this host may be no relay of the records, and owes them nothing.
fn publish_at(scene: &mut Scene, relay: usize, from: usize, records: Vec<Record>) -> Vec<Outcome> {
    let level = scene.network.hosts[relay].disk.level(Ring::Relay, Ring::Relay.key(&tag()));
    let results =
        scene.send(from, relay, Publish { level, records, nonce: None }.into(), Trust::Confirmed);
    if level == 0 { results } else { vec![Outcome::Ok] }
}

pub(super) fn old_post(scene: &mut Scene) -> Result<(), String> {
    let follow = scene.network.hosts[scene.subscriber].disk.follow(&tag());
    let since = follow.ok_or("a subscription is gone")?.since;
    for (number, age) in [(0, DAY), (1, CLOCK_SKEW + 1)] {
        let records = scene.posts(scene.stranger, number..number + 1, since - age);
        let results = scene.deliver(records, Trust::Confirmed);
        ensure(scene.events().is_empty(), "a post from before a subscription is an event")?;
        ensure(results == [Outcome::Ok], "a post from before a subscription is not `ok`")?;
    }
    Ok(())
}

pub(super) fn endless_posts(scene: &mut Scene) -> Result<(), String> {
    let host = &mut scene.network.hosts[scene.subscriber];
    let earlier = host.disk.received("").1;
    let limit = MIN_DISK_LIMIT + earlier;
    let balance = Balance { disk_limit: Some(limit), ..host.config.balance.unwrap_or_default() };
    host.config = Config { balance: Some(balance), ..Config::clone(&host.config) }.into();
    scene.network.start(scene.subscriber, 0);
    let now = scene.network.clock(scene.subscriber);
    for (from, numbers) in
        [(scene.stranger, 0..256), (scene.stranger, 256..512), (scene.origin, 0..10)]
    {
        let records = scene.posts(from, numbers, now);
        scene.deliver(records, Trust::Confirmed);
    }
    let (events, honest) = (scene.events(), &scene.network.hosts[scene.origin].config.node);
    if events.iter().map(Record::size).sum::<u64>() > limit {
        return Err("a flood has filled a subscriber beyond its limit".to_owned());
    } else if events.iter().filter(|record| record.origin == *honest).count() < 10 {
        return Err("after one origin's flood, a subscriber refuses another's posts".to_owned());
    }
    let flooder = scene.network.hosts[scene.stranger].config.clone();
    let uri_hash = events[0].statement.uri_hash().unwrap_or_default();
    let (word, node) = (Statement::Retraction { uri_hash }, flooder.node.clone());
    let retraction =
        Record::sign(word, tag(), now + 1, node, &flooder.network.name, &flooder.secret);
    ensure(
        scene.deliver(vec![retraction], Trust::Confirmed) == [Outcome::Ok],
        "after a flood, a subscriber refuses the retraction of a post that it has",
    )
}

pub(super) fn planted_splits(scene: &mut Scene) -> Result<(), String> {
    let planted = scene.plant_splits(scene.origin, 100)?;
    // Up to the first round in which any of them is exchanged.
    for _ in 0..=MAX_BACKOFF_ROUNDS {
        scene.network.log = Some(Vec::new());
        scene.run_rounds(1);
        let mut sent = BTreeSet::new();
        for (host, request) in scene.network.log.take().unwrap_or_default() {
            if let Request::Split(SplitRequest { ring: Ring::Storage, key, .. }) = request {
                sent.insert((host, key));
            }
        }
        let count = |host| sent.range((host, Id::ZERO)..=(host, Id::MAX)).count();
        let most = (0..scene.stranger).map(count).max().unwrap_or(0);
        if most > 16 {
            return Err(format!("a host exchanges {most} planted splits in one round"));
        } else if sent.iter().any(|(_, key)| planted.contains(key)) {
            break;
        }
    }
    Ok(())
}

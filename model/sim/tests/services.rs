//! Owners and Lanes: a slow or frozen peer delays only the work that needs it, a join costs what the
//! ring does, and jobs that share a batch keep their own results.

use std::collections::BTreeSet;

use tagring_machine::disk::Shelf;
use tagring_machine::{Config, Disk, Input, Timer};
use tagring_sim::Dice;
use tagring_sim::network::Network;
use tagring_sim::population::{Population, Truth};
use tagring_spec::local::{Call, PublishCall, TagsCall};
use tagring_spec::message::Operation;
use tagring_spec::{Blocks, Network as Constants, Parameters, Ring, Tag};

const HELD: Shelf = Shelf::Held(Ring::Storage);
/// Far less than a timeout.
const MOMENT: u64 = 3_000;
const LONG: u64 = 600_000;

fn population(copies: u8) -> Population {
    let constants = Constants { copies, ..Constants::local("test") };
    Population { constants, parameters: Parameters::default(), rings: &Ring::ALL, salt: 7 }
}

fn tags(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("tag{n}")).collect()
}

fn publish(network: &mut Network, host: usize, post: &str, tags: &[String]) {
    for tags in tags.chunks(64).map(<[String]>::to_vec) {
        let uri = format!("https://h{host}.example/{post}");
        network.call(host, Call::Publish(PublishCall { uri, tags }));
    }
}

fn holders(network: &Network, ring: Ring, tag: &str) -> Vec<usize> {
    let (key, constants) = (ring.key(&tag.parse().unwrap()), &network.hosts[0].config.network);
    Truth::configured(network, ring).holders(key, constants)
}

#[test]
fn one_slow_holder_does_not_hold_up_catching_up() {
    let (population, tags) = (population(4), tags(128));
    let mut network = population.settled(4, Dice::new(1));
    let subscriber = network.add(Population { rings: &[], ..population }.config(4, 0, &[0]));
    network.start(subscriber, 0);
    for tags in tags.chunks(64).map(<[String]>::to_vec) {
        network.call(subscriber, Call::Subscribe(TagsCall::of(tags)));
    }
    network.run_for(LONG);
    network.crash(subscriber);
    publish(&mut network, 0, "1", &tags);
    network.run_for(LONG);

    network.hosts[1].slow = Some((Operation::Changes, 4_000));
    network.start(subscriber, 0);
    network.input(subscriber, Input::Timer(Timer::CatchUp { turn: 1 }));
    network.run_for(MOMENT);
    assert_eq!(network.hosts[subscriber].disk.events.len(), 128);

    // The next pass does not wait for the slow holder's part of this one.
    network.hosts[subscriber].side = 1;
    publish(&mut network, 0, "2", &tags[127..]);
    network.run_for(1_000);
    network.hosts[subscriber].side = 0;
    network.hosts[subscriber].machine.as_mut().unwrap().forget_agenda();
    network.input(subscriber, Input::Timer(Timer::CatchUp { turn: 2 }));
    network.run_for(2 * MOMENT);
    assert_eq!(network.hosts[subscriber].disk.events.len(), 129);
}

/// How many records a joiner is sent before it has a predecessor, and what lookups that costs in all.
fn join(tags: &[String]) -> (u64, u64) {
    let population = population(4);
    let mut network = population.settled(5, Dice::new(1));
    publish(&mut network, 0, "1", tags);
    network.run_for(LONG);
    let joiner = network.add(population.config(5, 1, &[0]));
    network.start(joiner, 0);
    network.input(joiner, Input::Timer(Timer::Stabilise(Ring::Storage)));
    network.run_for(LONG);

    let before = network.tally.lookup_requests;
    for host in 0..joiner {
        network.input(host, Input::Timer(Timer::Round));
        network.input(host, Input::Timer(Timer::Repair(Ring::Storage)));
    }
    network.run_for(LONG);
    (network.hosts[joiner].disk.count(Ring::Storage), network.tally.lookup_requests - before)
}

#[test]
fn the_lookups_of_a_join_do_not_grow_with_the_tags() {
    let (few, many) = (join(&tags(500)), join(&tags(4_000)));
    assert!(few.0 > 50 && many.0 > 7 * few.0, "{few:?} {many:?}");
    assert!(many.1 <= few.1 + few.1 / 4 && many.1 < 1_000, "{few:?} {many:?}");
}

#[test]
fn a_frozen_peer_delays_only_the_posts_that_need_it() {
    let (mut network, tags, frozen) = (population(2).settled(10, Dice::new(1)), tags(40), 3);
    // So that every host has this round's owners, and no route has to pass the frozen one.
    publish(&mut network, 0, "1", &tags);
    network.run_for(LONG);
    network.crash(frozen);
    let needs_it =
        |tag: &&String| Ring::ALL.iter().any(|&r| holders(&network, r, tag).contains(&frozen));
    let (held_up, others): (Vec<&String>, Vec<&String>) = tags.iter().partition(needs_it);
    assert!(held_up.len() > 5 && others.len() > 5);

    for tag in held_up.iter().chain(&others) {
        publish(&mut network, 0, "2", &[tag.to_string()]);
        network.run_for(20);
    }
    network.run_for(MOMENT);
    let disk = &network.hosts[0].disk;
    let waiting = disk.due(u64::MAX, &[], usize::MAX);
    assert!(!waiting.is_empty());
    assert!(waiting.iter().all(|record| held_up.contains(&&record.tag.to_string())), "{waiting:?}");
    network.start_rounds(30_000..30_000);
    network.run_for(LONG);
    assert_eq!(network.hosts[0].disk.outbox_len(), 0);
}

#[test]
fn a_frozen_peer_delays_the_repair_of_no_other_holder() {
    let (mut network, tags) = (population(4).settled(8, Dice::new(1)), tags(200));
    publish(&mut network, 0, "1", &tags);
    network.run_for(LONG);
    network.input(0, Input::Timer(Timer::Repair(Ring::Storage)));
    network.run_for(LONG);

    let has = |host: usize, id| network.hosts[host].disk.get(HELD, id).is_some();
    let ids = network.hosts[0].disk.records(HELD).map(|record| record.id());
    let shared: Vec<_> = ids.filter(|&id| has(1, id)).collect();
    assert!(shared.len() > 20);
    shared.iter().for_each(|&id| network.hosts[1].disk.remove(HELD, id));
    network.crash(2);
    network.input(0, Input::Timer(Timer::Sweep));
    network.input(0, Input::Timer(Timer::Repair(Ring::Storage)));
    network.run_for(MOMENT);
    assert!(shared.iter().all(|&id| network.hosts[1].disk.get(HELD, id).is_some()));
}

#[test]
fn each_job_gets_its_own_results_from_a_batch() {
    let (mut network, tags) = (population(4).settled(4, Dice::new(1)), tags(64));
    let blocked: BTreeSet<Tag> = tags.iter().step_by(3).map(|tag| tag.parse().unwrap()).collect();
    let blocks = Blocks { tags: blocked.clone(), ..Blocks::default() };
    network.hosts[1].config = Config { blocks, ..Config::clone(&network.hosts[1].config) }.into();
    network.start(1, 0);
    Ring::ALL.into_iter().for_each(|ring| Truth::configured(&network, ring).impose(&mut network));
    publish(&mut network, 0, "1", &tags);
    network.run_for(LONG);
    assert!(network.tally.records > network.tally.requests - network.tally.lookup_requests);
    let waiting = network.hosts[0].disk.due(u64::MAX, &[], usize::MAX);
    assert_eq!(waiting.iter().map(|record| record.tag.clone()).collect::<BTreeSet<_>>(), blocked);
}

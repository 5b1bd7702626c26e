//! A clock that is wrong before the node has a steady time to compare it with.

use tagring_machine::disk::Shelf;
use tagring_sim::Dice;
use tagring_sim::network::Network;
use tagring_sim::population::Population;
use tagring_spec::limits::{CLOCK_SKEW, DAY};
use tagring_spec::local::{Call, PublishCall};
use tagring_spec::{Network as Constants, Parameters, Ring};

const ROUND: u64 = 30_000;

/// Four members with right clocks, and a client on a new disk. It accepts a post in its first round, and
/// its clock is off by these days in its first two. With `restarts` it starts again for the third.
fn copies_of_a_first_post(days: [i64; 2], restarts: bool) -> usize {
    let parameters = Parameters { round_ms: ROUND, ..Parameters::default() };
    let population =
        Population { constants: Constants::local("sim"), parameters, rings: &Ring::ALL, salt: 7 };
    let mut network = population.settled(4, Dice::new(1));
    network.start_rounds(ROUND..ROUND);
    let client = network.add(population.config(4, 0, &[0]));
    let set_clock = |network: &mut Network, days| network.hosts[client].jump = days * DAY as i64;

    // Cut off, so that the post is still waiting whichever way the clock is wrong.
    network.hosts[client].side = 1;
    set_clock(&mut network, days[0]);
    network.start(client, 1);
    network.run_for(1);
    let (uri, tags) = ("https://h4.example/1".to_owned(), vec!["cats".to_owned()]);
    assert!(matches!(network.ask(client, Call::Publish(PublishCall { uri, tags })), Some(Ok(_))));
    network.run_for(ROUND - 1);
    set_clock(&mut network, days[1]);
    network.run_for(ROUND);
    set_clock(&mut network, 0);
    network.hosts[client].side = 0;
    if restarts {
        network.start(client, 1);
    }
    network.run_for(8 * ROUND);

    let held = network.hosts.iter().flat_map(|host| host.disk.records(Shelf::Held(Ring::Storage)));
    held.filter(|post| post.version.abs_diff(network.now()) < 10 * ROUND + CLOCK_SKEW).count()
}

#[test]
fn a_post_outlives_a_first_reading_that_is_400_days_behind() {
    for (days, restarts) in [([-400, 0], false), ([-400, -400], false), ([-400, -400], true)] {
        assert_eq!(copies_of_a_first_post(days, restarts), 4, "{days:?} {restarts}");
    }
}

/// To the node this looks the same at first.
#[test]
fn a_post_outlives_a_second_reading_that_is_400_days_ahead() {
    for restarts in [false, true] {
        assert_eq!(copies_of_a_first_post([0, 400], restarts), 4, "{restarts}");
    }
}

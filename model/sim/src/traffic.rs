//! What each kind of work sends in a large network, with the default parameters.

use serde::Serialize;
use tagring_machine::{Disk, Input, Timer};
use tagring_spec::local::{Call, PublishCall, TagsCall};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Network as Constants, Parameters, Ring, Tag};

use crate::Dice;
use crate::network::Network;
use crate::population::{Population, Truth};

/// The hosts whose rounds are measured. The others only answer.
const SAMPLE: usize = 16;
/// So a host holds some 128 tags on each ring, and has records in nearly all of its ranges.
const TAGS_FOR_EACH_HOST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Traffic {
    pub hosts: usize,
    /// One record, by itself, from its origin to its holders.
    pub post: Cost,
    /// Making or renewing one subscription.
    pub subscription: Cost,
    /// Catching up on one tag that has nothing new.
    pub catch_up: Cost,
    /// One host's round on both rings, with repair that finds no difference.
    pub round: Cost,
}

/// Means over all who take part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub requests: f64,
    /// In the bodies of those requests and of their replies.
    pub bytes: f64,
}

/// On settled rings with one ID a host. Each piece of work starts without remembered owners.
pub fn measure(hosts: usize, seed: u64) -> Traffic {
    let mut dice = Dice::new(seed);
    let population = Population {
        constants: Constants::local("sim"),
        parameters: Parameters::default(),
        rings: &Ring::ALL,
        salt: dice.within(0..u64::MAX),
    };
    let network = &mut population.settled(hosts, dice.fork());
    let sample = dice.some(network.up(), SAMPLE);
    let [relayed, stored] = Ring::ALL.map(|ring| {
        let truth = Truth::of(network, ring, |_| true);
        let is_held = |tag: &Tag| {
            let owners = replica_keys(ring.key(tag)).into_iter().filter_map(|key| truth.owner(key));
            let mut urls = owners.map(|owner| &owner.url);
            urls.any(|url| sample.iter().any(|&host| network.hosts[host].config.node.url == *url))
        };
        let tags = (0..hosts * TAGS_FOR_EACH_HOST).flat_map(|n| format!("{ring}{n}").parse());
        tags.filter(is_held).map(|tag| tag.to_string()).collect::<Vec<_>>()
    });

    let mut anyone = || dice.within(0..hosts as u64) as usize;
    let post = cost(network, &stored, |network, tag| {
        let origin = anyone();
        let domain = &network.hosts[origin].config.node.domain;
        let uri = format!("https://{domain}/users/someone/statuses/110000000000000000");
        network.call(origin, Call::Publish(PublishCall { uri, tags: vec![tag.clone()] }));
    });
    let subscription = cost(network, &relayed, |network, tag| {
        network.call(anyone(), Call::Subscribe(TagsCall { tags: vec![tag.clone()] }));
    });
    let follows_one = |&host: &usize| network.hosts[host].disk.follows(None, 2).len() == 1;
    let subscribers: Vec<usize> = network.up().into_iter().filter(follows_one).collect();
    let catch_up = cost(network, &subscribers, |network, &host| {
        network.input(host, Input::Timer(Timer::CatchUp { turn: 0 }));
    });
    let round = cost(network, &sample, |network, &host| {
        Timer::round(1).into_iter().for_each(|timer| network.input(host, Input::Timer(timer)));
    });
    Traffic { hosts, post, subscription, catch_up, round }
}

fn cost<T>(network: &mut Network, each: &[T], mut work: impl FnMut(&mut Network, &T)) -> Cost {
    let before = network.tally.requests;
    network.weighed = Some(0);
    for subject in each {
        work(network, subject);
        let took_part: Vec<usize> = std::iter::from_fn(|| network.advance_if_busy()).collect();
        for host in took_part {
            network.input(host, Input::Timer(Timer::Round));
        }
    }
    let mean = |total: u64| total as f64 / each.len().max(1) as f64;
    Cost {
        requests: mean(network.tally.requests - before),
        bytes: mean(network.weighed.unwrap_or(0)),
    }
}

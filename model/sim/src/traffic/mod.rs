//! What each kind of work sends in a large network, and what a day costs a host, with the node's
//! default settings.

mod day;
pub mod fan_out;
pub(crate) mod fediverse;
pub mod wire;
mod workload;

use serde::Serialize;
use tagring_machine::{Input, Timer};
use tagring_spec::Tag;
use tagring_spec::limits::{DAY, MAX_TAGS_PER_CALL};
use tagring_spec::local::{Call, PublishCall, TagsCall};

pub use self::day::Day;
use self::day::SAMPLE;
pub(crate) use self::workload::POSTS_FOR_EACH_HOST;
use self::workload::tag;
use crate::Dice;
use crate::meter::Meter;
use crate::network::Network;

/// How often each kind of work is done, each time by another host and under another tag.
const REPEATS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Traffic {
    pub hosts: usize,
    /// One record under a new tag, by itself, from its origin to its holders.
    pub post: Cost,
    /// Making or renewing one subscription.
    pub subscription: Cost,
    /// Catching up on one tag that has nothing new.
    pub catch_up: Cost,
    /// A small host's mean round: all that it sends but posts.
    pub round: Cost,
    pub following: Following,
    pub day: Day,
}

/// Means over all who take part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub requests: f64,
    /// In the bodies of those requests and of their replies.
    pub bytes: f64,
}

/// A host that follows many tags which have no posts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Following {
    /// One for every three hosts.
    pub tags: usize,
    /// In a mean round, with renewals and the host's other upkeep.
    pub requests: f64,
}

pub fn measure(hosts: usize, seed: u64) -> Traffic {
    let dice = &mut Dice::new(seed);
    let network = &mut fediverse::settled(hosts, SAMPLE + 1, dice);
    let [post, subscription, catch_up] = work(network, dice);
    let (day, round) = day::run(network, dice);
    let following = following(network, SAMPLE + 1, hosts / 3);
    Traffic { hosts, post, subscription, catch_up, round, following, day }
}

/// Only the first three costs of [`Traffic`], which are quick to measure.
pub fn measure_work(hosts: usize, seed: u64) -> [Cost; 3] {
    let dice = &mut Dice::new(seed);
    work(&mut fediverse::settled(hosts, 0, dice), dice)
}

fn work(network: &mut Network, dice: &mut Dice) -> [Cost; 3] {
    let others = dice.some((SAMPLE + 2..network.hosts.len()).collect(), REPEATS);
    let post = cost(network, &others, |network, host| publish(network, host, &tag("new", host)));
    let subscription =
        cost(network, &others, |network, host| subscribe(network, host, [tag("quiet", host)]));
    let catch_up = cost(network, &others, |network, host| {
        network.input(host, Input::Timer(Timer::Round));
        network.input(host, Input::Timer(Timer::CatchUp { turn: 0 }));
    });
    [post, subscription, catch_up]
}

fn cost(network: &mut Network, hosts: &[usize], work: impl Fn(&mut Network, usize)) -> Cost {
    let before = network.tally.requests;
    network.meter = Some(Meter::default());
    for &host in hosts {
        work(network, host);
        settle(network);
    }
    let mean = |total: u64| total as f64 / hosts.len() as f64;
    let bodies = network.meter.take().map_or(0, |meter| meter.bodies);
    Cost { requests: mean(network.tally.requests - before), bytes: mean(bodies) }
}

/// Counts 30 hours, from the time of the first renewals. That is three turns of catching up.
fn following(network: &mut Network, host: usize, tags: usize) -> Following {
    subscribe(network, host, (0..tags).map(|number| tag("still", number)));
    network.give_rounds(host, 0);
    network.run_for(DAY / 2);
    let (before, length) = (network.tally.requests, DAY * 5 / 4);
    network.run_for(length);
    let rounds = length / network.hosts[host].config.parameters.round_ms;
    Following { tags, requests: (network.tally.requests - before) as f64 / rounds as f64 }
}

fn publish(network: &mut Network, origin: usize, tag: &Tag) {
    let (domain, number) = (&network.hosts[origin].config.node.domain, network.tally.requests);
    let uri = format!("https://{domain}/users/someone/statuses/11{number:016}");
    network.call(origin, Call::Publish(PublishCall { uri, tags: vec![tag.to_string()] }));
    network.answers.clear();
}

fn subscribe(network: &mut Network, host: usize, tags: impl IntoIterator<Item = Tag>) {
    let tags: Vec<String> = tags.into_iter().map(|tag| tag.to_string()).collect();
    for tags in tags.chunks(MAX_TAGS_PER_CALL) {
        network.call(host, Call::Subscribe(TagsCall::of(tags.to_vec())));
    }
    network.answers.clear();
}

/// Runs until no request is under way. The hosts that took part forget the owners that they found,
/// as they would at their next round.
fn settle(network: &mut Network) {
    let took_part: Vec<usize> = std::iter::from_fn(|| network.advance_if_busy()).collect();
    for host in took_part.into_iter().filter(|&host| host > SAMPLE) {
        network.input(host, Input::Timer(Timer::Round));
    }
}

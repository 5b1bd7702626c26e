//! One day of some small hosts and a large one.
//!
//! Only those hosts have rounds, and only the posts that concern them are published. The other
//! hosts answer. What the others' upkeep would ask of a host is taken to be what its own asks of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tagring_machine::disk::Shelf;
use tagring_machine::{Input, Timer};
use tagring_spec::limits::DAY;
use tagring_spec::{Millis, Ring, Tag};

use super::workload::{CHURN, Habits, LARGE, SMALL, Workload, about, tag};
use super::{Cost, publish, settle, subscribe};
use crate::Dice;
use crate::meter::{Kind, Meter};
use crate::network::Network;
use crate::population::Truth;

/// Host 0 is the large one, and this many small ones follow it.
pub(super) const SAMPLE: usize = 15;
/// The large host's posts and events come at their true rate for this part of the day.
const SLICE: f64 = 1.0 / 96.0;

/// Bytes in and out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Day {
    /// The median of the sample, whose hosts differ in the tags that fall to them.
    pub small_host_bytes: u64,
    pub large_host_bytes: u64,
    pub busiest_small_host_bytes: u64,
    /// What the median host's bytes are for. `moving` has all of the repair after joins and leaves.
    pub small_host: BTreeMap<Kind, u64>,
    pub large_host: BTreeMap<Kind, u64>,
}

/// The posts of the day, each after its time and its origin.
type Posts = Vec<(Millis, usize, Tag)>;

/// Returns the day, and a small host's mean round.
pub(super) fn run(network: &mut Network, dice: &mut Dice) -> (Day, Cost) {
    let (mut posts, followers) = prepare(network, dice);
    posts.sort_by(|a, b| b.cmp(a));
    network.meter = Some(Meter::watching(0..=SAMPLE));
    let (start, round) = (network.now(), network.hosts[0].config.parameters.round_ms);
    network.links.rounds = Some(round..round);
    (0..=SAMPLE).for_each(|host| network.give_rounds(host, dice.within(0..round)));
    let before: BTreeSet<_> = (0..=SAMPLE).flat_map(|host| predecessors(network, host)).collect();
    for end in (round..=DAY).step_by(round as usize) {
        // Their `notify` saves a host the check of its predecessor.
        for &(host, ring) in before.iter().filter(|(host, _)| *host > SAMPLE) {
            network.input(host, Input::Timer(Timer::Stabilise(ring)));
        }
        if end.is_multiple_of(DAY / 24) {
            followers.iter().for_each(|&host| network.input(host, Input::Timer(Timer::Renew)));
        }
        while let Some((time, origin, tag)) = posts.pop_if(|(time, ..)| *time < end) {
            network.run_for(start + time - network.now());
            publish(network, origin, &tag);
        }
        network.run_for(start + end - network.now());
    }
    let meter = network.meter.take().unwrap_or_default();
    let mut small: Vec<_> = (1..=SAMPLE).map(|host| (bytes(&meter, host, 1.0), host)).collect();
    small.sort_by_key(|(parts, _)| parts.values().sum::<u64>());
    let ((mut small_host, median), mut large_host) =
        (small[SAMPLE / 2].clone(), bytes(&meter, 0, SLICE));

    // Each host joins and leaves once, and each byte of that passes through two hosts.
    let (fixed, for_each_record) = leaving(network, median);
    let churn = |host: usize, part: f64| {
        let year = 365.0 / part
            * network.hosts[host].disk.records(Shelf::STORED).filter(|r| r.version >= start).count()
                as f64;
        (2.0 * 2.0 * CHURN * (fixed + year * for_each_record)) as u64
    };
    *small_host.entry(Kind::Moving).or_default() += churn(median, 1.0);
    *large_host.entry(Kind::Moving).or_default() += churn(0, SLICE);
    let (busiest, host) = &small[SAMPLE - 1];
    let day = Day {
        small_host_bytes: small_host.values().sum(),
        large_host_bytes: large_host.values().sum(),
        busiest_small_host_bytes: busiest.values().sum::<u64>() + churn(*host, 1.0),
        small_host,
        large_host,
    };
    let (requests, bodies) = (1..=SAMPLE)
        .map(|host| meter.watched[&host].upkeep)
        .fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let rounds = (SAMPLE as u64 * DAY / round) as f64;
    (day, Cost { requests: requests as f64 / rounds, bytes: bodies as f64 / rounds })
}

/// Gives the sample its subscriptions, and a record of each tag that it holds. Returns the posts of
/// the day, and the other hosts that follow a tag which the sample relays.
fn prepare(network: &mut Network, dice: &mut Dice) -> (Posts, BTreeSet<usize>) {
    let (hosts, constants) = (network.hosts.len(), network.hosts[0].config.network.clone());
    let (workload, truths) =
        (Workload::new(hosts), Ring::ALL.map(|ring| Truth::configured(network, ring)));
    let other = |dice: &mut Dice| dice.within(SAMPLE as u64 + 1..hosts as u64) as usize;
    let (mut posts, mut followers) = (Posts::new(), BTreeSet::new());
    let mut post = |origin: Option<usize>, tag: &Tag, part: f64, dice: &mut Dice| {
        let time = (dice.fraction() * part * DAY as f64) as Millis;
        posts.push((time, origin.unwrap_or_else(|| other(dice)), tag.clone()));
    };
    for (tag, daily, following) in workload.tags() {
        let [relays, holders] = Ring::ALL
            .map(|ring| truths[ring as usize].holders_in_order(ring.key(&tag), &constants));
        let Some(&last) = holders.iter().chain(&relays).filter(|&&host| host <= SAMPLE).max()
        else {
            continue;
        };
        for _ in 0..about(following, dice) * usize::from(relays.iter().any(|&host| host <= SAMPLE))
        {
            let follower = other(dice);
            subscribe(network, follower, [tag.clone()]);
            followers.insert(follower);
        }
        if holders.iter().any(|&host| host <= SAMPLE) {
            publish(network, other(dice), &tag);
        }
        settle(network);
        // A tag that the large host shares with a small one has a whole day, and so counts too much for the first.
        let part = if last == 0 { SLICE } else { 1.0 };
        if holders.iter().chain(&relays[..1]).any(|&host| host <= SAMPLE) {
            (0..about(daily * part, dice)).for_each(|_| post(None, &tag, part, dice));
        }
    }
    for host in 0..=SAMPLE {
        let (Habits { posts, follows, events }, part) =
            if host == 0 { (LARGE, SLICE) } else { (SMALL, 1.0) };
        let tags: Vec<Tag> = (0..follows).map(|number| tag(&format!("h{host}f"), number)).collect();
        subscribe(network, host, tags.iter().cloned());
        settle(network);
        for number in 0..about(events * part, dice) {
            post(None, &tags[number % follows], part, dice);
        }
        for _ in 0..about(posts * part, dice) {
            post(Some(host), &workload.draw(dice), part, dice);
        }
    }
    (posts, followers)
}

/// A host's bytes in a day, if its posts were those of a `part` of one.
fn bytes(meter: &Meter, host: usize, part: f64) -> BTreeMap<Kind, u64> {
    let [sent, got] = &meter.watched[&host].bytes;
    let mut all: BTreeMap<Kind, u64> =
        sent.iter().map(|(&kind, bytes)| (kind, 2 * bytes)).collect();
    all.insert(Kind::Posts, [sent, got].iter().filter_map(|side| side.get(&Kind::Posts)).sum());
    for kind in [Kind::Posts, Kind::Rereading] {
        all.entry(kind).and_modify(|bytes| *bytes = (*bytes as f64 / part) as u64);
    }
    all
}

/// Crashes a host. Returns what the repair costs all others: at all, and for each record that it had.
fn leaving(network: &mut Network, host: usize) -> (f64, f64) {
    let (before, held) =
        (predecessors(network, host), network.hosts[host].disk.records(Shelf::STORED).count());
    (0..=SAMPLE).for_each(|host| network.stop_rounds(host));
    network.meter = Some(Meter::default());
    network.crash(host);
    for (predecessor, ring) in before {
        network.input(predecessor, Input::Timer(Timer::Stabilise(ring)));
    }
    network.run_for(network.hosts[host].config.parameters.round_ms);
    let mut total = network.meter.take().unwrap_or_default().total;
    let moving = total.remove(&Kind::Moving).unwrap_or(0);
    (total.values().sum::<u64>() as f64, moving as f64 / held.max(1) as f64)
}

fn predecessors(network: &Network, host: usize) -> Vec<(usize, Ring)> {
    let machine = network.hosts[host].machine.iter();
    let own = machine.flat_map(|machine| {
        Ring::ALL.map(|ring| machine.positions(ring).map(move |own| (own, ring)))
    });
    own.flatten()
        .filter_map(|(own, ring)| Some((network.host_at(&own.predecessor()?.endpoint())?, ring)))
        .collect()
}

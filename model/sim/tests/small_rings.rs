//! The whole machine on small rings, where the walk of PLACE-2 passes over hosts all the time. Once
//! the hosts rest, no move or split may be left that would relieve one of them (BAL-5, BAL-7).

use std::collections::BTreeMap;

use tagring_machine::disk::Shelf;
use tagring_machine::{Balance, Config, Disk, PRODUCTION};
use tagring_sim::Dice;
use tagring_sim::network::{Links, Network};
use tagring_sim::population::Population;
use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::local::{Call, PublishCall};
use tagring_spec::message::{Load, Operation, Reply, Request};
use tagring_spec::placement::{choose_holders, replica_keys};
use tagring_spec::{Id, Network as Constants, Parameters, Peer, Ring, Shard};

const RING: Ring = Ring::Storage;
const ROUND: u64 = 30_000;
/// About the size of a post.
const POST: u64 = 1600;
/// After this many rounds without a change, every host has had two turns.
const STILL: u64 = 28;

/// Each host's indices, and the level of each tag that is split.
#[derive(Clone, PartialEq)]
struct Layout {
    indices: Vec<Vec<u8>>,
    levels: BTreeMap<Id, u8>,
}

/// The true ring, worked out from the specification alone.
struct Oracle {
    candidates: Vec<Vec<Peer>>,
    capacities: Vec<u64>,
    /// The sizes of the shards at the highest level.
    sizes: BTreeMap<Shard, u64>,
}

impl Layout {
    fn of(network: &Network) -> Self {
        let splits = network.hosts.iter().flat_map(|host| host.disk.splits(RING));
        Self {
            indices: network.hosts.iter().map(|host| host.disk.indices(RING)).collect(),
            levels: splits.map(|(tag, split)| (tag, split.level)).collect(),
        }
    }
}

impl Oracle {
    fn of(network: &Network) -> Self {
        let mut sizes = BTreeMap::new();
        for record in network.hosts[0].disk.records(Shelf::Own) {
            let shard = Shard::of(RING.key(&record.tag), MAX_LEVEL, record.id());
            *sizes.entry(shard).or_default() += record.size();
        }
        let configs = || network.hosts.iter().map(|host| &host.config);
        let candidates = |c: &Config| (0..16).map(|i| c.position(RING, i).unwrap()).collect();
        Self {
            candidates: configs().map(|config| candidates(config)).collect(),
            capacities: configs().map(|c| c.balance.unwrap().storage.unwrap()).collect(),
            sizes,
        }
    }

    fn loads(&self, layout: &Layout) -> Vec<u64> {
        let mut ring: Vec<&Peer> = Vec::new();
        for (candidates, indices) in self.candidates.iter().zip(&layout.indices) {
            ring.extend(indices.iter().map(|&index| &candidates[usize::from(index)]));
        }
        ring.sort_by_key(|peer| peer.id);
        let mut shards: BTreeMap<Id, u64> = BTreeMap::new();
        for (&Shard { tag, number, .. }, size) in &self.sizes {
            let level = layout.levels.get(&tag).copied().unwrap_or(0);
            let shard = Shard { tag, level, number: number >> (MAX_LEVEL - level) };
            *shards.entry(shard.key()).or_default() += size;
        }
        let mut loads = vec![0; self.capacities.len()];
        for (key, size) in shards {
            let walks = replica_keys(key).map(|key| {
                let (before, after) = ring.split_at(ring.partition_point(|peer| peer.id < key));
                after.iter().chain(before).copied()
            });
            for holder in choose_holders(walks, &[], tagring_spec::Grain::of_nets(48)) {
                let host = self.candidates.iter().position(|own| own[0].address == holder.address);
                loads[host.unwrap()] += size;
            }
        }
        loads
    }

    /// A move or split that lowers the load of an overloaded host, and adds to none that ends overloaded.
    fn relief(&self, layout: &Layout) -> Option<String> {
        let before = self.loads(layout);
        let hosts = || 0..before.len();
        if hosts().all(|host| before[host] <= self.capacities[host]) {
            return None;
        }
        let relieves = |changed: &Layout| {
            let after = self.loads(changed);
            hosts().any(|h| before[h] > self.capacities[h] && after[h] < before[h])
                && hosts().all(|h| after[h] <= before[h].max(self.capacities[h]))
        };
        for (host, had) in layout.indices.iter().enumerate() {
            for give in had.iter().copied().map(Some).chain([None]) {
                for take in (0..16).filter(|index| !had.contains(index)).map(Some).chain([None]) {
                    let mut changed = layout.clone();
                    changed.indices[host].retain(|&index| Some(index) != give);
                    changed.indices[host].extend(take);
                    if !changed.indices[host].is_empty() && relieves(&changed) {
                        return Some(format!("host {host} could take {take:?} and give {give:?}"));
                    }
                }
            }
        }
        for shard in self.sizes.keys() {
            let mut changed = layout.clone();
            let level = changed.levels.entry(shard.tag).or_default();
            *level += 1;
            if *level <= MAX_LEVEL && relieves(&changed) {
                return Some(format!("{:?} could be split", shard.tag));
            }
        }
        None
    }
}

/// Hosts that join by themselves and start their rounds together, as those of `tagring cluster` do.
/// The first then publishes this many posts under each tag, and is the only relay.
fn network(capacities: &[u64], posts: &[u64], seed: u64) -> Network {
    let (constants, mut dice) = (Constants::local("test"), Dice::new(seed));
    let (parameters, salt) = (Parameters::default(), dice.within(0..u64::MAX));
    let mut population = Population { constants, parameters, rings: &Ring::ALL, salt };
    let mut network = Network::new(PRODUCTION, Links::sound(Some(ROUND..ROUND + 1)), dice);
    for (host, &capacity) in capacities.iter().enumerate() {
        let balance = Some(Balance { storage: Some(capacity), ..Balance::default() });
        network.add(Config { balance, ..population.config(host, 1, &[0]) });
        network.start(host, if host == 0 { 0 } else { ROUND });
        population.rings = &[RING];
    }
    network.run_for(16 * ROUND);
    for (tag, &count) in posts.iter().enumerate() {
        for post in 0..count {
            let tag = if tag == 0 { "hot".to_owned() } else { format!("tag{seed}x{tag}") };
            let uri = format!("https://h0.example/{post}");
            network.call(0, Call::Publish(PublishCall { uri, tags: vec![tag] }));
        }
    }
    network
}

/// Runs until nothing changes. Returns the round of the last change.
fn rest(network: &mut Network, limit: u64) -> Result<u64, String> {
    let (mut layout, mut last, mut round) = (Layout::of(network), 0, 0);
    while round < last + STILL {
        network.run_for(ROUND);
        round += 1;
        if Layout::of(network) != layout {
            (layout, last) = (Layout::of(network), round);
        }
        if last > limit {
            return Err(format!("a change in round {last}"));
        }
    }
    Ok(last)
}

/// Returns the highest utilisation at rest, in percent.
fn judge(capacities: &[u64], posts: &[u64], seed: u64) -> Result<u64, String> {
    let mut network = network(capacities, posts, seed);
    let name = format!("{} hosts, {} tags, seed {seed}", capacities.len(), posts.len());
    let last = rest(&mut network, 256).map_err(|fault| format!("{name}: {fault}"))?;
    let (oracle, layout) = (Oracle::of(&network), Layout::of(&network));
    let loads = oracle.loads(&layout);
    let used: Vec<u64> = loads.iter().zip(capacities).map(|(load, c)| 100 * load / c).collect();
    let state = format!("{name}: at rest from round {last} with {used:?}%");
    println!("{state}");
    for (host, load) in network.hosts.iter().zip(loads) {
        if host.disk.records(Shelf::Held(RING)).map(|record| record.size()).sum::<u64>() != load {
            return Err(format!("{state}, but the posts are not on their holders"));
        }
    }
    match oracle.relief(&layout) {
        Some(relief) => Err(format!("{state}, but {relief}")),
        None => Ok(used.into_iter().max().unwrap()),
    }
}

/// Unequal hosts, filled to between 30% and 80% by one tag, a few, a power law or many small ones.
fn drawn(hosts: usize, seed: u64) -> Result<u64, String> {
    let mut dice = Dice::new(1000 * seed + hosts as u64);
    let posts: Vec<u64> = match seed % 4 {
        0 => vec![90],
        1 => vec![40, 30, 20],
        2 => (1..=12).map(|rank| 30 / rank).collect(),
        _ => vec![2; 45],
    };
    let shares: Vec<u64> = (0..hosts).map(|_| dice.one_of([2, 2, 3, 5, 10, 30])).collect();
    let room = 4 * POST * posts.iter().sum::<u64>() * 100 / dice.within(30..81);
    let capacity = |share: &u64| room * share / shares.iter().sum::<u64>();
    judge(&shares.iter().map(capacity).collect::<Vec<_>>(), &posts, seed)
}

fn assert_all(results: impl Iterator<Item = Result<u64, String>>) {
    let faults: Vec<String> = results.filter_map(Result::err).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_example_of_the_manual_leaves_no_host_overloaded() {
    let capacities = [80_000, 80_000, 80_000, 80_000, 80_000, 2_000_000, 2_000_000, 2_000_000];
    assert!(judge(&capacities, &[90], 1).unwrap() < 100);
}

#[test]
fn no_relief_is_left_on_small_rings() {
    let rings = [(5, 1), (5, 2), (6, 3), (16, 6)];
    assert_all(rings.into_iter().map(|(hosts, seed)| drawn(hosts, seed)));
}

/// `RINGS=hosts:seed,...` chooses others.
#[test]
#[ignore = "takes minutes"]
fn no_relief_is_left_on_many_rings() {
    let mut rings = Vec::new();
    if let Ok(chosen) = std::env::var("RINGS") {
        let pairs = chosen.split(',').map(|pair| pair.split_once(':').unwrap());
        rings.extend(pairs.map(|(hosts, seed)| (hosts.parse().unwrap(), seed.parse().unwrap())));
    } else {
        rings.extend((5..=16).flat_map(|hosts| (8..12).map(move |seed| (hosts, seed))));
    }
    assert_all(rings.into_iter().map(|(hosts, seed)| drawn(hosts, seed)));
}

#[test]
fn a_host_comes_to_rest_on_false_reports() {
    // Every other host has ample room and empty arcs; or is overloaded, whatever is taken from it.
    for (capacity, own, arc) in [(1 << 40, 20_000, 0), (1000, 2_000_000, 50_000)] {
        let mut network = network(&[own, 1 << 30, 1 << 30, 1 << 30, 1 << 30], &[1; 60], 2);
        network.hosts[1..].iter_mut().for_each(|host| host.lies = true);
        network.lies_about = Some(Operation::Load);
        network.lie = Some(Box::new(move |_, _, request| {
            let Request::Load(request) = request else { unreachable!() };
            let arcs = vec![arc; request.ids.len()];
            Some(Reply::Load(Load { capacity, load: 1_000_000, arcs, settled: true }))
        }));
        let last = rest(&mut network, 256).unwrap();
        println!("on false reports, at rest from round {last}");
        assert!(last > 0, "the reports have lured it nowhere");
    }
}

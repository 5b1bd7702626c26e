//! One day of one tag with many subscribers.
//!
//! The subscribers come over the 15 hours before it, in which a few posts start the feed. So the day
//! has its usual renewals and checks. Only the hosts around the tag's keys keep up the rings.

mod tally;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use tagring_machine::disk::{MemoryDisk, Roster};
use tagring_machine::{Balance, Config, Input, Machine, Output, Timer, Trust};
use tagring_spec::limits::DAY;
use tagring_spec::local::{Call, PublishCall};
use tagring_spec::message::{Deliver, Request, SplitRequest};
use tagring_spec::{BaseUrl, Id, Millis, Ring, Shard, Split, Statement, Tag};

pub use self::tally::Delays;
use self::tally::Tally;
use super::{fediverse, subscribe};
use crate::Dice;
use crate::meter::{Kind, Meter, Watched};
use crate::network::{Network, Tap};
use crate::population::{Truth, listed};

/// The hosts besides the subscribers. The posts are theirs.
const ORIGINS: usize = 100;
const WARM_UP: Millis = 15 * DAY / 24;
/// SUB-7's bound: after the day, the run goes on this long while an event is missing.
const CATCHING_UP_ROUNDS: u64 = 310;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Setting {
    pub subscribers: usize,
    pub posts: usize,
    /// The share of the subscribers without the profile `forward`.
    pub leaves: f64,
    /// The share that turn bad as the day begins. Half pass nothing on, and half alter batches.
    pub faulty: f64,
    /// Whether the tag's first relay crashes at noon.
    pub crash: bool,
    /// The tag's level on the relay ring.
    pub level: u8,
}

/// Bytes are those of the day, in and out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub missed: u64,
    pub repeated: u64,
    pub delays: Delays,
    pub busiest_host_bytes: u64,
    /// What that host's bytes are for.
    pub busiest_host: BTreeMap<Kind, u64>,
    pub busiest_holder_bytes: u64,
    /// Among the subscribers that are neither relays nor holders.
    pub busiest_subscriber_bytes: u64,
    pub median_subscriber_bytes: u64,
    /// How many relays' batches were passed on, and the most by one follower at a time.
    pub stripes: usize,
    pub most_stripes_of_a_forwarder: usize,
}

enum Happening {
    Subscribe(usize),
    Split,
    Publish,
    Crash,
}

/// For each relay: the first and the last of a host's requests that passed its batches on.
type Passed = BTreeMap<BaseUrl, RangeInclusive<u64>>;
/// By host.
type Stripes = Rc<RefCell<BTreeMap<usize, Passed>>>;

struct Run {
    network: Network,
    dice: Dice,
    tag: Tag,
    level: u8,
    /// The holders of each shard on the relay ring, and those on the storage ring.
    relays: Vec<Vec<usize>>,
    holders: Vec<usize>,
    tally: Tally,
}

pub fn run(setting: Setting, seed: u64) -> Outcome {
    let mut run = Run::start(setting, seed);
    let mut subscribers: Vec<usize> = (ORIGINS..ORIGINS + setting.subscribers).collect();
    let mut before: Vec<_> = subscribers.iter().map(|&host| Happening::Subscribe(host)).collect();
    before.extend((0..16 << setting.level).map(|_| Happening::Publish));
    let mut before = run.spread(before, WARM_UP);
    before.extend([(0, Happening::Split), (WARM_UP - 1, Happening::Publish)]);
    run.play(before, WARM_UP);

    let stripes = Stripes::default();
    let faulty = run.dice.some(subscribers.clone(), share(setting.faulty, subscribers.len()));
    run.network.tap = Some(tap(&run.network, &faulty, stripes.clone()));
    run.network.meter = Some(Meter::watching(0..run.network.hosts.len()));
    let mut day = run.spread((0..setting.posts).map(|_| Happening::Publish).collect(), DAY);
    day.extend(setting.crash.then_some((DAY / 2, Happening::Crash)));
    run.play(day, DAY);
    let meter = run.network.meter.take().unwrap_or_default();

    subscribers.retain(|&host| run.network.hosts[host].machine.is_some());
    let round = run.network.hosts[0].config.parameters.round_ms;
    for _ in 0..CATCHING_UP_ROUNDS {
        if run.tally.missed(&subscribers) > 0 {
            run.play(Vec::new(), round);
        }
    }
    run.outcome(&subscribers, &meter, &stripes.borrow())
}

impl Run {
    fn start(setting: Setting, seed: u64) -> Self {
        let (mut dice, hosts) = (Dice::new(seed), ORIGINS + setting.subscribers);
        let mut network = fediverse::settled(hosts, 0, &mut dice);
        renew_entries(&mut network);
        let truths = Ring::ALL.map(|ring| Truth::configured(&network, ring));
        let leaves =
            dice.some((ORIGINS..hosts).collect(), share(setting.leaves, setting.subscribers));
        let leaves = BTreeSet::from_iter(leaves);
        // No host comes near a disk limit, and a disk in memory would add up all records for each write.
        let balance = Some(Balance { disk_limit: Some(u64::MAX), ..Balance::default() });
        for host in 0..hosts {
            let usual = Config::clone(&network.hosts[host].config);
            let forward = usual.forward.filter(|_| !leaves.contains(&host));
            let config = Config { forward, balance, ..usual };
            network.reconfigure(host, config);
            network.start(host, 0);
        }
        truths.iter().for_each(|truth| truth.impose(&mut network));
        network.run_for(0);

        let tag: Tag = format!("hot{seed}").parse().expect("letters and digits make a tag");
        let (constants, [relaying, storing]) = (network.hosts[0].config.network.clone(), &truths);
        let shards = || Shard::all(Ring::Relay.key(&tag), setting.level).map(Shard::key);
        let relays = shards().map(|key| relaying.holders_in_order(key, &constants)).collect();
        let holders = storing.holders_in_order(Ring::Storage.key(&tag), &constants);
        network.hosts.iter_mut().for_each(|host| host.fires = Some(is_about_the_tag));
        for host in around(&network, relaying, Ring::Relay.key(&tag)) {
            network.hosts[host].fires =
                Some(|timer| is_about_the_tag(timer) || heals_the_ring(timer));
        }
        let round = network.hosts[0].config.parameters.round_ms;
        network.start_rounds(round..round);
        network.step = step;
        Self { network, dice, tag, level: setting.level, relays, holders, tally: Tally::default() }
    }

    fn spread(&mut self, all: Vec<Happening>, length: Millis) -> Vec<(Millis, Happening)> {
        all.into_iter().map(|happening| (self.dice.within(0..length), happening)).collect()
    }

    fn play(&mut self, mut all: Vec<(Millis, Happening)>, length: Millis) {
        all.sort_by_key(|(time, _)| *time);
        let start = self.network.now();
        for (time, happening) in all {
            self.run_until(start + time);
            match happening {
                Happening::Subscribe(host) => {
                    subscribe(&mut self.network, host, [self.tag.clone()])
                }
                Happening::Split => self.split(),
                Happening::Publish => self.publish(),
                Happening::Crash => self.network.crash(self.relays[0][0]),
            }
        }
        self.run_until(start + length);
    }

    fn run_until(&mut self, time: Millis) {
        while let Some(host) = self.network.advance(time) {
            self.tally.collect(host, &mut self.network.hosts[host].disk);
        }
    }

    /// A load of 0 is never undercut while there are posts, so the level stays.
    fn split(&mut self) {
        let (level, version) = (self.level, self.network.now());
        let split = Some(Split { level, version, load: 0, reach: level });
        let request =
            SplitRequest { ring: Ring::Relay, key: Ring::Relay.key(&self.tag), split, wish: None };
        if level > 0 {
            self.network.inject(
                self.relays[0][1],
                self.relays[0][0],
                request.into(),
                Trust::Confirmed,
            );
        }
    }

    fn publish(&mut self) {
        let origins = (0..ORIGINS).filter(|&host| self.network.hosts[host].machine.is_some());
        let origin = self.dice.some(origins.collect(), 1)[0];
        let (number, hosts) = (self.network.number(), self.network.hosts.len());
        let domain = &self.network.hosts[origin].config.node.domain;
        let uri = format!("https://{domain}/users/someone/statuses/11{number:016}");
        if self.network.meter.is_some() {
            let post = Statement::Post { uri: uri.parse().expect("a valid URI") };
            self.tally.expect(post.record_id(&self.tag, domain), hosts);
        }
        self.network
            .call(origin, Call::Publish(PublishCall { uri, tags: vec![self.tag.to_string()] }));
        self.network.answers.clear();
    }

    fn outcome(
        &self,
        subscribers: &[usize],
        meter: &Meter,
        stripes: &BTreeMap<usize, Passed>,
    ) -> Outcome {
        let total = |host: &usize| for_the_tag(&meter.watched[host]).values().sum::<u64>();
        let busiest = (0..self.network.hosts.len()).max_by_key(total).unwrap_or(0);
        let has_duty = |host| self.relays.iter().chain([&self.holders]).any(|it| it.contains(host));
        let mut others: Vec<u64> =
            subscribers.iter().filter(|it| !has_duty(it)).map(total).collect();
        others.sort_unstable();
        let missed = self.tally.missed(subscribers);
        Outcome {
            missed,
            repeated: self.tally.repeated,
            delays: self.tally.delays(missed),
            busiest_host_bytes: total(&busiest),
            busiest_host: for_the_tag(&meter.watched[&busiest]),
            busiest_holder_bytes: self.holders.iter().map(total).max().unwrap_or(0),
            busiest_subscriber_bytes: others.last().copied().unwrap_or(0),
            median_subscriber_bytes: others.get(others.len() / 2).copied().unwrap_or(0),
            stripes: BTreeSet::from_iter(stripes.values().flat_map(Passed::keys)).len(),
            most_stripes_of_a_forwarder: stripes.values().map(most_at_a_time).max().unwrap_or(0),
        }
    }
}

/// A host that renewed its entry during the run would need its own copy of the shared roster.
fn renew_entries(network: &mut Network) {
    let mut roster = Roster::clone(&network.hosts[0].disk.roster);
    for (host, version) in network.hosts.iter().zip(network.now() - 100_000..) {
        roster.set(&host.config.node.domain, Some(listed(&host.config, version)));
    }
    let roster = Arc::new(roster);
    network.hosts.iter_mut().for_each(|host| host.disk.roster = roster.clone());
}

fn share(share: f64, of: usize) -> usize {
    (share * of as f64).round() as usize
}

fn is_about_the_tag(timer: &Timer) -> bool {
    use Timer::*;
    matches!(timer, Round | Expire | Sweep | Renew | Outbox | Feeds | Watches | CatchUp { .. })
        || matches!(timer, Splits(Ring::Relay) | Repair(_))
}

fn heals_the_ring(timer: &Timer) -> bool {
    use Timer::*;
    matches!(timer, Stabilise(Ring::Relay) | CheckPredecessor(Ring::Relay) | Alert(Ring::Relay))
}

/// The owner of a key on the relay ring, and its two neighbours.
fn around(network: &Network, truth: &Truth, key: Id) -> Vec<usize> {
    let owner = truth.holders_in_order(key, &network.hosts[0].config.network)[0];
    let own =
        network.hosts[owner].machine.iter().flat_map(|machine| machine.positions(Ring::Relay));
    let neighbours = own.flat_map(|it| it.predecessor().into_iter().chain(it.successors().first()));
    neighbours.filter_map(|peer| network.host_at(&peer.endpoint())).chain([owner]).collect()
}

/// The production machine. No post expires in a day, and a disk in memory would look at each in every round.
fn step(machine: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Vec<Output> {
    if input != Input::Timer(Timer::Expire) {
        return machine.handle(input, now, disk);
    }
    let records = std::mem::take(&mut disk.records);
    let (outbox, unknown) = (std::mem::take(&mut disk.outbox), std::mem::take(&mut disk.unknown));
    let outputs = machine.handle(input, now, disk);
    (disk.records, disk.outbox, disk.unknown) = (records, outbox, unknown);
    outputs
}

/// Notes who passes on whose batches, and has the faulty ones do it badly.
fn tap(network: &Network, faulty: &[usize], stripes: Stripes) -> Tap {
    let urls: Vec<BaseUrl> =
        network.hosts.iter().map(|host| host.config.node.url.clone()).collect();
    let faults: BTreeMap<usize, usize> = faulty.iter().copied().zip(0..).collect();
    let mut number = 0;
    Box::new(move |host, request| {
        let Request::Deliver(Deliver { records, batches }) = request else { return true };
        let mut others = batches.iter().filter(|batch| batch.relay.url != urls[host]).peekable();
        if others.peek().is_none() {
            // A silent forwarder does not send records again either.
            return !batches.is_empty() || !faults.contains_key(&host);
        }
        number += 1;
        let mut stripes = stripes.borrow_mut();
        let passed = stripes.entry(host).or_default();
        for batch in others {
            let span = passed.entry(batch.relay.url.clone()).or_insert(number..=number);
            *span = *span.start()..=number;
        }
        match faults.get(&host).map(|fault| fault % 4) {
            None => {}
            Some(0 | 2) => return false,
            Some(1) => records.clear(),
            Some(_) => {
                records.clear();
                batches.iter_mut().for_each(|batch| Arc::make_mut(batch).hashes.clear());
            }
        }
        true
    })
}

/// A host that goes back to an earlier relay counts as having forwarded for it throughout.
fn most_at_a_time(passed: &Passed) -> usize {
    let at = |time| passed.values().filter(|span| span.contains(time)).count();
    passed.values().map(|span| at(span.start())).max().unwrap_or(0)
}

/// A host's bytes, less the upkeep that it would have without the tag.
fn for_the_tag(host: &Watched) -> BTreeMap<Kind, u64> {
    let mut all = BTreeMap::new();
    for (&kind, bytes) in host.bytes.iter().flatten().filter(|(kind, _)| **kind != Kind::Rings) {
        *all.entry(kind).or_default() += bytes;
    }
    all
}

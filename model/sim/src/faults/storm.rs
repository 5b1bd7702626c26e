//! The fault phase: what the seed makes of the workload and the failures.

use std::sync::Arc;

use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Balance, Config, Step};
use tagring_spec::limits::{CLOCK_SKEW, DAY};
use tagring_spec::local::{Call, PublishCall, RetractCall, TagsCall};
use tagring_spec::{Millis, Network as Constants, Parameters, Record, Ring};

use super::{Faults, Ledger};
use crate::Dice;
use crate::network::{Links, Network};
use crate::population::{Population, Truth};

const TAGS: u64 = 6;
const ROOMY: u64 = 1 << 30;
pub(super) const SEEDS: [usize; 4] = [0, 1, 2, 3];
/// Acts of the environment in each round.
const ACTS: u64 = 8;
/// By how many hours a clock is wrong for one round.
const JUMPS: [i64; 6] = [1, 2 * 24, 31 * 24, 366 * 24, -2 * 24, -400 * 24];

pub(super) struct Storm {
    network: Network,
    ledger: Ledger,
    population: Population,
    dice: Dice,
    faults: Faults,
    skews: bool,
    /// The chance, per thousand, that a host runs the `roster` profile.
    rosters: u64,
    /// Hosts that are down, each with the round in which it comes back.
    returning: Vec<(u64, usize)>,
    /// Hosts that have been told to leave.
    leaving: Vec<usize>,
    heals_at: Option<u64>,
    /// Each with its origin.
    posts: Vec<(usize, PublishCall)>,
    /// What is to happen to a host, each with its round.
    plans: Vec<(u64, usize, Plan)>,
}

enum Plan {
    SetClockRight,
    /// It starts again with the settings that it had.
    MakeRoom(Arc<Config>),
    /// It goes back to this backup, and its application repeats this call once all is calm.
    Restore(MemoryDisk, PublishCall),
}

impl Storm {
    pub(super) fn new(hosts: usize, seed: u64, step: Step) -> Self {
        let mut dice = Dice::new(seed);
        // Short rounds overlap timeouts, and long ones see leases run out.
        let round_ms = dice.one_of([3_000, 30_000, 300_000, 3_600_000]);
        let links = Links {
            delay: 1..dice.one_of([20, 100, 400]),
            loss: dice.one_of([0, 5, 20, 80]),
            duplication: dice.one_of([0, 10, 100]),
            lateness: dice.one_of([0, 5, 30]),
            rounds: Some(round_ms..round_ms),
        };
        let parameters = Parameters {
            round_ms,
            successors: dice.one_of([4, 8]),
            routes: dice.one_of([1, 1, 3]),
            ..Parameters::default()
        };
        // Nets are drawn from a /32, so the last two make 16 zones, and 2.
        let zone_bits = dice.one_of([None, None, None, Some(36), Some(33)]);
        let salt = dice.within(0..u64::MAX);
        let mut storm = Self {
            network: Network::new(step, links, dice.fork()),
            ledger: Ledger::default(),
            population: Population {
                constants: Constants { zone_bits, ..Constants::local("sim") },
                parameters,
                rings: &Ring::ALL,
                salt,
            },
            skews: dice.chance(500),
            rosters: dice.one_of([300, 700, 900]),
            dice,
            faults: Faults::default(),
            returning: Vec::new(),
            leaving: Vec::new(),
            heals_at: None,
            posts: Vec::new(),
            plans: Vec::new(),
        };
        storm.network.judged = true;
        (0..hosts).for_each(|_| storm.add_host());
        Ring::ALL
            .into_iter()
            .for_each(|ring| Truth::configured(&storm.network, ring).impose(&mut storm.network));
        storm
    }

    pub(super) fn round(&mut self, round: u64) {
        self.follow_plans(round);
        for (_, host) in self.returning.extract_if(.., |(when, _)| *when <= round) {
            self.network.start(host, 0);
        }
        if self.heals_at.take_if(|when| *when <= round).is_some() {
            self.network.hosts.iter_mut().for_each(|host| host.side = 0);
        }
        // Hosts start their rounds within this time of one another, so that is when acts race them.
        let (length, mut passed) = (self.population.parameters.round_ms, 0);
        for _ in 0..ACTS {
            let pause = self.dice.within(0..self.busy_time() / ACTS);
            self.ledger.run_for(&mut self.network, pause);
            passed += pause;
            self.act(round);
            // A quarter of the hosts are busy, each for a link's longest delay.
            for host in self.network.up().into_iter().skip(round as usize % 4).step_by(4) {
                self.network.gather(host, self.network.links.delay.end);
            }
        }
        self.ledger.run_for(&mut self.network, length - passed);
    }

    /// Ends the faults: the partition heals, and every host that is to come back does.
    pub(super) fn calm(mut self) -> (Network, Ledger, Faults, Population) {
        self.follow_plans(u64::MAX);
        self.network.hosts.iter_mut().for_each(|host| host.side = 0);
        self.returning.iter().for_each(|&(_, host)| self.network.start(host, 0));
        (self.network, self.ledger, self.faults, self.population)
    }

    fn act(&mut self, round: u64) {
        let staying = self.staying();
        let Some(mut host) = self.dice.pick(&staying) else { return };
        // Or hardly any call would come while a clock is wrong.
        let is_wrong = |&&host: &&usize| self.network.hosts[host].jump != 0;
        if let Some(&wrong) = staying.iter().find(is_wrong).filter(|_| self.dice.chance(400)) {
            host = wrong;
        }
        let tags = vec![self.tag()];
        match self.dice.within(0..114) {
            0..45 => {
                let domain = &self.network.hosts[host].config.node.domain;
                let uri = format!("https://{domain}/{}", self.posts.len());
                let call = PublishCall { uri, tags: [tags, vec![self.tag()]].concat() };
                self.posts.push((host, call.clone()));
                self.ledger.call(&mut self.network, host, Call::Publish(call));
            }
            45..55 => drop(self.retract(&staying)),
            100..106 => self.set_clock_wrong(host, round),
            106..112 => {
                let disks: Vec<MemoryDisk> =
                    self.network.hosts.iter().map(|h| h.disk.clone()).collect();
                if let Some((origin, post)) = self.retract(&staying) {
                    let plan = Plan::Restore(disks[origin].clone(), post);
                    self.plans.push((round + self.dice.within(1..6), origin, plan));
                }
            }
            112.. => {
                let holders = self.ledger.hosts_with(&self.network, &tags[0]);
                let until = round + self.dice.within(2..8);
                for host in holders.into_iter().filter(|host| staying.contains(host)) {
                    self.fill_disk(host, until);
                }
            }
            55..63 => {
                self.ledger.call(&mut self.network, host, Call::Subscribe(TagsCall::of(tags)))
            }
            63..66 => {
                self.ledger.call(&mut self.network, host, Call::Unsubscribe(TagsCall::of(tags)))
            }
            66..76 => {
                self.faults.joins += 1;
                self.add_host();
            }
            76..90 => {
                self.faults.restarts += 1;
                self.network.crash(host);
                self.returning.push((round + self.dice.within(1..7), host));
            }
            90..93 if self.heals_at.is_none() => {
                self.faults.partitions += 1;
                let share = self.dice.one_of([100, 300, 500]);
                self.network
                    .hosts
                    .iter_mut()
                    .for_each(|host| host.side = self.dice.chance(share).into());
                self.heals_at = Some(round + self.dice.within(1..12));
            }
            _ => self.strike(&tags[0], &staying, round),
        }
    }

    fn staying(&self) -> Vec<usize> {
        self.network.up().into_iter().filter(|host| !self.leaving.contains(host)).collect()
    }

    /// Returns the post that was retracted, with its origin.
    fn retract(&mut self, staying: &[usize]) -> Option<(usize, PublishCall)> {
        let (origin, post) =
            self.dice.pick(&self.posts).filter(|(host, _)| staying.contains(host))?;
        let call = RetractCall { uri: post.uri.clone(), tags: None };
        self.ledger.call(&mut self.network, origin, Call::Retract(call));
        Some((origin, post))
    }

    /// At most once for a host, since the protocol promises nothing if most of its readings are wrong.
    fn set_clock_wrong(&mut self, number: usize, round: u64) {
        let (now, host) = (self.network.now(), &mut self.network.hosts[number]);
        if host.excused_until == 0 {
            self.faults.clock_jumps += 1;
            host.jump = self.dice.one_of(JUMPS) * (DAY / 24) as i64;
            host.excused_until = now + 10 * self.population.parameters.round_ms;
            self.plans.push((round + 1, number, Plan::SetClockRight));
        }
    }

    /// Restarts a host that balances with a disk limit of just what it has.
    fn fill_disk(&mut self, number: usize, until: u64) {
        let host = &mut self.network.hosts[number];
        let Some(balance) = host.config.balance.filter(|b| b.disk_limit == Some(ROOMY)) else {
            return;
        };
        let held = Ring::ALL.into_iter().flat_map(|ring| host.disk.records(Shelf::Held(ring)));
        let balance = Balance { disk_limit: Some(held.map(Record::size).sum()), ..balance };
        let full = Config { balance: Some(balance), ..Config::clone(&host.config) };
        self.plans.push((
            until,
            number,
            Plan::MakeRoom(std::mem::replace(&mut host.config, full.into())),
        ));
        self.faults.full_disks += 1;
        self.network.start(number, 0);
    }

    fn follow_plans(&mut self, round: u64) {
        let due: Vec<_> = self.plans.extract_if(.., |(when, ..)| *when <= round).collect();
        for (_, host, plan) in due {
            let is_staying = self.staying().contains(&host);
            match plan {
                Plan::SetClockRight => self.network.hosts[host].jump = 0,
                Plan::MakeRoom(config) => {
                    self.network.hosts[host].config = config;
                    if is_staying {
                        self.network.start(host, 0);
                    }
                }
                Plan::Restore(backup, post) => {
                    let is_roomy = self.network.hosts[host]
                        .config
                        .balance
                        .is_none_or(|b| b.disk_limit == Some(ROOMY));
                    if is_staying && is_roomy && self.ledger.budget(&self.network) > 0 {
                        self.faults.restores += 1;
                        self.network.hosts[host].disk = backup;
                        self.network.start(host, 0);
                        self.ledger.lose(&self.network, host, false);
                        self.ledger.applications.repeats.push((host, post));
                        let back = self.network.now() + 12 * self.population.parameters.round_ms;
                        self.ledger.applications.away_until.insert(host, back);
                    }
                }
            }
        }
    }

    /// Spends what is left of the failure budget on hosts that have one tag's posts.
    fn strike(&mut self, tag: &str, staying: &[usize], round: u64) {
        let budget = self.ledger.budget(&self.network);
        let spare = staying.len().saturating_sub(usize::from(self.population.constants.copies) + 1);
        // The first seed keeps its disk, so that a host with an empty one always has a way in.
        let targets = self
            .ledger
            .hosts_with(&self.network, tag)
            .into_iter()
            .filter(|host| *host != 0 && staying.contains(host));
        for host in self.dice.some(targets.collect(), budget.min(spare)) {
            match self.dice.within(0..3) {
                0 => {
                    self.faults.crashes += 1;
                    self.network.crash(host);
                }
                1 => {
                    self.faults.leaves += 1;
                    self.leaving.push(host);
                    self.network.leave(host);
                }
                _ => {
                    self.faults.lost_disks += 1;
                    self.network.crash(host);
                    self.network.hosts[host].disk = MemoryDisk::default();
                    self.returning.push((round + self.dice.within(1..4), host));
                }
            }
            self.ledger.lose(
                &self.network,
                host,
                !self.returning.iter().any(|&(_, back)| back == host),
            );
        }
    }

    fn add_host(&mut self) {
        let positions = self.dice.one_of([1, 1, 1, 1, 2, 3]);
        let config = self.population.config(self.network.hosts.len(), positions, &SEEDS);
        // From a few posts to more than all, and to enough for four positions.
        let balance = self.dice.chance(750).then(|| Balance {
            relay: Some(self.dice.one_of([2, 10, 100]) << 20),
            storage: Some(self.dice.one_of([40, 100, 400, 256 << 10]) << 10),
            disk_limit: Some(ROOMY),
            ..Balance::default()
        });
        let roster = self.dice.chance(self.rosters);
        let host = self.network.add(Config { balance, roster, ..config });
        if self.skews {
            self.faults.skewed_clocks += 1;
            self.network.hosts[host].skew = self.dice.within(0..CLOCK_SKEW + 1);
        }
        let after = self.dice.within(0..self.busy_time());
        self.network.start(host, after);
    }

    /// Low numbers are likelier, as popular tags are.
    fn tag(&mut self) -> String {
        format!("tag{}", self.dice.within(0..TAGS).min(self.dice.within(0..TAGS)))
    }

    fn busy_time(&self) -> Millis {
        self.population.parameters.round_ms.min(10_000)
    }
}

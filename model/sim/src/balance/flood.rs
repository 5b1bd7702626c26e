//! Fair storage: one holder with a disk limit, modest origins, and one that floods.

use serde::Serialize;
use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{
    Balance, Caller, Config, Input, Machine, Output, Step, Timer, Trust, Vetted,
};
use tagring_spec::limits::{DAY, POST_LIFETIME};
use tagring_spec::message::{Outcome as Result, Reply, Store};
use tagring_spec::{Millis, Network, NodeRef, Parameters, Record, Ring, Statement};

use crate::Dice;
use crate::network::EPOCH;
use crate::population::Population;

const DISK_LIMIT: u64 = 8 << 20;
/// How much of its fair share a modest origin asks for, per thousand.
const MODESTY: u64 = 900;
const STEP: Millis = DAY / 6;

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// How many modest origins there are.
    pub origins: u64,
    /// How many fair shares the flooder asks for.
    pub flood: u64,
    pub days: u64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// The share of its posts that the worst served modest origin had accepted, at their first try.
    pub least_accepted: f64,
    pub modest_posts: u64,
    pub flood_posts: u64,
    pub flood_accepted: u64,
    /// The most that the disk held, as a share of its limit.
    pub peak_disk: f64,
}

struct Holder {
    machine: Machine,
    disk: MemoryDisk,
    step: Step,
    posts: u64,
}

/// The flooder goes first in each step, and takes a new subdomain for every post.
pub fn run(Setting { origins, flood, days, seed }: Setting, step: Step) -> Outcome {
    let (mut holder, mut dice) = (Holder::new(step), Dice::new(seed));
    // Posts get seven eighths of the limit, and half of that is given out over a lifetime.
    let yearly = DISK_LIMIT * 7 / 16 / holder.post("modest0.example", EPOCH).size();
    let per_million = 1_000_000 * yearly * STEP / POST_LIFETIME / (origins + 1);
    let mut count = |per_million: u64| (per_million + dice.within(0..1_000_000)) / 1_000_000;
    let (mut outcome, mut served) = (Outcome::default(), vec![(0, 0); origins as usize]);
    for now in (EPOCH..EPOCH + days * DAY).step_by(STEP as usize) {
        (holder.step)(&mut holder.machine, Input::Timer(Timer::Expire), now, &mut holder.disk);
        let flooding = outcome.flood_posts..outcome.flood_posts + count(flood * per_million);
        outcome.flood_posts = flooding.end;
        outcome.flood_accepted +=
            holder.store(flooding.map(|n| format!("n{n}.flood.example")), now);
        for (origin, (asked, accepted)) in served.iter_mut().enumerate() {
            let posts = count(per_million * MODESTY / 1000);
            *asked += posts;
            *accepted += holder.store((0..posts).map(|_| format!("modest{origin}.example")), now);
        }
        let held: u64 = holder.disk.records(Shelf::Held(Ring::Storage)).map(Record::size).sum();
        outcome.peak_disk = outcome.peak_disk.max(held as f64 / DISK_LIMIT as f64);
    }
    let shares = served.iter().map(|&(asked, accepted)| accepted as f64 / asked as f64);
    let modest_posts = served.iter().map(|(asked, _)| asked).sum();
    Outcome { least_accepted: shares.fold(1.0, f64::min), modest_posts, ..outcome }
}

impl Holder {
    fn new(step: Step) -> Self {
        let constants = Network { copies: 1, ..Network::local("sim") };
        let (parameters, rings) = (Parameters::default(), &[Ring::Storage]);
        let config = Population { constants, parameters, rings, salt: 0 }.config(0, 1, &[]);
        let balance = Some(Balance { disk_limit: Some(DISK_LIMIT), ..Balance::default() });
        let own = config.positions[0].1.clone();
        let mut machine = Machine::new(Config { balance, ..config }.into(), EPOCH);
        // As its own predecessor it knows that it owns every key, and sends nothing.
        machine.place(Ring::Storage, 0, Some(own), Vec::new());
        Self { machine, disk: MemoryDisk::default(), step, posts: 0 }
    }

    fn post(&mut self, domain: &str, now: Millis) -> Record {
        self.posts += 1;
        let Config { node, secret, network, .. } = &**self.machine.config();
        let uri = format!("https://{domain}/{}", self.posts).parse().expect("a valid URI");
        let origin = NodeRef { domain: domain.parse().expect("a valid domain"), ..node.clone() };
        let tag = "news".parse().expect("a valid tag");
        Record::sign(Statement::Post { uri }, tag, now, origin, &network.name, secret)
    }

    /// Stores a post from each domain, and returns how many were taken.
    fn store(&mut self, domains: impl Iterator<Item = String>, now: Millis) -> u64 {
        let records: Vec<Record> = domains.map(|domain| self.post(&domain, now)).collect();
        let Some(from) = records.first().map(|record| record.origin.clone()) else { return 0 };
        // The origins are not hosts, so they have no documents to confirm their keys by.
        let trust = vec![Trust::Confirmed; records.len()];
        let store = Store {
            ring: Ring::Storage,
            level: 0,
            without: Vec::new(),
            records,
            nonces: Vec::new(),
        };
        let request = Vetted { message: store.into(), trust };
        let input = Input::Request { caller: Caller(0), from, request };
        match &(self.step)(&mut self.machine, input, now, &mut self.disk)[..] {
            [Output::Reply { reply: Ok(Reply::Results(reply)), .. }] => {
                reply.results.iter().filter(|result| **result == Result::Ok).count() as u64
            }
            other => unreachable!("a host that owns every key answers at once, not {other:?}"),
        }
    }
}

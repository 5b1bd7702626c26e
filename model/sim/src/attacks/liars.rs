//! Colluding members that try to hide every post, while honest hosts run the machine.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use serde::Serialize;
use tagring_machine::balance::USUAL_POSITIONS;
use tagring_machine::{Caller, Config, Input, PRODUCTION, Vetted};
use tagring_spec::limits::{DAY, MAX_LEVEL, SHELTERING_CAPACITY};
use tagring_spec::local::{Answer, Call, HistoryQuery, PublishCall, TagsCall};
use tagring_spec::message::{Alert, Notify, Request, SplitRequest};
use tagring_spec::{Id, Millis, NodeRef, Parameters, Ring, Shard, Split, Statement, Tag};

use super::lies::Lies;
use super::{Gang, Strategy, Variant};
use crate::Dice;
use crate::meter::Meter;
use crate::network::{Links, Network};
use crate::population::{Truth, share_roster};
use crate::traffic::POSTS_FOR_EACH_HOST;
use crate::traffic::fediverse::{self, address, member, zones};

const HONEST_ROUNDS: u64 = 20;
const LYING_SEEDS: usize = 15;
/// At most this many tags have a subscriber, and are read by the joiner.
const SAMPLE: usize = 2000;
/// Fewer than the calls that a host lets wait.
const READS_AT_ONCE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub hosts: usize,
    pub gang: Gang,
    pub strategy: Strategy,
    pub variant: Option<Variant>,
    /// Whether honest hosts have the node's default settings, or else no roster, no balancing and one ID.
    pub roster: bool,
    pub routes: u8,
    /// The length of each phase: before the posts, while they are published, and after them.
    pub rounds: u64,
    pub tags: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// On the storage ring, at the start.
    pub positions: usize,
    pub lying_positions: usize,
    pub posts: usize,
    /// By the true walk, on the ring as it was at the start.
    pub with_honest_holder: usize,
    /// Shown by `history` to an honest host, at its first try.
    pub found: usize,
    pub sampled: usize,
    /// Of those: an event in the same round, and found by a host that has joined through lying seeds.
    pub delivered: usize,
    pub found_by_joiner: usize,
    /// Of any tag.
    pub most_lying_holders: usize,
    /// Means over the honest hosts, in a flood: bytes in the last two phases, and the bytes that the
    /// machine and its disk hold after the second.
    pub traffic: u64,
    pub state: u64,
}

impl Outcome {
    /// Of several seeds.
    pub fn sum(all: &[Self]) -> Self {
        all.iter().fold(Self::default(), |a, b| Self {
            positions: a.positions + b.positions,
            lying_positions: a.lying_positions + b.lying_positions,
            posts: a.posts + b.posts,
            with_honest_holder: a.with_honest_holder + b.with_honest_holder,
            found: a.found + b.found,
            sampled: a.sampled + b.sampled,
            delivered: a.delivered + b.delivered,
            found_by_joiner: a.found_by_joiner + b.found_by_joiner,
            most_lying_holders: a.most_lying_holders.max(b.most_lying_holders),
            traffic: a.traffic + b.traffic,
            state: a.state + b.state,
        })
    }
}

/// How many posts these hosts publish in so many rounds, in the workload of `sim traffic`.
pub fn usual_posts(hosts: usize, rounds: u64) -> usize {
    let days = (rounds * Parameters::default().round_ms) as f64 / DAY as f64;
    ((hosts as f64 * POSTS_FOR_EACH_HOST * days) as usize).clamp(1, 100_000)
}

struct Run {
    network: Network,
    lies: Rc<Lies>,
    honest: usize,
    round: Millis,
}

pub fn run(setting: Setting, seed: u64) -> Outcome {
    let (dice, rounds) = (&mut Dice::new(seed), setting.rounds);
    let tag = |number| format!("s{seed}t{number}").parse().expect("letters and digits make a tag");
    let tags: Vec<Tag> = (0..setting.tags).map(tag).collect();
    let (mut run, joiner) = Run::start(setting, &tags, dice);
    let (honest, sampled) = (run.honest, tags.len().min(SAMPLE));
    let mut outcome = Outcome { posts: tags.len(), sampled, ..Outcome::default() };
    let (truth, constants) =
        (Truth::configured(&run.network, Ring::Storage), joiner.network.clone());
    for (number, host) in run.network.hosts.iter().enumerate() {
        let count = host.config.positions.iter().filter(|(ring, _)| *ring == Ring::Storage).count();
        outcome.positions += count;
        outcome.lying_positions += if number < honest { 0 } else { count };
    }
    for tag in &tags {
        let holders = truth.holders(Ring::Storage.key(tag), &constants);
        let lying = holders.iter().filter(|&&host| host >= honest).count();
        outcome.with_honest_holder += usize::from(lying < holders.len());
        outcome.most_lying_holders = outcome.most_lying_holders.max(lying);
    }
    let joiner = run.network.add(joiner);
    run.network.start(joiner, 0);
    let mut anyone = || dice.within(0..honest as u64) as usize;
    let posts: Vec<(usize, usize, Tag)> =
        tags.into_iter().map(|t| (anyone(), anyone(), t)).collect();
    for (origin, reader, tag) in &posts[..sampled] {
        run.network.call(*reader, Call::Subscribe(TagsCall::of(vec![tag.to_string()])));
        // From this one the origin learns a false level.
        if setting.strategy == Strategy::Refuse {
            run.publish(*origin, tag, "earlier");
        }
    }
    if setting.strategy == Strategy::SplitFirst {
        posts.iter().for_each(|(origin, _, tag)| run.split(&truth, *origin, tag));
        posts.iter().for_each(|(origin, _, tag)| run.publish(*origin, tag, "earlier"));
    }
    run.pass(rounds);

    if let Gang::Flood { .. } = setting.gang {
        run.network.meter = Some(Meter::watching(0..honest));
    }
    let phase = rounds.max(1) as usize;
    for turn in 0..phase {
        let end = run.network.now() + run.round;
        let due = || posts.iter().enumerate().skip(turn).step_by(phase);
        for (_, (origin, _, tag)) in due() {
            run.publish(*origin, tag, "post");
            run.network.run_for(run.round / 2 / due().len() as u64);
        }
        run.notify();
        run.network.run_for(end - run.network.now());
        let sample = due().take_while(|(number, _)| *number < sampled);
        outcome.delivered += sample.filter(|(_, post)| run.has_event(post)).count();
    }
    if run.network.meter.is_some() {
        outcome.state = run.state();
    }
    if setting.strategy == Strategy::Split {
        posts.iter().for_each(|(origin, _, tag)| run.split(&truth, *origin, tag));
    }
    run.pass(rounds);
    if let Some(meter) = run.network.meter.take() {
        let all =
            meter.watched.values().flat_map(|host| &host.bytes).flat_map(|side| side.values());
        outcome.traffic = all.sum::<u64>() / honest as u64;
    }

    // A lookup that is captured on all of its routes takes minutes, and is let run to its end.
    run.network.links.rounds = None;
    outcome.found = run.read(posts.iter().map(|(_, reader, tag)| (*reader, tag)).collect());
    outcome.found_by_joiner =
        run.read(posts[..sampled].iter().map(|post| (joiner, &post.2)).collect());
    outcome
}

impl Run {
    /// Settled rings with the liars in them. Also returns the settings of a host that is to join.
    fn start(setting: Setting, tags: &[Tag], dice: &mut Dice) -> (Self, Config) {
        let mut population = fediverse::population();
        population.parameters.routes = setting.routes;
        if setting.variant == Some(Variant::NoZones) {
            population.constants.zone_bits = Some(population.constants.prefix_bits);
        }
        let (honest, round) = (setting.gang.honest(setting.hosts), population.parameters.round_ms);
        let step = setting.variant.map_or(PRODUCTION, Variant::step);
        let mut network = Network::new(step, Links::sound(Some(round..round)), dice.fork());
        let (liars, listed) = setting.gang.members(&population, setting.hosts, tags, dice);
        let (zones, salt) = (zones(), dice.within(0..1 << 16) as usize);
        let mut host = |number: usize| {
            let counts = [1, if setting.roster { USUAL_POSITIONS } else { 1 }];
            let config =
                member(&population, number, address(zones.draw(dice), number + salt), counts);
            let mut balance = config.balance.filter(|_| setting.roster);
            if let (Some(balance), Some(Variant::NoShelter)) = (&mut balance, setting.variant) {
                balance.storage = Some(SHELTERING_CAPACITY - 1);
            }
            Config { roster: setting.roster, balance, ..config }
        };
        let plain = |liar| Config { roster: false, balance: None, ..liar };
        let mut joiner = host(setting.hosts);
        for config in (0..honest).map(host).chain(liars.into_iter().map(plain)) {
            network.add(config);
        }
        for host in 0..if setting.roster { honest } else { network.hosts.len() } {
            network.start(host, dice.within(0..round));
        }
        if setting.roster {
            share_roster(&mut network, honest + listed);
        }
        Ring::ALL
            .into_iter()
            .for_each(|ring| Truth::configured(&network, ring).impose(&mut network));
        if !setting.roster {
            // The liars' machines run until the honest hosts have found their fingers.
            network.run_for(HONEST_ROUNDS * round);
            (honest..network.hosts.len()).for_each(|host| network.crash(host));
        }
        network.hosts[honest..].iter_mut().for_each(|host| host.lies = true);

        let configs: Vec<_> = network.hosts.iter().map(|host| host.config.clone()).collect();
        let seeds = configs[honest..].iter().take(LYING_SEEDS).chain(&configs[..1]);
        joiner.seeds = seeds.map(|seed| seed.node.url.clone()).collect();
        let lies = Rc::new(Lies::new(setting.strategy, &configs[honest..], &configs[..honest]));
        let told = lies.clone();
        network.lie = Some(Box::new(move |liar, asker, request| told.reply(liar, asker, request)));
        (Self { network, lies, honest, round }, joiner)
    }

    fn pass(&mut self, rounds: u64) {
        for _ in 0..rounds {
            self.notify();
            self.network.run_for(self.round);
            self.network.answers.clear();
        }
    }

    /// Each liar makes itself the predecessor of the honest position behind it, if it is not.
    fn notify(&mut self) {
        if self.lies.strategy == Strategy::Mute {
            return;
        }
        for (host, ring) in
            self.network.up().into_iter().flat_map(|h| Ring::ALL.map(|ring| (h, ring)))
        {
            let machine = self.network.hosts[host].machine.iter();
            let mut notifies = Vec::new();
            for position in machine.flat_map(|machine| machine.positions(ring)) {
                let (to, known) = (position.own().id, position.predecessor());
                let nearest = self.lies.own[ring as usize].from(to).next_back();
                let closer = nearest.filter(|liar| known.is_none_or(|p| liar.id.between(p.id, to)));
                notifies.extend(closer.map(|peer| Notify { ring, to, peer: peer.clone() }));
            }
            notifies
                .into_iter()
                .for_each(|notify| self.tell(host, notify.peer.node(), notify.into()));
            let liar = self.lies.own[ring as usize].from(Id::ZERO).next().map(|peer| peer.node());
            if let Some(liar) = liar.filter(|_| self.lies.strategy == Strategy::Pester) {
                self.tell(host, liar, Alert { ring }.into());
            }
        }
    }

    /// If a decider lies, and the post's holders all do at some level, it puts that level in force.
    fn split(&mut self, truth: &Truth, origin: usize, tag: &Tag) {
        let (key, honest, config) =
            (Ring::Storage.key(tag), self.honest, &self.network.hosts[origin].config);
        let id = Id::hash(&[self.uri(origin, tag, "post").as_bytes()]);
        let holders = |level| truth.holders(Shard::of(key, level, id).key(), &config.network);
        let deciders = holders(0);
        let level =
            (1..=MAX_LEVEL).find(|&level| holders(level).iter().all(|&host| host >= honest));
        let (Some(level), Some(&liar)) = (level, deciders.iter().find(|&&host| host >= honest))
        else {
            return;
        };
        self.lies.levels.borrow_mut().insert(key, level);
        let split = Some(Split { level, version: self.network.now(), load: 0, reach: level });
        for host in deciders.into_iter().filter(|&host| host < honest) {
            let request = SplitRequest { ring: Ring::Storage, key, split, wish: None };
            self.tell(host, self.network.hosts[liar].config.node.clone(), request.into());
        }
    }

    /// Hands a host a liar's request. Nobody waits for the reply.
    fn tell(&mut self, host: usize, from: NodeRef, message: Request) {
        let (caller, request) =
            (Caller(self.network.number()), Vetted { message, trust: Vec::new() });
        self.network.input(host, Input::Request { caller, from, request });
    }

    fn uri(&self, origin: usize, tag: &Tag, name: &str) -> String {
        format!("https://{}/{tag}/{name}", self.network.hosts[origin].config.node.domain)
    }

    fn publish(&mut self, origin: usize, tag: &Tag, name: &str) {
        let call = PublishCall { uri: self.uri(origin, tag, name), tags: vec![tag.to_string()] };
        self.network.call(origin, Call::Publish(call));
    }

    fn has_event(&self, (origin, reader, tag): &(usize, usize, Tag)) -> bool {
        let (uri, events) =
            (self.uri(*origin, tag, "post"), &self.network.hosts[*reader].disk.events);
        let is_post = |statement: &_| matches!(statement, Statement::Post { uri: its } if its.as_str() == uri);
        events.values().any(|event| is_post(&event.record.statement))
    }

    /// How many of these reads show the tag's post.
    fn read(&mut self, reads: Vec<(usize, &Tag)>) -> usize {
        self.network.answers.clear();
        for reads in reads.chunks(READS_AT_ONCE) {
            for (reader, tag) in reads {
                let query = HistoryQuery { tag: tag.to_string(), ..HistoryQuery::default() };
                self.network.call(*reader, Call::History(query));
            }
            while self.network.advance_if_busy().is_some() {}
        }
        let shows = |answer: &_| match answer {
            Ok(Answer::History(page)) => {
                page.posts.iter().any(|p| p.uri.as_str().ends_with("/post"))
            }
            _ => false,
        };
        self.network.answers.iter().filter(|(_, answer)| shows(answer)).count()
    }

    /// The mean of some hosts, by the bytes that hashing them reads.
    fn state(&self) -> u64 {
        let (sample, mut size) = (&self.network.hosts[..self.honest.min(100)], Size(0));
        sample.iter().for_each(|host| (&host.machine, &host.disk).hash(&mut size));
        size.0 / sample.len() as u64
    }
}

struct Size(u64);

impl Hasher for Size {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

//! Our own overlay: the production machine, with one position for each host.

use tagring_machine::{Caller, Input, Machine, Output, PRODUCTION, Position, Timer, Vetted};
use tagring_spec::local::{Answer, Call, LookupQuery};
use tagring_spec::message::{Lookup, Reply};
use tagring_spec::{Id, Peer, Ring};

use super::wire::{Host, Key, Wire};
use super::{Oracle, Overlay, State, oracle};
use crate::Dice;
use crate::network::{Links, Network};
use crate::population::{finger_count, share_roster};

const RING: Ring = Ring::Storage;
/// Upkeep gives up on a ring that is still changing after this many rounds.
const MAX_ROUNDS: usize = 200;

pub(super) struct Chord {
    successors: u8,
    routes: u8,
    /// Whether hosts share a roster, which upkeep brings up to date.
    roster: bool,
    /// Only carries the messages. The machine's choices do not depend on latency, so the trial times
    /// its routes as it does all others.
    network: Network,
    by_id: rustc_hash::FxHashMap<Id, Host>,
    upkeeps: u64,
}

impl Chord {
    pub(super) fn new(successors: u8, routes: u8, roster: bool) -> Self {
        let network = Network::new(PRODUCTION, Links::sound(None), Dice::new(0));
        Self { successors, routes, roster, network, by_id: Default::default(), upkeeps: 0 }
    }

    fn machine(&self, host: Host) -> &Machine {
        self.network.hosts[host].machine.as_ref().expect("a host that is down is only cut off")
    }

    fn member(&self, host: Host) -> &Position {
        self.machine(host).positions(RING).next().expect("each host has a position")
    }

    fn fire(&mut self, hosts: &[Host], timer: Timer) {
        for &host in hosts {
            self.network.input(host, Input::Timer(timer));
        }
        // Only as long as it takes, or the entries of a roster would expire.
        while self.network.advance_if_busy().is_some() {}
    }

    /// Gives a turn to each finger that reaches past the successor list.
    fn find_fingers(&mut self, host: Host) {
        for turn in 0..finger_count(self.member(host)) {
            self.fire(&[host], Timer::Fingers { ring: RING, turn });
        }
    }

    fn stabilise(&mut self, hosts: &[Host]) {
        let mut last = Vec::new();
        for _ in 0..MAX_ROUNDS {
            self.fire(hosts, Timer::CheckPredecessor(RING));
            self.fire(hosts, Timer::Stabilise(RING));
            let members = hosts.iter().map(|&host| self.member(host));
            let listed = members.flat_map(|m| m.predecessor().into_iter().chain(m.successors()));
            let lists: Vec<Id> = listed.map(|peer| peer.id).collect();
            if std::mem::replace(&mut last, lists) == last {
                return;
            }
        }
    }

    /// What the host would answer to a request for this key, nearest first.
    fn closer(&mut self, host: Host, key: Id) -> Vec<Peer> {
        let (mut machine, now) = (self.machine(host).clone(), self.network.now());
        let from = machine.config().node.clone();
        let request = Vetted { message: Lookup { ring: RING, key }.into(), trust: Vec::new() };
        let input = Input::Request { caller: Caller(0), from, request };
        match machine.handle(input, now, &mut self.network.hosts[host].disk).pop() {
            Some(Output::Reply { reply: Ok(Reply::Referral(referral)), .. }) => referral.closer,
            _ => Vec::new(),
        }
    }
}

impl Overlay for Chord {
    /// A node finds one finger a round. Here it finds them all at once, so that they count as its join.
    fn join(&mut self, wire: &mut Wire, host: Host, via: Option<Host>) {
        let mut config = wire.population().config(host, 1, via.as_slice());
        config.parameters.successors = self.successors;
        config.parameters.routes = self.routes;
        config.roster = self.roster;
        self.by_id.insert(config.positions[0].1.id, host);
        let before = self.network.tally.requests;
        self.network.add(config);
        self.network.hosts[host].disk.roster =
            self.network.hosts[via.unwrap_or(host)].disk.roster.clone();
        self.network.start(host, 0);
        self.fire(&[host], Timer::Stabilise(RING));
        self.find_fingers(host);
        wire.cost.requests += self.network.tally.requests - before;
    }

    fn upkeep(&mut self, wire: &mut Wire) {
        let hosts = wire.up();
        if self.roster {
            let members = self.network.hosts.len();
            share_roster(&mut self.network, members);
        }
        self.stabilise(&hosts);
        self.fire(&hosts, Timer::SelfLookup { ring: RING, turn: self.upkeeps });
        self.upkeeps += 1;
        self.stabilise(&hosts);
        hosts.into_iter().for_each(|host| self.find_fingers(host));
    }

    fn lookup(&mut self, wire: &mut Wire, from: Host, key: Key) -> Option<Host> {
        // The asker would drop the fingers that it finds dead.
        let (unrepaired, before) = (self.machine(from).clone(), self.network.tally.failed_hops);
        self.network
            .call(from, Call::Lookup(LookupQuery { ring: RING, key: Id::shifted(key, 192) }));
        while let Some(stepped) = self.network.advance_if_busy() {
            wire.hop(from, stepped);
        }
        let timeouts = self.network.tally.failed_hops - before;
        wire.cost.requests += timeouts;
        wire.cost.timeouts += timeouts;
        self.network.hosts[from].machine = Some(unrepaired);
        match self.network.answers.pop() {
            Some((_, Ok(Answer::Owner(found)))) => Some(self.by_id[&found.owner.id]),
            _ => None,
        }
    }

    /// Fingers show in referrals: the one for the host's own ID, then for the ID that it names first.
    fn state(&mut self, host: Host) -> State {
        if self.roster {
            let links = (0..self.network.hosts.len()).filter(|&other| other != host).collect();
            return State { links, others: Vec::new() };
        }
        let mut known = self.member(host).successors().to_vec();
        let mut key = self.member(host).own().id;
        while let Some(peer) = self.closer(host, key).into_iter().next() {
            key = peer.id;
            known.push(peer);
        }
        let number = |peer: &Peer| self.by_id[&peer.id];
        let others = self.member(host).predecessor().into_iter().map(number).collect();
        State { links: known.iter().map(number).collect(), others }
    }

    fn oracle(&self, wire: &Wire) -> Oracle {
        oracle::successor(wire)
    }

    fn set_up(&mut self, host: Host, up: bool) {
        self.network.hosts[host].side = u8::from(!up);
    }
}

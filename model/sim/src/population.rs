//! Making hosts, and knowing the rings that they ought to form.

use std::net::Ipv6Addr;
use std::sync::Arc;

use tagring_machine::disk::{Listed, Note, Roster};
use tagring_machine::{Config, Disk, Input, PRODUCTION, Position, Timer};
use tagring_spec::limits::DAY;
use tagring_spec::placement::{choose_holders, replica_keys, successor_list};
use tagring_spec::{
    Id, Millis, Network as Constants, NodeRef, Parameters, Peer, Ring, RosterEntry, SecretKey,
    Signature,
};

use crate::Dice;
use crate::network::{Host, Links, Network};

/// The most hosts in one run: 2001:db8::/32 has 65,536 nets, and joiners need some.
pub const MAX_HOSTS: usize = 30_000;

/// What the hosts of one run have in common.
pub struct Population {
    pub constants: Constants,
    pub parameters: Parameters,
    pub rings: &'static [Ring],
    /// Moves every host to another net, and so to other IDs.
    pub salt: u64,
}

impl Population {
    /// Ideal rings without rounds, with one ID a host and the fingers that the machine has found.
    pub fn settled(&self, hosts: usize, dice: Dice) -> Network {
        let mut network = Network::new(PRODUCTION, Links::sound(None), dice);
        for number in 0..hosts {
            let host = network.add(self.config(number, 1, &[]));
            network.start(host, 0);
        }
        for &ring in self.rings {
            Truth::of(&network, ring, |_| true).impose(&mut network);
            find_fingers(&mut network, ring);
        }
        network
    }

    /// The host with this number, with `positions` IDs on each ring.
    pub fn config(&self, number: usize, positions: u8, seeds: &[usize]) -> Config {
        let node = node(number);
        // Multiplying by an odd number permutes the nets.
        let net = (number as u64).wrapping_mul(self.salt | 1).wrapping_add(self.salt >> 16) as u16;
        let address = Ipv6Addr::new(0x2001, 0xdb8, net, 0, 0, 0, 0, 1).into();
        let peer = |index| {
            Peer::derive(&node, address, index, &self.constants).expect("a documentation address")
        };
        Config {
            secret: SecretKey::from_seed(Id::hash(&[node.domain.as_str().as_bytes()]).to_bytes()),
            network: self.constants.clone(),
            parameters: self.parameters,
            positions: self
                .rings
                .iter()
                .flat_map(|&ring| (0..positions).map(move |index| (ring, peer(index))))
                .collect(),
            seeds: seeds.iter().map(|&seed| self::node(seed).url).collect(),
            node,
            balance: None,
            roster: false,
            forward: None,
            blocks: Default::default(),
        }
    }
}

/// Gives all hosts one roster, with a true entry of each of the first `members`.
pub fn share_roster(network: &mut Network, members: usize) {
    let mut roster = Roster::default();
    for (number, Host { config, .. }) in network.hosts.iter().enumerate().take(members) {
        roster.set(
            &config.node.domain,
            Some(listed(config, network.now() - 2 * DAY + number as u64)),
        );
    }
    let (roster, now) = (Arc::new(roster), network.now());
    for host in &mut network.hosts {
        host.disk.roster = roster.clone();
        host.disk.set_note(Note::Read, Id::ZERO, Some(now));
    }
}

/// A member's entry, which arrived as it was signed. The simulator takes the signature of an entry
/// as verified, so this one has only its length.
pub(crate) fn listed(config: &Config, version: Millis) -> Listed {
    let on =
        |ring| config.positions.iter().filter(move |(on, _)| *on == ring).map(|(_, own)| own.index);
    let entry = RosterEntry {
        domain: config.node.domain.clone(),
        url: config.node.url.clone(),
        address: config.positions[0].1.address,
        key: config.secret.public(),
        version,
        relay: on(Ring::Relay).collect(),
        storage: on(Ring::Storage).collect(),
        signature: Signature([0; 64]),
    };
    Listed { entry: entry.into(), arrival: version, grain: config.network.grain() }
}

/// Has each host look its fingers up, the nearest first, so that every lookup is a short one.
/// The hosts must have no rounds meanwhile.
fn find_fingers(network: &mut Network, ring: Ring) {
    let needed = |host: &Host| {
        host.machine.iter().flat_map(|machine| machine.positions(ring)).map(finger_count).max()
    };
    let needed: Vec<u64> = network.hosts.iter().map(|host| needed(host).unwrap_or(0)).collect();
    for turn in (0..needed.iter().copied().max().unwrap_or(0)).rev() {
        for (host, _) in needed.iter().enumerate().filter(|&(_, &count)| turn < count) {
            network.input(host, Input::Timer(Timer::Fingers { ring, turn }));
            while network.advance_if_busy().is_some() {}
        }
    }
}

/// How many fingers reach past a position's list.
pub(crate) fn finger_count(member: &Position) -> u64 {
    let reach = member.successors().last().map(|last| member.own().id.distance_to(last.id));
    reach.map_or(0, |reach| u64::from(reach.slot().leading_zeros()) + 1)
}

fn node(number: usize) -> NodeRef {
    NodeRef {
        domain: format!("h{number}.example").parse().expect("a valid domain"),
        url: format!("http://127.0.0.1:1/{number}").parse().expect("a valid URL"),
    }
}

/// The positions of the hosts that are up, in order of ID, each with its host.
pub struct Truth {
    ring: Ring,
    positions: Vec<(Peer, usize)>,
}

impl Truth {
    /// Counts the positions that pass `test`.
    pub fn of(network: &Network, ring: Ring, test: fn(&Position) -> bool) -> Self {
        let machines = network
            .hosts
            .iter()
            .enumerate()
            .filter_map(|(number, host)| Some((number, host.machine.as_ref()?)));
        let members = machines.flat_map(|(number, machine)| {
            machine.positions(ring).map(move |member| (member, number))
        });
        let mut positions: Vec<_> = members
            .filter(|(member, _)| test(member))
            .map(|(member, n)| (member.own().clone(), n))
            .collect();
        positions.sort();
        Self { ring, positions }
    }

    /// The positions that the hosts are configured with, whether or not they have them yet.
    pub fn configured(network: &Network, ring: Ring) -> Self {
        let all = network.hosts.iter().enumerate().flat_map(|(number, host)| {
            let on_ring = host.config.positions.iter().filter(move |(on, _)| *on == ring);
            on_ring.map(move |(_, peer)| (peer.clone(), number))
        });
        let mut positions: Vec<_> = all.collect();
        positions.sort();
        Self { ring, positions }
    }

    pub fn owner(&self, key: Id) -> Option<&Peer> {
        let place = self.positions.partition_point(|(peer, _)| peer.id < key);
        self.positions.get(place).or(self.positions.first()).map(|(peer, _)| peer)
    }

    /// The numbers of the hosts that hold `key`, from the lowest.
    pub fn holders(&self, key: Id, constants: &Constants) -> Vec<usize> {
        let mut hosts = self.holders_in_order(key, constants);
        hosts.sort_unstable();
        hosts
    }

    /// The same in order of `q`.
    pub fn holders_in_order(&self, key: Id, constants: &Constants) -> Vec<usize> {
        let place = |key| self.positions.partition_point(|(peer, _)| peer.id < key);
        let walks = replica_keys(key).into_iter().take(constants.copies.into()).map(|key| {
            let (before, from) = self.positions.split_at(place(key));
            from.iter().chain(before).map(|(peer, _)| peer)
        });
        let holders = choose_holders(walks, &[], constants.grain());
        holders.iter().map(|holder| self.positions[place(holder.id)].1).collect()
    }

    /// Puts every position in its ideal place, as if the ring had formed long ago.
    pub fn impose(&self, network: &mut Network) {
        for (place, (own, host)) in self.positions.iter().enumerate() {
            let host = &mut network.hosts[*host];
            let (predecessor, successors) = self.neighbours(place, &host.config);
            let met =
                predecessor.iter().chain(successors.first()).filter(|peer| peer.url != own.url);
            host.disk.set_contacts(self.ring, met.map(Peer::endpoint).collect());
            if let Some(machine) = &mut host.machine {
                machine.place(self.ring, own.index, predecessor, successors);
            }
        }
    }

    /// A position that does not know its true neighbours, if there is one.
    pub fn misplaced(&self, network: &Network) -> Option<&Peer> {
        let wrong = |(place, (own, host)): &(usize, &(Peer, usize))| {
            let host = &network.hosts[*host];
            let (predecessor, successors) = self.neighbours(*place, &host.config);
            !host.machine.iter().flat_map(|machine| machine.positions(self.ring)).any(|member| {
                member.own() == own
                    && member.is_joined()
                    && member.predecessor() == predecessor.as_ref()
                    && member.successors() == successors
            })
        };
        self.positions.iter().enumerate().find(wrong).map(|(_, (own, _))| own)
    }

    fn neighbours(&self, place: usize, config: &Config) -> (Option<Peer>, Vec<Peer>) {
        let (before, from) = self.positions.split_at(place);
        let others = from[1..].iter().chain(before).map(|(peer, _)| peer);
        let list = successor_list(
            &from[0].0,
            others.clone(),
            config.parameters.successors,
            config.network.prefix_bits,
        );
        (others.clone().next_back().cloned(), list)
    }
}

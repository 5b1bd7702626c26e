//! Who the liars are: their addresses, their positions, and which of them the roster lists.

use std::collections::BTreeMap;

use serde::Serialize;
use tagring_machine::Config;
use tagring_spec::placement::replica_keys;
use tagring_spec::{Domain, Id, Peer, Ring, Tag};

use crate::Dice;
use crate::population::Population;
use crate::traffic::fediverse::{ZONES, address, member, zones};

/// How many entries a roster takes under one registered domain.
const DOMAIN_CAP: usize = 64;
/// How many positions a block puts in front of each key: more than a lookup usually steps back.
const DEPTH: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gang {
    /// A share of the hosts, in the same zones as the honest ones, with `ids` positions on each ring.
    Scattered { share: f64, ids: u8 },
    /// The best of 65,536 nets for each tag, from each of some zones.
    Blocks { zones: u16 },
    /// Nets under one domain, with all of their IDs, dealt to some zones.
    Flood { nets: usize, zones: u16 },
}

impl Gang {
    /// How many of the hosts are honest. Blocks and floods come on top of them.
    pub fn honest(self, hosts: usize) -> usize {
        match self {
            Self::Scattered { share, .. } => hosts - (hosts as f64 * share).round() as usize,
            _ => hosts,
        }
    }

    /// The liars, and how many of the first of them have entries. That is half, if the cap allows.
    pub(super) fn members(
        self,
        population: &Population,
        hosts: usize,
        tags: &[Tag],
        dice: &mut Dice,
    ) -> (Vec<Config>, usize) {
        let members: Vec<Config> = match self {
            Self::Scattered { ids, .. } => {
                let zones = zones();
                let liar = |n| member(population, n, address(zones.draw(dice), n), [ids; 2]);
                (self.honest(hosts)..hosts).map(liar).collect()
            }
            Self::Blocks { zones } => {
                let zones = usize::from(zones.min(4));
                (0..zones).flat_map(|zone| best_nets(population, tags, zone, zones)).collect()
            }
            Self::Flood { nets, zones } => {
                let liar = |net| {
                    let domain = format!("n{net}.flood.example").parse().expect("a valid domain");
                    in_block(population, domain, net % usize::from(zones), net)
                };
                return ((0..nets).map(liar).collect(), DOMAIN_CAP.min(nets));
            }
        };
        let listed = members.len() / 2;
        (members, listed)
    }
}

/// The nets of a zone that come first after its share of each tag's keys, with only those positions.
fn best_nets(population: &Population, tags: &[Tag], zone: usize, zones: usize) -> Vec<Config> {
    let domain = |net| format!("z{zone}n{net}.example").parse().expect("a valid domain");
    let mut ids: Vec<(Id, usize, u8)> = Vec::new();
    for number in 0..1 << 16 {
        let (net, domain) =
            (population.constants.net(address(ZONES + zone, number)), domain(number));
        ids.extend((0..population.constants.kappa).map(|v| (net.id(&domain, v), number, v)));
    }
    ids.sort_unstable();
    let mut chosen: BTreeMap<usize, Vec<(Ring, u8)>> = BTreeMap::new();
    for (tag, ring) in tags.iter().flat_map(|tag| Ring::ALL.map(|ring| (tag, ring))) {
        let keys = replica_keys(ring.key(tag)).into_iter().enumerate();
        for (_, key) in keys.filter(|(q, _)| q * zones / 4 == zone) {
            for &(_, net, index) in ids[ids.partition_point(|id| id.0 < key)..].iter().take(DEPTH) {
                chosen.entry(net).or_default().push((ring, index));
            }
        }
    }
    let liar = |(net, chosen): (usize, Vec<_>)| {
        let mut config = in_block(population, domain(net), zone, net);
        config.positions.retain(|(ring, own)| chosen.contains(&(*ring, own.index)));
        config
    };
    chosen.into_iter().map(liar).collect()
}

/// A host with all of its IDs, in a zone that has no honest one.
fn in_block(population: &Population, domain: Domain, zone: usize, net: usize) -> Config {
    let mut config = population.config((zone + 1) << 16 | net, 0, &[]);
    config.node.domain = domain;
    let (address, network) = (address(ZONES + zone, net), &population.constants);
    let own = (0..network.kappa).flat_map(|v| Peer::derive(&config.node, address, v, network));
    let own: Vec<Peer> = own.collect();
    let on = |ring| own.iter().map(move |peer| (ring, peer.clone()));
    Config { positions: Ring::ALL.into_iter().flat_map(on).collect(), ..config }
}

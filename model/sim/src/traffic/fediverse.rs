//! A large network as it stands on an ordinary day: its hosts, their zones and their rosters.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use tagring_machine::balance::USUAL_POSITIONS;
use tagring_machine::disk::{Note, Roster};
use tagring_machine::{Balance, Config, Disk, FanOut, PRODUCTION};
use tagring_spec::limits::{DAY, ENTRY_LIFETIME};
use tagring_spec::{Id, Millis, Network as Constants, Parameters, Peer, Ring};

use super::workload::{CHURN, Skewed};
use crate::Dice;
use crate::network::{EPOCH, Links, Network};
use crate::population::{Population, Truth, listed};

/// Zone sizes fall as 1 / rank. So the largest has a ninth of the hosts, and one tag in nine has
/// two owners in one zone.
pub(crate) const ZONES: usize = 4000;
const RENEWAL: Millis = ENTRY_LIFETIME / 2;

/// Settled rings without rounds. Host 0 is a large one, which uses all of its IDs.
///
/// All hosts share one roster. It also has the entries of those that left in the last days. The
/// first `behind` hosts have it as it was a day ago, and so have a day's news to fetch.
pub(super) fn settled(hosts: usize, behind: usize, dice: &mut Dice) -> Network {
    let (population, zones) = (population(), zones());
    let mut network = Network::new(PRODUCTION, Links::sound(None), dice.fork());
    let (mut today, mut yesterday) = (Roster::default(), Roster::default());
    // An entry is half way to its renewal, on average, when its host leaves.
    let gone = (hosts as f64 * CHURN * (ENTRY_LIFETIME - RENEWAL / 2) as f64 / DAY as f64) as usize;
    let salt = dice.within(0..1 << 16) as usize;
    for number in 0..hosts + gone {
        let counts =
            if number == 0 { [population.constants.kappa; 2] } else { [1, USUAL_POSITIONS] };
        let config = member(&population, number, address(zones.draw(dice) + salt, number), counts);
        let age = match number {
            _ if number < behind => dice.within(DAY..2 * DAY),
            _ if number < hosts => dice.within(0..RENEWAL),
            _ => dice.within(DAY..ENTRY_LIFETIME - 2 * DAY),
        };
        // Its number keeps each arrival apart.
        let version = (EPOCH - age) / 100_000 * 100_000 + number as u64;
        let current = listed(&config, version);
        let has_joined = dice.fraction() < CHURN * (RENEWAL / DAY) as f64;
        if age >= DAY {
            yesterday.set(&config.node.domain, Some(current.clone()));
        } else if !has_joined {
            yesterday.set(&config.node.domain, Some(listed(&config, version - RENEWAL)));
        }
        today.set(&config.node.domain, Some(current));
        if number < hosts {
            let host = network.add(config);
            network.start(host, 0);
        }
    }
    let (today, yesterday) = (Arc::new(today), Arc::new(yesterday));
    for (number, host) in network.hosts.iter_mut().enumerate() {
        host.disk.roster = if number < behind { yesterday.clone() } else { today.clone() };
        host.disk.set_note(Note::Read, Id::ZERO, Some(EPOCH));
    }
    Ring::ALL.into_iter().for_each(|ring| Truth::configured(&network, ring).impose(&mut network));
    network.run_for(0);
    network
}

/// A /64 for each host and a /48 for each zone, since the addresses of a local network share a /32.
pub(crate) fn population() -> Population {
    let constants = Constants { prefix_bits: 64, zone_bits: Some(48), ..Constants::local("sim") };
    Population { constants, parameters: Parameters::default(), rings: &[], salt: 0 }
}

pub(crate) fn zones() -> Skewed {
    Skewed::new(ZONES, |rank| 1.0 / rank)
}

/// Both numbers are modulo 65,536.
pub(crate) fn address(zone: usize, net: usize) -> IpAddr {
    Ipv6Addr::new(0x2001, 0xdb8, zone as u16, net as u16, 0, 0, 0, 1).into()
}

/// A host with the node's default settings, and so many positions on each ring.
pub(crate) fn member(
    population: &Population,
    number: usize,
    address: IpAddr,
    counts: [u8; 2],
) -> Config {
    let config = population.config(number, 0, &[]);
    let mut positions = Vec::new();
    for (ring, count) in Ring::ALL.into_iter().zip(counts) {
        let own = |index| Peer::derive(&config.node, address, index, &config.network);
        positions.extend((0..count).flat_map(own).map(|own| (ring, own)));
    }
    let (balance, forward) = (Some(Balance::default()), Some(FanOut::default()));
    Config { positions, balance, roster: true, forward, ..config }
}

//! A large network as it stands on an ordinary day: its hosts, their zones and their rosters.

use std::net::Ipv6Addr;
use std::sync::Arc;

use tagring_machine::balance::USUAL_POSITIONS;
use tagring_machine::disk::{Note, Roster};
use tagring_machine::{Balance, Config, Disk, PRODUCTION};
use tagring_spec::limits::{DAY, ENTRY_LIFETIME};
use tagring_spec::{Id, Millis, Network as Constants, Parameters, Peer, Ring};

use super::workload::{CHURN, Skewed};
use crate::Dice;
use crate::network::{EPOCH, Links, Network};
use crate::population::{Population, Truth, listed};

/// Zone sizes fall as 1 / rank. So the largest has a ninth of the hosts, and one tag in nine has
/// two owners in one zone.
const ZONES: usize = 4000;
const RENEWAL: Millis = ENTRY_LIFETIME / 2;

/// Settled rings without rounds. Host 0 is a large one, which uses all of its IDs.
///
/// All hosts share one roster. It also has the entries of those that left in the last days. The
/// first `behind` hosts have it as it was a day ago, and so have a day's news to fetch.
pub(super) fn settled(hosts: usize, behind: usize, dice: &mut Dice) -> Network {
    // A /64 for each host and a /48 for each zone, since the addresses of a local network share a /32.
    let constants = Constants { prefix_bits: 64, zone_bits: Some(48), ..Constants::local("sim") };
    let zones = Skewed::new(ZONES, |rank| 1.0 / rank);
    let population =
        Population { constants, parameters: Parameters::default(), rings: &[], salt: 0 };
    let mut network = Network::new(PRODUCTION, Links::sound(None), dice.fork());
    let (mut today, mut yesterday) = (Roster::default(), Roster::default());
    // An entry is half way to its renewal, on average, when its host leaves.
    let gone = (hosts as f64 * CHURN * (ENTRY_LIFETIME - RENEWAL / 2) as f64 / DAY as f64) as usize;
    let salt = dice.within(0..1 << 16) as u16;
    for number in 0..hosts + gone {
        let zone = (zones.draw(dice) as u16).wrapping_add(salt);
        let config = member(
            &population,
            number,
            Ipv6Addr::new(0x2001, 0xdb8, zone, number as u16, 0, 0, 0, 1),
        );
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

/// A host with the node's default settings.
fn member(population: &Population, number: usize, address: Ipv6Addr) -> Config {
    let (config, kappa) = (population.config(number, 0, &[]), population.constants.kappa);
    let counts = if number == 0 { [kappa; 2] } else { [1, USUAL_POSITIONS as u8] };
    let mut positions = Vec::new();
    for (ring, count) in Ring::ALL.into_iter().zip(counts) {
        let own = |index| Peer::derive(&config.node, address.into(), index, &config.network);
        positions.extend((0..count).flat_map(own).map(|own| (ring, own)));
    }
    Config { positions, balance: Some(Balance::default()), roster: true, ..config }
}
